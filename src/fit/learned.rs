//! The steps of a fit, in order: the rows that count, a least-squares mean, the scales of what it leaves, the search,
//! and the spread around what it finds.

use super::monitor::{Callback, Monitor, Record};
use super::newton::Curvature;
use super::objective::{Block, Objective};
use super::priors::Priors;
use super::scales::informative;
use super::search::{Effort, Search};
use super::space::Space;
use super::starts::Starts;
use super::{prepare, spread};
use crate::error::{Error, Result};
use crate::kernel::Covariance;
use crate::model::{Assumptions, FitReport, Observations, Stop, Uncertainty};
use crate::solver::Plan;

/// The parameters for some rows.
pub(super) struct Learned {
    pub(super) assumptions: Assumptions,
    pub(super) plan: Option<Plan>,
    pub(super) report: FitReport,
}

impl Learned {
    pub(super) fn new(
        given: &Assumptions,
        rows: Observations,
        mut effort: Effort,
        on_progress: Callback,
    ) -> Result<Self> {
        let mut assumptions = Assumptions { uncertainty: None, ..given.for_points(rows.x())? };
        let counted = prepare::split_noise(&mut assumptions, rows);
        if let Effort::Refine(plan) = &mut effort {
            // All but inducing points list the rows, which are others once they are pooled.
            let [before, now] = [given, &assumptions].map(|each| each.own_share.map(|share| share.is_fixed));
            plan.take_if(|plan| before != now && !matches!(plan, Plan::Sparse(_)));
        }
        let kernel = Covariance::new(&assumptions.kernel, counted.rows.x.width())?;
        kernel.spot_check(counted.rows.x())?;
        let scales = prepare::least_squares(&mut assumptions.mean, informative(&counted.rows))?;
        prepare::settle_unlearnable(&mut assumptions, &scales);
        let starts = Starts { variables: scales.variables(&assumptions), assumptions: &assumptions, scales: &scales };
        if scales.variance == 0.0 {
            let (values, stop) = (prepare::without_residuals(&starts)?, Stop::NothingToLearn);
            let report = FitReport { stop, evaluations: 0, at_bounds: Vec::new() };
            return Ok(Self::at(&assumptions, &values, unknown_spread(&starts, false), None, report));
        }

        let (space, block) = (Space::new(&starts), Block::new(&assumptions, counted)?);
        let priors = Priors::new(&space, &starts, block.spare_rows());
        let objective = Objective::new(assumptions.clone(), &kernel, &space, &priors, vec![block]);
        let on_blocks = if let Effort::Search = effort { objective.on_blocks(&kernel, &starts)? } else { None };
        let monitor = Monitor::new(on_progress);
        let found = monitor.watch(|| {
            let top = Search { objective: &objective, starts: &starts, monitor: &monitor, first: Curvature::Cheapest }
                .run(effort, on_blocks.as_ref())?;
            Ok(top.map(|top| {
                (spread::uncertainty(&objective, &top), top.stop.unwrap_or(Stop::IterationLimit), top.trial)
            }))
        });

        let Record { best, best_on_blocks, evaluations, .. } = monitor.0.into_inner();
        let stop = if found.is_ok() { Stop::Stalled } else { Stop::Cancelled };
        let (uncertainty, stop, trial, is_on_all_rows) = match (found, best, best_on_blocks) {
            (Ok(Some((uncertainty, stop, trial))), ..) => (Some(uncertainty), stop, trial, true),
            (_, Ok(trial), _) => (None, stop, trial, true),
            (_, Err(None), Some(trial)) => (None, stop, trial, false),
            (_, Err(error), _) => return Err(error.unwrap_or_else(|| Error::unsupported("fit", "there is no start"))),
        };
        let uncertainty = uncertainty.unwrap_or_else(|| unknown_spread(&starts, space.has_free_scale(&trial.values)));
        let slots = assumptions.slots();
        let at_bounds = space.at_bounds(&trial.values).map(|index| slots[index].name.clone()).collect();
        let (mut values, report) = (space.with_floor(&trial.values), FitReport { stop, evaluations, at_bounds });
        values.extend(trial.coefficients.into_iter().filter(|_| is_on_all_rows));
        Ok(Self::at(&assumptions, &values, uncertainty, is_on_all_rows.then_some(trial.plan), report))
    }

    fn at(
        given: &Assumptions,
        values: &[f64],
        uncertainty: Uncertainty,
        plan: Option<Plan>,
        report: FitReport,
    ) -> Self {
        let mut assumptions = Assumptions { uncertainty: Some(uncertainty.into()), ..given.with_values(values) };
        assumptions.mean.coefficients.iter_mut().for_each(|bounded| bounded.value = bounded.clamped(bounded.value));
        Self { assumptions, plan, report }
    }
}

/// For values that are no mode, and so tell nothing of their spread.
fn unknown_spread(starts: &Starts, has_free_scale: bool) -> Uncertainty {
    let intervals = starts.variables.iter().map(|variable| variable.role.domain().extremes()).collect();
    Uncertainty { draws: Vec::new(), has_free_scale, intervals }
}
