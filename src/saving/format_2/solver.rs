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
    },
    Hybrid {
        count: usize,
        neighbours: usize,
        extents: Option<Vec<f64>>,
        chosen: Option<Columns>,
    },
    /// Without `extents`, the solver was exact or had no rows.
    Scalable {
        neighbours: Option<usize>,
        extents: Option<Vec<f64>>,
        chosen: Option<Columns>,
    },
}

impl Solver {
    /// The number of neighbours, the extents and any inducing points, if a graph was saved.
    pub(crate) fn layout(&self) -> Option<(usize, &[f64], Option<&Columns>)> {
        match self {
            Self::Vecchia { neighbours, extents } => Some((*neighbours, extents.as_ref()?, None)),
            Self::Hybrid { neighbours, extents, chosen, .. } => Some((*neighbours, extents.as_ref()?, chosen.as_ref())),
            Self::Scalable { neighbours, extents, chosen } => {
                Some(((*neighbours)?, extents.as_ref()?, chosen.as_ref()))
            }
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
            old::Solver::Vecchia { neighbours, extents } => Self::Vecchia { neighbours, extents },
        }
    }
}
