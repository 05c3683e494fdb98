//! From a model to the format.

use super::{format_2 as format, is_code, kernel, likelihood, solver};
use crate::error::Result;
use crate::input::Points;
use crate::model::{GaussianProcess, Mean, MeanForm, Outputs, Solved, Stop, Uncertainty};
use crate::parameter::{Density, Parameter};

pub(super) fn ensure_no_code(process: &GaussianProcess) -> Result<()> {
    let kernel = process.assumptions.kernel.leaves().into_iter().find(|part| part.built_in().is_none());
    let mean =
        matches!(mean(process.mean()), format::Mean::Function | format::Mean::Basis(_)).then(|| "mean function".into());
    kernel
        .map(|part| format!("kernel {}", part.name))
        .or(mean)
        .or(process
            .assumptions
            .likelihood
            .as_ref()
            .filter(|law| law.is_code())
            .map(|law| format!("likelihood {}", law.name())))
        .map_or(Ok(()), |what| Err(is_code(&what, "save the model")))
}

pub(super) fn model(process: &GaussianProcess) -> format::Model {
    let rows = process.observations.joined();
    format::Model {
        likelihood: process.assumptions.likelihood.as_deref().map(likelihood::save),
        exposures: rows.as_ref().and_then(|rows| rows.exposures.as_deref().cloned()),
        trials: rows.as_ref().and_then(|rows| rows.trials.as_deref().cloned()),
        slopes: rows.as_ref().and_then(|rows| rows.slopes.as_deref().cloned()),
        outputs: process.mean().outputs.clone().map(|Outputs { column, codes, units }| format::Outputs {
            column,
            each: codes.into_iter().zip(units).collect(),
        }),
        own_noises: process.assumptions.own_noises.iter().map(|own| (own.key, own.variance.into())).collect(),
        first_own_noise: Some(process.assumptions.first_own_noise.into()),
        sites: process.start().state.as_deref().cloned(),
        kernel: kernel::save(&process.assumptions.kernel),
        noise_variance: process.assumptions.noise.into(),
        mean: mean(process.mean()),
        solver: solver::save(&process.assumptions.solver, process.solved().map(Solved::plan)),
        observations: rows.map(|rows| format::Observations {
            x: columns(&rows.x),
            y: rows.y.to_vec(),
            noise_variances: rows.known_noise.as_deref().cloned(),
        }),
        candidates: process.candidates().iter().map(|tried| (tried.description.clone(), tried.score)).collect(),
        report: process.fit_report().map(|report| format::Report {
            stop: report.stop.into(),
            evaluations: report.evaluations,
            at_bounds: report.at_bounds.clone(),
        }),
        mean_columns: process.mean().columns.clone(),
        independent_noise_share: process.assumptions.own_share.map(Into::into),
        uncertainty: (process.assumptions.uncertainty.as_deref().cloned()).map(
            |Uncertainty { draws, has_free_scale, intervals }| format::Uncertainty { draws, has_free_scale, intervals },
        ),
    }
}

fn mean(mean: &Mean) -> format::Mean {
    let mut all: Vec<format::Parameter> = mean.coefficients.iter().copied().map(Into::into).collect();
    match mean.form {
        MeanForm::Zero => format::Mean::Zero,
        MeanForm::Constant if all.len() > 1 => format::Mean::Constants(all),
        MeanForm::Constant => format::Mean::Constant(all.remove(0)),
        MeanForm::Linear => format::Mean::Linear { constant: all.remove(0), slopes: all },
        MeanForm::Function(_) => format::Mean::Function,
        MeanForm::Basis(_) => format::Mean::Basis(all),
    }
}

pub(super) fn columns(points: &Points) -> format::Columns {
    (0..points.width()).map(|column| points.column(column).to_vec()).collect()
}

impl From<Parameter> for format::Parameter {
    fn from(Parameter { value, is_fixed, bounds, prior, .. }: Parameter) -> Self {
        let finite = |end: f64| end.is_finite().then_some(end);
        let bounds = bounds.map(|(lower, upper)| format::Bounds { lower: finite(lower), upper: finite(upper) });
        Self { value, fixed: is_fixed, bounds, prior: prior.map(|prior| prior.0.into()) }
    }
}

/// Converts both ways between two enums with the same variants. It stops compiling if only one of them changes.
macro_rules! twins {
    ($live:ty, $saved:ty: $($variants:tt)*) => {
        twins!($live => $saved: $($variants)*);
        twins!($saved => $live: $($variants)*);
    };
    ($from:ty => $to:ty: $($variant:ident $({ $($field:ident),* })?),*) => {
        impl From<$from> for $to {
            fn from(value: $from) -> Self {
                type Source = $from;
                match value { $(Source::$variant $({ $($field),* })? => Self::$variant $({ $($field),* })?),* }
            }
        }
    };
}
twins!(Stop, format::Stop: Converged, Stalled, IterationLimit, Cancelled, NothingToLearn);
twins!(Density, format::Prior: Normal { mean, std_dev }, LogNormal { median, std_dev }, Gamma { shape, rate });
