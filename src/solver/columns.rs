//! Tall matrices, such as the targets, as lists of columns.

use std::sync::Arc;

use ndarray::{Array2, ArrayView1, ArrayView2, ArrayViewMut2, Axis};

use crate::core::linalg::collected;
use crate::core::segments::Segment;
use crate::core::vectors::{add_scaled, dot};

/// The columns of T.
pub(super) type Targets = Arc<Vec<Vec<f64>>>;

/// The inner product of each two columns.
pub(crate) fn gram(columns: &[Vec<f64>]) -> Array2<f64> {
    symmetric(columns.len(), |i, j| dot(&columns[i], &columns[j]))
}

/// The symmetric matrix with these entries in its lower triangle.
pub(super) fn symmetric(size: usize, entry: impl Fn(usize, usize) -> f64) -> Array2<f64> {
    let lower = Array2::from_shape_fn((size, size), |(i, j)| if j <= i { entry(i, j) } else { 0.0 });
    Array2::from_shape_fn((size, size), |(i, j)| lower[[i.max(j), i.min(j)]])
}

/// The product of the columns and `mixing`.
pub(super) fn combine(columns: &[Vec<f64>], mixing: ArrayView2<f64>) -> Vec<Vec<f64>> {
    let combination = |factors: ArrayView1<f64>| {
        let mut terms = factors.iter().zip(columns).filter(|(factor, _)| **factor != 0.0);
        let (first, column) = terms.next().unwrap_or((&0.0, &columns[0]));
        let mut sum = collected(column.iter().map(|value| first * value));
        terms.for_each(|(factor, column)| add_scaled(&mut sum, *factor, column));
        sum
    };
    mixing.columns().into_iter().map(combination).collect()
}

impl Segment for Vec<Vec<f64>> {
    fn rows(&self) -> usize {
        self[0].len()
    }

    fn join(&self, later: &Self) -> Self {
        Arc::unwrap_or_clone(join(self, later))
    }
}

/// The rows of `earlier`, followed by those of `later`.
pub(super) fn join(earlier: &[Vec<f64>], later: &[Vec<f64>]) -> Targets {
    Arc::new(earlier.iter().zip(later).map(|(earlier, later)| [&earlier[..], later].concat()).collect())
}

/// Cuts the columns into blocks of `size` rows. Each item has a piece of every column.
pub(super) fn blocks_of(columns: &mut [impl AsMut<[f64]>], size: usize) -> impl Iterator<Item = Vec<&mut [f64]>> {
    side_by_side(columns.iter_mut().map(|column| column.as_mut().chunks_mut(size)).collect())
}

/// As [`blocks_of`], for matrices.
pub(super) fn row_blocks_of<'a>(
    matrices: &'a mut [ArrayViewMut2<f64>],
    size: usize,
) -> impl Iterator<Item = Vec<ArrayViewMut2<'a, f64>>> {
    side_by_side(matrices.iter_mut().map(|matrix| matrix.axis_chunks_iter_mut(Axis(0), size)).collect())
}

fn side_by_side<I: Iterator>(mut iterators: Vec<I>) -> impl Iterator<Item = Vec<I::Item>> {
    std::iter::from_fn(move || iterators.iter_mut().map(Iterator::next).collect())
}
