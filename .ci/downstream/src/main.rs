//! A forecast, a map, a classifier, counts and an optimisation loop, with nothing but the packaged crate and what it re-exports.

use std::error::Error;
use std::f64::consts::TAU;

use gaussian_process::kernel::{Matern32, Matern52, Periodic};
use gaussian_process::likelihood::Poisson;
use gaussian_process::ndarray::{Array1, Array2, ArrayView1, Axis};
use gaussian_process::rand::rngs::StdRng;
use gaussian_process::rand::{RngExt, SeedableRng};
use gaussian_process::{Classifier, GaussianProcess, Mean, Observations, Solver};

type Outcome = Result<(), Box<dyn Error>>;

fn main() -> Outcome {
    let rng = &mut StdRng::seed_from_u64(1);
    forecast(rng)?;
    map(rng)?;
    classify(rng)?;
    count(rng)?;
    optimise(rng)
}

fn forecast(rng: &mut StdRng) -> Outcome {
    let sales = |day: f64| 500.0 + 2.0 * day + 40.0 * (TAU * day / 7.0).sin();
    let (past, future) = (Array1::range(0.0, 90.0, 1.0), Array1::range(90.0, 120.0, 1.0));
    let observed = past.mapv(|day| sales(day) + rng.random_range(-5.0..5.0));
    let gp = GaussianProcess::builder(Periodic::new(1.0, 1.0)).mean(Mean::linear()).build()?.fit(&past, &observed)?;
    let loaded: GaussianProcess = serde_json::from_str(&serde_json::to_string(&gp)?)?;
    let error = loaded.predict(&future)?.rmse(&future.mapv(sales))?;
    println!("{loaded}\nforecast error {error:.2}");
    assert!(error < 3.0);
    Ok(())
}

fn map(rng: &mut StdRng) -> Outcome {
    let height = |x: &Array2<f64>| x.map_axis(Axis(1), |metres| (metres[0] / 300.0).sin() * (metres[1] / 500.0).cos());
    let [survey, queries] =
        [3000, 200].map(|n| Array2::from_shape_simple_fn((n, 2), || rng.random_range(1.8e5..1.83e5)));
    let measured = height(&survey).mapv(|height| height + rng.random_range(-0.1..0.1));
    let prior = GaussianProcess::builder(Matern32::new(1.0)).solver(Solver::scalable()).build()?;
    let error = prior.fit(&survey, &measured)?.predict(&queries)?.rmse(&height(&queries))?;
    println!("map error {error:.3}");
    assert!(error < 0.03);
    Ok(())
}

fn classify(rng: &mut StdRng) -> Outcome {
    let grade = |part: ArrayView1<f64>| if (part[0] - 20.0).hypot(part[1] - 20.0) < 0.7 { "pass" } else { "fail" };
    let [made, later] = [200, 500].map(|n| Array2::from_shape_simple_fn((n, 2), || rng.random_range(19.0..21.0)));
    let found = Classifier::default().fit(&made, &made.map_axis(Axis(1), grade))?.predict(&later)?;
    let wrong = found.into_iter().zip(later.map_axis(Axis(1), grade)).filter(|(found, truth)| found != truth).count();
    println!("{wrong} of 500 parts are graded wrongly");
    assert!(wrong < 40);
    Ok(())
}

fn count(rng: &mut StdRng) -> Outcome {
    let (weeks, visitors) =
        (Array1::range(0.0, 300.0, 1.0), Array1::from_shape_simple_fn(300, || rng.random_range(200..2000)));
    let rate = weeks.mapv(|week: f64| 0.01 * (week / 20.0).sin().exp());
    let sales: Vec<f64> =
        (0..300).map(|week| (0..visitors[week]).filter(|_| rng.random_bool(rate[week])).count() as f64).collect();
    let rows = Observations::new(&weeks, &sales)?.with_exposures(&visitors.mapv(f64::from))?;
    let gp = GaussianProcess::builder(Matern52::new(1.0)).likelihood(Poisson::new()).build()?.fit_to(&rows)?;
    let error = gp.predict(&weeks)?.rmse(&rate.ln())?;
    println!("error of the log rate {error:.3}");
    assert!(error < 0.15);
    Ok(())
}

fn optimise(rng: &mut StdRng) -> Outcome {
    let cost = |x: f64| (6.0 * x - 2.0).powi(2) * (12.0 * x - 4.0).sin();
    let (candidates, first) = (Array1::linspace(0.0, 1.0, 501), [0.0, 0.2, 0.4, 0.6, 0.8, 1.0]);
    let (mut gp, mut best) = (GaussianProcess::new(Matern52::new(1.0))?.fit(&first, &first.map(cost))?, f64::MAX);
    for _ in 0..20 {
        let guesses = gp.sample_function(rng)?.eval(&candidates)?;
        let (_, &x) = guesses.iter().zip(&candidates).min_by(|a, b| a.0.total_cmp(b.0)).ok_or("no candidates")?;
        (gp, best) = (gp.condition(&[x], &[cost(x)])?.refit()?, best.min(cost(x)));
    }
    println!("lowest cost {best:.4}");
    assert!(best < -6.0);
    Ok(())
}
