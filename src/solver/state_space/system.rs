//! A whole kernel as one linear system.
//!
//! Multiplied out, the kernel is a sum of terms. Each is a diagonal block of the system's matrices, and the Kronecker
//! product of its factors' matrices. The function is the sum of the terms' first states, their heads. Row by row, that sum
//! replaces the first state: an observation reads one number, and its small variance is no difference of large ones.

use super::algebra::with_size;
use super::process::Process;
use super::stack::Support;
use super::{BLOCK, FEW_STATES, MAX_IN_A_TERM, column_of};
use crate::kernel::covariance::Leaf;
use crate::kernel::{Covariance, Tree};

#[derive(Debug)]
pub(super) struct System {
    /// The number of states, padded to a size that has compiled passes unless it goes by blocks.
    pub(super) size: usize,
    /// The kernel on the time alone, if it is filtered [by blocks](super::blocked).
    by_blocks: Option<Covariance>,
    /// The most rows in a block.
    pub(super) block: usize,
    /// That of the time.
    pub(super) column: usize,
    /// F per unit of time, and P∞, row after row. Blocks need neither.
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
    pub(super) head: usize,
    pub(super) factors: Vec<Process>,
    pub(super) variance: f64,
}

/// An entry of a term's block, for a variance of 1.
#[derive(Clone, Debug, Default)]
pub(super) struct Entry {
    pub(super) term: usize,
    /// Its row and its column among all the terms' states.
    pub(super) place: [usize; 2],
    /// One of each factor.
    pub(super) cells: Vec<usize>,
    stationary: f64,
    /// The entry of P∞ for its column and the term's head.
    pub(super) with_head: f64,
    pub(super) drift: f64,
    /// Where it is added to A and F, and with which sign.
    pub(super) in_transition: Vec<([usize; 2], f64)>,
    /// Where it is added to Q and P∞.
    pub(super) in_covariance: Vec<[usize; 2]>,
}

impl System {
    pub(super) fn new(kernel: &Covariance) -> Self {
        let (products, column) = (multiply_out(&kernel.tree), column_of(kernel));
        let states = products.iter().map(|factors| states_of(factors)).sum::<usize>();
        let by_blocks = (states > FEW_STATES).then(|| kernel.along(column));
        Self { column, parameter_count: kernel.parameter_count, ..Self::of_terms(products, by_blocks) }
    }

    /// A system for each term. Their functions are independent, and add up to this one's.
    pub(super) fn apart(&self) -> impl Iterator<Item = Self> {
        self.terms.iter().map(|term| Self::of_terms(vec![term.factors.clone()], None))
    }

    fn of_terms(products: Vec<Vec<Process>>, by_blocks: Option<Covariance>) -> Self {
        let (mut processes, mut stationary) = (Vec::<Process>::new(), Vec::new());
        let (mut terms, mut dimension) = (Vec::new(), 0);
        for mut factors in products {
            for factor in &mut factors {
                // A factor of several terms has one set of cells.
                let identity = |process: &Process| (process.first_parameter, process.harmonic);
                let same = processes.iter().find(|other| identity(other) == identity(factor));
                factor.first_cell = same.map_or(stationary.len(), |same| same.first_cell);
                if same.is_none() {
                    stationary.extend(factor.cells().map(|(i, j)| factor.stationary(i, j)));
                    processes.push(*factor);
                }
            }
            let (head, variance) = (dimension, factors.iter().map(|factor| factor.variance).product());
            dimension += states_of(&factors);
            terms.push(Term { head, factors, variance });
        }
        let mut entries = Vec::new();
        for (term, &Term { head, ref factors, .. }) in terms.iter().enumerate() {
            // The sum of the heads takes the place of state 0, which is that sum less the other heads.
            let rows = |i: usize| [head + i].into_iter().chain((i == 0 && head > 0).then_some(0));
            let less = |j: usize| terms[1..].iter().filter(move |_| head + j == 0).map(|other| (other.head, -1.0));
            for (i, j, mut entry) in kronecker_entries(factors) {
                for row in rows(i).filter(|_| by_blocks.is_none()) {
                    let columns = [(head + j, 1.0)].into_iter().chain(less(j));
                    entry.in_transition.extend(columns.map(|(column, sign)| ([row, column], sign)));
                    entry.in_covariance.extend(rows(j).map(|column| [row, column]));
                }
                entries.push(Entry { term, place: [head + i, head + j], ..entry });
            }
        }
        let variance = terms.iter().map(|term| term.variance).sum();
        let in_transition = entries.iter().flat_map(|entry| &entry.in_transition).map(|(at, _)| *at);
        let in_covariance = entries.iter().flat_map(|entry| &entry.in_covariance).copied();
        let size = match dimension {
            _ if by_blocks.is_some() => dimension,
            ..=FEW_STATES => with_size!(dimension, N => N),
            _ => MAX_IN_A_TERM,
        };
        let supports = [Support::new(in_transition), Support::new(in_covariance)];
        let [mut drift, mut covariance] =
            [(); 2].map(|()| vec![0.0; if by_blocks.is_some() { 0 } else { size * size }]);
        for entry in &entries {
            let value = entry.stationary * terms[entry.term].variance;
            entry.in_transition.iter().for_each(|&([i, j], sign)| drift[i * size + j] += sign * entry.drift);
            entry.in_covariance.iter().for_each(|&[i, j]| covariance[i * size + j] += value);
        }
        let (block, column, parameter_count) = (rows_in_a_block(dimension), 0, 0);
        Self {
            size,
            by_blocks,
            block,
            column,
            drift,
            covariance,
            variance,
            parameter_count,
            processes,
            stationary,
            terms,
            entries,
            supports,
        }
    }

