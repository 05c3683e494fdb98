//! The solver that was asked for, with what it chose for the observations.

use serde::{Deserialize, Serialize};

use super::{Columns, old};

#[derive(Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "snake_case")]
pub(crate) enum Solver {
    Automatic,
    Dense,
    StateSpace,
    Sparse {
        count: usize,
        chosen: Option<Columns>,
    },
    SparseAt(Columns),
    Vecchia {
        neighbours: usize,
        extents: Option<Vec<f64>>,
        coordinates: Option<Vec<Coordinate>>,
    },
    Hybrid {
        count: usize,
        neighbours: usize,
        layout: Option<Layout>,
    },
    /// Without a layout, the solver was exact or had no rows.
    Scalable {
        layout: Option<Layout>,
    },
}

/// With the rows, it settles the neighbours.
#[derive(Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Layout {
    pub(crate) neighbours: usize,
    pub(crate) extents: Vec<f64>,
    /// What the extents are of, unless that is all the columns.
    pub(crate) coordinates: Option<Vec<Coordinate>>,
    pub(crate) chosen: Option<Columns>,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "snake_case")]
pub(crate) enum Coordinate {
    Column(usize),
    Cartesian { columns: [usize; 2], axis: usize },
    Rotated { columns: [usize; 2], direction: [f64; 2] },
    Indicator { column: usize, code: f64 },
}

impl Solver {
    pub(crate) fn layout(&self) -> Option<Layout> {
        match self.clone() {
            Self::Vecchia { neighbours, extents, coordinates } => {
                Some(Layout { neighbours, extents: extents?, coordinates, chosen: None })
            }
            Self::Hybrid { layout, .. } | Self::Scalable { layout } => layout,
            _ => None,
        }
    }
}

impl From<old::Solver> for Solver {
    fn from(solver: old::Solver) -> Self {
        match solver {
            old::Solver::Automatic => Self::Automatic,
            old::Solver::Dense => Self::Dense,
            old::Solver::StateSpace => Self::StateSpace,
            old::Solver::Sparse { count, chosen } => Self::Sparse { count, chosen },
            old::Solver::SparseAt(points) => Self::SparseAt(points),
            old::Solver::Vecchia { neighbours, extents } => Self::Vecchia { neighbours, extents, coordinates: None },
        }
    }
}
