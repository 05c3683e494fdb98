//! Gaussian-process regression.

mod core;
