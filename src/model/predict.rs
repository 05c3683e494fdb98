//! Means, variances and slopes.

use std::ops::{AddAssign, MulAssign};

use ndarray::{Array1, Array2, ArrayView1, ArrayView2, Axis, aview_mut1, aview1, s};

use super::posterior::{Member, Posterior};
use super::prediction::{Mixture, Moments};
use super::{Assumptions, GaussianProcess, Prediction, Slopes};
use crate::core::linalg::add_gram;
use crate::core::parallel::blocks;
use crate::core::vectors::{add_scaled, multiply};
use crate::error::{Error, Result};
use crate::input::{AsPoints, Points};
use crate::kernel::Covariance;
use crate::normal::MultivariateNormal;

/// The most queries whose trend is in memory at once, unless there are more rows than that.
const RUN: usize = 1 << 16;

#[derive(Clone, Copy)]
pub(super) enum Asked<'a> {
    Function,
    Reading,
    Component(&'a str),
}

impl GaussianProcess {
    /// The mean and variance of the function at each of the points `x`, without measurement noise. Under a
    /// [likelihood](crate::likelihood) that is the latent function, such as a log rate; a warped one is transformed back.
    ///
    /// # Errors
    /// If a coordinate is not finite, or the number of columns is wrong.
    pub fn predict(&self, x: &(impl AsPoints + ?Sized)) -> Result<Prediction> {
        self.unwarped(self.predict_moments(x.as_points()?.view(), Asked::Function, None)?)
    }

    /// The mean alone, which is much cheaper when there are many observations.
    ///
    /// # Errors
    /// As for [`predict`](Self::predict).
    pub fn predict_mean(&self, x: &(impl AsPoints + ?Sized)) -> Result<Array1<f64>> {
        self.predict_mean_of(x.as_points()?.view())
    }

    /// The mean and variance of one term of the kernel's sum, by the name that it has in the parameters or got from
    /// [`named`](crate::Kernel::named). The means of all terms and the prior mean add up to that of the process: the
    /// terms share any error in the mean's coefficients, in proportion to their prior variances.
    ///
    /// ```
    /// use gaussian_process::{GaussianProcess, Kernel, kernel::{Constant, Rbf}};
    ///
    /// let gp = GaussianProcess::new(Constant::new(3.0).named("level") + Rbf::new(1.0))?.condition(&[0.0], &[8.0])?;
    /// assert_eq!(gp.predict_component("level", &[0.0])?.mean[0], 6.0);
    /// # Ok::<(), gaussian_process::Error>(())
    /// ```
    ///
    /// # Errors
    /// As for [`predict`](Self::predict), and if no term has this name.
    pub fn predict_component(&self, name: &str, x: &(impl AsPoints + ?Sized)) -> Result<Prediction> {
        self.ensure_unwarped("predict a component")?;
        self.predict_moments(x.as_points()?.view(), Asked::Component(name), None)
    }

    /// The joint distribution of the function at the points `x`. After a fit, it is the normal one with the same mean
    /// and covariance.
    ///
    /// # Errors
    /// As for [`predict`](Self::predict), and if the covariance matrix is too large.
    pub fn predict_joint(&self, x: &(impl AsPoints + ?Sized)) -> Result<MultivariateNormal> {
        self.predict_joint_of(x.as_points()?.view())
    }

    /// The derivatives of the predicted mean and variance by the coordinates of each point. Where a kernel has a
    /// kink, as `Matern12` has at an observation, they are the mean of those on either side.
    ///
    /// # Errors
    /// As for [`predict`](Self::predict).
    pub fn predict_gradient(&self, x: &(impl AsPoints + ?Sized)) -> Result<Slopes> {
        self.predict_slopes(x.as_points()?.view())
    }

    /// In the latent function's units, with any `known_noise` added.
    pub(super) fn predict_moments(
        &self,
        x: ArrayView2<f64>,
        asked: Asked,
        known_noise: Option<ArrayView1<f64>>,
    ) -> Result<Prediction> {
        let Some(posterior) = self.posterior_for(x)? else { return Ok(Prediction::default()) };
        let mut mixture = Mixture::new(posterior.freedom());
        // Ranks must ask equally often.
        let is_one_run = posterior.is_known() || posterior.central.solved.ranks.are_linked();
        let run = if is_one_run { x.nrows() } else { RUN.max(self.observation_count()) };
        for rows in blocks(0..x.nrows(), run) {
            let known_noise = known_noise.map(|known| known.slice_move(s![rows.clone()]));
            mixture = mixture.with(self.member_moments(&posterior, x.slice(s![rows, ..]), asked, known_noise)?);
        }
        Ok(mixture.finish())
    }

