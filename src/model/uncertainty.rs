//! What a fit leaves unknown about the parameters.

use super::prediction::{Mixture, Moments};
use super::{GaussianProcess, Prediction, Role, Slot};
use crate::error::{Error, Result};
use crate::parameter::Domain;

/// With this many points for each parameter, their spread adds little to a band, and a fit draws none.
pub(crate) const POINTS_A_PARAMETER: usize = 30;
/// The level of [`Uncertainty::intervals`].
pub(crate) const LEVEL: f64 = 0.95;

/// Its lists cover the parameters before the mean's, whose own distribution follows from the rows.
#[derive(Clone, Debug)]
pub(crate) struct Uncertainty {
    /// Values from the posterior.
    pub(crate) draws: Vec<Vec<f64>>,
    /// Whether nothing constrains a common factor on all the variances.
    pub(crate) has_free_scale: bool,
    pub(crate) intervals: Vec<(f64, f64)>,
}

impl Uncertainty {
    /// The draws that a model on this many points mixes. Each costs a factorisation, so one that is conditioned on far
    /// more points than a fit would draw for does without.
    pub(crate) fn draws_for(&self, points: usize) -> &[Vec<f64>] {
        if points <= 4 * POINTS_A_PARAMETER * self.intervals.len() { &self.draws } else { &[] }
    }
}

#[cfg(feature = "serde")]
impl super::Assumptions {
    /// For one that was loaded.
    pub(crate) fn validate_uncertainty(&self) -> Result<()> {
        let Some(Uncertainty { draws, intervals, .. }) = self.uncertainty.as_deref() else { return Ok(()) };
        let count = self.slots().len() - self.mean.coefficients.len();
        for length in draws.iter().map(Vec::len).chain([intervals.len()]) {
            crate::error::ensure_count("the length of a list in uncertainty", length, count, "one for each parameter")?;
        }
        Error::ensure_in_range("an interval", intervals.iter().flat_map(|(lower, upper)| [lower, upper]))?;
        draws.iter().try_for_each(|values| self.with_values(values).validate())
    }
}

impl GaussianProcess {
    /// The central interval that holds the parameter with this name with this probability, after a fit. Both ends are
    /// the value itself if it is fixed or taken as known.
    ///
    /// ```
    /// use gaussian_process::{GaussianProcess, kernel::Cosine, ndarray::Array1};
    ///
    /// let days = Array1::range(0.0f64, 100.0, 1.0);
    /// let readings = (&days * std::f64::consts::TAU / 7.0).sin() + 0.3 * days.pow2().sin();
    /// let gp = GaussianProcess::new(Cosine::new(1.0))?.fit(&days, &readings)?;
    /// let (lower, upper) = gp.parameter_interval("cosine.period", 0.95)?;
    /// assert!(6.95 < lower && lower < 7.0 && 7.0 < upper && upper < 7.05);
    /// # Ok::<(), gaussian_process::Error>(())
    /// ```
    ///
    /// # Errors
    /// If no parameter has this name, or `level` is not strictly between 0 and 1.
    pub fn parameter_interval(&self, name: &str, level: f64) -> Result<(f64, f64)> {
        let (slots, intervals) = (self.assumptions.slots(), self.intervals(level)?);
        slots
            .iter()
            .position(|slot| slot.name == name && self.assumptions.shows(slot))
            .map(|index| intervals[index])
            .ok_or_else(|| {
                let names: Vec<&str> =
                    slots.iter().filter(|slot| self.assumptions.shows(slot)).map(|slot| &*slot.name).collect();
                Error::unsupported(format!("give an interval for {name:?}"), format!("the parameters are {names:?}"))
            })
    }

    /// For every parameter.
    pub(super) fn intervals(&self, level: f64) -> Result<Vec<(f64, f64)>> {
        let standard = Prediction::new(vec![0.0].into(), vec![1.0].into())?;
        let stretch = standard.interval(level)?.1[0] / standard.interval(LEVEL)?.1[0];
        let slots = self.assumptions.slots();
        let (Some(uncertainty), Some(posterior)) = (&self.assumptions.uncertainty, &self.posterior) else {
            return Ok(slots.iter().map(|slot| (slot.parameter.value, slot.parameter.value)).collect());
        };
        let stretched = |(Slot { role, parameter, .. }, &(lower, upper)): (&Slot, _)| {
            let ((least, most), value) = (role.domain().range(), parameter.value);
            let stretch = |end: f64| match role.domain() {
                Domain::Real => value + stretch * (end - value),
                _ if end / value <= 0.0 || value == 0.0 => end,
                _ => value.signum() * (value.abs() * (end / value).powf(stretch)).clamp(least, most),
            };
            (stretch(lower), if *role == Role::OwnShare { stretch(upper).min(1.0) } else { stretch(upper) })
        };
        let (trend, count) = (&posterior.trend, self.mean().coefficients.len());
        let moments = posterior.members().iter().map(|member| {
            let mean = trend.coefficients(self.mean(), member.mixing.column(0).to_vec());
            let changes = member.mixing.columns().into_iter().skip(1).map(|a| trend.change(count, a.to_vec()));
            Moments::new(mean, vec![0.0; count], changes, 0.0, posterior.inflation(member))
        });
        let of_mean = Mixture::new(posterior.freedom()).with(moments.collect()).finish().interval(level)?;
        let ends = slots.iter().zip(&uncertainty.intervals).map(stretched).chain(of_mean.0.into_iter().zip(of_mean.1));
        let within =
            |(slot, (lower, upper)): (&Slot, _)| (slot.parameter.clamped(lower), slot.parameter.clamped(upper));
        Ok(slots.iter().zip(ends).map(within).collect())
    }
}
