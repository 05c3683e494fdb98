//! The filter and the smoother for many states, a block of rows at a time, so that the work is in matrix products.
//!
//! A block reaches from the time a of the row before it to the time b of its last row. With h reading the function
//! from the state, each of its times t gives a column A(t − a)ᵀh of U and a column A(b − t)P∞h of V, and Φ = A(b − a).
//! The filter keeps the means M of the state, and the part D = P∞ − P of its covariance that the rows explain. The
//! smoother keeps the scores λ and the information Λ, as in [`kalman`](super::kalman). For the block's own covariance K,
//! noise included, and its targets T:
//!
//! ```text
//! filter     S = K − UᵀDU = LLᵀ     W = (V − ΦDU)L⁻ᵀ     E = L⁻¹(T − UᵀM)
//!            D ← ΦDΦᵀ + WWᵀ         M ← ΦM + WE
//! smoother   α = L⁻ᵀ(E − Wᵀλ)       G = WL⁻¹             Z = S⁻¹ + GᵀΛG
//!            λ ← Φᵀλ + Uα           Λ ← ΦᵀΛΦ + UZUᵀ − ΦᵀΛGUᵀ − UGᵀΛΦ
//! ```
//!
//! This is the block Cholesky factorisation of a quasiseparable matrix. α and Z are the block's parts of A⁻¹T and A⁻¹.

mod features;
mod predict;

use std::ops::Range;

use features::Features;
use ndarray::{Array2, ArrayView2, Axis, aview1};

use super::rows::Rows;
use super::series::{Series, Sums};
use super::smoother::Collect;
use super::system::System;
use super::transitions::PullBack;
use crate::core::linalg::{Factor, TILE, add_gram, copy_transposed, multiply_add};
use crate::core::parallel::blocks;
use crate::core::vectors::{add_scaled, dot};
use crate::input::Span;
use crate::kernel::{Covariance, Pairs};
use crate::solver::jitter::is_clear;

/// D and M, or Λ and λ.
#[derive(Clone)]
struct State {
    matrix: Array2<f64>,
    vectors: Array2<f64>,
}

impl State {
    /// The matrix and the leading vectors of a [list](super::kalman::State).
    fn load(list: &[f64], size: usize, columns: usize) -> Self {
        let all = ArrayView2::from_shape((size + columns, size), list).expect("the list holds a state");
        let (matrix, vectors) = all.split_at(Axis(0), size);
        Self { matrix: matrix.to_owned(), vectors: transposed(vectors) }
    }

    fn append_to(&self, list: &mut Vec<f64>) {
        list.extend_from_slice(self.matrix.as_slice().expect("the layout is standard"));
        list.extend(self.vectors.t());
    }
}

/// Some rows, given the earlier ones.
struct Block<'a> {
    system: &'a System,
    since: f64,
    times: &'a [f64],
    /// The filter's, at `since`.
    before: State,
    features: Features,
    /// DU
    explained: Array2<f64>,
    /// L
    factor: Factor,
    is_clear: bool,
    /// Wᵀ
    cross: Array2<f64>,
}

/// What the smoother finds in a block.
struct Smoothed {
    /// α
    weights: Array2<f64>,
    /// Z
    inverse: Array2<f64>,
    /// ΛG
    pulled_gains: Array2<f64>,
    /// ΛΦ
    pulled_transition: Array2<f64>,
    before: State,
}

impl<'a> Block<'a> {
    fn new(system: &'a System, rows: &'a Rows, block: Range<usize>, before: State) -> Self {
        let (since, times) = (rows.time_before(block.start), &rows.times()[block.clone()]);
        let features = Features::new(system, since, times, times.last().copied().unwrap_or(f64::INFINITY));
        let explained = product(before.matrix.view(), features.from_past.view());
        let mut covariance = between(system.kernel(), times, times);
        block.clone().enumerate().for_each(|(i, row)| covariance[[i, i]] += rows.problem.noise(row));
        multiply_add(covariance.view_mut(), -1.0, features.from_past.t(), explained.view());
        let factor = Factor::new(&covariance.view()).ok();
        let stands_clear =
            |(pivot, row): (f64, usize)| is_clear(pivot * pivot, system.variance, rows.problem.noise(row));
        let is_clear = factor.as_ref().is_some_and(|factor| factor.diagonal().zip(block).all(stands_clear));
        // Rows that were once accepted may be cut into other blocks, which rounding must not fail.
        let raised =
            |share: f64| Factor::new(&(Array2::eye(times.len()) * share * system.variance + &covariance).view()).ok();
        let factor = factor.or_else(|| [1e-14, 1e-11, 1e-8].into_iter().find_map(raised));
        let factor = factor.or_else(|| Factor::new(&Array2::eye(times.len()).view()).ok()).unwrap_or_default();
        let mut cross = transposed((&features.to_future - system.times(&features.transition, explained.view())).view());
        factor.forward_many(cross.view_mut());
        Self { system, since, times, before, features, explained, factor, is_clear, cross }
    }

