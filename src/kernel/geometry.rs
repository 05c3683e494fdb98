//! Distances between points that aren't plain coordinates.
//!
//! ```text
//! on a sphere   r² = (2R/ℓ)² (sin²(δφ/2) cos²(δλ/2) + cos²((φ + φ′)/2) sin²(δλ/2)), for longitudes λ and latitudes φ
//! rotated       r² = ((δ₀ cos θ + δ₁ sin θ)/ℓ₀)² + ((δ₁ cos θ − δ₀ sin θ)/ℓ₁)²
//! categorical   δ is 0 for equal codes, and else 1
//! ```

use std::f64::consts::PI;

use super::metric::{Metric, Term};
use crate::core::simd::Real;

/// In kilometres.
pub(crate) const EARTH_RADIUS: f64 = 6371.0;

/// A column that a kernel sees, and the inverse of its scale there.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Axis {
    pub(crate) column: usize,
    pub(crate) inverse_scale: f64,
    pub(crate) lag: Lag,
    /// The other column that its lag depends on, or else its own.
    pub(crate) partner: usize,
}

/// How far apart two points are along an axis.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Lag {
    Difference,
    /// 0 for equal codes, and else 1.
    Mismatch,
    /// The difference in its own column times `cos`, plus that in its partner times `sin` × `sense`, which is ±1.
    Rotated {
        cos: f64,
        sin: f64,
        sense: f64,
    },
    /// The whole chord. The column is the longitude, and its partner the latitude.
    Chord,
    /// None, for the latitude beside a chord.
    Absorbed,
}

impl Lag {
    /// About the lag that goes with this difference in the axis's own column.
    pub(crate) fn typical(self, difference: f64) -> f64 {
        match self {
            Self::Difference | Self::Rotated { .. } => difference,
            Self::Mismatch => f64::from(difference > 0.0),
            Self::Chord | Self::Absorbed => EARTH_RADIUS * difference.to_radians().min(2.0),
        }
    }
}

impl Axis {
    /// Its term for two points, which have the coordinates `own` in its column and `other` in its partner.
    #[inline(always)]
    pub(super) fn term<R: Real>(self, metric: Metric, own: [R; 2], other: [R; 2], shift: f64) -> Term<R> {
        let (inverse, zero) = (self.inverse_scale, own[0].splat(0.0));
        if metric != Metric::Geometric {
            return metric.term(own[0], own[1], inverse, shift);
        }
        let (delta, across) = (own[1] - own[0], other[1] - other[0]);
        let flat = Term { factors: [zero; 2], half_by_b: zero, half_by_partner: zero, by_shift: zero };
        match self.lag {
            Lag::Difference => Metric::Squared.term(own[0], own[1], inverse, shift),
            Lag::Mismatch => {
                Term { factors: [delta.abs().if_below(0f64.next_up(), zero, zero.splat(inverse)); 2], ..flat }
            }
            Lag::Rotated { cos, sin, sense } => {
                let lag = delta * cos + across * (sin * sense);
                let half_by_lag = lag * (inverse * inverse);
                Term {
                    factors: [lag * inverse; 2],
                    half_by_b: half_by_lag * cos,
                    half_by_partner: half_by_lag * (sin * sense),
                    by_shift: half_by_lag * (across * (cos * sense) - delta * sin) * 2.0,
                }
            }
            Lag::Chord => {
                let [per_turn, squared_diameter] = [360f64.recip(), (2.0 * EARTH_RADIUS * inverse).powi(2)];
                let (east, north) = ((delta * per_turn).sin_cos_pi(), (across * per_turn).sin_cos_pi());
                let middle = ((other[0] + other[1]) * per_turn).sin_cos_pi();
                let [around, up, girth] = [east.0 * east.0, north.0 * north.0, middle.1 * middle.1];
                let (rest, rate) = (zero.splat(1.0) - around, squared_diameter * PI * per_turn);
                Term {
                    factors: [up * rest + girth * around, zero.splat(squared_diameter)],
                    half_by_b: (girth - up) * east.0 * east.1 * rate,
                    half_by_partner: (north.0 * north.1 * rest - middle.0 * middle.1 * around) * rate,
                    by_shift: zero,
                }
            }
            Lag::Absorbed => flat,
        }
    }
}

/// Gives a family of distances `on_sphere`, `rotated` and `categorical`.
macro_rules! geometries {
    ($name:ident) => {
        impl $name {
            /// For two columns of longitude and latitude, in degrees. The distance is the chord through a sphere with
            /// the Earth's radius of 6,371, so the one length is in kilometres. Longitudes may be in any range.
            ///
            /// The [manual](crate::manual::kernels) has an example.
            #[must_use]
            pub fn on_sphere(self) -> Self {
                Self(self.0.on_sphere())
            }

            /// For two columns, with a length for each of two axes. The first lies `angle` radians anticlockwise of
            /// the first column's. The parameter is named `angle`.
            ///
            /// The [manual](crate::manual::kernels) has an example.
            #[must_use]
            pub fn rotated(self, angle: impl Into<Parameter>) -> Self {
                Self(self.0.rotated(angle.into()))
            }

            /// These columns hold codes, which are 1 apart if they differ at all. They count among the columns that
            /// the kernel sees. Any number is a code, and one that wasn't observed is unlike all others.
            ///
            /// The [manual](crate::manual::kernels) has an example.
            #[must_use]
            pub fn categorical(mut self, columns: impl IntoIterator<Item = impl std::borrow::Borrow<usize>>) -> Self {
                self.0.categorical.extend(columns.into_iter().map(|column| *column.borrow()));
                self
            }
        }
    };
}
pub(super) use geometries;
