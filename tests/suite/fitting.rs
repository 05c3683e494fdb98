//! Fitting on raw data.

use std::f64::consts::TAU;
use std::ops::ControlFlow;

use approx::{assert_abs_diff_eq, assert_relative_eq};
use gaussian_process::kernel::*;
use gaussian_process::{GaussianProcess, Kernel, Mean, Parameter, Prior, Result, Solver, Stop};
use ndarray::{Array1, Axis, array};
use rand_distr::{Distribution, StandardNormal};

use crate::support::*;

fn noise(count: usize, std_dev: f64) -> Array1<f64> {
    StandardNormal.sample_iter(rng(5)).take(count).map(|z: f64| std_dev * z).collect()
}

fn parameter(gp: &GaussianProcess, name: &str) -> f64 {
    gp.parameter(name).unwrap()
}

#[test]
fn units_change_nothing() -> Result<()> {
    for (columns, noise_width, tolerance) in [(1, 0.3, 1e-4), (3, 0.3, 1e-4), (1, 0.0, 1e-3), (2, 0.0, 1e-3)] {
        let (x, queries) = (points(60, columns, 1), points(20, columns, 2));
        let y = targets(&x, noise_width);
        let expected = GaussianProcess::default().fit(&x, &y)?.predict(&queries)?;
        for (shift, scale, x_shift, x_scale) in
            [(273.15, 1.0, 1.7e9, 86_400.0), (0.0, 1e9, 0.0, 1e-7), (0.0, 1e-9, 0.0, 1.0)]
        {
            let gp = GaussianProcess::default().fit(&(&x * x_scale + x_shift), &(&y * scale + shift))?;
            let found = gp.predict(&(&queries * x_scale + x_shift))?;
            assert_close(&(found.std_dev() / scale), &expected.std_dev(), tolerance * y.std(0.0));
            assert_close(&((found.mean - shift) / scale), &expected.mean, tolerance * y.std(0.0));
        }
    }
    Ok(())
}

#[test]
fn the_closed_forms_reach_the_optimum_of_the_whole_evidence() -> Result<()> {
    let x = points(80, 2, 1);
    let y = targets(&x, 0.3) + 4.0 * &x.column(1);
    let bounded = Mean::linear_with(Parameter::new(0.0).with_bounds(-50.0, 50.0), [0.0, 0.0]);
    for mean in [Mean::linear(), bounded, Mean::zero()] {
        assert_best_mean_and_scale(&GaussianProcess::builder(Rbf::ard_auto()).mean(mean).build()?.fit(&x, &y)?)?;
    }
    Ok(())
}

/// A constant kernel of vast variance integrates the level out, and the user's priors replace the default ones.
#[test]
fn a_fit_is_the_mode_of_the_restricted_likelihood_times_the_priors() -> Result<()> {
    let (x, prior) = (points(50, 1, 1), Prior::log_normal(0.3, 0.7));
    let (y, known, guided) = (targets(&x, 0.3), 0.002 * &x.column(0), Parameter::new(1.0).with_prior(prior));
    for solver in [Solver::dense(), Solver::state_space(), Solver::vecchia(60)] {
        let builder = GaussianProcess::builder(Matern32::new(guided).with_variance(guided)).noise_variance(guided);
        let gp = builder.solver(solver).build()?.fit_with_noise_variances(&x, &y, &known)?;
        let mode: Array1<f64> = gp.parameters()[..3].iter().map(|named| named.value().ln()).collect();
        let log_posterior = |logs: Array1<f64>| {
            let kernel = Matern32::new(logs[1].exp()).with_variance(logs[0].exp()) + Constant::new(1e4);
            let evidence = Textbook::new(&kernel, &x, &y, &(&known + logs[2].exp()), &x).evidence;
            evidence + logs.mapv(|log| prior.log_density(log.exp())).sum()
        };
        let slopes = ndarray::Array2::<f64>::eye(3).map_axis(Axis(0), |along| {
            (log_posterior(&mode + 1e-3 * &along) - log_posterior(&mode - 1e-3 * &along)) / 2e-3
        });
        assert_close(&slopes, &Array1::zeros(3), 1e-3);
    }
    Ok(())
}

