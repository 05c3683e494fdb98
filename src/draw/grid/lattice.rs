//! Making regular grids, and noticing them.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::ops::RangeInclusive;

use ndarray::{Array2, ArrayView1, ArrayView2, aview1};

use super::parts;
use crate::core::linalg::{self, OutOfMemory, try_filled};
use crate::core::vectors::extremes;
use crate::error::{Error, Result};
use crate::input::{LARGEST, Points, ensure_within};
use crate::kernel::Covariance;

/// Fewer points are drawn densely in less time than it takes to plan anything else.
const FEWEST_POINTS: usize = 256;
/// Coordinates further than this share of a step from even spacing are uneven, not rounded.
const LARGEST_SHIFT: f64 = 0.02;

/// The points of a regular grid, from the range and the number of points of each column.
///
/// The last column changes fastest, so that values at the points reshape to an array with one axis a column.
///
/// ```
/// use gaussian_process::{GaussianProcess, grid, kernel::Matern32};
/// use rand::{SeedableRng, rngs::StdRng};
///
/// let x = grid([(0.0..=1.0, 201), (0.0..=3.0, 301)])?;
/// assert_eq!(x.row(1).to_vec(), [0.0, 0.01]);
/// let draw = GaussianProcess::new(Matern32::new(0.1))?.sample_prior(&x, 1, &mut StdRng::seed_from_u64(1))?;
/// let field = draw.into_shape_with_order((201, 301)).unwrap();
/// assert!((field[[7, 9]] - field[[8, 9]]).abs() < 0.5);
/// # Ok::<(), gaussian_process::Error>(())
/// ```
///
/// # Errors
/// If an end of a range is not finite, or the points need too much memory.
pub fn grid(axes: impl IntoIterator<Item = (RangeInclusive<f64>, usize)>) -> Result<Array2<f64>> {
    let axes: Vec<_> = axes.into_iter().map(|(range, count)| (<[f64; 2]>::from(range.into_inner()), count)).collect();
    for (index, (ends, _)) in axes.iter().enumerate() {
        ensure_within(&format!("the range of axes[{index}], at its end "), aview1(ends), -LARGEST, LARGEST)?;
    }
    let mut repeats = axes.iter().fold(usize::from(!axes.is_empty()), |rows, (_, count)| rows.saturating_mul(*count));
    let mut points = linalg::zeros(repeats, axes.len()).map_err(Error::too_large("the grid", "use fewer points"))?;
    for (mut column, ([start, end], count)) in points.columns_mut().into_iter().zip(axes) {
        repeats /= count.max(1);
        let between = |index: usize| start + (end - start) * index as f64 / (count - 1).max(1) as f64;
        let level = |index| if index > 0 && index == count - 1 { end } else { between(index) };
        let levels = (0..count).cycle().flat_map(|index| std::iter::repeat_n(level(index), repeats));
        column.iter_mut().zip(levels).for_each(|(coordinate, level)| *coordinate = level);
    }
    Ok(points)
}

/// A regular grid that holds some points: in any order, perhaps with gaps or repeats.
pub(crate) struct Lattice {
    /// The one that changes fastest among the points is last.
    pub(super) axes: Vec<Levels>,
    pub(super) points: usize,
}

/// The evenly spaced coordinates of one column.
pub(super) struct Levels {
    pub(super) column: usize,
    pub(super) step: f64,
    /// As the points have them, with their rounding. NaN where no point does.
    values: Vec<f64>,
    /// The rounding of `f64` itself.
    tolerance: f64,
    /// How much further than that the values are from even spacing.
    pub(super) shift: f64,
}

impl Lattice {
    /// In the columns that matter: a trend or the mean may read others.
    pub(crate) fn find(kernel: &Covariance, x: ArrayView2<f64>) -> Option<Self> {
        let stationary = parts(kernel).1.filter(|_| x.nrows() >= FEWEST_POINTS)?;
        let axes = stationary.tree.leaves().into_iter().flat_map(|leaf| &leaf.axes);
        let mut columns = Vec::from_iter(axes.map(|axis| axis.column).collect::<BTreeSet<_>>());
        columns.sort_by_cached_key(|&j| Reverse(x.column(j).iter().take_while(|value| **value == x[[0, j]]).count()));
        let mut room = x.nrows().saturating_mul(64);
        let find = |column| Levels::find(column, x.column(column), room).inspect(|levels| room /= levels.len());
        Some(Self { axes: columns.into_iter().map(find).collect::<Option<_>>()?, points: x.nrows() })
    }

