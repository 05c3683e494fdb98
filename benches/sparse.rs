//! The sparse solver through its public calls. Each "element" is a row, or a query.

use criterion::{BenchmarkId, Criterion, Throughput, criterion_group, criterion_main};
use gaussian_process::kernel::Matern52;
use gaussian_process::ndarray::{Array1, Array2};
use gaussian_process::rand::rngs::StdRng;
use gaussian_process::rand::{RngExt, SeedableRng};
use gaussian_process::{GaussianProcess, Solver};

/// Rows, inducing points and columns. With two columns the inducing points are nearly redundant, and the gradient
/// takes its slower, stabler path.
const SHAPES: [(usize, usize, usize); 5] =
    [(5_000, 512, 8), (50_000, 512, 8), (50_000, 512, 2), (50_000, 64, 8), (500_000, 64, 8)];

fn sparse(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("sparse");
    group.sample_size(10);
    for (rows, count, columns) in SHAPES {
        let mut rng = StdRng::seed_from_u64(1);
        let x = Array2::from_shape_simple_fn((rows, columns), || rng.random::<f64>());
        let y: Array1<f64> =
            x.rows().into_iter().map(|row| (3.0 * &row).sin().sum() + 0.3 * (rng.random::<f64>() - 0.5)).collect();
        let kernel = Matern52::ard(Array1::from_shape_fn(columns, |j| 0.5 + j as f64 / columns as f64));
        let prior =
            GaussianProcess::builder(kernel).noise_variance(0.01).solver(Solver::sparse(count)).build().unwrap();
        let gp = prior.condition(&x, &y).unwrap();
        let values: Vec<f64> = gp.parameters().iter().map(|parameter| parameter.value()).collect();

        let id = |name| BenchmarkId::new(name, format!("n={rows},m={count},d={columns}"));
        group.throughput(Throughput::Elements(rows as u64));
        group.bench_function(id("condition"), |bencher| bencher.iter(|| prior.condition(&x, &y).unwrap()));
        group.bench_function(id("gradient"), |bencher| {
            bencher.iter(|| gp.with_parameters(&values).unwrap().log_marginal_likelihood_gradient().unwrap());
        });
        group.bench_function(id("predict"), |bencher| bencher.iter(|| gp.predict(&x).unwrap()));
    }
}

criterion_group!(benches, sparse);
criterion_main!(benches);
