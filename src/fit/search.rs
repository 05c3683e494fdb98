//! The global search: race the best few starts, take the winner to the top, and challenge it.

use super::monitor::{Cancelled, Monitor};
use super::newton::{Curvature, LocalSearch, NEGLIGIBLE, longest};
use super::objective::{Objective, Trial};
use super::screen::replaced;
use super::spread::needs_draws;
use super::starts::{Guesses, Starts};
use crate::model::Stop;
use crate::solver::Plan;

/// Steps between two cuts of the field.
const LAP: usize = 3;
/// That a challenger gets.
const MOST_LAPS: usize = 10;
const MOST_STEPS: usize = 1000;
/// How often a search starts again from where it is, with a new plan or a new curvature.
const MOST_RESTARTS: usize = 40;
/// A search that trails by less than this many of its next gain may yet overtake.
const STEPS_TO_CATCH_UP: f64 = 10.0;
/// Searches that are this near in every coordinate are on their way to one optimum.
const SAME_BASIN: f64 = 0.7;
/// Within this distance of where a plan was last tried, another would differ only by the luck of its sample.
const SAME_PLAN: f64 = 0.25;
/// What a later start must gain to replace the winner, so that rounding doesn't choose between equals.
const MARGIN: f64 = 1e-3;

pub(super) enum Effort {
    /// From the data and the current values.
    Search,
    /// From the current values, with any inducing points or neighbours that were chosen for them.
    Refine(Option<Plan>),
}

#[derive(Clone, Copy)]
pub(super) struct Search<'a, 'b> {
    pub(super) objective: &'a Objective<'a>,
    pub(super) starts: &'a Starts<'a>,
    pub(super) monitor: &'a Monitor<'b>,
    /// For the starts of a race.
    pub(super) first: Curvature<'a>,
}

/// Nothing if the solver failed at every start.
type Found = Result<Option<LocalSearch>, Cancelled>;

impl Search<'_, '_> {
    /// The top of the objective. Its basin is found `on_blocks`, if there are any.
    pub(super) fn run(&self, effort: Effort, on_blocks: Option<&Objective>) -> Found {
        let (given, has_noise) = (self.objective.space.without_floor(self.starts.given()), self.starts.has_noise());
        let basin = on_blocks.map(|objective| Search { objective, ..*self }.explore(None)).transpose()?.flatten();
        // Differences would cost a gradient for each parameter, and the blocks know the curvature roughly.
        let from_blocks = basin.as_ref().zip(on_blocks).filter(|_| !self.objective.is_dense);
        let known =
            from_blocks.map(|(basin, blocks)| &basin.curvature * (self.objective.rows() as f64 / blocks.rows() as f64));
        let search = Search { first: known.as_ref().map_or(Curvature::Cheapest, Curvature::Known), ..*self };
        let best = match (effort, basin.map(|basin| basin.trial.values)) {
            (Effort::Refine(plan), _) if has_noise => self.race(vec![(given, plan)])?,
            (Effort::Refine(plan), _) => {
                self.race(self.current()?.into_iter().map(|trial| (trial.values, plan.clone())).collect())?
            }
            // The sparse bound prefers smoother functions than the evidence does, and has basins of its own.
            (Effort::Search, Some(values)) if self.starts.assumptions.solver.is_sparse() => {
                search.explore(self.screen(vec![self.starts.with_noises(&values), vec![values]])?.into_iter().next())?
            }
            (Effort::Search, Some(values)) => {
                let best = search.race(vec![(values, None)])?;
                let beats =
                    |trial: &Trial| best.as_ref().is_none_or(|best| trial.log_posterior > best.trial.log_posterior);
                let current = if has_noise { self.current()?.filter(beats) } else { None };
                self.challenge(best, current)?
            }
            (Effort::Search, None) => None,
        };
        let Some(best) = (if best.is_some() { best } else { self.explore(None)? }) else { return Ok(None) };
        match needs_draws(self.objective) {
            // A series takes differences whatever its solver, so that the two exact ones draw the same parameters.
            true if self.starts.is_series() => self.verify(best, Curvature::Differences),
            false if best.drift.is_some() && best.stop == Some(Stop::Converged) => Ok(Some(best)),
            _ => self.verify(best, Curvature::Cheapest),
        }
    }

