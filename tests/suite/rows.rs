//! Slopes, outputs, averages, and leaving out or removing rows.

use approx::{assert_abs_diff_eq, assert_relative_eq};
use gaussian_process::kernel::{Constant, Coregion, Matern12, Matern32, Matern52, Periodic, Rbf, White};
use gaussian_process::likelihood::{Poisson, StudentT, Warped};
use gaussian_process::{Builder, Error, GaussianProcess, Kernel, Mean, Observations, Solver};
use ndarray::{Array1, Array2, Axis, array, s};

use crate::likelihoods::every_likelihood;
use crate::support::{
    assert_close, assert_error_mentions, assert_moments, invert, jitters, points, rng, scattered, targets,
};

fn solvers() -> [Solver; 4] {
    [Solver::dense(), Solver::state_space(), Solver::sparse(12), Solver::hybrid(6, 6)]
}

fn noisy(solver: Solver) -> GaussianProcess {
    GaussianProcess::builder(Matern32::new(0.3)).noise_variance(0.05).solver(solver).build().unwrap()
}

#[track_caller]
fn assert_same(found: &GaussianProcess, expected: &GaussianProcess, at: &Array2<f64>, tolerance: f64) {
    let [a, b] = [found, expected].map(|gp| gp.predict(at).unwrap());
    assert_close(&a.mean, &b.mean, tolerance);
    assert_close(&a.variance, &b.variance, tolerance);
    assert_abs_diff_eq!(
        found.log_marginal_likelihood(),
        expected.log_marginal_likelihood(),
        epsilon = 100.0 * tolerance
    );
}

#[track_caller]
fn assert_gradient(gp: &GaussianProcess) {
    let values: Array1<f64> = gp.parameters().iter().map(|named| named.value()).collect();
    let sizes = values.mapv(|value| if value == 0.0 { 1.0 } else { value });
    let differences = Array1::from_shape_fn(values.len(), |index| {
        let step = Array1::from_shape_fn(values.len(), |other| if other == index { 1e-5 * sizes[index] } else { 0.0 });
        let at = |values: Array1<f64>| gp.with_parameters(&values).unwrap().log_marginal_likelihood();
        (at(&values + &step) - at(&values - &step)) / 2e-5
    });
    assert_close(&(gp.log_marginal_likelihood_gradient().unwrap() * sizes), &differences, 2e-4);
}

#[test]
fn removing_rows_is_conditioning_on_the_rest() -> Result<(), Error> {
    let (x, at) = (points(200, 1, 1), points(9, 1, 2));
    let y = targets(&x, 0.3);
    let fitted = GaussianProcess::builder(Rbf::new(1.0))
        .mean(Mean::linear())
        .build()?
        .fit(&x.slice(s![..20, ..]), &y.slice(s![..20]))?;
    for prior in solvers().map(noisy).into_iter().chain([fitted.without_observations()]) {
        let gp = prior.condition(&x, &y)?;
        for removed in [
            vec![0],
            vec![199],
            vec![31],
            vec![64, 32],
            vec![150, 3, 151, 95],
            (5..180).collect(),
            (0..200).collect(),
            vec![],
        ] {
            let kept: Vec<usize> = (0..200).filter(|row| !removed.contains(row)).collect();
            let (found, expected) =
                (gp.without_rows(&removed)?, prior.condition(&x.select(Axis(0), &kept), &y.select(Axis(0), &kept))?);
            assert_eq!(found.observations(), expected.observations());
            assert_same(&found, &expected, &at, 1e-9);
            assert_same(&found.condition(&[0.5], &[1.0])?, &expected.condition(&[0.5], &[1.0])?, &at, 1e-9);
        }
        assert_error_mentions(gp.without_rows(&[3, 200]), &["rows", "200"]);
        assert_error_mentions(gp.without_rows(&[3, 3]), &["rows", "3", "distinct"]);
    }
    Ok(())
}

#[test]
fn a_sliding_window_does_not_drift() -> Result<(), Error> {
    let x = points(10_065, 2, 3);
    let (y, prior) = (targets(&x, 0.01), GaussianProcess::builder(Rbf::new(0.5)).noise_variance(1e-5).build()?);
    let mut gp = prior.condition(&x.slice(s![..65, ..]), &y.slice(s![..65]))?;
    for row in 65..x.nrows() {
        gp = gp.without_rows(&[0])?.condition(&x.slice(s![row..=row, ..]), &[y[row]])?;
    }
    assert_same(&gp, &prior.condition(&x.slice(s![10_000.., ..]), &y.slice(s![10_000..]))?, &points(9, 2, 4), 1e-9);
    Ok(())
}

