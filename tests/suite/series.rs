//! The state-space solver: when it is chosen, and series that are long, badly spaced or nearly singular.

use approx::{assert_abs_diff_eq, assert_relative_eq};
use gaussian_process::kernel::*;
use gaussian_process::{GaussianProcess, Kernel, Parameter, Result, Solver};
use ndarray::{Array1, Axis, array, s};

use crate::support::*;

/// Kernels of every family and of every size of state, each with its one column and a term called `part`.
pub fn kernels() -> Vec<(Composite, usize)> {
    let cycles = |count: u8| (1..=count).map(|k| 0.1 * Oscillator::new(1.0 / f64::from(k), 3.0));
    let kernels = [
        Matern12::new(0.7).named("part"),
        Oscillator::new(0.4, 4.0).with_variance(0.6).named("part"),
        Matern52::ard_auto().named("part"),
        Oscillator::new(0.8, 0.5) + Oscillator::new(0.3, 0.1).named("part"),
        White::new(0.2)
            + (Matern12::new(1.5) * (Cosine::new(0.3) + Constant::new(0.4))).named("part")
            + Constant::new(2.0),
        0.5 * (Matern32::new(0.6) * Oscillator::new(0.5, 2.0)).named("part") + Matern32::new(0.2) * White::new(0.1),
        (Matern52::new(0.9) * Matern32::new(0.4)).named("part") + Cosine::new(0.7) + Matern32::new(3.0),
        cycles(7).fold(Matern12::new(0.2).named("part"), |sum, cycle| sum + cycle),
        Periodic::new(3.0, 0.6).named("part") + Matern12::new(2.0),
        (Periodic::new(1.5, 0.4) * Matern32::new(2.0)).named("part") + Matern12::new(0.5) + White::new(0.1),
    ];
    kernels.map(|kernel| (kernel, 1)).into()
}

fn prior(kernel: impl Kernel, noise: f64, solver: Solver) -> Result<GaussianProcess> {
    GaussianProcess::builder(kernel).noise_variance(noise).solver(solver).build()
}

fn uniform(count: usize, seed: u64) -> Array1<f64> {
    points(count, 1, seed).remove_axis(Axis(1))
}

/// Both solvers agree to `tolerance`, for a kernel with a variance near 1.
#[track_caller]
fn assert_equals_dense(
    gp: &GaussianProcess,
    x: &Array1<f64>,
    y: &Array1<f64>,
    at: &Array1<f64>,
    tolerance: f64,
) -> Result<()> {
    let dense = prior(gp.kernel(), gp.noise_variance(), Solver::dense())?.condition(x, y)?;
    assert_eq!((gp.solver(), gp.jitter()), (Solver::state_space(), dense.jitter()));
    let (found, expected) = (gp.predict(at)?, dense.predict(at)?);
    assert_close(&found.mean, &expected.mean, tolerance);
    assert_close(&found.variance, &expected.variance, tolerance);
    assert_close(gp.predict_joint(at)?.covariance(), dense.predict_joint(at)?.covariance(), tolerance);
    assert_relative_eq!(
        gp.log_marginal_likelihood(),
        dense.log_marginal_likelihood(),
        max_relative = 100.0 * tolerance
    );
    Ok(())
}

#[test]
fn the_default_picks_it_for_one_column_and_few_states() -> Result<()> {
    let chosen = |kernel: Composite, rows: usize, columns: usize| {
        let x = points(rows, columns, 1);
        Ok::<_, gaussian_process::Error>(
            prior(kernel, 0.1, Solver::default())?.condition(&x, &targets(&x, 0.1))?.solver(),
        )
    };
    let power = |factors: usize| (0..factors).fold(1.0 * Constant::new(1.0), |product, _| product * Matern52::new(1.0));
    assert_eq!(chosen(power(1), 1, 1)?, Solver::state_space());
    assert_eq!(chosen(power(1), 10, 2)?, Solver::dense());
    assert_eq!(chosen(power(1) + Rbf::new(1.0), 10, 1)?, Solver::dense());
    assert_eq!(chosen(power(2), 10, 1)?, Solver::dense());
    assert_eq!(chosen(power(2), 224, 1)?, Solver::dense());
    assert_eq!(chosen(power(1).on_columns([1]), 10, 2)?, Solver::state_space());
    assert_eq!(chosen(1.0 * Periodic::new(0.3, 0.2), 100, 1)?, Solver::dense());
    assert_eq!(chosen(1.0 * Periodic::new(0.3, 0.2), 800, 1)?, Solver::state_space());
    assert_eq!(chosen(1.0 * Periodic::new(0.03, 0.2), 700, 1)?, Solver::dense());
    assert_eq!(chosen(power(3), 700, 1)?, Solver::state_space());
    assert_eq!(chosen(power(60), 10, 1)?, Solver::dense());

    assert_eq!(prior(power(1), 0.1, Solver::dense())?.condition(&[0.0], &[1.0])?.solver().to_string(), "dense");

    let x = Array1::range(0.0, 300.0, 1.0);
    let grown = x.iter().try_fold(prior(power(2), 0.1, Solver::default())?, |gp, &x| gp.condition(&[x], &[x.sin()]))?;
    assert_eq!(grown.solver(), Solver::state_space());
    Ok(())
}

