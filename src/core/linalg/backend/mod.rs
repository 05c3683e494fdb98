//! What comes from a library: faer by default, or with the feature `lapack` a BLAS and a LAPACK.
//!
//! Each back end has the same three items. `multiply_add` is the general matrix product, `factor` may take over a whole
//! Cholesky factorisation, and `HAS_OWN_THREADS` says whether those spread over cores by themselves.

#[cfg_attr(not(feature = "lapack"), path = "faer.rs")]
#[cfg_attr(feature = "lapack", path = "lapack.rs")]
mod library;

pub(crate) use library::multiply_add;
pub(super) use library::{HAS_OWN_THREADS, factor};
