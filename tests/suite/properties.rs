//! Seeded properties over random kernel trees, solvers, units and orders. `PROPTEST_CASES` runs more of them.

use gaussian_process::kernel::*;
use gaussian_process::{GaussianProcess, Kernel, Mean, Result, Solver};
use ndarray::{Array1, Array2, Axis};
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;
use rand::seq::SliceRandom;

use crate::solvers::assert_gradient_equals_differences;
use crate::support::*;

const COLUMNS: usize = 3;
const MOST_ROWS: usize = 24;

/// Each is exact, because the approximate ones have room for every row.
fn solvers() -> impl Strategy<Value = Solver> {
    select(vec![Solver::default(), Solver::dense(), Solver::sparse(64), Solver::vecchia(64)])
}

/// Sums and products of every family, from these numbers. A kernel sees all columns or only the first.
fn kernels(numbers: BoxedStrategy<f64>) -> impl Strategy<Value = Composite> {
    let leaves = (0..14, any::<bool>(), [numbers.clone(), numbers.clone(), numbers]).prop_map(
        |(family, is_narrow, [a, b, variance])| {
            let kernel = match family {
                0 => Rbf::new(a).boxed(),
                1 => Matern12::new(a).boxed(),
                2 => Matern32::new(a).boxed(),
                3 => Matern52::new(a).boxed(),
                4 => Matern52::ard_auto().boxed(),
                5 => Cosine::new(a).boxed(),
                6 => Oscillator::new(a, b).on_columns([0]).boxed(),
                7 => Constant::new(a).boxed(),
                8 => White::new(a).boxed(),
                9 => RationalQuadratic::new(a, b).boxed(),
                10 => Periodic::new(a, b).boxed(),
                11 => Linear::new().with_bias_variance(a).with_offset(b).boxed(),
                12 => Polynomial::new(2).with_bias(a).boxed(),
                _ => Brownian(a.into()).boxed(),
            };
            variance * if is_narrow { kernel.on_columns([0]).boxed() } else { kernel }
        },
    );
    leaves.prop_recursive(2, 4, 2, |inner| {
        (inner.clone(), inner, any::<bool>()).prop_map(|(a, b, is_sum)| if is_sum { a + b } else { a * b })
    })
}

fn ordinary() -> BoxedStrategy<f64> {
    (0.3..2.0).boxed()
}

fn any_magnitude() -> BoxedStrategy<f64> {
    let power = |exponent: f64| 10f64.powf(exponent);
    let special = select(vec![0.0, -1.0, f64::NAN, f64::INFINITY, f64::MIN_POSITIVE, f64::MAX, 1e100, 1e-120]);
    prop_oneof![20 => ordinary(), 20 => (-12.0..12.0).prop_map(power), 8 => (-110.0..110.0).prop_map(power), 1 => special].boxed()
}

/// Points in the unit cube, often with ties, and their targets.
fn tables() -> impl Strategy<Value = (Array2<f64>, Array1<f64>)> {
    (1..=MOST_ROWS, select(vec![1, COLUMNS]), any::<u64>(), select(vec![4.0, 1e9])).prop_map(
        |(rows, columns, seed, levels)| {
            let x = (points(rows, columns, seed) * levels).round() / levels;
            let y = targets(&x, 0.3);
            (x, y)
        },
    )
}

fn prior(kernel: &Composite, noise: f64, solver: Solver) -> Result<GaussianProcess> {
    GaussianProcess::builder(kernel.clone()).noise_variance(noise).mean(Mean::constant(0.5)).solver(solver).build()
}

fn assert_finite<'a>(call: &str, values: impl IntoIterator<Item = &'a f64>) {
    assert!(values.into_iter().all(|value| value.is_finite()), "{call} is not finite");
}

