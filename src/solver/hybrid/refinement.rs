//! What `Solver::scalable` adds to the hybrid that gave the evidence, so that its predictions are close to the exact
//! ones. It takes the first of these steps whose estimated loss is small, and does so only once a prediction is asked for:
//!
//! 1. more neighbours for each query;
//! 2. four times as many inducing points, and again, as far as memory allows;
//! 3. a dense factor in their place, where that is as cheap;
//! 4. the mean by conjugate gradients, with the variances of the last hybrid.
//!
//! The last two need all rows on one machine.

use std::sync::{Arc, OnceLock};

use ndarray::{Array2, ArrayView2, ArrayViewMut2, aview1};
use rand::Rng;

use super::factor::Factor;
use super::joint::Errors;
use super::loss::Loss;
use super::predict::Kriging;
use super::{Layout, MOST_LOADINGS};
use crate::error::{Error, Result};
use crate::kernel::Covariance;
use crate::solver::columns::Targets;
use crate::solver::expansion::Expansion;
use crate::solver::sparse::Inducing;
use crate::solver::{Approximation, Factorisation, Jitter, Plan, Predictor, Refinement, variance_of_sum};

/// The ratio to the exact error that needs no further step, and the ratio to the exact band that is enough beside an
/// exact mean. Both leave room for the error of their estimate, under the 1.05 and 1.15 that are aimed at.
const CLOSE: f64 = 1.025;
const WIDE: f64 = 1.13;
/// A query takes this many neighbours, or twice or four times as many.
const FEWEST_NEIGHBOURS: usize = 60;
const MOST_INDUCING_POINTS: usize = 2048;
/// A dense factor of this many rows for each inducing point costs as much as the hybrid and a thousand queries.
const DENSE_ROWS_A_POINT: usize = 6;
/// An iteration of conjugate gradients takes the square of the number of nodes.
const MOST_ITERATED_NODES: usize = 100_000;
/// More queries than this are drawn from neighbours, even beside a dense factor.
const MOST_DENSE_DRAWS: usize = 10_000;

/// The steps that were taken, which don't depend on the targets.
#[derive(Debug)]
pub(super) struct Steps {
    /// A hybrid with more inducing points.
    pub(super) richer: Option<Arc<Factor>>,
    pub(super) dense: Option<Arc<dyn Factorisation>>,
    pub(super) iterates: bool,
    pub(super) loss: Loss,
}

impl Steps {
    fn new(base: &Factor) -> Result<Self> {
        let Factor { problem, graph, .. } = base;
        let (mut richer, mut count) = (None::<Arc<Factor>>, base.rank());
        let plain = |richer, loss| Self { richer, dense: None, iterates: false, loss };
        if !base.refines {
            return Ok(plain(None, base.losses(graph.usual_query_count(), 1, 0.0)?[0]));
        }
        loop {
            let factor = richer.as_deref().unwrap_or(base);
            let losses = factor.losses(FEWEST_NEIGHBOURS, 3, CLOSE)?;
            let loss = losses[losses.len() - 1];
            if loss.ratio <= CLOSE {
                return Ok(plain(richer, loss));
            }
            let next = (4 * count).min(MOST_LOADINGS / graph.total.max(1)).min(MOST_INDUCING_POINTS);
            if !problem.ranks.are_linked()
                && problem.len() <= DENSE_ROWS_A_POINT * next
                && let Some(dense) = affordable(Plan::Dense.solve(problem.clone(), vec![vec![0.0; problem.len()]]))?
            {
                return Ok(Self { dense: Some(dense.factorisation()), ..plain(richer, loss) });
            }
            // Fewer points than were asked for have explained all rows to rounding.
            let is_worthwhile = 2 * next > 3 * count && factor.rank() == count;
            if is_worthwhile && let Some(factor) = affordable(problem.ranks.together(|| base.enriched(next)))? {
                (richer, count) = (Some(factor.into()), next);
            } else {
                let iterates = !problem.ranks.are_linked() && graph.total <= MOST_ITERATED_NODES;
                let enough = losses.into_iter().find(|loss| iterates && loss.ratio <= WIDE);
                return Ok(Self { iterates, ..plain(richer, enough.unwrap_or(loss)) });
            }
        }
    }
}

/// A step that there is no memory for is passed over.
fn affordable<T>(step: Result<T>) -> Result<Option<T>> {
    match step {
        Err(Error::TooLarge { .. }) => Ok(None),
        other => other.map(Some),
    }
}

impl Factor {
    fn steps(&self) -> Result<&Steps> {
        self.steps.get_or_init(|| Steps::new(self).map(Box::new)).as_deref().map_err(Error::clone)
    }

    fn enriched(&self, count: usize) -> Result<Self> {
        let inducing = Some(Inducing::choose(&self.problem, count)?.points);
        let layout = Layout { graph: self.graph.clone(), inducing, refines: false };
        Jitter::least(&self.problem, |problem| Self::new(problem, &layout)).map_err(|error| error.at_row(None))
    }

    pub(super) fn describe(&self) -> Result<Approximation> {
        let Steps { richer, dense, iterates, loss } = self.steps()?;
        let (refinement, error_ratio, band_ratio) = match (dense, iterates) {
            (Some(_), _) => (Refinement::Dense, 1.0, 1.0),
            (None, true) => (Refinement::ConjugateGradients, 1.0, loss.ratio),
            (None, false) => (Refinement::None, loss.ratio, loss.ratio),
        };
        Ok(Approximation {
            inducing_points: self.rank(),
            neighbours: self.graph.asked.min(self.graph.total),
            query_inducing_points: richer.as_deref().unwrap_or(self).rank(),
            query_neighbours: loss.neighbours.min(self.graph.total),
            refinement,
            error_ratio,
            band_ratio,
        })
    }
}

