//! Hyper-dual numbers (Fike and Alonso, 2011): x + x₁ε₁ + x₂ε₂ + x₁₂ε₁ε₂, with ε₁² = ε₂² = 0. A formula that is written
//! for any [`Real`] gives on these its derivatives in two directions, and the mixed second derivative.

use std::f64::consts::PI;
use std::ops::{Add, Div, Mul, Neg, Sub};

use crate::core::simd::{Lanes, Real, Simd};

/// x, x₁, x₂ and x₁₂. A tile of jets is four tiles, one after another.
#[derive(Clone, Copy)]
pub(super) struct Jet<R>(pub(super) [R; 4]);

/// `each!(|k| part)` builds a jet part by part. Unlike a closure, it is sure to be inlined.
macro_rules! each {
    (|$k:ident| $part:expr) => {
        Jet([each!($k = 0, $part), each!($k = 1, $part), each!($k = 2, $part), each!($k = 3, $part)])
    };
    ($k:ident = $index:literal, $part:expr) => {{
        let $k = $index;
        $part
    }};
}

impl<R: Real> Jet<R> {
    /// A function of it, given the function's value and its first two derivatives at x.
    #[inline(always)]
    pub(super) fn compose(self, [value, slope, bend]: [R; 3]) -> Self {
        let [_, first, second, mixed] = self.0;
        Self([value, slope * first, slope * second, (bend * first).mul_add(second, slope * mixed)])
    }
}

impl<S: Simd> Jet<Lanes<S, 1>> {
    /// The jets of a tile from `at` on, but not from `end` on.
    #[inline(always)]
    pub(super) fn load(zero: Lanes<S, 1>, tile: &[f64], at: usize, end: usize) -> Self {
        each!(|k| zero.load(&tile[k * (tile.len() / 4)..][at..end]))
    }

    #[inline(always)]
    pub(super) fn store(self, tile: &mut [f64], at: usize, end: usize) {
        let len = tile.len() / 4;
        each!(|k| self.0[k].store(&mut tile[k * len..][at..end]));
    }
}

impl<R: Real> Real for Jet<R> {
    #[inline(always)]
    fn splat(self, value: f64) -> Self {
        each!(|k| self.0[0].splat(if k == 0 { value } else { 0.0 }))
    }
    #[inline(always)]
    fn mul_add(self, factor: Self, addend: Self) -> Self {
        self * factor + addend
    }
    #[inline(always)]
    fn abs(self) -> Self {
        self.if_below(0.0, -self, self)
    }
    #[inline(always)]
    fn sqrt(self) -> Self {
        let root = self.0[0].sqrt();
        let slope = root.splat(0.5) / root;
        self.compose([root, slope, slope * slope * slope * -2.0])
    }
    #[inline(always)]
    fn at_most(self, limit: f64) -> Self {
        self.if_below(limit, self, self.splat(limit))
    }
    #[inline(always)]
    fn at_least(self, limit: f64) -> Self {
        self.if_below(limit, self.splat(limit), self)
    }
    #[inline(always)]
    fn if_below(self, limit: f64, then: Self, otherwise: Self) -> Self {
        each!(|k| self.0[0].if_below(limit, then.0[k], otherwise.0[k]))
    }
    #[inline(always)]
    fn exp(self) -> Self {
        self.compose([self.0[0].exp(); 3])
    }
    #[inline(always)]
    fn ln_1p(self) -> Self {
        let slope = self.0[0].splat(1.0) / (self.0[0] + 1.0);
        self.compose([self.0[0].ln_1p(), slope, -slope * slope])
    }
    #[inline(always)]
    fn sin_cos_pi(self) -> (Self, Self) {
        let (sin, cos) = self.0[0].sin_cos_pi();
        (self.compose([sin, cos * PI, sin * (-PI * PI)]), self.compose([cos, sin * -PI, cos * (-PI * PI)]))
    }
}

impl<R: Real> Neg for Jet<R> {
    type Output = Self;

    #[inline(always)]
    fn neg(self) -> Self {
        each!(|k| -self.0[k])
    }
}

macro_rules! operators {
    ($($operator:ident $method:ident $other:ty, |$left:ident, $right:ident| $result:expr;)*) => {$(
        impl<R: Real> $operator<$other> for Jet<R> {
            type Output = Self;

            #[inline(always)]
            fn $method(self, $right: $other) -> Self {
                let $left = self;
                $result
            }
        }
    )*};
}
operators! {
    Add add Self, |a, b| each!(|k| a.0[k] + b.0[k]);
    Sub sub Self, |a, b| each!(|k| a.0[k] - b.0[k]);
    Add add f64, |a, b| each!(|k| if k == 0 { a.0[k] + b } else { a.0[k] });
    Sub sub f64, |a, b| each!(|k| if k == 0 { a.0[k] - b } else { a.0[k] });
    Mul mul f64, |a, b| each!(|k| a.0[k] * b);
    Mul mul Self, |a, b| {
        let ([a, a1, a2, a12], [b, b1, b2, b12]) = (a.0, b.0);
        Jet([a * b, a.mul_add(b1, a1 * b), a.mul_add(b2, a2 * b), a.mul_add(b12, a12 * b) + a1.mul_add(b2, a2 * b1)])
    };
    Div div Self, |a, b| {
        let inverse = b.0[0].splat(1.0) / b.0[0];
        a * b.compose([inverse, -inverse * inverse, inverse * inverse * inverse * 2.0])
    };
}
