//! Pictures of a process.

use std::ops::{Bound, RangeBounds};

use ndarray::{Array1, Array2, aview1};
use rand::Rng;

use super::Plot;
use super::axis::Axis;
use super::marks::{Layer, Point, Raster, is_cloud};
use super::panel::{AROUND_A_MAP, Panel};
use crate::error::{Error, Result, ensure_count};
use crate::input::ensure_values;
use crate::model::GaussianProcess;

const CURVE_POINTS: usize = 700;
const MOST_DRAWS: usize = 10_000;
const MAP_CELLS: usize = 120;
const MAP_PIXELS: f64 = 360.0;

impl GaussianProcess {
    /// A picture of a process with one input: its observations, its mean, the 95% band of the function, and this
    /// many draws. An open end of the range, as in `..` or `0.0..`, lies a little past the observations.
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
        let rows = self.observations.iter().flat_map(|rows| rows.x.column(0).iter().zip(rows.y()));
        let observed: Vec<Point> = rows.map(|(x, y)| [*x, *y]).filter(|point| is_within(&[axis], point)).collect();
        // The band of a rough process narrows only at an observation itself.
        let pinches = observed.iter().map(|point| point[0]).filter(|_| observed.len() <= CURVE_POINTS / 4);
        let x: Vec<f64> = Array1::linspace(axis.low, axis.high, CURVE_POINTS).into_iter().chain(pinches).collect();
        let plot = Plot::new().prediction(&x, &self.predict(&x)?)?.with(Layer::Observed(observed));
        plot.draws(&x, &self.sample_posterior(&x, draws, rng)?)
    }

    /// Maps of the mean and the standard deviation of a process with two inputs, with the observed places. The
    /// ranges are as for [`plot`](Self::plot). Both inputs get the same scale, unless one range is over three times
    /// as long as the other.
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
        let spans = axes.map(|axis| axis.high - axis.low);
        let centres = Array2::from_shape_fn((MAP_CELLS * MAP_CELLS, 2), |(cell, way)| {
            axes[way].low + spans[way] * ([cell % MAP_CELLS, cell / MAP_CELLS][way] as f64 + 0.5) / MAP_CELLS as f64
        });
        let prediction = self.predict(&centres)?;
        let shares = spans.map(|span| span / spans[0].max(spans[1]));
        let shares = if shares[0].min(shares[1]) < 1.0 / 3.0 { [1.0; 2] } else { shares };
        let size = [0, 1].map(|way| AROUND_A_MAP[way] + (MAP_PIXELS * shares[way]).round() as u32);
        let panel = |(name, values): (_, Array1<f64>)| {
            let scale = Axis::around(values.iter().copied(), 0.0);
            let values =
                Array2::from_shape_fn((MAP_CELLS, MAP_CELLS), |(row, column)| values[row * MAP_CELLS + column]);
            Panel { size, raster: Some(Raster { name, axes, values, scale }), ..Panel::default() }
        };
        let panels = [("mean", prediction.mean.clone()), ("standard deviation", prediction.std_dev())].map(panel);
        let places = self.observations.iter().flat_map(|rows| rows.x.column(0).iter().zip(rows.x.column(1)));
        let observed = places.map(|(x, y)| [*x, *y]).filter(|point| is_within(&axes, point)).collect();
        // A cloud of dots would cover the map.
        let observed = Some(observed).filter(|observed: &Vec<_>| !is_cloud(observed)).unwrap_or_default();
        Ok(Plot { panels: panels.into(), columns: 2 }.with(Layer::Observed(observed)))
    }

    fn axis(&self, column: usize, range: impl RangeBounds<f64>) -> Result<Axis> {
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

fn is_within(axes: &[Axis], point: &Point) -> bool {
    axes.iter().zip(point).all(|(axis, value)| (axis.low..=axis.high).contains(value))
}
