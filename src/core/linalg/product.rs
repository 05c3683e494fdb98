//! Matrix products, shared out among threads.

use faer::linalg::matmul::matmul;
use faer::{Accum, MatMut, MatRef, Par};
use ndarray::{ArrayView2, ArrayViewMut2, Axis};

use super::array::mirror_lower;
use super::panel::subtract_product;
use super::rows::{Rows, WIDTH, pack, unpack};
use crate::core::parallel;

/// The entries that are copied into panels at a time.
const PACKED: usize = 1 << 18;

/// out += factor·a·b
pub(crate) fn multiply_add(mut out: ArrayViewMut2<f64>, factor: f64, a: ArrayView2<f64>, b: ArrayView2<f64>) {
    // A thin product takes as long to read its factors as one of 16 rows takes to compute.
    let flops = parallel::flops([2, out.nrows().max(16), out.ncols(), a.ncols()]);
    if out.nrows() > out.ncols() {
        multiply_add(out.reversed_axes(), factor, b.t(), a.t());
    } else if parallel::is_worthwhile(flops) {
        let width = out.ncols().div_ceil(parallel::threads(flops)).next_multiple_of(8);
        let pieces = out.axis_chunks_iter_mut(Axis(1), width).zip(b.axis_chunks_iter(Axis(1), width));
        parallel::map(flops, pieces, |(out, b)| multiply_add_here(out, factor, a, b));
    } else {
        multiply_add_here(out, factor, a, b);
    }
}

/// As [`multiply_add`], on the calling thread. The threads of faer itself spin, which would starve a busy pool.
#[expect(unsafe_code, reason = "a strided view can only change its type through a pointer")]
pub(super) fn multiply_add_here(mut out: ArrayViewMut2<f64>, factor: f64, a: ArrayView2<f64>, b: ArrayView2<f64>) {
    // SAFETY: each view has the elements of one that is borrowed until the call ends, uniquely in the case of `out`.
    let (out, [a, b]) = unsafe {
        (
            MatMut::from_raw_parts_mut(out.as_mut_ptr(), out.nrows(), out.ncols(), out.strides()[0], out.strides()[1]),
            [a, b].map(|x| MatRef::from_raw_parts(x.as_ptr(), x.nrows(), x.ncols(), x.strides()[0], x.strides()[1])),
        )
    };
    matmul(out, Accum::Add, a, b, factor, Par::Seq);
}

/// out += factor·aᵀa, for a symmetric `out`.
pub(crate) fn add_gram(mut out: ArrayViewMut2<f64>, factor: f64, a: ArrayView2<f64>) {
    add_lower_gram(out.view_mut(), factor, a);
    mirror_lower(out);
}

/// As [`add_gram`], only up to the diagonal: what is above it ends up arbitrary.
pub(crate) fn add_lower_gram(mut out: ArrayViewMut2<f64>, factor: f64, a: ArrayView2<f64>) {
    let size = out.nrows();
    let depth = (PACKED / size.max(1)).max(256).min(a.nrows()).max(1);
    let mut packed = Rows::scratch(depth * size.div_ceil(WIDTH));
    for a in a.axis_chunks_iter(Axis(0), depth) {
        let panels = packed.chunks_mut(depth).zip(a.axis_chunks_iter(Axis(1), WIDTH));
        parallel::map(a.len().saturating_mul(16), panels, |(panel, a)| pack(panel, a));
        let panel = |index: usize| &packed[index * depth..][..a.nrows()];
        let bands = out.axis_chunks_iter_mut(Axis(0), WIDTH).enumerate().rev();
        parallel::map(parallel::flops([size, a.len()]), bands, |(i, mut band)| {
            for (j, out) in band.axis_chunks_iter_mut(Axis(1), WIDTH).enumerate().take(i + 1) {
                let mut tile = [[0.0; WIDTH]; WIDTH];
                subtract_product(&mut tile, 0..out.nrows(), |_| 0..out.ncols(), [panel(i), panel(j)]);
                unpack(out, &tile, &[factor; WIDTH], |entry, product| entry - product);
            }
        });
    }
}
