//! The filtered series. With the innovations vᵢ of the targets and their variances Sᵢ,
//!
//! ```text
//! log |A| = Σ ln Sᵢ      TᵀA⁻¹T = Σ vᵢvᵢᵀ/Sᵢ
//! ```
//!
//! Other targets need the same pass again, so the solution is its own factorisation.

use std::borrow::Cow;
use std::ops::Range;
use std::sync::{Arc, Mutex, OnceLock};

use ndarray::{Array2, ArrayView2, ArrayViewMut2};
use rand::Rng;

use super::BLOCK;
use super::algebra::Vector;
use super::kalman::{State, States};
use super::pass::{Pass, Run};
use super::recursion::recurse;
use super::rows::Rows;
use super::stack::Batch;
use super::system::System;
use crate::core::linalg;
use crate::core::parallel::blocks;
use crate::core::segments::Segments;
use crate::error::{Error, Result};
use crate::kernel::Covariance;
use crate::solver::jitter::{Jitter, is_clear};
use crate::solver::{Factorisation, Gradient, LeftOut, Plan, Predictor, Problem, Solution, columns};

/// For a system of at most `N` states.
#[derive(Clone, Debug)]
pub(super) struct Series<const N: usize> {
    pub(super) system: Arc<System>,
    jitter: Jitter,
    pub(super) runs: Segments<Run<N>>,
    /// The filter's state at the last row.
    pub(super) end: State<N>,
    sums: Sums,
    /// The smoother's state at the last row of each block, from the last block back to the earliest that a query has
    /// needed.
    pub(super) smoothed: Arc<Mutex<Arc<States<N>>>>,
    weights: Arc<OnceLock<Vec<Vec<f64>>>>,
}

/// What the filter adds up over some rows.
#[derive(Clone, Debug)]
struct Sums {
    log_determinant: f64,
    /// Only the lower triangle is read.
    gram: Array2<f64>,
    /// Whether each S stood clear of rounding.
    is_clear: bool,
}

impl Sums {
    fn zero(columns: usize) -> Self {
        Self { log_determinant: 0.0, gram: Array2::zeros((columns, columns)), is_clear: true }
    }
}

impl<const N: usize> Series<N> {
    pub(super) fn solve(rows: Rows, jitter: Jitter) -> Result<Arc<dyn Solution>> {
        // Two states for each block.
        let too_large = Error::too_large("the state-space solver", "use fewer terms or factors");
        linalg::ensure_available(rows.len().div_ceil(BLOCK), 2 * N * (N + rows.targets.len())).map_err(too_large)?;
        let series = Self::new(Arc::new(System::new(&rows.problem.kernel)), jitter, rows);
        if series.sums.is_clear { Ok(Arc::new(series)) } else { Err(Error::indefinite_kernel(0.0)) }
    }

    fn new(system: Arc<System>, jitter: Jitter, rows: Rows) -> Self {
        let (columns, (runs, smoothed, weights)) = (rows.targets.len(), Default::default());
        let end = State::new(system.drift_and_stationary().1, columns);
        Self { system, jitter, runs, end, sums: Sums::zero(columns), smoothed, weights }.with(rows)
    }

    /// The same system, on other rows.
    pub(super) fn anew(&self, rows: Rows) -> Self {
        Self::new(self.system.clone(), self.jitter, rows)
    }

    /// With later rows too.
    fn with(self, rows: Rows) -> Self {
        let blocks: Vec<_> = blocks(0..rows.len(), BLOCK).collect();
        let blank = State::new(self.system.drift_and_stationary().1, self.columns());
        let filter = |indices: Range<usize>, state| self.filter(&rows, &blocks[indices], state);
        let (end, pieces) = recurse(blocks.len(), Self::flops(rows.len()), [&self.end, &blank], &filter);
        let (Self { system, jitter, mut runs, mut sums, .. }, mut states) = (self, States::default());
        for (more, Sums { log_determinant, gram, is_clear }) in pieces {
            states.append(&more);
            sums.log_determinant += log_determinant;
            sums.gram += &gram;
            sums.is_clear &= is_clear;
        }
        runs.push(Run { rows, blocks, states });
        Self { system, jitter, runs, end, sums, smoothed: Arc::default(), weights: Arc::default() }
    }

    /// Filters some blocks of later rows. Gives the last state; and the one before each block, and the sums.
    fn filter(&self, rows: &Rows, blocks: &[Range<usize>], filter: State<N>) -> (State<N>, (States<N>, Sums)) {
        let (mut pass, mut states) = (Pass { filter, ..self.pass(self.columns()) }, States::default());
        let (Sums { mut log_determinant, mut gram, .. }, mut determinant) = (Sums::zero(self.columns()), 1.0);
        let mut are_clear = true;
        for block in blocks {
            let mut precisions = Batch::ZERO;
            states.push(&pass.filter);
            pass.filter(
                rows,
                block.clone(),
                #[inline(always)]
                |gap, _, update| {
                    are_clear &= is_clear(update.variance, self.system.variance, rows.problem.noise(block.start + gap));
                    precisions[gap] = update.precision;
                    // A logarithm for each row would take as long as the filter.
                    if (1e-300..1e300).contains(&(determinant * update.variance)) {
                        determinant *= update.variance;
                    } else {
                        log_determinant += std::mem::replace(&mut determinant, update.variance).ln();
                    }
                },
            );
            for (i, column) in pass.columns.iter().enumerate() {
                let weighted = column.innovations * precisions;
                (0..=i).for_each(|j| gram[[i, j]] += weighted.dot(pass.columns[j].innovations));
            }
        }
        (pass.filter, (states, Sums { log_determinant: log_determinant + determinant.ln(), gram, is_clear: are_clear }))
    }

