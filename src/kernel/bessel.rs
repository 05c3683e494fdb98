//! Matérn's correlation for any smoothness ν, as a function of s = r². It is a mixture of Gaussians,
//!
//! ```text
//! f(s) = 2¹⁻ᵛ zᵛ Kᵥ(z)/Γ(ν) = E exp(−u),   u = s/2g,   g ~ Gamma(shape ν, mean 1),   z = √(2νs)
//! ```
//!
//! In t = ln g the integrand is analytic and falls double-exponentially, so the trapezoid rule is exact to rounding
//! (Trefethen and Weideman, "The exponentially convergent trapezoidal rule", 2014). Moments of u, and of the slope q of
//! the log density by ν, give every derivative. Tiles interpolate them by a polynomial on each octave of s.

use std::f64::consts::{PI, TAU};
use std::sync::{Arc, OnceLock};

use super::profile::{CompiledProfile, Constants, Curve, weigh};
use crate::core::simd::{Lanes, Real, in_lanes, with_simd};

/// Terms below e to minus this of the largest are rounding.
const DEPTH: f64 = 38.0;
/// The logarithm of a correlation that rounds to 0.
const VANISHED: f64 = -750.0;
/// From here on the kernel is the squared exponential, and rounding would swamp the difference.
pub(super) const SMOOTHEST: f64 = 1e10;
/// For each octave. The singularity at s = 0 makes the error fall as 5.8 to minus this.
const NODES: usize = 16;

/// ln f; then under the density that is proportional to the integrand, the means of u, q, u², u³, qu and qu².
type Moments = [f64; 7];

pub(super) const PROFILE: CompiledProfile = CompiledProfile {
    correlation: |squared, Constants { shape, .. }| match squared < f64::MIN_POSITIVE {
        true => 1.0,
        false => Rule::new(shape, squared, squared).map_or(0.0, |rule| rule.moments(squared)[0].min(0.0).exp()),
    },
    apply: |Constants { variance, shape, .. }, octaves, tile| {
        octaves.interpolate(shape, 0, tile);
        with_simd!(|simd| in_lanes!(simd, tile.len(), |at, zero| {
            (zero.load(&tile[at..]).at_most(0.0).exp() * variance).store(&mut tile[at..]);
        }));
    },
    differentiate: |constants, octaves, weights, tile, terms| {
        let moments: [_; 3] = octaves.moments(constants.shape, tile);
        with_simd!(|simd| weigh!(simd, constants, weights, tile, terms, |at, squared| {
            let value = squared.load(&moments[0][at..]).at_most(0.0).exp();
            let slope =
                squared.if_below(1e-200, squared.splat(0.0), -value * squared.load(&moments[1][at..]) / squared);
            Curve { value, slope, by_shape: value * squared.load(&moments[2][at..]) }
        }))
    },
    // The kth derivative by s is f times the mean of (−u/s)ᵏ.
    derivatives: |Constants { shape, .. }, octaves, squares| {
        let [mut values, u, q, u2, u3, qu, qu2] = octaves.moments(shape, squares);
        values.iter_mut().for_each(|value| *value = value.min(0.0).exp());
        let derivative = |(mut tile, order): (Vec<f64>, i32)| {
            let factors = values.iter().zip(squares).map(|(value, squared)| value * (-squared.recip()).powi(order));
            tile.iter_mut().zip(factors).for_each(|(moment, factor)| *moment *= factor);
            tile
        };
        let [slope, bend, third, by_shape, its_slope, its_bend] =
            [(u, 1), (u2, 2), (u3, 3), (q, 0), (qu, 1), (qu2, 2)].map(derivative);
        [values, slope, bend, third, by_shape, its_slope, its_bend]
    },
};

/// The trapezoid rule for s from `low` to about twice that.
struct Rule {
    low: f64,
    /// At each node: the logarithm of its weight, u for s = `low`, and q.
    nodes: [Vec<f64>; 3],
    smoothness: f64,
}

