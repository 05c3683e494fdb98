//! Saving and loading with serde. A file holds what the model was made from, and loading solves it again.

mod format;
mod limits;
mod load;
mod save;

pub use limits::LoadLimits;
use serde::de::DeserializeSeed;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de, ser};

use crate::model::GaussianProcess;

/// With the feature `serde`. It fails if the kernel or the mean is code of your own.
impl Serialize for GaussianProcess {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        save::model(self).map_err(ser::Error::custom)?.serialize(serializer)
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
        load::model(format::Model::deserialize(deserializer)?, self).map_err(de::Error::custom)
    }
}
