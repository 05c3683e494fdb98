//! The order of the nodes, and the neighbours that each is conditioned on.
//!
//! Nodes are stored in the order of a k-d tree's leaves, so that neighbours share the cache. They are conditioned in
//! the order of their reversed bits: multiples of 2ᵏ come before all others, and cover the data evenly at their own
//! spacing. That is close to a max-min order, at no cost.

use std::array::from_fn;
use std::sync::Arc;

use ndarray::{ArrayView1, s};

use super::space::{Extent, Location, MOST_DIMENSIONS, Space, outline};
use super::tree::{self, KdTree};
use crate::core::linalg::{self, OutOfMemory};
use crate::core::parallel::{self, blocks};
use crate::error::{Error, Result};
use crate::input::Points;
use crate::ranks::Ranks;
use crate::solver::Problem;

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
    /// The number of nodes on all ranks.
    pub(super) total: usize,
    /// Among ranks, each that has nodes, with the lowest and the highest corner of the box around them.
    pub(super) regions: Vec<(usize, [Location; 2])>,
    pub(super) node_of_row: Arc<Vec<u32>>,
    /// The number of neighbours of each node. One of the first, which have too few, lists itself for the rest.
    pub(super) count: usize,
    neighbours: Vec<u32>,
    pub(super) space: Arc<Space>,
    /// Tree k holds the nodes that are multiples of 2ᵏ.
    trees: Vec<Box<dyn KdTree>>,
}

impl Graph {
    pub(crate) fn new(Problem { kernel, x, ranks, .. }: &Problem, asked: usize) -> Result<Self> {
        Self::with_extents(x, ranks, asked, |nodes, total| {
            let outline = outline(nodes, ranks, || kernel.coordinates(nodes))?;
            Ok(Space::extents(kernel, &outline, total as f64 / asked as f64))
        })
    }

