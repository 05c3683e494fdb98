//! A solver and its plan to the format, and back.

use ndarray::aview1;

use super::format_2::Columns;
use super::format_2::solver as format;
use super::load::points;
use super::save::columns;
use crate::error::{Error, Result, ensure_count};
use crate::input::{Points, ensure_points, ensure_within};
use crate::kernel::Coordinate;
use crate::ranks::Ranks;
use crate::solver::hybrid::{Graph, LARGEST_EXTENT, Layout, Sizes};
use crate::solver::sparse::Inducing;
use crate::solver::{Method, Plan, Solver};

pub(super) fn save(Solver(method): &Solver, plan: Option<Plan>) -> format::Solver {
    let (layout, chosen) = match &plan {
        Some(Plan::Sparse(inducing)) => (None, Some(columns(&inducing.points))),
        Some(Plan::Hybrid(layout)) => (Some(save_layout(layout)), None),
        _ => (None, None),
    };
    match *method {
        Method::Automatic => format::Solver::Automatic,
        Method::Dense => format::Solver::Dense,
        Method::StateSpace => format::Solver::StateSpace,
        Method::Sparse(count) => format::Solver::Sparse { count, chosen },
        Method::SparseAt(ref inducing) => format::Solver::SparseAt(columns(&inducing.points)),
        Method::Hybrid(Sizes { inducing: 0, neighbours }) => {
            let (extents, coordinates) = layout.map(|layout| (layout.extents, layout.coordinates)).unzip();
            format::Solver::Vecchia { neighbours, extents, coordinates: coordinates.flatten() }
        }
        Method::Hybrid(Sizes { inducing: count, neighbours }) => format::Solver::Hybrid { count, neighbours, layout },
        Method::Scalable => format::Solver::Scalable { layout },
    }
}

fn save_layout(Layout { graph, inducing, .. }: &Layout) -> format::Layout {
    let (coordinates, extents): (Vec<_>, _) = graph.extents.iter().copied().unzip();
    let is_plain = coordinates.iter().copied().eq((0..graph.nodes.width()).map(Coordinate::Column));
    let saved = |coordinate| match coordinate {
        Coordinate::Column(column) => format::Coordinate::Column(column),
        Coordinate::Cartesian { columns, axis } => format::Coordinate::Cartesian { columns, axis },
        Coordinate::Rotated { columns, direction } => format::Coordinate::Rotated { columns, direction },
        Coordinate::Indicator { column, code } => format::Coordinate::Indicator { column, code },
    };
    let coordinates = (!is_plain).then(|| coordinates.into_iter().map(saved).collect());
    format::Layout { neighbours: graph.asked, extents, coordinates, chosen: inducing.as_deref().map(columns) }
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
pub(super) fn plan(saved: format::Solver, x: &Points, ranks: &Ranks) -> Result<Option<Plan>> {
    let rows = ranks.total(x.len());
    let most = match saved {
        format::Solver::Sparse { count, .. } | format::Solver::Hybrid { count, .. } => count.min(rows),
        _ => rows,
    };
    let inducing = |chosen: &Columns| {
        let chosen = points(chosen)?;
        let count = chosen.nrows();
        ensure_count("the number of inducing points", count, count.min(most), "the solver chooses no more")?;
        ensure_points("inducing_points", chosen.view(), Some(x.width()))?;
        Inducing::given(chosen.view())
    };
    if let format::Solver::Sparse { chosen: Some(chosen), .. } = &saved {
        return Ok(Some(Plan::Sparse(Inducing { are_given: false, ..inducing(chosen)? })));
    }
    let Some(format::Layout { neighbours, extents, coordinates, chosen }) = saved.layout() else { return Ok(None) };
    Solver::vecchia(neighbours).validate()?;
    let coordinates = coordinates.unwrap_or_else(|| (0..x.width()).map(format::Coordinate::Column).collect());
    ensure_count("the length of extents", extents.len(), coordinates.len(), "one for each coordinate")?;
    ensure_within("extents", aview1(&extents), 0.0, LARGEST_EXTENT)?;
    let coordinates: Vec<_> =
        coordinates.into_iter().map(|saved| coordinate(saved, x.width())).collect::<Result<_>>()?;
    let inducing = chosen.as_ref().map(inducing).transpose()?.map(|inducing| inducing.points);
    let graph =
        Graph::with_extents(x, ranks, neighbours, |_, _| Ok(coordinates.into_iter().zip(extents).collect()))?.into();
    let refines = inducing.is_some() && matches!(saved, format::Solver::Scalable { .. });
    Ok(Some(Plan::Hybrid(Layout { graph, inducing, refines })))
}

fn coordinate(saved: format::Coordinate, width: usize) -> Result<Coordinate> {
    let index = |what: &str, index: usize, end: usize| {
        let refusal =
            || Error::invalid_value(format!("the {what} of a coordinate"), index as f64, format!("below {end}"));
        (index < end).then_some(index).ok_or_else(refusal)
    };
    let both =
        |[first, second]: [usize; 2]| Ok::<_, Error>([index("column", first, width)?, index("column", second, width)?]);
    Ok(match saved {
        format::Coordinate::Column(column) => Coordinate::Column(index("column", column, width)?),
        format::Coordinate::Cartesian { columns, axis } => {
            Coordinate::Cartesian { columns: both(columns)?, axis: index("axis", axis, 3)? }
        }
        format::Coordinate::Rotated { columns, direction } => {
            ensure_within("direction", aview1(&direction), -1.0, 1.0)?;
            Coordinate::Rotated { columns: both(columns)?, direction }
        }
        format::Coordinate::Indicator { column, code } => {
            Coordinate::Indicator { column: index("column", column, width)?, code }
        }
    })
}