#[test]
fn a_refit_that_says_it_converged_is_at_the_top() -> Result<()> {
    let x = scattered(0..50, 2);
    let y = (3.0 * &x.column(0)).sin() + x.column(1) + Array1::from_shape_fn(50, |row| f64::from(row >= 46));
    let prior = GaussianProcess::builder(Rbf::ard([0.5, 0.5])).noise_variance(Parameter::fixed(1e-10)).build()?;
    let once = prior.condition(&x, &y)?.refit()?;
    // The evidence alone peaks at −34.5. The priors may cost 1, and ½ for each column.
    assert!(once.log_marginal_likelihood() > -36.5, "{once}");
    assert_abs_diff_eq!(once.refit()?.log_marginal_likelihood(), once.log_marginal_likelihood(), epsilon = 1e-4);
    Ok(())
}

#[test]
fn waves_on_a_map_are_found_along_either_diagonal() -> Result<()> {
    let (x, at) = (scattered(0..200, 2) * 6.0, scattered(200..400, 2) * 6.0);
    for (kernel, sign) in [Cosine::ard([1.0, 1.0]).boxed(), SpectralMixture::ard_auto(1).boxed()]
        .iter()
        .flat_map(|k| [(k, 1.0), (k, -1.0)])
    {
        let wave = |x: &ndarray::Array2<f64>| (TAU * x.dot(&array![0.5, sign / 3.0])).cos();
        let gp = GaussianProcess::new(kernel.clone())?.fit(&x, &(wave(&x) + 0.1 * jitters(0..200)))?;
        assert!(gp.predict(&at)?.rmse(&wave(&at))? < 0.05, "{gp}");
    }
    Ok(())
}

#[test]
fn a_large_fit_finds_its_basin_on_blocks_and_ends_exactly() -> Result<()> {
    let (x, mut bests) = (points(700, 3, 1), Vec::new());
    let y = targets(&x, 0.3);
    let gp = GaussianProcess::default().fit_with(&x, &y, |progress| {
        bests.push(progress.best_objective);
        ControlFlow::Continue(())
    })?;
    assert!(bests[0] == f64::NEG_INFINITY && bests.iter().filter(|best| best.is_finite()).count() < 12, "{bests:?}");
    assert_best_mean_and_scale(&gp)?;
    assert_abs_diff_eq!(gp.refit()?.log_marginal_likelihood(), gp.log_marginal_likelihood(), epsilon = 0.1);
    let cancelled = GaussianProcess::default().fit_with(&x, &y, |_| ControlFlow::Break(()))?;
    assert_eq!((cancelled.fit_report().unwrap().stop, cancelled.observation_count()), (Stop::Cancelled, 700));
    Ok(())
}

#[test]
fn an_offset_that_the_user_fixed_stays() -> Result<()> {
    let seconds = Array1::range(0.0, 600.0, 3.0);
    let prior = GaussianProcess::new(Linear::new().with_offset(Parameter::fixed(0.0)))?;
    assert_eq!(
        parameter(&prior.fit(&(&seconds + 1.7e9), &(0.005 * &seconds + noise(200, 0.1)))?, "linear.offset"),
        0.0
    );
    Ok(())
}

#[test]
fn debugging_shows_a_screenful() -> Result<()> {
    let x = points(300, 2, 1);
    let gp = GaussianProcess::default().fit(&x, &targets(&x, 0.3))?;
    let all = format!("{gp:?} {:?} {:?}", gp.sample_function(&mut rng(1))?, gp.observations());
    assert!(all.len() < 2000 && all.contains("noise_variance") && all.contains("95%"), "{all}");
    Ok(())
}