    /// `extents` is given the distinct points, and their number on all ranks.
    pub(crate) fn with_extents(
        x: &Points,
        ranks: &Ranks,
        asked: usize,
        extents: impl FnOnce(&Points, usize) -> Result<Vec<Extent>>,
    ) -> Result<Self> {
        crate::solver::ensure_room(x.len(), 5 + x.width())?;
        let (distinct, node_of_row) = x.distinct();
        let count = asked.min(distinct.len());
        ensure_room(distinct.len(), count)?;
        let (len, total) = (distinct.len(), ranks.total(distinct.len()));
        let extents = extents(&distinct, total)?;
        let coordinates = || extents.iter().map(|(coordinate, _)| *coordinate).collect();
        let space = Arc::new(Space::new(&*outline(&distinct, ranks, coordinates)?, &extents));
        let regions = if ranks.are_linked() { regions(&distinct, &space, ranks)? } else { Vec::new() };
        let order = if len == 0 { Vec::new() } else { tree::build(&space, distinct.view(), 2).leaf_order() };
        let nodes = Arc::new(distinct.select(&order.iter().map(|&index| index as usize).collect::<Vec<_>>()));

        let mut node_of = vec![0; len];
        order.into_iter().zip(0..).for_each(|(index, node)| node_of[index as usize] = node);
        let node_of_row = Arc::new(node_of_row.into_iter().map(|index| node_of[index as usize]).collect());

        let strides = (0..).map(|level| 1 << level).take_while(|stride| *stride <= len as isize);
        let build = |stride| tree::build(&space, nodes.view().slice_move(s![..;stride, ..]), 16);
        let trees = parallel::map(len.saturating_mul(SEARCH_FLOPS), strides, build);
        let mut graph =
            Self { asked, extents, nodes, total, regions, node_of_row, count, neighbours: Vec::new(), space, trees };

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

    pub(super) fn nearest(&self, point: ArrayView1<f64>, count: usize) -> Vec<u32> {
        self.trees.first().map_or_else(Vec::new, |tree| tree.nearest(point, count.min(self.nodes.len())))
    }

    /// The error for a node that has this variance given its neighbours.
    pub(super) fn singular_at(&self, node: u32, variance: f64) -> Error {
        Error::indefinite_kernel(variance).at_row(self.node_of_row.iter().position(|own| *own == node))
    }

    /// The number of nodes that a prediction is conditioned on, given the `usual` one. In a gap no near node screens it
    /// from the far ones, and it takes the second number.
    pub(super) fn query_counts(&self, usual: usize) -> [usize; 2] {
        [usual, usual.max((5 * usual).min(200))].map(|count| count.min(self.total))
    }

    /// The nodes that `query` is conditioned on, in one of the [`query_counts`](Self::query_counts): the nearest,
    /// except in a gap.
    pub(super) fn around(&self, query: ArrayView1<f64>, usual: usize) -> Vec<u32> {
        let coarser = self.trees.iter().enumerate().step_by(2).skip(1).flat_map(|(level, tree)| {
            tree.nearest(query, self.query_counts(usual)[1]).into_iter().map(move |row| row << level)
        });
        let locate = |node: u32| self.space.locate(self.nodes.view().row(node as usize));
        self.choose(query, usual, &|count| self.nearest(query, count), coarser, &locate)
    }

    /// The same, among some candidates from several ranks.
    pub(super) fn among(&self, query: ArrayView1<f64>, usual: usize, candidates: &[Location]) -> Vec<u32> {
        let centre = self.space.locate(query);
        let mut sorted: Vec<(f64, u32)> =
            candidates.iter().map(|at| self.space.distance(&centre, at)).zip(0..).collect();
        sorted.sort_by(|a, b| a.0.total_cmp(&b.0));
        let sorted = || sorted.iter().map(|(_, index)| *index);
        let further = sorted().skip(self.query_counts(usual)[1]);
        self.choose(query, usual, &|count| sorted().take(count).collect(), further, &|index| candidates[index as usize])
    }

    /// In a gap the nearest nodes all lie on one side. The further half give way to some from `further` off, spaced in
    /// proportion to their distance, which is as good as twice as many of the nearest.
    fn choose(
        &self,
        query: ArrayView1<f64>,
        usual: usize,
        nearest: &dyn Fn(usize) -> Vec<u32>,
        further: impl Iterator<Item = u32>,
        locate: &dyn Fn(u32) -> Location,
    ) -> Vec<u32> {
        let [usual, wide] = self.query_counts(usual);
        let (near, centre) = (nearest(usual), &self.space.locate(query));
        let [first, last] = [near.first(), near.last()]
            .map(|node| node.map_or(0.0, |node| self.space.distance(centre, &locate(*node))));
        let is_in_gap = near.len() as f64 * (first / last).powi(self.space.dimensions() as i32) > GAP;
        if !is_in_gap {
            return near;
        }
        let nearest = nearest(wide);
        let count = nearest.len();
        let mut chosen = nearest[..count / 2].to_vec();
        let place = |node: u32| {
            let location = locate(node);
            (self.space.distance(centre, &location), location)
        };
        let (mut radii, mut locations): (Vec<f64>, Vec<Location>) = chosen.iter().copied().map(place).unzip();
        let spaced = nearest[count / 2..].iter().copied().chain(further).filter(|&node| {
            let (radius, location) = place(node);
            // Only a node at about the same distance from the query can be too near.
            let is_too_near = |(own, other): (&f64, &Location)| {
                (own - radius).abs() <= 1.01 * SPACING * radius
                    && self.space.distance(other, &location) <= SPACING * radius
            };
            let is_spaced = !radii.iter().zip(&locations).rev().any(is_too_near);
            radii.extend(is_spaced.then_some(radius));
            locations.extend(is_spaced.then_some(location));
            is_spaced
        });
        chosen.extend(spaced.take(count - count / 2));
        let spare: Vec<u32> = nearest.into_iter().filter(|node| !chosen.contains(node)).collect();
        chosen.into_iter().chain(spare).take(count).collect()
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

fn regions(nodes: &Points, space: &Space, ranks: &Ranks) -> Result<Vec<(usize, [Location; 2])>> {
    let widen = |[low, high]: [Location; 2], [at, _]: [Location; 2]| {
        [from_fn(|i| low[i].min(at[i])), from_fn(|i| high[i].max(at[i]))]
    };
    let own = nodes.view().outer_iter().map(|point| [space.locate(point); 2]).reduce(widen);
    let corners = |list: Vec<f64>| list.as_chunks::<MOST_DIMENSIONS>().0.try_into().ok();
    let lists = ranks.gather(own.into_iter().flatten().flatten().collect())?.into_iter();
    Ok(lists.enumerate().filter_map(|(rank, list)| Some((rank, corners(list)?))).collect())
}

/// Fails if there is no memory for this many points, each with `count` neighbours and their weights.
pub(super) fn ensure_room(points: usize, count: usize) -> Result<()> {
    let bytes = count * (size_of::<u32>() + size_of::<f64>()) + NODE_BYTES;
    linalg::ensure_available(points, bytes.div_ceil(size_of::<f64>())).map_err(too_large)
}

pub(super) fn too_large(memory: OutOfMemory) -> Error {
    Error::too_large("the hybrid or Vecchia solver", "use fewer neighbours, inducing points or rows")(memory)
}
