//! Student's t noise with ν degrees of freedom is normal noise of the variance σ²/w, with w ~ Gamma(ν/2, ν/2).
//!
//! Taking f and w as independent a posteriori (Tipping and Lawrence, 2005) gives each row the weight
//! w̄ = (ν + 1)/(ν + E e²/σ²) for its error e. The weights stay positive, and each round raises a bound on the evidence.

use std::f64::consts::TAU;

use rand::{Rng, RngExt};

use super::scale_mixture::ScaleMixture;
use super::{Latent, Law, Reduction};
use crate::kernel::{Quantity, Range};
use crate::parameter::Parameter;

/// Fewer degrees of freedom would waste the good rows to explain the gross ones.
const FREEDOM: Range = Range { smooth: 4.0, rough: 4.0, bounds: (2.7, 1e3), median: 4.0, log_std_dev: 1.5 };

/// Noise with heavy tails, so that outliers barely move the function.
///
/// The model's `noise_variance` is the square of the noise's scale, and `student_t.freedom` its degrees of freedom. A
/// fit keeps those above 2.7, where the variance is finite, and a reading's `variance` takes them as no lower.
///
/// ```
/// use gaussian_process::{GaussianProcess, kernel::Matern52, likelihood::StudentT, ndarray::Array1};
///
/// let x = Array1::linspace(0.0f64, 6.0, 61);
/// let mut y = x.sin() + 0.05 * (30.0 * x.pow2()).sin();
/// y[30] = -9999.0;
/// let gp = GaussianProcess::builder(Matern52::new(1.0)).likelihood(StudentT::new()).build()?.fit(&x, &y)?;
/// approx::assert_abs_diff_eq!(gp.predict_mean(&[3.0])?[0], 3f64.sin(), epsilon = 0.05);
/// # Ok::<(), gaussian_process::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct StudentT {
    freedom: Parameter,
}

impl StudentT {
    /// With 4 degrees of freedom, which are free.
    pub fn new() -> Self {
        Self { freedom: FREEDOM.median.into() }
    }

    /// With these degrees of freedom. The fewer, the heavier the tails.
    #[must_use]
    pub fn with_freedom(self, freedom: impl Into<Parameter>) -> Self {
        Self { freedom: freedom.into() }
    }

    /// w̄, from E e²/σ².
    pub(crate) fn weight(&self, squared_error: f64) -> f64 {
        ((self.freedom.value + 1.0) / (self.freedom.value + squared_error)).max(1e-100)
    }

    /// What rows with these weights add to the evidence of the Gaussian rows.
    pub(crate) fn correction(&self, weights: impl Iterator<Item = f64>) -> f64 {
        let (half, shape) = (0.5 * self.freedom.value, 0.5 * (self.freedom.value + 1.0));
        let constant = libm::lgamma(shape) - libm::lgamma(half) + half * half.ln() - shape * shape.ln() + 0.5;
        weights.map(|weight| constant + half * (weight.ln() + 1.0 - weight)).sum()
    }

    fn mixture<R>(&self, at: Latent, ask: impl FnOnce(ScaleMixture) -> R) -> R {
        let half = 0.5 * self.freedom.value;
        let constant = half * (half.ln() - 1.0) - libm::lgamma(half);
        ask(ScaleMixture { log_density: &|u| constant - half * (u + (-u).exp_m1()), width: half.powf(-0.5), at })
    }
}

impl Default for StudentT {
    fn default() -> Self {
        Self::new()
    }
}

built_in!(StudentT, |law, y, f| {
    let half = 0.5 * law.freedom.value;
    let constant = libm::lgamma(half + 0.5) - libm::lgamma(half) - 0.5 * (TAU * half).ln();
    constant - (half + 0.5) * (0.5 * (y - f).powi(2) / half).ln_1p()
});

impl Law for StudentT {
    fn name(&self) -> &str {
        "student_t"
    }

    fn listed(&mut self) -> Vec<(&'static str, Quantity, &mut Parameter)> {
        vec![("freedom", Quantity::Unitless(FREEDOM), &mut self.freedom)]
    }

    fn reduction(&self) -> Reduction<'_> {
        Reduction::Weights(self)
    }

    fn moments(&self, at: Latent) -> [f64; 2] {
        let freedom = self.freedom.value.max(FREEDOM.bounds.0);
        [at.mean, at.variance + at.size * freedom / (freedom - 2.0)]
    }

    fn log_predictive(&self, y: f64, at: Latent) -> f64 {
        self.mixture(at, |mixture| mixture.log_predictive(y))
    }

    fn exceedance(&self, y: f64, at: Latent) -> f64 {
        self.mixture(at, |mixture| mixture.exceedance(y))
    }

    fn quantile(&self, probability: f64, at: Latent) -> f64 {
        self.mixture(at, |mixture| mixture.quantile(probability))
    }

    fn draw(&self, f: f64, noise_variance: f64, rng: &mut dyn Rng) -> f64 {
        f + noise_variance.sqrt() * rand_distr::StudentT::new(self.freedom.value).map_or(0.0, |t| rng.sample(t))
    }
}
