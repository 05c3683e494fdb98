//! The model: it checks input, holds the data, and takes care of the mean and the noise for every solver.

mod assumptions;
mod average;
mod builder;
mod candidates;
mod conditioning;
mod function;
mod groups;
mod inducing;
mod left_out;
mod mean;
mod observations;
mod outputs;
mod parameters;
mod posed;
mod posterior;
mod predict;
mod prediction;
mod readings;
mod removal;
mod repeats;
mod report;
mod sample;
mod sites;
mod slopes;
mod solved;
mod trend;
mod uncertainty;

use std::sync::Arc;

#[cfg(feature = "serde")]
pub(crate) use assumptions::OwnNoise;
pub(crate) use assumptions::{Assumptions, Role, Slot, in_order};
pub use builder::Builder;
pub use candidates::Candidate;
pub use function::SampledFunction;
pub use mean::Mean;
pub(crate) use mean::MeanForm;
pub use observations::Observations;
pub(crate) use outputs::Outputs;
pub(crate) use posed::pose;
pub(crate) use posterior::LEAST_FREEDOM;
use posterior::Posterior;
pub(crate) use posterior::Start;
pub use prediction::{Prediction, Slopes};
#[cfg(feature = "serde")]
pub(crate) use prediction::{Readings, Shape};
pub(crate) use repeats::{Counted, resolution};
pub use report::{FitReport, Progress, Stop};
pub(crate) use sites::{Reducer, Sites, State};
pub(crate) use solved::Solved;
pub(crate) use trend::Trend;
pub(crate) use uncertainty::{LEVEL, POINTS_A_PARAMETER, Uncertainty};

use crate::core::segments::Segments;
use crate::error::Result;
use crate::input::{AsPoints, AsValues};
use crate::kernel::{Composite, Kernel};
use crate::solver::Solver;

/// A distribution over functions: a prior, and the observations that it is conditioned on.
///
/// It is immutable and cheap to clone. Conditioning and fitting return a new one, so an error loses nothing. Start
/// from [`default`](Self::default), which suits most data once fitted, or from a kernel of your choice.
///
/// ```
/// use gaussian_process::{GaussianProcess, kernel::Rbf};
///
/// let prior = GaussianProcess::new(Rbf::new(4.0).with_variance(0.25))?;
/// let gp = prior.condition(&[0.3, 0.7], &[0.2, 0.1])?;
/// approx::assert_relative_eq!(gp.predict(&[0.5])?.mean[0], 0.1501871479013, max_relative = 1e-11);
/// # Ok::<(), gaussian_process::Error>(())
/// ```
#[derive(Clone)]
#[must_use = "conditioning and fitting return a new process, and leave the old one as it was"]
pub struct GaussianProcess {
    pub(crate) assumptions: Arc<Assumptions>,
    pub(crate) observations: Segments<Observations>,
    /// Present exactly when there are observations.
    posterior: Option<Arc<Posterior>>,
    pub(crate) report: Option<Arc<FitReport>>,
    candidates: Option<Arc<[Candidate]>>,
}

impl GaussianProcess {
    /// The prior with this kernel, mean 0 and no noise. [`condition`](Self::condition) takes those as they are, and
    /// [`fit`](Self::fit) learns them.
    ///
    /// # Errors
    /// If a parameter of the kernel is invalid.
    pub fn new(kernel: impl Kernel) -> Result<Self> {
        Self::builder(kernel).build()
    }

    /// Starts a prior with a noise variance, a mean or a solver of your choice.
    pub fn builder(kernel: impl Kernel) -> Builder {
        Builder::new(Composite::from_kernel(kernel))
    }

    /// The process given that it was observed to be `y` at the points `x`, on top of its earlier observations. No
    /// parameter changes. The exact solvers keep their earlier work, so adding a few rows is cheap.
    ///
    /// # Errors
    /// If the input is invalid, the solver needs too much memory, or nearby points have targets that differ by more
    /// than the noise allows.
    pub fn condition(&self, x: &(impl AsPoints + ?Sized), y: &(impl AsValues + ?Sized)) -> Result<Self> {
        self.condition_on(&Observations::new(x, y)?)
    }

    /// As [`condition`](Self::condition), with a known noise variance for each row on top of the shared one.
    ///
    /// # Errors
    /// As for `condition`, and if a variance is negative.
    pub fn condition_with_noise_variances(
        &self,
        x: &(impl AsPoints + ?Sized),
        y: &(impl AsValues + ?Sized),
        noise_variances: &(impl AsValues + ?Sized),
    ) -> Result<Self> {
        self.condition_on(&Observations::new(x, y)?.with_noise_variances(noise_variances)?)
    }

    /// As [`condition`](Self::condition), for rows of any kind.
    ///
    /// # Errors
    /// As for `condition`.
    pub fn condition_on(&self, rows: &Observations) -> Result<Self> {
        self.add(rows)
    }

    /// The prior with the same parameters. It keeps what a fit learned of their spread, for when it has rows again.
    pub fn without_observations(&self) -> Self {
        Self::prior((*self.assumptions).clone())
    }

    /// All its observations, in the order of their arrival, if there are any.
    pub fn observations(&self) -> Option<Observations> {
        self.observations.joined().map(Arc::unwrap_or_clone)
    }

    /// The log density of the targets under the prior, also called the evidence; 0 without observations. It excludes
    /// the priors of parameters, and takes their central values as known. An approximate solver or a
    /// likelihood gives its own approximation.
    pub fn log_marginal_likelihood(&self) -> f64 {
        self.with_known_mean().posterior.as_deref().map_or(0.0, Posterior::evidence)
    }

    /// The share of each observation's variance that had to be added to it because the covariance was singular to
    /// rounding: 0, or else 10⁻¹², 10⁻¹⁰ or 10⁻⁸.
    pub fn jitter(&self) -> f64 {
        self.solved().map_or(0.0, |solved| solved.solution.factorisation().jitter())
    }

    /// The number of observations.
    pub fn observation_count(&self) -> usize {
        self.solved().filter(|solved| solved.ranks.are_linked()).map_or(self.observations.rows(), |solved| solved.rows)
    }

    /// The number of columns of the observed points, which all later points must have.
    pub fn input_columns(&self) -> Option<usize> {
        self.solved().map(|solved| solved.kernel.width)
    }

    /// The kernel, with its current parameters.
    pub fn kernel(&self) -> Composite {
        Composite { parts: Ok(self.assumptions.kernel.clone()) }
    }

    /// The prior mean, with its current parameters.
    pub fn mean(&self) -> &Mean {
        &self.assumptions.mean
    }

    /// The noise variance that all observations share; 0 under a likelihood that has none, and where each output has its own.
    pub fn noise_variance(&self) -> f64 {
        self.assumptions.noise.value
    }

    /// The solver. Once there are observations, the default gives way to the one that it chose.
    pub fn solver(&self) -> Solver {
        let asked = &self.assumptions.solver;
        self.solved().map_or_else(|| asked.clone(), |solved| asked.resolved(&solved.plan()))
    }
}

impl Default for GaussianProcess {
    /// A [`Matern52`](crate::kernel::Matern52) with a length scale for each column, a constant mean and noise, all
    /// for `fit` to learn.
    fn default() -> Self {
        Self::new(crate::kernel::Matern52::ard_auto()).expect("the default parameters are valid")
    }
}
