//! Observations in the order of time.

use std::sync::Arc;

use ndarray::ArrayView1;

use crate::core::linalg::collected;
use crate::solver::Problem;

/// The caller's index of each time, from the earliest on; nothing if that is the caller's order. Ties keep theirs.
#[derive(Clone, Debug)]
pub(crate) struct Order(Option<Arc<Vec<usize>>>);

impl Order {
    pub(super) fn of(times: &[f64]) -> Self {
        // No early exit, so that the usual case is vectorised.
        let is_sorted = times.iter().zip(times.iter().skip(1)).fold(true, |all, (time, next)| all & (time <= next));
        Self((!is_sorted).then(|| {
            let mut indexed: Vec<(f64, usize)> = times.iter().copied().zip(0..).collect();
            indexed.sort_by(|a, b| a.0.total_cmp(&b.0));
            Arc::new(indexed.iter().map(|(_, index)| *index).collect())
        }))
    }

    pub(super) fn sorted(times: ArrayView1<f64>) -> (Vec<f64>, Self) {
        let times = times.to_vec();
        let order = Self::of(&times);
        (order.sort(times), order)
    }

    #[inline]
    pub(super) fn original(&self, rank: usize) -> usize {
        self.0.as_ref().map_or(rank, |order| order[rank])
    }

    pub(super) fn sort(&self, values: Vec<f64>) -> Vec<f64> {
        self.0.as_ref().map(|order| order.iter().map(|&index| values[index]).collect()).unwrap_or(values)
    }
}

#[derive(Debug)]
pub(super) struct Rows {
    pub(super) problem: Problem,
    pub(super) residuals: Vec<f64>,
    pub(super) order: Order,
}

impl Rows {
    pub(super) fn new(mut problem: Problem, residuals: Vec<f64>, order: Option<Order>) -> Self {
        let order = order.unwrap_or_else(|| Order::of(problem.x.column(0)));
        if let Some(indices) = &order.0 {
            problem.x = Arc::new(problem.x.select(indices));
            problem.known_noise = problem.known_noise.map(|known| Arc::new(order.sort(known.to_vec())));
        }
        Self { problem, residuals: order.sort(residuals), order }
    }

    pub(super) fn len(&self) -> usize {
        self.residuals.len()
    }

    #[inline]
    pub(super) fn times(&self) -> &[f64] {
        self.problem.x.column(0)
    }

    /// Values that come in runs from the latest row back, in the caller's order.
    pub(super) fn unsort_backwards(&self, runs: Vec<Vec<f64>>) -> Vec<f64> {
        let (mut values, mut ranks) = (collected(std::iter::repeat_n(0.0, self.len())), (0..self.len()).rev());
        for run in runs {
            run.into_iter().zip(&mut ranks).for_each(|(value, rank)| values[self.order.original(rank)] = value);
        }
        values
    }

    /// These rows followed by `later`, which are no earlier.
    pub(super) fn join(&self, later: &Self) -> Self {
        let indices = (0..self.len()).map(|rank| self.order.original(rank));
        let indices = indices.chain((0..later.len()).map(|rank| self.len() + later.order.original(rank)));
        let order = Order(self.order.0.as_ref().or(later.order.0.as_ref()).map(|_| Arc::new(indices.collect())));
        let residuals = [&self.residuals[..], &later.residuals].concat();
        Self { problem: self.problem.join(&later.problem), residuals, order }
    }
}
