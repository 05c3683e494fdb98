//! The built-in kernels: a public type, its constructors and its profile.

mod constant;
mod cosine;
mod linear;
mod matern;
pub(crate) mod oscillator;
mod periodic;
mod rational_quadratic;
mod rbf;
mod spectral_mixture;

pub use constant::{Constant, White};
pub use cosine::Cosine;
pub use linear::{Linear, Polynomial};
pub use matern::{Matern12, Matern32, Matern52};
pub use oscillator::Oscillator;
pub use periodic::Periodic;
pub use rational_quadratic::RationalQuadratic;
pub use rbf::Rbf;
pub use spectral_mixture::SpectralMixture;

use super::built_in::{BuiltIn, Curve, Family, Profile, Role, Shape};
use super::composite::operators;
use super::{Composite, Form, Kernel};
use crate::core::simd::Real;
use crate::parameter::Parameter;

/// Declares the public type of a family.
macro_rules! family {
    ($(#[$documentation:meta])* $name:ident) => {
        $(#[$documentation])*
        #[derive(Clone, Debug, PartialEq)]
        pub struct $name(BuiltIn);

        impl $name {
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

            fn into_composite(self: Box<Self>) -> Composite {
                Composite::of(Form::BuiltIn(self.0))
            }
        }

        operators!($name);
    };
}

/// Gives a family its constructors from one length scale or one a column, and from its other parameters.
macro_rules! length_scale_constructors {
    ($name:ident $(, $other:ident: $role:ident)?) => {
        impl $name {
            /// One length scale for all columns, and variance 1.
            pub fn new(length_scale: impl Into<Parameter> $(, $other: impl Into<Parameter>)?) -> Self {
                Self(BuiltIn::new(Family::$name).with(Role::Scale(None), length_scale)$(.with(Role::$role, $other))?)
            }

            /// One length scale for each column (automatic relevance determination).
            pub fn ard(
                length_scales: impl IntoIterator<Item = impl Into<Parameter>>
                $(, $other: impl Into<Parameter>)?
            ) -> Self {
                Self(BuiltIn::new(Family::$name).with_scales(length_scales)$(.with(Role::$role, $other))?)
            }

            /// A length scale of 1 for each column, however many the first observations have.
            pub fn ard_auto($($other: impl Into<Parameter>)?) -> Self {
                Self(BuiltIn::new(Family::$name).with_automatic_scale()$(.with(Role::$role, $other))?)
            }
        }
    };
}
use {family, length_scale_constructors};
