//! Means, variances and slopes.

use ndarray::{Array1, Array2, ArrayView2};

use super::{GaussianProcess, Prediction, Slopes, Solved};
use crate::core::vectors::extremes;
use crate::error::{Error, Result};
use crate::input::{AsPoints, Points};
use crate::kernel::Covariance;
use crate::normal::MultivariateNormal;

impl GaussianProcess {
    /// The mean and variance of the function at each of the points `x`, without measurement noise.
    ///
    /// # Errors
    /// If a coordinate is not finite, or the number of columns is wrong.
    pub fn predict(&self, x: &(impl AsPoints + ?Sized)) -> Result<Prediction> {
        self.predict_function(x.as_points()?.view())
    }

    /// The mean and variance of a new observation at each point: [`predict`](Self::predict) plus the shared noise.
    ///
    /// # Errors
    /// As for `predict`.
    pub fn predict_observations(&self, x: &(impl AsPoints + ?Sized)) -> Result<Prediction> {
        let mut prediction = self.predict(x)?;
        prediction.variance += self.noise_variance();
        Ok(prediction)
    }

    /// The mean alone, which is much cheaper when there are many observations.
    ///
    /// # Errors
    /// As for [`predict`](Self::predict).
    pub fn predict_mean(&self, x: &(impl AsPoints + ?Sized)) -> Result<Array1<f64>> {
        self.predict_mean_of(x.as_points()?.view())
    }

    /// The mean and variance of one term of the kernel's sum, by the name that it has in the parameters or got from
    /// [`named`](crate::Kernel::named). The means of all terms and the prior mean add up to that of the process.
    ///
    /// ```
    /// use gaussian_process::{GaussianProcess, Kernel, kernel::{Constant, Rbf}};
    ///
    /// let gp = GaussianProcess::new(Constant::new(3.0).named("level") + Rbf::new(1.0))?.condition(&[0.0], &[8.0])?;
    /// assert_eq!(gp.predict_component("level", &[0.0])?.mean[0], 6.0);
    /// # Ok::<(), gaussian_process::Error>(())
    /// ```
    ///
    /// # Errors
    /// As for [`predict`](Self::predict), and if no term has this name.
    pub fn predict_component(&self, name: &str, x: &(impl AsPoints + ?Sized)) -> Result<Prediction> {
        let x = x.as_points()?;
        let Some(solved) = self.solved_for(x.view())? else { return Ok(Prediction::default()) };
        solved.predict(&solved.kernel.component(name)?, x.view(), vec![0.0; x.nrows()])
    }

    /// The joint distribution of the function at the points `x`.
    ///
    /// # Errors
    /// As for [`predict`](Self::predict), and if the covariance matrix is too large.
    pub fn predict_joint(&self, x: &(impl AsPoints + ?Sized)) -> Result<MultivariateNormal> {
        self.predict_joint_of(x.as_points()?.view())
    }

    /// The derivatives of the predicted mean and variance by the coordinates of each point. Where a kernel has a
    /// kink, as `Matern12` has at an observation, they are the mean of those on either side.
    ///
    /// # Errors
    /// As for [`predict`](Self::predict).
    pub fn predict_gradient(&self, x: &(impl AsPoints + ?Sized)) -> Result<Slopes> {
        self.predict_slopes(x.as_points()?.view())
    }

    /// The prediction of each observation, with its noise, from all the others. It comes in closed form, at the
    /// current parameters.
    ///
    /// # Errors
    /// If a result is beyond the range of `f64`.
    pub fn leave_one_out(&self) -> Result<Prediction> {
        let Some(solved) = &self.solved else { return Ok(Prediction::default()) };
        let (left_out, weights) = (solved.posterior.factorisation().left_out(), solved.posterior.weights(0));
        let errors = weights.iter().zip(&left_out.precisions).map(|(weight, precision)| weight / precision);
        let unexplained = |row: usize| left_out.unexplained.as_ref().map_or(0.0, |unexplained| unexplained[row]);
        let variances: Vec<f64> =
            (0..weights.len()).map(|row| left_out.precisions[row].recip() + unexplained(row)).collect();
        let mean: Array1<f64> =
            self.observations.iter().flat_map(|rows| &rows.y).zip(errors).map(|(y, error)| y - error).collect();
        solved.kernel.ensure_finite("a prediction", mean.iter().chain(&variances))?;
        Ok(Prediction { mean, variance: variances.into() })
    }

    fn predict_function(&self, x: ArrayView2<f64>) -> Result<Prediction> {
        let Some(solved) = self.solved_for(x)? else { return Ok(Prediction::default()) };
        solved.predict(&solved.kernel, x, self.mean().values(x)?)
    }

    fn predict_mean_of(&self, x: ArrayView2<f64>) -> Result<Array1<f64>> {
        let Some(solved) = self.solved_for(x)? else { return Ok(Array1::zeros(0)) };
        let mut mean = self.mean().values(x)?;
        solved.predictor.predict(&solved.kernel, x, &mut [&mut mean], None)?;
        solved.kernel.ensure_finite("a mean", &mean)?;
        Ok(mean.into())
    }

    fn predict_joint_of(&self, x: ArrayView2<f64>) -> Result<MultivariateNormal> {
        let solved = self.solved_for(x)?;
        let Some(Solved { kernel, predictor, .. }) = solved.as_deref() else {
            return MultivariateNormal::new(Array1::zeros(0), Array2::zeros((0, 0)));
        };
        kernel.spot_check(x)?;
        let mut mean = self.mean().values(x)?;
        let covariance = predictor.joint(x, &mut [&mut mean])?;
        kernel.ensure_finite(
            "the joint prediction",
            mean.iter().chain(covariance.iter().filter(|_| kernel.has_custom_part)),
        )?;
        let scales = kernel.variances(Points::new(x).all())?;
        MultivariateNormal::with_scales(mean.into(), covariance, scales).map_err(Error::from_kernel_matrix)
    }

    fn predict_slopes(&self, x: ArrayView2<f64>) -> Result<Slopes> {
        let solved = self.solved_for(x)?;
        let mut slopes = Slopes { of_mean: Array2::zeros(x.dim()), of_variance: Array2::zeros(x.dim()) };
        if let Some(Solved { kernel, predictor, .. }) = solved.as_deref() {
            predictor.slopes(x, &mut [slopes.of_mean.view_mut()], slopes.of_variance.view_mut())?;
            self.mean().add_slopes(x, |column| self.difference_step(x, column), slopes.of_mean.view_mut())?;
            kernel.ensure_finite("a slope", slopes.of_mean.iter().chain(&slopes.of_variance))?;
        }
        Ok(slopes)
    }

    /// A step in the units of a column, for differences of a user's mean: a small share of the points' spread.
    pub(super) fn difference_step(&self, queries: ArrayView2<f64>, column: usize) -> f64 {
        let observed = self.observations.iter().flat_map(|rows| rows.x.column(column));
        let (low, high) = extremes(observed.chain(queries.column(column)));
        2e-6 * [high - low, high.abs()].into_iter().find(|spread| *spread > 0.0).unwrap_or(1.0)
    }
}

impl Solved {
    fn predict(&self, part: &Covariance, x: ArrayView2<f64>, mut mean: Vec<f64>) -> Result<Prediction> {
        let mut variance = vec![0.0; x.nrows()];
        self.predictor.predict(part, x, &mut [&mut mean], Some(&mut variance))?;
        part.ensure_finite("a prediction", mean.iter().chain(&variance))?;
        Ok(Prediction { mean: mean.into(), variance: variance.into() })
    }
}
