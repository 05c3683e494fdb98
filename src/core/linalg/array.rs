//! Assembly of a whole symmetric matrix.

use std::sync::OnceLock;

use ndarray::{Array2, ArrayView2, ArrayViewMut2, Axis, s};

use super::panel::WIDTH;
use super::{Entries, OutOfMemory, TILE, matrix, zeros};
use crate::core::parallel::{self, blocks};

/// The whole matrix, exactly symmetric.
///
/// Writing to memory is what takes the time, so each band of rows is written in one go, while its new pages are in
/// the cache: from the diagonal on it is computed, and before that it is read from the bands above.
pub(crate) fn to_array(entries: &impl Entries) -> Result<Array2<f64>, OutOfMemory> {
    let size = entries.size();
    let height = (size / 512 + 1).min(4) * WIDTH;
    let mut array = zeros(size, size)?;
    let computed: Vec<_> = blocks(0..size, height).map(|_| OnceLock::<ArrayViewMut2<f64>>::new()).collect();
    let try_to_mirror = |(row, column, block): &mut (usize, usize, ArrayViewMut2<f64>)| {
        let source =
            computed[*column / height].get()?.slice(s![.., *row - *column..]).slice_move(s![.., ..block.nrows()]);
        copy_transposed(block.view_mut(), source);
        Some(())
    };
    let flops = size * size * (entries.flops_per_entry() + 16) / 2;
    let bands = (0..).step_by(height).zip(array.axis_chunks_iter_mut(Axis(0), height));
    let postponed = parallel::map(flops, bands, |(top, band)| {
        let (mut left, mut right) = band.split_at(Axis(1), top);
        compute(entries, top, right.view_mut());
        computed[top / height].get_or_init(|| right);
        let mut postponed = Vec::new();
        for column in (0..top).step_by(height) {
            let (block, rest) = left.split_at(Axis(1), height);
            let mut block = (top, column, block);
            left = rest;
            if try_to_mirror(&mut block).is_none() {
                postponed.push(block);
            }
        }
        postponed
    });
    postponed.into_iter().flatten().for_each(|mut block| _ = try_to_mirror(&mut block));
    Ok(array)
}

/// Fills the rows of a band that starts at the diagonal entry `top`.
fn compute(entries: &dyn Entries, top: usize, mut band: ArrayViewMut2<f64>) {
    let mut tile = [0.0; TILE];
    for rows in blocks(0..band.nrows(), 8) {
        for columns in blocks(rows.start..band.ncols(), TILE / 8) {
            let tile = &mut tile[..rows.len() * columns.len()];
            entries.fill(top + rows.start..top + rows.end, top + columns.start..top + columns.end, tile);
            band.slice_mut(s![rows.clone(), columns.clone()]).assign(&matrix(rows.len(), columns.len(), tile));
        }
    }
    let height = band.nrows();
    mirror_lower(band.slice_move(s![.., ..height]).reversed_axes());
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
