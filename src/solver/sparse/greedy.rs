//! Greedy choice of the rows that explain the most variance (Smola and Bartlett, "Sparse greedy Gaussian process
//! regression", 2001). With R the covariance given the rows taken so far, taking row i lowers the weighted trace of R by
//!
//! ```text
//! Σⱼ wⱼ Rᵢⱼ² / Rᵢᵢ
//! ```
//!
//! Each round draws some candidates by their variance, and takes the best of them one after another.

use ndarray::{Array2, ArrayView2, Axis, aview1, s};
use rand::rngs::StdRng;
use rand::seq::index;

use super::too_large;
use crate::core::linalg::{self, rounding_tolerances};
use crate::core::vectors::{add_scaled, largest, rows_of, rows_of_mut};
use crate::error::Result;
use crate::input::Points;
use crate::kernel::Covariance;

const CANDIDATES: usize = 64;
/// They are drawn by this power of their variance, which finds the gaps between the rows taken.
const SHARPNESS: i32 = 4;
/// The most that a round takes. The first is the row with the most variance, so that a small, distant group is found.
const TAKEN: usize = 32;
/// A pivot below this share of the largest variance would magnify rounding.
const LEAST_PIVOT: f64 = 1e-4;

/// At most `count` of the `points`, or fewer if only rounding is left. Each stands for as many rows as its weight.
pub(super) fn greedy(
    kernel: &Covariance,
    points: &Points,
    weights: &[f64],
    count: usize,
    rng: &mut StdRng,
) -> Result<Points> {
    let (len, mut variances) = (points.len(), kernel.variances(points.all())?);
    let (tolerance, unit) = (largest(&rounding_tolerances(&variances)), largest(&variances));
    // The transposed Cholesky factor, with a row for each point taken.
    let (mut factor, mut taken) = (linalg::zeros(count, len).map_err(too_large)?, Vec::new());
    while taken.len() < count && largest(&variances) > tolerance {
        let chance = |row: usize| weights[row] * (variances[row] / unit).max(0.0).powi(SHARPNESS);
        let drawn = index::sample_weighted(rng, len, chance, CANDIDATES.min(len)).expect("weights are valid");
        let mut candidates = drawn.into_vec();
        candidates.extend((0..len).max_by(|a, b| variances[*a].total_cmp(&variances[*b])));

        let (mut rows, known) = (Array2::zeros((candidates.len(), len)), factor.slice(s![..taken.len(), ..]));
        kernel.fill_matrix(points.select(&candidates).all(), points.all(), rows.view_mut());
        kernel.ensure_finite("a covariance", &rows)?;
        linalg::multiply_add(rows.view_mut(), -1.0, columns(known, &candidates).t(), known);

        let (start, least) = (taken.len(), (LEAST_PIVOT * largest(&variances)).max(tolerance));
        let most = TAKEN.min(count.div_ceil(4)).min(count - start);
        for best in best_of(rows.view(), &candidates, weights, most, least) {
            let (point, (done, mut rest)) = (candidates[best], factor.view_mut().split_at(Axis(0), taken.len()));
            let row = rows_of_mut(rest.view_mut()).next().expect("there is room for another");
            row.iter_mut().zip(rows.row(best)).for_each(|(entry, value)| *entry = *value);
            rows_of(done.slice(s![start.., ..])).for_each(|earlier| add_scaled(row, -earlier[point], earlier));
            let scale = row[point].sqrt().recip();
            for (entry, variance) in row.iter_mut().zip(&mut variances) {
                *entry *= scale;
                *variance -= *entry * *entry;
            }
            taken.push(point);
        }
        if taken.len() == start {
            break;
        }
    }
    Ok(points.select(if taken.is_empty() { &[0] } else { &taken }))
}

/// In the standard layout.
fn columns(matrix: ArrayView2<f64>, columns: &[usize]) -> Array2<f64> {
    Array2::from_shape_fn((matrix.nrows(), columns.len()), |(i, j)| matrix[[i, columns[j]]])
}

/// The places of the best few `candidates`, given their `rows` of R. The last candidate has the most variance.
fn best_of(rows: ArrayView2<f64>, candidates: &[usize], weights: &[f64], most: usize, least: f64) -> Vec<usize> {
    let (len, mut best) = (candidates.len(), Vec::new());
    let (mut among, mut squares) = (columns(rows, candidates) / least, Array2::zeros((len, len)));
    let weighted = &rows * &(&aview1(weights) / least);
    linalg::multiply_add(squares.view_mut(), least.recip(), weighted.view(), rows.t());
    while best.len() < most {
        let gain = |i: &usize| squares[[*i, *i]] / among[[*i, *i]];
        let eligible = (0..len).filter(|&i| among[[i, i]] > 1.0);
        let is_by_variance = best.is_empty() && most == TAKEN;
        let next = if is_by_variance { eligible.max() } else { eligible.max_by(|a, b| gain(a).total_cmp(&gain(b))) };
        let Some(next) = next else { break };
        // Each row of R loses this multiple of the one taken.
        let own = among.row(next).to_vec();
        let multiples: Vec<f64> = own.iter().map(|entry| entry / own[next]).collect();
        let mut half = squares.row(next).to_vec();
        add_scaled(&mut half, -0.5 * squares[[next, next]], &multiples);
        for (i, (among, squares)) in rows_of_mut(among.view_mut()).zip(rows_of_mut(squares.view_mut())).enumerate() {
            add_scaled(among, -multiples[i], &own);
            add_scaled(squares, -multiples[i], &half);
            add_scaled(squares, -half[i], &multiples);
        }
        best.push(next);
    }
    best
}
