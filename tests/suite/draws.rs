//! Draws that are functions, and draws on grids.

use gaussian_process::kernel::*;
use gaussian_process::{Error, GaussianProcess, Kernel, Mean, Result, SampledFunction, Solver, grid};
use ndarray::{Array1, Array2, ArrayView1, Axis, array, s};

use crate::support::*;

/// The values of this many drawn functions, one a row.
pub fn function_draws(gp: &GaussianProcess, x: &Array2<f64>, count: usize) -> Result<Array2<f64>> {
    let (mut draws, mut rng) = (Array2::zeros((count, x.nrows())), rng(5));
    for mut row in draws.rows_mut() {
        row.assign(&gp.sample_function(&mut rng)?.eval(x)?);
    }
    Ok(draws)
}

fn dense(kernel: impl Kernel, noise: f64) -> Result<GaussianProcess> {
    GaussianProcess::builder(kernel).noise_variance(noise).solver(Solver::dense()).build()
}

/// Every family, and composites with sums inside products, on two columns.
fn kernels() -> Vec<Composite> {
    let line = || Linear::new().with_variance(0.5).with_bias_variance(0.3).with_offset(0.2);
    vec![
        1.5 * Rbf::ard([0.4, 0.9]),
        1.0 * Matern32::new(0.5),
        Matern52::ard([0.9, 0.3]) + Constant::new(0.5),
        1.0 * RationalQuadratic::new(0.4, 0.7),
        1.0 * Periodic::ard([0.8, 2.0], 0.7),
        Cosine::ard([0.9, 2.0]) * Cosine::new(1.7) + 2.0 * Cosine::new(1.1),
        1.0 * Oscillator::new(0.8, 3.0).on_columns([1]),
        1.0 * Oscillator::new(0.8, 0.2).on_columns([0]),
        line() + Polynomial::new(3).with_bias(0.6).with_offset(0.5),
        (Rbf::new(0.5) + line()) * (Periodic::new(1.0, 0.6).on_columns([0]) + Constant::new(0.2) + line()),
    ]
}

#[test]
fn functions_have_the_covariance_of_every_kernel() -> Result<()> {
    let mut x = points(6, 2, 1);
    x[[1, 0]] = x[[0, 0]];
    let rough = [1.0 * Matern12::new(0.6), (White::new(0.5).on_columns([0]) + Constant::new(0.3)) * Rbf::new(0.7)];
    for kernel in kernels().into_iter().chain(rough) {
        let draws = function_draws(&dense(kernel.clone(), 0.0)?, &x, 1000)?;
        assert_moments(&draws, &Array1::zeros(6), &plain_covariance(&kernel, &x, &x));
    }
    Ok(())
}

#[test]
fn slopes_of_functions_equal_differences() -> Result<()> {
    let (x, queries) = (points(20, 2, 1), points(70, 2, 2));
    for kernel in kernels() {
        let prior = GaussianProcess::builder(kernel).noise_variance(0.1).mean(Mean::linear_with(1.0, [2.0, -3.0]));
        let f = prior.build()?.condition(&x, &targets(&x, 0.3))?.sample_function(&mut rng(1))?;
        for (column, step) in Array2::<f64>::eye(2).mapv(|unit| 1e-7 * unit).rows().into_iter().enumerate() {
            let differences = (f.eval(&(&queries + &step))? - f.eval(&(&queries - &step))?) / 2e-7;
            assert_close(&f.gradient(&queries)?.column(column), &differences, 1e-4);
        }
    }
    Ok(())
}

#[test]
fn one_function_keeps_the_variance_between_dense_observations() -> Result<()> {
    let x = Array1::linspace(0.0, 1.0, 300);
    let between = &x.slice(s![..-1]) + 0.5 / 299.0;
    let kernels = [1.0 * Matern12::new(30.0), 1.0 * Matern32::new(0.5), 1.0 * Matern52::new(0.1)];
    for kernel in kernels.into_iter().chain([Oscillator::new(1.0, 2.0) * (Constant::new(1.0) + Rbf::new(3.0))]) {
        let gp = dense(kernel, 0.0)?.condition(&x, &Array1::zeros(300))?;
        let variance = gp.predict(&between)?.variance.sum();
        for seed in 0..5 {
            let share = gp.sample_function(&mut rng(seed))?.eval(&between)?.pow2().sum() / variance;
            assert!((0.5..2.0).contains(&share), "a draw has {share} of the variance {variance:e}");
        }
    }
    Ok(())
}

