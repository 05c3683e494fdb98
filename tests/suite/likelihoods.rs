//! Labels, counts, outliers, skew and varying noise.

use approx::{assert_abs_diff_eq, assert_relative_eq};
use gaussian_process::kernel::{Linear, Matern32, Matern52, Rbf};
use gaussian_process::likelihood::{Binomial, NegativeBinomial, Poisson, StudentT, VaryingNoise, Warped};
use gaussian_process::{
    Builder, Classifier, Error, GaussianProcess, Likelihood, Mean, Observations, Parameter, Solver, Stop,
};
use ndarray::{Array1, Array2, Axis, array};
use rand::RngExt;

use crate::support::{assert_close, assert_error_mentions, jitters, points, rng, scattered};

/// Gamma readings with the mean exp(f).
#[derive(Clone, Debug)]
pub struct Waiting(pub Parameter);

impl Likelihood for Waiting {
    fn log_density(&self, y: f64, f: f64) -> f64 {
        let shape = self.0.value();
        shape * (shape.ln() - f) - libm::lgamma(shape) + (shape - 1.0) * y.ln() - shape * y * (-f).exp()
    }

    fn parameters_mut(&mut self) -> Vec<(&'static str, &mut Parameter)> {
        vec![("shape", &mut self.0)]
    }
}

/// Any log density.
#[derive(Clone, Debug)]
struct Own(fn(f64, f64) -> f64);

impl Likelihood for Own {
    fn log_density(&self, y: f64, f: f64) -> f64 {
        self.0(y, f)
    }
}

fn unit(likelihood: impl Likelihood) -> GaussianProcess {
    GaussianProcess::builder(Rbf::new(1.0)).likelihood(likelihood).build().unwrap()
}

fn usual(likelihood: impl Likelihood) -> GaussianProcess {
    GaussianProcess::builder(Matern52::ard_auto()).likelihood(likelihood).build().unwrap()
}

fn wave(rows: usize) -> (Array2<f64>, Array1<f64>) {
    let x = scattered(0..rows, 1);
    let f = (6.0 * &x.column(0)).sin();
    (x, f)
}

fn grid() -> Array1<f64> {
    Array1::linspace(0.02, 0.98, 97)
}

/// Every likelihood on a builder, with rows that suit it.
pub fn every_likelihood(builder: &Builder, x: &Array2<f64>) -> Vec<(GaussianProcess, Observations)> {
    let (f, e) = ((5.0 * x).sin().sum_axis(Axis(1)), jitters(0..x.nrows()));
    let (plain, noisy) = (|| builder.clone(), || builder.clone().noise_variance(0.1));
    let sizes = Array1::from_shape_fn(x.nrows(), |row| (1 + row % 7) as f64);
    let rows = |y: Array1<f64>| Observations::new(x, &y).unwrap();
    let counts = || rows((&sizes * (&f + 0.4 * &e).exp()).round()).with_exposures(&sizes).unwrap();
    let successes = (&sizes / (1.0 + (-&f - &e).exp())).round();
    let all = [
        (plain().likelihood(Binomial::probit()), rows((&f + &e).mapv(|z| f64::from(z > 0.0)))),
        (plain().likelihood(Binomial::logit()), rows(successes).with_trials(&sizes).unwrap()),
        (plain().likelihood(Poisson::new()), counts()),
        (plain().likelihood(NegativeBinomial::new()), counts()),
        (plain().likelihood(Waiting(4.0.into())), rows((&f + 0.4 * &e).exp())),
        (noisy().likelihood(StudentT::new()), rows(&f + 0.3 * &e / (0.2 + jitters(500..500 + x.nrows()).abs()))),
        (noisy().likelihood(VaryingNoise::new().with_length_scale(0.5)), rows(&f + (0.1 + &x.column(0)) * &e)),
        (noisy().likelihood(Warped::log()), rows((&f + 0.3 * &e).exp())),
        (noisy().likelihood(Warped::box_cox().with_power(0.4)), rows((5.0 + &f + 0.3 * &e).pow2())),
    ];
    all.into_iter().map(|(builder, rows)| (builder.build().unwrap(), rows)).collect()
}

