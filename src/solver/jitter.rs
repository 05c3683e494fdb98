//! What every solver does about a covariance that is singular to rounding.

use rand::{Rng, RngExt};
use rand_distr::StandardNormal;

use super::{Posterior, Problem};
use crate::core::vectors::extremes;
use crate::error::{Error, Result};

/// The share of each row's variance, noise included, that is added to it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Jitter(pub(super) f64);

impl Jitter {
    /// Tried in this order. A kernel that fails them all is at fault.
    pub(super) const LADDER: [Self; 4] = [Self(0.0), Self(1e-12), Self(1e-10), Self(1e-8)];

    /// Goes up the ladder for as long as the attempt blames the kernel.
    pub(super) fn least<T>(mut attempt: impl FnMut(Self) -> Result<T>) -> Result<T> {
        let [lower @ .., highest] = Self::LADDER;
        let mut outcomes = lower.into_iter().map(&mut attempt);
        outcomes
            .find(|outcome| !matches!(outcome, Err(Error::InvalidKernel { .. })))
            .unwrap_or_else(|| attempt(highest))
    }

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

/// The extremes of some rows of which not all have noise to keep them clear of rounding.
#[derive(Clone, Copy, Debug)]
pub(crate) struct NoiseFree {
    residuals: [f64; 2],
    largest_variance: f64,
}

impl NoiseFree {
    /// For the rows of `earlier` and those of `problem`; nothing if all are noisy.
    pub(crate) fn of(earlier: Option<Self>, problem: &Problem, residuals: &[f64]) -> Result<Option<Self>> {
        let least_noise = problem.shared_noise + problem.known_noise.as_ref().map_or(0.0, |known| extremes(&**known).0);
        let largest_variance = problem.kernel.largest_variance(problem.x.all())?;
        Ok((earlier.is_some() || least_noise <= 1e-9 * largest_variance).then(|| Self {
            residuals: extremes(earlier.iter().flat_map(|rows| &rows.residuals).chain(residuals)).into(),
            largest_variance: earlier.map_or(0.0, |rows| rows.largest_variance).max(largest_variance),
        }))
    }

    /// Fails if jitter or rounding, and not the noise that the user gave, is what explains some of the residuals.
    /// `all_rows` gives the problem that was solved with its residuals, and is seldom needed.
    pub(crate) fn ensure_reproduced(
        self,
        posterior: &dyn Posterior,
        all_rows: impl FnOnce() -> Result<(Problem, Vec<f64>)>,
    ) -> Result<()> {
        // A variance j that is added to a row explains jα of its residual, and jα² is at most rᵀA⁻¹r.
        let jitter = Jitter::with_rounding(posterior);
        if (jitter.added(self.largest_variance, 0.0) * posterior.evidence().misfit).sqrt()
            <= allowed_miss(&self.residuals)
        {
            return Ok(());
        }
        let ((problem, residuals), weights) = (all_rows()?, posterior.weights());
        let (priors, allowed) = (problem.kernel.variances(problem.x.all())?, allowed_miss(&residuals));
        let miss =
            |row: usize| jitter.added(priors[row] + problem.noise(row), self.largest_variance) * weights[row].abs();
        let rows: Vec<usize> = (0..problem.len()).filter(|&row| !(0.0..=allowed).contains(&miss(row))).collect();
        if rows.is_empty() { Ok(()) } else { Err(Error::CannotReproduce { rows }) }
    }
}

fn allowed_miss(residuals: &[f64]) -> f64 {
    let (low, high) = extremes(residuals);
    1e-3 * (high - low) + 1e-6 * high.abs().max(low.abs())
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
