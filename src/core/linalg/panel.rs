//! The arithmetic of factoring and solving, on panels: matrices of [`WIDTH`] columns, stored row by row.
//!
//! A factor is kept as *strips*. A strip is `WIDTH` rows of L up to their diagonal, transposed into a panel, followed by
//! one row with the reciprocals of that diagonal. This is the layout that a matrix product would copy its operands
//! into, so nothing is ever packed; and a new strip is just a panel of covariances, solved against the strips before it.

use std::array::from_fn;
use std::ops::Range;

use super::Failure;
use crate::core::parallel::blocks;
use crate::core::simd::{Lanes, Real, Simd, with_simd};

pub(super) const WIDTH: usize = 32;
pub(super) type Row = [f64; WIDTH];

/// The rows of a panel that are held in registers at once.
const HEIGHT: usize = 4;
/// The terms of a sum that are taken at once, so that their rows stay in the first-level cache.
const DEPTH: usize = 128;
/// The strips, and the panels, that are worked on together, so that their rows stay in the second-level cache.
pub(super) const GROUP: usize = 4;

/// Right-hand sides that are solved in place.
pub(super) struct Panel<'a> {
    /// The matrix row of `rows[0]`, where a strip starts. Earlier rows are zero, or not wanted.
    pub(super) first: usize,
    /// They go on to the end of a strip.
    pub(super) rows: &'a mut [Row],
    /// The columns in use.
    pub(super) width: usize,
}

/// The first `size` rows of a factor, whose strips may have to be waited for.
pub(super) struct Triangle<'a> {
    pub(super) strip: &'a (dyn Fn(usize) -> &'a [Row] + Sync),
    pub(super) size: usize,
    /// Smaller results become zero.
    pub(super) negligible: f64,
}

/// Covers `columns` with as few groups of registers as leave room for [`HEIGHT`] sums of each.
macro_rules! across {
    ($simd:ident, $columns:expr, |$zero:ident, $column:ident| $body:expr) => {
        across!($simd, $columns, $zero, $column, $body, 1 2 3 4)
    };
    ($simd:ident, $columns:expr, $zero:ident, $column:ident, $body:expr, $($count:literal)*) => {{
        let (lanes, most) = register_shape($simd);
        let mut $column = $columns.start / lanes * lanes;
        while $column < $columns.end {
            let count = ($columns.end - $column).div_ceil(lanes).min(most);
            $(if count == $count {
                let $zero = Lanes::<_, $count>::zero($simd);
                $body;
            })*
            $column += count * lanes;
        }
    }};
}

#[inline(always)]
fn register_shape<S: Simd>(_: S) -> (usize, usize) {
    (S::F64_LANES, if S::REGISTER_COUNT >= 32 { 4 } else { 3 })
}

impl Triangle<'_> {
    /// Solves L x = b for the rows of these strips, given the solution in the rows before them.
    pub(super) fn forward(&self, strips: Range<usize>, panels: &mut [Panel]) {
        let first = panels.first().map_or(0, |panel| panel.first);
        for group in blocks(strips, GROUP) {
            for terms in blocks(first..group.end * WIDTH, DEPTH) {
                for index in group.start.max(terms.start / WIDTH)..group.end {
                    self.each_tile(index, &terms, panels, forward_tile);
                }
            }
        }
    }

    /// Solves Lᵀ x = b.
    pub(super) fn backward(&self, panels: &mut [Panel]) {
        let first = panels.first().map_or(0, |panel| panel.first);
        for group in blocks(first / WIDTH..self.size.div_ceil(WIDTH), GROUP).rev() {
            for rows in blocks(first..group.end * WIDTH, DEPTH).rev() {
                for index in (group.start.max(rows.start / WIDTH)..group.end).rev() {
                    self.each_tile(index, &rows, panels, backward_tile);
                }
            }
        }
    }

    fn each_tile(&self, index: usize, span: &Range<usize>, panels: &mut [Panel], work: fn(Tile, &mut Panel)) {
        let (strip, top) = ((self.strip)(index), index * WIDTH);
        for panel in panels.iter_mut().filter(|panel| panel.first <= top && panel.first < span.end) {
            let tile = Tile {
                strip: &strip[panel.first..],
                top: top - panel.first,
                height: WIDTH.min(self.size - top).next_multiple_of(HEIGHT),
                span: span.start.saturating_sub(panel.first)..span.end - panel.first,
                negligible: self.negligible,
            };
            work(tile, panel);
        }
    }
}

/// The rows `span` of a strip whose diagonal starts in row `top`. Rows are counted as in the panel that it acts on.
struct Tile<'a> {
    strip: &'a [Row],
    top: usize,
    height: usize,
    span: Range<usize>,
    negligible: f64,
}

