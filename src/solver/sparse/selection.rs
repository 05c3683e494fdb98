//! The choice of inducing points: greedily by variance, among a sample of the rows that bounds time and memory.

use std::sync::Arc;

use ndarray::ArrayView2;
use rand::SeedableRng;
use rand::rngs::StdRng;
use rand::seq::index;

use super::too_large;
use crate::core::linalg::{self, Root, rounding_tolerances};
use crate::core::vectors::{column_products, largest};
use crate::error::{Error, Result};
use crate::input::{Points, ensure_points};
use crate::kernel::Covariance;
use crate::solver::basis::Basis;
use crate::solver::{Problem, explain};

/// The candidates for each inducing point. With many more, outliers win and the bound gets worse.
const CANDIDATES: usize = 4;
/// The first pass over all rows has one in this many of the points.
const FIRST_PASS_RATIO: usize = 8;
/// The most samples that are drawn while there is room for more points.
const ROUNDS: usize = 4;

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
        linalg::ensure_available(points.nrows(), points.nrows()).map_err(too_large)?;
        Ok(Self { points: Arc::new(Points::new(points)), are_given: true })
    }

    /// At most `count` of the rows, of which there are more than that.
    pub(crate) fn choose(problem: &Problem, count: usize) -> Result<Self> {
        let (mut rng, size) = (StdRng::seed_from_u64(0), problem.len().min((CANDIDATES * count).max(1024)));
        linalg::ensure_available(count, size).map_err(too_large)?;
        let sample = problem.x.select(&index::sample(&mut rng, problem.len(), size).into_vec());
        if size == problem.len() {
            return Ok(Self { points: greedy(&problem.kernel, &sample, count)?, are_given: false });
        }
        // A plain sample misses rare rows. A few points from it are enough to show where those are.
        let mut points = greedy(&problem.kernel, &sample, count.div_ceil(FIRST_PASS_RATIO))?;
        for _ in 0..ROUNDS {
            let lost = lost_variances(problem, &points)?;
            let drawn = index::sample_weighted(&mut rng, lost.len(), |row| lost[row], size).expect("weights are valid");
            let before = points.len();
            points = greedy(&problem.kernel, &points.join(&problem.x.select(&drawn.into_vec())), count)?;
            if points.len() == count || points.len() <= before {
                break;
            }
        }
        Ok(Self { points, are_given: false })
    }
}

/// Takes the candidate with the most variance given those taken so far, until only rounding is left.
fn greedy(kernel: &Covariance, candidates: &Points, count: usize) -> Result<Arc<Points>> {
    let matrix = kernel.gram(candidates.all())?;
    let tolerance = largest(&rounding_tolerances(&matrix.diagonal));
    let root = Root::truncated(&matrix, &vec![tolerance; candidates.len()], count)
        .map_err(|failure| explain(failure, too_large))?;
    Ok(Arc::new(candidates.select(&if root.rank() > 0 { root.pivots() } else { vec![0] })))
}

/// Each row's variance given the `points`, as a share of the largest prior variance, from ε to 1.
fn lost_variances(problem: &Problem, points: &Arc<Points>) -> Result<Vec<f64>> {
    let basis = Basis::without_noise(problem.kernel.clone(), points.clone())?;
    basis.ensure_room(problem.len(), 0, 4)?;
    let priors = problem.kernel.variances(problem.x.all())?;
    let largest = largest(&priors);
    let runs = basis.sweep(problem.x.all(), (true, 1), Vec::new, |lost, rows, cross| {
        let kept = column_products(cross.view(), cross.view());
        lost.extend(priors[rows].iter().zip(kept).map(|(prior, kept)| ((prior - kept) / largest).max(f64::EPSILON)));
    });
    Ok(runs.concat())
}
