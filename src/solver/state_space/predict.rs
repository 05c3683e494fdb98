//! Means, variances and their slopes. The state at a query follows from the filter at the row before it and the
//! smoother at the row after it.

use std::ops::Range;
use std::sync::Arc;

use ndarray::{ArrayView1, ArrayViewMut2, Axis};

use super::BLOCK;
use super::algebra::{Matrix, Vector, sized};
use super::kalman::{State, States};
use super::pass::{Column, Run};
use super::recursion::recurse;
use super::rows::Order;
use super::series::Series;
use super::stack::OfGap;
use super::transitions::Transitions;
use crate::core::parallel;
use crate::core::vectors::extremes;
use crate::kernel::Covariance;
use crate::solver::columns::blocks_of;

/// The side of a row on which a query at the same time lies.
#[derive(Clone, Copy, PartialEq)]
enum Side {
    Before,
    After,
}

impl Side {
    fn is_past(self, row: f64, query: f64) -> bool {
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
    /// Aᵀh, which reads hᵀm from the mean at the row before, and Ph.
    #[inline(always)]
    fn read(&self, reader: Vector<N>) -> (Vector<N>, Vector<N>) {
        let pulled = self.before.t() * reader;
        (pulled, self.before * (pulled * self.covariance) + self.noise * reader)
    }

    /// uᵀm + vᵀλ for each column, with m at the row before and λ at the row after.
    #[inline(always)]
    fn means(&self, u: Vector<N>, v: Vector<N>) -> impl Iterator<Item = f64> {
        self.columns.iter().map(move |column| u.dot(column.means[self.gap]) + v.dot(column.scores[self.gap]))
    }
}

/// Takes the index of a query, and what is known of the state there.
type Visit<'a, const N: usize> = &'a mut dyn FnMut(usize, Between<N>);

impl<const N: usize> Series<N> {
    pub(super) fn add_moments(
        &self,
        part: &Covariance,
        times: ArrayView1<f64>,
        means: &mut [&mut [f64]],
        variances: Option<&mut [f64]>,
    ) {
        let (reader, (size, flops)) = (self.system.reader(part), self.blocking(times.len()));
        let prior = part.stationary_variance().unwrap_or(self.system.variance);
        let (smoothed, mut variances) = (self.smoothed(times), variances.map(|variances| variances.chunks_mut(size)));
        let outputs = blocks_of(means, size).map(|means| (means, variances.as_mut().and_then(Iterator::next)));
        parallel::map(
            flops,
            times.axis_chunks_iter(Axis(0), size).zip(outputs),
            |(times, (mut means, mut variances))| {
                self.visit_states(times, &smoothed, means.len(), Side::After, &mut |query, state| {
                    sized!(N, {
                        let (pulled, cross) = state.read(reader);
                        let pushed = state.after * cross;
                        for (means, mean) in means.iter_mut().zip(state.means(pulled, pushed)) {
                            means[query] += mean;
                        }
                        if let Some(variances) = &mut variances {
                            let explained = (pushed * state.information).dot(pushed);
                            variances[query] = (reader.dot(cross) - explained).clamp(0.0, prior);
                        }
                    })
                });
            },
        );
    }

    /// With the diffusion Σ = −(F P∞ + P∞ Fᵀ), the mean x of the state changes by Fx + Σλ, and its covariance V by
    /// FV + ½Σ − ΣΛP plus the transpose. At a row these differ on either side, so both count half.
    pub(super) fn add_slopes(
        &self,
        times: ArrayView1<f64>,
        of_means: &mut [ArrayViewMut2<f64>],
        mut of_variance: ArrayViewMut2<f64>,
    ) {
        let (drift, stationary) = self.system.drift_and_stationary::<N>();
        let (velocity, diffusion) = (drift[0], (drift[0] * &stationary + stationary[0] * &drift.t()) * -1.0);
        let (function, smoothed) = (Vector::from_fn(|i| f64::from(i == 0)), self.smoothed(times));
        for side in [Side::Before, Side::After] {
            self.visit_states(times, &smoothed, of_means.len(), side, &mut |query, state| {
                sized!(N, {
                    let ((_, cross), (pulled, moved)) = (state.read(function), state.read(velocity));
                    let pushed = state.after * (moved + diffusion);
                    for (of_mean, slope) in of_means.iter_mut().zip(state.means(pulled, pushed)) {
                        of_mean[[query, 0]] += 0.5 * slope;
                    }
                    let explained = (pushed * state.information).dot(state.after * cross);
                    of_variance[[query, 0]] += velocity.dot(cross) + 0.5 * diffusion[0] - explained;
                })
            });
        }
    }

