//! Gaussian processes: right answers with honest uncertainty, from two observations to ten million.
//!
//! ```
//! use gaussian_process::GaussianProcess;
//!
//! let hours = [0.0, 2.0, 5.0, 7.0, 9.0, 12.0, 15.0, 18.0, 21.0];
//! let celsius = [9.1, 8.0, 7.9, 10.2, 13.8, 17.5, 18.6, 15.9, 11.7];
//! let gp = GaussianProcess::default().fit(&hours, &celsius)?;
//! let (lower, upper) = gp.predict(&[13.5])?.interval(0.95)?;
//! assert!(17.0 < lower[0] && upper[0] < 20.0);
//! # Ok::<(), gaussian_process::Error>(())
//! ```
//!
//! There is one model type, [`GaussianProcess`]. Conditioning or fitting one gives another, and only its [`Solver`]
//! changes with the size of the data. Points are the rows of any array, view, slice or `Vec`, in your own units.
//!
//! | to | see |
//! |---|---|
//! | learn the ideas, with pictures | [`manual::tour`] |
//! | forecast, draw a map, optimise, or find outliers | [`manual::recipes`] |
//! | have the model chosen for you | [`GaussianProcess::discover`], [`manual::discovery`] |
//! | say what the function is like: smooth, rough, seasonal | [`kernel`], [`manual::kernels`] |
//! | learn parameters, hold some, or judge a model | [`GaussianProcess::fit`], [`manual::fitting`] |
//! | learn from labels, counts, outliers or skewed values | [`Classifier`], [`likelihood`], [`manual::likelihoods`] |
//! | use slopes, several outputs or a sliding window | [`Observations`], [`manual::observations`] |
//! | add observations without changing parameters | [`GaussianProcess::condition`] |
//! | predict means, intervals, slopes or components | [`GaussianProcess::predict`] and its siblings |
//! | draw functions or large fields | [`manual::sampling`] |
//! | handle more than about 10,000 rows | [`manual::solvers`], [`manual::time_series`] |
//! | know the limits, and what happens to singular matrices | [`manual::numerics`] |
//!
//! # Features
//!
//! None is on by default, and the default build needs nothing but Rust.
//!
//! | feature | adds |
//! |---|---|
//! | `plot` | `Plot`: SVG pictures of curves and maps; see [`manual::plots`] |
//! | `serde` | saving and loading of models; see [`manual::saving`] |
//! | `mpi` | `Cluster`: fitting and predicting across machines; see [`manual::clusters`] |
//! | `lapack` | large factorisations through `ndarray-linalg`; see [`manual::performance`] |
//! | `openblas-system`, `openblas-static`, and the same for `netlib` and `intel-mkl` | `lapack`, with that library; choose only one. A `-static` one is fetched or compiled by the build |
//!
//! # Debug builds
//!
//! Unoptimised, the arithmetic is over a hundred times slower. This in your `Cargo.toml` optimises your
//! dependencies, and leaves your own code as it is:
//!
//! ```toml
//! [profile.dev.package."*"]
//! opt-level = 2
//! ```

mod classifier;
#[cfg(feature = "mpi")]
mod cluster;
mod core;
mod discover;
mod draw;
mod error;
mod fit;
mod input;
pub mod kernel;
pub mod likelihood;
pub mod linalg;
#[cfg(any(doc, doctest))]
pub mod manual;
mod model;
mod normal;
mod parameter;
#[cfg(feature = "plot")]
mod plot;
mod ranks;
#[cfg(feature = "serde")]
mod saving;
mod solver;

pub use classifier::Classifier;
#[cfg(feature = "mpi")]
pub use cluster::{Cluster, DistributedProcess, Traffic};
pub use discover::Discovery;
pub use draw::grid;
pub use error::{Error, Result};
pub use input::{AsPoints, AsValues};
pub use kernel::Kernel;
pub use likelihood::Likelihood;
pub use model::{
    Builder, Candidate, FitReport, GaussianProcess, Mean, Observations, Prediction, Progress, SampledFunction, Slopes,
    Stop,
};
#[cfg(feature = "mpi")]
pub use mpi;
pub use normal::MultivariateNormal;
pub use parameter::{NamedParameter, Parameter, Prior};
#[cfg(feature = "plot")]
pub use plot::Plot;
#[cfg(all(feature = "mpi", feature = "serde"))]
pub use saving::Share;
#[cfg(feature = "serde")]
pub use saving::{LoadLimits, Snapshot};
pub use solver::{Approximation, Refinement, Solver};
pub use {ndarray, rand};
