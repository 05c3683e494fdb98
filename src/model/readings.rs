//! New readings, under any likelihood.

use std::sync::Arc;

use ndarray::{Array1, Array2, ArrayView1, ArrayView2, Zip};
use rand::{Rng, RngExt};
use rand_distr::StandardNormal;

use super::observations::ensure_sizes;
use super::predict::Asked;
use super::prediction::Readings;
use super::{GaussianProcess, Prediction};
use crate::core::vectors::extremes;
use crate::error::{Error, Result};
use crate::input::{AsPoints, AsValues};
use crate::likelihood::{Law, Reduction, Size, Warped};

impl GaussianProcess {
    /// The distribution of a new observation at each point. Under normal noise that is [`predict`](Self::predict) plus
    /// the shared noise. Under a [likelihood](crate::likelihood) it is that of a count, a success or a positive value,
    /// for one trial or an exposure of 1.
    ///
    /// # Errors
    /// As for `predict`, and if the density of a likelihood of your own doesn't add up to 1.
    pub fn predict_observations(&self, x: &(impl AsPoints + ?Sized)) -> Result<Prediction> {
        self.predict_readings(x.as_points()?.view(), None)
    }

    /// As [`predict_observations`](Self::predict_observations), for readings that each come with what the model's rows
    /// may: trials under `Binomial`, an exposure under `Poisson` and `NegativeBinomial`, or else a known noise variance.
    ///
    /// ```
    /// use gaussian_process::{GaussianProcess, kernel::Rbf, likelihood::Binomial};
    ///
    /// let prior = GaussianProcess::builder(Rbf::new(1.0)).likelihood(Binomial::logit()).build()?;
    /// assert_eq!(prior.predict_observations_with(&[0.0, 1.0], &[10.0, 50.0])?.mean.to_vec(), [5.0, 25.0]);
    /// # Ok::<(), gaussian_process::Error>(())
    /// ```
    ///
    /// # Errors
    /// As for `predict_observations`, and unless there is one valid size for each point.
    pub fn predict_observations_with(
        &self,
        x: &(impl AsPoints + ?Sized),
        sizes: &(impl AsValues + ?Sized),
    ) -> Result<Prediction> {
        self.predict_readings(x.as_points()?.view(), Some(sizes.as_values()))
    }

    /// `count` draws of new observations at the points `x`, one a row: each a draw of the function, read through the
    /// noise or the likelihood.
    ///
    /// ```
    /// use gaussian_process::{GaussianProcess, kernel::Rbf, likelihood::Poisson};
    /// use rand::{SeedableRng, rngs::StdRng};
    ///
    /// let gp = GaussianProcess::builder(Rbf::new(1.0)).likelihood(Poisson::new()).build()?.condition(&[0.0], &[40.0])?;
    /// let counts = gp.sample_observations(&[0.0], 500, &mut StdRng::seed_from_u64(1))?;
    /// assert!(counts.iter().all(|count| count.fract() == 0.0) && (34.0..39.0).contains(&(counts.sum() / 500.0)));
    /// # Ok::<(), gaussian_process::Error>(())
    /// ```
    ///
    /// # Errors
    /// As for [`sample_posterior`](Self::sample_posterior) and [`predict_observations`](Self::predict_observations).
    pub fn sample_observations(
        &self,
        x: &(impl AsPoints + ?Sized),
        count: usize,
        mut rng: &mut (impl Rng + ?Sized),
    ) -> Result<Array2<f64>> {
        self.sample_readings(x.as_points()?.view(), None, count, &mut rng)
    }

    /// As [`sample_observations`](Self::sample_observations), with the sizes of
    /// [`predict_observations_with`](Self::predict_observations_with).
    ///
    /// # Errors
    /// As for those two.
    pub fn sample_observations_with(
        &self,
        x: &(impl AsPoints + ?Sized),
        sizes: &(impl AsValues + ?Sized),
        count: usize,
        mut rng: &mut (impl Rng + ?Sized),
    ) -> Result<Array2<f64>> {
        self.sample_readings(x.as_points()?.view(), Some(sizes.as_values()), count, &mut rng)
    }

    /// Under [`Warped`], the plain model of the transformed targets, with the same parameters and no new work. Any
    /// other model already describes its latent function, and is returned as it is.
    ///
    /// ```
    /// use gaussian_process::{GaussianProcess, kernel::Rbf, likelihood::Warped};
    ///
    /// let gp = GaussianProcess::builder(Rbf::new(1.0)).likelihood(Warped::log()).build()?.condition(&[0.0], &[7.0])?;
    /// assert_eq!(gp.latent().predict_mean(&[0.0])?[0], 7f64.ln());
    /// # Ok::<(), gaussian_process::Error>(())
    /// ```
    pub fn latent(&self) -> Self {
        let Some(warp) = self.warp() else { return self.clone() };
        let mut plain = Self::prior(self.assumptions.without_likelihood());
        if let Some((posterior, mut rows)) = self.posterior.as_deref().zip(self.observations()) {
            rows.y = Arc::new(rows.y.iter().map(|y| warp.forward(*y)).collect());
            plain.observations.push(rows);
            plain.posterior = Some(posterior.without_sites().into());
        }
        plain
    }

    pub(super) fn warp(&self) -> Option<&Warped> {
        self.assumptions.likelihood.as_deref()?.warp()
    }

    /// Fails under a warp, through which the result could not be transformed back.
    pub(super) fn ensure_unwarped(&self, action: &str) -> Result<()> {
        let reason = "a warp can't transform it back; ask `latent()`, the plain model of the transformed targets";
        self.warp().map_or(Ok(()), |_| Err(Error::unsupported(action, reason)))
    }

