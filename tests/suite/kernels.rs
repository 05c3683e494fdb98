//! Kernels, their composites, and their names.

use std::f64::consts::TAU;

use approx::assert_relative_eq;
use gaussian_process::kernel::*;
use gaussian_process::{Error, GaussianProcess, Kernel, Parameter, Result, Solver};
use ndarray::{Array2, array};

use crate::support::*;

/// One of every family, for points of three columns.
pub fn every_kernel() -> Vec<Box<dyn Kernel>> {
    vec![
        Rbf::new(0.7).with_variance(2.0).boxed(),
        Matern12::ard([0.5, 1.0, 2.0]).boxed(),
        Matern32::ard_auto().boxed(),
        Matern52::new(0.4).boxed(),
        RationalQuadratic::ard([0.5, 1.0, 2.0], 0.6).boxed(),
        Periodic::ard([0.5, 1.0, 2.0], 0.6).boxed(),
        Cosine::ard([0.5, -1.0, 2.0]).boxed(),
        SpectralMixture::new([(1.0, 0.5, 0.3), (0.5, 2.0, 0.9)]).boxed(),
        Linear::new().with_bias_variance(0.3).with_offset(0.4).boxed(),
        Polynomial::new(3).with_bias(0.5).with_offset(0.1).boxed(),
        White::new(0.5).boxed(),
        Constant::new(1.5).boxed(),
        Oscillator::new(0.7, 4.0).on_columns([0]).boxed(),
        Oscillator::new(0.7, 0.5).on_columns([1]).boxed(),
        Oscillator::new(0.7, 0.1).on_columns([2]).boxed(),
        Brownian(0.7.into()).boxed(),
        Matern::ard([0.5, 1.0, 2.0], 0.8).boxed(),
        Spherical::new(0.9).boxed(),
        Matern32::new(40.0).on_sphere().on_columns([2, 0]).boxed(),
        Rbf::ard([0.3, 0.8]).rotated(0.5).on_columns([1, 2]).boxed(),
        Matern52::ard([0.5, 1.0, 2.0]).categorical([1]).boxed(),
    ]
}

fn points_with_a_repeat(rows: usize) -> Array2<f64> {
    let x = points(rows, 3, 1);
    Array2::from_shape_fn(x.dim(), |(i, j)| x[[if i == 4 { 0 } else { i }, j]])
}

#[test]
fn every_kernel_conforms_on_both_sides_of_each_vector_width() -> Result<()> {
    let sizes = [1, 7, 8, 9, 31, 32, 33, 70];
    every_kernel().iter().try_for_each(|kernel| {
        sizes.iter().try_for_each(|&rows| check_conformance(kernel, &points_with_a_repeat(rows)))
    })
}

#[test]
fn every_sum_and_product_conforms() -> Result<()> {
    for (a, b) in every_kernel().into_iter().flat_map(|a| every_kernel().into_iter().map(move |b| (a.clone(), b))) {
        let nested = (Parameter::new(0.5) * a.clone() * b.clone() + a) * b.on_columns([2, 0, 1]);
        check_conformance(&nested, &points_with_a_repeat(6))?;
    }
    Ok(())
}

#[test]
fn large_matrices_equal_eval() -> Result<()> {
    let (kernel, a, b) = (Matern52::new(0.5) + Brownian(1.0.into()), points(301, 2, 1), points(523, 2, 2));
    assert_close(&kernel.covariance(&b)?, &plain_covariance(&kernel, &b, &b), 1e-14);
    assert_close(&kernel.cross_covariance(&a, &b)?, &plain_covariance(&kernel, &a, &b), 1e-14);
    Ok(())
}

#[test]
fn the_oscillator_follows_its_closed_forms() {
    for u in [0.0f64, 0.01, 0.3, 0.55, 2.0, 9.0] {
        let at = |quality: f64| Oscillator::new(TAU, quality).eval(&[0.0], &[u]);
        assert_relative_eq!(
            at(0.5 / 0.6),
            (-0.6 * u).exp() * ((0.8 * u).cos() + 0.75 * (0.8 * u).sin()),
            epsilon = 1e-15
        );
        assert_relative_eq!(at(0.4), (4.0 * (-0.5 * u).exp() - (-2.0 * u).exp()) / 3.0, epsilon = 1e-15);
        for quality in [0.5 - 1e-13, 0.5, 0.5 + 1e-13] {
            assert_relative_eq!(at(quality), (1.0 + u) * (-u).exp(), epsilon = 1e-12);
        }
    }
}

