//! The forms in which points and values are accepted.

use ndarray::{Array1, Array2, ArrayBase, ArrayRef, ArrayView1, Axis, CowArray, Data, Dimension, Ix1, Ix2, aview2};

use super::ensure_room;
use crate::error::{Result, ensure_count};

/// Points, one a row: a 2-D array or view in any layout, or a slice, array or `Vec` of rows. A 1-D list of numbers
/// is that many points of one column.
///
/// ```
/// use gaussian_process::{Kernel, kernel::Rbf, ndarray::array};
///
/// let expected = Rbf::new(1.0).covariance(&array![[0.0], [2.0]])?;
/// assert_eq!(Rbf::new(1.0).covariance(&[0.0, 2.0])?, expected);
/// assert_eq!(Rbf::new(1.0).covariance(&vec![vec![0.0], vec![2.0]])?, expected);
/// # Ok::<(), gaussian_process::Error>(())
/// ```
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a list of points",
    note = "give rows of `f64`: `&[1.5]` is one point of one column, and `&[[1.0, 2.0]]` one point of two"
)]
pub trait AsPoints {
    /// The points as a matrix, borrowed if their layout allows.
    ///
    /// # Errors
    /// If the rows differ in length, or there is no memory to gather them.
    fn as_points(&self) -> Result<CowArray<'_, f64, Ix2>>;
}

/// A list of numbers: a 1-D array or view with any stride, or a slice, array or `Vec`.
///
/// ```
/// use gaussian_process::{AsValues, ndarray::array};
///
/// assert_eq!(array![[1.0, 2.0], [3.0, 4.0]].column(1).as_values(), [2.0, 4.0].as_values());
/// ```
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a list of `f64`",
    note = "give a slice, array, `Vec` or 1-D `ndarray` of `f64`, such as `&[1.5]` or `&table.column(0)`"
)]
pub trait AsValues {
    /// The numbers as a view.
    fn as_values(&self) -> ArrayView1<'_, f64>;
}

impl AsValues for [f64] {
    fn as_values(&self) -> ArrayView1<'_, f64> {
        self.into()
    }
}

impl AsValues for ArrayRef<f64, Ix1> {
    fn as_values(&self) -> ArrayView1<'_, f64> {
        self.view()
    }
}

impl AsPoints for ArrayRef<f64, Ix1> {
    fn as_points(&self) -> Result<CowArray<'_, f64, Ix2>> {
        Ok(self.view().insert_axis(Axis(1)).into())
    }
}

impl AsPoints for ArrayRef<f64, Ix2> {
    fn as_points(&self) -> Result<CowArray<'_, f64, Ix2>> {
        Ok(self.view().into())
    }
}

impl AsPoints for [f64] {
    fn as_points(&self) -> Result<CowArray<'_, f64, Ix2>> {
        Ok(self.as_values().insert_axis(Axis(1)).into())
    }
}

impl<const N: usize> AsPoints for [[f64; N]] {
    fn as_points(&self) -> Result<CowArray<'_, f64, Ix2>> {
        Ok(aview2(self).into())
    }
}

macro_rules! separate_rows {
    ($($row:ty),*) => {$(
        impl AsPoints for [$row] {
            fn as_points(&self) -> Result<CowArray<'_, f64, Ix2>> {
                let width = self.first().map_or(0, |row| row.len());
                if let Some(index) = self.iter().position(|row| row.len() != width) {
                    ensure_count(format!("the length of row {index}"), self[index].len(), width, "that of row 0")?;
                }
                ensure_room(self.len(), width)?;
                Ok(Array2::from_shape_fn((self.len(), width), |(row, column)| self[row][column]).into())
            }
        }
    )*};
}
separate_rows!(Vec<f64>, &Vec<f64>, &[f64], Array1<f64>, ArrayView1<'_, f64>);

/// Owners of, and references to, any of the forms above.
macro_rules! containers {
    ($form:ident, $method:ident -> $result:ty) => {
        containers!($form, $method, $result, [T] Vec<T> => [T]);
        containers!($form, $method, $result, [T, const N: usize] [T; N] => [T]);
        containers!($form, $method, $result, [T: ?Sized] &T => T);
        containers!($form, $method, $result, [S: Data<Elem = f64>, D: Dimension] ArrayBase<S, D> => ArrayRef<f64, D>);
    };
    ($form:ident, $method:ident, $result:ty, [$($generics:tt)*] $outer:ty => $inner:ty) => {
        impl<$($generics)*> $form for $outer where $inner: $form {
            fn $method(&self) -> $result {
                <$inner>::$method(self)
            }
        }
    };
}
containers!(AsPoints, as_points -> Result<CowArray<'_, f64, Ix2>>);
containers!(AsValues, as_values -> ArrayView1<'_, f64>);
