//! The hybrid solver with inducing points, and the scalable one. The shared suite covers both where they need none.

use approx::{assert_abs_diff_eq, assert_relative_eq};
use gaussian_process::kernel::*;
use gaussian_process::{GaussianProcess, Kernel, Mean, Prediction, Result, Solver};
use ndarray::{Array1, Array2, Axis, array, concatenate, s};
use rand::RngExt;
use rand_distr::StandardNormal;

use crate::draws::function_draws;
use crate::solvers::assert_gradient_equals_differences;
use crate::support::*;

fn prior(kernel: impl Kernel, noise: f64, solver: Solver) -> Result<GaussianProcess> {
    GaussianProcess::builder(kernel).noise_variance(noise).solver(solver).build()
}

/// Targets that follow the model.
fn drawn(kernel: impl Kernel, noise: f64, x: &Array2<f64>) -> Result<Array1<f64>> {
    let (function, mut rng) = (GaussianProcess::new(kernel)?.sample_function(&mut rng(5))?, rng(6));
    Ok(function.eval(x)?.mapv(|value| value + noise.sqrt() * rng.sample::<f64, _>(StandardNormal)))
}

/// The error that the model expects of some means, and the width of their bands, over the exact ones.
fn ratios(found: &Prediction, exact: &Prediction) -> (f64, f64) {
    let excess = (&found.mean - &exact.mean).pow2().sum() / exact.variance.sum();
    ((1.0 + excess).sqrt(), found.variance.sqrt().sum() / exact.variance.sqrt().sum())
}

/// Two groups of 20 points that are independent of each other. With a whole group for neighbours the hybrid is exact,
/// whatever its inducing points are.
fn two_groups(noise_of: impl Fn(f64) -> f64) -> Result<([GaussianProcess; 2], Array2<f64>)> {
    let x = concatenate![Axis(0), points(20, 2, 1), points(20, 2, 2) + 50.0, points(3, 2, 1)];
    let (y, known) = (targets(&x, 0.3), points(43, 1, 3).column(0).mapv(noise_of));
    let kernel = Matern32::ard([0.5, 0.2]).named("part") + Rbf::new(1.0) * Linear::new().with_variance(1e-3);
    let solve = |solver| prior(kernel.clone(), 0.0, solver)?.condition_with_noise_variances(&x, &y, &known);
    let queries = concatenate![Axis(0), points(6, 2, 4) * 1.4 - 0.2, points(4, 2, 5) + 50.0, x.slice(s![..2, ..])];
    Ok(([solve(Solver::hybrid(11, 22))?, solve(Solver::dense())?], queries))
}

#[test]
fn every_call_is_exact_with_a_whole_group_for_neighbours() -> Result<()> {
    let ([found, exact], queries) = two_groups(|u| 0.02 + 0.1 * u)?;
    assert_eq!(found.inducing_points().map(|points| points.nrows()), Some(11));
    assert_abs_diff_eq!(found.log_marginal_likelihood(), exact.log_marginal_likelihood(), epsilon = 1e-10);
    assert_close(&found.log_marginal_likelihood_gradient()?, &exact.log_marginal_likelihood_gradient()?, 1e-8);
    let calls =
        |gp: &GaussianProcess| [gp.predict(&queries), gp.predict_component("part", &queries), gp.leave_one_out()];
    for (found, exact) in calls(&found).into_iter().zip(calls(&exact)) {
        let (found, exact) = (found?, exact?);
        assert_close(&found.mean, &exact.mean, 1e-10);
        assert_close(&found.variance, &exact.variance, 1e-10);
    }
    let (slopes, joint) = (exact.predict_gradient(&queries)?, exact.predict_joint(&queries)?);
    assert_close(&found.predict_gradient(&queries)?.of_mean, &slopes.of_mean, 1e-9);
    assert_close(&found.predict_gradient(&queries)?.of_variance, &slopes.of_variance, 1e-9);
    assert_close(found.predict_joint(&queries)?.covariance(), joint.covariance(), 1e-10);
    assert_moments(&found.sample_posterior(&queries, 4000, &mut rng(1))?, joint.mean(), joint.covariance());
    assert_moments(&function_draws(&found, &queries, 300)?, joint.mean(), joint.covariance());
    Ok(())
}

#[test]
fn leaving_out_keeps_its_digits_under_very_uneven_noise() -> Result<()> {
    let ([found, exact], _) = two_groups(|u| 10f64.powf(21.0 * u - 9.0))?;
    let (found, exact) = (found.leave_one_out()?, exact.leave_one_out()?);
    assert_close(&found.mean, &exact.mean, 1e-6);
    assert_close(&(found.variance / exact.variance), &Array1::ones(43), 1e-7);
    Ok(())
}

