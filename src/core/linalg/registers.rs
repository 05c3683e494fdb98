//! The innermost loops, which keep parts of a few rows of a panel in SIMD registers.

use std::ops::Range;

use super::rows::{CACHE_LINE, Row, WIDTH};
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

/// The lanes in a register, and the most registers in a group. Sums in half the registers beat those in three quarters.
#[inline(always)]
pub(super) fn shape<S: Simd>(_: S, height: usize) -> (usize, usize) {
    (S::F64_LANES, (S::REGISTER_COUNT / 2 / height).min(4))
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

/// The first [`HEIGHT`] `rows`, less multiples of the rows `terms` of b. The factors are the rows of a from `i` on if
/// `BY_ROWS`, and else those columns. Nearly all time is spent here.
#[inline(always)]
pub(super) fn reduced<S: Simd, const N: usize, const BY_ROWS: bool>(
    zero: Lanes<S, N>,
    rows: &[Row],
    [i, column]: [usize; 2],
    [a, b]: [&[Row]; 2],
    terms: Range<usize>,
    ahead: Ahead,
) -> [Lanes<S, N>; HEIGHT] {
    assert!(column <= WIDTH - zero.width() && i <= WIDTH - HEIGHT && terms.end <= WIDTH);
    let (mut x, rows) = ([zero; HEIGHT], &rows[..HEIGHT]);
    let (a, b) = (if BY_ROWS { &a[i..][..HEIGHT] } else { &a[..terms.end] }, &b[..terms.end]);
    // Each of these tiles fetches as much of the squares ahead as it covers of its own.
    let (start, share) = (i * WIDTH + column * HEIGHT, HEIGHT * zero.width());
    // With narrower registers a product lasts long enough for the next squares to come from anywhere.
    if S::F64_LANES > 4 {
        prefetch::<false>(ahead.later, start / 4, share / 4);
    }
    for r in 0..HEIGHT {
        x[r] = zero.load(&rows[r][column..]);
    }
    for step in terms.start / HEIGHT..terms.end / HEIGHT {
        let part = share * HEIGHT / WIDTH;
        prefetch::<true>(ahead.next, (start + step * part) * ahead.pace, part);
        for k in 0..HEIGHT {
            let row = zero.load(&b.as_chunks::<HEIGHT>().0[step][k][column..]);
            for r in 0..HEIGHT {
                let factor = match BY_ROWS {
                    true => a[r].as_chunks::<HEIGHT>().0[step][k],
                    false => a.as_chunks::<HEIGHT>().0[step][k][i + r],
                };
                x[r] = row.mul_add(zero.splat(-factor), x[r]);
            }
        }
    }
    x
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

/// What to load into the caches in the course of one product of squares.
#[derive(Clone, Copy)]
pub(super) struct Ahead {
    /// The two squares of the next product.
    pub(super) next: [*const Row; 2],
    /// Two quarters of squares that are needed later, and may have to come from main memory.
    pub(super) later: [*const Row; 2],
    /// How many rows of the next squares are passed for each row of the result.
    pub(super) pace: usize,
}

impl Ahead {
    pub(super) fn of(next: [*const Row; 2]) -> Self {
        Self { next, later: next, pace: 1 }
    }
}

/// Starts to load `count` values after each of two addresses into the first level of the cache, or else the second.
#[inline(always)]
fn prefetch<const FIRST_LEVEL: bool>(addresses: [*const Row; 2], start: usize, count: usize) {
    for line in 0..(count * size_of::<f64>()).div_ceil(CACHE_LINE) {
        for address in addresses {
            let _address = address.cast::<f64>().wrapping_add(start).wrapping_byte_add(line * CACHE_LINE).cast::<i8>();
            #[cfg(target_arch = "x86_64")]
            #[expect(unsafe_code)]
            // SAFETY: every x86-64 processor has the instruction, which reads nothing that a program sees and never faults.
            unsafe {
                use std::arch::x86_64::{_MM_HINT_T0, _MM_HINT_T1, _mm_prefetch};
                if FIRST_LEVEL { _mm_prefetch(_address, _MM_HINT_T0) } else { _mm_prefetch(_address, _MM_HINT_T1) }
            }
        }
    }
}
