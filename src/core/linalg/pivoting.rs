//! Cholesky factorisation with pivoting, in O(n·rank²) time and O(n·rank) memory.

use ndarray::{Array2, s};

use super::array::{matrix, matrix_mut};
use super::entries::{Entries, Failure, fill_row};
use super::memory::{within_limit, zeroed};
use super::product::multiply_add;
use crate::core::parallel::{self, blocks};
use crate::core::simd::with_simd;

/// A pivot may have this share of the best one's score. Allowing for that lets pivots be computed in batches.
const NEARLY_BEST: f64 = 0.5;
/// The most candidates in a batch.
const BATCH: usize = 48;
/// A row is explained by at most this many tolerances more than its variance. Only a pivot that is mostly rounding error
/// explains more, and by far more.
const EXCESS: f64 = 100.0;
/// A remaining variance further below zero than this share of the variance makes the matrix indefinite.
const CLEARLY_NEGATIVE: f64 = 1e-7;

#[derive(Debug)]
pub(super) struct Pivoted {
    /// The columns of the root, one after another.
    pub(super) columns: Vec<f64>,
    pub(super) pivots: Vec<usize>,
    /// The first row that was left with a clearly negative variance, and that variance.
    pub(super) defect: Option<(usize, f64)>,
}

impl Pivoted {
    pub(super) fn new(entries: &dyn Entries, tolerances: &[f64], max_rank: usize) -> Result<Self, Failure> {
        let (size, diagonal) = (entries.size(), entries.diagonal());
        let at_least_rounding = |i: usize| tolerances[i].max(size as f64 * f64::EPSILON * diagonal[i]);
        let tolerances: Vec<_> = (0..size).map(|i| at_least_rounding(i).max(f64::MIN_POSITIVE)).collect();
        let (rows, scores) = (0..size).map(|i| (i, diagonal[i] / tolerances[i])).unzip();
        let mut state = Pivoting {
            entries,
            rows,
            swaps: vec![],
            columns: vec![],
            tolerances,
            scores,
            best_score: 0.0,
            defect: None,
        };
        state.review_scores()?;
        while state.swaps.len() < max_rank && state.best_score > 1.0 {
            state.add_batch(max_rank - state.swaps.len())?;
        }
        for column in state.columns.chunks_mut(size.max(1)) {
            state.swaps.iter().enumerate().rev().for_each(|(place, &other)| column.swap(place, other));
        }
        Ok(Self { columns: state.columns, pivots: state.rows[..state.swaps.len()].to_vec(), defect: state.defect })
    }
}

/// A pivoted factorisation under way. It reads only the rows of the matrix that it considers as pivots.
///
/// Rows go by their *place*. Pivots are swapped into the first places, where later columns are zero and cost nothing.
struct Pivoting<'a> {
    entries: &'a dyn Entries,
    /// The row in each place.
    rows: Vec<usize>,
    /// The place that each of the first ones was swapped with.
    swaps: Vec<usize>,
    columns: Vec<f64>,
    tolerances: Vec<f64>,
    /// The remaining variance over the tolerance, so that rows of any scale compete on equal terms.
    scores: Vec<f64>,
    best_score: f64,
    defect: Option<(usize, f64)>,
}

