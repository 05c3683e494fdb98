//! Products and triangular solves of squares of [`WIDTH`] rows, of which all factoring and solving is made.
//!
//! Three squares and the next two fit the first-level cache, so nothing needs to be copied for a product.

use std::ops::Range;

use super::registers::{Ahead, HEIGHT, across, flushed, reduced, store};
use super::rows::{Row, WIDTH};
use crate::core::simd::{Lanes, Real, Simd, with_simd};

/// The part of a square that is computed.
#[derive(Clone)]
pub(super) struct Extent {
    /// They start at a multiple of [`HEIGHT`], and are rounded up to one.
    pub(super) rows: Range<usize>,
    pub(super) columns: usize,
    pub(super) shape: Shape,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Shape {
    Full,
    /// What is left of the result's diagonal ends up arbitrary.
    Upper,
    /// What is right of the result's diagonal ends up arbitrary, or stays zero.
    Lower,
    /// The right-hand factor is zero to the right of its diagonal.
    TimesLower,
}

impl Extent {
    pub(super) fn full(rows: usize, columns: usize) -> Self {
        Self { rows: 0..rows, columns, shape: Shape::Full }
    }

    /// The columns of the [`HEIGHT`] rows from `row` on.
    #[inline(always)]
    fn columns(&self, row: usize) -> Range<usize> {
        match self.shape {
            Shape::Full | Shape::TimesLower => 0..self.columns,
            Shape::Upper => row..self.columns,
            Shape::Lower => 0..self.columns.min(row + HEIGHT),
        }
    }
}

/// c ← c − a b if `BY_ROWS`, and else c − aᵀb. The rows of b are a multiple of [`HEIGHT`].
pub(super) fn subtract<const BY_ROWS: bool>(c: &mut [Row], factors: [&[Row]; 2], extent: &Extent, ahead: &Ahead) {
    with_simd!(|simd| subtract_on::<_, BY_ROWS>(simd, c, factors, extent.clone(), *ahead))
}

/// As [`subtract`]. Constant bounds make it faster.
#[inline(always)]
pub(super) fn subtract_on<S: Simd, const BY_ROWS: bool>(
    simd: S,
    c: &mut [Row],
    [a, b]: [&[Row]; 2],
    extent: Extent,
    ahead: Ahead,
) {
    for i in extent.rows.clone().step_by(HEIGHT) {
        let rows = &mut c[i..][..HEIGHT];
        across!(simd, HEIGHT, extent.columns(i), |zero, column| {
            let terms = if extent.shape == Shape::TimesLower { column } else { 0 }..b.len();
            store(reduced::<_, _, BY_ROWS>(zero, rows, [i, column], [a, b], terms, ahead), column, rows);
        })
    }
}

/// c ← c − aᵀb, for two panels.
pub(super) fn subtract_panels(c: &mut [Row], panels: [&[Row]; 2], extent: Extent) {
    for (a, b) in panels[0].chunks(WIDTH).zip(panels[1].chunks(WIDTH)) {
        subtract::<false>(c, [a, b], &extent, &Ahead::of([a, b].map(|square| square.as_ptr_range().end)));
    }
}

/// c ← U⁻¹c if `BACKWARD`, and else U⁻ᵀc. The upper triangle U is followed by the reciprocals of its diagonal.
pub(super) fn substitute<const BACKWARD: bool>(
    c: &mut [Row],
    upper: &[Row],
    extent: Extent,
    negligible: f64,
    ahead: Ahead,
) {
    let height = extent.rows.end.next_multiple_of(HEIGHT);
    // Counts from the end where the solve starts.
    let turned = |index: usize, last: usize| if BACKWARD { last - index } else { index };
    with_simd!(|simd| for done in (0..height).step_by(HEIGHT) {
        let i = turned(done, height - HEIGHT);
        let terms = if BACKWARD { i + HEIGHT..height } else { 0..i };
        across!(simd, HEIGHT, extent.columns(i), |zero, column| {
            let x = reduced::<_, _, BACKWARD>(zero, &c[i..], [i, column], [upper, c], terms.clone(), ahead);
            store(x, column, &mut c[i..]);
        });
        // A loop of its own is short enough for the processor to overlap these chains.
        let (rows, diagonal, reciprocals) =
            (&mut c[i..][..HEIGHT], &upper[i..][..HEIGHT], &upper[WIDTH][i..][..HEIGHT]);
        let zero = Lanes::<_, 1>::zero(simd);
        for column in (0..extent.columns(i).end.min(WIDTH).div_ceil(zero.width())).map(|at| at * zero.width()) {
            let mut x = [zero; HEIGHT];
            for step in 0..HEIGHT {
                let r = turned(step, HEIGHT - 1);
                let mut value = zero.load(&rows[r][column..]);
                for known in 0..step {
                    let k = turned(known, HEIGHT - 1);
                    value = x[k].mul_add(zero.splat(-diagonal[r.min(k)][i + r.max(k)]), value);
                }
                x[r] = flushed(value * reciprocals[r], negligible);
            }
            store(x, column, rows);
        }
    })
}
