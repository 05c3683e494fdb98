//! What a model assumes before it sees data, and the one layout of its parameters.

use std::sync::Arc;

use ndarray::ArrayView2;

use super::{Mean, Uncertainty};
use crate::error::{Error, Result};
use crate::kernel::{Entry, Part, Quantity, Tree};
use crate::parameter::{Domain, NamedParameter, Parameter};
use crate::solver::Solver;

#[derive(Clone, Debug)]
pub(crate) struct Assumptions {
    pub(crate) kernel: Tree<Part>,
    pub(crate) noise: Parameter,
    /// The share of the noise that is each row's own. The rest is common to the rows at one point. A fit adds it if
    /// points repeat, and copies of a row then count once.
    pub(crate) own_share: Option<Parameter>,
    pub(crate) mean: Mean,
    pub(crate) solver: Solver,
    /// Nothing if the parameters are taken as known.
    pub(crate) uncertainty: Option<Arc<Uncertainty>>,
}

/// What a parameter is for.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Role {
    Kernel(Quantity),
    Noise,
    OwnShare,
    Coefficient,
}

impl Role {
    pub(crate) fn domain(self) -> Domain {
        match self {
            Self::Kernel(quantity) => quantity.domain(),
            Self::Noise => Domain::Variance,
            Self::OwnShare => Domain::Positive,
            Self::Coefficient => Domain::Real,
        }
    }
}

/// One parameter of a model, fixed or free.
#[derive(Clone, Debug)]
pub(crate) struct Slot {
    pub(crate) name: String,
    pub(crate) role: Role,
    pub(crate) parameter: Parameter,
    /// The index of its kernel among the leaves, and of its column among that kernel's if it belongs to one.
    pub(crate) leaf: Option<usize>,
    pub(crate) axis: Option<usize>,
}

impl Slot {
    pub(super) fn named(self) -> NamedParameter {
        NamedParameter { name: self.name, parameter: self.parameter }
    }
}

/// The order of every list with an item for each parameter.
pub(crate) fn in_order<T>(
    of_kernel: impl IntoIterator<Item = T>,
    noise: T,
    own_share: Option<T>,
    of_mean: impl IntoIterator<Item = T>,
) -> Vec<T> {
    of_kernel.into_iter().chain([noise]).chain(own_share).chain(of_mean).collect()
}

impl Assumptions {
    pub(crate) fn validate(&self) -> Result<()> {
        self.kernel.leaves().into_iter().try_for_each(Part::validate)?;
        for Slot { name, role, parameter, .. } in self.slots().into_iter().filter(|slot| slot.leaf.is_none()) {
            if role == Role::OwnShare && parameter.value > 1.0 {
                return Err(Error::InvalidParameter { name, value: parameter.value, expected: "at most 1".into() });
            }
            parameter.validate(role.domain(), || name)?;
        }
        self.solver.validate()
    }

    /// These assumptions for points like `x`, of which there is at least one: automatic scales and the mean's
    /// coefficients get their number.
    pub(crate) fn for_points(&self, x: ArrayView2<f64>) -> Result<Self> {
        let mut adopted = self.clone();
        adopted.kernel.leaves_mut().into_iter().try_for_each(|part| part.adopt_width(x.ncols()))?;
        adopted.mean.adopt(x)?;
        Ok(adopted)
    }

    pub(crate) fn slots(&self) -> Vec<Slot> {
        let of_kernel = self.kernel.leaves().into_iter().enumerate().flat_map(|(leaf, part)| {
            part.entries().into_iter().map(move |Entry { name, quantity, parameter, axis, .. }| Slot {
                name,
                role: Role::Kernel(quantity),
                parameter,
                leaf: Some(leaf),
                axis,
            })
        });
        let slot = |name: &str, role, parameter| Slot { name: name.into(), role, parameter, leaf: None, axis: None };
        let of_mean = self.mean.coefficients.iter().enumerate();
        in_order(
            of_kernel,
            slot("noise_variance", Role::Noise, self.noise),
            self.own_share.map(|share| slot("independent_noise_share", Role::OwnShare, share)),
            of_mean.map(|(index, parameter)| slot(&self.mean.name_of(index), Role::Coefficient, *parameter)),
        )
    }

    pub(crate) fn parameters_mut(&mut self) -> Vec<&mut Parameter> {
        let of_kernel = self.kernel.leaves_mut().into_iter().flat_map(Part::parameters_mut);
        in_order(of_kernel, &mut self.noise, self.own_share.as_mut(), &mut self.mean.coefficients)
    }

    /// These assumptions with other values for the leading parameters.
    pub(crate) fn with_values(&self, values: &[f64]) -> Self {
        let mut changed = self.clone();
        changed.parameters_mut().into_iter().zip(values).for_each(|(parameter, value)| parameter.value = *value);
        changed
    }
}