#[test]
fn the_gradient_is_that_of_the_approximation() -> Result<()> {
    let distinct = points(600, 2, 1);
    let x = concatenate![Axis(0), distinct, distinct.slice(s![..40, ..])];
    let kernel = Matern32::ard([0.5, 0.2]) * Periodic::new(1.3, 0.7) + Linear::new() + White::new(0.01);
    let known = points(640, 1, 2).column(0).mapv(|u| 0.1 * u);
    let prior = prior(kernel, 0.02, Solver::hybrid(37, 4))?;
    assert_gradient_equals_differences(&prior.condition_with_noise_variances(&x, &targets(&x, 0.3), &known)?)
}

#[test]
fn sizes_at_their_ends_are_the_other_solvers() -> Result<()> {
    assert_eq!(Solver::hybrid(0, 7), Solver::vecchia(7));
    assert_error_mentions(prior(Rbf::new(1.0), 0.0, Solver::hybrid(5, 0)), &["neighbours", "from 1"]);
    let x = points(60, 2, 1);
    let solve = |solver| prior(Matern32::new(0.3), 0.1, solver)?.condition(&x, &targets(&x, 0.3));
    for solver in [Solver::hybrid(60, 1), Solver::hybrid(usize::MAX, 1), Solver::hybrid(1, 59), Solver::scalable()] {
        let (found, exact) = (solve(solver.clone())?, solve(Solver::dense())?);
        assert_eq!(found.solver(), solver);
        assert_abs_diff_eq!(found.log_marginal_likelihood(), exact.log_marginal_likelihood(), epsilon = 1e-10);
    }
    Ok(())
}

#[test]
fn a_long_series_is_solved_exactly() -> Result<()> {
    let x = Array1::linspace(0.0, 100.0, 5000);
    let [found, exact] = [Solver::scalable(), Solver::state_space()]
        .map(|solver| prior(Matern32::new(1.0), 0.1, solver)?.condition(&x, &x.sin()));
    let found = found?;
    assert!(found.to_string().contains("scalable: state space"), "{found}");
    assert_eq!((found.log_marginal_likelihood(), found.approximation()?), (exact?.log_marginal_likelihood(), None));
    Ok(())
}

#[test]
fn inducing_points_average_heavy_noise_and_the_estimate_shows_it() -> Result<()> {
    let (x, queries, kernel) = (points(2000, 2, 1), points(100, 2, 2), Matern52::new(0.5));
    let y = drawn(kernel.clone(), 4.0, &x)?;
    let solve = |solver| prior(kernel.clone(), 4.0, solver)?.condition(&x, &y);
    let exact = solve(Solver::dense())?.predict(&queries)?;
    for (solver, range) in [(Solver::vecchia(20), 1.3..3.0), (Solver::hybrid(60, 20), 0.99..1.02)] {
        let gp = solve(solver)?;
        let (error, band) = ratios(&gp.predict(&queries)?, &exact);
        let estimate = gp.approximation()?.map_or(0.0, |chosen| chosen.band_ratio);
        assert!([error, band, estimate].iter().all(|ratio| range.contains(ratio)), "{error} {band} {estimate}");
    }
    Ok(())
}

#[test]
fn scalable_is_close_to_exact() -> Result<()> {
    for (columns, length_scale, noise) in [(2, 0.05, 6.0), (2, 0.3, 1e-10), (4, 0.3, 1.0), (12, 3.0, 0.01)] {
        let (x, queries, kernel) = (points(2100, columns, 1), points(100, columns, 2), Matern52::new(length_scale));
        let y = drawn(kernel.clone(), noise, &x)?;
        let [found, exact] = [Solver::scalable(), Solver::dense()]
            .map(|solver| prior(kernel.clone(), noise, solver)?.condition(&x, &y)?.predict(&queries));
        let (error, band) = ratios(&found?, &exact?);
        assert!(error < 1.05 && (0.97..1.15).contains(&band), "{columns} columns, noise {noise}: {error} {band}");
    }
    Ok(())
}

#[test]
fn fitting_a_rough_function_with_a_trend_finds_the_exact_optimum() -> Result<()> {
    let x = points(500, 2, 1);
    let y = drawn(Matern12::new(0.2), 0.5, &x)? + 3.0 * &x.column(0);
    let [found, exact] = [Solver::hybrid(40, 12), Solver::dense()].map(|solver| {
        GaussianProcess::builder(Matern12::new(1.0)).mean(Mean::linear()).solver(solver).build()?.fit(&x, &y)
    });
    let (found, exact) = (found?, exact?);
    for name in ["matern12.variance", "matern12.length_scale", "noise_variance", "mean.slope[0]"] {
        assert_relative_eq!(found.parameter(name).unwrap(), exact.parameter(name).unwrap(), max_relative = 0.1);
    }
    Ok(())
}

