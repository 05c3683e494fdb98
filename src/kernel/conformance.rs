//! Checks that a kernel is one.

use ndarray::{Array2, ArrayView2};

use super::{Composite, Covariance, Entry, Kernel, Pairs, Part};
use crate::core::linalg::Factor;
use crate::core::vectors::dot;
use crate::error::{Error, Result};
use crate::input::{AsPoints, Points, Span, ensure_symmetric};

/// Tests a kernel on the points `x`: its matrix is finite, symmetric and positive semi-definite, the vectorised
/// tiles equal [`eval`](Kernel::eval), and the gradient by each free parameter equals differences of `eval`.
///
/// It takes O(n²) calls of `eval` for each parameter; some dozens of points, with a repeat among them, are plenty.
///
/// ```
/// use gaussian_process::Kernel;
/// use gaussian_process::kernel::{Rbf, check_conformance};
///
/// #[derive(Clone, Debug)]
/// struct Distance;
///
/// impl Kernel for Distance {
///     fn eval(&self, a: &[f64], b: &[f64]) -> f64 {
///         (a[0] - b[0]).abs()
///     }
/// }
///
/// assert!(check_conformance(&Rbf::new(1.0), &[0.0, 0.5, 2.0]).is_ok());
/// assert!(check_conformance(&Distance, &[0.0, 0.5, 2.0]).is_err());
/// ```
///
/// # Errors
/// [`Error::InvalidKernel`] with the first fault found, or any error of [`Kernel::covariance`].
pub fn check_conformance(kernel: &impl Kernel, x: &(impl AsPoints + ?Sized)) -> Result<()> {
    let tiled = kernel.covariance(x)?;
    if tiled.is_empty() { Ok(()) } else { check(kernel, x.as_points()?.view(), tiled.view()) }
}

fn check(kernel: &dyn Kernel, x: ArrayView2<f64>, tiled: ArrayView2<f64>) -> Result<()> {
    let (mut parts, points) = (kernel.checked_parts()?, Points::new(x));
    parts.leaves_mut().into_iter().try_for_each(|part| part.adopt(x, true))?;
    let covariance = Covariance::new(&parts, x.ncols())?;
    covariance.ensure_valid_on(points.all())?;

    let rows: Vec<Vec<f64>> = x.rows().into_iter().map(|row| row.to_vec()).collect();
    for ((i, j), value) in tiled.indexed_iter() {
        let plain = kernel.eval(&rows[i], &rows[j]);
        if (value - plain).abs() > 1e-10 * tiled[[i, i]].sqrt() * tiled[[j, j]].sqrt() {
            return Err(Error::invalid_kernel(format!("[{i}, {j}] is {value:?} in a tile, but {plain:?} by `eval`")));
        }
    }

    // Weights uᵢvⱼ test both forms of the derivatives.
    let [u, v] = [3.0, 7.0].map(|rate| (0..rows.len()).map(|i| (rate * i as f64).cos()).collect::<Vec<_>>());
    let weights: Vec<f64> = u.iter().flat_map(|u| v.iter().map(move |v| u * v)).collect();
    let pairs = Pairs::grid(points.all(), points.all());
    let [mut gradient, mut products] = [1, v.len()].map(|width| vec![0.0; covariance.parameter_count * width]);
    covariance.add_gradient(pairs, &weights, &mut gradient);
    covariance.add_products(pairs, &u, &mut products);
    // As one part of a user's, the whole kernel is differentiated numerically.
    let opaque = Composite::custom(Composite { parts: Ok(parts.clone()) }.boxed(), "");
    let mut differences = vec![0.0; gradient.len()];
    Covariance::new(&opaque.parts?, x.ncols())?.add_gradient(pairs, &weights, &mut differences);
    let entries = parts.leaves().into_iter().flat_map(Part::entries).enumerate();
    for (index, Entry { name, parameter, .. }) in entries.filter(|(_, entry)| !entry.parameter.is_fixed) {
        let (exact, numerical) =
            ([gradient[index], dot(&products[index * v.len()..][..v.len()], &v)], differences[index]);
        let size = if parameter.value == 0.0 { 1.0 } else { parameter.value.abs() };
        let slack = 1e-5 * numerical.abs() + 1e-7 * tiled.diag().sum() / size;
        if let Some(exact) = exact.iter().find(|exact| !(-slack..=slack).contains(&(*exact - numerical))) {
            return Err(Error::invalid_kernel(format!(
                "its slope by {name} is {exact:?}, but {numerical:?} by `eval`"
            )));
        }
    }
    Ok(())
}

impl Covariance {
    /// Tries a user's kernel on a spread of the points, because noise could hide its faults from a factorisation.
    pub(crate) fn spot_check(&self, x: ArrayView2<f64>) -> Result<()> {
        if !self.has_custom_part || x.nrows() == 0 {
            return Ok(());
        }
        self.ensure_valid_on(Points::new(x.slice(ndarray::s![..;x.nrows().div_ceil(24), ..])).all())
    }

    fn ensure_valid_on(&self, x: Span) -> Result<()> {
        let mut matrix = Array2::zeros((x.len(), x.len()));
        self.fill_block(x, x, matrix.view_mut());
        self.ensure_finite("a covariance", &matrix)?;
        ensure_symmetric("its matrix", matrix.view()).map_err(|error| Error::invalid_kernel(error.to_string()))?;
        // Raising the diagonal a little makes a singular matrix pass, and an indefinite one fail at a clear pivot.
        let least = matrix.fold(0.0, |largest: f64, value| largest.max(value.abs())) * 1e-14 + f64::MIN_POSITIVE;
        matrix.diag_mut().mapv_inplace(|variance| variance * (1.0 + 1e-8) + least);
        Factor::new(&matrix.view()).map(drop).map_err(Error::from_kernel_matrix)
    }
}
