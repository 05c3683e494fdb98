//! Large factorisations by whichever LAPACK `ndarray-linalg` is linked to.

use std::sync::Mutex;

use ndarray_linalg::{CholeskyInplace, UPLO};

use super::array::matrix_mut;
use super::entries::{Entries, fill_row};
use super::factor::Factor;
use super::registers::flushed;
use super::rows::{Rows, WIDTH};
use crate::core::parallel::{self, blocks};

// `ndarray-linalg` would also ask for a libcblas, which Debian lacks and nothing here calls.
#[cfg(feature = "netlib-system")]
#[expect(unsafe_code, reason = "it declares nothing")]
#[link(name = "lapack")]
#[link(name = "blas")]
unsafe extern "C" {}

/// One call at a time: an OpenBLAS that was built without threads or `USE_LOCKING` shares its buffers among callers,
/// and a library that has threads uses all cores in one call.
static LIBRARY: Mutex<()> = Mutex::new(());

/// Smaller matrices don't repay the change of layout.
const SMALLEST: usize = 512;
/// With this start on the square that they are copied from, the strips never catch up with it.
const HEAD_START: usize = 4 * WIDTH * WIDTH;

/// Factors a square matrix, and turns it into strips in place. Any failure is left for the caller to find and report.
pub(super) fn factor(entries: &dyn Entries, negligible: f64) -> Option<Factor> {
    let size = Some(entries.size()).filter(|&size| size >= SMALLEST)?;
    let mut allocation = Rows::new((HEAD_START + size * size).div_ceil(WIDTH)).ok()?;
    let values = allocation.as_flattened_mut();
    let square = &mut values[HEAD_START..][..size * size];
    // LAPACK lets values decay into subnormal numbers, unless a constant far below rounding holds them up.
    let support = 1e-100 * entries.diagonal().iter().copied().fold(f64::MAX, f64::min);
    let flops = parallel::flops([square.len() / 2, entries.flops_per_entry()]);
    parallel::map(flops, square.chunks_mut(size).enumerate(), |(i, row)| {
        fill_row(entries, i, &mut row[..=i]);
        row[..i].iter_mut().for_each(|entry| *entry += support);
    });
    let turn = parallel::lock(&LIBRARY);
    matrix_mut(size, size, square).reversed_axes().cholesky_inplace(UPLO::Upper).ok()?;
    drop(turn);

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
