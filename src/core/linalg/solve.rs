//! Triangular solves with a factor.
//!
//! Each right-hand side is scaled by a power of two while it is solved, so that what is negligible in it does not
//! depend on its units.

use std::ops::Range;
use std::sync::OnceLock;

use ndarray::{Array2, ArrayViewMut2, Axis, Slice, aview_mut1, aview1, s};

use super::array::matrix_mut;
use super::factor::Factor;
use super::panel::{Panel, Triangle, group_size};
use super::registers::{Ahead, HEIGHT, across, flushed, less, less_rows};
use super::rows::{Row, Rows, WIDTH, pack, unpack};
use super::square::{Extent, subtract};
use crate::core::parallel::{self, blocks, wait};
use crate::core::simd::with_simd;
use crate::core::vectors::inline_dot;

/// Up to this many right-hand sides are solved faster one by one than in a panel.
pub(super) const FEW: usize = 2;
/// From this size on, reading the factor once takes long enough to repay waking a thread.
const LARGE: usize = 1200;

impl Factor {
    /// b ← L⁻¹b
    pub(crate) fn forward(&self, b: &mut [f64]) {
        if self.shares_out(1) {
            return self.forward_few(aview_mut1(b).insert_axis(Axis(1)));
        }
        with_simd!(|_simd| {
            let unit = self.normalise(b);
            self.strips().for_each(|(rows, strip)| forward_vector(strip, &mut b[..rows.end], self.negligible));
            b.iter_mut().for_each(|x| *x *= unit);
        })
    }

    /// b ← L⁻ᵀb
    pub(crate) fn backward(&self, b: &mut [f64]) {
        with_simd!(|_simd| {
            let unit = self.normalise(b);
            for (rows, strip) in self.strips().rev() {
                let (rest, own) = b[..rows.end].split_at_mut(rows.start);
                let (reciprocals, diagonal) = (&strip[rows.start + WIDTH], &strip[rows]);
                for i in (0..own.len()).rev() {
                    let value = own[i] * reciprocals[i];
                    own.iter_mut().zip(&diagonal[..i]).for_each(|(x, row)| *x -= value * row[i]);
                    own[i] = flushed(value, self.negligible);
                }
                let solved = padded(own);
                for (x, row) in rest.iter_mut().zip(strip) {
                    *x -= inline_dot(row, &solved);
                }
            }
            b.iter_mut().for_each(|x| *x *= unit);
        })
    }

    /// b ← (LLᵀ)⁻¹b
    pub(crate) fn solve(&self, b: &mut [f64]) {
        self.forward(b);
        self.backward(b);
    }

    /// Whether a forward solve for this many right-hand sides shares out the factor, so that they should stay together.
    pub(crate) fn shares_out(&self, count: usize) -> bool {
        self.size() >= LARGE && (1..=WIDTH / 2).contains(&count) && parallel::is_worthwhile(usize::MAX)
    }

    /// Reads the factor once, a strip to a task. A strip needs the one before it only for its last square.
    fn forward_few(&self, mut b: ArrayViewMut2<f64>) {
        let mut columns: Vec<_> = b.columns().into_iter().map(|column| column.to_vec()).collect();
        let units: Vec<_> = columns.iter_mut().map(|column| with_simd!(|_simd| self.normalise(column))).collect();
        let solved = vec![OnceLock::<Vec<Row>>::new(); self.size().div_ceil(WIDTH)];
        parallel::map(usize::MAX, self.strips().zip(&solved), |((rows, strip), result)| {
            let mut own: Vec<_> = columns.iter().map(|column| padded(&column[rows.clone()])).collect();
            if own.len() > FEW {
                own.resize(own.len().next_multiple_of(HEIGHT), [0.0; WIDTH]);
            }
            for (square, solved) in strip[..rows.start].chunks(WIDTH).zip(&solved) {
                subtract_square(&mut own, wait(solved), square);
            }
            for own in &mut own[..columns.len()] {
                forward_vector(&strip[rows.start..], &mut own[..rows.len()], self.negligible);
            }
            result.get_or_init(|| own);
        });
        let solved: Vec<_> = solved.iter().map(wait).collect();
        for (j, mut column) in b.columns_mut().into_iter().enumerate() {
            column.iter_mut().enumerate().for_each(|(i, x)| *x = solved[i / WIDTH][j][i % WIDTH] * units[j]);
        }
    }