    /// What one pass over this many rows takes.
    pub(super) fn flops(rows: usize) -> usize {
        rows.saturating_mul(400 + 50 * N * N)
    }

    pub(super) fn columns(&self) -> usize {
        self.end.vectors.len()
    }

    pub(super) fn pass(&self, columns: usize) -> Pass<'_, N> {
        Pass::new(&self.system, columns)
    }

    pub(super) fn all(&self) -> Arc<Run<N>> {
        self.runs.joined().expect("a series has a run, if only an empty one")
    }

    pub(super) fn last_time(&self) -> f64 {
        self.runs.last().map_or(f64::NEG_INFINITY, |run| run.rows.time_before(run.rows.len()))
    }
}

impl<const N: usize> Factorisation for Series<N> {
    fn plan(&self) -> Plan {
        Plan::StateSpace((self.runs.len() == 1).then(|| self.runs[0].rows.order.clone()))
    }

    fn problem(&self) -> Problem {
        self.all().rows.original_problem()
    }

    fn jitter(&self) -> f64 {
        self.jitter.0
    }

    fn complexity(&self) -> f64 {
        self.sums.log_determinant
    }

    fn solve(self: Arc<Self>, targets: Vec<Vec<f64>>) -> Arc<dyn Solution> {
        let rows = &self.all().rows;
        Arc::new(self.anew(rows.with_targets(targets.into_iter().map(|column| rows.order.sort(column)).collect())))
    }

    fn left_out(&self) -> LeftOut {
        LeftOut { precisions: self.weights_or_precisions(0).swap_remove(0), unexplained: None }
    }
}

impl<const N: usize> Solution for Series<N> {
    fn factorisation(&self) -> Arc<dyn Factorisation> {
        Arc::new(self.clone())
    }

    fn residuals(&self) -> Cow<'_, [f64]> {
        let rows = &self.all().rows;
        rows.unsort_backwards(rows.targets[0].iter().rev().copied()).into()
    }

    fn gram(&self) -> Array2<f64> {
        columns::symmetric(self.columns(), |i, j| self.sums.gram[[i, j]])
    }

    fn weights(&self, column: usize) -> Cow<'_, [f64]> {
        Cow::from(&self.weights.get_or_init(|| self.weights_or_precisions(self.columns()))[column])
    }

    fn combined(&self, mixing: ArrayView2<f64>) -> Arc<dyn Solution> {
        let mix = |vectors: &[Vector<N>]| {
            let mut mixed = Vec::new();
            for of_state in vectors.chunks(mixing.nrows()) {
                let term = |i: usize, j: usize| of_state[i] * mixing[[i, j]];
                mixed.extend(
                    (0..mixing.ncols()).map(|j| (1..of_state.len()).fold(term(0, j), |sum, i| sum + term(i, j))),
                );
            }
            mixed
        };
        let Run { rows, blocks, states } = &*self.all();
        let states = States { matrices: states.matrices.clone(), vectors: mix(&states.vectors) };
        let run =
            Run { rows: rows.with_targets(columns::combine(&rows.targets, mixing)), blocks: blocks.clone(), states };
        let mut gram = mixing.t().dot(&self.gram()).dot(&mixing);
        gram.diag_mut().mapv_inplace(|squares| squares.clamp(0.0, f64::INFINITY));
        Arc::new(Self {
            runs: Arc::new(run).into(),
            end: State { vectors: mix(&self.end.vectors), ..self.end },
            sums: Sums { gram, ..self.sums },
            smoothed: Arc::default(),
            weights: Arc::default(),
            ..self.clone()
        })
    }

    fn raw_gradient(&self) -> Result<Gradient> {
        Ok(self.differentiate())
    }

    fn extend(&self, later: &Problem, targets: &[Vec<f64>]) -> Result<Option<Arc<dyn Solution>>> {
        let since = self.last_time();
        if later.x.column(0).iter().any(|time| *time < since) {
            return Ok(None);
        }
        let series = self.clone().with(Rows::new(self.jitter.add_to(later)?, targets.to_vec().into(), None, since));
        Ok(series.sums.is_clear.then(|| Arc::new(series) as _))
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
        means: &mut [&mut [f64]],
        variance: Option<&mut [f64]>,
    ) -> Result<()> {
        self.add_moments(part, queries.column(0), means, variance);
        Ok(())
    }

    fn joint(&self, queries: ArrayView2<f64>, means: &mut [&mut [f64]]) -> Result<Array2<f64>> {
        self.covariance(queries, means)
    }

    fn sample(&self, queries: ArrayView2<f64>, draws: ArrayViewMut2<f64>, rng: &mut dyn Rng) -> Result<()> {
        self.add_draws(queries, draws, rng)
    }

    fn slopes(
        &self,
        queries: ArrayView2<f64>,
        of_means: &mut [ArrayViewMut2<f64>],
        of_variance: ArrayViewMut2<f64>,
    ) -> Result<()> {
        self.add_slopes(queries.column(0), of_means, of_variance);
        Ok(())
    }
}
