//! Work goes to the caller's rayon pool, unless it is too small to repay waking a thread.
//!
//! The calling thread does the work itself, and invites the pool's threads to help. It waits only for helpers that
//! have begun, and never through rayon, which would hand it the caller's other tasks meanwhile. So a call finishes
//! even if the pool is busy, and may be made while a lock is held.

use std::cell::Cell;
use std::ops::{ControlFlow, Range};
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError, RwLock};
use std::thread::LocalKey;
use std::time::{Duration, Instant};

/// About 100 µs of vectorised arithmetic.
const WORTH_SHARING: usize = 4_000_000;
/// The time from one heartbeat to the next.
const PULSE: Duration = Duration::from_secs(1);

thread_local! {
    /// Within a task of [`map`], the threads that this task may use in its turn.
    static SHARE: Cell<Option<usize>> = const { Cell::new(None) };
    static MOST_THREADS: Cell<usize> = const { Cell::new(usize::MAX) };
    static HEARTBEAT: Cell<Option<&'static dyn Fn()>> = const { Cell::new(None) };
}

/// A count of floating-point operations, as the product of `factors`. It saturates, since 32 bits are soon used up.
pub(crate) fn flops<const N: usize>(factors: [usize; N]) -> usize {
    factors.into_iter().fold(1, usize::saturating_mul)
}

/// The threads among which [`map`] shares work of about `flops` floating-point operations.
///
/// Nothing else in the crate may call `rayon::current_num_threads`, which starts the global pool.
pub(crate) fn threads(flops: usize) -> usize {
    if flops < WORTH_SHARING {
        1
    } else {
        SHARE.get().unwrap_or_else(rayon::current_num_threads).min(MOST_THREADS.get())
    }
}

/// Runs `work` on no more than `count` threads, which is at least 1.
#[cfg(feature = "serde")]
pub(crate) fn with_at_most<R>(count: usize, work: impl FnOnce() -> R) -> R {
    with_local(&MOST_THREADS, count, work)
}

/// Whether work of about `flops` floating-point operations should leave the calling thread.
pub(crate) fn is_worthwhile(flops: usize) -> bool {
    threads(flops) > 1
}

/// How many of `count` items make a task, so that each thread gets a few tasks and they end together.
pub(crate) fn task_size(count: usize, flops: usize) -> usize {
    (count / (4 * threads(flops).max(2))).max(1)
}

/// Runs `work` on every task, and returns the results in order, so that sums over them repeat bit for bit.
///
/// Tasks start in order, each on the next free thread. So long ones should come first, and a task may [`wait`] for an
/// earlier one that can't panic. A call from within a task has that task's equal share of the threads.
pub(crate) fn map<T: Send, R: Send>(
    flops: usize,
    tasks: impl IntoIterator<Item = T>,
    work: impl Fn(T) -> R + Sync,
) -> Vec<R> {
    let threads = threads(flops);
    if threads == 1 {
        return tasks.into_iter().inspect(|_| heartbeat()).map(work).collect();
    }
    let mut slots: Vec<_> = tasks.into_iter().map(|task| (Some(task), None)).collect();
    let used = slots.len().clamp(1, threads);
    let queue = Mutex::new(slots.iter_mut());
    // The heartbeat comes first, so that a task that was taken always runs.
    let next = || {
        heartbeat();
        lock(&queue).next()
    };
    on_threads(used, threads / used, &|| next().map(|(task, result)| *result = task.take().map(&work)).is_some());
    slots.into_iter().filter_map(|(_, result)| result).collect()
}

