//! Pictures in SVG.

mod axis;
mod checks;
mod marks;
mod panel;
mod parts;
mod process;
mod response;

use std::fmt::{self, Display};
use std::io;
use std::path::Path;

use marks::{Layer, Point};
use ndarray::{Array1, ArrayRef2, ArrayView1};
use panel::Panel;
use plotters::prelude::{IntoDrawingArea, SVGBackend, WHITE};

use crate::error::Result;
use crate::input::{AsValues, LARGEST_VARIANCE, ensure_values, ensure_within};
use crate::model::Prediction;

/// A picture, which [`Display`] writes as SVG. It needs the feature `plot`.
///
/// [`GaussianProcess::plot`](crate::GaussianProcess::plot) and [`plot_map`](crate::GaussianProcess::plot_map) make
/// one from a process. The methods here add to each of its panels, or to the one empty panel of [`Plot::new`]. The
/// axes cover all that is added.
///
/// ```
/// use gaussian_process::{GaussianProcess, Plot, kernel::Rbf, ndarray::Array1};
///
/// let gp = GaussianProcess::new(Rbf::new(1.0))?.condition(&[0.0, 1.0], &[0.2, 0.9])?;
/// let x = Array1::linspace(0.0, 3.0, 100);
/// let plot = Plot::new().prediction(&x, &gp.predict(&x)?)?.held_out(&[2.0], &[0.7])?.title("depth < 3");
/// assert!(plot.to_string().contains("depth &lt; 3"));
/// # Ok::<(), gaussian_process::Error>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Plot {
    panels: Vec<Panel>,
    columns: usize,
}

impl Default for Plot {
    fn default() -> Self {
        Self::new()
    }
}

impl Plot {
    /// One empty panel of 800 × 400 pixels.
    pub fn new() -> Self {
        Self { panels: vec![Panel::default()], columns: 1 }
    }

    /// The panels of several plots, in rows of `columns`.
    pub fn grid(plots: impl IntoIterator<Item = Self>, columns: usize) -> Self {
        let panels: Vec<Panel> = plots.into_iter().flat_map(|plot| plot.panels).collect();
        Self { columns: columns.min(panels.len()).max(1), panels }
    }

    /// Sets the title.
    pub fn title(self, title: &str) -> Self {
        self.each(|panel| panel.title = printable(title))
    }

    /// Names the horizontal and the vertical axis.
    pub fn labels(self, x: &str, y: &str) -> Self {
        self.each(|panel| panel.labels = [x, y].map(printable))
    }

    /// Names the axes that show columns of the inputs, which are otherwise `column 0`, `column 1`, and so on.
    pub fn column_names(self, names: &[impl AsRef<str>]) -> Self {
        self.each(|panel| {
            for (label, column) in panel.labels.iter_mut().zip(panel.columns) {
                if let Some(name) = column.and_then(|column| names.get(column)) {
                    *label = printable(name.as_ref());
                }
            }
        })
    }

    /// Sets the size of a panel, to between 200 and 4,000 pixels each way.
    pub fn size(self, width: u32, height: u32) -> Self {
        self.each(|panel| panel.size = [width, height].map(|pixels| pixels.clamp(200, 4000)))
    }

    /// Adds the mean and the 95% band of a prediction at `x`.
    ///
    /// # Errors
    /// If the lengths differ, or a number is not finite.
    pub fn prediction(self, x: &(impl AsValues + ?Sized), prediction: &Prediction) -> Result<Self> {
        let (lower, upper) = prediction.interval(0.95)?;
        self.banded(x.as_values(), &[lower, prediction.mean.clone(), upper])
    }

    /// Adds a line for each row of `draws`, whose columns belong to `x`.
    ///
    /// # Errors
    /// As for [`prediction`](Self::prediction).
    pub fn draws(self, x: &(impl AsValues + ?Sized), draws: &ArrayRef2<f64>) -> Result<Self> {
        let curves = draws.rows().into_iter().map(|draw| curve(x.as_values(), draw));
        Ok(self.with(Layer::Draws(curves.collect::<Result<_>>()?)))
    }

    /// Adds a line through the points, in their order. Each line gets the next colour, and the legend shows its label.
    ///
    /// ```
    /// let plot = gaussian_process::Plot::new().line("limit", &[0.0, 9.0], &[2.5, 2.5])?;
    /// assert!(plot.to_string().contains("— limit"));
    /// # Ok::<(), gaussian_process::Error>(())
    /// ```
    ///
    /// # Errors
    /// As for [`prediction`](Self::prediction).
    pub fn line(self, label: &str, x: &(impl AsValues + ?Sized), y: &(impl AsValues + ?Sized)) -> Result<Self> {
        let points = points(x.as_values(), y.as_values())?;
        Ok(self.each(|panel| {
            // Draws have the first colours.
            let colours = panel.layers.iter().map(|layer| match layer {
                Layer::Draws(curves) => curves.len().min(3),
                layer => usize::from(matches!(layer, Layer::Line(..))),
            });
            panel.layers.push(Layer::Line(points.clone(), printable(label), colours.sum()));
        }))
    }

