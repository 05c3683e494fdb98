//! The sparse solver with fewer inducing points than rows, against Titsias's formulas on whole matrices.

use approx::{assert_abs_diff_eq, assert_relative_eq};
use gaussian_process::kernel::*;
use gaussian_process::{Error, GaussianProcess, Kernel, Mean, Parameter, Result, Solver};
use ndarray::{Array1, Array2, Axis, array, concatenate, s};

use crate::solvers::assert_gradient_equals_differences;
use crate::support::*;

fn prior(kernel: impl Kernel, noise: f64, solver: Solver) -> Result<GaussianProcess> {
    GaussianProcess::builder(kernel).noise_variance(noise).solver(solver).build()
}

/// A model whose rows fill one block and part of another.
struct Case {
    prior: GaussianProcess,
    gp: GaussianProcess,
    x: Array2<f64>,
    y: Array1<f64>,
    known: Array1<f64>,
}

fn on_each_case(check: impl Fn(Case) -> Result<()>) -> Result<()> {
    let kernels = [
        Matern32::ard([0.4, 0.7]) + White::new(0.01),
        Matern12::new(0.8) * Periodic::new(1.3, 0.7).on_columns([1]) + Linear::new().with_offset(0.2),
        Matern52::new(0.3) + Brownian(0.7.into()),
    ];
    let (x, known) = (points(141, 2, 1), points(141, 1, 2).column(0).mapv(|u| 0.1 * u));
    let y = targets(&x, 0.3);
    for (kernel, solver) in
        kernels.into_iter().zip([Solver::sparse(35), Solver::sparse(1), Solver::sparse_at(&points(9, 2, 3))?])
    {
        let prior = prior(kernel, 0.02, solver)?;
        let gp = prior.condition_with_noise_variances(&x, &y, &known)?;
        check(Case { prior, gp, x: x.clone(), y: y.clone(), known: known.clone() })?;
    }
    Ok(())
}

#[test]
fn equals_the_formulas_on_whole_matrices() -> Result<()> {
    on_each_case(|Case { gp, x, y, known, .. }| {
        let (kernel, z, noise) = (gp.kernel(), gp.inducing_points().unwrap(), known + 0.02);
        let (k, queries) = (|a, b| plain_covariance(&kernel, a, b), points(11, 2, 4) * 1.4 - 0.2);
        let through_z = |a, b| k(a, &z).dot(&invert(k(&z, &z)).0).dot(&k(&z, b));
        let lost = ((k(&x, &x) - through_z(&x, &x)).diag().to_owned() / &noise).sum();
        let (inverse, log_determinant) = invert(through_z(&x, &x) + Array2::from_diag(&noise));
        let (widened, _) = invert(through_z(&x, &x) + Array2::from_diag(&noise) * (1.0 + lost));
        let constant = log_determinant + 141.0 * std::f64::consts::TAU.ln();
        let lower = -0.5 * (constant + y.dot(&inverse.dot(&y)) + lost);
        let upper = -0.5 * (constant + y.dot(&widened.dot(&y)));
        assert_relative_eq!(gp.log_marginal_likelihood(), lower, max_relative = 1e-9);
        assert_relative_eq!(gp.evidence_gap().unwrap(), upper - lower, max_relative = 1e-9);
        assert!((lower..upper).contains(&Textbook::new(&kernel, &x, &y, &noise, &queries).evidence));

        let (cross, joint, prediction) = (through_z(&queries, &x), gp.predict_joint(&queries)?, gp.predict(&queries)?);
        let covariance = k(&queries, &queries) - cross.dot(&inverse).dot(&cross.t());
        assert_close(&prediction.mean, &cross.dot(&inverse.dot(&y)), 1e-8);
        assert_close(&prediction.variance, &covariance.diag(), 1e-8);
        assert_close(joint.covariance(), &covariance, 1e-8);
        assert_moments(&gp.sample_posterior(&queries, 4000, &mut rng(1))?, &prediction.mean, &covariance);
        Ok(())
    })
}

#[test]
fn gradient_equals_differences() -> Result<()> {
    on_each_case(|case| assert_gradient_equals_differences(&case.gp))
}

