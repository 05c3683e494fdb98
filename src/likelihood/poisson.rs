//! p(y | f) = μʸ e^−μ / y!, with μ = exposure × eᶠ.

use std::f64::consts::TAU;

use rand::Rng;

use super::quadrature::{Logarithm, STEP};
use super::{Latent, Law, Level, Pointwise, Reduction, Size, counts};

/// Counts of independent events, with the mean exposure × eᶠ. So the function is the logarithm of a rate.
///
/// Targets are whole numbers, and [exposures](crate::Observations::with_exposures) are 1 unless given. There is no
/// `noise_variance`; counts that scatter more than their mean allows need [`NegativeBinomial`](super::NegativeBinomial),
/// or a [`White`](crate::kernel::White) kernel.
///
/// ```
/// use gaussian_process::{GaussianProcess, kernel::Rbf, likelihood::Poisson};
///
/// let gp = GaussianProcess::builder(Rbf::new(1.0)).likelihood(Poisson::new()).build()?.condition(&[0.0], &[2.0])?;
/// approx::assert_abs_diff_eq!(gp.predict(&[0.0])?.mean[0], 0.32801, epsilon = 1e-5);
/// let (lower, upper) = gp.predict_observations(&[0.0])?.interval(0.9)?;
/// assert_eq!((lower[0], upper[0]), (0.0, 5.0));
/// # Ok::<(), gaussian_process::Error>(())
/// ```
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Poisson;

impl Poisson {
    /// It has no parameters.
    pub fn new() -> Self {
        Self
    }
}

built_in!(Poisson, |law, y, f| <dyn Pointwise>::log_density(law, y, 1.0, f));

impl Pointwise for Poisson {
    /// Measured from its top at μ = y, which keeps the digits of large counts.
    fn with_density(&self, y: f64, exposure: f64, work: &mut dyn FnMut(Logarithm)) {
        if y == 0.0 {
            return work(&|f| -exposure * f.exp());
        }
        let best = (y / exposure).ln();
        if y < 1e3 {
            let top = y * y.ln() - libm::lgamma(y + 1.0);
            return work(&|f| top - y * ((f - best).exp() - (f - best)));
        }
        let stirling = -0.5 * (TAU * y).ln() - 1.0 / (12.0 * y);
        work(&|f| stirling - y * ((f - best).exp_m1() - (f - best)));
    }

    fn step(&self, width: f64) -> f64 {
        (STEP * width).min(0.4)
    }

    fn level(&self, y: &[f64], exposures: &dyn Fn(usize) -> f64) -> Level {
        counts::level(y, exposures)
    }
}

impl Law for Poisson {
    fn name(&self) -> &str {
        "poisson"
    }

    fn reduction(&self) -> Reduction<'_> {
        Reduction::Sites(self)
    }

    fn size(&self) -> Option<Size> {
        Some(Size::Exposure)
    }

    fn refusal(&self, y: f64, _: f64) -> Option<String> {
        counts::refusal(y)
    }

    fn moments(&self, at: Latent) -> [f64; 2] {
        let [mean, variance] = counts::rate_moments(at);
        [mean, mean + variance]
    }

    fn log_predictive(&self, y: f64, at: Latent) -> f64 {
        <dyn Pointwise>::log_predictive(self, y, at)
    }

    fn exceedance(&self, y: f64, at: Latent) -> f64 {
        counts::exceedance(self, y, at)
    }

    fn quantile(&self, probability: f64, at: Latent) -> f64 {
        counts::quantile(probability, at.size * at.mean.exp(), &|k| self.exceedance(k, at))
    }

    fn draw(&self, f: f64, exposure: f64, rng: &mut dyn Rng) -> f64 {
        counts::draw(exposure * f.exp(), rng)
    }
}
