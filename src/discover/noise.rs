//! The choice of likelihood. Heavy tails and varying noise take many solves to fit, so each is tried only if the
//! leave-one-out residuals of the plain model promise that it would win.

use ndarray::{Array1, ArrayView1};

use super::data::Data;
use super::design::Design;
use super::search::{Fitted, Search};
use crate::likelihood::{StudentT, VaryingNoise, Warped};
use crate::{Builder, Parameter};

/// The degrees of freedom of the tails that residuals are tested for.
const FREEDOM: f64 = 4.0;
/// The share of a promised gain that is counted on. The promise is the best of many tests, and the evidence only a bound.
const KEPT: f64 = 0.85;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Noise {
    Even,
    Log,
    CubeRoot,
    BoxCox,
    HeavyTailed,
    Varying,
}

impl Noise {
    pub(super) fn apply(self, builder: Builder, data: &Data) -> Builder {
        let power = |power| Warped::box_cox().with_power(power).with_scale(data.geometric_mean());
        match self {
            Self::Even => builder,
            Self::Log => builder.likelihood(Warped::log()),
            Self::CubeRoot => builder.likelihood(power(Parameter::fixed(1.0 / 3.0))),
            // Under a negative power the mean is infinite, and what stands for it can lie far beyond any target.
            Self::BoxCox => builder.likelihood(power(Parameter::new(0.5).with_bounds(0.0, 2.0))),
            Self::HeavyTailed => builder.likelihood(StudentT::new()),
            Self::Varying => builder.likelihood(VaryingNoise::new()),
        }
    }

    pub(super) fn is_iterated(self) -> bool {
        matches!(self, Self::HeavyTailed | Self::Varying)
    }

    /// 1 for the choice, and 1 for each parameter.
    pub(super) fn price(self, data: &Data) -> f64 {
        match self {
            Self::Even => 0.0,
            Self::Log => 1.0,
            Self::CubeRoot | Self::BoxCox | Self::HeavyTailed => 2.0,
            Self::Varying => 2.0 + data.spreads.len() as f64,
        }
    }

    pub(super) fn description(self) -> &'static str {
        match self {
            Self::Even => "",
            Self::Log => "on logarithms",
            Self::CubeRoot => "on cube roots",
            Self::BoxCox => "on a Box–Cox power",
            Self::HeavyTailed => "Student-t noise",
            Self::Varying => "varying noise",
        }
    }
}

/// The kinds of noise that promise to lift the `plain` model above a score, the more promising first.
pub(super) fn promising(search: &Search, plain: &Fitted, to_beat: f64) -> Vec<Noise> {
    let Ok(left_out) = plain.gp.leave_one_out() else { return Vec::new() };
    let (rows, data) = (&search.rows, search.data);
    let (x, errors) = (rows.x(), &rows.y() - &left_out.mean);
    if are_exact(&errors, rows.y()) {
        return Vec::new();
    }
    let residuals = errors / left_out.std_dev();
    let along = x.columns().into_iter().chain([left_out.mean.view()]).map(|order| gain_of_varying(&residuals, order));
    let mut gains = [(gain_of_tails(&residuals), Noise::HeavyTailed), (along.fold(0.0, f64::max), Noise::Varying)];
    gains.sort_by(|a, b| b.0.total_cmp(&a.0));
    let price = |design: &Design| design.price(data, rows.len());
    let promise =
        |gain: f64, noise| plain.score + price(&plain.design) + KEPT * gain - price(&plain.design.with_noise(noise));
    gains.into_iter().filter(|&(gain, noise)| promise(gain, noise) > to_beat).map(|(_, noise)| noise).collect()
}

/// Whether many rows can be met exactly: most errors are within half a step of the targets' scale, or a quarter of the
/// targets are equal, as dry days are. A noise that can shrink onto such rows would give them a density without bound,
/// and predict the others badly.
fn are_exact(errors: &Array1<f64>, y: ArrayView1<f64>) -> bool {
    let mut levels = y.to_vec();
    levels.sort_by(f64::total_cmp);
    let has_point_mass = levels.chunk_by(|a, b| a == b).any(|equal| equal.len() > 1 && 4 * equal.len() > y.len());
    levels.dedup();
    let step = levels.array_windows().map(|[a, b]| b - a).fold(f64::MAX, f64::min);
    has_point_mass || 2 * errors.iter().filter(|error| error.abs() < 0.5 * step).count() > errors.len()
}

/// The log likelihood of the best Student's t, found by expectation-maximisation, less that of the best normal.
fn gain_of_tails(residuals: &Array1<f64>) -> f64 {
    let (count, variance) = (residuals.len() as f64, residuals.var(0.0));
    let (mut centre, mut scale) = (0.0, variance);
    for _ in 0..30 {
        let weights = (FREEDOM + 1.0) / (FREEDOM + (residuals - centre).pow2() / scale);
        centre = weights.dot(residuals) / weights.sum();
        scale = weights.dot(&(residuals - centre).pow2()) / weights.sum();
    }
    let peak = libm::lgamma(0.5 * (FREEDOM + 1.0)) - libm::lgamma(0.5 * FREEDOM) - 0.5 * (0.5 * FREEDOM).ln();
    let falls = (residuals - centre).pow2().mapv(|square| (square / scale / FREEDOM).ln_1p()).sum();
    count * (peak + 0.5 + 0.5 * (variance / scale).ln()) - 0.5 * (FREEDOM + 1.0) * falls
}

/// The log likelihood that a variance for each of ∛n runs of rows gains, in the order of a column, less 1 for each.
fn gain_of_varying(residuals: &Array1<f64>, column: ArrayView1<f64>) -> f64 {
    let mut rows: Vec<(f64, f64)> = column.iter().copied().zip(residuals.pow2()).collect();
    rows.sort_by(|a, b| a.0.total_cmp(&b.0));
    let of_run = |run: &[(f64, f64)]| {
        -0.5 * run.len() as f64 * (run.iter().map(|row| row.1).sum::<f64>() / run.len() as f64).ln() - 1.0
    };
    let length = rows.len().div_ceil((rows.len() as f64).cbrt() as usize);
    rows.chunks(length).map(of_run).sum::<f64>() - of_run(&rows)
}
