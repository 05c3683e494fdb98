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
use crate::kernel::Covariance;
use crate::kernel::covariance::Leaf;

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
    let of_leaf = |leaf: &Leaf| Process::of(leaf).iter().map(|process| process.dimension as f64).sum();
    let (states, widest, columns) =
        (kernel.tree.evaluate(&of_leaf), system::widest_term(&kernel.tree), kernel.columns());
    let reason = match kernel.tree.leaves().into_iter().find(|leaf| Process::of(leaf).is_empty()) {
        _ if kernel.has_slopes => "some rows are slopes; use `Solver::dense`".into(),
        _ if columns.len() > 1 => {
            format!("the kernel reads {} columns, and a series has one; choose it with `on_columns`", columns.len())
        }
        Some(leaf) => format!("{} has no state-space form, unlike sums and products of {KERNELS}", leaf.part),
        None if widest > MAX_IN_A_TERM as f64 => {
            format!("a product has {widest} states, past the limit of {MAX_IN_A_TERM}; use fewer factors")
        }
        None if states > MAX_STATES as f64 => {
            format!("the kernel has more than {MAX_STATES} states; use fewer terms, or longer scales in `Periodic`")
        }
        None => return Ok(states as usize),
    };
    Err(Error::unsupported("use the state-space solver", reason))
}

/// The column that holds the time.
fn column_of(kernel: &Covariance) -> usize {
    kernel.tree.leaves().into_iter().flat_map(|leaf| &leaf.axes).next().map_or(0, |axis| axis.column)
}

/// Whether the solver applies, and a dense factor of this many rows is not clearly cheaper. A prior has no rows, and
/// may get any number of queries.
pub(crate) fn is_preferred(kernel: &Covariance, rows: usize) -> bool {
    let enough = |states: usize| if states <= 8 { 0 } else { (25 * states.min(FEW_STATES)).max(5 * states) };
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
#[allow(dead_code)]
pub(crate) fn cost_of_a_row(kernel: &Covariance) -> Result<(f64, f64)> {
    let states = dimension(kernel)?;
    let (squared, block) = ((states * states) as f64, system::rows_in_a_block(states) as f64);
    Ok((32.0 * squared / block, 10.0 * squared * states.min(FEW_STATES) as f64 + block * kernel.flops_per_entry as f64))
}
