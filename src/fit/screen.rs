//! Choosing among many starts by the objective alone, without its gradient.

use super::monitor::Cancelled;
use super::objective::Trial;
use super::search::Search;
use super::starts::{Guesses, Shares};

/// How many combinations of periods are followed up.
const BEAM: usize = 3;
/// Up to this many rows, evaluations are so cheap that more starts are raced.
const FEW_ROWS: usize = 200;

impl Search<'_, '_> {
    pub(super) fn has_few_rows(&self) -> bool {
        self.objective.rows() <= FEW_ROWS
    }

    /// The best few of the starts that the data suggest.
    pub(super) fn field(&self, guesses: &[Guesses]) -> Result<Vec<Trial>, Cancelled> {
        let (starts, parts) = (self.starts, self.starts.assumptions.kernel.leaves().len());
        // Composite kernels have more optima.
        let size = 2 + 2 * usize::from(self.has_few_rows()) + 2 * (parts - 1).min(3);
        // The proportions among the user's length scales tell a sum's terms apart.
        let shares = [Shares::Equal, Shares::ByLength].into_iter().filter(|_| parts > 1 || !guesses.is_empty());
        let mut shapes: Vec<_> = shares.map(|shares| starts.with_shared_variance(&starts.given(), shares)).collect();
        shapes.dedup();
        // Screening tells little about periods, so each of the beam gets places in the field.
        let (beam, mut field) = (self.guessed(guesses)?, Vec::new());
        for values in &beam {
            let lists = shapes.drain(..).chain(starts.ladder(values)).map(|shape| starts.with_noises(&shape));
            field.extend(self.screen(lists.collect())?.into_iter().take(size.div_ceil(beam.len())));
        }
        // Blocks tell little of which columns matter, so there the starts favour none.
        let is_plain = parts == 1 && self.objective.blocks.len() == 1;
        let tilted = field.first().filter(|_| is_plain).map_or_else(Vec::new, |best| starts.tilted(&best.values));
        field.truncate(if tilted.is_empty() { field.len() } else { size - tilted.len() });
        field.extend(self.screen(tilted.into_iter().map(|values| vec![values]).collect())?);
        Ok(field)
    }

    /// The best few combinations of periods, and of the parameters of users' kernels, chosen one after another.
    fn guessed(&self, guesses: &[Guesses]) -> Result<Vec<Vec<f64>>, Cancelled> {
        // Those that are still to be chosen hold their first guess, which doesn't depend on the units.
        let first = |values: Vec<f64>, of: &Guesses| replaced(&values, &of.indices, &of.candidates[0]);
        let mut beam = vec![guesses.iter().fold(self.starts.given(), first)];
        for Guesses { indices, candidates } in guesses {
            let mut trials = Vec::new();
            for (values, guess) in beam.iter().flat_map(|values| candidates.iter().map(move |guess| (values, guess))) {
                let settings = self.starts.settings(&replaced(values, indices, guess));
                trials.extend(
                    self.screen(settings.iter().map(|values| self.starts.with_noises(values)).collect())?
                        .into_iter()
                        .next(),
                );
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
        let periods = || self.starts.variables.iter().enumerate().filter(|(_, variable)| variable.is_period());
        let are_alike = |a: &Trial, b: &Trial| periods().all(|(i, _)| (a.values[i] / b.values[i]).ln().abs() < 1.0);
        let (mut kept, mut spare) = (Vec::new(), Vec::new());
        for trial in best_first(trials) {
            if kept.iter().any(|better| are_alike(better, &trial)) { &mut spare } else { &mut kept }.push(trial);
        }
        kept.into_iter().chain(spare).take(BEAM).collect()
    }

    /// The best of each list, best first. The starts in a list differ only in their noise, so they share a plan, and
    /// the first that does worse ends it.
    pub(super) fn screen(&self, lists: Vec<Vec<Vec<f64>>>) -> Result<Vec<Trial>, Cancelled> {
        let bests = self.monitor.each(self.objective, lists, &|list, probe| {
            let mut best: Option<Trial> = None;
            for values in list {
                match probe.evaluate(&values, best.as_ref().map(|best| &best.plan), true).map(|found| found.trial) {
                    Some(trial) if best.as_ref().is_none_or(|best| trial.log_posterior > best.log_posterior) => {
                        best = Some(trial)
                    }
                    Some(_) => break,
                    None => {}
                }
            }
            best
        })?;
        Ok(best_first(bests.into_iter().flatten().collect()))
    }
}

pub(super) fn replaced(values: &[f64], indices: &[usize], others: &[f64]) -> Vec<f64> {
    let mut values = values.to_vec();
    indices.iter().zip(others).for_each(|(&index, other)| values[index] = *other);
    values
}

fn best_first(mut trials: Vec<Trial>) -> Vec<Trial> {
    trials.sort_by(|a, b| b.log_posterior.total_cmp(&a.log_posterior));
    trials
}