#[test]
fn groups_are_predicted_from_the_other_groups() -> Result<(), Error> {
    let x = points(70, 1, 5);
    let (y, groups) = (targets(&x, 0.3), x.column(0).mapv(|x| (4.0 * x) as u8));
    let fitted =
        |solver| GaussianProcess::builder(Matern32::new(1.0)).mean(Mean::linear()).solver(solver).build()?.fit(&x, &y);
    let models = solvers()
        .map(|solver| noisy(solver).condition(&x, &y))
        .into_iter()
        .chain([fitted(Solver::dense()), fitted(Solver::state_space())]);
    for gp in models {
        let (gp, mut covered) = (gp?, 0);
        let found = gp.leave_groups_out(&groups)?;
        for group in 0..4 {
            let rows: Vec<usize> = (0..70).filter(|&row| groups[row] == group).collect();
            let expected = gp.without_rows(&rows)?.predict_observations(&x.select(Axis(0), &rows))?;
            assert_close(&found.mean.select(Axis(0), &rows), &expected.mean, 1e-4);
            assert_close(&(found.variance.select(Axis(0), &rows) / expected.variance), &Array1::ones(rows.len()), 1e-4);
            covered += rows.len();
        }
        assert_eq!(covered, 70);
        assert_error_mentions(gp.leave_groups_out([0, 1]), &["groups", "2", "70"]);
        assert_error_mentions(gp.leave_groups_out([0; 70]), &["groups", "1"]);
    }
    for solver in [Solver::dense(), Solver::state_space()] {
        for (prior, rows) in every_likelihood(&GaussianProcess::builder(Matern32::new(0.4)).solver(solver), &x) {
            let gp = prior.condition_on(&rows)?;
            assert_close(
                &gp.leave_groups_out(0..70)?.log_density(&rows.y())?,
                &gp.leave_one_out()?.log_density(&rows.y())?,
                1e-5,
            );
            assert_eq!(gp.without_rows(&[3, 9])?.observation_count(), 68);
        }
    }
    Ok(())
}

#[test]
fn an_average_has_the_moments_of_the_joint_prediction() -> Result<(), Error> {
    let x = points(60, 1, 6);
    let y = targets(&x, 0.3);
    let fitted =
        GaussianProcess::builder(Rbf::new(1.0)).mean(Mean::linear()).build()?.fit(&x, &y)?.without_observations();
    let terms =
        Matern32::new(0.3) + White::new(0.2) + Constant::new(1e3) + Periodic::new(1.0, 0.4) * Matern12::new(2.0);
    let series = GaussianProcess::builder(terms).noise_variance(0.1).solver(Solver::state_space()).build()?;
    let others = [(fitted, 30), (series, 1100)];
    for (prior, count) in solvers().map(noisy).into_iter().zip([1100, 1100, 1100, 300]).chain(others) {
        let (gp, mut at) = (prior.condition(&x, &y)?, 1.5 * points(count, 1, 7));
        // Some points are those of rows, and some come twice.
        at.slice_mut(s![..20, ..]).assign(&x.select(Axis(0), &(0..20).map(|row| row / 2).collect::<Vec<_>>()));
        let (average, joint) = (gp.predict_average(&at)?, gp.predict_joint(&at)?);
        assert_relative_eq!(average.mean[0], joint.mean().mean().unwrap(), max_relative = 1e-9);
        assert_relative_eq!(average.variance[0], joint.covariance().mean().unwrap(), max_relative = 1e-8);
        assert_error_mentions(gp.predict_average(&[0.0; 0]), &["points", "0"]);
    }
    Ok(())
}