#[test]
fn a_poor_start_is_as_good_as_a_sensible_one() -> Result<()> {
    let x = points(70, 1, 1);
    let [poor, sensible] =
        [1.0, 4e4].map(|length| GaussianProcess::new(Rbf::new(length))?.fit(&(&x * 1e5), &targets(&x, 0.3)));
    assert_abs_diff_eq!(poor?.log_marginal_likelihood(), sensible?.log_marginal_likelihood(), epsilon = 1e-4);
    Ok(())
}

#[test]
fn an_unknown_period_is_found() -> Result<()> {
    for x in [Array1::linspace(0.0, 20.0, 150), points(150, 1, 1).column(0).mapv(|u| 20.0 * u)] {
        let gp = GaussianProcess::new(Periodic::new(1.0, 1.0))?.fit(&x, &(x.sin() + noise(150, 0.3)))?;
        assert_relative_eq!(parameter(&gp, "periodic.period"), TAU, max_relative = 0.03);
    }
    Ok(())
}

#[test]
fn uneven_times_resolve_a_period_below_their_spacing_and_a_lattice_gives_no_alias() -> Result<()> {
    let uneven = points(100, 1, 1).column(0).mapv(|u| 100.0 * u);
    for (x, start, period) in
        [(uneven.clone(), 1.0, 0.57), (uneven.clone(), 0.05, 0.05), ((3.0 * uneven).round(), 1.0, 7.3)]
    {
        let y = (&x * (TAU / period)).sin() + noise(100, 0.2);
        let gp = GaussianProcess::new(Cosine::new(start))?.fit(&x, &y)?;
        assert_relative_eq!(parameter(&gp, "cosine.period"), period, max_relative = 1e-3);
    }
    Ok(())
}

#[test]
fn a_fast_cycle_is_found_on_a_slow_trend() -> Result<()> {
    let x = points(200, 1, 1).column(0).mapv(|u| 1000.0 * u);
    let y = 50.0 * (&x / 200.0).sin() + (&x * (TAU / 23.0)).sin() + noise(200, 0.2);
    let gp = GaussianProcess::new(Rbf::new(1.0) + Periodic::new(1.0, 1.0))?.fit(&x, &y)?;
    assert_relative_eq!(parameter(&gp, "periodic.period"), 23.0, max_relative = 0.003);
    Ok(())
}

#[test]
fn a_cycle_is_found_under_a_trend_that_has_stronger_peaks() -> Result<()> {
    let x = Array1::linspace(0.0, 1.0, 160);
    let y = 9.0 * (&x * 7.0).sin() + 6.0 * (&x * 15.0).cos() + 0.4 * (&x * (TAU / 0.041)).sin() + noise(160, 0.05);
    let gp = GaussianProcess::new(Rbf::new(1.0) + Periodic::new(1.0, 1.0))?.fit(&x, &y)?;
    assert_relative_eq!(parameter(&gp, "periodic.period"), 0.041, max_relative = 0.003);
    Ok(())
}

#[test]
fn a_spectral_mixture_finds_two_cycles() -> Result<()> {
    let x = Array1::linspace(0.0, 30.0, 140);
    let y = (&x * (TAU / 7.0)).sin() + 0.5 * (&x * (TAU / 1.3)).cos() + noise(140, 0.1);
    let gp = GaussianProcess::new(SpectralMixture::ard_auto(2))?.fit(&x, &y)?;
    let [a, b] = ["", "_2"].map(|suffix| parameter(&gp, &format!("spectral_mixture.cosine{suffix}.period[0]")));
    assert_close(&array![a.max(b) / 7.0, a.min(b) / 1.3], &array![1.0, 1.0], 0.01);
    Ok(())
}