#[test]
fn one_row_matches_quadrature() -> Result<(), Error> {
    let row = |y: f64| Observations::new(&[0.0], &[y]).unwrap();
    for (prior, rows, expected) in [
        (unit(Binomial::probit()), row(1.0), [0.56419, 0.68169, 0.5f64.ln()]),
        (unit(Binomial::logit()), row(1.0), [0.41324, 0.82923, 0.5f64.ln()]),
        (unit(Binomial::logit()), row(3.0).with_trials(&[10.0])?, [-0.61233, 0.31847, -2.15168]),
        (unit(Poisson::new()), row(2.0), [0.32801, 0.39934, -1.93193]),
        (unit(Poisson::new()), row(2.0).with_exposures(&[10.0])?, [-1.24433, 0.25134, -2.92195]),
    ] {
        let gp = prior.condition_on(&rows)?;
        let f = gp.predict(&[0.0])?;
        assert_close(
            &array![f.mean[0], f.variance[0], gp.log_marginal_likelihood()],
            &Array1::from(expected.to_vec()),
            1e-5,
        );
    }
    Ok(())
}

#[test]
fn two_rows_match_quadrature() -> Result<(), Error> {
    fn check(likelihood: impl Likelihood + Clone, y: [f64; 2]) -> Result<(), Error> {
        let (correlation, nodes, mut sums) =
            ((-0.5 * 0.7f64.powi(2)).exp(), Array1::linspace(-7.0f64, 7.0, 281), [0.0; 3]);
        for (a, b) in nodes.iter().flat_map(|a| nodes.iter().map(move |b| (*a, *b))) {
            let second = correlation * a + (1.0 - correlation * correlation).sqrt() * b;
            let log = likelihood.log_density(y[0], a) + likelihood.log_density(y[1], second) - 0.5 * (a * a + b * b);
            let weight = log.exp() * 0.05 * 0.05 / std::f64::consts::TAU;
            sums = [sums[0] + weight, sums[1] + weight * a, sums[2] + weight * a * a];
        }
        let (gp, mean) = (unit(likelihood).condition(&[0.0, 0.7], &y)?, sums[1] / sums[0]);
        let (f, expected) = (gp.predict(&[0.0])?, array![mean, sums[2] / sums[0] - mean * mean, sums[0].ln()]);
        assert_close(&array![f.mean[0], f.variance[0], gp.log_marginal_likelihood()], &expected, 0.01);
        Ok(())
    }
    check(Binomial::probit(), [1.0, 0.0])?;
    check(Binomial::logit(), [1.0, 1.0])?;
    check(Poisson::new(), [0.0, 9.0])?;
    check(NegativeBinomial::new().with_dispersion(1.5), [4.0, 0.0])?;
    check(Own(|y, f| -f - y * (-f).exp()), [0.1, 5.0])?;
    check(Own(|y, f| -(y - f).abs() - 2f64.ln()), [0.5, 2.0])
}

#[test]
fn the_built_in_densities_are_the_textbook_ones() {
    assert_relative_eq!(
        Poisson::new().log_density(3.0, 2f64.ln()).exp(),
        8.0 / 6.0 * (-2f64).exp(),
        max_relative = 1e-14
    );
    assert_relative_eq!(Binomial::logit().log_density(0.0, 3f64.ln()).exp(), 0.25, max_relative = 1e-14);
    assert_relative_eq!(Binomial::probit().log_density(1.0, -40.0), -804.6084420137538, max_relative = 1e-14);
    // With a dispersion of 1 the counts are geometric, and with one degree of freedom the noise is Cauchy's.
    let geometric = NegativeBinomial::new().with_dispersion(1.0).log_density(2.0, 3f64.ln());
    assert_relative_eq!(geometric.exp(), 0.25 * 0.75 * 0.75, max_relative = 1e-14);
    let cauchy = StudentT::new().with_freedom(1.0).log_density(3.0, 1.0);
    assert_relative_eq!(cauchy.exp(), 0.2 / std::f64::consts::PI, max_relative = 1e-14);
    let nearly = NegativeBinomial::new().with_dispersion(1e-12).log_density(7.0, 1.0);
    assert_abs_diff_eq!(nearly, Poisson::new().log_density(7.0, 1.0), epsilon = 1e-9);
}

