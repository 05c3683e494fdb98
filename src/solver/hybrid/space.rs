//! The space in which neighbours are near: each column in the kernel's own scale.

use ndarray::{Array2, ArrayView1};

use crate::core::vectors::extremes;
use crate::input::Points;
use crate::kernel::{Covariance, Pairs};

/// The most coordinates that a search tells apart. Further columns share them, which keeps distances on average.
pub(super) const MOST_DIMENSIONS: usize = 32;
/// The kernel is probed at a column's span and at this many halvings of it.
const HALVINGS: usize = 50;
pub(crate) const LARGEST_EXTENT: f64 = 1e30;

/// Coordinates, of which the spare ones are 0.
pub(super) type Location = [f64; MOST_DIMENSIONS];

#[derive(Debug)]
pub(super) struct Space(Vec<Direction>);

#[derive(Debug)]
struct Direction {
    column: usize,
    low: f64,
    high: f64,
    /// The length of the column's span in this space.
    extent: f64,
}

impl Space {
    /// The columns that vary, and have an extent.
    pub(super) fn new(x: &Points, extents: &[f64]) -> Self {
        let direction = |(column, &extent): (usize, &f64)| {
            let (low, high) = extremes(x.column(column));
            (low < high && extent > 0.0).then_some(Direction { column, low, high, extent })
        };
        Self(extents.iter().enumerate().filter_map(direction).collect())
    }

    /// A unit step in any direction changes the function about as much. That is read from the kernel's values, so it
    /// serves composites and a user's kernel; for a single kernel it comes to dividing by the length scales.
    pub(super) fn extents(kernel: &Covariance, x: &Points, neighbours: usize) -> Vec<f64> {
        let mut extents = vec![1.0; x.width()];
        let Self(directions) = Self::new(x, &extents);
        let curves: Vec<_> = directions.iter().map(|direction| direction.variogram(kernel, x)).collect();
        // The change that counts is a share of the largest across one neighbourhood.
        let halvings = (x.len() as f64 / neighbours as f64).log2() / directions.len() as f64;
        let level = 0.25 * curves.iter().map(|curve| curve[HALVINGS - halvings as usize]).fold(0.0, f64::max);
        if level.is_normal() {
            for (direction, curve) in directions.iter().zip(&curves) {
                extents[direction.column] = extent(curve, level);
            }
        }
        extents
    }

    pub(super) fn dimensions(&self) -> usize {
        self.0.len().min(MOST_DIMENSIONS)
    }

    /// A point outside the data's box counts as on its edge, where a search is quick.
    #[inline]
    pub(super) fn locate(&self, point: ArrayView1<f64>) -> Location {
        let mut coordinates = [0.0; MOST_DIMENSIONS];
        for (index, &Direction { column, low, high, extent }) in self.0.iter().enumerate() {
            coordinates[index % MOST_DIMENSIONS] += (point[column].clamp(low, high) - low) / (high - low) * extent;
        }
        coordinates
    }

    #[inline]
    pub(super) fn distance(&self, a: &Location, b: &Location) -> f64 {
        a.iter().zip(b).take(self.0.len()).map(|(a, b)| (a - b).powi(2)).sum::<f64>().sqrt()
    }
}

impl Direction {
    /// Half the variance of the function's change over steps that double up to the span, as a running maximum. A jump
    /// at the shortest step is white noise, which favours no neighbour, and is left out.
    fn variogram(&self, kernel: &Covariance, x: &Points) -> Vec<f64> {
        let mut probes = Array2::from_shape_fn((HALVINGS + 2, x.width()), |(_, column)| x.column(column)[x.len() / 2]);
        for (index, probe) in probes.column_mut(self.column).iter_mut().enumerate() {
            let step = (self.high - self.low) * 0.5f64.powi((HALVINGS + 1 - index) as i32);
            *probe = if index == 0 { self.low } else { (self.low + step).max(self.low.next_up()) };
        }
        let (probes, mut own, mut shared) = (Points::new(probes.view()), [0.0; HALVINGS + 2], [0.0; HALVINGS + 2]);
        kernel.fill(Pairs::diagonal(probes.all()), &mut own);
        kernel.fill(Pairs::grid(probes.span(0..1), probes.all()), &mut shared);
        let (change, mut largest) = (|index: usize| 0.5 * (own[0] + own[index]) - shared[index], 0.0f64);
        let running_maximum = |index| {
            largest = largest.max(change(index) - change(1));
            largest
        };
        (1..HALVINGS + 2).map(running_maximum).collect()
    }
}

/// The span over the step at which a variogram reaches `level`, by the power law that it follows near there.
fn extent(curve: &[f64], level: f64) -> f64 {
    let above = curve.partition_point(|change| *change < level).clamp(1, HALVINGS);
    let power = (curve[above] / curve[above - 1]).log2().clamp(0.5, 2.0);
    let extent = 2f64.powi((HALVINGS - above) as i32) * (curve[above] / level).powf(power.recip());
    if extent.is_nan() { 0.0 } else { extent.min(LARGEST_EXTENT) }
}
