//! The model: it checks input, holds the data, and takes care of the mean and the noise for every solver.

mod assumptions;
mod builder;
mod function;
mod inducing;
mod mean;
mod observations;
mod parameters;
mod predict;
mod prediction;
mod report;
mod sample;

use std::borrow::Cow;
use std::sync::Arc;

pub(crate) use assumptions::Assumptions;
pub use builder::Builder;
pub use function::SampledFunction;
pub use mean::Mean;
#[cfg(feature = "serde")]
pub(crate) use mean::MeanForm;
use ndarray::ArrayView2;
pub(crate) use observations::Observations;
pub use prediction::{Prediction, Slopes};
pub use report::{FitReport, Progress, Stop};

use crate::core::segments::Segments;
use crate::error::{Error, Result};
use crate::input::{AsPoints, AsValues, ensure_points};
use crate::kernel::{Composite, Covariance, Kernel};
use crate::solver::{NoiseFree, Plan, Posterior, Predictor, Problem, Solver};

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
#[derive(Clone, Debug)]
#[must_use = "conditioning and fitting return a new process, and leave the old one as it was"]
pub struct GaussianProcess {
    pub(crate) assumptions: Arc<Assumptions>,
    pub(crate) observations: Segments<Observations>,
    /// Present exactly when there are observations.
    pub(crate) solved: Option<Solved>,
    pub(crate) report: Option<Arc<FitReport>>,
}

/// A solver's answer.
#[derive(Clone, Debug)]
pub(crate) struct Solved {
    pub(crate) kernel: Arc<Covariance>,
    pub(crate) posterior: Arc<dyn Posterior>,
    predictor: Arc<dyn Predictor>,
    /// Nothing if noise keeps every row clear of rounding.
    noise_free: Option<NoiseFree>,
}

