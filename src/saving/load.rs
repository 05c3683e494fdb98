//! From the format to a model, through the checks of construction.

use std::sync::Arc;

use ndarray::{Array2, aview1};

use super::{LOAD, LoadLimits, format_2 as format, is_code, kernel, likelihood, solver};
use crate::core::parallel;
use crate::error::{Result, ensure_count, ensure_indices};
use crate::input::{LARGEST, LARGEST_VARIANCE, ensure_within};
use crate::model::{
    Assumptions, Candidate, Counted, FitReport, GaussianProcess, Mean, MeanForm, Observations, Outputs, OwnNoise,
    Start, Uncertainty,
};
use crate::parameter::{Domain, Parameter, Prior};
use crate::ranks::Ranks;

/// The user's own kernels and mean are taken from `code`. Among `ranks`, each has one share.
pub(super) fn model(
    saved: format::Model,
    code: Option<&Assumptions>,
    limits: LoadLimits,
    ranks: Ranks,
) -> Result<GaussianProcess> {
    let mean = match (saved.mean, code.map(|code| &code.mean.form)) {
        (format::Mean::Zero, _) => Mean::zero(),
        (format::Mean::Constant(constant), _) => Mean::constant(constant),
        (format::Mean::Constants(all), _) => Mean::of(MeanForm::Constant, all.into_iter().map(Into::into)),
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
        own_noises: saved
            .own_noises
            .into_iter()
            .map(|(key, variance)| OwnNoise { key, variance: variance.into(), typical: 1.0 })
            .collect(),
        first_own_noise: saved.first_own_noise.map_or(Parameter::new(0.0), Into::into),
        mean: Mean { columns: saved.mean_columns, outputs: saved.outputs.map(outputs), ..mean },
        solver: solver::load(&saved.solver)?,
        uncertainty: saved.uncertainty.map(uncertainty).map(Arc::new),
    };
    ensure_layout(&assumptions)?;
    assumptions.validate()?;
    assumptions.validate_uncertainty()?;
    if ranks.are_linked() {
        assumptions.ensure_collective()?;
    }
    let mut process = if let Some(format::Observations { x, y, noise_variances }) = saved.observations {
        let count = ranks.total(y.len());
        ensure_count("the number of observations", count, count.max(1), "or more, or else none are listed")?;
        let rows = Observations { ranks, ..Observations::new(&points(&x)?, &y)? };
        let rows = noise_variances.into_iter().try_fold(rows, |rows, known| rows.with_noise_variances(&known))?;
        let rows = saved.exposures.into_iter().try_fold(rows, |rows, exposures| rows.with_exposures(&exposures))?;
        let rows = saved.trials.into_iter().try_fold(rows, |rows, trials| rows.with_trials(&trials))?;
        let rows = saved.slopes.into_iter().try_fold(rows, with_slopes)?;
        drop((x, y));
        rows.ensure_suit(&assumptions)?;
        let adopted = assumptions.for_rows(&rows)?;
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
        let has_sites = adopted.likelihood.as_ref().is_some_and(|law| law.warp().is_none());
        let expected = if has_sites { points.len() } else { 0 };
        ensure_count(
            "the length of sites",
            sites.as_ref().map_or(0, Vec::len),
            expected,
            "one for each row that counts",
        )?;
        let threads = limits.admit(&adopted, &saved.solver, &points, rows.x.width())?;
        parallel::with_at_most(threads, || {
            let start = Start {
                plan: solver::plan(saved.solver, &points, &rows.ranks)?,
                state: sites.map(Arc::new),
                is_settled: true,
            };
            GaussianProcess::solve_from(adopted, Arc::new(rows).into(), &start)
        })?
    } else {
        GaussianProcess::prior(assumptions)
    };
    let report =
        |format::Report { stop, evaluations, at_bounds }| FitReport { stop: stop.into(), evaluations, at_bounds };
    process.report = saved.report.map(report).map(Arc::new);
    Ok(process.chosen_among(
        saved.candidates.into_iter().map(|(description, score)| Candidate { description, score }).collect(),
    ))
}

fn outputs(format::Outputs { column, each }: format::Outputs) -> Outputs {
    let (codes, units) = each.into_iter().unzip();
    Outputs { column, codes, units }
}

/// The outputs, the own noises and the mean's coefficients must agree before any of them can be named.
fn ensure_layout(Assumptions { mean, own_noises, own_share, first_own_noise, .. }: &Assumptions) -> Result<()> {
    first_own_noise.validate(Domain::Variance, || "first_own_noise".into())?;
    let (keys, count) = (own_noises.iter().map(|own| own.key).collect::<Vec<_>>(), mean.coefficients.len());
    ensure_indices("own_noises", &keys, mean.outputs.as_ref().map_or(usize::MAX, |outputs| outputs.codes.len()))?;
    let sets = mean.outputs.as_ref().map_or(1, |outputs| outputs.codes.len().max(1));
    let expected = if let MeanForm::Constant = mean.form { sets } else { count.next_multiple_of(sets) };
    ensure_count("the number of the mean's coefficients", count, expected, "as many for each output")?;
    let Some(Outputs { codes, units, .. }) = &mean.outputs else { return Ok(()) };
    ensure_count(
        "the number of free shares of the noise",
        own_share.iter().filter(|share| !share.is_fixed).count(),
        0,
        "outputs have none",
    )?;
    ensure_within("the codes of the outputs", aview1(codes), -LARGEST, LARGEST)?;
    ensure_within("the units of the outputs", aview1(units), 1e-100, 10.0 * LARGEST)
}

fn with_slopes(rows: Observations, slopes: Vec<Vec<(usize, f64)>>) -> Result<Observations> {
    ensure_count("the length of slopes", slopes.len(), rows.len(), "one list for each row")?;
    for own in &slopes {
        let (columns, values): (Vec<usize>, Vec<f64>) = own.iter().copied().unzip();
        ensure_indices("slopes", &columns, rows.x.width())?;
        ensure_within("slopes", aview1(&values), -LARGEST, LARGEST)?;
    }
    Ok(Observations { slopes: slopes.iter().any(|own| !own.is_empty()).then(|| slopes.into()), ..rows })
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
