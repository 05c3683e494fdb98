//! What a model assumes before it sees data, and the one layout of its parameters.

use std::collections::BTreeSet;
use std::sync::Arc;

use ndarray::ArrayView2;

use super::{Mean, Observations, Uncertainty};
use crate::error::{Error, Result};
use crate::kernel::{Entry, Part, Quantity, Range, Tree};
use crate::likelihood::{Law, Size};
use crate::parameter::{Domain, NamedParameter, Parameter};
use crate::solver::Solver;

#[derive(Clone, Debug)]
pub(crate) struct Assumptions {
    pub(crate) kernel: Tree<Part>,
    pub(crate) noise: Parameter,
    /// The share of the noise that is each row's own. The rest is common to the rows at one point. A fit adds it if
    /// points repeat, and copies of a row then count once.
    pub(crate) own_share: Option<Parameter>,
    /// Those of the outputs, or else of the slopes along each column that has any.
    pub(crate) own_noises: Vec<OwnNoise>,
    /// What a new one of those starts as.
    pub(crate) first_own_noise: Parameter,
    /// Nothing for plain, normal noise.
    pub(crate) likelihood: Option<Box<dyn Law>>,
    pub(crate) mean: Mean,
    pub(crate) solver: Solver,
    /// Nothing if the parameters are taken as known.
    pub(crate) uncertainty: Option<Arc<Uncertainty>>,
}

/// The noise of some of the rows, which have it in the place of the shared one.
#[derive(Clone, Copy, Debug)]
pub(crate) struct OwnNoise {
    /// The index of an output, or the column of a slope.
    pub(crate) key: usize,
    pub(crate) variance: Parameter,
    /// The variance of those rows' targets, once a fit has looked.
    pub(crate) typical: f64,
}

/// What a parameter is for.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Role {
    /// Of a kernel, or without a leaf, of the likelihood or of some rows' own noise.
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

/// The order of every list with an item for each parameter. The `rest` are the own noises, the likelihood's and the mean's.
pub(crate) fn in_order<T>(
    of_kernel: impl IntoIterator<Item = T>,
    noise: T,
    own_share: Option<T>,
    rest: impl IntoIterator<Item = T>,
) -> Vec<T> {
    of_kernel.into_iter().chain([noise]).chain(own_share).chain(rest).collect()
}

impl Assumptions {
    pub(crate) fn validate(&self) -> Result<()> {
        self.kernel.leaves().into_iter().try_for_each(Part::validate)?;
        for Slot { name, role, parameter, .. } in self.slots_after([]) {
            if role == Role::OwnShare && parameter.value > 1.0 {
                return Err(Error::InvalidParameter { name, value: parameter.value, expected: "at most 1".into() });
            }
            parameter.validate(role.domain(), || name)?;
        }
        self.solver.validate()
    }

    /// Succeeds if ranks can share the rows.
    #[cfg(any(feature = "mpi", feature = "serde"))]
    pub(crate) fn ensure_collective(&self) -> Result<()> {
        let mut definitions =
            self.kernel.leaves().into_iter().filter_map(Part::built_in).flat_map(|kernel| kernel.family.definitions());
        let reason = if !self.solver.is_collective() {
            "an exact solver needs them all; use `Solver::scalable()`, `hybrid`, `vecchia` or `sparse`"
        } else if self.likelihood.is_some() {
            "a likelihood needs them all; use normal noise, on transformed targets or with known noise variances"
        } else if self.mean.outputs.is_some() || definitions.any(|definition| definition.role.is_of_outputs()) {
            "several outputs need them all; fit each apart, or tell them apart with `categorical`"
        } else {
            return Ok(());
        };
        Err(Error::unsupported("share the rows of this model among ranks", reason))
    }

    /// What rows and new readings may come with.
    pub(crate) fn size(&self) -> Option<Size> {
        self.likelihood.as_ref().map_or(Some(Size::NoiseVariance), |law| law.size())
    }

