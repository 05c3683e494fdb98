//! The ranks among which the rows of a model are shared out. One machine is the case of one rank, with no messages.
//!
//! Every method here is collective: all ranks call it at the same step, on the thread of the user's call. A rank that
//! fails simply returns its error, and the others hear of it at their next step. From there to the end of the innermost
//! [`together`](Ranks::together), which fails on all, their sums keep their own values and their exchanges fail.

use std::fmt::Debug;
use std::sync::Arc;

use ndarray::{Array2, ArrayView1, ArrayView2, aview1};

use crate::core::parallel;
use crate::core::vectors::{extremes, variance};
use crate::error::{Error, Result};
use crate::input::Points;

/// Messages among ranks.
pub(crate) trait Link: Debug + Send + Sync {
    /// The index of this rank, and the number of ranks.
    fn place(&self) -> (usize, usize);

    fn sum(&self, values: &mut [f64]);

    fn least(&self, values: &mut [f64]);

    /// The list of each rank.
    fn gather(&self, own: &[f64]) -> Result<Vec<Vec<f64>>>;

    /// Sends one list to each rank, and returns those that came.
    fn exchange(&self, lists: Vec<Vec<f64>>) -> Result<Vec<Vec<f64>>>;

    /// Fails on all ranks, with errors of one kind, if `work` fails on any.
    fn together(&self, work: &mut dyn FnMut() -> Result<()>) -> Result<()>;
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Ranks(pub(crate) Option<Arc<dyn Link>>);

/// Rows are equal wherever they are held.
impl PartialEq for Ranks {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

impl Ranks {
    pub(crate) fn are_linked(&self) -> bool {
        self.0.is_some()
    }

    /// The index of this rank, and the number of ranks.
    pub(crate) fn place(&self) -> (usize, usize) {
        self.0.as_ref().map_or((0, 1), |link| link.place())
    }

    /// Terms that every rank has enter a sum through this one.
    pub(crate) fn is_first(&self) -> bool {
        self.place().0 == 0
    }

    /// What to tell [`parallel::map`] of tasks that are collective, and so must take turns.
    pub(crate) fn flops_side_by_side(&self, flops: usize) -> usize {
        if self.are_linked() { 0 } else { flops }
    }

    /// Any error that is handled, and not just passed up, must come out of this.
    pub(crate) fn together<T>(&self, work: impl FnOnce() -> Result<T>) -> Result<T> {
        let Some(link) = &self.0 else { return work() };
        through(work, |work| link.together(work))
    }

    /// Replaces each number by its sum over the ranks.
    pub(crate) fn sum<'a>(&self, values: impl IntoIterator<Item = &'a mut f64>) {
        self.update(values, |link, values| link.sum(values));
    }

    pub(crate) fn least<'a>(&self, values: impl IntoIterator<Item = &'a mut f64>) {
        self.update(values, |link, values| link.least(values));
    }

