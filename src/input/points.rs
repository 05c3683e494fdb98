//! Points stored column by column, so that one SIMD load reads the same coordinate of several.

use std::ops::Range;

use ndarray::{Array2, ArrayView2, Axis};

use super::copied;

/// Owned points.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Points {
    /// One row for each column of the points, in standard layout.
    columns: Array2<f64>,
}

impl Points {
    /// Copies the rows of `x`.
    pub(crate) fn new(x: ArrayView2<f64>) -> Self {
        let columns = Array2::from_shape_vec((x.ncols(), x.nrows()), copied(x.t())).expect("one value for each entry");
        Self { columns }
    }

    pub(crate) fn len(&self) -> usize {
        self.columns.ncols()
    }

    pub(crate) fn width(&self) -> usize {
        self.columns.nrows()
    }

    /// The points as rows.
    pub(crate) fn view(&self) -> ArrayView2<'_, f64> {
        self.columns.t()
    }

    pub(crate) fn all(&self) -> Span<'_> {
        Span::new(self.columns.as_slice().expect("the layout is standard"), self.len())
    }

    pub(crate) fn span(&self, rows: Range<usize>) -> Span<'_> {
        self.all().span(rows)
    }

    pub(crate) fn column(&self, column: usize) -> &[f64] {
        self.all().column(column)
    }

    pub(crate) fn select(&self, rows: &[usize]) -> Self {
        Self { columns: Array2::from_shape_fn((self.width(), rows.len()), |(j, i)| self.columns[[j, rows[i]]]) }
    }

    /// These points followed by `later`.
    pub(crate) fn join(&self, later: &Self) -> Self {
        let mut columns = Array2::zeros((self.width(), self.len() + later.len()));
        let (mut first, mut second) = columns.view_mut().split_at(Axis(1), self.len());
        first.assign(&self.columns);
        second.assign(&later.columns);
        Self { columns }
    }

    /// The distinct points in sorted order, and the index among them of each row.
    pub(crate) fn distinct(&self) -> (Self, Vec<u32>) {
        let point = |row: usize| (0..self.width()).map(move |column| self.column(column)[row]);
        let mut sorted: Vec<(f64, usize)> = self.column(0).iter().map(|first| first + 0.0).zip(0..).collect();
        let by_the_rest = |a: usize, b: usize| point(a).partial_cmp(point(b)).unwrap_or(std::cmp::Ordering::Equal);
        sorted.sort_unstable_by(|a, b| a.0.total_cmp(&b.0).then_with(|| by_the_rest(a.1, b.1)));
        let (mut firsts, mut index_of_row) = (Vec::new(), vec![0; self.len()]);
        for equal in sorted.chunk_by(|a, b| a.0 == b.0 && by_the_rest(a.1, b.1).is_eq()) {
            equal.iter().for_each(|(_, row)| index_of_row[*row] = firsts.len() as u32);
            firsts.push(equal[0].1);
        }
        (self.select(&firsts), index_of_row)
    }
}

/// Borrowed, consecutive points.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Span<'a> {
    values: &'a [f64],
    stride: usize,
    len: usize,
}

impl<'a> Span<'a> {
    /// `values` holds columns of `len` coordinates, one after another.
    pub(crate) fn new(values: &'a [f64], len: usize) -> Self {
        Self { values, stride: len, len }
    }

    pub(crate) fn len(self) -> usize {
        self.len
    }

    pub(crate) fn span(self, rows: Range<usize>) -> Self {
        Self { values: &self.values[rows.start..], len: rows.len(), ..self }
    }

    #[inline(always)]
    pub(crate) fn column(self, column: usize) -> &'a [f64] {
        &self.values[column * self.stride..][..self.len]
    }
}
