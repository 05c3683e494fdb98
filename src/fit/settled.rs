//! The second stage of a fit under a likelihood. The first found the basin on Gaussian rows that stood still; here each
//! evaluation settles them anew, from those of the last one, and the likelihood's own parameters move too.

use ndarray::{Array1, Array2, s};

use super::monitor::{Cancelled, Monitor, Probe};
use super::newton::{Curvature, LocalSearch, NEGLIGIBLE, longest, make_positive};
use super::objective::{Objective, Trial};
use super::scales::Variable;
use super::search::{Effort, Search};
use crate::likelihood::Size;
use crate::solver::Plan;

/// Nothing if the solver failed.
type Found = Result<Option<LocalSearch>, Cancelled>;

const MOST_STEPS: usize = 200;
/// A search that comes this near to an optimum in every coordinate is on its way there.
const SAME_BASIN: f64 = 0.5;
/// The step of a difference, which is long beside what settling leaves.
const DIFFERENCE: f64 = 0.1;

impl Objective<'_> {
    /// The top of this objective, from the basin on the stand-in rows of `search`.
    pub(super) fn in_two_stages(&self, search: Search, effort: Effort, on_blocks: Option<&Objective>) -> Found {
        let Search { starts, monitor, objective: stand_in, .. } = search;
        let (given, is_afresh) = (self.space.without_floor(starts.given()), matches!(effort, Effort::Search));
        let basin = match effort {
            // The current values are nearer than any that the stand-in would lead to, so it only gives a curvature.
            Effort::Refine(plan) if starts.has_noise() || starts.assumptions.size() != Some(Size::NoiseVariance) => {
                let begin = |(), probe: &mut Probe| LocalSearch::new(probe, &given, plan.as_ref(), Curvature::Cheapest);
                monitor.each(stand_in, [()], &begin)?.pop().flatten().map(|found| (given.clone(), found))
            }
            effort => search.run(effort, on_blocks)?.map(|found| (found.trial.values.clone(), found)),
        };
        let Some((values, found)) = basin else { return self.polish(monitor, &given, None, None, None) };
        let best = self.polish(monitor, &values, Some(&found.trial.plan), Some(&found.curvature), None)?;
        // A stand-in can misjudge which columns matter, so the result is challenged from more even length scales.
        let Some(top) = best.as_ref().map(|best| &best.trial).filter(|_| is_afresh) else { return Ok(best) };
        let start = evened(&starts.variables, &top.values);
        if self.is_near(&start, top) {
            return Ok(best);
        }
        let challenger = self.polish(monitor, &start, None, Some(&found.curvature), Some(top))?;
        let to_beat = top.log_posterior + NEGLIGIBLE;
        Ok(challenger.filter(|found| found.stop.is_some() && found.trial.log_posterior > to_beat).or(best))
    }

    fn is_near(&self, values: &[f64], trial: &Trial) -> bool {
        longest(&(self.space.position(values) - self.space.position(&trial.values))) < SAME_BASIN
    }

    /// The top from these values, unless they lead to that of a `rival`. `curvature` covers the coordinates before the
    /// likelihood's.
    fn polish(
        &self,
        monitor: &Monitor,
        values: &[f64],
        plan: Option<&Plan>,
        curvature: Option<&Array2<f64>>,
        rival: Option<&Trial>,
    ) -> Found {
        let begin = |(), probe: &mut Probe| {
            let Some(known) = curvature.filter(|_| !self.is_dense) else {
                return LocalSearch::new(probe, values, plan, Curvature::Cheapest);
            };
            let (first, mut all) =
                (probe.evaluate(values, plan, true)?, Array2::zeros([self.space.coordinates.len(); 2]));
            all.slice_mut(s![..known.nrows(), ..known.nrows()]).assign(known);
            self.bend_by_likelihood(&first.trial, &self.gradient(&first).ok()?, &mut all);
            make_positive(&mut all);
            LocalSearch::new(probe, &first.trial.values, Some(&first.trial.plan), Curvature::Known(&all))
        };
        let Some(mut search) = monitor.each(self, [()], &begin)?.pop().flatten() else { return Ok(None) };
        for _ in 0..MOST_STEPS {
            if search.stop.is_none() && !rival.is_some_and(|rival| self.is_near(&search.trial.values, rival)) {
                monitor.each(self, [&mut search], &LocalSearch::step)?;
            }
        }
        Ok(Some(search))
    }

    /// The first of the coordinates that are the likelihood's, which come last.
    pub(super) fn first_of_likelihood(&self) -> usize {
        let first = self.assumptions.first_of_likelihood();
        self.space.coordinates.partition_point(|coordinate| coordinate.index < first)
    }

    /// Writes the rows and columns of the likelihood's coordinates, from differences of the gradient. With the rows held,
    /// those coordinates would seem far better known than they are.
    pub(super) fn bend_by_likelihood(&self, trial: &Trial, gradient: &Array1<f64>, curvature: &mut Array2<f64>) {
        for (i, coordinate) in self.space.coordinates.iter().enumerate().skip(self.first_of_likelihood()) {
            let mut beside = self.space.position(&trial.values);
            let step = DIFFERENCE.copysign(gradient[i]);
            let step =
                if (coordinate.bounds.0..coordinate.bounds.1).contains(&(beside[i] + step)) { step } else { -step };
            beside[i] += step;
            let there = self.evaluate(&self.space.moved(&trial.values, &beside), Some(&trial.plan), false);
            let mut row =
                there.and_then(|there| self.gradient(&there)).map_or(gradient * 0.0, |there| (gradient - there) / step);
            row[i] = row[i].abs().max(gradient[i].abs().min(1.0));
            curvature.row_mut(i).assign(&row);
            curvature.column_mut(i).assign(&row);
        }
    }
}

/// The values with each kernel's length scales halfway to their geometric mean, all against their columns' spreads.
fn evened(variables: &[Variable], values: &[f64]) -> Vec<f64> {
    let depth =
        |(variable, value): (&Variable, &f64)| variable.is_length().then(|| (value / variable.typical_length).ln());
    let even = |own @ (variable, value): (&Variable, &f64)| {
        let alike: Vec<f64> =
            variables.iter().zip(values).filter(|(other, _)| other.leaf == variable.leaf).filter_map(depth).collect();
        depth(own).map_or(*value, |own| value * (0.5 * (alike.iter().sum::<f64>() / alike.len() as f64 - own)).exp())
    };
    variables.iter().zip(values).map(even).collect()
}