#[test]
fn irrelevant_columns_are_switched_off() -> Result<()> {
    let (x, queries) = (points(120, 10, 1), points(50, 10, 2));
    let truth = |x: &ndarray::Array2<f64>| (6.0 * &x.column(3)).sin() + x.column(7).pow2();
    let gp = GaussianProcess::default().fit(&x, &(truth(&x) + noise(120, 0.02)))?;
    assert!(gp.predict(&queries)?.rmse(&truth(&queries))? < 0.02);
    Ok(())
}

#[test]
fn a_factor_of_zero_has_a_gradient() -> Result<()> {
    let prior = GaussianProcess::builder(Linear::new() * Rbf::new(1.0)).noise_variance(1.0).build()?;
    let gp = prior.condition(&[0.0, 1.0], &[1.0, 2.0])?;
    assert_eq!((gp.parameters()[0].name(), gp.parameters()[1].name()), ("linear.variance", "rbf.length_scale"));
    assert_close(&gp.log_marginal_likelihood_gradient()?.slice(ndarray::s![..2]), &array![0.25, 0.0], 1e-14);
    Ok(())
}

#[test]
fn constant_data_give_their_value() -> Result<()> {
    let gp = GaussianProcess::default();
    for fitted in [gp.fit(&[0.0, 1.0, 2.0], &[5.0; 3])?, gp.fit(&[3.0], &[5.0])?, gp.fit(&[2.0; 3], &[4.0, 5.0, 6.0])?]
    {
        let prediction = fitted.predict(&[0.5, 100.0])?;
        assert_close(&prediction.mean, &array![5.0, 5.0], 1e-6);
        assert!(prediction.variance.iter().all(|variance| variance.is_finite()));
    }
    let x = points(40, 1, 1);
    let (y, padded) = (targets(&x, 0.3), ndarray::concatenate![Axis(1), x, 0.0 * &x + 7.0]);
    let linear = GaussianProcess::builder(Matern52::ard_auto()).mean(Mean::linear()).build()?;
    assert_close(&linear.fit(&padded, &y)?.predict_mean(&padded)?, &linear.fit(&x, &y)?.predict_mean(&x)?, 1e-4);
    Ok(())
}

#[test]
fn noise_free_data_are_interpolated() -> Result<()> {
    let x = Array1::linspace(0.0, 10.0, 50);
    let without_noise = GaussianProcess::builder(Rbf::new(1.0)).noise_variance(Parameter::fixed(0.0));
    let linear = GaussianProcess::builder(Rbf::new(1.0)).mean(Mean::linear());
    for prior in
        [GaussianProcess::default(), GaussianProcess::new(Rbf::new(1.0))?, without_noise.build()?, linear.build()?]
    {
        assert_abs_diff_eq!(prior.fit(&x, &(2.0 * &x))?.predict_mean(&[4.5])?[0], 9.0, epsilon = 1e-3);
    }
    Ok(())
}

#[test]
fn repeated_rows_count_once() -> Result<()> {
    let (x, rows) = (points(60, 2, 1), (0..60).chain(0..20).collect::<Vec<_>>());
    let (y, gp) = (targets(&x, 0.3), GaussianProcess::default());
    let (once, twice) = (gp.fit(&x, &y)?, gp.fit(&x.select(Axis(0), &rows), &y.select(Axis(0), &rows))?);
    assert_eq!((twice.parameters(), twice.observation_count()), (once.parameters(), 80));
    Ok(())
}

#[test]
fn copies_count_once_beside_true_replicates() -> Result<()> {
    let x = points(30, 1, 1).select(Axis(0), &(0..60).map(|row| row / 2).collect::<Vec<_>>());
    let (y, rows, gp) = (targets(&x, 0.3), (0..60).chain(0..60).collect::<Vec<_>>(), GaussianProcess::default());
    let twice = gp.fit(&x.select(Axis(0), &rows), &y.select(Axis(0), &rows))?;
    assert_eq!(twice.parameters(), gp.fit(&x, &y)?.parameters());
    Ok(())
}

