//! Format 2, which `docs/saving.md` describes, and the migration to it. It may change until version 0.2 is released.
//! What it takes from format 1 may not: to extend one of those types, copy it here and convert it in the migration.

mod kernel;
pub(super) mod solver;

pub(super) use kernel::{Part, Setting};
use serde::{Deserialize, Serialize};
pub(super) use solver::Solver;

use super::format_1 as old;
pub(super) use old::{Array, Bounds, Columns, Node, Observations, Parameter, Prior, Report, Scales, Slopes, Stop};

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
    pub(super) likelihood: Option<Likelihood>,
    /// One for each observation.
    pub(super) exposures: Option<Vec<f64>>,
    pub(super) trials: Option<Vec<f64>>,
    /// What the likelihood's sweeps settled on, so that loading needs none.
    pub(super) sites: Option<Vec<[f64; 2]>>,
    /// For each observation, the columns along which it is a slope, with those slopes.
    pub(super) slopes: Option<Vec<Vec<(usize, f64)>>>,
    pub(super) outputs: Option<Outputs>,
    /// By the index of an output, or else by the column of a slope.
    #[serde(default)]
    pub(super) own_noises: Vec<(usize, Parameter)>,
    pub(super) first_own_noise: Option<Parameter>,
    /// The description and the score of each model that a discovery tried.
    #[serde(default)]
    pub(super) candidates: Vec<(String, f64)>,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Outputs {
    pub(super) column: usize,
    /// The code and the unit of each. The mean lists the coefficients of one after another, with any constant first.
    pub(super) each: Vec<(f64, f64)>,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Likelihood {
    pub(super) name: String,
    /// Whether it is a user's.
    pub(super) is_code: bool,
    pub(super) parameters: Vec<Parameter>,
}

/// Each process is a whole file, with its own format number.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Classifier<Classes, Process, Processes> {
    pub(super) classes: Classes,
    pub(super) prior: Process,
    pub(super) processes: Processes,
}

/// The process is a whole file, with the rows of one rank. The evidence is that of all, and marks the shares of one model.
#[cfg(feature = "mpi")]
#[derive(Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Share<Process> {
    pub(super) rank: usize,
    pub(super) ranks: usize,
    pub(super) evidence: f64,
    pub(super) process: Process,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Uncertainty {
    pub(super) draws: Vec<Vec<f64>>,
    pub(super) has_free_scale: bool,
    pub(super) intervals: Vec<(f64, f64)>,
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
    /// One for each output.
    Constants(Vec<Parameter>),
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
    Mixture(Mixture),
    /// Through a likelihood, from a latent mean and variance and two sizes for each point.
    Readings {
        likelihood: Likelihood,
        latent: [Vec<f64>; 2],
        mixture: Mixture,
        sizes: Vec<[f64; 2]>,
    },
}

/// Without `freedom`, the members are normal.
#[derive(Serialize, Deserialize)]
pub(super) struct Mixture {
    pub(super) freedom: Option<f64>,
    pub(super) members: usize,
    pub(super) entries: Vec<[f32; 2]>,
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
        Self {
            kernel: kernel.into_iter().map(node).collect(),
            noise_variance,
            mean,
            solver: solver.into(),
            observations,
            report,
            mean_columns: None,
            independent_noise_share: None,
            uncertainty: None,
            likelihood: None,
            exposures: None,
            trials: None,
            sites: None,
            slopes: None,
            outputs: None,
            own_noises: Vec::new(),
            first_own_noise: None,
            candidates: Vec::new(),
        }
    }
}
