//! Student's t distribution, scaled to variance 1. With infinite freedom it is the normal one.

use std::f64::consts::{PI, TAU};

use crate::likelihood::normal;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Student {
    /// ν, above 2.
    pub(super) freedom: f64,
    log_peak: f64,
}

impl Student {
    pub(super) fn new(freedom: f64) -> Self {
        // Past a million, its quantiles are the normal ones to five digits, and its series grow long.
        if freedom > 1e6 {
            return Self { freedom: f64::INFINITY, log_peak: -0.5 * TAU.ln() };
        }
        let ratio = libm::lgamma(0.5 * (freedom + 1.0)) - libm::lgamma(0.5 * freedom);
        Self { freedom, log_peak: ratio - 0.5 * (PI * (freedom - 2.0)).ln() }
    }

    pub(super) fn log_density(self, z: f64) -> f64 {
        match self.freedom {
            f64::INFINITY => self.log_peak - 0.5 * z * z,
            nu => self.log_peak - 0.5 * (nu + 1.0) * (z * z / (nu - 2.0)).ln_1p(),
        }
    }

    /// The probability above z and the density at z. The first is an incomplete beta function, here by its
    /// hypergeometric series from the centre or from the far end (DLMF 8.17.8).
    pub(super) fn tail_and_density(self, z: f64) -> (f64, f64) {
        let (nu, density) = (self.freedom, self.log_density(z).exp());
        if nu == f64::INFINITY {
            return (normal::tail(z), density);
        }
        if !self.is_far(z) {
            return (0.5 - z * density * self.series(1.5, z * z / (nu - 2.0 + z * z)), density);
        }
        let beyond = density * self.far_ratio(z);
        (if z > 0.0 { beyond } else { 1.0 - beyond }, density)
    }

    /// The logarithm of the mean of max(T − z, 0). Far out it is a multiple of the density, which may underflow.
    pub(super) fn log_excess(self, z: f64) -> f64 {
        let nu = self.freedom;
        let lever = if nu == f64::INFINITY { 1.0 } else { (nu - 2.0 + z * z) / (nu - 1.0) };
        if z < 0.0 || !self.is_far(z) {
            let (tail, density) = self.tail_and_density(z);
            return (lever * density - z * tail).ln();
        }
        let of_normal = |excess: f64| excess / (z + excess);
        let multiple =
            if nu == f64::INFINITY { of_normal(normal::mean_excess(z)) } else { lever - z * self.far_ratio(z) };
        self.log_density(z) + multiple.ln()
    }

    fn is_far(self, z: f64) -> bool {
        z * z >= (self.freedom - 2.0).min(25.0)
    }

    /// The probability beyond z over the density there.
    fn far_ratio(self, z: f64) -> f64 {
        let nu = self.freedom;
        z.abs() / nu * self.series(0.5 * nu + 1.0, (nu - 2.0) / (nu - 2.0 + z * z))
    }

    fn series(self, lower: f64, x: f64) -> f64 {
        let (mut sum, mut term, mut n) = (0.0, 1.0, 0.0);
        while term > 1e-16 * sum {
            sum += term;
            term *= x * (0.5 * (self.freedom + 1.0) + n) / (lower + n);
            n += 1.0;
        }
        sum
    }
}
