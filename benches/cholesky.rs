//! Factoring and solving. Each "element" is a floating-point operation, so Gelem/s is GFLOP/s.

mod support;

use criterion::{BatchSize, BenchmarkId, Criterion, Throughput, criterion_group, criterion_main};
use gaussian_process::linalg::Cholesky;
use gaussian_process::ndarray::{Array1, Array2};

const SIZES: [usize; 4] = [100, 500, 1000, 4000];
const RIGHT_HAND_SIDES: usize = 1024;

/// A squared-exponential covariance with noise, on points `spacing` length scales apart.
fn covariance(size: usize, spacing: f64) -> Array2<f64> {
    let entry = |lag: usize| if lag == 0 { 1.01 } else { (-0.5 * (lag as f64 * spacing).powi(2)).exp() };
    Array2::from_shape_fn((size, size), |(i, j)| entry(i.abs_diff(j)))
}

fn factored(size: usize) -> Cholesky {
    Cholesky::new(covariance(size, 1.0 / size as f64)).unwrap()
}

fn for_each_size(
    criterion: &mut Criterion,
    name: &str,
    flops: impl Fn(u64) -> u64,
    mut measure: impl FnMut(&mut criterion::Bencher, usize),
) {
    let mut group = criterion.benchmark_group(name);
    group.sample_size(10);
    for size in SIZES {
        group.throughput(Throughput::Elements(flops(size as u64)));
        group.bench_function(BenchmarkId::from_parameter(size), |bencher| measure(bencher, size));
    }
}

fn factor(criterion: &mut Criterion) {
    for (name, decays) in [("factor", false), ("factor_decaying", true)] {
        let measure = |bencher: &mut criterion::Bencher, size| {
            let matrix = covariance(size, if decays { 1.0 } else { 1.0 / size as f64 });
            bencher.iter_batched(|| matrix.clone(), |matrix| Cholesky::new(matrix).unwrap(), BatchSize::PerIteration);
        };
        for_each_size(criterion, name, |n| n.pow(3) / 3, measure);
    }
}

fn solve(criterion: &mut Criterion) {
    let measure = |bencher: &mut criterion::Bencher, size| {
        let (cholesky, b) = (factored(size), Array1::<f64>::ones(size));
        bencher.iter(|| cholesky.solve(&b).unwrap());
    };
    for_each_size(criterion, "solve", |n| 2 * n * n, measure);
}

fn solve_many(criterion: &mut Criterion) {
    let measure = |bencher: &mut criterion::Bencher, size| {
        let (cholesky, b) = (factored(size), Array2::ones((size, RIGHT_HAND_SIDES)));
        bencher.iter(|| cholesky.solve_many(&b).unwrap());
    };
    for_each_size(criterion, "solve_many", |n| 2 * n * n * RIGHT_HAND_SIDES as u64, measure);
}

criterion_group!(benches, factor, solve, solve_many);
criterion_main!(benches);
