//! The sphere, rotations, categories, any smoothness, several outputs, and series with seasons or regressors.

use std::f64::consts::{PI, TAU};

use approx::{assert_abs_diff_eq, assert_relative_eq};
use gaussian_process::kernel::*;
use gaussian_process::{GaussianProcess, Kernel, Mean, Parameter, Result, Solver};
use ndarray::{Array1, Array2, Axis, array, s};

use crate::support::*;

/// Longitudes from 100 to 260, which is across the date line; latitudes; and three codes.
fn places(rows: usize, seed: u64) -> Array2<f64> {
    let mut x = points(rows, 3, seed) * array![160.0, 170.0, 3.0] + array![100.0, -85.0, 0.0];
    x.column_mut(2).mapv_inplace(f64::floor);
    x
}

/// For [`places`].
fn kernels() -> Vec<Composite> {
    let coregion = || Coregion::new().on_columns([2]);
    vec![
        Matern32::new(4000.0).on_sphere().on_columns([0, 1]),
        Spherical::new(9000.0).on_sphere().on_columns([0, 1]) + Spherical::ard([90.0, 60.0]).on_columns([0, 1]),
        Matern::ard([30.0, 90.0], 1.7).rotated(0.5).on_columns([1, 0]),
        1.0 * Matern52::ard([60.0, 50.0, 0.9]).categorical([2]),
        RationalQuadratic::new(1.2, 0.7).categorical([0]).on_columns([2]) * Rbf::new(50.0).on_columns([1]),
        Rbf::new(5000.0).on_sphere().on_columns([0, 1]) * coregion() + Matern52::new(40.0).on_columns([0]) * coregion(),
    ]
}

/// With outputs that are correlated and differ in size, where it has any.
fn conditioned(kernel: Composite, x: &Array2<f64>, solver: Solver) -> Result<GaussianProcess> {
    let prior = GaussianProcess::builder(kernel).noise_variance(0.1).solver(solver).build()?;
    let gp = prior.condition(x, &targets(&(x / 100.0), 0.3))?;
    let value = |(index, named): (usize, &gaussian_process::NamedParameter)| match named.name() {
        name if name.contains("correlation") => 0.9 * (index as f64).cos(),
        name if name.contains("relative") => 1.0 + 0.7 * (index as f64).sin(),
        _ => named.value(),
    };
    gp.with_parameters(&gp.parameters().iter().enumerate().map(value).collect::<Vec<_>>())
}

/// One noisy draw from the kernel.
fn simulated(kernel: impl Kernel, x: &Array2<f64>, noise: f64, seed: u64) -> Result<Array1<f64>> {
    let draw = GaussianProcess::new(kernel)?.sample_prior(x, 1, &mut rng(seed))?.remove_axis(Axis(0));
    Ok(draw + noise * jitters(0..x.nrows()))
}

#[test]
fn the_sphere_has_no_date_line_and_one_point_at_each_pole() -> Result<()> {
    let kernel = Matern12::new(100.0).on_sphere();
    let across = kernel.cross_covariance(&[[179.5, 0.0]], &[[-179.5, 0.0], [180.5, 0.0], [900.5, 0.0]])?;
    assert_close(&across, &Array2::from_elem((1, 3), 0.3289218307), 1e-10);
    let polar = kernel.cross_covariance(&[[0.0, 90.0], [77.0, 90.0]], &[[-130.0, 90.0], [10.0, 89.0]])?;
    assert_close(&polar, &array![[1.0, 0.3289218307], [1.0, 0.3289218307]], 1e-10);
    Ok(())
}

