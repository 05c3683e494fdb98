//! A whole kernel as one linear system.
//!
//! Multiplied out, the kernel is a sum of terms. Each is a diagonal block of the system's matrices, and the Kronecker
//! product of its factors' matrices. The function is the sum of the terms' first states, their heads. That sum then
//! replaces the first state: an observation reads one number, and its small variance is no difference of large ones.

use super::BLOCK;
use super::algebra::{Matrix, Vector};
use super::process::{Batch, Cell, Process};
use crate::core::simd::with_simd;
use crate::kernel::covariance::Leaf;
use crate::kernel::{Covariance, Tree};

#[derive(Debug)]
pub(super) struct System {
    /// That of the function.
    pub(super) variance: f64,
    /// The rows of each matrix. Those past the states are zeros.
    size: usize,
    parameter_count: usize,
    /// Each with the index of its first cell.
    processes: Vec<(Process, usize)>,
    /// P∞, for each cell.
    stationary: Vec<f64>,
    terms: Vec<Term>,
    entries: Vec<Entry>,
}

#[derive(Debug)]
struct Term {
    head: usize,
    factors: Vec<Process>,
    variance: f64,
}

/// An entry of a term's block, for a variance of 1.
#[derive(Clone, Debug, Default)]
struct Entry {
    term: usize,
    /// One of each factor.
    cells: Vec<usize>,
    stationary: f64,
    drift: f64,
    /// Where it is added to A and F, and with which sign.
    in_transition: Vec<(usize, f64)>,
    /// Where it is added to Q and P∞.
    in_covariance: Vec<usize>,
}

/// A and Q for a block of gaps, entry by entry; or the derivatives by those.
pub(super) struct Transitions {
    pub(super) gaps: Batch,
    cells: Vec<Cell>,
    matrices: Vec<[Batch; 2]>,
}

impl System {
    /// The number of states, or the part that has no state-space form.
    pub(super) fn dimension_of(kernel: &Covariance) -> Result<f64, &Leaf> {
        match kernel.tree.leaves().into_iter().find(|leaf| Process::of(leaf).is_none()) {
            Some(leaf) => Err(leaf),
            None => Ok(kernel.tree.evaluate(&|leaf| Process::of(leaf).map_or(0.0, |process| process.dimension as f64))),
        }
    }

    /// For a kernel with at most `size` states.
    pub(super) fn new(kernel: &Covariance, size: usize) -> Self {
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
                    entry.in_transition.extend(columns.map(|(column, sign)| (row * size + column, sign)));
                    entry.in_covariance.extend(rows(j).map(|column| row * size + column));
                }
                entries.push(Entry { term, ..entry });
            }
        }
        let (variance, parameter_count) = (terms.iter().map(|term| term.variance).sum(), kernel.parameter_count);
        Self { variance, size, parameter_count, processes, stationary, terms, entries }
    }

    /// F, per unit of time, and P∞.
    pub(super) fn drift_and_stationary<const N: usize>(&self) -> (Matrix<N>, Matrix<N>) {
        let (mut drift, mut stationary) = (Matrix::ZERO, Matrix::ZERO);
        for entry in &self.entries {
            let covariance = entry.stationary * self.terms[entry.term].variance;
            entry.in_transition.iter().for_each(|(at, sign)| drift[at / N][at % N] += sign * entry.drift);
            entry.in_covariance.iter().for_each(|at| stationary[at / N][at % N] += covariance);
        }
        (drift, stationary)
    }

    /// The h for which hᵀx is this part of the kernel.
    pub(super) fn reader<const N: usize>(&self, part: &Covariance) -> Vector<N> {
        let leaves = part.tree.leaves();
        let is_in_part = |factor: &Process| leaves.iter().any(|leaf| leaf.first_parameter == factor.first_parameter);
        let mut reader = Vector::ZERO;
        for term in &self.terms {
            reader[term.head] = f64::from(term.factors.iter().all(is_in_part)) - reader[0];
        }
        reader
    }

    pub(super) fn transitions(&self) -> Transitions {
        let (cells, matrices) = (vec![Cell::ZERO; self.stationary.len()], vec![[Batch::ZERO; 2]; self.size.pow(2)]);
        Transitions { gaps: Batch::ZERO, cells, matrices }
    }

    /// Computes A and Q for the gaps in `out`.
    pub(super) fn discretise(&self, out: &mut Transitions) {
        let Transitions { gaps, cells, matrices } = out;
        with_simd!(|simd| {
            for (process, first) in &self.processes {
                process.discretise(simd, gaps, &mut cells[*first..]);
            }
            matrices.fill([Batch::ZERO; 2]);
            for entry in &self.entries {
                let [transition, noise] = self.kronecker(entry, cells);
                for &(at, sign) in &entry.in_transition {
                    matrices[at][0] += transition * sign;
                }
                for &at in &entry.in_covariance {
                    matrices[at][1] += noise * self.terms[entry.term].variance;
                }
            }
        });
    }

    /// An entry of A₁ ⊗ A₂ and of Q = Q₁ ⊗ P₂ + (P₁ − Q₁) ⊗ Q₂, and so on through the factors.
    #[inline(always)]
    fn kronecker(&self, entry: &Entry, cells: &[Cell]) -> [Batch; 2] {
        let first = entry.cells[0];
        let (Cell { mut transition, mut noise, .. }, mut stationary) = (cells[first], self.stationary[first]);
        for &cell in &entry.cells[1..] {
            transition = transition * cells[cell].transition;
            noise = noise * self.stationary[cell] + (Vector([stationary; BLOCK]) - noise) * cells[cell].noise;
            stationary *= self.stationary[cell];
        }
        [transition, noise]
    }
}

