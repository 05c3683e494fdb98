//! Format 1, which `docs/saving.md` describes. Binary formats go by position, so any change to the names or the order
//! here makes a new format. Nothing here is recursive, so no file can exhaust the stack.

use serde::{Deserialize, Serialize};

use crate::model::{FitReport, Stop};
use crate::parameter::Density;

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields, expecting = "a saved Gaussian process")]
pub(super) struct Model {
    /// First in order and in the alphabet, so that a newer file is known by it before anything else fails.
    pub(super) format: Version,
    pub(super) kernel: Vec<Node>,
    pub(super) noise_variance: Parameter,
    pub(super) mean: Mean,
    pub(super) solver: Solver,
    pub(super) observations: Option<Observations>,
    pub(super) report: Option<Report>,
}

#[derive(Serialize, Deserialize)]
#[serde(try_from = "u32")]
pub(super) struct Version(u32);

impl Version {
    pub(super) const CURRENT: Self = Self(1);
}

impl TryFrom<u32> for Version {
    type Error = String;

    fn try_from(number: u32) -> Result<Self, String> {
        match number {
            1 => Ok(Self::CURRENT),
            _ => Err(format!(
                "the model has format {number}, but this gaussian-process reads only 1; a newer one needs an upgrade"
            )),
        }
    }
}

/// In postfix order: a sum or a product takes this many of the kernels before it.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "snake_case")]
pub(super) enum Node {
    Part(Box<Part>),
    Sum(usize),
    Product(usize),
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Part {
    pub(super) name: String,
    pub(super) columns: Option<Vec<usize>>,
    pub(super) variance: Parameter,
    pub(super) family: Family,
}

#[derive(Serialize, Deserialize)]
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

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Scales {
    Shared(Parameter),
    PerColumn(Vec<Parameter>),
    /// One for each column, once observations tell their number.
    Automatic(Parameter),
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Parameter {
    pub(super) value: f64,
    pub(super) fixed: bool,
    pub(super) bounds: Option<Bounds>,
    pub(super) prior: Option<Prior>,
}

/// An infinite end is absent, as JSON has no number for it.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Bounds {
    pub(super) lower: Option<f64>,
    pub(super) upper: Option<f64>,
}

#[derive(Serialize, Deserialize)]
#[serde(transparent)]
pub(super) struct Prior(#[serde(with = "DensityFormat")] pub(super) Density);

#[derive(Serialize, Deserialize)]
#[serde(remote = "Density", deny_unknown_fields, rename_all = "snake_case")]
enum DensityFormat {
    Normal { mean: f64, std_dev: f64 },
    LogNormal { median: f64, std_dev: f64 },
    Gamma { shape: f64, rate: f64 },
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "snake_case")]
pub(super) enum Mean {
    Zero,
    Constant(Parameter),
    Linear { constant: Parameter, slopes: Vec<Parameter> },
}

/// The solver that was asked for, with what it chose for the observations.
#[derive(Serialize, Deserialize)]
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

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Observations {
    pub(super) x: Columns,
    pub(super) y: Vec<f64>,
    pub(super) noise_variances: Option<Vec<f64>>,
}

#[derive(Serialize, Deserialize)]
#[serde(transparent)]
pub(super) struct Report(#[serde(with = "ReportFormat")] pub(super) FitReport);

#[derive(Serialize, Deserialize)]
#[serde(remote = "FitReport", deny_unknown_fields)]
struct ReportFormat {
    #[serde(with = "StopFormat")]
    stop: Stop,
    evaluations: usize,
    at_bounds: Vec<String>,
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "Stop", rename_all = "snake_case")]
enum StopFormat {
    Converged,
    Stalled,
    IterationLimit,
    Cancelled,
    NothingToLearn,
}
