//! The innermost loops, which keep parts of a few rows of a panel in SIMD registers.

use std::array::from_fn;

use super::rows::{Row, WIDTH};
use crate::core::simd::{Lanes, Real, Simd};

/// The rows of a panel that are held in registers at once.
pub(super) const HEIGHT: usize = 4;

/// Covers `columns` with as few groups of registers as leave room for `height` sums of each. For each group, the
/// body gets its first `column` and a `zero` of its width.
macro_rules! across {
    ($simd:ident, $height:expr, $columns:expr, |$zero:ident, $column:ident| $body:expr) => {
        across!($simd, $height, $columns, $zero, $column, $body, 1 2 3 4)
    };
    ($simd:ident, $height:expr, $columns:expr, $zero:ident, $column:ident, $body:expr, $($count:literal)*) => {{
        let (lanes, most) = super::registers::shape($simd, $height);
        let mut $column = $columns.start / lanes * lanes;
        while $column < $columns.end {
            let count = ($columns.end - $column).div_ceil(lanes).min(most);
            $(if count == $count {
                let $zero = $crate::core::simd::Lanes::<_, $count>::zero($simd);
                $body;
            })*
            $column += count * lanes;
        }
    }};
}
pub(super) use across;

/// The lanes in a register, and the most registers in a group.
#[inline(always)]
pub(super) fn shape<S: Simd>(_: S, height: usize) -> (usize, usize) {
    (S::F64_LANES, ((S::REGISTER_COUNT - 4) / height).min(4))
}

/// `x`, less multiples of rows. Unfused, each step waits only for an addition.
#[inline(always)]
pub(super) fn less<'a, S: Simd, const N: usize>(
    mut x: Lanes<S, N>,
    column: usize,
    terms: impl Iterator<Item = (f64, &'a Row)>,
) -> Lanes<S, N> {
    for (factor, row) in terms {
        x = x - x.load(&row[column..]) * factor;
    }
    x
}

/// As [`less`], for a whole row. Memory is then read in order, and the processor fetches it ahead by itself.
#[inline(always)]
pub(super) fn less_rows(mut x: Row, factors: &[f64], rows: &[Row]) -> Row {
    for (factor, row) in factors.iter().zip(rows) {
        for j in 0..WIDTH {
            x[j] -= factor * row[j];
        }
    }
    x
}

/// [`HEIGHT`] entries of each row, from column `start` on.
#[inline(always)]
pub(super) fn down_columns(rows: &[Row], start: usize) -> impl Iterator<Item = [&f64; HEIGHT]> {
    assert!(start <= WIDTH - HEIGHT);
    rows.iter().map(move |row| from_fn(|r| &row[start + r]))
}

/// Each of the first [`HEIGHT`] rows, less its own multiples of the rows in `terms`. Nearly all time is spent here.
#[inline(always)]
pub(super) fn reduced<'a, S: Simd, const N: usize>(
    zero: Lanes<S, N>,
    column: usize,
    rows: &[Row],
    terms: impl Iterator<Item = ([&'a f64; HEIGHT], &'a Row)>,
) -> [Lanes<S, N>; HEIGHT] {
    assert!(column <= WIDTH - Lanes::<S, N>::WIDTH);
    let mut sums = [zero; HEIGHT];
    for (factors, row) in terms {
        let row = zero.load(&row[column..]);
        for r in 0..HEIGHT {
            sums[r] = row.mul_add(zero.splat(*factors[r]), sums[r]);
        }
    }
    for r in 0..HEIGHT {
        sums[r] = zero.load(&rows[r][column..]) - sums[r];
    }
    sums
}

#[inline(always)]
pub(super) fn store<S: Simd, const N: usize>(values: [Lanes<S, N>; HEIGHT], column: usize, rows: &mut [Row]) {
    for r in 0..HEIGHT {
        values[r].store(&mut rows[r][column..]);
    }
}

/// Zero where `x` is negligible.
#[inline(always)]
pub(super) fn flushed<R: Real>(x: R, negligible: f64) -> R {
    x.abs().if_below(negligible, x.splat(0.0), x)
}

/// Starts to load any address into the second-level cache. Large solves gain a third from it.
#[inline(always)]
pub(super) fn prefetch(_address: *const u8) {
    #[cfg(target_arch = "x86_64")]
    #[expect(unsafe_code)]
    // SAFETY: every x86-64 processor has the instruction, which reads nothing that a program sees and never faults.
    unsafe {
        std::arch::x86_64::_mm_prefetch(_address.cast(), std::arch::x86_64::_MM_HINT_T1);
    }
}