/// Every call either fails with an error, or gives finite numbers.
fn exercise(gp: &GaussianProcess, queries: &Array2<f64>) {
    assert_finite("the evidence", [&gp.log_marginal_likelihood()]);
    let without_data = GaussianProcess::new(gp.kernel()).and_then(|prior| prior.predict(queries));
    if let (Ok(posterior), Ok(prior)) = (gp.predict(queries), without_data) {
        assert_finite("the mean", &posterior.mean);
        for (variance, prior) in posterior.variance.iter().zip(prior.variance) {
            // The uncertainty of a fit's parameters comes on top.
            let most = if gp.fit_report().is_some() { f64::MAX } else { prior * (1.0 + 1e-12) };
            assert!((0.0..=most).contains(variance), "the variance {variance} is outside 0 to {most}");
            assert_finite("an interval", &posterior.quantile(0.01).unwrap_or_default());
        }
    }
    assert_finite("the gradient", gp.log_marginal_likelihood_gradient().iter().flatten());
    assert_finite("leaving out", gp.leave_one_out().iter().flat_map(|p| p.mean.iter().chain(&p.variance)));
    assert_finite("the joint", gp.predict_joint(queries).iter().flat_map(|normal| normal.covariance()));
    assert_finite("a slope", gp.predict_gradient(queries).iter().flat_map(|s| s.of_mean.iter().chain(&s.of_variance)));
    assert_finite("a draw", gp.sample_posterior(queries, 2, &mut rng(1)).iter().flatten());
    assert_finite("a function", gp.sample_function(&mut rng(1)).and_then(|f| f.eval(queries)).iter().flatten());
    assert!(!gp.to_string().contains("NaN"));
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn no_input_gives_a_panic_or_a_nan(
        kernel in kernels(any_magnitude()),
        solver in solvers(),
        (x, y) in tables(),
        [x_unit, y_unit] in [any_magnitude(), any_magnitude()],
        noise in prop_oneof![Just(0.0), any_magnitude()],
    ) {
        let (queries, x, y) = (points(5, x.ncols(), 1) * 2.0 * x_unit, x * x_unit, y * y_unit);
        let Ok(prior) = prior(&kernel, noise, solver) else { return Ok(()) };
        let few_evaluations = |progress: gaussian_process::Progress| {
            if progress.evaluations < 60 { std::ops::ControlFlow::Continue(()) } else { std::ops::ControlFlow::Break(()) }
        };
        for gp in [prior.condition(&x, &y), prior.fit_with(&x, &y, few_evaluations), Ok(prior)].into_iter().flatten() {
            exercise(&gp, &queries);
        }
    }

    #[test]
    fn solvers_orders_and_batches_agree_with_the_textbook(
        kernel in kernels(ordinary()),
        solver in solvers(),
        (x, y) in tables(),
        seed in any::<u64>(),
        batch in 1..=MOST_ROWS,
    ) {
        let (queries, mut rows) = (points(5, x.ncols(), 1) * 1.5, (0..y.len()).collect::<Vec<_>>());
        rows.shuffle(&mut rng(seed));
        let add = |gp: GaussianProcess, rows: &[usize]| gp.condition(&x.select(Axis(0), rows), &y.select(Axis(0), rows));
        let gp = rows.chunks(batch).try_fold(prior(&kernel, 0.05, solver)?, add)?;
        let expected = Textbook::new(&kernel, &x, &(&y - 0.5), &Array1::from_elem(y.len(), 0.05), &queries);
        let scale = kernel.covariance(&queries)?.diag().fold(1.0, |largest: f64, variance| largest.max(*variance));
        assert_close(&gp.predict(&queries)?.mean, &(expected.mean + 0.5), 1e-7 * scale.sqrt());
        assert_close(gp.predict_joint(&queries)?.covariance(), &expected.covariance, 1e-7 * scale);
        prop_assert!((gp.log_marginal_likelihood() - expected.evidence).abs() < 1e-7 * scale);
    }

    #[test]
    fn gradients_equal_differences(kernel in kernels(ordinary()), solver in solvers(), (x, y) in tables()) {
        assert_gradient_equals_differences(&prior(&kernel, 0.05, solver)?.condition(&x, &y)?)?;
    }

    #[test]
    fn fitting_never_loses_to_its_start(kernel in kernels(ordinary()), rows in 1..=MOST_ROWS, columns in 1..=2usize) {
        let (start, x) = (prior(&kernel, 0.05, Solver::default())?, points(rows, columns, 1));
        let [before, after] = [start.condition(&x, &targets(&x, 0.3))?, start.fit(&x, &targets(&x, 0.3))?];
        prop_assert!(after.log_marginal_likelihood() >= before.log_marginal_likelihood() - 1e-6, "{before}\n{after}");
    }

    #[test]
    fn approximate_fits_come_to_an_end(
        kernel in kernels(ordinary()),
        solver in select(vec![Solver::sparse(2), Solver::sparse(9), Solver::vecchia(1), Solver::vecchia(4)]),
        (x, y) in tables(),
        has_noise in any::<bool>(),
    ) {
        let y = if has_noise { y } else { x.sum_axis(Axis(1)).sin() };
        let gp = prior(&kernel, 0.0, solver)?.fit(&x, &y)?.refit()?;
        exercise(&gp, &points(5, x.ncols(), 1));
    }

    #[test]
    fn the_default_fit_succeeds_in_any_units((x, y) in tables(), [x_power, y_power] in [-80..80, -80..80]) {
        let (x, y) = (x * 10f64.powi(x_power), y * 10f64.powi(y_power));
        let gp = GaussianProcess::default().fit(&x, &y)?;
        let spread = y.fold(0.0, |largest: f64, y| largest.max(y.abs()));
        assert_close(&gp.predict(&x)?.mean, &y, 2.0 * spread);
    }
}
