//! One chart: plotters draws its frame and text, around the marks.

use plotters::coord::Shift;
use plotters::prelude::*;

use super::axis::Axis;
use super::marks::{Frame, Layer, Raster};

type Area<'a> = DrawingArea<SVGBackend<'a>, Shift>;
type Drawn<T> = Result<T, DrawingAreaErrorKind<std::io::Error>>;

const FONT: (&str, u32) = ("sans-serif", 15);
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
}

impl Default for Panel {
    fn default() -> Self {
        Self { title: String::new(), labels: Default::default(), size: [800, 400], layers: Vec::new(), raster: None }
    }
}

impl Panel {
    pub(super) fn draw(&self, area: &Area, marks: &mut String) -> Drawn<()> {
        let mut layers: Vec<&Layer> = self.layers.iter().filter(|layer| layer.points().next().is_some()).collect();
        layers.sort_by_key(|layer| layer.style().depth);
        let axes = [0, 1].map(|way| {
            let corners = self.raster.iter().flat_map(|raster| [raster.axes[way].low, raster.axes[way].high]);
            let values = layers.iter().flat_map(|layer| layer.points()).map(|point| point[way]).chain(corners);
            Axis::around(values, if self.raster.is_some() { 0.0 } else { [0.01, 0.04][way] })
        });
        area.draw_text(&self.title, &(FONT.0, 18).into_text_style(area), ((LABEL_WIDTH + MARGIN / 2) as i32, 10))?;
        let bar_width = if self.raster.is_some() { BAR_WIDTH + LABEL_WIDTH + MARGIN } else { 0 };
        let (chart, bar) = area.margin(TITLE_HEIGHT, 0, 0, 0).split_horizontally(area.dim_in_pixel().0 - bar_width);
        let frame = draw_axes(&chart, axes, [&self.labels[0], &self.labels[1]], LabelAreaPosition::Left)?;
        if let Some(raster) = &self.raster {
            let key = raster.key();
            *marks += &frame.raster(raster);
            *marks += &draw_axes(&bar, key.axes, ["", raster.name], LabelAreaPosition::Right)?.raster(&key);
        } else {
            self.draw_legend(area, &layers)?;
        }
        marks.extend(layers.iter().map(|layer| frame.layer(layer, self.raster.is_some())));
        Ok(())
    }

    /// At the right of the title, if there is room and anything to tell apart.
    fn draw_legend(&self, area: &Area, layers: &[&Layer]) -> Drawn<()> {
        let mut styles: Vec<_> = layers.iter().map(|layer| layer.style()).collect();
        styles.dedup_by_key(|style| style.depth);
        let width = |text: &str| 7 * text.chars().count() as i32 + 16;
        let mut left =
            (area.dim_in_pixel().0 - MARGIN) as i32 - styles.iter().map(|style| width(style.key)).sum::<i32>();
        if styles.len() > 1 && left > LABEL_WIDTH as i32 + width(&self.title) * 8 / 7 {
            for style in styles {
                area.draw_text(style.key, &FONT.into_text_style(area).color(&style.colour), (left, 12))?;
                left += width(style.key);
            }
        }
        Ok(())
    }
}

/// A colour bar has its labels on the right, and none below.
fn draw_axes(area: &Area, axes: [Axis; 2], names: [&str; 2], side: LabelAreaPosition) -> Drawn<Frame> {
    let [(x, x_name), (y, y_name)] = [0, 1].map(|way| axes[way].labelled(names[way]));
    let is_bar = matches!(side, LabelAreaPosition::Right);
    let mut chart = ChartBuilder::on(area)
        .margin_left(MARGIN / 2)
        .margin_right(if is_bar { MARGIN / 2 } else { MARGIN })
        .margin_bottom(if is_bar { LABEL_HEIGHT } else { 0 })
        .x_label_area_size(if is_bar { 0 } else { LABEL_HEIGHT })
        .set_label_area_size(side, LABEL_WIDTH)
        .build_cartesian_2d(x, y)?;
    let (across, down) = chart.plotting_area().get_pixel_range();
    chart
        .configure_mesh()
        .disable_mesh()
        .set_all_tick_mark_size(4)
        .x_labels((across.len() / 60).max(5))
        .y_labels((down.len() / 40).max(5))
        .x_desc(x_name)
        .y_desc(y_name)
        .label_style(FONT)
        .axis_style(RGBColor(120, 120, 120))
        .draw()?;
    Ok(Frame { axes, pixels: [[across.start, across.end - 1], [down.end - 1, down.start]] })
}
