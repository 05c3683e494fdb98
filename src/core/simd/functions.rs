//! Vectorised elementary functions, to a few ulp: an exact reduction of the argument, then a Taylor series.

use std::f64::consts::{LN_2, LOG2_E, PI, SQRT_2};

use super::{Lanes, Real, Simd};

/// Adding and subtracting this rounds a number below 2⁵¹ to the nearest whole one.
const ROUNDER: f64 = (3u64 << 51) as f64;
/// ln 2 in two parts. The first has enough trailing zeros for exact products with an exponent.
const LN_2_HIGH: f64 = 0.693_145_751_953_125;
const LN_2_LOW: f64 = 1.428_606_820_309_417_3e-6;

/// A table whose entry `k` is computed from `k` and the entry before it.
macro_rules! series {
    ($first:expr, $length:expr, |$previous:pat_param, $k:ident| $next:expr) => {{
        let (mut table, mut index) = ([$first; $length], 1);
        while index < $length {
            let ($previous, $k) = (table[index - 1], index as f64);
            table[index] = $next;
            index += 1;
        }
        table
    }};
}

const EXP: [f64; 13] = series!(1.0, 13, |previous, k| previous / k);
/// sin(πx) / x, in powers of x².
const SIN_PI: [f64; 11] = series!(PI, 11, |previous, k| -previous * PI * PI / (2.0 * k * (2.0 * k + 1.0)));
/// 2 atanh(z) / z, in powers of z².
const ATANH: [f64; 10] = series!(2.0, 10, |_, k| 2.0 / (2.0 * k + 1.0));

/// Horner's rule. Unrolled, it would be compiled into one long chain after another, which a processor can't overlap.
#[inline(always)]
fn sum_series<S: Simd, const N: usize>(x: Lanes<S, N>, coefficients: &[f64]) -> Lanes<S, N> {
    let (pairs, highest) = coefficients.as_chunks::<2>();
    let mut sum = x.splat(highest.first().copied().unwrap_or(0.0));
    for [low, high] in if N > 1 { std::hint::black_box(pairs) } else { pairs }.iter().rev() {
        sum = sum.mul_add(x, x.splat(*high)).mul_add(x, x.splat(*low));
    }
    sum
}

#[inline(always)]
pub(super) fn exp<S: Simd, const N: usize>(x: Lanes<S, N>) -> Lanes<S, N> {
    // Below −708 the result would soon be subnormal; at −709 the power of two is 0.
    let x = x.if_below(-708.0, x.splat(-709.0), x);
    let k = x.mul_add(x.splat(LOG2_E), x.splat(ROUNDER)) - ROUNDER;
    let rest = k.mul_add(x.splat(-LN_2_LOW), k.mul_add(x.splat(-LN_2_HIGH), x));
    sum_series(rest, &EXP) * k.power_of_two()
}

#[inline(always)]
pub(super) fn ln_1p<S: Simd, const N: usize>(x: Lanes<S, N>) -> Lanes<S, N> {
    // 1 + x = 2ᵏ (1 + f), where f keeps every digit of a small x.
    let k = ((x + 1.0) * SQRT_2).exponent();
    let inverse_power = (-k).power_of_two();
    let f = x.mul_add(inverse_power, inverse_power - 1.0);
    let z = f / (f + 2.0);
    k.mul_add(x.splat(LN_2), z * sum_series(z * z, &ATANH))
}

#[inline(always)]
pub(super) fn sin_cos_pi<S: Simd, const N: usize>(x: Lanes<S, N>) -> (Lanes<S, N>, Lanes<S, N>) {
    let x = x.at_most(ROUNDER / 3.0).at_least(-ROUNDER / 3.0);
    let rest = x - (x + 2.0 * ROUNDER - 2.0 * ROUNDER);
    // Mirror [−1, 1] into [−½, ½], where the series is short.
    let for_sin = rest.min(x.splat(1.0) - rest).max(x.splat(-1.0) - rest);
    let for_cos = x.splat(0.5) - rest.abs();
    (for_sin * sum_series(for_sin * for_sin, &SIN_PI), for_cos * sum_series(for_cos * for_cos, &SIN_PI))
}

#[cfg(test)]
mod tests {
    use approx::assert_relative_eq;

    use super::*;
    use crate::core::simd::{on_each_instruction_set, with_simd};

    macro_rules! assert_matches_plain_code {
        ($arguments:expr, $absolute:expr, |$x:ident| $function:expr) => {
            on_each_instruction_set(|| {
                for $x in $arguments {
                    let mut vectorised = [0.0];
                    with_simd!(|simd| {
                        let $x = Lanes::<_, 1>::zero(simd).splat($x);
                        $function.store(&mut vectorised)
                    });
                    assert_relative_eq!(
                        vectorised[0],
                        $function,
                        epsilon = $absolute,
                        max_relative = 4.0 * f64::EPSILON
                    );
                }
            })
        };
    }

    fn between(low: f64, high: f64) -> impl Iterator<Item = f64> {
        (0..=10_007).map(move |i| low + (high - low) * f64::from(i) / 10_007.0)
    }

    #[test]
    fn exp_is_within_four_ulp_and_never_subnormal() {
        let underflowing = [-746.0, -1e300, f64::NEG_INFINITY];
        assert_matches_plain_code!(between(-708.0, 709.0).chain(between(-1.0, 1.0)).chain(underflowing), 0.0, |x| x
            .exp());
    }

    #[test]
    fn ln_1p_is_within_four_ulp() {
        assert_matches_plain_code!(between(-700.0, 700.0).map(f64::exp).chain(between(0.0, 3.0)), 0.0, |x| x.ln_1p());
    }

    #[test]
    fn sin_and_cos_are_within_four_ulp_at_any_number_of_turns() {
        let arguments = || between(-3.0, 3.0).chain(between(1e12, 1e12 + 3.0)).chain([1e-200, 1e300]);
        assert_matches_plain_code!(arguments(), 0.0, |x| x.sin_cos_pi().0);
        assert_matches_plain_code!(arguments(), f64::EPSILON, |x| x.sin_cos_pi().1);
    }
}
