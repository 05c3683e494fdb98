//! One run of L-BFGS-B, which can be paused between iterations.

use std::cell::RefCell;
use std::rc::Rc;

use basin::{
    BoxBounds, ConstraintDescription, ConstraintSet, ConstraintSolveError, Constraints, CostFunction, Executor,
    FirstOrderState, Gradient, Lbfgsb, StepOutcome, Stepper, Termination,
};

use super::objective::{Cancelled, Objective, Trial};
use super::slot::Kind;
use super::space::Coordinate;
use crate::model::Stop;

/// Quasi-Newton methods crawl for a step or two and then speed up again, so gains are judged over several.
const PATIENCE: usize = 4;

pub(super) struct Climb<'a, 'b> {
    stepper: Stepper<Terrain<'a, 'b>, FirstOrderState<Vec<f64>, f64>, Lbfgsb<Vec<f64>>>,
    top: Rc<RefCell<Trial>>,
    /// After each iteration.
    heights: Vec<f64>,
    pub(super) stop: Option<Stop>,
}

/// The objective as the optimiser sees it: a cost over a box.
struct Terrain<'a, 'b> {
    objective: &'a Objective<'a, 'b>,
    coordinates: Vec<Coordinate>,
    bounds: [Vec<f64>; 2],
    /// The values at the start, which also supply those that are no coordinates.
    origin: Vec<f64>,
    start: Trial,
    /// The change in height that counts as a cost of 1. It gives the first step a length of 1.
    unit: f64,
    top: Rc<RefCell<Trial>>,
}

impl<'a, 'b> Climb<'a, 'b> {
    /// Nothing if there is no gradient there. The start's plan is kept throughout.
    pub(super) fn new(objective: &'a Objective<'a, 'b>, from: &Trial) -> Result<Option<Self>, Cancelled> {
        let mut origin = from.values.clone();
        let mut coordinates = objective.space.enter(&mut origin);
        let Some(start) = objective.evaluate(&origin, Some(&from.plan), true)? else { return Ok(None) };
        for coordinate in coordinates.iter_mut().filter(|c| objective.space.slots[c.index].kind == Kind::Period) {
            coordinate.unit = width_of_peak(objective, &origin, &start, coordinate)?;
        }
        let encode =
            |value: &dyn Fn(&Coordinate) -> f64| coordinates.iter().map(|c| c.encode(value(c))).collect::<Vec<_>>();
        let (position, bounds) = (encode(&|c| origin[c.index]), [encode(&|c| c.bounds.0), encode(&|c| c.bounds.1)]);
        let (top, heights) = (Rc::new(RefCell::new(start.clone())), vec![start.height]);
        let stop = coordinates.is_empty().then_some(Stop::Converged);
        let mut terrain = Terrain { objective, coordinates, bounds, origin, start, unit: 1.0, top: top.clone() };
        terrain.unit = terrain.cost_of(&terrain.start, &position).1.iter().fold(1.0, |norm, slope| slope.hypot(norm));
        let optimiser = Lbfgsb::new().with_m_capacity(30);
        let stepper =
            Executor::from_start(terrain, optimiser, position).max_iter(u64::MAX).into_stepper().map_err(cancelled)?;
        Ok(Some(Self { stepper, top, heights, stop }))
    }

    pub(super) fn top(&self) -> Trial {
        self.top.borrow().clone()
    }

    pub(super) fn height(&self) -> f64 {
        self.top.borrow().height
    }

    /// What the last few iterations gained; 0 once it has stopped.
    pub(super) fn recent_gain(&self) -> f64 {
        if self.stop.is_some() {
            0.0
        } else {
            self.height() - self.heights[self.heights.len().saturating_sub(PATIENCE)]
        }
    }

