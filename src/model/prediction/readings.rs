//! Distributions that follow from those of the latent function through a likelihood.

use ndarray::Array1;

use super::Prediction;
use crate::core::parallel::{self, blocks};
use crate::core::vectors::extremes;
use crate::error::{Error, Result};
use crate::likelihood::{Latent, Law};

/// What the answer for one point costs, roughly.
const FLOPS: usize = 10_000;

#[derive(Clone, Debug)]
pub(crate) struct Readings {
    pub(crate) law: Box<dyn Law>,
    pub(crate) latent: Prediction,
    /// For each point, the `size` and the `size_spread` of a [`Latent`].
    pub(crate) sizes: Vec<[f64; 2]>,
    /// The mean and the variance of each point, before a user could change them.
    moments: Vec<[f64; 2]>,
}

impl PartialEq for Readings {
    fn eq(&self, other: &Self) -> bool {
        (self.law.entries(), &self.latent, &self.sizes) == (other.law.entries(), &other.latent, &other.sizes)
            && self.law.name() == other.law.name()
    }
}

impl Readings {
    /// `are_whole` tells whether all targets so far were whole numbers.
    pub(crate) fn predict(
        mut law: Box<dyn Law>,
        latent: Prediction,
        sizes: Vec<[f64; 2]>,
        are_whole: &dyn Fn() -> bool,
    ) -> Result<Prediction> {
        if sizes.is_empty() {
            return Ok(latent);
        }
        let [lower, upper] = [-1.0, 1.0].map(|sign| &latent.mean + sign * latent.std_dev());
        law.prepare_readings(are_whole, [extremes(&lower).0, extremes(&upper).1])?;
        let mut readings = Self { law, latent, sizes, moments: Vec::new() };
        readings.moments = each(readings.sizes.len(), &|point| readings.ask(point, |law, at| law.moments(at)));
        Error::ensure_in_range("a reading's variance", readings.moments.as_flattened())?;
        let [mean, variance] =
            [0, 1].map(|which| readings.moments.iter().map(|both| both[which]).collect::<Array1<_>>());
        Ok(Prediction { mean, variance, readings: Some(readings.into()), ..Prediction::default() })
    }

    pub(super) fn ask<R>(&self, point: usize, question: impl FnOnce(&dyn Law, Latent) -> R) -> R {
        let (Prediction { mean, variance, shape, .. }, [size, size_spread]) = (&self.latent, self.sizes[point]);
        let shape = &shape.at(point);
        question(&*self.law, Latent { mean: mean[point], variance: variance[point], size, size_spread, shape })
    }

    /// The shift and the factor that lead to the moments that a prediction has now: exactly 0 and 1 if they are as they were.
    pub(super) fn change(&self, point: usize, now: &Prediction) -> (f64, f64) {
        let [mean, variance] = self.moments[point];
        let factor = if variance > 0.0 { (now.variance[point] / variance).sqrt() } else { 1.0 };
        (now.mean[point] - factor * mean, factor)
    }
}

/// The answer for each of so many points, at the cost of a few quadratures.
pub(in crate::model) fn each<R: Send>(points: usize, answer: &(dyn Fn(usize) -> R + Sync)) -> Vec<R> {
    let runs = parallel::map(parallel::flops([points, FLOPS]), blocks(0..points, 64), |run| {
        run.map(answer).collect::<Vec<_>>()
    });
    runs.into_iter().flatten().collect()
}
