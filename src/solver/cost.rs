//! What a solve takes, estimated before any work, for the limits on loading a model.

use super::choice::{Method, Solver};
use super::hybrid::{self, MOST_NEIGHBOURS, Sizes};
use super::{dense, state_space};
use crate::error::Result;
use crate::kernel::Covariance;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Cost {
    /// Beside the data, on one thread.
    pub(crate) bytes: f64,
    /// For each further thread.
    pub(crate) bytes_per_thread: f64,
    pub(crate) operations: f64,
}

impl Solver {
    /// An estimate for planning and solving this many rows.
    pub(crate) fn cost(&self, kernel: &Covariance, rows: usize) -> Result<Cost> {
        let cost = self.decide(kernel, rows).cost(kernel, rows)?;
        match self.0 {
            // Without memory for a dense factor, `plan` turns to neighbours after all.
            Method::Hybrid(sizes) if sizes.neighbours + 1 < rows => {
                Ok(Cost { operations: self.0.cost(kernel, rows)?.operations, ..cost })
            }
            _ => Ok(cost),
        }
    }
}

impl Method {
    /// An estimate for this very method, even where a [`Solver`] would turn to another.
    pub(crate) fn cost(&self, kernel: &Covariance, rows: usize) -> Result<Cost> {
        let (n, entry) = (rows as f64, kernel.flops_per_entry as f64);
        let factor = |size: f64| size * size * (size / 3.0 + entry / 2.0);
        let sparse = |count: usize| {
            let m = count as f64;
            (40.0 * m * m, dense::Cholesky::room_for_thread(count), n * m * (2.0 * m + entry) + 3.0 * factor(m))
        };
        let (bytes, per_thread, operations) = match self {
            Self::Automatic | Self::Scalable | Self::Dense => (8.0 * n * n, 0, factor(n)),
            Self::StateSpace => {
                let (bytes, operations) = state_space::cost_of_a_row(kernel)?;
                (n * bytes, 100 * state_space::dimension(kernel)?.pow(2), n * operations)
            }
            Self::Sparse(count) => sparse(*count),
            Self::SparseAt(inducing) => sparse(inducing.points.len()),
            Self::Hybrid(Sizes { inducing, neighbours }) => {
                let (count, rank) = (rows.min(*neighbours).min(MOST_NEIGHBOURS), rows.min(*inducing));
                let (k, m, local) = (count as f64, rank as f64, hybrid::Local::len(count));
                let (bytes, _, operations) = sparse(rank);
                let (local_work, probes) = (n * (factor(k) + k * k * m), 100.0 * kernel.width as f64 * entry);
                (
                    bytes + n * (12.0 * k + 8.0 * m) + 8.0 * local as f64,
                    local + 4096 * rank,
                    operations + local_work + probes,
                )
            }
        };
        Ok(Cost { bytes, bytes_per_thread: 8.0 * per_thread as f64, operations })
    }
}
