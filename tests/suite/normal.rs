//! The multivariate normal distribution, and the public Cholesky factor.

use std::f64::consts::TAU;

use approx::assert_relative_eq;
use gaussian_process::kernel::Matern32;
use gaussian_process::linalg::Cholesky;
use gaussian_process::{Error, Kernel, MultivariateNormal, Result};
use ndarray::{Array1, Array2, array};
use rand_distr::Distribution;

use crate::support::*;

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