/// The root mean square of a field's own correlations, at lags of 20 to 55 steps.
fn far_correlation(values: Array1<f64>) -> f64 {
    let field = values.into_shape_with_order((256, 256)).unwrap();
    let lags = (0..55).step_by(3).flat_map(|i| (0..55).step_by(3).map(move |j| (i, j)));
    let correlation =
        |(i, j): (usize, usize)| (&field.slice(s![i.., j..]) * &field.slice(s![..256 - i, ..256 - j])).mean().unwrap();
    let correlations: Array1<f64> =
        lags.filter(|(i, j)| (400..=3025).contains(&(i * i + j * j))).map(correlation).collect();
    correlations.pow2().mean().unwrap().sqrt() / field.pow2().mean().unwrap()
}

#[test]
fn one_function_has_no_patterns_at_long_range() -> Result<()> {
    let (x, observed) = (grid([(0.0..=255.0, 256), (0.0..=255.0, 256)])?, points(20, 2, 1) * 255.0);
    let conditioned = dense(Matern52::ard([1.5, 1.0]), 0.1)?.condition(&observed, &Array1::zeros(20))?;
    for gp in [dense(Matern12::new(1.0), 0.0)?, conditioned] {
        let exact = far_correlation(gp.sample_posterior(&x, 1, &mut rng(1))?.row(0).to_owned());
        let found = far_correlation(gp.sample_function(&mut rng(1))?.eval(&x)?);
        assert!(found < 2.0 * exact, "{found} against {exact}");
    }
    Ok(())
}

#[test]
fn a_product_of_many_sums_keeps_its_variance() -> Result<()> {
    let factor = |column| Constant::new(0.9) + Matern32::new(1.0).with_variance(0.1).on_columns([column]);
    let kernel = (1..40).fold(factor(0), |product, column| product * factor(column));
    let f = dense(kernel, 0.0)?.sample_function(&mut rng(1))?;
    let variance = f.eval(&(points(2000, 40, 1) * 100.0))?.pow2().mean().unwrap();
    assert!((0.8..1.2).contains(&variance), "{variance}");
    Ok(())
}

#[test]
fn functions_keep_the_digits_of_timestamps() -> Result<()> {
    let (x, queries) = (Array1::range(0.0, 30.0, 1.0), array![-0.5, 3.25, 4000.0]);
    let prior = dense(Matern52::new(2.0) * Periodic::new(1.0, 7.0), 0.01)?;
    let [near, far] = [0.0, 1e13]
        .map(|shift| prior.condition(&(&x + shift), &x.sin())?.sample_function(&mut rng(1))?.eval(&(&queries + shift)));
    assert_close(&far?, &near?, 1e-12);
    // Three values of a sinusoid determine each other, and no observation offers an origin.
    let wave = dense(Cosine::new(7.0), 0.0)?.sample_function(&mut rng(1))?.eval(&[1e13, 1e13 + 1.0, 1e13 + 2.0])?;
    approx::assert_abs_diff_eq!(
        wave[0] + wave[2],
        2.0 * (std::f64::consts::TAU / 7.0).cos() * wave[1],
        epsilon = 1e-12
    );
    Ok(())
}

#[test]
fn a_function_is_the_same_in_any_batch_and_on_any_thread() -> Result<()> {
    let f: SampledFunction = dense(Matern32::ard_auto() + White::new(0.5), 0.0)?.sample_function(&mut rng(1))?;
    let (x, twin) = (points(300, 3, 1), f.clone());
    assert_eq!(twin.eval(&[0.0])?, twin.eval(&[-0.0])?);
    let alone = std::thread::scope(|scope| scope.spawn(|| twin.eval(&x.select(Axis(0), &[123]))).join().unwrap())?;
    assert_eq!(f.eval(&x)?[123], alone[0]);
    assert_eq!(f.gradient(&Array2::zeros((0, 3)))?.dim(), (0, 3));
    Ok(())
}

