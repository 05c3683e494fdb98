//! Draws that are functions.

use std::borrow::Cow;
use std::fmt::{self, Debug};
use std::sync::{Arc, OnceLock};

use ndarray::{Array1, Array2, ArrayView2, Axis, aview1};
use rand::{Rng, RngExt};

use super::{GaussianProcess, Mean, Observations};
use crate::core::vectors::add_scaled;
use crate::draw::Features;
use crate::error::{Error, Result};
use crate::input::{AsPoints, ensure_points};
use crate::kernel::Covariance;
use crate::solver::{Predictor, Problem};

/// One draw from a process, which can be evaluated and differentiated anywhere, any number of times.
///
/// ```
/// use gaussian_process::{GaussianProcess, kernel::Matern52};
/// use rand::{SeedableRng, rngs::StdRng};
///
/// let gp = GaussianProcess::new(Matern52::new(1.0))?.condition(&[0.3, 0.7], &[0.2, 0.1])?;
/// let f = gp.sample_function(&mut StdRng::seed_from_u64(1))?;
/// approx::assert_abs_diff_eq!(f.eval(&[0.3])?[0], 0.2, epsilon = 1e-12);
/// let ends = f.eval(&[2.0 - 1e-5, 2.0 + 1e-5])?;
/// approx::assert_abs_diff_eq!(f.gradient(&[2.0])?[[0, 0]], (ends[1] - ends[0]) / 2e-5, epsilon = 1e-6);
/// # Ok::<(), gaussian_process::Error>(())
/// ```
#[derive(Clone)]
pub struct SampledFunction {
    process: GaussianProcess,
    /// With its own draw of the coefficients.
    mean: Mean,
    /// The factor on all but the mean.
    scale: f64,
    seed: u64,
    /// The draw from the prior, with its number of columns. Without observations, the first points tell that.
    prior: OnceLock<(usize, Features)>,
    /// Its mean is what the observations add to the draw from the prior.
    correction: Option<(Arc<Covariance>, Arc<dyn Predictor>)>,
}

impl Debug for SampledFunction {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.debug_struct("SampledFunction").field("process", &self.process).finish_non_exhaustive()
    }
}

impl GaussianProcess {
    /// One draw of the whole function, given the observations. It is a sum of random waves, 1,024 to 8,192 for each
    /// term of the kernel, plus an exact correction by the observations.
    ///
    /// Each draw has its own waves, so the mean and covariance over many draws are exactly those of
    /// [`predict_joint`](Self::predict_joint). The approximation is in a single draw: it is only nearly Gaussian, and
    /// the covariance of its own waves is off by 1% to 3% of the prior variance.
    ///
    /// # Errors
    /// If a part of the kernel is not built in, or is a polynomial of a degree above 16.
    pub fn sample_function(&self, mut rng: &mut (impl Rng + ?Sized)) -> Result<SampledFunction> {
        SampledFunction::new(self, &mut rng)
    }
}

impl SampledFunction {
    fn new(process: &GaussianProcess, rng: &mut dyn Rng) -> Result<Self> {
        Features::ensure_possible(&process.assumptions.kernel)?;
        let (seed, mut prior, mut correction) = (rng.next_u64(), OnceLock::new(), None);
        let (mut mean, mut scale) = (process.mean().clone(), 1.0);
        if let Some((posterior, counted)) = process.counted() {
            let (mut solved, members) = (posterior.central.solved.clone(), posterior.members());
            if !posterior.is_known() {
                let member = &members[rng.random_range(0..members.len())];
                let weights;
                (scale, weights) = posterior.draw_weights(member, rng);
                solved = member.solved.combined((&aview1(&weights) / scale).insert_axis(Axis(1)).view());
                mean = mean.with_values(&posterior.trend.coefficients(&mean, weights));
            }
            let features = Features::new(&solved.kernel, &counted.rows.x, seed);
            let anchors = solved.solution.factorisation().anchors();
            let mut at_anchors = vec![0.0; anchors.len()];
            let anchors = Observations { x: anchors, ..counted.rows };
            features.add_values(anchors.places(), &mut at_anchors);
            if anchors.has_kinds {
                let mut slopes = Array2::zeros(anchors.places().dim());
                features.add_slopes(anchors.places(), slopes.view_mut());
                for (row, value) in at_anchors.iter_mut().enumerate() {
                    anchors.direction_of(row).inspect(|&column| *value = slopes[[row, column]]);
                }
            }
            prior = (solved.kernel.width, features).into();
            correction = Some((solved.kernel.clone(), solved.of_values(solved.solution.correction(&at_anchors, rng)?)));
        }
        Ok(Self { process: process.clone(), mean, scale, seed, prior, correction })
    }

