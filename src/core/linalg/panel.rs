//! The arithmetic of factoring and solving, on panels: matrices of [`WIDTH`] columns, stored row by row.
//!
//! A factor is kept as *strips*. A strip is `WIDTH` rows of L up to their diagonal, transposed into a panel, followed by
//! one row with the reciprocals of that diagonal. This is the layout that a matrix product would copy its operands
//! into, so nothing is ever packed; and a new strip is just a panel of covariances, solved against the strips before it.

use std::array::from_fn;
use std::ops::Range;

use ndarray::{ArrayView2, ArrayViewMut2, s};

use super::array::copy_transposed;
use super::memory::prefetch;
use super::{Failure, matrix_mut};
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

/// Covers `columns` with as few groups of registers as leave room for `height` sums of each.
macro_rules! across {
    ($simd:ident, $height:expr, $columns:expr, |$zero:ident, $column:ident| $body:expr) => {
        across!($simd, $height, $columns, $zero, $column, $body, 1 2 3 4)
    };
    ($simd:ident, $height:expr, $columns:expr, $zero:ident, $column:ident, $body:expr, $($count:literal)*) => {{
        let (lanes, most) = register_shape($simd, $height);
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
fn register_shape<S: Simd>(_: S, height: usize) -> (usize, usize) {
    (S::F64_LANES, ((S::REGISTER_COUNT - 4) / height).min(4))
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
    with_simd!(|simd| across!(simd, HEIGHT, 0..panel.width, |zero, column| for i in (0..height).step_by(HEIGHT) {
        let mut ahead = Ahead::new(strip, panel.rows, span.end + i * DEPTH / WIDTH);
        let (solved, rows) = panel.rows.split_at_mut(top + i);
        let span_now = span.start..span.end.min(top + i);
        let terms = down_columns(&strip[span_now.clone()], i).zip(&solved[span_now]);
        let mut x = reduced(zero, column, rows, terms.inspect(|_| ahead.fetch()));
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
    with_simd!(|simd| across!(simd, HEIGHT, 0..panel.width, |zero, column| for k in
        (span.start..end).step_by(HEIGHT).rev()
    {
        let mut ahead = Ahead::new(strip, panel.rows, k.saturating_sub(DEPTH));
        let known = top.max(k + HEIGHT);
        let (rows, solved) = panel.rows[k..top + height].split_at_mut(known - k);
        let factors = &strip[k..][..HEIGHT];
        let terms = (known - top..WIDTH).map(|i| from_fn(|r| &factors[r][i]));
        let mut x = reduced(zero, column, rows, terms.zip(&*solved).inspect(|_| ahead.fetch()));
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

/// Subtracts aᵀb from a corner of `tile`.
pub(super) fn subtract_product(tile: &mut [Row; WIDTH], (height, width): (usize, usize), a: &[Row], b: &[Row]) {
    with_simd!(|simd| for (a, b) in a.chunks(DEPTH).zip(b.chunks(DEPTH)) {
        across!(simd, HEIGHT, 0..width, |zero, column| for i in (0..height).step_by(HEIGHT) {
            let mut ahead = Ahead::new(a, b, b.len() + i * b.len() / WIDTH);
            let terms = down_columns(a, i).zip(b).inspect(|_| ahead.fetch());
            store(reduced(zero, column, &tile[i..], terms), column, &mut tile[i..]);
        })
    })
}

/// Copies up to [`WIDTH`] columns into a panel.
pub(super) fn pack(panel: &mut [Row], from: ArrayView2<f64>) {
    if from.ncols() == WIDTH && from.strides()[1] == 1 {
        let rows = from.outer_iter().filter_map(|row| row.to_slice()?.first_chunk());
        with_simd!(|_simd| panel.iter_mut().zip(rows).for_each(|(to, from)| *to = *from));
    } else {
        let to = matrix_mut(from.nrows(), WIDTH, panel.as_flattened_mut());
        copy_transposed(to.slice_move(s![.., ..from.ncols()]), from.t());
    }
}

/// Combines each entry of `out`, which has up to [`WIDTH`] columns, with that of a panel and a factor for its column.
pub(super) fn unpack(mut out: ArrayViewMut2<f64>, panel: &[Row], factors: &Row, combine: impl Fn(f64, f64) -> f64) {
    with_simd!(|_simd| for (mut out, row) in out.outer_iter_mut().zip(panel) {
        match out.as_slice_mut().and_then(|out| out.first_chunk_mut::<WIDTH>()) {
            Some(out) => *out = from_fn(|j| combine(out[j], row[j] * factors[j])),
            None => (0..out.len()).for_each(|j| out[j] = combine(out[j], row[j] * factors[j])),
        }
    })
}

/// Asks for the rows of the next tile while this one is computed, at the pace at which both end together.
struct Ahead([*const f64; 2]);

impl Ahead {
    #[inline(always)]
    fn new(strip: &[Row], panel: &[Row], row: usize) -> Self {
        Self([strip.as_ptr().wrapping_add(row).cast(), panel.as_ptr().wrapping_add(row).cast()])
    }

    #[inline(always)]
    fn fetch(&mut self) {
        for address in &mut self.0 {
            prefetch(*address);
            *address = address.wrapping_add(HEIGHT);
        }
    }
}

/// Decides on each row in turn, from its index and its squared pivot.
pub(super) type Judge<'a> = dyn Fn(usize, f64) -> Verdict + Sync + 'a;

#[derive(PartialEq)]
pub(super) enum Verdict {
    Accept,
    /// The row gets a column of zeros, and solves pass over it.
    Skip,
    Refuse,
}

impl Verdict {
    pub(super) fn accept_if(condition: bool) -> Self {
        if condition { Self::Accept } else { Self::Refuse }
    }
}

/// Completes a strip whose rows before `from` are final, and whose others hold entries of the matrix.
pub(super) fn factor_diagonal(strip: &mut Panel, from: usize, negligible: f64, judge: &Judge) -> Result<(), Failure> {
    let (top, width) = (from / WIDTH * WIDTH, strip.width);
    let (rows, reciprocals) = strip.rows.split_at_mut(top + WIDTH);
    let (mut subtracted, mut pivots) = (0, [0.0; WIDTH]);
    with_simd!(|simd| {
        for i in from - top..width {
            let (done, rest) = rows.split_at_mut(top + i);
            if i % HEIGHT == 0 {
                across!(simd, HEIGHT, i..width, |zero, column| {
                    store(reduced(zero, column, rest, down_columns(done, i).zip(&*done)), column, rest)
                });
                subtracted = done.len();
            }
            let recent = &done[subtracted..];
            let value = recent.iter().fold(rest[0][i], |value, row| value - row[i] * row[i]);
            let (pivot, reciprocal) = match judge(top + i, value) {
                Verdict::Accept if value.is_finite() => (value.sqrt(), value.sqrt().recip()),
                Verdict::Skip => (0.0, 0.0),
                _ => return Err(Failure::Pivot { row: top + i, value }),
            };
            across!(simd, 1, 0..width, |zero, column| {
                let row = less(zero.load(&rest[0][column..]), column, recent.iter().map(|row| (row[i], row)));
                flushed(row * reciprocal, negligible).store(&mut rest[0][column..]);
            });
            (pivots[i], reciprocals[0][i]) = (pivot, reciprocal);
        }
        for i in from - top..width {
            rows[top + i][..i].fill(0.0);
            rows[top + i][i] = pivots[i];
        }
        Ok(())
    })
}

/// Solves for the last values of `b`, which are those of this strip, given the solution in the others.
#[inline(always)]
pub(super) fn forward_vector<S: Simd>(simd: S, strip: &[Row], b: &mut [f64], negligible: f64) {
    let top = strip.len() - 1 - WIDTH;
    let (solved, own) = b.split_at_mut(top);
    let (diagonal, reciprocals) = (&strip[top..][..WIDTH], &strip[top + WIDTH]);
    let (mut x, mut spilled) = ([0.0; WIDTH], [0.0; WIDTH]);
    across!(simd, 1, 0..own.len(), |zero, column| {
        let mut rest = less(zero, column, solved.iter().copied().zip(strip));
        rest = less(rest, column, x[..column].iter().copied().zip(diagonal));
        let count = (own.len() - column).min(width_of(zero));
        // A value takes long to get out of a register and back, so a few are solved for at a time.
        for i in (column..column + count).step_by(HEIGHT) {
            rest.store(&mut spilled[column..]);
            let mut few = [0.0; HEIGHT];
            for r in 0..HEIGHT {
                let start = own.get(i + r).unwrap_or(&0.0) + spilled[i + r];
                few[r] = (0..r).fold(start, |x, k| x - few[k] * diagonal[i + k][i + r]) * reciprocals[i + r];
            }
            rest = less(rest, column, few.into_iter().zip(&diagonal[i..][..HEIGHT]));
            x[i..][..HEIGHT].copy_from_slice(&few);
        }
    });
    own.iter_mut().zip(x).for_each(|(own, x)| *own = flushed(x, negligible));
}

#[inline(always)]
fn width_of<S: Simd, const N: usize>(_: Lanes<S, N>) -> usize {
    Lanes::<S, N>::WIDTH
}

/// Subtracts multiples of rows. Unfused, each step waits only for an addition.
#[inline(always)]
fn less<'a, S: Simd, const N: usize>(
    mut x: Lanes<S, N>,
    column: usize,
    terms: impl Iterator<Item = (f64, &'a Row)>,
) -> Lanes<S, N> {
    for (factor, row) in terms {
        x = x - x.load(&row[column..]) * factor;
    }
    x
}

/// [`HEIGHT`] entries of each row, from column `start` on.
#[inline(always)]
fn down_columns(rows: &[Row], start: usize) -> impl Iterator<Item = [&f64; HEIGHT]> {
    assert!(start <= WIDTH - HEIGHT);
    rows.iter().map(move |row| from_fn(|r| &row[start + r]))
}

/// Each of the first [`HEIGHT`] rows, less its own multiples of the rows in `terms`. Nearly all time is spent here.
#[inline(always)]
fn reduced<'a, S: Simd, const N: usize>(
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
fn store<S: Simd, const N: usize>(values: [Lanes<S, N>; HEIGHT], column: usize, rows: &mut [Row]) {
    for r in 0..HEIGHT {
        values[r].store(&mut rows[r][column..]);
    }
}

#[inline(always)]
pub(super) fn flushed<R: Real>(x: R, negligible: f64) -> R {
    x.abs().if_below(negligible, x.splat(0.0), x)
}
