//! Data as SVG paths. Plotters would round each point to a pixel and spend 100 bytes on each dot.

use std::collections::BTreeMap;

use ndarray::Array2;
use plotters::style::colors::colormaps::ViridisRGB;
use plotters::style::{BLACK, RGBColor, WHITE};

use super::axis::Axis;

pub(super) type Point = [f64; 2];

/// Paths are in whole units, with this many to a pixel.
const UNITS: f64 = 10.0;
const COLOUR_LEVELS: usize = 20;
const LINE_COLOURS: [RGBColor; 6] = [
    RGBColor(222, 143, 5),
    RGBColor(2, 158, 115),
    RGBColor(170, 90, 180),
    RGBColor(200, 60, 20),
    RGBColor(40, 160, 220),
    RGBColor(110, 80, 50),
];
const GREY: RGBColor = RGBColor(150, 150, 150);
/// The most of a map that its dots may cover.
const DOTTED_SHARE: f64 = 0.06;

/// Curves run from left to right, but for a user's line.
#[derive(Clone, Debug)]
pub(super) enum Layer {
    Band([Vec<Point>; 2]),
    Draws(Vec<Vec<Point>>),
    Mean(Vec<Point>),
    /// With its label, and its place among the panel's lines.
    Line(Vec<Point>, String, usize),
    /// Where the dots would lie if the model were right.
    Guide(Vec<Point>),
    Observed(Vec<Point>),
    /// Dots behind the lines, which are not observations as they stand.
    Backdrop(Vec<Point>, &'static str),
    /// Dots on a map, with the values that colour them if there are any.
    Places(Vec<Point>, Vec<f64>),
    HeldOut(Vec<Point>),
}

pub(super) struct Style {
    /// Layers are drawn in this order.
    pub(super) depth: u8,
    /// For the legend, which leaves out an empty one.
    pub(super) key: String,
    pub(super) colour: RGBColor,
}

impl Layer {
    pub(super) fn points(&self) -> impl Iterator<Item = &Point> {
        let runs = match self {
            Self::Band(edges) => &edges[..],
            Self::Draws(curves) => curves,
            Self::Mean(points)
            | Self::Line(points, ..)
            | Self::Guide(points)
            | Self::Observed(points)
            | Self::Backdrop(points, _)
            | Self::Places(points, _)
            | Self::HeldOut(points) => std::slice::from_ref(points),
        };
        runs.iter().flatten()
    }

    pub(super) fn style(&self) -> Style {
        let (depth, symbol, label, colour) = match self {
            Self::Observed(points) if is_cloud(points) => (0, '●', "observed", GREY),
            Self::Backdrop(_, label) => (0, '●', *label, GREY),
            Self::Band(_) => (1, '■', "95% band", RGBColor(100, 155, 215)),
            Self::Draws(_) => (2, '—', "draws", LINE_COLOURS[0]),
            Self::Mean(_) => (3, '—', "mean", RGBColor(20, 80, 160)),
            Self::Observed(_) => (4, '●', "observed", RGBColor(20, 20, 20)),
            Self::Places(..) => (4, '●', "", RGBColor(20, 20, 20)),
            Self::HeldOut(_) => (5, '●', "held out", RGBColor(210, 40, 40)),
            Self::Line(_, label, place) => (6, '—', &**label, LINE_COLOURS[place % LINE_COLOURS.len()]),
            Self::Guide(_) => (6, '—', "", RGBColor(210, 40, 40)),
        };
        Style { depth, key: if label.is_empty() { String::new() } else { format!("{symbol} {label}") }, colour }
    }
}

/// Whether there are so many dots that they would hide the lines.
pub(super) fn is_cloud(points: &[Point]) -> bool {
    points.len() > 2000
}

/// Values on the cells of a rectangle, by row from the bottom.
#[derive(Clone, Debug)]
pub(super) struct Raster {
    pub(super) name: String,
    pub(super) axes: [Axis; 2],
    pub(super) values: Array2<f64>,
    /// The values at the ends of the colours.
    pub(super) scale: Axis,
}

impl Raster {
    /// The colour bar.
    pub(super) fn key(&self) -> Self {
        let values = Array2::from_shape_fn((COLOUR_LEVELS, 1), |(level, _)| level as f64 + 0.5);
        let scale = Axis { low: 0.0, high: COLOUR_LEVELS as f64 };
        Self { name: self.name.clone(), axes: [scale, self.scale], values, scale }
    }

