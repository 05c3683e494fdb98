//! Making regular grids, and noticing them.

use std::cmp::Reverse;
use std::ops::RangeInclusive;

use ndarray::{Array2, ArrayView1, ArrayView2, aview1};

use crate::core::linalg;
use crate::core::vectors::extremes;
use crate::error::{Error, Result};
use crate::input::{LARGEST, Points, ensure_within};

/// Fewer points are drawn densely in less time than it takes to plan anything else.
const FEWEST_POINTS: usize = 256;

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
    /// The node of each point, counted along the last axis first.
    pub(super) nodes: Vec<usize>,
}

/// The evenly spaced coordinates of one column.
pub(super) struct Levels {
    pub(super) column: usize,
    pub(super) step: f64,
    /// As the points have them, with their rounding. NaN where no point does.
    values: Vec<f64>,
    tolerance: f64,
}

impl Lattice {
    pub(crate) fn find(x: ArrayView2<f64>) -> Option<Self> {
        if x.nrows() < FEWEST_POINTS {
            return None;
        }
        let mut columns: Vec<_> = x.columns().into_iter().enumerate().collect();
        columns.sort_by_cached_key(|(_, all)| Reverse(all.iter().take_while(|value| **value == all[0]).count()));
        let (mut lattice, mut room) = (Self { axes: Vec::new(), nodes: vec![0; x.nrows()] }, 64 * x.nrows());
        for (column, all) in columns {
            let levels = Levels::find(column, all, room)?;
            for (node, &value) in lattice.nodes.iter_mut().zip(all) {
                *node = *node * levels.len() + levels.nearest(value);
            }
            room /= levels.len();
            lattice.axes.push(levels);
        }
        Some(lattice)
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
                let is_near = axis.is_near(index, value);
                let is_on = is_near && (!rounding_matters || value == axis.values[index]);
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
            let mut levels =
                (count <= room).then(|| Self { column, step, values: vec![f64::NAN; count], tolerance })?;
            levels.values[0] = low;
            all.iter().all(|&value| levels.admit(value)).then_some(levels)
        };
        // A whole grid has as many points on each level. With gaps, the first step must tell.
        with_count(all.len() / all.iter().filter(|value| **value == low).count()).or_else(|| {
            let second = all.fold(high, |second, &x| if x > low { second.min(x) } else { second });
            with_count((((high - low) / (second - low) + 1.5) as usize).max(1))
        })
    }

    fn admit(&mut self, value: f64) -> bool {
        let index = self.nearest(value);
        if self.values[index].is_nan() && self.is_near(index, value) {
            self.values[index] = value;
        }
        self.values[index] == value
    }

    fn nearest(&self, value: f64) -> usize {
        (((value - self.values[0]) / self.step + 0.5) as usize).min(self.len() - 1)
    }

    fn is_near(&self, index: usize, value: f64) -> bool {
        (value - self.values[0] - self.offset(index)).abs() <= self.tolerance
    }

    pub(super) fn offset(&self, index: usize) -> f64 {
        index as f64 * self.step
    }

    pub(super) fn len(&self) -> usize {
        self.values.len()
    }
}
