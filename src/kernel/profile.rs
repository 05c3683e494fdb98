//! The correlation as a function of the summed metric: written once, and compiled for one pair and for tiles.

use super::bessel::Octaves;
use super::jet::Jet;
use crate::core::simd::{Lanes, Real, Simd, in_lanes, with_simd};

pub(super) trait Profile {
    fn at<R: Real>(sum: R, constants: Constants) -> Curve<R>;
}

/// `profile!(|sum, constants| curve)` is the [`CompiledProfile`] of a formula, which holds for any [`Real`] sum.
macro_rules! profile {
    (|$sum:ident, $constants:pat_param| $curve:expr) => {{
        struct Formula;
        impl Profile for Formula {
            #[inline(always)]
            fn at<R: Real>($sum: R, $constants: Constants) -> Curve<R> {
                $curve
            }
        }
        CompiledProfile::of::<Formula>()
    }};
}
pub(super) use profile;

/// What a kernel depends on besides its metric.
#[derive(Clone, Copy, Debug)]
pub(super) struct Constants {
    pub(super) variance: f64,
    pub(super) bias: f64,
    pub(super) shape: f64,
    pub(super) degree: u32,
}

pub(super) struct Curve<R> {
    pub(super) value: R,
    /// The derivative by the summed metric.
    pub(super) slope: R,
    pub(super) by_shape: R,
}

impl<R: Real> Curve<R> {
    #[inline(always)]
    pub(super) fn new(value: R, slope: R) -> Self {
        Self { value, slope, by_shape: value.splat(0.0) }
    }
}

/// A [`Profile`] without its type, at the price of one indirect call a tile. One that has no formula keeps [`Octaves`].
pub(super) struct CompiledProfile {
    pub(super) correlation: fn(f64, Constants) -> f64,
    /// Replaces a tile of summed metrics by covariances.
    pub(super) apply: fn(Constants, &Octaves, &mut [f64]),
    pub(super) differentiate: Differentiate,
    pub(super) derivatives: fn(Constants, &Octaves, &[f64]) -> Derivatives,
}

/// Tiles of the profile and its first three derivatives by the metric, and then of its derivative by the shape and the
/// first two of that.
pub(super) type Derivatives = [Vec<f64>; 7];

/// Replaces a tile of summed metrics by weights × ∂k/∂metric. The last argument receives two tiles, of weights × ∂k by
/// the variance and by the shape. If it is empty, the sums of those tiles are returned instead.
type Differentiate = fn(Constants, &Octaves, &[f64], &mut [f64], &mut [f64]) -> [f64; 2];

/// The body of a [`Differentiate`], for the `curve` at the summed metrics `sum`, which start at `at` in the tile.
macro_rules! weigh {
    ($simd:ident, $constants:ident, $weights:ident, $tile:ident, $terms:ident, |$at:ident, $sum:ident| $curve:expr) => {{
        let (variance_terms, shape_terms) = $terms.split_at_mut($terms.len() / 2);
        let [mut by_variance, mut by_shape] = [Lanes::<_, 1>::zero($simd); 2];
        in_lanes!($simd, $tile.len(), |$at, zero| {
            let ($sum, weight) = (zero.load(&$tile[$at..]), zero.load(&$weights[$at..]));
            let (curve, scaled) = ($curve, weight * $constants.variance);
            (scaled * curve.slope).store(&mut $tile[$at..]);
            if variance_terms.is_empty() {
                by_variance = by_variance + (weight * curve.value).fold();
                by_shape = by_shape + (weight * curve.by_shape).fold();
            } else {
                (weight * curve.value).store(&mut variance_terms[$at..]);
                (scaled * curve.by_shape).store(&mut shape_terms[$at..]);
            }
        });
        [by_variance.sum(), by_shape.sum() * $constants.variance]
    }};
}
pub(super) use weigh;

impl CompiledProfile {
    pub(super) const fn of<P: Profile>() -> Self {
        Self {
            correlation: |sum, constants| P::at(sum, constants).value,
            apply: |constants, _, tile| with_simd!(|simd| apply::<_, P>(simd, constants, tile)),
            differentiate: |constants, _, weights, tile, terms| {
                with_simd!(|simd| weigh!(simd, constants, weights, tile, terms, |_at, sum| P::at(sum, constants)))
            },
            derivatives: |constants, _, sums| with_simd!(|simd| derivatives::<_, P>(simd, constants, sums)),
        }
    }
}

#[inline(always)]
fn apply<S: Simd, P: Profile>(simd: S, constants: Constants, tile: &mut [f64]) {
    in_lanes!(simd, tile.len(), |at, zero| {
        let correlation = P::at(zero.load(&tile[at..]), constants).value;
        correlation.mul_add(zero.splat(constants.variance), zero.splat(constants.bias)).store(&mut tile[at..]);
    });
}

/// The higher ones come from the slope's formula, since that of the value cancels near a distance of 0.
#[inline(always)]
fn derivatives<S: Simd, P: Profile>(simd: S, constants: Constants, sums: &[f64]) -> Derivatives {
    let (mut tiles, zero) = (Derivatives::default().map(|_| vec![0.0; sums.len()]), Lanes::<S, 1>::zero(simd));
    for at in (0..sums.len()).step_by(zero.width()) {
        let Curve { value: Jet(value), slope: Jet(slope), by_shape: Jet(by_shape) } =
            P::at(Jet([zero.load(&sums[at..]), zero.splat(1.0), zero.splat(1.0), zero]), constants);
        let all = [value[0], slope[0], slope[1], slope[3], by_shape[0], by_shape[1], by_shape[3]];
        for (tile, derivative) in tiles.iter_mut().zip(all) {
            derivative.store(&mut tile[at..]);
        }
    }
    tiles
}