    /// E, for these targets and the means M that go with them.
    fn innovations(&self, mut targets: Array2<f64>, means: &Array2<f64>) -> Array2<f64> {
        multiply_add(targets.view_mut(), -1.0, self.features.from_past.t(), means.view());
        self.factor.forward_many(targets.view_mut());
        targets
    }

    /// ΦM + WE
    fn means_after(&self, means: &Array2<f64>, innovations: &Array2<f64>) -> Array2<f64> {
        let mut after = self.system.times(&self.features.transition, means.view());
        multiply_add(after.view_mut(), 1.0, self.cross.t(), innovations.view());
        after
    }

    fn filter(&self, innovations: &Array2<f64>) -> State {
        let carry = |matrix: ArrayView2<f64>| self.system.times(&self.features.transition, matrix);
        let mut matrix = carry(transposed(carry(self.before.matrix.view()).view()).view());
        add_gram(matrix.view_mut(), 1.0, self.cross.view());
        State { matrix, vectors: self.means_after(&self.before.vectors, innovations) }
    }

    /// α, and λ before the block.
    fn smooth_scores(&self, mut innovations: Array2<f64>, scores: &Array2<f64>) -> [Array2<f64>; 2] {
        multiply_add(innovations.view_mut(), -1.0, self.cross.view(), scores.view());
        self.factor.backward_many(innovations.view_mut());
        let mut before = self.system.transposed_times(&self.features.transition, scores.view());
        multiply_add(before.view_mut(), 1.0, self.features.from_past.view(), innovations.view());
        [innovations, before]
    }

    fn smooth(&self, innovations: Array2<f64>, after: &State) -> Smoothed {
        let back = |matrix: &Array2<f64>| self.system.transposed_times(&self.features.transition, matrix.view());
        let (mut gains, mut inverse) = (self.cross.clone(), Array2::eye(self.times.len()));
        self.factor.backward_many(gains.view_mut());
        self.factor.forward_many(inverse.view_mut());
        self.factor.backward_many(inverse.view_mut());
        let pulled_gains = product(after.matrix.view(), gains.t());
        multiply_add(inverse.view_mut(), 1.0, gains.view(), pulled_gains.view());

        // Λ before the block is `half` plus its transpose, and so exactly symmetric.
        let (pulled_transition, mut left) = (transposed(back(&after.matrix).view()), -back(&pulled_gains));
        let (mut half, from_past) = (back(&pulled_transition) * 0.5, self.features.from_past.view());
        multiply_add(left.view_mut(), 0.5, from_past, inverse.view());
        multiply_add(half.view_mut(), 1.0, left.view(), from_past.t());
        let [weights, vectors] = self.smooth_scores(innovations, &after.vectors);
        let before = State { matrix: transposed(half.view()) + half, vectors };
        Smoothed { weights, inverse, pulled_gains, pulled_transition, before }
    }

    /// With Ω = ααᵀ − Z, the evidence has these derivatives:
    ///
    /// ```text
    /// by K: ½Ω    by V: V̄ = λαᵀ + ΛG    by U: Mαᵀ − DUΩ − DΦᵀV̄    by Φ: λ(M − DΦᵀλ)ᵀ − V̄UᵀD + ΛΦD
    /// ```
    fn differentiate(&self, smoothed: &Smoothed, scores: &Array2<f64>, pull_back: &mut PullBack, gradient: &mut [f64]) {
        let (Smoothed { weights, inverse, .. }, State { matrix, vectors: means }) = (smoothed, &self.before);
        let back = |matrix: &Array2<f64>| self.system.transposed_times(&self.features.transition, matrix.view());
        let (mut omega, mut by_future) = (-inverse, smoothed.pulled_gains.clone());
        multiply_add(omega.view_mut(), 1.0, weights.view(), weights.t());
        multiply_add(by_future.view_mut(), 1.0, scores.view(), weights.t());
        let (mut by_past, mut sums) = (product(means.view(), weights.t()), means.clone());
        multiply_add(by_past.view_mut(), -1.0, self.explained.view(), omega.view());
        multiply_add(by_past.view_mut(), -1.0, matrix.view(), back(&by_future).view());
        multiply_add(sums.view_mut(), -1.0, matrix.view(), back(scores).view());
        let by_entry = |[i, j]: [usize; 2]| {
            let across = |a: &Array2<f64>, b: &Array2<f64>| dot(row(a, i), row(b, j));
            across(scores, &sums) - across(&by_future, &self.explained) + across(&smoothed.pulled_transition, matrix)
        };
        let by_transition = self.system.entries.iter().map(|entry| by_entry(entry.place)).collect();
        let by_features = Features { from_past: by_past, to_future: by_future, transition: by_transition };
        by_features.pull_back(self.system, self.since, self.times, pull_back);

        let (x, omega) = (Span::new(self.times, self.times.len()), omega * 0.5);
        for rows in blocks(0..x.len(), TILE.div_ceil(x.len())) {
            let weights = &omega.as_slice().expect("the layout is standard")[rows.start * x.len()..];
            self.system.kernel().add_gradient(Pairs::grid(x.span(rows), x), weights, gradient);
        }
    }
}

