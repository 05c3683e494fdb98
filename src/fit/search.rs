//! The search: race the best few starts, take the winner to the top, and challenge it.

use super::climb::Climb;
use super::objective::{Cancelled, Objective, Trial};
use super::screen::{Screen, replaced};
use super::starts::Starts;
use crate::model::Stop;
use crate::solver::Plan;

/// Iterations between two cuts of the field.
const LAP: usize = 5;
const MOST_ITERATIONS: usize = 1000;
const MOST_PLANS: usize = 40;
const MOST_RESTARTS: usize = 8;

pub(super) enum Effort {
    /// From the data, the current values, and any that were scouted.
    Search(Option<Vec<f64>>),
    /// From the current values, with any inducing points or neighbours that were chosen for them.
    Refine(Option<Plan>),
}

/// Leaves the best trial in the objective.
pub(super) fn run<'a>(objective: &'a Objective<'a, '_>, starts: Starts<'a>, effort: Effort) -> Stop {
    let rows = starts.survey.residuals.len() as f64;
    // A gain that is small beside the uncertainty of the evidence, and that large fits reach in few evaluations.
    let tolerance = (1e-9 * rows * rows).clamp(1e-7, 1e-5 * rows);
    Search { objective, screen: Screen { objective, starts }, tolerance }.run(effort).unwrap_or(Stop::Cancelled)
}

struct Search<'a, 'b> {
    objective: &'a Objective<'a, 'b>,
    screen: Screen<'a, 'b>,
    tolerance: f64,
}

impl<'a, 'b> Search<'a, 'b> {
    fn run(&self, effort: Effort) -> Result<Stop, Cancelled> {
        let (is_search, scouted, plan) = match effort {
            Effort::Search(scouted) => (true, scouted, None),
            Effort::Refine(plan) => (false, None, plan),
        };
        let screen = &self.screen;
        let (field, guesses) = match screen.given(plan)? {
            Some(given) if !is_search => {
                ([given.clone()].into_iter().chain(screen.revived(&given)?).collect(), Vec::new())
            }
            given => {
                let guesses: Vec<_> = screen.starts.slots.iter().map(|slot| screen.starts.guesses(slot)).collect();
                let scouted = screen.best_among(
                    scouted.into_iter().flat_map(|values| [screen.starts.with_noises(&values), vec![values]]),
                )?;
                (screen.field(given.into_iter().chain(scouted).collect(), &guesses)?, guesses)
            }
        };
        let mut stop = self.race(&field)?;
        let Some(best) = self.objective.best().filter(|_| is_search) else { return Ok(stop) };
        if screen.has_few_rows() || screen.has_periods() {
            stop = self.challenge(screen.revived(&best)?, stop)?;
        }
        for (index, slot) in screen.periods() {
            // What repeats with one period also repeats with its multiples.
            stop = self.challenge_period(index, |period| vec![period / 2.0, period / 3.0, 2.0 * period], stop)?;
            // Rival peaks compare fairly only once the other parameters are right.
            let spread = screen.starts.survey.pooled(&slot.columns).0.spread;
            let is_rival = |guess: f64, period: f64| (spread / guess - spread / period).abs() > 0.7;
            let rivals = |period| guesses[index].iter().copied().filter(|guess| is_rival(*guess, period)).collect();
            stop = self.challenge_period(index, rivals, stop)?;
        }
        Ok(stop)
    }

    /// Climbs from every start for a lap, drops the worse half, and so on. The last one goes to the top.
    fn race(&self, field: &[Trial]) -> Result<Stop, Cancelled> {
        let mut climbs = Vec::new();
        for start in field {
            climbs.extend(Climb::new(self.objective, start)?);
        }
        while climbs.len() > 1 {
            let lap = if self.screen.has_few_rows() { 2 * LAP } else { LAP };
            climbs.iter_mut().try_for_each(|climb| climb.advance(lap, self.tolerance))?;
            // One that is still gaining fast may yet overtake.
            climbs.sort_by(|a, b| (b.height() + b.recent_gain()).total_cmp(&(a.height() + a.recent_gain())));
            climbs.truncate(climbs.len().div_ceil(2));
        }
        climbs.pop().map_or(Ok(Stop::Stalled), |winner| self.finish(winner))
    }

    /// An approximate solver chose its inducing points or neighbours for the start, and chooses again on the way.
    fn finish(&self, mut climb: Climb<'a, 'b>) -> Result<Stop, Cancelled> {
        let mut laps = 1;
        for _ in 0..MOST_PLANS {
            if climb.top().plan.is_exact() || laps > 4 {
                break;
            }
            climb.advance(laps * LAP, self.tolerance)?;
            let to_beat = climb.height() + 10.0 * self.tolerance;
            let better = self.screen.best_of([climb.top().values])?.filter(|trial| trial.height > to_beat);
            let next = better.map(|trial| Climb::new(self.objective, &trial)).transpose()?.flatten();
            // Without noise, rounding can feign a gain that a second evaluation takes back.
            match next.filter(|next| next.height() > to_beat) {
                Some(next) => (climb, laps) = (next, 1),
                None => laps *= 2,
            }
        }
        self.polish(climb)
    }

    /// Climbs to the top. The peak of a period sharpens on the way until the climb stalls, so it starts again with
    /// steps that suit the peak, for as long as that gains.
    fn polish(&self, mut climb: Climb<'a, 'b>) -> Result<Stop, Cancelled> {
        climb.advance(MOST_ITERATIONS, self.tolerance)?;
        for _ in (0..MOST_RESTARTS).filter(|_| self.screen.has_periods()) {
            let Some(mut next) = Climb::new(self.objective, &climb.top())? else { break };
            next.advance(MOST_ITERATIONS, self.tolerance)?;
            if next.height() < climb.height() + self.tolerance.max(1e-3) {
                break;
            }
            climb = next;
        }
        Ok(climb.stop.unwrap_or(Stop::IterationLimit))
    }

    /// Challenges the best trial with the likeliest of some `others` in the place of one period.
    fn challenge_period(&self, index: usize, others: impl Fn(f64) -> Vec<f64>, stop: Stop) -> Result<Stop, Cancelled> {
        let Some(Trial { values, .. }) = self.objective.best() else { return Ok(stop) };
        let starts = others(values[index]).into_iter().map(|period| vec![replaced(&values, index, period)]);
        self.challenge(self.screen.best_among(starts)?, stop)
    }

    /// Climbs from one more start, for as long as it might overtake the best trial.
    fn challenge(&self, start: Option<Trial>, stop: Stop) -> Result<Stop, Cancelled> {
        let (Some(start), Some(best)) = (start, self.objective.best()) else { return Ok(stop) };
        let Some(mut climb) = Climb::new(self.objective, &start)? else { return Ok(stop) };
        for _ in 0..8 {
            climb.advance(LAP, self.tolerance)?;
            if climb.height() > best.height {
                return self.finish(climb);
            } else if climb.height() + 3.0 * climb.recent_gain() < best.height {
                break;
            }
        }
        Ok(stop)
    }
}
