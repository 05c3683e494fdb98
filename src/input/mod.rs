//! What users pass in, its checks, and the layout that the rest of the crate works on.

mod forms;
mod points;

use std::ops::Range;

pub use forms::{AsPoints, AsValues};
use ndarray::{ArrayView, ArrayView1, ArrayView2, Dimension, IntoDimension, Zip, s};
pub(crate) use points::{Points, Span};

use crate::core::linalg::{collected, ensure_available};
use crate::core::parallel::{self, blocks};
use crate::core::simd::with_simd;
use crate::error::{Error, Result, ensure_count};

/// The largest magnitude of a coordinate or a target. Squares and their sums stay finite.
pub(crate) const LARGEST: f64 = 1e100;
/// The largest variance: the square of [`LARGEST`], with room to spare.
pub(crate) const LARGEST_VARIANCE: f64 = 1e250;

/// The numbers in their logical order. Where they may be many, [`ensure_room`] comes first.
pub(crate) fn copied<D: Dimension>(array: ArrayView<f64, D>) -> Vec<f64> {
    match array.as_slice() {
        Some(values) => collected(values.iter().copied()),
        None => array.as_standard_layout().into_owned().into_raw_vec_and_offset().0,
    }
}

/// Succeeds if there is memory for a copy of this many rows and columns of the user's.
pub(crate) fn ensure_room(rows: usize, columns: usize) -> Result<()> {
    ensure_available(rows, columns).map_err(Error::too_large("a copy of the input", "use fewer rows"))
}

/// Succeeds if every number lies in `low..=high`, and otherwise names the first that doesn't.
pub(crate) fn ensure_within<D: Dimension>(name: &str, array: ArrayView<f64, D>, low: f64, high: f64) -> Result<()> {
    let is_within = |value: f64| (low <= value) & (value <= high);
    // No early exit, so that the usual case is vectorised.
    let is_fine = match array.as_slice_memory_order() {
        Some(values) => with_simd!(|_simd| values.iter().filter(|value| is_within(**value)).count() == values.len()),
        None => array.fold(true, |all, &value| all & is_within(value)),
    };
    if is_fine {
        return Ok(());
    }
    array.indexed_iter().find(|(_, value)| !is_within(**value)).map_or(Ok(()), |(index, &value)| {
        let argument = format!("{name}{:?}", index.into_dimension().as_array_view().to_vec());
        Err(Error::invalid_value(argument, value, format!("a finite number from {low:?} to {high:?}")))
    })
}

/// Checks the number of columns if `width` gives one. No rows at all fit any width.
pub(crate) fn ensure_width(name: &str, x: ArrayView2<f64>, width: Option<usize>) -> Result<()> {
    let reason = "points are rows with one column for each input, and a 1-D list is many points of one column";
    match width.unwrap_or(x.ncols().max(1)) {
        expected if x.nrows() == 0 || x.ncols() == expected => Ok(()),
        expected => ensure_count(format!("the number of columns of {name}"), x.ncols(), expected, reason),
    }
}

/// Checks coordinates, and their [width](ensure_width).
pub(crate) fn ensure_points(name: &str, x: ArrayView2<f64>, width: Option<usize>) -> Result<()> {
    ensure_width(name, x, width)?;
    match x.ncols() {
        1 => ensure_within(name, x.column(0), -LARGEST, LARGEST),
        _ => ensure_within(name, x, -LARGEST, LARGEST),
    }
}

/// Checks that there is one finite value for each of `rows` rows.
pub(crate) fn ensure_values(name: &str, values: ArrayView1<f64>, rows: usize) -> Result<()> {
    ensure_count(format!("the length of {name}"), values.len(), rows, "one value for each row")?;
    ensure_within(name, values, -LARGEST, LARGEST)
}

/// Checks that a matrix is square, finite, and symmetric to rounding.
pub(crate) fn ensure_symmetric(argument: &'static str, matrix: ArrayView2<f64>) -> Result<()> {
    ensure_count(format!("the number of columns of {argument}"), matrix.ncols(), matrix.nrows(), "it must be square")?;
    // Square blocks keep the mirrored entries in the cache.
    let is_plain = |rows: Range<usize>| {
        blocks(0..rows.end, 32).all(|columns| {
            let (block, mirror) =
                (matrix.slice(s![rows.clone(), columns.clone()]), matrix.slice(s![columns, rows.clone()]));
            Zip::from(block).and(mirror.t()).fold(true, |all, a, b| all & (a == b) & (a.abs() <= LARGEST_VARIANCE))
        })
    };
    if !parallel::map(parallel::flops([20, matrix.len()]), blocks(0..matrix.nrows(), 32).rev(), is_plain)
        .contains(&false)
    {
        return Ok(());
    }
    ensure_within(argument, matrix, -LARGEST_VARIANCE, LARGEST_VARIANCE)?;
    let slack = matrix.diag().mapv(|variance| 1e-5 * variance.abs().sqrt());
    for (row, column) in (0..matrix.nrows()).flat_map(|row| (0..row).map(move |column| (row, column))) {
        let (value, mirrored) = (matrix[[row, column]], matrix[[column, row]]);
        if (value - mirrored).abs() > slack[row] * slack[column] {
            return Err(Error::NotSymmetric { argument, row, column, value, mirrored });
        }
    }
    Ok(())
}