fn forward_tile(Tile { strip, top, height, span, negligible }: Tile, panel: &mut Panel) {
    with_simd!(|simd| across!(simd, 0..panel.width, |zero, column| for i in (0..height).step_by(HEIGHT) {
        let (solved, rows) = panel.rows.split_at_mut(top + i);
        let terms = span.start..span.end.min(top + i);
        let mut x = reduced(zero, column, rows, down_columns(&strip[terms.clone()], i).zip(&solved[terms]));
        if span.end > top {
            let (diagonal, reciprocals) = (&strip[top + i..][..HEIGHT], &strip[top + WIDTH][i..][..HEIGHT]);
            for r in 0..HEIGHT {
                x[r] = flushed(x[r] * reciprocals[r], negligible);
                for later in r + 1..HEIGHT {
                    x[later] = x[r].mul_add(zero.splat(-diagonal[r][i + later]), x[later]);
                }
            }
        }
        store(x, column, rows);
    }))
}

fn backward_tile(Tile { strip, top, height, span, negligible }: Tile, panel: &mut Panel) {
    let end = span.end.min(top + height);
    with_simd!(|simd| across!(simd, 0..panel.width, |zero, column| for k in (span.start..end).step_by(HEIGHT).rev() {
        let known = top.max(k + HEIGHT);
        let (rows, solved) = panel.rows[k..top + height].split_at_mut(known - k);
        let factors = &strip[k..][..HEIGHT];
        let terms = (known - top..WIDTH).map(|i| from_fn(|r| factors[r][i]));
        let mut x = reduced(zero, column, rows, terms.zip(&*solved));
        if let Some(i) = k.checked_sub(top) {
            for r in (0..HEIGHT).rev() {
                x[r] = flushed(x[r] * strip[top + WIDTH][i + r], negligible);
                for earlier in 0..r {
                    x[earlier] = x[r].mul_add(zero.splat(-factors[earlier][i + r]), x[earlier]);
                }
            }
        }
        store(x, column, rows);
    }))
}

/// Completes a strip whose rows before `from` are final, and whose others hold entries of the matrix.
pub(super) fn factor_diagonal(
    strip: &mut Panel,
    from: usize,
    negligible: f64,
    floor: &dyn Fn(usize) -> f64,
) -> Result<(), Failure> {
    let (top, width) = (from / WIDTH * WIDTH, strip.width);
    let (rows, reciprocals) = strip.rows.split_at_mut(top + WIDTH);
    let mut subtracted = 0;
    with_simd!(|simd| {
        for i in from - top..width {
            let (done, rest) = rows.split_at_mut(top + i);
            if i % HEIGHT == 0 {
                across!(simd, i..width, |zero, column| {
                    store(reduced(zero, column, rest, down_columns(done, i).zip(&*done)), column, rest)
                });
                subtracted = done.len();
            }
            let (mut row, mut value) = (rest[0], rest[0][i]);
            for earlier in &done[subtracted..] {
                subtract_scaled(&mut row, earlier[i], earlier);
                value -= earlier[i] * earlier[i];
            }
            if !(value > floor(top + i) && value.is_finite()) {
                return Err(Failure::Pivot { row: top + i, value });
            }
            let reciprocal = value.sqrt().recip();
            for (j, entry) in row.iter_mut().enumerate() {
                *entry = if j < i { 0.0 } else { flushed(*entry * reciprocal, negligible) };
            }
            (rest[0], reciprocals[0][i]) = (row, reciprocal);
            rest[0][i] = value.sqrt();
        }
        Ok(())
    })
}

/// [`HEIGHT`] entries of each row, from column `start` on.
#[inline(always)]
fn down_columns(rows: &[Row], start: usize) -> impl Iterator<Item = [f64; HEIGHT]> {
    assert!(start <= WIDTH - HEIGHT);
    rows.iter().map(move |row| from_fn(|r| row[start + r]))
}

/// Each of the first [`HEIGHT`] rows, less its own multiples of the rows in `terms`. Nearly all time is spent here.
#[inline(always)]
fn reduced<'a, S: Simd, const N: usize>(
    zero: Lanes<S, N>,
    column: usize,
    rows: &[Row],
    terms: impl Iterator<Item = ([f64; HEIGHT], &'a Row)>,
) -> [Lanes<S, N>; HEIGHT] {
    assert!(column <= WIDTH - Lanes::<S, N>::WIDTH);
    let mut sums = [zero; HEIGHT];
    for (factors, row) in terms {
        let row = zero.load(&row[column..]);
        for r in 0..HEIGHT {
            sums[r] = row.mul_add(zero.splat(factors[r]), sums[r]);
        }
    }
    for r in 0..HEIGHT {
        sums[r] = zero.load(&rows[r][column..]) - sums[r];
    }
    sums
}

#[inline(always)]
fn store<S: Simd, const N: usize>(values: [Lanes<S, N>; HEIGHT], column: usize, rows: &mut [Row]) {
    for r in 0..HEIGHT {
        values[r].store(&mut rows[r][column..]);
    }
}

#[inline(always)]
pub(super) fn subtract_scaled(row: &mut Row, factor: f64, other: &Row) {
    for j in 0..WIDTH {
        row[j] -= factor * other[j];
    }
}

#[inline(always)]
pub(super) fn flushed<R: Real>(x: R, negligible: f64) -> R {
    x.abs().if_below(negligible, x.splat(0.0), x)
}
