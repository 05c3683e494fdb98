//! Draws from a prior with zero mean that need no covariance matrix.

mod features;
mod frequency;
mod sampler;

pub(crate) use features::Features;