#[test]
fn asking_for_it_in_vain_names_the_cause() -> Result<()> {
    let ask = |kernel: Composite, columns| {
        prior(kernel, 0.1, Solver::state_space())?.condition(&points(1, columns, 1), &[1.0])
    };
    assert_error_mentions(ask(Matern12::new(1.0) + Rbf::new(1.0), 1), &["rbf", "Matern32", "Oscillator"]);
    assert_error_mentions(ask(1.0 * Matern12::new(1.0), 2), &["2 columns"]);
    let square = Matern52::new(1.0) * Matern52::new(2.0);
    assert_error_mentions(ask(square.clone() * square, 1), &["81 states", "48"]);
    assert_error_mentions(ask(1.0 * Periodic::new(1e-100, 1.0), 1), &["4096 states", "Periodic"]);
    assert_error_mentions(ask(1.0 * Matern12::new(1.0).categorical([0]), 1), &["categorical"]);
    Ok(())
}

#[test]
fn the_largest_states_equal_the_dense_solver() -> Result<()> {
    let (kernel, x) =
        (Matern52::new(1.0) * Matern52::new(2.0) * Matern52::new(0.5) + Matern12::new(1.0), uniform(40, 1));
    let [gp, dense] = [Solver::state_space(), Solver::dense()]
        .map(|solver| prior(kernel.clone(), 0.1, solver)?.condition(&x, &x.sin()));
    let (gp, dense) = (gp?, dense?);
    assert_close(&gp.log_marginal_likelihood_gradient()?, &dense.log_marginal_likelihood_gradient()?, 1e-9);
    assert_equals_dense(&gp, &x, &x.sin(), &uniform(5, 2), 1e-10)
}

#[test]
fn any_spacing_equals_the_dense_solver() -> Result<()> {
    let gaps = [0.0, 1e-12, 0.3, 1e-7, 0.0, 0.05, 1e6, 1.0, 1e-3];
    let mut x: Array1<f64> = (0..120).map(|i| gaps[i % gaps.len()]).collect();
    x.accumulate_axis_inplace(Axis(0), |earlier, time| *time += earlier);
    let x = x.select(Axis(0), &(0..120).map(|i| i * 49 % 120).collect::<Vec<_>>());
    let at = ndarray::concatenate![Axis(0), x.slice(s![..20]), &x.slice(s![20..40]) + 0.01, array![-1e6, 5e5, 2e7]];
    for (kernel, _) in kernels() {
        let [gp, dense] = [Solver::state_space(), Solver::dense()]
            .map(|solver| prior(kernel.clone(), 0.01, solver)?.condition(&x, &x.sin()));
        let (gp, dense) = (gp?, dense?);
        assert_equals_dense(&gp, &x, &x.sin(), &at, 1e-7)?;
        let (found, expected) = (gp.predict_gradient(&at)?, dense.predict_gradient(&at)?);
        assert_close(&found.of_mean, &expected.of_mean, 1e-6);
        assert_close(&found.of_variance, &expected.of_variance, 1e-6);
    }
    Ok(())
}

#[test]
fn little_or_no_noise_equals_the_dense_solver() -> Result<()> {
    let x = ndarray::concatenate![Axis(0), Array1::linspace(0.0, 1.0, 100), Array1::linspace(3.0, 4.0, 50)];
    let at = Array1::linspace(-1.0, 5.0, 61);
    for (scale, noise) in [(0.05, 0.0), (0.3, 1e-10), (3.0, 1e-8)] {
        for kernel in
            [1.0 * Matern52::new(scale), Constant::new(1.0) + Matern32::new(scale), 1.0 * Oscillator::new(scale, 0.2)]
        {
            assert_equals_dense(
                &prior(kernel, noise, Solver::default())?.condition(&x, &x.sin())?,
                &x,
                &x.sin(),
                &at,
                1e-7,
            )?;
        }
    }
    Ok(())
}

