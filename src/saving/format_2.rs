//! Format 2, which `docs/saving.md` describes, and the migration to it. It may change until version 0.2 is released.
//! What it takes from format 1 may not: to extend one of those types, copy it here and convert it in the migration.

use serde::{Deserialize, Serialize};

use super::format_1 as old;
pub(super) use old::{
    Array, Bounds, Columns, Node, Observations, Parameter, Prior, Report, Scales, Slopes, Solver, Stop,
};

#[derive(Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Model {
    pub(super) kernel: Vec<Node<Part>>,
    pub(super) noise_variance: Parameter,
    pub(super) mean: Mean,
    pub(super) solver: Solver,
    pub(super) observations: Option<Observations>,
    pub(super) report: Option<Report>,
    pub(super) mean_columns: Option<Vec<usize>>,
    pub(super) independent_noise_share: Option<Parameter>,
    pub(super) uncertainty: Option<Uncertainty>,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Uncertainty {
    pub(super) draws: Vec<Vec<f64>>,
    pub(super) has_free_scale: bool,
    pub(super) intervals: Vec<(f64, f64)>,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Part {
    pub(super) name: String,
    pub(super) columns: Option<Vec<usize>>,
    /// The name in the family's descriptor, or nothing for a user's kernel.
    pub(super) family: Option<String>,
    #[serde(default)]
    pub(super) degree: u32,
    pub(super) parameters: Vec<Setting>,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Setting {
    pub(super) name: String,
    pub(super) values: Scales,
    /// Whether the user never set it.
    #[serde(default)]
    pub(super) default: bool,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "snake_case")]
pub(super) enum Mean {
    Zero,
    Constant(Parameter),
    Linear {
        constant: Parameter,
        slopes: Vec<Parameter>,
    },
    /// A user's code.
    Function,
    /// A user's code, with its coefficients.
    Basis(Vec<Parameter>),
}

/// A normal one is written as in format 1, with no `shape`. That format has no number of its own, and a binary file no
/// mark of its end, so the version of `mean` is 2 if a shape follows.
#[derive(Serialize, Deserialize)]
pub(super) struct Prediction {
    pub(super) mean: Array<[usize; 1]>,
    pub(super) variance: Array<[usize; 1]>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) shape: Option<Shape>,
}

/// The distributions of a prediction other than the normal.
#[derive(Serialize, Deserialize)]
pub(super) enum Shape {
    /// Without `freedom`, the members are normal.
    Mixture { freedom: Option<f64>, members: usize, entries: Vec<[f32; 2]> },
}

impl From<old::Model> for Model {
    fn from(old::Model { kernel, noise_variance, mean, solver, observations, report }: old::Model) -> Self {
        let node = |node: Node<old::Part>| match node {
            Node::Part(part) => Node::Part(Box::new((*part).into())),
            Node::Sum(count) => Node::Sum(count),
            Node::Product(count) => Node::Product(count),
        };
        let mean = match mean {
            old::Mean::Zero => Mean::Zero,
            old::Mean::Constant(constant) => Mean::Constant(constant),
            old::Mean::Linear { constant, slopes } => Mean::Linear { constant, slopes },
        };
        let (kernel, mean_columns, independent_noise_share, uncertainty) =
            (kernel.into_iter().map(node).collect(), None, None, None);
        Self {
            kernel,
            noise_variance,
            mean,
            solver,
            observations,
            report,
            mean_columns,
            independent_noise_share,
            uncertainty,
        }
    }
}

impl From<old::Part> for Part {
    fn from(old::Part { name, columns, variance, family }: old::Part) -> Self {
        use old::Family::*;
        let all = |name: &str, values| Setting { name: name.into(), values, default: false };
        let (one, lengths) = (|name, value| all(name, Scales::Shared(value)), |values| all("length_scale", values));
        // A line's bias and offset are fixed at 0 unless they are set.
        let of_line =
            |name, value: Parameter| Setting { default: value.fixed && value.value == 0.0, ..one(name, value) };
        let degree = if let Polynomial { degree, .. } = family { degree } else { 0 };
        let (family, mut parameters) = match family {
            Rbf { length_scale } => ("rbf", vec![lengths(length_scale)]),
            Matern12 { length_scale } => ("matern12", vec![lengths(length_scale)]),
            Matern32 { length_scale } => ("matern32", vec![lengths(length_scale)]),
            Matern52 { length_scale } => ("matern52", vec![lengths(length_scale)]),
            RationalQuadratic { length_scale: l, alpha } => {
                ("rational_quadratic", vec![lengths(l), one("alpha", alpha)])
            }
            Periodic { length_scale, period } => ("periodic", vec![lengths(length_scale), one("period", period)]),
            Cosine { period } => ("cosine", vec![all("period", period)]),
            Oscillator { period, quality } => ("oscillator", vec![one("period", period), one("quality", quality)]),
            Linear { bias_variance: b, offset } => {
                ("linear", vec![of_line("bias_variance", b), of_line("offset", offset)])
            }
            Polynomial { bias, offset, .. } => ("polynomial", vec![one("bias", bias), one("offset", offset)]),
            White => ("white", vec![]),
            Constant => ("constant", vec![]),
            Factor => ("factor", vec![]),
        };
        parameters.insert(0, one("variance", variance));
        Self { name, columns, family: Some(family.into()), degree, parameters }
    }
}
