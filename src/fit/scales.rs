//! The scales of the data, from which starts, bounds and default priors take their units.

use std::f64::consts::TAU;

use crate::core::vectors::{dot, extremes, variance};
use crate::error::Result;
use crate::kernel::{Axis, Coordinate, Lag, Part, Quantity};
use crate::model::{Assumptions, LEAST_FREEDOM, Observations, Role, Slot, resolution};
use crate::parameter::Parameter;
use crate::ranks::Ranks;

/// The rows that ranks pool for the scales.
const SAMPLE: usize = 4096;

pub(super) struct DataScales {
    /// Among ranks, a sample that all have.
    pub(super) rows: Observations,
    /// On all ranks: the number of rows, and whether any has a known noise.
    count: usize,
    pub(super) has_known_noise: bool,
    /// The targets minus the least-squares mean.
    pub(super) residuals: Vec<f64>,
    /// The variance that they suggest; 0 if they are only rounding.
    pub(super) variance: f64,
    /// The variance that rounding the targets to a coarse scale has added.
    pub(super) rounding_noise: f64,
    pub(super) columns: Vec<Column>,
}

/// All lengths are 0 for a constant column.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Column {
    pub(super) centre: f64,
    /// The width that evenly spread values with the same variance would have. Far values have no say.
    pub(super) spread: f64,
    /// The median gap between distinct values.
    pub(super) spacing: f64,
    /// Twice the step of values that lie on a lattice, below which a period is an alias. Uneven values resolve more.
    pub(super) shortest_period: f64,
}

/// A parameter of the covariance, with the scales that bear on it. Lists of values have one entry for each.
#[derive(Clone, Debug)]
pub(super) struct Variable {
    pub(super) role: Role,
    pub(super) parameter: Parameter,
    pub(super) leaf: Option<usize>,
    /// The columns of its kernel, or the one that it belongs to.
    pub(super) columns: Vec<usize>,
    /// The lag that it scales, if it belongs to one axis.
    pub(super) lag: Option<Lag>,
    pub(super) pooled: Column,
    /// Whether it belongs to one of several columns that vary.
    pub(super) is_one_of_several: bool,
    /// As a length scale: about the distance between two random rows, and that between neighbours.
    pub(super) typical_length: f64,
    pub(super) neighbour_distance: f64,
}

impl Variable {
    pub(super) fn is_free(&self, quantity: Quantity) -> bool {
        self.role == Role::Kernel(quantity) && !self.parameter.is_fixed
    }

    /// Whether it is a length scale that the data can teach.
    pub(super) fn is_length(&self) -> bool {
        self.is_free(Quantity::Length) && self.typical_length > 0.0
    }

    pub(super) fn is_period(&self) -> bool {
        matches!(self.role, Role::Kernel(Quantity::Period { .. } | Quantity::Wavelength))
    }
}

impl DataScales {
    /// `spare_rows` are those that the mean's coefficients leave.
    pub(super) fn new(mut rows: Observations, mut residuals: Vec<f64>, spare_rows: f64) -> Result<Self> {
        // Where the mean leaves next to no rows, their residuals say little, and the targets' own variance stands in.
        let (ranks, imagined) = (rows.ranks.clone(), (LEAST_FREEDOM - spare_rows).max(0.0));
        let squares = ranks.sum_of(dot(&residuals, &residuals)) + imagined * ranks.variance(&rows.y);
        let (mean_square, (low, high)) = (squares / (spare_rows + imagined), ranks.extremes(&*rows.y));
        let rounding = 4.0 * f64::EPSILON * high.max(-low).max(1e-120);
        let has_known_noise =
            ranks.any(rows.known_noise.iter().any(|known| known.iter().any(|variance| *variance > 0.0)));
        let mut columns: Vec<_> = (0..rows.x.width()).map(|column| Column::new(rows.x.column(column))).collect();
        let count = ranks.total(rows.len());
        if ranks.are_linked() {
            let sample = rows.share_of_sample(SAMPLE);
            let (all, sampled) = (rows.x.clone(), rows.gather_joined(&sample)?);
            for (index, column) in columns.iter_mut().enumerate() {
                *column = column.across(&ranks, all.column(index), sampled.x.column(index));
            }
            (rows, residuals) = (sampled, ranks.gather(sample.iter().map(|&row| residuals[row]).collect())?.concat());
        }
        let step = rows.known_noise.is_none().then(|| resolution(&rows.y)).flatten().unwrap_or(0.0);
        let variance = if mean_square.sqrt() > rounding { mean_square } else { 0.0 };
        Ok(Self { rows, count, has_known_noise, residuals, variance, rounding_noise: step * step / 12.0, columns })
    }

