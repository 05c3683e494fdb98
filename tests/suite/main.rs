//! The integration tests, in one program so that they link once.

mod draws;
mod fitting;
mod kernels;
mod model;
mod normal;
mod solvers;
mod support;
