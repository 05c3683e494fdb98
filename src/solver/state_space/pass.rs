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
use super::stack::Batch;
use super::system::System;
use super::transitions::Transitions;
use crate::core::segments::Segment;

/// Rows that have been filtered.
#[derive(Debug)]
pub(super) struct Run {
    pub(super) rows: Rows,
    /// None is longer than the system's.
    pub(super) blocks: Vec<Range<usize>>,
    /// The filter's, at the row before each block.
    pub(super) states: Vec<f64>,
}

impl Run {
    pub(super) fn state(&self, index: usize) -> &[f64] {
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
    /// After smoothing, for each row: Λ with the row itself, and its entry of the diagonal of A⁻¹.
    pub(super) informations: Vec<Matrix<N>>,
    pub(super) precisions: Batch,
}

impl<'a, const N: usize> Pass<'a, N> {
    /// For the leading `columns` of the targets, with both states at 0.
    pub(super) fn new(system: &'a System, columns: usize) -> Self {
        let (precisions, vectors) = (Batch::ZERO, [Vector::ZERO; BLOCK]);
        let [filter, smoother] = [(); 2].map(|_| State { matrix: Matrix::ZERO, vectors: vec![Vector::ZERO; columns] });
        let column = Column { innovations: Batch::ZERO, means: vectors, scores: vectors, weights: Batch::ZERO };
        let (transitions, columns) = (Transitions::new(system), vec![column; columns]);
        Self { transitions, filter, smoother, columns, steps: Vec::new(), informations: Vec::new(), precisions }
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
        let (mut covariance, means, columns) =
            (self.filter.matrix, &mut self.filter.vectors[..], &mut self.columns[..]);
        for gap in 0..block.len().min(BLOCK) {
            let (earlier, noise) = (covariance, rows.problem.noise(block.start + gap));
            visit(gap, &earlier, Self::step(&self.transitions, gap, noise, &mut covariance, means, columns));
        }
        self.filter.matrix = covariance;
    }

    /// One row of [`Self::filter`]. Apart from `visit`, a large one is compiled only once.
    #[inline(always)]
    fn step(
        transitions: &Transitions,
        gap: usize,
        noise: f64,
        covariance: &mut Matrix<N>,
        means: &mut [Vector<N>],
        columns: &mut [Column<N>],
    ) -> Update<N> {
        sized!(N, {
            let update = Update::filter(covariance, transitions, gap, noise);
            let forward = transitions.transition.get(gap).times(columns.len());
            for (mean, column) in means.iter_mut().zip(columns) {
                let predicted = forward(*mean);
                column.means[gap] = *mean;
                column.innovations[gap] -= predicted[0];
                *mean = predicted + update.gain() * column.innovations[gap];
            }
            update
        })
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

    /// Carries the smoother back from the last row of a block to the row before it, with Λ if that is asked for.
    #[inline(never)]
    pub(super) fn smooth(&mut self, run: &Run, index: usize, with_information: bool) {
        self.filter.load(run.state(index));
        self.replay(&run.rows, run.blocks[index].clone());
        self.informations.resize(if with_information { self.steps.len() } else { 0 }, Matrix::ZERO);
        let (mut information, kept) = (self.smoother.matrix, &mut self.informations[..]);
        let (scores, columns) = (&mut self.smoother.vectors[..], &mut self.columns[..]);
        for (gap, (_, update)) in (0..BLOCK).zip(&self.steps).rev() {
            sized!(N, {
                let transposed = self.transitions.transition.get(gap).t();
                let back = transposed.times(columns.len());
                for (kept, column) in scores.iter_mut().zip(&mut *columns) {
                    let mut score = *kept;
                    column.weights[gap] = update.smooth_score(&mut score, column.innovations[gap]);
                    column.scores[gap] = score;
                    *kept = back(score);
                }
                if let Some(kept) = kept.get_mut(gap) {
                    self.precisions[gap] = update.smooth(&mut information);
                    *kept = information;
                    information = transposed.sandwich(&information);
                }
            });
        }
        self.smoother.matrix = information;
    }
}
