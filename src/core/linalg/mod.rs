//! Dense linear algebra on symmetric matrices whose entries are computed on demand.

mod backend;
mod factor;
mod inverse;
mod memory;
mod panel;
mod product;
mod root;
mod solve;
#[cfg(test)]
mod tests;

use std::borrow::Cow;
use std::ops::Range;

pub(crate) use factor::Factor;
pub(crate) use inverse::Inverse;
pub(crate) use memory::{MEMORY_LIMIT, OutOfMemory, zeros};
use ndarray::{Array2, ArrayView2, ArrayViewMut2, Axis, s};
use panel::WIDTH;
pub(crate) use product::{add_gram, multiply_add};
pub(crate) use root::Root;

use super::parallel::{self, blocks};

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

/// The whole matrix, exactly symmetric.
pub(crate) fn to_array(entries: &impl Entries) -> Result<Array2<f64>, OutOfMemory> {
    let size = entries.size();
    let mut array = zeros(size, size)?;
    // Each band of rows left of the diagonal, with its mirror image. From the top, each touches only its own pages first.
    let (mut bands, mut rest) = (Vec::new(), array.view_mut());
    for rows in blocks(0..size, (size / 512 + 1).min(8) * WIDTH).rev() {
        let (above, band) = rest.split_at(Axis(0), rows.start);
        let image;
        (rest, image) = above.split_at(Axis(1), rows.start);
        bands.push((rows, band, image));
    }
    let flops = size * size * (entries.flops_per_entry() + 16) / 2;
    parallel::map(flops, bands.into_iter().rev(), |(rows, mut band, mut image)| {
        let mut tile = [0.0; TILE];
        for own in blocks(0..rows.len(), WIDTH) {
            let (top, end) = (rows.start + own.start, rows.start + own.end);
            for columns in blocks(0..rows.start, TILE / WIDTH).chain(blocks(rows.start..end, TILE / WIDTH)) {
                entries.fill(top..end, columns.clone(), &mut tile[..own.len() * columns.len()]);
                let tile = matrix(own.len(), columns.len(), &tile);
                band.slice_mut(s![own.clone(), columns.clone()]).assign(&tile);
                if columns.end <= rows.start {
                    image.slice_mut(s![columns, own.clone()]).assign(&tile.t());
                }
            }
        }
        product::mirror_lower(band.slice_mut(s![.., rows]));
    });
    Ok(array)
}

/// The first entries of one row.
fn fill_row(entries: &dyn Entries, row: usize, out: &mut [f64]) {
    for columns in blocks(0..out.len(), TILE) {
        entries.fill(row..row + 1, columns.clone(), &mut out[columns]);
    }
}

/// The first values of a slice, row by row.
fn matrix(rows: usize, columns: usize, values: &[f64]) -> ArrayView2<'_, f64> {
    ArrayView2::from_shape((rows, columns), values).expect("the slice holds the matrix")
}

fn matrix_mut(rows: usize, columns: usize, values: &mut [f64]) -> ArrayViewMut2<'_, f64> {
    ArrayViewMut2::from_shape((rows, columns), values).expect("the slice holds the matrix")
}