    /// Adds dark dots.
    ///
    /// # Errors
    /// As for [`prediction`](Self::prediction).
    pub fn observations(self, x: &(impl AsValues + ?Sized), y: &(impl AsValues + ?Sized)) -> Result<Self> {
        Ok(self.with(Layer::Observed(points(x.as_values(), y.as_values())?)))
    }

    /// Adds red dots, for points that the process has not seen.
    ///
    /// # Errors
    /// As for [`prediction`](Self::prediction).
    pub fn held_out(self, x: &(impl AsValues + ?Sized), y: &(impl AsValues + ?Sized)) -> Result<Self> {
        Ok(self.with(Layer::HeldOut(points(x.as_values(), y.as_values())?)))
    }

    /// Writes the SVG to a file.
    ///
    /// # Errors
    /// If the file can't be written, or its extension is not `svg`.
    pub fn save(&self, path: impl AsRef<Path>) -> io::Result<()> {
        let path = path.as_ref();
        let written = match path.extension() {
            Some(extension) if !extension.eq_ignore_ascii_case("svg") => {
                Err(io::Error::new(io::ErrorKind::InvalidInput, "a plot is SVG, so name the file `.svg`"))
            }
            _ => std::fs::write(path, self.to_string()),
        };
        written.map_err(|error| io::Error::new(error.kind(), format!("can't save {}: {error}", path.display())))
    }

    /// Shows the picture in an evcxr notebook, which calls this on the value of a cell.
    pub fn evcxr_display(&self) {
        println!("EVCXR_BEGIN_CONTENT text/html\n{self}\nEVCXR_END_CONTENT");
    }

    fn banded(self, x: ArrayView1<f64>, [lower, mean, upper]: &[Array1<f64>; 3]) -> Result<Self> {
        let band = Layer::Band([curve(x, lower.view())?, curve(x, upper.view())?]);
        Ok(self.with(band).with(Layer::Mean(curve(x, mean.view())?)))
    }

    /// Says which columns of the inputs lie along the axes.
    fn along(self, columns: [Option<usize>; 2]) -> Self {
        self.each(|panel| {
            panel.columns = columns;
            for (label, column) in panel.labels.iter_mut().zip(columns) {
                column.inspect(|column| *label = format!("column {column}"));
            }
        })
    }

    fn with(self, layer: Layer) -> Self {
        self.each(|panel| panel.layers.push(layer.clone()))
    }

    fn each(mut self, change: impl FnMut(&mut Panel)) -> Self {
        self.panels.iter_mut().for_each(change);
        self
    }
}

impl Display for Plot {
    /// One line, so that no title can pass for a line that a notebook acts on.
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let [width, height] = [0, 1].map(|way| self.panels.iter().map(|panel| panel.size[way]).max().unwrap_or(1));
        let (rows, columns) = (self.panels.len().div_ceil(self.columns).max(1), self.columns);
        let (mut frames, mut marks) = (String::new(), String::new());
        {
            let size = (width.saturating_mul(columns as u32), height.saturating_mul(rows as u32));
            let page = SVGBackend::with_string(&mut frames, size).into_drawing_area();
            page.fill(&WHITE).map_err(|_| fmt::Error)?;
            for (panel, area) in self.panels.iter().zip(page.split_evenly((rows, columns))) {
                panel.draw(&area, &mut marks).map_err(|_| fmt::Error)?;
            }
        }
        write!(formatter, "{}{marks}</svg>", frames.replace('\n', "").trim_end_matches("</svg>"))
    }
}

/// XML has no way to write most control characters.
fn printable(text: &str) -> String {
    text.replace(|letter: char| letter.is_control() || matches!(letter, '\u{fffe}' | '\u{ffff}'), " ")
}

fn points(x: ArrayView1<f64>, y: ArrayView1<f64>) -> Result<Vec<Point>> {
    ensure_values("x", x, y.len())?;
    ensure_within("y", y, -LARGEST_VARIANCE, LARGEST_VARIANCE)?;
    Ok(x.iter().zip(y).map(|(x, y)| [*x, *y]).collect())
}

fn curve(x: ArrayView1<f64>, y: ArrayView1<f64>) -> Result<Vec<Point>> {
    let mut points = points(x, y)?;
    points.sort_by(|a, b| a[0].total_cmp(&b[0]));
    Ok(points)
}
