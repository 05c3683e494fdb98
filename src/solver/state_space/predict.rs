//! Means, variances and their slopes. The state at a query follows from the belief at the row before it and the
//! hindsight at the row after it.

use std::ops::Range;
use std::sync::Arc;

use ndarray::{ArrayView1, ArrayViewMut1, Axis};

use super::BLOCK;
use super::algebra::{Vector, sized};
use super::kalman::{Belief, Hindsight};
use super::pass::Block;
use super::relay::relay;
use super::rows::{Order, Rows};
use super::series::Series;
use super::stack::OfGap;
use super::transitions::Transitions;
use crate::core::parallel;
use crate::core::vectors::extremes;
use crate::kernel::Covariance;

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
    earlier: &'a Belief<N>,
    later: &'a Hindsight<N>,
    /// A and Q from the row before, and A to the row after.
    before: OfGap<'a, N>,
    noise: OfGap<'a, N>,
    after: OfGap<'a, N>,
}

impl<const N: usize> Between<'_, N> {
    /// hᵀm and Ph, given the earlier rows.
    #[inline(always)]
    fn read(&self, reader: Vector<N>) -> (f64, Vector<N>) {
        let pulled = self.before.t() * reader;
        (pulled.dot(self.earlier.mean), self.before * (pulled * &self.earlier.covariance) + self.noise * reader)
    }

    /// vᵀλ and vᵀΛw
    #[inline(always)]
    fn hindsight(&self, v: Vector<N>, w: Vector<N>) -> (f64, f64) {
        let (v, w) = (self.after * v, self.after * w);
        (v.dot(self.later.score), (v * &self.later.information).dot(w))
    }
}

/// Takes the index of a query, and what is known of the state there.
type Visit<'a, const N: usize> = &'a mut dyn FnMut(usize, Between<N>);

impl<const N: usize> Series<N> {
    pub(super) fn add_moments(
        &self,
        part: &Covariance,
        times: ArrayView1<f64>,
        means: &mut [f64],
        variances: Option<&mut [f64]>,
    ) {
        let (reader, (size, flops)) = (self.system.reader(part), self.blocking(times.len()));
        let prior = part.stationary_variance().unwrap_or(self.system.variance);
        let (hindsights, mut variances) =
            (self.hindsights(times), variances.map(|variances| variances.chunks_mut(size)));
        let outputs = means.chunks_mut(size).map(|means| (means, variances.as_mut().and_then(Iterator::next)));
        parallel::map(flops, times.axis_chunks_iter(Axis(0), size).zip(outputs), |(times, (means, mut variances))| {
            self.visit_states(times, &hindsights, Side::After, &mut |query, state| {
                sized!(N, {
                    let (mean, spread) = state.read(reader);
                    let (shift, explained) = state.hindsight(spread, spread);
                    means[query] += mean + shift;
                    if let Some(variances) = &mut variances {
                        variances[query] = (reader.dot(spread) - explained).clamp(0.0, prior);
                    }
                })
            });
        });
    }

    /// With the diffusion Σ = −(F P∞ + P∞ Fᵀ), the mean x of the state changes by Fx + Σλ, and its covariance V by
    /// FV + ½Σ − ΣΛP plus the transpose. At a row these differ on either side, so both count half.
    pub(super) fn add_slopes(
        &self,
        times: ArrayView1<f64>,
        mut of_mean: ArrayViewMut1<f64>,
        mut of_variance: ArrayViewMut1<f64>,
    ) {
        let (drift, stationary) = self.system.drift_and_stationary::<N>();
        let (velocity, diffusion) = (drift[0], (drift[0] * &stationary + stationary[0] * &drift.t()) * -1.0);
        let (function, hindsights) = (Vector::from_fn(|i| f64::from(i == 0)), self.hindsights(times));
        for side in [Side::Before, Side::After] {
            self.visit_states(times, &hindsights, side, &mut |query, state| {
                sized!(N, {
                    let ((_, spread), (slope, moved)) = (state.read(function), state.read(velocity));
                    let (shift, explained) = state.hindsight(moved + diffusion, spread);
                    of_mean[query] += 0.5 * (slope + shift);
                    of_variance[query] += velocity.dot(spread) + 0.5 * diffusion[0] - explained;
                })
            });
        }
    }

    /// How many queries make a task, which may have to smooth every block; and the flops for all of them.
    fn blocking(&self, queries: usize) -> (usize, usize) {
        (self.runs.rows().max(1 << 13).min(queries.max(1 << 13)).div_ceil(2), queries * 400 * N)
    }

