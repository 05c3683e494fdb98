//! The choices that make a prior.

use super::{Assumptions, GaussianProcess, Mean};
use crate::error::{Error, Result};
use crate::kernel::Composite;
use crate::likelihood::{Law, Likelihood};
use crate::parameter::Parameter;
use crate::solver::Solver;

/// A prior in the making, from [`GaussianProcess::builder`].
///
/// ```
/// use gaussian_process::{GaussianProcess, Mean, kernel::Rbf};
///
/// let prior = GaussianProcess::builder(Rbf::new(1.0)).noise_variance(0.25).mean(Mean::constant(3.0)).build()?;
/// let prediction = prior.predict_observations(&[0.0])?;
/// assert_eq!((prediction.mean[0], prediction.variance[0]), (3.0, 1.25));
/// # Ok::<(), gaussian_process::Error>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Builder {
    kernel: Composite,
    noise: Option<Parameter>,
    likelihood: Option<Box<dyn Law>>,
    mean: Mean,
    solver: Solver,
}

impl Builder {
    pub(super) fn new(kernel: Composite) -> Self {
        Self { kernel, noise: None, likelihood: None, mean: Mean::default(), solver: Solver::default() }
    }

    /// The variance of the measurement noise on every observation. The default is 0, and free.
    pub fn noise_variance(self, variance: impl Into<Parameter>) -> Self {
        Self { noise: Some(variance.into()), ..self }
    }

    /// How readings depend on the function: see [`likelihood`](crate::likelihood). The default is even, normal noise.
    pub fn likelihood(self, likelihood: impl Likelihood) -> Self {
        Self { likelihood: Some(likelihood.to_law().0), ..self }
    }

    /// The prior mean. The default is a constant 0, and free.
    pub fn mean(self, mean: Mean) -> Self {
        Self { mean, ..self }
    }

    /// The solver. The default is exact.
    pub fn solver(self, solver: Solver) -> Self {
        Self { solver, ..self }
    }

    /// The prior.
    ///
    /// # Errors
    /// If a parameter or a setting of the solver is invalid, or there is a noise variance under a likelihood that has none.
    pub fn build(self) -> Result<GaussianProcess> {
        let Self { kernel, noise, likelihood, mean, solver } = self;
        let noise = match (noise, likelihood.as_deref().filter(|law| !law.has_noise())) {
            (noise, None) => noise.unwrap_or(Parameter::new(0.0)),
            (None, Some(_)) => Parameter::fixed(0.0),
            (Some(_), Some(law)) => {
                let reason = format!("the likelihood {} has none; for extra scatter, add a `White` kernel", law.name());
                return Err(Error::unsupported("set a `noise_variance`", reason));
            }
        };
        let assumptions = Assumptions {
            kernel: kernel.into_checked_parts()?,
            noise,
            own_share: None,
            likelihood,
            mean,
            solver,
            uncertainty: None,
        };
        assumptions.validate()?;
        Ok(GaussianProcess::prior(assumptions))
    }
}
