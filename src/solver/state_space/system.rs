//! A whole kernel as one linear system.
//!
//! Multiplied out, the kernel is a sum of terms. Each is a diagonal block of the system's matrices, and the Kronecker
//! product of its factors' matrices. The function is the sum of the terms' first states, their heads. That sum then
//! replaces the first state: an observation reads one number, and its small variance is no difference of large ones.

use super::algebra::with_size;
use super::process::Process;
use super::stack::Support;
use crate::kernel::covariance::Leaf;
use crate::kernel::{Covariance, Tree};

#[derive(Debug)]
pub(super) struct System {
    /// The number of states, padded to a size that has compiled passes.
    pub(super) size: usize,
    /// F per unit of time, and P∞, row after row.
    pub(super) drift: Vec<f64>,
    pub(super) covariance: Vec<f64>,
    /// That of the function.
    pub(super) variance: f64,
    pub(super) parameter_count: usize,
    /// Each with the index of its first cell.
    pub(super) processes: Vec<(Process, usize)>,
    /// P∞, for each cell.
    pub(super) stationary: Vec<f64>,
    pub(super) terms: Vec<Term>,
    pub(super) entries: Vec<Entry>,
    /// Where A and Q may differ from 0.
    pub(super) supports: [Support; 2],
}

#[derive(Debug)]
pub(super) struct Term {
    head: usize,
    pub(super) factors: Vec<Process>,
    pub(super) variance: f64,
}

/// An entry of a term's block, for a variance of 1.
#[derive(Clone, Debug, Default)]
pub(super) struct Entry {
    pub(super) term: usize,
    /// One of each factor.
    pub(super) cells: Vec<usize>,
    stationary: f64,
    drift: f64,
    /// Where it is added to A and F, and with which sign.
    pub(super) in_transition: Vec<([usize; 2], f64)>,
    /// Where it is added to Q and P∞.
    pub(super) in_covariance: Vec<[usize; 2]>,
}

impl System {
    /// The number of states, or the part that has no state-space form.
    pub(super) fn dimension_of(kernel: &Covariance) -> Result<f64, &Leaf> {
        match kernel.tree.leaves().into_iter().find(|leaf| Process::of(leaf).is_none()) {
            Some(leaf) => Err(leaf),
            None => Ok(kernel.tree.evaluate(&|leaf| Process::of(leaf).map_or(0.0, |process| process.dimension as f64))),
        }
    }

    pub(super) fn new(kernel: &Covariance) -> Self {
        let (mut processes, mut stationary, mut terms, mut dimension) = (Vec::new(), Vec::new(), Vec::new(), 0);
        let products = multiply_out(&kernel.tree, &mut |process| {
            processes.push((process, stationary.len()));
            stationary.extend(process.cells().map(|(i, j)| process.stationary(i, j)));
            processes[processes.len() - 1]
        });
        for product in &products {
            let factors: Vec<Process> = product.iter().map(|(process, _)| *process).collect();
            let (head, variance) = (dimension, factors.iter().map(|factor| factor.variance).product());
            dimension += factors.iter().map(|factor| factor.dimension).product::<usize>();
            terms.push(Term { head, factors, variance });
        }
        let mut entries = Vec::new();
        for (term, (product, &Term { head, .. })) in products.iter().zip(&terms).enumerate() {
            // The sum of the heads takes the place of state 0, which is that sum less the other heads.
            let rows = |i: usize| [head + i].into_iter().chain((i == 0 && head > 0).then_some(0));
            let less = |j: usize| terms[1..].iter().filter(move |_| head + j == 0).map(|other| (other.head, -1.0));
            for (i, j, mut entry) in kronecker_entries(product) {
                for row in rows(i) {
                    let columns = [(head + j, 1.0)].into_iter().chain(less(j));
                    entry.in_transition.extend(columns.map(|(column, sign)| ([row, column], sign)));
                    entry.in_covariance.extend(rows(j).map(|column| [row, column]));
                }
                entries.push(Entry { term, ..entry });
            }
        }
        let (variance, parameter_count) = (terms.iter().map(|term| term.variance).sum(), kernel.parameter_count);
        let in_transition = entries.iter().flat_map(|entry| &entry.in_transition).map(|(at, _)| *at).collect();
        let in_covariance = entries.iter().flat_map(|entry| &entry.in_covariance).copied().collect();
        let supports = [in_transition, in_covariance].map(Support::new);
        let size = with_size!(dimension, N => N);
        let (mut drift, mut covariance) = (vec![0.0; size * size], vec![0.0; size * size]);
        for entry in &entries {
            let value = entry.stationary * terms[entry.term].variance;
            entry.in_transition.iter().for_each(|&([i, j], sign)| drift[i * size + j] += sign * entry.drift);
            entry.in_covariance.iter().for_each(|&[i, j]| covariance[i * size + j] += value);
        }
        Self { size, drift, covariance, variance, parameter_count, processes, stationary, terms, entries, supports }
    }

