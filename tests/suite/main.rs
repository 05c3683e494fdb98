//! The integration tests, in one program so that they link once.

mod draws;
mod solvers;
mod support;
