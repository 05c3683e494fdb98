//! The search: screen many starts by their evidence alone, race the best few, and finish the winner.

use super::climb::Climb;
use super::objective::{Cancelled, Objective, Trial};
use super::space::Kind;
use super::starts::{Shares, Starts};
use crate::model::Stop;

/// Iterations between two cuts of the field.
const LAP: usize = 5;
const MOST_ITERATIONS: usize = 1000;
const MOST_RESTARTS: usize = 8;
/// How many combinations of periods are followed up.
const BEAM: usize = 3;
/// Up to this many rows, evaluations are so cheap that more starts are raced.
const FEW_ROWS: usize = 400;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Effort {
    /// From the data and the current values.
    Search,
    /// From the current values.
    Refine,
}

/// Leaves the best trial in the objective.
pub(super) fn run<'a>(objective: &'a Objective<'a, '_>, starts: Starts<'a>, effort: Effort) -> Stop {
    let rows = starts.survey.residuals.len() as f64;
    // A gain that is small beside the uncertainty of the evidence, and that large fits reach in few evaluations.
    let tolerance = (1e-9 * rows * rows).clamp(1e-7, 1e-5 * rows);
    Search { objective, starts, tolerance }.run(effort).unwrap_or(Stop::Cancelled)
}

struct Search<'a, 'b> {
    objective: &'a Objective<'a, 'b>,
    starts: Starts<'a>,
    tolerance: f64,
}

impl<'a, 'b> Search<'a, 'b> {
    fn run(&self, effort: Effort) -> Result<Stop, Cancelled> {
        let given = self.starts.given();
        let has_no_noise = self.objective.assumptions.noise.value == 0.0;
        let mut field =
            Vec::from_iter(self.best_of(if has_no_noise { self.starts.with_noises(&given) } else { vec![given] })?);
        let mut guesses = Vec::new();
        if effort == Effort::Search || field.is_empty() {
            guesses.extend(self.starts.slots.iter().map(|slot| self.starts.guesses(slot)));
            field.extend(self.starts_from_data(&guesses)?);
            field = best_first(field, self.field_size().next_multiple_of(self.beam_size()));
        } else {
            field.extend(self.revived(&field[0])?);
        }
        let mut stop = self.race(&field)?;
        let Some(best) = self.objective.best().filter(|_| effort == Effort::Search) else { return Ok(stop) };
        if self.has_few_rows() || self.has_periods() {
            stop = self.challenge(self.revived(&best)?, stop)?;
        }
        for (index, slot) in self.starts.slots.iter().enumerate().filter(|(_, slot)| slot.is_free(Kind::Period)) {
            // What repeats with one period also repeats with its multiples.
            stop = self.challenge_period(index, |period| vec![period / 2.0, period / 3.0, 2.0 * period], stop)?;
            // Rival peaks compare fairly only once the other parameters are right.
            let spread = self.starts.survey.pooled(&slot.columns).0.spread;
            let is_rival = |guess: f64, period: f64| (spread / guess - spread / period).abs() > 0.7;
            let rivals = |period| guesses[index].iter().copied().filter(|guess| is_rival(*guess, period)).collect();
            stop = self.challenge_period(index, rivals, stop)?;
        }
        Ok(stop)
    }

    fn has_few_rows(&self) -> bool {
        self.objective.rows.y.len() <= FEW_ROWS
    }

    /// Composite kernels have more optima.
    fn field_size(&self) -> usize {
        let parts = self.objective.assumptions.kernel.leaves().len();
        2 + 2 * usize::from(self.has_few_rows()) + 2 * (parts - 1).min(3)
    }

    fn beam_size(&self) -> usize {
        if self.has_periods() { BEAM } else { 1 }
    }

    fn has_periods(&self) -> bool {
        self.starts.slots.iter().any(|slot| slot.is_free(Kind::Period))
    }

    fn starts_from_data(&self, guesses: &[Vec<f64>]) -> Result<Vec<Trial>, Cancelled> {
        let starts = &self.starts;
        let mut shapes = [Shares::Equal, Shares::ByLength]
            .map(|shares| starts.with_shared_variance(&starts.given(), shares))
            .to_vec();
        shapes.dedup();
        // Screening tells little about periods, so each of the beam gets places in the field.
        let (beam, mut trials) = (self.guessed(guesses)?, Vec::new());
        for values in &beam {
            let mut own = Vec::new();
            for shape in shapes.drain(..).chain(starts.ladder(values)) {
                own.extend(self.best_of(starts.with_noises(&shape))?);
                // Each holds a plan, which can be as large as the data.
                own = best_first(own, self.field_size().div_ceil(beam.len()));
            }
            trials.append(&mut own);
        }
        trials.extend(self.few_columns()?);
        Ok(trials)
    }

    /// The best few combinations of periods, and of the parameters of users' kernels, chosen one after another.
    fn guessed(&self, guesses: &[Vec<f64>]) -> Result<Vec<Vec<f64>>, Cancelled> {
        let mut beam = vec![self.starts.given()];
        // Periods that are still to be chosen hold their first guess, which doesn't depend on the units.
        for (index, guesses) in
            guesses.iter().enumerate().filter(|(index, _)| self.starts.slots[*index].kind == Kind::Period)
        {
            beam[0][index] = guesses.first().copied().unwrap_or(beam[0][index]);
        }
        for (index, guesses) in guesses.iter().enumerate() {
            let mut trials = Vec::new();
            for (values, guess) in beam.iter().flat_map(|values| guesses.iter().map(move |guess| (values, *guess))) {
                let backdrops = self.starts.backdrops(&replaced(values, index, guess));
                trials.extend(self.best_among(backdrops.iter().map(|values| self.starts.with_noises(values)))?);
                trials = self.diverse(trials);
            }
            if !trials.is_empty() {
                beam = trials.into_iter().map(|trial| trial.values).collect();
            }
        }
        Ok(beam)
    }

