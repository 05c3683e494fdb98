//! The exact posterior of a series in linear time, for a kernel that is the covariance of a linear stochastic
//! differential equation dx = Fx dt + dw (Särkkä and Solin, "Applied Stochastic Differential Equations", chapter 12).
//!
//! [`process`], [`system`] and [`transitions`] turn the kernel into matrices. [`kalman`] has the equations of one step,
//! and [`pass`] runs them over the [`rows`], which [`recursion`] shares among threads. With those, [`series`],
//! [`smoother`], [`predict`], [`joint`] and [`terms`] answer the model. For many states, [`blocked`] takes the place of
//! the steps row by row.

mod algebra;
mod blocked;
mod joint;
mod kalman;
mod pass;
mod predict;
mod process;
mod recursion;
mod rows;
mod series;
mod smoother;
mod stack;
mod system;
mod terms;
mod transitions;

use process::Process;
pub(crate) use rows::Order;

use std::sync::Arc;

use super::columns::Targets;
use super::{Plan, Problem, Solution, dense};
use crate::error::{Error, Result};
use crate::kernel::covariance::Leaf;
use crate::kernel::{Covariance, Tree};

/// How many gaps have their matrices computed together.
const BLOCK: usize = 32;
/// The most states that are filtered row by row.
const FEW_STATES: usize = 24;
/// The most in one product of kernels, where a harmonic counts as one factor, and the most in all.
const MAX_IN_A_TERM: usize = 48;
const MAX_STATES: usize = 4096;

const KERNELS: &str = "Matern12, Matern32, Matern52, Oscillator, Periodic, Cosine, Constant and White";

/// The number of states, or why the solver does not apply.
pub(crate) fn dimension(kernel: &Covariance) -> Result<usize> {
    let column = column_of(kernel);
    let reason = match count_states(&kernel.tree, column) {
        _ if kernel.has_slopes => "some rows are slopes; use `Solver::dense`".into(),
        Ok([_, widest]) if widest > MAX_IN_A_TERM as f64 => {
            format!("a product has {widest} states, past the limit of {MAX_IN_A_TERM}; use fewer factors")
        }
        Ok([states, _]) if states <= MAX_STATES as f64 => return Ok(states as usize),
        Ok(_) => {
            format!("the kernel has more than {MAX_STATES} states; use fewer terms, or longer scales in `Periodic`")
        }
        Err(_) if let count @ 2.. = kernel.columns().len() => {
            format!("the kernel reads {count} columns, and a series has one; choose it with `on_columns`")
        }
        Err(leaf) => format!("{} has no state-space form, unlike sums and products of {KERNELS}", leaf.part),
    };
    Err(Error::unsupported("use the state-space solver", reason))
}

/// The states in all, and the most in one term once the tree is multiplied out; or a leaf that is no process in `column`.
fn count_states(tree: &Tree<Leaf>, column: usize) -> Result<[f64; 2], &Leaf> {
    let add = |[all, widest]: [f64; 2], [more, other]: [f64; 2]| [all + more, widest.max(other)];
    match tree {
        Tree::Leaf(leaf) => {
            let each = Process::of(leaf).into_iter().map(|process| [process.dimension as f64; 2]);
            each.reduce(add).filter(|_| leaf.axes.iter().all(|axis| axis.column == column)).ok_or(leaf)
        }
        Tree::Sum(terms) => terms.iter().try_fold([0.0; 2], |sum, term| Ok(add(sum, count_states(term, column)?))),
        Tree::Product(factors) => factors.iter().try_fold([1.0; 2], |[all, widest], factor| {
            count_states(factor, column).map(|[more, other]| [all * more, widest * other])
        }),
    }
}

/// The column that holds the time.
fn column_of(kernel: &Covariance) -> usize {
    kernel.tree.leaves().into_iter().flat_map(|leaf| &leaf.axes).next().map_or(0, |axis| axis.column)
}

/// Whether the solver applies, and a dense factor of this many rows is not clearly cheaper. A prior has no rows, and
/// may get any number of queries.
pub(crate) fn is_preferred(kernel: &Covariance, rows: usize) -> bool {
    let enough = |states: usize| if states <= 8 { 0 } else { (25 * states).min(500 + 4 * states) };
    dimension(kernel).is_ok_and(|states| rows >= enough(states) || (rows == 0 && states <= MAX_STATES / 8))
}

pub(super) fn plan(problem: &Problem) -> Result<Plan> {
    dimension(&problem.kernel)?;
    Ok(Plan::StateSpace(Some(Order::of(problem.x.column(column_of(&problem.kernel)))?)))
}

/// A plan serves any values of the parameters. Those that give `Periodic` more states than the limit, or hundreds and
/// more than there are rows, get the same answers from a dense factor.
pub(super) fn solve(problem: Problem, targets: Targets, order: Option<Order>) -> Result<Arc<dyn Solution>> {
    match dimension(&problem.kernel) {
        Ok(states) if states <= problem.len().max(MAX_STATES / 8) => series::solve(problem, targets, order),
        _ => dense::solve(problem, targets),
    }
}

/// The bytes and the operations that a row takes, roughly.
#[cfg(feature = "serde")]
pub(crate) fn cost_of_a_row(kernel: &Covariance) -> Result<(f64, f64)> {
    let states = dimension(kernel)?;
    let (squared, block) = ((states * states) as f64, system::rows_in_a_block(states) as f64);
    Ok((32.0 * squared / block, 10.0 * squared * states.min(FEW_STATES) as f64 + block * kernel.flops_per_entry as f64))
}
