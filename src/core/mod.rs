//! The tuned core: SIMD, threads, and dense linear algebra. It knows nothing of kernels or models.

pub(crate) mod linalg;
pub(crate) mod parallel;
pub(crate) mod segments;
pub(crate) mod simd;
pub(crate) mod vectors;
