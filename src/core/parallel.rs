//! Work goes to the caller's rayon pool, unless it is too small to repay waking a thread.

use std::cell::Cell;
use std::ops::Range;
use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError};

/// About 100 µs of vectorised arithmetic.
const WORTH_SHARING: usize = 4_000_000;

/// Whether work of about `flops` floating-point operations should leave the calling thread.
pub(crate) fn is_worthwhile(flops: usize) -> bool {
    flops >= WORTH_SHARING && rayon::current_num_threads() > 1
}

/// Runs `work` on every task, and returns the results in order, so that sums over them repeat bit for bit.
///
/// Tasks start in order, each on the next free thread. So long ones should come first, and a task may wait for an
/// earlier one.
pub(crate) fn map<T: Send, R: Send>(
    flops: usize,
    tasks: impl IntoIterator<Item = T>,
    work: impl Fn(T) -> R + Sync,
) -> Vec<R> {
    if !is_worthwhile(flops) {
        return tasks.into_iter().map(work).collect();
    }
    let mut slots: Vec<_> = tasks.into_iter().map(|task| (Some(task), None)).collect();
    let threads = rayon::current_num_threads().min(slots.len());
    let queue = Mutex::new(slots.iter_mut());
    let next = || lock(&queue).next();
    on_threads(threads, &|| {
        while let Some((task, result)) = next() {
            *result = task.take().map(&work);
        }
    });
    slots.into_iter().filter_map(|(_, result)| result).collect()
}

/// Runs `work` on the calling thread, which is awake and has the data in its cache, and on others of the pool.
fn on_threads(threads: usize, work: &(dyn Fn() + Sync)) {
    thread_local!(static IS_GUEST: Cell<bool> = const { Cell::new(false) });
    struct Leave;
    impl Drop for Leave {
        fn drop(&mut self) {
            IS_GUEST.set(false);
        }
    }
    // A thread from outside the pool cannot take back what it hands out: from within a task it would wait for a
    // pool that is busy with the other tasks.
    if IS_GUEST.replace(rayon::current_thread_index().is_none()) {
        return work();
    }
    let _leave = Leave;
    rayon::in_place_scope(|scope| {
        (1..threads).for_each(|_| scope.spawn(|_| work()));
        work();
    });
}

/// A panic in another task is passed on by rayon, so a poisoned lock has nothing to add.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// The value of `cell`, computed if it has none. Inside `get_or_init`, a thread that waits for rayon could take up a
/// task that asks for the same cell, and wait for itself.
pub(crate) fn cached<T>(cell: &OnceLock<T>, compute: impl FnOnce() -> T) -> &T {
    cell.get().unwrap_or_else(|| {
        let value = compute();
        cell.get_or_init(|| value)
    })
}

/// Cuts `range` into consecutive pieces of `size`; the last may be shorter.
pub(crate) fn blocks(range: Range<usize>, size: usize) -> impl DoubleEndedIterator<Item = Range<usize>> + Clone {
    range.clone().step_by(size).map(move |start| start..range.end.min(start + size))
}
