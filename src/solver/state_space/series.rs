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

use ndarray::{Array2, ArrayView2};

use super::algebra::with_size;
use super::pass::{Pass, Run};
use super::recursion::recurse;
use super::rows::{Order, Rows};
use super::stack::Batch;
use super::system::System;
use crate::core::linalg::{self, collected};
use crate::core::parallel::blocks;
use crate::core::segments::Segments;
use crate::error::{Error, Result};
use crate::solver::columns::{self, Targets};
use crate::solver::jitter::is_clear;
use crate::solver::{Factorisation, Gradient, LeftOut, Plan, Predictor, Problem, Solution};

#[derive(Clone, Debug)]
pub(super) struct Series {
    pub(super) system: Arc<System>,
    pub(super) runs: Segments<Run>,
    /// The filter's state at the last row.
    pub(super) end: Vec<f64>,
    sums: Sums,
    pub(super) cache: Arc<Cache>,
}

/// What passes back have found so far.
#[derive(Debug, Default)]
pub(super) struct Cache {
    /// The smoother's state at the last row of each block, from the last block back to the earliest that a query has
    /// needed.
    pub(super) smoothed: Mutex<Arc<Vec<f64>>>,
    /// A⁻¹T
    pub(super) weights: OnceLock<Vec<Vec<f64>>>,
}

/// What the filter adds up over some rows.
#[derive(Clone, Debug)]
pub(super) struct Sums {
    pub(super) log_determinant: f64,
    /// Only the lower triangle is read.
    pub(super) gram: Array2<f64>,
    /// Whether each S stood clear of rounding.
    pub(super) is_clear: bool,
}

impl Sums {
    pub(super) fn zero(columns: usize) -> Self {
        Self { log_determinant: 0.0, gram: Array2::zeros((columns, columns)), is_clear: true }
    }
}

pub(super) fn solve(problem: Problem, targets: Targets, order: Option<Order>) -> Result<Arc<dyn Solution>> {
    let (system, rows) =
        (Arc::new(System::new(&problem.kernel)), Rows::new(problem, targets, order, f64::NEG_INFINITY)?);
    // The room includes that of the calls which can't fail, such as `weights`.
    ensure_room(&system, rows.len(), rows.targets.len(), 2 + rows.targets.len())?;
    let series = Series::new(system, rows);
    if series.sums.is_clear { Ok(Arc::new(series)) } else { Err(Error::indefinite_kernel(0.0)) }
}

/// Fails without memory for a pass that keeps its states twice over, and further `lists` of a number for each row.
pub(super) fn ensure_room(system: &System, rows: usize, columns: usize, lists: usize) -> Result<()> {
    linalg::ensure_available(rows.div_ceil(system.block), 2 * (system.state_len(columns) + 1) + lists * system.block)
        .map_err(Error::too_large("the state-space solver", "use fewer rows, terms or factors"))
}

impl Series {
    fn new(system: Arc<System>, rows: Rows) -> Self {
        let (columns, (runs, cache)) = (rows.targets.len(), Default::default());
        Self { end: system.prior(columns), system, runs, sums: Sums::zero(columns), cache }.with(rows)
    }

    /// The same system, on other rows.
    pub(super) fn anew(&self, rows: Rows) -> Self {
        Self::new(self.system.clone(), rows)
    }

    /// With later rows too.
    fn with(self, rows: Rows) -> Self {
        let (blocks, size): (Vec<_>, _) = (blocks(0..rows.len(), self.system.block).collect(), self.system.size);
        let filter = |indices: Range<usize>, state: &[f64]| {
            let blocks = &blocks[indices];
            match self.system.is_blocked() {
                true => self.filter_blocks(&rows, blocks, state),
                false => with_size!(size, N => self.filter::<N>(&rows, blocks, state)),
            }
        };
        let blank = self.system.prior(self.columns());
        let (end, pieces) =
            recurse(blocks.len(), self.system.flops_to_share(rows.len()), size, [&self.end, &blank], &filter);
        let (Self { system, mut runs, mut sums, .. }, mut states) =
            (self, Vec::with_capacity(blocks.len() * end.len()));
        for (more, Sums { log_determinant, gram, is_clear }) in pieces {
            states.extend(more);
            sums.log_determinant += log_determinant;
            sums.gram += &gram;
            sums.is_clear &= is_clear;
        }
        runs.push(Run { rows, blocks, states });
        Self { system, runs, end, sums, cache: Arc::default() }
    }

    /// Filters some blocks of later rows. Gives the last state; and the one before each block, and the sums.
    fn filter<const N: usize>(
        &self,
        rows: &Rows,
        blocks: &[Range<usize>],
        start: &[f64],
    ) -> (Vec<f64>, (Vec<f64>, Sums)) {
        let mut pass = Pass::<N>::new(&self.system, self.columns());
        let (mut states, mut end) = (Vec::with_capacity(blocks.len() * start.len()), Vec::new());
        pass.filter.load(start);
        let (Sums { mut log_determinant, mut gram, .. }, mut determinant) = (Sums::zero(self.columns()), 1.0);
        let mut are_clear = true;
        for block in blocks {
            let mut precisions = Batch::ZERO;
            pass.filter.append_to(&mut states);
            pass.filter(rows, block.clone(), |gap, _, update| {
                are_clear &= is_clear(update.variance, self.system.variance, rows.problem.noise(block.start + gap));
                precisions[gap] = update.precision;
                // A logarithm for each row would take as long as the filter.
                if (1e-300..1e300).contains(&(determinant * update.variance)) {
                    determinant *= update.variance;
                } else {
                    log_determinant += std::mem::replace(&mut determinant, update.variance).ln();
                }
            });
            for (i, column) in pass.columns.iter().enumerate() {
                let weighted = column.innovations * precisions;
                (0..=i).for_each(|j| gram[[i, j]] += weighted.dot(pass.columns[j].innovations));
            }
        }
        pass.filter.append_to(&mut end);
        (end, (states, Sums { log_determinant: log_determinant + determinant.ln(), gram, is_clear: are_clear }))
    }