/// Repeats `step` on up to `count` threads until it returns false. The first panic ends it, and is passed on.
fn on_threads(count: usize, share: usize, step: &(dyn Fn() -> bool + Sync)) {
    let panic = Mutex::new(None);
    let work = || {
        let steps = AssertUnwindSafe(|| while lock(&panic).is_none() && step() {});
        if let Err(payload) = with_local(&SHARE, Some(share), || catch_unwind(steps)) {
            lock(&panic).get_or_insert(payload);
        }
    };
    #[expect(unsafe_code, reason = "a scope of rayon's would wait for the pool, and run other tasks meanwhile")]
    // SAFETY: helpers use the reference only under the read lock, and `Invitation` takes it away before `work` ends.
    let lent = unsafe { std::mem::transmute::<&(dyn Fn() + Sync), &'static (dyn Fn() + Sync)>(&work) };
    let invitation = Invitation(Arc::new(RwLock::new(Some(lent))));
    (1..count).for_each(|_| invitation.send());
    work();
    drop(invitation);
    if let Some(payload) = lock(&panic).take() {
        resume_unwind(payload);
    }
}

/// Work that any thread may join until this is dropped. Dropping waits for those that have.
struct Invitation(Arc<RwLock<Option<&'static (dyn Fn() + Sync)>>>);

impl Invitation {
    fn send(&self) {
        let open = self.0.clone();
        rayon::spawn(move || {
            // A user's kernel may wait through rayon. Its thread must then start no task, which could wait for it.
            if SHARE.get().is_none()
                && let Ok(Some(work)) = open.try_read().as_deref()
            {
                work();
            }
        });
    }
}

impl Drop for Invitation {
    fn drop(&mut self) {
        spin_until(|| self.0.try_write().is_ok());
        *self.0.write().unwrap_or_else(PoisonError::into_inner) = None;
    }
}

/// The value that an earlier task puts in `cell`.
pub(crate) fn wait<T>(cell: &OnceLock<T>) -> &T {
    spin_until(|| cell.get().is_some());
    cell.wait()
}

/// Most waits are shorter than going to sleep.
fn spin_until(is_done: impl Fn() -> bool) {
    (0..2000).take_while(|_| !is_done()).for_each(|_| std::hint::spin_loop());
}

/// Runs `work`, and calls `beat` on this thread about once a second meanwhile. If that breaks, the work is abandoned
/// by unwinding, and the result is `None`. A program that can't unwind finishes the work instead.
pub(crate) fn with_heartbeat<R>(beat: &mut dyn FnMut() -> ControlFlow<()>, work: impl FnOnce() -> R) -> Option<R> {
    struct Abandoned;
    // There is no clock.
    if cfg!(all(target_family = "wasm", target_os = "unknown")) {
        return Some(work());
    }
    let (beat, last) = (std::cell::RefCell::new(beat), Cell::new(Instant::now()));
    let beat_if_due = || {
        if last.get().elapsed() >= PULSE {
            let flow = with_local(&HEARTBEAT, None, &mut *beat.borrow_mut());
            last.set(Instant::now());
            if flow.is_break() && cfg!(panic = "unwind") {
                resume_unwind(Box::new(Abandoned));
            }
        }
    };
    #[expect(unsafe_code, reason = "the alternative is an argument to every function between the model and the core")]
    // SAFETY: only this thread sees the reference, and only until `with_local` returns or unwinds.
    let lent = unsafe { std::mem::transmute::<&dyn Fn(), &'static dyn Fn()>(&beat_if_due) };
    match with_local(&HEARTBEAT, Some(lent), || catch_unwind(AssertUnwindSafe(work))) {
        Err(payload) if !payload.is::<Abandoned>() => resume_unwind(payload),
        outcome => outcome.ok(),
    }
}

/// Lets [`with_heartbeat`] beat, if it is time. This may unwind, so no other task may be waiting for this one.
pub(crate) fn heartbeat() {
    HEARTBEAT.get().inspect(|beat_if_due| beat_if_due());
}

/// Runs `work` with this value in a thread-local cell, and then restores the cell, even after a panic.
fn with_local<T: Copy, R>(key: &'static LocalKey<Cell<T>>, value: T, work: impl FnOnce() -> R) -> R {
    struct Restore<T: Copy + 'static>(&'static LocalKey<Cell<T>>, T);
    impl<T: Copy> Drop for Restore<T> {
        fn drop(&mut self) {
            self.0.set(self.1);
        }
    }
    let _restore = Restore(key, key.replace(value));
    work()
}

/// A panic in another task is passed on by [`map`], so a poisoned lock has nothing to add.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Cuts `range` into consecutive pieces of `size`; the last may be shorter.
pub(crate) fn blocks(range: Range<usize>, size: usize) -> impl DoubleEndedIterator<Item = Range<usize>> + Clone {
    range.clone().step_by(size).map(move |start| start..range.end.min(start.saturating_add(size)))
}

#[cfg(test)]
mod tests {
    use std::sync::Barrier;
    use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

    use super::*;

    const LARGE: usize = usize::MAX;

    #[test]
    fn tasks_run_side_by_side_and_split_the_threads() {
        let barrier = Barrier::new(3);
        let share = |_| (barrier.wait(), threads(LARGE)).1;
        let pool = rayon::ThreadPoolBuilder::new().num_threads(7).build().unwrap();
        assert_eq!(pool.install(|| (map(LARGE, 0..3, share), threads(LARGE), threads(1000))), (vec![2; 3], 7, 1));
    }

    #[test]
    fn a_heartbeat_comes_on_the_calling_thread_and_can_stop_the_work() {
        let (caller, done, mut beats) = (std::thread::current().id(), AtomicUsize::new(0), Vec::new());
        let mut beat = || (beats.push(std::thread::current().id()), ControlFlow::Break(())).1;
        let task = |_| (std::thread::sleep(PULSE / 100), done.fetch_add(1, Relaxed));
        assert_eq!(with_heartbeat(&mut beat, || 7), Some(7));
        assert_eq!(with_heartbeat(&mut beat, || map(LARGE, 0..100_000, task)), None);
        assert_eq!(beats, [caller]);
        assert!(done.into_inner() < 100_000);
    }
}
