//! Matrix products, shared out among threads.

use gemm_common::Parallelism;
use ndarray::{ArrayView2, ArrayViewMut2, Axis};

use super::array::mirror_lower;
use super::registers::HEIGHT;
use super::rows::{Rows, WIDTH, pack, unpack};
use super::square::{Extent, Shape, subtract_panels};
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
        parallel::map(flops, pieces, |(out, b)| multiply_add_here(out, factor, a.view(), b.view()));
    } else {
        multiply_add_here(out, factor, a.view(), b.view());
    }
}

/// As [`multiply_add`], on the calling thread. It brings the views to the form that the `gemm` crate gives to its kernels:
/// `out` by columns, and both it and `a` forwards in memory.
#[expect(unsafe_code, reason = "the product takes pointers and strides")]
pub(super) fn multiply_add_here<'a>(
    mut out: ArrayViewMut2<f64>,
    factor: f64,
    mut a: ArrayView2<'a, f64>,
    mut b: ArrayView2<'a, f64>,
) {
    assert_eq!((a.nrows(), a.ncols(), b.ncols()), (out.nrows(), b.nrows(), out.ncols()));
    if out.strides()[1].abs() < out.strides()[0].abs() {
        (out, a, b) = (out.reversed_axes(), b.reversed_axes(), a.reversed_axes());
    }
    for (axis, operand) in [(0, &mut a), (1, &mut b)] {
        if out.strides()[axis] < 0 {
            out.invert_axis(Axis(axis));
            operand.invert_axis(Axis(axis));
        }
    }
    if a.strides()[1] < 0 {
        a.invert_axis(Axis(1));
        b.invert_axis(Axis(0));
    }
    let ((m, n), k, product) = (out.dim(), a.ncols(), gemm_f64::gemm::f64::get_gemm_fn());
    let [[out_0, out_1], [a_0, a_1], [b_0, b_1]] =
        [out.strides(), a.strides(), b.strides()].map(|both| [both[0], both[1]]);
    let (out, a, b, alone) = (out.as_mut_ptr(), a.as_ptr(), b.as_ptr(), Parallelism::None);
    // SAFETY: the shapes agree, and each pointer with its strides is a view that is borrowed until the call ends, uniquely
    // in the case of `out`.
    unsafe {
        product(m, n, k, out, out_1, out_0, true, a, a_1, a_0, b, b_1, b_0, 1.0, factor, false, false, false, alone)
    }
}

/// out += factor·aᵀa, for a symmetric `out`.
pub(crate) fn add_gram(mut out: ArrayViewMut2<f64>, factor: f64, a: ArrayView2<f64>) {
    add_lower_gram(out.view_mut(), factor, a);
    mirror_lower(out);
}

/// As [`add_gram`], only up to the diagonal: what is above it ends up arbitrary.
pub(crate) fn add_lower_gram(mut out: ArrayViewMut2<f64>, factor: f64, a: ArrayView2<f64>) {
    let size = out.nrows();
    let depth = (PACKED / size.max(1)).max(256).min(a.nrows()).max(1).next_multiple_of(HEIGHT);
    let mut packed = Rows::scratch(depth * size.div_ceil(WIDTH));
    for a in a.axis_chunks_iter(Axis(0), depth) {
        let panels = packed.chunks_mut(depth).zip(a.axis_chunks_iter(Axis(1), WIDTH));
        parallel::map(a.len().saturating_mul(16), panels, |(panel, a)| {
            pack(panel, a);
            panel[a.nrows()..].fill([0.0; WIDTH]);
        });
        let panel = |index: usize| &packed[index * depth..][..a.nrows().next_multiple_of(HEIGHT)];
        let bands = out.axis_chunks_iter_mut(Axis(0), WIDTH).enumerate().rev();
        parallel::map(parallel::flops([size, a.len()]), bands, |(i, mut band)| {
            for (j, out) in band.axis_chunks_iter_mut(Axis(1), WIDTH).enumerate().take(i + 1) {
                let mut tile = [[0.0; WIDTH]; WIDTH];
                let shape = if i == j { Shape::Lower } else { Shape::Full };
                subtract_panels(
                    &mut tile,
                    [panel(i), panel(j)],
                    Extent { shape, ..Extent::full(out.nrows(), out.ncols()) },
                );
                unpack(out, &tile, &[factor; WIDTH], |entry, product| entry - product);
            }
        });
    }
}
