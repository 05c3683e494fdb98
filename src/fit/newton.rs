//! Local search: Newton's method in a trust region and a box (Nocedal and Wright, chapters 4, 6 and 16).
//!
//! Its model of the objective is gᵀs − ½ sᵀBs. B starts as the average information, or else as differences of the
//! gradient, and BFGS corrects it along each step. A step that is rejected costs no gradient.

use ndarray::{Array1, Array2, Axis};

use super::monitor::Probe;
use super::objective::{Objective, Trial};
use super::space::{Space, Transform};
use crate::core::linalg::Factor;
use crate::model::Stop;
use crate::solver::Plan;

/// How far the information can be trusted: a factor of 2 in a parameter. It is the first radius, since longer steps
/// from a poor start leap into other basins.
const REACH: f64 = 0.7;
const LARGEST_RADIUS: f64 = 6.0;
/// The most rounds in which a step settles which of its coordinates are at a limit.
const PROJECTIONS: usize = 10;
/// A difference in the log posterior that matters to no inference.
pub(super) const NEGLIGIBLE: f64 = 0.05;

/// Where the first B comes from.
#[derive(Clone, Copy)]
pub(super) enum Curvature<'a> {
    Cheapest,
    Differences,
    Known(&'a Array2<f64>),
}

pub(super) struct LocalSearch {
    pub(super) trial: Trial,
    gradient: Array1<f64>,
    /// B
    pub(super) curvature: Array2<f64>,
    /// How far it has moved since B was the average information, if it ever was.
    pub(super) drift: Option<f64>,
    /// The most that one coordinate may change in a step.
    radius: f64,
    next: Array1<f64>,
    /// What the model expects of the next step.
    pub(super) promise: f64,
    pub(super) stop: Option<Stop>,
}

impl LocalSearch {
    /// Nothing if the solver fails there. The plan is kept throughout.
    pub(super) fn new(probe: &mut Probe, values: &[f64], plan: Option<&Plan>, first: Curvature) -> Option<Self> {
        let (objective, evaluation) = (probe.objective, probe.evaluate(values, plan, true)?);
        let gradient = objective.gradient(&evaluation).ok()?;
        let (curvature, drift) = match first {
            Curvature::Known(curvature) => (Some(curvature.clone()), None),
            Curvature::Cheapest if let Some(found) = objective.information(&evaluation, &gradient) => {
                (Some(found), Some(0.0))
            }
            _ => (None, None),
        };
        let trial = evaluation.into_trial();
        let curvature = curvature.unwrap_or_else(|| differences(probe, &trial, &gradient));
        let next = Array1::zeros(0);
        let mut search = Self { trial, gradient, curvature, drift, radius: REACH, next, promise: 0.0, stop: None };
        search.propose(objective);
        Some(search)
    }

    /// Does nothing once it has stopped.
    pub(super) fn step(&mut self, probe: &mut Probe) {
        let (objective @ Objective { space, .. }, None) = (probe.objective, self.stop) else { return };
        let (position, length) = (space.position(&self.trial.values), longest(&self.next));
        let values = space.moved(&self.trial.values, &(&position + &self.next));
        let gain = |trial: &Trial| trial.log_posterior - self.trial.log_posterior;
        let better = probe.evaluate(&values, Some(&self.trial.plan), true).filter(|found| gain(&found.trial) > 0.0);
        let agreement = better.as_ref().map_or(0.0, |found| gain(&found.trial) / self.promise);
        // What is left after a whole Newton step that the model foresaw is a small share of it, and not worth a gradient.
        let is_last =
            (agreement - 1.0).abs() < 0.3 && self.promise < 3.0 * objective.tolerance() && length < 0.9 * self.radius;
        match better.map(|found| ((!is_last).then(|| objective.gradient(&found)), found)) {
            Some((None, found)) => return (self.trial, self.stop) = (found.trial, Some(Stop::Converged)),
            Some((Some(Ok(gradient)), found)) => {
                self.drift = self.drift.map(|drift| drift + length);
                if self.drift > Some(REACH)
                    && let Some(information) = objective.information(&found, &gradient)
                {
                    (self.curvature, self.drift) = (information, Some(0.0));
                }
                self.correct(&(space.position(&found.trial.values) - position), &self.gradient - &gradient);
                (self.trial, self.gradient) = (found.trial, gradient);
                self.radius = match agreement {
                    ..0.1 => length / 2.0,
                    0.6.. => self.radius.max(2.0 * length).min(LARGEST_RADIUS),
                    _ => self.radius,
                };
            }
            _ => self.radius = length / 3.0,
        }
        self.propose(objective);
    }

