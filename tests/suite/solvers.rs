//! One suite for every solver. The approximate ones are given room for all rows, which makes them exact.

use approx::{assert_abs_diff_eq, assert_relative_eq};
use gaussian_process::kernel::*;
use gaussian_process::{Error, GaussianProcess, Kernel, Mean, Result, Solver};
use ndarray::{Array1, Array2, Axis, array, s};

use crate::draws::{assert_exact_on_grid, function_draws};
use crate::support::*;

/// Runs each of the checks below on each solver.
macro_rules! suite {
    ($($name:ident: $subject:expr,)*) => {$(
        mod $name {
            use super::*;
            suite!($subject =>
                equals_the_textbook_formulas gradient_equals_differences slopes_equal_differences
                batches_and_order_change_nothing leaving_out_equals_conditioning_on_the_rest components_add_up
                draws_have_the_joint_moments noise_free_draws_pass_through_the_observations repeated_points
                contradictory_points dense_noise_free_points hidden_floors large_offsets adding_points_one_by_one
                layouts nothing order_ties_and_gaps a_constant_kernel one_value_at_a_repeated_query
                calls_from_rayon_tasks functions_have_the_joint_moments
                draws_on_a_grid_are_exact jitter_is_part_of_the_model a_miss_is_judged_in_the_units_of_the_targets
                zeros_of_either_sign_are_one_point
            );
        }
    )*};
    ($subject:expr => $($check:ident)*) => {$(
        #[test]
        fn $check() -> Result<()> {
            super::$check(&$subject)
        }
    )*};
}

suite! {
    dense: Subject::of(Solver::dense()),
    // Room for the 40 distinct points of the general checks, but not for their 41 rows, which would be solved densely.
    sparse: Subject::of(Solver::sparse(40)),
    state_space: Subject { solver: Solver::state_space(), smooth: 1.0 * Matern52::new(1.0), kernels: crate::series::kernels() },
    vecchia: Subject::of(Solver::vecchia(50)),
    hybrid: Subject::of(Solver::hybrid(8, 50)),
    scalable: Subject::of(Solver::scalable()),
}

struct Subject {
    solver: Solver,
    /// The kernel of the hard cases, with length scale 1 and variance 1.
    smooth: Composite,
    /// Kernels for the general checks, each with its number of columns and a term called `part`.
    kernels: Vec<(Composite, usize)>,
}

impl Subject {
    fn of(solver: Solver) -> Self {
        let product = Matern32::ard([0.4, 0.9]).on_columns([2, 0]) * Periodic::new(1.3, 0.7).on_columns([1]);
        let kernels = vec![
            (Matern52::new(0.3).named("part") + Matern12::new(2.0).with_variance(0.1), 1),
            (product.named("part") + 0.5 * RationalQuadratic::new(0.6, 2.0) + Linear::new().with_offset(0.2), 3),
            (Matern32::ard([0.5, 0.2]).named("part") + Brownian(0.7.into()), 2),
        ];
        Self { solver, smooth: 1.0 * Rbf::new(1.0), kernels }
    }

    fn prior(&self, kernel: impl Kernel, noise: f64) -> Result<GaussianProcess> {
        GaussianProcess::builder(kernel).noise_variance(noise).solver(self.solver.clone()).build()
    }

    fn plain(&self, noise: f64) -> Result<GaussianProcess> {
        self.prior(self.smooth.clone(), noise)
    }

    fn on_each_kernel(&self, check: impl Fn(Case) -> Result<()>) -> Result<()> {
        self.kernels.iter().try_for_each(|(kernel, columns)| {
            let mut x = points(41, *columns, 1);
            let repeated = x.row(3).to_owned();
            x.row_mut(17).assign(&repeated);
            let (y, known) = (targets(&x, 0.3), points(41, 1, 2).column(0).mapv(|u| 0.1 * u));
            let mean = Mean::linear_with(0.3, vec![-0.4; *columns]);
            let builder = GaussianProcess::builder(kernel.clone()).noise_variance(0.02).mean(mean);
            let prior = builder.solver(self.solver.clone()).build()?;
            let gp = prior.condition_with_noise_variances(&x, &y, &known)?;
            check(Case { prior, gp, x, y, known, queries: points(11, *columns, 3) * 1.4 - 0.2 })
        })
    }
}

