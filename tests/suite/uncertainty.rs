//! What a fitted model says of its own errors.

use std::f64::consts::{PI, TAU};

use approx::{assert_abs_diff_eq, assert_relative_eq};
use gaussian_process::kernel::*;
use gaussian_process::{GaussianProcess, Kernel, Mean, Observations, Parameter, Prediction, Prior, Result, Solver};
use ndarray::{Array1, Array2, Axis, array, concatenate, s};
use rand::RngExt;
use rand_distr::StandardNormal;

use crate::support::*;

fn with_mean(kernel: impl Kernel, mean: Mean) -> Result<GaussianProcess> {
    GaussianProcess::builder(kernel).mean(mean).build()
}

fn noisy(values: &Array1<f64>, std_dev: f64, seed: u64) -> Array1<f64> {
    let mut rng = rng(seed);
    values.mapv(|value| value + std_dev * rng.sample::<f64, _>(StandardNormal))
}

fn fixed_rbf(length: f64) -> Rbf {
    Rbf::new(Parameter::fixed(length)).with_variance(Parameter::fixed(1.0))
}

/// A small fit with a trend, which mixes draws of its parameters.
fn small_fit(solver: Solver) -> Result<GaussianProcess> {
    let x = points(14, 1, 3);
    GaussianProcess::builder(Matern52::new(1.0)).mean(Mean::linear()).solver(solver).build()?.fit(&x, &targets(&x, 0.4))
}

#[test]
fn an_unknown_level_adds_its_variance() -> Result<()> {
    let prior = GaussianProcess::builder(fixed_rbf(1.0)).noise_variance(Parameter::fixed(0.0)).build()?;
    let prediction = prior.fit(&[0.0], &[3.0])?.predict(&[1.0])?;
    assert_close(&array![prediction.mean[0], prediction.variance[0]], &array![3.0, 0.7869386806], 1e-10);
    Ok(())
}

/// A flat prior on the coefficients is the limit of a kernel with a vast variance for them.
#[test]
fn free_coefficients_give_universal_kriging_in_every_solver() -> Result<()> {
    let (x, at) = (points(30, 1, 1), points(6, 1, 2) * 3.0);
    let (y, kernel) = (targets(&x, 0.3), Matern32::new(Parameter::fixed(0.4)).with_variance(Parameter::fixed(1.0)));
    let vague = kernel.clone() + Linear::new().with_variance(1e5).with_bias_variance(1e5);
    let expected = Textbook::new(&vague, &x, &y, &Array1::from_elem(30, 0.05), &at);
    let everywhere = concatenate![Axis(0), x, at];
    for solver in [Solver::dense(), Solver::state_space(), Solver::vecchia(40), Solver::sparse_at(&everywhere)?] {
        let prior = GaussianProcess::builder(kernel.clone()).mean(Mean::linear()).solver(solver);
        let prior = prior.noise_variance(Parameter::fixed(0.05)).build()?;
        let gp =
            prior.fit(&x.slice(s![..9, ..]), &y.slice(s![..9]))?.condition(&x.slice(s![9.., ..]), &y.slice(s![9..]))?;
        assert_close(&gp.predict_mean(&at)?, &expected.mean, 1e-3);
        assert_close(&gp.predict(&at)?.variance, &expected.covariance.diag(), 3e-3);
        assert_close(gp.predict_joint(&at)?.covariance(), &expected.covariance, 3e-3);
    }
    Ok(())
}