    /// The node of each point, counted along the last axis first.
    pub(super) fn nodes(&self, x: ArrayView2<f64>) -> Result<Vec<usize>, OutOfMemory> {
        let mut nodes = try_filled(0, x.nrows())?;
        for levels in &self.axes {
            let points = nodes.iter_mut().zip(x.column(levels.column));
            points.for_each(|(node, &value)| *node = *node * levels.len() + levels.nearest(value));
        }
        Ok(nodes)
    }

    pub(super) fn shape(&self) -> Vec<usize> {
        self.axes.iter().map(Levels::len).collect()
    }

    /// The node of each point that is on one, and the offsets of the others from the first node, in the order of
    /// the axes. Where `rounding_matters`, a point is only on a node that it equals.
    pub(super) fn place(&self, points: &Points, rounding_matters: bool) -> (Vec<Option<usize>>, Points) {
        let (mut nodes, mut offsets) = (vec![Some(0); points.len()], Array2::zeros((points.len(), self.axes.len())));
        for (axis, offsets) in self.axes.iter().zip(offsets.columns_mut()) {
            for ((node, offset), &value) in nodes.iter_mut().zip(offsets).zip(points.column(axis.column)) {
                let index = axis.nearest(value);
                let is_near = axis.distance(index, value) <= axis.tolerance;
                let is_on = if rounding_matters { value == axis.values[index] } else { is_near };
                *node = node.filter(|_| is_on).map(|node| node * axis.len() + index);
                *offset = match (is_on, is_near) {
                    (true, _) => axis.offset(index),
                    (false, true) => axis.offset(index).next_up(),
                    (false, false) => value - axis.values[0],
                };
            }
        }
        let loose: Vec<usize> = (0..points.len()).filter(|&point| nodes[point].is_none()).collect();
        (nodes, Points::new(offsets.view()).select(&loose))
    }
}

impl Levels {
    /// At most `room` levels that hold all the coordinates.
    fn find(column: usize, all: ArrayView1<f64>, room: usize) -> Option<Self> {
        let (low, high) = extremes(all);
        let with_count = |count: usize| {
            let step = if low < high { (high - low) / (count.max(2) - 1) as f64 } else { 1.0 };
            let tolerance = (4.0 * f64::EPSILON * high.max(-low) + 1e-13 * (high - low)).min(1e-3 * step);
            let values = (count <= room).then(|| try_filled(f64::NAN, count).ok())??;
            let mut levels = Self { column, step, values, tolerance, shift: 0.0 };
            levels.values[0] = low;
            all.iter().all(|&value| levels.admit(value)).then_some(levels)
        };
        // A whole grid has as many points on each level. With gaps, the first step must tell.
        with_count(all.len() / all.iter().filter(|value| **value == low).count()).or_else(|| {
            let mut known = all.fold(high - low, |least, &x| if x > low { least.min(x - low) } else { least });
            // It was rounded too, so it is measured again over ever longer distances.
            let (mut step, mut within) = (known, known);
            while within < high - low && high - low < step * room as f64 {
                within *= 8.0;
                known = all.fold(known, |most, &x| if x - low <= within { most.max(x - low) } else { most });
                step = known / (known / step).round();
            }
            with_count((((high - low) / step + 1.5) as usize).max(1))
        })
    }

    fn admit(&mut self, value: f64) -> bool {
        let index = self.nearest(value);
        if self.values[index].is_nan() {
            (self.values[index], self.shift) = (value, self.shift.max(self.distance(index, value) - self.tolerance));
        }
        self.values[index] == value && self.shift <= LARGEST_SHIFT * self.step
    }

    fn nearest(&self, value: f64) -> usize {
        (((value - self.values[0]) / self.step + 0.5) as usize).min(self.len() - 1)
    }

    fn distance(&self, index: usize, value: f64) -> f64 {
        (value - self.values[0] - self.offset(index)).abs()
    }

    pub(super) fn offset(&self, index: usize) -> f64 {
        index as f64 * self.step
    }

    pub(super) fn len(&self) -> usize {
        self.values.len()
    }
}
