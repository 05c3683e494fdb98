//! What the built-in kernels share: each is bias + variance × profile(Σ metric terms).

use super::metric::Metric;
use crate::core::simd::Real;
use crate::parameter::{Domain, Parameter};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Family {
    Rbf,
    Matern12,
    Matern32,
    Matern52,
    RationalQuadratic,
    Oscillator,
    Periodic,
    Cosine,
    Linear,
    Polynomial {
        degree: u32,
    },
    White,
    Constant,
    /// The number in `2.0 * kernel`.
    Factor,
}

impl Family {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Rbf => "rbf",
            Self::Matern12 => "matern12",
            Self::Matern32 => "matern32",
            Self::Matern52 => "matern52",
            Self::RationalQuadratic => "rational_quadratic",
            Self::Oscillator => "oscillator",
            Self::Periodic => "periodic",
            Self::Cosine => "cosine",
            Self::Linear => "linear",
            Self::Polynomial { .. } => "polynomial",
            Self::White => "white",
            Self::Constant => "constant",
            Self::Factor => "factor",
        }
    }

    pub(crate) fn is_stationary(self) -> bool {
        !matches!(self, Self::Linear | Self::Polynomial { .. })
    }

    pub(crate) fn is_constant(self) -> bool {
        matches!(self, Self::Constant | Self::Factor)
    }
}

/// `with_metric!(family, |M| body)` runs `body` with `M` as the family's [`Metric`].
macro_rules! with_metric {
    ($family:expr, |$M:ident| $body:expr) => {
        $crate::kernel::built_in::with_type!($family, |$M| $body, in metric:
            Family::Periodic => Sine,
            Family::Cosine => Phase,
            Family::Linear | Family::Polynomial { .. } => Dot,
            Family::White => Gap,
            _ => Squared
        )
    };
}

/// `with_profile!(family, |P| body)` runs `body` with `P` as the family's [`Profile`].
macro_rules! with_profile {
    ($family:expr, |$P:ident| $body:expr) => {
        $crate::kernel::built_in::with_type!($family, |$P| $body, in families:
            Family::Rbf => Rbf,
            Family::Matern12 => Matern12,
            Family::Matern32 => Matern32,
            Family::Matern52 => Matern52,
            Family::RationalQuadratic => RationalQuadratic,
            Family::Oscillator => Oscillator,
            Family::Periodic => Periodic,
            Family::Cosine => Cosine,
            Family::Linear => Linear,
            Family::Polynomial { .. } => Polynomial,
            Family::White => White,
            Family::Constant | Family::Factor => Constant
        )
    };
}

macro_rules! with_type {
    ($value:expr, |$T:ident| $body:expr, in $module:ident: $($pattern:pat => $name:ident),*) => {
        match $value {$(
            $pattern => {
                type $T = $crate::kernel::$module::$name;
                $body
            }
        )*}
    };
}
pub(super) use {with_metric, with_profile, with_type};

/// The correlation as a function of the summed metric.
pub(super) trait Profile {
    fn at<R: Real>(sum: R, shape: Shape) -> Curve<R>;
}

/// What a profile depends on besides the metric.
#[derive(Clone, Copy, Debug)]
pub(super) struct Shape {
    pub(super) value: f64,
    pub(super) degree: u32,
}

pub(super) struct Curve<R> {
    pub(super) value: R,
    /// The derivative by the summed metric.
    pub(super) slope: R,
    pub(super) by_shape: R,
}

impl<R: Real> Curve<R> {
    #[inline(always)]
    pub(super) fn new(value: R, slope: R) -> Self {
        Self { value, slope, by_shape: value.splat(0.0) }
    }
}

/// The place of a parameter in its kernel's formula.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Role {
    Variance,
    /// What divides the coordinates: of all the kernel's columns, or of one.
    Scale(Option<usize>),
    /// The profile's parameter.
    Shape,
    /// The period of `Periodic`.
    Period,
    /// The origin of a dot product.
    Offset,
    Bias,
    Custom(&'static str),
}