/// With only a level and white noise, all is in closed form. Student's quantile for 4 degrees of freedom is from tables.
#[test]
fn a_free_scale_gives_students_interval() -> Result<()> {
    let prior = GaussianProcess::builder(White::new(1.0)).noise_variance(Parameter::fixed(0.0)).build()?;
    let gp = prior.fit(&[0.0, 1.0, 2.0, 3.0, 4.0], &[1.1, 2.3, 0.2, 4.7, 1.7])?;
    let (mean, variance, quantile): (f64, f64, f64) = (2.0, 2.88, 2.7764451051977987);
    let prediction = gp.predict(&[9.0])?;
    assert_relative_eq!(
        prediction.interval(0.95)?.1[0],
        mean + quantile * (1.2 * variance).sqrt(),
        max_relative = 1e-6
    );
    assert_relative_eq!(
        gp.parameter_interval("mean.constant", 0.95)?.0,
        mean - quantile * (0.2 * variance).sqrt(),
        max_relative = 1e-5
    );
    // The density of t with 4 degrees of freedom is ⅜ (1 + t²/4)^−5/2.
    let expected = (0.375 * (1.0 + 9.0 / (1.2 * variance) / 4.0).powf(-2.5) / (1.2 * variance).sqrt()).ln();
    assert_relative_eq!(prediction.log_predictive_density(&[5.0])?, expected, max_relative = 1e-6);
    // Its quantiles are 2√(cos(⅓ acos √a)/√a − 1), with a = 4p(1 − p).
    for p in [1e-12, 1e-4, 0.3f64] {
        let root = (4.0 * p * (1.0 - p)).sqrt();
        let expected = mean - 2.0 * (((root.acos() / 3.0).cos() / root - 1.0) * 1.2 * variance).sqrt();
        assert_relative_eq!(prediction.quantile(p)?[0], expected, max_relative = 1e-6);
    }
    Ok(())
}

#[test]
fn every_call_describes_one_distribution() -> Result<()> {
    let at = array![[-0.4], [0.3], [0.35], [1.5]];
    for solver in [Solver::dense(), Solver::state_space(), Solver::vecchia(20), Solver::sparse(12)] {
        let gp = small_fit(solver)?;
        let (prediction, joint) = (gp.predict(&at)?, gp.predict_joint(&at)?);
        assert_close(&gp.predict_mean(&at)?, &prediction.mean, 1e-10);
        assert_close(joint.mean(), &prediction.mean, 1e-9);
        assert_close(&joint.covariance().diag(), &prediction.variance, 1e-9);
        assert_close(
            &(gp.predict_component("matern52", &at)?.mean + gp.without_observations().predict_mean(&at)?),
            &prediction.mean,
            1e-9,
        );

        let (slopes, [above, below]) =
            (gp.predict_gradient(&at)?, [1e-5, -1e-5].map(|step| gp.predict(&(&at + step)).unwrap()));
        assert_close(&slopes.of_mean.column(0), &((above.mean - below.mean) / 2e-5), 1e-5);
        assert_close(&slopes.of_variance.column(0), &((above.variance - below.variance) / 2e-5), 1e-5);

        let (mut rng, mut functions) = (rng(1), Array2::zeros((1500, 4)));
        for mut row in functions.rows_mut() {
            row.assign(&gp.sample_function(&mut rng)?.eval(&at)?);
        }
        for draws in [gp.sample_posterior(&at, 40_000, &mut rng)?, functions] {
            for p in [0.025, 0.3, 0.9] {
                let below = (&draws - prediction.quantile(p)?).mapv(|excess| f64::from(excess < 0.0));
                let error = (p * (1.0 - p) / draws.nrows() as f64).sqrt();
                assert_close(&below.mean_axis(Axis(0)).unwrap(), &Array1::from_elem(4, p), 4.5 * error);
            }
        }
    }
    Ok(())
}

#[test]
fn a_prediction_keeps_its_shape_when_it_is_shifted_and_scaled() -> Result<()> {
    let prediction = small_fit(Solver::default())?.predict(&[0.5, 2.0])?;
    let mut converted = prediction.clone();
    (converted.mean, converted.variance) = (1.8 * &prediction.mean + 32.0, 1.8 * 1.8 * &prediction.variance);
    assert_close(&converted.quantile(0.01)?, &(1.8 * prediction.quantile(0.01)? + 32.0), 1e-12);
    let [lower, upper] = [0.2999, 0.3001].map(|p| prediction.quantile(p).unwrap());
    let expected = (2e-4 / (upper - lower)).ln().sum() / 2.0;
    assert_abs_diff_eq!(prediction.log_predictive_density(&prediction.quantile(0.3)?)?, expected, epsilon = 1e-4);
    assert_error_mentions(prediction.quantile(1.0), &["probability"]);
    assert_error_mentions(Prediction::new(array![0.0], array![-1.0]), &["variance[0]"]);
    Ok(())
}

