//! The filter and the smoother over a block of rows.
//!
//! Only the filter's state at the start of each block is kept. Filtering a block again is quicker than writing every
//! step to fresh memory, and it lets a prediction touch just the block that it falls in. The matrices' recursions wait
//! on their own results, so the columns of the targets share their loops and cost little.

use std::ops::Range;

use super::BLOCK;
use super::algebra::{Matrix, Vector, sized};
use super::kalman::{State, Update};
use super::rows::Rows;
use super::stack::{Batch, OfGap};
use super::system::System;
use super::transitions::Transitions;
use crate::core::segments::Segment;

/// Rows that have been filtered.
#[derive(Debug)]
pub(super) struct Run {
    pub(super) rows: Rows,
    /// At most [`BLOCK`] rows each.
    pub(super) blocks: Vec<Range<usize>>,
    /// The filter's, at the row before each block.
    pub(super) states: Vec<f64>,
}

impl Run {
    fn state(&self, index: usize) -> &[f64] {
        let len = self.states.len() / self.blocks.len();
        &self.states[index * len..][..len]
    }
}

impl Segment for Run {
    fn rows(&self) -> usize {
        self.rows.len()
    }

    fn join(&self, later: &Self) -> Self {
        let (mut blocks, mut states, offset) = (self.blocks.clone(), self.states.clone(), self.rows.len());
        for (index, block) in later.blocks.iter().enumerate() {
            match blocks.last_mut() {
                Some(last) if last.len() + block.len() <= BLOCK => last.end += block.len(),
                _ => {
                    blocks.push(block.start + offset..block.end + offset);
                    states.extend(later.state(index));
                }
            }
        }
        Self { rows: self.rows.join(&later.rows), blocks, states }
    }
}

/// One column of the targets, at each row of a block.
#[derive(Clone)]
pub(super) struct Column<const N: usize> {
    /// v
    pub(super) innovations: Batch,
    /// m, at the row before.
    pub(super) means: [Vector<N>; BLOCK],
    /// λ, with the row itself.
    pub(super) scores: [Vector<N>; BLOCK],
    /// The entries of A⁻¹r.
    pub(super) weights: Batch,
}

/// Working space for one block at a time.
pub(super) struct Pass<'a, const N: usize> {
    pub(super) transitions: Transitions<'a>,
    pub(super) filter: State<N>,
    pub(super) smoother: State<N>,
    pub(super) columns: Vec<Column<N>>,
    /// After a replay, P at the row before each row, and what the row did.
    pub(super) steps: Vec<(Matrix<N>, Update<N>)>,
    /// After smoothing, for each row from the last back: Λ with the row itself, and its entry of the diagonal of A⁻¹.
    pub(super) smoothed: Vec<(Matrix<N>, f64)>,
}

impl<'a, const N: usize> Pass<'a, N> {
    /// For the leading `columns` of the targets, with both states at 0.
    pub(super) fn new(system: &'a System, columns: usize) -> Self {
        let (numbers, vectors) = (Batch::ZERO, [Vector::ZERO; BLOCK]);
        let zero = || State { matrix: Matrix::ZERO, vectors: vec![Vector::ZERO; columns] };
        let columns = vec![Column { innovations: numbers, means: vectors, scores: vectors, weights: numbers }; columns];
        let transitions = Transitions::new(system);
        Self { transitions, filter: zero(), smoother: zero(), columns, steps: Vec::new(), smoothed: Vec::new() }
    }

    /// Carries the filter through a block. `visit` takes a row's place in it, P at the row before, and its update.
    #[inline(always)]
    pub(super) fn filter(
        &mut self,
        rows: &Rows,
        block: Range<usize>,
        mut visit: impl FnMut(usize, &Matrix<N>, Update<N>),
    ) {
        self.transitions.between(rows.time_before(block.start), &rows.times()[block.clone()]);
        for (column, targets) in self.columns.iter_mut().zip(&*rows.targets) {
            column.innovations.0[..block.len()].copy_from_slice(&targets[block.clone()]);
        }
        let (transitions, mut covariance) = (&self.transitions, self.filter.matrix);
        let (means, columns) = (&mut self.filter.vectors[..], &mut self.columns[..]);
        for gap in 0..block.len().min(BLOCK) {
            let earlier = covariance;
            let update = Update::filter(&mut covariance, transitions, gap, rows.problem.noise(block.start + gap));
            sized!(N, {
                let forward = transitions.transition.get(gap).times(columns.len());
                for (mean, column) in means.iter_mut().zip(&mut *columns) {
                    let predicted = forward(*mean);
                    column.means[gap] = *mean;
                    column.innovations[gap] -= predicted[0];
                    *mean = predicted + update.gain() * column.innovations[gap];
                }
            });
            visit(gap, &earlier, update);
        }
        self.filter.matrix = covariance;
    }

    /// Filters a block, and keeps its steps.
    #[inline(never)]
    pub(super) fn replay(&mut self, rows: &Rows, block: Range<usize>) {
        let mut steps = std::mem::take(&mut self.steps);
        steps.clear();
        steps.reserve(block.len());
        self.filter(rows, block, |_, &earlier, update| steps.push((earlier, update)));
        self.steps = steps;
    }

    /// Smooths a block, and keeps each Λ if that is asked for.
    #[inline(never)]
    pub(super) fn smooth(&mut self, run: &Run, index: usize, with_information: bool) {
        let mut smoothed = std::mem::take(&mut self.smoothed);
        smoothed.clear();
        self.smooth_with(run, index, with_information, |_, _, _, (information, precision), _| {
            smoothed.push((*information, precision));
        });
        self.smoothed = smoothed;
    }

    /// Carries the smoother back from the last row of a block to the row before it. If Λ is asked for, `visit` takes
    /// each row's place, P at the row before and A from there, what [`Self::smoothed`] would hold, and the columns.
    #[inline(always)]
    pub(super) fn smooth_with(
        &mut self,
        run: &Run,
        index: usize,
        with_information: bool,
        mut visit: impl FnMut(usize, &Matrix<N>, OfGap<N>, (&Matrix<N>, f64), &[Column<N>]),
    ) {
        self.filter.load(run.state(index));
        self.replay(&run.rows, run.blocks[index].clone());
        let (mut information, steps) = (self.smoother.matrix, &self.steps[..self.steps.len().min(BLOCK)]);
        let (scores, columns) = (&mut self.smoother.vectors[..], &mut self.columns[..]);
        for (gap, (covariance, update)) in steps.iter().enumerate().rev() {
            let transition = self.transitions.transition.get(gap);
            let precision = if with_information { sized!(N, update.smooth(&mut information)) } else { 0.0 };
            sized!(N, {
                let back = transition.t().times(columns.len());
                for (kept, column) in scores.iter_mut().zip(&mut *columns) {
                    let mut score = *kept;
                    column.weights[gap] = update.smooth_score(&mut score, column.innovations[gap]);
                    column.scores[gap] = score;
                    *kept = back(score);
                }
            });
            if with_information {
                visit(gap, covariance, transition, (&information, precision), columns);
                sized!(N, information = transition.t().sandwich(&information));
            }
        }
        self.smoother.matrix = information;
    }
}