    /// Takes up to this many iterations. It has converged when the last few gain less than `tolerance`.
    pub(super) fn advance(&mut self, iterations: usize, tolerance: f64) -> Result<(), Cancelled> {
        for _ in 0..iterations {
            if self.stop.is_some() {
                break;
            }
            let outcome = self.stepper.step().map_err(cancelled)?;
            self.heights.push(self.height());
            self.stop = match outcome {
                _ if self.heights.len() >= PATIENCE && self.recent_gain() < tolerance => Some(Stop::Converged),
                StepOutcome::Continue => None,
                StepOutcome::Stopped(report) if matches!(report.termination, Termination::Converged(_)) => {
                    Some(Stop::Converged)
                }
                StepOutcome::Stopped(_) => Some(Stop::Stalled),
            };
        }
        Ok(())
    }
}

/// A step in the logarithm of a period over which the evidence bends about as much as it does for other parameters.
/// Many clean cycles make that a millionth, and the optimiser can't learn so wide a range by itself.
fn width_of_peak(objective: &Objective, origin: &[f64], start: &Trial, period: &Coordinate) -> Result<f64, Cancelled> {
    let (&Coordinate { index, unit, .. }, mut moved) = (period, origin.to_vec());
    let step = 1e-3 * unit;
    moved[index] *= step.exp();
    let Some(beside) = objective.evaluate(&moved, Some(&start.plan), true)? else { return Ok(unit) };
    let curvature = (start.gradient[index] * origin[index] - beside.gradient[index] * moved[index]).abs() / step;
    // Theirs lie between 1 and the number of rows.
    Ok(((objective.rows.y.len() as f64).sqrt() / curvature).sqrt().min(3.0 * unit))
}

/// The bounds are valid by construction, so the optimiser's only error is the objective's.
fn cancelled(_: ConstraintSolveError<Cancelled>) -> Cancelled {
    Cancelled
}

impl Terrain<'_, '_> {
    fn cost_of(&self, trial: &Trial, position: &[f64]) -> (f64, Vec<f64>) {
        let slope = |(coordinate, at): (&Coordinate, &f64)| {
            -trial.gradient[coordinate.index] * coordinate.decode(*at).1 / self.unit
        };
        ((self.start.height - trial.height) / self.unit, self.coordinates.iter().zip(position).map(slope).collect())
    }
}

impl Gradient for Terrain<'_, '_> {
    type Gradient = Vec<f64>;

    fn gradient(&self, position: &Vec<f64>) -> Result<Vec<f64>, Cancelled> {
        Ok(self.cost_and_gradient(position)?.1)
    }

    fn cost_and_gradient(&self, position: &Vec<f64>) -> Result<(f64, Vec<f64>), Cancelled> {
        let (mut values, coordinates) = (self.origin.clone(), self.coordinates.iter().zip(position));
        if coordinates.clone().all(|(coordinate, at)| coordinate.encode(values[coordinate.index]) == *at) {
            return Ok(self.cost_of(&self.start, position));
        }
        coordinates.for_each(|(coordinate, at)| values[coordinate.index] = coordinate.decode(*at).0);
        // A failed step looks like level ground above the start, from which the line search backs off.
        let Some(trial) = self.objective.evaluate(&values, Some(&self.start.plan), true)? else {
            return Ok((self.unit.recip(), vec![0.0; position.len()]));
        };
        let cost = self.cost_of(&trial, position);
        if trial.height > self.top.borrow().height {
            self.top.replace(trial);
        }
        Ok(cost)
    }
}

impl CostFunction for Terrain<'_, '_> {
    type Param = Vec<f64>;
    type Output = f64;
    type Error = Cancelled;

    fn cost(&self, position: &Vec<f64>) -> Result<f64, Cancelled> {
        Ok(self.cost_and_gradient(position)?.0)
    }
}

impl Constraints for Terrain<'_, '_> {
    type Set = ConstraintSet<BoxBounds<Vec<f64>>>;

    fn constraints(&self) -> <Self::Set as ConstraintDescription>::Borrowed<'_> {
        ConstraintSet::new().with_bounds(BoxBounds::new(Some(&self.bounds[0]), Some(&self.bounds[1])))
    }
}