impl Rule {
    /// Nothing if the correlation is 0 there.
    fn new(smoothness: f64, low: f64, high: f64) -> Option<Self> {
        let nu = smoothness.min(SMOOTHEST);
        let [(first, highest), (last, lowest)] = [low, high].map(|squared| peak(nu, squared));
        (highest > VANISHED).then_some(())?;
        let (step, (remainder, its_slope)) = (0.7 / (nu * (2.0 * last.exp() - 1.0) + 10.0).sqrt(), stirling(nu));
        let (constant, log_half) = (0.5 * (nu / TAU).ln() - remainder + step.ln(), (0.5 * low).ln());
        let node = |index: i32| {
            let t = first + f64::from(index) * step;
            (t, t - t.exp_m1(), (log_half - t).exp())
        };
        // The third moment of u reaches furthest down.
        let below =
            (1..).map(|i| node(-i)).take_while(|(t, bend, u)| nu * bend - u + 3.0 * (first - t) > highest - DEPTH);
        let above =
            (0..).map(node).take_while(|(t, bend, u)| *t < last || nu * bend - u * (high / low) > lowest - DEPTH);
        let (weights, rates, slopes) =
            below.chain(above).map(|(_, bend, u)| (constant + nu * bend, u, bend + 0.5 / nu - its_slope)).collect();
        Some(Self { low, nodes: [weights, rates, slopes], smoothness: nu })
    }

    fn moments(&self, squared: f64) -> Moments {
        let ([weights, rates, slopes], stretch) = (&self.nodes, squared / self.low);
        let top = peak(self.smoothness, squared).1;
        let mut terms = vec![0.0; weights.len()];
        let sums = with_simd!(|simd| {
            in_lanes!(simd, terms.len(), |at, zero| {
                (zero.load(&weights[at..]) - zero.load(&rates[at..]) * stretch - top).exp().store(&mut terms[at..]);
            });
            let (zero, mut sums) = (Lanes::<_, 1>::zero(simd), [Lanes::<_, 1>::zero(simd); 7]);
            for at in (0..terms.len()).step_by(zero.width()) {
                let (term, u, q) =
                    (zero.load(&terms[at..]), zero.load(&rates[at..]) * stretch, zero.load(&slopes[at..]));
                let (once, twice) = (term * u, term * u * u);
                for (sum, part) in sums.iter_mut().zip([term, once, term * q, twice, twice * u, once * q, twice * q]) {
                    *sum = *sum + part;
                }
            }
            let mut totals = [0.0; 7];
            for (total, sum) in totals.iter_mut().zip(sums) {
                *total = sum.sum();
            }
            totals
        });
        std::array::from_fn(|k| if k == 0 { top + sums[0].ln() } else { sums[k] / sums[0] })
    }
}

/// Where the logarithm of the integrand, ν(1 + t − eᵗ) − u, is highest, and its value there.
fn peak(nu: f64, squared: f64) -> (f64, f64) {
    let excess = squared / nu / (1.0 + (1.0 + 2.0 * squared / nu).sqrt());
    (excess.ln_1p(), nu * (excess.ln_1p() - excess) - 0.5 * squared / (1.0 + excess))
}

/// The remainder of Stirling's formula for ln Γ(x), and its derivative.
fn stirling(x: f64) -> (f64, f64) {
    if x < 24.0 {
        let ((next, slope), log_ratio) = (stirling(x + 1.0), x.recip().ln_1p());
        return (next + ((x + 0.5) * log_ratio - 1.0), slope + log_ratio - (x + 0.5) / (x * (x + 1.0)));
    }
    let w = (x * x).recip();
    (
        w.polynomial([1.0 / 12.0, -1.0 / 360.0, 1.0 / 1260.0, -1.0 / 1680.0]) / x,
        w.polynomial([-1.0 / 12.0, 1.0 / 120.0, -1.0 / 252.0, 1.0 / 240.0]) * w,
    )
}

/// Each of the [`Moments`] on one octave, in powers of a variable that runs from −1 to 1.
#[derive(Debug)]
#[repr(align(64))]
struct Octave([[f64; NODES]; 7]);

