//! Seeded data, comparisons, and the textbook formulas in plain code.

use std::fmt::Debug;

use approx::abs_diff_eq;
use gaussian_process::{Error, Kernel};
use ndarray::{Array1, Array2, ArrayRef, ArrayRef2, Dimension};
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

pub fn rng(seed: u64) -> StdRng {
    StdRng::seed_from_u64(seed)
}

/// Points in the unit cube.
pub fn points(rows: usize, columns: usize, seed: u64) -> Array2<f64> {
    let mut rng = rng(seed);
    Array2::from_shape_simple_fn((rows, columns), || rng.random())
}

/// A smooth function of the points, plus uniform noise of this width.
pub fn targets(x: &Array2<f64>, noise: f64) -> Array1<f64> {
    let mut rng = rng(77);
    x.rows().into_iter().map(|row| (3.0 * &row).sin().sum() + noise * (rng.random::<f64>() - 0.5)).collect()
}

#[track_caller]
pub fn assert_close<D: Dimension>(found: &ArrayRef<f64, D>, expected: &ArrayRef<f64, D>, tolerance: f64) {
    assert_eq!(found.shape(), expected.shape());
    for ((index, found), expected) in found.indexed_iter().zip(expected) {
        assert!(abs_diff_eq!(found, expected, epsilon = tolerance), "at {index:?}: {found:e} is not {expected:e}");
    }
}

#[track_caller]
pub fn assert_error_mentions<T: Debug>(result: Result<T, Error>, words: &[&str]) {
    let message = result.unwrap_err().to_string();
    assert!(words.iter().all(|word| message.contains(word)), "{message:?} lacks one of {words:?}");
}

/// The mean and covariance of draws, one a row, are within five standard errors of these.
#[track_caller]
pub fn assert_moments(draws: &Array2<f64>, mean: &Array1<f64>, covariance: &Array2<f64>) {
    let (count, deviations) = (draws.nrows() as f64, draws - mean);
    let (sums, products) = (deviations.sum_axis(ndarray::Axis(0)), deviations.t().dot(&deviations));
    for ((i, j), expected) in covariance.indexed_iter() {
        let error = ((covariance[[i, i]] * covariance[[j, j]] + expected * expected) / count).sqrt();
        let found = products[[i, j]] / count;
        assert!((found - expected).abs() <= 5.0 * error + 1e-13, "covariance [{i}, {j}] is {found}, not {expected}");
        assert!(sums[i].abs() <= 5.0 * (covariance[[i, i]] * count).sqrt() + 1e-7 * count, "mean {i} is off");
    }
}

/// The kernel's matrix, by `eval`.
pub fn plain_covariance(kernel: &impl Kernel, a: &ArrayRef2<f64>, b: &ArrayRef2<f64>) -> Array2<f64> {
    Array2::from_shape_fn((a.nrows(), b.nrows()), |(i, j)| kernel.eval(&a.row(i).to_vec(), &b.row(j).to_vec()))
}

/// The inverse of a positive definite matrix and the logarithm of its determinant, by Gauss–Jordan elimination.
pub fn invert(mut matrix: Array2<f64>) -> (Array2<f64>, f64) {
    let (mut inverse, mut log_determinant) = (Array2::eye(matrix.nrows()), 0.0);
    for k in 0..matrix.nrows() {
        let (pivot, column) = (matrix[[k, k]], matrix.column(k).to_owned());
        log_determinant += pivot.ln();
        for half in [&mut matrix, &mut inverse] {
            let row = &half.row(k) / pivot;
            half.rows_mut().into_iter().zip(&column).for_each(|(mut other, factor)| other.scaled_add(-factor, &row));
            half.row_mut(k).assign(&row);
        }
    }
    (inverse, log_determinant)
}

/// A posterior with zero prior mean, through an explicit inverse.
pub struct Textbook {
    pub mean: Array1<f64>,
    pub covariance: Array2<f64>,
    pub evidence: f64,
}

impl Textbook {
    pub fn new(kernel: &impl Kernel, x: &Array2<f64>, y: &Array1<f64>, noise: &Array1<f64>, at: &Array2<f64>) -> Self {
        let (inverse, log_determinant) = invert(plain_covariance(kernel, x, x) + Array2::from_diag(noise));
        let cross = plain_covariance(kernel, at, x);
        Self {
            mean: cross.dot(&inverse.dot(y)),
            covariance: plain_covariance(kernel, at, at) - cross.dot(&inverse).dot(&cross.t()),
            evidence: -0.5 * (y.dot(&inverse.dot(y)) + log_determinant + y.len() as f64 * std::f64::consts::TAU.ln()),
        }
    }
}

/// Brownian motion from −1, with a rate to learn.
#[derive(Clone, Debug)]
pub struct Brownian(pub gaussian_process::Parameter);

impl Kernel for Brownian {
    fn eval(&self, a: &[f64], b: &[f64]) -> f64 {
        self.0.value() * (1.0 + a[0].min(b[0]))
    }

    fn parameters_mut(&mut self) -> Vec<(&'static str, &mut gaussian_process::Parameter)> {
        vec![("rate", &mut self.0)]
    }
}

/// Gives its kernel one more column: the square of the first.
#[derive(Clone, Debug)]
pub struct Wrapper<K>(pub K);

impl<K: Kernel + Clone> Kernel for Wrapper<K> {
    fn eval(&self, a: &[f64], b: &[f64]) -> f64 {
        self.0.eval(&[a[0], a[0] * a[0]], &[b[0], b[0] * b[0]])
    }

    fn parameters_mut(&mut self) -> Vec<(&'static str, &mut gaussian_process::Parameter)> {
        self.0.parameters_mut()
    }
}

/// Points that fill the unit cube evenly: point i has the fractional parts of i√2, i√3, i√5 and so on.
pub fn scattered(rows: std::ops::Range<usize>, columns: usize) -> Array2<f64> {
    let roots = [2.0, 3.0, 5.0, 7.0, 11.0, 13.0, 17.0, 19.0f64].map(f64::sqrt);
    Array2::from_shape_fn((rows.len(), columns), |(i, j)| ((1 + rows.start + i) as f64 * roots[j]).fract())
}

/// √2 sin i², which passes for noise of variance 1.
pub fn jitters(rows: std::ops::Range<usize>) -> Array1<f64> {
    rows.map(|i| 2f64.sqrt() * ((1 + i) as f64).powi(2).sin()).collect()
}

/// At a fit's mode, the evidence is level in each coefficient. Its slope by the logarithm of the variances' common scale
/// is −½ for each of them, since the restricted likelihood counts that many rows fewer.
#[track_caller]
pub fn assert_best_mean_and_scale(gp: &gaussian_process::GaussianProcess) -> Result<(), Error> {
    let mut by_scale = 0.0;
    for (named, slope) in gp.parameters().iter().zip(gp.log_marginal_likelihood_gradient()?) {
        if named.name().starts_with("mean") {
            assert!(slope.abs() < 1e-6, "{} has the slope {slope} in\n{gp}", named.name());
            by_scale += 0.5;
        } else if named.name().ends_with("variance") {
            by_scale += slope * named.value();
        }
    }
    assert!(by_scale.abs() < 1e-6, "the scale has the slope {by_scale} in\n{gp}");
    Ok(())
}
