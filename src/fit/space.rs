//! The box in which a search moves the parameters, in coordinates where a step of 1 is a large one.
//!
//! A free noise variance moves as its excess over a floor, a tiny share of the signal that keeps the covariance clear of
//! rounding. Everywhere in a fit, the noise's entry in a list of values is that excess.

use ndarray::Array1;

use super::scales::{Column, Variable};
use super::starts::Starts;
use crate::core::vectors::{add_scaled, dot};
use crate::kernel::{Part, Quantity, Tree};
use crate::model::Role;
use crate::parameter::{Domain, Parameter};

const NOISE_FLOOR: f64 = 1e-11;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Transform {
    Log,
    Logit,
    /// Fisher's, for a correlation.
    Atanh,
    /// In steps of this size.
    Linear(f64),
    /// The number of periods in this length. Peaks of the evidence are about one apart.
    Cycles(f64),
}

/// A parameter that a search moves.
#[derive(Clone, Copy, Debug)]
pub(super) struct Coordinate {
    pub(super) index: usize,
    pub(super) transform: Transform,
    /// Of the coordinate.
    pub(super) bounds: (f64, f64),
    parameter: Parameter,
}

impl Coordinate {
    pub(super) fn encode(&self, value: f64) -> f64 {
        match self.transform {
            Transform::Log => value.ln(),
            Transform::Logit => (value / (1.0 - value)).ln(),
            Transform::Atanh => value.atanh(),
            Transform::Linear(unit) => value / unit,
            Transform::Cycles(length) => length / value,
        }
    }

    /// The value at the nearest place within the bounds.
    pub(super) fn decode(&self, at: f64) -> f64 {
        let at = at.max(self.bounds.0).min(self.bounds.1);
        self.parameter.clamped(match self.transform {
            Transform::Log => at.exp(),
            Transform::Logit => (1.0 + (-at).exp()).recip(),
            Transform::Atanh => at.tanh(),
            Transform::Linear(unit) => at * unit,
            Transform::Cycles(length) => length / at.abs().max(1e-12).copysign(at),
        })
    }

    /// The derivative of the value by the coordinate.
    pub(super) fn unit(&self, value: f64) -> f64 {
        match self.transform {
            Transform::Log => value,
            Transform::Logit => value * (1.0 - value),
            Transform::Atanh => (1.0 - value) * (1.0 + value),
            Transform::Linear(unit) => unit,
            Transform::Cycles(length) => -value * (value / length),
        }
    }

    fn is_at_bound(&self, value: f64) -> bool {
        [self.bounds.0, self.bounds.1].iter().any(|bound| (self.encode(value) - bound).abs() < 1e-6)
    }

