//! Work goes to the caller's rayon pool, unless it is too small to repay waking a thread.

use rayon::prelude::*;

/// About 100 µs of vectorised arithmetic.
const WORTH_SHARING: usize = 4_000_000;

/// Whether work of about `flops` floating-point operations should leave the calling thread.
pub(crate) fn is_worthwhile(flops: usize) -> bool {
    flops >= WORTH_SHARING && rayon::current_num_threads() > 1
}

/// Runs `work` on every task, and returns the results in order, so that sums over them repeat bit for bit.
pub(crate) fn map<T: Send, R: Send>(
    flops: usize,
    tasks: impl IntoIterator<Item = T>,
    work: impl Fn(T) -> R + Sync,
) -> Vec<R> {
    if is_worthwhile(flops) {
        let tasks: Vec<T> = tasks.into_iter().collect();
        tasks.into_par_iter().map(&work).collect()
    } else {
        tasks.into_iter().map(work).collect()
    }
}

/// Cuts `range` into consecutive pieces of `size`; the last may be shorter.
pub(crate) fn blocks(range: std::ops::Range<usize>, size: usize) -> impl Iterator<Item = std::ops::Range<usize>> {
    range.clone().step_by(size).map(move |start| start..range.end.min(start + size))
}
