//! Choosing a model with no help.

use std::f64::consts::TAU;
use std::ops::ControlFlow::{Break, Continue};

use gaussian_process::{Discovery, Error, GaussianProcess, Observations, Prediction, Stop};
use ndarray::{Array1, Array2, Axis, s};
use rand::RngExt;
use rand_distr::StandardNormal;

use crate::support::{assert_close, assert_error_mentions, invert, jitters, points, rng, scattered};

fn normal(count: usize, seed: u64) -> Array1<f64> {
    let mut rng = rng(seed);
    Array1::from_shape_simple_fn(count, || rng.sample(StandardNormal))
}

fn steps(count: usize) -> Array1<f64> {
    Array1::range(0.0, count as f64, 1.0)
}

#[track_caller]
fn assert_chosen(gp: &GaussianProcess, words: &str) {
    assert!(gp.candidates()[0].description.contains(words), "not {words:?}:\n{gp}");
}

/// The model of the first rows, and its error and coverage on the others.
fn forecast(t: &Array1<f64>, y: &Array1<f64>, seen: usize) -> Result<(GaussianProcess, f64, f64), Error> {
    let gp = GaussianProcess::discover(&t.slice(s![..seen]), &y.slice(s![..seen]))?;
    let (prediction, y) = (gp.predict_observations(&t.slice(s![seen..]))?, y.slice(s![seen..]));
    Ok((gp, prediction.rmse(&y)?, prediction.coverage(&y, 0.95)?))
}

#[test]
fn a_rising_series_goes_on_rising() -> Result<(), Error> {
    let x = steps(120);
    let (gp, error, _) = forecast(&x, &(500.0 + 4.0 * &x + 30.0 * (&x / 1.3).sin() + 5.0 * jitters(0..120)), 100)?;
    assert!(error < 10.0, "{error}\n{gp}");
    approx::assert_relative_eq!(gp.parameter("season.periodic.period").unwrap(), 1.3 * TAU, max_relative = 0.01);
    Ok(())
}

#[test]
fn growth_and_a_season_that_grows_with_it_are_found_in_any_units() -> Result<(), Error> {
    let (months, noise) = (steps(108), normal(108, 1));
    let y = (0.012 * &months + 0.3 * months.mapv(|month| f64::from(month % 12.0 > 9.0)) + 0.02 * noise).exp();
    let (gp, error, covered) = forecast(&months, &y, 96)?;
    assert_chosen(&gp, "the period 12");
    assert_chosen(&gp, "logarithms");
    assert!(error < 0.06 * y[107] && covered > 0.9, "{error} {covered}\n{gp}");
    let (_, in_other_units, _) = forecast(&(1.7e9 + 2.63e6 * &months), &(1e6 * &y), 96)?;
    approx::assert_relative_eq!(in_other_units, 1e6 * error, max_relative = 0.02);
    Ok(())
}

#[test]
fn the_band_of_ten_years_of_co2_holds() -> Result<(), Error> {
    let rows = include_str!("../data/co2_monthly.csv").lines().skip(1).map(|line| line.split_once(',').unwrap());
    let (years, ppm): (Vec<f64>, Vec<f64>) =
        rows.map(|(year, ppm)| (year.parse::<f64>().unwrap(), ppm.parse::<f64>().unwrap())).unzip();
    let seen = years.len() - 120;
    let (gp, error, covered) = forecast(&years.into(), &ppm.into(), seen)?;
    approx::assert_relative_eq!(gp.parameter("season.periodic.period").unwrap(), 1.0, max_relative = 1e-3);
    // The record rose by 15 in that time.
    assert!(error < 4.0 && covered >= 0.9, "{error} {covered}\n{gp}");
    Ok(())
}

#[test]
fn noise_and_random_walks_have_no_season_and_bands_that_hold() -> Result<(), Error> {
    for (is_walk, count) in [(false, 15), (true, 60)] {
        let (mut seasons, mut shortfall) = (0, 0.0);
        for seed in 0..count {
            let mut y = normal(110, 100 + seed);
            y.accumulate_axis_inplace(Axis(0), |earlier, own| *own += f64::from(is_walk) * earlier);
            let (gp, _, covered) = forecast(&steps(110), &(&y + 50.0 * (seed % 2) as f64), 100)?;
            // A walk that leaves its band stays outside, so even the true distribution covers unevenly.
            let (centre, variances) = if is_walk { (y[99], steps(10) + 1.0) } else { (0.0, Array1::ones(10)) };
            let truth = Prediction::new(Array1::from_elem(10, centre), variances)?;
            shortfall += (truth.coverage(&y.slice(s![100..]), 0.95)? - covered) / count as f64;
            seasons += u64::from(gp.parameter("season.periodic.period").is_some());
        }
        assert!(seasons <= count / 30 && shortfall < 0.05, "{is_walk}: {seasons} {shortfall}");
    }
    Ok(())
}