    /// Nothing for a parameter that is fixed, or that the data say nothing about. Automatic bounds lie around `typical`.
    fn new(index: usize, variable: &Variable, typical: f64, least_noise: f64) -> Option<Self> {
        use Quantity::*;
        let Variable { role, parameter, pooled: Column { centre, spread, spacing, shortest_period }, .. } = *variable;
        let around = |low: f64, high: f64| (Transform::Log, (low * typical, high * typical));
        let linear = |centre: f64, unit: f64| (Transform::Linear(unit), (centre - 1e9 * unit, centre + 1e9 * unit));
        // The user may know of a period that is shorter still, unless it would be an alias.
        let shortest =
            shortest_period.min(if shortest_period <= spacing / 4.0 { typical.abs() / 2.0 } else { f64::MAX });
        let (transform, automatic) = match role {
            _ if parameter.is_fixed => return None,
            Role::Coefficient => return None,
            Role::Noise => {
                (Transform::Log, ((1e-18 * typical).max(least_noise), (1e4 * typical).max(4.0 * least_noise)))
            }
            Role::OwnShare => (Transform::Logit, (1e-14, 1.0 - 1e-9)),
            Role::Kernel(Length | Period { .. } | Wavelength | Position | Angle) if spread == 0.0 => return None,
            Role::Kernel(Variance) => around(1e-12, 1e12),
            Role::Kernel(Length) => (Transform::Log, (0.01 * spacing, 1e5 * spread)),
            Role::Kernel(Period { .. } | Wavelength) => (Transform::Cycles(spread), (shortest, 1e4 * spread)),
            Role::Kernel(Unitless(range) | Noise(range)) => (Transform::Log, range.bounds),
            Role::Kernel(SquaredLength) => around(1e-8, 1e8),
            Role::Kernel(Position) => linear(centre, spread),
            Role::Kernel(Angle) => linear(0.0, 1.0),
            Role::Kernel(Share) => (Transform::Log, (1e-30, 1e30)),
            Role::Kernel(Correlation) => (Transform::Atanh, (1e-10 - 1.0, 1.0 - 1e-10)),
            Role::Kernel(Power) => linear(0.0, 0.5),
            Role::Kernel(Unknown) if typical > 0.0 && parameter.bounds.is_none_or(|(lower, _)| lower >= 0.0) => {
                around(1e-30, 1e30)
            }
            Role::Kernel(Unknown) => linear(typical, if typical == 0.0 { 1.0 } else { typical.abs() }),
        };
        // A wave in several columns may run either way along each. Any other period keeps to one side of 0.
        let (lower, upper) = parameter.bounds.unwrap_or((f64::NEG_INFINITY, f64::INFINITY));
        let sign = if role == Role::Kernel(Wavelength) && upper <= 0.0 { -1.0 } else { 1.0 };
        let is_directed = role == Role::Kernel(Wavelength) && variable.is_one_of_several && lower < 0.0 && upper > 0.0;
        let (lower, upper) = if sign < 0.0 { (-upper, -lower) } else { (lower, upper) };

        // The user's bounds replace the automatic ones, except where they are infinite or have no logarithm.
        let (zero, (least, most)) = match transform {
            Transform::Linear(_) => (f64::MIN, Domain::Real.range()),
            Transform::Atanh => (f64::MIN, automatic),
            _ => (0.0, (role.domain().range().0.max(1e-280), role.domain().range().1)),
        };
        let lower = if lower > zero { lower } else { automatic.0.min(upper - 1e-6 * upper.abs()) };
        let upper = if upper.is_finite() { upper } else { automatic.1.max(lower + 1e6 * lower.abs()) };
        let rounding = if role == Role::Noise && least_noise < upper { least_noise } else { least };
        let (lower, upper) = (lower.max(least).max(rounding), upper.min(most));
        let coordinate = Self { index, transform, bounds: (0.0, 0.0), parameter };
        let [a, b] = [sign * lower, if is_directed { -lower } else { sign * upper }].map(|end| coordinate.encode(end));
        (lower < upper).then_some(Self { bounds: (a.min(b), a.max(b)), ..coordinate })
    }
}

pub(super) struct Space {
    pub(super) coordinates: Vec<Coordinate>,
    /// For each coordinate, 1 if it is among the variances that multiply A as a whole, and else 0. Nothing unless
    /// their common factor is free, and so has a closed form.
    pub(super) scaling: Option<Array1<f64>>,
    /// For each value, what 1 of it adds to the variance of a typical row; 0 unless it is a free variance of the kernel.
    pub(super) signal_weights: Vec<f64>,
    /// What stands for the rest of the kernel's variance.
    pub(super) fixed_signal: f64,
    noise: usize,
    /// The noise's own parameter, if it has a floor.
    floored: Option<Parameter>,
}

impl Space {
    pub(super) fn new(starts: &Starts) -> Self {
        let (Starts { assumptions, variables, scales }, typical) = (starts, starts.typical());
        let coordinate = |(index, variable)| Coordinate::new(index, variable, typical[index], scales.rounding_noise);
        let coordinates: Vec<Coordinate> = variables.iter().enumerate().filter_map(coordinate).collect();
        let noise = variables.iter().position(|variable| variable.role == Role::Noise).unwrap_or_default();
        let of_kernel = scaling(&assumptions.kernel, &mut 0);

        let count = variables.iter().filter(|variable| variable.is_free(Quantity::Variance)).count();
        let weight = |(variable, typical): (&Variable, &f64)| match variable.is_free(Quantity::Variance) {
            true => scales.variance / (count as f64 * typical).max(f64::MIN_POSITIVE),
            false => 0.0,
        };
        let signal_weights = variables.iter().zip(&typical).map(weight).collect();
        let fixed_signal = if of_kernel.is_some() { 0.0 } else { scales.variance };

        let is_free = follows_scale(&assumptions.noise)
            && assumptions.own_noises.is_empty()
            && !scales.has_known_noise
            && assumptions
                .mean
                .coefficients
                .iter()
                .all(|coefficient| coefficient.is_fixed || coefficient.prior.is_none());
        let scaling = of_kernel.filter(|_| is_free).map(|indices| {
            coordinates.iter().map(|c| f64::from(c.index == noise || indices.contains(&c.index))).collect()
        });
        let floored = Some(assumptions.noise).filter(|noise| !noise.is_fixed && noise.clamped(0.0) == 0.0);
        Self { coordinates, scaling, signal_weights, fixed_signal, noise, floored }
    }

