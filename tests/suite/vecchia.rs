//! The Vecchia solver with fewer neighbours than rows. The shared suite covers it with room for all.

use approx::assert_abs_diff_eq;
use gaussian_process::kernel::*;
use gaussian_process::{Error, GaussianProcess, Kernel, Result, Solver};
use ndarray::{Array1, Array2, Axis, array, concatenate, s};

use crate::solvers::assert_gradient_equals_differences;
use crate::support::*;

fn prior(kernel: impl Kernel, noise: f64, solver: Solver) -> Result<GaussianProcess> {
    GaussianProcess::builder(kernel).noise_variance(noise).solver(solver).build()
}

/// The same model by this many neighbours, and exactly.
fn beside_dense(
    kernel: impl Kernel + Clone,
    noise: f64,
    neighbours: usize,
    (x, y): (&Array2<f64>, &Array1<f64>),
) -> Result<[GaussianProcess; 2]> {
    let solve = |solver| prior(kernel.clone(), noise, solver)?.condition(x, y);
    Ok([solve(Solver::vecchia(neighbours))?, solve(Solver::dense())?])
}

/// Targets that follow the model.
fn drawn(kernel: impl Kernel, noise: f64, x: &Array2<f64>) -> Result<Array1<f64>> {
    Ok(GaussianProcess::new(White::new(noise) + kernel)?.sample_prior(x, 1, &mut rng(5))?.row(0).to_owned())
}

/// Those of `count` points in the unit square that lie outside a disc at its centre.
fn around_a_gap(count: usize, radius: f64) -> Array2<f64> {
    let all = points(count, 2, 1);
    let outside = |row: &usize| (all[[*row, 0]] - 0.5).hypot(all[[*row, 1]] - 0.5) > radius;
    all.select(Axis(0), &(0..count).filter(outside).collect::<Vec<_>>())
}

#[test]
fn neighbours_out_of_range_are_refused() {
    for neighbours in [0, 1001, usize::MAX] {
        assert_error_mentions(prior(Rbf::new(1.0), 0.0, Solver::vecchia(neighbours)), &["neighbours", "1000"]);
    }
}

#[test]
fn room_for_every_row_or_a_cheaper_dense_factor_is_exact() -> Result<()> {
    for (rows, neighbours) in [(100, 99), (300, 1000), (1002, 1000), (1000, 100)] {
        let (x, queries) = (points(rows, 2, 1), points(150, 2, 2));
        let both = beside_dense(Matern32::new(0.3), 0.01, neighbours, (&x, &targets(&x, 0.3)))?;
        let [found, expected] = &both;
        assert_eq!(found.solver(), Solver::vecchia(neighbours));
        assert_abs_diff_eq!(found.log_marginal_likelihood(), expected.log_marginal_likelihood(), epsilon = 1e-8);
        assert_close(&found.log_marginal_likelihood_gradient()?, &expected.log_marginal_likelihood_gradient()?, 1e-7);
        let [found, expected] = both.map(|gp| gp.predict_joint(&queries));
        assert_close(found?.covariance(), expected?.covariance(), 1e-10);
    }
    Ok(())
}

#[test]
fn a_query_in_a_gap_sees_both_shores() -> Result<()> {
    let shore = Array1::linspace(0.0, 1.0, 300);
    let x = concatenate![Axis(0), shore, &shore + 2.0].insert_axis(Axis(1));
    let y = x.column(0).mapv(|x| f64::from(x > 1.5));
    let [found, exact] = beside_dense(Matern12::new(5.0), 0.0, 20, (&x, &y))?.map(|gp| gp.predict(&[1.3, 1.7]));
    let (found, exact) = (found?, exact?);
    assert_close(&found.mean, &exact.mean, 0.05);
    assert_close(&(found.variance / exact.variance), &array![1.0, 1.0], 0.1);
    Ok(())
}

