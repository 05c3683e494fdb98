//! From the multivariate normal to the posterior, in the pictures of `docs/tour.md`.
//!
//! `cargo run --features plot --example tour`

mod support;

use std::process::ExitCode;

use gaussian_process::kernel::{Linear, Periodic, Rbf, White};
use gaussian_process::ndarray::{Array1, array};
use gaussian_process::rand::{SeedableRng, rngs::StdRng};
use gaussian_process::{GaussianProcess, Kernel, MultivariateNormal, Plot};
use support::{Result, save_picture};

fn main() -> ExitCode {
    support::run(|_| {
        let rng = &mut StdRng::seed_from_u64(2);
        two_variables()?;
        priors(rng)?;
        posteriors(rng)
    })
}

fn two_variables() -> Result<()> {
    let pair = MultivariateNormal::new(array![0.0, 0.0], array![[1.0, 0.8], [0.8, 1.0]])?;
    let second = pair.condition(&[0], &[1.0])?;
    let (mean, variance) = (second.mean()[0], second.covariance()[[0, 0]]);
    println!("Given that the first of two variables is 1, the second has mean {mean:.2} and variance {variance:.2}.");
    Ok(())
}

fn priors(rng: &mut StdRng) -> Result<()> {
    let (two, hundred, unit) = (array![1.0, 2.0], Array1::linspace(1.0, 100.0, 100), Array1::linspace(0.0, 1.0, 100));
    let (white, rbf) = (White::new(0.5), Rbf::new(4.0).with_variance(0.25));
    let independent =
        [draws("White, 2 points", white.clone(), &two, rng)?, draws("White, 100 points", white, &hundred, rng)?];
    save_pair("tour-white", independent)?;
    let smooth = [draws("Rbf on 1 to 100", rbf.clone(), &hundred, rng)?, draws("Rbf on 0 to 1", rbf, &unit, rng)?];
    save_pair("tour-rbf", smooth)?;
    let periodic = draws("Periodic", Periodic::new(1.0, 0.4), &unit, rng)?;
    save_pair("tour-shapes", [periodic, draws("Linear", Linear::new().with_bias_variance(0.1), &unit, rng)?])
}

fn draws(title: &str, kernel: impl Kernel, x: &Array1<f64>, rng: &mut StdRng) -> Result<Plot> {
    Ok(Plot::new().draws(x, &GaussianProcess::new(kernel)?.sample_prior(x, 3, rng)?)?.title(title))
}

fn posteriors(rng: &mut StdRng) -> Result<()> {
    let cases = [("tour-posterior", 4.0, 0.0), ("tour-short", 0.15, 0.0), ("tour-noise", 4.0, 0.01)];
    for (name, length_scale, noise_variance) in cases {
        let kernel = Rbf::new(length_scale).with_variance(0.25);
        let prior = GaussianProcess::builder(kernel).noise_variance(noise_variance).build()?;
        let gp = prior.condition(&[0.3, 0.7], &[0.2, 0.1])?;
        let middle = gp.predict(&[0.5])?;
        let (mean, std_dev) = (middle.mean[0], middle.std_dev()[0]);
        println!(
            "With length scale {length_scale} and noise variance {noise_variance}, f(0.5) is {mean:.4} ± {std_dev:.4}."
        );
        let mut plot = |count| gp.plot(0.0..1.0, count, rng).map(|plot| plot.title(&format!("{count} draws")));
        save_pair(name, [plot(3)?, plot(100)?])?;
    }
    Ok(())
}

fn save_pair(name: &str, plots: [Plot; 2]) -> Result<()> {
    save_picture(name, &Plot::grid(plots, 2).size(420, 280).to_string())
}
