//! Time series through the public calls. Each "element" is a row, so a flat rate over the sizes is linear time.

use criterion::{BenchmarkId, Criterion, Throughput, criterion_group, criterion_main};
use gaussian_process::GaussianProcess;
use gaussian_process::kernel::{Matern12, Matern32, Oscillator, Periodic};
use gaussian_process::ndarray::Array1;
use gaussian_process::rand::{RngExt, SeedableRng, rngs::StdRng};

const SIZES: [usize; 3] = [100, 100_000, 1_000_000];
const DRAWS: usize = 10;

fn series(criterion: &mut Criterion) {
    let three_terms = Matern32::new(0.5) + Matern12::new(5.0) + Oscillator::new(2.0, 3.0);
    let season = Periodic::new(0.5, 2.0) * Matern12::new(500.0);
    let kernels = [("matern32", 1.0 * Matern32::new(0.5), 3), ("three_terms", three_terms, 3), ("season", season, 2)];
    for (name, kernel, sizes) in kernels {
        let prior = GaussianProcess::builder(kernel).noise_variance(0.01).build().unwrap();
        let values: Vec<f64> = prior.parameters().iter().map(|parameter| parameter.value()).collect();
        let mut group = criterion.benchmark_group(name);
        group.sample_size(10);
        for size in SIZES.into_iter().take(sizes) {
            let rng = &mut StdRng::seed_from_u64(1);
            let x = Array1::from_shape_fn(size, |row| 0.05 * (row as f64 + rng.random::<f64>()));
            let y = x.mapv(|x| (3.0 * x).sin() + rng.random_range(-0.15..0.15));
            let (gp, queries, end) = (prior.condition(&x, &y).unwrap(), &x + 0.01, x[size - 1]);
            let mut measure = |name: &str, rows: usize, call: &mut dyn FnMut()| {
                group.throughput(Throughput::Elements(rows as u64));
                group.bench_function(BenchmarkId::new(name, size), |bencher| bencher.iter(&mut *call));
            };
            measure("condition", size, &mut || drop(prior.condition(&x, &y).unwrap()));
            measure("gradient", size, &mut || {
                gp.with_parameters(&values).unwrap().log_marginal_likelihood_gradient().unwrap();
            });
            measure("condition_and_predict", size, &mut || {
                prior.condition(&x, &y).unwrap().predict(&queries).unwrap();
            });
            measure("prior_draws", DRAWS * size, &mut || drop(gp.sample_prior(&x, DRAWS, rng).unwrap()));
            measure("posterior_draws", DRAWS * size, &mut || drop(gp.sample_posterior(&queries, DRAWS, rng).unwrap()));
            measure("predict_one", 1, &mut || drop(gp.predict(&[end / 3.0]).unwrap()));
            measure("append_and_forecast", 1, &mut || {
                gp.condition(&[end + 0.1], &[0.0]).unwrap().predict(&[end + 0.2]).unwrap();
            });
        }
    }
}

criterion_group!(benches, series);
criterion_main!(benches);