    /// The value at each of the points `x`. It does not depend on the other points.
    ///
    /// # Errors
    /// If a coordinate is not finite, or the number of columns is wrong.
    pub fn eval(&self, x: &(impl AsPoints + ?Sized)) -> Result<Array1<f64>> {
        self.values(x.as_points()?.view())
    }

    /// The derivatives by the coordinates, one row a point. A `White` kernel adds none. Draws of `Matern12` have no
    /// slope, so theirs is that of the finest waves, and large.
    ///
    /// # Errors
    /// As for [`eval`](Self::eval).
    pub fn gradient(&self, x: &(impl AsPoints + ?Sized)) -> Result<Array2<f64>> {
        self.slopes(x.as_points()?.view())
    }

    fn values(&self, x: ArrayView2<f64>) -> Result<Array1<f64>> {
        let Some(prior) = self.prior_for(x)? else { return Ok(Array1::zeros(0)) };
        let (mut values, mut mean) = (vec![0.0; x.nrows()], self.mean.evaluate(x, &[])?.swap_remove(0));
        prior.add_values(x, &mut values);
        if let Some((kernel, correction)) = &self.correction {
            correction.predict(kernel, x, &mut [&mut values], None)?;
        }
        add_scaled(&mut mean, self.scale, &values);
        self.mean.units(x)?.inspect(|units| mean.iter_mut().zip(units).for_each(|(value, unit)| *value *= unit));
        self.process.warp().inspect(|warp| mean.iter_mut().for_each(|z| *z = warp.backward(*z)));
        Error::ensure_in_range("a draw", &mean).map(|()| mean.into())
    }

    fn slopes(&self, x: ArrayView2<f64>) -> Result<Array2<f64>> {
        let mut slopes = Array2::zeros(x.dim());
        if let Some(prior) = self.prior_for(x)? {
            self.correction.iter().try_for_each(|(_, correction)| correction.mean_slopes(x, slopes.view_mut()))?;
            prior.add_slopes(x, slopes.view_mut());
            slopes =
                slopes * self.scale + &self.mean.slopes(x, &[], &|column| self.process.difference_step(x, column))?[0];
            self.mean.units(x)?.into_iter().for_each(|units| slopes *= &units.insert_axis(Axis(1)));
            if let Some(warp) = self.process.warp() {
                slopes *= &self.values(x)?.mapv(|y| (-warp.log_slope(y)).exp()).insert_axis(Axis(1));
            }
            Error::ensure_in_range("a slope", &slopes)?;
        }
        Ok(slopes)
    }

    /// Checks the points, and gives the draw from the prior for their number of columns: nothing if there are none.
    fn prior_for(&self, x: ArrayView2<f64>) -> Result<Option<Cow<'_, Features>>> {
        ensure_points("x", x, self.process.input_columns())?;
        Ok(match self.prior.get() {
            _ if x.nrows() == 0 => None,
            Some((width, features)) if *width == x.ncols() => {
                self.process.assumptions.ensure_inputs(x)?;
                Some(Cow::Borrowed(features))
            }
            _ => {
                let kernel = Covariance::new(&self.process.assumptions.for_points(x)?.kernel, x.ncols())?;
                let Problem { kernel, x: observed, .. } = Problem::empty(kernel.into());
                let features = Features::new(&kernel, &observed, self.seed);
                self.prior.get_or_init(|| (x.ncols(), features.clone()));
                Some(Cow::Owned(features))
            }
        })
    }
}