#[test]
fn fitting_finds_the_exact_optimum() -> Result<()> {
    let x = points(450, 2, 1) * array![1e4, 1.0];
    let y = drawn(Matern32::ard([1e3, 0.6]), 0.05, &x)?;
    let [found, exact] =
        [Solver::vecchia(20), Solver::dense()].map(|solver| prior(Matern32::ard_auto(), 0.0, solver)?.fit(&x, &y));
    let (values, exact): (Vec<f64>, _) = (found?.parameters().iter().map(|found| found.value()).collect(), exact?);
    assert!(exact.with_parameters(&values)?.log_marginal_likelihood() > exact.log_marginal_likelihood() - 0.5);
    Ok(())
}

#[test]
fn a_markov_process_is_predicted_exactly() -> Result<()> {
    let (x, queries) = (Array1::linspace(0.0, 50.0, 500).insert_axis(Axis(1)), points(99, 1, 1) * 60.0 - 5.0);
    let [found, expected] = beside_dense(Matern12::new(3.0), 0.0, 8, (&x, &targets(&x, 0.3)))?;
    assert_abs_diff_eq!(found.log_marginal_likelihood(), expected.log_marginal_likelihood(), epsilon = 1e-8);
    let (found, expected) = (found.predict_joint(&queries)?, expected.predict_joint(&queries)?);
    assert_close(found.mean(), expected.mean(), 1e-10);
    assert_close(found.covariance(), expected.covariance(), 1e-10);
    Ok(())
}

#[test]
fn queries_in_a_wide_gap_are_close_to_exact_among_others() -> Result<()> {
    let (x, queries, kernel) = (around_a_gap(1800, 0.35), points(200, 2, 2), Matern12::new(0.3));
    let [found, exact] = beside_dense(kernel.clone(), 0.0, 20, (&x, &drawn(kernel, 0.0, &x)?))?;
    let (together, expected) = (found.predict(&queries)?, exact.predict(&queries)?);
    // No subset of the rows can do better than all of them.
    let excess = &together.variance / &expected.variance - 1.0;
    assert!(excess.iter().all(|excess| *excess > -1e-9) && excess.mean() < Some(0.005), "{:?}", excess.mean());
    assert_close(found.predict_joint(&queries)?.mean(), &together.mean, 1e-12);
    for (query, mean) in queries.rows().into_iter().zip(together.mean) {
        assert_abs_diff_eq!(found.predict_mean(&[query])?[0], mean, epsilon = 1e-12);
    }
    Ok(())
}

#[test]
fn a_query_in_a_gap_looks_past_a_crowded_shore() -> Result<()> {
    // The nearest 200 points all lie on the west shore, and say next to nothing about the east one.
    let (west, east) = (points(1500, 2, 1) * 0.1, points(300, 2, 2) * 0.3 + array![0.9, -0.1]);
    let (x, query) = (concatenate![Axis(0), west, east], [[0.4, 0.05]]);
    let y = x.column(0).mapv(|east| f64::from(east > 0.5));
    let [found, exact] = beside_dense(Matern12::new(3.0), 1e-4, 20, (&x, &y))?.map(|gp| gp.predict(&query));
    let of_west = prior(Matern12::new(3.0), 1e-4, Solver::dense())?.condition(&west, &y.slice(s![..1500]))?;
    let (found, exact, of_west) = (found?, exact?, of_west.predict(&query)?);
    assert_close(&found.mean, &exact.mean, 0.2 * (exact.mean[0] - of_west.mean[0]));
    assert_close(&found.variance, &exact.variance, 0.2 * (of_west.variance[0] - exact.variance[0]));
    Ok(())
}

#[test]
fn a_query_may_need_jitter_where_the_evidence_did_not() -> Result<()> {
    let (x, queries) = (Array1::linspace(0.0, 10.0, 200), Array1::linspace(0.5, 9.5, 77));
    let gp = prior(Rbf::new(1.0), 0.0, Solver::vecchia(3))?.condition(&x, &x.sin())?;
    assert_eq!(gp.jitter(), 0.0);
    assert_close(&gp.predict_mean(&queries)?, &queries.sin(), 1e-6);
    Ok(())
}

