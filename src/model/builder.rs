//! The choices that make a prior.

use super::{Assumptions, GaussianProcess, Mean, Outputs};
use crate::error::{Error, Result};
use crate::kernel::Composite;
use crate::likelihood::{Law, Likelihood};
use crate::parameter::{Domain, Parameter};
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
    slope_noise: Parameter,
    output_column: Option<usize>,
    likelihood: Option<Box<dyn Law>>,
    mean: Mean,
    solver: Solver,
}

impl Builder {
    pub(super) fn new(kernel: Composite) -> Self {
        Self {
            kernel,
            noise: None,
            slope_noise: Parameter::new(0.0),
            output_column: None,
            likelihood: None,
            mean: Mean::default(),
            solver: Solver::default(),
        }
    }

    /// The variance of the measurement noise on every observation. The default is 0, and free.
    pub fn noise_variance(self, variance: impl Into<Parameter>) -> Self {
        Self { noise: Some(variance.into()), ..self }
    }

    /// The variance of the noise on each observed [slope](crate::Observations::slopes), which becomes the parameter
    /// `slope_noise_variance[j]` for each column j that has any. The default is 0, and free.
    pub fn slope_noise_variance(self, variance: impl Into<Parameter>) -> Self {
        Self { slope_noise: variance.into(), ..self }
    }

    /// Takes each code in this column as an output with its own mean, noise and units. Let the kernel read that column
    /// through [`Coregion`](crate::kernel::Coregion), which learns how the outputs go together.
    ///
    /// The parameters are named by the code, as in `noise_variance[2]` and `mean[2].constant`, and are in that output's
    /// units. `fit` multiplies the kernel's process by each output's standard deviation, which printing shows as its unit.
    ///
    /// ```
    /// use gaussian_process::kernel::{Coregion, Rbf};
    /// use gaussian_process::{GaussianProcess, Kernel};
    ///
    /// // The second output is the first in other units, and is seen on only half of the range.
    /// let x: Vec<[f64; 2]> = (0..45).map(|i| [f64::from(i % 30) / 3.0, f64::from(i / 30)]).collect();
    /// let y: Vec<f64> = x.iter().map(|[t, output]| if *output == 0.0 { t.sin() } else { 5e3 + 1e3 * t.sin() }).collect();
    /// let kernel = Rbf::new(1.0).on_columns([0]) * Coregion::new().on_columns([1]);
    /// let gp = GaussianProcess::builder(kernel).output_column(1).build()?.fit(&x, &y)?;
    /// approx::assert_abs_diff_eq!(gp.predict_mean(&[[8.0, 1.0]])?[0], 5e3 + 1e3 * 8f64.sin(), epsilon = 10.0);
    /// # Ok::<(), gaussian_process::Error>(())
    /// ```
    pub fn output_column(self, column: usize) -> Self {
        Self { output_column: Some(column), ..self }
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
        let Self { kernel, noise, slope_noise, output_column, likelihood, mut mean, solver } = self;
        let noise = match (noise, likelihood.as_deref().filter(|law| !law.has_noise())) {
            (noise, None) => noise.unwrap_or(Parameter::new(0.0)),
            (None, Some(_)) => Parameter::fixed(0.0),
            (Some(_), Some(law)) => {
                let reason = format!("the likelihood {} has none; for extra scatter, add a `White` kernel", law.name());
                return Err(Error::unsupported("set a `noise_variance`", reason));
            }
        };
        noise.validate(Domain::Variance, || "noise_variance".into())?;
        slope_noise.validate(Domain::Variance, || "slope_noise_variance".into())?;
        if let Some(column) = output_column {
            mean.outputs.get_or_insert(Outputs { column, codes: Vec::new(), units: Vec::new() }).column = column;
        }
        let (noise, first_own_noise) =
            if mean.outputs.is_some() { (Parameter::fixed(0.0), noise) } else { (noise, slope_noise) };
        let assumptions = Assumptions {
            kernel: kernel.into_checked_parts()?,
            noise,
            own_share: None,
            own_noises: Vec::new(),
            first_own_noise,
            likelihood,
            mean,
            solver,
            uncertainty: None,
        };
        assumptions.validate()?;
        Ok(GaussianProcess::prior(assumptions))
    }
}
