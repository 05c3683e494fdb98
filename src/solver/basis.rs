//! Inducing points under one kernel, and passes over the covariances between them and many rows.

use std::ops::Range;

use ndarray::{Array2, ArrayView2, ArrayViewMut2, Axis};

use super::dense::Cholesky;
use super::sparse::too_large;
use super::{Gradient, jitter};
use crate::core::linalg::{self, TILE, ensure_available};
use crate::core::parallel::{self, blocks};
use crate::error::Result;
use crate::input::Span;
use crate::kernel::Pairs;

/// The rows whose covariances are held at once by one thread.
pub(super) const BLOCK: usize = 128;
/// Each run of a sweep may hold an m × m matrix. A thread gets several runs only if they fit in this many entries.
const ROOM_FOR_RUNS: usize = 1 << 19;

/// The inducing points Z, as a problem without noise, and L with LLᵀ = k(Z, Z). Any jitter there makes the inducing
/// values slightly noisy, and the bounds remain bounds.
pub(super) type Basis = Cholesky;

impl Basis {
    /// How many numbers each thread of a sweep may hold, with this many inducing points.
    pub(super) fn room_for_thread(count: usize) -> usize {
        let square = count.saturating_mul(count);
        square.saturating_mul(Self::runs_for_thread(count)).saturating_add(count.saturating_mul(4 * BLOCK))
    }

    fn runs_for_thread(count: usize) -> usize {
        (ROOM_FOR_RUNS / count.max(1) / count.max(1)).clamp(1, 16)
    }

    /// Fails without memory for a sweep over this many rows, with m × m `matrices` and `lists` of a number a row.
    pub(super) fn ensure_room(&self, rows: usize, matrices: usize, lists: usize) -> Result<()> {
        let threads = parallel::threads(self.flops(rows, 2)).min(rows.div_ceil(BLOCK));
        let held = threads * Self::room_for_thread(self.len()) + matrices * self.len().pow(2);
        ensure_available(1, held.saturating_add(rows.saturating_mul(lists))).map_err(too_large)
    }

    pub(super) fn flops(&self, rows: usize, solves: usize) -> usize {
        parallel::flops([rows, self.len(), self.problem.kernel.flops_per_entry + solves * self.len()])
    }

    /// Visits k(Z, x) block by block, with a column for each row, or V = L⁻¹k(Z, x) if it is to be `whitened`. Threads
    /// take runs of blocks, and each run has a state of its own; these come back in order. `solves` counts the work
    /// on a row, in triangular solves.
    pub(super) fn sweep<State: Send>(
        &self,
        x: Span,
        (whitened, solves): (bool, usize),
        start: impl Fn() -> State + Sync,
        visit: impl Fn(&mut State, Range<usize>, ArrayViewMut2<f64>) + Sync,
    ) -> Vec<State> {
        let flops = self.flops(x.len(), solves);
        let threads = parallel::threads(flops);
        let runs = if threads > 1 { threads * Self::runs_for_thread(self.len()) } else { 1 };
        let run = x.len().div_ceil(runs).max(1).next_multiple_of(BLOCK);
        parallel::map(flops, blocks(0..x.len(), run), |run| {
            let (mut state, mut room) = (start(), vec![0.0; self.len() * BLOCK.min(run.len())]);
            for rows in blocks(run, BLOCK) {
                let mut cross = ArrayViewMut2::from_shape((self.len(), rows.len()), &mut room).expect("there is room");
                self.problem.kernel.fill_block(self.problem.x.all(), x.span(rows.clone()), cross.view_mut());
                if whitened {
                    self.factor.forward_many(cross.view_mut());
                }
                visit(&mut state, rows, cross);
            }
            state
        })
    }

    /// Σ slopes ∘ ∂k(Z, Z)/∂θ, jitter included.
    pub(super) fn gradient_of(&self, slopes: ArrayView2<f64>) -> Vec<f64> {
        let mut kernel = vec![0.0; self.problem.kernel.parameter_count];
        self.add_gradient(self.problem.x.all(), slopes, &mut kernel);
        jitter::chain_rule(self, Gradient { kernel, noise: slopes.diag().to_vec() }).kernel
    }

    /// L⁻ᵀSL⁻¹, for a symmetric S.
    pub(super) fn unwhiten(&self, mut matrix: Array2<f64>) -> Array2<f64> {
        for _side in 0..2 {
            let tasks = matrix.axis_chunks_iter_mut(Axis(1), BLOCK);
            parallel::map(self.len().saturating_pow(3), tasks, |columns| self.factor.backward_many(columns));
            let solved = matrix.clone();
            linalg::copy_transposed(matrix.view_mut(), solved.view());
        }
        matrix
    }

    /// Adds Σ slopes ∘ ∂k(Z, x)/∂θ.
    pub(super) fn add_gradient(&self, x: Span, slopes: ArrayView2<f64>, gradient: &mut [f64]) {
        let slopes = slopes.as_standard_layout();
        let (slopes, height) = (slopes.as_slice().expect("the layout is standard"), TILE.div_ceil(x.len()));
        for (points, slopes) in blocks(0..self.len(), height).zip(slopes.chunks(height * x.len())) {
            self.problem.kernel.add_gradient(Pairs::grid(self.problem.x.span(points), x), slopes, gradient);
        }
    }
}
