//! From the format to a model, through the checks of construction.

use std::mem::discriminant;
use std::sync::Arc;

use ndarray::{Array2, aview1};

use super::format_2::{self as format, Node, Scales};
use super::{LoadLimits, is_code};
use crate::core::parallel;
use crate::error::{Error, Result, ensure_count};
use crate::input::{Points, ensure_within};
use crate::kernel::{BuiltIn, Composite, FAMILIES, Form, Part, Role, Setting, Tree, Values};
use crate::model::{Assumptions, Counted, FitReport, GaussianProcess, Mean, MeanForm, Observations, Uncertainty};
use crate::parameter::{Parameter, Prior};
use crate::solver::sparse::Inducing;
use crate::solver::vecchia::{Graph, LARGEST_EXTENT};
use crate::solver::{Plan, Solver};

const ACTION: &str = "load the model";

/// The user's own kernels and mean are taken from `code`.
pub(super) fn model(saved: format::Model, code: Option<&Assumptions>, limits: LoadLimits) -> Result<GaussianProcess> {
    let mean = match (saved.mean, code.map(|code| &code.mean.form)) {
        (format::Mean::Zero, _) => Mean::zero(),
        (format::Mean::Constant(constant), _) => Mean::constant(constant),
        (format::Mean::Linear { constant, slopes }, _) => Mean::linear_with(constant, slopes),
        (format::Mean::Function, Some(form @ MeanForm::Function(_))) => Mean::of(form.clone(), []),
        (format::Mean::Basis(all), Some(form @ MeanForm::Basis(_))) => {
            Mean::of(form.clone(), all.into_iter().map(Into::into))
        }
        (format::Mean::Function | format::Mean::Basis(_), _) => return Err(is_code("mean function", ACTION)),
    };
    let width = saved.observations.as_ref().map(|rows| rows.x.len());
    let uncertainty =
        |format::Uncertainty { draws, has_free_scale, intervals }| Uncertainty { draws, has_free_scale, intervals };
    let assumptions = Assumptions {
        kernel: kernel(saved.kernel, |saved| part(saved, code, width))?.into_checked_parts()?,
        noise: saved.noise_variance.into(),
        own_share: saved.independent_noise_share.map(Into::into),
        mean: Mean { columns: saved.mean_columns, ..mean },
        solver: solver(&saved.solver)?,
        uncertainty: saved.uncertainty.map(uncertainty).map(Arc::new),
    };
    assumptions.validate()?;
    assumptions.validate_uncertainty()?;
    let mut process = if let Some(format::Observations { x, y, noise_variances }) = saved.observations {
        ensure_count("the number of observations", y.len(), y.len().max(1), "or more, or else none are listed")?;
        let rows = Observations::new(&points(&x)?, &y)?;
        let rows = noise_variances.into_iter().try_fold(rows, |rows, known| rows.with_noise_variances(&known))?;
        drop((x, y));
        let points = Counted::new(rows.clone(), assumptions.own_share).points().clone();
        let threads = limits.admit(&assumptions, &saved.solver, &points)?;
        parallel::with_at_most(threads, || {
            GaussianProcess::solve(
                assumptions.for_points(rows.x())?,
                Arc::new(rows).into(),
                plan(saved.solver, &points)?,
            )
        })?
    } else {
        GaussianProcess::prior(assumptions)
    };
    let report =
        |format::Report { stop, evaluations, at_bounds }| FitReport { stop: stop.into(), evaluations, at_bounds };
    process.report = saved.report.map(report).map(Arc::new);
    Ok(process)
}

/// Checks the depth at each step, since all that walks a tree recurses.
fn kernel(nodes: Vec<Node<format::Part>>, part: impl Fn(format::Part) -> Result<Part>) -> Result<Composite> {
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
            Node::Part(saved) => (Tree::Leaf(part(*saved)?), 0),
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

fn part(saved: format::Part, code: Option<&Assumptions>, width: Option<usize>) -> Result<Part> {
    let format::Part { name, columns, family, degree, parameters } = saved;
    // Each parameter's name, and whether it may have several values.
    let ensure_listed = |expected: Vec<(&str, bool)>| {
        let suits = |(saved, (name, is_scale)): (&format::Setting, &(&str, bool))| {
            saved.name == *name && (*is_scale || matches!(saved.values, Scales::Shared(_)))
        };
        let is_same = parameters.len() == expected.len() && parameters.iter().zip(&expected).all(suits);
        let names = || expected.iter().map(|(name, _)| name).collect::<Vec<_>>();
        is_same
            .ok_or_else(|| Error::invalid_kernel(format!("the saved parameters of {name} are not its {:?}", names())))
    };
    let settings = parameters.iter().cloned().map(|format::Setting { values, default, .. }| {
        let values = match values {
            Scales::Shared(one) => Values::Shared(one.into()),
            Scales::PerColumn(all) => Values::PerColumn(all.into_iter().map(Into::into).collect()),
            Scales::Automatic(one) => Values::Automatic(one.into(), Default::default()),
        };
        Setting { values, is_default: default }
    });
    if let Some(family) = family {
        let unknown = || Error::invalid_kernel(format!("{name} is of the unknown family {family}; upgrade this crate"));
        let family = FAMILIES.iter().find(|known| known.name == family).ok_or_else(unknown)?;
        ensure_listed(family.parameters.iter().map(|known| (known.name, known.role == Role::Scale)).collect())?;
        let form = Form::BuiltIn(BuiltIn { family, settings: settings.collect(), degree });
        return Ok(Part { name, columns, form });
    }
    let mut own = code.into_iter().flat_map(|code| code.kernel.leaves()).filter(|part| part.built_in().is_none());
    let own = own.find(|part| part.name == name).ok_or_else(|| is_code(&format!("kernel {name}"), ACTION))?;
    let mut part = Part { columns, ..own.clone() };
    width.map_or(Ok(()), |width| part.adopt_width(width))?;
    if let Form::Custom(kernel) = &mut part.form {
        let listed = kernel.parameters_mut();
        ensure_listed(listed.iter().map(|(name, _)| (*name, false)).collect())?;
        listed.into_iter().zip(settings).for_each(|((_, parameter), saved)| *parameter = saved.values.as_slice()[0]);
    }
    Ok(part)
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
fn plan(saved: format::Solver, x: &Points) -> Result<Option<Plan>> {
    Ok(match saved {
        format::Solver::Sparse { count, chosen: Some(chosen) } => {
            let chosen = points(&chosen)?;
            let most = chosen.nrows().min(count).min(x.len());
            ensure_count("the number of inducing points", chosen.nrows(), most, "the solver chooses no more")?;
            Some(Plan::Sparse(Inducing { are_given: false, ..Inducing::given(chosen.view())? }))
        }
        format::Solver::Vecchia { neighbours, extents: Some(extents) } => {
            ensure_count("the length of extents", extents.len(), x.width(), "one for each column")?;
            ensure_within("extents", aview1(&extents), 0.0, LARGEST_EXTENT)?;
            Some(Plan::Vecchia(Graph::with_extents(x, neighbours, |_| extents)?.into()))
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
        Self { is_fixed: fixed, bounds, prior: prior.map(|prior| Prior(prior.into())), ..Self::new(value) }
    }
}
