//! How a pair of points becomes one number: a sum of one term for each column.

use std::f64::consts::PI;

use crate::core::simd::Real;

/// Summed metrics are cut off here, so that no profile multiplies 0 by infinity.
pub(super) const FAR: f64 = 1e280;

/// Each has the [`Terms`] of the type with its name.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Metric {
    Squared,
    Sine,
    Phase,
    Dot,
    Gap,
    /// For a kernel that reads no column.
    None,
}

/// `with_metric!(metric, |M| body)` runs `body` with `M` as the metric's [`Terms`].
macro_rules! with_metric {
    ($metric:expr, |$M:ident| $body:expr) => {
        with_metric!($metric, $M, $body, Squared => Squared, Sine => Sine, Phase => Phase, Dot => Dot, Gap | None => Gap)
    };
    ($metric:expr, $M:ident, $body:expr, $($($name:ident)|+ => $terms:ident),*) => {
        match $metric {$(
            $($crate::kernel::metric::Metric::$name)|+ => {
                type $M = $crate::kernel::metric::$terms;
                $body
            }
        )*}
    };
}
pub(super) use with_metric;

impl Metric {
    /// The flops of one term.
    pub(super) fn flops(self) -> usize {
        if self == Self::Sine { 40 } else { 4 }
    }
}

/// One column's term, as two factors so that adding it to a sum is one fused instruction.
pub(super) struct Term<R> {
    pub(super) factors: [R; 2],
    /// Half the derivative by the second point's coordinate, which for a square saves a multiplication.
    pub(super) half_by_b: R,
    pub(super) by_shift: R,
}

/// Every metric subtracts coordinates before it scales them, which keeps the digits of timestamps.
pub(super) trait Terms {
    /// A term is proportional to the inverse scale to this power.
    const POWER: i32;
    /// Whether a term depends on the shift, which is a period or an offset.
    const HAS_SHIFT: bool = false;
    /// Whether loading the coordinates takes as long as the arithmetic on them.
    const IS_CHEAP: bool = false;

    fn term<R: Real>(a: R, b: R, inverse_scale: f64, shift: f64) -> Term<R>;
}

/// (δ/ℓ)²
pub(super) struct Squared;

impl Terms for Squared {
    const POWER: i32 = 2;
    const IS_CHEAP: bool = true;

    #[inline(always)]
    fn term<R: Real>(a: R, b: R, inverse_scale: f64, _: f64) -> Term<R> {
        let scaled = (b - a) * inverse_scale;
        Term { factors: [scaled; 2], half_by_b: (b - a) * (inverse_scale * inverse_scale), by_shift: a.splat(0.0) }
    }
}

/// (sin(πδ/p)/ℓ)²
pub(super) struct Sine;

impl Terms for Sine {
    const POWER: i32 = 2;
    const HAS_SHIFT: bool = true;

    #[inline(always)]
    fn term<R: Real>(a: R, b: R, inverse_scale: f64, period: f64) -> Term<R> {
        let cycles = (b - a) * period.recip();
        let (sin, cos) = cycles.sin_cos_pi();
        let half_by_b = sin * cos * (PI * inverse_scale * inverse_scale / period);
        Term { factors: [sin * inverse_scale; 2], half_by_b, by_shift: half_by_b * cycles * -2.0 }
    }
}

/// δ/p
pub(super) struct Phase;

impl Terms for Phase {
    const POWER: i32 = 1;

    #[inline(always)]
    fn term<R: Real>(a: R, b: R, inverse_scale: f64, _: f64) -> Term<R> {
        Term {
            factors: [b - a, a.splat(inverse_scale)],
            half_by_b: a.splat(0.5 * inverse_scale),
            by_shift: a.splat(0.0),
        }
    }
}

/// (x − c)(x′ − c)
pub(super) struct Dot;

impl Terms for Dot {
    const POWER: i32 = 0;
    const IS_CHEAP: bool = true;
    const HAS_SHIFT: bool = true;

    #[inline(always)]
    fn term<R: Real>(a: R, b: R, _: f64, offset: f64) -> Term<R> {
        let (a, b) = (a - offset, b - offset);
        Term { factors: [a, b], half_by_b: a * 0.5, by_shift: -(a + b) }
    }
}

/// |δ|, which unlike its square is 0 only for equal coordinates. No profile of it has a slope.
pub(super) struct Gap;

impl Terms for Gap {
    const POWER: i32 = 0;

    #[inline(always)]
    fn term<R: Real>(a: R, b: R, _: f64, _: f64) -> Term<R> {
        Term { factors: [(b - a).abs(), a.splat(1.0)], half_by_b: a.splat(0.0), by_shift: a.splat(0.0) }
    }
}
