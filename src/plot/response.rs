//! A process in the units of its targets. Under a likelihood of labels or counts, `predict` gives a latent f, and a picture
//! shows the response instead: the mean of a reading given f, for one trial or an exposure of 1.

use ndarray::{Array, Array1, ArrayView1, Dimension};

use crate::error::Result;
use crate::input::AsPoints;
use crate::model::{GaussianProcess, Observations, Prediction};

/// The probability within one standard deviation of a normal mean.
const ONE_STD_DEV: f64 = 0.6826894921370859;

impl GaussianProcess {
    /// Whether the function is not in the units of the targets.
    pub(super) fn is_linked(&self) -> bool {
        self.assumptions.likelihood.as_deref().is_some_and(|law| law.pointwise().is_some())
    }

    /// The response to each of these values of the function.
    pub(super) fn response<D: Dimension>(&self, mut values: Array<f64, D>) -> Result<Array<f64, D>> {
        if self.is_linked() {
            let known = Prediction::new(values.iter().copied().collect(), Array1::zeros(values.len()))?;
            let means = self.read(known, vec![[1.0, 0.0]; values.len()])?.mean;
            values.iter_mut().zip(means).for_each(|(value, mean)| *value = mean);
        }
        Ok(values)
    }

    /// One end of its interval, its mean, and the other end.
    pub(super) fn response_band(&self, x: &(impl AsPoints + ?Sized), level: f64) -> Result<[Array1<f64>; 3]> {
        let function = self.predict(x)?;
        let (lower, upper) = function.interval(level)?;
        let mean = if self.is_linked() { self.predict_observations(x)?.mean } else { function.mean };
        Ok([self.response(lower)?, mean, self.response(upper)?])
    }

    /// Its mean and standard deviation. Through a link, half the width of the central 68% stands for the second.
    pub(super) fn response_moments(&self, x: &(impl AsPoints + ?Sized)) -> Result<[Array1<f64>; 2]> {
        if self.is_linked() {
            return self.response_band(x, ONE_STD_DEV).map(|[lower, mean, upper]| [mean, 0.5 * (upper - lower).abs()]);
        }
        self.predict(x).map(|function| [function.mean.clone(), function.std_dev()])
    }
}

/// One value for each row, over its trials or its exposure.
pub(super) fn per_unit(rows: &Observations, values: ArrayView1<f64>) -> Array1<f64> {
    values.iter().enumerate().map(|(row, value)| value / rows.size_of(row)).collect()
}
