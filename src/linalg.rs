//! The Cholesky factorisation that the solvers use, on its own.

use ndarray::{Array1, Array2, ArrayRef2, Axis};

use crate::core::linalg::{self, Factor, Failure};
use crate::core::parallel;
use crate::error::{Error, Result, ensure_count};
use crate::input::{AsValues, LARGEST_VARIANCE, ensure_symmetric, ensure_within};

/// The factor L of a symmetric, positive definite matrix A = LLᵀ.
///
/// ```
/// use gaussian_process::{linalg::Cholesky, ndarray::array};
///
/// let cholesky = Cholesky::new(array![[4.0, 2.0], [2.0, 10.0]])?;
/// assert_eq!(cholesky.lower()?, array![[2.0, 0.0], [1.0, 3.0]]);
/// approx::assert_relative_eq!(cholesky.solve(&[8.0, 22.0])?[1], 2.0);
/// approx::assert_relative_eq!(cholesky.log_determinant(), 36f64.ln());
/// # Ok::<(), gaussian_process::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Cholesky(Factor);

impl Cholesky {
    /// Factors `matrix`, in any layout. Nothing is added to its diagonal.
    ///
    /// # Errors
    /// If it is not square, finite, symmetric and positive definite.
    pub fn new(matrix: Array2<f64>) -> Result<Self> {
        ensure_symmetric("matrix", matrix.view())?;
        Factor::new(&matrix.view()).map(Self).map_err(Error::from_matrix("matrix"))
    }

    /// The solution x of Ax = b.
    ///
    /// # Errors
    /// If `b` has the wrong length or is not finite.
    pub fn solve(&self, b: &(impl AsValues + ?Sized)) -> Result<Array1<f64>> {
        ensure_count("the length of b", b.as_values().len(), self.0.size(), "the size of the matrix")?;
        ensure_within("b", b.as_values(), -LARGEST_VARIANCE, LARGEST_VARIANCE)?;
        let mut x = b.as_values().to_vec();
        self.0.solve(&mut x);
        Error::ensure_in_range("the solution", &x)?;
        Ok(x.into())
    }

    /// The solution X of AX = B.
    ///
    /// # Errors
    /// If `b` has the wrong number of rows or is not finite.
    pub fn solve_many(&self, b: &ArrayRef2<f64>) -> Result<Array2<f64>> {
        ensure_count("the number of rows of b", b.nrows(), self.0.size(), "the size of the matrix")?;
        ensure_within("b", b.view(), -LARGEST_VARIANCE, LARGEST_VARIANCE)?;
        let mut x =
            linalg::zeros(b.nrows(), b.ncols()).map_err(Error::too_large("the solution", "solve fewer columns"))?;
        x.assign(b);
        if !x.is_empty() {
            parallel::map(
                parallel::flops([2, b.len(), b.nrows()]),
                x.axis_chunks_iter_mut(Axis(1), self.0.block_width()),
                |mut block| {
                    self.0.forward_many(block.view_mut());
                    self.0.backward_many(block);
                },
            );
        }
        Error::ensure_in_range("the solution", &x)?;
        Ok(x)
    }

    /// The natural logarithm of the determinant of A.
    pub fn log_determinant(&self) -> f64 {
        self.0.log_determinant()
    }

    /// A copy of L.
    ///
    /// # Errors
    /// If there is no memory for it.
    pub fn lower(&self) -> Result<Array2<f64>> {
        self.0.lower().map_err(|memory| Error::from_matrix("matrix")(Failure::Memory(memory)))
    }
}