#[test]
fn a_normal_density_of_ones_own_is_the_plain_model() -> Result<(), Error> {
    let (x, f) = wave(40);
    let (y, builder) =
        (f + 0.5 * jitters(0..40), GaussianProcess::builder(Matern32::new(0.3)).mean(Mean::constant(0.2)));
    for solver in [Solver::dense(), Solver::state_space(), Solver::sparse(8), Solver::hybrid(4, 5)] {
        let plain = builder.clone().solver(solver.clone()).noise_variance(0.25).build()?.condition(&x, &y)?;
        let normal = Own(|y, f| -2.0 * (y - f).powi(2) - 0.5 * (0.25 * std::f64::consts::TAU).ln());
        let own = builder.clone().solver(solver).likelihood(normal).build()?.condition(&x, &y)?;
        assert_abs_diff_eq!(own.log_marginal_likelihood(), plain.log_marginal_likelihood(), epsilon = 1e-5);
        let [own, plain] = [own, plain].map(|gp| gp.predict_observations(&[0.3, 1.5]).unwrap());
        assert_close(&own.mean, &plain.mean, 1e-6);
        assert_close(&own.variance, &plain.variance, 1e-6);
        assert_close(&own.quantile(0.9)?, &plain.quantile(0.9)?, 2e-3);
    }
    Ok(())
}

#[test]
fn gradients_match_differences_in_every_solver() -> Result<(), Error> {
    let x = scattered(0..30, 1);
    for solver in [Solver::dense(), Solver::state_space(), Solver::sparse(7), Solver::hybrid(3, 29)] {
        let builder = GaussianProcess::builder(Matern32::new(0.4)).mean(Mean::linear_with(0.1, [0.3])).solver(solver);
        for (prior, rows) in every_likelihood(&builder, &x) {
            let gp = prior.condition_on(&rows)?;
            let values: Array1<f64> = gp.parameters().iter().map(|named| named.value()).collect();
            let differences = Array1::from_shape_fn(values.len(), |index| {
                let step = Array1::from_shape_fn(
                    values.len(),
                    |other| if other == index { 1e-4 * values[index] } else { 0.0 },
                );
                let at = |values: Array1<f64>| gp.with_parameters(&values).unwrap().log_marginal_likelihood();
                (at(&values + &step) - at(&values - &step)) / 2e-4
            });
            let found = gp.log_marginal_likelihood_gradient()? * &values;
            assert!(
                (&found - &differences).abs().iter().all(|error| *error < 5e-4),
                "{found} is not {differences} in\n{gp}"
            );
        }
    }
    Ok(())
}

#[test]
fn solvers_agree_and_conditioning_accumulates() -> Result<(), Error> {
    let (x, builder) = (scattered(0..120, 1), GaussianProcess::builder(Matern32::new(0.4)));
    let with = |solver: Solver| every_likelihood(&builder.clone().solver(solver), &x);
    let exact: Vec<_> = with(Solver::dense()).iter().map(|(prior, rows)| prior.condition_on(rows).unwrap()).collect();
    for (solver, tolerance) in
        [(Solver::state_space(), 1e-5), (Solver::hybrid(15, 15), 0.03), (Solver::sparse(60), 0.03)]
    {
        for ((prior, rows), exact) in with(solver).iter().zip(&exact) {
            let gp = prior.condition_on(rows)?;
            assert_close(&gp.latent().predict_mean(&grid())?, &exact.latent().predict_mean(&grid())?, tolerance);
            assert_abs_diff_eq!(
                gp.log_marginal_likelihood(),
                exact.log_marginal_likelihood(),
                epsilon = 30.0 * tolerance
            );
        }
    }
    for ((prior, rows), once) in
        with(Solver::dense()).iter().zip(&exact).filter(|((_, rows), _)| rows.exposures().or(rows.trials()).is_none())
    {
        let ((first, second), (early, late)) = (rows.x().split_at(Axis(0), 50), rows.y().split_at(Axis(0), 50));
        let twice = prior.condition(&first, &early)?.condition(&second, &late)?;
        assert_close(&twice.latent().predict_mean(&grid())?, &once.latent().predict_mean(&grid())?, 1e-5);
    }
    Ok(())
}

