//! Leaving one out, in closed form (Dubrule, 1983). With P = A⁻¹ − WWᵀ, where W removes the trend, the prediction of a
//! row from the others has the error (Pr)ᵢ/Pᵢᵢ, of variance 1/Pᵢᵢ.

use ndarray::Array2;

use super::posterior::student_scale;
use super::predict::mix;
use super::prediction::{Mixture, Moments};
use super::readings::scale_by_log_noise;
use super::{GaussianProcess, Prediction, Solved};
use crate::error::Result;
use crate::solver::{LeftOut, Problem};

/// Pr and the diagonal of P, for the solver's rows.
pub(super) struct Errors {
    pub(super) weights: Vec<f64>,
    pub(super) precisions: Vec<f64>,
    unexplained: Option<Vec<f64>>,
    pub(super) problem: Problem,
}

impl Errors {
    /// `mixing` is that of the trend's posterior.
    pub(super) fn new(Solved { solution, .. }: &Solved, mixing: &Array2<f64>) -> Self {
        let (factorisation, columns) = (solution.factorisation(), 0..mixing.nrows());
        let (weights, of_trend) = mix(mixing, columns.map(|column| solution.weights(column).into_owned()).collect());
        let LeftOut { mut precisions, unexplained } = factorisation.left_out();
        for (row, precision) in precisions.iter_mut().enumerate().filter(|_| !of_trend.is_empty()) {
            // A row that alone determines a coefficient can't be predicted, and gets a vast variance.
            let lost = of_trend.iter().map(|column| column[row].powi(2)).sum::<f64>();
            *precision = (*precision - lost).max(LEAST_SHARE * *precision);
        }
        Self { weights, precisions, unexplained, problem: factorisation.problem() }
    }

    /// For targets that are the residuals from the best trend, and then the whitened trend.
    pub(super) fn of_whitened(solved: &Solved) -> Self {
        Self::new(solved, &Array2::eye(solved.columns()))
    }

    /// The prior variance that an approximation leaves out of a row.
    pub(super) fn unexplained(&self, row: usize) -> f64 {
        self.unexplained.as_ref().map_or(0.0, |unexplained| unexplained[row])
    }
}

/// Of a row's precision, once the trend has taken its part.
const LEAST_SHARE: f64 = 1e-8;

impl GaussianProcess {
    /// The prediction of each observation, with its noise, from all the others. It comes in closed form, with the
    /// kernel's parameters as they are. A model that was fitted to repeated points leaves out all the rows of a point.
    /// Under a likelihood it is the distribution of the reading, with the other rows' Gaussian stand-ins as they are.
    ///
    /// # Errors
    /// If a result is beyond the range of `f64`.
    pub fn leave_one_out(&self) -> Result<Prediction> {
        let (Some(posterior), Some(rows)) = (&self.posterior, self.observations()) else {
            return Ok(Prediction::default());
        };
        let Some(law) = self.assumptions.likelihood.as_deref().filter(|law| law.warp().is_none()) else {
            return self.unwarped(self.left_out(true)?);
        };
        let size = |row: usize| [if law.has_noise() { self.noise_variance() } else { rows.size_of(row) }, 0.0];
        let mut sizes: Vec<_> = (0..rows.len()).map(size).collect();
        if let Some(sites) = &posterior.sites
            && let Some(process) = &sites.noise_process
        {
            let (of_points, rows): (_, Vec<usize>) =
                (process.left_out(false)?, sites.counted.points_of_rows().collect());
            let [mean, variance] =
                [of_points.mean, of_points.variance].map(|all| rows.iter().map(|&row| all[row]).collect());
            scale_by_log_noise(&mut sizes, &Prediction::new(mean, variance)?);
        }
        let mut latent = self.left_out(false)?;
        rows.noise_variances().inspect(|known| latent.variance += known);
        self.read(latent, sizes)
    }

    /// Of each Gaussian row, or of the function there.
    fn left_out(&self, has_noise: bool) -> Result<Prediction> {
        let (Some((posterior, counted)), Some(rows)) = (self.counted(), self.observations()) else {
            return Ok(Prediction::default());
        };
        let spare_rows = posterior.spare_rows.map(|spare| spare - 1.0);
        let prior_mean = self.mean().evaluate(counted.points().view(), &[])?.swap_remove(0);
        let members = posterior.ask(rows.len(), (), |member, ()| {
            let (errors, residuals) = (Errors::new(&member.solved, &member.mixing), member.solved.solution.residuals());
            let predict = |(row, point): (usize, usize)| {
                let (weight, precision) = (errors.weights[point], errors.precisions[point]);
                let (error, mut variance) = (weight / precision, precision.recip() + errors.unexplained(point));
                if counted.pools.is_some() || !has_noise {
                    let noise = if has_noise { member.solved.noise + rows.known_noise_of(row) } else { 0.0 };
                    variance = (variance - errors.problem.noise(point)).max(0.0) + noise;
                }
                let (_, inflation) = student_scale(spare_rows, (member.misfit - error * weight).max(0.0));
                (prior_mean[point] + residuals[point] - error, inflation * variance)
            };
            let (mean, variance): (Vec<f64>, Vec<f64>) = counted.points_of_rows().enumerate().map(predict).unzip();
            member.solved.kernel.ensure_finite("a prediction", mean.iter().chain(&variance))?;
            Ok(Moments { mean, variance })
        })?;
        Ok(Mixture::new(student_scale(spare_rows, 0.0).0).with(members).finish())
    }
}
