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
use crate::core::vectors::column_products;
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

    /// At most `count` of the rows, of which there is at least one. Each rank adds its share to a sample.
    pub(crate) fn choose(problem: &Problem, count: usize) -> Result<Self> {
        let (Problem { kernel, x, ranks, .. }, mut rng) = (problem, StdRng::seed_from_u64(0));
        let rows = ranks.total(x.len());
        let (count, size) = (count.min(rows), rows.min(SAMPLED.saturating_mul(count).max(1024)));
        linalg::ensure_available(count, size).map_err(too_large)?;
        let (own_share, own_size) =
            (x.len() as f64 / rows as f64, |share: f64| x.len().min((share * size as f64).ceil() as usize));
        let choose = |sample: &Points, weights: &[f64], count: usize, rng: &mut StdRng| {
            let chosen = if ranks.is_first() { greedy(kernel, sample, weights, count, rng)? } else { x.select(&[]) };
            ranks.gather_points(chosen).map(Arc::new)
        };
        let sample =
            ranks.gather_points(x.select(&index::sample(&mut rng, x.len(), own_size(own_share)).into_vec()))?;
        let first = if size == rows { count } else { count.div_ceil(FIRST_PASS_RATIO) };
        let mut points = choose(&sample, &vec![1.0; sample.len()], first, &mut rng)?;
        // A plain sample misses rare rows. A few points from it are enough to show where those are.
        for _ in 0..if size == rows { 0 } else { ROUNDS } {
            let (lost, before) = (lost_variances(problem, &points)?, points.len());
            // Half of the next sample goes by the variance that is lost, and half to all rows alike.
            let own_loss: f64 = lost.iter().sum();
            let loss = ranks.sum_of(own_loss);
            let chance = |row: usize| 0.5 * (1.0 + lost[row] / (loss / rows as f64)) * size as f64 / rows as f64;
            let drawn =
                index::sample_weighted(&mut rng, x.len(), chance, own_size(own_share.midpoint(own_loss / loss)));
            let drawn = drawn.expect("weights are valid").into_vec();
            let weights = ranks.gather(drawn.iter().map(|&row| chance(row).recip().max(1.0)).collect())?;
            let weights: Vec<f64> = repeat_n(1.0, before).chain(weights.concat()).collect();
            points = choose(&points.join(&ranks.gather_points(x.select(&drawn))?), &weights, count, &mut rng)?;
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
    let largest = problem.ranks.extremes(&priors).1;
    let runs = basis.sweep(problem.x.all(), (true, 1), Vec::new, |lost, rows, cross| {
        let kept = column_products(cross.view(), cross.view());
        lost.extend(priors[rows].iter().zip(kept).map(|(prior, kept)| ((prior - kept) / largest).max(f64::EPSILON)));
    });
    Ok(runs.concat())
}