#[test]
fn slopes_match_the_textbook() -> Result<(), Error> {
    let one =
        GaussianProcess::new(Rbf::new(1.0))?.condition_on(&Observations::slopes(&[0.0], &[1.0])?)?.predict(&[1.0])?;
    assert_close(&array![one.mean[0], one.variance[0]], &array![0.6065306597, 0.6321205588], 1e-10);

    // Each reading is a point and a kind, whose covariances are derivatives of the unit Rbf.
    type Reading = ([f64; 2], Option<usize>);
    let covariance = |(a, i): Reading, (b, j): Reading| {
        let (delta, k) = ([a[0] - b[0], a[1] - b[1]], Rbf::new(1.0).eval(&a, &b));
        k * match (i, j) {
            (None, None) => 1.0,
            (Some(i), None) => -delta[i],
            (None, Some(j)) => delta[j],
            (Some(i), Some(j)) => f64::from(i == j) - delta[i] * delta[j],
        }
    };
    let (p, q, r) = ([0.1, 0.9], [1.0, 0.2], [0.6, 1.4]);
    let readings: [Reading; 5] = [(q, Some(0)), (q, Some(1)), (p, None), (r, None), (r, Some(1))];
    let (noises, residuals) =
        (array![0.02, 0.02, 0.1, 0.1, 0.52], array![0.5 - 2.0, -1.0 + 1.0, 1.0 + 0.7, 2.0 + 0.2, 0.3 + 1.0]);
    let matrix =
        Array2::from_shape_fn((5, 5), |(i, j)| covariance(readings[i], readings[j])) + Array2::from_diag(&noises);
    let ((inverse, log_determinant), at) = (invert(matrix), [0.4, 0.4]);
    let cross = Array1::from_iter(readings.map(|reading| covariance((at, None), reading)));

    let builder = GaussianProcess::builder(Rbf::new(1.0)).mean(Mean::linear_with(0.0, [2.0, -1.0]));
    let gp = builder.noise_variance(0.1).slope_noise_variance(0.02).build()?;
    let gp = gp.condition_on(&Observations::slopes(&[q], &[[0.5, -1.0]])?)?.condition(&[p, r], &[1.0, 2.0])?;
    let gp = gp.condition_on(&Observations::slopes_along(&[r], [1], &[0.3])?.with_noise_variances(&[0.5])?)?;
    let found = gp.predict(&[at])?;
    assert_relative_eq!(found.mean[0], 0.4 + cross.dot(&inverse.dot(&residuals)), max_relative = 1e-12);
    assert_relative_eq!(found.variance[0], 1.0 - cross.dot(&inverse.dot(&cross)), max_relative = 1e-12);
    let evidence =
        -0.5 * (residuals.dot(&inverse.dot(&residuals)) + log_determinant + 5.0 * std::f64::consts::TAU.ln());
    assert_relative_eq!(gp.log_marginal_likelihood(), evidence, max_relative = 1e-12);
    assert_gradient(&gp);
    assert_eq!((gp.observation_count(), gp.input_columns(), gp.leave_one_out()?.mean.len()), (4, Some(2), 2));
    assert_relative_eq!(
        gp.leave_one_out()?.mean[0],
        gp.without_rows(&[1])?.predict_mean(&[p])?[0],
        max_relative = 1e-10
    );
    assert_same(
        &gp.without_rows(&[0, 3])?,
        &gp.without_observations().condition(&[p, r], &[1.0, 2.0])?,
        &points(3, 2, 1),
        1e-12,
    );
    let joint = gp.predict_joint(&[p, at])?;
    assert_moments(&gp.sample_posterior(&[p, at], 3000, &mut rng(1))?, joint.mean(), joint.covariance());
    Ok(())
}

#[test]
fn slopes_halve_the_error_of_a_fit_in_any_units() -> Result<(), Error> {
    let (x, at) = (scattered(0..12, 2), points(200, 2, 8));
    let f = |x: &Array2<f64>| (4.0 * &x.column(0)).sin() * (3.0 * &x.column(1)).cos();
    let along = |j: usize| {
        (f(&(&x + 1e-6 * &Array2::<f64>::eye(2).row(j))) - f(&(&x - 1e-6 * &Array2::<f64>::eye(2).row(j)))) / 2e-6
    };
    let gradients = ndarray::stack![Axis(1), along(0), along(1)];
    let plain = GaussianProcess::default().fit(&x, &f(&x))?;
    for (stretch, unit) in [(array![1.0, 1.0], 1.0), (array![1e4, 1e-3], 1e6)] {
        let slopes = Observations::slopes(&(&x * &stretch), &(&gradients * unit / &stretch))?;
        let gp = GaussianProcess::default().condition_on(&slopes)?.fit(&(&x * &stretch), &(f(&x) * unit))?;
        let (found, truth) = (gp.predict(&(&at * &stretch))?, f(&at) * unit);
        assert!(
            found.rmse(&truth)? < 0.3 * unit * plain.predict(&at)?.rmse(&f(&at))?
                && found.coverage(&truth, 0.95)? > 0.9,
            "{gp}"
        );
        assert_close(&(gp.predict_gradient(&(&x * &stretch))?.of_mean * &stretch / unit), &gradients, 0.02);
        assert_close(
            &(gp.sample_function(&mut rng(2))?.gradient(&(&x * &stretch))? * &stretch / unit),
            &gradients,
            0.3,
        );
        // Alone, they give the function up to its level.
        let errors = GaussianProcess::default().fit_to(&slopes)?.predict_mean(&(&at * &stretch))? / unit - f(&at);
        assert!(errors.std(0.0) < 0.1);
    }
    let later = plain.condition_on(&Observations::slopes(&x, &gradients)?)?;
    assert!(later.predict(&at)?.rmse(&f(&at))? < plain.predict(&at)?.rmse(&f(&at))? && later.refit().is_ok());
    Ok(())
}

