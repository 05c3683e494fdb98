//! Format 1, of version 0.1. It is frozen: binary formats go by position, so neither names nor order may change.
//! Nothing here is recursive, so no file can exhaust the stack.

use serde::{Deserialize, Serialize};

/// What follows the format's number.
#[derive(Deserialize)]
pub(super) struct Model {
    pub(super) kernel: Vec<Node<Part>>,
    pub(super) noise_variance: Parameter,
    pub(super) mean: Mean,
    pub(super) solver: Solver,
    pub(super) observations: Option<Observations>,
    pub(super) report: Option<Report>,
}

/// In postfix order: a sum or a product takes this many of the kernels before it.
#[derive(Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "snake_case")]
pub(super) enum Node<P> {
    Part(Box<P>),
    Sum(usize),
    Product(usize),
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Part {
    pub(super) name: String,
    pub(super) columns: Option<Vec<usize>>,
    pub(super) variance: Parameter,
    pub(super) family: Family,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "snake_case")]
pub(super) enum Family {
    Rbf { length_scale: Scales },
    Matern12 { length_scale: Scales },
    Matern32 { length_scale: Scales },
    Matern52 { length_scale: Scales },
    RationalQuadratic { length_scale: Scales, alpha: Parameter },
    Periodic { length_scale: Scales, period: Parameter },
    Cosine { period: Scales },
    Oscillator { period: Parameter, quality: Parameter },
    Linear { bias_variance: Parameter, offset: Parameter },
    Polynomial { degree: u32, bias: Parameter, offset: Parameter },
    White,
    Constant,
    Factor,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Scales {
    Shared(Parameter),
    PerColumn(Vec<Parameter>),
    /// One for each column, once observations tell their number.
    Automatic(Parameter),
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Parameter {
    pub(super) value: f64,
    pub(super) fixed: bool,
    pub(super) bounds: Option<Bounds>,
    pub(super) prior: Option<Prior>,
}

/// An infinite end is absent, as JSON has no number for it.
#[derive(Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Bounds {
    pub(super) lower: Option<f64>,
    pub(super) upper: Option<f64>,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "snake_case")]
pub(super) enum Prior {
    Normal { mean: f64, std_dev: f64 },
    LogNormal { median: f64, std_dev: f64 },
    Gamma { shape: f64, rate: f64 },
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "snake_case")]
pub(super) enum Mean {
    Zero,
    Constant(Parameter),
    Linear { constant: Parameter, slopes: Vec<Parameter> },
}

/// The solver that was asked for, with what it chose for the observations.
#[derive(Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "snake_case")]
pub(super) enum Solver {
    Automatic,
    Dense,
    StateSpace,
    Sparse { count: usize, chosen: Option<Columns> },
    SparseAt(Columns),
    Vecchia { neighbours: usize, extents: Option<Vec<f64>> },
}

/// Points, as one list for each coordinate.
pub(super) type Columns = Vec<Vec<f64>>;

#[derive(Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Observations {
    pub(super) x: Columns,
    pub(super) y: Vec<f64>,
    pub(super) noise_variances: Option<Vec<f64>>,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Report {
    pub(super) stop: Stop,
    pub(super) evaluations: usize,
    pub(super) at_bounds: Vec<String>,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Stop {
    Converged,
    Stalled,
    IterationLimit,
    Cancelled,
    NothingToLearn,
}

/// An array, by rows, whose version `v` is 1. A saved `Prediction` is two of them: `mean` and `variance`.
#[derive(Serialize, Deserialize)]
pub(super) struct Array<Dim> {
    pub(super) v: u8,
    pub(super) dim: Dim,
    pub(super) data: Vec<f64>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Slopes {
    pub(super) of_mean: Array<[usize; 2]>,
    pub(super) of_variance: Array<[usize; 2]>,
}
