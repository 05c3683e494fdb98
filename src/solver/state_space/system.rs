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
    pub(super) processes: Vec<Process>,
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
    pub(super) fn new(kernel: &Covariance) -> Self {
        Self::of_terms(multiply_out(&kernel.tree), kernel.parameter_count)
    }

    /// A system for each term. Their functions are independent, and add up to this one's.
    pub(super) fn apart(&self) -> impl Iterator<Item = Self> {
        self.terms.iter().map(|term| Self::of_terms(vec![term.factors.clone()], 0))
    }

    fn of_terms(products: Vec<Vec<Process>>, parameter_count: usize) -> Self {
        let (mut processes, mut stationary) = (Vec::<Process>::new(), Vec::new());
        let (mut terms, mut dimension) = (Vec::new(), 0);
        for mut factors in products {
            for factor in &mut factors {
                // A factor of several terms has one set of cells.
                let same = processes.iter().find(|other| other.first_parameter == factor.first_parameter);
                factor.first_cell = same.map_or(stationary.len(), |same| same.first_cell);
                if same.is_none() {
                    stationary.extend(factor.cells().map(|(i, j)| factor.stationary(i, j)));
                    processes.push(*factor);
                }
            }
            let (head, variance) = (dimension, factors.iter().map(|factor| factor.variance).product());
            dimension += factors.iter().map(|factor| factor.dimension).product::<usize>();
            terms.push(Term { head, factors, variance });
        }
        let mut entries = Vec::new();
        for (term, &Term { head, ref factors, .. }) in terms.iter().enumerate() {
            // The sum of the heads takes the place of state 0, which is that sum less the other heads.
            let rows = |i: usize| [head + i].into_iter().chain((i == 0 && head > 0).then_some(0));
            let less = |j: usize| terms[1..].iter().filter(move |_| head + j == 0).map(|other| (other.head, -1.0));
            for (i, j, mut entry) in kronecker_entries(factors) {
                for row in rows(i) {
                    let columns = [(head + j, 1.0)].into_iter().chain(less(j));
                    entry.in_transition.extend(columns.map(|(column, sign)| ([row, column], sign)));
                    entry.in_covariance.extend(rows(j).map(|column| [row, column]));
                }
                entries.push(Entry { term, ..entry });
            }
        }
        let variance = terms.iter().map(|term| term.variance).sum();
        let in_transition = entries.iter().flat_map(|entry| &entry.in_transition).map(|(at, _)| *at);
        let in_covariance = entries.iter().flat_map(|entry| &entry.in_covariance).copied();
        let size = with_size!(dimension, N => N);
        let supports = [Support::new(in_transition), Support::new(in_covariance)];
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
fn multiply_out(tree: &Tree<Leaf>) -> Vec<Vec<Process>> {
    match tree {
        Tree::Leaf(leaf) => vec![Process::of(leaf).into_iter().collect()],
        Tree::Sum(terms) => terms.iter().flat_map(multiply_out).collect(),
        Tree::Product(factors) => factors.iter().fold(vec![Vec::new()], |terms, tree| {
            let others = multiply_out(tree);
            terms.iter().flat_map(|term| others.iter().map(move |other| [&term[..], other].concat())).collect()
        }),
    }
}

/// The entries of a product's block, with their rows and columns. Its F is F₁ ⊗ I + I ⊗ F₂.
fn kronecker_entries(factors: &[Process]) -> Vec<(usize, usize, Entry)> {
    let one = vec![(0, 0, Entry { stationary: 1.0, ..Entry::default() })];
    factors.iter().fold(one, |entries, factor| {
        let pairs =
            entries.iter().flat_map(|entry| factor.cells().zip(factor.first_cell..).map(move |cell| (entry, cell)));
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