#[test]
fn functions_refuse_what_they_cannot_do() -> Result<()> {
    let custom = dense(Rbf::new(1.0) + Brownian(1.0.into()), 0.0)?.sample_function(&mut rng(1));
    assert!(matches!(custom, Err(Error::Unsupported { .. })));
    assert_error_mentions(custom, &["brownian", "sample_posterior"]);
    assert_error_mentions(dense(Polynomial::new(u32::MAX), 0.0)?.sample_function(&mut rng(1)), &["degree", "16"]);
    let f = dense(Rbf::new(1.0), 0.0)?.condition(&[[0.0, 0.0]], &[1.0])?.sample_function(&mut rng(1))?;
    assert_error_mentions(f.eval(&[0.3, 0.7]), &["columns", "1", "2"]);
    assert_error_mentions(f.gradient(&[[0.3, f64::NAN]]), &["x[0, 1]", "NaN"]);
    Ok(())
}

/// Draws on all of `x`, and compares some with `predict_joint`: the
/// ends, a run of neighbours, those nearest to the `observed` points, and a scatter.
#[track_caller]
pub fn assert_exact_on_grid(gp: &GaussianProcess, x: &Array2<f64>, observed: &Array2<f64>, count: usize) -> Result<()> {
    let distance = |row: usize, to: ArrayView1<f64>| x.row(row).iter().zip(to).map(|(a, b)| (a - b).abs()).sum::<f64>();
    let nearest = |to| (0..x.nrows()).min_by(|&a, &b| distance(a, to).total_cmp(&distance(b, to))).unwrap();
    let mut rows: Vec<usize> = (0..40).chain((0..x.nrows()).rev().step_by(x.nrows() / 97)).collect();
    rows.extend(observed.rows().into_iter().map(nearest));
    rows.sort_unstable();
    rows.dedup();
    let draws = gp.sample_posterior(x, count, &mut rng(1))?.select(Axis(1), &rows);
    let joint = gp.predict_joint(&x.select(Axis(0), &rows))?;
    // Each value given all earlier ones is standard normal, unless they leave it no variance beyond rounding.
    let (mut covariance, mut errors, mut squares) = (joint.covariance().clone(), draws - joint.mean(), Vec::new());
    let least = 1e-9 * gp.kernel().eval(&x.row(0).to_vec(), &x.row(0).to_vec());
    loop {
        let pivot = (0..rows.len()).max_by(|&a, &b| covariance[[a, a]].total_cmp(&covariance[[b, b]])).unwrap();
        let (variance, column) = (covariance[[pivot, pivot]], covariance.row(pivot).to_owned().insert_axis(Axis(0)));
        if variance < least {
            break;
        }
        let error = errors.column(pivot).to_owned();
        squares.extend(error.pow2() / variance);
        errors -= &(error.insert_axis(Axis(1)).dot(&column) / variance);
        covariance -= &(column.t().dot(&column) / variance);
    }
    assert_close(&errors, &Array2::zeros(errors.dim()), 6.0 * least.sqrt());
    let (mean, error) = (squares.iter().sum::<f64>() / squares.len() as f64, (2.0 / squares.len() as f64).sqrt());
    assert!((mean - 1.0).abs() < 4.0 * error && squares.iter().all(|square| *square < 25.0), "{mean} ± {error}");
    Ok(())
}

fn square() -> Array2<f64> {
    grid([(0.0..=1.0, 251), (0.0..=1.0, 271)]).unwrap()
}

/// Between nodes, on one, within rounding of one, outside the grid, and very far from it.
fn observed_around_the_square() -> Array2<f64> {
    let special = array![[0.2, 0.0], [0.1 + 0.2, 1.0], [0.5001, 0.5], [0.5003, 0.501], [1.01, 0.5], [-3e5, 7e8]];
    ndarray::concatenate![Axis(0), special, points(9, 2, 4) * 1.2 - 0.1]
}