#[test]
fn readings_follow_their_draws() -> Result<(), Error> {
    let x = scattered(0..25, 1);
    for (prior, rows) in every_likelihood(&GaussianProcess::builder(Matern32::new(0.4).with_variance(0.5)), &x) {
        let (gp, at, has_sizes) =
            (prior.condition_on(&rows)?, [0.3, 1.4], rows.exposures().or(rows.trials()).is_some());
        let (readings, draws) = match has_sizes {
            true => (
                gp.predict_observations_with(&at, &[6.0, 900.0])?,
                gp.sample_observations_with(&at, &[6.0, 900.0], 4000, &mut rng(1))?,
            ),
            false => (gp.predict_observations(&at)?, gp.sample_observations(&at, 4000, &mut rng(1))?),
        };
        for (point, draws) in draws.columns().into_iter().enumerate() {
            let share = |holds: &dyn Fn(f64) -> bool| draws.iter().filter(|y| holds(**y)).count() as f64 / 4000.0;
            assert!((draws.sum() / 4000.0 - readings.mean[point]).abs() < 0.07 * readings.std_dev()[point], "{gp}");
            assert_relative_eq!(draws.std(0.0), readings.std_dev()[point], max_relative = 0.15);
            for probability in [0.05, 0.5, 0.9] {
                let quantile = readings.quantile(probability)?[point];
                assert!(
                    share(&|y| y < quantile) < probability + 0.03 && share(&|y| y <= quantile) > probability - 0.03,
                    "{gp}"
                );
                assert_abs_diff_eq!(readings.exceedance(quantile)?[point], share(&|y| y > quantile), epsilon = 0.03);
                assert!(!has_sizes || quantile.fract() == 0.0);
            }
        }
    }
    Ok(())
}

#[test]
fn the_chances_of_counts_add_up_to_their_tails() -> Result<(), Error> {
    for prior in
        [unit(Poisson::new()), unit(NegativeBinomial::new()), unit(Binomial::logit()), unit(Binomial::probit())]
    {
        let readings = prior.condition(&[0.0], &[1.0])?.predict_observations_with(&[0.5], &[40.0])?;
        let mut below = 0.0;
        for count in (0..=40).map(f64::from) {
            below += readings.log_density(&[count])?[0].exp();
            assert_abs_diff_eq!(readings.exceedance(count)?[0], 1.0 - below, epsilon = 1e-6);
        }
        assert_eq!(readings.log_density(&[0.5])?[0], f64::NEG_INFINITY);
    }
    Ok(())
}

#[test]
fn a_fit_is_at_the_top_in_every_solver() -> Result<(), Error> {
    let x = scattered(0..150, 1);
    for solver in [Solver::dense(), Solver::state_space(), Solver::sparse(20), Solver::hybrid(10, 10)] {
        for (prior, rows) in every_likelihood(&GaussianProcess::builder(Matern52::new(50.0)).solver(solver.clone()), &x)
        {
            let gp = prior.fit_to(&rows)?;
            assert!(gp.fit_report().unwrap().stop == Stop::Converged || solver == Solver::hybrid(10, 10), "{gp}");
            let known = gp.with_parameters(&gp.parameters().iter().map(|named| named.value()).collect::<Vec<_>>())?;
            assert_abs_diff_eq!(known.log_marginal_likelihood(), gp.log_marginal_likelihood(), epsilon = 1e-4);
            assert_abs_diff_eq!(gp.refit()?.log_marginal_likelihood(), gp.log_marginal_likelihood(), epsilon = 0.3);
            assert!((0.1..5.0).contains(&gp.parameter("matern52.length_scale").unwrap()), "{gp}");
            assert!(gp.leave_one_out()?.coverage(&rows.y(), 0.95)? > 0.9, "{gp}");
        }
    }
    Ok(())
}

