//! The built-in kernels: each is a public type, its constructors, its descriptor and its profile.

mod constant;
mod coregion;
mod cosine;
mod linear;
mod matern;
pub(crate) mod oscillator;
mod periodic;
mod rational_quadratic;
mod rbf;
mod spectral_mixture;
mod spherical;

pub(super) use constant::FACTOR;
use rand::RngExt;
use rand::rngs::SmallRng;
use rand_distr::{Distribution as _, Gamma, StandardNormal};
pub(crate) use rbf::draw_gaussian;
pub use spectral_mixture::SpectralMixture;

use super::composite::operators;
use super::family::*;
use super::geometry::geometries;
use super::metric::Metric;
use super::profile::{CompiledProfile, Constants, Curve, Profile, profile};
use super::{BuiltIn, Composite, Kernel, Quantity, Range};
use crate::core::simd::Real;
use crate::parameter::Parameter;

/// Exports the families' types, and lists their descriptors for loading.
macro_rules! register {
    ($($module:ident::$name:ident,)*) => {
        $(pub use $module::$name;)*

        #[cfg(feature = "serde")]
        pub(crate) const FAMILIES: &[&Family] = &[&FACTOR, $($name::FAMILY),*];
    };
}

register! {
    constant::Constant,
    constant::White,
    coregion::Coregion,
    cosine::Cosine,
    linear::Linear,
    linear::Polynomial,
    matern::Matern,
    matern::Matern12,
    matern::Matern32,
    matern::Matern52,
    oscillator::Oscillator,
    periodic::Periodic,
    rational_quadratic::RationalQuadratic,
    rbf::Rbf,
    spherical::Spherical,
}

pub(crate) fn gamma(shape: f64, rng: &mut SmallRng) -> f64 {
    Gamma::new(shape, 1.0).expect("the shape is positive").sample(rng)
}

/// Declares the public type of a family. Its descriptor is a `static`: the code of a `const` would be compiled again in
/// every crate that uses the family, and without optimisation in a debug build.
macro_rules! family {
    ($(#[$documentation:meta])* $name:ident: $descriptor:ident) => {
        $(#[$documentation])*
        #[derive(Clone, Debug, PartialEq)]
        pub struct $name(BuiltIn);

        impl $name {
            pub(crate) const FAMILY: &Family = &$descriptor;

            /// Sets the variance σ² of the formula above.
            #[must_use]
            pub fn with_variance(self, variance: impl Into<Parameter>) -> Self {
                Self(self.0.with(Role::Variance, variance))
            }
        }

        impl Kernel for $name {
            fn eval(&self, a: &[f64], b: &[f64]) -> f64 {
                self.0.eval(a, b)
            }

            fn parameters_mut(&mut self) -> Vec<(&'static str, &mut Parameter)> {
                self.0.lend_parameters()
            }

            fn into_composite(self: Box<Self>) -> Composite {
                Composite::built_in(self.0)
            }
        }

        operators!($name);
    };
}

/// Gives a family its constructors from one scale or one a column, and from its other parameters.
macro_rules! constructors {
    ($name:ident, $scale:ident or $scales:ident $(, $other:ident: $role:ident)?) => {
        impl $name {
            #[doc = concat!("One `", stringify!($scale), "` for all columns, and variance 1.")]
            pub fn new($scale: impl Into<Parameter> $(, $other: impl Into<Parameter>)?) -> Self {
                Self(BuiltIn::new(Self::FAMILY).with(Role::Scale, $scale)$(.with(Role::$role, $other))?)
            }

            #[doc = concat!("One `", stringify!($scale), "` for each column (automatic relevance determination).")]
            pub fn ard($scales: impl IntoIterator<Item = impl Into<Parameter>> $(, $other: impl Into<Parameter>)?) -> Self {
                Self(BuiltIn::new(Self::FAMILY).with_scales($scales)$(.with(Role::$role, $other))?)
            }

            #[doc = concat!("A `", stringify!($scale), "` of 1 for each column, however many the first observations have.")]
            pub fn ard_auto($($other: impl Into<Parameter>)?) -> Self {
                Self(BuiltIn::new(Self::FAMILY).with_automatic_scales()$(.with(Role::$role, $other))?)
            }
        }
    };
}
use {constructors, family};