#[test]
fn conditioning_keeps_the_spread_and_new_values_drop_it() -> Result<()> {
    let (gp, at) = (small_fit(Solver::default())?, [0.5, 3.0]);
    let (rows, more) = (gp.observations().unwrap(), Observations::new(&[1.2, 1.4], &[0.0, -0.5])?);
    assert_eq!(gp.without_observations().condition_on(&rows)?.predict(&at)?, gp.predict(&at)?);
    let [forward, backward] =
        [gp.condition_on(&more)?, gp.without_observations().condition_on(&more)?.condition_on(&rows)?];
    assert_eq!(forward.parameters(), gp.parameters());
    assert_close(&forward.predict(&at)?.quantile(0.9)?, &backward.predict(&at)?.quantile(0.9)?, 1e-5);

    let values: Vec<f64> = gp.parameters().iter().map(|named| named.value()).collect();
    let known = gp.with_parameters(&values)?;
    assert_relative_eq!(known.log_marginal_likelihood(), gp.log_marginal_likelihood(), max_relative = 1e-12);
    assert_close(&known.log_marginal_likelihood_gradient()?, &gp.log_marginal_likelihood_gradient()?, 1e-8);
    let prediction = known.predict(&at)?;
    assert_eq!(prediction, Prediction::new(prediction.mean.clone(), prediction.variance.clone())?);
    assert_eq!(known.parameter_interval("noise_variance", 0.95)?, (values[2], values[2]));
    assert_eq!(gp.sample_prior(&at, 2, &mut rng(1))?, known.sample_prior(&at, 2, &mut rng(1))?);
    Ok(())
}

#[test]
fn leaving_one_out_is_conditioning_on_the_other_points() -> Result<()> {
    let x = points(12, 2, 1);
    let repeated = x.select(Axis(0), &[0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 0, 0, 5]);
    let prior = GaussianProcess::builder(fixed_rbf(0.5)).mean(Mean::linear()).noise_variance(Parameter::fixed(0.02));
    for (prior, x) in [(with_mean(Rbf::new(1.0), Mean::linear())?, x), (prior.build()?, repeated)] {
        let (y, others) = (targets(&x, 0.4), (0..x.nrows()).filter(|&row| x.row(row) != x.row(0)).collect::<Vec<_>>());
        let gp = prior.fit(&x, &y)?;
        let rest = gp.without_observations().condition(&x.select(Axis(0), &others), &y.select(Axis(0), &others))?;
        let (found, expected) = (gp.leave_one_out()?, rest.predict_observations(&x.slice(s![..1, ..]))?);
        assert_relative_eq!(found.variance[0], expected.variance[0], max_relative = 1e-8);
        assert_relative_eq!(found.quantile(0.9)?[0], expected.quantile(0.9)?[0], max_relative = 1e-6);
    }
    Ok(())
}

#[test]
fn two_noise_variances_give_the_evidence_of_a_white_kernel_and_noise() -> Result<()> {
    let x = points(15, 1, 1).select(Axis(0), &(0..40).map(|row| row % 15).collect::<Vec<_>>());
    let rows = Observations::new(&x, &targets(&x, 0.4))?.with_noise_variances(&(0.01 * &points(40, 1, 2).column(0)))?;
    for solver in [Solver::dense(), Solver::state_space(), Solver::vecchia(20)] {
        let gp = GaussianProcess::builder(Matern32::new(1.0)).solver(solver).build()?.fit_to(&rows)?;
        let values = array![1.5, 0.4, 0.1, 0.3, 0.2];
        let kernel = Matern32::new(0.4).with_variance(1.5) + White::new(0.07);
        let noise = 0.03 + &rows.noise_variances().unwrap();
        let expected = Textbook::new(&kernel, &x, &(&rows.y() - 0.2), &noise, &x).evidence;
        let evidence = |values: &Array1<f64>| gp.with_parameters(values).unwrap().log_marginal_likelihood();
        assert_relative_eq!(evidence(&values), expected, max_relative = 1e-10);
        let difference =
            |step: ndarray::ArrayView1<f64>| (evidence(&(&values + &step)) - evidence(&(&values - &step))) / 2e-6;
        let differences = (1e-6 * Array2::<f64>::eye(5)).map_axis(Axis(0), difference);
        assert_close(&gp.with_parameters(&values)?.log_marginal_likelihood_gradient()?, &differences, 1e-5);
    }
    Ok(())
}

