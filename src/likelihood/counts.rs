//! What the likelihoods of whole numbers share.
//!
//! A count is above k when f is above a random threshold, whose density is the slope by f of that probability: a gamma
//! or a beta density. So the tail of a new count is one integral, however large k is.

use super::quadrature::{Logarithm, Peak, threshold};
use super::{Belief, Latent, Level, Pointwise, normal};

/// Up to here, `f64` holds every whole number.
const LARGEST_COUNT: f64 = 9e15;

pub(super) fn is_count(y: f64) -> bool {
    (0.0..=LARGEST_COUNT).contains(&y) && y.fract() == 0.0
}

pub(super) fn refusal(y: f64) -> Option<String> {
    (!is_count(y)).then(|| format!("a count: a whole number from 0 to {LARGEST_COUNT:e}"))
}

/// For a logarithmic link: rates within a factor of ten or so of the overall one.
pub(super) fn level(y: &[f64], exposures: &dyn Fn(usize) -> f64) -> Level {
    let rate = (y.iter().sum::<f64>() + 0.5) / (0..y.len()).map(exposures).sum::<f64>();
    Level { prior: Belief { mean: rate.ln(), variance: 9.0 }, swing: 1.5, slight: 0.25 }
}

/// The mean of exposure × eᶠ and its variance. Both are cut off within the range of a prediction.
pub(super) fn rate_moments(Latent { mean, variance, size, .. }: Latent) -> [f64; 2] {
    let rate = (size.ln() + mean + 0.5 * variance).min(230.0).exp();
    [rate, (rate * rate * variance.min(700.0).exp_m1()).min(1e240)]
}

/// The probability that f is above a threshold with the log density `log`, up to a constant.
pub(super) fn exceeds(law: &dyn Pointwise, log: Logarithm, at: Latent) -> f64 {
    let std_dev = at.variance.sqrt().max(1e-150);
    let peak = Peak::find(log, at.mean, 1.0);
    // A node at the mean of f keeps the rule accurate where the step is too long for its spread.
    let step = law.step(peak.width * std_dev / peak.width.hypot(std_dev)).max(law.step(peak.width) / 32.0);
    let centre = at.mean + ((peak.centre - at.mean) / step).round() * step;
    Peak { centre, height: log(centre), ..peak }.average(log, step, &|f| normal::tail((f - at.mean) / std_dev))
}

/// The least count with this probability at or below it, searched from a guess.
pub(super) fn quantile(probability: f64, guess: f64, exceedance: &dyn Fn(f64) -> f64) -> f64 {
    let guess = guess.clamp(0.0, LARGEST_COUNT).round();
    let is_reached = |k: f64| k >= LARGEST_COUNT || (k >= 0.0 && exceedance(k) <= 1.0 - probability);
    threshold(&is_reached, guess, guess.sqrt().ceil().max(1.0), f64::floor).min(LARGEST_COUNT)
}

/// ln(1 + eˣ)
pub(super) fn softplus(x: f64) -> f64 {
    x.max(0.0) + (-x.abs()).exp().ln_1p()
}

/// A Poisson draw with any mean.
pub(super) fn draw(mean: f64, rng: &mut dyn rand::Rng) -> f64 {
    rand_distr::Poisson::new(mean).map_or(mean.min(1e100).round(), |counts| rand::RngExt::sample(rng, counts))
}

/// The probability of a count above `y`. Under a logarithmic link, the threshold's density is that of the next count.
pub(super) fn exceedance(law: &dyn Pointwise, y: f64, at: Latent) -> f64 {
    let mut probability = 1.0;
    if y >= 0.0 {
        law.with_density(y.floor().min(LARGEST_COUNT) + 1.0, at.size, &mut |log| probability = exceeds(law, log, at));
    }
    probability
}
