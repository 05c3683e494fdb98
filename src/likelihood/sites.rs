//! Sites: the normal factors exp(νf − ½τf²) that stand in for the likelihood of each row.
//!
//! Expectation propagation (Minka, 2001) chooses a site so that, with the cavity, which is the belief about f from all
//! other rows, it has the mean and variance of the cavity times the true likelihood. The variational site (Khan and
//! Lin, 2017) has the slope and curvature of the log likelihood, averaged over the belief from all rows.

use super::quadrature::{Logarithm, Peak, STEP};
use super::{Latent, normal};

/// A site has at least this share of its cavity's precision, so that its row has a finite noise variance.
const LEAST_PRECISION: f64 = 1e-8;
/// The rows and the rounds that find a [`Level`].
const SAMPLE: usize = 200;
const ROUNDS: usize = 6;

/// τ and ν.
pub(crate) type Site = [f64; 2];

/// A normal distribution of f.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Belief {
    pub(crate) mean: f64,
    pub(crate) variance: f64,
}

impl Belief {
    pub(crate) fn log_density(self, at: f64) -> f64 {
        normal::log_density((at - self.mean) / self.variance.sqrt()) - 0.5 * self.variance.ln()
    }

    pub(crate) fn times(self, [precision, shift]: Site) -> Self {
        let variance = self.variance / (1.0 + precision * self.variance);
        Self { mean: self.mean + variance * (shift - precision * self.mean), variance }
    }
}

/// A row's next site.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Update {
    pub(crate) site: Site,
    /// How far that is from the present one, without a unit.
    pub(crate) change: [f64; 2],
}

impl Update {
    /// To the site whose logarithm has this `slope` at the mean of the `belief` from all rows.
    pub(crate) fn new(old: Site, belief: Belief, precision: f64, slope: f64) -> Self {
        let unit = (old[0].max(precision) / belief.variance).sqrt();
        let change = [(precision - old[0]) / unit, (slope - (old[1] - old[0] * belief.mean)) / unit.sqrt()];
        Self { site: [precision, slope + precision * belief.mean], change }
    }

    /// From the mean slope and the mean of minus the curvature of the log likelihood.
    pub(crate) fn variational(old: Site, belief: Belief, slope: f64, curvature: f64) -> Self {
        Self::new(old, belief, curvature.max(LEAST_PRECISION / belief.variance), slope)
    }
}

/// Weak priors in the units of f, where the rows alone may leave it infinite.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Level {
    /// Of each direction of the mean.
    pub(crate) prior: Belief,
    /// The prior mean of the kernel's standard deviation.
    pub(crate) swing: f64,
    /// A variance of f that is small beside the noise of one row.
    pub(crate) slight: f64,
}

/// A likelihood that is solved by sites.
pub(crate) trait Pointwise: Sync {
    /// Calls `work` with the log density of this reading as a function of f.
    fn with_density(&self, y: f64, size: f64, work: &mut dyn FnMut(Logarithm));

    /// The step in f that resolves the density, where the integrand has this width.
    fn step(&self, width: f64) -> f64;

    fn level(&self, y: &[f64], sizes: &dyn Fn(usize) -> f64) -> Level;

    /// ln Z and the moments of the cavity times the likelihood, which are near those of `guess`.
    fn tilted(&self, y: f64, size: f64, cavity: Belief, guess: Belief) -> (f64, Belief) {
        tilted_by_quadrature(self, y, size, cavity, guess)
    }
}

pub(super) fn tilted_by_quadrature<P: Pointwise + ?Sized>(
    law: &P,
    y: f64,
    size: f64,
    cavity: Belief,
    guess: Belief,
) -> (f64, Belief) {
    let (mut moments, half_precision) = ([0.0; 3], 0.5 / cavity.variance);
    law.with_density(y, size, &mut |density| {
        let log = |offset: f64| density(cavity.mean + offset) - half_precision * offset * offset;
        let peak = Peak::find(&log, guess.mean - cavity.mean, guess.variance.sqrt());
        moments = peak.moments(&log, law.step(peak.width));
    });
    let [log_mass, shift, variance] = moments;
    (log_mass + cavity.log_density(cavity.mean), Belief { mean: cavity.mean + shift, variance })
}

impl dyn Pointwise + '_ {
    pub(crate) fn log_density(&self, y: f64, size: f64, f: f64) -> f64 {
        let mut value = 0.0;
        self.with_density(y, size, &mut |density| value = density(f));
        value
    }

    pub(crate) fn log_predictive(&self, y: f64, Latent { mean, variance, size, .. }: Latent) -> f64 {
        let belief = Belief { mean, variance };
        if variance > 1e-30 * mean * mean {
            self.tilted(y, size, belief, belief).0
        } else {
            self.log_density(y, size, mean)
        }
    }

    /// A step of expectation propagation, and ln Z.
    pub(crate) fn propagate(&self, y: f64, size: f64, cavity: Belief, old: Site) -> (Update, f64) {
        let belief = cavity.times(old);
        let (log_mass, tilted) = self.tilted(y, size, cavity, belief);
        let precision = (tilted.variance.recip() - cavity.variance.recip()).max(LEAST_PRECISION / cavity.variance);
        let slope = (tilted.mean - cavity.mean) / cavity.variance + precision * (tilted.mean - belief.mean);
        (Update::new(old, belief, precision, slope), log_mass)
    }

    /// A variational step, and the mean of the log likelihood. Stein's lemma gives the derivatives from its values.
    pub(crate) fn vary(&self, y: f64, size: f64, belief: Belief, old: Site) -> (Update, f64) {
        let (std_dev, mut sums, mut central) = (belief.variance.sqrt(), [0.0; 3], 0.0);
        let step = (self.step(std_dev) / std_dev).clamp(0.02, STEP);
        let nodes = ((7.5 + std_dev.min(10.0)) / step) as i32;
        self.with_density(y, size, &mut |density| {
            central = density(belief.mean);
            for z in (-nodes..=nodes).map(|node| step * f64::from(node)) {
                let term = step * normal::log_density(z).exp() * (density(belief.mean + std_dev * z) - central);
                sums = [sums[0] + term, sums[1] + term * z, sums[2] + term * (1.0 - z * z)];
            }
        });
        (Update::variational(old, belief, sums[1] / std_dev, sums[2] / belief.variance), central + sums[0])
    }

    /// The normal distribution from which the rows' values of f might be independent draws, by a few rounds of
    /// expectation–maximisation. It is the first cavity of every row.
    pub(crate) fn common(&self, y: &[f64], sizes: &dyn Fn(usize) -> f64, start: Belief) -> Belief {
        let round = |common: Belief, _| {
            let each: Vec<Belief> =
                sample(y.len()).map(|row| self.tilted(y[row], sizes(row), common, common).1).collect();
            let squares = each.iter().map(|own| own.variance + (own.mean - common.mean).powi(2));
            let variance = squares.sum::<f64>() / each.len() as f64;
            let mean = each.iter().map(|own| own.mean).sum::<f64>() / each.len() as f64;
            if variance.is_normal() { Belief { mean, variance } } else { common }
        };
        (0..ROUNDS).fold(start, round)
    }
}

/// A few of so many rows.
pub(super) fn sample(rows: usize) -> impl Iterator<Item = usize> {
    (0..rows).step_by(rows.div_ceil(SAMPLE).max(1))
}