    /// A prediction of the latent function, in the targets' units if they are warped.
    pub(super) fn unwarped(&self, latent: Prediction) -> Result<Prediction> {
        let sizes = self.warp().map_or(0, |_| latent.mean.len());
        self.read(latent, vec![[0.0; 2]; sizes])
    }

    /// A prediction through the likelihood, if there is one.
    pub(crate) fn read(&self, latent: Prediction, sizes: Vec<[f64; 2]>) -> Result<Prediction> {
        let Some(law) = &self.assumptions.likelihood else { return Ok(latent) };
        Readings::predict(law.clone(), latent, sizes, &|| self.has_whole_targets())
    }

    fn has_whole_targets(&self) -> bool {
        self.observations.iter().all(|rows| rows.y.iter().all(|y| y.fract() == 0.0))
    }

    /// The known noise variances of new readings, and their trials or exposures, or 1.
    fn split_sizes<'a>(
        &self,
        sizes: Option<ArrayView1<'a, f64>>,
        points: usize,
    ) -> Result<[Option<ArrayView1<'a, f64>>; 2]> {
        let Some(given) = sizes else { return Ok([None; 2]) };
        let size =
            self.assumptions.size().ok_or_else(|| Error::unsupported("take sizes", "the likelihood has none"))?;
        ensure_sizes(size, given, points)?;
        Ok(if size == Size::NoiseVariance { [sizes, None] } else { [None, sizes] })
    }

    /// The process of the logarithm of a varying noise's factor, for points like `x`.
    fn noise_process(&self, x: ArrayView2<f64>) -> Result<Option<Self>> {
        let known = self.posterior.as_ref().and_then(|posterior| posterior.sites.as_ref()?.noise_process.clone());
        let varies = |law: &dyn Law| matches!(law.reduction(), Reduction::NoiseProcess(_));
        if known.is_some() || x.nrows() == 0 || !self.assumptions.likelihood.as_deref().is_some_and(varies) {
            return Ok(known);
        }
        let adopted = self.assumptions.for_points(x)?;
        let Some(Reduction::NoiseProcess(law)) = adopted.likelihood.as_deref().map(Law::reduction) else {
            return Ok(None);
        };
        Ok(Some(Self::prior(adopted.of_log_noise(law, x.ncols())?)))
    }

    /// What a [`Latent`](crate::likelihood::Latent) at each point needs: its noise variance, or its `given` size or 1.
    pub(super) fn sizes_at(&self, x: ArrayView2<f64>, given: Option<ArrayView1<f64>>) -> Result<Vec<[f64; 2]>> {
        let sizes = match self.posterior_for(x)? {
            Some(posterior) if self.assumptions.size() == Some(Size::NoiseVariance) => {
                self.noises_at(x)?(&posterior.central)
            }
            _ => given.map_or_else(|| Array1::ones(x.nrows()), |given| given.to_owned()),
        };
        Ok(sizes.into_iter().map(|size| [size, 0.0]).collect())
    }

    fn predict_readings(&self, x: ArrayView2<f64>, sizes: Option<ArrayView1<f64>>) -> Result<Prediction> {
        let [known_noise, given] = self.split_sizes(sizes, x.nrows())?;
        if self.assumptions.likelihood.is_none() || self.warp().is_some() {
            return self.unwarped(self.predict_moments(x, Asked::Reading, known_noise)?);
        }
        let latent = self.predict_moments(x, Asked::Function, known_noise)?;
        let mut sizes = self.sizes_at(x, given)?;
        if let Some(process) = self.noise_process(x)? {
            scale_by_log_noise(&mut sizes, &process.predict(&x)?);
        }
        self.read(latent, sizes)
    }

    fn sample_readings(
        &self,
        x: ArrayView2<f64>,
        sizes: Option<ArrayView1<f64>>,
        count: usize,
        rng: &mut dyn Rng,
    ) -> Result<Array2<f64>> {
        let [known_noise, given] = self.split_sizes(sizes, x.nrows())?;
        let posterior = self.posterior_for(x)?;
        let ((mut draws, origins), noises_of) = (self.sample(posterior.as_deref(), x, count, rng)?, self.noises_at(x)?);
        let noises: Vec<_> = posterior.iter().flat_map(|posterior| posterior.members()).map(noises_of).collect();
        let log_factors = self.noise_process(x)?.map(|process| process.sample_posterior(&x, count, rng)).transpose()?;
        let mut law = self.assumptions.likelihood.clone().filter(|_| !draws.is_empty());
        law.iter_mut()
            .try_for_each(|law| law.prepare_readings(&|| self.has_whole_targets(), extremes(&draws).into()))?;
        let has_noise = self.assumptions.size() == Some(Size::NoiseVariance);
        Zip::indexed(&mut draws).for_each(|(draw, point), value| {
            let noise = noises[origins[draw].0][point]
                * origins[draw].1
                * log_factors.as_ref().map_or(1.0, |factors| factors[[draw, point]].exp());
            let size = if has_noise { noise } else { given.map_or(1.0, |given| given[point]) };
            let normal = known_noise.map_or(0.0, |known| known[point]) + if law.is_none() { size } else { 0.0 };
            *value += normal.sqrt() * rng.sample::<f64, _>(StandardNormal);
            law.iter().for_each(|law| *value = law.draw(*value, size, rng));
        });
        Error::ensure_in_range("a draw", &draws).map(|()| draws)
    }
}

/// Multiplies noise variances by the exponentials of normal variables.
pub(super) fn scale_by_log_noise(sizes: &mut [[f64; 2]], Prediction { mean, variance, .. }: &Prediction) {
    sizes
        .iter_mut()
        .enumerate()
        .for_each(|(point, size)| *size = [size[0] * mean[point].min(100.0).exp(), variance[point]]);
}