#[test]
fn functions_without_noise_are_interpolated() -> Result<()> {
    let (x, queries) = (points(600, 2, 1), points(100, 2, 2));
    for (kernel, tolerance) in [(Rbf::new(0.5).boxed(), 1e-5), (Matern52::new(3.0).boxed(), 1e-3)] {
        let gp = prior(kernel, 0.0, Solver::hybrid(50, 20))?.condition(&x, &targets(&x, 0.0))?;
        assert_close(&gp.predict_mean(&queries)?, &targets(&queries, 0.0), tolerance);
        assert_close(&gp.predict_mean(&x)?, &targets(&x, 0.0), 1e-5);
    }
    Ok(())
}

#[test]
fn draws_at_many_queries_have_the_joint_moments() -> Result<()> {
    let (x, watched) = (points(300, 2, 1), points(8, 2, 2) * 0.15 + 0.4);
    let queries = concatenate![Axis(0), watched, points(4100, 2, 3)];
    let additive = Matern12::new(0.1).on_columns([0]) + Matern12::new(0.2).on_columns([1]);
    for kernel in [Matern32::new(0.2).boxed(), additive.boxed()] {
        let gp = prior(kernel, 0.3, Solver::hybrid(30, 10))?.condition(&x, &targets(&x, 0.3))?;
        let (draws, single) = (gp.sample_posterior(&queries, 400, &mut rng(1))?, gp.predict(&queries)?);
        let joint = gp.predict_joint(&watched)?;
        assert_close(&joint.covariance().diag(), &single.variance.slice(s![..8]), 1e-12);
        assert_moments(&draws.slice(s![.., ..8]).to_owned(), joint.mean(), joint.covariance());
        let ratios = (draws - &single.mean).pow2().mean_axis(Axis(0)).unwrap() / single.variance;
        // Six standard errors.
        assert_close(&ratios, &Array1::ones(queries.nrows()), 6.0 * (2.0f64 / 400.0).sqrt());
    }
    Ok(())
}

/// Each has neighbours that are far apart in the columns as they are written.
fn in_other_coordinates() -> [(Box<dyn Kernel>, Array2<f64>); 4] {
    let mut coded = points(500, 2, 1);
    coded.column_mut(1).mapv_inplace(|u| [7.0, -3.0, 100.0, 7.5][(4.0 * u) as usize]);
    [
        (Matern12::new(500.0).on_sphere().boxed(), points(500, 2, 1) * array![1080.0, 20.0] + array![-360.0, 70.0]),
        (Matern12::ard([3.0, 0.05]).rotated(0.7).boxed(), points(500, 2, 1)),
        (Matern12::ard([0.1, 0.3]).categorical([1]).boxed(), coded),
        (Matern12::new(0.1).on_columns([3]).boxed(), points(500, 5, 1)),
    ]
}

#[test]
fn neighbours_are_near_in_the_kernels_own_coordinates() -> Result<()> {
    for (kernel, x) in in_other_coordinates() {
        let y = GaussianProcess::new(kernel.clone())?.sample_prior(&x, 1, &mut rng(1))?.remove_axis(Axis(0));
        let [found, exact] = [Solver::vecchia(12), Solver::dense()]
            .map(|solver| prior(kernel.clone(), 1e-4, solver)?.condition(&x, &y)?.leave_one_out());
        let (error, _) = ratios(&found?, &exact?);
        assert!(error < 1.01, "{kernel:?}: {error}");
    }
    Ok(())
}

#[test]
#[cfg(feature = "serde")]
fn a_saved_model_keeps_what_was_chosen_under_other_parameters() -> Result<(), Box<dyn std::error::Error>> {
    let cases = in_other_coordinates().map(|(kernel, x)| (kernel, x, Solver::hybrid(10, 5)));
    for (kernel, x, solver) in
        cases.into_iter().chain([(Rbf::new(0.2).boxed(), points(2100, 2, 1), Solver::scalable())])
    {
        let gp = prior(kernel, 0.1, solver)?.condition(&x, &targets(&x, 0.3))?;
        let moved = gp.parameters().iter().zip(1..).map(|(named, i)| named.value() * f64::from(i)).collect::<Vec<_>>();
        let gp = gp.with_parameters(&moved)?;
        let saved = serde_json::to_string(&gp)?;
        let (loaded, queries): (GaussianProcess, _) = (serde_json::from_str(&saved)?, x.slice(s![..20, ..]));
        assert_eq!((loaded.solver(), loaded.approximation()?), (gp.solver(), gp.approximation()?));
        assert_eq!(loaded.log_marginal_likelihood(), gp.log_marginal_likelihood());
        assert_eq!(loaded.predict(&queries)?, gp.predict(&queries)?);
        if saved.contains("\"axis\":2") {
            let error =
                serde_json::from_str::<GaussianProcess>(&saved.replace("\"axis\":2", "\"axis\":3")).unwrap_err();
            assert!(error.to_string().contains("the axis of a coordinate is 3"), "{error}");
        }
    }
    Ok(())
}
