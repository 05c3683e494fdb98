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
use std::sync::{Arc, LazyLock, OnceLock};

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
/// How many a floating-point number can have.
const EXPONENTS: usize = 1 << 11;

static CHEBYSHEV: LazyLock<[f64; NODES]> =
    LazyLock::new(|| std::array::from_fn(|k| (PI * (k as f64 + 0.5) / NODES as f64).cos()));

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
        let constant = 0.5 * (nu / TAU).ln() - remainder + step.ln();
        let node = |index: i32| {
            let t = first + f64::from(index) * step;
            let g = t.exp();
            (t, t - if t.abs() < 0.5 { t.exp_m1() } else { g - 1.0 }, 0.5 * low / g)
        };
        // The third moment of u reaches furthest down.
        let below =
            (1..).map(|i| node(-i)).take_while(|(t, bend, u)| nu * bend - u + 3.0 * (first - t) > highest - DEPTH);
        let above =
            (0..).map(node).take_while(|(t, bend, u)| *t < last || nu * bend - u * (high / low) > lowest - DEPTH);
        let mut nodes = [(); 3].map(|()| Vec::with_capacity(128));
        for (_, bend, u) in below.chain(above) {
            let entries = [constant + nu * bend, u, bend + 0.5 / nu - its_slope];
            nodes.iter_mut().zip(entries).for_each(|(list, entry)| list.push(entry));
        }
        // Nodes without weight fill the last registers.
        let padded = nodes[0].len().next_multiple_of(8);
        nodes.iter_mut().zip([f64::NEG_INFINITY, 0.0, 0.0]).for_each(|(list, filling)| list.resize(padded, filling));
        Some(Self { low, nodes, smoothness: nu })
    }

    fn moments(&self, squared: f64) -> Moments {
        let ([weights, rates, slopes], stretch) = (&self.nodes, squared / self.low);
        let top = peak(self.smoothness, squared).1;
        let sums = with_simd!(|simd| {
            let (zero, mut sums) = (Lanes::<_, 1>::zero(simd), [Lanes::<_, 1>::zero(simd); 7]);
            for at in (0..weights.len()).step_by(zero.width()) {
                let (u, q) = (zero.load(&rates[at..]) * stretch, zero.load(&slopes[at..]));
                let term = (zero.load(&weights[at..]) - u - top).exp();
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
    #[cold]
    fn new(smoothness: f64, exponent: usize) -> Box<Self> {
        let (low, mut octave) = (f64::from_bits((exponent as u64) << 52), Box::new(Self([[0.0; NODES]; 7])));
        let Some(rule) = (low > 0.0).then(|| Rule::new(smoothness, low, 2.0 * low)).flatten() else {
            octave.0[0][0] = if low > 0.0 { VANISHED } else { 0.0 };
            return octave;
        };
        let (nodes, mut table) = (*CHEBYSHEV, [[0.0; 8]; NODES]);
        for (row, node) in table.iter_mut().zip(nodes) {
            row[..7].copy_from_slice(&rule.moments(low * (1.5 + 0.5 * node)));
        }
        // Björck and Pereyra's method: divided differences, and then Newton's form multiplied out.
        with_simd!(|_simd| {
            for order in 1..NODES {
                for i in (order..NODES).rev() {
                    let (before, inverse) = (table[i - 1], (nodes[i] - nodes[i - order]).recip());
                    table[i].iter_mut().zip(before).for_each(|(entry, before)| *entry = (*entry - before) * inverse);
                }
            }
            for order in (0..NODES - 1).rev() {
                for i in order..NODES - 1 {
                    let next = table[i + 1];
                    table[i].iter_mut().zip(next).for_each(|(entry, next)| *entry -= nodes[order] * next);
                }
            }
        });
        octave.0 = std::array::from_fn(|k| std::array::from_fn(|power| table[power][k]));
        octave
    }
}

/// The octaves of one kernel, each made when a tile first reaches it.
#[derive(Clone, Debug, Default)]
pub(crate) struct Octaves(Arc<OnceLock<Box<[Lazy; EXPONENTS]>>>);

type Lazy = OnceLock<Box<Octave>>;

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
        let octaves = self.0.get_or_init(|| Box::new([const { OnceLock::new() }; EXPONENTS]));
        assert!(moment < 7);
        let (mut variables, mut fourths, mut cubics) = ([0.0; CHUNK], [0.0; CHUNK], [[0.0; 4]; CHUNK]);
        with_simd!(|_simd| for chunk in tile.chunks_mut(CHUNK) {
            for ((squared, x), fourth) in chunk.iter().zip(&mut variables).zip(&mut fourths) {
                *x = f64::from_bits(squared.to_bits() << 12 >> 12 | 2f64.to_bits()) - 3.0;
                *fourth = (*x * *x) * (*x * *x);
            }
            for ((squared, fourth), cubic) in chunk.iter().zip(&fourths).zip(&mut cubics) {
                let exponent = (squared.to_bits() >> 52) as usize % EXPONENTS;
                let octave = octaves[exponent].get_or_init(|| Octave::new(smoothness, exponent));
                let [a, b, c, d] = bytemuck::cast::<_, [[f64; 4]; 4]>(octave.0[moment]);
                *cubic = [0, 1, 2, 3].map(
                    #[inline(always)]
                    |k| horner(*fourth, [a[k], b[k], c[k], d[k]]),
                );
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
