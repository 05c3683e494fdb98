//! The spread of the parameters around their mode.
//!
//! Laplace's approximation gives intervals. With few rows the posterior is far from normal, so generalised elliptical
//! slice sampling (Nishihara, Murray and Adams, 2014) draws from it, around that approximation and with fixed seeds. The
//! model integrates the common scale of the variances out by itself, so the chains move across that direction only.

use std::f64::consts::TAU;

use ndarray::{Array1, Array2, Axis};
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use rand_distr::{ChiSquared, StandardNormal};

use super::newton::{LocalSearch, made_positive, positive_root};
use super::objective::{Objective, Trial};
use super::space::{Coordinate, Transform};
use crate::core::linalg::Factor;
use crate::core::parallel;
use crate::model::{POINTS_A_PARAMETER, Uncertainty};

const CHAINS: usize = 4;
/// From each chain, after half as many that are thrown away.
const DRAWS: usize = 4;
/// The most steps from one draw to the next.
const LONGEST_INTERVAL: f64 = 12.0;
/// The degrees of freedom of the Student ellipses, whose tails are to be heavier than the posterior's.
const FREEDOM: f64 = 4.0;
/// The normal quantile for the level of the intervals.
const STD_DEVS: f64 = 1.959963984540054;

/// The points that each free parameter has to itself.
fn points_each(objective: &Objective) -> f64 {
    let block = &objective.blocks[0];
    block.counted.points().len() as f64 / (objective.space.coordinates.len() + block.trend.rank) as f64
}

pub(super) fn needs_draws(objective: &Objective) -> bool {
    !objective.space.coordinates.is_empty() && points_each(objective) < POINTS_A_PARAMETER as f64
}

struct Laplace<'a> {
    objective: &'a Objective<'a>,
    mode: &'a Trial,
    centre: Array1<f64>,
    anchoring: Array1<f64>,
    precision: Array2<f64>,
    root: Factor,
    /// The direction of the common scale, if that is free.
    scaling: Option<&'a Array1<f64>>,
}

pub(super) fn uncertainty(objective: &Objective, search: &LocalSearch) -> Uncertainty {
    let (space, mode) = (objective.space, &search.trial);
    let (centre, has_free_scale) = (space.position(&mode.values), space.has_free_scale(&mode.values));
    let anchoring = objective.priors.anchoring(&centre);
    // A coordinate that a bound holds may have no curvature, and is then known to within 10.
    let precision = made_positive(&search.curvature + Array2::from_diag(&anchoring), 0.01);
    let (root, scaling) = (positive_root(&precision), space.scaling.as_ref().filter(|_| has_free_scale));
    let (mut means, mut variances) = (centre.clone(), Array1::from(root.inverse_diagonal()));
    let laplace = Laplace { objective, mode, centre, anchoring, precision, root, scaling };

    let mut draws = Vec::new();
    if needs_draws(objective) {
        // The fewer the rows, the less normal the posterior, and the cheaper a step.
        let interval = (2.0 * LONGEST_INTERVAL / points_each(objective)).clamp(1.0, LONGEST_INTERVAL) as usize;
        let flops = objective.flops_side_by_side(12 * CHAINS * interval);
        let states = parallel::map(flops, 0..CHAINS as u64, |seed| laplace.chain(seed, interval)).concat();
        draws = states.iter().skip(interval - 1).step_by(interval).map(|values| space.with_floor(values)).collect();
        let positions: Vec<_> = states.iter().map(|values| space.position(values)).collect();
        let positions = Array2::from_shape_fn((states.len(), means.len()), |(state, i)| positions[state][i]);
        let of_scale =
            scaling.map_or(0.0 * &means, |scaling| scaling * 2.0 / objective.blocks[0].spare_rows().max(1.0));
        // Laplace's approximation counts as much as the shortest chains.
        let weight = interval as f64 / (interval as f64 + 1.0);
        means = (1.0 - weight) * means + weight * positions.sum_axis(Axis(0)) / states.len() as f64;
        variances = (1.0 - weight) * variances + weight * (positions.var_axis(Axis(0), 1.0) + of_scale);
    }

    let whole = space.with_floor(&mode.values);
    let mut intervals: Vec<_> = whole.iter().map(|&value| (value, value)).collect();
    for ((coordinate @ &Coordinate { index, .. }, mean), variance) in space.coordinates.iter().zip(means).zip(variances)
    {
        let ends = [-STD_DEVS, STD_DEVS].map(|z| mean + z * variance.sqrt());
        // A wave's direction is that of the mode.
        let ends = ends.map(|end| match coordinate.transform {
            Transform::Cycles(_) if end * mode.values[index] <= 0.0 => 0f64.copysign(mode.values[index]),
            _ => end,
        });
        let [a, b] = ends.map(|end| {
            let mut values = mode.values.clone();
            values[index] = coordinate.decode(end);
            space.with_floor(&values)[index]
        });
        intervals[index] = (a.min(b).min(whole[index]), a.max(b).max(whole[index]));
    }
    Uncertainty { draws, has_free_scale, intervals }
}

