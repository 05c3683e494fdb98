//! What a file may cost to load. A short one can describe a solve that takes hours.

use super::format::Solver;
use crate::error::{Error, Result};
use crate::input::Points;
use crate::kernel::Covariance;
use crate::model::Assumptions;
use crate::solver::state_space;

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

    pub(super) fn admit(self, assumptions: &Assumptions, solver: &Solver, x: &Points) -> Result<()> {
        // Each part may hold a length scale for each column, in a few copies.
        self.ensure(512.0 * assumptions.kernel.leaves().len() as f64 * x.width() as f64, 0.0)?;
        let kernel = Covariance::new(&assumptions.kernel, x.width())?;
        let (n, entry) = (x.len() as f64, kernel.flops_per_entry as f64);
        let factor = |size: f64| size * size * (size / 3.0 + entry / 2.0);
        let dense = || self.ensure(8.0 * n * n, factor(n));
        let sparse = |m: f64| self.ensure(40.0 * m * m, n * m * (2.0 * m + entry) + 3.0 * factor(m));
        let series = |states: f64| self.ensure(n * states * states, n * (10.0 * states.powi(3) + entry));
        match solver {
            Solver::Automatic if !state_space::is_preferred(&kernel, x.len()) => dense(),
            Solver::Automatic | Solver::StateSpace => series(state_space::dimension(&kernel)? as f64),
            Solver::Sparse { chosen: Some(points), .. } | Solver::SparseAt(points) => {
                sparse(points.first().map_or(0, Vec::len) as f64)
            }
            Solver::Sparse { count, .. } if *count < x.len() => sparse(*count as f64),
            Solver::Vecchia { neighbours, .. } => {
                let (m, probes) = (n.min(*neighbours as f64), 100.0 * x.width() as f64 * entry);
                self.ensure(12.0 * n * m, n * factor(m) + probes)
            }
            Solver::Dense | Solver::Sparse { .. } => dense(),
        }
    }

    fn ensure(self, bytes: f64, operations: f64) -> Result<()> {
        let costs = [(bytes, self.bytes, "bytes"), (operations, self.operations, "operations")];
        costs.into_iter().find(|(cost, limit, _)| *cost > *limit as f64).map_or(Ok(()), |(cost, limit, unit)| {
            let reason = format!("it needs about {cost:.2e} {unit}, past the limit of {:.2e}", limit as f64);
            Err(Error::unsupported("load the model", reason + "; if you trust the file, raise its `LoadLimits`"))
        })
    }
}
