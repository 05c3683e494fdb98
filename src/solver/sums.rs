//! The variance of a weighted sum of the function's values. With the weights w it is wᵀK₀w − kᵀA⁻¹k, where k = K₁w holds
//! its covariances with the rows. So it needs sums over the points, and no matrix.

use std::sync::Arc;

use ndarray::ArrayView2;

use super::{Factorisation, Plan, Problem};
use crate::core::parallel::{self, blocks};
use crate::core::vectors::dot;
use crate::error::Result;
use crate::input::Points;
use crate::kernel::Covariance;

/// For an exact solver.
pub(crate) fn variance_of_sum(
    factorisation: Arc<dyn Factorisation>,
    x: ArrayView2<f64>,
    weights: &[f64],
) -> Result<f64> {
    let (Problem { kernel, x: rows, .. }, points) = (factorisation.problem(), Arc::new(Points::new(x)));
    let all = points.join(&rows);
    let mut sums = match factorisation.plan() {
        Plan::StateSpace(_) => weighted_sums_in_time(kernel, points, weights, &all)?,
        _ => weighted_sums(&kernel, &points, weights, &all),
    };
    let with_rows = sums.split_off(weights.len());
    Ok(dot(weights, &sums) - factorisation.solve(vec![with_rows]).gram()[[0, 0]])
}

/// Σⱼ weightsⱼ k(pointⱼ, ·) at each of the `others`.
pub(super) fn weighted_sums(kernel: &Covariance, points: &Points, weights: &[f64], others: &Points) -> Vec<f64> {
    let (weights, flops) = ([weights.to_vec()], parallel::flops([points.len(), others.len(), kernel.flops_per_entry]));
    let of_block = |rows: std::ops::Range<usize>| {
        let mut sums = vec![0.0; rows.len()];
        kernel.add_weighted(points.all(), &weights, others.span(rows), &mut [&mut sums]);
        sums
    };
    parallel::map(flops, blocks(0..others.len(), 256), of_block).concat()
}

/// The same in linear time. Under a noise ν beside which all of K is rounding, the mean K(K + ν)⁻¹t is Kt/ν.
fn weighted_sums_in_time(
    kernel: Arc<Covariance>,
    points: Arc<Points>,
    weights: &[f64],
    others: &Points,
) -> Result<Vec<f64>> {
    let root = (1e20 * points.len() as f64 * kernel.largest_variance(points.all())?.max(f64::MIN_POSITIVE)).sqrt();
    let targets = vec![weights.iter().map(|weight| weight * root).collect()];
    let solution = Plan::StateSpace(None).solve(Problem::new(kernel.clone(), points, root * root, None), targets)?;
    let mut means = vec![0.0; others.len()];
    solution.predictor().predict(&kernel, others.view(), &mut [&mut means], None)?;
    Ok(means.into_iter().map(|mean| mean * root).collect())
}
