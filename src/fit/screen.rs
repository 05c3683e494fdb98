//! Choosing among many starts by their evidence alone.

use super::objective::{Cancelled, Objective, Trial};
use super::slot::{Kind, Slot};
use super::starts::{Shares, Starts};
use crate::solver::Plan;

/// How many combinations of periods are followed up.
const BEAM: usize = 3;
/// Up to this many rows, evaluations are so cheap that more starts are raced.
pub(super) const FEW_ROWS: usize = 400;

pub(super) struct Screen<'a, 'b> {
    pub(super) objective: &'a Objective<'a, 'b>,
    pub(super) starts: Starts<'a>,
}

impl Screen<'_, '_> {
    pub(super) fn has_few_rows(&self) -> bool {
        self.objective.rows.y.len() <= FEW_ROWS
    }

    /// Composite kernels have more optima.
    fn field_size(&self) -> usize {
        let parts = self.objective.assumptions.kernel.leaves().len();
        2 + 2 * usize::from(self.has_few_rows()) + 2 * (parts - 1).min(3)
    }

    /// The free periods, with their indices.
    pub(super) fn periods(&self) -> impl Iterator<Item = (usize, &Slot)> {
        self.starts.slots.iter().enumerate().filter(|(_, slot)| slot.is_free(Kind::Period))
    }

    pub(super) fn has_periods(&self) -> bool {
        self.periods().next().is_some()
    }

    /// The user's values. A noise of 0 is no start, and gives way to several from the data.
    pub(super) fn given(&self, plan: Option<Plan>) -> Result<Option<Trial>, Cancelled> {
        let (given, has_no_noise) = (self.starts.given(), self.objective.assumptions.noise.value == 0.0);
        self.best_by(plan, if has_no_noise { self.starts.with_noises(&given) } else { vec![given] })
    }

    /// The best few of `trials` and of the starts that the data suggest. Each slot has a list of `guesses`.
    pub(super) fn field(&self, mut trials: Vec<Trial>, guesses: &[Vec<f64>]) -> Result<Vec<Trial>, Cancelled> {
        let starts = &self.starts;
        let mut shapes = [Shares::Equal, Shares::ByLength]
            .map(|shares| starts.with_shared_variance(&starts.given(), shares))
            .to_vec();
        shapes.dedup();
        // Screening tells little about periods, so each of the beam gets places in the field.
        let beam = self.guessed(guesses)?;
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
        Ok(best_first(trials, self.field_size().next_multiple_of(if self.has_periods() { BEAM } else { 1 })))
    }

    /// The best few combinations of periods, and of the parameters of users' kernels, chosen one after another.
    fn guessed(&self, guesses: &[Vec<f64>]) -> Result<Vec<Vec<f64>>, Cancelled> {
        let mut beam = vec![self.starts.given()];
        // Periods that are still to be chosen hold their first guess, which doesn't depend on the units.
        for (index, _) in self.periods() {
            beam[0][index] = guesses[index].first().copied().unwrap_or(beam[0][index]);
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

    /// The best few, preferring periods that differ much. Any long period is a second trend, and flatters a start.
    fn diverse(&self, trials: Vec<Trial>) -> Vec<Trial> {
        let are_alike = |a: &Trial, b: &Trial| {
            self.periods().all(|(index, _)| (a.values[index] / b.values[index]).ln().abs() < 1.0)
        };
        let (mut kept, mut spare) = (Vec::new(), Vec::new());
        for trial in best_first(trials, usize::MAX) {
            if kept.iter().any(|better| are_alike(better, &trial)) { &mut spare } else { &mut kept }.push(trial);
        }
        kept.into_iter().chain(spare).take(BEAM).collect()
    }

    /// Screens starts that differ only in their noise, and so can share a plan.
    pub(super) fn best_of(&self, starts: impl IntoIterator<Item = Vec<f64>>) -> Result<Option<Trial>, Cancelled> {
        self.best_by(None, starts)
    }

    fn best_by(
        &self,
        plan: Option<Plan>,
        starts: impl IntoIterator<Item = Vec<f64>>,
    ) -> Result<Option<Trial>, Cancelled> {
        let mut best: Option<Trial> = None;
        for mut values in starts {
            self.objective.space.enter(&mut values);
            match self.objective.evaluate(&values, best.as_ref().map(|best| &best.plan).or(plan.as_ref()), false)? {
                Some(trial) if best.as_ref().is_none_or(|best| trial.height > best.height) => best = Some(trial),
                Some(_) => break,
                None => {}
            }
        }
        Ok(best)
    }

    /// The best start of several lists for [`best_of`](Self::best_of).
    pub(super) fn best_among(
        &self,
        lists: impl IntoIterator<Item = Vec<Vec<f64>>>,
    ) -> Result<Option<Trial>, Cancelled> {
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

    pub(super) fn revived(&self, trial: &Trial) -> Result<Option<Trial>, Cancelled> {
        self.best_of(self.objective.space.revived(&trial.values))
    }
}

pub(super) fn replaced(values: &[f64], index: usize, value: f64) -> Vec<f64> {
    let mut values = values.to_vec();
    values[index] = value;
    values
}

fn best_first(mut trials: Vec<Trial>, count: usize) -> Vec<Trial> {
    trials.sort_by(|a, b| b.height.total_cmp(&a.height));
    trials.truncate(count);
    trials
}