#[test]
fn a_graph_past_the_memory_limit_is_refused() -> Result<()> {
    let x = Array1::range(0.0, 2e6, 1.0);
    let result = prior(Matern12::new(1.0), 1.0, Solver::vecchia(1000))?.condition(&x, &x);
    assert_error_mentions(result, &["24512000000 bytes", "fewer neighbours"]);
    Ok(())
}

#[test]
fn a_map_with_a_gap_is_close_to_exact() -> Result<()> {
    let (x, queries, kernel) = (around_a_gap(1500, 0.2), points(300, 2, 2), Matern32::new(0.1));
    let [found, exact] = beside_dense(kernel.clone(), 0.01, 30, (&x, &drawn(kernel, 0.01, &x)?))?;
    assert_abs_diff_eq!(found.log_marginal_likelihood(), exact.log_marginal_likelihood(), epsilon = 3.0);
    for (found, exact) in
        [(found.predict(&queries)?, exact.predict(&queries)?), (found.leave_one_out()?, exact.leave_one_out()?)]
    {
        let misses = (found.mean - exact.mean).pow2() / &exact.variance;
        assert!(misses.mean() < Some(0.02), "{:?}", misses.mean());
        assert!((found.variance / exact.variance).iter().all(|ratio| (0.9..1.2).contains(ratio)));
    }
    Ok(())
}

#[test]
fn the_gradient_is_that_of_the_approximation() -> Result<()> {
    let distinct = points(150, 2, 1);
    let x = concatenate![Axis(0), distinct, distinct.slice(s![..40, ..]), distinct.slice(s![..9, ..])];
    let kernel = Matern32::ard([0.5, 0.2]) * Periodic::new(1.3, 0.7) + Linear::new() + Brownian(0.7.into());
    let known = points(199, 1, 2).column(0).mapv(|u| 0.1 * u);
    let prior = prior(kernel, 0.02, Solver::vecchia(5))?;
    assert_gradient_equals_differences(&prior.condition_with_noise_variances(&x, &targets(&x, 0.3), &known)?)
}

#[test]
fn repeated_rows_take_no_room_from_other_points() -> Result<()> {
    let (stations, queries) = (points(12, 2, 1), points(20, 2, 2));
    let x = stations.select(Axis(0), &(0..360).map(|row| row % 12).collect::<Vec<_>>());
    let [found, expected] = beside_dense(Matern32::new(0.4), 0.1, 12, (&x, &targets(&x, 1.0)))?;
    assert_abs_diff_eq!(found.log_marginal_likelihood(), expected.log_marginal_likelihood(), epsilon = 1e-9);
    assert_close(&found.predict(&queries)?.variance, &expected.predict(&queries)?.variance, 1e-12);
    assert_close(&found.leave_one_out()?.mean, &expected.leave_one_out()?.mean, 1e-10);
    Ok(())
}

#[test]
fn zeros_of_either_sign_take_one_neighbour() -> Result<()> {
    let (x, y) = (array![[0.0, 1.0], [-0.0, 1.0], [0.0, 2.0], [-0.0, 2.0]], array![1.0, 2.0, 4.0, 3.0]);
    let [found, exact] = beside_dense(Rbf::new(1.0), 0.5, 1, (&x, &y))?.map(|gp| gp.log_marginal_likelihood());
    assert_abs_diff_eq!(found, exact, epsilon = 1e-12);
    Ok(())
}

#[test]
fn units_and_the_order_of_rows_change_nothing() -> Result<()> {
    let (x, stretch) = (points(400, 3, 1), array![1e-6, 1.0, 1e9]);
    let (y, scales) = (targets(&x, 0.3), array![0.1, 0.5, 2.0]);
    let plain = prior(Matern32::ard(scales.clone()), 0.01, Solver::vecchia(6))?.condition(&x, &y)?;
    let stretched = prior(Matern32::ard(scales * &stretch), 0.01, Solver::vecchia(6))?;
    let stretched = stretched.condition(&((x + 50.0) * stretch).slice(s![..;-1, ..]), &y.slice(s![..;-1]))?;
    assert_abs_diff_eq!(plain.log_marginal_likelihood(), stretched.log_marginal_likelihood(), epsilon = 1e-8);
    Ok(())
}

