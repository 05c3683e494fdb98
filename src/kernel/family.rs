//! The descriptor of a kernel family: all that tiles, solvers, samplers, fitting and saving know of it.
//!
//! Every built-in kernel is k(a, b) = bias + variance × profile(Σⱼ metric(aⱼ, bⱼ)). The descriptor has no optional
//! field, so a new family compiles only once it has said how each part of the crate treats it.

use std::fmt;

use rand::RngExt;
use rand::rngs::SmallRng;

use super::metric::Metric;
use super::profile::CompiledProfile;
use super::{BuiltIn, Quantity};
use crate::parameter::Parameter;

pub(crate) struct Family {
    /// The default name of a part, and the family's name in saved files.
    pub(crate) name: &'static str,
    /// In the order of gradients, printing and saving.
    pub(crate) parameters: &'static [Definition],
    /// In more columns than these it is no valid kernel.
    pub(super) most_columns: usize,
    pub(super) metric: Metric,
    pub(super) profile: CompiledProfile,
    /// Matérn's ν: draws have every derivative of an order below it. At 0 they are not even continuous.
    pub(crate) smoothness: fn(&BuiltIn) -> f64,
    pub(crate) spectrum: fn(&BuiltIn, Resolution) -> Spectrum<'_>,
    /// In one column.
    pub(crate) state_space: fn(&BuiltIn) -> Option<Dynamics>,
    pub(crate) on_grid: OnGrid,
}

impl Family {
    /// Those of a kernel's settings, of which the last is optional.
    pub(crate) fn definitions(&self) -> impl Iterator<Item = &'static Definition> + use<> {
        self.parameters.iter().chain([&Definition::ANGLE])
    }
}

impl fmt::Debug for Family {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(self.name)
    }
}

impl PartialEq for Family {
    fn eq(&self, other: &Self) -> bool {
        self.name == other.name
    }
}

/// One parameter of a family.
pub(crate) struct Definition {
    pub(crate) name: &'static str,
    pub(crate) role: Role,
    pub(super) quantity: Quantity,
    pub(super) default: Parameter,
}

impl Definition {
    pub(super) const VARIANCE: Self = Self::new("variance", Role::Variance, Quantity::Variance);
    pub(super) const LENGTH_SCALE: Self = Self::new("length_scale", Role::Scale, Quantity::Length);
    /// Any kernel of a distance has it last, once it is rotated.
    const ANGLE: Self = Self::new("angle", Role::Shift, Quantity::Angle);

    /// A parameter that is free and 1 unless the user sets it.
    pub(super) const fn new(name: &'static str, role: Role, quantity: Quantity) -> Self {
        Self { name, role, quantity, default: Parameter::new(1.0) }
    }

    pub(super) const fn or(self, default: Parameter) -> Self {
        Self { default, ..self }
    }
}

/// The place of a parameter in the formula.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Role {
    Variance,
    Bias,
    /// What divides the coordinates: one for all columns, or one for each.
    Scale,
    /// The metric's parameter.
    Shift,
    /// The profile's parameter.
    Shape,
    /// One for each output, and one for each pair of them.
    Share,
    Correlation,
}

impl Role {
    pub(crate) fn is_of_outputs(self) -> bool {
        matches!(self, Self::Share | Self::Correlation)
    }
}

/// How the kernel is drawn as a product of random waves and lines.
pub(crate) enum Spectrum<'a> {
    Constant,
    Waves(Frequencies<'a>),
    /// Flat over all frequencies.
    White,
    /// A factor for each code, from the root of the outputs' covariance matrix.
    Outputs,
    /// A product of `count` lines about the `origin`, with these variances of the constant and of each slope.
    Lines {
        count: u32,
        origin: f64,
        variances: [f64; 2],
    },
}

/// Writes a frequency for each column, in radians a [unit](BuiltIn::unit). It is drawn from the spectral density p, or
/// if tilted, from a density q that reaches far into the tail of p. The result is q/p there.
pub(crate) type Frequencies<'a> = Box<dyn Fn(Tilt, &mut SmallRng, &mut [f64]) -> f64 + 'a>;

/// Nothing for a draw from p. For one from q, a uniform number that says how far into the tail to go.
pub(crate) type Tilt = Option<f64>;

/// What a spectrum is drawn for.
#[derive(Clone, Copy)]
pub(crate) struct Resolution {
    pub(crate) columns: usize,
    /// Where p has a heavy tail, q follows it down to details of this many length scales.
    pub(crate) finest: f64,
}

/// An index, and q/p. Under p its chance follows the masses, and under q all are alike.
pub(crate) fn choose(masses: &[f64], is_tilted: bool, rng: &mut SmallRng) -> (usize, f64) {
    let total: f64 = masses.iter().sum();
    let mut rest = total * rng.random::<f64>();
    let is_reached = |mass: &f64| {
        rest -= mass;
        rest < 0.0
    };
    let index =
        if is_tilted { rng.random_range(0..masses.len()) } else { masses.iter().position(is_reached).unwrap_or(0) };
    (index, total / (masses[index] * masses.len() as f64))
}

pub(crate) fn random_sign(rng: &mut SmallRng) -> f64 {
    if rng.random() { 1.0 } else { -1.0 }
}

/// The linear stochastic differential equation whose first state has the kernel as its covariance.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Dynamics {
    /// Up to three states, each of which decays and is fed by the next: Matérn's kernel with ν = states − ½.
    Cascade { states: usize },
    /// Position and velocity, whose damping ratio ζ is 1 over twice the shape.
    Oscillator { damping: f64 },
    /// Two states that turn once a period.
    Rotation,
    /// A level, and a rotation for each multiple j of the frequency, with the weights of exp(x cos θ − x) in cos jθ.
    Harmonics { concentration: f64 },
    /// One state that is kept across gaps below `memory`, and drawn anew across others.
    Level { memory: f64 },
}

/// What an exact draw on a regular grid needs to know.
pub(crate) struct OnGrid {
    pub(crate) separation: Separation,
    pub(crate) rank: Rank,
    /// A bound on the correlation from a scaled distance on, where the profile doesn't fall steadily.
    pub(crate) envelope: Option<fn(&BuiltIn, f64) -> f64>,
}

impl OnGrid {
    /// A combination of a few functions.
    pub(super) const TREND: Self = Self::monotone(Separation::None, Rank::Finite);

    pub(super) const fn monotone(separation: Separation, rank: Rank) -> Self {
        Self { separation, rank, envelope: None }
    }
}

/// How a kernel on several columns comes apart into kernels on one.
pub(crate) enum Separation {
    /// It is their product.
    Product,
    /// It is the mean of Gaussians whose inverse length scales are multiplied by g^`power`, where g is a gamma
    /// variable with mean 1 and this shape.
    GaussianMixture {
        shape: fn(&BuiltIn) -> f64,
        power: f64,
    },
    None,
}

/// The numerical rank of the covariance matrix along one column.
pub(crate) enum Rank {
    /// The same however far the points reach, in any number of columns.
    Finite,
    /// About this function of the inverse scale, however far they reach.
    Harmonics(fn(f64) -> f64),
    /// In proportion to the length scales that they span.
    Bandlimited,
    Full,
}
