//! What the model does above the solvers: the worked example, means, intervals, and bad input.

use approx::{assert_abs_diff_eq, assert_relative_eq};
use gaussian_process::kernel::*;
use gaussian_process::{Error, GaussianProcess, Kernel, Mean, Parameter, Prediction, Prior, Result, Solver};
use ndarray::{Array1, Array2, array};

use crate::support::*;

fn worked_example(noise: f64) -> Result<GaussianProcess> {
    let prior = GaussianProcess::builder(Rbf::new(4.0).with_variance(0.25)).noise_variance(noise).build()?;
    prior.condition(&[0.3, 0.7], &[0.2, 0.1])
}

/// The values come from 60-digit arithmetic.
#[test]
fn the_worked_example_has_its_values() -> Result<()> {
    let cases = [
        (
            0.0,
            [0.2732043451638, 0.1501871479013, 0.02483824037329],
            [2.131029091173e-5, 7.812479655e-7],
            -0.1966163620576,
        ),
        (
            0.01,
            [0.1598596422707, 0.1472350844729, 0.1323246482714],
            [0.008278654416018, 0.004914740671963],
            0.4773417526831,
        ),
    ];
    for (noise, means, [outer, middle], evidence) in cases {
        let gp = worked_example(noise)?;
        let prediction = gp.predict(&[0.0, 0.5, 1.0])?;
        assert_close(&prediction.mean, &Array1::from_iter(means), 1e-13);
        assert_close(&prediction.variance, &array![outer, middle, outer], 1e-15);
        assert_abs_diff_eq!(gp.log_marginal_likelihood(), evidence, epsilon = 1e-12);
        assert_eq!(gp.jitter(), 0.0);
    }
    Ok(())
}

#[test]
fn draws_on_a_fine_grid_are_smooth_and_have_the_tiny_variances() -> Result<()> {
    let draws = worked_example(0.0)?.sample_posterior(&Array1::linspace(0.0, 1.0, 101), 4000, &mut rng(1))?;
    assert_relative_eq!(draws.column(50).var(1.0), 7.812479655e-7, max_relative = 0.1);
    assert_relative_eq!(draws.column(0).var(1.0), 2.131029091173e-5, max_relative = 0.1);
    assert!(draws.diff(4, ndarray::Axis(1)).iter().all(|wiggle| wiggle.abs() < 1e-8));
    Ok(())
}

#[test]
fn noisy_data_without_noise_are_refused() -> Result<()> {
    let x = Array1::linspace(0.0, 10.0, 200);
    let y = x.sin() + Array1::from_shape_fn(200, |i| if i % 2 == 0 { 0.1 } else { -0.1 });
    assert_error_mentions(
        GaussianProcess::new(Rbf::new(1.0))?.condition(&x, &y),
        &["noise_variance", "length scale", "fit"],
    );
    Ok(())
}

#[test]
fn variances_stay_between_zero_and_the_prior() -> Result<()> {
    let line = Linear::new().with_bias_variance(1.0);
    let (prior, x, queries) =
        (GaussianProcess::new(line.clone() * line)?, Array1::linspace(-2.0, 3.0, 10), Array1::linspace(-9.0, 9.0, 50));
    let gp = prior.condition(&x, &x.pow2())?;
    let (prediction, ceiling) = (gp.predict(&queries)?, prior.predict(&queries)?.variance);
    assert!(prediction.variance.iter().zip(ceiling).all(|(variance, ceiling)| (0.0..=ceiling).contains(variance)));
    assert_close(&prediction.variance, &gp.predict_joint(&queries)?.covariance().diag(), 1e-12);
    assert_close(&prediction.mean, &queries.pow2(), 1e-7);
    Ok(())
}

#[test]
fn a_point_without_variance_is_an_observation_like_any_other() -> Result<()> {
    let prior = GaussianProcess::new(Linear::new())?;
    assert_abs_diff_eq!(prior.condition(&[0.0, 1.0], &[0.0, 2.0])?.predict_mean(&[3.0])?[0], 6.0, epsilon = 1e-9);
    assert_eq!(prior.condition(&[0.0, 1.0], &[1.0, 2.0]).unwrap_err(), Error::CannotReproduce { rows: vec![0] });
    Ok(())
}

#[test]
fn a_users_mean_is_subtracted_and_differentiated() -> Result<()> {
    let prior = GaussianProcess::builder(Rbf::new(1.0)).mean(Mean::function(|x| x[0].ln())).build()?;
    let gp = prior.condition(&[1.0], &[2.0])?;
    assert_relative_eq!(gp.predict_mean(&[2.0])?[0], 2f64.ln() + 2.0 * (-0.5f64).exp());
    assert_relative_eq!(gp.predict_gradient(&[2.0])?.of_mean[[0, 0]], 0.5 - 2.0 * (-0.5f64).exp(), epsilon = 1e-9);
    assert_error_mentions(gp.predict(&[1.0, -1.0]), &["mean at x[1] is NaN"]);
    Ok(())
}

