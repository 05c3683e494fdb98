//! From the format to a model, through the checks of construction.

use std::sync::Arc;

use ndarray::{Array2, aview1};

use super::{LOAD, LoadLimits, format_2 as format, is_code, kernel, likelihood, solver};
use crate::core::parallel;
use crate::error::{Result, ensure_count};
use crate::input::{LARGEST_VARIANCE, ensure_within};
use crate::model::{
    Assumptions, Counted, FitReport, GaussianProcess, Mean, MeanForm, Observations, Start, Uncertainty,
};
use crate::parameter::{Parameter, Prior};

/// The user's own kernels and mean are taken from `code`.
pub(super) fn model(saved: format::Model, code: Option<&Assumptions>, limits: LoadLimits) -> Result<GaussianProcess> {
    let mean = match (saved.mean, code.map(|code| &code.mean.form)) {
        (format::Mean::Zero, _) => Mean::zero(),
        (format::Mean::Constant(constant), _) => Mean::constant(constant),
        (format::Mean::Linear { constant, slopes }, _) => Mean::linear_with(constant, slopes),
        (format::Mean::Function, Some(form @ MeanForm::Function(_))) => Mean::of(form.clone(), []),
        (format::Mean::Basis(all), Some(form @ MeanForm::Basis(_))) => {
            Mean::of(form.clone(), all.into_iter().map(Into::into))
        }
        (format::Mean::Function | format::Mean::Basis(_), _) => return Err(is_code("mean function", LOAD)),
    };
    let width = saved.observations.as_ref().map(|rows| rows.x.len());
    let uncertainty =
        |format::Uncertainty { draws, has_free_scale, intervals }| Uncertainty { draws, has_free_scale, intervals };
    let assumptions = Assumptions {
        kernel: kernel::load(saved.kernel, code, width)?.into_checked_parts()?,
        noise: saved.noise_variance.into(),
        own_share: saved.independent_noise_share.map(Into::into),
        likelihood: saved
            .likelihood
            .map(|saved| likelihood::load(saved, code.and_then(|code| code.likelihood.as_deref())))
            .transpose()?,
        mean: Mean { columns: saved.mean_columns, ..mean },
        solver: solver::load(&saved.solver)?,
        uncertainty: saved.uncertainty.map(uncertainty).map(Arc::new),
    };
    assumptions.validate()?;
    assumptions.validate_uncertainty()?;
    let mut process = if let Some(format::Observations { x, y, noise_variances }) = saved.observations {
        ensure_count("the number of observations", y.len(), y.len().max(1), "or more, or else none are listed")?;
        let rows = Observations::new(&points(&x)?, &y)?;
        let rows = noise_variances.into_iter().try_fold(rows, |rows, known| rows.with_noise_variances(&known))?;
        let rows = saved.exposures.into_iter().try_fold(rows, |rows, exposures| rows.with_exposures(&exposures))?;
        let rows = saved.trials.into_iter().try_fold(rows, |rows, trials| rows.with_trials(&trials))?;
        drop((x, y));
        rows.ensure_suit(&assumptions)?;
        let adopted = assumptions.for_points(rows.x())?;
        adopted.validate_uncertainty()?;
        let sites = saved.sites.filter(|sites| !sites.is_empty());
        for [precision, shift] in sites.iter().flatten() {
            ensure_within(
                "sites",
                aview1(&[*precision, precision.recip(), (shift / precision).abs()]),
                0.0,
                LARGEST_VARIANCE,
            )?;
        }
        let points = Counted::new(rows.clone(), assumptions.own_share).points().clone();
        let threads = limits.admit(&assumptions, &saved.solver, &points)?;
        parallel::with_at_most(threads, || {
            let start =
                Start { plan: solver::plan(saved.solver, &points)?, state: sites.map(Arc::new), is_settled: true };
            GaussianProcess::solve_from(adopted, Arc::new(rows).into(), &start)
        })?
    } else {
        GaussianProcess::prior(assumptions)
    };
    let report =
        |format::Report { stop, evaluations, at_bounds }| FitReport { stop: stop.into(), evaluations, at_bounds };
    process.report = saved.report.map(report).map(Arc::new);
    Ok(process)
}

pub(super) fn points(columns: &format::Columns) -> Result<Array2<f64>> {
    let rows = columns.first().map_or(0, Vec::len);
    if let Some(index) = columns.iter().position(|column| column.len() != rows) {
        ensure_count(format!("the length of column {index}"), columns[index].len(), rows, "that of column 0")?;
    }
    Ok(Array2::from_shape_fn((rows, columns.len()), |(row, column)| columns[column][row]))
}

impl From<format::Parameter> for Parameter {
    fn from(format::Parameter { value, fixed, bounds, prior }: format::Parameter) -> Self {
        let bounds = bounds.map(|ends| (ends.lower.unwrap_or(f64::NEG_INFINITY), ends.upper.unwrap_or(f64::INFINITY)));
        Self { is_fixed: fixed, bounds, prior: prior.map(|prior| Prior(prior.into())), ..Self::new(value) }
    }
}