    /// The best few, preferring those whose periods differ much. Any long period is a second trend, and flatters a start.
    fn diverse(&self, trials: Vec<Trial>) -> Vec<Trial> {
        let periods = || self.starts.slots.iter().enumerate().filter(|(_, slot)| slot.is_free(Kind::Period));
        let are_alike =
            |a: &Trial, b: &Trial| periods().all(|(index, _)| (a.values[index] / b.values[index]).ln().abs() < 1.0);
        let (mut kept, mut spare) = (Vec::new(), Vec::new());
        for trial in best_first(trials, usize::MAX) {
            if kept.iter().any(|better| are_alike(better, &trial)) { &mut spare } else { &mut kept }.push(trial);
        }
        kept.into_iter().chain(spare).take(BEAM).collect()
    }

    /// Screens starts that differ only in their noise, and so can share a plan.
    fn best_of(&self, starts: impl IntoIterator<Item = Vec<f64>>) -> Result<Option<Trial>, Cancelled> {
        let mut best: Option<Trial> = None;
        for mut values in starts {
            self.objective.space.enter(&mut values);
            match self.objective.evaluate(&values, best.as_ref().map(|best| &best.plan), false)? {
                Some(trial) if best.as_ref().is_none_or(|best| trial.height > best.height) => best = Some(trial),
                Some(_) => break,
                None => {}
            }
        }
        Ok(best)
    }

    /// The best start of several lists for [`best_of`](Self::best_of).
    fn best_among(&self, lists: impl IntoIterator<Item = Vec<Vec<f64>>>) -> Result<Option<Trial>, Cancelled> {
        let trials = lists.into_iter().filter_map(|list| self.best_of(list).transpose());
        Ok(best_first(trials.collect::<Result<_, _>>()?, 1).pop())
    }

    /// With many columns and few rows, a climb tends to explain the targets by the wrong columns. This start ignores
    /// them all, and then switches on one at a time for as long as that gains.
    fn few_columns(&self) -> Result<Option<Trial>, Cancelled> {
        let switches = self.starts.switches();
        if switches.len() < 4 || self.objective.rows.y.len() > FEW_ROWS.min(30 * switches.len()) {
            return Ok(None);
        }
        let mut values = self.starts.with_noises(&self.starts.backdrops(&self.starts.given())[0]).swap_remove(0);
        switches.iter().for_each(|&(index, [_, long])| values[index] = long);
        let mut best: Option<Trial> = None;
        for _ in 0..switches.len().min(6) {
            let switched = switches.iter().filter(|(index, [short, _])| values[*index] != *short);
            match self.best_among(switched.map(|&(index, [short, _])| vec![replaced(&values, index, short)]))? {
                Some(next) if best.as_ref().is_none_or(|best| next.height > best.height) => {
                    values.clone_from(&next.values);
                    best = Some(next);
                }
                _ => break,
            }
        }
        Ok(best)
    }

    fn revived(&self, trial: &Trial) -> Result<Option<Trial>, Cancelled> {
        self.best_of(self.objective.space.revived(&trial.values))
    }

    /// Climbs from every start for a lap, drops the worse half, and so on. The last one goes to the top.
    fn race(&self, field: &[Trial]) -> Result<Stop, Cancelled> {
        let mut climbs = Vec::new();
        for start in field {
            climbs.extend(Climb::new(self.objective, start)?);
        }
        while climbs.len() > 1 {
            let lap = if self.has_few_rows() { 2 * LAP } else { LAP };
            climbs.iter_mut().try_for_each(|climb| climb.advance(lap, self.tolerance))?;
            // One that is still gaining fast may yet overtake.
            climbs.sort_by(|a, b| (b.height() + b.recent_gain()).total_cmp(&(a.height() + a.recent_gain())));
            climbs.truncate(climbs.len().div_ceil(2));
        }
        climbs.pop().map_or(Ok(Stop::Stalled), |winner| self.finish(winner))
    }

    /// An approximate solver chose its inducing points or neighbours for the start, and chooses again on the way.
    fn finish(&self, mut climb: Climb<'a, 'b>) -> Result<Stop, Cancelled> {
        for iterations in [LAP, 2 * LAP, 4 * LAP]
            .into_iter()
            .filter(|_| !self.objective.best().is_some_and(|best| best.plan.is_exact()))
        {
            climb.advance(iterations, self.tolerance)?;
            let replanned = self.best_of([climb.top().values])?;
            let Some(better) = replanned.filter(|trial| trial.height > climb.height() + 10.0 * self.tolerance) else {
                continue;
            };
            return Climb::new(self.objective, &better)?.map_or(Ok(Stop::Stalled), |climb| self.finish(climb));
        }
        self.polish(climb)
    }

    /// Climbs to the top. The peak of a period sharpens on the way until the climb stalls, so it starts again with
    /// steps that suit the peak, for as long as that gains.
    fn polish(&self, mut climb: Climb<'a, 'b>) -> Result<Stop, Cancelled> {
        climb.advance(MOST_ITERATIONS, self.tolerance)?;
        for _ in (0..MOST_RESTARTS).filter(|_| self.has_periods()) {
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
        self.challenge(self.best_among(starts)?, stop)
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

fn replaced(values: &[f64], index: usize, value: f64) -> Vec<f64> {
    let mut values = values.to_vec();
    values[index] = value;
    values
}

fn best_first(mut trials: Vec<Trial>, count: usize) -> Vec<Trial> {
    trials.sort_by(|a, b| b.height.total_cmp(&a.height));
    trials.truncate(count);
    trials
}