/// The quantiles come from 50-digit arithmetic.
#[test]
fn intervals_and_scores_follow_the_normal_distribution() -> Result<()> {
    let unit = Prediction::new(array![0.0], array![1.0])?;
    for (level, z) in [
        (1e-9, 1.2533141373155003e-9),
        (0.5, 0.6744897501960817),
        (0.99, 2.5758293035489004),
        (1.0 - 0.5f64.powi(40), 7.143552034352189),
    ] {
        assert_relative_eq!(unit.interval(level)?.1[0], z, epsilon = 0.0, max_relative = 1e-14);
    }
    assert_relative_eq!(unit.log_predictive_density(&[2.0])?, -2.918938533204673);
    let wide = Prediction::new(array![1.0, 1.0, 1.0, 1.0], array![9.0, 9.0, 9.0, 9.0])?;
    assert_relative_eq!(wide.interval(0.5)?.0[0], 1.0 - 3.0 * 0.6744897501960817, max_relative = 1e-14);
    assert_relative_eq!(wide.log_predictive_density(&[10.0; 4])?, -5.418938533204673 - 3f64.ln(), max_relative = 1e-15);
    assert_eq!(wide.coverage(&[3.02, 3.03, -1.02, 1.0], 0.5)?, 0.75);
    assert!(unit.interval(0.0).is_err() && unit.interval(1.0).is_err());
    let mut uneven = wide;
    uneven.variance = array![1.0];
    assert_error_mentions(uneven.interval(0.5), &["variance is 1", "must be 4"]);
    assert_error_mentions(unit.interval(95.0), &["level is 95", "0.95"]);
    assert_error_mentions(unit.rmse(&[1.0, 2.0]), &["is 2", "must be 1"]);
    Ok(())
}

#[test]
fn priors_have_their_densities() {
    assert_relative_eq!(Prior::normal(1.0, 2.0).log_density(5.0), -2.918938533204673 - 2f64.ln());
    assert_relative_eq!(Prior::log_normal(3.0, 1.0).log_density(3.0), -0.918938533204673 - 3f64.ln(), epsilon = 1e-15);
    assert_relative_eq!(Prior::gamma(3.0, 2.0).log_density(1.5), 9f64.ln() - 3.0, epsilon = 1e-15);
    assert_eq!(Prior::gamma(3.0, 2.0).log_density(-1.0), f64::NEG_INFINITY);
}

#[test]
fn the_priors_of_free_parameters_add_up() -> Result<()> {
    let [free, fixed] =
        [Parameter::new(5.0), Parameter::fixed(5.0)].map(|five| five.with_prior(Prior::normal(1.0, 2.0)));
    let gp = GaussianProcess::builder(Rbf::new(free).with_variance(fixed)).noise_variance(free).build()?;
    assert_relative_eq!(gp.log_prior(), 2.0 * (-2.918938533204673 - 2f64.ln()));
    Ok(())
}

#[test]
fn each_mean_has_its_own_parameters() -> Result<()> {
    let names = |mean: Mean| -> Result<Vec<String>> {
        let gp = GaussianProcess::builder(White::new(1.0)).mean(mean).build()?.condition(&[[0.0, 1.0]], &[1.0])?;
        Ok(gp.parameters()[2..].iter().map(|parameter| parameter.name().into()).collect())
    };
    assert!(names(Mean::zero())?.is_empty());
    assert_eq!(names(Mean::linear())?, ["mean.constant", "mean.slope[0]", "mean.slope[1]"]);
    Ok(())
}

#[test]
fn the_slope_of_a_users_mean_suits_any_units() -> Result<()> {
    for (origin, unit) in [(0.0, 1e-9), (1.7e9, 3600.0), (0.0, 1e12)] {
        let mean = Mean::function(move |x| ((x[0] - origin) / unit).sin());
        let gp = GaussianProcess::builder(White::new(1.0)).mean(mean).build()?;
        let slopes = gp.predict_gradient(&[origin, origin + unit])?.of_mean * unit;
        assert_close(&slopes, &array![[1.0], [1f64.cos()]], 1e-8);
        if origin == 0.0 {
            assert_close(&(gp.predict_gradient(&[unit])?.of_mean * unit), &array![[1f64.cos()]], 1e-8);
        }
    }
    Ok(())
}

#[test]
fn a_process_prints_as_a_table() -> Result<()> {
    let kernel = (Constant::new(2.5e9) + Rbf::new(1234.56789).on_columns([0])) * Constant::new(Parameter::fixed(1.0));
    let gp = GaussianProcess::new(kernel)?.condition(&[1.0, 1.0], &[0.0, 0.0])?;
    let evidence = format!("log marginal likelihood {:.3}", gp.log_marginal_likelihood());
    let expected = [
        "kernel (constant + rbf[0]) × constant_2",
        "solver dense",
        "observations 2",
        &evidence,
        "jitter 1e-12",
        "constant.variance 2.5e9",
        "rbf.variance 1",
        "rbf.length_scale 1234.57",
        "constant_2.variance 1 (fixed)",
        "noise_variance 0",
        "mean.constant 0",
    ];
    let words = |line: &str| line.split_whitespace().collect::<Vec<_>>().join(" ");
    assert_eq!(gp.to_string().lines().map(words).collect::<Vec<_>>(), expected);
    let fitted = GaussianProcess::default().fit(&[0.0], &[1.0])?.to_string();
    assert!(fitted.contains("had nothing to learn after 0 evaluations") && !fitted.contains("jitter"), "{fitted}");
    Ok(())
}