#[test]
fn each_geometry_is_a_plain_kernel_on_other_coordinates() -> Result<()> {
    let x = places(40, 1);
    let cartesian = Array2::from_shape_fn((40, 3), |(i, j)| {
        let (east, north) = (x[[i, 0]].to_radians(), x[[i, 1]].to_radians());
        6371.0 * [north.cos() * east.cos(), north.cos() * east.sin(), north.sin()][j]
    });
    let on_sphere = Matern32::new(3000.0).on_sphere().on_columns([0, 1]);
    assert_close(&on_sphere.covariance(&x)?, &Matern32::new(3000.0).covariance(&cartesian)?, 1e-14);

    let (plane, (sin, cos)) = (x.slice(s![.., ..2]).round(), 0.5f64.sin_cos());
    let turned = Matern32::ard([30.0, 90.0]).covariance(&plane.dot(&array![[cos, -sin], [sin, cos]]))?;
    assert_close(&Matern32::ard([30.0, 90.0]).rotated(0.5).covariance(&(plane + 1e13))?, &turned, 1e-14);

    let one_hot =
        Array2::from_shape_fn((40, 4), |(i, j)| if j < 3 { f64::from(x[[i, 2]] == j as f64) } else { x[[i, 0]] });
    let expected = Rbf::ard([2f64.sqrt(), 2f64.sqrt(), 2f64.sqrt(), 50.0]).covariance(&one_hot)?;
    assert_close(&Rbf::ard([1.0, 50.0]).categorical([0]).on_columns([2, 0]).covariance(&x)?, &expected, 1e-14);
    Ok(())
}

#[test]
fn matern_has_the_values_of_forty_digit_arithmetic() -> Result<()> {
    let distances = [1e-9, 0.01, 0.7, 4.0, 25.0];
    let references = [
        (0.05, [8.8908029176642e-1, 4.4408589072836e-1, 1.527917259915e-1, 2.9305047673615e-2, 1.7814858105749e-5]),
        (0.3, [9.9999674088034e-1, 9.4836726701495e-1, 4.0838516194686e-1, 2.394556089021e-2, 1.4576464642783e-9]),
        (1.0, [1.0, 9.9951253312742e-1, 6.0614784374386e-1, 1.1070734099162e-2, 3.3281399725829e-15]),
        (1.0000001, [1.0, 9.9951253332379e-1, 6.0614785788783e-1, 1.107073318371e-2, 3.3281353280279e-15]),
        (7.3, [1.0, 9.9994206548699e-1, 7.581528883088e-1, 1.7039081821115e-3, 1.5705067158662e-33]),
        (100.0, [1.0, 9.9994949623787e-1, 7.8101311462572e-1, 4.1812156643486e-4, 2.7825487441858e-80]),
    ];
    for (nu, expected) in references {
        let kernel = Matern::new(1.0, nu);
        for ((tiled, distance), expected) in
            kernel.cross_covariance(&[0.0], &distances)?.iter().zip(distances).zip(expected)
        {
            assert_relative_eq!(*tiled, expected, max_relative = 1e-11, epsilon = 0.0);
            assert_relative_eq!(kernel.eval(&[0.0], &[distance]), expected, max_relative = 1e-12, epsilon = 0.0);
        }
        check_conformance(&kernel, &[0.0, 0.0, 1e-7, 0.4, 3.0, 1e50])?;
    }
    let x = points(60, 2, 1).powi(9);
    assert_close(&Matern::new(0.3, 2.5).covariance(&x)?, &Matern52::new(0.3).covariance(&x)?, 1e-14);
    assert_close(&Matern::new(0.3, 1e100).covariance(&x)?, &Rbf::new(0.3).covariance(&x)?, 1e-10);
    let series = GaussianProcess::new(Matern::new(1.0, Parameter::fixed(1.5)))?.condition(&[0.0], &[1.0])?;
    assert_eq!(series.solver(), Solver::state_space());
    assert_relative_eq!(series.predict_mean(&[1.0])?[0], Matern32::new(1.0).eval(&[0.0], &[1.0]), epsilon = 1e-15);
    Ok(())
}

