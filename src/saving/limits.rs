//! What a file may cost to load. A short one can describe a solve that takes hours.

use super::LOAD;
use super::format_2::{Columns, Solver};
use crate::error::{Error, Result};
use crate::input::Points;
use crate::kernel::Covariance;
use crate::model::Assumptions;
use crate::solver::Method;
use crate::solver::hybrid::Sizes;

/// The most that loading a model may cost, by an estimate made before any work. It needs the feature `serde`.
///
/// Plain deserialisation has the default limits. For others, use these as a seed:
///
/// ```
/// use gaussian_process::{GaussianProcess, LoadLimits, kernel::Rbf};
/// use serde::de::DeserializeSeed;
///
/// let json = serde_json::to_string(&GaussianProcess::new(Rbf::new(1.0))?.condition(&[0.0; 200], &[1.0; 200])?)?;
/// let load = |limits: LoadLimits| limits.deserialize(&mut serde_json::Deserializer::from_str(&json));
/// assert_eq!(load(LoadLimits::NONE)?.observation_count(), 200);
/// assert!(load(LoadLimits { bytes: 100_000, ..LoadLimits::default() }).is_err());
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct LoadLimits {
    /// The solver's memory, beside the data. The default is 2 GiB: a dense solve of 16,384 observations.
    pub bytes: u64,
    /// Arithmetic operations. The default is 4 × 10¹².
    pub operations: u64,
}

impl Default for LoadLimits {
    fn default() -> Self {
        Self { bytes: 2 << 30, operations: 4_000_000_000_000 }
    }
}

impl LoadLimits {
    /// For a file that you trust. Only the limits of [`condition`](crate::GaussianProcess::condition) apply.
    pub const NONE: Self = Self { bytes: u64::MAX, operations: u64::MAX };

    /// Gives the most threads whose working space fits too. `x` has a column more than `width` if there are slopes.
    pub(super) fn admit(self, assumptions: &Assumptions, solver: &Solver, x: &Points, width: usize) -> Result<usize> {
        // A fitted model solves once for each draw of its parameters, and with a column for each coefficient.
        let uncertainty = assumptions.uncertainty.as_ref();
        // A likelihood may solve a second process, and reads the diagonal of each inverse.
        let solves = 1.0
            + 3.0 * f64::from(assumptions.likelihood.is_some())
            + uncertainty.map_or(0, |known| known.draws_for(x.len()).len()) as f64;
        let columns = uncertainty.map_or(0, |_| assumptions.mean.most_coefficients(x.width())) as f64;
        let of_trend = columns * (x.len() as f64 + columns);
        // Each part may hold a length scale for each column, in a few copies.
        self.ensure(512.0 * solves * assumptions.kernel.leaves().len() as f64 * x.width() as f64, 0.0)?;
        let kernel = Covariance::new(&assumptions.kernel, width)?;
        let kernel = if x.width() > width { kernel.with_slopes_along(|_| false)? } else { kernel };
        // A choice that was saved stands, whatever the solver would decide on these rows.
        let count = |points: &Columns| points.first().map_or(0, Vec::len);
        let cost = match solver {
            Solver::Sparse { chosen: Some(points), .. } => Method::Sparse(count(points)).cost(&kernel, x.len()),
            _ if let Some(layout) = solver.layout() => Method::Hybrid(Sizes {
                inducing: layout.chosen.as_ref().map_or(0, count),
                neighbours: layout.neighbours,
            })
            .cost(&kernel, x.len()),
            _ => assumptions.solver.cost(&kernel, x.len()),
        }?;
        let constraints =
            assumptions.mean.coefficients.iter().filter(|coefficient| !coefficient.is_unconstrained()).count() as f64;
        let bytes = solves * (cost.bytes + 40.0 * of_trend);
        self.ensure(bytes, solves * (cost.operations + 8.0 * columns * of_trend * (1.0 + constraints.powi(2))))?;
        Ok((1.0 + (self.bytes as f64 - bytes) / cost.bytes_per_thread.max(1.0)) as usize)
    }

    fn ensure(self, bytes: f64, operations: f64) -> Result<()> {
        let costs = [(bytes, self.bytes, "bytes"), (operations, self.operations, "operations")];
        let past = costs.into_iter().filter(|(cost, limit, _)| *cost > *limit as f64);
        let past = past.map(|(cost, limit, unit)| format!("{cost:.2e} {unit}, past the limit of {:.2e}", limit as f64));
        past.reduce(|first, second| format!("{first}, and {second}")).map_or(Ok(()), |needs| {
            let reason = format!("it needs about {needs}; if you trust the file, raise its `LoadLimits`");
            Err(Error::unsupported(LOAD, reason))
        })
    }
}