    pub(super) fn variables(&self, assumptions: &Assumptions) -> Vec<Variable> {
        let seen: Vec<_> = assumptions.kernel.leaves().into_iter().map(|part| self.seen_by(part)).collect();
        let variable = |Slot { role, parameter, leaf, axis, .. }| {
            let all = leaf.map_or(&[][..], |leaf: usize| &seen[leaf]);
            let dimensions = all.iter().filter(|(_, column)| column.spread > 0.0).count().max(1) as f64;
            let own = axis.map_or(all, |axis: usize| &all[axis..=axis]);
            let (columns, pooled) = (own.iter().map(|(axis, _)| axis.column).collect(), Column::pooled(own));
            let typical_length = 0.5 * pooled.spread * dimensions.sqrt();
            let even = pooled.spread * (self.count as f64).powf(-dimensions.recip());
            let neighbour_distance = if dimensions > 1.0 { even } else { pooled.spacing };
            Variable {
                role,
                parameter,
                leaf,
                columns,
                lag: axis.map(|axis| all[axis].0.lag),
                pooled,
                is_one_of_several: axis.is_some() && dimensions > 1.0,
                typical_length,
                neighbour_distance,
            }
        };
        assumptions.slots().into_iter().filter(|slot| slot.role != Role::Coefficient).map(variable).collect()
    }

    /// The axes of a kernel, each with the scales of its lags.
    pub(super) fn seen_by(&self, part: &Part) -> Vec<(Axis, Column)> {
        let scales = |axis: Axis| {
            let (own, other) = (self.columns[axis.column], self.columns[axis.partner]);
            let both = Column::pooled(&[(axis, own), (axis, other)]);
            match axis.lag {
                Lag::Difference => own,
                // As for a column of 0s and 1s, whatever the codes are.
                Lag::Mismatch if own.spread > 0.0 => Column { spread: 3f64.sqrt(), spacing: 1.0, ..Column::default() },
                Lag::Mismatch => Column::default(),
                Lag::Rotated { .. } => both,
                Lag::Chord | Lag::Absorbed => {
                    let spread = self.spread_on_sphere(part);
                    Column { spread, spacing: axis.lag.typical(both.spacing).min(spread), ..Column::default() }
                }
            }
        };
        part.axes(self.columns.len()).into_iter().map(|axis| (axis, scales(axis))).collect()
    }

    /// That of each of two columns with the same mean squared distance as some of the rows.
    fn spread_on_sphere(&self, part: &Part) -> f64 {
        let (x, chord) = (self.rows.x(), part.axes(self.columns.len())[0]);
        let sample = || (0..x.nrows()).step_by(x.nrows().div_ceil(4096)).map(|row| x.row(row));
        let along = |coordinate: Coordinate| variance(&sample().map(|row| coordinate.of(row)).collect::<Vec<_>>());
        (6.0 * Coordinate::along(chord).into_iter().map(along).sum::<f64>()).sqrt()
    }
}

