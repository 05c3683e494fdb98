//! The standard normal distribution, far into its tails.

use std::f64::consts::{SQRT_2, TAU};

pub(crate) fn log_density(z: f64) -> f64 {
    -0.5 * (z * z + TAU.ln())
}

/// The probability above z.
pub(crate) fn tail(z: f64) -> f64 {
    0.5 * libm::erfc(z / SQRT_2)
}

pub(crate) fn log_tail(z: f64) -> f64 {
    match z {
        ..0.0 => (-tail(-z)).ln_1p(),
        ..8.0 => tail(z).ln(),
        _ => log_density(z) - (z + mean_excess(z)).ln(),
    }
}

/// The mean of Z − z, given that Z is above z. Far out it is Laplace's continued fraction.
pub(crate) fn mean_excess(z: f64) -> f64 {
    if z < 8.0 {
        return log_density(z).exp() / tail(z) - z;
    }
    (1..=20).rev().fold(0.0, |rest, k| f64::from(k) / (z + rest))
}
