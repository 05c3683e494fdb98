//! Means, variances and their slopes. The state at a query follows from the filter at the row before it and the
//! smoother at the row after it.

use std::ops::Range;
use std::sync::Mutex;

use ndarray::{Array2, ArrayView1, ArrayView2, ArrayViewMut2, Axis, aview_mut1, s};
use rand::Rng;

use super::BLOCK;
use super::algebra::{Matrix, SMALL, Vector, sized, with_size};
use super::pass::{Column, Pass};
use super::rows::Order;
use super::series::Series;
use super::stack::OfGap;
use super::transitions::Transitions;
use crate::core::parallel;
use crate::core::vectors::extremes;
use crate::error::Result;
use crate::kernel::Covariance;
use crate::solver::Predictor;
use crate::solver::columns::row_blocks_of;

/// The queries in a task, where nothing calls for more.
const TASK: usize = 4096;

/// The side of a row on which a query at the same time lies.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Side {
    Before,
    After,
}

impl Side {
    pub(super) fn is_past(self, row: f64, query: f64) -> bool {
        row < query || (row == query && self == Self::After)
    }
}

/// What is known of the state at a query. Only products with vectors are formed, which saves a factor of N.
struct Between<'a, const N: usize> {
    /// P at the row before, and Λ at the row after.
    covariance: &'a Matrix<N>,
    information: &'a Matrix<N>,
    /// The columns, and the place there of the row after.
    columns: &'a [Column<N>],
    gap: usize,
    /// A and Q from the row before, and A to the row after.
    before: OfGap<'a, N>,
    noise: OfGap<'a, N>,
    after: OfGap<'a, N>,
}

impl<const N: usize> Between<'_, N> {
    /// Aᵀh, which reads hᵀm from the mean at the row before; Ph; and Ph + `shift`, carried to the row after.
    #[inline(always)]
    fn read(&self, reader: Vector<N>, shift: Vector<N>) -> [Vector<N>; 3] {
        sized!(N, {
            let pulled = self.before.t() * reader;
            let cross = self.before * (pulled * self.covariance) + self.noise * reader;
            [pulled, cross, self.after * (cross + shift)]
        })
    }

    /// uᵀΛv
    #[inline(always)]
    fn explained(&self, u: Vector<N>, v: Vector<N>) -> f64 {
        sized!(N, (u * self.information).dot(v))
    }

    /// uᵀm + vᵀλ for each column, with m at the row before and λ at the row after.
    #[inline(always)]
    fn means(&self, u: Vector<N>, v: Vector<N>) -> impl Iterator<Item = f64> {
        self.columns.iter().map(move |column| u.dot(column.means[self.gap]) + v.dot(column.scores[self.gap]))
    }
}

/// Some queries in the order of time, and what to find for them.
#[derive(Clone, Copy)]
pub(super) struct Task<'a> {
    pub(super) times: &'a [f64],
    pub(super) smoothed: &'a [f64],
    /// How many means.
    pub(super) columns: usize,
    pub(super) has_variance: bool,
}

impl Predictor for Series {
    fn predict(
        &self,
        part: &Covariance,
        queries: ArrayView2<f64>,
        means: &mut [&mut [f64]],
        variance: Option<&mut [f64]>,
    ) -> Result<()> {
        let (reader, prior) = (self.system.reader(part), part.stationary_variance().unwrap_or(self.system.variance));
        if self.runs.rows() == 0 {
            variance.into_iter().for_each(|variance| variance.fill(prior));
            return Ok(());
        }
        // Means all along a series with many states are quicker from A⁻¹T than from filtering each block again.
        let is_whole = || reader == self.system.reader(&self.runs[0].rows.problem.kernel);
        let blocks = || queries.nrows().min(self.depth(extremes(queries.column(self.system.column)).0, Side::Before));
        if variance.is_none()
            && self.system.size > SMALL
            && is_whole()
            && 2 * self.system.block * blocks() > self.runs.rows()
        {
            return self.add_means(queries, means);
        }
        let find = |task: Task| match self.system.is_blocked() {
            true => self.moments_by_blocks(task, part, prior),
            false => with_size!(reader.len(), N => self.moments::<N>(task, &reader, prior)),
        };
        let columns = means.len();
        let outputs = means.iter_mut().map(|mean| &mut **mean).chain(variance.map(|all| &mut *all));
        self.answer(queries, outputs.map(|output| aview_mut1(output).insert_axis(Axis(1))).collect(), columns, &find)
    }

