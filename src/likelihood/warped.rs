//! A Gaussian model of z = g(y) (Snelson, Rasmussen and Ghahramani, 2004), with g from Box and Cox (1964):
//!
//! ```text
//! g(y) = ((y/s)^λ − 1)/λ,  which is ln(y/s) at λ = 0
//! ```
//!
//! Unless λ is 0, g reaches only the z with 1 + λz > 0, and a prediction is the distribution of z within that range.

use rand::{Rng, RngExt};
use rand_distr::StandardNormal;

use super::{Fitting, Latent, Law, Reduction, counts, normal};
use crate::kernel::Quantity;
use crate::parameter::Parameter;

/// Values that are transformed back stay within e to this power of the scale.
const FARTHEST: f64 = 115.0;
/// Under a negative power the mean is infinite, so moments end where 1 + λz is this share of that of the median.
const LEAST_BASE: f64 = 0.1;
const NODES: usize = 96;

/// For positive, skewed targets: the exact Gaussian model of their logarithm, or of a power.
///
/// `predict`, `predict_mean`, `leave_one_out`, draws and plots are in the targets' units, and the evidence includes the
/// Jacobian, so it compares with that of any other model of the same targets. The kernel, the mean and all noise
/// variances are in the transformed units. Joint predictions, components and slopes can't be transformed back, and are
/// those of [`latent`](crate::GaussianProcess::latent).
///
/// ```
/// use gaussian_process::{GaussianProcess, kernel::Rbf, likelihood::Warped};
///
/// let gp = GaussianProcess::builder(Rbf::new(1.0)).likelihood(Warped::log()).build()?.condition(&[0.0], &[7.0])?;
/// let prediction = gp.predict(&[0.0, 50.0])?;
/// approx::assert_relative_eq!(prediction.mean[0], 7.0, max_relative = 1e-12);
/// approx::assert_relative_eq!(prediction.quantile(0.025)?[1], (-1.959963984540054f64).exp(), max_relative = 1e-9);
/// # Ok::<(), gaussian_process::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Warped {
    /// λ and s, unless it is the plain logarithm.
    box_cox: Option<[Parameter; 2]>,
}

impl Warped {
    /// The natural logarithm.
    pub fn log() -> Self {
        Self { box_cox: None }
    }

    /// ((y/s)^λ − 1)/λ. The power λ is `box_cox.power`, free from −2 to 3 and 0 at first. The scale s is `box_cox.scale`,
    /// which is 1 until `fit` sets it to the targets' geometric mean, so that their units don't matter.
    pub fn box_cox() -> Self {
        Self::log().with_power(Parameter::new(0.0).with_bounds(-2.0, 3.0))
    }

    /// Box and Cox's transform with this power.
    #[must_use]
    pub fn with_power(self, power: impl Into<Parameter>) -> Self {
        Self { box_cox: Some([power.into(), Parameter::fixed(1.0)]) }
    }

    /// Box and Cox's transform with this scale, which `condition` and `refit` keep, and `fit` replaces.
    #[must_use]
    pub fn with_scale(self, scale: f64) -> Self {
        Self {
            box_cox: Some([self.box_cox.map_or(Parameter::fixed(0.0), |[power, _]| power), Parameter::fixed(scale)]),
        }
    }

    fn power_and_scale(&self) -> [f64; 2] {
        self.box_cox.map_or([0.0, 1.0], |both| both.map(|parameter| parameter.value))
    }

    /// g(y)
    pub(crate) fn forward(&self, y: f64) -> f64 {
        let [power, scale] = self.power_and_scale();
        if power == 0.0 { (y / scale).ln() } else { (power * (y / scale).ln()).min(230.0).exp_m1() / power }
    }

    /// ln g′(y)
    pub(crate) fn log_slope(&self, y: f64) -> f64 {
        let [power, scale] = self.power_and_scale();
        power * (y / scale).ln() - y.ln()
    }

    /// The y with g(y) = z, or else the nearest.
    pub(crate) fn backward(&self, z: f64) -> f64 {
        let [power, scale] = self.power_and_scale();
        if self.box_cox.is_none() {
            return z.clamp(-700.0, 250.0).exp();
        }
        let logarithm = if power == 0.0 { z } else { (power * z).max(-1.0).ln_1p() / power };
        scale * logarithm.clamp(-FARTHEST, FARTHEST).exp()
    }