    /// The current values. A noise of 0 is no start, and gives way to several from the data.
    fn current(&self) -> Result<Option<Trial>, Cancelled> {
        let given = self.objective.space.without_floor(self.starts.given());
        Ok(self
            .screen(vec![if self.starts.has_noise() { vec![given] } else { self.starts.with_noises(&given) }])?
            .pop())
    }

    /// From the starts that the data suggest, and any `extra`.
    fn explore(&self, extra: Option<Trial>) -> Found {
        let guesses = self.starts.guesses();
        let field: Vec<Trial> = extra.into_iter().chain(self.field(&guesses)?).collect();
        // The current values depend on the units, so they run apart, and count only if they lead higher.
        let current =
            self.current()?.filter(|current| field.iter().all(|trial| current.log_posterior > trial.log_posterior));
        let best = self.race(field.into_iter().map(|trial| (trial.values, Some(trial.plan))).collect())?;
        let mut best = self.challenge(best, current)?;
        for guesses in guesses.iter().filter(|guesses| self.starts.variables[guesses.indices[0]].is_period()) {
            // What repeats with one period also repeats with its multiples.
            let times = |periods: &[f64], factor: f64| periods.iter().map(|period| factor * period).collect();
            best = self
                .challenge_periods(best, guesses, &|periods| [0.5, 1.0 / 3.0, 2.0].map(|k| times(periods, k)).into())?;
            // Rival peaks compare fairly only once the other parameters are right.
            let cycles =
                |periods: &[f64], k: usize| self.starts.variables[guesses.indices[k]].pooled.spread / periods[k];
            let differ = |a: &[f64], b: &[f64]| (0..a.len()).any(|k| (cycles(a, k) - cycles(b, k)).abs() > SAME_BASIN);
            let rivals =
                |periods: &[f64]| guesses.candidates.iter().filter(|rival| differ(rival, periods)).cloned().collect();
            best = self.challenge_periods(best, guesses, &rivals)?;
        }
        Ok(best)
    }

    /// Advances from every start for a lap, drops the worse half, and so on. The last one goes to the top.
    fn race(&self, starts: Vec<(Vec<f64>, Option<Plan>)>) -> Found {
        let mut field = self.begin(starts, self.first)?;
        let lap = if self.has_few_rows() { 2 * LAP } else { LAP };
        for step in 0..MOST_STEPS {
            field.sort_by(|a, b| outlook(b).total_cmp(&outlook(a)));
            let half = if step > 0 && step % lap == 0 { field.len().div_ceil(2) } else { field.len() };
            let mut kept: Vec<LocalSearch> = Vec::new();
            for (rank, search) in field.into_iter().enumerate() {
                let may_overtake = |best| outlook(&search) + STEPS_TO_CATCH_UP * search.promise > outlook(best);
                let is_apart = !kept.iter().any(|better| self.share_basin(better, &search));
                kept.extend((is_apart && (rank < half || kept.first().is_some_and(may_overtake))).then_some(search));
            }
            field = kept;
            if field.len() <= 1 {
                break;
            }
            self.monitor.each(self.objective, &mut field, &LocalSearch::step)?;
        }
        field.into_iter().next().map(|winner| self.finish(winner)).transpose()
    }

    fn begin(&self, starts: Vec<(Vec<f64>, Option<Plan>)>, first: Curvature) -> Result<Vec<LocalSearch>, Cancelled> {
        let begun = self.monitor.each(self.objective, starts, &|(values, plan), probe| {
            LocalSearch::new(probe, &values, plan.as_ref(), first)
        })?;
        Ok(begun.into_iter().flatten().collect())
    }

    fn begin_at(&self, trial: &Trial, first: Curvature) -> Found {
        Ok(self.begin(vec![(trial.values.clone(), Some(trial.plan.clone()))], first)?.pop())
    }

    fn advance(&self, search: &mut LocalSearch, steps: usize) -> Result<(), Cancelled> {
        for _ in 0..steps {
            if search.stop.is_none() {
                self.monitor.each(self.objective, [&mut *search], &LocalSearch::step)?;
            }
        }
        Ok(())
    }

