//! Moving rows so that each rank holds one region: the cells of a k-d tree on a sample that all ranks have.

use std::cmp::Ordering;
use std::ops::Range;

use ndarray::{ArrayView1, s};

use crate::core::vectors::variance;
use crate::error::Result;
use crate::input::{Points, ensure_room};
use crate::kernel::{Coordinate, Covariance};
use crate::model::Observations;
use crate::ranks::{Ranks, as_rows};

/// The rows of the sample for each rank, and for a few ranks together. They even out the shares to 3%, or better.
const SAMPLED: usize = 1000;
const FEWEST_SAMPLED: usize = 1 << 14;

/// The rank that gave a row, and its index among all that this rank has given.
pub(super) type Origin = (u32, usize);

/// The rows of this rank's region, from those that each holds now.
pub(super) fn move_to_regions(
    kernel: &Covariance,
    rows: Observations,
    origins: Vec<Origin>,
) -> Result<(Observations, Vec<Origin>)> {
    let (ranks, width) = (rows.ranks.clone(), rows.x.width() + 4);
    ensure_room(rows.len(), 2 * width)?;
    let sample =
        ranks.gather_points(rows.x.select(&rows.share_of_sample(FEWEST_SAMPLED.max(SAMPLED * ranks.place().1))))?;
    let (tree, mut lists) = (Cell::new(kernel, &sample, &ranks), vec![Vec::new(); ranks.place().1]);
    for (row, (rank, index)) in origins.into_iter().enumerate() {
        lists[tree.rank_of(rows.x().row(row))].extend([rank.into(), index as f64].into_iter().chain(rows.record(row)));
    }
    let has_known_noise = ranks.any(rows.known_noise.is_some());
    drop(rows);
    let moved = as_rows(ranks.exchange(lists)?.concat(), width);
    let origins = moved.outer_iter().map(|record| (record[0] as u32, record[1] as usize)).collect();
    Ok((Observations { ranks, ..Observations::of_records(moved.slice(s![.., 2..]), has_known_noise) }, origins))
}

enum Cell<'a> {
    Rank(usize),
    /// The points before one, along a coordinate, and the rest.
    Cut(Coordinate, ArrayView1<'a, f64>, Box<[Self; 2]>),
}

impl<'a> Cell<'a> {
    fn new(kernel: &Covariance, sample: &'a Points, ranks: &Ranks) -> Self {
        let mut points: Vec<_> = sample.view().into_outer_iter().collect();
        let with_spread = |coordinate| (coordinate, spread(coordinate, &points));
        let mut axes: Vec<_> = kernel.coordinates(sample).into_iter().map(with_spread).collect();
        // The three of a sphere have one unit.
        let is_cartesian = |coordinate: &Coordinate| matches!(coordinate, Coordinate::Cartesian { .. });
        let widest = axes.iter().filter(|axis| is_cartesian(&axis.0)).fold(0.0, |widest, axis| axis.1.max(widest));
        axes.iter_mut().filter(|axis| is_cartesian(&axis.0)).for_each(|axis| axis.1 = widest);
        axes.retain(|(_, spread)| *spread > 0.0);
        Self::around(&mut points, 0..ranks.place().1, &axes)
    }

    /// Each cut is across the coordinate that has kept the most of its whole spread; among equals, the first.
    fn around(points: &mut [ArrayView1<'a, f64>], ranks: Range<usize>, axes: &[(Coordinate, f64)]) -> Self {
        if ranks.len() == 1 || points.is_empty() {
            return Self::Rank(ranks.start);
        }
        let kept =
            |(coordinate, whole): &&(Coordinate, f64)| (10.0 * spread(*coordinate, points) / whole).round() as u64;
        let along = axes.iter().rev().max_by_key(kept).map_or(Coordinate::Column(0), |(coordinate, _)| *coordinate);
        let (middle, place) = (ranks.start + ranks.len() / 2, points.len() * (ranks.len() / 2) / ranks.len());
        let at = *points.select_nth_unstable_by(place, |a, b| compare(along, *a, *b)).1;
        let (lower, upper) = points.split_at_mut(place);
        let halves = [Self::around(lower, ranks.start..middle, axes), Self::around(upper, middle..ranks.end, axes)];
        Self::Cut(along, at, halves.into())
    }

    fn rank_of(&self, point: ArrayView1<f64>) -> usize {
        match self {
            Self::Rank(rank) => *rank,
            Self::Cut(along, at, halves) => halves[usize::from(compare(*along, point, *at).is_ge())].rank_of(point),
        }
    }
}

fn spread(coordinate: Coordinate, points: &[ArrayView1<f64>]) -> f64 {
    variance(&points.iter().map(|point| coordinate.of(*point)).collect::<Vec<_>>()).sqrt()
}

/// The other columns break ties, so that a cut can pass through a lattice, and yet parts no rows at one point.
fn compare(along: Coordinate, a: ArrayView1<f64>, b: ArrayView1<f64>) -> Ordering {
    let by_columns = || a.iter().partial_cmp(b.iter());
    along.of(a).partial_cmp(&along.of(b)).filter(|order| order.is_ne()).or_else(by_columns).unwrap_or(Ordering::Equal)
}