#[test]
fn grids_are_exact_for_short_and_long_scales() -> Result<()> {
    let kernels = [0.01, 0.3, 20.0].map(|scale| Matern32::new(scale).boxed()).into_iter().chain([
        Matern12::ard([0.05, 3.0]).boxed(),
        Matern52::new(0.8).with_variance(1e-12).boxed(),
        Rbf::ard([0.007, 0.5]).boxed(),
        RationalQuadratic::new(0.03, 0.2).boxed(),
    ]);
    let (x, observed) = (square(), observed_around_the_square());
    for kernel in kernels {
        let prior = dense(kernel, 0.0)?;
        assert_exact_on_grid(&prior, &x, &observed, 5)?;
        assert_exact_on_grid(&prior.condition(&observed, &Array1::zeros(15))?, &x, &observed, 5)?;
    }
    Ok(())
}

#[test]
fn grids_are_exact_for_composites() -> Result<()> {
    let (x, observed) = (square(), observed_around_the_square().slice_move(s![..5, ..]));
    for kernel in [
        Matern32::new(0.02) * Cosine::ard([0.03, 0.05]) + Cosine::new(0.7),
        Matern12::new(0.4) * Periodic::new(2.0, 0.3) + Linear::new() + Constant::new(2.0),
        Oscillator::new(0.2, 3.0).on_columns([1]) * Matern12::new(0.3).on_columns([0]),
        2.0 * (Rbf::new(0.2) + White::new(0.1) + White::new(0.3).on_columns([0])),
    ] {
        let gp = dense(kernel, 1e-4)?.condition(&observed, &targets(&observed, 0.0))?;
        assert_exact_on_grid(&gp, &x, &observed, 5)?;
    }
    Ok(())
}

#[test]
fn grids_are_noticed_in_any_order_and_number_of_columns() -> Result<()> {
    let scrambled: Vec<usize> = (0..320 * 300).map(|row| row * 7919 % (320 * 300)).filter(|row| row % 7 != 3).collect();
    let descending = grid([(1.0..=0.0, 320), (0.7..=-0.2, 300)])?;
    for x in [
        descending.slice(s![.., ..;-1]).to_owned(),
        descending.select(Axis(0), &scrambled),
        Array1::linspace(-0.3, 900.0, 70_000).insert_axis(Axis(1)),
        grid([(0.0..=1.0, 41), (0.0..=1.0, 40), (0.0..=0.5, 42)])?,
        grid([(0.0..=1.0, 260), (0.4..=0.4, 1), (0.0..=1.0, 260)])?,
    ] {
        let observed = points(6, x.ncols(), 1);
        let gp = dense(Matern32::new(0.2), 1e-3)?.condition(&observed, &targets(&observed, 0.1))?;
        assert_exact_on_grid(&gp, &x, &observed, 4)?;
    }
    Ok(())
}

#[test]
fn a_rounded_grid_is_drawn_as_a_grid() -> Result<()> {
    let even = grid([(0.0..=1.0, 300), (0.0..=1.0, 300)])?;
    let (decimals, singles) = (even.mapv(|x| (x * 1e6).round() / 1e6), even.mapv(|x| f64::from(x as f32)));
    for kernel in [Matern32::new(0.1).boxed(), Matern12::new(0.1).boxed()] {
        let prior = dense(kernel, 0.0)?;
        for x in [&decimals, &singles] {
            assert_eq!(prior.sample_prior(x, 1, &mut rng(1))?, prior.sample_prior(&even, 1, &mut rng(1))?);
        }
    }
    let observed = decimals.select(Axis(0), &[7, 40_000, 71_234]);
    let gp = dense(Matern32::new(0.1), 1e-2)?.condition(&observed, &[1.0, 0.0, -1.0])?;
    assert_exact_on_grid(&gp, &decimals, &observed, 5)?;
    // With gaps, the levels are counted from a step that was rounded too.
    let long = Array1::from_iter((0..=90_000).filter(|i| i % 7 != 3).map(|i| f64::from(i) / 3000.0));
    let draw = |x: &Array1<f64>| dense(Matern32::new(0.1), 0.0)?.sample_prior(x, 1, &mut rng(1));
    assert_eq!(draw(&long.mapv(|x| (x * 1e6).round() / 1e6))?, draw(&long)?);
    // Here the same rounding moves a covariance by 6e-4.
    assert!(matches!(
        dense(Matern32::new(0.001), 0.0)?.sample_prior(&decimals, 1, &mut rng(1)),
        Err(Error::TooLarge { .. })
    ));
    Ok(())
}