    pub(super) fn member_moments(
        &self,
        posterior: &Posterior,
        x: ArrayView2<f64>,
        asked: Asked,
        known_noise: Option<ArrayView1<f64>>,
    ) -> Result<Vec<Moments>> {
        let (units, is_reading) = (self.mean().units(x)?, matches!(asked, Asked::Reading));
        let own_noises = (is_reading && self.mean().outputs.is_some()).then(|| self.noises_at(x)).transpose()?;
        posterior.ask(x.nrows(), self.mean().evaluate(x, &posterior.trend.directions)?, |member, mut means| {
            let (kernel, mut variance) = (&*member.solved.kernel, vec![0.0; x.nrows()]);
            let part = if let Asked::Component(name) = asked { Some(kernel.component(name)?) } else { None };
            part.iter().try_for_each(|part| share_out(&mut means, part, kernel, x))?;
            let columns = member.predict(part.as_ref().unwrap_or(kernel), x, means, Some(&mut variance))?;
            let ((mean, deviations), noise) = (member.mix(columns), if is_reading { member.solved.noise } else { 0.0 });
            let Moments { mut mean, mut variance } =
                Moments::new(mean, variance, deviations, noise, posterior.inflation(member));
            if let Some(units) = &units {
                aview_mut1(&mut mean).mul_assign(units);
                aview_mut1(&mut variance).mul_assign(&units.pow2());
            }
            own_noises.iter().for_each(|noises| aview_mut1(&mut variance).add_assign(&noises(member)));
            known_noise.inspect(|known| aview_mut1(&mut variance).add_assign(known));
            kernel.ensure_finite("a prediction", &mean)?;
            kernel.ensure_finite("a prediction", &variance).map(|()| Moments { mean, variance })
        })
    }

    /// A member's noise variance at each of the points.
    pub(super) fn noises_at(&self, x: ArrayView2<f64>) -> Result<impl Fn(&Member) -> Array1<f64> + Sync + use<>> {
        let (indices, Assumptions { noise, first_own_noise, mean, own_noises, .. }) =
            (self.assumptions.noise_indices(x, false)?, &*self.assumptions);
        // Without rows, a member is made for the points, and knows of no outputs.
        let usual = if mean.outputs.is_some() && own_noises.is_empty() { first_own_noise } else { noise }.value;
        let listed = self.posterior.is_none().then(|| [&[usual], &self.assumptions.noises()[1..]].concat());
        Ok(move |member: &Member| {
            indices
                .iter()
                .map(|&index| listed.as_ref().map_or_else(|| member.solved.noise_at(index), |all| all[index]))
                .collect()
        })
    }

    fn predict_mean_of(&self, x: ArrayView2<f64>) -> Result<Array1<f64>> {
        if self.warp().is_some() {
            return Ok(self.predict(&x)?.mean);
        }
        let Some(posterior) = self.posterior_for(x)? else { return Ok(Array1::zeros(0)) };
        let is_shifted = |member: &Member| member.mixing.column(0).iter().skip(1).any(|amount| *amount != 0.0);
        let directions = &posterior.trend.directions[..];
        let prior_means =
            self.mean().evaluate(x, if posterior.members().iter().any(is_shifted) { directions } else { &[] })?;
        let means = posterior.ask(x.nrows(), prior_means, |member, means| {
            Ok(Array1::from(member.mix(member.predict(&member.solved.kernel, x, means, None)?).0))
        })?;
        let mut mean = average(means);
        self.mean().units(x)?.inspect(|units| mean *= units);
        posterior.central.solved.kernel.ensure_finite("a mean", &mean).map(|()| mean)
    }