#[test]
fn a_users_kernel_that_fails_only_at_a_query_is_blamed() -> Result<()> {
    /// Valid on whole numbers, and twice as correlated as is possible with anything else.
    #[derive(Clone, Debug)]
    struct Overeager;
    impl Kernel for Overeager {
        fn eval(&self, a: &[f64], b: &[f64]) -> f64 {
            1e-4 * if a == b { 1.0 } else { 2.0 * f64::from(a[0].fract() != b[0].fract()) }
        }
    }
    let gp = GaussianProcess::new(Overeager)?.condition(&[0.0], &[0.01])?;
    assert_error_mentions(gp.predict(&[0.5]), &["not positive semi-definite", "variance -0.000"]);
    Ok(())
}

#[test]
fn bad_input_is_named() -> Result<()> {
    let gp = GaussianProcess::new(Rbf::new(1.0))?.condition(&[[0.0, 0.0]], &[1.0])?;
    assert_error_mentions(gp.predict(&[0.3, 0.7]), &["columns of x is 1", "must be 2"]);
    assert_error_mentions(gp.predict(&vec![vec![0.0, 0.0], vec![0.0]]), &["row 1 is 1", "must be 2"]);
    assert_error_mentions(gp.condition(&points(10, 2, 1), &[0.0; 9]), &["y is 9", "must be 10"]);
    assert_error_mentions(gp.condition(&[[0.0, 1.0], [1.0, f64::INFINITY]], &[0.0; 2]), &["x[1, 1] is inf"]);
    assert_error_mentions(gp.fit(&[[0.0, 1.0]], &[f64::NAN]), &["y[0] is NaN"]);
    assert_error_mentions(
        gp.condition_with_noise_variances(&[[0.0, 1.0]], &[0.0], &[-1.0]),
        &["noise_variances[0] is -1"],
    );
    assert_error_mentions(gp.with_parameters(&[1.0]), &["is 1", "must be 4"]);
    assert_error_mentions(GaussianProcess::default().predict(&Array2::zeros((3, 0))), &["columns of x is 0"]);
    assert_error_mentions(
        GaussianProcess::new(Rbf::ard([1.0; 3]))?.predict(&[[0.0; 2]]),
        &["length_scale is 3", "must be 2"],
    );
    assert_error_mentions(GaussianProcess::new(Rbf::ard([1.0, 0.0])), &["rbf.length_scale[1] is 0"]);
    assert_error_mentions(GaussianProcess::new(-2.0 * Rbf::new(1.0)), &["factor.variance is -2"]);
    assert_error_mentions(
        GaussianProcess::new(Rbf::new(Parameter::new(5.0).with_bounds(1.0, 2.0))),
        &["is 5", "bounds"],
    );
    assert_error_mentions(
        GaussianProcess::new(Rbf::new(Parameter::new(5.0).with_prior(Prior::gamma(-1.0, 1.0)))),
        &["prior"],
    );
    assert_error_mentions(
        GaussianProcess::builder(Rbf::new(1.0)).noise_variance(-1.0).build(),
        &["noise_variance is -1"],
    );
    assert_error_mentions(GaussianProcess::new(Polynomial::new(400))?.predict(&[10.0]), &["range of f64"]);
    assert_eq!(gp.predict_mean(&[[0.0, 0.0]])?[0], 1.0);
    Ok(())
}

#[test]
fn work_past_the_memory_limit_is_refused() -> Result<()> {
    let (x, y) = (points(1_000_000, 2, 1), Array1::zeros(1_000_000));
    let prior = GaussianProcess::builder(Rbf::new(1.0)).noise_variance(1.0).solver(Solver::dense()).build()?;
    assert_error_mentions(prior.condition(&x, &y), &["8000000000000 bytes", "17179869184", "Solver::scalable()"]);
    assert_error_mentions(prior.condition(&x.column(0), &y), &["linear time", "Matern32"]);
    assert_error_mentions(prior.condition(&points(50_000, 4, 1), &Array1::zeros(50_000)), &["Solver::scalable()"]);
    assert_error_mentions(prior.fit(&x, &x.column(0)), &["8000000000000 bytes"]);
    assert_error_mentions(prior.predict_joint(&x), &["8000000000000 bytes", "17179869184"]);
    assert_error_mentions(prior.sample_prior(&[0.0, 1.0], usize::MAX, &mut rng(1)), &["draws", "bytes"]);
    Ok(())
}

#[test]
fn a_process_is_a_plain_value() {
    fn assert_plain<T: Clone + std::fmt::Debug + Send + Sync + 'static>() {}
    assert_plain::<(GaussianProcess, Error, Solver, Mean, gaussian_process::MultivariateNormal)>();
}
