//! Draws of the function at given points.

use ndarray::{Array2, ArrayView2, ArrayViewMut2, Axis, aview1};
use rand::{Rng, RngExt};
use rand_distr::{ChiSquared, StandardNormal};

use super::posterior::{Member, Posterior};
use super::{GaussianProcess, Solved};
use crate::core::{linalg, parallel};
use crate::draw::{GridSampler, Lattice};
use crate::error::{Error, Result};
use crate::input::{AsPoints, Points};

/// A draw's member, and its factor on that member's variances.
type Origin = (usize, f64);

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
        Ok(self.unwarp(self.sample(self.prior_for(x.view())?.as_deref(), x.view(), count, &mut rng)?.0))
    }

    /// `count` draws of the function at the points `x`, one a row, given the observations. They have no measurement
    /// noise, and nothing is added to their covariance. After a fit, each has its own draw of the parameters.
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
        Ok(self.unwarp(self.sample(self.posterior_for(x.view())?.as_deref(), x.view(), count, &mut rng)?.0))
    }

    fn unwarp(&self, mut draws: Array2<f64>) -> Array2<f64> {
        self.warp().inspect(|warp| draws.mapv_inplace(|z| warp.backward(z)));
        draws
    }

    /// Of the latent function.
    pub(super) fn sample(
        &self,
        posterior: Option<&Posterior>,
        x: ArrayView2<f64>,
        count: usize,
        rng: &mut dyn Rng,
    ) -> Result<(Array2<f64>, Vec<Origin>)> {
        let too_large = Error::too_large("the array of draws", "ask for fewer at a time");
        let mut draws = linalg::zeros(count, x.nrows()).map_err(too_large)?;
        let Some(posterior) = posterior.filter(|_| count > 0) else { return Ok((draws, Vec::new())) };
        let mut origins = vec![(0, 1.0); count];
        let units = self.mean().units(x)?;
        let finish = |mut draws: Array2<f64>, origins| {
            units.inspect(|units| draws *= units);
            posterior.central.solved.kernel.ensure_finite("a draw", &draws).map(|()| (draws, origins))
        };
        let (kernel, members) = (&posterior.central.solved.kernel, posterior.members());
        kernel.spot_check(x)?;
        // The mean and the trend's directions, before and after the update by the rows.
        linalg::ensure_available(3 + 2 * posterior.trend.directions.len(), x.nrows()).map_err(too_large)?;
        let mut prior_means = self.mean().evaluate(x, &posterior.trend.directions)?;
        if posterior.is_known() {
            draws.assign(&aview1(&prior_means[0]));
            posterior.central.add_draws(x, draws.view_mut(), rng)?;
            return finish(draws, origins);
        }
        let prior_mean = std::mem::replace(&mut prior_means[0], vec![0.0; x.nrows()]);
        // Draws from one member are made together, and put back in their order afterwards.
        let mut order: Vec<(usize, usize)> = (0..count).map(|row| (rng.random_range(0..members.len()), row)).collect();
        order.sort_unstable();
        let mut rest = draws.view_mut();
        for group in order.chunk_by(|a, b| a.0 == b.0) {
            let (member, (mut own, later)) = (&members[group[0].0], rest.split_at(Axis(0), group.len()));
            rest = later;
            member.add_draws(x, own.view_mut(), rng)?;
            let columns = member.predict(&member.solved.kernel, x, prior_means.clone(), None)?;
            for (mut draw, (_, row)) in own.rows_mut().into_iter().zip(group) {
                let (scale, weights) = posterior.draw_weights(member, rng);
                origins[*row] = (group[0].0, scale * scale);
                draw.zip_mut_with(&aview1(&columns[0]), |value, mean| *value = scale * (*value - mean));
                draw += &aview1(&prior_mean);
                columns.iter().zip(weights).for_each(|(column, weight)| draw.scaled_add(weight, &aview1(column)));
            }
        }
        for place in 0..count {
            while let row = order[place].1
                && row != place
            {
                (0..x.nrows()).for_each(|point| draws.swap([place, point], [row, point]));
                order.swap(place, row);
            }
        }
        finish(draws, origins)
    }
}

impl Posterior {
    /// A draw of the factor on a member's standard deviations, and of the weights of its targets: 1, then the amounts.
    pub(super) fn draw_weights(&self, member: &Member, rng: &mut dyn Rng) -> (f64, Vec<f64>) {
        let chi_squared = self.spare_rows.and_then(|_| ChiSquared::new(self.freedom()).ok());
        let ratio = chi_squared.map_or(1.0, |chi_squared| (self.freedom() - 2.0) / rng.sample(chi_squared));
        let scale = (self.inflation(member) * ratio).sqrt().max(1e-100);
        let errors = (1..member.mixing.ncols()).map(|_| scale * rng.sample::<f64, _>(StandardNormal));
        (scale, member.mixing.dot(&std::iter::once(1.0).chain(errors).collect::<ndarray::Array1<f64>>()).to_vec())
    }
}

impl Member {
    /// Adds a draw to each row, given the residuals alone.
    fn add_draws(&self, x: ArrayView2<f64>, mut draws: ArrayViewMut2<f64>, rng: &mut dyn Rng) -> Result<()> {
        if self.add_draws_on_grid(x, draws.view_mut(), rng)? { Ok(()) } else { self.predictor.sample(x, draws, rng) }
    }

    /// Adds the draws, if the points lie on a grid and that makes them cheaper: from the prior, with Matheron's update.
    fn add_draws_on_grid(&self, x: ArrayView2<f64>, mut draws: ArrayViewMut2<f64>, rng: &mut dyn Rng) -> Result<bool> {
        let Self { solved: Solved { kernel, solution, .. }, predictor, .. } = self;
        let Some(lattice) = predictor.anchor_weights().and_then(|_| Lattice::find(kernel, x)) else {
            return Ok(false);
        };
        let anchors = solution.factorisation().anchors();
        let Some(sampler) = GridSampler::new(kernel, lattice, &anchors, draws.nrows()) else { return Ok(false) };
        let mut weights = sampler.add_draws(x, draws.view_mut(), rng)?;
        if anchors.len() > 0 {
            for mut row in weights.rows_mut() {
                let correction = solution.correction(&row.to_vec(), rng)?;
                row.assign(&aview1(correction.anchor_weights().unwrap_or_default()));
            }
            let flops = parallel::flops([x.nrows(), anchors.len(), kernel.flops_per_entry + 2 * draws.nrows()]);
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
