//! Fitting, scoring and comparing candidates. A score is the evidence of the targets, less a price for each choice.

use std::collections::HashSet;
use std::ops::ControlFlow::{self, Break, Continue};

use super::data::Data;
use super::design::Design;
use crate::{Candidate, GaussianProcess, NamedParameter, Observations, Progress, Result, Stop};

pub(super) type Callback<'a> = &'a mut dyn FnMut(Progress) -> ControlFlow<()>;

/// A candidate's refit ends once this many evaluations gain less than this, which is far below any price.
const PATIENCE: (usize, f64) = (3, 0.1);
/// Past this many rows the parameters are known well enough, and the others are only conditioned on.
const MOST_FITTED: usize = 50_000;

/// Where a fit starts.
#[derive(Clone, Copy)]
pub(super) enum Start<'a> {
    /// From all that the data suggest.
    Search,
    /// From the design's own values.
    Given,
    /// From another candidate's values, where it has the same parameters.
    From(&'a Fitted),
}

#[derive(Clone)]
pub(super) struct Fitted {
    pub(super) design: Design,
    pub(super) gp: GaussianProcess,
    pub(super) score: f64,
}

pub(super) struct Search<'a> {
    pub(super) data: &'a Data<'a>,
    /// Those on which candidates compete.
    pub(super) rows: Observations,
    entered: Vec<Fitted>,
    progress: Progress,
    on_progress: Callback<'a>,
    is_cancelled: bool,
}

impl<'a> Search<'a> {
    pub(super) fn new(data: &'a Data, on_progress: Callback<'a>) -> Result<Self> {
        let progress = Progress { evaluations: 0, best_objective: f64::NEG_INFINITY };
        Ok(Self { data, rows: data.competing()?, entered: Vec::new(), progress, on_progress, is_cancelled: false })
    }

    pub(super) fn is_cancelled(&self) -> bool {
        self.is_cancelled
    }

    /// Of all candidates so far.
    pub(super) fn best_score(&self) -> f64 {
        self.progress.best_objective
    }

    /// Fits a candidate, and puts it on record.
    pub(super) fn enter(&mut self, design: Design, start: Start) -> Result<Fitted> {
        let gp = if let Start::Search = start {
            let (prior, rows) = design.pose(self.data, &self.rows)?;
            self.watch(|watcher| prior.fit_to_with(&rows, watcher))?
        } else {
            self.refit_roughly(&self.conditioned(&design, start)?)?
        };
        let fitted = Fitted { score: self.score(&design, &gp), design, gp };
        self.progress.best_objective = self.best_score().max(fitted.score);
        self.entered.push(fitted.clone());
        Ok(fitted)
    }

    /// As [`enter`](Self::enter), for one that can be done without: if it can't be fitted, it has lost.
    pub(super) fn try_out(&mut self, design: Design, start: Start) -> Option<Fitted> {
        if self.is_cancelled { None } else { self.enter(design, start).ok() }
    }

    /// Replaces `best` by the candidate if that scores higher, and says so. It starts from `best` unless told otherwise.
    pub(super) fn challenge(&mut self, best: &mut Fitted, design: Design, start: Option<Start>) -> bool {
        let fitted = self.try_out(design, start.unwrap_or(Start::From(best)));
        fitted.filter(|fitted| fitted.score > best.score).map(|winner| *best = winner).is_some()
    }

    /// A candidate's score with no fit.
    pub(super) fn screen(&self, design: &Design, start: Start) -> f64 {
        self.conditioned(design, start).map_or(f64::NEG_INFINITY, |gp| self.score(design, &gp))
    }

