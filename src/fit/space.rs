//! The box in which the optimiser moves the parameters.

use super::slot::{Kind, Slot, slots};
use super::starts;
use super::survey::{Column, Survey};
use crate::kernel::covariance::Leaf;
use crate::kernel::{Covariance, Quantity, Tree};
use crate::model::Assumptions;
use crate::parameter::{Domain, Parameter};

/// The most that a term's variance may exceed the noise, which then still stands clear of rounding.
const MOST_SIGNAL_TO_NOISE: f64 = 1e11;

/// A parameter that the optimiser moves.
#[derive(Clone, Copy, Debug)]
pub(super) struct Coordinate {
    pub(super) index: usize,
    is_logarithmic: bool,
    /// The change in the value, or in its logarithm, that counts as a step of 1.
    pub(super) unit: f64,
    pub(super) bounds: (f64, f64),
    /// Beyond these the evidence is so flat that a climb might never come back.
    lively: (f64, f64),
}

impl Coordinate {
    pub(super) fn encode(&self, value: f64) -> f64 {
        (if self.is_logarithmic { value.ln() } else { value }) / self.unit
    }

    /// The value, and its derivative by the coordinate.
    pub(super) fn decode(&self, coordinate: f64) -> (f64, f64) {
        let value = if self.is_logarithmic { (coordinate * self.unit).exp() } else { coordinate * self.unit };
        let value = value.clamp(self.bounds.0, self.bounds.1);
        (value, if self.is_logarithmic { value * self.unit } else { self.unit })
    }
}

pub(super) struct Space {
    pub(super) slots: Vec<Slot>,
    coordinates: Vec<Coordinate>,
    /// The values around which the automatic bounds are set.
    pub(super) typical: Vec<f64>,
    /// The variances that multiply K as a whole, if they are at liberty to.
    pub(super) of_kernel: Option<Vec<usize>>,
    /// The variances that multiply A as a whole, if their common factor is free, and so has a closed form.
    pub(super) scaled_together: Option<Vec<usize>>,
    /// The index of the noise and the value at which it is held, which makes those variances ratios to it.
    pivot: Option<(usize, f64)>,
    /// The spread of each slot's columns, or 0 where it has none.
    spreads: Vec<f64>,
}

impl Space {
    pub(super) fn new(assumptions: &Assumptions, kernel: &Covariance, survey: &Survey) -> Self {
        let (slots, noise) = (slots(assumptions, kernel), kernel.parameter_count);
        let has_known_noise = survey.rows.known_noise.as_ref().is_some_and(|known| known.iter().any(|v| *v > 0.0));
        let of_kernel = scaling(&kernel.tree);
        let mut scaled_together = of_kernel.clone().filter(|_| follows_scale(&assumptions.noise) && !has_known_noise);
        scaled_together.iter_mut().for_each(|indices| indices.push(noise));
        let pivot = (scaled_together.is_some() && !assumptions.noise.is_fixed).then_some((noise, survey.variance));
        let spreads = slots.iter().map(|slot| survey.pooled(&slot.columns).0.spread).collect();
        let typical = starts::typical_values(assumptions, &slots, survey);
        let mut space = Self { slots, coordinates: Vec::new(), typical, of_kernel, scaled_together, pivot, spreads };
        space.coordinates = (0..space.slots.len()).filter_map(|index| space.coordinate(index, survey)).collect();
        space
    }

    /// Whether this variance moves as a ratio to the noise.
    pub(super) fn is_ratio(&self, index: usize) -> bool {
        self.pivot.is_some() && self.scaled_together.as_ref().is_some_and(|all| all.contains(&index))
    }

