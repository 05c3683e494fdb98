//! The choice of inducing points.

use std::sync::Arc;

use ndarray::ArrayView2;
use rand::SeedableRng;
use rand::rngs::StdRng;
use rand::seq::index;

use super::too_large;
use crate::core::linalg::{self, Failure, Root};
use crate::error::{Error, Result};
use crate::input::{Points, ensure_points};
use crate::solver::Problem;

/// The candidates for each inducing point.
const CANDIDATES: usize = 4;

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Inducing {
    pub(crate) points: Arc<Points>,
    /// Whether they came from the user, and not from a kernel that fitting may change.
    pub(crate) are_given: bool,
}

impl Inducing {
    pub(crate) fn given(points: ArrayView2<f64>) -> Result<Self> {
        if points.nrows() == 0 {
            return Err(Error::invalid_value("the number of inducing points", 0.0, "at least 1"));
        }
        ensure_points("inducing_points", points, None)?;
        linalg::zeros(points.nrows(), points.nrows()).map_err(too_large)?;
        Ok(Self { points: Arc::new(Points::new(points)), are_given: true })
    }

    /// At most `count` of the rows, of which there are more than that.
    pub(crate) fn choose(problem: &Problem, count: usize) -> Result<Self> {
        let size = problem.len().min((CANDIDATES * count).max(1024));
        linalg::zeros(count, size).map_err(too_large)?;
        let candidates =
            problem.x.select(&index::sample(&mut StdRng::seed_from_u64(0), problem.len(), size).into_vec());
        let matrix = problem.kernel.gram(candidates.all())?;
        let tolerance = size as f64 * f64::EPSILON * matrix.diagonal.iter().copied().fold(0.0, f64::max);
        let root = Root::truncated(&matrix, &vec![tolerance; size], count).map_err(|failure| match failure {
            Failure::Memory(memory) => too_large(memory),
            pivot => Error::from_kernel_matrix(pivot),
        })?;
        let pivots = if root.rank() > 0 { root.pivots() } else { vec![0] };
        Ok(Self { points: Arc::new(candidates.select(&pivots)), are_given: false })
    }
}