    fn joint(&self, queries: ArrayView2<f64>, means: &mut [&mut [f64]]) -> Result<Array2<f64>> {
        if self.system.is_blocked() {
            self.covariance_by_blocks(queries, means)
        } else {
            self.covariance(queries, means)
        }
    }

    fn sample(&self, queries: ArrayView2<f64>, draws: ArrayViewMut2<f64>, rng: &mut dyn Rng) -> Result<()> {
        self.add_draws(queries, draws, rng)
    }

    fn slopes(
        &self,
        queries: ArrayView2<f64>,
        of_means: &mut [ArrayViewMut2<f64>],
        mut of_variance: ArrayViewMut2<f64>,
    ) -> Result<()> {
        let (columns, time) = (of_means.len(), s![.., self.system.column..=self.system.column]);
        let find = |task: Task| match self.system.is_blocked() {
            true => self.changes_by_blocks(task),
            false => with_size!(self.system.size, N => self.changes::<N>(task)),
        };
        let outputs = of_means.iter_mut().map(|out| out.slice_mut(time)).chain([of_variance.slice_mut(time)]);
        self.answer(queries, outputs.collect(), columns, &find)
    }
}

/// Up to `count` stretches of time that hold about as many of the `times` each, and all between them.
fn stretches(times: ArrayView1<f64>, count: usize) -> Vec<Range<f64>> {
    let size = (32 * (count - 1)).min(times.len());
    let mut sample: Vec<f64> = (0..size).map(|i| times[i * (times.len() / size)]).collect();
    sample.sort_by(f64::total_cmp);
    let cuts = sample.iter().step_by(sample.len().div_ceil(count).max(1)).skip(1);
    let mut ends: Vec<f64> = [f64::NEG_INFINITY].iter().chain(cuts).chain(&[f64::INFINITY]).copied().collect();
    ends.dedup();
    ends.array_windows().map(|&[start, end]| start..end).collect()
}

impl Series {
    /// Adds to the first `columns` of the outputs, and writes any other. `find` lists them query after query.
    fn answer(
        &self,
        queries: ArrayView2<f64>,
        mut outputs: Vec<ArrayViewMut2<f64>>,
        columns: usize,
        find: &(dyn Fn(Task) -> Vec<f64> + Sync),
    ) -> Result<()> {
        let (times, width, rows) = (queries.column(self.system.column), outputs.len(), self.runs.rows());
        let smoothed = self.smoothed(self.depth(extremes(times).0, Side::Before))?;
        // Queries in no order may fall in every block, so as many are taken together as repay smoothing them all.
        let is_sorted = times.iter().is_sorted();
        let size = if is_sorted { TASK } else { rows.max(TASK) };
        crate::solver::ensure_room(size.min(times.len()), 6 + width)?;
        let depth = smoothed.len() / self.end.len();
        let flops = |count: usize| self.system.flops(count.saturating_add(count.min(depth) * self.system.block));
        let tasks = times.axis_chunks_iter(Axis(0), size).zip(row_blocks_of(&mut outputs, size));
        let outcomes = parallel::map(flops(times.len()), tasks, |(times, outputs)| {
            let (flops, outputs) = (flops(times.len()), Mutex::new(outputs));
            let threads = parallel::threads(flops);
            let count = if is_sorted { threads } else { (times.len() / TASK).clamp(threads, 8 * threads) };
            let outcomes = parallel::map(flops, stretches(times, count), |stretch| {
                let within =
                    times.iter().enumerate().filter(|(_, time)| (stretch.start <= **time) & (**time < stretch.end));
                let (places, times): (Vec<usize>, Vec<f64>) = within.unzip();
                if times.is_empty() {
                    return Ok(());
                }
                let order = Order::of(&times)?;
                let times = &order.sort(times);
                let found = find(Task { times, smoothed: &smoothed, columns, has_variance: width > columns });
                for (index, output) in parallel::lock(&outputs).iter_mut().enumerate() {
                    let mut output = output.column_mut(0);
                    for (rank, values) in found.chunks_exact(width).enumerate() {
                        let output = &mut output[places[order.original(rank)]];
                        *output = if index < columns { *output + values[index] } else { values[index] };
                    }
                }
                Ok(())
            });
            outcomes.into_iter().collect::<Result<()>>()
        });
        outcomes.into_iter().collect()
    }