    /// Replaces each number by the first rank's, so that rounding can't lead ranks to different choices.
    pub(crate) fn follow_first<'a>(&self, values: impl IntoIterator<Item = &'a mut f64>) {
        self.update(values, |link, values| {
            let mut first = if self.is_first() { values.to_vec() } else { vec![0.0; values.len()] };
            link.sum(&mut first);
            values.copy_from_slice(&first);
        });
    }

    fn update<'a>(&self, values: impl IntoIterator<Item = &'a mut f64>, reduce: impl Fn(&dyn Link, &mut [f64])) {
        let Some(link) = &self.0 else { return };
        let (mut numbers, places): (Vec<f64>, Vec<&mut f64>) = values.into_iter().map(|value| (*value, value)).unzip();
        reduce(&**link, &mut numbers);
        places.into_iter().zip(numbers).for_each(|(place, number)| *place = number);
    }

    pub(crate) fn sum_of(&self, mut value: f64) -> f64 {
        self.sum([&mut value]);
        value
    }

    pub(crate) fn total(&self, count: usize) -> usize {
        self.sum_of(count as f64) as usize
    }

    pub(crate) fn any(&self, holds: bool) -> bool {
        self.total(holds.into()) > 0
    }

    pub(crate) fn extremes<'a>(&self, values: impl IntoIterator<Item = &'a f64>) -> (f64, f64) {
        let (low, high) = extremes(values);
        let mut ends = [low, -high];
        self.least(&mut ends);
        (ends[0], -ends[1])
    }

    /// Exactly 0 for equal values.
    pub(crate) fn variance(&self, values: &[f64]) -> f64 {
        if !self.are_linked() {
            return variance(values);
        }
        let (low, count) = (self.extremes(values).0, self.sum_of(values.len() as f64));
        let mean = self.sum_of(values.iter().map(|value| value - low).sum()) / count;
        self.sum_of(values.iter().map(|value| (value - low - mean).powi(2)).sum()) / count
    }

    /// The list of each rank.
    pub(crate) fn gather(&self, own: Vec<f64>) -> Result<Vec<Vec<f64>>> {
        match &self.0 {
            Some(link) => link.gather(&own),
            None => Ok(vec![own]),
        }
    }

    /// The points of all ranks, one rank after another.
    pub(crate) fn gather_points(&self, own: Points) -> Result<Points> {
        if !self.are_linked() {
            return Ok(own);
        }
        let all = self.gather(own.view().iter().copied().collect())?.concat();
        Ok(Points::new(as_rows(all, own.width()).view()))
    }

    /// Sends one list to each rank, and returns those that came.
    pub(crate) fn exchange(&self, lists: Vec<Vec<f64>>) -> Result<Vec<Vec<f64>>> {
        match &self.0 {
            Some(link) => link.exchange(lists),
            None => Ok(lists),
        }
    }

    /// Puts some of the `questions` to other ranks, as `whom` pairs rows with ranks, and returns an answer for each
    /// pair. Meanwhile it answers theirs, at a cost of `flops` each.
    pub(crate) fn ask(
        &self,
        questions: ArrayView2<f64>,
        whom: &[(usize, usize)],
        flops: usize,
        answer: &(dyn Fn(ArrayView1<f64>) -> Result<Vec<f64>> + Sync),
    ) -> Result<Vec<Vec<f64>>> {
        let mut lists = vec![Vec::new(); self.place().1];
        whom.iter().for_each(|&(row, rank)| lists[rank].extend(questions.row(row)));
        let answer_all = |list: Vec<f64>| {
            let asked = list.chunks(questions.ncols());
            let answers = parallel::map(flops.saturating_mul(asked.len()), asked, |question| answer(aview1(question)));
            answers.into_iter().try_fold(Vec::new(), |mut all, answer| {
                let answer = answer?;
                all.push(answer.len() as f64);
                all.extend(answer);
                Ok::<_, Error>(all)
            })
        };
        let lists = self.exchange(self.exchange(lists)?.into_iter().map(answer_all).collect::<Result<_>>()?)?;
        let mut unread: Vec<&[f64]> = lists.iter().map(Vec::as_slice).collect();
        let next = |&(_, rank): &(usize, usize)| {
            let answer;
            (answer, unread[rank]) = unread[rank][1..].split_at(unread[rank][0] as usize);
            answer.to_vec()
        };
        Ok(whom.iter().map(next).collect())
    }
}

/// The result of `work`, which `run` must call unless it fails.
pub(crate) fn through<T>(
    work: impl FnOnce() -> Result<T>,
    run: impl FnOnce(&mut dyn FnMut() -> Result<()>) -> Result<()>,
) -> Result<T> {
    let (mut work, mut result) = (Some(work), None);
    run(&mut || work.take().map(|work| work()).transpose().map(|value| result = value))?;
    Ok(result.expect("the work has succeeded"))
}

/// Numbers that came row after row.
pub(crate) fn as_rows(numbers: Vec<f64>, width: usize) -> Array2<f64> {
    Array2::from_shape_vec((numbers.len() / width, width), numbers).expect("the rows are whole")
}