#[test]
fn slopes_work_or_are_refused_by_name() -> Result<(), Error> {
    let x = scattered(0..60, 1);
    let slopes = Observations::slopes(&x, &(3.0 * (3.0 * &x).cos()))?;
    let with = |builder: Builder| {
        builder
            .noise_variance(0.01)
            .slope_noise_variance(0.01)
            .build()?
            .condition(&x, &targets(&x, 0.0))?
            .condition_on(&slopes)
    };
    let exact = with(GaussianProcess::builder(Matern52::new(1.0)))?;
    for solver in [Solver::sparse(40), Solver::hybrid(20, 20), Solver::scalable()] {
        let gp = with(GaussianProcess::builder(Matern52::new(1.0)).solver(solver))?;
        assert_close(&gp.predict_mean(&[0.3, 0.8])?, &exact.predict_mean(&[0.3, 0.8])?, 0.01);
    }
    assert_error_mentions(with(GaussianProcess::builder(Matern12::new(1.0))), &["matern12"]);
    assert_error_mentions(
        with(GaussianProcess::builder(Matern52::new(1.0)).solver(Solver::state_space())),
        &["slopes"],
    );
    assert_error_mentions(
        with(GaussianProcess::builder(Rbf::new(1.0)).likelihood(StudentT::new())),
        &["slopes", "likelihood"],
    );
    assert_error_mentions(Observations::slopes(&[[0.0, 1.0]], &[1.0]), &["gradients", "1", "2"]);
    assert_error_mentions(Observations::slopes(&[0.0], &[f64::NAN]), &["gradients[0, 0]"]);
    assert_error_mentions(Observations::slopes_along(&[0.0], [1], &[1.0]), &["columns", "1"]);
    Ok(())
}

/// Outputs 7, −3 and 100 at different points. The second is loud, and the third has few rows.
fn three_outputs() -> (Array2<f64>, Array1<f64>) {
    let (times, noise) = (scattered(0..90, 1), jitters(0..90));
    let output = |row: usize| if row % 9 == 8 { 2 } else { row % 2 };
    let x = Array2::from_shape_fn(
        (90, 2),
        |(row, j)| if j == 0 { times[[row, 0]] } else { [7.0, -3.0, 100.0][output(row)] },
    );
    let y = |row: usize| {
        [1.0, -2.0, 0.5][output(row)] * (7.0 * x[[row, 0]]).sin() + [0.05, 0.6, 0.05][output(row)] * noise[row]
    };
    (x.clone(), Array1::from_shape_fn(90, y))
}

fn coregionalised() -> Builder {
    GaussianProcess::builder(Matern52::new(1.0).on_columns([0]) * Coregion::new().on_columns([1])).output_column(1)
}

