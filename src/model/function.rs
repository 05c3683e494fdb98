//! Draws that are functions.

use std::borrow::Cow;
use std::sync::{Arc, OnceLock};

use ndarray::{Array1, Array2, ArrayView2};
use rand::Rng;

use super::GaussianProcess;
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
#[derive(Clone, Debug)]
pub struct SampledFunction {
    process: GaussianProcess,
    seed: u64,
    /// The draw from the prior, with its number of columns. Without observations, the first points tell that.
    prior: OnceLock<(usize, Features)>,
    /// Its mean is what the observations add to the draw from the prior.
    correction: Option<Arc<dyn Predictor>>,
}

impl GaussianProcess {
    /// One draw of the whole function, given the observations. It is a sum of random waves, 1,024 for each term of
    /// the kernel, plus an exact correction by the observations.
    ///
    /// Each draw has its own waves, so the mean and covariance over many draws are exactly those of
    /// [`predict_joint`](Self::predict_joint). The approximation is in a single draw: it is only nearly Gaussian, and
    /// the covariance of its own waves is off by about 3% of the prior variance.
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
        if let (Some(solved), Some(rows)) = (&process.solved, process.observations.joined()) {
            let (features, anchors) =
                (Features::new(&solved.kernel, &rows.x, seed), solved.posterior.factorisation().anchors());
            let mut at_anchors = vec![0.0; anchors.len()];
            features.add_values(anchors.view(), &mut at_anchors);
            correction = Some(solved.posterior.correction(&at_anchors, rng)?);
            prior = (anchors.width(), features).into();
        }
        Ok(Self { process: process.clone(), seed, prior, correction })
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
        let mut values = self.process.mean().values(x)?;
        prior.add_values(x, &mut values);
        if let (Some(correction), Some(solved)) = (&self.correction, &self.process.solved) {
            correction.predict(&solved.kernel, x, &mut [&mut values], None)?;
        }
        Error::ensure_in_range("a draw", &values)?;
        Ok(values.into())
    }

    fn slopes(&self, x: ArrayView2<f64>) -> Result<Array2<f64>> {
        let mut slopes = Array2::zeros(x.dim());
        if let Some(prior) = self.prior_for(x)? {
            self.correction.iter().try_for_each(|correction| correction.mean_slopes(x, slopes.view_mut()))?;
            self.process.mean().add_slopes(x, |column| self.process.difference_step(x, column), slopes.view_mut())?;
            prior.add_slopes(x, slopes.view_mut());
            Error::ensure_in_range("a slope", &slopes)?;
        }
        Ok(slopes)
    }

    /// Checks the points, and gives the draw from the prior for their number of columns: nothing if there are none.
    fn prior_for(&self, x: ArrayView2<f64>) -> Result<Option<Cow<'_, Features>>> {
        ensure_points("x", x, self.process.input_columns())?;
        Ok(match self.prior.get() {
            _ if x.nrows() == 0 => None,
            Some((width, features)) if *width == x.ncols() => Some(Cow::Borrowed(features)),
            _ => {
                let kernel = Covariance::new(&self.process.assumptions.for_width(x.ncols())?.kernel, x.ncols())?;
                let Problem { kernel, x: observed, .. } = Problem::empty(kernel.into());
                let features = Features::new(&kernel, &observed, self.seed);
                self.prior.get_or_init(|| (x.ncols(), features.clone()));
                Some(Cow::Owned(features))
            }
        })
    }
}