impl Role {
    pub(super) fn name(self, family: Option<Family>) -> &'static str {
        match (self, family) {
            (Self::Variance, _) => "variance",
            (Self::Period, _) | (Self::Scale(_), Some(Family::Cosine | Family::Oscillator)) => "period",
            (Self::Scale(_), _) => "length_scale",
            (Self::Shape, Some(Family::RationalQuadratic)) => "alpha",
            (Self::Shape, Some(Family::Oscillator)) => "quality",
            (Self::Shape, _) => "bias",
            (Self::Offset, _) => "offset",
            (Self::Bias, _) => "bias_variance",
            (Self::Custom(name), _) => name,
        }
    }

    pub(crate) fn domain(self) -> Domain {
        match self {
            Self::Variance | Self::Bias => Domain::Variance,
            Self::Scale(_) | Self::Shape | Self::Period => Domain::Positive,
            Self::Offset | Self::Custom(_) => Domain::Real,
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct BuiltIn {
    pub(crate) family: Family,
    /// The variance, then any scales, then the rest.
    pub(crate) parameters: Vec<(Role, Parameter)>,
    /// Whether the user left the variance alone, so that a product may hold it.
    pub(crate) has_default_variance: bool,
    /// Whether the one scale becomes one for each column, once those are known.
    pub(crate) has_automatic_scale: bool,
}

impl BuiltIn {
    pub(crate) fn new(family: Family) -> Self {
        let parameters = vec![(Role::Variance, Parameter::new(1.0))];
        Self { family, parameters, has_default_variance: true, has_automatic_scale: false }
    }

    /// Sets or appends a parameter.
    pub(crate) fn with(mut self, role: Role, parameter: impl Into<Parameter>) -> Self {
        self.has_default_variance &= role != Role::Variance;
        match self.parameters.iter_mut().find(|(held, _)| *held == role) {
            Some((_, held)) => *held = parameter.into(),
            None => self.parameters.push((role, parameter.into())),
        }
        self
    }

    pub(crate) fn with_scales(mut self, scales: impl IntoIterator<Item = impl Into<Parameter>>) -> Self {
        let scales = scales.into_iter().enumerate().map(|(index, scale)| (Role::Scale(Some(index)), scale.into()));
        self.parameters.splice(1..1, scales);
        self
    }

    pub(crate) fn with_automatic_scale(self) -> Self {
        Self { has_automatic_scale: true, ..self.with(Role::Scale(None), 1.0) }
    }

    pub(super) fn expand_automatic_scale(&mut self, columns: usize) {
        if std::mem::take(&mut self.has_automatic_scale) {
            let (_, scale) = self.parameters.remove(1);
            *self = self.clone().with_scales(vec![scale; columns]);
        }
    }

    /// The number of scales, if there is one for each column.
    pub(super) fn scale_count(&self) -> Option<usize> {
        let is_scaled = self.family.is_stationary() && !self.family.is_constant() && self.family != Family::White;
        let per_column = self.parameters.iter().filter(|(role, _)| matches!(role, Role::Scale(Some(_))));
        (is_scaled && self.get(Role::Scale(None)).is_none()).then(|| per_column.count())
    }

    pub(crate) fn get(&self, role: Role) -> Option<f64> {
        self.parameters.iter().rev().find(|(held, _)| *held == role).map(|(_, parameter)| parameter.value)
    }

    pub(crate) fn variance(&self) -> f64 {
        self.parameters[0].1.value
    }

    /// The scale of the kernel's own column `index`, or 1 if it has no scales.
    pub(crate) fn scale(&self, index: usize) -> f64 {
        match (self.parameters.get(1), self.parameters.get(1 + index)) {
            (Some((Role::Scale(None), scale)), _) | (_, Some((Role::Scale(Some(_)), scale))) => scale.value,
            _ => 1.0,
        }
    }

    pub(super) fn shape(&self) -> Shape {
        let degree = if let Family::Polynomial { degree } = self.family { degree } else { 0 };
        Shape { value: self.get(Role::Shape).unwrap_or(0.0), degree }
    }

    /// The metric's parameter.
    pub(super) fn shift(&self) -> f64 {
        self.get(Role::Period).or(self.get(Role::Offset)).unwrap_or(0.0)
    }

    pub(super) fn bias(&self) -> f64 {
        self.get(Role::Bias).unwrap_or(0.0)
    }

    pub(super) fn eval(&self, a: &[f64], b: &[f64]) -> f64 {
        let (shift, mut sum) = (self.shift(), 0.0);
        for (index, (&a, &b)) in a.iter().zip(b).enumerate() {
            let [left, right] = with_metric!(self.family, |M| M::term(a, b, self.scale(index).recip(), shift).factors);
            sum += left * right;
        }
        self.bias() + self.variance() * with_profile!(self.family, |P| P::at(sum.at_most(FAR), self.shape()).value)
    }
}

/// Summed metrics are cut off here, so that no profile multiplies 0 by infinity.
pub(super) const FAR: f64 = 1e280;
