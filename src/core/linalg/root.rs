//! Square roots of matrices that may be singular.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use ndarray::{Array2, ArrayView2, ArrayViewMut2, Axis, s};

use super::factor::{Factor, used_part};
use super::panel::{Judge, Verdict, WIDTH};
use super::pivoting::Pivoted;
use super::product::shareable;
use super::{Entries, Failure, backend, fill_row, matrix, multiply_add, slices, zeros};
use crate::core::parallel;
use crate::core::simd::dot;

/// An R of n rows and `rank` columns with R Rᵀ = A to rounding, for a positive semi-definite A.
///
/// A row is spanned by others once its remaining variance is within its tolerance, which should be n·ε times the
/// variance from which its entries were computed. Pivoting always works, but at high rank it takes five times as long
/// as a plain factorisation, which is therefore tried first.
#[derive(Debug)]
pub(crate) struct Root(Form);

#[derive(Debug)]
enum Form {
    /// The factor has a column of zeros for each skipped row. The tails are those rows of R, right of the diagonal.
    Plain {
        factor: Factor,
        skipped: Vec<usize>,
        tails: Array2<f64>,
    },
    Pivoted(Pivoted),
}

impl Root {
    /// The fastest root, which may have more columns than it needs.
    pub(crate) fn new(entries: &impl Entries, tolerances: &[f64]) -> Result<Self, Failure> {
        let skips = AtomicUsize::new(0);
        Self::plain_or_pivoted(entries, tolerances, &|row, value| match value {
            _ if value > tolerances[row] => Verdict::Accept,
            _ if value >= -tolerances[row] && skips.fetch_add(1, Relaxed) < entries.size() / 8 => Verdict::Skip,
            _ => Verdict::Refuse,
        })
    }

    /// A root whose rank is that of the matrix.
    pub(crate) fn revealing(entries: &impl Entries, tolerances: &[f64]) -> Result<Self, Failure> {
        // Without pivoting, rounding can leave a pivot that should be zero far above its tolerance.
        Self::plain_or_pivoted(entries, tolerances, &|row, value| Verdict::accept_if(value > 1e8 * tolerances[row]))
    }

    /// Takes at most `max_rank` pivots, each time a row that is least, or nearly least, explained by the earlier ones.
    pub(crate) fn truncated(entries: &impl Entries, tolerances: &[f64], max_rank: usize) -> Result<Self, Failure> {
        Ok(Self(Form::Pivoted(Pivoted::new(entries, tolerances, max_rank)?)))
    }

    fn plain_or_pivoted(entries: &impl Entries, tolerances: &[f64], judge: &Judge) -> Result<Self, Failure> {
        match Self::plain(entries, tolerances, judge) {
            Err(Failure::Pivot { .. }) => Self::truncated(entries, tolerances, entries.size()),
            outcome => outcome,
        }
    }

    fn plain(entries: &dyn Entries, tolerances: &[f64], judge: &Judge) -> Result<Self, Failure> {
        let (size, mut factor, mut skipped) = (entries.size(), Factor::default(), Vec::new());
        // Leading blocks come first: a matrix of low rank fails in one of them, before much has been spent on it.
        for end in [64, 512, 4096].into_iter().filter(|end| 2 * end < size).chain([size]) {
            factor = factor.grow(entries, end, judge)?;
            skipped = factor.diagonal().enumerate().filter_map(|(row, pivot)| (pivot == 0.0).then_some(row)).collect();
            if skipped.len() > end / 4 {
                return Err(Failure::Pivot { row: skipped[0], value: 0.0 });
            }
        }
        // Solving for the skipped rows now is as if they had come last.
        let (mut tails, diagonal) = (zeros(skipped.len(), size)?, entries.diagonal());
        let blocks = skipped.chunks(WIDTH).zip(tails.axis_chunks_iter_mut(Axis(0), WIDTH));
        let outcomes = parallel::map(skipped.len() * size * size, blocks, |(rows, mut tails)| {
            rows.iter().zip(slices(tails.view_mut())).for_each(|(&row, tail)| fill_row(entries, row, tail));
            factor.forward_many(tails.view_mut().reversed_axes());
            rows.iter().zip(slices(tails)).try_for_each(|(&row, tail)| {
                let value = diagonal[row] - dot(tail, tail);
                tail[..row].fill(0.0);
                if value.abs() <= tolerances[row] { Ok(()) } else { Err(Failure::Pivot { row, value }) }
            })
        });
        outcomes.into_iter().collect::<Result<(), _>>()?;
        Ok(Self(Form::Plain { factor, skipped, tails }))
    }

    pub(crate) fn rank(&self) -> usize {
        match &self.0 {
            Form::Plain { factor, .. } => factor.size(),
            Form::Pivoted(pivoted) => pivoted.pivots.len(),
        }
    }

    /// The rows that span the others, in the order in which they were chosen.
    pub(crate) fn pivots(&self) -> Vec<usize> {
        match &self.0 {
            Form::Plain { factor, .. } => (0..factor.size()).collect(),
            Form::Pivoted(pivoted) => pivoted.pivots.clone(),
        }
    }

    /// out += normals·Rᵀ
    pub(crate) fn apply(&self, normals: ArrayView2<f64>, mut out: ArrayViewMut2<f64>) {
        match &self.0 {
            Form::Plain { factor, skipped, tails } => {
                let flops = shareable(out.nrows().max(16) * factor.size().pow(2));
                let strips = factor.strips().rev().zip(out.axis_chunks_iter_mut(Axis(1), WIDTH).rev());
                parallel::map(flops, strips, |((rows, strip), out)| {
                    backend::multiply_add(out, 1.0, normals.slice(s![.., ..rows.end]), used_part(&rows, strip));
                });
                let mut added = Array2::zeros((out.nrows(), skipped.len()));
                multiply_add(added.view_mut(), 1.0, normals, tails.t());
                skipped
                    .iter()
                    .zip(added.columns())
                    .for_each(|(&row, added)| out.column_mut(row).scaled_add(1.0, &added));
            }
            Form::Pivoted(Pivoted { columns, pivots }) => {
                let transposed = matrix(pivots.len(), out.ncols(), columns);
                multiply_add(out, 1.0, normals, transposed);
            }
        }
    }
}