#[test]
fn copies_of_counts_count_once_beside_a_few_true_replicates() -> Result<()> {
    let x = points(150, 3, 1).select(Axis(0), &(0..150).chain(0..5).collect::<Vec<_>>());
    let (y, gp) = ((2.0 * targets(&x, 0.0) + noise(155, 1.5)).round(), GaussianProcess::default());
    let once = gp.fit(&x, &y)?.noise_variance();
    for copies in [2, 4] {
        let rows: Vec<usize> = (0..155 * copies).map(|row| row % 155).collect();
        let copied = gp.fit(&x.select(Axis(0), &rows), &y.select(Axis(0), &rows))?;
        assert_relative_eq!(copied.noise_variance(), once, max_relative = 0.2);
    }
    Ok(())
}

#[test]
fn rows_that_their_noise_drowns_change_nothing() -> Result<()> {
    let x = Array1::linspace(0.0f64, 1.0, 120);
    let (y, known, gp) = ((9.0 * &x).sin() + noise(120, 0.1), Array1::from_elem(120, 0.01), GaussianProcess::default());
    let expected = gp.fit_with_noise_variances(&x, &y, &known)?.predict_mean(&x)?;
    let masked =
        [(&x, 0.5), (&y, -1e8), (&known, 1e16)].map(|(rows, more)| ndarray::concatenate![Axis(0), *rows, [more; 9]]);
    assert_close(&gp.fit_with_noise_variances(&masked[0], &masked[1], &masked[2])?.predict_mean(&x)?, &expected, 1e-3);
    Ok(())
}

#[test]
fn a_line_is_fitted_on_minutes_of_unix_time() -> Result<()> {
    let seconds = Array1::range(0.0, 600.0, 3.0);
    let gp = GaussianProcess::new(Linear::new())?.fit(&(&seconds + 1.7e9), &(0.005 * &seconds + noise(200, 0.1)))?;
    assert!(gp.predict(&(&seconds + 1.7e9))?.rmse(&(0.005 * &seconds))? < 0.02, "{gp}");
    Ok(())
}

#[test]
fn an_exact_line_has_a_narrow_band_in_any_units() -> Result<()> {
    let prior = GaussianProcess::builder(Matern52::new(1.0)).mean(Mean::linear()).build()?;
    let x = Array1::range(0.0, 9.0, 1.0);
    for unit in [0.5f64.powi(30), 2f64.powi(30)] {
        assert_relative_eq!(
            prior.fit(&x, &(&x * unit))?.without_observations().predict(&[99.0])?.std_dev()[0],
            8e-6 * unit,
            max_relative = 1e-9
        );
    }
    Ok(())
}

#[test]
fn a_linear_mean_covers_with_few_rows() -> Result<()> {
    let prior = GaussianProcess::builder(Matern52::ard_auto()).mean(Mean::linear()).build()?;
    for (rows, columns) in [(6, 3), (10, 6), (30, 10)] {
        let mut covered = 0.0;
        for seed in 0..30 {
            let x = points(rows + 40, columns, seed);
            let errors: Array1<f64> = StandardNormal.sample_iter(rng(seed)).take(rows + 40).collect();
            let y = 3.0 * x.sum_axis(Axis(1)) + errors;
            let ((x, queries), (y, unseen)) = (x.view().split_at(Axis(0), rows), y.view().split_at(Axis(0), rows));
            covered += prior.fit(&x, &y)?.predict_observations(&queries)?.coverage(&unseen, 0.95)? / 30.0;
        }
        assert!(covered > 0.8, "{covered} with {rows} rows of {columns} columns");
    }
    Ok(())
}

