//! A model as a function of its parameters, for samplers and other optimisers.

use ndarray::{Array1, Array2, s};

use super::{Assumptions, Counted, GaussianProcess, Observations, Reducer, Slot, Trend};
use crate::core::vectors::dot;
use crate::error::{Result, ensure_count};
use crate::parameter::NamedParameter;

impl GaussianProcess {
    /// The free parameters: the kernel's, the noise variance, the likelihood's, then the mean's.
    pub fn parameters(&self) -> Vec<NamedParameter> {
        self.assumptions.slots().into_iter().filter(|slot| !slot.parameter.is_fixed).map(Slot::named).collect()
    }

    /// The value of the parameter with this name, free or fixed. Printing the process lists the names; a length scale
    /// for each column has an index, as in `matern52.length_scale[0]`.
    pub fn parameter(&self, name: &str) -> Option<f64> {
        self.assumptions
            .slots()
            .into_iter()
            .find(|slot| slot.name == name && self.assumptions.shows(slot))
            .map(|slot| slot.parameter.value)
    }

    /// The process on the same observations, with new values in the order of [`parameters`](Self::parameters).
    /// It takes them as known. Inducing points and neighbours stay as they are, so that the evidence is smooth in them.
    ///
    /// ```
    /// use gaussian_process::{Error, GaussianProcess, kernel::Rbf};
    ///
    /// let gp = GaussianProcess::new(Rbf::new(1.0))?.condition(&[0.0], &[1.0])?;
    /// assert_eq!(gp.with_parameters(&[1.0, 1.0, 3.0, 0.0])?.predict_mean(&[0.0])?[0], 0.25);
    /// assert!(matches!(gp.with_parameters(&[1.0, -1.0, 3.0, 0.0]), Err(Error::InvalidParameter { .. })));
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    /// [`InvalidParameter`](crate::Error::InvalidParameter) for a value outside its range or bounds, and the errors
    /// of [`condition`](Self::condition).
    pub fn with_parameters(&self, values: &(impl crate::AsValues + ?Sized)) -> Result<Self> {
        let (mut assumptions, values) =
            (Assumptions { uncertainty: None, ..(*self.assumptions).clone() }, values.as_values());
        let free: Vec<_> = assumptions.parameters_mut().into_iter().filter(|parameter| !parameter.is_fixed).collect();
        ensure_count("the length of values", values.len(), free.len(), "one for each of `parameters()`")?;
        free.into_iter().zip(values).for_each(|(parameter, value)| parameter.value = *value);
        assumptions.validate()?;
        Self::solve_from(assumptions, self.observations.clone(), &self.start())
    }

    /// The sum of the log densities of the free parameters' priors.
    pub fn log_prior(&self) -> f64 {
        let densities =
            self.parameters().into_iter().filter_map(|named| Some(named.parameter.prior?.log_density(named.value())));
        densities.fold(0.0, |sum, density| sum + density)
    }

    /// The derivatives of [`log_marginal_likelihood`](Self::log_marginal_likelihood) by the values of
    /// [`parameters`](Self::parameters), in that order.
    ///
    /// # Errors
    /// If the solver needs too much memory, or a user's kernel is not finite near its parameters.
    pub fn log_marginal_likelihood_gradient(&self) -> Result<Array1<f64>> {
        let Some((posterior, counted)) = self.with_known_mean().counted() else {
            return Ok(Array1::zeros(self.parameters().len()));
        };
        let (solved, columns) = (&posterior.central.solved, 1 + posterior.trend.directions.len());
        let of_residuals = (columns > 1).then(|| solved.combined(Array2::eye(columns).slice(s![.., ..1])));
        let (solved, free) = (of_residuals.as_ref().unwrap_or(solved), Trend::of_free_coefficients(self.mean()));
        let mut all = solved.gradient()?;
        if let Some((sites, rows)) = posterior.sites.as_ref().zip(self.observations()) {
            let given = Counted::new(rows, self.assumptions.own_share);
            all.extend(
                Reducer::new(&self.assumptions, &given).map_or(Ok(Vec::new()), |rows| rows.gradient(sites, solved))?,
            );
        }
        let (basis, weights) = (
            self.mean().at_rows(&Observations { x: counted.points().clone(), ..counted.rows }, &free.directions)?,
            solved.solution.weights(0),
        );
        let mut by_mean = free.change(self.mean().coefficients.len(), basis.iter().map(|column| dot(column, &weights)));
        solved.kernel.ensure_finite("the gradient", &by_mean)?;
        solved.ranks.sum(&mut by_mean);
        all.extend(by_mean);
        let mut assumptions = (*self.assumptions).clone();
        let all = all.into_iter().zip(assumptions.parameters_mut());
        Ok(all.filter_map(|(slope, parameter)| (!parameter.is_fixed).then_some(slope)).collect())
    }
}
