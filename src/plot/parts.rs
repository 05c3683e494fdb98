//! Pictures that take a model apart: by the terms of its kernel, and by its columns.

use ndarray::{Array1, Array2, ArrayView1};

use super::axis::Axis;
use super::checks::{small_multiples, some_of};
use super::marks::Layer;
use super::process::{cells, map, resolving};
use super::response::per_unit;
use super::{Plot, points};
use crate::error::Result;
use crate::kernel::{Part, Quantity};
use crate::model::{GaussianProcess, Observations};

/// The places along each column of an effect. A column of whole numbers with a fifth as many values keeps to those.
const EFFECT_POINTS: usize = 100;
const MOST_RESIDUALS: usize = 500;
/// The cycles of a season that can be told apart across a panel.
const MOST_CYCLES: f64 = 60.0;

impl GaussianProcess {
    /// A panel for each [component](Self::predict_component) of the kernel's sum, over the range of the observations.
    /// One that reads two columns is a map, and one that reads more has a panel for each, with the others at their
    /// medians. Of a season with over 60 cycles, the last few are shown. All are in the units of the kernel.
    ///
    /// ```
    /// use gaussian_process::{GaussianProcess, Kernel, kernel::Rbf};
    ///
    /// let prior = GaussianProcess::new(Rbf::new(9.0).named("trend") + Rbf::new(1.0).named("detail"))?;
    /// let svg = prior.condition(&[0.0, 5.0], &[1.0, 2.0])?.plot_components()?.to_string();
    /// assert!(svg.contains("trend") && svg.contains("detail"));
    /// # Ok::<(), gaussian_process::Error>(())
    /// ```
    ///
    /// # Errors
    /// If there are no observations, or a term is a product that has no [name](crate::Kernel::named) as a whole.
    pub fn plot_components(&self) -> Result<Plot> {
        let (medians, latent) = (medians(&self.rows_for("plot components")?), self.latent());
        let mut plots = Vec::new();
        for name in self.component_names() {
            let columns = self.columns_read(name);
            if let [across, up] = columns[..] {
                let axes = [self.axis(across, ..)?, self.axis(up, ..)?];
                let cells = cells(axes);
                let mut x = through(&medians, across, cells.column(0));
                x.column_mut(up).assign(&cells.column(1));
                plots.push(
                    map("", axes, &latent.predict_component(name, &x)?.mean)
                        .along([Some(across), Some(up)])
                        .title(name),
                );
                continue;
            }
            for column in columns {
                let (whole, period) = (self.axis(column, ..)?, self.shortest_period(name));
                let is_crowded = whole.high - whole.low > MOST_CYCLES * period;
                let last =
                    Axis::around(self.observations.iter().flat_map(|rows| rows.x.column(column)).copied(), 0.0).high;
                let axis = if is_crowded { Axis::around([last - 8.0 * period, last], 0.0) } else { whole };
                let at = |x: &[f64]| latent.predict_component(name, &through(&medians, column, x.into()));
                let x = resolving(axis, &|x| Ok(at(x)?.mean))?;
                plots
                    .push(Plot::new().prediction(&x, &at(&x)?)?.along([Some(column), None]).title(name).size(800, 220));
            }
        }
        Ok(Plot::grid(plots, 1))
    }