#[derive(Debug)]
pub(super) struct Refined {
    factor: Arc<Factor>,
    targets: Targets,
    parts: OnceLock<Result<Parts>>,
}

#[derive(Debug)]
struct Parts {
    kriging: Kriging,
    /// It takes the place of the others.
    dense: Option<Arc<dyn Predictor>>,
    /// Kα. The kriging is then of what that leaves of the targets.
    means: Option<Expansion>,
}

impl Refined {
    pub(super) fn new(factor: Arc<Factor>, targets: Targets) -> Self {
        Self { factor, targets, parts: OnceLock::new() }
    }

    fn parts(&self) -> Result<&Parts> {
        let solve = || {
            let Self { factor, targets, .. } = self;
            let Steps { richer, dense, iterates, loss } = factor.steps()?;
            let (richer, mut means) = (richer.as_ref().unwrap_or(factor), None);
            let mut at_nodes: Vec<_> = targets.iter().map(|column| richer.pooling.means(column)).collect();
            if *iterates {
                let weights;
                let states = richer.iterate(at_nodes.into_iter(), loss.variance);
                (weights, at_nodes) = states.into_iter().map(|state| (state.weights, state.residual)).unzip();
                means = Some(Expansion::of_means(factor.problem.kernel.clone(), factor.graph.nodes.clone(), weights));
            }
            let (amounts, remainders) = at_nodes.into_iter().map(|column| richer.split(column)).unzip();
            let kriging = Kriging {
                factor: richer.clone(),
                amounts: Arc::new(amounts),
                remainders: Arc::new(remainders),
                neighbours: loss.neighbours,
            };
            Ok(Parts { kriging, means, dense: dense.clone().map(|dense| dense.solve(targets.to_vec()).predictor()) })
        };
        self.parts.get_or_init(solve).as_ref().map_err(Error::clone)
    }
}

impl Parts {
    fn main(&self) -> &dyn Predictor {
        self.dense.as_deref().unwrap_or(&self.kriging)
    }

    fn add_iterated(&self, part: &Covariance, queries: ArrayView2<f64>, means: &mut [&mut [f64]]) -> Result<()> {
        self.means.iter().try_for_each(|iterated| iterated.predict(part, queries, means, None))
    }
}

impl Predictor for Refined {
    fn predict(
        &self,
        part: &Covariance,
        queries: ArrayView2<f64>,
        means: &mut [&mut [f64]],
        variance: Option<&mut [f64]>,
    ) -> Result<()> {
        let parts = self.parts()?;
        parts.main().predict(part, queries, means, variance)?;
        parts.add_iterated(part, queries, means)
    }

    fn joint(&self, queries: ArrayView2<f64>, means: &mut [&mut [f64]]) -> Result<Array2<f64>> {
        let parts = self.parts()?;
        let covariance = parts.main().joint(queries, means)?;
        parts.add_iterated(&self.factor.problem.kernel, queries, means).map(|()| covariance)
    }

    fn variance_of_sum(&self, queries: ArrayView2<f64>, weights: &[f64]) -> Result<Option<f64>> {
        match &self.factor.steps()?.dense {
            Some(dense) => variance_of_sum(dense.clone(), queries, weights).map(Some),
            None => self.parts()?.kriging.variance_of_sum(queries, weights),
        }
    }

    fn sample(&self, queries: ArrayView2<f64>, mut draws: ArrayViewMut2<f64>, rng: &mut dyn Rng) -> Result<()> {
        let (parts, mut mean) = (self.parts()?, vec![0.0; queries.nrows()]);
        let kernel = &self.factor.problem.kernel;
        match &parts.dense {
            Some(dense) if queries.nrows() > MOST_DENSE_DRAWS => {
                Errors::new(&parts.kriging, queries, &mut [])?.add_draws(draws.view_mut(), rng)?;
                dense.predict(kernel, queries, &mut [&mut mean], None)?;
            }
            _ => parts.main().sample(queries, draws.view_mut(), rng)?,
        }
        parts.add_iterated(kernel, queries, &mut [&mut mean])?;
        draws += &aview1(&mean);
        Ok(())
    }

    fn slopes(
        &self,
        queries: ArrayView2<f64>,
        of_means: &mut [ArrayViewMut2<f64>],
        of_variance: ArrayViewMut2<f64>,
    ) -> Result<()> {
        let parts = self.parts()?;
        parts.main().slopes(queries, of_means, of_variance)?;
        parts.means.iter().for_each(|iterated| iterated.add_slopes_of_means(queries, of_means));
        Ok(())
    }

    fn mean_slopes(&self, queries: ArrayView2<f64>, mut of_mean: ArrayViewMut2<f64>) -> Result<()> {
        let parts = self.parts()?;
        parts.main().mean_slopes(queries, of_mean.view_mut())?;
        parts.means.iter().try_for_each(|iterated| iterated.mean_slopes(queries, of_mean.view_mut()))
    }

    fn anchor_weights(&self) -> Option<&[f64]> {
        self.parts().ok()?.main().anchor_weights()
    }
}
