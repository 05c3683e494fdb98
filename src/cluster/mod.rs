//! One model on several machines. The solvers and the search sum over [`Ranks`] by themselves; this layer moves the
//! rows, and makes each of the user's calls succeed or fail on all ranks alike.

mod link;
mod partition;
mod process;

use std::fmt::Display;
use std::hash::Hash;
use std::marker::PhantomData;
use std::sync::Arc;

use link::Mpi;
use mpi::topology::SimpleCommunicator;
pub use process::DistributedProcess;

use crate::error::{Error, Result};
use crate::model::GaussianProcess;
use crate::ranks::{Link, Ranks, through};

/// The ranks of an MPI communicator, among which the rows of a model can be shared. It needs the feature `mpi`, and
/// [the manual](crate::manual::clusters) has an example.
///
/// All messages are sent from the thread that made it, so it and its models stay there. Drop them before MPI ends.
#[derive(Clone, Debug)]
pub struct Cluster {
    link: Arc<Mpi>,
    stays_on_its_thread: PhantomData<*const ()>,
}

/// What one rank has handed to MPI.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Traffic {
    /// Each is one collective operation, which MPI may pass on in several steps.
    pub messages: u64,
    /// Their size.
    pub bytes: u64,
}

impl Cluster {
    /// It uses only collective operations, which never meet your own sends and receives.
    pub fn new(communicator: SimpleCommunicator) -> Self {
        Self { link: Arc::new(Mpi::new(communicator)), stays_on_its_thread: PhantomData }
    }

    /// The index of this rank.
    pub fn rank(&self) -> usize {
        self.link.place().0
    }

    /// The number of ranks.
    pub fn size(&self) -> usize {
        self.link.place().1
    }

    /// All that this rank has sent so far.
    pub fn traffic(&self) -> Traffic {
        self.link.traffic()
    }

    /// Collective. The same prior on every rank, ready for each one's rows.
    ///
    /// # Errors
    /// If the priors differ, or have observations, a likelihood, several outputs or an exact solver.
    pub fn distribute(&self, prior: &GaussianProcess) -> Result<DistributedProcess> {
        self.call("distribute", || {
            if prior.observation_count() > 0 {
                let reason = "start from its `without_observations()`, and give each rank its own rows";
                return Err(Error::unsupported("distribute a model that has observations", reason));
            }
            prior.assumptions.ensure_collective()
        })?;
        DistributedProcess::adopt(self, prior.clone())
    }

    /// Collective. Makes a failure of your own on any rank, such as a missing file, the same error on all. A rank that
    /// returned early by itself would leave the others waiting.
    ///
    /// # Errors
    /// [`Error::OnRank`], for the lowest rank that has an error.
    pub fn agree<T>(&self, result: Result<T, impl Display>) -> Result<T> {
        let message = result.as_ref().err().map(ToString::to_string).unwrap_or_default();
        let work = || result.map_err(|_| Error::unsupported("go on", ""));
        self.call_blaming("agree", work, &|_| (self.rank(), message.clone()))
    }

    pub(crate) fn ranks(&self) -> Ranks {
        Ranks(Some(self.link.clone()))
    }

    /// One of the user's calls. All ranks must give the same `name`.
    pub(crate) fn call<T>(&self, name: impl Hash, work: impl FnOnce() -> Result<T>) -> Result<T> {
        self.call_blaming(name, work, &|error| (self.rank(), error.to_string()))
    }

    fn call_blaming<T>(
        &self,
        name: impl Hash,
        work: impl FnOnce() -> Result<T>,
        blame: &dyn Fn(Error) -> (usize, String),
    ) -> Result<T> {
        through(work, |work| self.link.call(name, work, blame))
    }
}
