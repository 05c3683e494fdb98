//! A solver and its plan to the format, and back.

use ndarray::aview1;

use super::format_2 as format;
use super::load::points;
use super::save::columns;
use crate::error::{Result, ensure_count};
use crate::input::{Points, ensure_within};
use crate::solver::sparse::Inducing;
use crate::solver::vecchia::{Graph, LARGEST_EXTENT};
use crate::solver::{Method, Plan, Solver};

pub(super) fn save(Solver(method): &Solver, plan: Option<Plan>) -> format::Solver {
    match *method {
        Method::Automatic => format::Solver::Automatic,
        Method::Dense => format::Solver::Dense,
        Method::StateSpace => format::Solver::StateSpace,
        Method::Sparse(count) => {
            let chosen = if let Some(Plan::Sparse(inducing)) = plan { Some(columns(&inducing.points)) } else { None };
            format::Solver::Sparse { count, chosen }
        }
        Method::SparseAt(ref inducing) => format::Solver::SparseAt(columns(&inducing.points)),
        Method::Vecchia(neighbours) => {
            let extents = if let Some(Plan::Vecchia(graph)) = plan { Some(graph.extents.clone()) } else { None };
            format::Solver::Vecchia { neighbours, extents }
        }
    }
}

pub(super) fn load(saved: &format::Solver) -> Result<Solver> {
    Ok(match saved {
        format::Solver::Automatic => Solver::default(),
        format::Solver::Dense => Solver::dense(),
        format::Solver::StateSpace => Solver::state_space(),
        format::Solver::Sparse { count, .. } => Solver::sparse(*count),
        format::Solver::SparseAt(given) => Solver::sparse_at(&points(given)?)?,
        format::Solver::Vecchia { neighbours, .. } => Solver::vecchia(*neighbours),
    })
}

/// What an approximate solver chose, perhaps under other parameters than the saved ones.
pub(super) fn plan(saved: format::Solver, x: &Points) -> Result<Option<Plan>> {
    Ok(match saved {
        format::Solver::Sparse { count, chosen: Some(chosen) } => {
            let chosen = points(&chosen)?;
            let most = chosen.nrows().min(count).min(x.len());
            ensure_count("the number of inducing points", chosen.nrows(), most, "the solver chooses no more")?;
            Some(Plan::Sparse(Inducing { are_given: false, ..Inducing::given(chosen.view())? }))
        }
        format::Solver::Vecchia { neighbours, extents: Some(extents) } => {
            ensure_count("the length of extents", extents.len(), x.width(), "one for each column")?;
            ensure_within("extents", aview1(&extents), 0.0, LARGEST_EXTENT)?;
            Some(Plan::Vecchia(Graph::with_extents(x, neighbours, |_| extents)?.into()))
        }
        _ => None,
    })
}
