//! Functions of a point in which a kernel's distances are Euclidean: for neighbours, scales and random waves.

use ndarray::{ArrayView1, ArrayViewMut1};

use super::geometry::{Axis, EARTH_RADIUS, Lag};
use super::metric::Metric;
use super::{Covariance, Part};
use crate::input::Points;

/// The codes of a column that a search for neighbours tells apart.
const MOST_INDICATORS: usize = 8;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Coordinate {
    Column(usize),
    /// One of the three of a longitude and a latitude, in kilometres.
    Cartesian {
        columns: [usize; 2],
        axis: usize,
    },
    /// Along a unit vector in the plane of two columns.
    Rotated {
        columns: [usize; 2],
        direction: [f64; 2],
    },
    /// 1 for this code, and else 0.
    Indicator {
        column: usize,
        code: f64,
    },
}

impl Coordinate {
    /// Those that make up the lag of an axis. A mismatch has none, since they depend on the codes that occur.
    pub(crate) fn along(Axis { column, partner, lag, .. }: Axis) -> Vec<Self> {
        let columns = [column, partner];
        match lag {
            Lag::Difference => vec![Self::Column(column)],
            Lag::Rotated { cos, sin, sense } => vec![Self::Rotated { columns, direction: [cos, sin * sense] }],
            Lag::Chord => (0..3).map(|axis| Self::Cartesian { columns, axis }).collect(),
            Lag::Mismatch | Lag::Absorbed => Vec::new(),
        }
    }

    #[inline]
    pub(crate) fn of(self, point: ArrayView1<f64>) -> f64 {
        match self {
            Self::Column(column) => point[column],
            Self::Cartesian { columns, axis } => {
                let [(sin, cos), (height, girth)] = columns.map(|column| sin_cos_degrees(point[column]));
                EARTH_RADIUS * [girth * cos, girth * sin, height][axis]
            }
            Self::Rotated { columns: [i, j], direction } => direction[0] * point[i] + direction[1] * point[j],
            Self::Indicator { column, code } => f64::from(point[column] == code),
        }
    }

    /// Adds `factor` times its derivatives by the columns.
    pub(crate) fn add_slopes(self, point: ArrayView1<f64>, factor: f64, slopes: &mut ArrayViewMut1<f64>) {
        let (columns, rates) = match self {
            Self::Column(column) => return slopes[column] += factor,
            Self::Cartesian { columns, axis } => {
                let [(sin, cos), (height, girth)] = columns.map(|column| sin_cos_degrees(point[column]));
                let rates = [[-girth * sin, -height * cos], [girth * cos, -height * sin], [0.0, girth]][axis];
                (columns, rates.map(|rate| rate * EARTH_RADIUS.to_radians()))
            }
            Self::Rotated { columns, direction } => (columns, direction),
            Self::Indicator { .. } => return,
        };
        columns.into_iter().zip(rates).for_each(|(column, rate)| slopes[column] += factor * rate);
    }

    /// Moves a point by this distance along it. On a sphere all directions are alike, and the point crosses the equator.
    pub(crate) fn shift(self, mut point: ArrayViewMut1<f64>, distance: f64) {
        match self {
            Self::Column(column) => point[column] += distance,
            Self::Cartesian { columns: [_, latitude], .. } => {
                let arc = 2.0 * (0.5 * distance.abs() / EARTH_RADIUS).min(1.0).asin().to_degrees();
                point[latitude] = (point[latitude] - arc.copysign(point[latitude])).clamp(-90.0, 90.0);
            }
            Self::Rotated { columns, direction } => {
                columns.into_iter().zip(direction).for_each(|(column, part)| point[column] += part * distance);
            }
            Self::Indicator { column, .. } if distance.abs() >= 1.0 => point[column] = point[column].next_up(),
            Self::Indicator { .. } => {}
        }
    }
}

fn sin_cos_degrees(angle: f64) -> (f64, f64) {
    (angle % 360.0).to_radians().sin_cos()
}

impl Covariance {
    /// The columns that it reads, in ascending order.
    pub(crate) fn columns(&self) -> Vec<usize> {
        let mut columns: Vec<_> = self.tree.leaves().iter().flat_map(|leaf| &leaf.axes).map(|a| a.column).collect();
        columns.sort_unstable();
        columns.dedup();
        columns
    }

    /// Those in which to seek neighbours among points like `x`: plain columns first, in ascending order. The codes of
    /// outputs give none, so that a row's neighbours are of all outputs.
    pub(crate) fn coordinates(&self, x: &Points) -> Vec<Coordinate> {
        let is_distance = |part: &Part| part.built_in().is_none_or(|kernel| kernel.family.metric != Metric::Table);
        let leaves = self.tree.leaves().into_iter().filter(|leaf| is_distance(&leaf.part));
        let mut axes: Vec<Axis> = leaves.flat_map(|leaf| leaf.axes.clone()).collect();
        axes.sort_by_key(|axis| (axis.lag != Lag::Difference, axis.column));
        axes.dedup_by_key(|axis| (axis.lag, axis.column, axis.partner));
        let of_axis = |axis @ Axis { column, lag, .. }| match lag {
            Lag::Mismatch => {
                let codes = first_codes(x.column(column).iter().copied(), &[], MOST_INDICATORS);
                codes.into_iter().map(|code| Coordinate::Indicator { column, code }).collect()
            }
            _ => Coordinate::along(axis),
        };
        axes.into_iter().flat_map(of_axis).collect()
    }
}

/// The first distinct values that aren't `known`, up to the `most`, in the order of their arrival.
pub(super) fn first_codes(values: impl Iterator<Item = f64>, known: &[f64], most: usize) -> Vec<f64> {
    let mut codes = Vec::new();
    for value in values {
        if codes.len() < most && !known.contains(&value) && !codes.contains(&value) {
            codes.push(value + 0.0);
        }
    }
    codes
}
