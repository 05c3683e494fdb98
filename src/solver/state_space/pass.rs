//! The filter and the smoother over many rows.
//!
//! Only the belief at the start of each block is kept. Filtering a block again is quicker than writing every step to
//! fresh memory, and it lets a prediction touch just the block that it falls in.

use std::ops::Range;

use super::BLOCK;
use super::algebra::Vector;
use super::kalman::{Belief, Hindsight, Update};
use super::rows::Rows;
use super::stack::OfGap;
use super::system::System;
use super::transitions::Transitions;
use crate::core::segments::Segment;
use crate::solver::jitter::Jitter;

/// Rows that have been filtered.
#[derive(Debug)]
pub(super) struct Run<const N: usize> {
    pub(super) rows: Rows,
    pub(super) blocks: Vec<Block<N>>,
}

/// At most [`BLOCK`] rows, and the belief at the time of the row before them.
#[derive(Clone, Debug)]
pub(super) struct Block<const N: usize> {
    pub(super) rows: Range<usize>,
    pub(super) since: f64,
    pub(super) belief: Belief<N>,
}

impl<const N: usize> Segment for Run<N> {
    fn rows(&self) -> usize {
        self.rows.len()
    }

    fn join(&self, later: &Self) -> Self {
        let (mut blocks, offset) = (self.blocks.clone(), self.rows.len());
        for block in &later.blocks {
            let rows = block.rows.start + offset..block.rows.end + offset;
            match blocks.last_mut() {
                Some(last) if rows.end - last.rows.start <= BLOCK => last.rows.end = rows.end,
                _ => blocks.push(Block { rows, ..*block }),
            }
        }
        Self { rows: self.rows.join(&later.rows), blocks }
    }
}

/// What the filter did at one row.
pub(super) struct Step<const N: usize> {
    /// At the time of the row before.
    pub(super) earlier: Belief<N>,
    pub(super) update: Update<N>,
}

/// What the smoother knows at one row.
pub(super) struct Smoothed<'a, const N: usize> {
    pub(super) rank: usize,
    pub(super) step: &'a Step<N>,
    /// From the row before.
    pub(super) transition: OfGap<'a, N>,
    /// Of the rows after this one, and with this one too.
    pub(super) later: &'a Hindsight<N>,
    pub(super) hindsight: &'a Hindsight<N>,
}

/// Working space for one block at a time.
pub(super) struct Pass<'a, const N: usize> {
    system: &'a System,
    jitter: Jitter,
    pub(super) transitions: Transitions<'a>,
    pub(super) steps: Vec<Step<N>>,
}

impl<'a, const N: usize> Pass<'a, N> {
    pub(super) fn new(system: &'a System, jitter: Jitter) -> Self {
        Self { system, jitter, transitions: Transitions::new(system, N), steps: Vec::new() }
    }

    /// The noise variance of a row, with the jitter.
    #[inline(always)]
    pub(super) fn noise(&self, rows: &Rows, rank: usize) -> f64 {
        let noise = rows.problem.noise(rank);
        if self.jitter.0 == 0.0 { noise } else { noise + self.jitter.added(self.system.variance + noise, 0.0) }
    }

    /// Filters a block again, and leaves its transitions and its steps here.
    #[inline(never)]
    pub(super) fn replay(&mut self, rows: &Rows, block: &Block<N>) {
        let mut steps = std::mem::take(&mut self.steps);
        steps.clear();
        steps.reserve(block.rows.len());
        self.filter(rows, block, |_, &earlier, update| steps.push(Step { earlier, update }));
        self.steps = steps;
    }

    /// Returns the belief at the block's last row.
    #[inline(always)]
    pub(super) fn filter(
        &mut self,
        rows: &Rows,
        block: &Block<N>,
        mut visit: impl FnMut(usize, &Belief<N>, Update<N>),
    ) -> Belief<N> {
        self.transitions.between(block.since, &rows.times()[block.rows.clone()]);
        let mut belief = block.belief;
        for (gap, rank) in block.rows.clone().enumerate() {
            let mut next = belief.advance(&self.transitions, gap);
            visit(rank, &belief, next.observe(rows.residuals[rank], self.noise(rows, rank)));
            belief = next;
        }
        belief
    }

    /// Visits the block's rows backwards. Takes the hindsight at its last row, and returns that at the row before it.
    #[inline(always)]
    pub(super) fn smooth(
        &mut self,
        rows: &Rows,
        block: &Block<N>,
        mut later: Hindsight<N>,
        mut visit: impl FnMut(Smoothed<N>),
    ) -> Hindsight<N> {
        self.replay(rows, block);
        for (gap, step) in self.steps.iter().enumerate().rev() {
            let (hindsight, transition) = (&later.observe(&step.update), self.transitions.transition.get(gap));
            visit(Smoothed { rank: block.rows.start + gap, step, transition, later: &later, hindsight });
            later = hindsight.retreat(&self.transitions, gap);
        }
        later
    }

    /// Visits all rows backwards.
    pub(super) fn smooth_all(&mut self, run: &Run<N>, mut visit: impl FnMut(Smoothed<N>)) {
        run.blocks.iter().rfold(Hindsight::NONE, |later, block| self.smooth(&run.rows, block, later, &mut visit));
    }

    /// Turns other residuals of the block that was just replayed into their innovations, and carries their `mean`.
    pub(super) fn innovate(&self, mean: &mut Vector<N>, residuals: &mut [f64]) {
        *mean = self.steps.iter().zip(residuals).enumerate().fold(*mean, |mean, (gap, (step, residual))| {
            let predicted = self.transitions.transition.get(gap) * mean;
            *residual -= predicted[0];
            predicted + step.update.gain() * *residual
        });
    }
}
