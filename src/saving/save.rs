//! From a model to the format.

use super::format::{self, Node, Scales};
use crate::error::{Error, Result};
use crate::input::Points;
use crate::kernel::{BuiltIn, Form, Part, Role, Tree, Values};
use crate::model::{GaussianProcess, Mean, MeanForm};
use crate::parameter::Parameter;
use crate::solver::{Method, Plan};

pub(super) fn model(process: &GaussianProcess) -> Result<format::Model> {
    let mut kernel = Vec::new();
    push_nodes(&process.assumptions.kernel, &mut kernel)?;
    Ok(format::Model {
        format: format::Version::CURRENT,
        kernel,
        noise_variance: process.assumptions.noise.into(),
        mean: mean(process.mean())?,
        solver: solver(
            &process.assumptions.solver.0,
            process.solved.as_ref().map(|solved| solved.posterior.factorisation().plan()),
        ),
        observations: process.observations.joined().map(|rows| format::Observations {
            x: columns(&rows.x),
            y: rows.y.clone(),
            noise_variances: rows.known_noise.as_deref().cloned(),
        }),
        report: process.fit_report().cloned().map(format::Report),
    })
}

fn push_nodes(tree: &Tree<Part>, nodes: &mut Vec<Node>) -> Result<()> {
    let (children, node) = match tree {
        Tree::Sum(terms) => (&terms[..], Node::Sum(terms.len())),
        Tree::Product(factors) => (&factors[..], Node::Product(factors.len())),
        Tree::Leaf(Part { name, columns, form: Form::BuiltIn(kernel) }) => {
            let (name, columns, variance) =
                (name.clone(), columns.clone(), kernel.settings[0].values.as_slice()[0].into());
            (&[][..], Node::Part(Box::new(format::Part { name, columns, variance, family: family(kernel) })))
        }
        Tree::Leaf(Part { name, .. }) => return Err(is_code(&format!("its kernel {name}"))),
    };
    children.iter().try_for_each(|child| push_nodes(child, nodes))?;
    nodes.push(node);
    Ok(())
}

fn family(kernel: &BuiltIn) -> format::Family {
    use format::Family::*;
    let get = |role| kernel.listed().find(|(definition, _)| definition.role == role).expect("the family has it").1;
    let scales = || match &get(Role::Scale).values {
        Values::Automatic(one, _) => Scales::Automatic((*one).into()),
        Values::Shared(one) => Scales::Shared((*one).into()),
        Values::PerColumn(all) => Scales::PerColumn(all.iter().copied().map(Into::into).collect()),
    };
    let get = |role| get(role).values.as_slice()[0].into();
    match kernel.family.name {
        "rbf" => Rbf { length_scale: scales() },
        "matern12" => Matern12 { length_scale: scales() },
        "matern32" => Matern32 { length_scale: scales() },
        "matern52" => Matern52 { length_scale: scales() },
        "rational_quadratic" => RationalQuadratic { length_scale: scales(), alpha: get(Role::Shape) },
        "periodic" => Periodic { length_scale: scales(), period: get(Role::Shift) },
        "cosine" => Cosine { period: scales() },
        "oscillator" => Oscillator { period: get(Role::Scale), quality: get(Role::Shape) },
        "linear" => Linear { bias_variance: get(Role::Bias), offset: get(Role::Shift) },
        "polynomial" => Polynomial { degree: kernel.degree, bias: get(Role::Shape), offset: get(Role::Shift) },
        "white" => White,
        "constant" => Constant,
        "factor" => Factor,
        name => unreachable!("format 1 has no family {name}"),
    }
}

fn mean(mean: &Mean) -> Result<format::Mean> {
    Ok(match &mean.0 {
        MeanForm::Zero => format::Mean::Zero,
        MeanForm::Constant(constant) => format::Mean::Constant((*constant).into()),
        MeanForm::Linear(all) => {
            format::Mean::Linear { constant: all[0].into(), slopes: all[1..].iter().copied().map(Into::into).collect() }
        }
        MeanForm::Function(_) => return Err(is_code("its mean function")),
    })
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

fn is_code(what: &str) -> Error {
    let remedy =
        "save the data and the values of `parameters()`; to restore it, `condition` and call `with_parameters`";
    Error::unsupported("save the model", format!("{what} is code of your own; {remedy}"))
}

impl From<Parameter> for format::Parameter {
    fn from(Parameter { value, is_fixed, bounds, prior, .. }: Parameter) -> Self {
        let finite = |end: f64| end.is_finite().then_some(end);
        let bounds = bounds.map(|(lower, upper)| format::Bounds { lower: finite(lower), upper: finite(upper) });
        Self { value, fixed: is_fixed, bounds, prior: prior.map(|prior| format::Prior(prior.0)) }
    }
}
