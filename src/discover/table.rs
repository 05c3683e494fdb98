//! Candidates for a table or a map: the default model, challenged one choice at a time.

use std::f64::consts::FRAC_PI_4;

use super::data::{Data, MOST_DENSE};
use super::design::{Design, Structure};
use super::noise::{self, Noise};
use super::search::{Fitted, Search, Start};
use crate::kernel::{Matern12, Matern32, Matern52, Rbf};
use crate::{GaussianProcess, Kernel, Parameter, Result, Stop};

/// With more columns than this, they are unlikely to have one unit.
const MOST_COORDINATES: usize = 3;
/// A Box–Cox power below this is nearer to the logarithm than to the square root.
const NEARLY_LOG: f64 = 0.25;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Family {
    Matern12,
    Matern32,
    Matern52,
    Rbf,
}

/// From the roughest.
const FAMILIES: [Family; 4] = [Family::Matern12, Family::Matern32, Family::Matern52, Family::Rbf];

#[derive(Clone, Copy, Debug, PartialEq)]
enum Metric {
    /// A length scale for each column.
    Separate,
    /// One for all, as on a map.
    Shared,
    /// The sum of two kernels with one each, for the outline of a map and for its detail.
    Nested,
    /// One for all, in standard deviations of each. It competes on standardised columns, and is then held at its value.
    Standardised(Option<f64>),
    /// Two, along axes at an angle.
    Rotated,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Table {
    family: Family,
    metric: Metric,
}

const DEFAULT: Table = Table { family: Family::Matern52, metric: Metric::Separate };

pub(super) fn choose(search: &mut Search) -> Result<()> {
    let data = search.data;
    let default = Design { structure: Structure::Table(DEFAULT), slopes: Vec::new(), noise: Noise::Even };
    let default = search.enter(default, Start::Search)?;
    if default.gp.fit_report().is_some_and(|report| report.stop == Stop::NothingToLearn) {
        return Ok(());
    }
    // The warp comes first, or the other choices would go to mending the skew.
    let mut best = default.clone();
    if data.can_warp()
        && search.challenge(&mut best, default.design.with_noise(Noise::BoxCox), Some(Start::Search))
        && best.gp.parameter("box_cox.power").is_some_and(|power| power < NEARLY_LOG)
    {
        search.challenge(&mut best, default.design.with_noise(Noise::Log), None);
    }
    let noises = noise::promising(search, &default, best.score);
    choose_kernel(search, &mut best, metrics(data));
    if !data.numeric().is_empty() {
        let linear = Design { slopes: data.numeric(), ..best.design.clone() };
        search.challenge(&mut best, linear, None);
    }
    // Other noise comes last, since it is the slowest to fit. But outliers may have misled the choice of kernel.
    let so_far = best.design.clone();
    for noise in noises {
        if search.challenge(&mut best, so_far.with_noise(noise), Some(Start::Search)) {
            break;
        }
    }
    if best.design.noise == Noise::HeavyTailed {
        choose_kernel(search, &mut best, metrics(data).get(..1).unwrap_or_default());
    }
    Ok(())
}

/// Tries these metrics, and then the next smoothness either way for as long as that wins.
fn choose_kernel(search: &mut Search, best: &mut Fitted, metrics: &[Metric]) {
    let Structure::Table(mut table) = best.design.structure else { return };
    // Only a long series competes on so many rows, and `Rbf` has no solver in linear time.
    let families = &FAMILIES[..if search.rows.len() <= MOST_DENSE { 4 } else { 3 }];
    let mut wins = |table: &mut Table, other: Table, start| {
        let design = best.design.with_structure(Structure::Table(other));
        let has_won = other != *table && search.challenge(best, design, start);
        *table = if has_won { other } else { *table };
        has_won
    };
    for &metric in metrics {
        let other = Table { metric, ..table };
        wins(&mut table, other, Some(Start::Search));
    }
    let (place, fixed) = (table.family as usize, table);
    let mut steps_to = |family: &&Family| wins(&mut table, Table { family: **family, ..fixed }, None);
    if families[..place].iter().rev().take_while(&mut steps_to).count() == 0 {
        families[place + 1..].iter().take_while(steps_to).for_each(drop);
    }
}

/// Those to try besides the default, the simplest first.
fn metrics(data: &Data) -> &'static [Metric] {
    match (data.spreads.len(), data.numeric().len()) {
        (1, _) => &[],
        _ if data.known.sphere.is_some() => &[],
        (2, 2) => &[Metric::Shared, Metric::Rotated, Metric::Nested],
        (width @ ..=MOST_COORDINATES, numeric) if width == numeric => &[Metric::Shared],
        _ => &[Metric::Standardised(None)],
    }
}