#[test]
fn given_periods_are_kept_beside_regressors_and_categories() -> Result<(), Error> {
    let x =
        Array2::from_shape_fn((90, 3), |(row, j)| [(row * row % 13) as f64, row as f64, (row * row / 7 % 3) as f64][j]);
    let value =
        |at: ndarray::ArrayView1<f64>| 2.0 * at[0] + 5.0 * (TAU * at[1] / 6.5).sin() + [0.0, -6.0, 2.0][at[2] as usize];
    let y = x.map_axis(Axis(1), value) + 0.3 * normal(90, 2);
    let gp = Discovery::new().periods([6.5]).time_column(1).categorical([2]).fit(&x, &y)?;
    assert_eq!(gp.parameter("season.periodic.period"), Some(6.5), "{gp}");
    assert!((gp.predict_mean(&[[4.0, 91.0, 1.0]])?[0] - 2.0).abs() < 1.0, "{gp}");
    Ok(())
}

#[test]
fn a_season_is_found_past_an_outlier_and_with_two_readings_a_month() -> Result<(), Error> {
    let level = |month: f64| 10.0 + 0.05 * month + 0.3 * (TAU * month / 12.0).sin().exp();
    let (once, twice) = (steps(120), (steps(240) / 2.0).floor());
    for (months, outlier) in [(once, -10.0), (twice, 0.0)] {
        let mut y = months.mapv(level) + 0.1 * normal(months.len(), 15);
        y[17] += outlier;
        let gp = GaussianProcess::discover(&months, &y)?;
        assert_chosen(&gp, "the period 12");
        assert!((gp.predict_mean(&[123.0])?[0] - level(123.0)).abs() < 0.3, "{gp}");
    }
    Ok(())
}

#[test]
fn targets_that_are_often_zero_are_not_taken_for_varying_noise() -> Result<(), Error> {
    let x = points(280, 3, 16);
    let y = ((5.0 * &x.column(0)).sin() + 0.1 * normal(280, 17)).clamp(0.0, f64::MAX);
    let gp = GaussianProcess::discover(&x.slice(s![..80, ..]), &y.slice(s![..80]))?;
    assert!(gp.predict(&x.slice(s![80.., ..]))?.rmse(&y.slice(s![80..]))? < 0.12, "{gp}");
    Ok(())
}

#[test]
fn a_smooth_function_at_even_points_is_no_series() -> Result<(), Error> {
    let x = Array1::linspace(0.0f64, 5.0, 40);
    let gp = GaussianProcess::discover(&x, &x.sin())?;
    assert!((gp.predict_mean(&[2.05])?[0] - 2.05f64.sin()).abs() < 1e-5, "{gp}");
    Ok(())
}

#[test]
fn many_columns_and_few_rows_do_as_well_as_ridge_regression() -> Result<(), Error> {
    let (x, slopes) = (points(350, 35, 3) - 0.5, normal(35, 4));
    let y = x.dot(&slopes) + 0.1 * normal(350, 5);
    let ((seen, new), (y_seen, y_new)) = (x.view().split_at(Axis(0), 50), y.view().split_at(Axis(0), 50));
    // With the true ratio of the variances, and knowing that there is no constant.
    let best = invert(seen.t().dot(&seen) + 0.01 * Array2::<f64>::eye(35)).0.dot(&seen.t().dot(&y_seen));
    let of_ridge = (new.dot(&best) - y_new).pow2().mean().unwrap().sqrt();
    let units = Array1::geomspace(1e-3, 1e3, 35).unwrap();
    let gp = GaussianProcess::discover(&(&seen * &units), &y_seen)?;
    let prediction = gp.predict_observations(&(&new * &units))?;
    assert!(prediction.rmse(&y_new)? < 1.3 * of_ridge && prediction.coverage(&y_new, 0.95)? > 0.85, "{of_ridge}\n{gp}");
    Ok(())
}

