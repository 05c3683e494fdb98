//! Dense linear algebra on symmetric matrices whose entries are computed on demand.

mod array;
mod batch;
mod cholesky;
mod entries;
mod factor;
mod inverse;
#[cfg(feature = "lapack")]
mod lapack;
mod memory;
mod panel;
mod pivoting;
mod product;
mod registers;
mod removal;
mod root;
mod rows;
mod small;
mod solve;
mod square;
mod table;
#[cfg(test)]
mod tests;

pub(crate) use array::{copy_transposed, mirror_lower};
pub(crate) use batch::{Across, Batch, LANES, dots};
pub(crate) use entries::{Entries, Failure, TILE, to_array};
pub(crate) use factor::Factor;
pub(crate) use memory::*;
pub(crate) use product::{add_gram, add_lower_gram, multiply_add};
pub(crate) use root::{Root, rounding_tolerances};
pub(crate) use small::Small;
pub(crate) use table::Table;
