//! What a model assumes before it sees data.

use std::sync::Arc;

use super::{Mean, Observations};
use crate::core::segments::Segments;
use crate::error::Result;
use crate::kernel::{Covariance, Part, Tree};
use crate::parameter::{Domain, NamedParameter, Parameter};
use crate::solver::{Problem, Solver};

const NOISE: &str = "noise_variance";

#[derive(Clone, Debug)]
pub(crate) struct Assumptions {
    pub(crate) kernel: Tree<Part>,
    pub(crate) noise: Parameter,
    pub(crate) mean: Mean,
    pub(crate) solver: Solver,
}

impl Assumptions {
    pub(crate) fn validate(&self) -> Result<()> {
        self.kernel.leaves().into_iter().try_for_each(Part::validate)?;
        self.noise.validate(Domain::Variance, || NOISE.into())?;
        self.mean.named_parameters().try_for_each(|(name, parameter)| parameter.validate(Domain::Real, || name))?;
        self.solver.validate()
    }

    /// These assumptions for points with `width` columns: automatic scales and slopes get their number.
    pub(crate) fn for_width(&self, width: usize) -> Result<Self> {
        let mut adopted = self.clone();
        adopted.kernel.leaves_mut().into_iter().try_for_each(|part| part.adopt_width(width))?;
        adopted.mean.adopt_width(width)?;
        Ok(adopted)
    }

    /// The problem that `rows` pose to a solver, and their residuals from the mean.
    pub(crate) fn pose(&self, kernel: &Arc<Covariance>, rows: &Observations) -> Result<(Problem, Vec<f64>)> {
        kernel.spot_check(rows.x.view())?;
        let residuals = self.mean.residuals(rows)?;
        let (x, known_noise) = (rows.x.clone(), rows.known_noise.clone());
        Ok((Problem { kernel: kernel.clone(), x, shared_noise: self.noise.value, known_noise }, residuals))
    }

    /// As [`pose`](Self::pose), for any number of rows.
    pub(super) fn pose_all(
        &self,
        kernel: &Arc<Covariance>,
        rows: &Segments<Observations>,
    ) -> Result<(Problem, Vec<f64>)> {
        rows.joined().map_or_else(|| Ok((Problem::empty(kernel.clone()), Vec::new())), |rows| self.pose(kernel, &rows))
    }

    /// Every parameter, fixed or free: the kernel's, the noise variance, then the mean's.
    pub(crate) fn parameters_mut(&mut self) -> Vec<&mut Parameter> {
        let of_kernel = self.kernel.leaves_mut().into_iter().flat_map(Part::parameters_mut);
        of_kernel.chain([&mut self.noise]).chain(self.mean.parameters_mut()).collect()
    }

    /// These assumptions with other values, in the order of [`parameters_mut`](Self::parameters_mut).
    pub(crate) fn with_values(&self, values: &[f64]) -> Self {
        let mut changed = self.clone();
        changed.parameters_mut().into_iter().zip(values).for_each(|(parameter, value)| parameter.value = *value);
        changed
    }

    /// In the order of [`parameters_mut`](Self::parameters_mut).
    pub(crate) fn named_parameters(&self) -> impl Iterator<Item = NamedParameter> {
        let of_kernel =
            self.kernel.leaves().into_iter().flat_map(Part::entries).map(|entry| (entry.name, entry.parameter));
        let all = of_kernel.chain([(NOISE.into(), self.noise)]).chain(self.mean.named_parameters());
        all.map(|(name, parameter)| NamedParameter { name, parameter })
    }
}
