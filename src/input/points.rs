//! Points stored column by column, so that one SIMD load reads the same coordinate of several.

use std::ops::Range;

use ndarray::{Array2, ArrayView2, Axis, concatenate};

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
        Self::new(concatenate(Axis(0), &[self.view(), later.view()]).expect("the widths were checked").view())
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
