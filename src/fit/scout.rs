//! A start for an approximate solver, whose own objective can rank starts so badly that a signal passes for noise.

use std::ops::ControlFlow;

use rand::SeedableRng;
use rand::rngs::StdRng;
use rand::seq::index;

use super::learned::Learned;
use super::screen::FEW_ROWS;
use super::search::Effort;
use crate::model::{Assumptions, Observations};
use crate::solver::Solver;

/// The values of an exact fit to a sample of the rows, if the solver is approximate.
pub(super) fn scout(given: &Assumptions, rows: &Observations) -> Option<Vec<f64>> {
    let count = Some(rows.y.len()).filter(|count| given.solver.approximates(*count))?;
    let sample = rows.select(&index::sample(&mut StdRng::seed_from_u64(0), count, count.min(FEW_ROWS)).into_vec());
    let exact = Assumptions { solver: Solver::default(), ..given.clone() };
    let learned = Learned::new(&exact, &sample, Effort::Search(None), &mut |_| ControlFlow::Continue(())).ok()?;
    Some(learned.assumptions.named_parameters().map(|named| named.value()).collect())
}
