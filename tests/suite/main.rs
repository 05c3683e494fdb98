//! The integration tests, in one program so that they link once.

mod solvers;
mod support;