#[test]
fn leaving_out_keeps_the_inducing_points() -> Result<()> {
    on_each_case(|Case { gp, x, y, known, .. }| {
        let (left_out, solver) = (gp.leave_one_out()?, Solver::sparse_at(&gp.inducing_points().unwrap())?);
        for row in [0, 70, 140] {
            let rest: Vec<usize> = (0..141).filter(|other| *other != row).collect();
            let [y, rest_known] = [&y, &known].map(|values| values.select(Axis(0), &rest));
            let prior = prior(gp.kernel(), 0.02, solver.clone())?;
            let gp = prior.condition_with_noise_variances(&x.select(Axis(0), &rest), &y, &rest_known)?;
            let expected = gp.predict_observations(&[x.row(row)])?;
            assert_abs_diff_eq!(left_out.mean[row], expected.mean[0], epsilon = 1e-9);
            assert_abs_diff_eq!(left_out.variance[row], expected.variance[0] + known[row], epsilon = 1e-9);
        }
        Ok(())
    })
}

#[test]
fn drawn_functions_have_the_joint_moments() -> Result<()> {
    let (x, queries, mut rng) = (points(50, 1, 1), array![-0.2, 0.3, 0.35, 0.9], rng(1));
    let gp = prior(Matern32::new(0.3), 0.5, Solver::sparse(4))?.condition(&x, &targets(&x, 0.3))?;
    let (joint, mut draws) = (gp.predict_joint(&queries)?, Array2::zeros((1500, 4)));
    for mut draw in draws.rows_mut() {
        draw.assign(&gp.sample_function(&mut rng)?.eval(&queries)?);
    }
    assert_moments(&draws, joint.mean(), joint.covariance());
    Ok(())
}

#[test]
fn adding_rows_equals_conditioning_on_all_of_them() -> Result<()> {
    on_each_case(|Case { prior, gp, x, y, known }| {
        let added = [0..20, 20..21, 21..141].into_iter().try_fold(prior, |gp, rows| {
            let [y, known] = [&y, &known].map(|values| values.slice(s![rows.clone()]));
            gp.condition_with_noise_variances(&x.slice(s![rows, ..]), &y, &known)
        })?;
        assert_eq!(added.inducing_points(), gp.inducing_points());
        assert_relative_eq!(added.log_marginal_likelihood(), gp.log_marginal_likelihood(), max_relative = 1e-12);
        assert_close(&added.predict(&x)?.variance, &gp.predict(&x)?.variance, 1e-12);
        assert_close(&added.leave_one_out()?.mean, &gp.leave_one_out()?.mean, 1e-10);
        assert_close(&added.log_marginal_likelihood_gradient()?, &gp.log_marginal_likelihood_gradient()?, 1e-7);
        Ok(())
    })
}

#[test]
fn a_fitted_model_with_all_its_points_keeps_them() -> Result<()> {
    let (x, later) = (points(150, 2, 1), points(30, 2, 2) + 0.5);
    let gp = prior(Matern32::new(1.0), 0.0, Solver::sparse(12))?.fit(&x, &targets(&x, 0.3))?;
    let added = gp.condition(&later, &targets(&later, 0.3))?;
    assert_eq!(added.inducing_points(), gp.inducing_points());
    let values: Vec<f64> = added.parameters().iter().map(|named| named.value()).collect();
    let anew = added.with_parameters(&values)?;
    assert_relative_eq!(added.log_marginal_likelihood(), anew.log_marginal_likelihood(), max_relative = 1e-10);
    Ok(())
}

/// Long length scales make the inducing points redundant, and their covariance singular to rounding.
#[test]
fn redundant_inducing_points_give_the_exact_gradient() -> Result<()> {
    let x = points(600, 2, 1);
    let y = targets(&x, 0.3);
    let [sparse, dense] =
        [Solver::sparse(150), Solver::dense()].map(|solver| prior(Rbf::new(0.1), 0.01, solver)?.condition(&x, &y));
    let (sparse, dense) = (sparse?, dense?);
    for length_scale in [0.6, 3.0, 100.0] {
        let values = [1.0, length_scale, 0.01, 0.0];
        let (moved, exact) = (sparse.with_parameters(&values)?, dense.with_parameters(&values)?);
        assert_eq!(moved.inducing_points(), sparse.inducing_points());
        assert_abs_diff_eq!(moved.log_marginal_likelihood(), exact.log_marginal_likelihood(), epsilon = 1e-4);
        for (found, expected) in
            moved.log_marginal_likelihood_gradient()?.iter().zip(&exact.log_marginal_likelihood_gradient()?)
        {
            assert_relative_eq!(found, expected, max_relative = 1e-5, epsilon = 1e-5);
        }
    }
    Ok(())
}

