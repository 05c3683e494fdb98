//! What every solver does about a covariance that is singular to rounding.

use rand::{Rng, RngExt};
use rand_distr::StandardNormal;

use super::{Posterior, Problem};
use crate::error::{Error, Result};

/// The share of each row's variance, noise included, that is added to it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Jitter(pub(super) f64);

impl Jitter {
    /// Tried in this order. A kernel that fails them all is at fault.
    pub(super) const LADDER: [Self; 4] = [Self(0.0), Self(1e-12), Self(1e-10), Self(1e-8)];

    /// A posterior's jitter, or what rounding amounts to where it has none.
    fn with_rounding(posterior: &dyn Posterior) -> Self {
        Self(posterior.jitter().max(1e-13))
    }

    /// What is added to a row with this variance. A row without any borrows the `largest`, or 1.
    #[inline]
    pub(super) fn added(self, variance: f64, largest: f64) -> f64 {
        self.0 * [variance, largest].into_iter().find(|scale| *scale > 0.0).unwrap_or(1.0)
    }

    /// Whether a row's variance given the earlier rows stands clear of rounding. The row's `variance` includes its
    /// `noise`, which steadies it as jitter would.
    #[inline]
    pub(super) fn accepts(self, conditional: f64, variance: f64, noise: f64) -> bool {
        let steadied = self.0 * variance + noise;
        let least = if steadied >= 1e-12 * variance { 0.1 * steadied } else { f64::INFINITY };
        conditional > 0.0 && conditional >= least.min(1e-9 * variance)
    }
}

impl Problem {
    /// Whether every row has so much noise that [`ensure_reproduced`] has nothing to find.
    pub(crate) fn is_noisy(&self) -> Result<bool> {
        let least_known = self.known_noise.as_ref().map_or(0.0, |known| known.iter().fold(f64::MAX, |a, b| a.min(*b)));
        Ok(self.shared_noise + least_known > 1e-9 * self.largest_variance()?)
    }

    fn largest_variance(&self) -> Result<f64> {
        let telling = if self.kernel.is_stationary() { self.len().min(1) } else { self.len() };
        Ok(self.kernel.variances(self.x.span(0..telling))?.into_iter().fold(0.0, f64::max))
    }
}

/// The extremes of the rows that lack noise. They often show, at no cost, that [`ensure_reproduced`] would succeed.
#[derive(Clone, Copy, Debug)]
pub(crate) struct NoiseFree {
    /// Of the residuals.
    range: (f64, f64),
    largest_variance: f64,
}

impl NoiseFree {
    /// For the rows of `earlier` and those of `problem`; nothing if all are noisy.
    pub(crate) fn of(earlier: Option<Self>, problem: &Problem, residuals: &[f64]) -> Result<Option<Self>> {
        if earlier.is_none() && problem.is_noisy()? {
            return Ok(None);
        }
        let (range, largest) = earlier.map_or((EMPTY_RANGE, 0.0), |rows| (rows.range, rows.largest_variance));
        Ok(Some(Self { range: widen(range, residuals), largest_variance: problem.largest_variance()?.max(largest) }))
    }

    /// A variance j that is added to a row explains jα of its residual, and jα² is at most rᵀA⁻¹r.
    pub(crate) fn are_surely_reproduced(self, posterior: &dyn Posterior) -> bool {
        let added = Jitter::with_rounding(posterior).added(self.largest_variance, 0.0);
        (added * posterior.evidence().misfit).sqrt() <= allowed_miss(self.range)
    }
}

const EMPTY_RANGE: (f64, f64) = (f64::MAX, f64::MIN);

fn widen(range: (f64, f64), residuals: &[f64]) -> (f64, f64) {
    residuals.iter().fold(range, |(low, high), r| (low.min(*r), high.max(*r)))
}

fn allowed_miss((low, high): (f64, f64)) -> f64 {
    1e-3 * (high - low) + 1e-6 * high.abs().max(low.abs())
}

/// Fails if jitter or rounding, and not the noise that the user gave, is what explains some of the residuals.
pub(crate) fn ensure_reproduced(posterior: &dyn Posterior, problem: &Problem, residuals: &[f64]) -> Result<()> {
    let allowed = allowed_miss(widen(EMPTY_RANGE, residuals));
    let (variances, weights) = (problem.kernel.variances(problem.x.all())?, posterior.weights()?);
    let (jitter, largest) = (Jitter::with_rounding(posterior), variances.iter().copied().fold(0.0, f64::max));
    let miss = |row: usize| jitter.added(variances[row] + problem.noise(row), largest) * weights[row].abs();
    let rows: Vec<usize> = (0..problem.len()).filter(|&row| !(0.0..=allowed).contains(&miss(row))).collect();
    if rows.is_empty() { Ok(()) } else { Err(Error::CannotReproduce { rows }) }
}

/// A draw of each row's noise, and of the jitter that was added to it.
pub(super) fn draw_noise(problem: &Problem, jitter: f64, rng: &mut dyn Rng) -> Result<Vec<f64>> {
    let mut variances: Vec<f64> = (0..problem.len()).map(|row| problem.noise(row)).collect();
    if jitter > 0.0 {
        let priors = problem.kernel.variances(problem.x.all())?;
        variances.iter_mut().zip(priors).for_each(|(noise, prior)| *noise += jitter * (prior + *noise));
    }
    Ok(variances.into_iter().map(|variance| variance.sqrt() * rng.sample::<f64, _>(StandardNormal)).collect())
}
