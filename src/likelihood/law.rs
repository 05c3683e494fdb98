//! All that models, predictions, fitting and saving know of a likelihood.

use std::fmt::Debug;

use rand::Rng;

use super::{Pointwise, StudentT, VaryingNoise, Warped};
use crate::error::Result;
use crate::input::Points;
use crate::kernel::Quantity;
use crate::parameter::Parameter;

/// What each row may come with.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Size {
    Trials,
    Exposure,
    NoiseVariance,
}

/// How the rows become Gaussian ones.
pub(crate) enum Reduction<'a> {
    /// Exactly, by a change of the targets.
    Warp(&'a Warped),
    /// Each row's noise is divided by a weight.
    Weights(&'a StudentT),
    /// Each row's noise is multiplied by the exponential of a second process.
    NoiseProcess(&'a VaryingNoise),
    /// Each row gets a target and a noise variance that stand in for its likelihood.
    Sites(&'a dyn Pointwise),
}

/// A distribution with mean 0 and variance 1.
pub(crate) trait Standardised {
    fn log_density(&self, z: f64) -> f64;

    /// The probability above z.
    fn tail(&self, z: f64) -> f64;

    /// The z that has this probability below it.
    fn quantile(&self, probability: f64) -> f64;
}

/// What a new reading depends on: f, and its [`Size`].
#[derive(Clone, Copy)]
pub(crate) struct Latent<'a> {
    pub(crate) mean: f64,
    pub(crate) variance: f64,
    /// Only a warp follows it. The others take f as normal, which is all that their sites know.
    pub(crate) shape: &'a dyn Standardised,
    pub(crate) size: f64,
    /// The variance of the logarithm of the size, if that is uncertain.
    pub(crate) size_spread: f64,
}

/// The rows that are about to be fitted.
pub(crate) struct Fitting<'a> {
    /// The columns that the kernel reads.
    pub(crate) x: &'a dyn Fn() -> Points,
    pub(crate) y: &'a [f64],
    /// The step of the scale that the targets were read on, or 0.
    pub(crate) resolution: &'a dyn Fn() -> f64,
    /// Whether the fit needs starts, or goes on from the current values.
    pub(crate) is_afresh: bool,
}

pub(crate) trait Law: Cloned + Debug + Send + Sync + 'static {
    /// The first part of its parameters' names, and its name in saved files.
    fn name(&self) -> &str;

    fn listed(&mut self) -> Vec<(&'static str, Quantity, &mut Parameter)> {
        Vec::new()
    }

    fn reduction(&self) -> Reduction<'_>;

    fn size(&self) -> Option<Size> {
        Some(Size::NoiseVariance)
    }

    /// What a target must be, if this one isn't.
    fn refusal(&self, _y: f64, _size: f64) -> Option<String> {
        None
    }

    /// Gives the parameters that belong to a column their number.
    fn adopt(&mut self, _columns: usize) {}

    /// Takes the units of its parameters from the rows of a fit.
    fn prepare(&mut self, _rows: &Fitting) {}

    /// Whether it is a user's, which a file can't hold.
    #[cfg(feature = "serde")]
    fn is_code(&self) -> bool {
        false
    }

    /// Comes before any question about new readings, whose f lies about between these `ends`.
    fn prepare_readings(&mut self, _are_targets_whole: &dyn Fn() -> bool, _ends: [f64; 2]) -> Result<()> {
        Ok(())
    }

    /// The mean and the variance of a new reading.
    fn moments(&self, at: Latent) -> [f64; 2];

    fn log_predictive(&self, y: f64, at: Latent) -> f64;

    /// The probability of a reading above `y`.
    fn exceedance(&self, y: f64, at: Latent) -> f64;

    /// The least reading that has this probability at or below it.
    fn quantile(&self, probability: f64, at: Latent) -> f64;

    fn draw(&self, f: f64, size: f64, rng: &mut dyn Rng) -> f64;
}

pub(crate) trait Cloned {
    fn cloned(&self) -> Box<dyn Law>;
}

impl<L: Law + Clone + 'static> Cloned for L {
    fn cloned(&self) -> Box<dyn Law> {
        Box::new(self.clone())
    }
}

impl Clone for Box<dyn Law> {
    fn clone(&self) -> Self {
        (**self).cloned()
    }
}

/// A law in a public signature.
#[derive(Debug)]
pub struct Opaque(pub(crate) Box<dyn Law>);

impl dyn Law + '_ {
    /// Its parameters by their full names. One that is listed several times gets an index.
    pub(crate) fn entries(&self) -> Vec<(String, Quantity, Parameter)> {
        let mut copy = self.cloned();
        let listed = copy.listed();
        let entry = |(place, (name, quantity, parameter)): (usize, &(&str, Quantity, &mut Parameter))| {
            let namesakes = |end: usize| listed[..end].iter().filter(|other| other.0 == *name).count();
            let index = if namesakes(listed.len()) > 1 { format!("[{}]", namesakes(place)) } else { String::new() };
            (format!("{}.{name}{index}", self.name()), *quantity, **parameter)
        };
        listed.iter().enumerate().map(entry).collect()
    }

    /// Whether it has the model's `noise_variance`.
    pub(crate) fn has_noise(&self) -> bool {
        self.size() == Some(Size::NoiseVariance)
    }

    pub(crate) fn warp(&self) -> Option<&Warped> {
        if let Reduction::Warp(warp) = self.reduction() { Some(warp) } else { None }
    }

    pub(crate) fn pointwise(&self) -> Option<&dyn Pointwise> {
        if let Reduction::Sites(pointwise) = self.reduction() { Some(pointwise) } else { None }
    }
}