impl Table {
    pub(super) fn is_standardised(self) -> bool {
        self.metric == Metric::Standardised(None)
    }

    /// With the length scale that `fitted` found on standardised columns, if that is where it competed.
    pub(super) fn in_units(self, fitted: &GaussianProcess) -> Self {
        let length = fitted.parameter(&format!("{:?}.length_scale", self.family).to_lowercase());
        if self.is_standardised() { Self { metric: Metric::Standardised(length), ..self } } else { self }
    }

    /// With a sphere, it is the product of one kernel there and one on the other columns.
    pub(super) fn kernel(self, data: &Data) -> Box<dyn Kernel> {
        let sphere = data.known.sphere;
        let is_flat = |column: &usize| sphere.is_none_or(|sphere| !sphere.contains(column));
        let flat: Vec<usize> = (0..data.spreads.len()).filter(is_flat).collect();
        let codes = || (0..flat.len()).filter(|&place| data.known.categorical.contains(&flat[place]));
        let spreads = || flat.iter().map(|&column| data.spreads[column]);
        macro_rules! of {
            ($family:ident) => {{
                let on_flat = match self.metric {
                    Metric::Separate => $family::ard(spreads()).categorical(codes()),
                    Metric::Shared | Metric::Nested => $family::new(data.spreads[0]),
                    Metric::Standardised(None) => $family::new(1.0).categorical(codes()),
                    Metric::Standardised(Some(length)) => {
                        $family::ard(spreads().map(|spread| Parameter::fixed(length * spread))).categorical(codes())
                    }
                    Metric::Rotated => $family::ard(spreads()).rotated(FRAC_PI_4),
                };
                (on_flat.boxed(), $family::new(1000.0).on_sphere().boxed())
            }};
        }
        let (on_flat, on_sphere) = match self.family {
            Family::Matern12 => of!(Matern12),
            Family::Matern32 => of!(Matern32),
            Family::Matern52 => of!(Matern52),
            Family::Rbf => of!(Rbf),
        };
        match sphere {
            None if self.metric == Metric::Nested => {
                (on_flat + Matern32::new(0.1 * data.spreads[0]).named("detail.matern32")).boxed()
            }
            None => on_flat,
            Some(sphere) if flat.is_empty() => on_sphere.on_columns(sphere).boxed(),
            Some(sphere) => (on_sphere.on_columns(sphere) * on_flat.on_columns(flat)).boxed(),
        }
    }

    /// Its length scales and further parameters, and any smoothness but the default.
    pub(super) fn price(self, data: &Data) -> f64 {
        let parameters = match self.metric {
            Metric::Separate => data.spreads.len(),
            Metric::Shared | Metric::Standardised(_) => 1,
            Metric::Nested => 3,
            // The best of all angles gains more by chance than a length does.
            Metric::Rotated => 4,
        };
        parameters as f64 + f64::from(self.family != Family::Matern52)
    }

    pub(super) fn description(self, data: &Data) -> String {
        let metric = match self.metric {
            _ if data.known.sphere.is_some() => " on the sphere",
            _ if data.spreads.len() == 1 => "",
            Metric::Separate => " with a length scale for each column",
            Metric::Shared => " with one length scale",
            Metric::Nested => " with one length scale, and a Matern32 with another",
            Metric::Standardised(_) => " with one length scale in standard deviations",
            Metric::Rotated => " on rotated axes",
        };
        format!("{:?}{metric}", self.family)
    }
}
