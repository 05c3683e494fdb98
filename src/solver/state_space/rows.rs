//! Observations in the order of time.

use std::ops::Range;
use std::sync::Arc;

use ndarray::ArrayViewMut1;

use crate::core::linalg::collected;
use crate::core::parallel;
use crate::error::Result;
use crate::solver::columns::{self, Targets};
use crate::solver::{Problem, ensure_room};

/// The caller's index of each time, from the earliest on; nothing if that is the caller's order. Ties keep theirs.
#[derive(Clone, Debug)]
pub(crate) struct Order(Option<Arc<Vec<usize>>>);

impl Order {
    pub(super) fn of(times: &[f64]) -> Result<Self> {
        // No early exit, so that the usual case is vectorised.
        if times.iter().zip(times.iter().skip(1)).fold(true, |all, (time, next)| all & (time <= next)) {
            return Ok(Self(None));
        }
        ensure_room(times.len(), 4)?;
        let mut indexed: Vec<(f64, usize)> = times.iter().copied().zip(0..).collect();
        sort(&mut indexed);
        Ok(Self(Some(Arc::new(indexed.iter().map(|(_, index)| *index).collect()))))
    }

    #[inline]
    pub(super) fn original(&self, rank: usize) -> usize {
        self.0.as_ref().map_or(rank, |order| order[rank])
    }

    /// Adds the values at these ranks to a list in the caller's order.
    #[inline]
    pub(super) fn add_to(&self, mut list: ArrayViewMut1<f64>, ranks: Range<usize>, values: &[f64]) {
        match (&self.0, list.as_slice_mut()) {
            (None, Some(list)) => list[ranks].iter_mut().zip(values).for_each(|(entry, value)| *entry += value),
            _ => ranks.zip(values).for_each(|(rank, value)| list[self.original(rank)] += value),
        }
    }

    pub(super) fn sort(&self, values: Vec<f64>) -> Vec<f64> {
        self.0.as_ref().map(|order| collected(order.iter().map(|&index| values[index]))).unwrap_or(values)
    }

    pub(super) fn unsort(&self, values: Vec<f64>) -> Vec<f64> {
        let Some(order) = &self.0 else { return values };
        let mut unsorted = collected(std::iter::repeat_n(0.0, values.len()));
        order.iter().zip(values).for_each(|(&index, value)| unsorted[index] = value);
        unsorted
    }
}

/// Splits at the median for as long as there are threads to share the halves.
fn sort(indexed: &mut [(f64, usize)]) {
    let compare = |a: &(f64, usize), b: &(f64, usize)| a.0.total_cmp(&b.0).then(a.1.cmp(&b.1));
    let flops = parallel::flops([indexed.len(), 200]);
    // A split costs more than merging runs that are sorted already, which two threads don't make up for.
    if parallel::threads(flops) <= 2 {
        return indexed.sort_by(compare);
    }
    let (earlier, _, later) = indexed.select_nth_unstable_by(indexed.len() / 2, compare);
    parallel::map(flops, [earlier, later], sort);
}

#[derive(Clone, Debug)]
pub(super) struct Rows {
    pub(super) problem: Problem,
    pub(super) targets: Targets,
    pub(super) order: Order,
    /// That of the time.
    column: usize,
    /// The time of the row before the first, or −∞.
    since: f64,
}

impl Rows {
    pub(super) fn new(mut problem: Problem, mut targets: Targets, order: Option<Order>, since: f64) -> Result<Self> {
        let column = super::column_of(&problem.kernel);
        let order = order.map_or_else(|| Order::of(problem.x.column(column)), Ok)?;
        if let Some(indices) = &order.0 {
            ensure_room(indices.len(), 1 + problem.x.width() + targets.len())?;
            problem = problem.select(indices);
            targets =
                Arc::new(targets.iter().map(|column| collected(indices.iter().map(|&row| column[row]))).collect());
        }
        Ok(Self { problem, targets, order, column, since })
    }

    /// `targets` are in the order of time.
    pub(super) fn with_targets(&self, targets: Vec<Vec<f64>>) -> Self {
        Self { targets: targets.into(), ..self.clone() }
    }

    pub(super) fn len(&self) -> usize {
        self.problem.len()
    }

    #[inline]
    pub(super) fn times(&self) -> &[f64] {
        self.problem.x.column(self.column)
    }

    #[inline]
    pub(super) fn time_before(&self, rank: usize) -> f64 {
        rank.checked_sub(1).map_or(self.since, |rank| self.times()[rank])
    }

    /// The problem in the caller's order.
    pub(super) fn original_problem(&self) -> Problem {
        let Some(order) = &self.order.0 else { return self.problem.clone() };
        let mut ranks = vec![0; order.len()];
        order.iter().enumerate().for_each(|(rank, &row)| ranks[row] = rank);
        self.problem.select(&ranks)
    }

    /// These rows followed by `later`, which are no earlier.
    pub(super) fn join(&self, later: &Self) -> Self {
        let indices = (0..self.len()).map(|rank| self.order.original(rank));
        let indices = indices.chain((0..later.len()).map(|rank| self.len() + later.order.original(rank)));
        let order = Order(self.order.0.as_ref().or(later.order.0.as_ref()).map(|_| Arc::new(indices.collect())));
        let targets = columns::join(&self.targets, &later.targets);
        Self { problem: self.problem.join(&later.problem), targets, order, ..*self }
    }
}
