//! The log evidence plus the log priors, at the best mean and overall scale for the other parameters.

use std::cell::RefCell;
use std::sync::Arc;

use ndarray::{Array1, Axis, aview1, s};

use super::Callback;
use super::caution::Caution;
use super::slot::Kind;
use super::space::Space;
use super::trend::Trend;
use crate::core::linalg::Factor;
use crate::core::vectors::{add_scaled, dot};
use crate::error::{Error, Result};
use crate::kernel::Covariance;
use crate::model::{Assumptions, Mean, Observations, Progress};
use crate::solver::{NoiseFree, Plan, Solution};

/// One evaluation.
#[derive(Clone, Debug)]
pub(super) struct Trial {
    pub(super) height: f64,
    /// Those that were asked for, with the closed forms applied.
    pub(super) values: Vec<f64>,
    /// By the values that were asked for; empty unless it was wanted.
    pub(super) gradient: Vec<f64>,
    pub(super) plan: Plan,
}

/// The callback asked to stop, or there is no point in going on.
#[derive(Debug)]
pub(super) struct Cancelled;

pub(super) struct Objective<'a, 'b> {
    pub(super) assumptions: &'a Assumptions,
    pub(super) space: &'a Space,
    pub(super) rows: &'a Observations,
    trend: &'a Trend,
    caution: Option<&'a Caution>,
    record: RefCell<Record<'b>>,
}

struct Record<'a> {
    /// The best trial, or until there is one, the latest error.
    best: Result<Trial>,
    evaluations: usize,
    on_progress: Callback<'a>,
}

impl<'a, 'b> Objective<'a, 'b> {
    pub(super) fn new(
        assumptions: &'a Assumptions,
        rows: &'a Observations,
        trend: &'a Trend,
        space: &'a Space,
        caution: Option<&'a Caution>,
        on_progress: Callback<'b>,
    ) -> Self {
        let best = Err(Error::unsupported("fit", "there is no start"));
        Self {
            assumptions,
            space,
            rows,
            trend,
            caution,
            record: RefCell::new(Record { best, evaluations: 0, on_progress }),
        }
    }

    pub(super) fn best(&self) -> Option<Trial> {
        self.record.borrow().best.as_ref().ok().cloned()
    }

    /// The best trial, and the number of evaluations.
    pub(super) fn finish(self) -> Result<(Trial, usize)> {
        let Record { best, evaluations, .. } = self.record.into_inner();
        Ok((best?, evaluations))
    }

    /// Nothing where the solver fails. Without a plan, the solver makes one for these values.
    pub(super) fn evaluate(
        &self,
        values: &[f64],
        plan: Option<&Plan>,
        with_gradient: bool,
    ) -> Result<Option<Trial>, Cancelled> {
        let (outcome, mut record) = (self.trial(values, plan, with_gradient), self.record.borrow_mut());
        record.evaluations += 1;
        if record.best.as_ref().ok().is_none_or(|best| outcome.as_ref().is_ok_and(|trial| trial.height > best.height)) {
            record.best = outcome.clone();
        }
        // No other start would fare better.
        if let Err(Error::TooLarge { .. } | Error::Unsupported { .. }) = record.best {
            return Err(Cancelled);
        }
        let progress =
            record.best.as_ref().map(|best| Progress { evaluations: record.evaluations, best_objective: best.height });
        match progress.ok() {
            Some(progress) if (record.on_progress)(progress).is_break() => Err(Cancelled),
            _ => Ok(outcome.ok()),
        }
    }