struct Case {
    prior: GaussianProcess,
    gp: GaussianProcess,
    x: Array2<f64>,
    y: Array1<f64>,
    known: Array1<f64>,
    queries: Array2<f64>,
}

impl Case {
    fn add_rows(&self, to: &GaussianProcess, rows: &[usize]) -> Result<GaussianProcess> {
        let [y, known] = [&self.y, &self.known].map(|values| values.select(Axis(0), rows));
        to.condition_with_noise_variances(&self.x.select(Axis(0), rows), &y, &known)
    }
}

fn trend(x: &Array2<f64>) -> Array1<f64> {
    0.3 - 0.4 * x.sum_axis(Axis(1))
}

fn equals_the_textbook_formulas(subject: &Subject) -> Result<()> {
    subject.on_each_kernel(|Case { gp, x, y, known, queries, .. }| {
        let queries = ndarray::concatenate![Axis(0), queries, x.slice(s![..4, ..])];
        let expected = Textbook::new(&gp.kernel(), &x, &(y - trend(&x)), &(known + 0.02), &queries);
        let (mean, prediction, joint) =
            (expected.mean + trend(&queries), gp.predict(&queries)?, gp.predict_joint(&queries)?);
        assert_abs_diff_eq!(gp.log_marginal_likelihood(), expected.evidence, epsilon = 1e-7);
        for found in [&prediction.mean, joint.mean(), &gp.predict_mean(&queries)?] {
            assert_close(found, &mean, 1e-8);
        }
        assert_close(&prediction.variance, &expected.covariance.diag(), 1e-8);
        assert_close(&gp.predict_observations(&queries)?.variance, &(prediction.variance + 0.02), 0.0);
        assert_close(joint.covariance(), &expected.covariance, 1e-8);
        let single = gp.predict(&queries.slice(s![..1, ..]))?;
        assert_close(&array![single.mean[0], single.variance[0]], &array![mean[0], expected.covariance[[0, 0]]], 1e-8);
        Ok(())
    })
}

fn gradient_equals_differences(subject: &Subject) -> Result<()> {
    subject.on_each_kernel(|case| assert_gradient_equals_differences(&case.gp))
}

pub fn assert_gradient_equals_differences(gp: &GaussianProcess) -> Result<()> {
    let (parameters, gradient) = (gp.parameters(), gp.log_marginal_likelihood_gradient()?);
    assert_eq!(parameters.len(), gradient.len());
    for (index, parameter) in parameters.iter().enumerate() {
        // An offset of 0 has no scale of its own, and a short step would measure only rounding.
        let step = 1e-4 * if parameter.value() == 0.0 { 1.0 } else { parameter.value().abs().max(1e-2) };
        let at = |steps: f64| {
            let mut values: Vec<f64> = parameters.iter().map(|parameter| parameter.value()).collect();
            values[index] += steps * step;
            gp.with_parameters(&values).map(|moved| moved.log_marginal_likelihood())
        };
        let expected = (8.0 * (at(1.0)? - at(-1.0)?) - at(2.0)? + at(-2.0)?) / (12.0 * step);
        let error = (gradient[index] - expected).abs();
        assert!(error <= 1e-5 * expected.abs().max(1.0), "{}: {} is not {expected}", parameter.name(), gradient[index]);
    }
    Ok(())
}

fn slopes_equal_differences(subject: &Subject) -> Result<()> {
    subject.on_each_kernel(|Case { gp, x, queries, .. }| {
        let slopes = gp.predict_gradient(&queries)?;
        for column in 0..queries.ncols() {
            let step = Array1::from_shape_fn(queries.ncols(), |j| if j == column { 1e-6 } else { 0.0 });
            let (above, below) = (gp.predict(&(&queries + &step))?, gp.predict(&(&queries - &step))?);
            assert_close(&slopes.of_mean.column(column), &((above.mean - below.mean) / 2e-6), 1e-5);
            assert_close(&slopes.of_variance.column(column), &((above.variance - below.variance) / 2e-6), 1e-5);
        }
        let single = gp.predict_gradient(&queries.slice(s![2..3, ..]))?;
        assert_close(&single.of_mean.row(0), &slopes.of_mean.row(2), 1e-8);
        assert_close(&single.of_variance.row(0), &slopes.of_variance.row(2), 1e-8);
        let at_observations = gp.predict_gradient(&x)?;
        assert!(at_observations.of_mean.iter().chain(&at_observations.of_variance).all(|slope| slope.is_finite()));
        Ok(())
    })
}

