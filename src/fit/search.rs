//! The search: screen many starts by their evidence alone, race the best few, and finish the winner.

use super::climb::Climb;
use super::objective::{Cancelled, Objective, Trial};
use super::space::Kind;
use super::starts::{Shares, Starts};
use super::survey::Survey;
use crate::model::Stop;

/// Iterations between two cuts of the field.
const LAP: usize = 5;
const MOST_ITERATIONS: usize = 1000;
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
pub(super) fn run(objective: &Objective, survey: &Survey, effort: Effort) -> Stop {
    let starts = Starts { assumptions: objective.assumptions, slots: &objective.space.slots, survey };
    let rows = survey.residuals.len() as f64;
    // A gain that is small beside the uncertainty of the evidence, and that large fits reach in few evaluations.
    let tolerance = (1e-9 * rows * rows).clamp(1e-7, 1e-5 * rows);
    Search { objective, starts, tolerance }.run(effort).unwrap_or(Stop::Cancelled)
}

struct Search<'a, 'b> {
    objective: &'a Objective<'a, 'b>,
    starts: Starts<'a>,
    tolerance: f64,
}

impl Search<'_, '_> {
    fn run(&self, effort: Effort) -> Result<Stop, Cancelled> {
        let given = self.starts.given();
        let has_no_noise = self.objective.assumptions.noise.value == 0.0;
        let mut field =
            Vec::from_iter(self.best_of(if has_no_noise { self.starts.with_noises(&given) } else { vec![given] })?);
        if effort == Effort::Search || field.is_empty() {
            field.extend(self.starts_from_data()?);
            field = best_first(field, self.field_size());
        } else {
            field.extend(self.revived(&field[0])?);
        }
        let mut stop = self.race(&field)?;
        let Some(best) = self.objective.best().filter(|_| effort == Effort::Search) else { return Ok(stop) };
        if self.has_few_rows() {
            stop = self.challenge(self.revived(&best)?, stop)?;
        }
        // What repeats with one period also repeats with its multiples.
        for (index, _) in self.starts.slots.iter().enumerate().filter(|(_, slot)| slot.is_free(Kind::Period)) {
            let values = self.objective.best().map_or_else(|| best.values.clone(), |best| best.values);
            let related = [0.5, 1.0 / 3.0, 2.0].map(|ratio| vec![replaced(&values, index, ratio * values[index])]);
            stop = self.challenge(self.best_among(related)?, stop)?;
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

    fn starts_from_data(&self) -> Result<Vec<Trial>, Cancelled> {
        let (starts, mut trials) = (&self.starts, Vec::new());
        let mut shapes = [Shares::Equal, Shares::ByLength]
            .map(|shares| starts.with_shared_variance(&starts.given(), shares))
            .to_vec();
        shapes.dedup();
        shapes.extend(self.guessed()?.iter().flat_map(|values| starts.ladder(values)));
        for shape in shapes {
            trials.extend(self.best_of(starts.with_noises(&shape))?);
            // Each holds a plan, which can be as large as the data.
            trials = best_first(trials, self.field_size());
        }
        trials.extend(self.few_columns()?);
        Ok(trials)
    }

    /// The best few combinations of periods, and of the parameters of users' kernels, chosen one after another.
    fn guessed(&self) -> Result<Vec<Vec<f64>>, Cancelled> {
        let mut beam = vec![self.starts.given()];
        let guesses: Vec<Vec<f64>> = self.starts.slots.iter().map(|slot| self.starts.guesses(slot)).collect();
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
                trials = best_first(trials, BEAM);
            }
            if !trials.is_empty() {
                beam = trials.into_iter().map(|trial| trial.values).collect();
            }
        }
        Ok(beam)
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
    fn finish(&self, mut climb: Climb) -> Result<Stop, Cancelled> {
        for iterations in [LAP, 2 * LAP, 4 * LAP]
            .into_iter()
            .filter(|_| !self.objective.best().is_some_and(|best| best.plan.is_exact()))
        {
            climb.advance(iterations, self.tolerance)?;
            let replanned = self.objective.evaluate(&climb.top().values, None, false)?;
            let Some(better) = replanned.filter(|trial| trial.height > climb.height() + 10.0 * self.tolerance) else {
                continue;
            };
            return Climb::new(self.objective, &better)?.map_or(Ok(Stop::Stalled), |climb| self.finish(climb));
        }
        climb.advance(MOST_ITERATIONS, self.tolerance)?;
        Ok(climb.stop.unwrap_or(Stop::IterationLimit))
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
