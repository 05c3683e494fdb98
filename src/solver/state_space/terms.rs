//! What needs no filter, and so goes term by term, in time linear in the number of states: draws of the prior, and
//! sums of kernels. Both step x ← Ax + u from time to time, and read x₀.

use std::ops::Range;

use ndarray::ArrayView2;
use rand::RngExt;
use rand::rngs::SmallRng;
use rand_distr::StandardNormal;

use super::algebra::{Matrix, Vector, with_size};
use super::series::{Series, ensure_room};
use super::system::System;
use super::transitions::Transitions;
use super::{BLOCK, FEW_STATES, MAX_IN_A_TERM};
use crate::core::parallel::{self, blocks};
use crate::core::vectors::add_scaled;
use crate::error::Result;
use crate::solver::Solution;

/// The u of each of several states.
pub(super) enum Input<'a> {
    /// √Q z for a standard normal z, which makes x₀ a draw.
    Noise(&'a mut [SmallRng]),
    /// P∞e₀w for a weight w at each time, which makes x₀ the sum of wᵢ k(tᵢ, t) over the times so far.
    Weights(&'a [Vec<f64>]),
}

/// Takes the index of a state, some ranks, and one term's x₀ there.
type Visit<'a> = &'a mut dyn FnMut(usize, Range<usize>, &[f64]);

pub(super) fn simulate(terms: &[System], times: &[f64], mut input: Input, visit: Visit) {
    for term in terms {
        match term.size {
            ..=FEW_STATES => with_size!(term.size, N => simulate_term::<N>(term, times, &mut input, visit)),
            _ => simulate_term::<MAX_IN_A_TERM>(term, times, &mut input, visit),
        }
    }
}

fn simulate_term<const N: usize>(term: &System, times: &[f64], input: &mut Input, visit: Visit) {
    let count = match input {
        Input::Noise(rngs) => rngs.len(),
        Input::Weights(weights) => weights.len(),
    };
    let (mut transitions, mut states) = (Transitions::new(term), vec![Vector::<N>::ZERO; count]);
    let (mut steps, mut values) = (vec![[Matrix::ZERO; 2]; BLOCK.min(times.len())], [0.0; BLOCK]);
    let cross = Vector::from_fn(|i| term.covariance[i]);
    for ranks in blocks(0..times.len(), BLOCK) {
        let since = ranks.start.checked_sub(1).map_or(f64::NEG_INFINITY, |rank| times[rank]);
        transitions.between(since, &times[ranks.clone()]);
        for (gap, [transposed, root]) in steps[..ranks.len()].iter_mut().enumerate() {
            *transposed = transitions.transition.get(gap).t().to_matrix();
            if let Input::Noise(_) = input {
                *root = transitions.noise.get(gap).to_matrix().root();
            }
        }
        for (index, kept) in states.iter_mut().enumerate() {
            let mut state = *kept;
            for ((value, [transposed, root]), rank) in values.iter_mut().zip(&steps).zip(ranks.clone()) {
                state = state * transposed;
                match input {
                    Input::Noise(rngs) => (0..N).filter(|&k| root[k][k] > 0.0).for_each(|k| {
                        state += root[k] * rngs[index].sample::<f64, _>(StandardNormal);
                    }),
                    Input::Weights(weights) => state += cross * weights[index][rank],
                }
                *value = state[0];
            }
            *kept = state;
            visit(index, ranks.clone(), &values);
        }
    }
}

impl Series {
    /// Adds Σ αᵢ k(tᵢ, query) to each mean: over the earlier rows, and in reversed time over the later ones.
    pub(super) fn add_means(&self, queries: ArrayView2<f64>, means: &mut [&mut [f64]]) -> Result<()> {
        let (rows, terms): (_, Vec<_>) = (self.merge(queries, 0)?, self.system.apart().collect());
        let flops = parallel::flops([rows.len(), terms.len(), 1000]);
        let groups = terms.chunks(terms.len().div_ceil(parallel::threads(flops).div_ceil(2)));
        let lists = 2 + self.columns() + 2 * groups.len() * (1 + 2 * means.len());
        ensure_room(&self.system, rows.len(), means.len(), lists)?;
        let (run, observed, columns) = (self.all(), self.runs.rows(), means.len());
        let tasks = groups.flat_map(|terms| [(terms, 1.0), (terms, -1.0)]);
        let alphas: Vec<_> = (0..columns).map(|column| self.weights(column)).collect();
        let parts = parallel::map(flops, tasks, |(terms, sign)| {
            let rank = |step: usize| if sign > 0.0 { step } else { rows.len() - 1 - step };
            let (steps, index) = (0..rows.len(), |step| rows.order.original(rank(step)));
            let times: Vec<f64> = steps.clone().map(|step| sign * rows.times()[rank(step)]).collect();
            let weight = |alpha: &[f64], row| if row < observed { alpha[run.rows.order.original(row)] } else { 0.0 };
            let weights: Vec<_> =
                alphas.iter().map(|alpha| steps.clone().map(|step| weight(alpha, index(step))).collect()).collect();
            let mut sums = vec![vec![0.0; queries.nrows()]; columns];
            simulate(terms, &times, Input::Weights(&weights), &mut |column, steps, values| {
                for (step, value) in steps.zip(values).filter(|(step, _)| index(*step) >= observed) {
                    sums[column][index(step) - observed] += value;
                }
            });
            sums
        });
        parts.iter().for_each(|sums| means.iter_mut().zip(sums).for_each(|(mean, sums)| add_scaled(mean, 1.0, sums)));
        Ok(())
    }
}
