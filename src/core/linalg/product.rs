//! Matrix products, shared out among threads.

use ndarray::{ArrayView2, ArrayViewMut2, Axis, s};

use super::backend;
use super::panel::WIDTH;
use crate::core::parallel::{self, blocks};

/// The part of `flops` that is ours to share out.
pub(super) fn shareable(flops: usize) -> usize {
    if backend::HAS_OWN_THREADS { 0 } else { flops }
}

/// out += factor·a·b
pub(crate) fn multiply_add(mut out: ArrayViewMut2<f64>, factor: f64, a: ArrayView2<f64>, b: ArrayView2<f64>) {
    // A thin product takes as long to read its factors as one of 16 rows takes to compute.
    let flops = shareable(2 * out.nrows().max(16) * out.ncols() * a.ncols());
    if out.nrows() > out.ncols() {
        multiply_add(out.reversed_axes(), factor, b.t(), a.t());
    } else if parallel::is_worthwhile(flops) {
        let width = out.ncols().div_ceil(rayon::current_num_threads()).next_multiple_of(8);
        let pieces = out.axis_chunks_iter_mut(Axis(1), width).zip(b.axis_chunks_iter(Axis(1), width));
        parallel::map(flops, pieces, |(out, b)| backend::multiply_add(out, factor, a, b));
    } else {
        backend::multiply_add(out, factor, a, b);
    }
}

/// out += factor·aᵀa, for a symmetric `out`.
pub(crate) fn add_gram(mut out: ArrayViewMut2<f64>, factor: f64, a: ArrayView2<f64>) {
    let (size, flops) = (out.nrows(), shareable(out.len() * a.nrows()));
    let count =
        if parallel::is_worthwhile(flops) || backend::HAS_OWN_THREADS { 2 * rayon::current_num_threads() } else { 1 };
    let height = size.div_ceil(count).max(1).next_multiple_of(WIDTH);
    let bands = out.axis_chunks_iter_mut(Axis(0), height).enumerate().rev();
    parallel::map(flops, bands, |(index, mut band)| {
        let (start, end) = (index * height, index * height + band.nrows());
        let own = a.slice(s![.., start..end]);
        backend::multiply_add(band.slice_mut(s![.., ..start]), factor, own.t(), a.slice(s![.., ..start]));
        backend::add_lower_gram(band.slice_mut(s![.., start..end]), factor, own);
    });
    mirror_lower(out);
}

/// Copies the lower triangle over the upper one.
pub(super) fn mirror_lower(mut matrix: ArrayViewMut2<f64>) {
    for band in blocks(0..matrix.nrows(), 8) {
        for j in band.start..matrix.nrows() {
            for i in band.start..band.end.min(j) {
                matrix[[i, j]] = matrix[[j, i]];
            }
        }
    }
}
