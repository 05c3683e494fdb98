//! Dense linear algebra on symmetric matrices whose entries are computed on demand.

mod array;
mod backend;
mod batch;
mod factor;
mod inverse;
mod memory;
mod panel;
mod pivoting;
mod product;
mod registers;
mod root;
mod solve;
#[cfg(test)]
mod tests;

use std::borrow::Cow;
use std::ops::Range;

pub(crate) use array::{copy_transposed, mirror_lower, to_array};
pub(crate) use backend::multiply_add as multiply_add_here;
pub(crate) use batch::{Across, Batch, LANES};
pub(crate) use factor::Factor;
pub(crate) use memory::{MEMORY_LIMIT, OutOfMemory, collected, ensure_available, zeros};
use ndarray::{ArrayView2, ArrayViewMut2, s};
pub(crate) use product::{add_gram, add_lower_gram_here, multiply_add};
pub(crate) use root::{Root, rounding_tolerances};

use super::parallel::blocks;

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