#[test]
fn a_length_scale_of_a_million_spacings_matches_sixty_digit_arithmetic() -> Result<()> {
    let x = Array1::from_shape_fn(3000, |i| i as f64 + if i > 1500 { 1e6 } else { 0.0 });
    let gp = prior(Matern52::new(1e6), 1e-10, Solver::default())?.condition(&x, &(&x / 1e6 + 0.3).sin())?;
    let prediction = gp.predict(&[-1e6, 2_003_000.0])?;
    assert_abs_diff_eq!(gp.log_marginal_likelihood(), 31_735.223_841_1, epsilon = 1e-6);
    assert_close(&prediction.mean, &array![-0.153_041_959_3, 0.621_333_228], 1e-8);
    assert_close(&prediction.variance, &array![0.480_769_862_9, 0.480_846_515], 1e-8);
    Ok(())
}

#[test]
fn appended_rows_equal_rows_given_at_once() -> Result<()> {
    let x = Array1::from_shape_fn(300, |i| (i ^ 1) as f64 / 30.0);
    let (mut gp, mut start) = (prior(Matern32::new(1.0) + Cosine::new(2.0), 0.1, Solver::default())?, 0);
    for count in [150, 2, 2, 2, 70, 2, 2, 40, 2, 2, 26] {
        let (new, all) = (x.slice(s![start..start + count]), x.slice(s![..start + count]).to_owned());
        (gp, start) = (gp.condition(&new, &new.sin())?, start + count);
        // Ever earlier queries, so that the smoother resumes where it stopped.
        for at in [array![11.0], array![all[start - 1] - 0.5], uniform(30, 1) * 10.0] {
            assert_equals_dense(&gp, &all, &all.sin(), &at, 1e-10)?;
        }
    }
    let at_once = prior(gp.kernel(), 0.1, Solver::default())?.condition(&x, &x.sin())?;
    assert_close(&gp.leave_one_out()?.mean, &at_once.leave_one_out()?.mean, 1e-12);
    assert_close(&gp.log_marginal_likelihood_gradient()?, &at_once.log_marginal_likelihood_gradient()?, 1e-9);
    Ok(())
}

#[test]
fn a_long_series_has_the_closed_form_of_an_autoregression() -> Result<()> {
    let (x, y, rho) = (Array1::range(0.0, 1e5, 1.0), uniform(100_000, 1), (-0.5f64).exp());
    let gp = GaussianProcess::new(Matern12::new(2.0))?.condition(&x, &y)?;
    let (errors, variance) = (&y.slice(s![1..]) - &y.slice(s![..-1]).mapv(|y| rho * y), 1.0 - rho * rho);
    let misfit = y[0] * y[0] + errors.dot(&errors) / variance;
    let evidence = -0.5 * (misfit + 99_999.0 * variance.ln() + 1e5 * std::f64::consts::TAU.ln());
    assert_relative_eq!(gp.log_marginal_likelihood(), evidence, max_relative = 1e-11);

    let halfway = gp.predict(&(&x.slice(s![..-1;-1]) + 0.5))?;
    assert_close(&halfway.mean, &((&y.slice(s![1..;-1]) + &y.slice(s![..-1;-1])) * rho.sqrt() / (1.0 + rho)), 1e-12);
    assert_close(&halfway.variance, &Array1::from_elem(99_999, (1.0 - rho) / (1.0 + rho)), 1e-12);
    Ok(())
}

/// Some of these kernels forget within a few rows, some within thousands, and some never.
#[test]
fn threads_change_nothing_but_rounding() -> Result<()> {
    let (x, at) = (uniform(12_000, 1) * 300.0, uniform(50, 2) * 300.0);
    let y = x.sin() + uniform(12_000, 3);
    let season = Periodic::new(Parameter::fixed(1.0), Parameter::fixed(0.4)) * Matern12::new(1.0);
    for kernel in kernels().into_iter().take(8).map(|(kernel, _)| kernel).chain([1.0 * Matern32::new(60.0), season]) {
        let results = || -> Result<Array1<f64>> {
            let gp = prior(kernel.clone(), 0.1, Solver::default())?.condition(&x, &y)?;
            let (left_out, gradient) = (gp.leave_one_out()?, gp.log_marginal_likelihood_gradient()? / 12_000.0);
            let first_trial = gp.refit_with(|_| std::ops::ControlFlow::Break(()))?;
            let sums = array![gp.log_marginal_likelihood() / 12_000.0, first_trial.parameter("mean.constant").unwrap()];
            Ok(ndarray::concatenate![Axis(0), gp.predict(&at)?.mean, left_out.mean, left_out.variance, gradient, sums])
        };
        assert_close(&on_threads(3, results)?, &on_threads(1, results)?, 1e-11);
    }
    for unit in [1e-30, 1e30] {
        let prior = prior(unit * unit * Matern32::new(20.0), 0.1 * unit * unit, Solver::default())?;
        let means = || Ok(prior.condition(&x, &(&y * unit))?.leave_one_out()?.mean / unit);
        assert_close(&on_threads(3, means)?, &on_threads(1, means)?, 1e-11);
    }
    Ok(())
}