#[test]
fn refitting_an_approximate_solver_never_loses() -> Result<()> {
    let x = noise(600, 1.5).exp().insert_axis(Axis(1)) * points(600, 2, 1);
    for solver in [Solver::sparse(20), Solver::vecchia(3)] {
        let mut gp =
            GaussianProcess::builder(Matern52::ard_auto()).solver(solver).build()?.fit(&x, &targets(&x, 0.3))?;
        for _ in 0..3 {
            let before = gp.log_marginal_likelihood();
            gp = gp.refit()?;
            assert!(gp.log_marginal_likelihood() > before - 1e-6, "{before}\n{gp}");
        }
    }
    Ok(())
}

#[test]
fn an_error_counts_rows_with_their_copies() -> Result<()> {
    let prior = GaussianProcess::builder(Matern52::new(1.0)).noise_variance(Parameter::fixed(0.0)).build()?;
    let error = prior.fit(&[0.0, 0.0, 0.0, 5.0, 9.0, 9.0], &[1.0, 1.0, 1.0, 2.0, 3.0, 4.0]).unwrap_err();
    assert_eq!(error, gaussian_process::Error::CannotReproduce { rows: vec![4, 5] });
    Ok(())
}

#[test]
fn counts_and_rounded_readings_keep_their_repeats() -> Result<()> {
    let dose = Array1::from_shape_fn(1000, |row| (row / 100) as f64);
    let outcome = Array1::from_shape_fn(1000, |row| f64::from(row % 100 < 5 + 5 * (row / 100)));
    let shares = GaussianProcess::default().fit(&dose, &outcome)?.predict_mean(&[0.0, 9.0])?;
    assert_close(&shares, &array![0.05, 0.5], 0.02);

    // Rounding adds the variance 1/12, whether or not the hours share any readings.
    let hours = Array1::from_shape_fn(4800, |row| (row % 24) as f64);
    for swing in [5.0, 500.0] {
        let readings = (swing * (&hours / 4.0).sin() + noise(4800, 1.0)).round();
        let gp = GaussianProcess::default().fit(&hours, &readings)?;
        assert_relative_eq!(gp.noise_variance(), 13.0 / 12.0, max_relative = 0.06);
    }
    Ok(())
}

#[test]
fn without_a_signal_the_band_is_as_wide_as_the_error_of_the_mean() -> Result<()> {
    let (x, prior) = (Array1::linspace(0.0, 1.0, 400), GaussianProcess::builder(Matern52::ard_auto()));
    let y = Array1::from_shape_fn(400, |row| [9.0, 11.0, 11.0, 9.0][row % 4]);
    let known = prior.clone().noise_variance(Parameter::fixed(0.0)).build()?;
    for gp in [
        prior.clone().build()?.fit(&x, &y)?,
        prior.noise_variance(Parameter::fixed(1.0)).build()?.fit(&x, &y)?,
        known.fit_with_noise_variances(&x, &y, &Array1::ones(400))?,
    ] {
        // The mean of 400 rows has the standard error 1/20, and a slow signal can't quite be ruled out.
        assert!((1.0..1.6).contains(&(20.0 * gp.predict(&[0.5])?.std_dev()[0])), "{gp}");
    }
    Ok(())
}

#[test]
fn few_rows_give_the_same_answer_in_any_units() -> Result<()> {
    let (x, queries) = (points(7, 2, 1), points(20, 2, 2));
    let (y, gp) = (targets(&x, 0.3), GaussianProcess::default());
    let expected = gp.fit(&x, &y)?.predict(&queries)?;
    let found = gp.fit(&(x * 1e5 + 1.7e9), &(y * 1e-6))?.predict(&(queries * 1e5 + 1.7e9))?;
    assert_close(&(found.std_dev() * 1e6), &expected.std_dev(), 1e-3);
    assert_close(&(found.mean * 1e6), &expected.mean, 1e-3);
    Ok(())
}

#[test]
fn a_polynomial_is_fitted_far_from_the_origin() -> Result<()> {
    let steps = Array1::range(0.0, 48.0, 1.0);
    let truth = 0.1 * (&steps - 20.0).pow2();
    for x in [&steps + 2000.0, &steps * 3600.0 + 1.7e9] {
        let gp = GaussianProcess::new(Polynomial::new(2))?.fit(&x, &(&truth + noise(48, 1.0)))?;
        assert!(gp.predict(&x)?.rmse(&truth)? < 0.5, "{gp}");
    }
    Ok(())
}

