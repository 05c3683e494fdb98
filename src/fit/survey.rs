//! The scales of the data, from which starts and bounds take their units.

use std::f64::consts::TAU;

use crate::core::vectors::{dot, extremes};
use crate::model::Observations;

pub(super) struct Survey<'a> {
    pub(super) rows: &'a Observations,
    /// The targets minus the least-squares mean.
    pub(super) residuals: Vec<f64>,
    /// Their mean square.
    pub(super) variance: f64,
    pub(super) columns: Vec<Column>,
}

/// All lengths are 0 for a constant column.
#[derive(Clone, Copy, Debug)]
pub(super) struct Column {
    pub(super) centre: f64,
    /// The width that evenly spread values with the same variance would have, so that an outlier counts for little.
    pub(super) spread: f64,
    /// The median gap between distinct values.
    pub(super) spacing: f64,
    /// Twice the step of values that lie on a lattice, below which a period is an alias. Uneven values resolve more.
    pub(super) shortest_period: f64,
}

impl<'a> Survey<'a> {
    /// Nothing if the residuals are only rounding.
    pub(super) fn new(rows: &'a Observations, residuals: Vec<f64>) -> Option<Self> {
        let variance = dot(&residuals, &residuals) / residuals.len() as f64;
        let rounding = 4.0 * f64::EPSILON * rows.y.iter().fold(1e-120, |largest, y| y.abs().max(largest));
        let columns = || (0..rows.x.width()).map(|column| Column::new(rows.x.column(column))).collect();
        (variance.sqrt() > rounding).then(|| Self { rows, residuals, variance, columns: columns() })
    }

    /// The root mean square of each length over those of these columns that vary, and their number.
    pub(super) fn pooled(&self, columns: &[usize]) -> (Column, usize) {
        let varying: Vec<Column> =
            columns.iter().map(|&j| self.columns[j]).filter(|column| column.spread > 0.0).collect();
        let mean = |of: &dyn Fn(&Column) -> f64| varying.iter().map(of).sum::<f64>() / varying.len().max(1) as f64;
        let root_mean_square = |of: fn(&Column) -> f64| mean(&|column| of(column).powi(2)).sqrt();
        let pooled = Column {
            centre: mean(&|column| column.centre),
            spread: root_mean_square(|column| column.spread),
            spacing: root_mean_square(|column| column.spacing),
            shortest_period: root_mean_square(|column| column.shortest_period),
        };
        (pooled, varying.len())
    }
}

impl Column {
    fn new(values: &[f64]) -> Self {
        let mut sorted = values.to_vec();
        sorted.sort_unstable_by(f64::total_cmp);
        let (lowest, count) = (sorted[0], values.len() as f64);
        let mean = sorted.iter().map(|x| x - lowest).sum::<f64>() / count;
        let spread = (12.0 * sorted.iter().map(|x| (x - lowest - mean).powi(2)).sum::<f64>() / count).sqrt();
        // Values that differ only by rounding are one value.
        let mut gaps: Vec<f64> =
            sorted.windows(2).map(|pair| pair[1] - pair[0]).filter(|gap| *gap > 1e-13 * spread).collect();
        let middle = gaps.len() / 2;
        let spacing = if gaps.is_empty() { 0.0 } else { *gaps.select_nth_unstable_by(middle, f64::total_cmp).1 };
        let sample = || gaps.iter().step_by(gaps.len() / 1000 + 1);
        let is_lattice =
            |step: &f64| sample().map(|gap| (TAU * gap / step).cos()).sum::<f64>() > 0.8 * sample().len() as f64;
        let step = [spacing, gaps.iter().copied().fold(spacing, f64::min)].into_iter().find(is_lattice);
        let shortest_period = (2.0 * step.unwrap_or(0.0)).max(spacing / 4.0).min(spread / 2.0);
        Self { centre: lowest + mean, spread, spacing, shortest_period }
    }
}

/// The rows without those whose known noise drowns them, if there are any. Their targets tell nothing of any scale.
pub(super) fn informative(rows: &Observations) -> Option<Observations> {
    let known = rows.known_noise.as_ref()?;
    let mut best: Vec<usize> = (0..known.len()).collect();
    let last = (known.len() / 4).max(9).min(known.len() - 1);
    best.select_nth_unstable_by(last, |&a, &b| known[a].total_cmp(&known[b]));
    let (low, high) = extremes(best[..=last].iter().map(|&row| &rows.y[row]));
    let limit = 1e4 * ((high - low).powi(2) + known[best[last]]);
    let kept: Vec<usize> = (0..known.len()).filter(|&row| known[row] <= limit).collect();
    (limit > 0.0 && kept.len() < known.len()).then(|| rows.select(&kept))
}