#[test]
fn posteriors_equal_the_textbook_and_derivatives_equal_differences() -> Result<()> {
    let (x, at) = (places(45, 1), places(9, 2));
    for kernel in kernels() {
        let gp = conditioned(kernel, &x, Solver::dense())?;
        let textbook = Textbook::new(&gp.kernel(), &x, &targets(&(&x / 100.0), 0.3), &Array1::from_elem(45, 0.1), &at);
        assert_relative_eq!(gp.log_marginal_likelihood(), textbook.evidence, epsilon = 1e-9);
        assert_close(&gp.predict(&at)?.mean, &textbook.mean, 1e-10);
        assert_close(gp.predict_joint(&at)?.covariance(), &textbook.covariance, 1e-10);
        check_conformance(&gp.kernel(), &x.slice(s![..11, ..]))?;

        let (slopes, drawn) = (gp.predict_gradient(&at)?, gp.sample_function(&mut rng(1))?);
        for (column, step) in (Array2::<f64>::eye(3) * 1e-6).rows().into_iter().enumerate().take(2) {
            let (above, below) = (gp.predict(&(&at + &step))?, gp.predict(&(&at - &step))?);
            assert_close(&slopes.of_mean.column(column), &((above.mean - below.mean) / 2e-6), 1e-7);
            assert_close(&slopes.of_variance.column(column), &((above.variance - below.variance) / 2e-6), 1e-7);
            let change = drawn.eval(&(&at + &step))? - drawn.eval(&(&at - &step))?;
            assert_close(&drawn.gradient(&at)?.column(column), &(change / 2e-6), 1e-5);
        }
    }
    Ok(())
}

#[test]
fn drawn_functions_have_the_kernels_covariance() -> Result<()> {
    let x = places(7, 3) * array![0.4, 0.4, 1.0];
    for kernel in kernels() {
        let prior = conditioned(kernel, &x, Solver::dense())?.without_observations();
        let (mut draws, mut rng) = (Array2::zeros((250, 7)), rng(1));
        for mut draw in draws.rows_mut() {
            draw.assign(&prior.sample_function(&mut rng)?.eval(&x)?);
        }
        assert_moments(&draws, &Array1::zeros(7), &prior.kernel().covariance(&x)?);
    }
    Ok(())
}

#[test]
fn grids_are_drawn_with_the_kernels_covariance() -> Result<()> {
    let x = Array2::from_shape_fn((10_000, 2), |(i, j)| [i / 100, i % 100][j] as f64);
    let nodes = [0, 1, 101, 200, 303, 9999];
    for kernel in
        [Spherical::new(6.0).boxed(), Matern::new(20.0, 0.7).boxed(), Rbf::ard([1.0, 4.0]).rotated(0.7).boxed()]
    {
        let draws = GaussianProcess::new(kernel.clone())?.sample_prior(&x, 200, &mut rng(1))?;
        assert_moments(
            &draws.select(Axis(1), &nodes),
            &Array1::zeros(6),
            &kernel.covariance(&x.select(Axis(0), &nodes))?,
        );
    }
    Ok(())
}

#[cfg(feature = "serde")]
#[test]
fn models_are_saved_with_their_geometry_and_outputs() -> Result<()> {
    let (x, at) = (places(30, 1), places(5, 2));
    for kernel in kernels() {
        let gp = conditioned(kernel, &x, Solver::dense())?;
        let json = serde_json::to_string(&gp).unwrap();
        let loaded: GaussianProcess = serde_json::from_str(&json).unwrap();
        assert_eq!((loaded.to_string(), loaded.predict(&at)?), (gp.to_string(), gp.predict(&at)?));
        let damaged = json.replace("\"codes\":[0.0,1.0,2.0]", "\"codes\":[0.0,1.0,2.0,3.0]");
        assert_eq!(serde_json::from_str::<GaussianProcess>(&damaged).is_ok(), damaged == json);
    }
    Ok(())
}

