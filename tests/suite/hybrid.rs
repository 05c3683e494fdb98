//! The hybrid solver.