#[test]
fn the_likelihood_is_chosen_unasked() -> Result<(), Error> {
    let wave = |rows: usize| {
        (scattered(0..rows, 1).column(0).to_owned(), (6.0 * scattered(0..rows, 1).column(0).to_owned()).sin())
    };
    for outlier in [3.0, -9999.0] {
        let (x, f) = wave(100);
        let y = &f + 0.1 * jitters(0..100) + steps(100).mapv(|row| outlier * f64::from(row % 10.0 == 9.0));
        let gp = GaussianProcess::discover(&x, &y)?;
        assert_chosen(&gp, "Student-t");
        assert!(gp.predict(&x)?.rmse(&f)? < 0.04, "{gp}");
    }

    let (x, f) = wave(300);
    let gp = GaussianProcess::discover(&x, &(f + (0.02 + 0.5 * x.pow2()) * jitters(0..300)))?;
    assert_chosen(&gp, "varying noise");
    assert_close(&gp.predict_observations(&[0.1, 0.9])?.std_dev().ln(), &ndarray::array![0.025, 0.425].ln(), 0.3);

    let (x, f) = wave(80);
    let gp = GaussianProcess::discover(&x, &(3.0 * &f + 0.3 * jitters(0..80)).exp())?;
    assert_chosen(&gp, "logarithms");
    assert!(gp.predict_observations(&x)?.interval(0.95)?.0.iter().all(|lower| *lower > 0.0));

    let gp = GaussianProcess::discover(&x, &(f + 0.2 * normal(80, 6)))?;
    assert!(!gp.to_string().contains("\nlikelihood"), "{gp}");
    Ok(())
}

#[test]
fn the_metric_of_a_map_is_chosen_unasked() -> Result<(), Error> {
    let (x, noise) = (points(120, 2, 7), 0.05 * normal(120, 8));
    let (east, north) = (x.column(0), x.column(1));
    let ridges = GaussianProcess::discover(&x, &((9.0 * (&east + &north)).sin() + &noise))?;
    assert_chosen(&ridges, "rotated");
    let hills = GaussianProcess::discover(&x, &((6.0 * &east).sin() * (6.0 * &north).sin() + &noise))?;
    assert_chosen(&hills, "one length scale");
    Ok(())
}

#[test]
fn a_local_release_is_not_drawn_out_into_stripes() -> Result<(), Error> {
    let x = points(1000, 2, 18);
    let centre = x.row(0).to_owned();
    let plume = (-(&x - &centre).pow2().sum_axis(Axis(1)) / 0.003).exp();
    let y = 100.0 + 20.0 * (4.0 * &x.column(1)).sin() + 1400.0 * &plume + 8.0 * normal(1000, 19);
    let gp = GaussianProcess::discover(&x.slice(s![..200, ..]), &y.slice(s![..200]))?;
    let far: Vec<usize> = (200..1000).filter(|&row| plume[row] < 1e-6).collect();
    let error = gp.predict(&x.select(Axis(0), &far))?.rmse(&y.select(Axis(0), &far))?;
    assert!(error < 2.0 * 8.0, "{error}\n{gp}");
    Ok(())
}

#[test]
fn codes_and_longitudes_may_be_written_in_any_way() -> Result<(), Error> {
    let unit = points(60, 3, 9);
    let rows = |codes: [f64; 3], west: f64| {
        let cell = |(row, j): (usize, usize)| {
            [codes[row % 3], 150.0 + 60.0 * unit[[row, 1]] + west * (row % 2) as f64, 50.0 * unit[[row, 2]]][j]
        };
        Array2::from_shape_fn((60, 3), cell)
    };
    let y = (4.0 * &unit.column(1)).sin() + steps(60).mapv(|row| f64::from(row % 3.0 == 1.0)) + 0.05 * normal(60, 10);
    let [first, second] = [rows([0.0, 1.0, 2.0], 0.0), rows([7.0, -3.0, 100.0], -360.0)]
        .map(|x| Discovery::new().categorical([0]).on_sphere([1, 2]).fit(&x, &y)?.predict_mean(&x));
    assert_close(&first.clone()?, &second?, 0.03);
    assert_close(&first?, &y, 0.2);
    Ok(())
}

#[test]
fn the_record_is_printed_and_the_result_is_the_same_each_time() -> Result<(), Error> {
    let x = points(40, 4, 11);
    let y = x.sum_axis(Axis(1)).sin() + 0.1 * normal(40, 12);
    let (gp, again) = (GaussianProcess::discover(&x, &y)?, GaussianProcess::discover(&x, &y)?);
    assert_eq!((gp.candidates(), gp.predict(&x)?), (again.candidates(), again.predict(&x)?));
    assert!(gp.candidates().len() >= 4 && gp.candidates().is_sorted_by(|a, b| a.score >= b.score));
    assert!(gp.candidates()[..4].iter().all(|candidate| gp.to_string().contains(&candidate.description)));
    assert!(gp.fit_report().is_some_and(|report| report.stop != Stop::Cancelled));
    #[cfg(feature = "serde")]
    {
        let loaded: GaussianProcess = serde_json::from_str(&serde_json::to_string(&gp).unwrap()).unwrap();
        assert_eq!(loaded.to_string(), gp.to_string());
    }
    Ok(())
}