impl Laplace<'_> {
    /// The values after each step, without the first ones.
    fn chain(&self, seed: u64, interval: usize) -> Vec<Vec<f64>> {
        let mut rng = StdRng::seed_from_u64(seed);
        let mut offset = Array1::zeros(self.centre.len());
        let mut current = (self.weight(self.mode, &offset), self.mode.values.clone());
        let mut states = Vec::new();
        for _ in 0..(DRAWS + DRAWS / 2) * interval {
            let chi_squared = ChiSquared::new(self.dimensions() + FREEDOM).map_or(1.0, |known| rng.sample(known));
            let other = self.draw(&mut rng) * ((FREEDOM + self.distance(&offset)) / chi_squared).sqrt();
            let (level, mut angle) = (current.0 + rng.random::<f64>().ln(), rng.random_range(0.0..TAU));
            let mut bracket = [angle - TAU, angle];
            // The bracket shrinks towards the current state, which rounding alone can keep from being accepted.
            for _ in 0..20 {
                let proposal = &offset * angle.cos() + &other * angle.sin();
                if let Some(state) = self.state_at(&proposal).filter(|state| state.0 > level) {
                    (offset, current) = (proposal, state);
                    break;
                }
                bracket[usize::from(angle > 0.0)] = angle;
                angle = rng.random_range(bracket[0]..=bracket[1]);
            }
            states.push(current.1.clone());
        }
        states.split_off(DRAWS / 2 * interval)
    }

    /// The weight and the values at this offset from the mode, if the posterior has any density there.
    fn state_at(&self, offset: &Array1<f64>) -> Option<(f64, Vec<f64>)> {
        let (space, position) = (self.objective.space, &self.centre + offset);
        space
            .coordinates
            .iter()
            .zip(&position)
            .all(|(c, at)| (c.bounds.0 - 1e-9..=c.bounds.1 + 1e-9).contains(at))
            .then_some(())?;
        let values = space.moved(&self.mode.values, &position);
        let trial = self.objective.evaluate(&values, Some(&self.mode.plan), self.scaling.is_some()).ok()?.trial;
        Some((self.weight(&trial, offset), trial.values))
    }

    /// The log of the posterior over the ellipses' density.
    fn weight(&self, trial: &Trial, offset: &Array1<f64>) -> f64 {
        let prior = self.objective.priors.log_jacobian(&trial.values) - 0.5 * self.anchoring.dot(&offset.pow2());
        trial.log_posterior + prior + 0.5 * (self.dimensions() + FREEDOM) * (self.distance(offset) / FREEDOM).ln_1p()
    }

    /// From the normal approximation, at the best common scale.
    fn draw(&self, rng: &mut StdRng) -> Array1<f64> {
        let mut draw: Vec<f64> = (0..self.centre.len()).map(|_| rng.sample(StandardNormal)).collect();
        self.root.backward(&mut draw);
        let mut draw = Array1::from(draw);
        if let Some(scaling) = self.scaling {
            let pull = self.precision.dot(scaling);
            draw = &draw - pull.dot(&draw) / pull.dot(scaling) * scaling;
        }
        draw
    }

    fn distance(&self, offset: &Array1<f64>) -> f64 {
        offset.dot(&self.precision.dot(offset)).max(0.0)
    }

    fn dimensions(&self) -> f64 {
        self.centre.len() as f64 - f64::from(self.scaling.is_some())
    }
}