fn batches_and_order_change_nothing(subject: &Subject) -> Result<()> {
    subject.on_each_kernel(|case| {
        let (expected, rows) = (case.gp.predict(&case.queries)?, (0..41).rev().collect::<Vec<_>>());
        for size in [1, 7, 41] {
            let gp = rows.chunks(size).try_fold(case.prior.clone(), |gp, rows| case.add_rows(&gp, rows))?;
            assert_close(&gp.predict(&case.queries)?.mean, &expected.mean, 1e-8);
            assert_close(&gp.predict(&case.queries)?.variance, &expected.variance, 1e-8);
            assert_abs_diff_eq!(gp.log_marginal_likelihood(), case.gp.log_marginal_likelihood(), epsilon = 1e-7);
            assert_close(&gp.log_marginal_likelihood_gradient()?, &case.gp.log_marginal_likelihood_gradient()?, 1e-5);
            assert_close(&gp.leave_one_out()?.mean.slice(s![..;-1]), &case.gp.leave_one_out()?.mean, 1e-7);
        }
        Ok(())
    })
}

fn leaving_out_equals_conditioning_on_the_rest(subject: &Subject) -> Result<()> {
    let pair = subject.plain(1.0)?.condition(&[0.0, 0.0], &[1.0, 3.0])?.leave_one_out()?;
    assert_close(&pair.mean, &array![1.5, 0.5], 1e-9);
    assert_close(&pair.variance, &array![1.5, 1.5], 1e-9);
    subject.on_each_kernel(|case| {
        let left_out = case.gp.leave_one_out()?;
        for row in [0, 17, 40] {
            let rest = case.add_rows(&case.prior, &(0..41).filter(|other| *other != row).collect::<Vec<_>>())?;
            let expected = rest.predict_observations(&[case.x.row(row)])?;
            assert_abs_diff_eq!(left_out.mean[row], expected.mean[0], epsilon = 1e-7);
            assert_abs_diff_eq!(left_out.variance[row], expected.variance[0] + case.known[row], epsilon = 1e-7);
        }
        Ok(())
    })
}

fn components_add_up(subject: &Subject) -> Result<()> {
    let (first, second) = (Matern32::new(0.2), 0.5 * Matern12::new(3.0));
    let (x, queries) = (points(30, 1, 1), points(9, 1, 2));
    let y = targets(&x, 0.3);
    let gp = subject.prior(first.clone().named("first") + second.clone().named("second"), 0.1)?.condition(&x, &y)?;
    let (inverse, _) = invert(plain_covariance(&gp.kernel(), &x, &x) + Array2::<f64>::eye(30) * 0.1);
    for (name, part) in [("first", first.boxed()), ("second", second.boxed())] {
        let (found, cross) = (gp.predict_component(name, &queries)?, plain_covariance(&part, &queries, &x));
        let covariance = plain_covariance(&part, &queries, &queries) - cross.dot(&inverse).dot(&cross.t());
        assert_close(&found.mean, &cross.dot(&inverse.dot(&y)), 1e-8);
        assert_close(&found.variance, &covariance.diag(), 1e-8);
    }
    subject.on_each_kernel(|Case { gp, x, y, queries, .. }| {
        let dense = GaussianProcess::builder(gp.kernel()).noise_variance(0.1).solver(Solver::dense()).build()?;
        let [found, expected] = [subject.prior(gp.kernel(), 0.1)?, dense]
            .map(|prior| prior.condition(&x, &y)?.predict_component("part", &queries));
        assert_close(&found?.variance, &expected?.variance, 1e-8);
        Ok(())
    })
}

fn draws_have_the_joint_moments(subject: &Subject) -> Result<()> {
    subject.on_each_kernel(|Case { gp, queries, .. }| {
        let (joint, draws) = (gp.predict_joint(&queries)?, gp.sample_posterior(&queries, 4000, &mut rng(1))?);
        assert_moments(&draws, joint.mean(), joint.covariance());
        assert_eq!(draws, gp.sample_posterior(&queries, 4000, &mut rng(1))?);
        let prior = plain_covariance(&gp.kernel(), &queries, &queries);
        assert_moments(&gp.sample_prior(&queries, 4000, &mut rng(2))?, &trend(&queries), &prior);
        Ok(())
    })
}

