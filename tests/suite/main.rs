//! The integration tests, in one program so that they link once.

mod combinations;
mod discovery;
mod draws;
mod fitting;
mod hybrid;
mod inputs;
mod kernels;
mod likelihoods;
mod linalg;
mod model;
mod normal;
#[cfg(feature = "plot")]
mod plot;
mod properties;
mod reference;
#[cfg(target_os = "linux")]
mod resources;
mod rows;
#[cfg(feature = "serde")]
mod saving;
mod series;
mod solvers;
mod sparse;
mod support;
mod tables;
mod threads;
mod uncertainty;
mod vecchia;
