//! What each parameter means.

use crate::kernel::covariance::Leaf;
use crate::kernel::{Covariance, Entry, Quantity};
use crate::model::Assumptions;
use crate::parameter::Parameter;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Kind {
    Variance,
    Noise,
    Length,
    Period,
    /// The unitless length scale of `Periodic`.
    Detail,
    Quality,
    Alpha,
    /// In the squared units of the inputs.
    Bias,
    Position,
    /// A parameter of a user's kernel.
    Unknown,
    /// Of the mean.
    Coefficient,
}

impl Kind {
    pub(super) fn of(quantity: Quantity) -> Self {
        match quantity {
            Quantity::Variance => Self::Variance,
            Quantity::Period { .. } | Quantity::Wavelength => Self::Period,
            Quantity::Length => Self::Length,
            Quantity::Unitless(range) if range.smooth == range.rough => Self::Alpha,
            Quantity::Unitless(range) if range.median > 1.0 => Self::Quality,
            Quantity::Unitless(_) => Self::Detail,
            Quantity::SquaredLength => Self::Bias,
            Quantity::Position => Self::Position,
            Quantity::Unknown => Self::Unknown,
        }
    }
}

/// One parameter. Slots, and vectors of values, are in the order of [`Assumptions::parameters_mut`].
#[derive(Clone, Debug)]
pub(super) struct Slot {
    pub(super) kind: Kind,
    pub(super) parameter: Parameter,
    /// The index of its kernel among the leaves, and the columns of that kernel or the one that it scales.
    pub(super) leaf: usize,
    pub(super) columns: Vec<usize>,
}

impl Slot {
    pub(super) fn is_free(&self, kind: Kind) -> bool {
        self.kind == kind && !self.parameter.is_fixed
    }
}

pub(super) fn slots(assumptions: &Assumptions, kernel: &Covariance) -> Vec<Slot> {
    let mut slots = Vec::new();
    for (leaf, Leaf { part, axes, .. }) in kernel.tree.leaves().into_iter().enumerate() {
        for Entry { quantity, parameter, axis, .. } in part.entries() {
            let kind = Kind::of(quantity);
            let axes = if let Some(index) = axis { &axes[index..=index] } else { axes };
            slots.push(Slot { kind, parameter, leaf, columns: axes.iter().map(|axis| axis.column).collect() });
        }
    }
    slots.push(Slot { kind: Kind::Noise, parameter: assumptions.noise, leaf: usize::MAX, columns: Vec::new() });
    slots.extend(assumptions.mean.parameters().iter().enumerate().map(|(index, &parameter)| {
        let column = index.checked_sub(1);
        Slot { kind: Kind::Coefficient, parameter, leaf: usize::MAX, columns: column.into_iter().collect() }
    }));
    slots
}