fn functions_have_the_joint_moments(subject: &Subject) -> Result<()> {
    let exact = subject.plain(0.0)?.condition(&[0.3, 0.7], &[0.2, 0.1])?.sample_function(&mut rng(1))?;
    assert_close(&exact.eval(&[0.7, 0.3])?, &array![0.1, 0.2], 1e-6);
    subject.on_each_kernel(|Case { gp, queries, .. }| {
        if gp.parameter("brownian.rate").is_none() {
            let (joint, f) = (gp.predict_joint(&queries)?, gp.sample_function(&mut rng(1))?);
            assert_moments(&function_draws(&gp, &queries, 600)?, joint.mean(), joint.covariance());
            if gp.parameter("white.variance").is_none() {
                let differences = (f.eval(&(&queries + 1e-9))? - f.eval(&(&queries - 1e-9))?) / 2e-9;
                assert_close(&f.gradient(&queries)?.sum_axis(Axis(1)), &differences, 1e-2);
            }
        }
        Ok(())
    })
}

fn draws_on_a_grid_are_exact(subject: &Subject) -> Result<()> {
    let (grid, mut x) = (gaussian_process::grid([(0.0..=1.0, 2000)])?, points(41, 1, 1) * 1.2 - 0.1);
    x[[17, 0]] = x[[3, 0]];
    let prior = subject.prior(Matern12::new(0.2), 0.01)?;
    assert_exact_on_grid(&prior, &grid, &x, 10)?;
    assert_exact_on_grid(&prior.condition(&x, &targets(&x, 0.3))?, &grid, &x, 10)
}

fn noise_free_draws_pass_through_the_observations(subject: &Subject) -> Result<()> {
    let gp = subject.plain(0.0)?.condition(&[0.3, 0.7], &[0.2, 0.1])?;
    let draws = gp.sample_posterior(&Array1::linspace(0.0, 1.0, 101), 20, &mut rng(1))?;
    assert_close(&draws.column(30), &Array1::from_elem(20, 0.2), 1e-6);
    assert_close(&draws.column(70), &Array1::from_elem(20, 0.1), 1e-6);
    Ok(())
}

fn repeated_points(subject: &Subject) -> Result<()> {
    let (prior, queries) = (subject.plain(0.0)?, [0.0, 1.0, 1.5]);
    let (four, one) = (prior.condition(&[1.0; 4], &[2.0; 4])?, prior.condition(&[1.0], &[2.0])?);
    assert_close(&four.predict(&queries)?.mean, &one.predict(&queries)?.mean, 1e-9);
    assert_close(&four.predict(&queries)?.variance, &one.predict(&queries)?.variance, 1e-9);
    Ok(())
}

/// Four equal rows with the jitter j have A = σ²(11ᵀ + jI), and so the evidence −2/σ² − 2 ln σ² and a constant.
fn jitter_is_part_of_the_model(subject: &Subject) -> Result<()> {
    let solver = if subject.solver == Solver::sparse(40) { Solver::sparse(2) } else { subject.solver.clone() };
    let prior = GaussianProcess::builder(Matern32::new(1.0).with_variance(4.0)).solver(solver).build()?;
    let gp = prior.condition(&[1.0; 4], &[2.0; 4])?;
    assert_eq!(gp.jitter(), 1e-12);
    assert_abs_diff_eq!(gp.log_marginal_likelihood_gradient()?[0], 2.0 / 16.0 - 2.0 / 4.0, epsilon = 1e-3);
    // The function's variance there is that of the mean of four rows, σ²j/4.
    let squares = (function_draws(&gp, &array![[1.0]], 300)? - 2.0).pow2();
    assert_relative_eq!(squares.mean().unwrap(), 1e-12, max_relative = 0.3);
    Ok(())
}

/// Two rows at one point are each missed by half their difference, and a thousandth of the range is allowed.
fn a_miss_is_judged_in_the_units_of_the_targets(subject: &Subject) -> Result<()> {
    for (unit, offset) in [(1e-6, 0.0), (1.0, 0.0), (1e6, 0.0), (1.0, 100.0), (1.0, -100.0)] {
        let prior = subject.prior(unit * unit * subject.smooth.clone(), 0.0)?;
        let differing_by = |difference: f64| {
            let y = (array![0.0, 1.0, 1.0 - difference] + offset) * unit;
            prior.condition(&[50.0, 0.0], &y.slice(s![..2]))?.condition(&[0.0], &[y[2]])
        };
        assert!(differing_by(1.8e-3).is_ok());
        assert_eq!(differing_by(2.5e-3).unwrap_err(), Error::CannotReproduce { rows: vec![1, 2] });
    }
    Ok(())
}