/// With so little noise, the shortcuts that serve ample noise would lose every digit.
#[test]
fn little_noise_gives_the_exact_gradient_and_trend() -> Result<()> {
    let x = Array1::linspace(0.0, 4.0, 300);
    let y = x.sin() + 1e-4 * (&x * &x * 1e4).sin();
    // Those that `Solver::sparse(60)` chooses. Their jitter alone moves the bound's first slope by 0.3%.
    let inducing = x.select(Axis(0), &[240, 0, 120, 299, 58, 182, 24, 275, 151, 86, 216, 9, 291, 41, 259, 104, 199]);
    // From 50-digit arithmetic. The matrix has a condition number of 10¹⁰.
    for (solver, exact) in [
        (Solver::sparse_at(&inducing)?, array![-5.1299087953, 60.915235303, -0.31018538960]),
        (Solver::dense(), array![-5.1160866171, 60.896906506, -0.31016190443]),
    ] {
        let held = Rbf::new(Parameter::fixed(1.0)).with_variance(Parameter::fixed(1.0));
        let prior = prior(Rbf::new(1.0), 1e-8, solver.clone())?;
        let trend = GaussianProcess::builder(held).noise_variance(Parameter::fixed(1e-8)).solver(solver).build()?;
        let gradient = prior.condition(&x, &y)?.log_marginal_likelihood_gradient()?;
        let found = array![gradient[0], gradient[1], trend.fit(&x, &y)?.parameter("mean.constant").unwrap()];
        assert_close(&(found / exact), &Array1::ones(3), 1e-4);
    }
    Ok(())
}

#[test]
fn many_blocks_equal_the_closed_form() -> Result<()> {
    let (x, z) = (points(9000, 1, 1), points(130, 1, 2));
    let y = targets(&x, 0.3);
    let gp = prior(Constant::new(2.0), 0.5, Solver::sparse_at(&z)?)?.condition(&x, &y)?;
    let (count, spread) = (9000.0, 0.5 + 9000.0 * 2.0);
    let misfit = (y.dot(&y) - 2.0 * y.sum().powi(2) / spread) / 0.5;
    let log_determinant = (count - 1.0) * 0.5f64.ln() + f64::ln(spread);
    let evidence = -0.5 * (misfit + log_determinant + count * std::f64::consts::TAU.ln());
    assert_abs_diff_eq!(gp.log_marginal_likelihood(), evidence, epsilon = 1e-7);
    assert_abs_diff_eq!(gp.predict_mean(&[7.0])?[0], 2.0 * y.sum() / spread, epsilon = 1e-10);
    assert_gradient_equals_differences(&gp)
}

#[test]
fn too_few_distinct_rows() -> Result<()> {
    for solver in [Solver::sparse(10), Solver::sparse(1), Solver::sparse_at(&[0.0, 0.0, 0.0])?] {
        let gp = prior(Rbf::new(1.0), 1.0, solver)?.condition(&[0.0, 0.0], &[1.0, 3.0])?;
        assert_close(&gp.predict(&[0.0, 100.0])?.mean, &array![4.0 / 3.0, 0.0], 1e-9);
        assert_close(&gp.predict(&[0.0, 100.0])?.variance, &array![1.0 / 3.0, 1.0], 1e-9);
        assert_abs_diff_eq!(gp.evidence_gap().unwrap(), 0.0, epsilon = 1e-9);
    }
    Ok(())
}

#[test]
fn chosen_points_beat_random_rows_and_find_small_groups() -> Result<()> {
    let mut x = points(6000, 8, 1);
    let groups = [1000, 3000, 5000];
    groups.iter().for_each(|&start| x.slice_mut(s![start..start + 4, ..]).mapv_inplace(|u| 0.1 * u + start as f64));
    let random = concatenate![Axis(0), x.slice(s![..125, ..]), x.select(Axis(0), &groups)];
    let [chosen, random] = [Solver::sparse(128), Solver::sparse_at(&random)?]
        .map(|solver| prior(Matern52::new(1.0), 0.01, solver)?.condition(&x, &targets(&x, 0.3)));
    let chosen = chosen?;
    assert!(chosen.log_marginal_likelihood() > random?.log_marginal_likelihood());
    assert!(chosen.predict(&x.select(Axis(0), &groups))?.variance.iter().all(|variance| *variance < 0.1));
    Ok(())
}

#[test]
fn rare_rows_get_inducing_points() -> Result<()> {
    let x = Array1::from_shape_fn(30_000, |row| if row % 3000 == 7 { row as f64 } else { (row % 100) as f64 / 100.0 });
    let gp = prior(Matern32::new(1.0), 1.0, Solver::sparse(40))?.condition(&x, &Array1::from_elem(30_000, 2.0))?;
    let prediction = gp.predict(&x.slice(s![3007..;3000]))?;
    assert_close(&prediction.mean, &Array1::ones(9), 1e-9);
    assert_close(&prediction.variance, &Array1::from_elem(9, 0.5), 1e-9);
    Ok(())
}