impl Transitions {
    /// Sets the gaps before each of some `times`, and 0 for the rest of the block.
    pub(super) fn set_times(&mut self, since: f64, times: &[f64]) {
        self.gaps = Batch::ZERO;
        self.gaps[0] = times[0] - since;
        self.gaps.0[1..].iter_mut().zip(times[1..].iter().zip(times)).for_each(|(gap, (to, from))| *gap = to - from);
    }

    /// A and Q for one gap.
    #[inline(always)]
    pub(super) fn get<const N: usize>(&self, gap: usize) -> [Matrix<N>; 2] {
        let matrices = &self.matrices[..N * N];
        [
            Matrix::from_fn(|i, j| matrices[i * N + j][0][gap % BLOCK]),
            Matrix::from_fn(|i, j| matrices[i * N + j][1][gap % BLOCK]),
        ]
    }

    #[inline(always)]
    pub(super) fn set<const N: usize>(&mut self, gap: usize, [transition, noise]: [Matrix<N>; 2]) {
        for (at, [a, q]) in self.matrices[..N * N].iter_mut().enumerate() {
            (a[gap % BLOCK], q[gap % BLOCK]) = (transition[at / N][at % N], noise[at / N][at % N]);
        }
    }
}

/// The chain rule from A and Q to the kernel's parameters, summed over blocks.
pub(super) struct PullBack<'a> {
    system: &'a System,
    by_cells: Vec<Batch>,
    by_terms: Vec<Batch>,
    by_parameters: Vec<Batch>,
}

impl<'a> PullBack<'a> {
    pub(super) fn new(system: &'a System) -> Self {
        let counts = [system.stationary.len(), system.terms.len(), system.parameter_count];
        let [by_cells, by_terms, by_parameters] = counts.map(|count| vec![Batch::ZERO; count]);
        Self { system, by_cells, by_terms, by_parameters }
    }

    /// The derivative by A is that with P∞ held, and the one by Q is that with A held. Gaps of 0 add nothing.
    pub(super) fn add(&mut self, Transitions { gaps, cells, .. }: &Transitions, derivatives: &Transitions) {
        with_simd!(|_simd| {
            self.by_cells.fill(Batch::ZERO);
            for entry in &self.system.entries {
                let ([_, noise], mut by_transition) = (self.system.kronecker(entry, cells), Batch::ZERO);
                for &at in &entry.in_covariance {
                    self.by_terms[entry.term] += derivatives.matrices[at][1] * noise;
                }
                for &(at, sign) in &entry.in_transition {
                    by_transition += derivatives.matrices[at][0] * sign;
                }
                for &cell in &entry.cells {
                    let mut by_cell = by_transition;
                    for &other in entry.cells.iter().filter(|other| **other != cell) {
                        by_cell = by_cell * cells[other].transition;
                    }
                    self.by_cells[cell] += by_cell;
                }
            }
            for (process, first) in &self.system.processes {
                process.pull_back(gaps, &cells[*first..], &self.by_cells[*first..], &mut self.by_parameters);
            }
        });
    }

    /// The gradient, given any further derivative by the function's variance.
    pub(super) fn finish(self, by_variance: f64) -> Vec<f64> {
        let mut gradient: Vec<f64> = self.by_parameters.iter().map(|sums| sums.0.iter().sum()).collect();
        for (Term { factors, .. }, sums) in self.system.terms.iter().zip(self.by_terms) {
            let by_term = sums.0.iter().sum::<f64>() + by_variance;
            for &Process { first_parameter, .. } in factors {
                let others = factors.iter().filter(|other| other.first_parameter != first_parameter);
                gradient[first_parameter] += by_term * others.map(|other| other.variance).product::<f64>();
            }
        }
        gradient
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
