//! Square roots of matrices that may be singular, by Cholesky factorisation with pivoting.

use ndarray::{Array2, ArrayView2, ArrayViewMut2, Axis, s};

use super::factor::{Factor, used_part};
use super::memory::within_limit;
use super::panel::WIDTH;
use super::product::shareable;
use super::{Entries, Failure, backend, fill_row, matrix, multiply_add};
use crate::core::parallel::{self, blocks};
use crate::core::simd::with_simd;

/// A pivot may have this share of the best one's score. Allowing for that lets pivots be computed in batches.
const NEARLY_BEST: f64 = 0.5;
/// Rounding cannot take a remaining variance further below zero than this share of the variance.
const CLEARLY_NEGATIVE: f64 = 1e-7;

/// An R of n rows and `rank` columns with R Rᵀ = A to rounding, for a positive semi-definite A.
#[derive(Debug)]
pub(crate) struct Root(Form);

#[derive(Debug)]
enum Form {
    Triangular(Factor),
    /// The columns of R, one after another.
    Pivoted {
        columns: Vec<f64>,
        pivots: Vec<usize>,
    },
}

impl Root {
    /// Row i is finished once its remaining variance is at most `tolerances[i]`, which should be n·ε times the
    /// variance from which its entries were computed.
    pub(crate) fn new(entries: &impl Entries, tolerances: &[f64]) -> Result<Self, Failure> {
        let mut pivoting = Pivoting::new(entries, tolerances)?;
        // A rank that is not low is most often full, and then the plain factorisation has a third of the work.
        pivoting.advance_to(entries.size() / 32)?;
        if pivoting.best_score > 1.0
            && let Ok(factor) = Factor::default().grow(entries, &|row| tolerances[row])
        {
            return Ok(Self(Form::Triangular(factor)));
        }
        pivoting.finish(entries.size())
    }

    /// As [`Self::new`], but always with greedy pivots, and at most `max_rank` of them.
    pub(crate) fn truncated(entries: &impl Entries, tolerances: &[f64], max_rank: usize) -> Result<Self, Failure> {
        Pivoting::new(entries, tolerances)?.finish(max_rank)
    }

    pub(crate) fn rank(&self) -> usize {
        match &self.0 {
            Form::Triangular(factor) => factor.size(),
            Form::Pivoted { pivots, .. } => pivots.len(),
        }
    }

    /// The rows that span the others, in the order in which they were chosen.
    pub(crate) fn pivots(&self) -> Vec<usize> {
        match &self.0 {
            Form::Triangular(factor) => (0..factor.size()).collect(),
            Form::Pivoted { pivots, .. } => pivots.clone(),
        }
    }

    /// out += normals·Rᵀ
    pub(crate) fn apply(&self, normals: ArrayView2<f64>, mut out: ArrayViewMut2<f64>) {
        match &self.0 {
            Form::Triangular(factor) => {
                let flops = shareable(out.nrows().max(16) * factor.size().pow(2));
                let strips = factor.strips().rev().zip(out.axis_chunks_iter_mut(Axis(1), WIDTH).rev());
                parallel::map(flops, strips, |((rows, strip), out)| {
                    backend::multiply_add(out, 1.0, normals.slice(s![.., ..rows.end]), used_part(&rows, strip));
                });
            }
            Form::Pivoted { columns, pivots } => {
                let transposed = matrix(pivots.len(), out.ncols(), columns);
                multiply_add(out, 1.0, normals, transposed);
            }
        }
    }
}

/// A pivoted factorisation under way. It reads only the rows of the matrix that it considers as pivots.
struct Pivoting<'a> {
    entries: &'a dyn Entries,
    tolerances: Vec<f64>,
    columns: Vec<f64>,
    pivots: Vec<usize>,
    /// The remaining variance of each row over its tolerance, so that rows of any scale compete on equal terms.
    scores: Vec<f64>,
    best_score: f64,
}

impl<'a> Pivoting<'a> {
    fn new(entries: &'a dyn Entries, tolerances: &[f64]) -> Result<Self, Failure> {
        let (diagonal, rounding) = (entries.diagonal(), entries.size() as f64 * f64::EPSILON);
        let at_least_rounding =
            |(tolerance, variance): (&f64, &f64)| tolerance.max(rounding * variance).max(f64::MIN_POSITIVE);
        let tolerances: Vec<_> = tolerances.iter().zip(&*diagonal).map(at_least_rounding).collect();
        let scores = diagonal.iter().zip(&tolerances).map(|(variance, tolerance)| variance / tolerance).collect();
        let mut pivoting =
            Self { entries, tolerances, columns: Vec::new(), pivots: Vec::new(), scores, best_score: 0.0 };
        pivoting.review_scores()?;
        Ok(pivoting)
    }