#[test]
fn extreme_rows_give_finite_fits_that_follow_them() -> Result<(), Error> {
    let (x, f) = wave(60);
    let ends = [0.1, 0.9];
    for mean in [Mean::default(), Mean::linear()] {
        let builder = GaussianProcess::builder(Matern52::ard_auto()).mean(mean);
        let own = Own(|y, f| Binomial::logit().log_density(y, f));
        for prior in [
            builder.clone().likelihood(own),
            builder.clone().likelihood(Binomial::logit()),
            builder.clone().likelihood(Binomial::probit()),
        ] {
            let prior = prior.build()?;
            let chance = prior.fit(&x, &x.column(0).mapv(|x| f64::from(x > 0.5)))?.predict_observations(&ends)?.mean;
            assert!(chance[0] < 0.06 && chance[1] > 0.94, "{chance}");
            let chance = prior.fit(&x, &Array1::ones(60))?.predict_observations(&ends)?.mean;
            assert!(chance.iter().all(|p| (0.9..1.0).contains(p)), "{chance}");
        }
        for prior in [builder.clone().likelihood(Poisson::new()), builder.likelihood(NegativeBinomial::new())] {
            let (prior, counts) = (prior.build()?, (1e9 * f.exp()).round());
            let rate = prior.fit(&x, &Array1::zeros(60))?.predict_observations(&ends)?.mean;
            assert!(rate.iter().all(|rate| *rate < 0.1), "{rate}");
            let readings = prior.fit(&x, &counts)?.predict_observations(&x)?;
            assert_close(&(&readings.mean / &counts), &Array1::ones(60), 1e-2);
            assert_eq!(readings.coverage(&counts, 0.95)?, 1.0);
        }
    }
    let line = GaussianProcess::builder(Linear::new()).mean(Mean::zero()).likelihood(Binomial::logit()).build()?;
    assert_eq!(line.condition(&[0.0, 1.0], &[1.0, 1.0])?.predict_observations(&[0.0])?.mean[0], 0.5);
    Ok(())
}

#[test]
fn outliers_barely_move_a_student_fit() -> Result<(), Error> {
    let (x, f) = wave(100);
    let (clean, truth) = (f + 0.1 * jitters(0..100), (6.0 * grid()).sin());
    let least = GaussianProcess::default().fit(&x, &clean)?.predict(&grid())?.rmse(&truth)?;
    for spoil in [|y| y + 3.0, |_| -9999.0] {
        let y = Array1::from_shape_fn(100, |row| if row % 10 == 9 { spoil(clean[row]) } else { clean[row] });
        let gp = usual(StudentT::new()).fit(&x, &y)?;
        let error = gp.predict(&grid())?.rmse(&truth)?;
        assert!(error < 1.35 * least, "{error} against {least} in\n{gp}");
    }
    Ok(())
}

#[test]
fn growing_noise_is_learned() -> Result<(), Error> {
    let (x, f) = wave(600);
    let y = f + (0.02 + 0.5 * x.column(0).pow2()) * jitters(0..600);
    let ((seen, unseen), (known, new)) = (x.view().split_at(Axis(0), 300), y.view().split_at(Axis(0), 300));
    let gp = usual(VaryingNoise::new()).fit(&seen, &known)?;
    assert_close(&(gp.predict_observations(&[0.1, 0.9])?.std_dev() / array![0.025, 0.425]), &Array1::ones(2), 0.25);
    for is_loud in [false, true] {
        let part: Vec<usize> = (0..300).filter(|&row| (unseen[[row, 0]] > 0.5) == is_loud).collect();
        let readings = gp.predict_observations(&unseen.select(Axis(0), &part))?;
        assert!(readings.coverage(&new.select(Axis(0), &part), 0.95)? > 0.91);
    }
    Ok(())
}

#[test]
fn varying_noise_stays_above_the_rounding_of_coarse_targets() -> Result<(), Error> {
    let x = scattered(0..60, 2);
    let gp = usual(VaryingNoise::new()).fit(&x, &x.column(0).mapv(|x| f64::from(x > 0.5)))?;
    assert!(gp.predict_observations(&x)?.variance.iter().all(|variance| *variance > 1.0 / 12.0));
    assert!(gp.log_marginal_likelihood() < 0.0 && gp.condition(&[[0.9, 0.1]], &[0.0]).is_ok(), "{gp}");
    Ok(())
}