impl Solved {
    fn new(kernel: Arc<Covariance>, posterior: Arc<dyn Posterior>, noise_free: Option<NoiseFree>) -> Self {
        Self { kernel, predictor: posterior.clone().predictor(), posterior, noise_free }
    }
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
        self.add(Observations::new(x.as_points()?.view(), y.as_values(), None, self.input_columns())?)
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
        let known_noise = Some(noise_variances.as_values());
        self.add(Observations::new(x.as_points()?.view(), y.as_values(), known_noise, self.input_columns())?)
    }

    /// The log density of the targets under the prior, also called the evidence; 0 without observations. It excludes
    /// the priors of parameters. An approximate solver gives its own objective.
    pub fn log_marginal_likelihood(&self) -> f64 {
        self.solved.as_ref().map_or(0.0, |solved| solved.posterior.evidence().total(self.observation_count()))
    }

    /// The share of each observation's variance that had to be added to it because the covariance was singular to
    /// rounding: 0, or else 10⁻¹², 10⁻¹⁰ or 10⁻⁸.
    pub fn jitter(&self) -> f64 {
        self.solved.as_ref().map_or(0.0, |solved| solved.posterior.jitter())
    }

    /// The number of observations.
    pub fn observation_count(&self) -> usize {
        self.observations.rows()
    }

    /// The number of columns of the observed points, which all later points must have.
    pub fn input_columns(&self) -> Option<usize> {
        self.solved.as_ref().map(|solved| solved.kernel.width)
    }

    /// The kernel, with its current parameters.
    pub fn kernel(&self) -> Composite {
        Composite { parts: Ok(self.assumptions.kernel.clone()) }
    }

    /// The prior mean, with its current parameters.
    pub fn mean(&self) -> &Mean {
        &self.assumptions.mean
    }

    /// The noise variance that all observations share.
    pub fn noise_variance(&self) -> f64 {
        self.assumptions.noise.value
    }

    /// The solver. Once there are observations, the default gives way to the one that it chose.
    pub fn solver(&self) -> Solver {
        let asked = &self.assumptions.solver;
        self.solved.as_ref().map_or_else(|| asked.clone(), |solved| asked.resolved(&solved.posterior.plan()))
    }

    fn add(&self, rows: Observations) -> Result<Self> {
        if rows.y.is_empty() {
            return Ok(self.clone());
        }
        let (rows, mut observations) = (Arc::new(rows), self.observations.clone());
        observations.push(rows.clone());
        let extensible = self.solved.as_ref().filter(|earlier| {
            self.assumptions.solver.may_extend(&earlier.kernel, self.observation_count(), observations.rows())
        });
        let Some(earlier) = extensible else {
            return Self::solve(self.assumptions.for_width(rows.x.width())?, observations, None);
        };
        if let Some(all) = earlier.kernel.has_custom_part.then(|| observations.joined()).flatten() {
            earlier.kernel.spot_check(all.x.view())?;
        }
        let (later, residuals) = self.assumptions.pose(&earlier.kernel, &rows)?;
        let noise_free = NoiseFree::of(earlier.noise_free, &later, &residuals)?;
        let Some(posterior) = earlier.posterior.extend(&later, &residuals)? else {
            return Self::solve((*self.assumptions).clone(), observations, None);
        };
        Self::accept(self.assumptions.clone(), observations, Solved::new(later.kernel, posterior, noise_free))
    }

    /// Conditions from scratch, by `plan` if there is one. `assumptions` must be valid, and suit the rows' width.
    pub(crate) fn solve(
        assumptions: Assumptions,
        observations: Segments<Observations>,
        plan: Option<Plan>,
    ) -> Result<Self> {
        let Some(rows) = observations.joined() else { return Ok(Self::prior(assumptions)) };
        let kernel = Arc::new(Covariance::new(&assumptions.kernel, rows.x.width())?);
        let (problem, residuals) = assumptions.pose(&kernel, &rows)?;
        let noise_free = NoiseFree::of(None, &problem, &residuals)?;
        let plan = plan.map_or_else(|| assumptions.solver.plan(&problem), Ok)?;
        let posterior = plan.solve(problem, residuals)?;
        Self::accept(Arc::new(assumptions), rows.into(), Solved::new(kernel, posterior, noise_free))
    }

    fn accept(assumptions: Arc<Assumptions>, observations: Segments<Observations>, solved: Solved) -> Result<Self> {
        if let Some(rows) = solved.noise_free {
            rows.ensure_reproduced(&*solved.posterior, || assumptions.pose_all(&solved.kernel, &observations))?;
        }
        Error::ensure_in_range("the log marginal likelihood", [&solved.posterior.evidence().total(0)])?;
        Ok(Self { assumptions, observations, solved: Some(solved), report: None })
    }

    fn prior(assumptions: Assumptions) -> Self {
        Self { assumptions: Arc::new(assumptions), observations: Segments::default(), solved: None, report: None }
    }

    /// Checks the queries, and gives what answers them: nothing if there are none.
    fn solved_for(&self, queries: ArrayView2<f64>) -> Result<Option<Cow<'_, Solved>>> {
        let Some(solved) = &self.solved else { return self.prior_for(queries) };
        ensure_points("x", queries, self.input_columns())?;
        Ok((queries.nrows() > 0).then_some(Cow::Borrowed(solved)))
    }

    /// As [`solved_for`](Self::solved_for), without the observations.
    fn prior_for(&self, queries: ArrayView2<f64>) -> Result<Option<Cow<'_, Solved>>> {
        ensure_points("x", queries, self.input_columns())?;
        if queries.nrows() == 0 {
            return Ok(None);
        }
        let assumptions = self.assumptions.for_width(queries.ncols())?;
        let kernel = Arc::new(Covariance::new(&assumptions.kernel, queries.ncols())?);
        kernel.spot_check(queries)?;
        let problem = Problem::empty(kernel.clone());
        let posterior = assumptions.solver.plan(&problem)?.solve(problem, Vec::new())?;
        Ok(Some(Cow::Owned(Solved::new(kernel, posterior, None))))
    }
}

impl Default for GaussianProcess {
    /// A [`Matern52`](crate::kernel::Matern52) with a length scale for each column, a constant mean and noise, all
    /// for `fit` to learn.
    fn default() -> Self {
        Self::new(crate::kernel::Matern52::ard_auto()).expect("the default parameters are valid")
    }
}