    /// b ← L⁻¹b, on the calling thread unless the solve [`shares_out`](Self::shares_out).
    pub(crate) fn forward_many(&self, b: ArrayViewMut2<f64>) {
        if self.shares_out(b.ncols()) {
            return self.forward_few(b);
        }
        self.solve_many(b, false);
    }

    /// As [`forward_many`](Self::forward_many) without copies, for `count` right-hand sides that `fill` writes and
    /// `visit` reads. Each gets some of the columns at a time.
    pub(crate) fn map_forward(
        &self,
        count: usize,
        fill: impl Fn(Range<usize>, ArrayViewMut2<f64>),
        mut visit: impl FnMut(Range<usize>, ArrayViewMut2<f64>),
    ) {
        if count <= FEW && !self.shares_out(count) {
            let mut b = vec![0.0; self.size()];
            for column in blocks(0..count, 1) {
                fill(column.clone(), matrix_mut(self.size(), 1, &mut b));
                self.forward(&mut b);
                visit(column, matrix_mut(self.size(), 1, &mut b));
            }
            return;
        } else if self.size() == 0 || self.shares_out(count) {
            let mut b = Array2::zeros((self.size(), count));
            fill(0..count, b.view_mut());
            self.forward_many(b.view_mut());
            return visit(0..count, b.view_mut());
        }
        fn used(rows: &mut [Row], width: usize) -> ArrayViewMut2<'_, f64> {
            matrix_mut(rows.len(), WIDTH, rows.as_flattened_mut()).slice_move(s![.., ..width])
        }
        let mut scratch = self.scratch(count);
        for block in blocks(0..count, self.block_width()) {
            let load = &mut |columns: Range<usize>, rows: &mut [Row]| fill(columns.clone(), used(rows, columns.len()));
            for (columns, rows, units) in self.solve_block(block, &mut scratch, false, load) {
                with_simd!(|_simd| rows.iter_mut().for_each(|row| (0..WIDTH).for_each(|j| row[j] *= units[j])));
                visit(columns.clone(), used(rows, columns.len()));
            }
        }
    }

    /// b ← L⁻ᵀb, on the calling thread.
    pub(crate) fn backward_many(&self, b: ArrayViewMut2<f64>) {
        self.solve_many(b, true);
    }

    /// The number of right-hand sides at which the solves are fastest.
    pub(crate) fn block_width(&self) -> usize {
        group_size(self.size(), 1) * WIDTH
    }

    pub(super) fn with_triangle(&self, work: impl FnOnce(&Triangle)) {
        let strip = |index| {
            parallel::heartbeat();
            self.strip(index)
        };
        work(&Triangle { strip: &strip, size: self.size(), negligible: self.negligible });
    }

    fn solve_many(&self, mut b: ArrayViewMut2<f64>, is_backward: bool) {
        let one = if is_backward { Self::backward } else { Self::forward };
        if b.ncols() <= FEW || b.is_empty() {
            for mut column in b.columns_mut() {
                if let Some(contiguous) = column.as_slice_mut() {
                    one(self, contiguous);
                } else {
                    let mut x = column.to_vec();
                    one(self, &mut x);
                    column.assign(&aview1(&x));
                }
            }
            return;
        }
        let mut scratch = self.scratch(b.ncols());
        for block in blocks(0..b.ncols(), self.block_width()) {
            let load = &mut |columns, rows: &mut [Row]| pack(rows, b.slice_axis(Axis(1), Slice::from(columns)));
            for (columns, rows, units) in self.solve_block(block, &mut scratch, is_backward, load) {
                unpack(b.slice_mut(s![.., columns]), rows, &units, |_, x| x);
            }
        }
    }

    /// Room for a block of this many right-hand sides.
    fn scratch(&self, count: usize) -> Rows {
        Rows::scratch(self.size().next_multiple_of(WIDTH) * count.min(self.block_width()).div_ceil(WIDTH))
    }

    /// Gives each panel's columns, its solved rows, and their units.
    fn solve_block<'a>(
        &self,
        block: Range<usize>,
        scratch: &'a mut [Row],
        is_backward: bool,
        load: &mut dyn FnMut(Range<usize>, &mut [Row]),
    ) -> impl Iterator<Item = (Range<usize>, &'a mut [Row], Row)> + use<'a> {
        let (size, columns) = (self.size(), blocks(block, WIDTH));
        let loaded = columns.clone().zip(scratch.chunks_mut(size.next_multiple_of(WIDTH))).map(|(columns, rows)| {
            rows[size..size.next_multiple_of(HEIGHT)].fill([0.0; WIDTH]);
            load(columns.clone(), &mut rows[..size]);
            self.normalise_panel(rows, columns.len())
        });
        let (mut panels, units): (Vec<_>, Vec<_>) = loaded.unzip();
        self.with_triangle(|triangle| match is_backward {
            true => triangle.backward(&mut panels),
            false => triangle.forward(0..size.div_ceil(WIDTH), &mut panels),
        });
        columns.zip(panels).zip(units).map(move |((columns, panel), units)| (columns, &mut panel.rows[..size], units))
    }

    /// Divides each column by its unit, and returns those too.
    fn normalise_panel<'a>(&self, rows: &'a mut [Row], width: usize) -> (Panel<'a>, Row) {
        let units = with_simd!(|_simd| {
            let mut largest = [0.0; WIDTH];
            for row in &rows[..self.size()] {
                (0..WIDTH).for_each(|j| largest[j] = if row[j].abs() > largest[j] { row[j].abs() } else { largest[j] });
            }
            let units = largest.map(unit_of);
            let reciprocals = units.map(f64::recip);
            for row in &mut rows[..self.size()] {
                (0..WIDTH).for_each(|j| row[j] = flushed(row[j] * reciprocals[j], self.negligible));
            }
            units
        });
        (Panel { first: 0, rows, width, is_lower: false }, units)
    }

    /// Divides `b` by its unit, and returns that.
    #[inline(always)]
    fn normalise(&self, b: &mut [f64]) -> f64 {
        let unit = unit_of(f64::from_bits(b.iter().fold(0, |largest, x| x.abs().to_bits().max(largest))));
        b.iter_mut().for_each(|x| *x = flushed(*x * unit.recip(), self.negligible));
        unit
    }
}

