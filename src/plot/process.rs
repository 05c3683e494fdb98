//! Pictures of a process.

use std::ops::{Bound, RangeBounds};

use ndarray::{Array1, Array2, aview1, s};
use rand::Rng;

use super::Plot;
use super::axis::Axis;
use super::marks::{Layer, Point, Raster, is_cloud};
use super::panel::{AROUND_A_MAP, Panel};
use super::response::per_unit;
use crate::error::{Error, Result, ensure_count};
use crate::input::ensure_values;
use crate::model::GaussianProcess;
use crate::solver::Solver;

const CURVE_POINTS: usize = 700;
/// Finer curves have four times as many points, up to about 60 for each pixel.
const REFINEMENTS: u32 = 3;
/// The share of a curve's height by which it may stray between its points.
const RESOLUTION: f64 = 0.005;
const MOST_DRAWS: usize = 10_000;
const MAP_CELLS: usize = 120;
const MAP_PIXELS: f64 = 360.0;

impl GaussianProcess {
    /// A picture of a process with one input: its observations, its mean, the 95% band of the function, and this
    /// many draws. An open end of the range, as in `..` or `0.0..`, lies a little past the observations. Under a
    /// likelihood of labels or counts, the function is the probability or the rate.
    ///
    /// ```
    /// use gaussian_process::{GaussianProcess, kernel::Rbf};
    ///
    /// let gp = GaussianProcess::new(Rbf::new(0.3))?.condition(&[0.3, 0.7], &[0.2, 0.1])?;
    /// assert!(gp.plot(0.0..1.0, 3, &mut rand::rng())?.to_string().starts_with("<svg"));
    /// # Ok::<(), gaussian_process::Error>(())
    /// ```
    ///
    /// # Errors
    /// If the process has more inputs, there are over 10,000 draws, or the range is empty, not finite, or open without
    /// observations.
    pub fn plot(&self, range: impl RangeBounds<f64>, draws: usize, rng: &mut (impl Rng + ?Sized)) -> Result<Plot> {
        let reason = "`plot` draws one input and `plot_map` two; give a slice through more to `Plot::prediction`";
        ensure_count("the number of input columns", self.input_columns().unwrap_or(1), 1, reason)?;
        if draws > MOST_DRAWS {
            return Err(Error::invalid_value("draws", draws as f64, format!("at most {MOST_DRAWS} in one picture")));
        }
        let axis = self.axis(0, range)?;
        let values = self.values();
        let rows = values.iter().flat_map(|rows| rows.x.column(0).iter().zip(per_unit(rows, rows.y())));
        let observed: Vec<Point> = rows.map(|(x, y)| [*x, y]).filter(|point| is_within(&[axis], point)).collect();
        // The band of a rough process narrows only at an observation itself.
        let pinches = observed.iter().map(|point| point[0]).filter(|_| observed.len() <= CURVE_POINTS / 4);
        let samples = resolving(axis, &|x| self.predict_mean(x))?;
        let x: Vec<f64> = samples.iter().copied().chain(pinches).collect();
        let plot = Plot::new().banded(aview1(&x), &self.response_band(&x, 0.95)?)?.with(Layer::Observed(observed));
        // Draws cost the cube of the points, but in a series.
        let most = if self.solver() == Solver::state_space() { MOST_DRAWS / draws.max(1) } else { 4 } * CURVE_POINTS;
        let x = if samples.len() > most { spread_over(axis, most) } else { x };
        Ok(plot
            .draws(&x, &self.response(self.sample_posterior(&x, draws, rng)?)?)?
            .each(|panel| panel.columns[0] = Some(0)))
    }

    /// Maps of the mean and the standard deviation of a process with two inputs, with the observations as dots in
    /// the colours of the mean. The ranges are as for [`plot`](Self::plot). Both inputs get the same scale, unless one
    /// range is over three times as long as the other.
    ///
    /// ```
    /// use gaussian_process::{GaussianProcess, kernel::Rbf};
    ///
    /// let gp = GaussianProcess::new(Rbf::new(0.5))?.condition(&[[0.0, 0.0], [1.0, 1.0]], &[2.0, -1.0])?;
    /// assert!(gp.plot_map(.., ..)?.to_string().contains("standard deviation"));
    /// # Ok::<(), gaussian_process::Error>(())
    /// ```
    ///
    /// # Errors
    /// If the process doesn't have two inputs, or as for `plot`.
    pub fn plot_map(&self, across: impl RangeBounds<f64>, up: impl RangeBounds<f64>) -> Result<Plot> {
        let reason = "`plot_map` draws two inputs and `plot` one";
        ensure_count("the number of input columns", self.input_columns().unwrap_or(2), 2, reason)?;
        let axes = [self.axis(0, across)?, self.axis(1, up)?];
        let [mean, std_dev] = self.response_moments(&cells(axes))?;
        let values = self.values();
        let rows =
            values.iter().flat_map(|rows| rows.x.column(0).iter().zip(rows.x.column(1)).zip(per_unit(rows, rows.y())));
        let observed = rows.map(|((x, y), value)| ([*x, *y], value)).filter(|(point, _)| is_within(&axes, point));
        // A cloud of dots would cover the map.
        let observed = Some(observed.unzip()).filter(|(places, _): &(Vec<_>, Vec<_>)| !is_cloud(places));
        let (places, values) = observed.unwrap_or_default();
        // Far from the rows, a warp can give values so high that they would leave one colour for all the rest.
        let is_warped = self.assumptions.likelihood.as_deref().is_some_and(|law| law.warp().is_some());
        let highest = values.iter().copied().reduce(f64::max).filter(|_| is_warped).unwrap_or(f64::MAX);
        let capped = |name: &str, cells: Array1<f64>| {
            let suffix = if cells.iter().any(|value| *value > highest) { ", capped" } else { "" };
            map(&format!("{name}{suffix}"), axes, &cells.mapv(|value| value.min(highest)))
        };
        let mean = capped("mean", mean).with(Layer::Places(places.clone(), values));
        let std_dev = capped("standard deviation", std_dev).with(Layer::Places(places, Vec::new()));
        Ok(Plot::grid([mean, std_dev], 2).each(|panel| panel.columns = [Some(0), Some(1)]))
    }