    fn trial(&self, values: &[f64], plan: Option<&Plan>, with_gradient: bool) -> Result<Trial> {
        let (assumptions, count) = (self.assumptions.with_values(values), self.rows.y.len());
        assumptions.validate()?;
        let kernel = Arc::new(Covariance::new(&assumptions.kernel, self.rows.x.width())?);
        let (problem, mut residuals) = assumptions.pose(&kernel, self.rows)?;
        let plan = plan.map_or_else(|| assumptions.solver.plan(&problem), |plan| Ok(plan.clone()))?;
        let posterior = plan.solve(problem.clone(), [std::slice::from_ref(&residuals), &self.trend.basis].concat())?;

        let mut best = values.to_vec();
        let (misfit, mixing) =
            self.remove_trend(&*posterior, &mut residuals, &mut best[kernel.parameter_count + 1..])?;
        // Multiplying A by c is dividing the residuals by √c, and the best c makes the misfit 1 a row.
        let scale = if self.space.scaled_together.is_some() { misfit / count as f64 } else { 1.0 };
        self.space.scaled_together.iter().flatten().for_each(|&index| best[index] *= scale);
        let complexity = posterior.factorisation().complexity();
        let mut height = -0.5 * (complexity + misfit / scale + count as f64 * (std::f64::consts::TAU * scale).ln());

        residuals.iter_mut().for_each(|residual| *residual *= scale.sqrt().recip());
        let noise_free = NoiseFree::of(None, &problem, &residuals)?;
        let posterior = posterior.combined((mixing / scale.sqrt()).insert_axis(Axis(1)).view());
        noise_free.map_or(Ok(()), |rows| rows.ensure_reproduced(&*posterior, || Ok((problem, residuals))))?;
        let mut gradient = if with_gradient { self.gradient(&*posterior, scale)? } else { Vec::new() };
        let free = self.space.slots.iter().enumerate().filter(|(_, slot)| !slot.parameter.is_fixed);
        let priors =
            free.filter_map(|(index, slot)| Some((index, slot.parameter.prior?.log_density_and_slope(values[index]))));
        for (index, (density, slope)) in
            priors.chain(self.caution.iter().flat_map(|caution| caution.log_densities(values)))
        {
            height += density;
            gradient.get_mut(index).into_iter().for_each(|entry| *entry += slope);
        }
        kernel.ensure_finite("the evidence", [&height].into_iter().chain(&best).chain(&gradient))?;
        Ok(Trial { height, values: best, gradient, plan })
    }

    /// Generalised least squares: moves the best trend from the residuals to the coefficients. Returns the misfit, and
    /// the new residuals as a combination of the targets.
    fn remove_trend(
        &self,
        posterior: &dyn Solution,
        residuals: &mut [f64],
        coefficients: &mut [f64],
    ) -> Result<(f64, Array1<f64>)> {
        let (Trend { basis, recipes }, gram) = (self.trend, posterior.gram());
        let factor =
            Factor::new(&gram.slice(s![1.., 1..])).map_err(Error::from_matrix("the mean's normal equations"))?;
        let mut amounts = gram.slice(s![0, 1..]).to_vec();
        factor.forward(&mut amounts);
        let explained = dot(&amounts, &amounts);
        factor.backward(&mut amounts);
        let mixing = [1.0].into_iter().chain(amounts.iter().map(|amount| -amount)).collect();
        for ((amount, direction), recipe) in amounts.into_iter().zip(basis).zip(recipes) {
            add_scaled(residuals, -amount, direction);
            add_scaled(coefficients, amount, recipe);
        }
        Ok((gram[[0, 0]] - explained, mixing))
    }

    /// The closed forms are at an optimum, so holding them still gives the whole derivative.
    fn gradient(&self, posterior: &dyn Solution, scale: f64) -> Result<Vec<f64>> {
        let crate::solver::Gradient { kernel: mut gradient, noise } = posterior.gradient()?;
        gradient.push(aview1(&noise).sum());
        for (index, slot) in self.space.slots.iter().filter(|slot| slot.kind == Kind::Coefficient).enumerate() {
            let is_climbed = !slot.parameter.is_fixed && !slot.parameter.is_unconstrained();
            let slope =
                if is_climbed { dot(&posterior.weights(0), &Mean::regressor(index, &self.rows.x)) } else { 0.0 };
            gradient.push(slope / scale.sqrt());
        }
        Ok(gradient)
    }
}
