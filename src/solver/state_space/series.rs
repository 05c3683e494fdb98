//! The posterior, with its evidence from the filter.

use std::borrow::Cow;
use std::ops::Range;
use std::sync::{Arc, Mutex, OnceLock};

use ndarray::{Array2, ArrayView2, ArrayViewMut2};
use rand::Rng;

use super::BLOCK;
use super::algebra::Vector;
use super::kalman::{Belief, Hindsight};
use super::pass::{Block, Pass, Run};
use super::relay::relay;
use super::rows::Rows;
use super::system::System;
use crate::core::linalg;
use crate::core::parallel::blocks;
use crate::core::segments::Segments;
use crate::error::{Error, Result};
use crate::kernel::Covariance;
use crate::solver::jitter::Jitter;
use crate::solver::{Evidence, Gradient, Plan, Posterior, Predictor, Problem, left_out};

/// For a system of at most `N` states.
#[derive(Debug)]
pub(super) struct Series<const N: usize> {
    pub(super) system: Arc<System>,
    pub(super) jitter: Jitter,
    pub(super) runs: Segments<Run<N>>,
    /// Where later rows start.
    pub(super) end: Block<N>,
    evidence: Evidence,
    /// At the last row of each block, from the last block back to the earliest that a query has needed.
    pub(super) hindsights: Mutex<Arc<Vec<Hindsight<N>>>>,
    weights: OnceLock<Vec<f64>>,
}

impl<const N: usize> Series<N> {
    pub(super) fn solve(rows: Rows) -> Result<Arc<dyn Posterior>> {
        // A belief and a hindsight for each block.
        let too_large = Error::too_large("the state-space solver", "use fewer terms or factors");
        linalg::ensure_available(rows.len().div_ceil(BLOCK), 2 * size_of::<Block<N>>() / size_of::<f64>())
            .map_err(too_large)?;
        let system = Arc::new(System::new(&rows.problem.kernel));
        let mut rows = Some(rows);
        Jitter::least(|jitter| match Self::prior(&system, jitter).with(rows.take().expect("a failure returns them")) {
            (series, true) => Ok(Arc::new(series) as _),
            (series, false) => {
                rows = Some(series.rows_with(series.all().rows.residuals.clone()));
                Err(Error::indefinite_kernel(0.0))
            }
        })
    }

    fn prior(system: &Arc<System>, jitter: Jitter) -> Self {
        let (runs, evidence, hindsights, weights) = Default::default();
        let end = Block { rows: 0..0, since: f64::NEG_INFINITY, belief: Self::blank(system) };
        Self { system: system.clone(), jitter, runs, end, evidence, hindsights, weights }
    }

    /// The belief at any time, given no rows.
    pub(super) fn blank(system: &System) -> Belief<N> {
        Belief { mean: Vector::ZERO, covariance: system.drift_and_stationary().1 }
    }

    /// With later rows too, and whether each of those stood clear of rounding.
    fn with(&self, rows: Rows) -> (Self, bool) {
        let (times, blank) = (rows.times(), Self::blank(&self.system));
        let filter = |indices: Range<usize>, belief: &_| self.filter(&rows, indices, *belief);
        let (belief, legs) =
            relay(times.len().div_ceil(BLOCK), Self::flops(times.len()), [&self.end.belief, &blank], filter);
        let end = Block { rows: 0..0, since: times.last().copied().unwrap_or(self.end.since), belief };
        let (mut blocks, mut evidence, mut is_clear) =
            (Vec::with_capacity(times.len().div_ceil(BLOCK)), self.evidence, true);
        for (mut more, Evidence { complexity, misfit }, is_leg_clear) in legs {
            blocks.append(&mut more);
            evidence = Evidence { complexity: evidence.complexity + complexity, misfit: evidence.misfit + misfit };
            is_clear &= is_leg_clear;
        }
        let (system, mut runs, (hindsights, weights)) = (self.system.clone(), self.runs.clone(), Default::default());
        runs.push(Run { rows, blocks });
        (Self { system, jitter: self.jitter, runs, end, evidence, hindsights, weights }, is_clear)
    }

    /// Filters some blocks of later rows. Gives the last belief; and the blocks, their evidence and whether it is
    /// clear.
    fn filter(
        &self,
        rows: &Rows,
        indices: Range<usize>,
        mut belief: Belief<N>,
    ) -> (Belief<N>, (Vec<Block<N>>, Evidence, bool)) {
        let (mut pass, mut filtered) = (self.pass(), Vec::with_capacity(indices.len()));
        let (mut evidence, mut determinant, mut is_clear) = (Evidence::default(), 1.0, true);
        for ranks in blocks(indices.start * BLOCK..rows.len().min(indices.end * BLOCK), BLOCK) {
            let since = ranks.start.checked_sub(1).map_or(self.end.since, |rank| rows.times()[rank]);
            let block = Block { rows: ranks, since, belief };
            belief = pass.filter(
                rows,
                &block,
                #[inline(always)]
                |rank, _, update| {
                    let noise = rows.problem.noise(rank);
                    is_clear &= self.jitter.accepts(update.variance, self.system.variance + noise, noise);
                    evidence.misfit += update.innovation * update.precision * update.innovation;
                    // A logarithm for each row would take as long as the filter.
                    if (1e-300..1e300).contains(&(determinant * update.variance)) {
                        determinant *= update.variance;
                    } else {
                        evidence.complexity += std::mem::replace(&mut determinant, update.variance).ln();
                    }
                },
            );
            filtered.push(block);
        }
        evidence.complexity += determinant.ln();
        (belief, (filtered, evidence, is_clear))
    }