impl Series {
    /// As [`filter`](Self::filter).
    pub(super) fn filter_blocks(
        &self,
        rows: &Rows,
        blocks: &[Range<usize>],
        start: &[f64],
    ) -> (Vec<f64>, (Vec<f64>, Sums)) {
        let (mut state, mut sums) = (State::load(start, self.system.size, self.columns()), Sums::zero(self.columns()));
        let (mut states, mut end) = (Vec::with_capacity(blocks.len() * start.len()), Vec::new());
        for range in blocks {
            state.append_to(&mut states);
            let block = Block::new(&self.system, rows, range.clone(), state);
            let innovations = block.innovations(targets(rows, range.clone(), self.columns()), &block.before.vectors);
            multiply_add(sums.gram.view_mut(), 1.0, innovations.t(), innovations.view());
            sums.log_determinant += block.factor.log_determinant();
            sums.is_clear &= block.is_clear;
            state = block.filter(&innovations);
        }
        state.append_to(&mut end);
        (end, (states, sums))
    }

    /// The block that has this many after it, with the innovations of the leading columns.
    fn replay(&self, later: usize, columns: usize) -> (Block<'_>, Array2<f64>) {
        let (run, index) = self.block(later);
        let (range, before) = (run.blocks[index].clone(), State::load(run.state(index), self.system.size, columns));
        let block = Block::new(&self.system, &run.rows, range.clone(), before);
        let innovations = block.innovations(targets(&run.rows, range, columns), &block.before.vectors);
        (block, innovations)
    }

    /// As [`smooth_piece`](Self::smooth_piece).
    pub(super) fn smooth_blocks(
        &self,
        depths: Range<usize>,
        later: &[f64],
        what: Collect,
    ) -> (Vec<f64>, Vec<Vec<f64>>) {
        let (mut state, mut end) = (State::load(later, self.system.size, self.columns()), Vec::new());
        let mut found = vec![Vec::new(); if what == Collect::States { 1 } else { 1 + self.columns() }];
        let (mut pull_back, mut gradient) = (PullBack::new(&self.system), vec![0.0; self.system.parameter_count]);
        for depth in depths {
            let (block, innovations) = self.replay(depth, self.columns());
            let smoothed = block.smooth(innovations, &state);
            if what == Collect::States {
                smoothed.before.append_to(&mut found[0]);
            } else {
                let lists = [smoothed.inverse.diag()].into_iter().chain(smoothed.weights.columns());
                found.iter_mut().zip(lists).for_each(|(list, of_block)| list.extend(of_block.iter().rev()));
            }
            if what == Collect::Gradient {
                block.differentiate(&smoothed, &state.vectors, &mut pull_back, &mut gradient);
            }
            state = smoothed.before;
        }
        add_scaled(&mut gradient, 1.0, &pull_back.finish());
        found.extend((what == Collect::Gradient).then_some(gradient));
        state.append_to(&mut end);
        (end, found)
    }
}

fn targets(rows: &Rows, block: Range<usize>, columns: usize) -> Array2<f64> {
    let mut targets = Array2::zeros((block.len(), columns));
    let pairs = targets.columns_mut().into_iter().zip(&*rows.targets);
    pairs.for_each(|(mut column, all)| column.assign(&aview1(&all[block.clone()])));
    targets
}

/// The covariances of two lists of times.
fn between(kernel: &Covariance, a: &[f64], b: &[f64]) -> Array2<f64> {
    let mut matrix = Array2::zeros((a.len(), b.len()));
    kernel.fill_block(Span::new(a, a.len()), Span::new(b, b.len()), matrix.view_mut());
    matrix
}

fn product(a: ArrayView2<f64>, b: ArrayView2<f64>) -> Array2<f64> {
    let mut product = Array2::zeros((a.nrows(), b.ncols()));
    multiply_add(product.view_mut(), 1.0, a, b);
    product
}

/// In the standard layout.
fn transposed(matrix: ArrayView2<f64>) -> Array2<f64> {
    let mut transposed = Array2::zeros((matrix.ncols(), matrix.nrows()));
    copy_transposed(transposed.view_mut(), matrix);
    transposed
}

fn row(matrix: &Array2<f64>, index: usize) -> &[f64] {
    &matrix.as_slice().expect("the layout is standard")[index * matrix.ncols()..][..matrix.ncols()]
}
