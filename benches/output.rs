//! Saving, loading and plotting a series, through the public calls. Each "element" is a row.

use criterion::{BenchmarkId, Criterion, Throughput, criterion_group, criterion_main};
use gaussian_process::GaussianProcess;
use gaussian_process::kernel::Matern32;
use gaussian_process::ndarray::Array1;
use gaussian_process::rand::rngs::StdRng;
use gaussian_process::rand::{RngExt, SeedableRng};

fn output(criterion: &mut Criterion) {
    let (mut group, mut rng) = (criterion.benchmark_group("output"), StdRng::seed_from_u64(1));
    group.sample_size(10);
    let prior = GaussianProcess::builder(Matern32::new(1.0)).noise_variance(0.01).build().unwrap();
    for size in [100, 1_000_000] {
        let x = Array1::<f64>::linspace(0.0, 100.0, size);
        let y = x.mapv(|x| x.sin() + rng.random_range(-0.2..0.2));
        let gp = prior.condition(&x, &y).unwrap();
        let (text, bytes) = (serde_json::to_string(&gp).unwrap(), postcard::to_stdvec(&gp).unwrap());

        group.throughput(Throughput::Elements(size as u64));
        let mut measure = |name: &str, call: &mut dyn FnMut()| {
            group.bench_function(BenchmarkId::new(name, size), |bencher| bencher.iter(&mut *call));
        };
        measure("condition", &mut || drop(prior.condition(&x, &y).unwrap()));
        measure("save JSON", &mut || drop(serde_json::to_string(&gp).unwrap()));
        measure("load JSON", &mut || drop(serde_json::from_str::<GaussianProcess>(&text).unwrap()));
        measure("save postcard", &mut || drop(postcard::to_stdvec(&gp).unwrap()));
        measure("load postcard", &mut || drop(postcard::from_bytes::<GaussianProcess>(&bytes).unwrap()));
        measure("plot", &mut || drop(gp.plot(.., 3, &mut rng).unwrap().to_string()));
    }
    group.finish();
}

criterion_group!(benches, output);
criterion_main!(benches);