#[test]
fn hard_cases_have_their_values() -> Result<()> {
    let between = |kernel: Box<dyn Kernel>, x: Array2<f64>| kernel.covariance(&x).map(|matrix| matrix[[0, 1]]);
    assert_relative_eq!(between(Rbf::new(100.0).boxed(), array![[1e13], [1e13 + 100.0]])?, (-0.5f64).exp());
    assert_relative_eq!(between(Rbf::new(1.0).boxed(), array![[1.7e9], [1.7e9 + 1.0]])?, (-0.5f64).exp());
    assert_relative_eq!(between(Matern52::new(1.0).boxed(), array![[1.0, 1.0], [2.0, 2.0]])?, 0.3172833639540438);
    assert_eq!(between((2.0 * Rbf::new(1.0).on_columns([0])).boxed(), array![[0.0, 0.0], [0.0, 9.0]])?, 2.0);
    assert_eq!(between(White::new(1.0).boxed(), array![[0.0], [1e-200]])?, 0.0);
    assert_eq!(between(Matern52::new(1e-100).boxed(), array![[-1e100], [1e100]])?, 0.0);
    assert_eq!(Periodic::new(1.0, 1.0).covariance(&[[0.0, 0.0], [1.0, 0.0], [0.0, 1.0]])?, Array2::<f64>::ones((3, 3)));
    Ok(())
}

#[test]
fn column_choices_nest() -> Result<()> {
    let kernel = (Rbf::new(1.0).on_columns([1]) + Linear::new()).on_columns([2, 0]);
    assert_relative_eq!(kernel.covariance(&[[1.0, 9.0, 2.0], [2.0, 9.0, 3.0]])?[[0, 1]], (-0.5f64).exp() + 8.0);
    assert_error_mentions(kernel.covariance(&[[0.0, 0.0]]), &["on_columns", "index 2", "below 2"]);
    assert_error_mentions(GaussianProcess::new(kernel.on_columns([0])), &["index 2", "below 1"]);
    assert_error_mentions(GaussianProcess::new(Rbf::new(1.0).on_columns([0usize; 0])), &["no columns"]);
    Ok(())
}

#[test]
fn names_are_unique_paths_and_redundant_variances_are_fixed() -> Result<()> {
    let season = (Rbf::new(9.0) * Periodic::new(1.0, Parameter::fixed(1.0))).named("season");
    let cycle = 2.0 * Matern12::new(1.0) * (Cosine::new(3.0) + Constant::new(1.0));
    let kernel = Rbf::new(1.0).named("trend") + season + Rbf::new(2.0) + Rbf::ard_auto() + cycle + Linear::new();
    let gp = GaussianProcess::new(kernel)?.condition(&[[0.0, 1.0]], &[1.0])?;
    let names: Vec<String> = gp.parameters().iter().map(|parameter| parameter.name().into()).collect();
    let expected = "trend.variance trend.length_scale season.rbf.variance season.rbf.length_scale \
        season.periodic.length_scale rbf.variance rbf.length_scale rbf_2.variance rbf_2.length_scale[0] \
        rbf_2.length_scale[1] matern12.variance matern12.length_scale cosine.period constant.variance linear.variance \
        noise_variance mean.constant";
    assert_eq!(names.join(" "), expected);
    assert_eq!(gp.parameter("season.periodic.period"), Some(1.0));
    assert_eq!(GaussianProcess::new(gp.kernel())?.parameters(), gp.parameters());
    assert_error_mentions(gp.predict_component("season.rbf", &[[0.0, 0.0]]), &["factor"]);
    assert_error_mentions(gp.predict_component("seas", &[[0.0, 0.0]]), &["seas", "trend"]);
    Ok(())
}