    pub(super) fn axis(&self, column: usize, range: impl RangeBounds<f64>) -> Result<Axis> {
        let observed = Axis::around(self.observations.iter().flat_map(|rows| rows.x.column(column)).copied(), 0.05);
        let end = |bound: Bound<&f64>, otherwise: f64| match bound {
            Bound::Included(end) | Bound::Excluded(end) => Ok(*end),
            Bound::Unbounded if self.observation_count() > 0 => Ok(otherwise),
            Bound::Unbounded => Err(Error::unsupported("plot an open range", "there are no observations to close it")),
        };
        let (low, high) = (end(range.start_bound(), observed.low)?, end(range.end_bound(), observed.high)?);
        ensure_values("range", aview1(&[low, high]), 2)?;
        if low >= high {
            return Err(Error::invalid_value("the end of the range", high, format!("above its start, {low:?}")));
        }
        Ok(Axis::around([low, high], 0.0))
    }
}

/// Enough places along the axis to trace `curve`, which is tested between them.
pub(super) fn resolving(axis: Axis, curve: &dyn Fn(&[f64]) -> Result<Array1<f64>>) -> Result<Vec<f64>> {
    for refinement in 0..REFINEMENTS {
        let x = spread_over(axis, CURVE_POINTS << (2 * refinement));
        let between: Vec<f64> = x.array_windows().map(|[a, b]| a.midpoint(*b)).collect();
        let (y, between) = (curve(&x)?, curve(&between)?);
        let (height, errors) =
            (Axis::around(y.iter().copied(), 0.0), between - 0.5 * (&y.slice(s![1..]) + &y.slice(s![..-1])));
        if errors.iter().all(|error| error.abs() <= RESOLUTION * (height.high - height.low)) {
            return Ok(x);
        }
    }
    Ok(spread_over(axis, CURVE_POINTS << (2 * REFINEMENTS)))
}

/// From end to end, and not quite evenly, or a cycle as short as the step would pass for a slow one.
fn spread_over(Axis { low, high }: Axis, count: usize) -> Vec<f64> {
    let last = (count - 1) as f64;
    let shift =
        |place: f64| if place < last { 0.5 * (place * place * std::f64::consts::GOLDEN_RATIO).fract() } else { 0.0 };
    (0..count).map(|place| low + (high - low) * ((place as f64 + shift(place as f64)) / last)).collect()
}

/// The centres of a map's cells, by row from the bottom.
pub(super) fn cells(axes: [Axis; 2]) -> Array2<f64> {
    Array2::from_shape_fn((MAP_CELLS * MAP_CELLS, 2), |(cell, way)| {
        let share = ([cell % MAP_CELLS, cell / MAP_CELLS][way] as f64 + 0.5) / MAP_CELLS as f64;
        axes[way].low + share * (axes[way].high - axes[way].low)
    })
}

/// A map of the values at the [`cells`].
pub(super) fn map(name: &str, axes: [Axis; 2], values: &Array1<f64>) -> Plot {
    let spans = axes.map(|axis| axis.high - axis.low);
    let shares = spans.map(|span| span / spans[0].max(spans[1]));
    let shares = if shares[0].min(shares[1]) < 1.0 / 3.0 { [1.0; 2] } else { shares };
    let size = [0, 1].map(|way| AROUND_A_MAP[way] + (MAP_PIXELS * shares[way]).round() as u32);
    let scale = Axis::around(values.iter().copied(), 0.0);
    let values = Array2::from_shape_fn((MAP_CELLS, MAP_CELLS), |(row, column)| values[row * MAP_CELLS + column]);
    let raster = Some(Raster { name: name.into(), axes, values, scale });
    Plot { panels: vec![Panel { size, raster, ..Panel::default() }], columns: 1 }
}

fn is_within(axes: &[Axis], point: &Point) -> bool {
    axes.iter().zip(point).all(|(axis, value)| (axis.low..=axis.high).contains(value))
}
