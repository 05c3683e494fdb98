//! What a kernel's parameter measures, from which a fit takes its starts, bounds and default prior.

use crate::parameter::{Domain, Parameter};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Quantity {
    /// It multiplies the part, or adds to it. A part's first variance is the one that multiplies its profile.
    Variance,
    /// A distance in the units of the inputs.
    Length,
    /// A period in every column. With harmonics, the strongest frequency may be a multiple of its own.
    Period {
        has_harmonics: bool,
    },
    /// The period of a plane wave along a column, whose sign tells the wave's direction.
    Wavelength,
    Unitless(Range),
    /// The variance of the noise on some of the rows. A start is a share of the range's `rough`.
    Noise(Range),
    /// In the squared units of the inputs.
    SquaredLength,
    /// A coordinate.
    Position,
    /// The direction of an axis, in radians.
    Angle,
    /// An output's variance, relative to another's.
    Share,
    Correlation,
    /// An exponent, of either sign.
    Power,
    /// A parameter of a user's kernel.
    Unknown,
}

impl Quantity {
    pub(crate) fn domain(self) -> Domain {
        match self {
            Self::Variance | Self::Noise(_) => Domain::Variance,
            Self::Length | Self::Period { .. } | Self::Unitless(_) | Self::SquaredLength | Self::Share => {
                Domain::Positive
            }
            Self::Wavelength => Domain::NonZero,
            Self::Position | Self::Angle | Self::Correlation | Self::Power | Self::Unknown => Domain::Real,
        }
    }
}

/// The values of a parameter without a unit, which the data's scales can't suggest.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Range {
    /// The start that goes with the longest length scales.
    pub(crate) smooth: f64,
    /// The start that goes with the shortest.
    pub(crate) rough: f64,
    pub(crate) bounds: (f64, f64),
    /// Of a weak log-normal prior.
    pub(crate) median: f64,
    pub(crate) log_std_dev: f64,
}

/// One parameter of a part.
#[derive(Clone, Debug)]
pub(crate) struct Entry {
    /// The full path, such as `season.periodic.length_scale[1]`.
    pub(crate) name: String,
    pub(crate) quantity: Quantity,
    pub(crate) parameter: Parameter,
    /// The index among the part's columns, if it belongs to one of them.
    pub(crate) axis: Option<usize>,
    /// Whether the user never set it.
    pub(crate) is_default: bool,
}