    fn predict_joint_of(&self, x: ArrayView2<f64>) -> Result<MultivariateNormal> {
        self.ensure_unwarped("predict a joint normal distribution")?;
        let Some(posterior) = self.posterior_for(x)? else {
            return MultivariateNormal::new(Array1::zeros(0), Array2::zeros((0, 0)));
        };
        let (kernel, members, points) = (&posterior.central.solved.kernel, posterior.members(), Points::new(x));
        kernel.spot_check(x)?;
        kernel.gram(points.all())?.ensure_semidefinite()?;
        let (prior_means, weight) = (self.mean().evaluate(x, &posterior.trend.directions)?, 1.0 / members.len() as f64);
        let (mut covariance, mut scales) = (None::<Array2<f64>>, vec![0.0; x.nrows()]);
        let (mut means, mut spread) = (Vec::new(), Vec::new());
        for member in members {
            let (mut columns, factor) = (prior_means.clone(), weight * posterior.inflation(member));
            let own = member.predictor.joint(x, &mut slices(&mut columns))?;
            match &mut covariance {
                Some(sum) => sum.scaled_add(factor, &own),
                None => covariance = Some(if factor == 1.0 { own } else { own * factor }),
            }
            add_scaled(&mut scales, factor, &member.solved.kernel.variances(points.all())?);
            let (mean, deviations) = member.mix(columns);
            spread.extend(deviations.into_iter().map(|deviation| Array1::from(deviation) * factor.sqrt()));
            means.push(Array1::from(mean));
        }
        let (mut mean, mut covariance) = (average(means.clone()), covariance.unwrap_or_default());
        spread.extend(means.iter().filter(|_| members.len() > 1).map(|own| (own - &mean) * weight.sqrt()));
        if !spread.is_empty() {
            let spread = Array2::from_shape_fn((spread.len(), x.nrows()), |(row, point)| spread[row][point]);
            add_gram(covariance.view_mut(), 1.0, spread.view());
            add_scaled(&mut scales, 1.0, &spread.pow2().sum_axis(Axis(0)).to_vec());
        }
        if let Some(units) = self.mean().units(x)? {
            mean *= &units;
            covariance.indexed_iter_mut().for_each(|((i, j), entry)| *entry *= units[i] * units[j]);
            aview_mut1(&mut scales).mul_assign(&units.pow2());
        }
        let unchecked = covariance.iter().filter(|_| kernel.has_custom_part);
        kernel.ensure_finite("the joint prediction", mean.iter().chain(&scales).chain(unchecked))?;
        MultivariateNormal::with_scales(mean, covariance, scales).map_err(Error::from_kernel_matrix)
    }

    fn predict_slopes(&self, x: ArrayView2<f64>) -> Result<Slopes> {
        self.ensure_unwarped("predict slopes")?;
        let zeros = || Array2::zeros(x.dim());
        let Some(posterior) = self.posterior_for(x)? else {
            return Ok(Slopes { of_mean: zeros(), of_variance: zeros() });
        };
        let (Posterior { trend, central, .. }, mean) = (&*posterior, self.mean());
        let prior_slopes = mean.slopes(x, &trend.directions, &|column| self.difference_step(x, column))?;
        let prior_means = (!posterior.is_known()).then(|| mean.evaluate(x, &trend.directions)).transpose()?;
        let each = posterior.ask(x.nrows(), prior_means, |member, prior_means| {
            let (mut columns, mut of_variance) = (vec![zeros(); prior_slopes.len()], zeros());
            let mut views: Vec<_> = columns.iter_mut().map(|column| column.view_mut()).collect();
            member.predictor.slopes(x, &mut views, of_variance.view_mut())?;
            let columns =
                columns.into_iter().zip(&prior_slopes).map(|(own, prior)| (own + prior).into_raw_vec_and_offset().0);
            let (of_mean, of_deviations) = member.mix(columns.collect());
            let values = prior_means.map(|means| member.predict(&member.solved.kernel, x, means, None)).transpose()?;
            let (mean, deviations) = values.map(|columns| member.mix(columns)).unwrap_or_default();
            for (deviation, slopes) in deviations.iter().zip(&of_deviations) {
                add_slopes_of_squares(&mut of_variance, aview1(deviation), slopes);
            }
            Ok(((Array1::from(mean), of_mean), of_variance * posterior.inflation(member)))
        })?;
        let ((means, of_means), mut of_variances): ((Vec<_>, Vec<_>), Vec<_>) = each.into_iter().unzip();
        if means.len() > 1 {
            let mean = average(means.clone());
            for ((own, slopes), of_variance) in means.iter().zip(&of_means).zip(&mut of_variances) {
                add_slopes_of_squares(of_variance, (own - &mean).view(), slopes);
            }
        }
        let shaped = |slopes: Vec<f64>| Array2::from_shape_vec(x.dim(), slopes).expect("one for each coordinate");
        let (mut of_mean, mut of_variance) =
            (average(of_means.into_iter().map(shaped).collect()), average(of_variances));
        if let Some(units) = self.mean().units(x)?.map(|units| units.insert_axis(Axis(1))) {
            (of_mean, of_variance) = (of_mean * &units, of_variance * units.pow2());
        }
        central.solved.kernel.ensure_finite("a slope", of_mean.iter().chain(&of_variance))?;
        Ok(Slopes { of_mean, of_variance })
    }

