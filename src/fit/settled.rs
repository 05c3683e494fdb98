//! The second stage of a fit under a likelihood. The first found the basin on Gaussian rows that stood still; here each
//! evaluation settles them anew, from those of the last one, and the likelihood's own parameters move too.

use ndarray::{Array1, Array2, s};

use super::monitor::{Cancelled, Monitor, Probe};
use super::newton::{Curvature, LocalSearch, make_positive};
use super::objective::{Objective, Trial};
use crate::solver::Plan;

const MOST_STEPS: usize = 200;
/// The step of a difference, which is long beside what settling leaves.
const DIFFERENCE: f64 = 0.1;

impl Objective<'_> {
    /// The top from these values. `curvature` covers the coordinates before the likelihood's.
    pub(super) fn polish(
        &self,
        monitor: &Monitor,
        values: &[f64],
        plan: Option<&Plan>,
        curvature: Option<&Array2<f64>>,
    ) -> Result<Option<LocalSearch>, Cancelled> {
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
            if search.stop.is_none() {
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