fn zeros_of_either_sign_are_one_point(subject: &Subject) -> Result<()> {
    let gp = subject.prior(White::new(1.0), 1.0)?.condition(&[0.0, -0.0], &[1.0, 3.0])?;
    assert_close(&gp.predict_mean(&[0.0, -0.0])?, &array![4.0 / 3.0, 4.0 / 3.0], 1e-12);
    Ok(())
}

fn contradictory_points(subject: &Subject) -> Result<()> {
    let error = subject.plain(0.0)?.condition(&[0.0, 0.0], &[1.0, 3.0]).unwrap_err();
    assert_eq!(error, Error::CannotReproduce { rows: vec![0, 1] });
    assert_error_mentions(
        subject.plain(0.0)?.condition(&[0.0], &[1.0])?.condition(&[0.0], &[3.0]),
        &["noise_variance"],
    );
    let lost_in_rounding = subject.prior(1e12 * subject.smooth.clone(), 1e-3)?.condition(&[0.0, 0.0], &[1e6, 3e6]);
    assert_eq!(lost_in_rounding.unwrap_err(), error);
    let prediction = subject.plain(1.0)?.condition(&[0.0, 0.0], &[1.0, 3.0])?.predict(&[0.0, 100.0])?;
    assert_close(&prediction.mean, &array![4.0 / 3.0, 0.0], 1e-9);
    assert_close(&prediction.variance, &array![1.0 / 3.0, 1.0], 1e-9);
    Ok(())
}

fn dense_noise_free_points(subject: &Subject) -> Result<()> {
    let (x, between) = (Array1::linspace(0.0, 10.0, 200), Array1::linspace(0.5, 9.5, 77));
    assert_close(&subject.plain(0.0)?.condition(&x, &x.sin())?.predict_mean(&between)?, &between.sin(), 1e-6);
    let rough = x.sin() + Array1::from_shape_fn(200, |i| if i % 2 == 0 { 0.1 } else { -0.1 });
    assert!(matches!(subject.plain(0.0)?.condition(&(x * 1e-3), &rough), Err(Error::CannotReproduce { .. })));
    Ok(())
}

fn hidden_floors(subject: &Subject) -> Result<()> {
    let gp = subject.prior(1e-8 * subject.smooth.clone(), 0.0)?.condition(&[0.0], &[1e-4])?;
    assert_relative_eq!(gp.predict(&[0.0])?.mean[0], 1e-4, max_relative = 1e-14);
    assert!((0.0..=1e-23).contains(&gp.predict(&[0.0])?.variance[0]));
    assert_eq!(gp.jitter(), 0.0);
    Ok(())
}

fn large_offsets(subject: &Subject) -> Result<()> {
    let (x, queries) = (Array1::range(0.0, 30.0, 1.0), array![-0.5, 3.25, 40.0]);
    let [near, far] =
        [0.0, 1.7e9].map(|shift| subject.plain(0.01)?.condition(&(&x + shift), &x.sin())?.predict(&(&queries + shift)));
    let (near, far) = (near?, far?);
    assert_close(&far.mean, &near.mean, 1e-12);
    assert_close(&far.variance, &near.variance, 1e-12);
    Ok(())
}

fn adding_points_one_by_one(subject: &Subject) -> Result<()> {
    let (x, queries) = (Array1::from_shape_fn(40, |k| 0.5f64.powi(k as i32 + 1)), Array1::linspace(0.0, 0.5, 21));
    let added = x.iter().try_fold(subject.plain(0.0)?, |gp, &x| gp.condition(&[x], &[x.sin()]))?;
    let at_once = subject.plain(0.0)?.condition(&x, &x.sin())?;
    assert_close(&added.predict(&queries)?.mean, &at_once.predict(&queries)?.mean, 1e-6);
    assert_close(&added.predict(&queries)?.variance, &at_once.predict(&queries)?.variance, 1e-6);
    Ok(())
}

