//! The exact posterior of a series in linear time, for a kernel whose process is Markov in a few states.
//!
//! [`process`], [`system`] and [`transitions`] turn the kernel into matrices. [`kalman`] has the equations of one step,
//! and [`pass`] runs them over the [`rows`], which [`recursion`] shares among threads. With those, [`series`],
//! [`smoother`], [`predict`] and [`joint`] answer the model.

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
mod transitions;

use std::sync::Arc;

pub(crate) use rows::Order;
use rows::Rows;
use series::Series;
use system::System;

use super::columns::Targets;
use super::{Jitter, Plan, Problem, Solution};
use crate::error::{Error, Result};
use crate::kernel::Covariance;

/// How many gaps have their matrices computed together.
const BLOCK: usize = 32;
const MAX_STATES: usize = 48;

const KERNELS: &str = "Matern12, Matern32, Matern52, Oscillator, Cosine, Constant and White";

/// The number of states, or why the solver does not apply.
pub(crate) fn dimension(kernel: &Covariance) -> Result<usize> {
    let reason = match System::dimension_of(kernel) {
        _ if kernel.width != 1 => format!("the points have {} columns, and a series has one", kernel.width),
        Ok(states) if states <= MAX_STATES as f64 => return Ok(states as usize),
        Ok(states) => {
            format!("the kernel has {states} states, past the limit of {MAX_STATES}; use fewer terms or factors")
        }
        Err(leaf) => format!("{} has no state-space form, unlike sums and products of {KERNELS}", leaf.part.name),
    };
    Err(Error::unsupported("use the state-space solver", reason))
}

/// Whether the solver applies, and a dense factor of this many rows is not clearly cheaper. A prior has no rows, and
/// may get any number of queries.
pub(crate) fn is_preferred(kernel: &Covariance, rows: usize) -> bool {
    dimension(kernel).is_ok_and(|states| states <= 8 || rows == 0 || rows >= 25 * states)
}

pub(super) fn plan(problem: &Problem) -> Result<Plan> {
    dimension(&problem.kernel).map(|_| Plan::StateSpace(Some(Order::of(problem.x.column(0)))))
}

pub(super) fn solve(
    problem: Problem,
    jitter: Jitter,
    targets: Targets,
    order: Option<Order>,
) -> Result<Arc<dyn Solution>> {
    let solve = match dimension(&problem.kernel)? {
        1 => Series::<1>::solve,
        2 => Series::<2>::solve,
        3 => Series::<3>::solve,
        4 => Series::<4>::solve,
        5 => Series::<5>::solve,
        6 => Series::<6>::solve,
        7..=8 => Series::<8>::solve,
        9..=12 => Series::<12>::solve,
        13..=16 => Series::<16>::solve,
        17..=24 => Series::<24>::solve,
        _ => Series::<MAX_STATES>::solve,
    };
    solve(Rows::new(problem, targets, order, f64::NEG_INFINITY), jitter)
}
