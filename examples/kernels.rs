//! Three draws from each kernel and from some composites, as in `docs/kernels.md`.
//!
//! `cargo run --features plot --example kernels`

mod support;

use std::process::ExitCode;

use gaussian_process::kernel::*;
use gaussian_process::ndarray::Array1;
use gaussian_process::rand::{SeedableRng, rngs::StdRng};
use gaussian_process::{GaussianProcess, Plot};
use support::{Result, save_picture};

/// A kernel of one's own: a random walk that starts at 0.
#[derive(Clone, Debug)]
struct Brownian;

impl Kernel for Brownian {
    fn eval(&self, a: &[f64], b: &[f64]) -> f64 {
        a[0].min(b[0])
    }
}

fn main() -> ExitCode {
    support::run(|_| {
        let by_distance = [
            ("Rbf", Rbf::new(1.0).boxed()),
            ("Matern52", Matern52::new(1.0).boxed()),
            ("Matern32", Matern32::new(1.0).boxed()),
            ("Matern12", Matern12::new(1.0).boxed()),
            ("RationalQuadratic", RationalQuadratic::new(0.7, 0.3).boxed()),
            ("White", White::new(1.0).boxed()),
        ];
        gallery("kernels-roughness", by_distance)?;
        let cycles = [
            ("Periodic", Periodic::new(1.0, 3.0).boxed()),
            ("Cosine", Cosine::new(3.0).boxed()),
            ("Oscillator", Oscillator::new(2.0, 4.0).boxed()),
            ("SpectralMixture", SpectralMixture::new([(1.0, 8.0, 5.0), (0.2, 4.0, 1.0)]).boxed()),
            ("Periodic × Rbf", (Periodic::new(1.0, 2.0) * Rbf::new(6.0)).boxed()),
            ("Periodic + Linear", (Periodic::new(1.0, 2.0) + Linear::new()).boxed()),
        ];
        gallery("kernels-cycles", cycles)?;
        let trends = [
            ("Constant", Constant::new(1.0).boxed()),
            ("Linear", Linear::new().with_offset(5.0).boxed()),
            ("Polynomial", Polynomial::new(3).with_bias(10.0).with_offset(5.0).boxed()),
            ("Linear × Rbf", (Linear::new() * Rbf::new(0.5)).boxed()),
            ("Rbf + 0.01 × Rbf", (Rbf::new(3.0) + 0.01 * Rbf::new(0.15)).boxed()),
            ("A user's own: Brownian", Brownian.boxed()),
        ];
        gallery("kernels-trends", trends)
    })
}

fn gallery(name: &str, kernels: [(&str, Box<dyn Kernel>); 6]) -> Result<()> {
    let (x, mut rng, mut plots) = (Array1::linspace(0.0, 10.0, 200), StdRng::seed_from_u64(1), Vec::new());
    for (title, kernel) in kernels {
        let draws = GaussianProcess::new(kernel)?.sample_prior(&x, 3, &mut rng)?;
        plots.push(Plot::new().draws(&x, &draws)?.title(title));
    }
    save_picture(name, &Plot::grid(plots, 3).size(320, 220).to_string())
}
