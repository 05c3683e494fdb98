//! The default back end, in pure Rust.

use faer::linalg::matmul::matmul;
use faer::{Accum, MatMut, MatRef, Par};
use ndarray::{ArrayView2, ArrayViewMut2};

use crate::core::linalg::{Entries, Factor};

/// faer's threads spin, which starves a pool that has other work, so they are never used.
pub(crate) const HAS_OWN_THREADS: bool = false;

#[expect(unsafe_code, reason = "a strided view can only change its type through a pointer")]
pub(crate) fn multiply_add(mut out: ArrayViewMut2<f64>, factor: f64, a: ArrayView2<f64>, b: ArrayView2<f64>) {
    // SAFETY: each view has the elements of one that is borrowed until the call ends, uniquely in the case of `out`.
    let (out, [a, b]) = unsafe {
        (
            MatMut::from_raw_parts_mut(out.as_mut_ptr(), out.nrows(), out.ncols(), out.strides()[0], out.strides()[1]),
            [a, b].map(|x| MatRef::from_raw_parts(x.as_ptr(), x.nrows(), x.ncols(), x.strides()[0], x.strides()[1])),
        )
    };
    matmul(out, Accum::Add, a, b, factor, Par::Seq);
}

/// Factoring in strips is faster than faer's routine, in half the memory.
pub(crate) fn factor(_: &dyn Entries, _negligible: f64) -> Option<Factor> {
    None
}
