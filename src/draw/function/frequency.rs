//! The spectrum p of each stationary kernel, and a q that reaches far into its tail. Every draw returns q/p.

use std::f64::consts::{FRAC_PI_2, TAU};

use libm::lgamma;
use rand::RngExt;
use rand::rngs::SmallRng;
use rand_distr::{Distribution, Gamma, OpenClosed01, Poisson, StandardNormal};

use crate::kernel::covariance::Axis;
use crate::kernel::{BuiltIn, Family, Role};

/// Nothing for a draw from p. For one from q, a uniform number that says how far into the tail to go.
pub(super) type Tilt = Option<f64>;

/// Draws a frequency in radians for each length scale or period, to `out`.
pub(super) type Spectrum<'a> = Box<dyn Fn(Tilt, &mut SmallRng, &mut [f64]) -> f64 + 'a>;

/// Where p has a heavy tail, q follows it down to details of `finest` length scales.
pub(super) fn spectrum<'a>(kernel: &BuiltIn, axes: &'a [Axis], finest: f64) -> Spectrum<'a> {
    let shape = kernel.get(Role::Shape).unwrap_or(0.0);
    match kernel.family {
        Family::Matern12 => student(0.5, axes.len(), finest),
        Family::Matern32 => student(1.5, axes.len(), finest),
        Family::Matern52 => student(2.5, axes.len(), finest),
        Family::Oscillator => resonance(shape, finest),
        Family::Periodic => Box::new(|tilt, rng, out| draw_harmonics(axes, tilt.is_some(), rng, out)),
        Family::Cosine => Box::new(|_, rng, out| {
            out.fill(TAU * sign(rng));
            1.0
        }),
        Family::RationalQuadratic => {
            Box::new(move |tilt, rng, out| draw_gaussian((gamma(shape, rng) / shape).sqrt(), tilt.is_some(), rng, out))
        }
        _ => Box::new(|tilt, rng, out| draw_gaussian(1.0, tilt.is_some(), rng, out)),
    }
}

/// For a Matérn kernel, b = 1/(1 + ω²/2ν) is Beta(ν, d/2). Under q its logarithm is uniform.
fn student(nu: f64, columns: usize, finest: f64) -> Spectrum<'static> {
    let (half, depth) = (0.5 * columns as f64, (-2.0 * finest.ln()).min(-f64::EPSILON.ln() / nu));
    let constant = lgamma(nu) + lgamma(half) - lgamma(nu + half) - depth.ln();
    Box::new(move |tilt, rng, out| {
        out.fill_with(|| rng.sample(StandardNormal));
        let square: f64 = out.iter().map(|normal| normal * normal).sum();
        let odds = tilt.map_or_else(|| 0.5 * square / gamma(nu, rng), |share| (share * depth).exp_m1());
        out.iter_mut().for_each(|normal| *normal *= (2.0 * nu * odds / square).sqrt());
        let fall = odds.ln_1p();
        if fall > depth { 0.0 } else { (constant + nu * fall + (1.0 - half) * (odds.ln() - fall)).exp() }
    })
}

/// For the density 1/((1 − w²)² + w²/Q²), the gap w − 1/w is Cauchy, and its root w has the chance 1/(1 + w²). Under
/// q the logarithm of the gap's tail probability is uniform.
fn resonance(quality: f64, finest: f64) -> Spectrum<'static> {
    let least = (finest / quality.max(1.0)).max(f64::EPSILON);
    Box::new(move |tilt, rng, out| {
        let tail = tilt.map_or_else(|| rng.sample(OpenClosed01), |share| least.powf(share));
        let half_gap = 0.5 / (quality * (FRAC_PI_2 * tail).tan());
        let high = half_gap + half_gap.hypot(1.0);
        let (root, ratio) = choose(&[high.recip(), high], tilt.is_some(), rng);
        out.fill(TAU * sign(rng) * [high, high.recip()][root]);
        if tail < least { 0.0 } else { -ratio / (tail * least.ln()) }
    })
}

/// q is wider, so that it reaches the frequencies whose variance is near rounding.
fn draw_gaussian(spread: f64, is_tilted: bool, rng: &mut SmallRng, out: &mut [f64]) -> f64 {
    let (columns, mut square) = (out.len() as f64, 0.0);
    let widening = 1.0 + 20.0 / columns;
    for frequency in out {
        let normal = rng.sample::<f64, _>(StandardNormal) * if is_tilted { widening.sqrt() } else { 1.0 };
        (*frequency, square) = (spread * normal, square + normal * normal);
    }
    (0.5 * (square * (1.0 - widening.recip()) - columns * widening.ln())).exp()
}

/// Each column's harmonic is the difference of two Poisson counts with mean 1/2ℓ². In one column, q pulls their
/// means apart by up to eight standard deviations.
fn draw_harmonics(axes: &[Axis], is_tilted: bool, rng: &mut SmallRng, out: &mut [f64]) -> f64 {
    let (pulled, deviations, mut ratio) = (rng.random_range(0..axes.len()), 8.0 * rng.random::<f64>(), 1.0);
    for (index, (axis, frequency)) in axes.iter().zip(out).enumerate() {
        let variance = axis.inverse_scale.powi(2).clamp(1e-30, 1e18);
        let angle = (deviations * (variance.sqrt() + deviations / 8.0) / variance).asinh();
        let pull = if is_tilted && index == pulled { angle.exp() } else { 1.0 };
        let [up, down] =
            [pull, pull.recip()].map(|pull| Poisson::new(0.5 * variance * pull).map_or(0.0, |count| count.sample(rng)));
        *frequency = TAU * (up - down);
        if index == pulled {
            ratio = (angle * (up - down) - 2.0 * variance * (0.5 * angle).sinh().powi(2)).exp();
        }
    }
    ratio
}

/// An index, and q/p. Under p its chance follows the masses, and under q all are alike.
pub(super) fn choose(masses: &[f64], is_tilted: bool, rng: &mut SmallRng) -> (usize, f64) {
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

fn gamma(shape: f64, rng: &mut SmallRng) -> f64 {
    Gamma::new(shape, 1.0).expect("the shape is positive").sample(rng)
}

pub(super) fn sign(rng: &mut SmallRng) -> f64 {
    if rng.random() { 1.0 } else { -1.0 }
}