#[test]
fn with_enough_points_fitting_finds_the_exact_optimum() -> Result<()> {
    let x = points(220, 2, 1) * 1e4;
    let y = targets(&(&x / 1e4), 0.3) + 280.0;
    let [sparse, dense] = [Solver::sparse(80), Solver::dense()].map(|solver| {
        GaussianProcess::builder(Rbf::ard_auto()).mean(Mean::linear()).solver(solver).build()?.fit(&x, &y)
    });
    let (sparse, dense) = (sparse?, dense?);
    // The evidence has a slope at the mode, so the two are compared at the same values.
    let values: Vec<f64> = sparse.parameters().iter().map(|named| named.value()).collect();
    let exact = dense.with_parameters(&values)?.log_marginal_likelihood();
    assert_abs_diff_eq!(sparse.log_marginal_likelihood(), exact, epsilon = 1e-3);
    assert_close(&sparse.predict_mean(&x)?, &dense.predict_mean(&x)?, 1e-3);
    Ok(())
}

#[test]
fn a_fast_signal_at_few_stations_is_not_taken_for_noise() -> Result<()> {
    let stations = points(30, 2, 1);
    let x = Array2::from_shape_fn(
        (1800, 3),
        |(i, j)| if j == 0 { (i / 30) as f64 / 60.0 } else { stations[[i % 30, j - 1]] },
    );
    let truth = x.map_axis(Axis(1), |at| 3.0 * (5.0 * at[1]).sin() * (4.0 * at[2]).cos() + (30.0 * at[0]).sin());
    let y = &truth + (points(1800, 1, 2).remove_axis(Axis(1)) - 0.5) * 0.35;
    assert!(prior(Matern52::ard_auto(), 0.0, Solver::sparse(200))?.fit(&x, &y)?.predict(&x)?.rmse(&truth)? < 0.1);
    Ok(())
}

#[test]
fn fitting_data_without_noise() -> Result<()> {
    let (x, between) = (Array1::linspace(0.0, 10.0, 300), Array1::linspace(0.5, 9.5, 77));
    let gp = prior(Rbf::new(1.0), 0.0, Solver::sparse(40))?.fit(&x, &(x.sin() + 5.0))?;
    assert_close(&gp.predict_mean(&between)?, &(between.sin() + 5.0), 1e-5);
    let gp = prior(Matern52::ard_auto(), 0.0, Solver::sparse(10))?.fit(&x, &(2.0 * &x))?;
    assert_abs_diff_eq!(gp.predict_mean(&[4.5])?[0], 9.0, epsilon = 1e-3);
    Ok(())
}

#[test]
fn fitting_leaves_given_points_where_they_are() -> Result<()> {
    let (x, z) = (points(100, 2, 1), points(12, 2, 2));
    let gp = prior(Rbf::new(1.0), 0.0, Solver::sparse_at(&z)?)?.fit(&x, &targets(&x, 0.3))?;
    assert_eq!(gp.inducing_points(), Some(z));
    assert_best_mean_and_scale(&gp)?;
    Ok(())
}

#[test]
fn without_noise() -> Result<()> {
    let plain = |count| prior(Rbf::new(1.0), 0.0, Solver::sparse(count));
    let (gp, k) = (plain(2)?.condition(&[1.0; 4], &[2.0; 4])?, (-0.5f64).exp());
    assert_eq!((gp.jitter(), gp.inducing_points()), (1e-12, Some(array![[1.0]])));
    assert_close(&gp.predict(&[0.0, 1.0])?.mean, &array![2.0 * k, 2.0], 1e-9);
    assert_close(&gp.predict(&[0.0, 1.0])?.variance, &array![1.0 - k * k, 0.0], 1e-9);
    assert_eq!(plain(1)?.condition(&[0.0, 0.0], &[1.0, 3.0]).unwrap_err(), Error::CannotReproduce { rows: vec![0, 1] });

    let x = Array1::linspace(0.0, 10.0, 5000);
    assert_close(&plain(100)?.condition(&x, &x.sin())?.predict_mean(&x)?, &x.sin(), 1e-6);
    assert!(matches!(plain(4)?.condition(&x, &x.sin()), Err(Error::CannotReproduce { .. })));
    Ok(())
}

