//! Exact draws at the nodes of a regular grid, jointly with some anchors that may lie anywhere.
//!
//! The kernel is cut into valid kernels that are drawn independently: trends and plane waves, which have low rank;
//! [`separable`] terms, which hold all that reaches far; and the rest, for a circulant [`embedding`].

mod embedding;
mod lattice;
mod plan;
mod separable;
mod torus;

use embedding::Embedding;
pub(crate) use lattice::Lattice;
pub use lattice::grid;
use ndarray::{Array2, ArrayView2, ArrayViewMut2, Axis, s};
use plan::Plan;
use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};

use super::built_in;
use crate::core::linalg::{self, Root, rounding_tolerances};
use crate::error::{Error, Result};
use crate::input::{Points, Span};
use crate::kernel::covariance::Leaf;
use crate::kernel::family::Rank;
use crate::kernel::{Covariance, Tree};

pub(crate) struct GridSampler<'a> {
    sites: Sites,
    plan: Plan,
    anchors: &'a Points,
    /// For the anchors that are on one.
    anchor_nodes: Vec<Option<usize>>,
    of_low_rank: Option<Covariance>,
}

/// Where a stationary kernel is to be drawn. Its columns are the axes of the lattice.
struct Sites {
    kernel: Covariance,
    lattice: Lattice,
    /// The anchors that are on no node, as offsets from the first node.
    loose: Points,
}

impl<'a> GridSampler<'a> {
    /// Nothing if the kernel doesn't suit, or a root of the covariance matrix gives `count` draws sooner.
    pub(crate) fn new(kernel: &Covariance, lattice: Lattice, anchors: &'a Points, count: usize) -> Option<Self> {
        let is_finite = |leaf: &&Leaf| {
            leaf.part.built_in().is_some_and(|kernel| matches!(kernel.family.on_grid.rank, Rank::Finite))
        };
        let (finite, others) =
            kernel.tree.terms().iter().cloned().partition(|term| term.leaves().iter().all(is_finite));
        let sum = |terms: Vec<_>| (!terms.is_empty()).then(|| Covariance { tree: Tree::Sum(terms), ..*kernel });
        let mut kernel = sum(others).filter(Covariance::is_stationary)?;
        for axis in kernel.tree.leaves_mut().into_iter().flat_map(|leaf| &mut leaf.axes) {
            axis.column = lattice.axes.iter().position(|levels| levels.column == axis.column)?;
        }
        let has_white = kernel.tree.leaves().into_iter().any(|leaf| built_in(leaf).smoothness() == 0.0);
        let (anchor_nodes, loose) = lattice.place(anchors, has_white);
        let sites = Sites { kernel, lattice, loose };
        let plan = Plan::cheapest(&sites, anchors.len(), count)?;
        Some(Self { sites, plan, anchors, anchor_nodes, of_low_rank: sum(finite) })
    }

    /// Adds a draw at `x`, the points of the lattice, to each row. Returns its values at the anchors.
    pub(crate) fn add_draws(
        &self,
        x: ArrayView2<f64>,
        mut draws: ArrayViewMut2<f64>,
        rng: &mut dyn Rng,
    ) -> Result<Array2<f64>> {
        let (Self { sites, plan, anchors, .. }, count) = (self, draws.nrows());
        let (mut at_anchors, rng) = (zeros(count, anchors.len())?, &mut SmallRng::from_rng(rng));
        if let Some(kernel) = &self.of_low_rank {
            let mut values = zeros(count, x.nrows() + anchors.len())?;
            root_of(kernel, Points::new(x).join(anchors).all())?.add_draws(values.view_mut(), rng);
            draws += &values.slice(s![.., ..x.nrows()]);
            at_anchors += &values.slice(s![.., x.nrows()..]);
        }
        let mut at_nodes = zeros(count, sites.lattice.shape().iter().product())?;
        let mut at_loose = zeros(count, sites.loose.len())?;
        for term in &plan.terms {
            term.add_draws(sites, [at_nodes.view_mut(), at_loose.view_mut()], rng)?;
        }
        if !plan.torus.is_empty() {
            Embedding::new(sites, plan)?.add_draws([at_nodes.view_mut(), at_loose.view_mut()], rng)?;
        }
        for (row, at_nodes) in at_nodes.axis_iter(Axis(0)).enumerate() {
            draws.row_mut(row).iter_mut().zip(&sites.lattice.nodes).for_each(|(sum, &node)| *sum += at_nodes[node]);
            let mut loose = at_loose.row(row).into_iter();
            let values =
                self.anchor_nodes.iter().filter_map(|node| node.map(|node| &at_nodes[node]).or_else(|| loose.next()));
            at_anchors.row_mut(row).iter_mut().zip(values).for_each(|(sum, value)| *sum += value);
        }
        Ok(at_anchors)
    }
}

/// Of the least rank, which the plan counts on.
fn root_of(kernel: &Covariance, points: Span) -> Result<Root> {
    let gram = kernel.gram(points)?;
    Root::truncated(&gram, &rounding_tolerances(&gram.diagonal), points.len()).map_err(Error::from_kernel_matrix)
}

fn zeros(rows: usize, columns: usize) -> Result<Array2<f64>> {
    linalg::zeros(rows, columns).map_err(Error::too_large("a draw on this grid", "use fewer points or fewer draws"))
}
