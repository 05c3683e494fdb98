//! Large allocations that fail with an error, and are cheap to touch for the first time.

use std::alloc::{Layout, alloc_zeroed};
use std::ops::{Deref, DerefMut};
use std::ptr::NonNull;

use ndarray::Array2;

use super::panel::{Row, WIDTH};

/// The most bytes in one dense allocation.
pub(crate) const MEMORY_LIMIT: usize = 16usize.saturating_mul(1 << 30);

/// An allocation that is past [`MEMORY_LIMIT`], or that the system refused.
#[derive(Clone, Copy, Debug)]
pub(crate) struct OutOfMemory {
    pub(crate) bytes: u128,
}

/// Runs `allocate` on the number of entries in a matrix, if that is within the limit.
pub(super) fn within_limit<T>(
    rows: usize,
    columns: usize,
    allocate: impl FnOnce(usize) -> Option<T>,
) -> Result<T, OutOfMemory> {
    let bytes = (rows as u128 * columns as u128).saturating_mul(size_of::<f64>() as u128);
    (bytes <= MEMORY_LIMIT as u128).then(|| allocate(rows * columns)).flatten().ok_or(OutOfMemory { bytes })
}

/// Succeeds if such a matrix could be had, by a trial allocation that is never touched.
pub(crate) fn ensure_available(rows: usize, columns: usize) -> Result<(), OutOfMemory> {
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

/// Collects values that may be many, such as a column of the data, into huge pages.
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

/// Starts to load any address into the second-level cache. Large solves gain a third from it.
#[inline(always)]
pub(super) fn prefetch(_address: *const f64) {
    #[cfg(target_arch = "x86_64")]
    #[expect(unsafe_code)]
    // SAFETY: every x86-64 processor has the instruction, which reads nothing that a program sees and never faults.
    unsafe {
        std::arch::x86_64::_mm_prefetch(_address.cast(), std::arch::x86_64::_MM_HINT_T1);
    }
}

/// Rows of a panel, initially zero, that start on a cache line.
#[derive(Debug)]
pub(super) struct Rows(Vec<f64>);

const CACHE_LINE: usize = 64;
const SLACK: usize = CACHE_LINE / size_of::<f64>();

impl Rows {
    /// For working space, which is small beside a factor that already exists.
    pub(super) fn scratch(count: usize) -> Self {
        Self(vec![0.0; count * WIDTH + SLACK])
    }

    pub(super) fn new(count: usize) -> Result<Self, OutOfMemory> {
        within_limit(count, WIDTH, |length| zeroed(length + SLACK).map(Self))
    }

    fn aligned(&self) -> std::ops::Range<usize> {
        let start = self.0.as_ptr().addr().wrapping_neg() % CACHE_LINE / size_of::<f64>();
        start..start + self.0.len() - SLACK
    }
}

impl Deref for Rows {
    type Target = [Row];

    fn deref(&self) -> &[Row] {
        self.0[self.aligned()].as_chunks().0
    }
}

impl DerefMut for Rows {
    fn deref_mut(&mut self) -> &mut [Row] {
        let aligned = self.aligned();
        self.0[aligned].as_chunks_mut().0
    }
}
