//! Draws of the function at given points.

use ndarray::{Array2, ArrayView2, aview1};
use rand::Rng;

use super::{GaussianProcess, Solved};
use crate::core::linalg;
use crate::error::{Error, Result};
use crate::input::AsPoints;

impl GaussianProcess {
    /// `count` draws of the function at the points `x`, one a row, ignoring all observations.
    ///
    /// # Errors
    /// If a coordinate is not finite, the number of columns is wrong, or the work needs too much memory.
    pub fn sample_prior(
        &self,
        x: &(impl AsPoints + ?Sized),
        count: usize,
        mut rng: &mut (impl Rng + ?Sized),
    ) -> Result<Array2<f64>> {
        let x = x.as_points()?;
        self.sample(self.prior_for(x.view())?, x.view(), count, &mut rng)
    }

    /// `count` draws of the function at the points `x`, one a row, given the observations. They have no measurement
    /// noise, and nothing is added to their covariance.
    ///
    /// ```
    /// use gaussian_process::{GaussianProcess, kernel::Rbf};
    /// use rand::{SeedableRng, rngs::StdRng};
    ///
    /// let gp = GaussianProcess::new(Rbf::new(1.0))?.condition(&[0.3], &[0.2])?;
    /// let draws = gp.sample_posterior(&[0.3, 5.0], 3, &mut StdRng::seed_from_u64(1))?;
    /// assert!(draws.column(0).iter().all(|value| (value - 0.2).abs() < 1e-12));
    /// # Ok::<(), gaussian_process::Error>(())
    /// ```
    ///
    /// # Errors
    /// As for [`sample_prior`](Self::sample_prior).
    pub fn sample_posterior(
        &self,
        x: &(impl AsPoints + ?Sized),
        count: usize,
        mut rng: &mut (impl Rng + ?Sized),
    ) -> Result<Array2<f64>> {
        let x = x.as_points()?;
        self.sample(self.solved_for(x.view())?, x.view(), count, &mut rng)
    }

    fn sample(
        &self,
        solved: Option<Solved>,
        x: ArrayView2<f64>,
        count: usize,
        rng: &mut dyn Rng,
    ) -> Result<Array2<f64>> {
        let mut draws =
            linalg::zeros(count, x.nrows()).map_err(Error::too_large("the draws", "ask for fewer at a time"))?;
        if let Some(Solved { kernel, posterior, .. }) = solved.filter(|_| count > 0) {
            kernel.spot_check(x)?;
            draws.assign(&aview1(&self.mean().values(x)?));
            posterior.sample(x, draws.view_mut(), rng)?;
            kernel.ensure_finite("a draw", &draws)?;
        }
        Ok(draws)
    }
}
