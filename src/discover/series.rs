//! Candidates for a series: a structural model (Harvey, 1989) whose every term the state-space solver takes,
//!
//! ```text
//! trend (a Matern32 longer than the record) + level (a random walk) + swings (a short Matern32)
//!     + Σ seasons (Periodic × Matern12) + noise
//! ```
//!
//! A short record can't tell these apart, and its forecast depends on just that. So each has a log-normal prior, in the
//! scales of the data. The priors were chosen within the training periods of monthly series of the M3 competition.

use ndarray::{Array1, Axis, s};

use super::data::{Data, Times};
use super::design::{Design, Structure};
use super::noise::{self, Noise};
use super::search::{Search, Start};
use super::seasons::{self, Season};
use crate::kernel::{Matern12, Matern32, Periodic, White};
use crate::{Builder, GaussianProcess, Kernel, Parameter, Prior, Result};

/// The median of a prior, as a multiple of some scale, and the standard deviation of its logarithm.
struct Near(f64, f64);

// Of the variance of the record.
const TREND: Near = Near(30.0, 0.4);
const SWINGS: Near = Near(0.12, 1.5);
const CATEGORIES: Near = Near(0.3, 2.0);
/// Of that variance, less this share of what a rising line explains. Growth tends to go on, and so belongs to the trend,
/// while a decline more often levels off.
const LEVEL: (Near, f64) = (Near(0.7, 0.8), 0.9);
/// Of half the mean squared change from one row to the next.
const NOISE: Near = Near(0.5, 1.5);
/// The most of that in a random walk.
const NOISE_OF_A_WALK: f64 = 0.1;
/// Of the geometric mean of those two.
const SEASON: Near = Near(0.15, 1.5);
/// In steps. Below one, the swings would take up the noise.
const SWING_LENGTH: Near = Near(3.5, 0.8);
/// In periods: how long a season keeps its shape.
const SEASON_LIFE: Near = Near(15.0, 1.0);
/// The length scale of `Periodic`, and its least value, which bounds the harmonics.
const DETAIL: (Near, f64) = (Near(0.8, 0.5), 0.3);
/// In records. Over that a trend keeps most of its slope, and beyond it is damped.
const TREND_LENGTH: f64 = 5.0;

/// The evidence judges a model by its next step, and so undervalues what keeps a long forecast sane: this structure, if
/// the rows are evenly spaced, and a warp.
const HEAD_START: f64 = 8.0;
const FOR_A_WARP: f64 = 4.0;
/// Uneven rows get none, and it pays for the parameters that it has beyond a table's.
const IF_UNEVEN: f64 = 4.0;

#[derive(Clone, Debug, PartialEq)]
pub(super) struct Series {
    pub(super) times: Times,
    pub(super) seasons: Vec<Season>,
}

impl Near {
    fn of(&self, scale: f64) -> Parameter {
        Parameter::new(self.0 * scale).with_prior(Prior::log_normal(self.0 * scale, self.1))
    }
}

pub(super) fn choose(search: &mut Search, times: Times) -> Result<()> {
    let (data, periods) = (search.data, search.data.known.periods.as_ref());
    let seasons = periods.into_iter().flatten().copied().map(Season::Given).collect();
    let slopes = data.numeric().into_iter().filter(|&column| column != times.column).collect();
    let even = Design { structure: Structure::Series(Series { times, seasons }), slopes, noise: Noise::Even };
    // Logarithms make too much of values near 0. The priors' own values tell that well enough, with no fit.
    let warps = [Noise::CubeRoot, Noise::Log].into_iter().filter(|_| data.can_warp());
    let screen = |noise| search.screen(&Design { slopes: Vec::new(), noise, ..even.clone() }, Start::Given);
    let warp = warps.map(|warp| (screen(warp), warp)).max_by(|a, b| a.0.total_cmp(&b.0));
    let first = even.with_noise(warp.map_or(Noise::Even, |(_, warp)| warp));
    let mut best = search.enter(first, Start::Given)?;
    if periods.is_none() {
        search.try_out(best.design.with_structure(Structure::Walk(times)), Start::Search);
        seasons::find(search, &mut best, times);
    }
    let plain = match best.design.noise {
        Noise::Even => Some(best.clone()),
        _ => search.try_out(best.design.with_noise(Noise::Even), Start::Given),
    };
    if let Some(plain) = plain {
        best = if plain.score > best.score { plain.clone() } else { best };
        // Outliers hide seasons, so a table with heavy tails is no measure of what a series could gain by them.
        for noise in noise::promising(search, &plain, best.score) {
            if search.challenge(&mut best, plain.design.with_noise(noise), Some(Start::Given)) {
                break;
            }
        }
    }
    if periods.is_none() && best.design.noise == Noise::HeavyTailed && seasons::of(&best.design).is_empty() {
        seasons::find(search, &mut best, times);
    }
    // A level that wanders far less than its prior expects is a sign that the record's variance lies in a straight line.
    let prior = best.design.prior(data, 0)?;
    let [found, expected] = [&best.gp, &prior].map(|gp| gp.parameter("level.matern12.variance").unwrap_or(0.0));
    if found < expected * (-2.0 * LEVEL.0.1).exp() {
        let slopes = [times.column].into_iter().chain(best.design.slopes.clone()).collect();
        search.try_out(Design { slopes, ..best.design }, Start::Given);
    }
    Ok(())
}