#[test]
fn sharp_labels_settle_with_few_neighbours() -> Result<(), Error> {
    let x = points(1500, 5, 3);
    let (labels, at) =
        (x.rows().into_iter().map(|x| f64::from((4.0 * &x).sin().sum() > 2.0)).collect::<Vec<_>>(), points(300, 5, 4));
    let builder = GaussianProcess::builder(Matern52::new(1.5).with_variance(300.0)).likelihood(Binomial::probit());
    let chances =
        builder.solver(Solver::hybrid(30, 12)).build()?.condition(&x, &labels)?.predict_observations(&at)?.mean;
    let right =
        at.rows().into_iter().zip(chances).filter(|(x, chance)| ((4.0 * x).sin().sum() > 2.0) == (*chance > 0.5));
    assert!(right.count() > 270);
    Ok(())
}

#[test]
fn a_warp_is_the_plain_model_of_the_transformed_targets() -> Result<(), Error> {
    let (x, f) = wave(80);
    let z = 3.0 * f + 0.3 * jitters(0..80);
    let (warped, plain) = (usual(Warped::log()).fit(&x, &z.exp())?, GaussianProcess::default().fit(&x, &z)?);
    assert_abs_diff_eq!(warped.log_marginal_likelihood(), plain.log_marginal_likelihood() - z.sum(), epsilon = 1e-5);
    assert_abs_diff_eq!(warped.latent().log_marginal_likelihood(), plain.log_marginal_likelihood(), epsilon = 1e-5);
    let [readings, of_logs] = [&warped, &plain].map(|gp| gp.predict_observations(&grid()).unwrap());
    assert_close(&readings.interval(0.99)?.0.ln(), &of_logs.interval(0.99)?.0, 1e-4);
    assert_close(&readings.mean.ln(), &(&of_logs.mean + 0.5 * &of_logs.variance), 1e-4);
    assert_close(
        &warped.leave_one_out()?.log_density(&z.exp())?,
        &(plain.leave_one_out()?.log_density(&z)? - &z),
        1e-3,
    );
    assert_close(
        &warped.sample_posterior(&[0.3], 5, &mut rng(2))?.ln(),
        &plain.sample_posterior(&[0.3], 5, &mut rng(2))?,
        1e-3,
    );
    let drawn = warped.sample_function(&mut rng(3))?;
    let ends = drawn.eval(&[0.4 - 1e-6, 0.4 + 1e-6])?;
    assert_relative_eq!(drawn.gradient(&[0.4])?[[0, 0]], (ends[1] - ends[0]) / 2e-6, max_relative = 1e-4);
    assert_error_mentions(warped.predict_joint(&x), &["latent()"]);
    assert_error_mentions(warped.predict_component("matern52", &x), &["latent()"]);
    assert_error_mentions(warped.predict_gradient(&x), &["latent()"]);
    Ok(())
}

#[test]
fn box_cox_finds_the_power_in_any_units() -> Result<(), Error> {
    let (x, f) = wave(200);
    let z = 0.8 * f + 0.1 * jitters(0..200);
    for power in [-0.5f64, 0.01, 0.5, 1.0] {
        let y = (1.0 + power * &z).powf(power.recip());
        let [gp, scaled] = [1.0, 1e9].map(|unit| usual(Warped::box_cox()).fit(&x, &(unit * &y)).unwrap());
        assert_abs_diff_eq!(gp.parameter("box_cox.power").unwrap(), power, epsilon = 0.15);
        let (lower, upper) = gp.parameter_interval("box_cox.power", 0.99)?;
        assert!(lower < power && power < upper && upper - lower < 0.6, "{gp}");
        assert_close(&(scaled.predict_mean(&grid())? / 1e9), &gp.predict_mean(&grid())?, 1e-4);
        let (lower, upper) = gp.predict_observations(&[0.8, 50.0])?.interval(0.999)?;
        assert!(lower.iter().all(|end| *end > 0.0) && upper.iter().all(|end| end.is_finite()));
    }
    Ok(())
}

