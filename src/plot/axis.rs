//! Ranges, ticks and their labels, for numbers of any size.

use std::ops::Range;

use plotters::coord::ranged1d::{KeyPointHint, NoDefaultFormatting, Ranged, ValueFormatter};

/// Stands in for plotters' own, which has no ticks on a range below 10⁻¹⁶ and no short labels for timestamps.
#[derive(Clone, Copy, Debug)]
pub(super) struct Axis {
    pub(super) low: f64,
    pub(super) high: f64,
}

impl Axis {
    /// Covers the values, and this share of their spread on each side. Values equal to rounding get some room.
    pub(super) fn around(values: impl IntoIterator<Item = f64>, margin: f64) -> Self {
        let ends = values.into_iter().map(|value| (value, value)).reduce(|a, b| (a.0.min(b.0), a.1.max(b.1)));
        let (low, high) = ends.unwrap_or((0.0, 1.0));
        let room = match low.abs().max(high.abs()) {
            ..1e-280 => 1.0,
            size if high - low < 1e-14 * size => 0.1 * size,
            _ => margin * (high - low),
        };
        Self { low: low - room, high: high + room }
    }

    /// 0 at the low end and 1 at the high end.
    pub(super) fn share(self, value: f64) -> f64 {
        (value - self.low) / (self.high - self.low)
    }

    /// The axis as it is labelled, with its name. Leading digits that all labels would share move to the name.
    pub(super) fn labelled(self, name: &str) -> (Self, String) {
        let shared_digits = exponent(self.high) - exponent(self.high - self.low);
        if shared_digits < 5 {
            return (self, name.into());
        }
        let origin = rounded(self.high, shared_digits - 2);
        let (name, sign) = (if name.is_empty() { "value" } else { name }, if origin > 0.0 { '−' } else { '+' });
        let name = format!("{name} {sign} {:?}", origin.abs());
        (Self { low: self.low - origin, high: self.high - origin }, name.trim_end_matches(".0").into())
    }

    /// The number of letters in the longest label, if it has at most this many ticks.
    pub(super) fn longest_label(self, ticks: usize) -> usize {
        self.key_points(ticks).iter().map(|tick| self.format_ext(tick).len()).max().unwrap_or(0)
    }
}

impl Ranged for Axis {
    type FormatOption = NoDefaultFormatting;
    type ValueType = f64;

    fn map(&self, value: &f64, (start, end): (i32, i32)) -> i32 {
        start + (self.share(*value) * f64::from(end - start)).round() as i32
    }

    /// The multiples of 1, 2 or 5 times a power of ten.
    fn key_points<Hint: KeyPointHint>(&self, hint: Hint) -> Vec<f64> {
        let least = (self.high - self.low) / hint.bold_points().max(1) as f64;
        let power = 10f64.powi(exponent(least));
        let step = power * [1.0, 2.0, 5.0].into_iter().find(|factor| factor * power >= least).unwrap_or(10.0);
        let multiples = (self.low / step).ceil() as i64..=(self.high / step).floor() as i64;
        multiples.map(|multiple| multiple as f64 * step).take(hint.max_num_points() + 1).collect()
    }

    fn range(&self) -> Range<f64> {
        self.low..self.high
    }
}

impl ValueFormatter<f64> for Axis {
    fn format_ext(&self, value: &f64) -> String {
        let (value, is_plain) = (rounded(*value, 10), (1e-3..1e7).contains(&self.low.abs().max(self.high.abs())));
        if is_plain || value == 0.0 { format!("{value}") } else { format!("{value:e}") }
    }
}

fn exponent(value: f64) -> i32 {
    value.abs().max(f64::MIN_POSITIVE).log10().floor() as i32
}

/// To this many digits after the first.
fn rounded(value: f64, digits: i32) -> f64 {
    format!("{value:.0$e}", digits as usize).parse().unwrap_or(value)
}