    /// The BFGS update. Powell's damping lets it take at most half of the curvature away, which keeps B positive.
    fn correct(&mut self, step: &Array1<f64>, change: Array1<f64>) {
        let expected = self.curvature.dot(step);
        let (bend, found) = (step.dot(&expected), step.dot(&change));
        let trust = if found < 0.5 * bend { 0.5 * bend / (bend - found) } else { 1.0 };
        let change = trust * change + (1.0 - trust) * &expected;
        for (i, mut row) in self.curvature.rows_mut().into_iter().enumerate().filter(|_| bend > 0.0) {
            row.scaled_add(change[i] / found.max(0.5 * bend), &change);
            row.scaled_add(-expected[i] / bend, &expected);
        }
    }

    /// Chooses the next step, and stops if it isn't worth taking.
    fn propose(&mut self, objective: &Objective) {
        (self.next, self.promise) = self.best_step(objective.space, self.radius);
        if self.promise < objective.tolerance() {
            let is_at_top = self.best_step(objective.space, REACH).1 < NEGLIGIBLE + objective.tolerance();
            (self.promise, self.stop) = (0.0, Some(if is_at_top { Stop::Converged } else { Stop::Stalled }));
        }
    }

    /// The top of the model within the radius and the box, and its height, by a few projected Newton steps.
    fn best_step(&self, space: &Space, radius: f64) -> (Array1<f64>, f64) {
        let position = space.position(&self.trial.values);
        let within = |i: usize, along: f64| {
            let (lower, upper) = space.coordinates[i].bounds;
            along.clamp((lower - position[i]).clamp(-radius, 0.0), (upper - position[i]).clamp(0.0, radius))
        };
        let height = |step: &Array1<f64>| step.dot(&(&self.gradient - 0.5 * self.curvature.dot(step)));
        let (mut step, mut promise) = (Array1::zeros(position.len()), 0.0);
        for _ in 0..PROJECTIONS {
            let slope = &self.gradient - self.curvature.dot(&step);
            let free: Vec<usize> =
                (0..step.len()).filter(|&i| within(i, radius.copysign(slope[i])) != step[i]).collect();
            let root = make_positive(&mut self.curvature.select(Axis(0), &free).select(Axis(1), &free));
            let mut direction = slope.select(Axis(0), &free).to_vec();
            root.solve(&mut direction);
            let projected = |halvings: i32| {
                let mut next = step.clone();
                free.iter()
                    .zip(&direction)
                    .for_each(|(&i, along)| next[i] = within(i, step[i] + along * 0.5f64.powi(halvings)));
                (height(&next), next)
            };
            let Some(higher) = (0..40).map(projected).find(|(height, _)| *height > promise * (1.0 + 1e-6)) else {
                break;
            };
            (promise, step) = higher;
        }
        (step, promise)
    }
}

/// Minus the Hessian, from the gradients a small step away, made positive.
fn differences(probe: &mut Probe, trial: &Trial, gradient: &Array1<f64>) -> Array2<f64> {
    let objective @ Objective { space, .. } = probe.objective;
    let mut curvature = Array2::from_diag(&gradient.mapv(|slope| slope.abs().max(1.0)));
    for (i, coordinate) in space.coordinates.iter().enumerate() {
        // Third derivatives grow with the rows, and a period's with the signal too.
        let sharpness = if let Transform::Cycles(_) = coordinate.transform { 10.0 } else { 1.0 };
        let (mut beside, size) = (space.position(&trial.values), (0.3 / objective.rows() as f64).max(1e-5) / sharpness);
        let step = if beside[i] + size > coordinate.bounds.1 { -size } else { size };
        beside[i] += step;
        let evaluation = probe.evaluate(&space.moved(&trial.values, &beside), Some(&trial.plan), false);
        if let Some(Ok(there)) = evaluation.map(|evaluation| objective.gradient(&evaluation)) {
            curvature.row_mut(i).assign(&((gradient - there) / step));
        }
    }
    curvature = 0.5 * (&curvature + &curvature.t());
    make_positive(&mut curvature);
    curvature
}

/// Adds as little to the diagonal as makes the matrix positive definite, and returns its Cholesky factor.
pub(super) fn make_positive(matrix: &mut Array2<f64>) -> Factor {
    let diagonal = matrix.diag().abs();
    let raised = |share: f64| {
        matrix.diag_mut().assign(&(&diagonal + share * (&diagonal + 1e-3)));
        Factor::new(&matrix.view()).ok()
    };
    (0..40).map(|power| 1e-12 * 4f64.powi(power)).find_map(raised).unwrap_or_else(|| {
        *matrix = Array2::eye(diagonal.len());
        Factor::new(&matrix.view()).unwrap_or_default()
    })
}

pub(super) fn longest(step: &Array1<f64>) -> f64 {
    step.fold(0.0, |longest, along| along.abs().max(longest))
}