#[test]
fn a_fit_finds_the_angle_the_smoothness_and_kilometres() -> Result<()> {
    let x = points(250, 2, 1) * 1e4 + 5e6;
    for angle in [0.0, 0.8, 2.0] {
        let y = simulated(Matern32::ard([4000.0, 800.0]).rotated(angle), &x, 0.05, 1)?;
        let gp = GaussianProcess::new(Matern32::ard_auto().rotated(0.0))?.fit(&x, &y)?;
        let [along, across, found] = ["length_scale[0]", "length_scale[1]", "angle"]
            .map(|name| gp.parameter(&format!("matern32.{name}")).unwrap());
        let of_longer_axis = found + if along < across { 0.5 * PI } else { 0.0 };
        assert!((of_longer_axis - angle).sin().abs() < 0.1 && (along / across).ln().abs() > 1.2, "{gp}");
    }
    for (nu, range) in [(0.5, 0.3..0.8), (3.0, 2.0..5.0)] {
        let y = simulated(Matern::new(3000.0, nu), &x, 0.01, 2)?;
        let gp = GaussianProcess::builder(Matern::new(1.0, 1.0))
            .noise_variance(Parameter::fixed(1e-4))
            .build()?
            .fit(&x, &y)?;
        assert!(range.contains(&gp.parameter("matern.nu").unwrap()), "{gp}");
    }

    let x = places(200, 1).slice_move(s![.., ..2]);
    let y = simulated(Matern32::new(2000.0).on_sphere(), &x, 0.05, 3)?;
    let prior = GaussianProcess::new(Matern32::ard_auto().on_sphere())?;
    let (gp, wrapped) = (prior.fit(&x, &y)?, prior.fit(&x.mapv(|x| if x > 180.0 { x - 360.0 } else { x }), &y)?);
    let [length, same] = [&gp, &wrapped].map(|gp| gp.parameter("matern32.length_scale").unwrap());
    assert!((1500.0..2700.0).contains(&length), "{gp}");
    assert_relative_eq!(length, same, max_relative = 1e-4);
    Ok(())
}

#[test]
fn the_numbering_of_codes_changes_no_fit() -> Result<()> {
    let recoded = |x: &Array2<f64>| {
        Array2::from_shape_fn(x.dim(), |(i, j)| if j == 2 { [7.0, -3.0, 100.0][x[[i, j]] as usize] } else { x[[i, j]] })
    };
    let (x, at) = (places(160, 1), places(10, 2));
    let y = simulated(Matern52::ard([60.0, 50.0, 1.5]).categorical([2]), &x, 0.1, 1)?;
    let by_outputs = Matern52::new(1.0).on_columns([0, 1]) * Coregion::new().on_columns([2]);
    for kernel in [1.0 * Matern52::ard_auto().categorical([2]), by_outputs] {
        let prior = GaussianProcess::new(kernel)?;
        let found = prior.fit(&recoded(&x), &y)?.predict_mean(&recoded(&at))?;
        assert_close(&found, &prior.fit(&x, &y)?.predict_mean(&at)?, 1e-9);
    }
    let gp = conditioned(1.0 * Rbf::new(0.5).categorical([2]), &x, Solver::dense())?;
    let unseen = gp.predict_mean(&[0.5, 3.0, -9.0].map(|code| [x[[0, 0]], x[[0, 1]], code]))?;
    assert!(unseen[0] != 0.0 && unseen[0] == unseen[1] && unseen[0] == unseen[2]);
    Ok(())
}

#[test]
fn a_fit_finds_the_covariance_of_the_outputs() -> Result<()> {
    let sites = points(70, 2, 1);
    let mixing = array![[1.0, 0.0, 0.0], [2.4, 1.8, 0.0], [-0.3, 0.0, 0.4]];
    let values = mixing.dot(&GaussianProcess::new(Matern32::new(0.1))?.sample_prior(&sites, 3, &mut rng(1))?);
    let x = Array2::from_shape_fn((210, 3), |(i, j)| if j < 2 { sites[[i % 70, j]] } else { (i / 70) as f64 });
    let kernel = Matern32::new(Parameter::fixed(0.1)).on_columns([0, 1]) * Coregion::new().on_columns([2]);
    let gp = GaussianProcess::new(kernel)?.fit(&x, &(&values.flatten() + 0.02 * jitters(0..210)))?;
    // Without noise, the likeliest matrix would be the covariance of the whitened values.
    let likeliest = values.dot(&invert(Matern32::new(0.1).covariance(&sites)?).0).dot(&values.t()) / 70.0;
    let (found, scales) = (gp.kernel().covariance(&x.slice(s![..;70, ..]))?, likeliest.diag().sqrt());
    let correlation = likeliest[[1, 0]] / scales[0] / scales[1];
    assert_abs_diff_eq!(gp.parameter("coregion.correlation[1, 0]").unwrap(), correlation, epsilon = 0.03);
    assert_close(&((found - &likeliest) / &scales / scales.insert_axis(Axis(1))), &Array2::zeros((3, 3)), 0.1);
    Ok(())
}

