//! How good fits are, on functions that are drawn from known processes.

use gaussian_process::kernel::{Composite, Cosine, Matern12, Matern32, Matern52, Oscillator, Periodic, Rbf};
use gaussian_process::{GaussianProcess, Kernel, Mean, Parameter, Result};
use ndarray::{Array1, Array2, Axis};
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use rand_distr::StandardNormal;

const TRIALS: u32 = 100;

fn main() -> Result<()> {
    // A bound that never binds turns off the caution with few rows.
    let mean = Mean::constant(Parameter::new(0.0).with_bounds(-1e3, 1e3));
    let unguarded = GaussianProcess::builder(Matern52::ard_auto()).mean(mean).build()?;
    for (columns, rows) in [(1, 3), (1, 8), (1, 30), (3, 10), (3, 40), (6, 10), (6, 20), (6, 40), (6, 80)] {
        let [default, plain] = [&GaussianProcess::default(), &unguarded].map(|prior| scores(prior, rows, columns));
        println!(
            "{columns} columns, {rows} rows: coverage and error {:.2}; by the evidence alone {:.2}",
            default?, plain?
        );
    }
    for cycle in 0..5 {
        let gaps = (0..TRIALS).map(|seed| gap(cycle, &mut StdRng::seed_from_u64(1000 + u64::from(seed))));
        let misses: Vec<f64> = gaps.collect::<Result<Vec<_>>>()?.into_iter().filter(|gap| *gap > 0.5).collect();
        println!("kernel {cycle}: {} of {TRIALS} searches fall short, by {misses:.1?}", misses.len());
    }
    Ok(())
}

/// The share of new points inside the function's 95% interval, and their RMSE over the function's spread.
fn scores(prior: &GaussianProcess, rows: usize, columns: usize) -> Result<Array1<f64>> {
    let mut sums = Array1::zeros(2);
    for seed in 0..2 * TRIALS {
        let rng = &mut StdRng::seed_from_u64(seed.into());
        let x = Array2::from_shape_simple_fn((rows + 50, columns), || rng.random());
        let kernel = Matern52::ard((0..columns).map(|_| between(0.15, 1.5, rng) * (columns as f64).sqrt()));
        let f = GaussianProcess::new(kernel)?.sample_prior(&x, 1, rng)?.remove_axis(Axis(0));
        let ((x, queries), (seen, unseen)) = (x.view().split_at(Axis(0), rows), f.view().split_at(Axis(0), rows));
        let noise = [0.0, 0.05, 0.3][seed as usize % 3] * f.std(0.0);
        let prediction = prior.fit(&x, &seen.mapv(|f| f + noise * normal(rng)))?.predict(&queries)?;
        sums += &ndarray::array![prediction.coverage(&unseen, 0.95)?, prediction.rmse(&unseen)? / f.std(0.0)];
    }
    Ok(sums / f64::from(2 * TRIALS))
}

/// How far the evidence of a fit from meaningless values falls below that of a climb from the true ones.
fn gap(cycle: usize, rng: &mut StdRng) -> Result<f64> {
    let rows = between(80.0, 400.0, rng) as usize;
    let x = if rng.random() { Array1::linspace(0.0, 1.0, rows) } else { (0..rows).map(|_| rng.random()).collect() };
    let period = between(5.0 / rows as f64, 0.2, rng);
    let ranges = [(1.0, 3000.0), (2.0 * period.max(0.05), 1.0), (3.0, 30.0), (0.001, 0.5)];
    let [variance, length, cycles, noise] = ranges.map(|(low, high)| between(low, high, rng));
    let truth =
        GaussianProcess::builder(kernel(cycle, [variance, length, period, cycles])).noise_variance(noise).build()?;
    let y = truth.sample_prior(&x, 1, rng)?.remove_axis(Axis(0)).mapv(|f| f + noise.sqrt() * normal(rng));
    let found = GaussianProcess::new(kernel(cycle, [1.0; 4]))?.fit(&(&x * 1e5), &y)?;
    Ok(truth.condition(&x, &y)?.refit()?.log_marginal_likelihood() - found.log_marginal_likelihood())
}

/// A trend, and a term of variance 1 that is much faster.
fn kernel(cycle: usize, [variance, length, period, cycles]: [f64; 4]) -> Composite {
    let trend = Matern52::new(length).with_variance(variance).boxed();
    match cycle {
        0 => Rbf::new(length).with_variance(variance) + Periodic::new(1.0, period),
        1 => trend + Rbf::new(cycles * period) * Periodic::new(1.0, period),
        2 => trend + Cosine::new(period) + Cosine::new(cycles.sqrt() * period),
        3 => Matern32::new(length).with_variance(variance) + Oscillator::new(period, 3.0 * cycles),
        _ => trend + Matern12::new(period),
    }
}

/// Uniform in the logarithm.
fn between(low: f64, high: f64, rng: &mut StdRng) -> f64 {
    rng.random_range(low.ln()..high.ln()).exp()
}

fn normal(rng: &mut StdRng) -> f64 {
    rng.sample(StandardNormal)
}
