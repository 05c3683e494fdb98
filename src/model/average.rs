//! The average of the function over some points: block kriging.

use ndarray::{Array1, ArrayView1, ArrayView2, Axis, aview1};

use super::posterior::Member;
use super::prediction::{Mixture, Moments};
use super::{GaussianProcess, Prediction, Solved};
use crate::core::parallel::blocks;
use crate::error::{Result, ensure_count};
use crate::input::AsPoints;
use crate::solver::{Plan, variance_of_sum};

/// The points in a block. Two blocks' joint covariance is the most that is held.
const BLOCK: usize = 512;

impl GaussianProcess {
    /// The average of the function over the points `x`, such as the cells of a region: one mean, and one variance that
    /// counts how their errors go together. Memory grows with the points, and time with their square, except on a series.
    ///
    /// ```
    /// use gaussian_process::{GaussianProcess, kernel::Rbf};
    ///
    /// let gp = GaussianProcess::new(Rbf::new(1.0))?.condition(&[0.0], &[6.0])?;
    /// let average = gp.predict_average(&[0.0, 50.0, 100.0])?;
    /// approx::assert_relative_eq!(average.mean[0], 2.0, max_relative = 1e-14);
    /// approx::assert_relative_eq!(average.variance[0], 2.0 / 9.0, max_relative = 1e-14);
    /// # Ok::<(), gaussian_process::Error>(())
    /// ```
    ///
    /// # Errors
    /// As for [`predict`](Self::predict), and if there are no points or the targets are warped.
    pub fn predict_average(&self, x: &(impl AsPoints + ?Sized)) -> Result<Prediction> {
        self.average_over(x.as_points()?.view())
    }

    fn average_over(&self, x: ArrayView2<f64>) -> Result<Prediction> {
        self.ensure_unwarped("predict an average")?;
        let Some(posterior) = self.posterior_for(x)? else {
            return ensure_count("the number of points", 0, 1, "or more, for an average")
                .map(|()| Prediction::default());
        };
        let weights = self.mean().units(x)?.unwrap_or_else(|| Array1::ones(x.nrows())) / x.nrows() as f64;
        let members =
            posterior.ask(x.nrows(), self.mean().evaluate(x, &posterior.trend.directions)?, |member, means| {
                let columns = member.predict(&member.solved.kernel, x, means, None)?;
                let (mean, deviations) =
                    member.mix(columns.iter().map(|column| vec![weights.dot(&aview1(column))]).collect());
                let variance = vec![member.variance_of_sum(x, weights.view())?.max(0.0)];
                let moments = Moments::new(mean, variance, deviations, 0.0, posterior.inflation(member));
                member.solved.kernel.ensure_finite("the average", moments.mean.iter().chain(&moments.variance))?;
                Ok(moments)
            })?;
        Ok(Mixture::new(posterior.freedom()).with(members).finish())
    }
}

impl Member {
    fn variance_of_sum(&self, x: ArrayView2<f64>, weights: ArrayView1<f64>) -> Result<f64> {
        let Solved { solution, has_slopes, .. } = &self.solved;
        let factorisation = solution.factorisation();
        if x.nrows() > 2 * BLOCK && !has_slopes && matches!(factorisation.plan(), Plan::Dense | Plan::StateSpace(_)) {
            return variance_of_sum(factorisation, x, &weights.to_vec());
        }
        if let Some(variance) = self.predictor.variance_of_sum(x, &weights.to_vec())? {
            return Ok(variance);
        }
        // Otherwise it comes from joint predictions, for each two blocks.
        let all: Vec<_> = blocks(0..x.nrows(), if x.nrows() > 2 * BLOCK { BLOCK } else { x.nrows() }).collect();
        let of_pair = |(i, j): (usize, usize)| {
            let points: Vec<usize> = all[i].clone().chain(all[j].clone().filter(|_| i != j)).collect();
            let covariance =
                self.predictor.joint(x.select(Axis(0), &points).view(), &mut [&mut vec![0.0; points.len()]])?;
            let (own, first) = (weights.select(Axis(0), &points), all[i].len());
            let others = if i == j { 0..first } else { first..points.len() };
            let sum = own
                .slice(ndarray::s![..first])
                .dot(&covariance.slice(ndarray::s![..first, others.clone()]).dot(&own.slice(ndarray::s![others])));
            Ok(if i == j { sum } else { 2.0 * sum })
        };
        (0..all.len()).flat_map(|i| (0..=i).map(move |j| (i, j))).map(of_pair).sum()
    }
}
