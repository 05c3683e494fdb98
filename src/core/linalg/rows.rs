//! Matrices of [`WIDTH`] columns, stored row by row, and copies to and from them.

use std::array::from_fn;
use std::ops::{Deref, DerefMut};

use ndarray::{ArrayView2, ArrayViewMut2, s};

use super::array::{copy_transposed, matrix_mut};
use super::memory::{OutOfMemory, within_limit, zeroed};
use crate::core::simd::with_simd;

pub(super) const WIDTH: usize = 32;
pub(super) type Row = [f64; WIDTH];

/// Rows of a panel, initially zero, that start on a cache line.
#[derive(Debug)]
pub(super) struct Rows(Vec<f64>);

pub(super) const CACHE_LINE: usize = 64;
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
