//! Square roots of matrices that may be singular.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use ndarray::{Array2, ArrayView2, ArrayViewMut2, Axis, s};
use rand::rngs::Xoshiro256PlusPlus;
use rand::{Rng, RngExt, SeedableRng};
use rand_distr::StandardNormal;

use super::array::matrix;
use super::cholesky::{Judge, Verdict};
use super::entries::{Entries, Failure, fill_row};
use super::factor::{Factor, used_part};
use super::memory::zeros;
use super::pivoting::Pivoted;
use super::product::{add_gram, multiply_add, multiply_add_here};
use super::rows::WIDTH;
use crate::core::parallel;
use crate::core::vectors::rows_of_mut;

/// An R of n rows and `rank` columns with R Rᵀ = A to rounding, for a positive semi-definite A. Where
/// errors have left A indefinite, it is the root of a matrix nearby with the same diagonal, and has a `defect`.
///
/// A row is spanned by others once its remaining variance is within its entry of [`rounding_tolerances`]. Pivoting
/// always works, but at high rank it takes five times as long as a plain factorisation, which is therefore tried first.
#[derive(Debug)]
pub(crate) struct Root(Form);

#[derive(Debug)]
enum Form {
    /// The factor has a column of zeros for each skipped row. The corrections complete those rows of R.
    Plain {
        factor: Factor,
        skipped: Vec<usize>,
        corrections: Array2<f64>,
    },
    Pivoted(Pivoted),
}

impl Root {
    /// The fastest root, which may have more columns than it needs.
    pub(crate) fn new(entries: &dyn Entries, tolerances: &[f64]) -> Result<Self, Failure> {
        let skips = AtomicUsize::new(0);
        Self::plain_or_pivoted(entries, tolerances, &|row, value| match value {
            _ if value > tolerances[row] => Verdict::Accept,
            _ if value >= -tolerances[row] && skips.fetch_add(1, Relaxed) < entries.size() / 8 => Verdict::Skip,
            _ => Verdict::Refuse,
        })
    }

    /// A root whose rank is that of the matrix.
    pub(crate) fn revealing(entries: &dyn Entries, tolerances: &[f64]) -> Result<Self, Failure> {
        // Without pivoting, rounding can leave a pivot that should be zero far above its tolerance.
        Self::plain_or_pivoted(entries, tolerances, &|row, value| Verdict::accept_if(value > 1e8 * tolerances[row]))
    }

    /// Takes at most `max_rank` pivots, each time a row that is least, or nearly least, explained by the earlier ones.
    pub(crate) fn truncated(entries: &dyn Entries, tolerances: &[f64], max_rank: usize) -> Result<Self, Failure> {
        Ok(Self(Form::Pivoted(Pivoted::new(entries, tolerances, max_rank)?)))
    }

    fn plain_or_pivoted(entries: &dyn Entries, tolerances: &[f64], judge: &Judge) -> Result<Self, Failure> {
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
        let corrections = corrections(entries, tolerances, &factor, &skipped)?;
        Ok(Self(Form::Plain { factor, skipped, corrections }))
    }

    /// Why the matrix is clearly indefinite, if it is.
    pub(crate) fn defect(&self) -> Option<Failure> {
        let Form::Pivoted(pivoted) = &self.0 else { return None };
        pivoted.defect.map(|(row, value)| Failure::Pivot { row, value })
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

    /// Adds to each row a normal draw with zero mean and the covariance A.
    pub(crate) fn add_draws(&self, mut draws: ArrayViewMut2<f64>, rng: &mut dyn Rng) {
        if self.rank() > 0 {
            // A dynamic call for each number would take longer than the product.
            let rng = &mut Xoshiro256PlusPlus::from_rng(rng);
            for block in draws.axis_chunks_iter_mut(Axis(0), ((1 << 20) / self.rank()).max(256)) {
                let normals = Array2::from_shape_simple_fn((block.nrows(), self.rank()), || rng.sample(StandardNormal));
                self.apply(normals.view(), block);
            }
        }
    }

    /// out += normals·Rᵀ
    pub(crate) fn apply(&self, normals: ArrayView2<f64>, mut out: ArrayViewMut2<f64>) {
        match &self.0 {
            Form::Plain { factor, skipped, corrections } => {
                let flops = parallel::flops([out.nrows().max(16), factor.size(), factor.size()]);
                let strips = factor.strips().rev().zip(out.axis_chunks_iter_mut(Axis(1), WIDTH).rev());
                parallel::map(flops, strips, |((rows, strip), out)| {
                    multiply_add_here(out, 1.0, normals.slice(s![.., ..rows.end]), used_part(&rows, strip));
                });
                let mut added = Array2::zeros((out.nrows(), skipped.len()));
                multiply_add(added.view_mut(), 1.0, normals, corrections.t());
                for (&row, added) in skipped.iter().zip(added.columns()) {
                    out.column_mut(row).scaled_add(1.0, &added);
                }
            }
            Form::Pivoted(Pivoted { columns, pivots, .. }) => {
                let transposed = matrix(pivots.len(), out.ncols(), columns);
                multiply_add(out, 1.0, normals, transposed);
            }
        }
    }
}

/// For each row, the variance below which only rounding remains, given its variance before any conditioning.
pub(crate) fn rounding_tolerances(variances: &[f64]) -> Vec<f64> {
    variances.iter().map(|variance| variances.len().max(8) as f64 * f64::EPSILON * variance).collect()
}

/// Solves for the skipped rows as if they had come last. Nothing of them may then remain unexplained.
fn corrections(
    entries: &dyn Entries,
    tolerances: &[f64],
    factor: &Factor,
    skipped: &[usize],
) -> Result<Array2<f64>, Failure> {
    let mut corrections = zeros(skipped.len(), factor.size())?;
    let flops = parallel::flops([corrections.len(), entries.flops_per_entry()]);
    parallel::map(flops, skipped.iter().zip(rows_of_mut(corrections.view_mut())), |(&row, solved)| {
        fill_row(entries, row, solved)
    });
    let mut remainder = Array2::from_shape_fn((skipped.len(), skipped.len()), |(i, j)| corrections[[i, skipped[j]]]);
    let flops = parallel::flops([corrections.len(), factor.size()]);
    let blocks = corrections.axis_chunks_iter_mut(Axis(0), WIDTH);
    parallel::map(flops, blocks, |block| factor.forward_many(block.reversed_axes()));
    add_gram(remainder.view_mut(), -1.0, corrections.t());
    for ((i, j), &value) in remainder.indexed_iter() {
        if value.is_nan() || value.abs() > tolerances[skipped[i]].sqrt() * tolerances[skipped[j]].sqrt() {
            return Err(Failure::Pivot { row: skipped[i], value });
        }
    }
    // The factor has the start of each row too, but rounded differently, and the rest fits only this start.
    for (&row, solved) in skipped.iter().zip(rows_of_mut(corrections.view_mut())) {
        solved[..row].iter_mut().zip(factor.strip(row / WIDTH)).for_each(|(entry, held)| *entry -= held[row % WIDTH]);
    }
    Ok(corrections)
}