#[test]
fn each_output_has_its_own_mean_noise_and_units() -> Result<(), Error> {
    let (x, y) = three_outputs();
    let (unit, level) = (
        x.column(1).mapv(|code| if code == -3.0 { 1e6 } else { 1.0 }),
        x.column(1).mapv(|code| 1e9 * f64::from(code == -3.0)),
    );
    for builder in
        [coregionalised(), coregionalised().mean(Mean::linear()), coregionalised().likelihood(StudentT::new())]
    {
        let prior = builder.build()?;
        let (plain, other) = (prior.fit(&x, &y)?, prior.fit(&x, &(&y * &unit + &level))?);
        for ask in [
            |gp: &GaussianProcess, x: &Array2<f64>| gp.predict_observations(x),
            |gp: &GaussianProcess, _: &Array2<f64>| gp.leave_one_out(),
        ] {
            let (a, b) = (ask(&plain, &x)?, ask(&other, &x)?);
            assert_close(&((&b.mean - &level) / &unit), &a.mean, 1e-4);
            assert_close(&(b.std_dev() / &unit), &a.std_dev(), 1e-4);
            assert!(a.coverage(&y, 0.95)? > 0.92);
        }
        assert_abs_diff_eq!(
            other.log_marginal_likelihood(),
            plain.log_marginal_likelihood() - unit.ln().sum(),
            epsilon = 1e-3
        );
        assert_relative_eq!(other.parameter("noise_variance[-3]").unwrap(), 0.36e12, max_relative = 0.4);
        assert_relative_eq!(other.parameter("noise_variance[7]").unwrap(), 0.0025, max_relative = 0.5);
        assert_relative_eq!(other.parameter("mean[-3].constant").unwrap(), 1e9, max_relative = 0.01);
        assert_error_mentions(other.predict(&[[0.5, 8.0]]), &["x[0, 1]", "8"]);
        assert_gradient(&plain);

        let at = [[0.2, 7.0], [0.2, -3.0], [1.1, -3.0]];
        let (joint, alone) = (other.predict_joint(&at)?, other.predict(&at)?);
        assert_close(&(joint.mean() / &alone.mean), &Array1::ones(3), 1e-9);
        assert_close(&(other.predict_mean(&at)? / &alone.mean), &Array1::ones(3), 1e-9);
        assert_close(&(&joint.covariance().diag() / &alone.variance), &Array1::ones(3), 1e-7);
        assert_relative_eq!(
            other.predict_average(&at)?.variance[0],
            joint.covariance().mean().unwrap(),
            max_relative = 1e-7
        );
        let draws = other.sample_posterior(&at, 500, &mut rng(1))?;
        assert_close(&(draws.std_axis(Axis(0), 0.0) / alone.std_dev()), &Array1::ones(3), 0.2);
        assert!(
            ((other.sample_function(&mut rng(2))?.eval(&at)? - &alone.mean) / alone.std_dev())
                .iter()
                .all(|z| z.abs() < 6.0)
        );
        let ends = other.predict_mean(&[[0.2 - 1e-4, -3.0], [0.2 + 1e-4, -3.0]])?;
        assert_relative_eq!(
            other.predict_gradient(&at)?.of_mean[[1, 0]],
            (ends[1] - ends[0]) / 2e-4,
            max_relative = 1e-4
        );
    }
    Ok(())
}

#[test]
fn outputs_work_with_likelihoods_and_solvers() -> Result<(), Error> {
    let (x, y) = three_outputs();
    let truth = 0.5 * (7.0 * &array![0.25f64, 0.7]).sin();
    let at = [[0.25, 100.0], [0.7, 100.0]];
    for solver in [Solver::dense(), Solver::sparse(45), Solver::hybrid(20, 15)] {
        let builder = coregionalised().solver(solver);
        assert_close(&builder.clone().build()?.fit(&x, &y)?.predict_mean(&at)?, &truth, 0.1);
        assert_close(
            &builder.clone().likelihood(Warped::log()).build()?.fit(&x, &y.exp())?.predict_mean(&at)?.ln(),
            &truth,
            0.1,
        );
        let counts = (300.0 * y.exp()).round();
        let prior = builder.likelihood(Poisson::new()).build()?;
        assert!(
            prior
                .fit(&x, &counts)?
                .parameter("mean[100].constant")
                .is_some_and(|level| (level - 300f64.ln()).abs() < 1.0)
        );
    }
    // Before a fit, outputs may arrive in any order.
    let prior = coregionalised().noise_variance(0.1).mean(Mean::constant(2.0)).build()?;
    let in_turn = prior
        .condition(&x.slice(s![..1, ..]), &y.slice(s![..1]))?
        .condition(&x.slice(s![1.., ..]), &y.slice(s![1..]))?;
    assert_abs_diff_eq!(
        in_turn.log_marginal_likelihood(),
        prior.condition(&x, &y)?.log_marginal_likelihood(),
        epsilon = 1e-9
    );
    assert_eq!(prior.predict_observations(&at)?.variance, array![1.1, 1.1]);
    Ok(())
}

#[cfg(feature = "serde")]
#[test]
fn outputs_and_slopes_are_saved() -> Result<(), Box<dyn std::error::Error>> {
    let (x, y) = three_outputs();
    let with_slopes =
        GaussianProcess::default().condition_on(&Observations::slopes_along(&[[0.5, 7.0]], [0], &[-6.0])?)?;
    for prior in [coregionalised().build()?, coregionalised().mean(Mean::linear()).build()?, with_slopes] {
        let gp = prior.fit(&x, &y)?;
        let loaded: GaussianProcess = postcard::from_bytes(&postcard::to_stdvec(&gp)?)?;
        assert_eq!((loaded.to_string(), loaded.observations()), (gp.to_string(), gp.observations()));
        assert_same(&loaded, &gp, &x, 1e-10);
    }
    Ok(())
}
