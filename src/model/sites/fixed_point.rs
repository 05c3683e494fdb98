//! The state that a sweep leaves as it is, by damped steps with Anderson's acceleration (Walker and Ni, 2011): the next
//! state is that mixture of the last few steps whose changes cancel best.

use std::collections::VecDeque;
use std::sync::Arc;

use ndarray::Array2;

use super::State;
use crate::core::linalg::Factor;
use crate::core::vectors::{add_scaled, dot};
use crate::error::{Error, Result};
use crate::likelihood::{Site, Update};

/// The steps that are mixed.
const MEMORY: usize = 4;
const MOST_SWEEPS: usize = 1000;
/// Rounding or a kink may keep changes above the tolerance. Up to this size they count as settled once they stop falling.
const HARMLESS: f64 = 2e-3;
/// The sweeps without a fall after which changes have stopped falling, and those after which they won't again.
const PAUSE: usize = 8;
const PATIENCE: usize = 60;

/// The least and the most of a step that is taken. The share halves whenever the changes grow.
#[derive(Clone, Copy)]
pub(super) struct Damping(f64, f64);

impl Damping {
    /// For steps that each raise a bound.
    pub(super) const NEVER: Self = Self(1.0, 1.0);
    pub(super) const AS_NEEDED: Self = Self(0.02, 1.0);
    /// For Newton steps on a curvature that may be nearly 0.
    pub(super) const ALWAYS: Self = Self(0.02, 0.6);
}

type Sweep<'a, T> = &'a mut dyn FnMut(State) -> Result<(T, Vec<Update>)>;

/// What the sweep gives at a state whose root mean square change is within `tolerance`.
pub(super) fn find<T>(mut state: State, tolerance: f64, damping: Damping, name: &str, sweep: Sweep<T>) -> Result<T> {
    let (mut history, mut share) = (VecDeque::<[Vec<Site>; 2]>::new(), damping.1);
    let (mut previous, mut least, mut fell_at) = (f64::INFINITY, f64::INFINITY, 0);
    for count in 0..MOST_SWEEPS {
        let (outcome, updates) = match sweep(state.clone()) {
            Err(Error::Overflow { .. }) if !state.is_empty() => break,
            swept => swept?,
        };
        let changes: Vec<Site> = updates.iter().map(|update| update.change).collect();
        let size = (dot(changes.as_flattened(), changes.as_flattened()) / changes.len().max(1) as f64).sqrt();
        if size < 0.9 * least {
            (least, fell_at) = (size, count);
        }
        if size <= tolerance || (size < HARMLESS && count >= fell_at + PAUSE && size >= previous) {
            return Ok(outcome);
        }
        if !size.is_finite() || count > fell_at + PATIENCE {
            break;
        }
        drop(outcome);
        if size > previous {
            history.clear();
        }
        share = (share * if size > previous { 0.5 } else { 1.25 }).clamp(damping.0, damping.1);
        let damped = |(old, new): (&Site, &Update)| [0, 1].map(|k| old[k] + share * (new.site[k] - old[k]));
        history.truncate(MEMORY - 1);
        history.push_front([state.iter().zip(&updates).map(damped).collect(), changes]);
        (state, previous) = (Arc::new(mixed(&history)), size);
    }
    let reason = "its rows did not settle; use an exact solver or more neighbours, or a smaller kernel variance. A \
                  `log_density` of your own must be finite, and should be concave in f";
    Err(Error::unsupported(format!("solve the likelihood {name}"), reason))
}

/// From steps and their changes, the newest first. A row whose precision would stray from its newest keeps that step.
fn mixed(history: &VecDeque<[Vec<Site>; 2]>) -> Vec<Site> {
    let changes = |step: usize| history[step][1].as_flattened();
    let mut products =
        Array2::from_shape_fn([history.len(); 2], |(i, j)| if j <= i { dot(changes(i), changes(j)) } else { 0.0 });
    products = &products + &products.t() - Array2::from_diag(&products.diag()) * (1.0 - 1e-6);
    let (newest, mut weights) = (&history[0][0], vec![1.0; history.len()]);
    let Some(root) = Factor::new(&products.view()).ok().filter(|_| history.len() > 1) else { return newest.clone() };
    root.solve(&mut weights);
    let (total, mut mixed) = (weights.iter().sum::<f64>(), vec![[0.0; 2]; newest.len()]);
    for ([step, _], weight) in history.iter().zip(weights) {
        add_scaled(mixed.as_flattened_mut(), weight / total, step.as_flattened());
    }
    for (site, plain) in
        mixed.iter_mut().zip(newest).filter(|(site, plain)| !(0.3..3.0).contains(&(site[0] / plain[0])))
    {
        *site = *plain;
    }
    mixed
}
