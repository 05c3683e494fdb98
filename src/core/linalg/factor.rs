//! How a Cholesky factor is stored: in strips, as [`panel`](super::panel) describes them.

use std::ops::Range;
use std::sync::Arc;

use ndarray::{Array2, ArrayView2, s};

use super::array::matrix;
use super::memory::{OutOfMemory, zeros};
use super::rows::{Row, Rows, WIDTH};
use crate::core::parallel::blocks;

/// The lower triangular L with L Lᵀ = A. Clones and extensions share its strips.
#[derive(Clone, Debug, Default)]
pub(crate) struct Factor {
    /// Each strip is a part of an allocation.
    strips: Vec<(Arc<Rows>, Range<usize>)>,
    pub(super) size: usize,
    pub(super) negligible: f64,
}

impl Factor {
    pub(crate) fn size(&self) -> usize {
        self.size
    }

    pub(crate) fn diagonal(&self) -> impl Iterator<Item = f64> {
        self.strips().flat_map(|(rows, strip)| rows.map(|i| strip[i][i % WIDTH]))
    }

    /// The logarithm of the determinant of LLᵀ.
    pub(crate) fn log_determinant(&self) -> f64 {
        2.0 * self.diagonal().map(f64::ln).sum::<f64>()
    }

    pub(crate) fn lower(&self) -> Result<Array2<f64>, OutOfMemory> {
        let mut lower = zeros(self.size, self.size)?;
        for (rows, strip) in self.strips() {
            lower.slice_mut(s![rows.clone(), ..rows.end]).assign(&used_part(&rows, strip).t());
        }
        Ok(lower)
    }

    /// Each strip, with the rows of L that it holds.
    pub(super) fn strips(&self) -> impl DoubleEndedIterator<Item = (Range<usize>, &[Row])> {
        blocks(0..self.size, WIDTH).map(|rows| (rows.clone(), self.strip(rows.start / WIDTH)))
    }

    pub(super) fn strip(&self, index: usize) -> &[Row] {
        let (allocation, part) = &self.strips[index];
        &allocation[part.clone()]
    }

    /// The factor of so many leading rows, which fill whole strips or are all.
    pub(super) fn leading(&self, size: usize) -> Self {
        Self { strips: self.strips[..size.div_ceil(WIDTH)].to_vec(), size, negligible: self.negligible }
    }

    /// The rows of each strip that follows the full ones, in a factor of this size.
    pub(super) fn new_strips(&self, size: usize) -> impl Iterator<Item = Range<usize>> + use<> {
        blocks(self.size / WIDTH * WIDTH..size, WIDTH)
    }

    /// The full strips of `self`, followed by those in `allocation`.
    pub(super) fn with_strips(&self, allocation: Rows, size: usize, negligible: f64) -> Self {
        let (allocation, mut end) = (Arc::new(allocation), 0);
        let added = self.new_strips(size).map(strip_length).map(|length| {
            end += length;
            (allocation.clone(), end - length..end)
        });
        Self { strips: self.strips[..self.size / WIDTH].iter().cloned().chain(added).collect(), size, negligible }
    }
}

pub(super) fn strip_length(rows: Range<usize>) -> usize {
    rows.start + WIDTH + 1
}

/// The transpose of these rows of L, up to their diagonal.
pub(super) fn used_part<'a>(rows: &Range<usize>, strip: &'a [Row]) -> ArrayView2<'a, f64> {
    matrix(rows.end, WIDTH, strip.as_flattened()).slice_move(s![.., ..rows.len()])
}