#[test]
fn columns_that_only_a_trend_reads_need_not_be_a_grid() -> Result<()> {
    let (x, observed) = (ndarray::concatenate![Axis(1), points(251 * 271, 1, 3), square()], points(6, 3, 1));
    let field = Matern32::new(0.2).on_columns([1, 2]);
    for kernel in [field.clone(), field + Linear::new()] {
        let prior = GaussianProcess::builder(kernel).noise_variance(1e-3).mean(Mean::linear_with(1.0, [5.0, 0.0, 0.0]));
        assert_exact_on_grid(&prior.build()?.condition(&observed, &targets(&observed, 0.1))?, &x, &observed, 4)?;
    }
    Ok(())
}

#[test]
fn many_observations_off_the_grid_leave_the_right_variance() -> Result<()> {
    let (x, observed) = (grid([(0.0..=1.0, 100), (0.0..=1.0, 100)])?, points(150, 2, 1) * 1.5 - 0.3);
    for kernel in [Matern12::new(0.5).boxed(), Matern52::new(0.5).boxed(), Rbf::new(0.03).boxed()] {
        let gp = dense(kernel, 0.0)?.condition(&observed, &targets(&observed, 0.0))?;
        assert_exact_on_grid(&gp, &x, &observed, 10)?;
    }
    Ok(())
}

#[test]
fn the_prior_of_an_approximate_solver_is_exact_on_a_grid() -> Result<()> {
    let prior = GaussianProcess::builder(Matern32::new(0.3));
    let [approximate, exact] = [Solver::vecchia(3), Solver::dense()]
        .map(|solver| prior.clone().solver(solver).build()?.sample_prior(&square(), 1, &mut rng(1)));
    assert_eq!(approximate?, exact?);
    Ok(())
}

#[test]
fn a_grid_of_timestamps_keeps_its_digits() -> Result<()> {
    let (x, observed) = (Array1::range(0.0, 70_000.0, 1.0), array![3.25, 40_000.5]);
    let draw = |shift: f64| {
        let gp = dense(RationalQuadratic::new(2.0, 30.0), 0.01)?.condition(&(&observed + shift), &[1.0, -1.0])?;
        gp.sample_posterior(&(&x + shift), 1, &mut rng(1))
    };
    assert_close(&draw(1e13)?, &draw(0.0)?, 1e-12);
    Ok(())
}

#[test]
fn what_is_nearly_a_grid_is_not_taken_for_one() -> Result<()> {
    let mut x = grid([(0.0..=1.0, 40), (0.0..=1.0, 40)])?;
    x[[1, 1]] = 1e-9;
    let draws = dense(Matern12::new(0.02), 0.0)?.sample_prior(&x, 100, &mut rng(1))?;
    let step = (&draws.column(1) - &draws.column(0)).insert_axis(Axis(1));
    assert_moments(&step, &array![0.0], &array![[2e-9 / 0.02]]);
    Ok(())
}

#[test]
fn a_grid_whose_smallest_embedding_is_indefinite() -> Result<()> {
    let (x, kernel) = (grid([(0.0..=1.0, 3)])?, Rbf::new(1.0));
    let draws = dense(kernel.clone(), 0.0)?.sample_prior(&x, 100_000, &mut rng(1))?;
    assert_moments(&draws, &Array1::zeros(3), &plain_covariance(&kernel, &x, &x));
    Ok(())
}

#[test]
fn making_grids() -> Result<()> {
    assert_eq!(
        grid([(0.1..=0.7, 2), (5.0..=9.0, 1), (1.0..=0.0, 2)])?,
        array![[0.1, 5.0, 1.0], [0.1, 5.0, 0.0], [0.7, 5.0, 1.0], [0.7, 5.0, 0.0]]
    );
    assert_eq!(grid([(0.0..=1.0, usize::MAX), (0.0..=1.0, 0)])?.dim(), (0, 2));
    assert_error_mentions(grid([(0.0..=1.0, 2), (0.0..=f64::NAN, 2)]), &["axes[1]", "NaN"]);
    assert!(matches!(grid([(0.0..=1.0, usize::MAX), (0.0..=1.0, 3)]), Err(Error::TooLarge { .. })));
    Ok(())
}
