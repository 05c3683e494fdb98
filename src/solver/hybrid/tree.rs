//! A k-d tree for a number of dimensions that is known only at run time.
//!
//! A saved model holds only its rows and extents, so the order of the leaves and the breaking of ties are part of the
//! file format. They come from `nabo` and its `partition`, whose versions are pinned for that reason.

use std::fmt::Debug;
use std::sync::Arc;

use nabo::{CandidateContainer, KDTree, NotNan, Parameters, Point};
use ndarray::{ArrayView1, ArrayView2};
use partition as _;

use super::space::{MOST_DIMENSIONS, Space};

pub(super) trait KdTree: Debug + Send + Sync {
    /// The rows of the `count` nearest points, nearest first.
    fn nearest(&self, point: ArrayView1<f64>, count: usize) -> Vec<u32>;

    /// All rows, leaf after leaf, so that those close in the list are close in space.
    fn leaf_order(&self) -> Vec<u32>;
}

/// There must be at least one point. A leaf holds at most `leaf_size`.
pub(super) fn build(space: &Arc<Space>, points: ArrayView2<f64>, leaf_size: u32) -> Box<dyn KdTree> {
    let build = match space.dimensions() {
        ..=2 => Padded::<2>::boxed,
        3..=4 => Padded::<4>::boxed,
        5..=8 => Padded::<8>::boxed,
        _ => Padded::<MOST_DIMENSIONS>::boxed,
    };
    build(space, points, leaf_size)
}

/// A tree with `D` dimensions, of which the spare ones are 0.
#[derive(Debug)]
struct Padded<const D: usize> {
    space: Arc<Space>,
    tree: KDTree<f64, Place<D>>,
}

impl<const D: usize> Padded<D> {
    fn boxed(space: &Arc<Space>, points: ArrayView2<f64>, leaf_size: u32) -> Box<dyn KdTree> {
        let places: Vec<Place<D>> = points.rows().into_iter().map(|point| Place::of(point, space)).collect();
        Box::new(Self { space: space.clone(), tree: KDTree::new_with_bucket_size(&places, leaf_size) })
    }
}

impl<const D: usize> KdTree for Padded<D> {
    fn nearest(&self, point: ArrayView1<f64>, count: usize) -> Vec<u32> {
        // In many dimensions an exact search reads most of the tree, for neighbours that are hardly nearer.
        let epsilon = 0.25 * self.space.dimensions().saturating_sub(4) as f64;
        let search = Parameters { epsilon, max_radius: f64::INFINITY, allow_self_match: true, sort_results: true };
        let candidates = if count <= 128 { CandidateContainer::Linear } else { CandidateContainer::BinaryHeap };
        let found = self.tree.knn_advanced(count as u32, &Place::of(point, &self.space), candidates, &search, None);
        found.iter().map(|neighbour| neighbour.index).collect()
    }

    fn leaf_order(&self) -> Vec<u32> {
        self.tree.iter_idx_points().map(|(row, _)| row).collect()
    }
}

#[derive(Debug)]
struct Place<const D: usize>([NotNan<f64>; D]);

impl<const D: usize> Place<D> {
    fn of(point: ArrayView1<f64>, space: &Space) -> Self {
        let location = space.locate(point);
        // The tree splits at midpoints, and never ends on two numbers that have none between them.
        Self(std::array::from_fn(|i| NotNan::new(f64::from_bits(location[i].to_bits() & !3)).unwrap_or_default()))
    }
}

impl<const D: usize> Default for Place<D> {
    fn default() -> Self {
        Self([NotNan::default(); D])
    }
}

impl<const D: usize> Point<f64> for Place<D> {
    const DIM: u32 = D as u32;

    fn set(&mut self, index: u32, value: NotNan<f64>) {
        self.0[index as usize] = value;
    }

    fn get(&self, index: u32) -> NotNan<f64> {
        self.0[index as usize]
    }
}
