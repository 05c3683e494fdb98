//! A solver and its plan to the format, and back.

use ndarray::aview1;

use super::format_2 as format;
use super::load::points;
use super::save::columns;
use crate::error::{Result, ensure_count};
use crate::input::{Points, ensure_points, ensure_within};
use crate::solver::hybrid::{Graph, LARGEST_EXTENT, Layout, Sizes};
use crate::solver::sparse::Inducing;
use crate::solver::{Method, Plan, Solver};

pub(super) fn save(Solver(method): &Solver, plan: Option<Plan>) -> format::Solver {
    let (layout, chosen) = match &plan {
        Some(Plan::Sparse(inducing)) => (None, Some(columns(&inducing.points))),
        Some(Plan::Hybrid(layout)) => (Some(layout), layout.inducing.as_deref().map(columns)),
        _ => (None, None),
    };
    let extents = layout.map(|layout| layout.graph.extents.clone());
    match *method {
        Method::Automatic => format::Solver::Automatic,
        Method::Dense => format::Solver::Dense,
        Method::StateSpace => format::Solver::StateSpace,
        Method::Sparse(count) => format::Solver::Sparse { count, chosen },
        Method::SparseAt(ref inducing) => format::Solver::SparseAt(columns(&inducing.points)),
        Method::Hybrid(Sizes { inducing: 0, neighbours }) => format::Solver::Vecchia { neighbours, extents },
        Method::Hybrid(Sizes { inducing: count, neighbours }) => {
            format::Solver::Hybrid { count, neighbours, extents, chosen }
        }
        Method::Scalable => {
            format::Solver::Scalable { neighbours: layout.map(|layout| layout.graph.asked), extents, chosen }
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
        format::Solver::Hybrid { count, neighbours, .. } => Solver::hybrid(*count, *neighbours),
        format::Solver::Scalable { .. } => Solver::scalable(),
    })
}

/// What an approximate solver chose, perhaps under other parameters than the saved ones.
pub(super) fn plan(saved: format::Solver, x: &Points) -> Result<Option<Plan>> {
    let most = match saved {
        format::Solver::Sparse { count, .. } | format::Solver::Hybrid { count, .. } => count.min(x.len()),
        _ => x.len(),
    };
    let inducing = |chosen: &format::Columns| {
        let chosen = points(chosen)?;
        let count = chosen.nrows();
        ensure_count("the number of inducing points", count, count.min(most), "the solver chooses no more")?;
        ensure_points("inducing_points", chosen.view(), Some(x.width()))?;
        Inducing::given(chosen.view())
    };
    if let format::Solver::Sparse { chosen: Some(chosen), .. } = &saved {
        return Ok(Some(Plan::Sparse(Inducing { are_given: false, ..inducing(chosen)? })));
    }
    let Some((neighbours, extents, chosen)) = saved.layout() else { return Ok(None) };
    Solver::vecchia(neighbours).validate()?;
    ensure_count("the length of extents", extents.len(), x.width(), "one for each column")?;
    ensure_within("extents", aview1(extents), 0.0, LARGEST_EXTENT)?;
    let inducing = chosen.map(inducing).transpose()?.map(|inducing| inducing.points);
    let graph = Graph::with_extents(x, neighbours, |_| extents.to_vec())?.into();
    Ok(Some(Plan::Hybrid(Layout { graph, inducing, refines: matches!(saved, format::Solver::Scalable { .. }) })))
}
