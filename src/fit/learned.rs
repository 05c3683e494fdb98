//! The steps of a fit, in order: the trend, a survey of what it leaves, the search, and caution.

use super::Callback;
use super::caution::Caution;
use super::objective::Objective;
use super::search::{self, Effort};
use super::space::Space;
use super::starts::Starts;
use super::survey::Survey;
use super::trend::Trend;
use crate::error::Result;
use crate::kernel::Covariance;
use crate::model::{Assumptions, FitReport, Observations, Stop};
use crate::solver::Plan;

/// The parameters for some rows.
pub(super) struct Learned {
    pub(super) assumptions: Assumptions,
    pub(super) plan: Option<Plan>,
    pub(super) report: FitReport,
    pub(super) is_cautious: bool,
}

impl Learned {
    pub(super) fn new(given: &Assumptions, rows: &Observations, effort: Effort, on_progress: Callback) -> Result<Self> {
        let (mut assumptions, kernel) = (given.clone(), Covariance::new(&given.kernel, rows.x.width())?);
        kernel.spot_check(rows.x.view())?;
        let (trend, residuals) = Trend::fit(&mut assumptions.mean, rows)?;
        let Some(survey) = Survey::new(rows, residuals) else {
            // The mean explains everything, and the likeliest variances would be 0. A little noise absorbs rounding.
            let noise = &mut assumptions.noise;
            if !noise.is_fixed && noise.value == 0.0 {
                let little = 1e-8 * kernel.largest_variance(rows.x.all())?;
                noise.value = little.min(noise.bounds.map_or(f64::MAX, |(_, upper)| upper));
            }
            let report = FitReport { stop: Stop::NothingToLearn, evaluations: 0, at_bounds: Vec::new() };
            return Ok(Self { assumptions, plan: None, report, is_cautious: false });
        };
        let space = Space::new(&assumptions, &kernel, &survey);
        let starts = Starts { assumptions: &assumptions, slots: &space.slots, survey: &survey };
        let caution = Caution::new(&space, &starts);
        let objective = Objective::new(&assumptions, rows, &trend, &space, caution.as_ref(), on_progress);
        let stop = search::run(&objective, starts, effort);
        let (mut best, evaluations) = objective.finish()?;
        let at_bounds = assumptions.named_parameters().zip(space.at_bounds(&best.values));
        let at_bounds = at_bounds.filter_map(|(named, is_at_bound)| is_at_bound.then_some(named.name)).collect();
        caution.iter().for_each(|caution| caution.widen(&space, &mut best.values));
        Ok(Self {
            assumptions: assumptions.with_values(&best.values),
            plan: Some(best.plan),
            report: FitReport { stop, evaluations, at_bounds },
            is_cautious: caution.is_some(),
        })
    }
}