    pub(super) fn columns(&self) -> usize {
        self.sums.gram.nrows()
    }

    pub(super) fn all(&self) -> Arc<Run> {
        self.runs.joined().expect("a series has a run, if only an empty one")
    }

    /// Fails without memory for [`Self::all`], and for this many more lists of a number for each row.
    pub(super) fn ensure_room(&self, lists: usize) -> Result<()> {
        let joined = if self.runs.len() > 1 { 2 * (3 + self.columns()) } else { 0 };
        ensure_room(&self.system, self.runs.rows(), self.columns(), joined + lists)
    }

    pub(super) fn last_time(&self) -> f64 {
        self.runs.last().map_or(f64::NEG_INFINITY, |run| run.rows.time_before(run.rows.len()))
    }
}

impl Factorisation for Series {
    fn plan(&self) -> Plan {
        Plan::StateSpace((self.runs.len() == 1).then(|| self.runs[0].rows.order.clone()))
    }

    fn problem(&self) -> Problem {
        self.all().rows.original_problem()
    }

    fn jitter(&self) -> f64 {
        self.runs[0].rows.problem.jitter.0
    }

    fn complexity(&self) -> f64 {
        self.sums.log_determinant
    }

    fn solve(self: Arc<Self>, targets: Vec<Vec<f64>>) -> Arc<dyn Solution> {
        let rows = &self.all().rows;
        Arc::new(self.anew(rows.with_targets(targets.into_iter().map(|column| rows.order.sort(column)).collect())))
    }

    fn left_out(&self) -> LeftOut {
        LeftOut { precisions: self.smooth_all(false).0, unexplained: None }
    }
}

impl Solution for Series {
    fn factorisation(&self) -> Arc<dyn Factorisation> {
        Arc::new(self.clone())
    }

    fn residuals(&self) -> Cow<'_, [f64]> {
        let rows = &self.all().rows;
        rows.order.unsort(collected(rows.targets[0].iter().copied())).into()
    }

    fn gram(&self) -> Array2<f64> {
        columns::symmetric(self.columns(), |i, j| self.sums.gram[[i, j]])
    }

    fn weights(&self, column: usize) -> Cow<'_, [f64]> {
        if self.cache.weights.get().is_none() {
            self.smooth_all(false);
        }
        Cow::from(&self.cache.weights.wait()[column])
    }

    fn combined(&self, mixing: ArrayView2<f64>) -> Arc<dyn Solution> {
        let size = self.system.size;
        let mix = |states: &[f64]| {
            let mut mixed = Vec::with_capacity(states.len() / self.end.len() * self.system.state_len(mixing.ncols()));
            for (matrix, vectors) in states.chunks(self.end.len()).map(|state| state.split_at(size * size)) {
                mixed.extend(matrix);
                for factors in mixing.columns() {
                    mixed.extend(
                        (0..size).map(|i| factors.iter().zip(vectors.chunks(size)).map(|(c, m)| c * m[i]).sum::<f64>()),
                    );
                }
            }
            mixed
        };
        let Run { rows, blocks, states } = &*self.all();
        let rows = rows.with_targets(columns::combine(&rows.targets, mixing));
        let runs = Arc::new(Run { rows, blocks: blocks.clone(), states: mix(states) }).into();
        let mut gram = mixing.t().dot(&self.gram()).dot(&mixing);
        gram.diag_mut().mapv_inplace(|squares| squares.clamp(0.0, f64::INFINITY));
        let (sums, cache) = (Sums { gram, ..self.sums }, Arc::default());
        Arc::new(Self { runs, end: mix(&self.end), sums, cache, ..self.clone() })
    }

    fn raw_gradient(&self) -> Result<Gradient> {
        self.ensure_room(3 + self.columns())?;
        let (mut noise, kernel) = self.smooth_all(true);
        noise.iter_mut().for_each(|precision| *precision *= -0.5);
        for weights in self.cache.weights.wait() {
            noise.iter_mut().zip(weights).for_each(|(slope, weight)| *slope += 0.5 * weight * weight);
        }
        Ok(Gradient { kernel, noise })
    }

    fn extend(&self, later: &Problem, targets: &[Vec<f64>]) -> Result<Option<Arc<dyn Solution>>> {
        let since = self.last_time();
        if later.x.column(self.system.column).iter().any(|time| *time < since) {
            return Ok(None);
        }
        ensure_room(&self.system, later.len(), targets.len(), 2 + targets.len())?;
        let later = self.runs[0].rows.problem.jitter.add_to(later)?;
        let series = self.clone().with(Rows::new(later, targets.to_vec().into(), None, since)?);
        Ok(series.sums.is_clear.then(|| Arc::new(series) as _))
    }

    fn predictor(self: Arc<Self>) -> Arc<dyn Predictor> {
        self
    }
}
