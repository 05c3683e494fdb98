//! Which solver runs.

use std::fmt::{self, Display};
use std::sync::Arc;

use super::dense::Dense;
use super::{Posterior, Problem};
use crate::error::Result;

/// How a process is conditioned. The default is exact, and picks the fastest method that suits the kernel.
///
/// ```
/// use gaussian_process::{GaussianProcess, Solver, kernel::Rbf};
///
/// let gp = GaussianProcess::new(Rbf::new(1.0))?.condition(&[0.0], &[1.0])?;
/// assert_eq!(gp.solver(), Solver::dense());
/// # Ok::<(), gaussian_process::Error>(())
/// ```
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Solver(pub(crate) Method);

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) enum Method {
    #[default]
    Automatic,
    Dense,
}

impl Solver {
    /// Exact, for any kernel, by a Cholesky factor: O(n³) time and O(n²) memory.
    pub fn dense() -> Self {
        Self(Method::Dense)
    }

    /// Checks the solver's own settings.
    pub(crate) fn validate(&self) -> Result<()> {
        Ok(())
    }

    pub(crate) fn plan(&self, _problem: &Problem) -> Result<Plan> {
        Ok(match self.0 {
            Method::Automatic | Method::Dense => Plan::Dense,
        })
    }

    /// The solver that `plan` came to.
    pub(crate) fn resolved(&self, plan: &Plan) -> Self {
        match plan {
            Plan::Dense if self.0 == Method::Automatic => Self::dense(),
            _ => self.clone(),
        }
    }
}

impl Display for Solver {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self.0 {
            Method::Automatic => write!(formatter, "automatic"),
            Method::Dense => write!(formatter, "dense"),
        }
    }
}

/// A solver with what it chose for one set of rows. It serves any parameter values, and is cheap to clone.
#[derive(Clone, Debug)]
pub(crate) enum Plan {
    Dense,
}

impl Plan {
    pub(crate) fn solve(&self, problem: Problem, residuals: Vec<f64>) -> Result<Arc<dyn Posterior>> {
        Ok(match self {
            Self::Dense => Arc::new(Dense::new(problem, residuals)?),
        })
    }

    /// Whether the plan is as good for other length scales as for those that it was made with.
    pub(crate) fn is_exact(&self) -> bool {
        matches!(self, Self::Dense)
    }
}