    /// The filter's state before any row.
    pub(super) fn prior(&self, columns: usize) -> Vec<f64> {
        [&self.covariance[..], &vec![0.0; columns * self.size]].concat()
    }

    /// How many numbers a state has.
    pub(super) fn state_len(&self, columns: usize) -> usize {
        self.size * (self.size + columns)
    }

    /// What one pass over this many rows takes.
    pub(super) fn flops(&self, rows: usize) -> usize {
        rows.saturating_mul(400 + 50 * self.size * self.size)
    }

    /// The h for which hᵀx is this part of the kernel.
    pub(super) fn reader(&self, part: &Covariance) -> Vec<f64> {
        let leaves = part.tree.leaves();
        let is_in_part = |factor: &Process| leaves.iter().any(|leaf| leaf.first_parameter == factor.first_parameter);
        let mut reader = vec![0.0; self.size];
        for term in &self.terms {
            reader[term.head] = f64::from(term.factors.iter().all(is_in_part)) - reader[0];
        }
        reader
    }
}

/// The factors of each term of the sum that a tree equals.
fn multiply_out<T: Copy>(tree: &Tree<Leaf>, factor: &mut impl FnMut(Process) -> T) -> Vec<Vec<T>> {
    match tree {
        Tree::Leaf(leaf) => vec![Process::of(leaf).map(factor).into_iter().collect()],
        Tree::Sum(terms) => terms.iter().flat_map(|term| multiply_out(term, factor)).collect(),
        Tree::Product(factors) => factors.iter().fold(vec![Vec::new()], |terms, tree| {
            let others = multiply_out(tree, factor);
            terms.iter().flat_map(|term| others.iter().map(move |other| [&term[..], other].concat())).collect()
        }),
    }
}

/// The entries of a product's block, with their rows and columns. Its F is F₁ ⊗ I + I ⊗ F₂.
fn kronecker_entries(factors: &[(Process, usize)]) -> Vec<(usize, usize, Entry)> {
    let one = vec![(0, 0, Entry { stationary: 1.0, ..Entry::default() })];
    factors.iter().fold(one, |entries, (factor, first_cell)| {
        let pairs = entries.iter().flat_map(|entry| factor.cells().zip(*first_cell..).map(move |cell| (entry, cell)));
        let products = pairs.map(|((row, column, entry), ((i, j), cell))| {
            let drift = entry.drift * f64::from(i == j) + f64::from(row == column) * factor.rate * factor.drift(i, j);
            let (cells, stationary) =
                ([&entry.cells[..], &[cell]].concat(), entry.stationary * factor.stationary(i, j));
            let entry = Entry { cells, stationary, drift, ..Entry::default() };
            (row * factor.dimension + i, column * factor.dimension + j, entry)
        });
        products.collect()
    })
}