fn layouts(subject: &Subject) -> Result<()> {
    subject.on_each_kernel(|Case { prior, x, y, queries, .. }| {
        let expected = prior.condition(&x, &y)?.predict(&queries)?;
        let column_major = x.t().as_standard_layout().into_owned().reversed_axes();
        let reversed = x.slice(s![..;-1, ..;-1]).as_standard_layout().into_owned();
        let spread = Array2::from_shape_fn((2 * x.nrows(), x.ncols()), |(i, j)| x[[i / 2, j]]);
        let targets = Array2::from_shape_fn((y.len(), 3), |(i, _)| y[i]);
        let rows: Vec<Vec<f64>> = queries.rows().into_iter().map(|row| row.to_vec()).collect();
        for view in [column_major.view(), reversed.slice(s![..;-1, ..;-1]), spread.slice(s![..;2, ..])] {
            assert_eq!(prior.condition(&view, &targets.column(1))?.predict(&rows)?, expected);
        }
        Ok(())
    })
}

fn nothing(subject: &Subject) -> Result<()> {
    let (none, prior): ([f64; 0], _) = ([], subject.plain(1.0)?);
    let unchanged = prior.condition(&none, &none)?;
    assert_close(&unchanged.predict(&[2.0])?.variance, &array![1.0], 1e-15);
    assert_eq!((unchanged.predict_mean(&[2.0])?[0], unchanged.log_marginal_likelihood()), (0.0, 0.0));
    let gp = prior.condition(&[0.0], &[1.0])?;
    assert!(gp.predict(&none)?.mean.is_empty() && gp.predict_joint(&none)?.mean().is_empty());
    assert_eq!(gp.sample_posterior(&none, 3, &mut rng(1))?.dim(), (3, 0));
    assert_eq!(gp.sample_posterior(&[1.0, 2.0], 0, &mut rng(1))?.dim(), (0, 2));
    Ok(())
}

fn order_ties_and_gaps(subject: &Subject) -> Result<()> {
    let gp = subject.prior(Matern32::new(1.0), 1.0)?.condition(&[0.0, 1000.0, 0.0], &[1.0, 4.0, 3.0])?;
    let prediction = gp.predict(&[1000.0, 500.0, 0.0, 1e6, -1e6])?;
    assert_close(&prediction.mean, &array![2.0, 0.0, 4.0 / 3.0, 0.0, 0.0], 1e-9);
    assert_close(&prediction.variance, &array![0.5, 1.0, 1.0 / 3.0, 1.0, 1.0], 1e-9);
    assert_abs_diff_eq!(gp.log_marginal_likelihood(), -9.9860286676, epsilon = 1e-9);
    assert_gradient_equals_differences(&gp)
}

fn a_constant_kernel(subject: &Subject) -> Result<()> {
    let builder = GaussianProcess::builder(Constant::new(1.0)).noise_variance(1.0).mean(Mean::constant(10.0));
    let gp = builder.solver(subject.solver.clone()).build()?.condition(&[0.0, 1.0, 2.0], &[11.0, 12.0, 13.0])?;
    assert_abs_diff_eq!(gp.predict(&[7.0])?.mean[0], 11.5, epsilon = 1e-9);
    assert_abs_diff_eq!(gp.predict(&[7.0])?.variance[0], 0.25, epsilon = 1e-9);
    assert_abs_diff_eq!(gp.log_marginal_likelihood(), -5.9499627802, epsilon = 1e-9);
    Ok(())
}

fn one_value_at_a_repeated_query(subject: &Subject) -> Result<()> {
    let (gp, k) = (subject.plain(1.0)?.condition(&[0.0], &[2.0])?, subject.smooth.eval(&[0.0], &[1.0]));
    let joint = gp.predict_joint(&[1.0, 1.0])?;
    assert_close(joint.mean(), &array![k, k], 1e-9);
    assert_close(joint.covariance(), &Array2::from_elem((2, 2), 1.0 - k * k / 2.0), 1e-9);
    let draws = gp.sample_posterior(&[1.0, 1.0], 5, &mut rng(1))?;
    assert_close(&draws.column(0), &draws.column(1), 1e-12);
    Ok(())
}

fn calls_from_rayon_tasks(subject: &Subject) -> Result<()> {
    use rayon::prelude::*;
    let (x, queries) = (points(300, 1, 1), points(200, 1, 2));
    let run = || subject.plain(0.1)?.condition(&x, &targets(&x, 0.3))?.predict_mean(&queries);
    let (expected, found) = (run()?, (0..4).into_par_iter().map(|_| run()).collect::<Result<Vec<_>>>()?);
    found.iter().for_each(|found| assert_close(found, &expected, 1e-10));
    Ok(())
}
