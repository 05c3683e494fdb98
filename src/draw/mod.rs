//! Draws from a prior with zero mean that need no covariance matrix: as functions, and on regular grids.

mod function;
mod grid;

pub(crate) use function::Features;
pub use grid::grid;
pub(crate) use grid::{GridSampler, Lattice};

use crate::kernel::covariance::Leaf;
use crate::kernel::{BuiltIn, Role, Tree};

/// The kernel's variance. For a dot product, only a number that scales with it.
fn variance(tree: &Tree<Leaf>) -> f64 {
    tree.evaluate(&|leaf| built_in(leaf).variance() + built_in(leaf).value(Role::Bias))
}

fn built_in(leaf: &Leaf) -> &BuiltIn {
    leaf.part.built_in().expect("a user's kernel is refused first")
}
