//! The multivariate normal distribution, and the public Cholesky factor.

use std::f64::consts::TAU;

use approx::assert_relative_eq;
use gaussian_process::kernel::{Cosine, Matern32};
use gaussian_process::linalg::Cholesky;
use gaussian_process::{Error, GaussianProcess, Kernel, MultivariateNormal, Result, Solver};
use ndarray::{Array1, Array2, array};
use rand_distr::Distribution;

use crate::support::*;

/// A kernel as a user's own, whose values are not trusted.
#[derive(Clone, Debug)]
struct Opaque<K>(K);

impl<K: Kernel + Clone> Kernel for Opaque<K> {
    fn eval(&self, a: &[f64], b: &[f64]) -> f64 {
        self.0.eval(a, b)
    }
}

fn three() -> Result<MultivariateNormal> {
    MultivariateNormal::new(array![0.0, 1.0, 2.0], array![[2.0, 0.6, 0.2], [0.6, 1.0, 0.3], [0.2, 0.3, 1.5]])
}

fn draws(normal: &MultivariateNormal, count: usize) -> Array2<f64> {
    let values = normal.sample_iter(rng(1)).take(count).flatten().collect();
    Array2::from_shape_vec((count, normal.dimension()), values).unwrap()
}

#[test]
fn marginals_conditionals_density_and_draws() -> Result<()> {
    let normal = three()?;
    assert_eq!(normal.marginal(&[2, 0])?.covariance(), array![[1.5, 0.2], [0.2, 2.0]]);
    let others = normal.condition(&[1], &[1.5])?;
    assert_close(others.mean(), &array![0.3, 2.15], 1e-15);
    assert_close(others.covariance(), &array![[1.64, 0.02], [0.02, 1.41]], 1e-15);
    assert_eq!(normal.condition(&[0, 1, 2], &[0.0; 3])?.dimension(), 0);
    assert_eq!(normal.condition(&[], &[0.0; 0])?.covariance(), normal.covariance());

    let ((inverse, log_determinant), step) = (invert(normal.covariance().clone()), array![1.0, -2.0, 0.5]);
    let expected = -0.5 * (step.dot(&inverse.dot(&step)) + log_determinant + 3.0 * TAU.ln());
    assert_relative_eq!(normal.log_density(&(normal.mean() + &step))?, expected, max_relative = 1e-14);
    assert_moments(&draws(&normal, 5000), normal.mean(), normal.covariance());
    Ok(())
}

#[test]
fn a_singular_covariance_is_sampled_and_conditioned() -> Result<()> {
    let covariance = array![[1.0, 2.0, 0.5, 0.0], [2.0, 4.0, 1.0, 0.0], [0.5, 1.0, 1.0, 0.0], [0.0, 0.0, 0.0, 0.0]];
    let normal = MultivariateNormal::new(array![0.0, 0.0, 0.0, 7.0], covariance)?;
    let draws = draws(&normal, 2000);
    assert_close(&draws.column(1), &(2.0 * &draws.column(0)), 1e-14);
    assert_moments(&draws, normal.mean(), normal.covariance());
    let third = normal.condition(&[3, 0, 1], &[7.0, 1.0, 2.0])?;
    assert_close(&array![third.mean()[0], third.covariance()[[0, 0]]], &array![0.5, 0.75], 1e-15);
    assert_error_mentions(normal.condition(&[0, 1], &[1.0, 3.0]), &["values[", "singular"]);
    assert!(matches!(normal.log_density(&[0.0; 4]), Err(Error::NotPositiveDefinite { .. })));
    Ok(())
}