    /// Whether a user sees this parameter. Where no row has the shared noise, that stays in the layout, fixed at 0.
    pub(crate) fn shows(&self, slot: &Slot) -> bool {
        slot.role != Role::Noise || (self.size() == Some(Size::NoiseVariance) && self.mean.outputs.is_none())
    }

    /// The shared noise variance, and then the own ones.
    pub(super) fn noises(&self) -> Vec<f64> {
        std::iter::once(self.noise.value).chain(self.own_noises.iter().map(|own| own.variance.value)).collect()
    }

    /// The index among those of each point's, where the last column may give its kind.
    pub(crate) fn noise_indices(&self, x: ArrayView2<f64>, has_kinds: bool) -> Result<Vec<usize>> {
        let index =
            |key: Option<usize>| self.own_noises.iter().position(|own| Some(own.key) == key).map_or(0, |own| own + 1);
        Ok(match &self.mean.outputs {
            _ if has_kinds => {
                x.column(x.ncols() - 1).iter().map(|kind| index((*kind as usize).checked_sub(1))).collect()
            }
            Some(outputs) if !self.own_noises.is_empty() => {
                outputs.indices(x)?.into_iter().map(Some).map(index).collect()
            }
            _ => vec![0; x.nrows()],
        })
    }

    /// Gives a key a noise of its own, unless it has one. A fit's draws take that as known.
    fn add_own_noise(&mut self, key: usize) {
        if self.own_noises.iter().all(|own| own.key != key) {
            let (place, variance) = (self.first_of_likelihood(), self.first_own_noise);
            self.own_noises.push(OwnNoise { key, variance, typical: 1.0 });
            for Uncertainty { draws, intervals, .. } in self.uncertainty.iter_mut().map(Arc::make_mut) {
                draws.iter_mut().for_each(|values| values.insert(place, variance.value));
                intervals.insert(place, (variance.value, variance.value));
            }
        }
    }

    /// As [`for_points`](Self::for_points), with a noise for the slopes along each column.
    pub(crate) fn for_rows(&self, rows: &Observations) -> Result<Self> {
        let mut adopted = self.for_points(rows.x())?;
        // Points of another width are for the solver to refuse.
        if let Some(given) = self.solver.given_points().filter(|given| given.ncols() == rows.x.width()) {
            adopted.kernel.leaves().into_iter().try_for_each(|part| part.ensure_inputs("inducing_points", given))?;
        }
        rows.slopes.iter().flat_map(|all| all.iter().flatten()).for_each(|(column, _)| adopted.add_own_noise(*column));
        Ok(adopted)
    }

    /// Those of the Gaussian rows that its likelihood makes.
    pub(super) fn without_likelihood(&self) -> Self {
        let (mut plain, kept) = (Self { likelihood: None, ..self.clone() }, self.first_of_likelihood());
        for Uncertainty { draws, intervals, .. } in plain.uncertainty.iter_mut().map(Arc::make_mut) {
            draws.iter_mut().for_each(|values| values.truncate(kept));
            intervals.truncate(kept);
        }
        plain
    }

    /// The columns that the kernel reads of points with `width` columns; all of them if it reads none.
    pub(crate) fn columns_read(&self, width: usize) -> Vec<usize> {
        let parts = self.kernel.leaves().into_iter().filter(|part| !part.is_constant());
        let read: BTreeSet<usize> = parts.flat_map(|part| part.columns_of(width)).collect();
        if read.is_empty() { (0..width).collect() } else { read.into_iter().collect() }
    }