#[test]
fn a_callback_sees_all_fits_and_can_stop_them() -> Result<(), Error> {
    let (x, mut seen) = (steps(50), Vec::new());
    let y = (&x / 2.0).sin() + 3.0 + 0.1 * normal(50, 13);
    let whole = Discovery::new().fit_with(&x, &y, |progress| {
        seen.push(progress);
        Continue(())
    })?;
    assert!(seen.is_sorted_by(|a, b| a.evaluations <= b.evaluations && a.best_objective <= b.best_objective));
    for last in [1, seen.len() / 2, seen.len() - 1] {
        let mut calls = 0;
        let gp = Discovery::new().fit_with(&x, &y, |_| {
            calls += 1;
            if calls < last { Continue(()) } else { Break(()) }
        })?;
        assert!(calls == last && gp.observation_count() == 50 && gp.candidates().len() <= whole.candidates().len());
    }
    Ok(())
}

#[test]
fn few_rows_and_flat_ones_give_a_finite_model() -> Result<(), Error> {
    let cases: [(&[f64], &[f64]); 7] = [
        (&[], &[]),
        (&[1.0], &[5.0]),
        (&[1.0, 2.0], &[5.0, 7.0]),
        (&[1.0, 1.0, 1.0], &[5.0, 7.0, -6.0]),
        (&[1.0, 2.0, 3.0], &[5.0; 3]),
        (&[1.0, 2.0, 3.0, 4.0, 5.0], &[2.0, 4.0, 6.0, 8.0, 10.0]),
        (&[1e-90, 2e-90, 3e-90, 5e-90], &[1e90, 3e90, 2e90, 4e90]),
    ];
    for ((x, y), discovery) in
        cases.iter().flat_map(|case| [(case, Discovery::new()), (case, Discovery::new().periods([4.0]))])
    {
        let gp = discovery.fit(*x, *y)?;
        let (lower, upper) = gp.predict_observations(*x)?.interval(0.99)?;
        assert!(y.iter().enumerate().all(|(row, y)| (lower[row]..=upper[row]).contains(y)), "{gp}");
    }
    Ok(())
}

#[test]
fn known_noise_is_kept_and_rules_out_a_warp() -> Result<(), Error> {
    let x = scattered(0..40, 1);
    let mut y = (3.0 * &x.column(0)).exp();
    y[7] += 50.0;
    let known = steps(40).mapv(|row| if row == 7.0 { 2500.0 } else { 1e-4 });
    let gp = Discovery::new().fit_to(&Observations::new(&x, &y)?.with_noise_variances(&known)?)?;
    assert!((gp.predict_mean(&x)?[7] - (y[7] - 50.0)).abs() < 0.05, "{gp}");
    Ok(())
}

#[test]
fn a_long_series_is_judged_on_a_sample_and_holds_all_rows() -> Result<(), Error> {
    let t = steps(60_000);
    let f = (&t / 3000.0).sin() + (&t / 1234.0).cos();
    let gp = Discovery::new().periods([0.0; 0]).fit(&t, &(&f + 0.3 * normal(60_000, 14)))?;
    assert_eq!(gp.observation_count(), 60_000);
    assert!(gp.predict(&t)?.rmse(&f)? < 0.05, "{gp}");
    Ok(())
}

#[test]
fn bad_input_is_named() {
    let (x, y) = (points(5, 3, 1), steps(5));
    assert_error_mentions(Discovery::new().periods([7.0, -1.0]).fit(&x, &y), &["periods[1]", "-1", "positive"]);
    assert_error_mentions(Discovery::new().categorical([3]).fit(&x, &y), &["categorical", "index 3", "below 3"]);
    assert_error_mentions(Discovery::new().categorical([1]).on_sphere([1, 2]).fit(&x, &y), &["index 1", "distinct"]);
    assert_error_mentions(Discovery::new().on_sphere([0, 1]).fit(&(1000.0 * &x), &y), &["latitude"]);
    assert_error_mentions(GaussianProcess::discover(&[0.0, 1.0], &[2.0, f64::NAN]), &["y[1]", "NaN"]);
}
