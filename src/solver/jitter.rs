//! Jitter, for a covariance that is singular to rounding: the noise variance νᵢ of each row becomes νᵢ + j(Kᵢᵢ + νᵢ),
//! with the least j that works. To a solver it is noise like any other.

use std::sync::Arc;

use super::{Factorisation, Gradient, Problem, Solution, ensure_room};
use crate::core::linalg::TILE;
use crate::core::parallel::blocks;
use crate::core::vectors::{add_scaled, extremes, largest};
use crate::error::{Error, Result};
use crate::kernel::Pairs;

/// The jitter that rounding amounts to.
const ROUNDING: f64 = 1e-13;

/// j
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Jitter(pub(super) f64);

impl Jitter {
    /// Tried in this order. A kernel that fails them all is at fault.
    pub(super) const LADDER: [Self; 4] = [Self(0.0), Self(1e-12), Self(1e-10), Self(1e-8)];

    /// Adds ever more jitter to `problem`, for as long as the attempt blames the kernel.
    pub(super) fn least<T>(problem: &Problem, attempt: impl Fn(Problem) -> Result<T>) -> Result<T> {
        Self::climb(|jitter| problem.ranks.together(|| attempt(jitter.add_to(problem)?)))
    }

    /// The same, for an attempt that adds the jitter itself.
    pub(super) fn climb<T>(mut attempt: impl FnMut(Self) -> Result<T>) -> Result<T> {
        let [lower @ .., highest] = Self::LADDER;
        let settled =
            lower.into_iter().map(&mut attempt).find(|outcome| !matches!(outcome, Err(Error::InvalidKernel { .. })));
        settled.unwrap_or_else(|| attempt(highest))
    }

    pub(super) fn add_to(self, problem: &Problem) -> Result<Problem> {
        let Problem { kernel, x, mut shared_noise, mut known_noise, ranks, .. } = problem.clone();
        if self.0 > 0.0 {
            ensure_room(x.len(), 3)?;
            if let Some(prior) = kernel.stationary_variance().filter(|prior| prior + shared_noise > 0.0) {
                shared_noise += self.0 * (prior + shared_noise);
                known_noise = known_noise.map(|known| Arc::new(known.iter().map(|own| own + self.0 * own).collect()));
            } else {
                let mut variances = kernel.variances(x.all())?;
                add_scaled(&mut variances, 1.0, &problem.noises());
                let (largest, own) =
                    (largest(&variances), |row: usize| known_noise.as_ref().map_or(0.0, |own| own[row]));
                let raised =
                    variances.iter().enumerate().map(|(row, &variance)| own(row) + self.added(variance, largest));
                known_noise = Some(Arc::new(raised.collect()));
            }
        }
        Ok(Problem { kernel, x, shared_noise, known_noise, jitter: self, ranks })
    }

    /// What is added to a row with this variance. A row without any borrows the `largest`, or 1.
    #[inline]
    pub(super) fn added(self, variance: f64, largest: f64) -> f64 {
        self.0 * [variance, largest].into_iter().find(|scale| *scale > 0.0).unwrap_or(1.0)
    }
}

/// Whether a row's variance given the earlier rows stands clear of the rounding in its `prior` variance. Its `noise`,
/// jitter included, is a floor under the first.
#[inline]
pub(super) fn is_clear(conditional: f64, prior: f64, noise: f64) -> bool {
    let least = if noise >= Jitter::LADDER[1].0 * prior { 0.1 * noise } else { f64::INFINITY };
    conditional > 0.0 && conditional >= least.min(1e-9 * prior)
}

/// Completes a gradient that held the jitter still, which in truth moves with Kᵢᵢ and νᵢ.
pub(super) fn chain_rule(factorisation: &dyn Factorisation, mut gradient: Gradient) -> Gradient {
    let jitter = factorisation.jitter();
    if jitter > 0.0 {
        let Problem { kernel, x, .. } = factorisation.problem();
        let by_prior: Vec<f64> = gradient.noise.iter().map(|slope| jitter * slope).collect();
        for rows in blocks(0..x.len(), TILE) {
            kernel.add_gradient(Pairs::diagonal(x.span(rows.clone())), &by_prior[rows], &mut gradient.kernel);
        }
        add_scaled(&mut gradient.noise, 1.0, &by_prior);
    }
    gradient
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
        let ranks = &problem.ranks;
        Ok(ranks.any(earlier.is_some() || least_noise <= 1e-9 * largest_variance).then(|| Self {
            residuals: ranks.extremes(earlier.iter().flat_map(|rows| &rows.residuals).chain(residuals)).into(),
            largest_variance: ranks
                .extremes(earlier.iter().map(|rows| &rows.largest_variance).chain([&largest_variance]))
                .1,
        }))
    }

    /// Fails if jitter or rounding, and not the noise that the user gave, is what explains some of the residuals.
    /// `problem` gives the one that was solved, and is seldom needed.
    pub(crate) fn ensure_reproduced(
        self,
        solution: &dyn Solution,
        problem: impl FnOnce() -> Result<Problem>,
    ) -> Result<()> {
        // A variance j that is added to a row explains jα of its residual, and jα² is at most rᵀA⁻¹r.
        let jitter = Jitter(solution.factorisation().jitter().max(ROUNDING));
        if (jitter.added(self.largest_variance, 0.0) * solution.gram()[[0, 0]]).sqrt()
            <= allowed_miss(self.residuals.into())
        {
            return Ok(());
        }
        let (problem, residuals, weights) = (problem()?, solution.residuals(), solution.weights(0));
        ensure_room(problem.len(), 3)?;
        let (priors, allowed) =
            (problem.kernel.variances(problem.x.all())?, allowed_miss(problem.ranks.extremes(&*residuals)));
        let miss =
            |row: usize| jitter.added(priors[row] + problem.noise(row), self.largest_variance) * weights[row].abs();
        let rows: Vec<usize> = (0..problem.len()).filter(|&row| !(0.0..=allowed).contains(&miss(row))).collect();
        if rows.is_empty() { Ok(()) } else { Err(Error::CannotReproduce { rows }) }
    }
}

/// For residuals with these extremes.
fn allowed_miss((low, high): (f64, f64)) -> f64 {
    1e-3 * (high - low) + 1e-6 * high.abs().max(low.abs())
}
