//! The back end on whichever BLAS and LAPACK `ndarray-linalg` is linked to.

use ndarray::linalg::general_mat_mul;
use ndarray::{ArrayView2, ArrayViewMut2};
use ndarray_linalg::{CholeskyInplace, UPLO};

use crate::core::linalg::memory::Rows;
use crate::core::linalg::panel::WIDTH;
use crate::core::linalg::registers::flushed;
use crate::core::linalg::{Entries, Factor, fill_row, matrix_mut};
use crate::core::parallel::{self, blocks};

pub(crate) const HAS_OWN_THREADS: bool = true;

/// Smaller matrices don't repay the change of layout.
const SMALLEST: usize = 512;
/// With this start on the square that they are copied from, the strips never catch up with it.
const HEAD_START: usize = 4 * WIDTH * WIDTH;

pub(crate) fn multiply_add(mut out: ArrayViewMut2<f64>, factor: f64, a: ArrayView2<f64>, b: ArrayView2<f64>) {
    general_mat_mul(factor, &a, &b, 1.0, &mut out);
}

/// Factors a square matrix, and turns it into strips in place. Any failure is left for the caller to find and report.
pub(crate) fn factor(entries: &dyn Entries, negligible: f64) -> Option<Factor> {
    let size = Some(entries.size()).filter(|&size| size >= SMALLEST)?;
    let mut allocation = Rows::new((HEAD_START + size * size).div_ceil(WIDTH)).ok()?;
    let values = allocation.as_flattened_mut();
    let square = &mut values[HEAD_START..][..size * size];
    // LAPACK lets values decay into subnormal numbers, unless a constant far below rounding holds them up.
    let support = 1e-100 * entries.diagonal().iter().copied().fold(f64::MAX, f64::min);
    parallel::map(square.len() * entries.flops_per_entry() / 2, square.chunks_mut(size).enumerate(), |(i, row)| {
        fill_row(entries, i, &mut row[..=i]);
        row[..i].iter_mut().for_each(|entry| *entry += support);
    });
    matrix_mut(size, size, square).reversed_axes().cholesky_inplace(UPLO::Upper).ok()?;

    let mut start = 0;
    for rows in blocks(0..size, WIDTH) {
        let (strip, lower) = values[start..].split_at_mut(HEAD_START + rows.start * size - start);
        let strip = &mut strip.as_chunks_mut::<WIDTH>().0[..rows.start + WIDTH + 1];
        strip.fill([0.0; WIDTH]);
        for (j, (i, row)) in rows.clone().zip(lower.chunks(size)).enumerate() {
            strip.iter_mut().zip(&row[..=i]).for_each(|(to, from)| to[j] = flushed(*from, negligible));
            strip[rows.start + WIDTH][j] = row[i].recip();
        }
        start += strip.len() * WIDTH;
    }
    Some(Factor::default().with_strips(allocation, size, negligible))
}