/// A level alone, with no trend to carry on and next to no noise, as in a price.
pub(super) fn walk(times: Times, data: &Data, design: &Design) -> Builder {
    let level = Matern12::new(Parameter::fixed(TREND_LENGTH * times.span)).named("level.matern12");
    let noise = Parameter::new(0.0).with_bounds(0.0, NOISE_OF_A_WALK * Variances::new(times, data, design).local);
    GaussianProcess::builder(level.on_columns([times.column])).noise_variance(noise)
}

/// What any model of a series costs. Priors hold its variances, so they are free of charge if the rows look like one.
pub(super) fn price(times: Times, noise: Noise) -> f64 {
    let of_structure = if times.is_regular { -HEAD_START } else { IF_UNEVEN };
    of_structure - if matches!(noise, Noise::Log | Noise::CubeRoot) { FOR_A_WARP } else { 0.0 }
}

impl Series {
    pub(super) fn builder(&self, data: &Data, design: &Design) -> Builder {
        let Times { column, span, step, .. } = self.times;
        let Variances { whole, of_growth, local } = Variances::new(self.times, data, design);
        let trend = Matern32::new(Parameter::fixed(TREND_LENGTH * (span + step))).with_variance(TREND.of(whole));
        let level = Matern12::new(Parameter::fixed(span + step)).with_variance(LEVEL.0.of(whole - LEVEL.1 * of_growth));
        let swings =
            Matern32::new(SWING_LENGTH.of(step).with_bounds(step, f64::INFINITY)).with_variance(SWINGS.of(whole));
        let mut kernel =
            trend.named("trend.matern32") + level.named("level.matern12") + swings.named("swings.matern32");
        for (index, season) in self.seasons.iter().enumerate() {
            let (detail, period) = (DETAIL.0.of(1.0).with_bounds(DETAIL.1, f64::INFINITY), season.period(self.times));
            let shape = Periodic::new(detail, period).with_variance(SEASON.of(whole.sqrt() * local.sqrt()));
            kernel = kernel + (shape * Matern12::new(SEASON_LIFE.of(period.value()))).named(seasons::name(index));
        }
        if data.spreads.len() > 1 {
            kernel = kernel.on_columns([column]);
        }
        for codes in &data.known.categorical {
            kernel = kernel + White::new(CATEGORIES.of(whole)).on_columns([codes]);
        }
        GaussianProcess::builder(kernel).noise_variance(NOISE.of(local))
    }

    pub(super) fn price_of_seasons(&self, rows: f64) -> f64 {
        self.seasons.iter().map(|season| season.price(rows)).sum()
    }

    pub(super) fn description(&self) -> String {
        let periods: Vec<String> = self.seasons.iter().map(Season::to_string).collect();
        match &periods[..] {
            [] => "a series with no season".into(),
            [period] => format!("a series with the period {period}"),
            _ => format!("a series with the periods {}", periods.join(" and ")),
        }
    }
}

/// The scales of the priors, in the units of the kernel.
struct Variances {
    /// That of the record, about a straight line if the design has one.
    whole: f64,
    /// The part of it that a rising line explains.
    of_growth: f64,
    /// Half the mean squared change from one row to the next.
    local: f64,
}

impl Variances {
    fn new(times: Times, data: &Data, design: &Design) -> Self {
        let y = data.rows.y().select(Axis(0), &data.order);
        let mut y = match design.noise {
            Noise::Log => y.ln(),
            Noise::CubeRoot => 3.0 * (y / data.geometric_mean()).cbrt(),
            Noise::HeavyTailed => within_fences(y),
            _ => y,
        };
        let t = data.rows.x().column(times.column).select(Axis(0), &data.order);
        let t = (&t - t.sum() / t.len() as f64) / times.span;
        let mut slope = t.dot(&(&y - y[0])) / t.dot(&t);
        if design.slopes.contains(&times.column) {
            y.scaled_add(-std::mem::take(&mut slope), &t);
        }
        let changes = &y.slice(s![1..]) - &y.slice(s![..-1]);
        let local = 0.5 * changes.dot(&changes) / changes.len() as f64;
        Self { whole: y.var(0.0), of_growth: slope.max(0.0).powi(2) * t.var(0.0), local }
    }
}

/// Moves outliers to Tukey's outer fences, three interquartile ranges beyond the quartiles.
fn within_fences(y: Array1<f64>) -> Array1<f64> {
    let mut sorted = y.to_vec();
    sorted.sort_by(f64::total_cmp);
    let [low, high] = [1, 3].map(|quarters| sorted[quarters * sorted.len() / 4]);
    y.clamp(low - 3.0 * (high - low), high + 3.0 * (high - low))
}
