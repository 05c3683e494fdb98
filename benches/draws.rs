//! Slopes, drawn functions and draws on grids, through their public calls.

use criterion::{BenchmarkId, Criterion, criterion_group, criterion_main};
use gaussian_process::kernel::{Matern32, Matern52};
use gaussian_process::ndarray::{Array2, Axis};
use gaussian_process::rand::rngs::StdRng;
use gaussian_process::rand::{RngExt, SeedableRng};
use gaussian_process::{GaussianProcess, Kernel, grid};
use rustfft::FftPlanner;
use rustfft::num_complex::Complex64;

fn points(rows: usize, columns: usize, rng: &mut StdRng) -> Array2<f64> {
    Array2::from_shape_simple_fn((rows, columns), || rng.random())
}

fn conditioned(kernel: impl Kernel, x: &Array2<f64>) -> GaussianProcess {
    let prior = GaussianProcess::builder(kernel).noise_variance(0.01).build().unwrap();
    prior.condition(x, &(3.0 * x).sin().sum_axis(Axis(1))).unwrap()
}

/// `predict` is here as the yardstick of `predict_gradient`.
fn slopes_and_functions(criterion: &mut Criterion) {
    let (mut group, rng) = (criterion.benchmark_group("functions"), &mut StdRng::seed_from_u64(1));
    group.sample_size(10);
    for (rows, columns) in [(20, 2), (100, 8), (100, 50), (1000, 8)] {
        let gp = conditioned(Matern52::new(1.0), &points(rows, columns, rng));
        let id = BenchmarkId::new("sample_function", format!("n={rows},d={columns}"));
        group.bench_function(id, |bencher| bencher.iter(|| gp.sample_function(rng).unwrap()));
        for queries in [1, 10_000] {
            let (f, x) = (gp.sample_function(rng).unwrap(), points(queries, columns, rng));
            let id = |name| BenchmarkId::new(name, format!("n={rows},m={queries},d={columns}"));
            group.bench_function(id("predict"), |bencher| bencher.iter(|| gp.predict(&x).unwrap()));
            group.bench_function(id("predict_gradient"), |bencher| bencher.iter(|| gp.predict_gradient(&x).unwrap()));
            group.bench_function(id("eval"), |bencher| bencher.iter(|| f.eval(&x).unwrap()));
            group.bench_function(id("gradient"), |bencher| bencher.iter(|| f.gradient(&x).unwrap()));
        }
    }
}

fn grids(criterion: &mut Criterion) {
    let (mut group, rng) = (criterion.benchmark_group("grids"), &mut StdRng::seed_from_u64(1));
    group.sample_size(10);
    for (side, columns, scale, rows) in [
        (64, 2, 0.1, 0),
        (1024, 2, 0.01, 0),
        (1024, 2, 0.1, 0),
        (1024, 2, 3.0, 0),
        (100, 3, 0.1, 0),
        (256, 2, 0.1, 100),
        (256, 2, 0.1, 1000),
        (1024, 2, 0.1, 100),
    ] {
        let gp = conditioned(Matern32::new(scale), &points(rows, columns, rng));
        let x = grid(vec![(0.0..=1.0, side); columns]).unwrap();
        let id = BenchmarkId::new("draw", format!("{side}^{columns},scale={scale},n={rows}"));
        group.bench_function(id, |bencher| bencher.iter(|| gp.sample_posterior(&x, 1, rng).unwrap()));
    }
    // The yardstick: a plain transform of the classical embedding of 1,024 × 1,024 points, twice as long each way.
    let (fft, mut field) = (FftPlanner::new().plan_fft_forward(2048), Array2::<Complex64>::zeros((2048, 2048)));
    group.bench_function("fft/2048^2", |bencher| {
        bencher.iter(|| {
            fft.process(field.as_slice_mut().unwrap());
            fft.process(field.t().as_standard_layout().as_slice_mut().unwrap());
        });
    });
}

criterion_group!(benches, slopes_and_functions, grids);
criterion_main!(benches);