#[test]
fn neighbours_follow_the_columns_that_matter() -> Result<()> {
    #[derive(Clone, Debug)]
    struct LastColumn;
    impl Kernel for LastColumn {
        fn eval(&self, a: &[f64], b: &[f64]) -> f64 {
            (-(a[39] - b[39]).abs() / 0.05).exp()
        }
    }
    let (x, scales) = (points(300, 40, 1), (0..40).map(|column| if column == 39 { 0.05 } else { 1e4 }));
    let y = drawn(LastColumn, 1e-4, &x)?;
    for kernel in [LastColumn.boxed(), Matern12::ard(scales).boxed()] {
        let [found, exact] = beside_dense(kernel, 1e-4, 15, (&x, &y))?;
        assert_abs_diff_eq!(found.log_marginal_likelihood(), exact.log_marginal_likelihood(), epsilon = 1.0);
    }
    Ok(())
}

#[test]
fn points_an_ulp_apart_are_ordinary() -> Result<()> {
    let x: Vec<f64> = std::iter::successors(Some(1.0f64), |x| Some(x.next_up())).take(99).chain([-1e-9]).collect();
    let gp = prior(Matern32::new(1.0), 1.0, Solver::vecchia(5))?.condition(&x, &[0.0; 100])?;
    assert_close(&gp.predict(&[-1e100, 1e100])?.variance, &array![1.0, 1.0], 0.0);
    Ok(())
}

#[test]
fn joint_predictions_and_draws_agree_with_single_ones() -> Result<()> {
    let (x, queries) = (points(500, 2, 1), points(12, 2, 2) * 0.2);
    let gp = prior(Matern32::new(0.2), 0.05, Solver::vecchia(4))?.condition(&x, &targets(&x, 0.3))?;
    let (single, joint) = (gp.predict(&queries)?, gp.predict_joint(&queries)?);
    assert_close(joint.mean(), &single.mean, 0.0);
    assert_close(&joint.covariance().diag(), &single.variance, 1e-13);
    assert_moments(&gp.sample_posterior(&queries, 4000, &mut rng(1))?, joint.mean(), joint.covariance());
    Ok(())
}

#[test]
fn draws_at_many_queries_keep_their_correlation() -> Result<()> {
    let (x, watched) = (points(300, 2, 1), points(8, 2, 2) * 0.15 + 0.4);
    let queries = concatenate![Axis(0), watched, watched, points(4500, 2, 3)];
    for kernel in [Matern32::new(0.2).boxed(), Rbf::new(0.2).boxed()] {
        let gp = prior(kernel.clone(), 0.01, Solver::vecchia(20))?.condition(&x, &targets(&x, 0.3))?;
        let draws = gp.sample_posterior(&queries, 400, &mut rng(1))?;
        assert_eq!(draws.slice(s![.., ..8]), draws.slice(s![.., 8..16]));
        let joint = gp.predict_joint(&watched)?;
        assert_moments(&draws.slice(s![.., ..8]).to_owned(), joint.mean(), joint.covariance());
        let draws = gp.sample_prior(&queries, 400, &mut rng(2))?.slice(s![.., ..8]).to_owned();
        assert_moments(&draws, &Array1::zeros(8), &plain_covariance(&kernel, &watched, &watched));
    }
    Ok(())
}

