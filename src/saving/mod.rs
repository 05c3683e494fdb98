//! Saving and loading with serde. A file holds what the model was made from, and loading solves it again.

mod file;
mod format_1;
mod format_2;
mod kernel;
mod likelihood;
mod limits;
mod load;
mod predictions;
mod save;
#[cfg(feature = "mpi")]
mod share;
mod solver;

use std::fmt;

pub use limits::LoadLimits;
use serde::de::DeserializeSeed;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de, ser};
#[cfg(feature = "mpi")]
pub use share::Share;

use crate::error::{Error, Result};
use crate::model::GaussianProcess;
use crate::ranks::Ranks;

const LOAD: &str = "load the model";

/// All of a model but the code of your own kernels, mean and likelihood. It needs the feature `serde`, and is saved as a model is.
///
/// The [manual](crate::manual::saving) has an example.
#[derive(Clone)]
pub struct Snapshot(format_2::Model);

impl fmt::Debug for Snapshot {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.debug_struct("Snapshot").finish_non_exhaustive()
    }
}

impl GaussianProcess {
    /// What [`restore`](Self::restore) needs to rebuild a model that holds code of your own.
    pub fn snapshot(&self) -> Snapshot {
        Snapshot(save::model(self))
    }

    /// The model of the snapshot. It takes from this one only code: the mean function, the likelihood, and kernels by their names.
    ///
    /// # Errors
    /// If some code is missing or lists other parameters, or the snapshot is damaged or past the default [`LoadLimits`].
    pub fn restore(&self, snapshot: &Snapshot) -> Result<Self> {
        self.restore_within(snapshot, LoadLimits::default())
    }

    /// As [`restore`](Self::restore), with other limits.
    ///
    /// # Errors
    /// As for `restore`.
    pub fn restore_within(&self, snapshot: &Snapshot, limits: LoadLimits) -> Result<Self> {
        load::model(snapshot.0.clone(), Some(&self.assumptions), limits, Ranks::default())
    }
}

fn is_code(what: &str, action: &'static str) -> Error {
    let remedy = "save the model's `snapshot()`, and `restore` that with a prior that has the same code";
    Error::unsupported(action, format!("its {what} is code of your own; {remedy}"))
}

/// With the feature `serde`. It fails if the kernel, the mean or the likelihood is code of your own.
impl Serialize for GaussianProcess {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        save::ensure_no_code(self).map_err(ser::Error::custom)?;
        self.snapshot().serialize(serializer)
    }
}

/// With the feature `serde`. It checks all that construction checks, and conditions within the default [`LoadLimits`].
impl<'de> Deserialize<'de> for GaussianProcess {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        LoadLimits::default().deserialize(deserializer)
    }
}

impl<'de> DeserializeSeed<'de> for LoadLimits {
    type Value = GaussianProcess;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<GaussianProcess, D::Error> {
        load::model(Snapshot::deserialize(deserializer)?.0, None, self, Ranks::default()).map_err(de::Error::custom)
    }
}
