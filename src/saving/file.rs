//! Tells the formats apart, in files that name their fields and in those that go by position.

use std::fmt::{self, Formatter};

use serde::de::value::SeqAccessDeserializer;
use serde::de::{Error, MapAccess, SeqAccess, Visitor};
use serde::ser::SerializeStruct;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::format_2::{self as format};
use super::{Snapshot, format_1};

/// The format's number comes first, in order and in the alphabet, so a newer file is known before anything else fails.
/// Format 2 follows it with `model`, and format 1 with the other fields.
const FIELDS: &[&str] = &["format", "model", "kernel", "noise_variance", "mean", "solver", "observations", "report"];

#[derive(Deserialize)]
#[serde(field_identifier, rename_all = "snake_case")]
enum Field {
    Format,
    Model,
    Kernel,
    NoiseVariance,
    Mean,
    Solver,
    Observations,
    Report,
}

#[derive(Serialize, Deserialize)]
struct Version(u32);

impl Version {
    fn known<E: Error>(self) -> Result<u32, E> {
        let newer =
            |n| format!("the model has format {n}, but this gaussian-process reads 1 and 2; it needs an upgrade");
        if let 1 | 2 = self.0 { Ok(self.0) } else { Err(E::custom(newer(self.0))) }
    }
}

pub(super) fn required<T, E: Error>(value: Option<T>, name: &'static str) -> Result<T, E> {
    value.ok_or_else(|| E::missing_field(name))
}

impl Serialize for Snapshot {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut file = serializer.serialize_struct("Model", 2)?;
        file.serialize_field("format", &Version(2))?;
        file.serialize_field("model", &self.0)?;
        file.end()
    }
}

impl<'de> Deserialize<'de> for Snapshot {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_struct("Model", FIELDS, ModelVisitor).map(Self)
    }
}

struct ModelVisitor;

impl<'de> Visitor<'de> for ModelVisitor {
    type Value = format::Model;

    fn expecting(&self, formatter: &mut Formatter) -> fmt::Result {
        formatter.write_str("a saved Gaussian process")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut fields: A) -> Result<Self::Value, A::Error> {
        match required(fields.next_element::<Version>()?, "format")?.known()? {
            1 => format_1::Model::deserialize(SeqAccessDeserializer::new(fields)).map(Into::into),
            _ => required(fields.next_element()?, "model"),
        }
    }

    fn visit_map<A: MapAccess<'de>>(self, mut fields: A) -> Result<Self::Value, A::Error> {
        let (mut version, mut model, mut kernel, mut noise, mut mean, mut solver) = Default::default();
        let (mut observations, mut report) = (None, None);
        while let Some(field) = fields.next_key()? {
            match field {
                Field::Format => version = Some(fields.next_value::<Version>()?.known()?),
                Field::Model => model = Some(fields.next_value()?),
                Field::Kernel => kernel = Some(fields.next_value()?),
                Field::NoiseVariance => noise = Some(fields.next_value()?),
                Field::Mean => mean = Some(fields.next_value()?),
                Field::Solver => solver = Some(fields.next_value()?),
                Field::Observations => observations = fields.next_value()?,
                Field::Report => report = fields.next_value()?,
            }
        }
        if required(version, "format")? == 2 {
            return required(model, "model");
        }
        let (kernel, noise_variance) = (required(kernel, "kernel")?, required(noise, "noise_variance")?);
        let (mean, solver) = (required(mean, "mean")?, required(solver, "solver")?);
        Ok(format_1::Model { kernel, noise_variance, mean, solver, observations, report }.into())
    }
}