#[test]
fn a_trend_widens_the_band_far_away() -> Result<()> {
    let x = Array1::range(0.0f64, 24.0, 1.0);
    let basis = Mean::basis(|point| vec![1.0, point[0]]);
    let bounded = Mean::linear_with(
        Parameter::new(0.0).with_bounds(-1e3, 1e3),
        [Parameter::new(0.0).with_prior(Prior::normal(0.0, 1e3))],
    );
    for mean in [Mean::linear(), basis, bounded] {
        let gp = with_mean(Matern52::ard_auto(), mean)?.fit(&x, &(2.0 * &x + x.pow2().sin()))?;
        // At least those of least squares, and of the same order.
        let std_devs = gp.predict(&[48.0, 480.0])?.std_dev();
        assert!(std_devs[0] >= 0.80 && (10.07..100.7).contains(&std_devs[1]), "{std_devs}");
    }
    Ok(())
}

#[test]
fn a_slope_near_zero_stays_uncertain() -> Result<()> {
    let x = Array1::range(0.0, 24.0, 1.0);
    for kernel in [Linear::new().boxed(), Polynomial::new(1).boxed()] {
        for shift in [0.0, 2000.0] {
            let gp = GaussianProcess::new(kernel.clone())?.fit(&(&x + shift), &jitters(0..24))?;
            assert_relative_eq!(gp.predict(&[480.0 + shift])?.std_dev()[0], 14.7, max_relative = 0.25);
        }
    }
    Ok(())
}

#[test]
fn as_many_slopes_as_rows_are_covered() -> Result<()> {
    let prior = with_mean(Matern52::ard_auto(), Mean::linear())?;
    let mut covered = Vec::new();
    for (rows, start) in [(6, 0), (6, 50), (3, 100), (7, 150), (8, 200)] {
        let (x, at) = (scattered(start..start + rows, 6), scattered(300..500, 6));
        covered.push(prior.fit(&x, &targets(&x, 0.0))?.predict(&at)?.coverage(&targets(&at, 0.0), 0.95)?);
    }
    assert!(covered[0] >= 0.8 && covered.iter().sum::<f64>() >= 4.0, "{covered:?}");
    Ok(())
}

#[test]
fn noise_is_not_taken_for_signal() -> Result<()> {
    let truth = |x: &Array1<f64>| (5.0 * x).sin() * (1.0 - x.pow2().tanh());
    let (x, at) = (Array1::linspace(-2.0, 2.0, 20), Array1::linspace(-2.0, 2.0, 500));
    let gp = GaussianProcess::default().fit(&x, &(truth(&x) + 0.1 * jitters(0..20)))?;
    assert!(gp.predict_observations(&at)?.coverage(&(truth(&at) + 0.1 * jitters(20..520)), 0.95)? >= 0.86);
    Ok(())
}

#[test]
fn a_bound_that_excludes_nothing_changes_nothing() -> Result<()> {
    let (x, at) = (points(12, 2, 1), points(9, 2, 2));
    let wide = |value: f64, lower: f64| Parameter::new(value).with_bounds(lower, 1e9);
    let band =
        |prior: gaussian_process::Builder| prior.build()?.fit(&x, &targets(&x, 0.3))?.predict(&at)?.quantile(0.975);
    let builder = || GaussianProcess::builder(Matern52::ard_auto());
    let kernel = Matern52::ard([wide(1.0, 0.0); 2]).with_variance(wide(1.0, 1e-9));
    for bounded in [
        builder().noise_variance(wide(0.0, 0.0)),
        builder().mean(Mean::constant(wide(0.0, -1e9))),
        GaussianProcess::builder(kernel),
    ] {
        assert_close(&band(bounded)?, &band(builder())?, 1e-4);
    }
    Ok(())
}

#[test]
fn priors_and_bounds_on_coefficients_hold() -> Result<()> {
    // Four readings of the level with variance 1 each, and a prior that is worth four more.
    let fit = |level: Parameter| {
        let prior = GaussianProcess::builder(White::new(Parameter::fixed(1.0))).noise_variance(Parameter::fixed(0.0));
        prior.mean(Mean::constant(level)).build()?.fit(&[0.0, 1.0, 2.0, 3.0], &[3.0, 5.0, 2.5, 5.5])
    };
    let prediction = fit(Parameter::new(0.0).with_prior(Prior::normal(1.0, 0.5)))?.predict(&[9.0])?;
    assert_close(&array![prediction.mean[0], prediction.variance[0]], &array![2.5, 1.125], 1e-6);
    let bounded = fit(Parameter::new(0.0).with_bounds(-1.0, 2.0))?;
    assert_abs_diff_eq!(bounded.predict_mean(&[9.0])?[0], 2.0, epsilon = 1e-6);
    assert_eq!(bounded.parameter_interval("mean.constant", 0.95)?.1, 2.0);
    Ok(())
}

