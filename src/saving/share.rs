//! One rank's share of a distributed model.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::{LoadLimits, Snapshot, format_2 as format, load};
use crate::cluster::{Cluster, DistributedProcess};
use crate::error::{Result, ensure_count};
use crate::model::Assumptions;

/// One rank's part of a [`DistributedProcess`]: the parameters, and the rows of its region. It needs the features `mpi`
/// and `serde`, and [the manual](crate::manual::clusters) has an example.
#[derive(Clone, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Share(format::Share<Snapshot>);

impl fmt::Debug for Share {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let format::Share { rank, ranks, .. } = &self.0;
        formatter.debug_struct("Share").field("rank", rank).field("ranks", ranks).finish_non_exhaustive()
    }
}

impl DistributedProcess {
    /// This rank's part, to be saved. It sends no messages, and leaves out any code of your own.
    pub fn share(&self) -> Share {
        let (rank, ranks, evidence) = (self.cluster.rank(), self.cluster.size(), self.log_marginal_likelihood());
        Share(format::Share { rank, ranks, evidence, process: self.process.snapshot() })
    }

    /// As [`Cluster::load`], with the code of this model's own kernels and mean.
    ///
    /// # Errors
    /// As there, and if some code is missing.
    pub fn restore(&self, share: Share, limits: LoadLimits) -> Result<Self> {
        self.cluster.assemble(share, Some(&self.process.assumptions), limits)
    }
}

impl Cluster {
    /// Collective. The model of which each rank gives the share that it saved. The `limits` hold for each rank.
    ///
    /// # Errors
    /// If a share is another rank's or another model's, is damaged or past the limits, or needs code of your own.
    pub fn load(&self, share: Share, limits: LoadLimits) -> Result<DistributedProcess> {
        self.assemble(share, None, limits)
    }

    fn assemble(
        &self,
        Share(share): Share,
        code: Option<&Assumptions>,
        limits: LoadLimits,
    ) -> Result<DistributedProcess> {
        let format::Share { rank, ranks, evidence, process: Snapshot(model) } = share;
        self.call("load", || {
            ensure_count("the number of ranks", self.size(), ranks, "as many as saved the model")?;
            ensure_count("the rank of the share", rank, self.rank(), "each rank loads the share that it saved")
        })?;
        let name = (evidence.to_bits(), model.observations.as_ref().map(|rows| rows.x.len()));
        DistributedProcess::adopt(self, self.call(name, || load::model(model, code, limits, self.ranks()))?)
    }
}
