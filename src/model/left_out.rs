//! Leaving one out, in closed form (Dubrule, 1983). With P = A⁻¹ − WWᵀ, where W removes the trend, the prediction of a
//! row from the others has the error (Pr)ᵢ/Pᵢᵢ, of variance 1/Pᵢᵢ.

use super::posterior::student_scale;
use super::prediction::{Mixture, Moments};
use super::{GaussianProcess, Prediction};
use crate::error::Result;
use crate::solver::LeftOut;

impl GaussianProcess {
    /// The prediction of each observation, with its noise, from all the others. It comes in closed form, with the
    /// kernel's parameters as they are. A model that was fitted to repeated points leaves out all the rows of a point.
    ///
    /// # Errors
    /// If a result is beyond the range of `f64`.
    pub fn leave_one_out(&self) -> Result<Prediction> {
        let (Some((posterior, counted)), Some(rows)) = (self.counted(), self.observations()) else {
            return Ok(Prediction::default());
        };
        let spare_rows = posterior.spare_rows.map(|spare| spare - 1.0);
        let prior_mean = self.mean().evaluate(counted.points().view(), &[])?.swap_remove(0);
        let members = posterior.ask(rows.len(), (), |member, ()| {
            let (solution, factorisation) = (&member.solved.solution, member.solved.solution.factorisation());
            let (LeftOut { precisions, unexplained }, problem) = (factorisation.left_out(), factorisation.problem());
            let columns = (0..member.mixing.nrows()).map(|column| solution.weights(column).into_owned());
            let ((weights, of_trend), residuals) = (member.mix(columns.collect()), solution.residuals());
            let predict = |(row, point): (usize, usize)| {
                // A row that alone determines a coefficient can't be predicted, and gets a vast variance.
                let lost = of_trend.iter().map(|column| column[point].powi(2)).sum::<f64>();
                let precision = (precisions[point] - lost).max(1e-8 * precisions[point]);
                let (error, mut variance) = (weights[point] / precision, precision.recip());
                variance += unexplained.as_ref().map_or(0.0, |unexplained| unexplained[point]);
                if counted.pools.is_some() {
                    variance =
                        (variance - problem.noise(point)).max(0.0) + member.solved.noise + rows.known_noise_of(row);
                }
                let (_, inflation) = student_scale(spare_rows, (member.misfit - error * weights[point]).max(0.0));
                (prior_mean[point] + residuals[point] - error, inflation * variance)
            };
            let (mean, variance): (Vec<f64>, Vec<f64>) = counted.points_of_rows().enumerate().map(predict).unzip();
            member.solved.kernel.ensure_finite("a prediction", mean.iter().chain(&variance))?;
            Ok(Moments { mean, variance })
        })?;
        Ok(Mixture::new(student_scale(spare_rows, 0.0).0).with(members).finish())
    }
}
