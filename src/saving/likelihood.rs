//! A likelihood and a classifier to the format, and back.

use serde::de::Error as _;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::{LOAD, format_2 as format, is_code};
use crate::classifier::Classifier;
use crate::error::{Error, Result, ensure_count};
use crate::likelihood::{Law, Size, built_in};
use crate::model::GaussianProcess;
use crate::parameter::Parameter;

pub(super) fn save(law: &dyn Law) -> format::Likelihood {
    let parameters = law.entries().into_iter().map(|(.., parameter)| parameter.into()).collect();
    format::Likelihood { name: law.name().into(), is_code: law.is_code(), parameters }
}

/// A user's own is taken from `code`.
pub(super) fn load(saved: format::Likelihood, code: Option<&dyn Law>) -> Result<Box<dyn Law>> {
    let format::Likelihood { name, is_code: is_own, parameters } = saved;
    let mut law = if is_own {
        let own = code.filter(|law| law.is_code() && law.name() == name);
        own.ok_or_else(|| is_code(&format!("likelihood {name}"), LOAD))?.cloned()
    } else {
        let unknown = || Error::unsupported(LOAD, format!("its likelihood {name} is unknown; upgrade this crate"));
        built_in().into_iter().find(|law| law.name() == name).ok_or_else(unknown)?
    };
    // Whatever follows its first two parameters belongs to the columns, if any does.
    law.adopt(parameters.len().saturating_sub(2));
    ensure_count(
        format!("the number of parameters of {name}"),
        parameters.len(),
        law.listed().len(),
        "those it lists",
    )?;
    law.listed().into_iter().zip(parameters).for_each(|((.., own), saved)| *own = saved.into());
    for (name, quantity, parameter) in law.entries() {
        Parameter::validate(&parameter, quantity.domain(), || name)?;
    }
    Ok(law)
}

/// With the feature `serde`. It fails if the kernel or the mean is code of your own.
impl<L: Serialize> Serialize for Classifier<L> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        format::Classifier { classes: &self.classes, prior: &self.prior, processes: &self.processes }
            .serialize(serializer)
    }
}

/// With the feature `serde`. Each process is loaded as one of its own is.
impl<'de, L: Deserialize<'de> + Ord> Deserialize<'de> for Classifier<L> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let format::Classifier::<Vec<L>, GaussianProcess, Vec<GaussianProcess>> { classes, prior, processes } =
            Deserialize::deserialize(deserializer)?;
        let suits = |process: &GaussianProcess| {
            let shape = |process: &GaussianProcess| (process.observation_count(), process.input_columns());
            process.assumptions.size() == Some(Size::Trials) && shape(process) == shape(&processes[0])
        };
        let is_whole = processes.len() == classes.len() - usize::from(classes.len() == 2)
            && classes.is_sorted_by(|a, b| a < b)
            && processes.iter().all(suits);
        let classifier = is_whole.then(|| Self { classes, processes, ..Self::new(prior) });
        classifier.ok_or_else(|| D::Error::custom("a classifier's processes don't suit its classes"))
    }
}
