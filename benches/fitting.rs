//! How good fits are, on functions that are drawn from known processes.

use gaussian_process::kernel::{Composite, Cosine, Matern12, Matern32, Matern52, Oscillator, Periodic, Rbf};
use gaussian_process::{GaussianProcess, Kernel, Result};
use ndarray::{Array1, Array2, Axis};
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use rand_distr::StandardNormal;

const TRIALS: u32 = 100;

fn main() -> Result<()> {
    println!("How often 95% intervals hold the variance, the length scales, the noise and the mean:");
    for lengths @ (shortest, longest) in [(0.05, 0.3), (0.1, 1.5)] {
        for (columns, rows) in [(1, 10), (1, 30), (1, 300), (3, 20), (3, 60), (3, 300)] {
            let shares = held(rows, columns, lengths)?;
            println!("lengths {shortest} to {longest}, {columns} columns, {rows} rows: {shares:.2}");
        }
    }
    for cycle in 0..5 {
        let gaps = (0..TRIALS).map(|seed| gap(cycle, &mut StdRng::seed_from_u64(1000 + u64::from(seed))));
        let misses: Vec<f64> = gaps.collect::<Result<Vec<_>>>()?.into_iter().filter(|gap| *gap > 0.5).collect();
        println!("kernel {cycle}: {} of {TRIALS} searches fall short, by {misses:.1?}", misses.len());
    }
    Ok(())
}

/// How often the default model's intervals hold the true parameters, by their kind. Lengths are in diagonals.
fn held(rows: usize, columns: usize, (shortest, longest): (f64, f64)) -> Result<Array1<f64>> {
    let mut shares = Array1::zeros(4);
    for seed in 0..2 * TRIALS {
        let rng = &mut StdRng::seed_from_u64(5000 + u64::from(seed));
        let x = Array2::from_shape_simple_fn((rows, columns), || rng.random());
        let kernel = Matern52::ard((0..columns).map(|_| between(shortest, longest, rng) * (columns as f64).sqrt()));
        let truth = GaussianProcess::builder(kernel).noise_variance(between(1e-3, 0.5, rng)).build()?;
        let y = truth.sample_prior(&x, 1, rng)?.remove_axis(Axis(0));
        let gp = GaussianProcess::default().fit(&x, &y.mapv(|f| f + truth.noise_variance().sqrt() * normal(rng)))?;
        for (index, named) in truth.parameters().iter().enumerate() {
            let (lower, upper) = gp.parameter_interval(named.name(), 0.95)?;
            let (kind, count) =
                if (1..=columns).contains(&index) { (1, columns) } else { (index.saturating_sub(columns - 1), 1) };
            shares[kind] += f64::from((lower..=upper).contains(&named.value())) / count as f64;
        }
    }
    Ok(shares / f64::from(2 * TRIALS))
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
