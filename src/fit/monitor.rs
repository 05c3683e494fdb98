//! What a search has seen, and the user's callback. Tasks run side by side and log their evaluations, which are then
//! reported in order on the calling thread, so that threads change neither the result nor the calls.

use std::cell::RefCell;
use std::ops::ControlFlow;

use super::objective::{Evaluation, Objective, Trial};
use crate::core::parallel;
use crate::error::{Error, Result};
use crate::model::Progress;
use crate::ranks::Ranks;
use crate::solver::Plan;

/// It is also shown the best trial so far.
type Callback<'a> = &'a mut dyn FnMut(Progress, Option<&Trial>) -> ControlFlow<()>;

/// The callback asked to stop, or there is no point in going on.
#[derive(Debug)]
pub(super) struct Cancelled;

pub(super) struct Monitor<'a>(pub(super) RefCell<Record<'a>>);

pub(super) struct Record<'a> {
    /// The trial on all rows that reports the most, or until there is one, any error.
    pub(super) best: Result<Trial, Option<Error>>,
    /// The best on blocks of the rows.
    pub(super) best_on_blocks: Option<Trial>,
    pub(super) evaluations: usize,
    is_cancelled: bool,
    on_progress: Callback<'a>,
    ranks: &'a Ranks,
}

/// One task's access to the objective.
pub(super) struct Probe<'a> {
    pub(super) objective: &'a Objective<'a>,
    log: Vec<Result<Trial>>,
}

impl Probe<'_> {
    /// At the nearest place in the box; nothing where the solver fails.
    pub(super) fn evaluate(&mut self, values: &[f64], plan: Option<&Plan>, may_rescale: bool) -> Option<Evaluation> {
        let space = self.objective.space;
        let outcome = self.objective.evaluate(&space.moved(values, &space.position(values)), plan, may_rescale);
        self.log.push(outcome.as_ref().map(|evaluation| evaluation.trial.clone()).map_err(Error::clone));
        outcome.ok()
    }
}

impl<'a> Monitor<'a> {
    pub(super) fn new(on_progress: Callback<'a>, ranks: &'a Ranks) -> Self {
        Self(
            Record { best: Err(None), best_on_blocks: None, evaluations: 0, is_cancelled: false, on_progress, ranks }
                .into(),
        )
    }

    /// Runs `work`, during whose long evaluations the callback still hears from it about once a second.
    pub(super) fn watch<R>(&self, work: impl FnOnce() -> Result<R, Cancelled>) -> Result<R, Cancelled> {
        // Ranks call theirs in step, which their clocks are not.
        if self.0.borrow().ranks.are_linked() {
            return work();
        }
        parallel::with_heartbeat(&mut || self.0.borrow_mut().report(), work).unwrap_or(Err(Cancelled))
    }

    pub(super) fn each<T: Send, R: Send>(
        &self,
        objective: &Objective,
        tasks: impl IntoIterator<Item = T>,
        work: &(dyn Fn(T, &mut Probe) -> R + Sync),
    ) -> Result<Vec<R>, Cancelled> {
        let (mut tasks, mut results) = (tasks.into_iter().peekable(), Vec::new());
        while tasks.peek().is_some() {
            let batch: Vec<T> = tasks.by_ref().take(if objective.flops_side_by_side(1) > 0 { 64 } else { 1 }).collect();
            let flops = objective.flops_side_by_side(4 * (batch.len() - 1));
            for (result, log) in parallel::map(flops, batch, |task| {
                let mut probe = Probe { objective, log: Vec::new() };
                (work(task, &mut probe), probe.log)
            }) {
                log.into_iter().try_for_each(|outcome| self.0.borrow_mut().add(outcome, objective.is_stand_in))?;
                results.push(result);
            }
        }
        Ok(results)
    }
}

impl Record<'_> {
    fn add(&mut self, outcome: Result<Trial>, is_on_blocks: bool) -> Result<(), Cancelled> {
        self.evaluations += 1;
        let beats = |best: &Trial| outcome.as_ref().is_ok_and(|trial| trial.reported > best.reported);
        if is_on_blocks && outcome.is_ok() && self.best_on_blocks.as_ref().is_none_or(beats) {
            self.best_on_blocks = outcome.ok();
        } else if !is_on_blocks && self.best.as_ref().ok().is_none_or(beats) {
            self.best = outcome.map_err(Some);
        }
        // No other start would fare better than one that is refused.
        let is_refused = matches!(self.best, Err(Some(Error::TooLarge { .. } | Error::Unsupported { .. })));
        if is_refused || (self.has_result() && self.report().is_break()) { Err(Cancelled) } else { Ok(()) }
    }

    fn has_result(&self) -> bool {
        self.best.is_ok() || self.best_on_blocks.is_some()
    }

    /// A wish to stop takes effect once there is something to return.
    fn report(&mut self) -> ControlFlow<()> {
        let best_objective = self.best.as_ref().map_or(f64::NEG_INFINITY, |best| best.reported);
        let progress = Progress { evaluations: self.evaluations, best_objective };
        let best = self.best.as_ref().ok().or(self.best_on_blocks.as_ref());
        self.is_cancelled = self.is_cancelled || self.ranks.any((self.on_progress)(progress, best).is_break());
        if self.is_cancelled && self.has_result() { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    }
}
