//! The filter and the smoother over a block of rows.
//!
//! Only the filter's state at the start of each block is kept. Filtering a block again is quicker than writing every
//! step to fresh memory, and it lets a prediction touch just the block that it falls in. The matrices' recursions wait
//! on their own results, so the columns of the targets share their loops and cost little.

use std::ops::Range;

use super::BLOCK;
use super::algebra::{Matrix, Vector, sized};
use super::kalman::{State, States, Update};
use super::rows::Rows;
use super::stack::{Batch, OfGap};
use super::system::System;
use super::transitions::Transitions;
use crate::core::segments::Segment;

/// Rows that have been filtered.
#[derive(Debug)]
pub(super) struct Run<const N: usize> {
    pub(super) rows: Rows,
    /// At most [`BLOCK`] rows each.
    pub(super) blocks: Vec<Range<usize>>,
    /// The filter's, at the row before each block.
    pub(super) states: States<N>,
}

impl<const N: usize> Segment for Run<N> {
    fn rows(&self) -> usize {
        self.rows.len()
    }

    fn join(&self, later: &Self) -> Self {
        let (mut blocks, mut states, offset) = (self.blocks.clone(), self.states.clone(), self.rows.len());
        let mut state = State::new(Matrix::ZERO, self.rows.targets.len());
        for (index, block) in later.blocks.iter().enumerate() {
            match blocks.last_mut() {
                Some(last) if last.len() + block.len() <= BLOCK => last.end += block.len(),
                _ => {
                    blocks.push(block.start + offset..block.end + offset);
                    later.states.load(index, &mut state);
                    states.push(&state);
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

/// What the smoother knows at one row.
pub(super) struct Smoothed<'a, const N: usize> {
    /// Its place in the block.
    pub(super) gap: usize,
    /// P at the row before, and A from there.
    pub(super) covariance: &'a Matrix<N>,
    pub(super) transition: OfGap<'a, N>,
    pub(super) update: &'a Update<N>,
    /// Λ, with the row itself.
    pub(super) information: &'a Matrix<N>,
    /// Its entry of the diagonal of A⁻¹.
    pub(super) precision: f64,
    pub(super) columns: &'a [Column<N>],
}

/// Working space for one block at a time.
pub(super) struct Pass<'a, const N: usize> {
    pub(super) transitions: Transitions<'a>,
    pub(super) filter: State<N>,
    pub(super) smoother: State<N>,
    pub(super) columns: Vec<Column<N>>,
    /// After a replay, P at the row before each row, and what the row did.
    pub(super) steps: Vec<(Matrix<N>, Update<N>)>,
}

impl<'a, const N: usize> Pass<'a, N> {
    /// For the leading `columns` of the targets, with both states at 0.
    pub(super) fn new(system: &'a System, columns: usize) -> Self {
        let (numbers, vectors, zero) = (Batch::ZERO, [Vector::ZERO; BLOCK], State::new(Matrix::ZERO, columns));
        Self {
            transitions: Transitions::new(system, N),
            filter: zero.clone(),
            smoother: zero,
            columns: vec![Column { innovations: numbers, means: vectors, scores: vectors, weights: numbers }; columns],
            steps: Vec::new(),
        }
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
            sized!(
                N,
                for (mean, column) in means.iter_mut().zip(&mut *columns) {
                    let predicted = transitions.transition.get(gap) * *mean;
                    column.means[gap] = *mean;
                    column.innovations[gap] -= predicted[0];
                    *mean = predicted + update.gain() * column.innovations[gap];
                }
            );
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

    /// Carries the smoother back from the last row of a block to the row before it. Λ stays as it is unless asked for.
    #[inline(always)]
    pub(super) fn smooth(
        &mut self,
        run: &Run<N>,
        index: usize,
        with_information: bool,
        mut visit: impl FnMut(Smoothed<N>),
    ) {
        run.states.load(index, &mut self.filter);
        self.replay(&run.rows, run.blocks[index].clone());
        let (mut information, steps) = (self.smoother.matrix, &self.steps[..self.steps.len().min(BLOCK)]);
        let (scores, columns) = (&mut self.smoother.vectors[..], &mut self.columns[..]);
        for (gap, (covariance, update)) in steps.iter().enumerate().rev() {
            let transition = self.transitions.transition.get(gap);
            let precision = if with_information { sized!(N, update.smooth(&mut information)) } else { 0.0 };
            sized!(
                N,
                for (kept, column) in scores.iter_mut().zip(&mut *columns) {
                    let mut score = *kept;
                    column.weights[gap] = update.smooth_score(&mut score, column.innovations[gap]);
                    column.scores[gap] = score;
                    *kept = transition.t() * score;
                }
            );
            visit(Smoothed { gap, covariance, transition, update, information: &information, precision, columns });
            if with_information {
                sized!(N, information = transition.t().sandwich(&information));
            }
        }
        self.smoother.matrix = information;
    }
}
