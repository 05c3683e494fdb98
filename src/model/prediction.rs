//! What predictions return, and how they are scored.

use std::f64::consts::{PI, SQRT_2, TAU};

use ndarray::{Array1, Array2, ArrayView1};

use crate::error::{Error, Result, ensure_count};
use crate::input::{AsValues, LARGEST_VARIANCE, ensure_values, ensure_within};

/// A normal distribution for each point.
///
/// ```
/// use gaussian_process::{GaussianProcess, kernel::Rbf};
///
/// let prediction = GaussianProcess::new(Rbf::new(1.0).with_variance(4.0))?.predict(&[0.0, 1.0])?;
/// let (_, upper) = prediction.interval(0.95)?;
/// approx::assert_relative_eq!(upper[0], 2.0 * 1.959963984540054, max_relative = 1e-15);
/// assert_eq!(prediction.coverage(&[1.0, 7.0], 0.95)?, 0.5);
/// assert_eq!(prediction.rmse(&[1.0, 7.0])?, 5.0);
/// # Ok::<(), gaussian_process::Error>(())
/// ```
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Prediction {
    /// The expected value at each point.
    pub mean: Array1<f64>,
    /// The variance at each point.
    pub variance: Array1<f64>,
}

impl Prediction {
    /// The standard deviation at each point.
    pub fn std_dev(&self) -> Array1<f64> {
        self.variance.sqrt()
    }

    /// The lower and upper ends of the central interval that holds each value with this probability.
    ///
    /// # Errors
    /// If `level` is not strictly between 0 and 1.
    pub fn interval(&self, level: f64) -> Result<(Array1<f64>, Array1<f64>)> {
        if !(level > 0.0 && level < 1.0) {
            return Err(Error::invalid_value("level", level, "a probability strictly between 0 and 1, such as 0.95"));
        }
        self.ensure_consistent()?;
        let half_width = self.std_dev() * std_devs_holding(level);
        Ok((&self.mean - &half_width, &self.mean + half_width))
    }

    /// The root of the mean squared error against the targets `y`.
    ///
    /// # Errors
    /// Unless there is one finite target for each point, and at least one point.
    pub fn rmse(&self, y: &(impl AsValues + ?Sized)) -> Result<f64> {
        self.average(y.as_values(), |error, _| error * error).map(f64::sqrt)
    }

    /// The log density of the targets `y`, averaged over the points. Higher is better. Score noisy targets by
    /// [`predict_observations`](crate::GaussianProcess::predict_observations).
    ///
    /// # Errors
    /// As for [`rmse`](Self::rmse), and if a variance is 0.
    pub fn log_predictive_density(&self, y: &(impl AsValues + ?Sized)) -> Result<f64> {
        ensure_within("variance", self.variance.view(), f64::MIN_POSITIVE, f64::MAX)?;
        self.average(y.as_values(), |error, variance| -0.5 * (error * error / variance + (TAU * variance).ln()))
    }

    /// The share of the targets `y` inside their [`interval`](Self::interval). It is near `level` if the
    /// uncertainty is honest.
    ///
    /// # Errors
    /// As for `interval` and [`rmse`](Self::rmse).
    pub fn coverage(&self, y: &(impl AsValues + ?Sized), level: f64) -> Result<f64> {
        self.interval(level)?;
        let std_devs = std_devs_holding(level);
        self.average(y.as_values(), |error, variance| f64::from(error.abs() <= std_devs * variance.sqrt()))
    }

    fn average(&self, y: ArrayView1<f64>, score: impl Fn(f64, f64) -> f64) -> Result<f64> {
        self.ensure_consistent()?;
        ensure_values("y", y, self.mean.len())?;
        ensure_count("the number of points", y.len(), y.len().max(1), "or more, for an average")?;
        let scores =
            y.iter().zip(&self.mean).zip(&self.variance).map(|((y, mean), variance)| score(y - mean, *variance));
        Ok(scores.sum::<f64>() / y.len() as f64)
    }

    /// The fields are public, and so may have been changed.
    fn ensure_consistent(&self) -> Result<()> {
        ensure_count("the length of variance", self.variance.len(), self.mean.len(), "that of mean")?;
        ensure_within("mean", self.mean.view(), -LARGEST_VARIANCE, LARGEST_VARIANCE)?;
        ensure_within("variance", self.variance.view(), 0.0, f64::MAX)
    }
}

/// The z with P(|Z| ≤ z) = `level`, by Newton's method on ln erfc, which is concave and so always converges.
fn std_devs_holding(level: f64) -> f64 {
    let newton = |x: f64, _| {
        let tail = libm::erfc(x);
        let log_tail = if x < 0.5 { (-libm::erf(x)).ln_1p() } else { tail.ln() };
        x + (log_tail - (-level).ln_1p()) * tail * PI.sqrt() / 2.0 * (x * x).exp()
    };
    SQRT_2 * (0..10).fold((-(-level).ln_1p()).sqrt(), newton)
}

/// The derivatives of a prediction, with one row for each point and one column for each of its coordinates.
///
/// ```
/// use gaussian_process::{GaussianProcess, kernel::Rbf};
///
/// let gp = GaussianProcess::new(Rbf::new(1.0))?.condition(&[0.0], &[1.0])?;
/// approx::assert_relative_eq!(gp.predict_gradient(&[1.0])?.of_mean[[0, 0]], -(-0.5f64).exp());
/// # Ok::<(), gaussian_process::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq)]
pub struct Slopes {
    /// The derivatives of the mean.
    pub of_mean: Array2<f64>,
    /// The derivatives of the variance.
    pub of_variance: Array2<f64>,
}
