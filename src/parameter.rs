//! The numbers that a model can learn.

use std::f64::consts::TAU;

use crate::error::{Error, Result};
use crate::input::{LARGEST, LARGEST_VARIANCE};

/// A number in a kernel, the noise or the mean, in the units of the data.
///
/// Wherever one is expected, a plain `f64` stands for a free parameter, which [`fit`](crate::GaussianProcess::fit)
/// learns.
///
/// ```
/// use gaussian_process::{GaussianProcess, Parameter, kernel::Periodic};
///
/// let kernel = Periodic::new(Parameter::new(1.0).with_bounds(0.1, 10.0), Parameter::fixed(12.0));
/// let free = GaussianProcess::new(kernel)?.parameters();
/// let names: Vec<&str> = free.iter().map(|parameter| parameter.name()).collect();
/// assert_eq!(names, ["periodic.variance", "periodic.length_scale", "noise_variance", "mean.constant"]);
/// # Ok::<(), gaussian_process::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Parameter {
    pub(crate) value: f64,
    pub(crate) is_fixed: bool,
    pub(crate) bounds: Option<(f64, f64)>,
    pub(crate) prior: Option<Prior>,
    /// Marks an automatic scale that a user's kernel passes on, and that becomes several once it has seen a point.
    pub(crate) awaits_columns: bool,
}

impl Parameter {
    /// A free parameter.
    pub const fn new(value: f64) -> Self {
        Self { value, is_fixed: false, bounds: None, prior: None, awaits_columns: false }
    }

    /// A parameter that keeps its value.
    pub const fn fixed(value: f64) -> Self {
        Self { is_fixed: true, ..Self::new(value) }
    }

    /// Keeps the value in `lower..=upper`. Either may be infinite.
    #[must_use]
    pub const fn with_bounds(self, lower: f64, upper: f64) -> Self {
        Self { bounds: Some((lower, upper)), ..self }
    }

    /// Gives `fit` this density in place of its default prior.
    #[must_use]
    pub const fn with_prior(self, prior: Prior) -> Self {
        Self { prior: Some(prior), ..self }
    }

    /// The current value.
    pub const fn value(&self) -> f64 {
        self.value
    }

    /// Whether `fit` leaves it alone.
    pub const fn is_fixed(&self) -> bool {
        self.is_fixed
    }

    /// The bounds, if any were given.
    pub const fn bounds(&self) -> Option<(f64, f64)> {
        self.bounds
    }

    /// The prior, if one was given.
    pub const fn prior(&self) -> Option<Prior> {
        self.prior
    }

    /// Whether it is free, with no bounds and no prior.
    pub(crate) fn is_unconstrained(&self) -> bool {
        *self == Self::new(self.value)
    }

    /// The nearest value within its bounds.
    pub(crate) fn clamped(&self, value: f64) -> f64 {
        if self.is_fixed { self.value } else { self.bounds.map_or(value, |(lower, upper)| value.max(lower).min(upper)) }
    }

    pub(crate) fn validate(&self, domain: Domain, name: impl FnOnce() -> String) -> Result<()> {
        let within = |(low, high): &(f64, f64)| (*low..=*high).contains(&self.value);
        let expected = if !domain.contains(self.value) {
            let sign = if domain == Domain::NonZero { ", or its negative" } else { "" };
            format!("a finite number from {:?} to {:?}{sign}", domain.range().0, domain.range().1)
        } else if let Some((low, high)) = self.bounds.filter(|bounds| !within(bounds)) {
            format!("within its bounds, {low:?} to {high:?}")
        } else if let Some(prior) = self.prior.filter(|prior| !prior.is_valid()) {
            format!("given a prior whose numbers are finite and, but for a mean, positive; it has {:?}", prior.0)
        } else {
            return Ok(());
        };
        Err(Error::InvalidParameter { name: name(), value: self.value, expected })
    }
}

impl From<f64> for Parameter {
    fn from(value: f64) -> Self {
        Self::new(value)
    }
}

impl From<&f64> for Parameter {
    fn from(value: &f64) -> Self {
        Self::new(*value)
    }
}

/// The values that a kind of parameter can take.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Domain {
    Variance,
    Positive,
    NonZero,
    Real,
}

