//! One chart: plotters draws its frame and text, around the marks.

use plotters::coord::Shift;
use plotters::prelude::*;

use super::axis::Axis;
use super::marks::{Frame, Layer, Raster};

type Area<'a> = DrawingArea<SVGBackend<'a>, Shift>;
type Drawn<T> = Result<T, DrawingAreaErrorKind<std::io::Error>>;

const FONT: (&str, u32) = ("sans-serif", 15);
const TICK_FONT: (&str, u32) = ("sans-serif", 14);
/// What a letter may take, in the widest of the usual fonts.
const LETTER: u32 = 8;
const LINE_HEIGHT: u32 = 18;
/// The least room for the ticks and the name of a vertical axis.
const LABEL_WIDTH: u32 = 76;
const LABEL_HEIGHT: u32 = 42;
const TITLE_HEIGHT: u32 = 32;
const MARGIN: u32 = 16;
const BAR_WIDTH: u32 = 16;
/// What a map's panel takes besides the map.
pub(super) const AROUND_A_MAP: [u32; 2] =
    [2 * (LABEL_WIDTH + MARGIN) + MARGIN / 2 + BAR_WIDTH, TITLE_HEIGHT + LABEL_HEIGHT];

#[derive(Clone, Debug)]
pub(super) struct Panel {
    pub(super) title: String,
    pub(super) labels: [String; 2],
    pub(super) size: [u32; 2],
    pub(super) layers: Vec<Layer>,
    pub(super) raster: Option<Raster>,
    /// The column of the inputs along each axis.
    pub(super) columns: [Option<usize>; 2],
    /// Heights that the vertical axis covers besides the marks.
    pub(super) heights: Vec<f64>,
    pub(super) has_legend: bool,
}

impl Default for Panel {
    fn default() -> Self {
        Self {
            title: String::new(),
            labels: Default::default(),
            size: [800, 400],
            layers: Vec::new(),
            raster: None,
            columns: [None; 2],
            heights: Vec::new(),
            has_legend: true,
        }
    }
}

impl Panel {
    pub(super) fn draw(&self, area: &Area, marks: &mut String) -> Drawn<()> {
        let mut layers: Vec<&Layer> = self.layers.iter().filter(|layer| layer.points().next().is_some()).collect();
        layers.sort_by_key(|layer| layer.style().depth);
        let axes = [0, 1].map(|way| {
            let corners = self.raster.iter().flat_map(|raster| [raster.axes[way].low, raster.axes[way].high]);
            let values = layers.iter().flat_map(|layer| layer.points()).map(|point| point[way]).chain(corners);
            let values = values.chain(self.heights.iter().copied().filter(|_| way == 1));
            Axis::around(values, if self.raster.is_some() { 0.0 } else { [0.01, 0.04][way] })
        });
        area.draw_text(&self.title, &(FONT.0, 18).into_text_style(area), ((LABEL_WIDTH + MARGIN / 2) as i32, 10))?;
        let bar_width = if self.raster.is_some() { BAR_WIDTH + LABEL_WIDTH + MARGIN } else { 0 };
        let top = self.draw_legend(area, &layers)?;
        let (chart, bar) = area.margin(top, 0, 0, 0).split_horizontally(area.dim_in_pixel().0 - bar_width);
        let frame = draw_axes(&chart, axes, [&self.labels[0], &self.labels[1]], LabelAreaPosition::Left)?;
        if let Some(raster) = &self.raster {
            let key = raster.key();
            *marks += &frame.raster(raster);
            *marks += &draw_axes(&bar, key.axes, ["", &raster.name], LabelAreaPosition::Right)?.raster(&key);
        }
        marks.extend(layers.iter().map(|layer| frame.layer(layer, self.raster.as_ref())));
        Ok(())
    }

    /// At the right of the title, or else on lines below it, unless there is nothing to tell apart or it would only
    /// crowd a panel that has no lines of the user's. Returns the height of title and legend.
    fn draw_legend(&self, area: &Area, layers: &[&Layer]) -> Drawn<u32> {
        let mut styles: Vec<_> = layers.iter().map(|layer| layer.style()).filter(|own| !own.key.is_empty()).collect();
        styles.dedup_by_key(|style| (style.key.clone(), style.colour));
        let width = |text: &str| 7 * text.chars().count() as u32 + 16;
        let (first, last) = (LABEL_WIDTH + MARGIN / 2, area.dim_in_pixel().0 - MARGIN);
        let beside = last.saturating_sub(styles.iter().map(|style| width(&style.key)).sum());
        let fits = beside > LABEL_WIDTH + width(&self.title) * 8 / 7;
        let has_lines = layers.iter().any(|layer| matches!(layer, Layer::Line(_, label, _) if !label.is_empty()));
        if !has_lines && (styles.len() < 2 || !fits || !self.has_legend) {
            return Ok(TITLE_HEIGHT);
        }
        let (mut left, mut line) = if fits { (beside, 0) } else { (first, u32::from(!self.title.is_empty())) };
        for style in styles {
            if left > first && left + width(&style.key) > last {
                (left, line) = (first, line + 1);
            }
            let place = (left as i32, (12 + line * LINE_HEIGHT) as i32);
            area.draw_text(&style.key, &FONT.into_text_style(area).color(&style.colour), place)?;
            left += width(&style.key);
        }
        Ok((TITLE_HEIGHT + line * LINE_HEIGHT).min(area.dim_in_pixel().1 / 2))
    }
}

/// A colour bar has its labels on the right, and none below.
fn draw_axes(area: &Area, axes: [Axis; 2], names: [&str; 2], side: LabelAreaPosition) -> Drawn<Frame> {
    let [(x, x_name), (y, y_name)] = [0, 1].map(|way| axes[way].labelled(names[way]));
    let is_bar = matches!(side, LabelAreaPosition::Right);
    let y_ticks = (area.dim_in_pixel().1.saturating_sub(LABEL_HEIGHT) as usize / 40).max(5);
    let label_width = LABEL_WIDTH.max(LETTER * y.longest_label(y_ticks) as u32 + LINE_HEIGHT + 8);
    let mut chart = ChartBuilder::on(area)
        .margin_left(MARGIN / 2)
        .margin_right(if is_bar { MARGIN / 2 } else { MARGIN })
        .margin_bottom(if is_bar { LABEL_HEIGHT } else { 0 })
        .x_label_area_size(if is_bar { 0 } else { LABEL_HEIGHT })
        .set_label_area_size(side, if is_bar { LABEL_WIDTH } else { label_width })
        .build_cartesian_2d(x, y)?;
    let (across, down) = chart.plotting_area().get_pixel_range();
    let are_apart = |ticks: &usize| ticks * LETTER as usize * (x.longest_label(*ticks) + 1) <= across.len();
    // Fewer than three might leave none.
    let x_ticks = (3..=(across.len() / 60).max(5)).rev().find(are_apart).unwrap_or(3);
    chart
        .configure_mesh()
        .disable_mesh()
        .set_all_tick_mark_size(4)
        .x_labels(x_ticks)
        .y_labels(y_ticks)
        .x_desc(x_name)
        .y_desc(y_name)
        .label_style(TICK_FONT)
        .axis_desc_style(FONT)
        .axis_style(RGBColor(120, 120, 120))
        .draw()?;
    Ok(Frame { axes, pixels: [[across.start, across.end - 1], [down.end - 1, down.start]] })
}
