//! A tall matrix whose rows are read in any order, a few dozen at a time.

use ndarray::{ArrayView2, ArrayViewMut2, s};

use super::array::{matrix, matrix_mut};
use super::memory::OutOfMemory;
use super::rows::{Rows, WIDTH};
use crate::core::parallel::blocks;
use crate::core::simd::{Lanes, Real, Simd, in_lanes, with_simd};
use crate::core::vectors::inline_dot;

/// The rows on each side of a tile of inner products. Its nine sums and their factors fit in sixteen registers.
const SIDE: usize = 3;
/// The numbers in a cache line, which is also the widest register.
const LINE: usize = 8;
/// The columns of a pass, so that a hundred rows stay in the second-level cache.
const DEPTH: usize = 256;

#[derive(Debug)]
pub(crate) struct Table {
    /// Each row starts on a cache line, and is padded with zeros.
    values: Rows,
    len: usize,
    width: usize,
}

impl Table {
    pub(crate) fn zeros(len: usize, width: usize) -> Result<Self, OutOfMemory> {
        let values = Rows::new(len.saturating_mul(width.next_multiple_of(LINE)).div_ceil(WIDTH))?;
        Ok(Self { values, len, width })
    }

    fn stride(&self) -> usize {
        self.width.next_multiple_of(LINE)
    }

    pub(crate) fn view(&self) -> ArrayView2<'_, f64> {
        matrix(self.len, self.stride(), self.values.as_flattened()).slice_move(s![.., ..self.width])
    }

    pub(crate) fn view_mut(&mut self) -> ArrayViewMut2<'_, f64> {
        matrix_mut(self.len, self.stride(), self.values.as_flattened_mut()).slice_move(s![.., ..self.width])
    }

    /// Gives `add(i, j, term)` the terms of the inner product of `rows[i]` and `rows[j]`, for each j up to i.
    pub(crate) fn products(&self, rows: &[u32], mut add: impl FnMut(usize, usize, f64)) {
        let (values, stride) = (self.values.as_flattened(), self.stride());
        with_simd!(|simd| for columns in blocks(0..stride, DEPTH) {
            let (values, len) = (&values[columns.start..], columns.len());
            for top in (0..rows.len()).step_by(SIDE) {
                let left = side(values, stride, len, &rows[top..]);
                for first in (0..=top).step_by(SIDE) {
                    let sums = tile(simd, left, side(values, stride, len, &rows[first..]));
                    for (i, sums) in (top..rows.len()).zip(sums) {
                        (first..i + 1).zip(sums).for_each(|(j, sum)| add(i, j, sum));
                    }
                }
            }
        });
    }

    /// The inner product of each of the `rows` with a `vector`.
    pub(crate) fn dots(&self, rows: &[u32], vector: &[f64]) -> Vec<f64> {
        let (values, stride, mut dots) = (self.values.as_flattened(), self.stride(), vec![0.0; rows.len()]);
        with_simd!(|_simd| for (dot, row) in dots.iter_mut().zip(rows) {
            *dot = inline_dot(&values[*row as usize * stride..][..stride], vector);
        });
        dots
    }

    /// Adds `factor` times the weighted sum of some `rows` to `sum`.
    pub(crate) fn add_rows(&self, sum: &mut [f64], factor: f64, rows: &[u32], weights: &[f64]) {
        let (values, stride) = (self.values.as_flattened(), self.stride());
        with_simd!(|simd| in_lanes!(simd, sum.len(), |at, zero| {
            let mut total = zero;
            for (row, weight) in rows.iter().zip(weights) {
                total = zero.load(&values[*row as usize * stride + at..]).mul_add(zero.splat(*weight), total);
            }
            total.mul_add(zero.splat(factor), zero.load(&sum[at..])).store(&mut sum[at..]);
        }));
    }
}

/// The first `len` entries of the first few `rows`. The last stands in for any that are lacking.
#[inline(always)]
fn side<'a>(values: &'a [f64], stride: usize, len: usize, rows: &[u32]) -> [&'a [f64]; SIDE] {
    let mut side = [values; SIDE];
    for (r, entries) in side.iter_mut().enumerate() {
        *entries = &values[rows[r.min(rows.len() - 1)] as usize * stride..][..len];
    }
    side
}

#[inline(always)]
fn tile<S: Simd>(simd: S, a: [&[f64]; SIDE], b: [&[f64]; SIDE]) -> [[f64; SIDE]; SIDE] {
    let len = a[0].len() / S::F64_LANES;
    let (mut left, mut right) = ([&[][..]; SIDE], [&[][..]; SIDE]);
    for r in 0..SIDE {
        (left[r], right[r]) = (&S::as_simd_f64s(a[r]).0[..len], &S::as_simd_f64s(b[r]).0[..len]);
    }
    let (mut sums, mut totals) = ([[simd.splat_f64s(0.0); SIDE]; SIDE], [[0.0; SIDE]; SIDE]);
    for at in 0..len {
        for i in 0..SIDE {
            for j in 0..SIDE {
                sums[i][j] = simd.mul_add_e_f64s(left[i][at], right[j][at], sums[i][j]);
            }
        }
    }
    for i in 0..SIDE {
        for j in 0..SIDE {
            totals[i][j] = simd.reduce_sum_f64s(sums[i][j]);
        }
    }
    totals
}
