//! The multivariate normal distribution.

use std::alloc::{Layout, handle_alloc_error};
use std::f64::consts::TAU;
use std::sync::{Arc, OnceLock};

use ndarray::{Array1, Array2, Axis};
use rand::Rng;
use rand_distr::Distribution;

use crate::core::linalg::{self, Factor, Failure, Root, rounding_tolerances};
use crate::core::vectors::dot;
use crate::error::{Error, Result, ensure_indices};
use crate::input::{AsValues, ensure_symmetric, ensure_values};

type Moments = (Array1<f64>, Array2<f64>);

/// A Gaussian over finitely many variables. Its marginals and conditionals are Gaussians too.
///
/// The covariance may be singular: such a distribution can be sampled and conditioned, but has no density. It is
/// factored when one of those first needs it.
///
/// ```
/// use gaussian_process::{MultivariateNormal, ndarray::array};
/// use rand::{SeedableRng, distr::Distribution, rngs::StdRng};
///
/// let both = MultivariateNormal::new(array![0.0, 1.0], array![[4.0, 2.0], [2.0, 3.0]])?;
/// let second = both.condition(&[0], &[2.0])?;
/// assert_eq!((second.mean()[0], second.covariance()[[0, 0]]), (2.0, 2.0));
/// assert_eq!(both.sample(&mut StdRng::seed_from_u64(1)).len(), 2);
/// # Ok::<(), gaussian_process::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct MultivariateNormal {
    mean: Array1<f64>,
    covariance: Array2<f64>,
    /// The variances before any conditioning, which set the size of the rounding errors in the covariance.
    scales: Vec<f64>,
    root: Arc<OnceLock<Root>>,
    /// Variables that determine all the others, and the factor of their covariance.
    basis: Arc<OnceLock<(Vec<usize>, Factor)>>,
}

impl MultivariateNormal {
    /// A distribution with this mean and covariance.
    ///
    /// # Errors
    /// If the sizes differ, a number is not finite, or the covariance is asymmetric or indefinite.
    pub fn new(mean: Array1<f64>, covariance: Array2<f64>) -> Result<Self> {
        ensure_symmetric("covariance", covariance.view())?;
        ensure_values("mean", mean.view(), covariance.nrows())?;
        let scales = covariance.diag().to_vec();
        if let Some(row) = scales.iter().position(|variance| *variance < 0.0) {
            return Err(Error::NotPositiveDefinite { argument: "covariance", row, variance: scales[row] });
        }
        let normal = Self::with_scales(mean, covariance, scales).map_err(Error::from_matrix("covariance"))?;
        normal.ensure_semidefinite().map_err(Error::from_matrix("covariance"))?;
        Ok(normal)
    }

    /// For a covariance that only rounding can have made indefinite. Sampling can't fail, so the root must have room.
    pub(crate) fn with_scales(mean: Array1<f64>, covariance: Array2<f64>, scales: Vec<f64>) -> Result<Self, Failure> {
        linalg::ensure_available(mean.len(), mean.len())?;
        Ok(Self { mean, covariance, scales, root: Arc::default(), basis: Arc::default() })
    }

    fn root(&self) -> Result<&Root, Failure> {
        cached(&self.root, || Root::revealing(&self.covariance.view(), &rounding_tolerances(&self.scales)))
    }

    fn basis(&self) -> Result<&(Vec<usize>, Factor), Failure> {
        cached(&self.basis, || {
            let mut spanning = self.root()?.pivots();
            loop {
                match Factor::new(&self.block(&spanning, &spanning).view()) {
                    // The last pivots may be rounding errors, which differ from one factorisation to the next.
                    Err(Failure::Pivot { row, .. }) => spanning.truncate(row),
                    factor => return Ok((spanning, factor?)),
                }
            }
        })
    }

    /// Pivoting stops when no variance remains, but an indefinite matrix can have covariances left even then.
    fn ensure_semidefinite(&self) -> Result<(), Failure> {
        self.root()?.defect().map_or(Ok(()), Err)?;
        if self.root()?.rank() == self.dimension() {
            return Ok(());
        }
        let (spanning, factor) = self.basis()?;
        let rest = self.others(spanning);
        let (_, remainder) = self.regress(spanning, factor, &rest, &vec![0.0; spanning.len()]);
        let slack = |index: usize| 1e-3 * self.scales[rest[index]].sqrt();
        let excess = remainder.indexed_iter().find(|&((i, j), value)| value.abs() > slack(i) * slack(j));
        excess.map_or(Ok(()), |((i, _), value)| Err(Failure::Pivot { row: rest[i], value: -value.abs() }))
    }

    /// The number of variables.
    pub fn dimension(&self) -> usize {
        self.mean.len()
    }

    /// The mean of each variable.
    pub fn mean(&self) -> &Array1<f64> {
        &self.mean
    }

    /// The covariance matrix.
    pub fn covariance(&self) -> &Array2<f64> {
        &self.covariance
    }

