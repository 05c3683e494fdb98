//! What predictions return, and how they are scored.

mod readings;
mod shape;
mod student;

use std::sync::Arc;

use ndarray::{Array1, Array2, ArrayView1};
pub(crate) use readings::Readings;
pub(super) use readings::each;
pub(crate) use shape::Shape;
pub(super) use shape::{Mixture, Moments};

use crate::error::{Error, Result, ensure_count};
use crate::input::{AsValues, LARGEST_VARIANCE, ensure_values, ensure_within};
use crate::likelihood::Standardised;

/// A distribution for each point.
///
/// It is normal if the parameters are known. After a fit it has heavier tails, and under a likelihood it may be of counts
/// or of positive values; intervals, quantiles and densities follow that shape. Changing `mean` shifts it, and changing `variance` scales it.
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
    pub(crate) shape: Shape,
    /// In the place of the shape, under a likelihood.
    pub(crate) readings: Option<Arc<Readings>>,
}

impl Prediction {
    /// Normal distributions with these means and variances.
    ///
    /// # Errors
    /// If their lengths differ, a number is not finite, or a variance is negative.
    pub fn new(mean: Array1<f64>, variance: Array1<f64>) -> Result<Self> {
        let prediction = Self { mean, variance, ..Self::default() };
        prediction.ensure_consistent().map(|()| prediction)
    }

    /// The standard deviation at each point.
    pub fn std_dev(&self) -> Array1<f64> {
        self.variance.sqrt()
    }

    /// The lower and upper ends of the central interval that holds each value with this probability.
    ///
    /// # Errors
    /// If `level` is not strictly between 0 and 1.
    pub fn interval(&self, level: f64) -> Result<(Array1<f64>, Array1<f64>)> {
        ensure_probability("level", level)?;
        let halves = [0.5 * (1.0 - level), 0.5 * level];
        Ok((self.beyond(halves, -1.0)?, self.beyond(halves, 1.0)?))
    }

    /// The value at each point that has this probability below it.
    ///
    /// ```
    /// use gaussian_process::{Prediction, ndarray::array};
    ///
    /// let lowest_tenth = Prediction::new(array![10.0], array![4.0])?.quantile(0.1)?;
    /// approx::assert_relative_eq!(lowest_tenth[0], 10.0 - 2.0 * 1.2815515655446004, max_relative = 1e-14);
    /// # Ok::<(), gaussian_process::Error>(())
    /// ```
    ///
    /// # Errors
    /// If `probability` is not strictly between 0 and 1.
    pub fn quantile(&self, probability: f64) -> Result<Array1<f64>> {
        ensure_probability("probability", probability)?;
        self.beyond([probability.min(1.0 - probability), (probability - 0.5).abs()], (probability - 0.5).signum())
    }

    /// The probability at each point of a value above this one.
    ///
    /// ```
    /// use gaussian_process::{Prediction, ndarray::array};
    ///
    /// let chance = Prediction::new(array![10.0], array![4.0])?.exceedance(12.0)?;
    /// approx::assert_relative_eq!(chance[0], 0.15865525393145707, max_relative = 1e-14);
    /// # Ok::<(), gaussian_process::Error>(())
    /// ```
    ///
    /// # Errors
    /// If `value` is not finite.
    pub fn exceedance(&self, value: f64) -> Result<Array1<f64>> {
        self.ensure_consistent()?;
        ensure_finite("value", value)?;
        Ok(each(self.mean.len(), &|point| self.exceedance_at(point, value)).into())
    }

    pub(crate) fn exceedance_at(&self, point: usize, value: f64) -> f64 {
        match &self.readings {
            _ if self.variance[point] == 0.0 => f64::from(self.mean[point] > value),
            Some(readings) => {
                let (shift, factor) = readings.change(point, self);
                readings.ask(point, |law, at| law.exceedance((value - shift) / factor, at))
            }
            None => self.shape.at(point).tail(self.standardised(point, value)),
        }
    }

    /// The logarithm of the expected improvement at each point, for a minimisation whose lowest value so far is `best`:
    /// ln E max(`best` − f, 0). It stays accurate where the improvement itself underflows, so that it ranks all points.
    /// It is −∞ only where a value is certain and no lower. To maximise, negate the targets.
    ///
    /// ```
    /// use gaussian_process::{Prediction, ndarray::array};
    ///
    /// let gain = Prediction::new(array![0.0, 100.0], array![1.0, 1.0])?.log_expected_improvement(0.0)?;
    /// approx::assert_relative_eq!(gain[0], -0.5 * std::f64::consts::TAU.ln(), max_relative = 1e-14);
    /// approx::assert_relative_eq!(gain[1], -5010.129578800250, max_relative = 1e-12);
    /// # Ok::<(), gaussian_process::Error>(())
    /// ```
    ///
    /// # Errors
    /// If `best` is not finite, or the prediction came through a likelihood.
    pub fn log_expected_improvement(&self, best: f64) -> Result<Array1<f64>> {
        self.ensure_consistent()?;
        ensure_finite("best", best)?;
        if self.readings.is_some() {
            let reason =
                "the prediction came through a likelihood; use that of `latent().predict`, with `best` in its units";
            return Err(Error::unsupported("give the expected improvement", reason));
        }
        let at = |point: usize| match self.variance[point] {
            0.0 => (best - self.mean[point]).max(0.0).ln(),
            variance => self.shape.at(point).log_shortfall(self.standardised(point, best)) + 0.5 * variance.ln(),
        };
        Ok(each(self.mean.len(), &at).into())
    }