#[test]
fn dispersions_and_a_users_parameters_are_learned() -> Result<(), Error> {
    let x = points(400, 1, 5);
    let truth = |builder: Builder| builder.mean(Mean::constant(3.0)).build().unwrap();
    for (known, prior, name, value) in [
        (
            truth(GaussianProcess::builder(Rbf::new(0.2)).likelihood(NegativeBinomial::new().with_dispersion(0.6))),
            usual(NegativeBinomial::new()),
            "negative_binomial.dispersion",
            0.6,
        ),
        (
            truth(GaussianProcess::builder(Rbf::new(0.2)).likelihood(Waiting(9.0.into()))),
            usual(Waiting(1.0.into())),
            "waiting.shape",
            9.0,
        ),
    ] {
        let gp = prior.fit(&x, &known.sample_observations(&x, 1, &mut rng(6))?.row(0))?;
        let (lower, upper) = gp.parameter_interval(name, 0.99)?;
        assert!(lower < value && value < upper && upper < 2.0 * lower, "{gp}");
    }
    Ok(())
}

#[test]
fn a_users_likelihood_is_fitted_in_any_units() -> Result<(), Error> {
    let (x, f) = wave(100);
    let y = f + 0.1 * jitters(0..100) + 20.0;
    let laplace =
        [Own(|y, f| -(y - f).abs() / 0.1), Own(|y, f| -(y - f).abs() / 1e5), Own(|y, f| -(y - f).abs() / 1e-7)];
    for (likelihood, unit) in laplace.into_iter().zip([1.0, 1e6, 1e-6]) {
        let gp = usual(likelihood).fit(&x, &(unit * &y))?;
        assert!(gp.predict(&grid())?.rmse(&(unit * (20.0 + (6.0 * grid()).sin())))? < 0.06 * unit, "{gp}");
    }
    Ok(())
}

#[test]
fn bad_rows_are_named() -> Result<(), Error> {
    let x = [0.0, 1.0];
    assert_error_mentions(unit(Poisson::new()).condition(&x, &[1.0, 2.5]), &["y[1]", "2.5", "whole"]);
    assert_error_mentions(unit(NegativeBinomial::new()).fit(&x, &[-1.0, 2.0]), &["y[0]", "-1"]);
    assert_error_mentions(unit(Binomial::logit()).fit(&x, &[0.0, 2.0]), &["y[1]", "2", "trials"]);
    assert_error_mentions(unit(Warped::log()).fit(&x, &[1.0, 0.0]), &["y[1]", "positive"]);
    assert_error_mentions(unit(Waiting(2.0.into())).fit(&x, &[1.0, -3.0]), &["y[1]", "-3", "waiting"]);
    let rows = || Observations::new(&x, &[1.0, 1.0]).unwrap();
    assert_error_mentions(rows().with_trials(&[1.0, 1.5]), &["trials[1]", "1.5"]);
    assert_error_mentions(rows().with_exposures(&[0.0, 1.5]), &["exposures[0]"]);
    assert_error_mentions(
        GaussianProcess::default().fit_to(&rows().with_exposures(&[1.0, 2.0])?),
        &["exposures", "Poisson"],
    );
    assert_error_mentions(
        unit(Poisson::new()).condition_on(&rows().with_trials(&[1.0, 2.0])?),
        &["trials", "Binomial"],
    );
    assert_error_mentions(unit(Poisson::new()).condition_with_noise_variances(&x, &x, &x), &["noise"]);
    let noisy = GaussianProcess::builder(Rbf::new(1.0)).likelihood(Poisson::new()).noise_variance(0.1);
    assert_error_mentions(noisy.build(), &["noise_variance", "White"]);
    assert_eq!(unit(Poisson::new()).parameter("noise_variance"), None);
    assert!(!unit(Poisson::new()).to_string().contains("noise"));
    assert_error_mentions(unit(Own(|y, f| -(y - f).powi(2))).predict_observations(&x), &["add up to 1"]);
    assert_error_mentions(unit(Own(|_, f| f * f)).condition(&x, &x), &["settle"]);
    Ok(())
}