    /// How many queries make a task, which may have to smooth every block; and the flops for all of them.
    fn blocking(&self, queries: usize) -> (usize, usize) {
        (self.runs.rows().max(1 << 13).min(queries.max(1 << 13)).div_ceil(2), queries * 400 * N)
    }

    fn visit_states(&self, times: ArrayView1<f64>, smoothed: &States<N>, columns: usize, side: Side, visit: Visit<N>) {
        let ((times, order), mut done) = (Order::sorted(times), 0);
        let (mut pass, mut transitions) = (self.pass(columns), Transitions::new(&self.system, N));
        // Λ at each row of a block, from the last back.
        let mut informations = Vec::with_capacity(BLOCK);
        while let Some(&first) = times.get(done) {
            let depth = self.depth(first, side);
            informations.clear();
            let (mut since, rows) = if let Some((run, index)) = self.block(depth) {
                smoothed.load(depth - 1, &mut pass.smoother);
                pass.smooth(run, index, true, |row| informations.push(*row.information));
                (run.rows.time_before(run.blocks[index].start), &run.rows.times()[run.blocks[index].clone()])
            } else {
                informations.push(Matrix::ZERO);
                for (column, mean) in pass.columns.iter_mut().zip(&self.end.vectors) {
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
                for (at, (rank, gap)) in ranks.zip(nexts).enumerate() {
                    let covariance = if depth == 0 { &self.end.matrix } else { &pass.steps[gap].0 };
                    let [before, after] = [2 * at, 2 * at + 1].map(|gap| transitions.transition.get(gap));
                    let (information, noise) = (&informations[rows.len() - 1 - gap], transitions.noise.get(2 * at));
                    let columns = &pass.columns;
                    visit(
                        order.original(rank),
                        Between { covariance, information, columns, gap, before, noise, after },
                    );
                }
            }
            done += count;
        }
    }

    /// How many blocks have a row after this time.
    fn depth(&self, time: f64, side: Side) -> usize {
        let in_runs = self.runs.iter().map(|run| {
            let times = run.rows.times();
            run.blocks.len() - run.blocks.partition_point(|block| side.is_past(times[block.end - 1], time))
        });
        in_runs.sum()
    }

    /// The last block has the depth 1.
    fn block(&self, mut depth: usize) -> Option<(&Run<N>, usize)> {
        self.runs.iter().rev().find_map(|run| {
            let index = run.blocks.len().checked_sub(depth).filter(|_| depth > 0);
            depth = depth.saturating_sub(run.blocks.len());
            Some((&**run, index?))
        })
    }

    /// Smooths back past the earliest of these times, unless an earlier query has. So a forecast smooths nothing.
    fn smoothed(&self, times: ArrayView1<f64>) -> Arc<States<N>> {
        let (depth, deepest) =
            (self.depth(extremes(times).0, Side::Before), self.depth(f64::NEG_INFINITY, Side::Before));
        loop {
            let mut known = parallel::lock(&self.smoothed);
            let count = known.matrices.len();
            if count >= depth {
                return known.clone();
            }
            let mut latest = State::new(Matrix::ZERO, self.columns());
            count.checked_sub(1).inspect(|&last| known.load(last, &mut latest));
            // A thread that waits for others may take up another query, so it must not hold the lock.
            drop(known);
            // Doubling makes the pieces, and so the last bits, the same whichever queries came before.
            let found = self.smooth_back(count..deepest.min(2 * count + 1), &latest);
            known = parallel::lock(&self.smoothed);
            if known.matrices.len() == count {
                found.iter().for_each(|states| Arc::make_mut(&mut known).append(states));
            }
        }
    }

    /// The smoother's state before each of the blocks at these depths, in pieces.
    fn smooth_back(&self, depths: Range<usize>, latest: &State<N>) -> Vec<States<N>> {
        let piece = |steps: Range<usize>, later: State<N>| {
            let (mut pass, mut found) = (self.pass(self.columns()), States::default());
            pass.smoother = later;
            for step in steps {
                self.block(depths.start + step).inspect(|&(run, index)| pass.smooth(run, index, true, |_| ()));
                found.push(&pass.smoother);
            }
            (pass.smoother, found)
        };
        let blank = State::new(Matrix::ZERO, self.columns());
        recurse(depths.len(), 2 * Self::flops(depths.len() * BLOCK), [latest, &blank], &piece).1
    }
}
