//! The parts of the suite that reach the LAPACK back end, in a program that is quick to build.

#[path = "suite/linalg.rs"]
mod linalg;
#[expect(dead_code, reason = "the rest of the suite uses more of it")]
#[path = "suite/support.rs"]
mod support;
#[path = "suite/threads.rs"]
mod threads;
