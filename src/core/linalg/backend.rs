//! The routines that come from a library: faer's, or with the feature `lapack` those of a BLAS and a LAPACK.

#[cfg(not(feature = "lapack"))]
pub(super) use with_faer::*;
#[cfg(feature = "lapack")]
pub(super) use with_lapack::*;

/// Everything here stays on the calling thread: faer's own threads spin, which starves a pool that has other work.
#[cfg(not(feature = "lapack"))]
#[expect(unsafe_code, reason = "a strided view can only change its type through a pointer")]
mod with_faer {
    use faer::linalg::matmul::matmul;
    use faer::{Accum, MatMut, MatRef, Par};
    use ndarray::{ArrayView2, ArrayViewMut2};

    pub(crate) const HAS_OWN_THREADS: bool = false;

    /// out += factor·a·b
    pub(crate) fn multiply_add(out: ArrayViewMut2<f64>, factor: f64, a: ArrayView2<f64>, b: ArrayView2<f64>) {
        matmul(view_mut(out), Accum::Add, view(a), view(b), factor, Par::Seq);
    }

    fn view(a: ArrayView2<'_, f64>) -> MatRef<'_, f64> {
        // SAFETY: the same elements, borrowed for the same lifetime.
        unsafe { MatRef::from_raw_parts(a.as_ptr(), a.nrows(), a.ncols(), a.strides()[0], a.strides()[1]) }
    }

    fn view_mut(mut a: ArrayViewMut2<'_, f64>) -> MatMut<'_, f64> {
        // SAFETY: the same elements, whose unique borrow is given up for the same lifetime.
        unsafe { MatMut::from_raw_parts_mut(a.as_mut_ptr(), a.nrows(), a.ncols(), a.strides()[0], a.strides()[1]) }
    }
}

#[cfg(feature = "lapack")]
mod with_lapack {
    use ndarray::linalg::general_mat_mul;
    use ndarray::{ArrayView2, ArrayViewMut2};
    use ndarray_linalg as _;

    pub(crate) const HAS_OWN_THREADS: bool = true;

    pub(crate) fn multiply_add(mut out: ArrayViewMut2<f64>, factor: f64, a: ArrayView2<f64>, b: ArrayView2<f64>) {
        general_mat_mul(factor, &a, &b, 1.0, &mut out);
    }
}