    /// The ends of the range of g.
    fn range(&self) -> [f64; 2] {
        match self.power_and_scale()[0] {
            0.0 => [f64::NEG_INFINITY, f64::INFINITY],
            power @ 0.0.. => [-power.recip(), f64::INFINITY],
            power => [f64::NEG_INFINITY, -power.recip()],
        }
    }

    /// The probability of z above the range, and that within it.
    fn masses(&self, at: Latent) -> [f64; 2] {
        let [low, high] = self.range().map(|end| if end.is_finite() { tail(end, at) } else { f64::from(end < 0.0) });
        [high, (low - high).max(1e-300)]
    }
}

fn tail(z: f64, at: Latent) -> f64 {
    if at.variance > 0.0 { at.shape.tail((z - at.mean) / at.variance.sqrt()) } else { f64::from(at.mean > z) }
}

built_in!(Warped, |law, y, f| normal::log_density(law.forward(y) - f) + law.log_slope(y));

impl Law for Warped {
    fn name(&self) -> &str {
        if self.box_cox.is_some() { "box_cox" } else { "log" }
    }

    fn listed(&mut self) -> Vec<(&'static str, Quantity, &mut Parameter)> {
        let Some([power, scale]) = &mut self.box_cox else { return Vec::new() };
        vec![("power", Quantity::Power, power), ("scale", Quantity::SquaredLength, scale)]
    }

    fn reduction(&self) -> Reduction<'_> {
        Reduction::Warp(self)
    }

    fn refusal(&self, y: f64, _: f64) -> Option<String> {
        (y < 1e-100).then(|| "positive, for a warp; counts that can be 0 suit `Poisson` or `NegativeBinomial`".into())
    }

    fn prepare(&mut self, &Fitting { y, is_afresh, .. }: &Fitting) {
        if let Some([_, scale]) = self.box_cox.as_mut().filter(|_| is_afresh) {
            scale.value = (y.iter().map(|y| y.ln()).sum::<f64>() / y.len() as f64).exp();
        }
    }

    fn moments(&self, at: Latent) -> [f64; 2] {
        let ([power, scale], [low, high], std_dev) = (self.power_and_scale(), self.range(), at.variance.sqrt());
        if power == 0.0 {
            return counts::rate_moments(Latent { size: scale, ..at });
        }
        let (centre, median) = (at.mean.clamp(low, high), self.backward(at.mean));
        let high =
            (centre + std_dev * (7.0 + 2.0 * std_dev.min(5.0))).min(centre + (1.0 - LEAST_BASE) * (high - centre));
        let (low, mut sums) = ((centre - 7.0 * std_dev).max(low), [0.0; 3]);
        for z in (0..NODES).map(|node| low + (high - low) * (node as f64 + 0.5) / NODES as f64) {
            let fall = (z - centre) * (z + centre - 2.0 * at.mean) / (2.0 * at.variance);
            let (weight, offset) = ((-fall).exp(), self.backward(z) - median);
            sums = [sums[0] + weight, sums[1] + weight * offset, sums[2] + weight * offset * offset];
        }
        let [shift, square] = if sums[0] > 0.0 { [sums[1] / sums[0], sums[2] / sums[0]] } else { [0.0; 2] };
        [(median + shift).max(f64::MIN_POSITIVE), (square - shift * shift).clamp(0.0, 1e250)]
    }

    fn log_predictive(&self, y: f64, at: Latent) -> f64 {
        let std_dev = at.variance.sqrt();
        let of_latent = at.shape.log_density((self.forward(y) - at.mean) / std_dev) - std_dev.ln();
        of_latent + self.log_slope(y) - self.masses(at)[1].ln()
    }

    fn exceedance(&self, y: f64, at: Latent) -> f64 {
        let [above, within] = self.masses(at);
        if y > 0.0 { ((tail(self.forward(y), at) - above) / within).clamp(0.0, 1.0) } else { 1.0 }
    }

    fn quantile(&self, probability: f64, at: Latent) -> f64 {
        let [above, within] = self.masses(at);
        let below = (1.0 - above - within + probability * within).clamp(1e-300, 1.0 - f64::EPSILON);
        self.backward(at.mean + at.variance.sqrt() * at.shape.quantile(below))
    }

    fn draw(&self, f: f64, noise_variance: f64, rng: &mut dyn Rng) -> f64 {
        self.backward(f + noise_variance.sqrt() * rng.sample::<f64, _>(StandardNormal))
    }
}