/// Subtracts `factors`·`square` from `rows`, which are few or a multiple of [`HEIGHT`].
fn subtract_square(rows: &mut [Row], factors: &[Row], square: &[Row]) {
    if rows.len() < HEIGHT {
        return with_simd!(|_simd| for (row, factors) in rows.iter_mut().zip(factors) {
            *row = less_rows(*row, factors, square);
        });
    }
    // So few rows take little time, in which two addresses cover a half of the next square each.
    let halves = [WIDTH, WIDTH + WIDTH / 2].map(|row| square.as_ptr().wrapping_add(row));
    let ahead = Ahead { pace: (WIDTH / 2).div_ceil(rows.len()), ..Ahead::of(halves) };
    subtract::<true>(rows, [factors, square], &Extent::full(rows.len(), WIDTH), &ahead);
}

/// Solves for the last values of `b`, which are those of this strip, given the solution in the others.
fn forward_vector(strip: &[Row], b: &mut [f64], negligible: f64) {
    let top = strip.len() - 1 - WIDTH;
    let (solved, own) = b.split_at_mut(top);
    let (diagonal, reciprocals) = (&strip[top..][..WIDTH], &strip[top + WIDTH]);
    let (wide, narrow) = solved.split_at(if own.len() == WIDTH { top } else { 0 });
    with_simd!(|simd| {
        let (mut x, mut spilled) = ([0.0; WIDTH], less_rows([0.0; WIDTH], wide, strip));
        across!(simd, 1, 0..own.len(), |zero, column| {
            let mut rest = less(zero.load(&spilled[column..]), column, narrow.iter().copied().zip(strip));
            rest = less(rest, column, x[..column].iter().copied().zip(diagonal));
            let count = (own.len() - column).min(zero.width());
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
    })
}

/// The power of two just below `largest`, or the nearest one that is normal.
#[inline(always)]
fn unit_of(largest: f64) -> f64 {
    f64::from_bits((largest.to_bits() >> 52).clamp(1, 2045) << 52)
}

#[inline(always)]
fn padded(values: &[f64]) -> Row {
    let mut row = [0.0; WIDTH];
    row[..values.len()].copy_from_slice(values);
    row
}