impl Octave {
    /// For the s whose floating-point exponent has these bits.
    fn new(smoothness: f64, exponent: usize) -> Self {
        let (low, mut octave) = (f64::from_bits((exponent as u64) << 52), Self([[0.0; NODES]; 7]));
        let Some(rule) = (low > 0.0).then(|| Rule::new(smoothness, low, 2.0 * low)).flatten() else {
            octave.0[0][0] = if low > 0.0 { VANISHED } else { 0.0 };
            return octave;
        };
        let nodes: [f64; NODES] = std::array::from_fn(|k| (PI * (k as f64 + 0.5) / NODES as f64).cos());
        let mut table = nodes.map(|node| rule.moments(low * (1.5 + 0.5 * node)));
        // Björck and Pereyra's method: divided differences, and then Newton's form multiplied out.
        for (order, i) in (1..NODES).flat_map(|order| (order..NODES).rev().map(move |i| (order, i))) {
            table[i] = std::array::from_fn(|k| (table[i][k] - table[i - 1][k]) / (nodes[i] - nodes[i - order]));
        }
        for (order, i) in (0..NODES - 1).rev().flat_map(|order| (order..NODES - 1).map(move |i| (order, i))) {
            table[i] = std::array::from_fn(|k| table[i][k] - nodes[order] * table[i + 1][k]);
        }
        Self(std::array::from_fn(|k| table.map(|moments| moments[k])))
    }
}

/// The octaves of one kernel, each made when a tile first reaches it.
#[derive(Clone, Debug, Default)]
pub(crate) struct Octaves(Arc<OnceLock<Vec<OnceLock<Box<Octave>>>>>);

impl Octaves {
    /// A tile for each of the first `N` moments.
    fn moments<const N: usize>(&self, smoothness: f64, squares: &[f64]) -> [Vec<f64>; N] {
        std::array::from_fn(|moment| {
            let mut tile = squares.to_vec();
            self.interpolate(smoothness, moment, &mut tile);
            tile
        })
    }

    /// Replaces each s by one of its moments. Neighbouring entries lie in different octaves, so the lanes first run
    /// along each entry's coefficients, which leaves a cubic, and then along the entries.
    fn interpolate(&self, smoothness: f64, moment: usize, tile: &mut [f64]) {
        const CHUNK: usize = 64;
        const EXPONENTS: usize = 1 << 11;
        let octaves =
            &self.0.get_or_init(|| vec![(); EXPONENTS].into_iter().map(|()| OnceLock::new()).collect())[..EXPONENTS];
        let (mut variables, mut fourths, mut cubics) = ([0.0; CHUNK], [0.0; CHUNK], [[0.0; 4]; CHUNK]);
        with_simd!(|_simd| for chunk in tile.chunks_mut(CHUNK) {
            for ((squared, x), fourth) in chunk.iter().zip(&mut variables).zip(&mut fourths) {
                *x = f64::from_bits(squared.to_bits() << 12 >> 12 | 2f64.to_bits()) - 3.0;
                *fourth = (*x * *x) * (*x * *x);
            }
            for ((squared, fourth), cubic) in chunk.iter().zip(fourths).zip(&mut cubics) {
                let exponent = (squared.to_bits() >> 52) as usize % EXPONENTS;
                let powers = &octaves[exponent].get_or_init(|| Box::new(Octave::new(smoothness, exponent))).0[moment];
                for (k, sum) in cubic.iter_mut().enumerate() {
                    *sum = horner(fourth, [powers[k], powers[k + 4], powers[k + 8], powers[k + 12]]);
                }
            }
            for ((out, x), cubic) in chunk.iter_mut().zip(&variables).zip(&cubics) {
                *out = horner(*x, *cubic);
            }
        });
    }
}

/// A cubic, in fused instructions where there are any.
#[inline(always)]
fn horner(x: f64, [a, b, c, d]: [f64; 4]) -> f64 {
    let step = |sum: f64, coefficient: f64| sum.algebraic_mul(x).algebraic_add(coefficient);
    step(step(step(d, c), b), a)
}