impl Column {
    /// The root mean square of each length over those of these axes that vary.
    pub(super) fn pooled(axes: &[(Axis, Self)]) -> Self {
        let varying = || axes.iter().map(|(_, column)| column).filter(|column| column.spread > 0.0);
        let mean = |of: &dyn Fn(&Column) -> f64| varying().map(of).sum::<f64>() / varying().count().max(1) as f64;
        let root_mean_square = |of: fn(&Column) -> f64| mean(&|column| of(column).powi(2)).sqrt();
        Column {
            centre: mean(&|column| column.centre),
            spread: root_mean_square(|column| column.spread),
            spacing: root_mean_square(|column| column.spacing),
            shortest_period: root_mean_square(|column| column.shortest_period),
        }
    }

    /// From that of this rank's `own` values. A `sample` of all shows their spread, but not their finest detail.
    fn across(self, ranks: &Ranks, own: &[f64], sample: &[f64]) -> Self {
        let ends = <[f64; 2]>::from(ranks.extremes(own));
        let mut whole = Self::new(&[sample, if variance(sample) > 0.0 { &[] } else { &ends[..] }].concat());
        if self.spread > 0.0 {
            whole.spacing = whole.spacing.min(self.spacing);
            whole.shortest_period = whole.shortest_period.min(self.shortest_period);
        }
        ranks.least([&mut whole.spacing, &mut whole.shortest_period]);
        whole
    }

    fn new(values: &[f64]) -> Self {
        if values.is_empty() {
            return Self::default();
        }
        let mut sorted = values.to_vec();
        sorted.sort_unstable_by(f64::total_cmp);
        // Tukey's outer fences, around the middle four fifths of the values.
        let tenth = (sorted.len() + 4) / 10;
        let (low, high) = (sorted[tenth], sorted[sorted.len() - 1 - tenth]);
        sorted.retain(|x| low == high || (low - 3.0 * (high - low)..=high + 3.0 * (high - low)).contains(x));
        let centre = low + sorted.iter().map(|x| x - low).sum::<f64>() / sorted.len() as f64;
        let spread = (12.0 * variance(&sorted)).sqrt();
        // Values that differ only by rounding are one value.
        let mut gaps: Vec<f64> =
            sorted.array_windows().map(|[a, b]| b - a).filter(|gap| *gap > 1e-13 * spread).collect();
        let middle = gaps.len() / 2;
        let spacing = if gaps.is_empty() { 0.0 } else { *gaps.select_nth_unstable_by(middle, f64::total_cmp).1 };
        let sample = || gaps.iter().step_by(gaps.len() / 1000 + 1);
        let is_lattice =
            |step: &f64| sample().map(|gap| (TAU * gap / step).cos()).sum::<f64>() > 0.8 * sample().len() as f64;
        let step = [spacing, gaps.iter().copied().fold(spacing, f64::min)].into_iter().find(is_lattice);
        let shortest_period = (2.0 * step.unwrap_or(0.0)).max(spacing / 4.0).min(spread / 2.0);
        Self { centre, spread, spacing, shortest_period }
    }
}

/// The rows without those whose known noise drowns them, whose targets tell nothing of any scale.
pub(super) fn informative(rows: &Observations) -> Observations {
    let Some(known) = &rows.known_noise else { return rows.clone() };
    let mut best: Vec<usize> = (0..known.len()).collect();
    let mut limit = known.len().checked_sub(1).map_or(f64::INFINITY, |last| {
        let last = (known.len() / 4).max(9).min(last);
        best.select_nth_unstable_by(last, |&a, &b| known[a].total_cmp(&known[b]));
        let (low, high) = extremes(best[..=last].iter().map(|&row| &rows.y[row]));
        1e4 * ((high - low).powi(2) + known[best[last]])
    });
    rows.ranks.least([&mut limit]);
    let kept: Vec<usize> = (0..known.len()).filter(|&row| limit == 0.0 || known[row] <= limit).collect();
    if kept.len() == rows.len() { rows.clone() } else { rows.select(&kept) }
}