    /// Sites that are settled for some variances don't serve their multiples.
    pub(super) fn with_scaling(self, is_allowed: bool) -> Self {
        Self { scaling: self.scaling.filter(|_| is_allowed), ..self }
    }

    pub(super) fn position(&self, values: &[f64]) -> Array1<f64> {
        self.coordinates.iter().map(|coordinate| coordinate.encode(values[coordinate.index])).collect()
    }

    /// The values at the place in the box that is nearest to `position`. Those that don't move come from `values`.
    pub(super) fn moved(&self, values: &[f64], position: &Array1<f64>) -> Vec<f64> {
        let mut values = values.to_vec();
        self.coordinates
            .iter()
            .zip(position)
            .for_each(|(coordinate, at)| values[coordinate.index] = coordinate.decode(*at));
        values
    }

    /// The values with the variances times a factor, which is as near to `factor` as the box allows.
    pub(super) fn rescale(&self, values: &mut [f64], factor: f64) -> f64 {
        let scaled = || self.coordinates.iter().zip(self.scaling.iter().flatten()).filter(|(_, part)| **part > 0.0);
        let allowed = |step: f64, (Coordinate { index, bounds, .. }, _): (&Coordinate, _)| {
            step.max(bounds.0 - values[*index].ln()).min(bounds.1 - values[*index].ln())
        };
        let Some(step) = self.scaling.as_ref().map(|_| scaled().fold(factor.ln(), allowed)) else { return 1.0 };
        scaled().for_each(|(coordinate, _)| {
            values[coordinate.index] = coordinate.decode(values[coordinate.index].ln() + step)
        });
        step.exp()
    }

    fn floor(&self, values: &[f64]) -> f64 {
        self.floored.map_or(0.0, |_| NOISE_FLOOR * (dot(&self.signal_weights, values) + self.fixed_signal))
    }

    /// The values of the model, whose noise includes the floor.
    pub(super) fn with_floor(&self, values: &[f64]) -> Vec<f64> {
        let mut whole = values.to_vec();
        self.floored.inspect(|noise| whole[self.noise] = noise.clamped(values[self.noise] + self.floor(values)));
        whole
    }

    pub(super) fn without_floor(&self, mut values: Vec<f64>) -> Vec<f64> {
        let floor = self.floor(&values);
        values[self.noise] = (values[self.noise] - floor).max(1e-3 * floor);
        values
    }

    /// Turns a gradient by the model's values into one by these values.
    pub(super) fn through_floor(&self, gradient: &mut [f64]) {
        let by_floor = self.floored.map_or(0.0, |_| NOISE_FLOOR * gradient[self.noise]);
        add_scaled(gradient, by_floor, &self.signal_weights);
    }

    /// The indices of the values that are at an end of the box, or of the noise if it is mostly its floor.
    pub(super) fn at_bounds(&self, values: &[f64]) -> impl Iterator<Item = usize> {
        let is_floor = move |index: usize| index == self.noise && values[index] < self.floor(values);
        self.coordinates.iter().filter(move |c| c.is_at_bound(values[c.index]) || is_floor(c.index)).map(|c| c.index)
    }

    /// Whether the common factor of the variances is free to move both ways from these values.
    pub(super) fn has_free_scale(&self, values: &[f64]) -> bool {
        let is_held = |(c, part): (&Coordinate, &f64)| *part > 0.0 && c.is_at_bound(values[c.index]);
        self.scaling.as_ref().is_some_and(|scaling| !self.coordinates.iter().zip(scaling).any(is_held))
    }
}

fn follows_scale(variance: &Parameter) -> bool {
    if variance.is_fixed { variance.value == 0.0 } else { variance.prior.is_none() }
}

/// The indices of the variances that multiply the whole tree, if they are all at liberty to. `next` counts parameters.
pub(super) fn scaling(tree: &Tree<Part>, next: &mut usize) -> Option<Vec<usize>> {
    let mut each =
        |children: &[Tree<Part>]| children.iter().map(|child| scaling(child, next)).collect::<Vec<_>>().into_iter();
    match tree {
        Tree::Sum(terms) => Some(each(terms).collect::<Option<Vec<_>>>()?.concat()),
        Tree::Product(factors) => each(factors).flatten().next(),
        Tree::Leaf(part) => {
            let (entries, first) = (part.entries(), *next);
            *next += entries.len();
            let variances = (first..).zip(entries).filter(|(_, entry)| entry.quantity == Quantity::Variance);
            part.built_in()
                .and(variances.map(|(index, entry)| follows_scale(&entry.parameter).then_some(index)).collect())
        }
    }
}
