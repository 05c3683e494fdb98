//! From the format to a model, through the checks of construction.

use std::mem::discriminant;
use std::sync::Arc;

use ndarray::{Array2, aview1};

use super::LoadLimits;
use super::format::{self, Node, Scales};
use crate::error::{Error, Result, ensure_count};
use crate::input::ensure_within;
use crate::kernel::{BuiltIn, Composite, Family, Form, Part, Role, Tree};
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
        limits.admit(&process.assumptions, &saved.solver, &rows.x)?;
        let (assumptions, plan) = (process.assumptions.for_width(rows.x.width())?, plan(saved.solver, &rows)?);
        process = GaussianProcess::solve(assumptions, Arc::new(rows).into(), plan)?;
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
    use format::Family::*;
    let scaled = |family, scales| match scales {
        Scales::Shared(scale) => BuiltIn::new(family).with(Role::Scale(None), scale),
        Scales::PerColumn(scales) => BuiltIn::new(family).with_scales(scales),
        Scales::Automatic(scale) => BuiltIn::new(family).with_automatic_scale().with(Role::Scale(None), scale),
    };
    let kernel = match family {
        Rbf { length_scale } => scaled(Family::Rbf, length_scale),
        Matern12 { length_scale } => scaled(Family::Matern12, length_scale),
        Matern32 { length_scale } => scaled(Family::Matern32, length_scale),
        Matern52 { length_scale } => scaled(Family::Matern52, length_scale),
        RationalQuadratic { length_scale, alpha } => {
            scaled(Family::RationalQuadratic, length_scale).with(Role::Shape, alpha)
        }
        Periodic { length_scale, period } => scaled(Family::Periodic, length_scale).with(Role::Period, period),
        Cosine { period } => scaled(Family::Cosine, period),
        Oscillator { period, quality } => scaled(Family::Oscillator, Scales::Shared(period)).with(Role::Shape, quality),
        Linear { bias_variance, offset } => {
            BuiltIn::new(Family::Linear).with(Role::Bias, bias_variance).with(Role::Offset, offset)
        }
        Polynomial { degree, bias, offset } => {
            BuiltIn::new(Family::Polynomial { degree }).with(Role::Shape, bias).with(Role::Offset, offset)
        }
        White => BuiltIn::new(Family::White),
        Constant => BuiltIn::new(Family::Constant),
        Factor => BuiltIn::new(Family::Factor),
    };
    Part { name, columns, form: Form::BuiltIn(kernel.with(Role::Variance, variance)) }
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
        Self { value, is_fixed: fixed, bounds, prior: prior.map(|prior| Prior(prior.0)) }
    }
}
