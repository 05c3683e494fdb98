//! Normal noise of the variance σ² eᵍ, where g is a second process (Lázaro-Gredilla and Titsias, 2011).
//!
//! Taking f and g as independent a posteriori, f sees the noise σ²/E e^−g, and g sees each row's expected squared
//! error e² through the log likelihood −½g − ½ e² e^−g/σ², which is concave.

use rand::{Rng, RngExt};
use rand_distr::StandardNormal;

use super::scale_mixture::ScaleMixture;
use super::{Belief, Fitting, Latent, Law, Reduction, Site, Update, normal};
use crate::core::vectors::variance;
use crate::kernel::{Matern32, Quantity, Range};
use crate::parameter::Parameter;

const VARIANCE: Range = Range { smooth: 1.0, rough: 1.0, bounds: (1e-4, 100.0), median: 1.0, log_std_dev: 1.5 };

/// Noise whose size changes from place to place, and is learned with the function.
///
/// The logarithm of its variance is that of the model's `noise_variance` plus a [`Matern32`] process on the columns that
/// the kernel reads, with the parameters `varying_noise.variance` and `varying_noise.length_scale`, one a column.
/// On targets from a coarse scale, `fit` adds the variance of their rounding as the fixed `varying_noise.floor`.
///
/// ```
/// use gaussian_process::{GaussianProcess, kernel::Matern52, likelihood::VaryingNoise, ndarray::Array1};
///
/// let x = Array1::linspace(0.0f64, 1.0, 200);
/// let y = (6.0 * &x).sin() + (0.02 + x.pow2()) * (1e4 * x.pow2()).sin();
/// let gp = GaussianProcess::builder(Matern52::new(1.0)).likelihood(VaryingNoise::new()).build()?.fit(&x, &y)?;
/// let std_dev = gp.predict_observations(&[0.1, 0.9])?.std_dev();
/// assert!(std_dev[1] > 10.0 * std_dev[0]);
/// # Ok::<(), gaussian_process::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct VaryingNoise {
    floor: Parameter,
    variance: Parameter,
    /// Each with the length that the rows suggest.
    length_scales: Vec<(Parameter, f64)>,
}

impl VaryingNoise {
    /// With a variance and length scales of 1, all free.
    pub fn new() -> Self {
        Self { floor: Parameter::fixed(0.0), variance: 1.0.into(), length_scales: vec![(1.0.into(), 1.0)] }
    }

    /// With this variance of the logarithm of the noise variance.
    #[must_use]
    pub fn with_variance(self, variance: impl Into<Parameter>) -> Self {
        Self { variance: variance.into(), ..self }
    }

    /// With this length scale in each column.
    #[must_use]
    pub fn with_length_scale(self, length_scale: impl Into<Parameter>) -> Self {
        Self { length_scales: vec![(length_scale.into(), 1.0)], ..self }
    }

    /// The kernel of g, with all its parameters free.
    pub(crate) fn kernel(&self) -> Matern32 {
        Matern32::ard(self.length_scales.iter().map(|(length, _)| length.value)).with_variance(self.variance.value)
    }

    pub(crate) fn floor(&self) -> f64 {
        self.floor.value
    }

    /// 1/E e^−g
    pub(crate) fn factor(g: Belief) -> f64 {
        (g.mean - 0.5 * g.variance).clamp(-60.0, 60.0).exp()
    }

    /// The next site of g, from E e² over the noise variance that f saw.
    pub(crate) fn update(old: Site, g: Belief, squared_error: f64) -> Update {
        Update::variational(old, g, 0.5 * (squared_error - 1.0), 0.5 * squared_error)
    }

    fn mixture<R>(&self, mut at: Latent, ask: impl FnOnce(ScaleMixture) -> R) -> R {
        at.variance += self.floor();
        let width = at.size_spread.sqrt().max(1e-9);
        ask(ScaleMixture { log_density: &|u| normal::log_density(u / width) - width.ln(), width, at })
    }
}

impl Default for VaryingNoise {
    fn default() -> Self {
        Self::new()
    }
}

built_in!(VaryingNoise, |_law, y, f| normal::log_density(y - f));

impl Law for VaryingNoise {
    fn name(&self) -> &str {
        "varying_noise"
    }

    fn listed(&mut self) -> Vec<(&'static str, Quantity, &mut Parameter)> {
        let lengths = self.length_scales.iter_mut().map(|&mut (ref mut length, median)| {
            let range =
                Range { smooth: median, rough: median, bounds: (1e-3 * median, 1e3 * median), median, ..VARIANCE };
            ("length_scale", Quantity::Unitless(range), length)
        });
        [("floor", Quantity::Variance, &mut self.floor), ("variance", Quantity::Unitless(VARIANCE), &mut self.variance)]
            .into_iter()
            .chain(lengths)
            .collect()
    }

    fn reduction(&self) -> Reduction<'_> {
        Reduction::NoiseProcess(self)
    }

    fn adopt(&mut self, columns: usize) {
        self.length_scales.resize(columns.max(1), self.length_scales[0]);
    }

    fn prepare(&mut self, &Fitting { x, resolution, is_afresh, .. }: &Fitting) {
        self.floor.value = resolution().powi(2) / 12.0;
        let x = x();
        for (column, (length, typical)) in self.length_scales.iter_mut().enumerate() {
            // About the distance between two random rows.
            let distance = (2.0 * x.width() as f64 * variance(x.column(column))).sqrt();
            *typical = if distance > 0.0 { distance } else { 1e100 };
            length.value = length.clamped(if is_afresh { *typical } else { length.value });
        }
    }

    fn moments(&self, at: Latent) -> [f64; 2] {
        [at.mean, at.variance + self.floor() + at.size * (0.5 * at.size_spread).min(100.0).exp()]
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
        f + (noise_variance + self.floor()).sqrt() * rng.sample::<f64, _>(StandardNormal)
    }
}