    /// These assumptions for points like `x`, of which there is at least one: automatic scales and the mean's
    /// coefficients get their number. New outputs are refused once a fit has found the spread of the others.
    pub(crate) fn for_points(&self, x: ArrayView2<f64>) -> Result<Self> {
        let mut adopted = self.clone();
        adopted.kernel.leaves_mut().into_iter().try_for_each(|part| part.adopt(x, self.uncertainty.is_none()))?;
        adopted.mean.adopt(x)?;
        let outputs = adopted.mean.outputs.as_ref().filter(|_| self.size() == Some(Size::NoiseVariance));
        (0..outputs.map_or(0, |outputs| outputs.codes.len())).for_each(|output| adopted.add_own_noise(output));
        adopted.likelihood.iter_mut().for_each(|law| law.adopt(self.columns_read(x.ncols()).len()));
        Ok(adopted)
    }

    /// Checks the latitudes and outputs of points whose width suits the kernel.
    pub(crate) fn ensure_inputs(&self, x: ArrayView2<f64>) -> Result<()> {
        self.kernel.leaves().into_iter().try_for_each(|part| part.ensure_inputs("x", x))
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
        self.slots_after(of_kernel)
    }

    fn slots_after(&self, of_kernel: impl IntoIterator<Item = Slot>) -> Vec<Slot> {
        let slot = |name: &str, role, parameter| Slot { name: name.into(), role, parameter, leaf: None, axis: None };
        let own_noises = self.own_noises.iter().map(|&OwnNoise { key, variance, typical }| {
            let name = match &self.mean.outputs {
                Some(outputs) => format!("noise_variance[{}]", outputs.codes[key]),
                None => format!("slope_noise_variance[{key}]"),
            };
            // Measured outputs have some noise, and computed slopes often none.
            let (median, log_std_dev) = if self.mean.outputs.is_some() { (0.05, 3.0) } else { (1e-4, 6.0) };
            let bounds = (1e-10 * typical, 1e2 * typical);
            (
                name,
                Quantity::Noise(Range {
                    smooth: typical,
                    rough: typical,
                    bounds,
                    median: median * typical,
                    log_std_dev,
                }),
                variance,
            )
        });
        let of_law = own_noises.chain(self.likelihood.iter().flat_map(|law| law.entries()));
        let of_law = of_law.map(|(name, quantity, parameter)| slot(&name, Role::Kernel(quantity), parameter));
        let of_mean = self.mean.coefficients.iter().enumerate();
        in_order(
            of_kernel,
            slot("noise_variance", Role::Noise, self.noise),
            self.own_share.map(|share| slot("independent_noise_share", Role::OwnShare, share)),
            of_law.chain(
                of_mean.map(|(index, parameter)| slot(&self.mean.name_of(index), Role::Coefficient, *parameter)),
            ),
        )
    }

    pub(crate) fn parameters_mut(&mut self) -> Vec<&mut Parameter> {
        let of_kernel = self.kernel.leaves_mut().into_iter().flat_map(Part::parameters_mut);
        let of_law = self.likelihood.iter_mut().flat_map(|law| law.listed()).map(|(.., parameter)| parameter);
        let rest =
            self.own_noises.iter_mut().map(|own| &mut own.variance).chain(of_law).chain(&mut self.mean.coefficients);
        in_order(of_kernel, &mut self.noise, self.own_share.as_mut(), rest)
    }

    /// The place in the layout where the likelihood's parameters begin.
    pub(crate) fn first_of_likelihood(&self) -> usize {
        self.slots().iter().position(|slot| slot.role == Role::Noise).unwrap_or_default()
            + 1
            + self.own_share.iter().len()
            + self.own_noises.len()
    }

    pub(crate) fn with_likelihood_fixed(&self) -> Self {
        let mut held = self.clone();
        held.likelihood.iter_mut().flat_map(|law| law.listed()).for_each(|(.., parameter)| parameter.is_fixed = true);
        held
    }

    /// These assumptions with other values for the leading parameters.
    pub(crate) fn with_values(&self, values: &[f64]) -> Self {
        let mut changed = self.clone();
        changed.parameters_mut().into_iter().zip(values).for_each(|(parameter, value)| parameter.value = *value);
        changed
    }
}
