//! Bayesian optimisation: finds a minimum of the Branin function in 40 evaluations, from each of ten seeds.
//!
//! `cargo run --release --features plot --example branin`

mod support;

use std::f64::consts::PI;
use std::ops::Range;
use std::process::ExitCode;

use gaussian_process::ndarray::{Array1, Array2, ArrayView1, Axis};
use gaussian_process::rand::{RngExt, SeedableRng, rngs::StdRng};
use gaussian_process::{GaussianProcess, Result};

const BOUNDS: [Range<f64>; 2] = [-5.0..10.0, 0.0..15.0];
/// Reached at (−π, 12.275), (π, 2.275) and (3π, 2.475).
const MINIMUM: f64 = 1.25 / PI;
const RANDOM_EVALUATIONS: usize = 8;
const EVALUATIONS: usize = 40;

fn branin(x: ArrayView1<f64>) -> f64 {
    let valley = x[1] - 5.1 * (x[0] / (2.0 * PI)).powi(2) + 5.0 * x[0] / PI - 6.0;
    valley * valley + (10.0 - MINIMUM) * x[0].cos() + 10.0
}

fn main() -> ExitCode {
    support::run(|_| {
        for seed in 0..10 {
            let (gp, best) = optimise(&mut StdRng::seed_from_u64(seed))?;
            println!("seed {seed}: the best of {EVALUATIONS} evaluations is {:.5} above the minimum", best - MINIMUM);
            if seed == 0 {
                let [across, up] = BOUNDS;
                support::save_picture(
                    "branin",
                    &gp.plot_map(across, up)?.title("Branin").labels("x₁", "x₂").to_string(),
                )?;
            }
        }
        Ok(())
    })
}

/// The last model, and the lowest value seen.
fn optimise(rng: &mut StdRng) -> Result<(GaussianProcess, f64)> {
    let x = random_points(RANDOM_EVALUATIONS, rng);
    let y = x.map_axis(Axis(1), branin);
    let (mut gp, mut best) = (GaussianProcess::default().fit(&x, &y)?, y.fold(f64::MAX, |best, y| y.min(best)));
    for evaluation in RANDOM_EVALUATIONS..EVALUATIONS {
        let next = if evaluation % 2 == 0 {
            // Thompson sampling explores: each place is chosen as often as it is likely to be the lowest.
            let draw = gp.sample_function(rng)?;
            minimise(|x| draw.eval(x), |x| draw.gradient(x), rng)?
        } else {
            // The improvement itself is 0 to rounding nearly everywhere by now, but its logarithm still points the way.
            maximise(|x| gp.predict(x)?.log_expected_improvement(best), rng)?
        };
        let value = branin(next.view());
        best = best.min(value);
        gp = gp.condition(&[next], &[value])?.refit()?;
    }
    Ok((gp, best))
}

/// Walks downhill from random points, each with a step that grows after a success and shrinks after a failure.
fn minimise(
    values: impl Fn(&Array2<f64>) -> Result<Array1<f64>>,
    slopes: impl Fn(&Array2<f64>) -> Result<Array2<f64>>,
    rng: &mut StdRng,
) -> Result<Array1<f64>> {
    const WALKERS: usize = 16;
    let mut x = random_points(WALKERS, rng);
    let (mut heights, mut steps) = (values(&x)?, [0.05; WALKERS]);
    for _ in 0..60 {
        let slopes = slopes(&x)?;
        let trials = Array2::from_shape_fn(x.dim(), |(i, j)| {
            (x[[i, j]] - steps[i] * slopes[[i, j]]).clamp(BOUNDS[j].start, BOUNDS[j].end)
        });
        for (i, height) in values(&trials)?.into_iter().enumerate() {
            steps[i] *= if height < heights[i] { 1.5 } else { 0.4 };
            if height < heights[i] {
                heights[i] = height;
                x.row_mut(i).assign(&trials.row(i));
            }
        }
    }
    let lowest = (0..WALKERS).min_by(|&a, &b| heights[a].total_cmp(&heights[b])).unwrap_or(0);
    Ok(x.row(lowest).to_owned())
}

/// Takes the best of some random points, again and again, from a box that halves around it.
fn maximise(values: impl Fn(&Array2<f64>) -> Result<Array1<f64>>, rng: &mut StdRng) -> Result<Array1<f64>> {
    let mut best = random_points(1, rng).row(0).to_owned();
    for round in 0..10 {
        let mut x = (random_points(200, rng) - &best) * 0.5f64.powi(round) + &best;
        x.row_mut(0).assign(&best);
        let heights = values(&x)?;
        best.assign(&x.row((0..x.nrows()).max_by(|&a, &b| heights[a].total_cmp(&heights[b])).unwrap_or(0)));
    }
    Ok(best)
}

fn random_points(count: usize, rng: &mut StdRng) -> Array2<f64> {
    Array2::from_shape_fn((count, 2), |(_, column)| rng.random_range(BOUNDS[column].clone()))
}
