//! From the format to a model, through the checks of construction.

use std::mem::discriminant;
use std::sync::Arc;

use ndarray::{Array2, aview1};

use super::LoadLimits;
use super::format::{self, Node, Scales};
use crate::core::parallel;
use crate::error::{Error, Result, ensure_count};
use crate::input::ensure_within;
use crate::kernel::{BuiltIn, Composite, FAMILIES, Form, Part, Setting, Tree, Values};
use crate::model::{GaussianProcess, Mean, Observations};
use crate::parameter::{Parameter, Prior};
use crate::solver::sparse::Inducing;
use crate::solver::vecchia::{Graph, LARGEST_EXTENT};
use crate::solver::{Plan, Solver};

pub(super) fn model(saved: format::Model, limits: LoadLimits) -> Result<GaussianProcess> {
    let mean = match saved.mean {
        format::Mean::Zero => Mean::zero(),
        format::Mean::Constant(constant) => Mean::constant(constant),
        format::Mean::Linear { constant, slopes } => Mean::linear_with(constant, slopes),
    };
    let builder = GaussianProcess::builder(kernel(saved.kernel)?).noise_variance(saved.noise_variance).mean(mean);
    let mut process = builder.solver(solver(&saved.solver)?).build()?;
    if let Some(format::Observations { x, y, noise_variances }) = saved.observations {
        ensure_count("the number of observations", y.len(), y.len().max(1), "or more, or else none are listed")?;
        let rows = Observations::new(points(&x)?.view(), aview1(&y), noise_variances.as_deref().map(aview1), None)?;
        drop((x, y, noise_variances));
        let threads = limits.admit(&process.assumptions, &saved.solver, &rows.x)?;
        let assumptions = process.assumptions.for_width(rows.x.width())?;
        process = parallel::with_at_most(threads, || {
            let plan = plan(saved.solver, &rows)?;
            GaussianProcess::solve(assumptions, Arc::new(rows).into(), plan)
        })?;
    }
    Ok(GaussianProcess { report: saved.report.map(|report| report.0.into()), ..process })
}

/// Checks the depth at each step, since all that walks a tree recurses.
fn kernel(nodes: Vec<Node>) -> Result<Composite> {
    let malformed = || Error::invalid_kernel("its saved parts, sums and products don't make up one kernel");
    let (mut stack, mut parts) = (Vec::new(), 0);
    for node in nodes {
        let mut join = |count: usize, operation: fn(_) -> Tree<Part>| {
            let start = stack.len().checked_sub(count).filter(|_| count > 1)?;
            let (children, depths): (Vec<_>, Vec<usize>) = stack.drain(start..).unzip();
            let is_flat = children.iter().all(|child| discriminant(child) != discriminant(&operation(Vec::new())));
            is_flat.then_some((operation(children), 1 + depths.into_iter().max()?))
        };
        let (tree, depth) = match node {
            Node::Part(saved) => (Tree::Leaf(part(*saved)), 0),
            Node::Sum(count) => join(count, Tree::Sum).ok_or_else(malformed)?,
            Node::Product(count) => join(count, Tree::Product).ok_or_else(malformed)?,
        };
        parts += usize::from(depth == 0);
        Composite::ensure_size((depth, parts))?;
        stack.push((tree, depth));
    }
    let (tree, _) = stack.pop().filter(|_| stack.is_empty()).ok_or_else(malformed)?;
    Ok(Composite { parts: Ok(tree) })
}