#[test]
fn many_clean_cycles_do_not_stall_the_search() -> Result<()> {
    let hours = Array1::range(0.0, 3000.0, 1.0);
    let cycles = 20.0 * (&hours * (TAU / 24.0)).sin() + 10.0 * (&hours * (TAU / 168.0)).sin();
    let y = 0.05 * &hours + cycles + noise(3000, 2.0);
    let gp = GaussianProcess::new(Matern52::new(1.0) + Cosine::new(1.0) + Cosine::new(1.0))?.fit(&hours, &y)?;
    let [a, b] = ["cosine.period", "cosine_2.period"].map(|name| parameter(&gp, name));
    assert_close(
        &array![a.min(b) / 24.0, a.max(b) / 168.0, gp.noise_variance().sqrt() / 200.0],
        &array![1.0, 1.0, 0.01],
        1e-3,
    );
    assert_abs_diff_eq!(gp.refit()?.log_marginal_likelihood(), gp.log_marginal_likelihood(), epsilon = 0.5);
    Ok(())
}

#[test]
fn weak_cycles_are_found_on_strong_trends() -> Result<()> {
    for (seed, period) in (0..).zip([0.03, 0.05, 0.08, 0.11]) {
        let x = points(200, 1, seed);
        let truth = GaussianProcess::new(Rbf::new(0.3).with_variance(1000.0) + Periodic::new(1.0, period))?;
        let y = truth.sample_prior(&x, 1, &mut rng(seed))?.remove_axis(Axis(0)) + noise(200, 0.1);
        let gp = GaussianProcess::new(Rbf::new(1.0) + Periodic::new(1.0, 1.0))?.fit(&x, &y)?;
        assert_relative_eq!(parameter(&gp, "periodic.period"), period, max_relative = 0.01);
    }
    Ok(())
}

#[test]
fn bounds_and_fixed_values_hold() -> Result<()> {
    let x = points(50, 1, 1);
    let fit = |length: Parameter| GaussianProcess::new(Rbf::new(length))?.fit(&x, &targets(&x, 0.3));
    assert_eq!(parameter(&fit(Parameter::fixed(0.07))?, "rbf.length_scale"), 0.07);
    let bounded = fit(Parameter::new(0.05).with_bounds(0.01, 0.1))?;
    assert_relative_eq!(parameter(&bounded, "rbf.length_scale"), 0.1, max_relative = 1e-12);
    assert_eq!(bounded.fit_report().unwrap().at_bounds, ["rbf.length_scale"]);
    assert!(bounded.to_string().contains("0.1 (at a bound)"), "{bounded}");
    Ok(())
}

/// An RBF that gives up above a length scale of 0.2.
#[derive(Clone, Debug)]
struct Brittle([Parameter; 2]);

impl Kernel for Brittle {
    fn eval(&self, a: &[f64], b: &[f64]) -> f64 {
        let [variance, length] = self.0.map(|parameter| parameter.value());
        if length > 0.2 { f64::NAN } else { variance * (-0.5 * ((a[0] - b[0]) / length).powi(2)).exp() }
    }

    fn parameters_mut(&mut self) -> Vec<(&'static str, &mut Parameter)> {
        ["variance", "length"].into_iter().zip(&mut self.0).collect()
    }
}