    /// A value past an end of the scale gets that end's colour.
    fn level(&self, value: f64) -> usize {
        ((self.scale.share(value) * COLOUR_LEVELS as f64) as usize).min(COLOUR_LEVELS - 1)
    }
}

fn colour_of(level: usize) -> RGBColor {
    ViridisRGB::get_color(level as f64 / (COLOUR_LEVELS - 1) as f64)
}

/// Where the ends of two axes lie on the page.
pub(super) struct Frame {
    pub(super) axes: [Axis; 2],
    pub(super) pixels: [[i32; 2]; 2],
}

impl Frame {
    pub(super) fn layer(&self, layer: &Layer, map: Option<&Raster>) -> String {
        let colour = layer.style().colour;
        let stroke = |path: String, colour, pixels: f64, opacity: f64| {
            let pen = format!(r#"stroke="{}" stroke-width="{}" opacity="{opacity:.2}""#, hex(colour), pixels * UNITS);
            format!(r#"<path {pen} d="{path}"/>"#)
        };
        let paths = match layer {
            Layer::Band([lower, upper]) => {
                let outline = path(self.line(lower).into_iter().chain(self.line(upper).into_iter().rev()), "l", "");
                format!(r#"<path fill="{}" opacity="0.3" d="{outline}"/>"#, hex(colour))
            }
            Layer::Draws(curves) => {
                let opacity = (2.0 / (curves.len() as f64).sqrt()).clamp(0.3, 0.9);
                let draw =
                    |(curve, colour): (&Vec<_>, _)| stroke(path(self.line(curve), "l", ""), colour, 1.0, opacity);
                curves.iter().zip(LINE_COLOURS.into_iter().take(3).cycle()).map(draw).collect()
            }
            Layer::Mean(curve) => stroke(path(self.line(curve), "l", ""), colour, 1.5, 1.0),
            Layer::Line(curve, ..) if curve.is_sorted_by_key(|point| point[0]) => {
                stroke(path(self.line(curve), "l", ""), colour, 2.0, 1.0)
            }
            Layer::Line(points, ..) => stroke(path(points.iter().map(|at| self.place(at)), "l", ""), colour, 2.0, 1.0),
            Layer::Guide(curve) => stroke(path(self.line(curve), "l", ""), colour, 1.0, 1.0),
            Layer::Places(points, values) if let Some(map) = map.filter(|_| !values.is_empty()) => {
                // Low values first, so that a peak is never under its neighbours.
                let (diameter, mut levels) = (self.diameter_on_map(points.len()), BTreeMap::<_, Vec<_>>::new());
                points
                    .iter()
                    .zip(values)
                    .for_each(|(at, value)| levels.entry(map.level(*value)).or_default().push(*at));
                let of_level = |(level, points): (usize, Vec<Point>)| {
                    let dots = path(self.dots(&points, diameter), "m", "h0");
                    stroke(dots.clone(), BLACK, 1.2 * diameter, 0.6) + &stroke(dots, colour_of(level), diameter, 1.0)
                };
                levels.into_iter().map(of_level).collect()
            }
            Layer::Places(points, _) => {
                let diameter = 0.4 * self.diameter_on_map(points.len());
                stroke(path(self.dots(points, diameter), "m", "h0"), WHITE, diameter, 0.9)
            }
            Layer::Observed(points) | Layer::Backdrop(points, _) | Layer::HeldOut(points) => {
                let diameter = (24.0 / (points.len() as f64).powf(0.25)).round().clamp(4.0, 14.0) / 2.0;
                let dots = path(self.dots(points, diameter), "m", "h0");
                // A white rim shows a dot on the dark parts of a map.
                let rims = map.map(|_| stroke(dots.clone(), WHITE, diameter + 1.5, 1.0));
                rims.unwrap_or_default() + &stroke(dots, colour, diameter, 1.0)
            }
        };
        let pen = r#"fill="none" stroke-linecap="round" stroke-linejoin="round""#;
        format!(r#"<g transform="scale({})" {pen}>{paths}</g>"#, UNITS.recip())
    }

    /// One path for each colour, with a stroke for each run of cells in a row. A colour also lies under all higher ones,
    /// since strokes that only met would let the page show through between them.
    pub(super) fn raster(&self, raster @ Raster { axes: [x, y], values, .. }: &Raster) -> String {
        let levels = values.mapv(|value| raster.level(value));
        let stroke = |level: usize| {
            let (mut path, mut pen) = (String::from("M0 .5"), [0, 0]);
            for (row, cells) in (0i64..).zip(levels.rows()) {
                let mut column = 0;
                for run in cells.to_vec().chunk_by(|a, b| (*a >= level) == (*b >= level)) {
                    let start = column;
                    column += run.len() as i64;
                    if run[0] >= level {
                        path += &format!("m{} {}h{}", start - pen[0], row - pen[1], run.len());
                        pen = [column, row];
                    }
                }
            }
            format!(r#"<path stroke="{}" d="{path}"/>"#, hex(colour_of(level)))
        };
        let [[left, bottom], [right, top]] = [[x.low, y.low], [x.high, y.high]].map(|corner| self.place(&corner));
        let cell = [(right - left) / values.ncols() as f64, (top - bottom) / values.nrows() as f64];
        let matrix = [cell[0], 0.0, 0.0, cell[1], left, bottom].map(|entry| format!("{:.4}", entry / UNITS)).join(" ");
        let paths: String = (0..COLOUR_LEVELS).map(stroke).collect();
        format!(r#"<g transform="matrix({matrix})" fill="none" stroke-width="1.1">{paths}</g>"#)
    }

    fn diameter_on_map(&self, dots: usize) -> f64 {
        let area: f64 = self.pixels.iter().map(|[start, end]| f64::from(start.abs_diff(*end))).product();
        (10.0 * (DOTTED_SHARE * area / dots as f64).sqrt().clamp(2.0, 8.0)).round() / 10.0
    }

    fn place(&self, point: &Point) -> Point {
        [0, 1].map(|way| {
            let [start, end] = self.pixels[way].map(f64::from);
            UNITS * (start + self.axes[way].share(point[way]) * (end - start))
        })
    }

    /// One of each set of dots that would cover each other, so that the page bounds their number.
    fn dots(&self, points: &[Point], diameter: f64) -> Vec<Point> {
        let mut cells = BTreeMap::new();
        for point in points.iter().map(|point| self.place(point)) {
            cells.entry(point.map(|units| (units / (0.8 * diameter * UNITS)) as i64)).or_insert(point);
        }
        cells.into_values().collect()
    }

    /// The extremes in each half of a pixel's width, less the points that lie on a line between their neighbours.
    fn line(&self, curve: &[Point]) -> Vec<Point> {
        let placed: Vec<Point> = curve.iter().map(|point| self.place(point)).collect();
        let strip = |point: &Point| (2.0 * point[0] / UNITS) as i64;
        let extremes = placed.chunk_by(|a, b| strip(a) == strip(b)).flat_map(|points| {
            let by_height = |a: &&Point, b: &&Point| a[1].total_cmp(&b[1]);
            let (top, bottom) = (points.iter().min_by(by_height), points.iter().max_by(by_height));
            if top <= bottom { [top, bottom] } else { [bottom, top] }.into_iter().flatten()
        });
        // A segment grows while its slope passes within a unit of every point that it replaces.
        let (mut kept, mut slopes) = (Vec::<Point>::new(), 0.0..0.0);
        for &point in extremes {
            let slope = |from: Point, rise: f64| (point[1] + rise - from[1]) / (point[0] - from[0]);
            if matches!(kept[..], [.., from, _] if slopes.contains(&slope(from, 0.0))) {
                kept.pop();
            } else {
                slopes = f64::MIN..f64::MAX;
            }
            if let Some(&from) = kept.last() {
                slopes = slope(from, -1.0).max(slopes.start)..slope(from, 1.0).min(slopes.end);
            }
            kept.push(point);
        }
        kept
    }
}

/// Moves to the first point and steps to each later one by `command`, with `after` at every point.
fn path(points: impl IntoIterator<Item = Point>, command: &str, after: &str) -> String {
    let (mut path, mut pen) = (String::new(), [0, 0]);
    for point in points.into_iter().map(|point| point.map(|units| units.round() as i64)) {
        if path.is_empty() || point != pen {
            let command = if path.is_empty() { "M" } else { command };
            path += &format!("{command}{} {}{after}", point[0] - pen[0], point[1] - pen[1]);
        }
        pen = point;
    }
    path.replace(" -", "-")
}

fn hex(RGBColor(red, green, blue): RGBColor) -> String {
    format!("#{red:02x}{green:02x}{blue:02x}")
}