    fn moments<const N: usize>(&self, task: Task, reader: &[f64], prior: f64) -> Vec<f64> {
        let (reader, mut found) =
            (Vector::from_fn(|i| reader[i]), Vec::with_capacity(task.times.len() * (task.columns + 1)));
        self.visit_states::<N>(task, Side::After, &mut |state| {
            let [pulled, cross, pushed] = state.read(reader, Vector::EMPTY_SUM);
            for mean in state.means(pulled, pushed) {
                found.push(mean);
            }
            if task.has_variance {
                found.push((reader.dot(cross) - state.explained(pushed, pushed)).clamp(0.0, prior));
            }
        });
        found
    }

    /// With the diffusion Σ = −(F P∞ + P∞ Fᵀ), the mean x of the state changes by Fx + Σλ, and its covariance V by
    /// FV + ½Σ − ΣΛP plus the transpose. At a row these differ on either side, so both count half.
    fn changes<const N: usize>(&self, task: Task) -> Vec<f64> {
        let [drift, stationary] = [&self.system.drift, &self.system.covariance].map(|all| Matrix::<N>::from_slice(all));
        let (velocity, diffusion) = (drift[0], (drift[0] * &stationary + stationary[0] * &drift.t()) * -1.0);
        let (function, mut found) =
            (Vector::from_fn(|i| f64::from(i == 0)), vec![0.0; task.times.len() * (task.columns + 1)]);
        for side in [Side::Before, Side::After] {
            let mut found = found.iter_mut();
            self.visit_states(task, side, &mut |state| {
                let [_, cross, carried] = state.read(function, Vector::EMPTY_SUM);
                let [pulled, _, pushed] = state.read(velocity, diffusion);
                let of_variance = velocity.dot(cross) + 0.5 * diffusion[0] - state.explained(pushed, carried);
                let halves = state.means(pulled, pushed).map(|slope| 0.5 * slope).chain([of_variance]);
                halves.zip(&mut found).for_each(|(half, sum)| *sum += half);
            });
        }
        found
    }

    fn visit_states<const N: usize>(&self, task: Task, side: Side, visit: &mut dyn FnMut(Between<N>)) {
        let (Task { times, smoothed, columns, has_variance }, mut done) = (task, 0);
        let (mut pass, mut transitions) = (Pass::<N>::new(&self.system, columns), Transitions::new(&self.system));
        while let Some(&first) = times.get(done) {
            let depth = self.depth(first, side);
            let (mut since, rows) = if let Some(later) = depth.checked_sub(1) {
                let (run, index) = self.block(later);
                pass.smoother.load(&smoothed[later * self.end.len()..]);
                pass.smooth(run, index, has_variance);
                (run.rows.time_before(run.blocks[index].start), &run.rows.times()[run.blocks[index].clone()])
            } else {
                pass.filter.load(&self.end);
                pass.informations.clear();
                for (column, mean) in pass.columns.iter_mut().zip(&pass.filter.vectors) {
                    (column.means[0], column.scores[0]) = (*mean, Vector::ZERO);
                }
                (self.last_time(), &[f64::INFINITY][..])
            };
            let count = times[done..].iter().take_while(|time| !side.is_past(rows[rows.len() - 1], **time)).count();
            let mut next = 0;
            for ranks in parallel::blocks(done..done + count, BLOCK / 2) {
                let mut nexts = [0; BLOCK / 2];
                for (at, &time) in times[ranks.clone()].iter().enumerate() {
                    while side.is_past(rows[next], time) {
                        (since, next) = (rows[next], next + 1);
                    }
                    (transitions.gaps[2 * at], transitions.gaps[2 * at + 1]) = (time - since, rows[next] - time);
                    nexts[at] = next;
                }
                transitions.discretise();
                for (at, &gap) in nexts[..ranks.len()].iter().enumerate() {
                    let covariance = if depth == 0 { &pass.filter.matrix } else { &pass.steps[gap].0 };
                    let information = pass.informations.get(gap).unwrap_or(&Matrix::ZERO);
                    let [before, after] = [2 * at, 2 * at + 1].map(|gap| transitions.transition.get(gap));
                    let (noise, columns) = (transitions.noise.get(2 * at), &pass.columns);
                    visit(Between { covariance, information, columns, gap, before, noise, after });
                }
            }
            done += count;
        }
    }

    /// How many blocks have a row after this time.
    pub(super) fn depth(&self, time: f64, side: Side) -> usize {
        let later = self.runs.iter().rev().take_while(|run| !side.is_past(run.rows.time_before(run.rows.len()), time));
        let in_runs = later.map(|run| {
            let times = run.rows.times();
            run.blocks.len() - run.blocks.partition_point(|block| side.is_past(times[block.end - 1], time))
        });
        in_runs.sum()
    }
}
