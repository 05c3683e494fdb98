//! The choices that make a prior.

use super::{Assumptions, GaussianProcess, Mean};
use crate::error::Result;
use crate::kernel::Composite;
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
    noise: Parameter,
    mean: Mean,
    solver: Solver,
}

impl Builder {
    pub(super) fn new(kernel: Composite) -> Self {
        Self { kernel, noise: Parameter::new(0.0), mean: Mean::default(), solver: Solver::default() }
    }

    /// The variance of the measurement noise on every observation. The default is 0, and free.
    pub fn noise_variance(self, variance: impl Into<Parameter>) -> Self {
        Self { noise: variance.into(), ..self }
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
    /// If a parameter or a setting of the solver is invalid.
    pub fn build(self) -> Result<GaussianProcess> {
        let Self { kernel, noise, mean, solver } = self;
        let assumptions = Assumptions {
            kernel: kernel.into_checked_parts()?,
            noise,
            own_share: None,
            mean,
            solver,
            uncertainty: None,
        };
        assumptions.validate()?;
        Ok(GaussianProcess::prior(assumptions))
    }
}
