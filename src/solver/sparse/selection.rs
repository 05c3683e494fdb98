//! The choice of inducing points: greedily, among a sample of the rows that bounds time and memory.

use std::iter::repeat_n;
use std::sync::Arc;

use ndarray::ArrayView2;
use rand::SeedableRng;
use rand::rngs::StdRng;
use rand::seq::index;

use super::greedy::greedy;
use super::too_large;
use crate::core::linalg;
use crate::core::vectors::{column_products, largest};
use crate::error::{Error, Result};
use crate::input::{Points, ensure_points};
use crate::solver::Problem;
use crate::solver::basis::Basis;

/// The rows in the sample for each inducing point.
const SAMPLED: usize = 2;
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

    /// At most `count` of the rows, of which there is at least one.
    pub(crate) fn choose(problem: &Problem, count: usize) -> Result<Self> {
        let (mut rng, size) = (StdRng::seed_from_u64(0), problem.len().min((SAMPLED * count).max(1024)));
        linalg::ensure_available(count, size).map_err(too_large)?;
        let sample = problem.x.select(&index::sample(&mut rng, problem.len(), size).into_vec());
        let first = if size == problem.len() { count } else { count.div_ceil(FIRST_PASS_RATIO) };
        let mut points = Arc::new(greedy(&problem.kernel, &sample, &vec![1.0; size], first, &mut rng)?);
        // A plain sample misses rare rows. A few points from it are enough to show where those are.
        for _ in 0..if size == problem.len() { 0 } else { ROUNDS } {
            let (lost, before) = (lost_variances(problem, &points)?, points.len());
            // Half of the next sample goes by the variance that is lost, and half to all rows alike.
            let mean = lost.iter().sum::<f64>() / lost.len() as f64;
            let chance = |row: usize| 0.5 * (1.0 + lost[row] / mean) * size as f64 / lost.len() as f64;
            let drawn =
                index::sample_weighted(&mut rng, lost.len(), chance, size).expect("weights are valid").into_vec();
            let weights: Vec<f64> =
                repeat_n(1.0, before).chain(drawn.iter().map(|&row| chance(row).recip().max(1.0))).collect();
            points =
                greedy(&problem.kernel, &points.join(&problem.x.select(&drawn)), &weights, count, &mut rng)?.into();
            if points.len() == count || points.len() <= before {
                break;
            }
        }
        Ok(Self { points, are_given: false })
    }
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