    /// A panel for each column, on one vertical scale: the prediction along it, with the other columns at their
    /// medians. The dots are partial residuals: each row's leave-one-out error, added to the curve.
    ///
    /// ```
    /// use gaussian_process::GaussianProcess;
    ///
    /// let gp = GaussianProcess::default().fit(&[[0.0, 5.0], [1.0, 3.0], [2.0, 4.0]], &[0.1, 0.9, 2.1])?;
    /// assert!(gp.plot_effects()?.column_names(&["dose", "age"]).to_string().contains("age"));
    /// # Ok::<(), gaussian_process::Error>(())
    /// ```
    ///
    /// # Errors
    /// If there are no observations.
    pub fn plot_effects(&self) -> Result<Plot> {
        let rows = self.rows_for("plot effects")?;
        let (medians, shown) = (medians(&rows), some_of(rows.len(), MOST_RESIDUALS));
        let errors = per_unit(&rows, (&rows.y() - self.leave_one_out()?.mean).view()).select(ndarray::Axis(0), &shown);
        let effect = |(column, values): (usize, ArrayView1<f64>)| {
            let (x, dots) = (places_along(values), values.select(ndarray::Axis(0), &shown));
            let heights = self.response(self.predict_mean(&through(&medians, column, dots.view()))?)? + &errors;
            let plot =
                Plot::new().banded(x.view(), &self.response_band(&through(&medians, column, x.view()), 0.95)?)?;
            Ok(plot.with(Layer::Backdrop(points(dots.view(), heights.view())?, "")).along([Some(column), None]))
        };
        let plots: Vec<Plot> = rows.x().columns().into_iter().enumerate().map(effect).collect::<Result<_>>()?;
        let plot = small_multiples(plots);
        let marks = plot.panels.iter().flat_map(|panel| &panel.layers).flat_map(Layer::points);
        let Axis { low, high } = Axis::around(marks.map(|point| point[1]), 0.0);
        Ok(plot.each(|panel| panel.heights = vec![low, high]))
    }

    /// The outermost name in each term, once.
    fn component_names(&self) -> Vec<&str> {
        let mut names = Vec::new();
        for part in self.assumptions.kernel.leaves().into_iter().filter(|part| !part.is_constant()) {
            let name = outermost(part);
            names.extend((!names.contains(&name)).then_some(name));
        }
        names
    }

    /// Those of a component, or all for an empty name.
    pub(super) fn parts_of(&self, name: &str) -> impl Iterator<Item = &Part> {
        self.assumptions.kernel.leaves().into_iter().filter(move |part| name.is_empty() || outermost(part) == name)
    }

    pub(super) fn columns_read(&self, name: &str) -> Vec<usize> {
        let width = self.input_columns().unwrap_or(0);
        let reads = |column: &usize| {
            self.parts_of(name).any(|part| !part.is_constant() && part.columns_of(width).contains(column))
        };
        (0..width).filter(reads).collect()
    }

    /// Infinite if it has none.
    fn shortest_period(&self, name: &str) -> f64 {
        let entries = self.parts_of(name).flat_map(Part::entries);
        let periods = entries.filter(|entry| matches!(entry.quantity, Quantity::Period { .. } | Quantity::Wavelength));
        periods.map(|period| period.parameter.value().abs()).fold(f64::INFINITY, f64::min)
    }
}

fn outermost(part: &Part) -> &str {
    part.name.split_once('.').map_or(&part.name, |(first, _)| first)
}

fn sorted(values: ArrayView1<f64>) -> Vec<f64> {
    let mut values = values.to_vec();
    values.sort_by(f64::total_cmp);
    values
}

/// Each is one of its column's values, which may be codes.
fn medians(rows: &Observations) -> Vec<f64> {
    rows.x().columns().into_iter().map(|column| sorted(column)[rows.len() / 2]).collect()
}

fn places_along(values: ArrayView1<f64>) -> Array1<f64> {
    let mut distinct = sorted(values);
    distinct.dedup();
    if distinct.len() <= EFFECT_POINTS / 5 && distinct.iter().all(|value| value.fract() == 0.0) {
        return distinct.into();
    }
    Array1::linspace(distinct[0], distinct[distinct.len() - 1], EFFECT_POINTS)
}

/// Copies of `point` with these values in one column.
fn through(point: &[f64], column: usize, values: ArrayView1<f64>) -> Array2<f64> {
    Array2::from_shape_fn((values.len(), point.len()), |(row, j)| if j == column { values[row] } else { point[j] })
}
