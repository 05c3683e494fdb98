//! Views of slices as matrices, and transposition.

use ndarray::{ArrayView2, ArrayViewMut2, Axis, s};

use crate::core::parallel::blocks;

/// The first values of a slice, row by row.
pub(super) fn matrix(rows: usize, columns: usize, values: &[f64]) -> ArrayView2<'_, f64> {
    ArrayView2::from_shape((rows, columns), values).expect("the slice holds the matrix")
}

pub(super) fn matrix_mut(rows: usize, columns: usize, values: &mut [f64]) -> ArrayViewMut2<'_, f64> {
    ArrayViewMut2::from_shape((rows, columns), values).expect("the slice holds the matrix")
}

/// Copies the lower triangle over the upper one.
pub(crate) fn mirror_lower(mut square: ArrayViewMut2<f64>) {
    for rows in blocks(0..square.nrows(), 8) {
        let (above, below) = square.view_mut().split_at(Axis(0), rows.end);
        copy_transposed(above.slice_move(s![rows.clone(), rows.end..]), below.slice(s![.., rows.clone()]));
        for (i, j) in rows.clone().flat_map(|i| (i + 1..rows.end).map(move |j| (i, j))) {
            square[[i, j]] = square[[j, i]];
        }
    }
}

/// Goes by pieces so narrow that their rows fit the cache even when their stride is a power of two.
pub(crate) fn copy_transposed(mut to: ArrayViewMut2<f64>, from: ArrayView2<f64>) {
    for (mut to, from) in to.axis_chunks_iter_mut(Axis(0), 8).zip(from.axis_chunks_iter(Axis(1), 8)) {
        for (mut to, from) in to.axis_chunks_iter_mut(Axis(1), 8).zip(from.axis_chunks_iter(Axis(0), 8)) {
            if to.dim() == (8, 8) && from.dim() == (8, 8) {
                (0..8).for_each(|i| (0..8).for_each(|j| to[[i, j]] = from[[j, i]]));
            } else {
                to.assign(&from.t());
            }
        }
    }
}