fn part(format::Part { name, columns, variance, family }: format::Part) -> Part {
    use Scales::Shared;
    use format::Family::*;
    let (family, degree, others) = match family {
        Rbf { length_scale } => ("rbf", 0, vec![length_scale]),
        Matern12 { length_scale } => ("matern12", 0, vec![length_scale]),
        Matern32 { length_scale } => ("matern32", 0, vec![length_scale]),
        Matern52 { length_scale } => ("matern52", 0, vec![length_scale]),
        RationalQuadratic { length_scale, alpha } => ("rational_quadratic", 0, vec![length_scale, Shared(alpha)]),
        Periodic { length_scale, period } => ("periodic", 0, vec![length_scale, Shared(period)]),
        Cosine { period } => ("cosine", 0, vec![period]),
        Oscillator { period, quality } => ("oscillator", 0, vec![Shared(period), Shared(quality)]),
        Linear { bias_variance, offset } => ("linear", 0, vec![Shared(bias_variance), Shared(offset)]),
        Polynomial { degree, bias, offset } => ("polynomial", degree, vec![Shared(bias), Shared(offset)]),
        White => ("white", 0, vec![]),
        Constant => ("constant", 0, vec![]),
        Factor => ("factor", 0, vec![]),
    };
    let setting = |saved| {
        let values = match saved {
            Shared(one) => Values::Shared(one.into()),
            Scales::PerColumn(all) => Values::PerColumn(all.into_iter().map(Into::into).collect()),
            Scales::Automatic(one) => Values::Automatic(one.into(), Default::default()),
        };
        Setting { is_default: family == "linear" && values.as_slice() == [Parameter::fixed(0.0)], values }
    };
    let settings = [Shared(variance)].into_iter().chain(others).map(setting).collect();
    let family = FAMILIES.iter().find(|known| known.name == family).expect("format 1 has only these families");
    Part { name, columns, form: Form::BuiltIn(BuiltIn { family, settings, degree }) }
}

fn solver(saved: &format::Solver) -> Result<Solver> {
    Ok(match saved {
        format::Solver::Automatic => Solver::default(),
        format::Solver::Dense => Solver::dense(),
        format::Solver::StateSpace => Solver::state_space(),
        format::Solver::Sparse { count, .. } => Solver::sparse(*count),
        format::Solver::SparseAt(given) => Solver::sparse_at(&points(given)?)?,
        format::Solver::Vecchia { neighbours, .. } => Solver::vecchia(*neighbours),
    })
}

/// What an approximate solver chose, perhaps under other parameters than the saved ones.
fn plan(saved: format::Solver, rows: &Observations) -> Result<Option<Plan>> {
    Ok(match saved {
        format::Solver::Sparse { count, chosen: Some(chosen) } => {
            let chosen = points(&chosen)?;
            let most = chosen.nrows().min(count).min(rows.y.len());
            ensure_count("the number of inducing points", chosen.nrows(), most, "the solver chooses no more")?;
            Some(Plan::Sparse(Inducing { are_given: false, ..Inducing::given(chosen.view())? }))
        }
        format::Solver::Vecchia { neighbours, extents: Some(extents) } => {
            ensure_count("the length of extents", extents.len(), rows.x.width(), "one for each column")?;
            ensure_within("extents", aview1(&extents), 0.0, LARGEST_EXTENT)?;
            Some(Plan::Vecchia(Graph::with_extents(&rows.x, neighbours, |_| extents)?.into()))
        }
        _ => None,
    })
}

fn points(columns: &format::Columns) -> Result<Array2<f64>> {
    let rows = columns.first().map_or(0, Vec::len);
    if let Some(index) = columns.iter().position(|column| column.len() != rows) {
        ensure_count(format!("the length of column {index}"), columns[index].len(), rows, "that of column 0")?;
    }
    Ok(Array2::from_shape_fn((rows, columns.len()), |(row, column)| columns[column][row]))
}

impl From<format::Parameter> for Parameter {
    fn from(format::Parameter { value, fixed, bounds, prior }: format::Parameter) -> Self {
        let bounds = bounds.map(|ends| (ends.lower.unwrap_or(f64::NEG_INFINITY), ends.upper.unwrap_or(f64::INFINITY)));
        Self { is_fixed: fixed, bounds, prior: prior.map(|prior| Prior(prior.0)), ..Self::new(value) }
    }
}
