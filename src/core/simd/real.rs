//! The arithmetic in which a formula is written once, for one number or for many.

use std::f64::consts::PI;
use std::ops::{Add, Div, Mul, Neg, Sub};

/// One `f64`, or several in SIMD lanes.
pub(crate) trait Real:
    Copy
    + Neg<Output = Self>
    + Add<Output = Self>
    + Sub<Output = Self>
    + Mul<Output = Self>
    + Div<Output = Self>
    + Add<f64, Output = Self>
    + Sub<f64, Output = Self>
    + Mul<f64, Output = Self>
{
    /// `value` in every lane. `self` only supplies the instruction set.
    fn splat(self, value: f64) -> Self;
    fn mul_add(self, factor: Self, addend: Self) -> Self;
    fn abs(self) -> Self;
    fn sqrt(self) -> Self;
    fn at_most(self, limit: f64) -> Self;
    fn at_least(self, limit: f64) -> Self;
    /// `then` where `self < limit`, and `otherwise` elsewhere.
    fn if_below(self, limit: f64, then: Self, otherwise: Self) -> Self;
    /// For arguments up to 709. A result that would be subnormal may be 0.
    fn exp(self) -> Self;
    /// ln(1 + x), for x from 0 to 1e305.
    fn ln_1p(self) -> Self;
    /// sin πx and cos πx. Counting in half turns makes the reduction of large arguments exact.
    fn sin_cos_pi(self) -> (Self, Self);

    /// The polynomial with these coefficients, lowest power first.
    #[inline(always)]
    fn polynomial<const N: usize>(self, coefficients: [f64; N]) -> Self {
        let mut sum = self.splat(coefficients[N - 1]);
        for power in (0..N - 1).rev() {
            sum = sum.mul_add(self, self.splat(coefficients[power]));
        }
        sum
    }
}

/// Plain code on the standard library: what `Kernel::eval` runs, and what the vector code is tested against.
impl Real for f64 {
    #[inline]
    fn splat(self, value: f64) -> f64 {
        value
    }
    fn mul_add(self, factor: f64, addend: f64) -> f64 {
        self * factor + addend
    }
    #[inline]
    fn abs(self) -> f64 {
        self.abs()
    }
    fn sqrt(self) -> f64 {
        self.sqrt()
    }
    fn at_most(self, limit: f64) -> f64 {
        self.min(limit)
    }
    fn at_least(self, limit: f64) -> f64 {
        self.max(limit)
    }
    #[inline]
    fn if_below(self, limit: f64, then: f64, otherwise: f64) -> f64 {
        if self < limit { then } else { otherwise }
    }
    fn exp(self) -> f64 {
        self.exp()
    }
    fn ln_1p(self) -> f64 {
        self.ln_1p()
    }
    fn sin_cos_pi(self) -> (f64, f64) {
        let x = self.clamp(f64::MIN, f64::MAX);
        let (sin, cos) = (PI * (x - x.round())).sin_cos();
        if x.round() % 2.0 == 0.0 { (sin, cos) } else { (-sin, -cos) }
    }
}
