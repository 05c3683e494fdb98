//! SIMD registers with the operators of a number.

use std::ops::{Add, Div, Mul, Neg, Sub};

use super::{Real, Simd, functions};

/// `N` registers of `f64` lanes. Several at once keep independent instructions in flight.
#[derive(Clone, Copy)]
pub(crate) struct Lanes<S: Simd, const N: usize> {
    simd: S,
    registers: [S::f64s; N],
}

/// `each!(self, |simd, i| register)` builds lanes register by register.
macro_rules! each {
    ($like:expr, |$simd:ident, $i:ident| $register:expr) => {{
        let (mut result, $simd) = ($like, $like.simd);
        for $i in 0..N {
            result.registers[$i] = $register;
        }
        result
    }};
}

/// A method that applies one of `pulp`'s instructions to each register.
macro_rules! instruction {
    ($visibility:vis $method:ident($($argument:ident),*) = $instruction:ident) => {
        #[inline(always)]
        $visibility fn $method(self $(, $argument: Self)*) -> Self {
            each!(self, |simd, i| simd.$instruction(self.registers[i] $(, $argument.registers[i])*))
        }
    };
}

/// Adding 2⁵² to a small whole number leaves it in the lowest bits.
const LOWEST_BIT: f64 = (1u64 << 52) as f64;

impl<S: Simd, const N: usize> Lanes<S, N> {
    pub(crate) const WIDTH: usize = N * S::F64_LANES;

    #[inline(always)]
    pub(crate) fn zero(simd: S) -> Self {
        Self { simd, registers: [simd.splat_f64s(0.0); N] }
    }

    #[inline(always)]
    pub(crate) fn width(self) -> usize {
        Self::WIDTH
    }

    /// The first values of the slice. Only a single register may run past its end, and then holds zeros there.
    #[inline(always)]
    pub(crate) fn load(self, from: &[f64]) -> Self {
        if N == 1 && from.len() < Self::WIDTH {
            return each!(self, |simd, i| simd.partial_load_f64s(from));
        }
        Self { registers: bytemuck::pod_read_unaligned(bytemuck::cast_slice(&from[..Self::WIDTH])), ..self }
    }

    /// Overwrites the first values of the slice. Only a single register may be cut short by its end.
    #[inline(always)]
    pub(crate) fn store(self, to: &mut [f64]) {
        if N == 1 && to.len() < Self::WIDTH {
            return self.simd.partial_store_f64s(to, self.registers[0]);
        }
        to[..Self::WIDTH].copy_from_slice(bytemuck::cast_slice(&self.registers));
    }

    /// The sum of the registers.
    #[inline(always)]
    pub(crate) fn fold(self) -> Lanes<S, 1> {
        let mut sum = self.registers[0];
        for i in 1..N {
            sum = self.simd.add_f64s(sum, self.registers[i]);
        }
        Lanes { simd: self.simd, registers: [sum] }
    }

    /// The sum of all lanes.
    #[inline(always)]
    pub(crate) fn sum(self) -> f64 {
        self.simd.reduce_sum_f64s(self.fold().registers[0])
    }

    instruction!(pub(super) min(other) = min_f64s);
    instruction!(pub(super) max(other) = max_f64s);

    /// 2ᵏ for whole k from −1022 to 1023, and 0 for k = −1023.
    #[inline(always)]
    pub(super) fn power_of_two(self) -> Self {
        (self + (LOWEST_BIT + 1023.0)).map_bits(|bits| bits << 52)
    }

    /// ⌊log₂ x⌋ for positive normal x.
    #[inline(always)]
    pub(super) fn exponent(self) -> Self {
        self.map_bits(|bits| bits >> 52 | LOWEST_BIT.to_bits()) - (LOWEST_BIT + 1023.0)
    }

    /// `pulp` has no 64-bit shifts, but the compiler makes one instruction of a shift in every lane.
    #[inline(always)]
    fn map_bits(mut self, function: impl Fn(u64) -> u64) -> Self {
        for bits in bytemuck::cast_slice_mut::<_, u64>(&mut self.registers) {
            *bits = function(*bits);
        }
        self
    }
}

impl<S: Simd, const N: usize> Real for Lanes<S, N> {
    #[inline(always)]
    fn splat(self, value: f64) -> Self {
        Self { registers: [self.simd.splat_f64s(value); N], ..self }
    }
    instruction!(mul_add(factor, addend) = mul_add_e_f64s);
    #[inline(always)]
    fn abs(self) -> Self {
        self.map_bits(|bits| bits & u64::MAX >> 1)
    }
    instruction!(sqrt() = sqrt_f64s);
    #[inline(always)]
    fn at_most(self, limit: f64) -> Self {
        self.min(self.splat(limit))
    }
    #[inline(always)]
    fn at_least(self, limit: f64) -> Self {
        self.max(self.splat(limit))
    }
    #[inline(always)]
    fn if_below(self, limit: f64, then: Self, otherwise: Self) -> Self {
        each!(self, |simd, i| {
            let is_below = simd.less_than_f64s(self.registers[i], simd.splat_f64s(limit));
            simd.select_f64s(is_below, then.registers[i], otherwise.registers[i])
        })
    }
    #[inline(always)]
    fn exp(self) -> Self {
        functions::exp(self)
    }
    #[inline(always)]
    fn ln_1p(self) -> Self {
        functions::ln_1p(self)
    }
    #[inline(always)]
    fn sin_cos_pi(self) -> (Self, Self) {
        functions::sin_cos_pi(self)
    }
}

impl<S: Simd, const N: usize> Neg for Lanes<S, N> {
    type Output = Self;

    instruction!(neg() = neg_f64s);
}

macro_rules! operators {
    ($($operator:ident $method:ident $instruction:ident),*) => {$(
        impl<S: Simd, const N: usize> $operator for Lanes<S, N> {
            type Output = Self;

            instruction!($method(other) = $instruction);
        }

        impl<S: Simd, const N: usize> $operator<f64> for Lanes<S, N> {
            type Output = Self;

            #[inline(always)]
            fn $method(self, other: f64) -> Self {
                self.$method(self.splat(other))
            }
        }
    )*};
}
operators!(Add add add_f64s, Sub sub sub_f64s, Mul mul mul_f64s, Div div div_f64s);
