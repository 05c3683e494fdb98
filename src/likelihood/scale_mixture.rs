//! A reading that is f plus normal noise of the variance size × eᵘ, where u is random.

use super::quadrature::{Logarithm, Peak, STEP, threshold};
use super::{Belief, Latent, normal};

pub(super) struct ScaleMixture<'a> {
    /// Of u, whose peak is at 0.
    pub(super) log_density: Logarithm<'a>,
    pub(super) width: f64,
    pub(super) at: Latent<'a>,
}

impl ScaleMixture<'_> {
    fn variance(&self, u: f64) -> f64 {
        (self.at.variance + self.at.size * u.exp()).max(f64::MIN_POSITIVE)
    }

    pub(super) fn log_predictive(&self, y: f64) -> f64 {
        let given = |u: f64| Belief { mean: self.at.mean, variance: self.variance(u) }.log_density(y);
        let log = |u: f64| (self.log_density)(u) + given(u);
        // Either f or the noise may explain a far reading, so the integrand can have a peak for each.
        let far = ((y - self.at.mean).powi(2) / self.at.size).ln().clamp(0.0, 600.0);
        let [near, far] = [0.0, far].map(|guess| Peak::find(&log, guess, self.width));
        let peak = if far.height > near.height { far } else { near };
        peak.moments(&log, (STEP * peak.width).min(0.4))[0]
    }

    pub(super) fn exceedance(&self, y: f64) -> f64 {
        self.nodes().iter().map(|[weight, std_dev]| weight * normal::tail((y - self.at.mean) / std_dev)).sum()
    }

    pub(super) fn quantile(&self, probability: f64) -> f64 {
        let (nodes, tail) = (self.nodes(), probability.min(1.0 - probability));
        let is_reached =
            |z: f64| nodes.iter().map(|[weight, std_dev]| weight * normal::tail(z / std_dev)).sum::<f64>() <= tail;
        let distance = if tail < 0.5 { threshold(&is_reached, 0.0, self.variance(0.0).sqrt(), |z| z) } else { 0.0 };
        self.at.mean + distance.copysign(probability - 0.5)
    }

    /// The weight and the standard deviation of each of some normal distributions.
    fn nodes(&self) -> Vec<[f64; 2]> {
        let (peak, mut nodes) = (Peak { centre: 0.0, height: (self.log_density)(0.0), width: self.width }, Vec::new());
        peak.walk(self.log_density, (STEP * self.width).min(0.5), 25.0, |u, weight| {
            nodes.push([weight * peak.height.exp(), self.variance(u).sqrt()]);
        });
        nodes
    }
}
