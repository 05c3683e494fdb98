//! The Vecchia solver on a map, through the public calls. Each "element" is a row or a query.

use criterion::{BenchmarkId, Criterion, Throughput, criterion_group, criterion_main};
use gaussian_process::kernel::Matern32;
use gaussian_process::ndarray::{Array2, Axis};
use gaussian_process::rand::rngs::StdRng;
use gaussian_process::rand::{RngExt, SeedableRng};
use gaussian_process::{GaussianProcess, Solver};

fn vecchia(criterion: &mut Criterion) {
    let (mut group, mut rng) = (criterion.benchmark_group("vecchia"), StdRng::seed_from_u64(1));
    group.sample_size(10);
    let builder = GaussianProcess::builder(Matern32::new(0.1)).noise_variance(0.01);
    let prior = builder.solver(Solver::vecchia(20)).build().unwrap();
    for size in [10_000, 100_000, 1_000_000] {
        let [x, queries] = [(); 2].map(|()| Array2::from_shape_simple_fn((size, 2), || rng.random::<f64>()));
        let y = (3.0 * &x).sin().sum_axis(Axis(1)).mapv(|value| value + 0.3 * (rng.random::<f64>() - 0.5));
        let gp = prior.condition(&x, &y).unwrap();
        let values: Vec<f64> = gp.parameters().iter().map(|parameter| parameter.value()).collect();

        group.throughput(Throughput::Elements(size as u64));
        let mut measure = |name: &str, call: &mut dyn FnMut() -> gaussian_process::Result<()>| {
            group.bench_function(BenchmarkId::new(name, size), |bencher| bencher.iter(|| call().unwrap()));
        };
        measure("condition", &mut || prior.condition(&x, &y).map(drop));
        measure("gradient", &mut || gp.with_parameters(&values)?.log_marginal_likelihood_gradient().map(drop));
        measure("predict", &mut || gp.predict(&queries).map(drop));
        measure("draw", &mut || gp.sample_posterior(&queries, 1, &mut rng).map(drop));
    }
    group.finish();
}

criterion_group!(benches, vecchia);
criterion_main!(benches);
