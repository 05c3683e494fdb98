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
use lattice::Levels;
pub use lattice::grid;
use ndarray::{Array2, ArrayView2, ArrayViewMut2, Axis, s};
use plan::Plan;
use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};

use super::{built_in, variance};
use crate::core::linalg::{self, OutOfMemory, Root, rounding_tolerances};
use crate::error::{Error, Result};
use crate::input::{Points, Span};
use crate::kernel::covariance::Leaf;
use crate::kernel::family::Rank;
use crate::kernel::{Covariance, Tree};

/// The most that the rounding of a grid's coordinates may move a correlation, for it to be drawn as a grid.
const ROUNDING_ALLOWED: f64 = 1e-4;

pub(crate) struct GridSampler<'a> {
    layout: Layout,
    plan: Plan,
    anchors: &'a Points,
    /// For the anchors that are on one.
    anchor_nodes: Vec<Option<usize>>,
    of_low_rank: Option<Covariance>,
}

/// Where a stationary kernel is to be drawn. Its columns are the axes of the lattice.
struct Layout {
    kernel: Covariance,
    lattice: Lattice,
    /// The anchors that are on no node, as offsets from the first node.
    loose: Points,
}

impl<'a> GridSampler<'a> {
    /// Nothing if the kernel doesn't suit, or a root of the covariance matrix gives `count` draws sooner.
    pub(crate) fn new(kernel: &Covariance, lattice: Lattice, anchors: &'a Points, count: usize) -> Option<Self> {
        let (of_low_rank, stationary) = parts(kernel);
        let mut kernel = stationary?;
        for axis in kernel.tree.leaves_mut().into_iter().flat_map(|leaf| &mut leaf.axes) {
            let place = |column| lattice.axes.iter().position(|levels| levels.column == column);
            (axis.column, axis.partner) = (place(axis.column)?, place(axis.partner)?);
        }
        if rounding_error(&kernel.tree, &lattice) > ROUNDING_ALLOWED * variance(&kernel.tree) {
            return None;
        }
        let has_white = kernel.tree.leaves().into_iter().any(|leaf| built_in(leaf).smoothness() == 0.0);
        let (anchor_nodes, loose) = lattice.place(anchors, has_white);
        let layout = Layout { kernel, lattice, loose };
        let plan = Plan::cheapest(&layout, anchors.len(), count)?;
        Some(Self { layout, plan, anchors, anchor_nodes, of_low_rank })
    }

    /// Adds a draw at `x`, the points of the lattice, to each row. Returns its values at the anchors.
    pub(crate) fn add_draws(
        &self,
        x: ArrayView2<f64>,
        mut draws: ArrayViewMut2<f64>,
        rng: &mut dyn Rng,
    ) -> Result<Array2<f64>> {
        let (Self { layout, plan, anchors, .. }, count) = (self, draws.nrows());
        let (mut at_anchors, rng) = (zeros(count, anchors.len())?, &mut SmallRng::from_rng(rng));
        if let Some(kernel) = &self.of_low_rank {
            let mut values = zeros(count, x.nrows() + anchors.len())?;
            // Two copies of the points, and what pivoting holds for each.
            linalg::ensure_available(values.ncols(), 2 * x.ncols() + 6).map_err(too_large)?;
            root_of(kernel, Points::new(x).join(anchors).all())?.add_draws(values.view_mut(), rng);
            draws += &values.slice(s![.., ..x.nrows()]);
            at_anchors += &values.slice(s![.., x.nrows()..]);
        }
        let nodes = layout.lattice.nodes(x).map_err(too_large)?;
        let mut at_nodes = zeros(count, layout.lattice.shape().iter().product())?;
        let mut at_loose = zeros(count, layout.loose.len())?;
        linalg::ensure_available(plan.workspace as usize, 1).map_err(too_large)?;
        for term in &plan.terms {
            term.add_draws(layout, [at_nodes.view_mut(), at_loose.view_mut()], rng)?;
        }
        if !plan.torus.is_empty() {
            Embedding::new(layout, plan)?.add_draws([at_nodes.view_mut(), at_loose.view_mut()], rng)?;
        }
        for (row, at_nodes) in at_nodes.axis_iter(Axis(0)).enumerate() {
            draws.row_mut(row).iter_mut().zip(&nodes).for_each(|(sum, &node)| *sum += at_nodes[node]);
            let mut loose = at_loose.row(row).into_iter();
            let values =
                self.anchor_nodes.iter().filter_map(|node| node.map(|node| &at_nodes[node]).or_else(|| loose.next()));
            at_anchors.row_mut(row).iter_mut().zip(values).for_each(|(sum, value)| *sum += value);
        }
        Ok(at_anchors)
    }
}

/// The terms of the kernel that have finite rank, and the others if they depend only on the differences in each column.
fn parts(kernel: &Covariance) -> (Option<Covariance>, Option<Covariance>) {
    let is_finite =
        |leaf: &&Leaf| leaf.part.built_in().is_some_and(|own| matches!(own.family.on_grid.rank, Rank::Finite));
    let (finite, others) = kernel.tree.terms().iter().cloned().partition(|term| term.leaves().iter().all(is_finite));
    let sum = |terms: Vec<_>| (!terms.is_empty()).then(|| Covariance { tree: Tree::Sum(terms), ..*kernel });
    let is_plain = |leaf: &&Leaf| built_in(leaf).geometries() == 0 || built_in(leaf).is_rotated();
    (sum(finite), sum(others).filter(|kernel| kernel.is_stationary() && kernel.tree.leaves().iter().all(is_plain)))
}

/// The most that a covariance changes when both its points move to their nodes, from the kernel along each axis.
fn rounding_error(tree: &Tree<Leaf>, lattice: &Lattice) -> f64 {
    let shifted = lattice.axes.iter().enumerate().filter(|(_, levels)| levels.shift > 0.0);
    let along = |(axis, levels): (usize, &Levels)| {
        let lags = std::iter::successors(Some(0.5 * levels.step), |lag| Some(1.05 * lag));
        let lags = lags.take_while(|lag| *lag < levels.offset(levels.len()));
        let lags: Vec<f64> = lags.flat_map(|lag| [lag, lag + 2.0 * levels.shift]).collect();
        let values = separable::on_axis(tree, axis, &[0.0], &lags).into_raw_vec_and_offset().0;
        values.as_chunks().0.iter().map(|[near, far]| (far - near).abs()).fold(0.0, f64::max)
    };
    shifted.map(along).sum()
}

/// Of the least rank, which the plan counts on.
fn root_of(kernel: &Covariance, points: Span) -> Result<Root> {
    let gram = kernel.gram(points)?;
    Root::truncated(&gram, &rounding_tolerances(&gram.diagonal), points.len()).map_err(Error::from_kernel_matrix)
}

fn zeros(rows: usize, columns: usize) -> Result<Array2<f64>> {
    linalg::zeros(rows, columns).map_err(too_large)
}

fn too_large(memory: OutOfMemory) -> Error {
    Error::too_large("a draw on this grid", "use fewer points or fewer draws")(memory)
}
