//! Large allocations that fail with an error, and are cheap to touch for the first time.
//!
//! A limit on the address space makes the allocator fail. Under a control group's limit it succeeds, and the process is
//! killed once it touches the pages, so that limit is looked up beforehand.

use std::alloc::{Layout, alloc_zeroed};
use std::ptr::NonNull;

use ndarray::Array2;

/// The most bytes in one allocation.
pub(crate) const MEMORY_LIMIT: usize = if usize::BITS > 32 { (16u64 << 30) as usize } else { isize::MAX as usize };
/// Looking up a control group's use takes about 100 µs, which is little beside filling this many bytes.
const WORTH_LOOKING_UP: u128 = 16 << 20;

/// An allocation that is past [`MEMORY_LIMIT`], or that the system refused.
#[derive(Clone, Copy, Debug)]
pub(crate) struct OutOfMemory {
    pub(crate) bytes: u128,
}

/// Runs `allocate` on the number of entries in a matrix, if there may be room for it.
pub(super) fn within_limit<T>(
    rows: usize,
    columns: usize,
    allocate: impl FnOnce(usize) -> Option<T>,
) -> Result<T, OutOfMemory> {
    granted(bytes_of(rows, columns), || allocate(rows * columns))
}

pub(super) fn bytes_of(rows: usize, columns: usize) -> u128 {
    (rows as u128 * columns as u128).saturating_mul(size_of::<f64>() as u128)
}

fn granted<T>(bytes: u128, allocate: impl FnOnce() -> Option<T>) -> Result<T, OutOfMemory> {
    let fits_group = || bytes < WORTH_LOOKING_UP || room_in_control_group().is_none_or(|room| bytes <= room.into());
    (bytes <= MEMORY_LIMIT as u128 && fits_group()).then(allocate).flatten().ok_or(OutOfMemory { bytes })
}

/// The bytes that this process's control group may yet take, if it has a limit. Cached files make way, so they count
/// as room. Pages that were allocated but never touched do too, so ask for the sum of what will be filled together.
#[cfg(target_os = "linux")]
fn room_in_control_group() -> Option<u64> {
    use sysinfo::{ProcessRefreshKind, ProcessesToUpdate, System};
    static LIMITED: std::sync::LazyLock<Option<System>> = std::sync::LazyLock::new(|| {
        let (mut system, id) = (System::new().ok()?, sysinfo::get_current_pid().ok()?);
        let nothing = ProcessRefreshKind::nothing().without_tasks();
        system.refresh_processes_specifics(ProcessesToUpdate::Some(&[id]), false, nothing);
        system.process(id)?.cgroup_limits().map(|_| system)
    });
    let limits = LIMITED.as_ref()?.processes().values().next()?.cgroup_limits()?;
    Some(limits.total_memory.saturating_sub(limits.rss))
}

#[cfg(not(target_os = "linux"))]
fn room_in_control_group() -> Option<u64> {
    None
}

/// Succeeds if such a matrix could be had, by a trial allocation that is never touched.
pub(crate) fn ensure_available(rows: usize, columns: usize) -> Result<(), OutOfMemory> {
    // A process without this much is lost anyway, and a trial would slow the smallest calls.
    if bytes_of(rows, columns) < 1 << 18 {
        return Ok(());
    }
    within_limit(rows, columns, |length| std::hint::black_box(&mut Vec::<f64>::new()).try_reserve_exact(length).ok())
}

/// A matrix of zeros whose pages cost nothing until they are touched.
pub(crate) fn zeros(rows: usize, columns: usize) -> Result<Array2<f64>, OutOfMemory> {
    within_limit(rows, columns, |length| Array2::from_shape_vec((rows, columns), zeroed(length)?).ok())
}

#[expect(unsafe_code, reason = "`vec!` aborts on failure, and `try_reserve` with `resize` touches every page")]
pub(super) fn zeroed(length: usize) -> Option<Vec<f64>> {
    let capacity = length.max(1);
    let layout = Layout::array::<f64>(capacity).ok()?;
    // SAFETY: the layout is not empty and is that of such a `Vec`, and zero bits are an `f64`.
    let mut values =
        unsafe { Vec::from_raw_parts(NonNull::new(alloc_zeroed(layout))?.as_ptr().cast(), length, capacity) };
    ask_for_huge_pages(&mut values);
    Some(values)
}

/// An empty list with room for `length` values, in huge pages.
pub(crate) fn try_with_capacity<T>(length: usize) -> Result<Vec<T>, OutOfMemory> {
    let mut values = Vec::new();
    granted(length as u128 * size_of::<T>() as u128, || values.try_reserve_exact(length).ok())?;
    ask_for_huge_pages(values.spare_capacity_mut());
    Ok(values)
}

/// `values.collect()`, for values that may be too many.
pub(crate) fn try_collected<T>(values: impl ExactSizeIterator<Item = T>) -> Result<Vec<T>, OutOfMemory> {
    let mut all = try_with_capacity(values.len())?;
    all.extend(values);
    Ok(all)
}

/// `vec![value; length]`, for a length that may be too great.
pub(crate) fn try_filled<T: Clone>(value: T, length: usize) -> Result<Vec<T>, OutOfMemory> {
    try_collected(std::iter::repeat_n(value, length))
}

/// Collects many values into huge pages, where [`ensure_available`] has found room for them.
pub(crate) fn collected(values: impl ExactSizeIterator<Item = f64>) -> Vec<f64> {
    let mut all = Vec::with_capacity(values.len());
    ask_for_huge_pages(all.spare_capacity_mut());
    all.extend(values);
    all
}

/// Faulting in small pages takes longer than computing the covariances that fill them.
#[cfg(target_os = "linux")]
#[expect(unsafe_code)]
fn ask_for_huge_pages<T>(values: &mut [T]) {
    const HUGE_PAGE: usize = 2 << 20;
    let start = values.as_mut_ptr().cast::<u8>();
    let skipped = start.align_offset(HUGE_PAGE);
    let length = size_of_val(values).saturating_sub(skipped) / HUGE_PAGE * HUGE_PAGE;
    if length > 0 {
        // SAFETY: the range is ours, and this advice changes neither its contents nor its validity.
        unsafe { libc::madvise(start.wrapping_add(skipped).cast(), length, libc::MADV_HUGEPAGE) };
    }
}

#[cfg(not(target_os = "linux"))]
fn ask_for_huge_pages<T>(_: &mut [T]) {}