    /// The distribution of the variables with these indices, in this order.
    ///
    /// # Errors
    /// If an index is out of range or repeated.
    pub fn marginal(&self, indices: &[usize]) -> Result<Self> {
        ensure_indices("indices", indices, self.dimension())?;
        self.of(indices, self.mean.select(Axis(0), indices), self.block(indices, indices))
    }

    /// The distribution of the other variables, in their order, given the `values` of those with these indices.
    ///
    /// # Errors
    /// If an index is out of range or repeated, or the values are impossible under a singular covariance.
    pub fn condition(&self, indices: &[usize], values: &(impl AsValues + ?Sized)) -> Result<Self> {
        let (given, values) = (self.marginal(indices)?, values.as_values());
        ensure_values("values", values, indices.len())?;
        // Some of the given variables may determine the others, whose values must then agree.
        let (spanning, factor) = given.basis().map_err(Error::from_matrix("covariance"))?;
        let determined = given.others(spanning);
        let surprises: Vec<f64> = spanning.iter().map(|&index| values[index] - given.mean[index]).collect();
        let (implied, _) = given.regress(spanning, factor, &determined, &surprises);
        for (&index, implied) in determined.iter().zip(implied) {
            if (values[index] - implied).abs() > 1e-4 * given.scales[index].sqrt() + 1e-9 * implied.abs() {
                let expected = format!("{implied:?}, which the singular covariance and the other values imply");
                return Err(Error::invalid_value(format!("values[{index}]"), values[index], expected));
            }
        }
        let others = self.others(indices);
        let spanning: Vec<usize> = spanning.iter().map(|&index| indices[index]).collect();
        let (mean, covariance) = self.regress(&spanning, factor, &others, &surprises);
        Error::ensure_in_range("the conditional mean", &mean)?;
        self.of(&others, mean, covariance)
    }

    /// The natural logarithm of the density at `x`.
    ///
    /// # Errors
    /// If `x` has the wrong length or is not finite, or the covariance is singular to rounding.
    pub fn log_density(&self, x: &(impl AsValues + ?Sized)) -> Result<f64> {
        let x = x.as_values();
        ensure_values("x", x, self.dimension())?;
        let (spanning, factor) = self.basis().map_err(Error::from_matrix("covariance"))?;
        if let Some(&row) = self.others(spanning).first() {
            return Err(Error::NotPositiveDefinite { argument: "covariance", row, variance: 0.0 });
        }
        let mut whitened: Vec<f64> = spanning.iter().map(|&index| x[index] - self.mean[index]).collect();
        factor.forward(&mut whitened);
        let density =
            -0.5 * (dot(&whitened, &whitened) + factor.log_determinant() + self.dimension() as f64 * TAU.ln());
        Error::ensure_in_range("the log density", [&density]).map(|()| density)
    }

    /// The mean and covariance of the `targets`, when the `given` variables exceed their means by `surprises`.
    fn regress(&self, given: &[usize], factor: &Factor, targets: &[usize], surprises: &[f64]) -> Moments {
        let (mut mean, mut covariance) = (self.mean.select(Axis(0), targets), self.block(targets, targets));
        if !given.is_empty() && !targets.is_empty() {
            let (mut projections, mut whitened) = (self.block(given, targets), surprises.to_vec());
            factor.forward_many(projections.view_mut());
            factor.forward(&mut whitened);
            mean += &Array1::from(whitened).dot(&projections);
            linalg::add_gram(covariance.view_mut(), -1.0, projections.view());
        }
        (mean, covariance)
    }

    /// A distribution over the variables with these indices.
    fn of(&self, indices: &[usize], mean: Array1<f64>, mut covariance: Array2<f64>) -> Result<Self> {
        covariance.diag_mut().mapv_inplace(|variance| variance.max(0.0));
        let scales = indices.iter().map(|&index| self.scales[index]).collect();
        Self::with_scales(mean, covariance, scales).map_err(Error::from_matrix("covariance"))
    }

    fn block(&self, rows: &[usize], columns: &[usize]) -> Array2<f64> {
        Array2::from_shape_fn((rows.len(), columns.len()), |(i, j)| self.covariance[[rows[i], columns[j]]])
    }

    fn others(&self, chosen: &[usize]) -> Vec<usize> {
        let mut is_other = vec![true; self.dimension()];
        chosen.iter().for_each(|&index| is_other[index] = false);
        (0..self.dimension()).filter(|&index| is_other[index]).collect()
    }
}

/// Holds no lock while it computes, so that no thread of a pool waits for another.
fn cached<T>(cell: &OnceLock<T>, compute: impl FnOnce() -> Result<T, Failure>) -> Result<&T, Failure> {
    cell.get().map_or_else(|| compute().map(|value| cell.get_or_init(|| value)), Ok)
}

impl Distribution<Array1<f64>> for MultivariateNormal {
    fn sample<R: Rng + ?Sized>(&self, mut rng: &mut R) -> Array1<f64> {
        let mut draw = self.mean.clone();
        // A finite covariance has a root, unless the memory that was found for it has gone since.
        let root = self.root().unwrap_or_else(|_| handle_alloc_error(Layout::for_value(&*self.scales)));
        root.add_draws(draw.view_mut().insert_axis(Axis(0)), &mut rng);
        draw
    }
}