fn free_names(gp: &GaussianProcess) -> String {
    let names = gp.parameters().into_iter().map(|parameter| parameter.name().to_owned());
    names.filter(|name| !["noise_variance", "mean.constant"].contains(&&**name)).collect::<Vec<_>>().join(" ")
}

#[test]
fn a_variance_that_was_set_free_is_the_only_scale_of_its_product() -> Result<()> {
    let (rbf, three) = (|| Rbf::new(Parameter::fixed(1.0)), Parameter::new(3.0));
    for (kernel, expected) in [
        (three * rbf(), "factor.variance"),
        (rbf() * three, "factor.variance"),
        (3.0 * rbf(), "rbf.variance"),
        (rbf() * rbf().with_variance(2.0), "rbf_2.variance"),
        (rbf() + rbf() * three, "rbf.variance factor.variance"),
        ((rbf() + rbf()) * three, "rbf_2.variance factor.variance"),
        (three * (Constant::new(1.0) + rbf()), "factor.variance constant.variance"),
    ] {
        let gp = GaussianProcess::new(kernel)?;
        assert_eq!(free_names(&gp), expected);
        assert_eq!(GaussianProcess::new(gp.kernel())?.parameters(), gp.parameters());
    }
    Ok(())
}

#[test]
fn a_wrapped_kernel_has_its_parameters_fitted() -> Result<()> {
    let x = points(40, 1, 1);
    let (y, mapped) = (targets(&x, 0.2), Array2::from_shape_fn((40, 2), |(i, j)| x[[i, 0]].powi(1 + j as i32)));
    // The user's priors replace the default ones, which a wrapper hides.
    let guided = Parameter::new(9.0).with_prior(gaussian_process::Prior::log_normal(1.0, 2.0));
    let prior = |kernel: Box<dyn Kernel>| GaussianProcess::builder(kernel).noise_variance(guided).build();
    let rbf = Rbf::new(guided).with_variance(guided);
    let wrapped = prior(Wrapper(rbf.clone()).boxed())?.fit(&x, &y)?;
    let plain = prior(rbf.boxed())?.fit(&mapped, &y)?;
    assert_relative_eq!(wrapped.log_marginal_likelihood(), plain.log_marginal_likelihood(), epsilon = 1e-3);

    let product = Wrapper((Rbf::ard_auto() * Cosine::new(2.0)).boxed());
    let names = "wrapper.variance[0] wrapper.length_scale[0] wrapper.length_scale[1] wrapper.period";
    assert_eq!(free_names(&GaussianProcess::new(product.clone())?.condition(&[0.5], &[1.0])?), names);
    check_conformance(&product, &x)
}

#[test]
fn a_negative_period_is_the_same_series() -> Result<()> {
    let x = points(30, 1, 1);
    let y = targets(&x, 0.2);
    let [dense, series] = [Solver::dense(), Solver::state_space()].map(|solver| {
        let prior = GaussianProcess::builder(Matern32::new(1.0) * Cosine::new(-0.7)).noise_variance(0.1).solver(solver);
        prior.build()?.condition(&x, &y)?.log_marginal_likelihood_gradient()
    });
    assert_close(&series?, &dense?, 1e-9);
    assert_error_mentions(GaussianProcess::new(Cosine::new(0.0)), &["cosine.period", "negative"]);
    Ok(())
}

#[test]
fn the_signs_of_the_periods_choose_a_diagonal() -> Result<()> {
    let x = points(8, 2, 1);
    for sign in [1.0, -1.0] {
        let (kernel, phases) = (Cosine::ard([2.0, sign * 3.0]), x.dot(&array![TAU / 2.0, sign * TAU / 3.0]));
        assert_close(
            &kernel.covariance(&x)?,
            &Array2::from_shape_fn((8, 8), |(i, j)| (phases[i] - phases[j]).cos()),
            1e-14,
        );
        // The parameters of a mixture take signs too: a variance, two length scales, two periods, the noise, the mean.
        let mixture = GaussianProcess::new(SpectralMixture::ard_auto(1))?.condition(&[[0.0, 0.0]], &[0.0])?;
        let mixture = mixture.with_parameters(&[1.0, 1e9, 1e9, 2.0, sign * 3.0, 0.0, 0.0])?.kernel();
        assert_close(&mixture.covariance(&x)?, &kernel.covariance(&x)?, 1e-14);
        check_conformance(&mixture, &x)?;
    }
    Ok(())
}