#[test]
fn outputs_are_independent_until_fitted_and_may_arrive_one_by_one() -> Result<()> {
    assert_eq!(
        Coregion::new().covariance(&[5.0, -1.0, 5.0])?,
        array![[1.0, 0.0, 1.0], [0.0, 1.0, 0.0], [1.0, 0.0, 1.0]]
    );
    let prior = GaussianProcess::new(Rbf::new(1.0).on_columns([0]) * Coregion::new().on_columns([1]))?;
    let (x, y) = ([[0.0, 0.0], [1.0, 0.0], [0.5, 4.0]], [1.0, 2.0, 3.0]);
    let (first, at_once) = (prior.condition(&x[..2], &y[..2])?, prior.condition(&x, &y)?);
    let in_turn = first.condition(&x[2..], &y[2..])?;
    assert_eq!(in_turn.parameters(), at_once.parameters());
    assert_close(&in_turn.log_marginal_likelihood_gradient()?, &at_once.log_marginal_likelihood_gradient()?, 1e-12);

    let unseen = ["x[0, 1]", "4.0", "outputs that coregion has seen"];
    assert_error_mentions(first.predict(&x[2..]), &unseen);
    assert_error_mentions(first.sample_function(&mut rng(1))?.eval(&x[2..]), &unseen);
    assert_error_mentions(prior.fit(&x[..2], &y[..2])?.condition(&x[2..], &y[2..]), &unseen);
    assert_eq!(prior.fit(&x[..2], &y[..2])?.fit(&x[2..], &y[2..])?.observation_count(), 3);
    Ok(())
}

#[test]
fn bad_input_is_named() -> Result<()> {
    let globe = GaussianProcess::new(Rbf::new(1e3).on_sphere())?;
    let (gp, beyond, words) =
        (globe.condition(&[[0.0, 90.0]], &[1.0])?, [[0.0, 0.0], [0.0, 91.0]], ["[1, 1]", "91", "latitude"]);
    assert_error_mentions(globe.fit(&beyond, &[1.0, 2.0]), &words);
    assert_error_mentions(globe.predict(&beyond), &words);
    assert_error_mentions(gp.condition(&beyond, &[1.0, 2.0]), &words);
    assert_error_mentions(gp.predict(&beyond), &words);
    assert_error_mentions(gp.kernel().cross_covariance(&[[0.0, 0.0]], &beyond), &words);

    let on =
        |kernel: Box<dyn Kernel>, columns| GaussianProcess::new(kernel)?.condition(&points(70, columns, 1), &[0.0; 70]);
    assert_error_mentions(on(Rbf::new(1.0).on_sphere().boxed(), 3), &["is 3", "longitude", "on_columns"]);
    assert_error_mentions(on(Rbf::ard([1.0, 2.0]).on_sphere().boxed(), 2), &["single length"]);
    assert_error_mentions(on(Rbf::new(1.0).rotated(0.1).boxed(), 1), &["is 1", "plane"]);
    assert_error_mentions(on(Rbf::new(1.0).rotated(f64::NAN).boxed(), 2), &["rbf.angle"]);
    assert_error_mentions(on(Rbf::new(1.0).rotated(0.1).on_sphere().boxed(), 2), &["only one of"]);
    assert_error_mentions(on(Rbf::new(1.0).categorical([2]).boxed(), 2), &["categorical", "index 2"]);
    assert_error_mentions(on(Spherical::new(1.0).boxed(), 4), &["is 4", "must be 3"]);
    assert_error_mentions(on(Spherical::new(1.0).categorical([0]).boxed(), 2), &["categories", "Matern12"]);
    assert_error_mentions(on(Matern::new(1.0, 0.0).boxed(), 2), &["matern.nu"]);
    assert_error_mentions(on(Coregion::new().boxed(), 2), &["is 2", "on_columns"]);
    assert_error_mentions(on(Coregion::new().boxed(), 1), &["more than 64 outputs"]);
    let outputs = GaussianProcess::new(Coregion::new())?.condition(&[0.0, 1.0], &[1.0, 2.0])?;
    assert_error_mentions(outputs.with_parameters(&[1.0, 1.0, 1.0, 0.0, 0.0]), &["coregion.correlation[1, 0]"]);
    Ok(())
}

