//! Gaussian-process regression.

mod core;
mod draw;
mod error;
mod fit;
mod input;
pub mod kernel;
pub mod linalg;
mod model;
mod normal;
mod parameter;
#[cfg(feature = "plot")]
mod plot;
#[cfg(feature = "serde")]
mod saving;
mod solver;

pub use draw::grid;
pub use error::{Error, Result};
pub use input::{AsPoints, AsValues};
pub use kernel::Kernel;
pub use model::{Builder, FitReport, GaussianProcess, Mean, Prediction, Progress, SampledFunction, Slopes, Stop};
pub use normal::MultivariateNormal;
pub use parameter::{NamedParameter, Parameter, Prior};
#[cfg(feature = "plot")]
pub use plot::Plot;
#[cfg(feature = "serde")]
pub use saving::LoadLimits;
pub use solver::Solver;
pub use {ndarray, rand};