    fn visit_states(&self, times: ArrayView1<f64>, hindsights: &[Hindsight<N>], side: Side, visit: Visit<N>) {
        let ((times, order), mut done) = (Order::sorted(times), 0);
        let (mut pass, mut transitions) = (self.pass(), Transitions::new(&self.system, N));
        // The time of each row of a block, from the last back, and the hindsight there.
        let mut ahead = Vec::with_capacity(BLOCK);
        while let Some(&first) = times.get(done) {
            let (mut since, depth) = (self.end.since, self.depth(first, side));
            ahead.clear();
            if let Some((rows, block)) = self.block(depth) {
                let row_times = rows.times();
                since = block.since;
                pass.smooth(rows, block, hindsights[depth - 1], |row| {
                    ahead.push((row_times[row.rank], *row.hindsight))
                });
            } else {
                ahead.push((f64::INFINITY, Hindsight::NONE));
            }
            let count = times[done..].iter().take_while(|time| !side.is_past(ahead[0].0, **time)).count();
            let mut next = ahead.len() - 1;
            for ranks in parallel::blocks(done..done + count, BLOCK / 2) {
                let mut nexts = [0; BLOCK / 2];
                for (at, &time) in times[ranks.clone()].iter().enumerate() {
                    while side.is_past(ahead[next].0, time) {
                        (since, next) = (ahead[next].0, next - 1);
                    }
                    (transitions.gaps[2 * at], transitions.gaps[2 * at + 1]) = (time - since, ahead[next].0 - time);
                    nexts[at] = next;
                }
                transitions.discretise();
                for (at, (rank, next)) in ranks.zip(nexts).enumerate() {
                    let earlier =
                        if depth == 0 { &self.end.belief } else { &pass.steps[ahead.len() - 1 - next].earlier };
                    let [before, after] = [2 * at, 2 * at + 1].map(|gap| transitions.transition.get(gap));
                    let (later, noise) = (&ahead[next].1, transitions.noise.get(2 * at));
                    visit(order.original(rank), Between { earlier, later, before, noise, after });
                }
            }
            done += count;
        }
    }

    /// How many blocks have a row after this time.
    fn depth(&self, time: f64, side: Side) -> usize {
        let in_runs = self.runs.iter().map(|run| {
            let times = run.rows.times();
            run.blocks.len() - run.blocks.partition_point(|block| side.is_past(times[block.rows.end - 1], time))
        });
        in_runs.sum()
    }

    /// The last block has the depth 1.
    fn block(&self, mut depth: usize) -> Option<(&Rows, &Block<N>)> {
        self.runs.iter().rev().find_map(|run| {
            let block = run.blocks.len().checked_sub(depth).and_then(|index| run.blocks.get(index));
            depth = depth.saturating_sub(run.blocks.len());
            Some((&run.rows, block?))
        })
    }

    /// Smooths back past the earliest of these times, unless an earlier query has. So a forecast smooths nothing.
    fn hindsights(&self, times: ArrayView1<f64>) -> Arc<Vec<Hindsight<N>>> {
        let (depth, deepest) =
            (self.depth(extremes(times).0, Side::Before), self.depth(f64::NEG_INFINITY, Side::Before));
        loop {
            let mut known = parallel::lock(&self.hindsights);
            let (count, latest) = (known.len(), *known.last().unwrap_or(&Hindsight::NONE));
            if count >= depth {
                return known.clone();
            }
            // A thread that waits for others may take up another query, so it must not hold the lock.
            drop(known);
            // Doubling makes the legs, and so the last bits, the same whichever queries came before.
            let found = self.smooth_back(count..deepest.min(2 * count + 1), &latest);
            known = parallel::lock(&self.hindsights);
            if known.len() == count {
                Arc::make_mut(&mut known).extend(found.into_iter().flatten());
            }
        }
    }

    /// The hindsight before each of the blocks at these depths, in runs.
    fn smooth_back(&self, depths: Range<usize>, latest: &Hindsight<N>) -> Vec<Vec<Hindsight<N>>> {
        let leg = |steps: Range<usize>, later: &Hindsight<N>| {
            let (mut pass, mut later, mut found) = (self.pass(), *later, Vec::with_capacity(steps.len()));
            for block in steps.map(|step| self.block(depths.start + step)) {
                later = block.map_or(later, |(rows, block)| pass.smooth(rows, block, later, |_| ()));
                found.push(later);
            }
            (later, found)
        };
        relay(depths.len(), 2 * Self::flops(depths.len() * BLOCK), [latest, &Hindsight::NONE], leg).1
    }
}
