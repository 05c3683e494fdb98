//! The order of the nodes, and the neighbours that each is conditioned on.
//!
//! Nodes are stored in the order of a k-d tree's leaves, so that neighbours share the cache. They are conditioned in
//! the order of their reversed bits: multiples of 2ᵏ come before all others, and cover the data evenly at their own
//! spacing. That is close to a max-min order, at no cost.

use std::sync::Arc;

use ndarray::{ArrayView1, s};

use super::space::{Extent, Location, Space};
use super::tree::{self, KdTree};
use crate::core::linalg::{self, OutOfMemory};
use crate::core::parallel::{self, blocks};
use crate::error::{Error, Result};
use crate::input::Points;
use crate::kernel::Covariance;

/// What a search costs for each neighbour that it finds, in flops.
pub(super) const SEARCH_FLOPS: usize = 2000;
/// A query is in a gap if the empty ball around it would hold this many nodes at the density of its neighbours.
const GAP: f64 = 6.0;
/// The least distance between two of the far neighbours of a query in a gap, as a share of their distance from it.
const SPACING: f64 = 0.2;
/// What a node takes beside its neighbours and their weights, in bytes.
const NODE_BYTES: usize = 256;

#[derive(Debug)]
pub(crate) struct Graph {
    /// The number of neighbours that was asked for.
    pub(crate) asked: usize,
    /// Where neighbours are sought. With the rows, these settle the graph.
    #[cfg_attr(not(feature = "serde"), expect(dead_code))]
    pub(crate) extents: Vec<Extent>,
    /// The distinct points.
    pub(crate) nodes: Arc<Points>,
    pub(super) node_of_row: Arc<Vec<u32>>,
    /// The number of neighbours of each node. One of the first, which have too few, lists itself for the rest.
    pub(super) count: usize,
    neighbours: Vec<u32>,
    space: Arc<Space>,
    /// Tree k holds the nodes that are multiples of 2ᵏ.
    trees: Vec<Box<dyn KdTree>>,
}

impl Graph {
    pub(crate) fn new(kernel: &Covariance, x: &Points, asked: usize) -> Result<Self> {
        Self::with_extents(x, asked, |nodes| Space::extents(kernel, nodes, asked))
    }

    pub(crate) fn with_extents(x: &Points, asked: usize, extents: impl FnOnce(&Points) -> Vec<Extent>) -> Result<Self> {
        crate::solver::ensure_room(x.len(), 5 + x.width())?;
        let (distinct, node_of_row) = x.distinct();
        let count = asked.min(distinct.len());
        ensure_room(distinct.len(), count)?;
        let extents = extents(&distinct);
        let (len, space) = (distinct.len(), Arc::new(Space::new(&distinct, &extents)));
        let order = if len == 0 { Vec::new() } else { tree::build(&space, distinct.view(), 2).leaf_order() };
        let nodes = Arc::new(distinct.select(&order.iter().map(|&index| index as usize).collect::<Vec<_>>()));

        let mut node_of = vec![0; len];
        order.into_iter().zip(0..).for_each(|(index, node)| node_of[index as usize] = node);
        let node_of_row = Arc::new(node_of_row.into_iter().map(|index| node_of[index as usize]).collect());

        let strides = (0..).map(|level| 1 << level).take_while(|stride| *stride <= len as isize);
        let build = |stride| tree::build(&space, nodes.view().slice_move(s![..;stride, ..]), 16);
        let trees = parallel::map(len.saturating_mul(SEARCH_FLOPS), strides, build);
        let mut graph = Self { asked, extents, nodes, node_of_row, count, neighbours: Vec::new(), space, trees };

        let mut neighbours = vec![0; len * count];
        let tasks = blocks(0..len, 256).zip(neighbours.chunks_mut(256 * count.max(1)));
        parallel::map(parallel::flops([len, count, SEARCH_FLOPS]), tasks, |(nodes, neighbours)| {
            nodes.zip(neighbours.chunks_mut(count)).for_each(|(node, out)| graph.find_earlier(node as u32, out));
        });
        graph.neighbours = neighbours;
        Ok(graph)
    }

    /// The neighbours of these nodes, node after node.
    pub(super) fn neighbours(&self, nodes: std::ops::Range<usize>) -> &[u32] {
        &self.neighbours[nodes.start * self.count..nodes.end * self.count]
    }

    /// The nodes, each after its neighbours.
    pub(super) fn order(&self) -> impl DoubleEndedIterator<Item = usize> {
        let (len, ranks) = (self.nodes.len(), self.nodes.len().next_power_of_two().max(2));
        (0..ranks).map(move |rank| rank.reverse_bits() >> (usize::BITS - ranks.ilog2())).filter(move |node| *node < len)
    }