impl Domain {
    fn contains(self, value: f64) -> bool {
        (self.range().0..=self.range().1).contains(&if self == Self::NonZero { value.abs() } else { value })
    }

    /// The lowest and the highest value.
    pub(crate) fn extremes(self) -> (f64, f64) {
        if self == Self::NonZero { (-self.range().1, self.range().1) } else { self.range() }
    }

    /// For `NonZero`, that of the magnitude.
    pub(crate) fn range(self) -> (f64, f64) {
        match self {
            Self::Variance => (0.0, LARGEST_VARIANCE),
            Self::Positive | Self::NonZero => (1e-120, 1e20 * LARGEST),
            Self::Real => (-LARGEST_VARIANCE, LARGEST_VARIANCE),
        }
    }
}

/// A density over the value of a [`Parameter`], in the parameter's units.
///
/// ```
/// use gaussian_process::{GaussianProcess, Parameter, Prior, kernel::Rbf};
///
/// let length_scale = Parameter::new(2.0).with_prior(Prior::gamma(1.0, 0.5));
/// let gp = GaussianProcess::new(Rbf::new(length_scale))?;
/// approx::assert_relative_eq!(gp.log_prior(), 0.5f64.ln() - 1.0);
/// # Ok::<(), gaussian_process::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Prior(pub(crate) Density);

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Density {
    Normal { mean: f64, std_dev: f64 },
    LogNormal { median: f64, std_dev: f64 },
    Gamma { shape: f64, rate: f64 },
}

impl Prior {
    /// A normal density.
    pub const fn normal(mean: f64, std_dev: f64) -> Self {
        Self(Density::Normal { mean, std_dev })
    }

    /// The density of a value whose natural logarithm is normal around that of `median`.
    pub const fn log_normal(median: f64, std_dev_of_log: f64) -> Self {
        Self(Density::LogNormal { median, std_dev: std_dev_of_log })
    }

    /// A gamma density, with mean `shape / rate`.
    pub const fn gamma(shape: f64, rate: f64) -> Self {
        Self(Density::Gamma { shape, rate })
    }

    /// The log density at `value`; −∞ where the density is 0.
    pub fn log_density(&self, value: f64) -> f64 {
        self.log_density_and_slope(value).0
    }

    pub(crate) fn log_density_and_slope(&self, value: f64) -> (f64, f64) {
        match self.0 {
            Density::Normal { mean, std_dev } => {
                let z = (value - mean) / std_dev;
                (-0.5 * (z * z + TAU.ln()) - std_dev.ln(), -z / std_dev)
            }
            _ if value <= 0.0 => (f64::NEG_INFINITY, 0.0),
            Density::LogNormal { median, std_dev } => {
                let (of_log, slope) = Self::normal(median.ln(), std_dev).log_density_and_slope(value.ln());
                (of_log - value.ln(), (slope - 1.0) / value)
            }
            Density::Gamma { shape, rate } => (
                shape * rate.ln() - libm::lgamma(shape) + (shape - 1.0) * value.ln() - rate * value,
                (shape - 1.0) / value - rate,
            ),
        }
    }

    fn is_valid(&self) -> bool {
        let is_positive = |value: f64| value > 0.0 && value <= LARGEST_VARIANCE;
        match self.0 {
            Density::Normal { mean, std_dev } => mean.is_finite() && is_positive(std_dev),
            Density::LogNormal { median: a, std_dev: b } | Density::Gamma { shape: a, rate: b } => {
                is_positive(a) && is_positive(b)
            }
        }
    }
}

/// A [`Parameter`] of a model, with its name there.
///
/// ```
/// use gaussian_process::{GaussianProcess, Kernel, kernel::Rbf};
///
/// let parameters = GaussianProcess::new(Rbf::new(50.0).named("trend"))?.parameters();
/// assert_eq!((parameters[1].name(), parameters[1].value()), ("trend.length_scale", 50.0));
/// # Ok::<(), gaussian_process::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq)]
pub struct NamedParameter {
    pub(crate) name: String,
    pub(crate) parameter: Parameter,
}

impl NamedParameter {
    /// A path that is unique in the model, such as `rbf_2.length_scale[1]`.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The current value.
    pub fn value(&self) -> f64 {
        self.parameter.value
    }

    /// The parameter, with its bounds and prior.
    pub fn parameter(&self) -> &Parameter {
        &self.parameter
    }
}