#[test]
fn draws_at_many_queries_have_the_variances_of_predict() -> Result<()> {
    let (few, many) = (array![[0.2, 0.2], [0.7, 0.6]], points(3000, 2, 4));
    let (grid, scattered) = (gaussian_process::grid([(0.0..=1.0, 64), (0.0..=1.0, 64)])?, points(4500, 2, 3));
    let cases = [
        (Periodic::new(1.0, 0.3).boxed(), &few, &grid),
        (Periodic::new(0.3, 0.3).boxed(), &many, &scattered),
        ((Rbf::new(0.1).on_columns([0]) + Rbf::new(0.2).on_columns([1])).boxed(), &few, &grid),
        ((Matern52::new(0.1).on_columns([0]) + Matern12::new(0.2).on_columns([1])).boxed(), &few, &grid),
        ((Matern32::new(0.1).on_columns([0]) + Matern32::new(0.2).on_columns([1])).boxed(), &many, &scattered),
        ((Cosine::new(0.1) * Rbf::new(0.5)).boxed(), &few, &scattered),
        (Rbf::new(0.05).boxed(), &few, &scattered),
    ];
    for (kernel, x, queries) in cases {
        let gp = prior(kernel, 0.01, Solver::vecchia(20))?.condition(x, &targets(x, 0.3))?;
        let (expected, draws) = (gp.predict(queries)?, gp.sample_posterior(queries, 400, &mut rng(1))?);
        let ratios = (draws - &expected.mean).pow2().mean_axis(Axis(0)).unwrap() / expected.variance;
        // Six standard errors.
        assert_close(&ratios, &Array1::ones(queries.nrows()), 6.0 * (2.0f64 / 400.0).sqrt());
    }
    Ok(())
}

#[test]
fn draws_of_a_periodic_function_at_many_queries_repeat() -> Result<()> {
    let (period, prior) = (points(2100, 2, 1) * 0.3, prior(Periodic::new(1.0, 0.3), 0.01, Solver::vecchia(20))?);
    let gp = prior.condition(&[[0.2, 0.2], [0.7, 0.6]], &[1.0, -1.0])?;
    let draws = gp.sample_posterior(&concatenate![Axis(0), period, &period + 0.6], 3, &mut rng(1))?;
    assert_close(&draws.slice(s![.., ..2100]), &draws.slice(s![.., 2100..]), 1e-3);
    Ok(())
}

#[test]
fn a_smooth_function_without_noise_is_interpolated_and_extrapolated() -> Result<()> {
    let (x, queries) = (points(600, 2, 1), points(200, 2, 2));
    let gp = prior(Rbf::new(0.5), 0.0, Solver::vecchia(20))?.condition(&x, &targets(&x, 0.0))?;
    assert_close(&gp.predict_mean(&queries)?, &targets(&queries, 0.0), 1e-4);
    let beyond = queries * 0.1 + 1.3;
    assert_close(&gp.predict_joint(&beyond)?.covariance().diag(), &gp.predict(&beyond)?.variance, 1e-2);
    Ok(())
}

#[test]
fn a_function_that_is_no_kernel_is_blamed() {
    #[derive(Clone, Debug)]
    struct Step;
    impl Kernel for Step {
        fn eval(&self, a: &[f64], b: &[f64]) -> f64 {
            f64::from((a[0] - b[0]).abs() < 0.015)
        }
    }
    let x = Array1::linspace(0.0, 10.0, 1000);
    let result = prior(Step, 0.01, Solver::vecchia(10)).and_then(|prior| prior.condition(&x, &x));
    assert!(matches!(result, Err(Error::InvalidKernel { .. })));
}

/// On a lattice nearly every choice of neighbours is among ties.
#[test]
#[cfg(feature = "serde")]
fn files_of_format_1_on_lattices_keep_their_neighbours() -> Result<(), Box<dyn std::error::Error>> {
    #[derive(serde::Deserialize)]
    struct Case {
        model: GaussianProcess,
        evidence: f64,
        queries: Vec<Vec<f64>>,
        means: Vec<f64>,
    }
    let cases: [Case; 2] = serde_json::from_str(include_str!("../data/format-1/vecchia_lattices.json"))?;
    for Case { model, evidence, queries, means } in cases {
        assert_abs_diff_eq!(model.log_marginal_likelihood(), evidence, epsilon = 1e-9);
        assert_close(&model.predict_mean(&queries)?, &Array1::from(means), 1e-12);
    }
    Ok(())
}
