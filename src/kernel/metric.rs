//! How a pair of points becomes one number: a sum of one term for each column.

use std::f64::consts::PI;

use crate::core::simd::Real;

/// Summed metrics are cut off here, so that no profile multiplies 0 by infinity.
pub(super) const FAR: f64 = 1e280;

/// Each subtracts coordinates before it scales them, which keeps the digits of timestamps.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Metric {
    /// (δ/ℓ)²
    Squared,
    /// The same for the [`Lag`](super::Lag) of each axis, whose shift is the angle of a rotation.
    Geometric,
    /// (sin(πδ/p)/ℓ)², whose shift is the period p.
    Sine,
    /// δ/p
    Phase,
    /// (x − c)(x′ − c), whose shift is the offset c.
    Dot,
    /// |δ|, which unlike its square is 0 only for equal coordinates. No profile of it has a slope.
    Gap,
    /// The entry for two codes in a matrix of [`Outputs`](super::outputs::Outputs), which has no terms.
    Table,
    /// For a kernel that reads no column.
    None,
}

/// `with_metric!(metric, |simd, METRIC| body)` compiles `body` for each instruction set and each metric, as a constant.
macro_rules! with_metric {
    ($metric:expr, |$simd:ident, $constant:ident| $body:expr) => {
        with_metric!($metric, $simd, $constant, $body, Squared, Geometric, Sine, Phase, Dot, Gap | Table | None)
    };
    ($metric:expr, $simd:ident, $constant:ident, $body:expr, $($name:ident $(| $alike:ident)*),*) => {
        match $metric {$(
            Metric::$name $(| Metric::$alike)* => {
                const $constant: Metric = Metric::$name;
                $crate::core::simd::with_simd!(|$simd| $body)
            }
        )*}
    };
}
pub(super) use with_metric;

/// One column's term, as two factors so that adding it to a sum is one fused instruction.
pub(super) struct Term<R> {
    pub(super) factors: [R; 2],
    /// Half the derivative by the second point's coordinate, which for a square saves a multiplication.
    pub(super) half_by_b: R,
    /// The same in the axis's partner.
    pub(super) half_by_partner: R,
    pub(super) by_shift: R,
}

impl Metric {
    #[inline(always)]
    pub(super) fn term<R: Real>(self, a: R, b: R, inverse_scale: f64, shift: f64) -> Term<R> {
        let (delta, zero) = (b - a, a.splat(0.0));
        let (factors, half_by_b, by_shift) = match self {
            Self::Squared | Self::Geometric => {
                ([delta * inverse_scale; 2], delta * (inverse_scale * inverse_scale), zero)
            }
            Self::Sine => {
                let cycles = delta * shift.recip();
                let (sin, cos) = cycles.sin_cos_pi();
                let half_by_b = sin * cos * (PI * inverse_scale * inverse_scale / shift);
                ([sin * inverse_scale; 2], half_by_b, half_by_b * cycles * -2.0)
            }
            Self::Phase => ([delta, a.splat(inverse_scale)], a.splat(0.5 * inverse_scale), zero),
            Self::Dot => ([a - shift, b - shift], (a - shift) * 0.5, -((a - shift) + (b - shift))),
            Self::Gap | Self::Table | Self::None => ([delta.abs(), a.splat(1.0)], zero, zero),
        };
        Term { factors, half_by_b, half_by_partner: zero, by_shift }
    }

    /// A term is proportional to the inverse scale to this power.
    pub(super) fn power(self) -> i32 {
        match self {
            Self::Squared | Self::Geometric | Self::Sine => 2,
            Self::Phase => 1,
            Self::Dot | Self::Gap | Self::Table | Self::None => 0,
        }
    }

    #[inline(always)]
    pub(super) fn has_shift(self) -> bool {
        match self {
            Self::Geometric | Self::Sine | Self::Dot => true,
            Self::Squared | Self::Phase | Self::Gap | Self::Table | Self::None => false,
        }
    }

    /// Whether a term is 0 between any point and itself.
    pub(super) fn is_stationary(self) -> bool {
        match self {
            Self::Squared | Self::Geometric | Self::Sine | Self::Phase | Self::Gap | Self::None => true,
            Self::Dot | Self::Table => false,
        }
    }

    /// The flops of one term.
    pub(super) fn flops(self) -> usize {
        if matches!(self, Self::Sine | Self::Geometric) { 40 } else { 4 }
    }
}