    pub(super) fn is_blocked(&self) -> bool {
        self.by_blocks.is_some()
    }

    /// The kernel on the time alone.
    pub(super) fn kernel(&self) -> &Covariance {
        self.by_blocks.as_ref().expect("only blocks ask for it")
    }

    /// The filter's state before any row.
    pub(super) fn prior(&self, columns: usize) -> Vec<f64> {
        let mut state = self.covariance.clone();
        state.resize(self.state_len(columns), 0.0);
        state
    }

    /// How many numbers a state has.
    pub(super) fn state_len(&self, columns: usize) -> usize {
        self.size * (self.size + columns)
    }

    /// What one pass over this many rows takes.
    pub(super) fn flops(&self, rows: usize) -> usize {
        rows.saturating_mul(400 + 50 * self.size * self.size.min(FEW_STATES) + self.size * self.size)
    }

    /// The same if threads can share the pass, which needs every term to forget where it started, and else 0.
    pub(super) fn flops_to_share(&self, rows: usize) -> usize {
        if self.terms.iter().all(|term| term.factors.iter().any(Process::forgets)) { self.flops(rows) } else { 0 }
    }

    /// The h for which hᵀx is this part of the kernel. By blocks, 1 for every state of its terms.
    pub(super) fn reader(&self, part: &Covariance) -> Vec<f64> {
        let leaves = part.tree.leaves();
        let is_in_part = |factor: &Process| leaves.iter().any(|leaf| leaf.first_parameter == factor.first_parameter);
        let mut reader = vec![0.0; self.size];
        for term in &self.terms {
            let is_read = f64::from(term.factors.iter().all(is_in_part));
            match self.is_blocked() {
                true => reader[term.head..][..states_of(&term.factors)].fill(is_read),
                false => reader[term.head] = is_read - reader[0],
            }
        }
        reader
    }
}

/// Longer blocks cost more a row, and keep fewer states.
pub(super) fn rows_in_a_block(states: usize) -> usize {
    (states / 3).max(1).next_multiple_of(BLOCK)
}

fn states_of(factors: &[Process]) -> usize {
    factors.iter().map(|factor| factor.dimension).product()
}

/// The factors of each term of the sum that a tree equals.
fn multiply_out(tree: &Tree<Leaf>) -> Vec<Vec<Process>> {
    match tree {
        Tree::Leaf(leaf) => Process::of(leaf).into_iter().map(|process| vec![process]).collect(),
        Tree::Sum(terms) => terms.iter().flat_map(multiply_out).collect(),
        Tree::Product(factors) => factors.iter().fold(vec![Vec::new()], |terms, tree| {
            let others = multiply_out(tree);
            terms.iter().flat_map(|term| others.iter().map(move |other| [&term[..], other].concat())).collect()
        }),
    }
}

/// The entries of a product's block, with their rows and columns. Its F is F₁ ⊗ I + I ⊗ F₂.
fn kronecker_entries(factors: &[Process]) -> Vec<(usize, usize, Entry)> {
    let one = vec![(0, 0, Entry { stationary: 1.0, with_head: 1.0, ..Entry::default() })];
    factors.iter().fold(one, |entries, factor| {
        let pairs =
            entries.iter().flat_map(|entry| factor.cells().zip(factor.first_cell..).map(move |cell| (entry, cell)));
        let products = pairs.map(|((row, column, entry), ((i, j), cell))| {
            let drift = entry.drift * f64::from(i == j) + f64::from(row == column) * factor.rate * factor.drift(i, j);
            let (cells, stationary) =
                ([&entry.cells[..], &[cell]].concat(), entry.stationary * factor.stationary(i, j));
            let entry = Entry {
                cells,
                stationary,
                with_head: entry.with_head * factor.stationary(j, 0),
                drift,
                ..Entry::default()
            };
            (row * factor.dimension + i, column * factor.dimension + j, entry)
        });
        products.collect()
    })
}
