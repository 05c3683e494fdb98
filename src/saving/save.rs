//! From a model to the format.

use super::format_2::{self as format, Node, Scales};
use super::is_code;
use crate::error::Result;
use crate::input::Points;
use crate::kernel::{Part, Setting, Tree, Values};
use crate::model::{GaussianProcess, Mean, MeanForm, Solved, Stop, Uncertainty};
use crate::parameter::{Density, Parameter};
use crate::solver::{Method, Plan};

pub(super) fn ensure_no_code(process: &GaussianProcess) -> Result<()> {
    let kernel = process.assumptions.kernel.leaves().into_iter().find(|part| part.built_in().is_none());
    let mean =
        matches!(mean(process.mean()), format::Mean::Function | format::Mean::Basis(_)).then(|| "mean function".into());
    kernel
        .map(|part| format!("kernel {}", part.name))
        .or(mean)
        .map_or(Ok(()), |what| Err(is_code(&what, "save the model")))
}

pub(super) fn model(process: &GaussianProcess) -> format::Model {
    let mut kernel = Vec::new();
    push_nodes(&process.assumptions.kernel, &mut kernel);
    format::Model {
        kernel,
        noise_variance: process.assumptions.noise.into(),
        mean: mean(process.mean()),
        solver: solver(&process.assumptions.solver.0, process.solved().map(Solved::plan)),
        observations: process.observations.joined().map(|rows| format::Observations {
            x: columns(&rows.x),
            y: rows.y.to_vec(),
            noise_variances: rows.known_noise.as_deref().cloned(),
        }),
        report: process.fit_report().map(|report| format::Report {
            stop: report.stop.into(),
            evaluations: report.evaluations,
            at_bounds: report.at_bounds.clone(),
        }),
        mean_columns: process.mean().columns.clone(),
        independent_noise_share: process.assumptions.own_share.map(Into::into),
        uncertainty: (process.assumptions.uncertainty.as_deref().cloned()).map(
            |Uncertainty { draws, has_free_scale, intervals }| format::Uncertainty { draws, has_free_scale, intervals },
        ),
    }
}

fn push_nodes(tree: &Tree<Part>, nodes: &mut Vec<Node<format::Part>>) {
    let (children, node) = match tree {
        Tree::Sum(terms) => (&terms[..], Node::Sum(terms.len())),
        Tree::Product(factors) => (&factors[..], Node::Product(factors.len())),
        Tree::Leaf(leaf) => (&[][..], Node::Part(Box::new(part(leaf)))),
    };
    children.iter().for_each(|child| push_nodes(child, nodes));
    nodes.push(node);
}

fn part(part: &Part) -> format::Part {
    let setting = |(name, _, Setting { values, is_default }): (&str, _, _)| {
        let values = match values {
            Values::Automatic(one, _) => Scales::Automatic(one.into()),
            Values::Shared(one) => Scales::Shared(one.into()),
            Values::PerColumn(all) => Scales::PerColumn(all.into_iter().map(Into::into).collect()),
        };
        format::Setting { name: name.into(), values, default: is_default }
    };
    let (family, degree) = part.built_in().map_or((None, 0), |kernel| (Some(kernel.family.name.into()), kernel.degree));
    let parameters = part.listed().into_iter().map(setting).collect();
    format::Part { name: part.name.clone(), columns: part.columns.clone(), family, degree, parameters }
}

fn mean(mean: &Mean) -> format::Mean {
    let mut all: Vec<format::Parameter> = mean.coefficients.iter().copied().map(Into::into).collect();
    match mean.form {
        MeanForm::Zero => format::Mean::Zero,
        MeanForm::Constant => format::Mean::Constant(all.remove(0)),
        MeanForm::Linear => format::Mean::Linear { constant: all.remove(0), slopes: all },
        MeanForm::Function(_) => format::Mean::Function,
        MeanForm::Basis(_) => format::Mean::Basis(all),
    }
}

fn solver(method: &Method, plan: Option<Plan>) -> format::Solver {
    match *method {
        Method::Automatic => format::Solver::Automatic,
        Method::Dense => format::Solver::Dense,
        Method::StateSpace => format::Solver::StateSpace,
        Method::Sparse(count) => {
            let chosen = if let Some(Plan::Sparse(inducing)) = plan { Some(columns(&inducing.points)) } else { None };
            format::Solver::Sparse { count, chosen }
        }
        Method::SparseAt(ref inducing) => format::Solver::SparseAt(columns(&inducing.points)),
        Method::Vecchia(neighbours) => {
            let extents = if let Some(Plan::Vecchia(graph)) = plan { Some(graph.extents.clone()) } else { None };
            format::Solver::Vecchia { neighbours, extents }
        }
    }
}

fn columns(points: &Points) -> format::Columns {
    (0..points.width()).map(|column| points.column(column).to_vec()).collect()
}

impl From<Parameter> for format::Parameter {
    fn from(Parameter { value, is_fixed, bounds, prior, .. }: Parameter) -> Self {
        let finite = |end: f64| end.is_finite().then_some(end);
        let bounds = bounds.map(|(lower, upper)| format::Bounds { lower: finite(lower), upper: finite(upper) });
        Self { value, fixed: is_fixed, bounds, prior: prior.map(|prior| prior.0.into()) }
    }
}

/// Converts both ways between two enums with the same variants. It stops compiling if only one of them changes.
macro_rules! twins {
    ($live:ty, $saved:ty: $($variants:tt)*) => {
        twins!($live => $saved: $($variants)*);
        twins!($saved => $live: $($variants)*);
    };
    ($from:ty => $to:ty: $($variant:ident $({ $($field:ident),* })?),*) => {
        impl From<$from> for $to {
            fn from(value: $from) -> Self {
                type Source = $from;
                match value { $(Source::$variant $({ $($field),* })? => Self::$variant $({ $($field),* })?),* }
            }
        }
    };
}
twins!(Stop, format::Stop: Converged, Stalled, IterationLimit, Cancelled, NothingToLearn);
twins!(Density, format::Prior: Normal { mean, std_dev }, LogNormal { median, std_dev }, Gamma { shape, rate });
