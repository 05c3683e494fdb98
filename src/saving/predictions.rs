//! Predictions and slopes to the format, and back.

use std::fmt::{self, Formatter};

use ndarray::{Dimension, IntoDimension};
use serde::de::value::MapAccessDeserializer;
use serde::de::{Error, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize, Serializer, ser};

use super::file::required;
use super::format_2::{self as format, Array};
use super::likelihood;
use crate::error::{Result, ensure_count};
use crate::input::{LARGEST_VARIANCE, ensure_within};
use crate::model::{LEAST_FREEDOM, Prediction, Readings, Shape, Slopes};

fn save_mixture(shape: &Shape) -> format::Mixture {
    let freedom = Some(shape.freedom()).filter(|nu| nu.is_finite());
    format::Mixture { freedom, members: shape.members, entries: shape.entries.clone() }
}

fn load_mixture(format::Mixture { freedom, members, entries }: format::Mixture) -> Result<Shape> {
    let is_valid = freedom.is_none_or(|nu| nu >= LEAST_FREEDOM)
        && entries.iter().all(|[at, width]| at.is_finite() && *width > 0.0 && width.is_finite());
    let shape = is_valid.then(|| Shape::new(freedom.unwrap_or(f64::INFINITY), members, entries));
    shape.ok_or_else(|| crate::Error::unsupported("load a prediction", "its shape is no distribution"))
}

/// A prediction with this shape, whose means and variances are still to be set.
fn load_shape(saved: Option<format::Shape>) -> Result<Prediction> {
    match saved {
        None => Ok(Prediction::default()),
        Some(format::Shape::Mixture(mixture)) => {
            Ok(Prediction { shape: load_mixture(mixture)?, ..Prediction::default() })
        }
        Some(format::Shape::Readings { likelihood, latent: [mean, variance], mixture, sizes }) => {
            let latent = Prediction { shape: load_mixture(mixture)?, ..Prediction::new(mean.into(), variance.into())? };
            latent.ensure_consistent()?;
            ensure_count("the length of sizes", sizes.len(), latent.mean.len(), "one for each point")?;
            ensure_within("sizes", ndarray::aview2(&sizes), 0.0, LARGEST_VARIANCE)?;
            Readings::predict(likelihood::load(likelihood, None)?, latent, sizes, &|| false)
        }
    }
}

impl Serialize for Prediction {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let [mean, variance] = [&self.mean, &self.variance].map(|all| Array::new([all.len()], all));
        let shape = match self.readings.as_deref() {
            Some(Readings { law, .. }) if law.is_code() => {
                return Err(ser::Error::custom("can't save the prediction: its likelihood is code of your own"));
            }
            Some(Readings { law, latent, sizes, .. }) => Some(format::Shape::Readings {
                likelihood: likelihood::save(&**law),
                latent: [latent.mean.to_vec(), latent.variance.to_vec()],
                mixture: save_mixture(&latent.shape),
                sizes: sizes.clone(),
            }),
            None => (self.shape != Shape::default()).then(|| format::Shape::Mixture(save_mixture(&self.shape))),
        };
        let mut saved = format::Prediction { mean, variance, shape };
        saved.mean.v += u8::from(saved.shape.is_some());
        saved.serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Prediction {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let format::Prediction { mut mean, variance, shape } =
            deserializer.deserialize_struct("Prediction", &["mean", "variance", "shape"], PredictionVisitor)?;
        mean.v = mean.v.wrapping_sub(shape.is_some().into());
        Ok(Self { mean: mean.load()?, variance: variance.load()?, ..load_shape(shape).map_err(D::Error::custom)? })
    }
}

struct PredictionVisitor;

impl<'de> Visitor<'de> for PredictionVisitor {
    type Value = format::Prediction;

    fn expecting(&self, formatter: &mut Formatter) -> fmt::Result {
        formatter.write_str("a saved prediction")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut fields: A) -> Result<Self::Value, A::Error> {
        let mean: Array<_> = required(fields.next_element()?, "mean")?;
        let variance = required(fields.next_element()?, "variance")?;
        let shape = if mean.v == 2 { required(fields.next_element()?, "shape")? } else { None };
        Ok(format::Prediction { mean, variance, shape })
    }

    fn visit_map<A: MapAccess<'de>>(self, fields: A) -> Result<Self::Value, A::Error> {
        Deserialize::deserialize(MapAccessDeserializer::new(fields))
    }
}

impl Serialize for Slopes {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let [of_mean, of_variance] = [&self.of_mean, &self.of_variance].map(|all| Array::new(all.dim().into(), all));
        format::Slopes { of_mean, of_variance }.serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Slopes {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let saved = format::Slopes::deserialize(deserializer)?;
        Ok(Self { of_mean: saved.of_mean.load()?, of_variance: saved.of_variance.load()? })
    }
}

impl<D: Dimension, Dim: IntoDimension<Dim = D>> Array<Dim> {
    fn new(dim: Dim, values: &ndarray::Array<f64, D>) -> Self {
        Self { v: 1, dim, data: values.iter().copied().collect() }
    }

    fn load<E: Error>(self) -> Result<ndarray::Array<f64, D>, E> {
        if self.v != 1 {
            return Err(E::custom(format!("an array has the unknown version {}", self.v)));
        }
        ndarray::Array::from_shape_vec(self.dim, self.data)
            .map_err(|_| E::custom("an array's data don't fill its shape"))
    }
}