    fn share_basin(&self, a: &LocalSearch, b: &LocalSearch) -> bool {
        let [a, b] = [a, b].map(|search| self.objective.space.position(&search.trial.values));
        longest(&(a - b)) < SAME_BASIN
    }

    /// An approximate solver chose its inducing points or neighbours for the start, and chooses again on the way.
    fn finish(&self, mut search: LocalSearch) -> Result<LocalSearch, Cancelled> {
        let (mut laps, plans) = (1, if search.trial.plan.is_exact() { 0 } else { MOST_RESTARTS });
        let mut tried = None;
        for _ in 0..plans {
            self.advance(&mut search, laps * LAP)?;
            let position = self.objective.space.position(&search.trial.values);
            if tried.as_ref().is_some_and(|tried| longest(&(&position - tried)) < SAME_PLAN) {
                continue;
            }
            tried = Some(position);
            let to_beat = search.trial.log_posterior + MARGIN + 10.0 * self.objective.tolerance();
            let better = self
                .screen(vec![vec![search.trial.values.clone()]])?
                .pop()
                .filter(|trial| trial.log_posterior > to_beat);
            let next = better.map(|trial| self.begin_at(&trial, Curvature::Known(&search.curvature))).transpose()?;
            // Without noise, rounding can feign a gain that a second evaluation takes back.
            match next.flatten().filter(|next| next.trial.log_posterior > to_beat) {
                Some(next) => (search, laps) = (next, 1),
                None if search.stop.is_some() || laps >= 4 => break,
                None => laps *= 2,
            }
        }
        self.advance(&mut search, MOST_STEPS).map(|()| search)
    }

    /// BFGS knows the curvature only along its steps, and can take a long slope for the top. So the search starts
    /// again from a curvature that is computed there, until that no longer moves it. The spread needs that one too.
    fn verify(&self, mut search: LocalSearch, first: Curvature) -> Found {
        for _ in 0..MOST_RESTARTS {
            let Some(mut again) = self.begin_at(&search.trial, first)? else { break };
            let fresh = again.curvature.clone();
            self.advance(&mut again, MOST_STEPS)?;
            if again.trial.log_posterior < search.trial.log_posterior + NEGLIGIBLE {
                again.stop = again.stop.filter(|stop| *stop == Stop::Converged).or(search.stop);
                again.curvature = fresh;
                return Ok(Some(again));
            }
            search = again;
        }
        Ok(Some(search))
    }

    /// Challenges the best with the likeliest of some `others` in the place of its periods.
    fn challenge_periods(
        &self,
        best: Option<LocalSearch>,
        of: &Guesses,
        others: &dyn Fn(&[f64]) -> Vec<Vec<f64>>,
    ) -> Found {
        let Some(values) = best.as_ref().map(|best| &best.trial.values) else { return Ok(None) };
        let others = others(&of.indices.iter().map(|&index| values[index]).collect::<Vec<_>>());
        let challengers =
            self.screen(others.iter().map(|periods| vec![replaced(values, &of.indices, periods)]).collect())?;
        self.challenge(best, challengers.into_iter().next())
    }

    /// Advances from one more start, for as long as it might overtake the best.
    fn challenge(&self, best: Option<LocalSearch>, start: Option<Trial>) -> Found {
        let first = best
            .as_ref()
            .filter(|best| best.drift.is_none())
            .map_or(self.first, |best| Curvature::Known(&best.curvature));
        let Some(mut search) = start.map(|start| self.begin_at(&start, first)).transpose()?.flatten() else {
            return Ok(best);
        };
        for _ in 0..MOST_LAPS {
            let before = search.trial.log_posterior;
            self.advance(&mut search, LAP)?;
            let Some(best) =
                best.as_ref().filter(|best| search.trial.log_posterior < best.trial.log_posterior + MARGIN)
            else {
                return self.finish(search).map(Some);
            };
            let hope = outlook(&search) + 3.0 * (search.trial.log_posterior - before);
            if hope < best.trial.log_posterior || search.stop.is_some() || self.share_basin(best, &search) {
                break;
            }
        }
        Ok(best)
    }
}

/// One that is still gaining fast counts for more than its height.
fn outlook(search: &LocalSearch) -> f64 {
    search.trial.log_posterior + 2.0 * search.promise
}
