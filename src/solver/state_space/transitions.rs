//! A system's A and Q for a block of gaps, and the chain rule back from them to the kernel's parameters.

use super::BLOCK;
use super::algebra::Vector;
use super::process::{Cell, Process};
use super::stack::{Batch, Stack};
use super::system::{Entry, System, Term};
use crate::core::simd::with_simd;

pub(super) struct Transitions<'a> {
    system: &'a System,
    pub(super) gaps: Batch,
    cells: Vec<Cell>,
    /// A
    pub(super) transition: Stack<'a>,
    /// Q
    pub(super) noise: Stack<'a>,
}

impl<'a> Transitions<'a> {
    pub(super) fn new(system: &'a System) -> Self {
        let [transition, noise] =
            system.supports.each_ref().map(|support| Stack::new(support, system.covariance.len().isqrt()));
        Self { system, gaps: Batch::ZERO, cells: vec![Cell::ZERO; system.stationary.len()], transition, noise }
    }

    /// Discretises the gap before each of some `times`, and gaps of 0 for the rest of the block.
    pub(super) fn between(&mut self, since: f64, times: &[f64]) {
        self.gaps[0] = times[0] - since;
        self.gaps.0[1..].iter_mut().zip(times[1..].iter().zip(times)).for_each(|(gap, (to, from))| *gap = to - from);
        self.gaps.0[times.len()..].fill(0.0);
        self.discretise();
    }

    /// Only the processes' own matrices, from which any [`entry`](Self::entry) follows.
    pub(super) fn discretise_cells(&mut self) {
        with_simd!(|simd| for process in &self.system.processes {
            process.discretise(simd, &self.gaps, &mut self.cells[process.first_cell..]);
        });
    }

    /// An entry of A₁ ⊗ A₂, and so on through the factors.
    #[inline(always)]
    pub(super) fn entry(&self, entry: &Entry) -> Batch {
        self.kronecker(entry)[0]
    }

    pub(super) fn discretise(&mut self) {
        self.discretise_cells();
        with_simd!(|_simd| {
            self.transition.clear();
            self.noise.clear();
            for entry in &self.system.entries {
                let [transition, noise] = self.kronecker(entry);
                for &(at, sign) in &entry.in_transition {
                    *self.transition.entry(at) += transition * sign;
                }
                for &at in &entry.in_covariance {
                    *self.noise.entry(at) += noise * self.system.terms[entry.term].variance;
                }
            }
        });
    }

    /// An entry of A₁ ⊗ A₂ and of Q = Q₁ ⊗ P₂ + (P₁ − Q₁) ⊗ Q₂, and so on through the factors.
    #[inline(always)]
    fn kronecker(&self, entry: &Entry) -> [Batch; 2] {
        let factor = |cell: usize| (&self.cells[cell], self.system.stationary[cell]);
        let (&Cell { mut transition, mut noise, .. }, mut stationary) = factor(entry.cells[0]);
        for (next, next_stationary) in entry.cells[1..].iter().copied().map(factor) {
            transition = transition * next.transition;
            noise = noise * next_stationary + (Vector([stationary; BLOCK]) - noise) * next.noise;
            stationary *= next_stationary;
        }
        [transition, noise]
    }
}

/// Sums the gradient over blocks.
pub(super) struct PullBack<'a> {
    system: &'a System,
    /// The derivatives for one block: by A with P∞ held, and by Q with A held.
    pub(super) by_transition: Stack<'a>,
    pub(super) by_noise: Stack<'a>,
    by_cells: Vec<Batch>,
    /// By each term's variance.
    pub(super) by_terms: Vec<Batch>,
    by_parameters: Vec<Batch>,
}

impl<'a> PullBack<'a> {
    pub(super) fn new(system: &'a System) -> Self {
        let [by_transition, by_noise] =
            system.supports.each_ref().map(|support| Stack::new(support, system.covariance.len().isqrt()));
        let counts = [system.stationary.len(), system.terms.len(), system.parameter_count];
        let [by_cells, by_terms, by_parameters] = counts.map(|count| vec![Batch::ZERO; count]);
        Self { system, by_transition, by_noise, by_cells, by_terms, by_parameters }
    }

    /// Gaps of 0 add nothing, whatever derivatives an earlier block left for them.
    pub(super) fn add(&mut self, block: &Transitions) {
        with_simd!(|_simd| {
            for entry in &self.system.entries {
                let ([_, noise], mut by_entry) = (block.kronecker(entry), Batch::ZERO);
                for &at in &entry.in_covariance {
                    self.by_terms[entry.term] += *self.by_noise.entry(at) * noise;
                }
                for &(at, sign) in &entry.in_transition {
                    by_entry += *self.by_transition.entry(at) * sign;
                }
                self.add_entry(block, entry, by_entry);
            }
        });
        self.add_cells(block);
    }

    /// Passes a derivative by an entry of A on to its cells.
    #[inline(always)]
    pub(super) fn add_entry(&mut self, block: &Transitions, entry: &Entry, by_entry: Batch) {
        for &cell in &entry.cells {
            let mut by_cell = by_entry;
            for &other in entry.cells.iter().filter(|other| **other != cell) {
                by_cell = by_cell * block.cells[other].transition;
            }
            self.by_cells[cell] += by_cell;
        }
    }

    /// Passes what the cells have gathered on to the parameters.
    pub(super) fn add_cells(&mut self, block: &Transitions) {
        with_simd!(|_simd| {
            for process @ &Process { first_cell: first, .. } in &self.system.processes {
                process.pull_back(&block.gaps, &block.cells[first..], &self.by_cells[first..], &mut self.by_parameters);
            }
            self.by_cells.fill(Batch::ZERO);
        });
    }

    /// The gradient by the kernel's parameters.
    pub(super) fn finish(self) -> Vec<f64> {
        let mut gradient: Vec<f64> = self.by_parameters.iter().map(|sums| sums.0.iter().sum()).collect();
        for (Term { factors, .. }, sums) in self.system.terms.iter().zip(self.by_terms) {
            let by_term = sums.0.iter().sum::<f64>();
            for factor @ &Process { first_parameter, .. } in factors {
                let others = factors.iter().filter(|other| other.first_parameter != first_parameter);
                factor.pull_back_variance(by_term * others.map(|other| other.variance).product::<f64>(), &mut gradient);
            }
        }
        gradient
    }
}