impl Pivoting<'_> {
    /// Adds between one and `most` pivots.
    fn add_batch(&mut self, most: usize) -> Result<(), Failure> {
        // The best row of each stretch is a candidate. Neighbours would make each other redundant.
        let (size, rank) = (self.rows.len(), self.swaps.len());
        let stretches = blocks(rank..size, (size - rank).div_ceil((rank / 8).clamp(1, BATCH)));
        let candidates: Vec<_> = stretches.filter_map(|places| self.best_of(places)).collect();
        let (mut residuals, mut pivots) = (self.residuals(&candidates)?, Vec::new());
        while pivots.len() < most
            && let Some(pivot) = self.best_of(candidates.iter().copied())
        {
            let index = candidates.partition_point(|&place| place < pivot);
            let residual = &mut residuals[index * size..][..size];
            self.subtract_columns(rank, &[pivot], residual);
            self.push(pivot, &residual[rank..])?;
            pivots.push(pivot);
        }
        self.move_to_front(&pivots);
        Ok(())
    }

    /// The first of these places with their highest score, if that is good enough for a pivot.
    fn best_of(&self, places: impl Iterator<Item = usize>) -> Option<usize> {
        let (mut best, mut score) = (None, (NEARLY_BEST * self.best_score).max(1.0));
        for place in places {
            if self.scores[place] > score {
                (best, score) = (Some(place), self.scores[place]);
            }
        }
        best
    }

    /// The rows of A − R Rᵀ in these places, one after another.
    fn residuals(&self, places: &[usize]) -> Result<Vec<f64>, Failure> {
        let mut residuals = within_limit(places.len(), self.rows.len(), zeroed)?;
        let flops = parallel::flops([residuals.len(), self.entries.flops_per_entry()]);
        parallel::map(flops, places.iter().zip(residuals.chunks_mut(self.rows.len())), |(&place, residual)| {
            fill_row(self.entries, self.rows[place], residual);
            swap_all(residual, &self.swaps, 0);
        });
        self.subtract_columns(0, places, &mut residuals);
        Ok(residuals)
    }

    /// Takes what the columns from `start` on explain out of the rows in these places.
    fn subtract_columns(&self, start: usize, places: &[usize], residuals: &mut [f64]) {
        let (size, open) = (self.rows.len(), s![.., self.swaps.len()..]);
        let columns = matrix(self.columns.len() / size - start, size, &self.columns[start * size..]);
        let weights = Array2::from_shape_fn((columns.nrows(), places.len()), |(k, i)| columns[[k, places[i]]]);
        let residuals = matrix_mut(places.len(), size, residuals).slice_move(open);
        multiply_add(residuals, -1.0, weights.t(), columns.slice(open));
    }

    /// Adds the column of a pivot, from its residual in the places that are still open.
    fn push(&mut self, pivot: usize, residual: &[f64]) -> Result<(), Failure> {
        let (size, start, open) = (self.rows.len(), self.columns.len(), self.swaps.len());
        if self.columns.capacity() < start + size {
            // Room for a quarter more columns at a time.
            let reserve = |length| self.columns.try_reserve_exact(length - start).ok();
            within_limit(start / size * 5 / 4 + 64, size, reserve)?;
        }
        self.columns.resize(start + open, 0.0);
        self.columns.extend_from_slice(residual);
        let reciprocal = (self.scores[pivot] * self.tolerances[pivot]).sqrt().recip();
        let rows = self.columns[start + open..].iter_mut().zip(&mut self.scores[open..]).zip(&self.tolerances[open..]);
        with_simd!(|_simd| for ((entry, score), tolerance) in rows {
            let explained = (*entry * reciprocal).powi(2) / tolerance;
            // Entries far below rounding are dropped before they decay into subnormal numbers.
            *entry = if explained < 1e-100 { 0.0 } else { *entry * reciprocal };
            *score -= explained;
        });
        self.scores[pivot] = self.scores[pivot].clamp(f64::MIN, 0.0);
        self.review_scores()
    }

    fn move_to_front(&mut self, pivots: &[usize]) {
        let start = self.swaps.len();
        for mut place in pivots.iter().copied() {
            // An earlier pivot may have taken its place.
            while let Some(&moved) = self.swaps.get(place) {
                place = moved;
            }
            self.swaps.push(place);
        }
        swap_all(&mut self.rows, &self.swaps, start);
        for values in self.columns.chunks_mut(self.rows.len()).chain([&mut self.scores[..], &mut self.tolerances]) {
            swap_all(values, &self.swaps, start);
        }
    }

    fn review_scores(&mut self) -> Result<(), Failure> {
        let (open, size) = (self.swaps.len(), self.rows.len());
        // Scores that are not negative are ordered as their bits are, and a maximum of integers vectorises.
        let order = |score: f64| if score >= -EXCESS { score.to_bits() as i64 } else { i64::MAX };
        let highest = with_simd!(|_simd| self.scores[open..].iter().fold(0, |highest, &x| order(x).max(highest)));
        self.best_score = f64::from_bits(highest as u64);
        if highest < i64::MAX {
            return Ok(());
        }
        // No covariance can exceed what the variances allow, so the last column is cut back to that.
        for place in open..size {
            let (score, tolerance) = (self.scores[place], self.tolerances[place]);
            if score.is_nan() || score == f64::NEG_INFINITY {
                return Err(Failure::Pivot { row: self.rows[place], value: score });
            } else if score < -EXCESS {
                if score * size as f64 * f64::EPSILON < -CLEARLY_NEGATIVE {
                    self.defect.get_or_insert((self.rows[place], score * tolerance));
                }
                if let Some(entry) = self.columns.rchunks_mut(size).next().map(|column| &mut column[place]) {
                    *entry = (entry.powi(2) + (score + EXCESS) * tolerance).max(0.0).sqrt().copysign(*entry);
                }
                self.scores[place] = -EXCESS;
            }
        }
        self.review_scores()
    }
}

fn swap_all<T>(values: &mut [T], swaps: &[usize], start: usize) {
    (start..swaps.len()).for_each(|place| values.swap(place, swaps[place]));
}
