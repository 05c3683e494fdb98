//! Inducing points under one kernel, and passes over the covariances between them and many rows.

use std::ops::Range;
use std::sync::Arc;

use ndarray::ArrayViewMut2;

use crate::core::parallel::{self, blocks};
use crate::error::Result;
use crate::input::{Points, Span};
use crate::kernel::Covariance;
use crate::solver::dense::Cholesky;
use crate::solver::{Jitter, Problem};

/// The rows whose covariances are held at once by one thread.
pub(super) const BLOCK: usize = 128;
/// Each run of a sweep may hold an m × m matrix. A thread gets several runs only if they fit in this many entries.
const ROOM_FOR_RUNS: usize = 1 << 19;

/// The inducing points Z, as a problem without noise, and L with LLᵀ = k(Z, Z). Any jitter there makes the inducing
/// values slightly noisy, and the bounds remain bounds.
pub(super) type Basis = Cholesky;

impl Basis {
    pub(super) fn at(kernel: Arc<Covariance>, points: Arc<Points>) -> Result<Self> {
        Jitter::least(&Problem::without_noise(kernel, points), Self::new)
    }

    pub(super) fn len(&self) -> usize {
        self.problem.len()
    }

    /// Visits k(Z, x) block by block, with a column for each row. Threads take runs of blocks, and each run has a
    /// state of its own; these come back in order. `solves` counts the visit's work, in triangular solves.
    pub(super) fn sweep<State: Send>(
        &self,
        x: Span,
        solves: usize,
        start: impl Fn() -> State + Sync,
        visit: impl Fn(&mut State, Range<usize>, ArrayViewMut2<f64>) + Sync,
    ) -> Vec<State> {
        let flops = (x.len() * self.len()).saturating_mul(self.problem.kernel.flops_per_entry + solves * self.len());
        let runs = parallel::threads(flops) * (ROOM_FOR_RUNS / self.len().pow(2)).clamp(1, 16);
        let run = x.len().div_ceil(runs).next_multiple_of(BLOCK);
        parallel::map(flops, blocks(0..x.len(), run), |run| {
            let (mut state, mut room) = (start(), vec![0.0; self.len() * BLOCK.min(run.len())]);
            for rows in blocks(run, BLOCK) {
                let mut cross = ArrayViewMut2::from_shape((self.len(), rows.len()), &mut room).expect("there is room");
                self.problem.kernel.fill_block(self.problem.x.all(), x.span(rows.clone()), cross.view_mut());
                visit(&mut state, rows, cross);
            }
            state
        })
    }
}
