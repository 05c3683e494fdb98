//! The steps of a fit, in order: the rows that count, a least-squares mean, the scales of what it leaves, the search,
//! any likelihood's second stage, and the spread around what they find.

use std::ops::ControlFlow;

use super::monitor::{Monitor, Record};
use super::newton::Curvature;
use super::objective::{Block, Objective, Trial};
use super::priors::Priors;
use super::scales::{DataScales, informative};
use super::search::{Effort, Search};
use super::space::Space;
use super::starts::Starts;
use super::{prepare, spread};
use crate::error::{Error, Result};
use crate::likelihood::Level;
use crate::model::{Assumptions, FitReport, Observations, Progress, Reducer, Start, Stop, Uncertainty, pose};
use crate::solver::Plan;

/// Its second argument gives the best parameters so far.
pub(crate) type Callback<'a> = &'a mut dyn FnMut(Progress, &dyn Fn() -> Assumptions) -> ControlFlow<()>;

/// The parameters for some rows.
pub(super) struct Learned {
    pub(super) assumptions: Assumptions,
    pub(super) start: Start,
    pub(super) report: FitReport,
}

impl Learned {
    /// With the start of an `earlier` solution, it refines the given values instead of searching.
    pub(super) fn new(
        given: &Assumptions,
        rows: Observations,
        earlier: Option<Start>,
        on_progress: Callback,
    ) -> Result<Self> {
        let mut assumptions = Assumptions { uncertainty: None, ..given.clone() }.for_rows(&rows)?;
        let counted = prepare::split_noise(&mut assumptions, rows);
        // All but inducing points list the rows, which are others once they are pooled.
        let [before, now] = [given, &assumptions].map(|each| each.own_share.map(|share| share.is_fixed));
        let earlier = earlier.map(|start| match start.plan {
            Some(Plan::Sparse(_)) => start,
            _ if before == now => start,
            _ => Start::default(),
        });
        let kernel = pose(&assumptions, &counted)?.problem.kernel;
        prepare::scale_likelihood(&mut assumptions, &counted.rows, earlier.is_none());
        let stand_in =
            Reducer::new(&assumptions, &counted).map(|rows| Ok::<_, Error>((rows.stand_in()?, rows.level())));
        let (stand_in, level) = stand_in.transpose()?.map_or((None, None), |(sites, level)| (Some(sites), level));
        let gaussian = stand_in.as_ref().map_or(&counted, |sites| &sites.counted);
        prepare::scale_own_noises(&mut assumptions, &gaussian.rows, earlier.is_none())?;
        let mut scales = prepare::least_squares(&mut assumptions.mean, informative(&gaussian.rows))?;
        // Rows that are all alike still leave a latent function open.
        level.inspect(|level| scales.variance = scales.variance.max(0.01 * level.swing.powi(2)));
        prepare::settle_unlearnable(&mut assumptions, &scales);
        let starts = starts_of(&assumptions, &scales);
        if scales.variance == 0.0 {
            let (values, stop) = (prepare::without_residuals(&starts)?, Stop::NothingToLearn);
            let report = FitReport { stop, evaluations: 0, at_bounds: Vec::new() };
            return Ok(Self::at(&assumptions, &values, unknown_spread(&starts, false), Start::default(), report));
        }

        let held = assumptions.likelihood.is_some().then(|| assumptions.with_likelihood_fixed());
        let first_starts = held.as_ref().map(|held| starts_of(held, &scales));
        let first_starts = first_starts.as_ref().unwrap_or(&starts);
        let mut block = Block::new(&assumptions, gaussian.clone())?;
        block.correction = stand_in.as_ref().map_or(0.0, |sites| sites.correction);
        let (first_space, spare_rows) = (Space::new(first_starts), block.spare_rows());
        let first_priors = priors_of(&first_space, first_starts, spare_rows, level);
        let mut objective =
            Objective::new(first_starts.assumptions.clone(), &kernel, &first_space, &first_priors, vec![block]);
        let reducer = Reducer::new(&assumptions, &counted).filter(|rows| rows.moves());
        objective.is_stand_in = reducer.is_some();
        let on_blocks = if earlier.is_none() { objective.on_blocks(&kernel, first_starts)? } else { None };

        let own_space = reducer.map(|rows| Space::new(&starts).with_scaling(rows.law.warp().is_some()));
        let priors = own_space.as_ref().map(|space| priors_of(space, &starts, spare_rows, level));
        let space = own_space.as_ref().unwrap_or(&first_space);
        let settling = reducer.zip(stand_in.as_ref()).zip(priors.as_ref()).map(|((reducer, sites), priors)| {
            let state = earlier.as_ref().and_then(|start| start.state.as_ref()).or(Some(&sites.state));
            let block = Block::settling(reducer, &sites.counted.rows, reducer.first_state(state))?;
            Ok::<_, Error>(Objective::new(assumptions.clone(), &kernel, space, priors, vec![block]))
        });
        let mut on_trial = |progress, best: Option<&Trial>| {
            on_progress(progress, &|| {
                assumptions.with_values(&best.map_or_else(Vec::new, |best| space.with_floor(&best.values)))
            })
        };
        let (settling, monitor) = (settling.transpose()?, Monitor::new(&mut on_trial, &counted.rows.ranks));
        let found = monitor.watch(|| {
            let search =
                Search { objective: &objective, starts: first_starts, monitor: &monitor, first: Curvature::Cheapest };
            let effort = earlier.map_or(Effort::Search, |start| Effort::Refine(start.plan));
            let top = match &settling {
                Some(settling) => settling.in_two_stages(search, effort, on_blocks.as_ref())?,
                None => search.run(effort, on_blocks.as_ref())?,
            };
            Ok(top.map(|top| {
                let held = settling.as_ref().and_then(|settling| settling.held_at(&top.trial, &kernel));
                (
                    spread::uncertainty(held.as_ref().unwrap_or(&objective), &top),
                    top.stop.unwrap_or(Stop::IterationLimit),
                    top.trial,
                )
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
        let state = trial.sites.map(|sites| sites.state.clone());
        let start = Start { plan: is_on_all_rows.then_some(trial.plan), state, is_settled: false };
        Ok(Self::at(&assumptions, &values, uncertainty, start, report))
    }

    fn at(given: &Assumptions, values: &[f64], uncertainty: Uncertainty, start: Start, report: FitReport) -> Self {
        let mut assumptions = Assumptions { uncertainty: Some(uncertainty.into()), ..given.with_values(values) };
        assumptions.mean.coefficients.iter_mut().for_each(|bounded| bounded.value = bounded.clamped(bounded.value));
        Self { assumptions, start, report }
    }
}

fn starts_of<'a>(assumptions: &'a Assumptions, scales: &'a DataScales) -> Starts<'a> {
    Starts { variables: scales.variables(assumptions), assumptions, scales }
}

fn priors_of<'a>(space: &'a Space, starts: &Starts, spare_rows: f64, level: Option<Level>) -> Priors<'a> {
    Priors::new(space, starts, spare_rows).with_swing(level.map(|level| level.swing))
}

/// For values that are no mode, and so tell nothing of their spread.
fn unknown_spread(starts: &Starts, has_free_scale: bool) -> Uncertainty {
    let intervals = starts.variables.iter().map(|variable| variable.role.domain().extremes()).collect();
    Uncertainty { draws: Vec::new(), has_free_scale, intervals }
}