#[test]
fn rounding_in_a_posterior_is_not_blamed_on_the_kernel() -> Result<()> {
    let truth = |x: &Array1<f64>| x.sin() + 0.5 * (2.3 * x).cos();
    let (x, queries) = (Array1::linspace(0.0, 30.0, 200), Array1::linspace(-3.0, 33.0, 100));
    let waves = Cosine::new(TAU) + Cosine::new(TAU / 2.3);
    let conditioned = |kernel: Box<dyn Kernel>, solver: Solver| {
        let prior = |noise| GaussianProcess::builder(kernel.clone()).noise_variance(noise).solver(solver.clone());
        [0.0, 1e-14, 1e-13, 1e-12, 1e-10].map(|noise| prior(noise).build()?.condition(&x, &truth(&x)))
    };
    let fitted = GaussianProcess::new(Cosine::new(1.0) + Cosine::new(1.0))?.fit(&x, &truth(&x));
    let series = conditioned(waves.clone().boxed(), Solver::state_space());
    let dense = [waves.clone().boxed(), Opaque(waves).boxed()].map(|kernel| conditioned(kernel, Solver::dense()));
    for gp in dense.iter().flatten() {
        assert!(gp.clone()?.predict_joint(&queries)?.covariance().iter().all(|covariance| covariance.abs() < 1e-11));
    }
    for gp in dense.into_iter().flatten().chain(series).chain([fitted]) {
        let (joint, direct) = (gp.clone()?.predict_joint(&queries)?, gp?.sample_posterior(&queries, 40, &mut rng(1))?);
        let rest = joint.marginal(&[0, 50, 99])?.condition(&[1], &[joint.mean()[50]])?;
        assert_close(rest.mean(), &truth(&array![-3.0, 33.0]), 1e-4);
        // Rounding may leave the covariance indefinite, but no variable is drawn wider than its own variance.
        for draws in [draws(&joint, 40), direct] {
            let excess = (draws - truth(&queries)).abs() - 5.0 * joint.covariance().diag().sqrt();
            assert!(excess.iter().all(|excess| *excess < 1e-4), "{excess}");
        }
    }
    Ok(())
}

#[test]
fn bad_matrices_and_indices_are_errors() -> Result<()> {
    let new = |covariance: Array2<f64>| MultivariateNormal::new(Array1::zeros(covariance.nrows()), covariance);
    assert_error_mentions(new(array![[1.0, 0.5], [0.4, 1.0]]), &["symmetric", "0.5", "0.4"]);
    assert_error_mentions(new(array![[1.0, f64::NAN], [0.0, 1.0]]), &["covariance[0, 1] is NaN"]);
    let hidden = array![[1.0, 1.0, 1.0], [1.0, 1.0, 0.5], [1.0, 0.5, 1.0]];
    for indefinite in [array![[1.0, 2.0], [2.0, 1.0]], array![[0.0, 1.0], [1.0, 0.0]], array![[-1e-30]], hidden] {
        assert!(matches!(new(indefinite.clone()), Err(Error::NotPositiveDefinite { .. })), "{indefinite}");
        assert!(matches!(Cholesky::new(indefinite), Err(Error::NotPositiveDefinite { .. })));
    }
    assert_error_mentions(three()?.marginal(&[3]), &["index 3", "below 3"]);
    assert_error_mentions(three()?.condition(&[1, 1], &[0.0, 0.0]), &["index 1", "distinct"]);
    assert_error_mentions(three()?.log_density(&[0.0]), &["is 1", "must be 3"]);
    Ok(())
}

#[test]
fn cholesky_solves_in_any_layout() -> Result<()> {
    for size in [0, 1, 33, 200] {
        let matrix = Matern32::new(0.3).covariance(&points(size, 2, 1))? + Array2::<f64>::eye(size) * 0.1;
        let (cholesky, b) = (Cholesky::new(matrix.t().to_owned())?, points(3, size, 2).reversed_axes());
        assert_close(&matrix.dot(&cholesky.solve_many(&b)?), &b, 1e-12);
        assert_close(&matrix.dot(&cholesky.solve(&b.column(1))?), &b.column(1), 1e-12);
        assert_relative_eq!(cholesky.log_determinant(), invert(matrix).1, max_relative = 1e-12);
    }
    Ok(())
}