fn on_threads(count: usize, work: impl Fn() -> Result<Array1<f64>> + Send) -> Result<Array1<f64>> {
    rayon::ThreadPoolBuilder::new().num_threads(count).build().unwrap().install(work)
}

#[test]
fn draws_at_many_queries_have_the_joint_moments() -> Result<()> {
    let (x, at) = (array![0.9, 0.2, 0.5, 0.5], ndarray::concatenate![Axis(0), uniform(33, 2), array![0.5, 0.2, 0.2]]);
    for (kernel, _) in kernels().into_iter().take(6).chain(kernels().pop()) {
        let gp = prior(kernel, 0.05, Solver::state_space())?.condition(&x, &x.cos())?;
        let (joint, draws) = (gp.predict_joint(&at)?, gp.sample_posterior(&at, 3000, &mut rng(1))?);
        assert_moments(&draws, joint.mean(), joint.covariance());
        assert_close(&draws.column(34), &draws.column(35), 1e-12);
    }
    Ok(())
}

#[test]
fn a_draw_is_as_smooth_as_its_kernel_at_a_millionth_of_the_length_scale() -> Result<()> {
    let (count, step) = (100_000, 1e-6);
    let draw = GaussianProcess::new(Matern32::new(1.0))?.sample_prior(
        &(Array1::range(0.0, count.into(), 1.0) * step),
        1,
        &mut rng(1),
    )?;
    // The slope is Brownian at this scale, with the rate 4·3^(3/2).
    let variance = draw.row(0).diff(2, Axis(0)).pow2().sum() / f64::from(count);
    assert_abs_diff_eq!(variance / (2.0 / 3.0 * 4.0 * 27f64.sqrt() * step.powi(3)), 1.0, epsilon = 0.03);
    Ok(())
}

#[test]
fn a_prediction_on_many_threads_equals_that_on_one() -> Result<()> {
    let (x, shuffled) = (points(60_000, 1, 1) * 3e3, points(70_001, 1, 2) * 3e3);
    let prior = GaussianProcess::builder(Matern32::new(0.5) + Matern12::new(5.0)).noise_variance(0.1).build()?;
    for queries in [shuffled, Array1::linspace(-1.0, 3001.0, 70_001).insert_axis(ndarray::Axis(1))] {
        let [one, many] = [1, 32].map(|threads| {
            rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap().install(|| {
                let gp = prior.condition(&x, &targets(&x, 0.3))?;
                Ok::<_, gaussian_process::Error>((gp.predict(&queries)?, gp.predict_gradient(&queries)?))
            })
        });
        let (one, many) = (one?, many?);
        assert_close(&many.0.mean, &one.0.mean, 1e-10);
        assert_close(&many.0.variance, &one.0.variance, 1e-10);
        assert_close(&many.1.of_mean, &one.1.of_mean, 1e-9);
    }
    Ok(())
}

#[test]
fn means_of_many_terms_equal_the_dense_ones() -> Result<()> {
    let kernel =
        Oscillator::new(2.0, 3.0) + Matern52::new(0.4) + Matern32::new(9.0) * Cosine::new(1.5) + White::new(0.1);
    let (x, queries) = ((points(700, 1, 1) * 300.0).round() / 10.0, (points(900, 1, 2) * 800.0).round() / 20.0 - 5.0);
    let [found, expected] = [Solver::state_space(), Solver::dense()].map(|solver| {
        let prior = GaussianProcess::builder(kernel.clone()).noise_variance(0.01).solver(solver).build()?;
        prior.condition(&x, &targets(&x, 0.3))?.predict_mean(&queries)
    });
    assert_close(&found?, &expected?, 1e-9);
    Ok(())
}
