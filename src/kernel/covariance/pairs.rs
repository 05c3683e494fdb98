//! The pairs of points in one tile.

use std::cell::RefCell;
use std::ops::Range;

use crate::core::linalg::TILE;
use crate::core::parallel::blocks;
use crate::core::simd::{Lanes, Real, Simd};
use crate::input::Span;

/// Rows of `width` pairs each. A tile holds one number for each pair, row after row.
#[derive(Clone, Copy)]
pub(crate) struct Pairs<'a> {
    pub(in crate::kernel) a: Span<'a>,
    pub(in crate::kernel) b: Span<'a>,
    pub(in crate::kernel) runs: Option<&'a [[usize; 2]]>,
    pub(in crate::kernel) width: usize,
    pub(super) memo: Option<&'a Memo>,
    /// The column that says what each point reads, if tiles hold [jets](super::slopes).
    pub(super) readings: Option<usize>,
}

/// Each leaf's summed metric over one tile, by its first parameter. With many columns that is most of the work.
#[derive(Default)]
pub(crate) struct Memo(pub(super) RefCell<Vec<(usize, Vec<f64>)>>);

impl<'a> Pairs<'a> {
    /// Each point of `a`, one a row, with each point of `b`.
    pub(crate) fn grid(a: Span<'a>, b: Span<'a>) -> Self {
        Self { a, b, runs: None, width: b.len(), memo: None, readings: None }
    }

    /// One row for each `[i, j]` of `starts`, which pairs `a[i + k]` with `b[j + k]` for k below `width`.
    pub(crate) fn runs(a: Span<'a>, b: Span<'a>, starts: &'a [[usize; 2]], width: usize) -> Self {
        Self { a, b, runs: Some(starts), width, memo: None, readings: None }
    }

    /// Each point with itself.
    pub(crate) fn diagonal(x: Span<'a>) -> Self {
        Self::runs(x, x, &[[0, 0]], x.len())
    }

    /// Later work on these pairs with the same `memo` and kernel doesn't sum the metrics again.
    pub(crate) fn with_memo(self, memo: &'a Memo) -> Self {
        Self { memo: Some(memo), ..self }
    }

    pub(crate) fn len(self) -> usize {
        self.rows() * self.width
    }

    pub(super) fn rows(self) -> usize {
        self.runs.map_or(self.a.len(), <[_]>::len)
    }

    /// The places in `a` and in `b` of one pair.
    #[inline(always)]
    pub(in crate::kernel) fn places(self, row: usize, at: usize) -> [usize; 2] {
        self.runs.map_or([row, at], |starts| starts[row].map(|start| start + at))
    }

    /// The coordinates in `column` of the pairs of `row`, from the pair `at` on.
    #[inline(always)]
    pub(super) fn load<S: Simd, const N: usize>(
        &self,
        lanes: Lanes<S, N>,
        column: usize,
        row: usize,
        at: usize,
    ) -> [Lanes<S, N>; 2] {
        let (a, b) = (self.a.column(column), self.b.column(column));
        match self.runs {
            None => [lanes.splat(a[row]), lanes.load(&b[at..])],
            Some(starts) => [lanes.load(&a[starts[row][0] + at..]), lanes.load(&b[starts[row][1] + at..])],
        }
    }
}

/// Cuts a matrix into tiles that fit in the first-level cache and have long rows.
pub(crate) fn tiles(rows: Range<usize>, columns: Range<usize>) -> impl Iterator<Item = (Range<usize>, Range<usize>)> {
    let widest = (TILE / rows.len().clamp(1, 8)) / 32 * 32;
    let height = TILE / columns.len().clamp(1, widest);
    blocks(columns, widest)
        .flat_map(move |columns| blocks(rows.clone(), height).map(move |rows| (rows, columns.clone())))
}
