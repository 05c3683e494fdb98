//! Draws of the function at given points.

use ndarray::{Array2, ArrayView2, ArrayViewMut2, Axis, aview1};
use rand::Rng;

use super::{GaussianProcess, Solved};
use crate::core::{linalg, parallel};
use crate::draw::{GridSampler, Lattice};
use crate::error::{Error, Result};
use crate::input::{AsPoints, Points};

impl GaussianProcess {
    /// `count` draws of the function at the points `x`, one a row, ignoring all observations.
    ///
    /// Draws take cubic time in general. On a regular [`grid`](crate::grid) they are as exact, and take nearly linear
    /// time.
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
        self.sample(self.prior_for(x.view())?.as_deref(), x.view(), count, &mut rng)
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
        self.sample(self.solved_for(x.view())?.as_deref(), x.view(), count, &mut rng)
    }

    fn sample(
        &self,
        solved: Option<&Solved>,
        x: ArrayView2<f64>,
        count: usize,
        rng: &mut dyn Rng,
    ) -> Result<Array2<f64>> {
        let mut draws = linalg::zeros(count, x.nrows())
            .map_err(Error::too_large("the array of draws", "ask for fewer at a time"))?;
        if let Some(solved) = solved.filter(|_| count > 0) {
            solved.kernel.spot_check(x)?;
            draws.assign(&aview1(&self.mean().values(x)?));
            if !self.sample_on_grid(solved, x, draws.view_mut(), rng)? {
                solved.predictor.sample(x, draws.view_mut(), rng)?;
            }
            solved.kernel.ensure_finite("a draw", &draws)?;
        }
        Ok(draws)
    }

    /// Adds the draws, if the points lie on a grid and that makes them cheaper: from the prior, with Matheron's update.
    fn sample_on_grid(
        &self,
        Solved { kernel, posterior, predictor, .. }: &Solved,
        x: ArrayView2<f64>,
        mut draws: ArrayViewMut2<f64>,
        rng: &mut dyn Rng,
    ) -> Result<bool> {
        let Some(lattice) = predictor.anchor_weights().and_then(|_| Lattice::find(x)) else {
            return Ok(false);
        };
        let anchors = posterior.factorisation().anchors();
        let Some(sampler) = GridSampler::new(kernel, lattice, &anchors, draws.nrows()) else { return Ok(false) };
        let mut weights = sampler.add_draws(x, draws.view_mut(), rng)?;
        if anchors.len() > 0 {
            for mut row in weights.rows_mut() {
                let correction = posterior.correction(&row.to_vec(), rng)?;
                row.assign(&aview1(correction.anchor_weights().unwrap_or_default()));
            }
            let flops = x.nrows() * anchors.len() * (kernel.flops_per_entry + 2 * draws.nrows());
            let size = ((1 << 15) / anchors.len()).max(64);
            let tasks = x.axis_chunks_iter(Axis(0), size).zip(draws.axis_chunks_iter_mut(Axis(1), size));
            parallel::map(flops, tasks, |(x, draws)| {
                let mut cross = Array2::zeros((anchors.len(), x.nrows()));
                kernel.fill_block(anchors.all(), Points::new(x).all(), cross.view_mut());
                linalg::multiply_add(draws, 1.0, weights.view(), cross.view());
            });
        }
        Ok(true)
    }
}