#[test]
fn reading_a_sample_again_is_no_worse_than_reading_it_once() -> Result<()> {
    let (x, at) = (scattered(0..20, 1), Array1::linspace(0.0f64, 1.0, 200));
    let samples = (6.0 * &x.column(0)).sin() + 0.2 * jitters(0..20);
    let error = |readings: usize| {
        let rows: Vec<usize> = (0..20 * readings).map(|row| row % 20).collect();
        let y = samples.select(Axis(0), &rows) + 0.02 * jitters(20..20 + rows.len());
        GaussianProcess::default().fit(&x.select(Axis(0), &rows), &y)?.predict(&at)?.rmse(&(6.0 * &at).sin())
    };
    assert!(error(3)? < 1.1 * error(1)?, "{} {}", error(3)?, error(1)?);
    Ok(())
}

#[test]
fn copies_give_the_band_of_the_table_alone() -> Result<()> {
    let (x, at) = (points(40, 2, 1), points(20, 2, 2));
    let (y, round) = (targets(&x, 0.6), |value: f64| (1e5 * value).round() / 1e5);
    let band = |x: Array2<f64>, y: Array1<f64>| {
        GaussianProcess::default().fit(&x, &y)?.predict_observations(&at)?.quantile(0.975)
    };
    let single = |value: f64| f64::from(value as f32);
    for (more_x, more_y) in [
        (concatenate![Axis(0), x, x, x], concatenate![Axis(0), y, y, y]),
        (x.clone(), y.mapv(round)),
        (x.mapv(round), y.mapv(round)),
        (x.mapv(single), y.mapv(single)),
    ] {
        assert_close(
            &band(concatenate![Axis(0), x, more_x], concatenate![Axis(0), y, more_y])?,
            &band(x.clone(), y.clone())?,
            1e-6,
        );
    }
    Ok(())
}

#[test]
fn one_far_row_sets_no_scale() -> Result<()> {
    let place = |rows| scattered(rows, 2) * 300.0 + array![5e5, 6e6];
    let truth = |x: &Array2<f64>| (&x.column(0) / 60.0).sin() + (&x.column(1) / 80.0).cos();
    let (mut x, at) = (place(0..40), place(40..340));
    let y = truth(&x) + 0.1 * jitters(0..40);
    x.row_mut(0).fill(0.0);
    assert!(GaussianProcess::default().fit(&x, &y)?.predict(&at)?.rmse(&truth(&at))? < 0.1);
    Ok(())
}

#[test]
fn coarse_targets_keep_the_noise_of_their_rounding() -> Result<()> {
    let grades = (10.0 * points(640, 9, 1).pow2()).ceil();
    let labels = noisy(&grades.column(1).to_owned(), 0.6, 1).mapv(|grade| f64::from(grade > 4.5));
    let gp = GaussianProcess::default().fit(&grades.slice(s![..40, ..]), &labels.slice(s![..40]))?;
    let prediction = gp.predict_observations(&grades)?;
    assert!(((&labels - &prediction.mean) / prediction.std_dev()).iter().all(|error| error.abs() < 15.0), "{gp}");
    Ok(())
}

#[test]
fn a_small_design_seldom_does_worse_than_the_mean_of_its_targets() -> Result<()> {
    let rates = array![
        [10.0, 3.0, 17.0, 3.5, 1.7, 8.0],
        [0.05, 10.0, 17.0, 0.1, 8.0, 14.0],
        [3.0, 3.5, 1.7, 10.0, 17.0, 8.0],
        [17.0, 8.0, 0.05, 10.0, 0.1, 14.0]
    ];
    let wells: Array2<f64> = 1e-4
        * array![
            [1312.0, 1696.0, 5569.0, 124.0, 8283.0, 5886.0],
            [2329.0, 4135.0, 8307.0, 3736.0, 1004.0, 9991.0],
            [2348.0, 1451.0, 3522.0, 2883.0, 3047.0, 6650.0],
            [4047.0, 8828.0, 8732.0, 5743.0, 1091.0, 381.0]
        ];
    let depth = |point: ndarray::ArrayView1<f64>| {
        (-((&wells - &point).pow2() * &rates).sum_axis(Axis(1))).exp().dot(&array![1.0, 1.2, 3.0, 3.2])
    };
    let (at, mut worse) = (points(500, 6, 1000), 0);
    let truth = at.map_axis(Axis(1), depth);
    for seed in 0..200 {
        let x = points(20, 6, seed);
        let y = x.map_axis(Axis(1), depth);
        let flat = (&truth - y.sum() / 20.0).pow2().sum();
        worse += usize::from((GaussianProcess::default().fit(&x, &y)?.predict_mean(&at)? - &truth).pow2().sum() > flat);
    }
    assert!(worse <= 20, "{worse} of 200");
    Ok(())
}