    /// The log density of each of the targets `y`, or its log probability if they are whole numbers by their
    /// likelihood. It is −∞ for one that can't occur.
    ///
    /// # Errors
    /// Unless there is one finite target for each point, and no variance is 0.
    pub fn log_density(&self, y: &(impl AsValues + ?Sized)) -> Result<Array1<f64>> {
        self.log_densities(y.as_values())
    }

    /// The root of the mean squared error against the targets `y`.
    ///
    /// # Errors
    /// Unless there is one finite target for each point, and at least one point.
    pub fn rmse(&self, y: &(impl AsValues + ?Sized)) -> Result<f64> {
        self.average(y.as_values(), &|point, y| (y - self.mean[point]).powi(2)).map(f64::sqrt)
    }

    /// The log density of the targets `y`, averaged over the points. Higher is better. Score noisy targets by
    /// [`predict_observations`](crate::GaussianProcess::predict_observations).
    ///
    /// # Errors
    /// As for [`rmse`](Self::rmse), and if a variance is 0.
    pub fn log_predictive_density(&self, y: &(impl AsValues + ?Sized)) -> Result<f64> {
        let each = self.log_density(y)?;
        self.average(y.as_values(), &|point, _| each[point])
    }

    /// The share of the targets `y` inside their [`interval`](Self::interval). It is near `level` if the
    /// uncertainty is honest.
    ///
    /// # Errors
    /// As for `interval` and [`rmse`](Self::rmse).
    pub fn coverage(&self, y: &(impl AsValues + ?Sized), level: f64) -> Result<f64> {
        let (lower, upper) = self.interval(level)?;
        self.average(y.as_values(), &|point, y| f64::from((lower[point]..=upper[point]).contains(&y)))
    }

    fn beyond(&self, halves: [f64; 2], sign: f64) -> Result<Array1<f64>> {
        self.ensure_consistent()?;
        let Some(readings) = &self.readings else {
            return Ok(Array1::from(self.shape.quantiles(self.mean.len(), halves, sign)) * self.std_dev() + &self.mean);
        };
        let at = |point: usize| {
            let (shift, factor) = readings.change(point, self);
            let probability = if sign < 0.0 { halves[0] } else { 1.0 - halves[0] };
            shift + factor * readings.ask(point, |law, at| law.quantile(probability, at))
        };
        Ok(each(self.mean.len(), &at).into())
    }

    fn standardised(&self, point: usize, value: f64) -> f64 {
        (value - self.mean[point]) / self.variance[point].sqrt()
    }

    fn log_densities(&self, y: ArrayView1<f64>) -> Result<Array1<f64>> {
        self.ensure_consistent()?;
        ensure_values("y", y, self.mean.len())?;
        let Some(readings) = &self.readings else {
            ensure_within("variance", self.variance.view(), f64::MIN_POSITIVE, f64::MAX)?;
            let at = |point: usize| self.shape.at(point).log_density(self.standardised(point, y[point]));
            return Ok((0..y.len()).map(|point| at(point) - 0.5 * self.variance[point].ln()).collect());
        };
        if readings.law.has_noise() {
            ensure_within("variance", self.variance.view(), f64::MIN_POSITIVE, f64::MAX)?;
        }
        let at = |point: usize| {
            let (shift, factor) = readings.change(point, self);
            let y = (y[point] - shift) / factor;
            let density =
                readings.ask(point, |law, at| law.refusal(y, at.size).is_none().then(|| law.log_predictive(y, at)));
            density.map_or(f64::NEG_INFINITY, |density| (density - factor.ln()).max(f64::NEG_INFINITY))
        };
        Ok(each(y.len(), &at).into())
    }

    fn average(&self, y: ArrayView1<f64>, score: &dyn Fn(usize, f64) -> f64) -> Result<f64> {
        self.ensure_consistent()?;
        ensure_values("y", y, self.mean.len())?;
        ensure_count("the number of points", y.len(), y.len().max(1), "or more, for an average")?;
        Ok(y.iter().enumerate().map(|(point, y)| score(point, *y)).sum::<f64>() / y.len() as f64)
    }

    /// The fields are public, and so may have been changed.
    pub(crate) fn ensure_consistent(&self) -> Result<()> {
        let points = self.shape.entries.len().checked_div(self.shape.members);
        let points = points.or(self.readings.as_ref().map(|readings| readings.sizes.len())).unwrap_or(self.mean.len());
        ensure_count("the length of mean", self.mean.len(), points, "the points that were predicted; or use `new`")?;
        ensure_count("the length of variance", self.variance.len(), points, "that of mean")?;
        ensure_within("mean", self.mean.view(), -LARGEST_VARIANCE, LARGEST_VARIANCE)?;
        ensure_within("variance", self.variance.view(), 0.0, f64::MAX)
    }
}

fn ensure_finite(name: &str, value: f64) -> Result<()> {
    value.is_finite().then_some(()).ok_or_else(|| Error::invalid_value(name, value, "finite"))
}

fn ensure_probability(name: &str, value: f64) -> Result<()> {
    let refuse = || Error::invalid_value(name, value, "a probability strictly between 0 and 1, such as 0.95");
    (value > 0.0 && value < 1.0).then_some(()).ok_or_else(refuse)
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