#[test]
fn a_users_kernel_is_fitted_like_a_built_in_one() -> Result<()> {
    let x = points(50, 1, 1);
    let (y, x) = (targets(&x, 0.3) * 1e3, x * 1e-3);
    // The default priors differ, since nothing tells what a user's parameter measures.
    let [variance, length, noise] =
        [1e6, 1e-3, 1e4].map(|median| Parameter::new(0.1).with_prior(Prior::log_normal(median, 2.0)));
    let own = GaussianProcess::builder(Brittle([variance, length])).noise_variance(noise).build()?.fit(&x, &y)?;
    let built_in = GaussianProcess::builder(Rbf::new(length).with_variance(variance))
        .noise_variance(noise)
        .build()?
        .fit(&x, &y)?;
    assert_relative_eq!(
        parameter(&own, "brittle.length"),
        parameter(&built_in, "rbf.length_scale"),
        max_relative = 1e-3
    );
    Ok(())
}

#[test]
fn the_search_backs_off_from_failed_steps() -> Result<()> {
    let x = points(50, 1, 1);
    let start = GaussianProcess::builder(Brittle([1.0.into(), 0.03.into()])).noise_variance(0.1).build()?;
    let gp = start.condition(&x, &targets(&x, 0.3))?.refit()?;
    assert!((0.18..=0.2).contains(&parameter(&gp, "brittle.length")), "{gp}");
    Ok(())
}

#[test]
fn cancelling_keeps_the_best_point() -> Result<()> {
    let (x, mut heights) = (points(50, 2, 1), Vec::new());
    let gp = GaussianProcess::default().fit_with(&x, &targets(&x, 0.3), |progress| {
        heights.push(progress.best_objective);
        if progress.evaluations == 20 { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    })?;
    assert_eq!(gp.fit_report().map(|report| (report.stop, report.evaluations)), Some((Stop::Cancelled, 20)));
    assert!(heights.is_sorted());
    assert_relative_eq!(gp.log_marginal_likelihood(), heights[19], max_relative = 1e-9);
    Ok(())
}

#[test]
fn a_loop_of_ever_closer_points_never_fails() -> Result<()> {
    let function = |x: f64| (x - 0.3).powi(2) + 0.1 * (9.0 * x).sin();
    for solver in [Solver::default(), Solver::dense()] {
        let prior = GaussianProcess::builder(Matern52::ard_auto()).solver(solver).build()?;
        let mut gp = prior.fit(&[0.0, 0.6, 1.0], &[0.0, 0.6, 1.0].map(function))?;
        for step in 0..100 {
            let x = 0.47 + (-0.8f64).powi(step) * 0.3;
            gp = gp.condition(&[x], &[function(x)])?.refit()?;
        }
        assert_abs_diff_eq!(gp.predict_mean(&[0.45])?[0], function(0.45), epsilon = 1e-4);
    }
    Ok(())
}

#[test]
fn the_monthly_carbon_dioxide_record_reaches_its_optimum() -> Result<()> {
    let rows = include_str!("../data/co2_monthly.csv").lines().skip(1).filter_map(|line| line.split_once(','));
    let (years, ppm): (Vec<f64>, Vec<f64>) =
        rows.map(|(x, y)| (x.parse::<f64>().unwrap(), y.parse::<f64>().unwrap())).unzip();
    let season = Rbf::new(50.0) * Periodic::new(1.0, Parameter::fixed(1.0));
    let gp = GaussianProcess::new(Rbf::new(50.0) + season + RationalQuadratic::new(1.0, 1.0) + Rbf::new(0.1))?
        .fit(&years, &ppm)?;
    assert!(gp.log_marginal_likelihood() >= -116.0, "{gp}");
    Ok(())
}

#[test]
fn a_weekly_pattern_is_not_taken_for_noise() -> Result<()> {
    let days = Array1::range(0.0, 3000.0, 1.0);
    let weekend = days.mapv(|day| f64::from(day % 7.0 >= 5.0));
    let gp =
        GaussianProcess::default().fit(&days, &(0.5 * (&days / 200.0).sin() - 1.7 * weekend + noise(3000, 0.2)))?;
    assert!(parameter(&gp, "matern52.length_scale[0]") < 2.0, "{gp}");
    Ok(())
}
