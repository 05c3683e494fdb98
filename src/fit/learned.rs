//! The steps of a fit, in order: the trend, a survey of what it leaves, the search, and caution.

use super::Callback;
use super::caution::Caution;
use super::objective::Objective;
use super::search::{self, Effort};
use super::space::{Space, scaling};
use super::starts::Starts;
use super::survey::{self, Survey};
use super::trend::Trend;
use crate::core::vectors::extremes;
use crate::error::Result;
use crate::kernel::{Covariance, Quantity, Tree};
use crate::model::{Assumptions, FitReport, Observations, Stop};
use crate::parameter::Parameter;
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
        let (mut assumptions, informative) = (given.clone(), survey::informative(rows));
        move_far_lines(&mut assumptions, rows);
        let kernel = Covariance::new(&assumptions.kernel, rows.x.width())?;
        kernel.spot_check(rows.x.view())?;
        let (trend, mut residuals) = Trend::fit(&mut assumptions.mean, rows)?;
        if let Some(informative) = &informative {
            residuals = Trend::fit(&mut assumptions.mean, informative)?.1;
        }
        let Some(survey) = Survey::new(informative.as_ref().unwrap_or(rows), residuals) else {
            return Self::without_residuals(assumptions, &kernel, rows);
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

    /// The mean explains everything, and the likeliest variances would be 0.
    fn without_residuals(mut assumptions: Assumptions, kernel: &Covariance, rows: &Observations) -> Result<Self> {
        let (mut largest, (low, high)) = (kernel.largest_variance(rows.x.all())?, extremes(&rows.y));
        // Rows to spare on a slope bear it out. Equal targets, as at the start of an optimisation, leave the kernel be.
        let shrinking = (1e-6 * (high - low)).powi(2) / largest;
        if let Some(variances) = scaling(&kernel.tree)
            && shrinking.is_normal()
            && rows.y.len() > assumptions.mean.parameters().len() + 1
        {
            let mut parameters = assumptions.parameters_mut();
            variances.into_iter().for_each(|index| parameters[index].value *= shrinking);
            largest *= shrinking;
        }
        // A little noise absorbs rounding.
        let noise = &mut assumptions.noise;
        if !noise.is_fixed && noise.value == 0.0 {
            noise.value = (1e-8 * largest).min(noise.bounds.map_or(f64::MAX, |(_, upper)| upper));
        }
        let report = FitReport { stop: Stop::NothingToLearn, evaluations: 0, at_bounds: Vec::new() };
        Ok(Self { assumptions, plan: None, report, is_cautious: false })
    }
}

/// Far from its offset, as on a few hours of Unix time, a `Linear` term's slope is lost in the rounding of its level.
/// The mean takes up any level, so an offset that was left alone moves to the rows.
fn move_far_lines(assumptions: &mut Assumptions, rows: &Observations) {
    let has_level = assumptions.mean.parameters().first().is_some_and(Parameter::is_unconstrained);
    for term in assumptions.kernel.terms_mut().iter_mut().filter(|_| has_level) {
        if let Tree::Leaf(part) = term
            && let Some(offset) = (part.entries().iter())
                .position(|entry| entry.quantity == Quantity::Position && entry.is_default && entry.parameter.is_fixed)
            && let (low, high) = extremes(part.columns_of(rows.x.width()).into_iter().flat_map(|j| rows.x.column(j)))
            && low < high
            && low.abs() > 1e4 * (high - low)
        {
            part.parameters_mut()[offset].value = low.midpoint(high);
        }
    }
}