    /// Predictions take the mean as known, so without a kernel's variance they would claim to be exact. The first
    /// kernel with a length scale therefore keeps at least the variance of the mean's estimate, which is too little for
    /// the data to rule out. This is that floor as a share of the typical value, and 0 for other variances.
    fn floor(&self, index: usize, survey: &Survey) -> f64 {
        let of_kind = |kind| self.slots.iter().filter(move |slot| slot.is_free(kind));
        if of_kind(Kind::Length).next().is_none_or(|length| length.leaf != self.slots[index].leaf) {
            return 0.0;
        }
        let given = self.slots.iter().find(|slot| slot.kind == Kind::Noise && slot.parameter.is_fixed);
        let shared = self.pivot.map_or(given.map_or(0.0, |slot| slot.parameter.value), |(_, held)| held);
        let noise = |row: usize| shared + survey.rows.known_noise.as_ref().map_or(0.0, |known| known[row]);
        let precision: f64 = (0..survey.residuals.len()).map(|row| noise(row).recip()).sum();
        (of_kind(Kind::Coefficient).count() as f64 / precision / survey.variance).min(1.0)
    }

    /// Nothing for a parameter that is fixed, has a closed form, or that the data say nothing about.
    fn coordinate(&self, index: usize, survey: &Survey) -> Option<Coordinate> {
        let Slot { kind, parameter, columns, .. } = &self.slots[index];
        let Column { centre, spread, spacing, shortest_period } = survey.pooled(columns).0;
        let (typical, is_ratio) = (self.typical[index], self.is_ratio(index));
        let (around, everything) = (|low: f64, high: f64| (low * typical, high * typical), (0.0, f64::MAX));
        let linear =
            |centre: f64, unit: f64| ((centre - 1e9 * unit, centre + 1e9 * unit), (f64::MIN, f64::MAX), Some(unit));
        let (automatic, lively, unit) = match kind {
            _ if parameter.is_fixed => return None,
            Kind::Noise if is_ratio => return None,
            Kind::Coefficient if parameter.is_unconstrained() => return None,
            Kind::Length | Kind::Period | Kind::Position if spread == 0.0 => return None,
            Kind::Variance if is_ratio => {
                (around(self.floor(index, survey).max(1e-8), MOST_SIGNAL_TO_NOISE), around(0.1, 1e5), None)
            }
            Kind::Variance => (around(self.floor(index, survey).max(1e-12), 1e8), around(1e-2, 1e4), None),
            Kind::Noise => (around(MOST_SIGNAL_TO_NOISE.recip(), 1e4), around(1e-4, 1.0), None),
            Kind::Length => ((0.01 * spacing, 1e5 * spread), (spacing.min(spread / 4.0), 10.0 * spread), None),
            // The user may know of a period that is shorter still, unless it would be an alias.
            Kind::Period if shortest_period <= spacing / 4.0 => {
                ((shortest_period.min(typical / 2.0), 1e4 * spread), everything, None)
            }
            Kind::Period => ((shortest_period, 1e4 * spread), everything, None),
            Kind::Detail => ((1e-2, 1e3), (0.1, 10.0), None),
            Kind::Quality | Kind::Alpha => ((1e-3, 1e6), (0.03, 1e3), None),
            Kind::Bias => (around(1e-8, 1e8), around(1e-3, 1e3), None),
            Kind::Position => linear(centre, spread),
            Kind::Unknown if typical > 0.0 && parameter.bounds.is_none_or(|(lower, _)| lower >= 0.0) => {
                (around(1e-30, 1e30), everything, None)
            }
            Kind::Unknown => linear(typical, if typical == 0.0 { 1.0 } else { typical.abs() }),
            Kind::Coefficient => linear(typical, survey.variance.sqrt() / if spread > 0.0 { spread } else { 1.0 }),
        };
        let (lower, upper) = parameter.bounds.unwrap_or((f64::NEG_INFINITY, f64::INFINITY));
        // The user's bounds replace the automatic ones, except where they are infinite or have no logarithm.
        let least = if unit.is_some() { f64::NEG_INFINITY } else { 0.0 };
        let lower = if lower > least { lower } else { automatic.0.min(upper - 1e-6 * upper.abs()) };
        let upper = if upper.is_finite() { upper } else { automatic.1.max(lower + 1e6 * lower.abs()) };
        let (lowest, highest) = match kind {
            _ if unit.is_some() => Domain::Real.range(),
            Kind::Variance | Kind::Noise | Kind::Unknown => (1e-280, Domain::Variance.range().1),
            _ => Domain::Positive.range(),
        };
        let bounds = (lower.max(lowest), upper.min(highest));
        let coordinate =
            Coordinate { index, is_logarithmic: unit.is_none(), unit: unit.unwrap_or(1.0), bounds, lively };
        (bounds.0 < bounds.1).then_some(coordinate)
    }