#[test]
fn a_classifier_is_calibrated_for_any_labels() -> Result<(), Error> {
    let (x, mut rng) = (points(1300, 2, 8), rng(9));
    let odds =
        Array2::from_shape_fn((1300, 3), |(row, class)| [4.0 * x[[row, 0]], 4.0 * x[[row, 1]], 2.5][class].exp());
    let truth = &odds / &odds.sum_axis(Axis(1)).insert_axis(Axis(1));
    let draw = |p: ndarray::ArrayView1<f64>| {
        let u: f64 = rng.random();
        ["ash", "elm", "oak"][usize::from(u > p[0]) + usize::from(u > p[0] + p[1])]
    };
    let labels: Vec<&str> = truth.rows().into_iter().map(draw).collect();
    let ((seen, unseen), (_, expected)) = (x.view().split_at(Axis(0), 300), truth.view().split_at(Axis(0), 300));
    let classifier = Classifier::default().fit(&seen, &labels[..300])?;
    assert_eq!(classifier.classes(), ["ash", "elm", "oak"]);
    let found = classifier.probabilities(&unseen)?;
    assert_close(&found.sum_axis(Axis(1)), &Array1::ones(1000), 1e-12);
    assert!((&found - &expected).abs().mean().unwrap() < 0.05);
    assert_eq!(classifier.predict(&[[1.0, 0.0], [0.0, 1.0], [0.0, 0.0]])?, ["ash", "elm", "oak"]);
    assert_eq!(classifier.leave_one_out()?.dim(), (300, 3));

    // Classes may arrive later, and sort before the earlier ones.
    let one = Classifier::default().fit(&[0.0, 0.1], &[7, 7])?;
    assert_eq!(one.probabilities(&[5.0])?, array![[1.0]]);
    let three = one.fit(&[1.0, 1.1], &[9, 9])?.fit(&[2.0, 2.1], &[3, 3])?;
    let at_once = Classifier::default().fit(&[0.0, 0.1, 1.0, 1.1, 2.0, 2.1], &[7, 7, 9, 9, 3, 3])?;
    assert_eq!(three.probabilities(&[0.0, 2.0])?, at_once.probabilities(&[0.0, 2.0])?);
    assert_error_mentions(Classifier::<u8>::default().predict(&[0.0]), &["fit"]);
    assert_error_mentions(Classifier::default().fit(&[0.0, 1.0], &[true]), &["labels", "1", "2"]);
    Ok(())
}

#[cfg(feature = "serde")]
#[test]
fn models_classifiers_and_readings_are_saved() -> Result<(), Box<dyn std::error::Error>> {
    let x = scattered(0..40, 2);
    for (prior, rows) in every_likelihood(&GaussianProcess::builder(Matern52::ard_auto()), &x) {
        let gp = prior.fit_to(&rows)?;
        let (loaded, readings) = (
            prior.restore(&postcard::from_bytes(&postcard::to_stdvec(&gp.snapshot())?)?)?,
            gp.predict_observations(&x)?,
        );
        assert_eq!(loaded.to_string(), gp.to_string());
        assert_close(&loaded.predict_observations(&x)?.mean, &readings.mean, 1e-9);
        match serde_json::to_string(&gp) {
            Ok(json) => assert_eq!(serde_json::from_str::<GaussianProcess>(&json)?.observations(), Some(rows)),
            Err(error) => {
                assert!(error.to_string().contains("likelihood waiting"));
                continue;
            }
        }
        assert_eq!(
            postcard::from_bytes::<gaussian_process::Prediction>(&postcard::to_stdvec(&readings)?)?.interval(0.9)?,
            readings.interval(0.9)?
        );
    }
    let labels: Vec<String> = x.column(0).iter().map(|x| format!("{:.0}", 2.0 * x)).collect();
    let classifier = Classifier::default().fit(&x, &labels)?;
    let loaded: Classifier<String> = serde_json::from_str(&serde_json::to_string(&classifier)?)?;
    assert_close(&loaded.probabilities(&x)?, &classifier.probabilities(&x)?, 1e-9);
    Ok(())
}
