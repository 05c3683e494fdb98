//! What is known of the rows before any fit, and the sample of them on which candidates compete.

use std::collections::HashSet;

use ndarray::{Array1, Array2, ArrayView1, Axis};
use rand::SeedableRng;
use rand::rngs::StdRng;
use rand::seq::index;

use super::Discovery;
use crate::{Observations, Result};

/// The most rows on which candidates compete, and the same for one column, whose solver takes linear time.
pub(super) const MOST_DENSE: usize = 1000;
const MOST_IN_ONE_COLUMN: usize = 3000;
/// The share by which even steps may differ, as months do.
const EVENNESS: f64 = 0.15;
/// The places of a table around which a sample keeps all rows.
const CLUSTERS: usize = 10;

pub(super) struct Data<'a> {
    pub(super) known: &'a Discovery,
    pub(super) rows: &'a Observations,
    /// The standard deviation of each column; 1 if it holds codes or doesn't vary.
    pub(super) spreads: Array1<f64>,
    /// If the rows may be a series.
    pub(super) times: Option<Times>,
    /// Its rows, from the earliest.
    pub(super) order: Vec<usize>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Times {
    pub(super) column: usize,
    pub(super) span: f64,
    /// The usual gap between distinct times.
    pub(super) step: f64,
    /// Whether most gaps between distinct times are that step, as in a calendar.
    pub(super) is_even: bool,
    /// The same, with the gaps of 0 between rows at one time counted against it.
    pub(super) is_regular: bool,
}

impl Times {
    fn new(column: usize, sorted: &[f64]) -> Option<Self> {
        let mut gaps: Vec<f64> = sorted.array_windows().map(|[a, b]| b - a).filter(|gap| *gap > 0.0).collect();
        gaps.sort_by(f64::total_cmp);
        let (median, span) = (*gaps.get(gaps.len() / 2)?, sorted[sorted.len() - 1] - sorted[0]);
        let distinct = gaps.len() + 1;
        gaps.retain(|gap| (gap / median - 1.0).abs() < EVENNESS);
        let step = gaps.iter().sum::<f64>() / gaps.len() as f64;
        Some(Self {
            column,
            span,
            step,
            is_even: 2 * gaps.len() >= distinct,
            is_regular: 2 * gaps.len() >= sorted.len(),
        })
    }
}

impl<'a> Data<'a> {
    pub(super) fn new(known: &'a Discovery, rows: &'a Observations) -> Self {
        let mut spreads = rows.x().std_axis(Axis(0), 0.0).mapv(|spread| if spread.is_normal() { spread } else { 1.0 });
        known.categorical.iter().for_each(|&column| spreads[column] = 1.0);
        let (x, y, mut order) = (rows.x(), rows.y(), Vec::new());
        let times = known.time(x.ncols()).filter(|_| y.iter().any(|target| *target != y[0])).and_then(|column| {
            order.extend(0..rows.len());
            order.sort_by(|&a, &b| x[[a, column]].total_cmp(&x[[b, column]]));
            Times::new(column, &order.iter().map(|&row| x[[row, column]]).collect::<Vec<_>>())
        });
        Self { known, rows, spreads, times, order }
    }

    /// The columns that hold plain numbers.
    pub(super) fn numeric(&self) -> Vec<usize> {
        let Discovery { categorical, sphere, .. } = self.known;
        let is_plain = |column: &usize| !categorical.iter().chain(sphere.iter().flatten()).any(|other| other == column);
        (0..self.spreads.len()).filter(is_plain).collect()
    }

    pub(super) fn can_warp(&self) -> bool {
        self.rows.noise_variances().is_none() && self.rows.y().iter().all(|y| *y > 0.0)
    }

    /// Of the targets, if they can be warped.
    pub(super) fn geometric_mean(&self) -> f64 {
        self.rows.y().ln().mean().map_or(1.0, f64::exp)
    }

    pub(super) fn competing(&self) -> Result<Observations> {
        self.sample(if self.times.is_some() && self.spreads.len() == 1 { MOST_IN_ONE_COLUMN } else { MOST_DENSE })
    }

    /// At most this many rows. Half lie together, for the fine detail: the latest of a series, or clusters of a table.
    /// The others come from all over.
    pub(super) fn sample(&self, most: usize) -> Result<Observations> {
        let count = self.rows.len();
        if count <= most {
            return Ok(self.rows.clone());
        }
        let scattered = index::sample(&mut StdRng::seed_from_u64(0), count, most).into_vec();
        let together = match &self.times {
            Some(_) => self.order[count - most / 2..].to_vec(),
            None => scattered[..CLUSTERS].iter().flat_map(|&row| self.nearest(row, most / 2 / CLUSTERS)).collect(),
        };
        let mut taken = HashSet::new();
        let mut chosen: Vec<usize> =
            together.into_iter().chain(scattered).filter(|row| taken.insert(*row)).take(most).collect();
        chosen.sort_unstable();
        let (x, y) = (self.rows.x().select(Axis(0), &chosen), self.rows.y().select(Axis(0), &chosen));
        let known = self.rows.noise_variances().map(|known| known.select(Axis(0), &chosen));
        rows_like(&x, y.view(), known.as_ref().map(|known| known.view()))
    }

    fn nearest(&self, centre: usize, count: usize) -> Vec<usize> {
        let (x, mut distances) = (self.rows.x(), Array1::zeros(self.rows.len()));
        for (column, spread) in x.columns().into_iter().zip(&self.spreads) {
            distances.zip_mut_with(&column, |sum: &mut f64, x| *sum += ((x - column[centre]) / spread).powi(2));
        }
        let mut rows: Vec<usize> = (0..distances.len()).collect();
        rows.select_nth_unstable_by(count, |&a, &b| distances[a].total_cmp(&distances[b]).then(a.cmp(&b)));
        rows.truncate(count);
        rows
    }
}

/// Observations, with known noise if there is any.
pub(super) fn rows_like(x: &Array2<f64>, y: ArrayView1<f64>, noise: Option<ArrayView1<f64>>) -> Result<Observations> {
    noise.into_iter().try_fold(Observations::new(x, &y)?, |rows, noise| rows.with_noise_variances(&noise))
}
