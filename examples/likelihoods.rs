//! Readings that are not a function plus normal noise: labels, and counts.
//!
//! `cargo run --release --features plot --example likelihoods`

mod support;

use std::process::ExitCode;

use gaussian_process::kernel::Matern52;
use gaussian_process::likelihood::{Binomial, Poisson};
use gaussian_process::ndarray::{Array1, Array2, Axis};
use gaussian_process::rand::{RngExt, SeedableRng, rngs::StdRng};
use gaussian_process::{Classifier, GaussianProcess, Plot};
use support::{Result, save_picture};

fn main() -> ExitCode {
    support::run(|_| {
        let mut rng = StdRng::seed_from_u64(1);
        save_picture("likelihoods-labels", &labels(&mut rng)?.to_string())?;
        save_picture("likelihoods-map", &presence(&mut rng)?.to_string())?;
        save_picture("likelihoods-counts", &counts(&mut rng)?.to_string())
    })
}

/// Three species, of which each is likeliest at its own depth.
fn labels(rng: &mut StdRng) -> Result<Plot> {
    const SPECIES: [(&str, f64); 3] = [("reed", 1.0), ("lily", 3.0), ("pondweed", 5.5)];
    let (mut depths, mut found) = (Vec::new(), Vec::new());
    for (species, liked) in SPECIES.into_iter().cycle().take(180) {
        depths.push(liked + 0.8 * rng.sample::<f64, _>(rand_distr::StandardNormal));
        found.push(species);
    }
    let classifier = Classifier::default().fit(&depths, &found)?;
    let right = classifier.predict(&depths)?.iter().zip(&found).filter(|(guess, truth)| guess == truth).count();
    println!("{right} of {} plants are of the species that is likeliest at their depth", found.len());

    let grid = Array1::linspace(0.0, 7.0, 200);
    let mut plot = Plot::new().labels("depth (m)", "probability").size(600, 360);
    for (species, probability) in classifier.classes().iter().zip(classifier.probabilities(&grid)?.columns()) {
        plot = plot.line(species, &grid, &probability)?;
    }
    Ok(plot.title("Species by depth"))
}

/// With two classes a plain process will do, and shows how sure it is of the probability.
fn presence(rng: &mut StdRng) -> Result<Plot> {
    let places = Array2::from_shape_simple_fn((300, 2), || rng.random_range(-3.0..3.0f64));
    let chances = places.map_axis(Axis(1), |at| 1.0 / (1.0 + (3.0 * (at[1] - 1.5 * (1.3 * at[0]).sin())).exp()));
    let are_present = chances.mapv(|chance| f64::from(rng.random_bool(chance)));
    let gp = GaussianProcess::builder(Matern52::new(1.0))
        .likelihood(Binomial::logit())
        .build()?
        .fit(&places, &are_present)?;
    Ok(gp.plot_map(.., ..)?.title("Probability of presence").labels("east", "north"))
}

/// Weekly cases, with two outbreaks.
fn counts(rng: &mut StdRng) -> Result<Plot> {
    let weeks = Array1::range(0.0f64, 156.0, 1.0);
    let outbreak = |peak: f64, width: f64| (-((&weeks - peak) / width).pow2()).exp();
    let rates = (2.8 * outbreak(40.0, 14.0) + 1.9 * outbreak(110.0, 20.0) - 0.5).exp();
    let cases: Vec<f64> =
        rates.iter().map(|rate| Ok(rng.sample(rand_distr::Poisson::new(*rate)?))).collect::<Result<_>>()?;
    let gp = GaussianProcess::builder(Matern52::new(10.0)).likelihood(Poisson::new()).build()?.fit(&weeks, &cases)?;
    println!("{gp}");
    let plot = gp.plot(.., 0, rng)?.line("true rate", &weeks, &rates)?;
    Ok(plot.title("A rate from counts").labels("week", "cases"))
}
