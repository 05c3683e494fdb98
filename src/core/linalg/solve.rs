//! Triangular solves with a factor.
//!
//! Each right-hand side is scaled by a power of two while it is solved, so that what is negligible in it does not
//! depend on its units.

use std::sync::OnceLock;

use ndarray::{ArrayView2, ArrayViewMut2, Axis, aview_mut1, aview1};

use super::factor::Factor;
use super::panel::{Panel, Triangle, group_size, subtract_square};
use super::registers::{HEIGHT, across, flushed, less, less_rows};
use super::rows::{Row, Rows, WIDTH, pack, unpack};
use crate::core::parallel::{self, wait};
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
            for (square, solved) in strip[..rows.start].as_chunks().0.iter().zip(&solved) {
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
        self.solve_many(b, Self::forward, |triangle, panels| triangle.forward(0..self.size().div_ceil(WIDTH), panels));
    }

    /// b ← L⁻ᵀb, on the calling thread.
    pub(crate) fn backward_many(&self, b: ArrayViewMut2<f64>) {
        self.solve_many(b, Self::backward, |triangle, panels| triangle.backward(panels));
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

    fn solve_many(
        &self,
        mut b: ArrayViewMut2<f64>,
        one: fn(&Self, &mut [f64]),
        many: impl Fn(&Triangle, &mut [Panel]),
    ) {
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
        let length = self.size().next_multiple_of(WIDTH);
        let mut scratch = Rows::scratch(length * b.ncols().min(self.block_width()).div_ceil(WIDTH));
        for mut block in b.axis_chunks_iter_mut(Axis(1), self.block_width()) {
            let (mut panels, units): (Vec<_>, Vec<_>) = (block.axis_chunks_iter(Axis(1), WIDTH))
                .zip(scratch.chunks_mut(length))
                .map(|(b, rows)| self.load(b, rows))
                .unzip();
            self.with_triangle(|triangle| many(triangle, &mut panels));
            for ((b, panel), units) in block.axis_chunks_iter_mut(Axis(1), WIDTH).zip(panels).zip(units) {
                unpack(b, panel.rows, &units, |_, x| x);
            }
        }
    }

    /// Copies right-hand sides into a panel, and returns the unit of each.
    fn load<'a>(&self, b: ArrayView2<f64>, rows: &'a mut [Row]) -> (Panel<'a>, Row) {
        let (width, mut largest) = (b.ncols(), [0.0; WIDTH]);
        rows[b.nrows()..].fill([0.0; WIDTH]);
        pack(rows, b);
        let units = with_simd!(|_simd| {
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
        (Panel { first: 0, rows, width }, units)
    }

    /// Divides `b` by its unit, and returns that.
    #[inline(always)]
    fn normalise(&self, b: &mut [f64]) -> f64 {
        let unit = unit_of(f64::from_bits(b.iter().fold(0, |largest, x| x.abs().to_bits().max(largest))));
        b.iter_mut().for_each(|x| *x = flushed(*x * unit.recip(), self.negligible));
        unit
    }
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
