//! A Poisson count whose mean μ = exposure × eᶠ is multiplied by a gamma variable of mean 1 and variance 1/r:
//!
//! ```text
//! p(y | f) = Γ(y + r) / (Γ(r) y!) · μʸ rʳ / (μ + r)^(y + r)
//! ```

use rand::{Rng, RngExt};
use rand_distr::Gamma;

use super::counts::{self, softplus};
use super::quadrature::{Logarithm, STEP};
use super::{Latent, Law, Level, Pointwise, Reduction, Size};
use crate::kernel::{Quantity, Range};
use crate::parameter::Parameter;

const DISPERSION: Range = Range { smooth: 0.2, rough: 0.2, bounds: (1e-7, 1e3), median: 0.2, log_std_dev: 2.5 };

/// Counts with the mean μ = exposure × eᶠ and the variance μ + dispersion × μ², as when events come in clusters.
///
/// Its parameter is `negative_binomial.dispersion`. Otherwise it is like [`Poisson`](super::Poisson).
///
/// ```
/// use gaussian_process::{GaussianProcess, kernel::Matern32, likelihood::NegativeBinomial};
///
/// let days: Vec<f64> = (0..60).map(f64::from).collect();
/// let cases: Vec<f64> = (0..60).map(|day| f64::from(day * day * 37 % 41)).collect();
/// let gp = GaussianProcess::builder(Matern32::new(10.0)).likelihood(NegativeBinomial::new()).build()?;
/// assert!(gp.fit(&days, &cases)?.leave_one_out()?.coverage(&cases, 0.95)? > 0.9);
/// # Ok::<(), gaussian_process::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct NegativeBinomial {
    dispersion: Parameter,
}

impl NegativeBinomial {
    /// With a free dispersion of 0.2.
    pub fn new() -> Self {
        Self { dispersion: DISPERSION.median.into() }
    }

    /// With this dispersion, which is positive.
    #[must_use]
    pub fn with_dispersion(self, dispersion: impl Into<Parameter>) -> Self {
        Self { dispersion: dispersion.into() }
    }
}

impl Default for NegativeBinomial {
    fn default() -> Self {
        Self::new()
    }
}

built_in!(NegativeBinomial, |law, y, f| <dyn Pointwise>::log_density(law, y, 1.0, f));

/// ln Γ(a + b) − ln Γ(a), by Stirling's series where the two would cancel.
fn log_rising(a: f64, b: f64) -> f64 {
    if a < 1e3 {
        return libm::lgamma(a + b) - libm::lgamma(a);
    }
    (a - 0.5) * (b / a).ln_1p() + b * ((a + b).ln() - 1.0) - b / (12.0 * a * (a + b))
}

impl Pointwise for NegativeBinomial {
    fn with_density(&self, y: f64, exposure: f64, work: &mut dyn FnMut(Logarithm)) {
        let (r, shift) = (self.dispersion.value.recip(), (exposure * self.dispersion.value).ln());
        let (large, small) = (r.max(y + 1.0), r.min(y + 1.0));
        let constant = log_rising(large, small - 1.0) - libm::lgamma(small);
        work(&|f| {
            let (odds, shared) = (f + shift, softplus(-(f + shift).abs()));
            constant - y * ((-odds).max(0.0) + shared) - r * (odds.max(0.0) + shared)
        });
    }

    fn step(&self, width: f64) -> f64 {
        (STEP * width).min(0.4)
    }

    fn level(&self, y: &[f64], exposures: &dyn Fn(usize) -> f64) -> Level {
        counts::level(y, exposures)
    }
}

impl Law for NegativeBinomial {
    fn name(&self) -> &str {
        "negative_binomial"
    }

    fn listed(&mut self) -> Vec<(&'static str, Quantity, &mut Parameter)> {
        vec![("dispersion", Quantity::Unitless(DISPERSION), &mut self.dispersion)]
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
        [mean, (mean + variance + self.dispersion.value * (mean * mean + variance)).min(1e250)]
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
        let factor = Gamma::new(self.dispersion.value.recip(), self.dispersion.value).map_or(1.0, |of| rng.sample(of));
        counts::draw(factor * exposure * f.exp(), rng)
    }
}