#[test]
fn without_a_spread_the_band_follows_the_units() -> Result<()> {
    let std_dev = |level: f64| {
        Ok(GaussianProcess::default().fit(&[0.0, 1.0, 2.0], &[level; 3])?.predict(&[7.0])?.std_dev()[0] / level)
    };
    assert_relative_eq!(std_dev(5e-9)?, std_dev(5e9)?, max_relative = 1e-9);
    let (x, at) = (points(15, 1, 1), points(5, 1, 2));
    let band = |unit: f64| {
        let beside = |x: &Array2<f64>, level: f64| concatenate![Axis(1), *x, 0.0 * x + level * unit];
        GaussianProcess::default().fit(&beside(&x, 3.0), &targets(&x, 0.3))?.predict(&beside(&at, 3.5))?.quantile(0.9)
    };
    assert_close(&band(1e-3)?, &band(1e4)?, 1e-9);
    Ok(())
}

#[test]
fn bands_hold_with_few_rows() -> Result<()> {
    for (rows, columns) in [(5, 1), (10, 3), (20, 6)] {
        let (truth, mut covered) =
            (GaussianProcess::new(Matern52::new(0.5 * (columns as f64).sqrt()))?, array![0.0, 0.0]);
        for seed in 0..90 {
            let x = points(rows + 40, columns, seed);
            let f = truth.sample_prior(&x, 1, &mut rng(seed + 500))?.remove_axis(Axis(0));
            let (y, at) = (noisy(&f, [0.0, 0.1, 0.3][seed as usize % 3], seed + 1000), x.slice(s![rows.., ..]));
            let gp = GaussianProcess::default().fit(&x.slice(s![..rows, ..]), &y.slice(s![..rows]))?;
            covered[0] += gp.predict(&at)?.coverage(&f.slice(s![rows..]), 0.95)? / 90.0;
            covered[1] += gp.predict_observations(&at)?.coverage(&y.slice(s![rows..]), 0.95)? / 90.0;
        }
        assert!(
            covered[0] >= 0.9 && (0.93..=0.98).contains(&covered[1]),
            "{covered} with {rows} rows of {columns} columns"
        );
    }
    Ok(())
}

#[test]
fn intervals_hold_the_true_parameters() -> Result<()> {
    let names = ["matern32.variance", "matern32.length_scale", "cosine.period", "noise_variance", "mean.slope[0]"];
    let (truths, mut held) = ([0.5, 0.15, 0.11, 0.04, 2.0], [0; 5]);
    let model = |kernel| with_mean(kernel, Mean::linear().on_columns([1]));
    let prior = model((Matern32::new(1.0) + Cosine::new(1.0)).on_columns([0]))?;
    for seed in 0..40 {
        let x = points([60, 250][seed as usize % 2], 2, seed);
        let rough = GaussianProcess::new(Matern32::new(0.15).with_variance(0.5))?.sample_prior(
            &x.column(0),
            1,
            &mut rng(seed + 50),
        )?;
        let f = &rough.row(0) + (&x.column(0) * (TAU / 0.11) + PI * seed as f64 / 7.0).sin() + 2.0 * &x.column(1);
        let gp = prior.fit(&x, &noisy(&f, 0.2, seed + 100))?;
        for ((name, truth), held) in names.iter().zip(truths).zip(&mut held) {
            let (lower, upper) = gp.parameter_interval(name, 0.9)?;
            *held += usize::from((lower..=upper).contains(&truth));
        }
    }
    // Of 40 fair trials at 90%, fewer than 30 succeed once in 700 times.
    assert!(held.iter().all(|held| *held >= 30) && held.iter().sum::<usize>() < 195, "{held:?}");
    assert_error_mentions(prior.parameter_interval("period", 0.9), &["period", "cosine.period"]);
    Ok(())
}