    /// What one pass over this many rows takes.
    pub(super) fn flops(rows: usize) -> usize {
        rows * (400 + 50 * N * N)
    }

    /// The same system and jitter, on other rows.
    pub(super) fn anew(&self, rows: Rows) -> Self {
        Self::prior(&self.system, self.jitter).with(rows).0
    }

    pub(super) fn pass(&self) -> Pass<'_, N> {
        Pass::new(&self.system, self.jitter)
    }

    pub(super) fn all(&self) -> Arc<Run<N>> {
        self.runs.joined().expect("a posterior has a run, if only an empty one")
    }

    /// `residuals` are in the order of time.
    fn rows_with(&self, residuals: Vec<f64>) -> Rows {
        let Rows { problem, order, .. } = &self.all().rows;
        Rows { problem: problem.clone(), residuals, order: order.clone() }
    }
}

impl<const N: usize> Posterior for Series<N> {
    fn plan(&self) -> Plan {
        Plan::StateSpace((self.runs.len() == 1).then(|| self.runs[0].rows.order.clone()))
    }

    fn jitter(&self) -> f64 {
        self.jitter.0
    }

    fn evidence(&self) -> Evidence {
        self.evidence
    }

    fn weights(&self) -> Cow<'_, [f64]> {
        self.weights.get().map_or_else(|| self.weights_and_precisions().0.into(), Cow::from)
    }

    fn gradient(&self) -> Result<Gradient> {
        let (gradient, weights) = self.gradient_and_weights();
        // The gradient by the mean asks for these next.
        self.weights.get_or_init(|| weights);
        Ok(gradient)
    }

    fn with_residuals(&self, residuals: Vec<f64>) -> Arc<dyn Posterior> {
        Arc::new(self.anew(self.rows_with(self.all().rows.order.sort(residuals))))
    }

    fn gram(&self, columns: &[Vec<f64>]) -> Array2<f64> {
        let (run, zero) = (self.all(), Array2::zeros((columns.len(), columns.len())));
        let leg = |indices: Range<usize>, means: &Vec<Vector<N>>| {
            let (mut pass, mut gram) = (self.pass(), zero.clone());
            let (mut means, mut innovations) = (means.clone(), vec![Vec::new(); columns.len()]);
            for block in &run.blocks[indices] {
                pass.replay(&run.rows, block);
                for ((column, mean), innovations) in columns.iter().zip(&mut means).zip(&mut innovations) {
                    innovations.clear();
                    innovations.extend(block.rows.clone().map(|rank| column[run.rows.order.original(rank)]));
                    pass.innovate(mean, innovations);
                }
                for ((i, j), entry) in gram.indexed_iter_mut() {
                    let rows = innovations[i].iter().zip(&innovations[j]).zip(&pass.steps);
                    *entry += rows.map(|((v, w), step)| v * w * step.update.precision).sum::<f64>();
                }
            }
            (means, gram)
        };
        let (_, parts) =
            relay(run.blocks.len(), 2 * Self::flops(run.rows.len()), [&vec![Vector::ZERO; columns.len()]; 2], leg);
        parts.iter().fold(zero.clone(), |sum, part| sum + part)
    }

    fn extend(&self, later: &Problem, residuals: &[f64]) -> Result<Option<Arc<dyn Posterior>>> {
        if later.x.column(0).iter().any(|time| *time < self.end.since) {
            return Ok(None);
        }
        let (series, is_clear) = self.with(Rows::new(later.clone(), residuals.to_vec(), None));
        Ok(is_clear.then(|| Arc::new(series) as _))
    }

    fn leave_one_out(&self) -> (Vec<f64>, Vec<f64>) {
        let (weights, precisions) = self.weights_and_precisions();
        left_out(&weights, precisions)
    }

    fn predictor(self: Arc<Self>) -> Arc<dyn Predictor> {
        self
    }
}

impl<const N: usize> Predictor for Series<N> {
    fn predict(
        &self,
        part: &Covariance,
        queries: ArrayView2<f64>,
        mean: &mut [f64],
        variance: Option<&mut [f64]>,
    ) -> Result<()> {
        self.add_moments(part, queries.column(0), mean, variance);
        Ok(())
    }

    fn joint(&self, queries: ArrayView2<f64>, mean: &mut [f64]) -> Result<Array2<f64>> {
        self.covariance(queries, mean)
    }

    fn sample(&self, queries: ArrayView2<f64>, draws: ArrayViewMut2<f64>, rng: &mut dyn Rng) -> Result<()> {
        self.add_draws(queries, draws, rng)
    }

    fn slopes(
        &self,
        queries: ArrayView2<f64>,
        mut of_mean: ArrayViewMut2<f64>,
        mut of_variance: ArrayViewMut2<f64>,
    ) -> Result<()> {
        self.add_slopes(queries.column(0), of_mean.column_mut(0), of_variance.column_mut(0));
        Ok(())
    }
}