    /// The best candidate that can be fitted to all rows, with the record of those below it.
    pub(super) fn finish(mut self) -> Result<GaussianProcess> {
        let (mut entered, mut place) = (std::mem::take(&mut self.entered), 0);
        entered.sort_by(|a, b| b.score.total_cmp(&a.score));
        let gp = loop {
            match self.complete(&entered[place]) {
                Err(_) if place + 1 < entered.len() => place += 1,
                outcome => break outcome?,
            }
        };
        let record = |Fitted { design, score, .. }: &Fitted| Candidate {
            description: design.description(self.data),
            score: *score,
        };
        let mut seen = HashSet::new();
        Ok(gp.chosen_among(
            entered[place..].iter().map(record).filter(|own| seen.insert(own.description.clone())).collect(),
        ))
    }

    /// Runs a fit, with a callback for it that reports to the user's.
    pub(super) fn watch<R>(&mut self, fit: impl FnOnce(Callback) -> R) -> R {
        let before = self.progress.evaluations;
        fit(&mut |progress| {
            self.progress.evaluations = before + progress.evaluations;
            self.is_cancelled = self.is_cancelled || (self.on_progress)(self.progress).is_break();
            if self.is_cancelled { Break(()) } else { Continue(()) }
        })
    }

    /// Stopping early also spares the draws of the parameters, which only the winner needs.
    fn refit_roughly(&mut self, started: &GaussianProcess) -> Result<GaussianProcess> {
        // The first evaluations may only measure the curvature, one for each parameter.
        let (first, mut history) = (started.parameters().len(), Vec::new());
        self.watch(|watcher| {
            started.refit_with(|progress| {
                watcher(progress)?;
                history.extend((progress.evaluations >= first).then_some(progress.best_objective));
                match history.iter().nth_back(PATIENCE.0) {
                    Some(earlier) if progress.best_objective < earlier + PATIENCE.1 => Break(()),
                    _ => Continue(()),
                }
            })
        })
    }

    fn complete(&mut self, Fitted { design, gp, .. }: &Fitted) -> Result<GaussianProcess> {
        let (all, in_units) = (self.data.rows, design.in_units(gp));
        let is_cut_short = gp.fit_report().is_none_or(|report| report.stop == Stop::Cancelled);
        if self.rows.len() == all.len() && in_units == *design && (self.is_cancelled || !is_cut_short) {
            return Ok(gp.clone());
        }
        let (prior, rows) = (in_units.prior(self.data, all.len())?, self.data.sample(MOST_FITTED)?);
        let fitted = if in_units == *design {
            let started = started(&prior, gp)?.condition_on(&rows)?;
            if self.is_cancelled { started } else { self.watch(|watcher| started.refit_with(watcher))? }
        } else {
            self.watch(|watcher| prior.fit_to_with(&rows, watcher))?
        };
        if rows.len() < all.len() { fitted.without_observations().condition_on(all) } else { Ok(fitted) }
    }

    fn score(&self, design: &Design, gp: &GaussianProcess) -> f64 {
        gp.log_marginal_likelihood() - design.price(self.data, self.rows.len())
    }

    fn conditioned(&self, design: &Design, start: Start) -> Result<GaussianProcess> {
        let (prior, rows) = design.pose(self.data, &self.rows)?;
        if let Start::From(other) = start { started(&prior, &other.gp)? } else { prior }.condition_on(&rows)
    }
}

/// The prior with the values that `other` has for the same parameters, whatever the smoothness of their kernel.
fn started(prior: &GaussianProcess, other: &GaussianProcess) -> Result<GaussianProcess> {
    let families = ["matern12", "matern32", "matern52", "rbf"];
    let role =
        |own: &NamedParameter| families.iter().fold(own.name().to_owned(), |name, family| name.replace(family, ""));
    let known: Vec<(String, f64)> = other.parameters().iter().map(|known| (role(known), known.value())).collect();
    let value = |own: &NamedParameter| {
        let (wanted, (lower, upper)) = (role(own), own.parameter().bounds().unwrap_or((f64::MIN, f64::MAX)));
        known.iter().find(|known| known.0 == wanted).map_or(own.value(), |(_, value)| value.clamp(lower, upper))
    };
    prior.with_parameters(&prior.parameters().iter().map(value).collect::<Vec<_>>())
}