#[test]
fn slopes_in_many_columns_equal_differences() -> Result<()> {
    let kernel = Matern52::new(2.0) * Periodic::new(3.0, 1.3) + Rbf::ard((1..=9).map(f64::from)) + Polynomial::new(2);
    let x = points(90, 9, 1);
    let gp = GaussianProcess::builder(kernel).noise_variance(0.1).build()?.condition(&x, &targets(&x, 0.1))?;
    for queries in [1, 150].map(|rows| points(rows, 9, 2)) {
        let slopes = gp.predict_gradient(&queries)?;
        for (column, step) in (Array2::<f64>::eye(9) * 1e-5).rows().into_iter().enumerate() {
            let (above, below) = (gp.predict(&(&queries + &step))?, gp.predict(&(&queries - &step))?);
            assert_close(&slopes.of_mean.column(column), &((above.mean - below.mean) / 2e-5), 1e-6);
            assert_close(&slopes.of_variance.column(column), &((above.variance - below.variance) / 2e-5), 1e-6);
        }
    }
    Ok(())
}

#[test]
fn a_fault_that_a_few_points_hide_shows_in_a_joint_prediction() -> Result<()> {
    let boxcar = GaussianProcess::new(Function(|a, b| f64::from((a - b).abs() < 1.5)))?;
    let x: Vec<f64> = (0..100).map(f64::from).collect();
    let errors = [boxcar.predict_joint(&x).err(), boxcar.sample_prior(&x, 1, &mut rng(1)).err()];
    assert!(errors.iter().all(|error| matches!(error, Some(Error::InvalidKernel { .. }))), "{errors:?}");
    Ok(())
}

#[test]
fn nesting_has_a_limit_and_long_sums_are_flat() -> Result<()> {
    let nested = |levels| (0..levels).fold(1.0 * Constant::new(1.0), |inner, _| (inner + Constant::new(1.0)) * 1.0);
    check_conformance(&nested(100), &[0.0, 1.0])?;
    assert_error_mentions(GaussianProcess::new(nested(10_000)), &["limit", "256"]);
    assert_error_mentions(
        GaussianProcess::new((0..64).fold(nested(1), |half, _| half.clone() + half)),
        &["10000 parts"],
    );
    let long = (1..1000).fold(1.0 * Constant::new(1.0), |sum, _| sum + Constant::new(1.0));
    assert_eq!(long.covariance(&[0.0])?[[0, 0]], 1000.0);
    Ok(())
}

#[derive(Clone, Debug)]
struct Function(fn(f64, f64) -> f64);

impl Kernel for Function {
    fn eval(&self, a: &[f64], b: &[f64]) -> f64 {
        self.0(a[0], b[0])
    }
}

#[test]
fn a_kernel_that_is_not_one_gets_the_blame() -> Result<()> {
    let faults: [fn(f64, f64) -> f64; 5] = [
        |a, b| -(a - b).abs(),
        |_, _| f64::NAN,
        |a, b| if a == b { 1.0 } else { f64::NAN },
        |a, b| (a - b).min(0.0).exp(),
        |a, b| 1.0 + (a - b).abs(),
    ];
    let x = [0.0, 0.5, 2.0];
    for (fault, noise) in faults.into_iter().flat_map(|fault| [(fault, 0.0), (fault, 100.0)]) {
        let prior = GaussianProcess::builder(Function(fault)).noise_variance(noise).build()?;
        let errors = [
            check_conformance(&Function(fault), &x).err(),
            prior.condition(&x, &x).err(),
            prior.fit(&x, &x).err(),
            prior.sample_prior(&x, 1, &mut rng(1)).err(),
            x.iter().try_fold(prior.clone(), |gp, &x| gp.condition(&[x], &[0.0])).err(),
        ];
        assert!(errors.iter().all(|error| matches!(error, Some(Error::InvalidKernel { .. }))), "{errors:?}");
    }
    Ok(())
}
