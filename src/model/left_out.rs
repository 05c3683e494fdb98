//! Leaving one out, in closed form (Dubrule, 1983). With P = A⁻¹ − WWᵀ, where W removes the trend, the prediction of a
//! row from the others has the error (Pr)ᵢ/Pᵢᵢ, of variance 1/Pᵢᵢ.

use std::sync::Arc;

use ndarray::Array2;

use super::posterior::student_scale;
use super::predict::mix;
use super::prediction::{Mixture, Moments};
use super::readings::scale_by_log_noise;
use super::{Counted, GaussianProcess, Observations, Prediction, Solved};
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
pub(super) const LEAST_SHARE: f64 = 1e-8;

impl GaussianProcess {
    /// The prediction of each observation, with its noise, from all the others. It comes in closed form, with the
    /// kernel's parameters as they are. A model that was fitted to repeated points leaves out all the rows of a point.
    /// Under a likelihood it is the distribution of the reading, with the other rows' Gaussian stand-ins as they are.
    /// Rows that are slopes are neither predicted nor listed.
    ///
    /// # Errors
    /// If a result is beyond the range of `f64`.
    pub fn leave_one_out(&self) -> Result<Prediction> {
        self.cross_validate(None)
    }

    /// Each row is its own group, unless there are `groups`.
    pub(super) fn cross_validate(&self, groups: Option<&[Vec<usize>]>) -> Result<Prediction> {
        let (Some(posterior), Some(rows)) = (&self.posterior, self.observations()) else {
            return Ok(Prediction::default());
        };
        let left_out = |process: &Self, rows: &Observations, has_noise: bool| match groups {
            Some(groups) => process.groups_left_out(groups, rows, has_noise),
            None => process.left_out(rows, has_noise),
        };
        if self.assumptions.likelihood.is_none() || self.warp().is_some() {
            return self.unwarped(left_out(self, &rows, true)?);
        }
        let mut sizes = self.sizes_at(rows.x(), rows.trials().or(rows.exposures()))?;
        if let Some(sites) = &posterior.sites
            && let Some(process) = &sites.noise_process
        {
            // Its rows are the counted ones, so each of these is its original there.
            let mut process = process.clone();
            if let Some(all) = process.posterior.as_mut().filter(|_| sites.counted.originals.is_some()) {
                let own = process.observations.joined().map(Arc::unwrap_or_clone);
                Arc::make_mut(all).counted = own.map(|rows| Counted { rows, ..sites.counted.clone() });
            }
            scale_by_log_noise(&mut sizes, &left_out(&process, &rows, false)?);
        }
        let mut latent = left_out(self, &rows, false)?;
        rows.noise_variances().inspect(|known| latent.variance += known);
        self.read(latent, sizes)
    }

    /// Of each Gaussian row, or of the function there.
    fn left_out(&self, rows: &Observations, has_noise: bool) -> Result<Prediction> {
        let Some((posterior, counted)) = self.counted() else { return Ok(Prediction::default()) };
        let spare_rows = posterior.spare_rows.map(|spare| spare - 1.0);
        let points = Observations { x: counted.points().clone(), ..counted.rows.clone() };
        let (prior_mean, units) =
            (self.mean().evaluate(points.places(), &[])?.swap_remove(0), self.mean().units(points.places())?);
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
                let unit = units.as_ref().map_or(1.0, |units| units[point]);
                (unit * (prior_mean[point] + residuals[point] - error), unit * unit * inflation * variance)
            };
            let (mean, variance): (Vec<f64>, Vec<f64>) = counted
                .points_of_rows()
                .enumerate()
                .filter(|(row, _)| rows.slopes_of(*row).is_empty())
                .map(predict)
                .unzip();
            member.solved.kernel.ensure_finite("a prediction", mean.iter().chain(&variance))?;
            Ok(Moments { mean, variance })
        })?;
        Ok(Mixture::new(student_scale(spare_rows, 0.0).0).with(members).finish())
    }
}