    /// A step in the units of a column, for differences of a user's mean: a small share of the points' spread.
    pub(super) fn difference_step(&self, queries: ArrayView2<f64>, column: usize) -> f64 {
        let observed = self.observations.iter().flat_map(|rows| rows.x.column(column));
        super::mean::difference_step(observed.chain(queries.column(column)))
    }
}

impl Member {
    /// Updates the prior mean and the trend's directions at `x` by the rows.
    pub(super) fn predict(
        &self,
        part: &Covariance,
        x: ArrayView2<f64>,
        mut means: Vec<Vec<f64>>,
        variance: Option<&mut [f64]>,
    ) -> Result<Vec<Vec<f64>>> {
        self.predictor.predict(part, x, &mut slices(&mut means), variance).map(|()| means)
    }

    pub(super) fn mix(&self, columns: Vec<Vec<f64>>) -> (Vec<f64>, Vec<Vec<f64>>) {
        mix(&self.mixing, columns)
    }
}

/// From anything linear in the targets: its value at the best trend, and how far it moves with one standard
/// deviation of each of the trend's independent errors.
pub(super) fn mix(mixing: &Array2<f64>, mut columns: Vec<Vec<f64>>) -> (Vec<f64>, Vec<Vec<f64>>) {
    let mut of_trend = columns.split_off(1);
    let mut best = columns.swap_remove(0);
    of_trend.iter().enumerate().for_each(|(i, column)| add_scaled(&mut best, mixing[[1 + i, 0]], column));
    // The root is upper triangular, so from the last column on it can be applied in place.
    for k in (0..of_trend.len()).rev() {
        let (earlier, own) = of_trend.split_at_mut(k);
        own[0].iter_mut().for_each(|value| *value *= mixing[[1 + k, 1 + k]]);
        earlier.iter().enumerate().for_each(|(i, column)| add_scaled(&mut own[0], mixing[[1 + i, 1 + k]], column));
    }
    (best, of_trend)
}

/// Leaves a component none of the prior mean, and its share of the trend's directions.
fn share_out(means: &mut [Vec<f64>], part: &Covariance, whole: &Covariance, x: ArrayView2<f64>) -> Result<()> {
    means[0].fill(0.0);
    if means.len() > 1 {
        let points = Points::new(x);
        let variances = part.variances(points.all())?.into_iter().zip(whole.variances(points.all())?);
        let shares: Vec<f64> = variances.map(|(own, all)| own / all.max(f64::MIN_POSITIVE)).collect();
        means[1..].iter_mut().for_each(|direction| multiply(direction, &shares));
    }
    Ok(())
}

/// Adds the slopes of `values`², one row a point, given those of the values.
fn add_slopes_of_squares(sums: &mut Array2<f64>, values: ArrayView1<f64>, slopes: &[f64]) {
    let width = sums.ncols();
    for ((mut sum, value), slopes) in sums.rows_mut().into_iter().zip(values).zip(slopes.chunks(width)) {
        sum.scaled_add(2.0 * value, &aview1(slopes));
    }
}

fn slices(columns: &mut [Vec<f64>]) -> Vec<&mut [f64]> {
    columns.iter_mut().map(Vec::as_mut_slice).collect()
}

fn average<D: ndarray::Dimension>(arrays: Vec<ndarray::Array<f64, D>>) -> ndarray::Array<f64, D> {
    let count = arrays.len() as f64;
    let sum = arrays.into_iter().reduce(|sum, array| sum + array).unwrap_or_default();
    if count > 1.0 { sum / count } else { sum }
}
