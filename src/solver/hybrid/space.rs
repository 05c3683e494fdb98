//! The space in which neighbours are near: each of the kernel's coordinates in its own scale.

use std::borrow::Cow;

use ndarray::{Array2, ArrayView1};

use crate::core::vectors::extremes;
use crate::error::Result;
use crate::input::Points;
use crate::kernel::{Coordinate, Covariance, Pairs};
use crate::ranks::Ranks;

/// The most coordinates that a search tells apart. Further ones share them, which keeps distances on average.
pub(super) const MOST_DIMENSIONS: usize = 32;
/// The kernel is probed at a coordinate's span and at this many halvings of it.
const HALVINGS: usize = 50;
pub(crate) const LARGEST_EXTENT: f64 = 1e30;

/// A coordinate, and the length that its span has in the space.
pub(crate) type Extent = (Coordinate, f64);

/// Coordinates, of which the spare ones are 0.
pub(super) type Location = [f64; MOST_DIMENSIONS];

#[derive(Debug)]
pub(super) struct Space(Vec<Direction>);

#[derive(Debug)]
struct Direction {
    coordinate: Coordinate,
    /// The row at which it is lowest.
    origin: usize,
    low: f64,
    high: f64,
    extent: f64,
}

impl Space {
    /// The coordinates that vary, and have an extent.
    pub(super) fn new(x: &Points, extents: &[Extent]) -> Self {
        let direction = |&(coordinate, extent): &Extent| {
            let values: Vec<f64> = x.view().outer_iter().map(|point| coordinate.of(point)).collect();
            let (low, high) = extremes(&values);
            let origin = values.iter().position(|value| *value == low)?;
            (low < high && extent > 0.0).then_some(Direction { coordinate, origin, low, high, extent })
        };
        Self(extents.iter().filter_map(direction).collect())
    }

    /// A unit step in any direction changes the function about as much. That is read from the kernel's values, so it
    /// serves composites and a user's kernel; for a single kernel it comes to dividing by the length scales.
    pub(super) fn extents(kernel: &Covariance, x: &Points, neighbourhoods: f64) -> Vec<Extent> {
        let mut extents: Vec<Extent> = kernel.coordinates(x).into_iter().map(|coordinate| (coordinate, 1.0)).collect();
        let Self(directions) = Self::new(x, &extents);
        let curves: Vec<_> = directions.iter().map(|direction| direction.variogram(kernel, x)).collect();
        // The change that counts is a share of the largest across one neighbourhood.
        let halvings = neighbourhoods.log2() / directions.len() as f64;
        let level = 0.25 * curves.iter().map(|curve| curve[HALVINGS - halvings as usize]).fold(0.0, f64::max);
        if level.is_normal() {
            for (direction, curve) in directions.iter().zip(&curves) {
                let same = extents.iter_mut().filter(|(coordinate, _)| *coordinate == direction.coordinate);
                same.for_each(|(_, length)| *length = extent(curve, level));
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
        for (index, &Direction { coordinate, low, high, extent, .. }) in self.0.iter().enumerate() {
            coordinates[index % MOST_DIMENSIONS] +=
                (coordinate.of(point).clamp(low, high) - low) / (high - low) * extent;
        }
        coordinates
    }

    #[inline]
    pub(super) fn distance(&self, a: &Location, b: &Location) -> f64 {
        a.iter().zip(b).take(self.0.len()).map(|(a, b)| (a - b).powi(2)).sum::<f64>().sqrt()
    }
}

/// Points with the same extremes as those of all ranks, along each coordinate.
pub(super) fn outline<'a>(
    x: &'a Points,
    ranks: &Ranks,
    coordinates: impl FnOnce() -> Vec<Coordinate>,
) -> Result<Cow<'a, Points>> {
    if !ranks.are_linked() {
        return Ok(Cow::Borrowed(x));
    }
    let ends = |coordinate: Coordinate| {
        let values: Vec<f64> = x.view().outer_iter().map(|point| coordinate.of(point)).collect();
        <[f64; 2]>::from(extremes(&values)).map(|end| values.iter().position(|value| *value == end))
    };
    let rows: Vec<usize> = coordinates().into_iter().flat_map(ends).flatten().collect();
    ranks.gather_points(x.select(&rows)).map(Cow::Owned)
}

impl Direction {
    /// Half the variance of the function's change over steps that double up to the span, as a running maximum. A jump
    /// at the shortest step that moves the point is white noise, which favours no neighbour, and is left out.
    fn variogram(&self, kernel: &Covariance, x: &Points) -> Vec<f64> {
        let mut probes = Array2::from_shape_fn((HALVINGS + 2, x.width()), |(_, column)| x.column(column)[self.origin]);
        for (index, probe) in probes.outer_iter_mut().enumerate().skip(1) {
            self.coordinate.shift(probe, (self.high - self.low) * 0.5f64.powi((HALVINGS + 1 - index) as i32));
        }
        let shortest = (1..=HALVINGS).find(|&index| probes.row(index) != probes.row(0)).unwrap_or(0);
        let (probes, mut own, mut shared) = (Points::new(probes.view()), [0.0; HALVINGS + 2], [0.0; HALVINGS + 2]);
        kernel.fill(Pairs::diagonal(probes.all()), &mut own);
        kernel.fill(Pairs::grid(probes.span(0..1), probes.all()), &mut shared);
        let (change, mut largest) = (|index: usize| 0.5 * (own[0] + own[index]) - shared[index], 0.0f64);
        let running_maximum = |index| {
            largest = largest.max(change(index) - change(shortest));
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
