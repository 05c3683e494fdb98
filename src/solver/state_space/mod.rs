//! The exact posterior of a series in linear time, for a kernel that is the covariance of a linear stochastic
//! differential equation dx = Fx dt + dw (Särkkä and Solin, "Applied Stochastic Differential Equations", chapter 12).
//!
//! [`process`], [`system`] and [`transitions`] turn the kernel into matrices. [`kalman`] has the equations of one step,
//! and [`pass`] runs them over the [`rows`], which [`recursion`] shares among threads. With those, [`series`],
//! [`smoother`], [`predict`], [`joint`] and [`terms`] answer the model.

mod algebra;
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
pub(super) use series::solve;

use super::{Plan, Problem};
use crate::error::{Error, Result};
use crate::kernel::Covariance;

/// How many gaps have their matrices computed together.
const BLOCK: usize = 32;
const MAX_STATES: usize = 48;

const KERNELS: &str = "Matern12, Matern32, Matern52, Oscillator, Cosine, Constant and White";

/// The number of states, or why the solver does not apply.
pub(crate) fn dimension(kernel: &Covariance) -> Result<usize> {
    let states = kernel.tree.evaluate(&|leaf| Process::of(leaf).map_or(0.0, |process| process.dimension as f64));
    let reason = match kernel.tree.leaves().into_iter().find(|leaf| Process::of(leaf).is_none()) {
        _ if kernel.width != 1 => format!("the points have {} columns, and a series has one", kernel.width),
        Some(leaf) => format!("{} has no state-space form, unlike sums and products of {KERNELS}", leaf.part.name),
        None if states <= MAX_STATES as f64 => return Ok(states as usize),
        None => format!("the kernel has {states} states, past the limit of {MAX_STATES}; use fewer terms or factors"),
    };
    Err(Error::unsupported("use the state-space solver", reason))
}

/// Whether the solver applies, and a dense factor of this many rows is not clearly cheaper. A prior has no rows, and
/// may get any number of queries.
pub(crate) fn is_preferred(kernel: &Covariance, rows: usize) -> bool {
    dimension(kernel).is_ok_and(|states| states <= 8 || rows == 0 || rows >= 25 * states)
}

pub(super) fn plan(problem: &Problem) -> Result<Plan> {
    dimension(&problem.kernel)?;
    Ok(Plan::StateSpace(Some(Order::of(problem.x.column(0))?)))
}