    fn finish(mut self, max_rank: usize) -> Result<Root, Failure> {
        self.advance_to(max_rank)?;
        Ok(Root(Form::Pivoted { columns: self.columns, pivots: self.pivots }))
    }

    fn advance_to(&mut self, max_rank: usize) -> Result<(), Failure> {
        let size = self.scores.len();
        while self.pivots.len() < max_rank && self.best_score > 1.0 {
            // The best row of each stretch is a candidate. Neighbours would make each other redundant.
            let start = self.pivots.len();
            let stretches = blocks(0..size, size.div_ceil((start / 8).clamp(1, WIDTH)));
            let candidates: Vec<_> = stretches.filter_map(|rows| self.best_of(rows)).collect();
            let mut residuals = self.residual_rows(&candidates)?;
            while self.pivots.len() < max_rank
                && let Some(pivot) = self.best_of(candidates.iter().copied())
            {
                let residual = residuals.row_mut(candidates.partition_point(|&row| row < pivot));
                let mut residual = residual.insert_axis(Axis(0));
                self.subtract_columns(start, &[pivot], residual.view_mut());
                self.push(pivot, residual.as_slice().unwrap_or_default())?;
            }
        }
        Ok(())
    }

    /// The first of these rows with their highest score, if that is good enough for a pivot.
    fn best_of(&self, rows: impl Iterator<Item = usize>) -> Option<usize> {
        let (mut best, mut score) = (None, (NEARLY_BEST * self.best_score).max(1.0));
        for row in rows {
            if self.scores[row] > score {
                (best, score) = (Some(row), self.scores[row]);
            }
        }
        best
    }

    /// These rows of A − R Rᵀ.
    fn residual_rows(&self, rows: &[usize]) -> Result<Array2<f64>, Failure> {
        let mut residuals = super::zeros(rows.len(), self.scores.len())?;
        let flops = residuals.len() * self.entries.flops_per_entry();
        let tasks = rows.iter().zip(residuals.rows_mut().into_iter().filter_map(|row| row.into_slice()));
        parallel::map(flops, tasks, |(&row, out)| fill_row(self.entries, row, out));
        self.subtract_columns(0, rows, residuals.view_mut());
        Ok(residuals)
    }

    /// Takes what the columns from `start` on explain out of these rows.
    fn subtract_columns(&self, start: usize, rows: &[usize], residuals: ArrayViewMut2<f64>) {
        let size = self.scores.len();
        let columns = matrix(self.pivots.len() - start, size, &self.columns[start * size..]);
        let weights = Array2::from_shape_fn((rows.len(), columns.nrows()), |(i, k)| columns[[k, rows[i]]]);
        multiply_add(residuals, -1.0, weights.view(), columns);
    }

    fn push(&mut self, pivot: usize, residual: &[f64]) -> Result<(), Failure> {
        let (size, start) = (residual.len(), self.columns.len());
        within_limit(self.pivots.len() + 1, size, |_| self.columns.try_reserve(size).ok())?;
        self.columns.extend_from_slice(residual);
        let reciprocal = (self.scores[pivot] * self.tolerances[pivot]).sqrt().recip();
        let rows = self.columns[start..].iter_mut().zip(&mut self.scores).zip(&self.tolerances);
        with_simd!(|_simd| for ((entry, score), tolerance) in rows {
            let explained = (*entry * reciprocal).powi(2) / tolerance;
            // Entries far below rounding are dropped before they decay into subnormal numbers.
            *entry = if explained < 1e-100 { 0.0 } else { *entry * reciprocal };
            *score -= explained;
        });
        self.scores[pivot] = self.scores[pivot].clamp(f64::MIN, 0.0);
        self.pivots.push(pivot);
        self.review_scores()
    }

    fn review_scores(&mut self) -> Result<(), Failure> {
        let lowest = -CLEARLY_NEGATIVE / (self.scores.len() as f64 * f64::EPSILON);
        // Scores that are not negative are ordered as their bits are, and a maximum of integers vectorises.
        let rank = |score: f64| if score >= lowest { score.to_bits() as i64 } else { i64::MAX };
        let highest = with_simd!(|_simd| self.scores.iter().fold(0, |highest, &score| rank(score).max(highest)));
        self.best_score = f64::from_bits(highest as u64);
        match self.best_score.is_nan().then(|| self.scores.iter().position(|&score| rank(score) == highest)).flatten() {
            Some(row) => Err(Failure::Pivot { row, value: self.scores[row] * self.tolerances[row] }),
            None => Ok(()),
        }
    }
}
