//! The spread of the parameters around their mode.
//!
//! Laplace's approximation gives intervals. With few rows the posterior is far from normal, so generalised elliptical
//! slice sampling (Nishihara, Murray and Adams, 2014) draws from it, around that approximation and with fixed seeds. The
//! model integrates the common scale of the variances out by itself, so the chains move across that direction only.

use std::f64::consts::TAU;

use ndarray::{Array1, Array2};
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use rand_distr::{ChiSquared, StandardNormal};

use super::newton::{LocalSearch, make_positive};
use super::objective::{Objective, Trial};
use super::space::{Coordinate, Transform};
use crate::core::linalg::Factor;
use crate::core::parallel;
use crate::model::{LEVEL, POINTS_A_PARAMETER, Uncertainty};

const CHAINS: usize = 4;
/// From each chain, after half as many that are thrown away.
const DRAWS: usize = 4;
/// The most steps from one draw to the next.
const LONGEST_INTERVAL: f64 = 12.0;
/// The degrees of freedom of the Student ellipses, whose tails are to be heavier than the posterior's.
const FREEDOM: f64 = 4.0;
/// The normal quantile for [`LEVEL`].
const STD_DEVS: f64 = 1.959963984540054;

/// The points that each free parameter has to itself.
fn points_each(objective: &Objective) -> f64 {
    let block = &objective.blocks[0];
    block.points as f64 / (objective.space.coordinates.len() + block.trend.rank) as f64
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
    let mut anchoring = objective.priors.anchoring(&centre);
    // A coordinate that a bound holds may have no curvature, and is then known to within 10.
    let mut precision = &search.curvature + Array2::from_diag(&anchoring);
    precision.diag_mut().mapv_inplace(|entry| entry.max(0.01));
    // Rows that are held say nothing of the likelihood's parameters, so the normal approximation keeps those in place.
    (objective.first_of_likelihood()..centre.len()).for_each(|i| anchoring[i] = precision[[i, i]]);
    let (root, scaling) = (make_positive(&mut precision), space.scaling.as_ref().filter(|_| has_free_scale));
    let std_devs = Array1::from(root.inverse_diagonal()).sqrt();
    let mut ends = [-STD_DEVS, STD_DEVS].map(|z| &centre + z * &std_devs);
    let laplace = Laplace { objective, mode, centre, anchoring, precision, root, scaling };

    let mut draws = Vec::new();
    if needs_draws(objective) {
        // The fewer the rows, the less normal the posterior, and the cheaper a step.
        let interval = (2.0 * LONGEST_INTERVAL / points_each(objective)).clamp(1.0, LONGEST_INTERVAL) as usize;
        let flops = objective.flops_side_by_side(12 * CHAINS * interval);
        let mut states = parallel::map(flops, 0..CHAINS as u64, |seed| laplace.chain(seed, interval)).concat();
        // Short chains and a normal approximation both miss tails, so an interval reaches as far as either.
        let of_scale = 2.0 / objective.blocks[0].spare_rows().max(1.0);
        for (i, coordinate) in space.coordinates.iter().enumerate() {
            let at = |values: &Vec<f64>| coordinate.encode(values[coordinate.index]);
            states.sort_by(|a, b| at(a).total_cmp(&at(b)));
            let (middle, tail) = (at(&states[states.len() / 2]), (0.5 * (1.0 - LEVEL) * states.len() as f64) as usize);
            for (ends, (place, sign)) in ends.iter_mut().zip([(tail, -1.0), (states.len() - 1 - tail, 1.0)]) {
                let reach =
                    (at(&states[place]) - middle).hypot(STD_DEVS * (of_scale * scaling.map_or(0.0, |s| s[i])).sqrt());
                ends[i] = sign * (sign * ends[i]).max(sign * middle + reach);
            }
        }
        // The states are now in the order of the last parameter, which is the noise if that is free, and moves a band
        // most. Draws from equal strata of it vary much less than random ones.
        draws = states.iter().skip(interval / 2).step_by(interval).map(|values| space.with_floor(values)).collect();
    }

    let whole = space.with_floor(&mode.values);
    let mut intervals: Vec<_> = whole.iter().map(|&value| (value, value)).collect();
    for (i, coordinate @ &Coordinate { index, transform, .. }) in space.coordinates.iter().enumerate() {
        let [a, b] = [ends[0][i], ends[1][i]].map(|end| {
            // A wave's direction is that of the mode.
            let (mut values, turns) =
                (mode.values.clone(), matches!(transform, Transform::Cycles(_)) && end * whole[index] <= 0.0);
            values[index] = coordinate.decode(if turns { 0f64.copysign(whole[index]) } else { end });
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