    /// Brings a start into the box, and gives the coordinates for a climb from it.
    pub(super) fn enter(&self, values: &mut [f64]) -> Vec<Coordinate> {
        self.hold_pivot(values);
        let mut coordinates = self.coordinates.clone();
        for Coordinate { index, unit, bounds, .. } in &mut coordinates {
            let (slot, value) = (&self.slots[*index], &mut values[*index]);
            if slot.kind == Kind::Period {
                // The more cycles the data hold, the sharper the peak.
                *unit = (*value / self.spreads[*index]).min(1.0).powf(0.75);
            }
            *value = value.clamp(bounds.0, bounds.1);
        }
        coordinates
    }

    /// The values, with those that lie on a plateau of the evidence moved back to its edge, if there are any.
    pub(super) fn revived(&self, values: &[f64]) -> Option<Vec<f64>> {
        let (mut values, mut has_moved) = (values.to_vec(), false);
        self.hold_pivot(&mut values);
        for &Coordinate { index, lively: (low, high), .. } in &self.coordinates {
            has_moved |= !(low..=high).contains(&values[index]);
            values[index] = values[index].max(low).min(high);
        }
        has_moved.then_some(values)
    }

    /// For each slot, whether its value is at an end of the box.
    pub(super) fn at_bounds(&self, values: &[f64]) -> Vec<bool> {
        let (mut values, mut at_bounds) = (values.to_vec(), vec![false; values.len()]);
        self.hold_pivot(&mut values);
        for coordinate @ &Coordinate { index, bounds, .. } in &self.coordinates {
            let is_at = |bound| (coordinate.encode(values[index]) - coordinate.encode(bound)).abs() < 1e-6;
            match self.pivot {
                // A ratio at its ceiling is the noise at its floor.
                Some((noise, _)) if self.is_ratio(index) && is_at(bounds.1) => at_bounds[noise] = true,
                _ => at_bounds[index] = is_at(bounds.0) || is_at(bounds.1),
            }
        }
        at_bounds
    }

    fn hold_pivot(&self, values: &mut [f64]) {
        if let (Some((noise, held)), Some(indices)) = (self.pivot, &self.scaled_together) {
            let current = values[noise];
            indices.iter().for_each(|&index| values[index] = values[index] / current * held);
        }
    }
}

fn follows_scale(variance: &Parameter) -> bool {
    variance.is_unconstrained() || (variance.is_fixed && variance.value == 0.0)
}

/// The variances that multiply the whole tree, if they are all at liberty to.
pub(super) fn scaling(tree: &Tree<Leaf>) -> Option<Vec<usize>> {
    match tree {
        Tree::Leaf(leaf) => {
            leaf.part.built_in()?;
            let parameters = leaf.part.entries().into_iter().enumerate();
            let variances = parameters.filter(|(_, entry)| entry.quantity == Quantity::Variance);
            variances
                .map(|(index, variance)| follows_scale(&variance.parameter).then_some(leaf.first_parameter + index))
                .collect()
        }
        Tree::Sum(terms) => Some(terms.iter().map(scaling).collect::<Option<Vec<_>>>()?.concat()),
        Tree::Product(factors) => factors.iter().find_map(scaling),
    }
}