#[test]
fn one_row_without_noise_among_noisy_ones() -> Result<()> {
    let (x, queries) = (points(60, 1, 1), points(9, 1, 2));
    let (y, known) = (targets(&x, 0.3), Array1::from_shape_fn(60, |row| if row == 31 { 0.0 } else { 0.5 }));
    let [found, expected] = [Solver::sparse(30), Solver::dense()].map(|solver| {
        prior(Rbf::new(0.3), 0.0, solver)?.condition_with_noise_variances(&x, &y, &known)?.predict(&queries)
    });
    let (found, expected) = (found?, expected?);
    assert_close(&found.mean, &expected.mean, 1e-6);
    assert_close(&found.variance, &expected.variance, 1e-6);
    Ok(())
}

#[test]
fn rows_without_variance() -> Result<()> {
    let builder = GaussianProcess::builder(Linear::new()).noise_variance(1.0).mean(Mean::constant(2.0));
    let gp = builder.solver(Solver::sparse(2)).build()?.condition(&[0.0; 3], &[1.0, 2.0, 3.0])?;
    assert_abs_diff_eq!(gp.log_marginal_likelihood(), -1.0 - 1.5 * std::f64::consts::TAU.ln(), epsilon = 1e-12);
    assert_eq!((gp.predict(&[3.0])?.mean[0], gp.predict(&[3.0])?.variance[0]), (2.0, 9.0));
    assert_gradient_equals_differences(&gp)
}

#[test]
fn only_a_sparse_solver_with_observations_has_inducing_points() -> Result<()> {
    let (roomy, dense) =
        (prior(Rbf::new(1.0), 1.0, Solver::sparse(usize::MAX))?, prior(Rbf::new(1.0), 1.0, Solver::dense())?);
    for gp in [&roomy, &dense.condition(&[0.0], &[1.0])?] {
        assert_eq!((gp.inducing_points(), gp.evidence_gap()), (None, None));
    }
    assert_eq!(prior(Rbf::new(1.0), 1.0, Solver::sparse_at(&[0.0])?)?.predict(&[1.0])?.variance[0], 1.0);
    let gp = roomy.condition(&[0.0, 4.0], &[1.0, 2.0])?;
    assert_eq!((gp.inducing_points(), gp.evidence_gap()), (Some(array![[0.0], [4.0]]), Some(0.0)));
    Ok(())
}

#[test]
fn bad_settings_are_errors() -> Result<()> {
    assert_error_mentions(prior(Rbf::new(1.0), 1.0, Solver::sparse(0)), &["inducing points", "at least 1"]);
    assert_error_mentions(Solver::sparse_at(&[0.0; 0]), &["inducing points", "at least 1"]);
    assert_error_mentions(Solver::sparse_at(&[0.0, f64::NAN]), &["inducing_points[1]", "NaN"]);
    let gp = prior(Rbf::new(1.0), 1.0, Solver::sparse_at(&[[0.0, 1.0]])?)?.condition(&[0.0], &[1.0]);
    assert_error_mentions(gp, &["columns of inducing_points is 2", "must be 1"]);

    let x = Array1::linspace(0.0, 1.0, 100_001);
    assert_error_mentions(Solver::sparse_at(&x), &["bytes", "fewer inducing points"]);
    let gp = prior(Rbf::new(1.0), 1.0, Solver::sparse(100_000))?.condition(&x, &x);
    assert_error_mentions(gp, &["bytes", "fewer inducing points"]);
    Ok(())
}

#[test]
fn a_kernel_that_is_none_is_blamed() -> Result<()> {
    #[derive(Clone, Debug)]
    struct Function(fn(f64) -> f64);
    impl Kernel for Function {
        fn eval(&self, a: &[f64], b: &[f64]) -> f64 {
            self.0((a[0] - b[0]).abs())
        }
    }
    let x = Array1::linspace(0.0, 10.0, 50);
    for kernel in [Function(|gap| -gap), Function(|gap| 1.0 + gap), Function(|gap| (1.0 - gap).sqrt())] {
        for solver in [Solver::sparse(5), Solver::sparse_at(&[3.0])?] {
            let gp = prior(kernel.clone(), 1.0, solver)?.condition(&x, &x);
            assert!(matches!(gp, Err(Error::InvalidKernel { .. })), "{gp:?}");
        }
    }
    // It is valid on the rows, and only the inducing point shows its fault.
    let kernel = Function(|gap| if gap == 0.0 { 1.0 } else { 2.0 * f64::from(gap == 0.5) });
    let gp = prior(kernel, 1e4, Solver::sparse_at(&[0.5])?)?.condition(&[0.0], &[1.0]);
    assert_error_mentions(gp, &["not positive semi-definite", "variance -0.000"]);
    Ok(())
}
