//! Symmetric matrices that are computed on demand, and their assembly as a whole.

use std::borrow::Cow;
use std::ops::Range;
use std::sync::OnceLock;

use ndarray::{Array2, ArrayView2, ArrayViewMut2, Axis, s};

use super::array::{copy_transposed, matrix, matrix_mut, mirror_lower};
use super::memory::{OutOfMemory, zeros};
use crate::core::parallel::{self, blocks};

/// The most entries that one call of [`Entries::fill`] is asked for.
pub(crate) const TILE: usize = 2048;

/// A symmetric matrix that is computed on demand. Either of two mirrored entries may be the one that is read.
pub(crate) trait Entries: Sync {
    fn size(&self) -> usize;

    fn flops_per_entry(&self) -> usize;

    fn diagonal(&self) -> Cow<'_, [f64]>;

    /// Writes entry (`rows.start + i`, `columns.start + j`) to `out[i * columns.len() + j]`.
    fn fill(&self, rows: Range<usize>, columns: Range<usize>, out: &mut [f64]);
}

impl Entries for ArrayView2<'_, f64> {
    fn size(&self) -> usize {
        self.nrows()
    }

    fn flops_per_entry(&self) -> usize {
        16
    }

    fn diagonal(&self) -> Cow<'_, [f64]> {
        self.diag().to_vec().into()
    }

    fn fill(&self, rows: Range<usize>, columns: Range<usize>, out: &mut [f64]) {
        matrix_mut(rows.len(), columns.len(), out).assign(&self.slice(s![rows, columns]));
    }
}

/// Why a matrix has no factor.
#[derive(Debug)]
pub(crate) enum Failure {
    /// The squared pivot `value` of this row is not positive and finite.
    Pivot {
        row: usize,
        value: f64,
    },
    Memory(OutOfMemory),
}

impl From<OutOfMemory> for Failure {
    fn from(error: OutOfMemory) -> Self {
        Self::Memory(error)
    }
}

/// The first entries of one row.
pub(super) fn fill_row(entries: &dyn Entries, row: usize, out: &mut [f64]) {
    for columns in blocks(0..out.len(), TILE) {
        entries.fill(row..row + 1, columns.clone(), &mut out[columns]);
    }
}

/// The whole matrix, exactly symmetric.
///
/// Writing to memory is what takes the time, so each band of rows is written in one go, while its new pages are in
/// the cache: from the diagonal on it is computed, and before that it is read from the bands above.
pub(crate) fn to_array(entries: &dyn Entries) -> Result<Array2<f64>, OutOfMemory> {
    let size = entries.size();
    let height = (size / 512 + 1).min(4) * 32;
    let mut array = zeros(size, size)?;
    let computed: Vec<_> = blocks(0..size, height).map(|_| OnceLock::<ArrayViewMut2<f64>>::new()).collect();
    let try_to_mirror = |(row, column, block): &mut (usize, usize, ArrayViewMut2<f64>)| {
        let source =
            computed[*column / height].get()?.slice(s![.., *row - *column..]).slice_move(s![.., ..block.nrows()]);
        copy_transposed(block.view_mut(), source);
        Some(())
    };
    let flops = parallel::flops([size, size / 2, entries.flops_per_entry() + 16]);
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