#[test]
fn a_series_with_regressors_in_its_mean_equals_the_dense_solver() -> Result<()> {
    let (x, at) = (points(150, 3, 1) * 9.0, points(40, 3, 2) * 9.0);
    for kernel in [1.0 * Matern32::new(0.7), Periodic::new(0.5, 2.0) * Matern12::new(20.0)] {
        let [series, dense] = [Solver::state_space(), Solver::dense()].map(|solver| {
            let prior = GaussianProcess::builder(kernel.clone().on_columns([1])).noise_variance(0.1).solver(solver);
            let prior = prior.mean(Mean::linear_with(1.0, [2.0, -3.0]).on_columns([0, 2])).build()?;
            prior.condition(&x, &targets(&x, 0.3))?.condition(&[[1.0, 9.5, 2.0]], &[0.0])
        });
        let (series, dense) = (series?, dense?);
        assert_close(&series.log_marginal_likelihood_gradient()?, &dense.log_marginal_likelihood_gradient()?, 1e-6);
        assert_close(&series.predict(&at)?.variance, &dense.predict(&at)?.variance, 1e-11);
        assert_close(&series.predict_mean(&at)?, &dense.predict_mean(&at)?, 1e-10);
        assert_close(&series.predict_gradient(&at)?.of_mean, &dense.predict_gradient(&at)?.of_mean, 1e-9);
        let joint = dense.predict_joint(&at)?;
        assert_close(series.predict_joint(&at)?.covariance(), joint.covariance(), 1e-11);
        assert_moments(&series.sample_posterior(&at, 300, &mut rng(1))?, joint.mean(), joint.covariance());
    }
    Ok(())
}

#[test]
fn periodic_in_linear_time_is_exact_at_any_length_scale() -> Result<()> {
    let x = points(700, 1, 1) * 40.0;
    let y = targets(&x, 0.3);
    let [series, dense] = [Solver::default(), Solver::dense()].map(|solver| {
        GaussianProcess::builder(Periodic::new(1.0, 3.0)).noise_variance(0.1).solver(solver).build()?.condition(&x, &y)
    });
    let (series, dense) = (series?, dense?);
    for (length, solver) in [(30.0, Solver::state_space()), (0.1, Solver::state_space()), (1e-4, Solver::dense())] {
        let [found, expected] = [&series, &dense].map(|gp| gp.with_parameters(&[1.5, length, 2.1, 0.1, 0.0]));
        let (found, expected) = (found?, expected?);
        assert_eq!(found.solver(), solver);
        assert_relative_eq!(found.log_marginal_likelihood(), expected.log_marginal_likelihood(), max_relative = 1e-11);
        let slopes = [found, expected].map(|gp| gp.log_marginal_likelihood_gradient());
        assert_close(&(slopes[0].clone()? / slopes[1].clone()?), &Array1::ones(5), 1e-7);
    }
    Ok(())
}

#[test]
fn a_season_is_fitted_from_a_length_scale_that_has_too_many_harmonics() -> Result<()> {
    let (days, season) = (Array1::range(0.0, 800.0, 1.0), |day: f64| (TAU * day / 30.4).sin().exp());
    let prior = GaussianProcess::builder(Periodic::new(1e-4, Parameter::fixed(30.4))).solver(Solver::state_space());
    let gp = prior.build()?.fit(&days, &(days.mapv(season) + 0.1 * jitters(0..800)))?;
    let later = &days + 800.0;
    assert_close(&gp.predict_mean(&later)?, &later.mapv(season), 0.05);
    Ok(())
}

#[test]
fn given_inducing_points_must_lie_on_the_sphere() -> Result<()> {
    let prior = GaussianProcess::builder(Matern32::new(500.0).on_sphere()).solver(Solver::sparse_at(&[[10.0, 120.0]])?);
    assert_error_mentions(prior.build()?.condition(&[[120.0, 10.0]], &[1.0]), &["inducing_points[0, 1]", "latitude"]);
    Ok(())
}