    /// A prediction is made once, so it can afford more neighbours than a node.
    pub(super) fn usual_query_count(&self) -> usize {
        self.asked + self.asked.min(100)
    }

    /// The nodes nearest to one, which is among them.
    pub(super) fn nearest(&self, node: usize, count: usize) -> Vec<u32> {
        self.trees[0].nearest(self.nodes.view().row(node), count.min(self.nodes.len()))
    }

    /// The number of nodes that a prediction is conditioned on, given the `usual` one. In a gap no near node screens it
    /// from the far ones, and it takes the second number.
    pub(super) fn query_counts(&self, usual: usize) -> [usize; 2] {
        [usual, usual.max((5 * usual).min(200))].map(|count| count.min(self.nodes.len()))
    }

    /// The nodes that `query` is conditioned on, in one of the [`query_counts`](Self::query_counts): the nearest,
    /// except in a gap.
    pub(super) fn around(&self, query: ArrayView1<f64>, usual: usize) -> Vec<u32> {
        let [usual, wide] = self.query_counts(usual);
        let Some(tree) = self.trees.first() else { return Vec::new() };
        let (nearest, centre) = (tree.nearest(query, usual), self.space.locate(query));
        let [first, last] =
            [0, nearest.len() - 1].map(|rank| self.space.distance(&centre, &self.locate(nearest[rank])));
        let missing = nearest.len() as f64 * (first / last).powi(self.space.dimensions() as i32);
        if missing > GAP { self.across_gap(query, &centre, tree.nearest(query, wide)) } else { nearest }
    }

    /// In a gap the nearest nodes all lie on one side. The further half give way to nodes from ever coarser trees,
    /// spaced in proportion to their distance, which is as good as twice as many of the nearest.
    fn across_gap(&self, query: ArrayView1<f64>, centre: &Location, nearest: Vec<u32>) -> Vec<u32> {
        let count = nearest.len();
        let mut chosen = nearest[..count / 2].to_vec();
        let mut locations: Vec<Location> = chosen.iter().map(|&node| self.locate(node)).collect();
        let coarser = self.trees.iter().enumerate().step_by(2).skip(1);
        let coarser =
            coarser.flat_map(|(level, tree)| tree.nearest(query, count).into_iter().map(move |row| row << level));
        let spaced = nearest[count / 2..].iter().copied().chain(coarser).filter(|&node| {
            let location = self.locate(node);
            let least = SPACING * self.space.distance(centre, &location);
            let is_spaced = locations.iter().rev().all(|other| self.space.distance(other, &location) > least);
            locations.extend(is_spaced.then_some(location));
            is_spaced
        });
        chosen.extend(spaced.take(count - count / 2));
        let spare: Vec<u32> = nearest.into_iter().filter(|node| !chosen.contains(node)).collect();
        chosen.into_iter().chain(spare).take(count).collect()
    }

    fn locate(&self, node: u32) -> Location {
        self.space.locate(self.nodes.view().row(node as usize))
    }

    /// Writes the nearest nodes that come before `node`. They are all in the coarsest tree that holds it.
    fn find_earlier(&self, node: u32, out: &mut [u32]) {
        out.fill(node);
        let level = node.trailing_zeros();
        let Some(tree) = self.trees.get(level as usize) else { return };
        let share_earlier = f64::from((node >> level).reverse_bits()) / f64::from(u32::MAX);
        let mut sought = (out.len() as f64 / share_earlier) as usize + 4;
        loop {
            let found = tree.nearest(self.nodes.view().row(node as usize), sought);
            let earlier =
                found.iter().map(|row| row << level).filter(|other| other.reverse_bits() < node.reverse_bits());
            let written = out.iter_mut().zip(earlier).map(|(out, other)| *out = other).count();
            if written == out.len() || found.len() < sought {
                return;
            }
            sought += sought / 2;
        }
    }
}

/// Fails if there is no memory for this many points, each with `count` neighbours and their weights.
pub(super) fn ensure_room(points: usize, count: usize) -> Result<()> {
    let bytes = count * (size_of::<u32>() + size_of::<f64>()) + NODE_BYTES;
    linalg::ensure_available(points, bytes.div_ceil(size_of::<f64>())).map_err(too_large)
}

pub(super) fn too_large(memory: OutOfMemory) -> Error {
    Error::too_large("the hybrid or Vecchia solver", "use fewer neighbours, inducing points or rows")(memory)
}
