//! Finding the periods of a series, one after another. The proposals are those of the calendar, and multiples of the
//! strongest wave in what is still unexplained. A period that was searched for pays for the search, since among n/2
//! frequencies the best gains about ln(n/2) by chance.

use std::fmt::{self, Display};

use super::data::Times;
use super::design::{Design, Structure};
use super::search::{Fitted, Search, Start};
use super::series::Series;
use crate::kernel::{Cosine, Matern12};
use crate::{GaussianProcess, Parameter, Result};

/// In steps: the quarters, months, weeks and days of a year; the days and hours of a week; and a day by the hour, half
/// hour and quarter.
const CALENDAR: [f64; 9] = [4.0, 12.0, 365.2425 / 7.0, 365.2425, 7.0, 168.0, 24.0, 48.0, 96.0];
const MOST_SEASONS: usize = 3;
/// How many of the proposals that score best as they stand are fitted.
const FITTED: usize = 2;
/// For its three parameters. The choice of its period costs 1 more.
const PRICE: f64 = 3.0;
/// That a season's shape can have, at its finest.
const MOST_HARMONICS: f64 = 7.5;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Season {
    Given(f64),
    Calendar(f64),
    Found(f64),
}

impl Season {
    fn value(self) -> f64 {
        let (Self::Given(period) | Self::Calendar(period) | Self::Found(period)) = self;
        period
    }

    /// One that was found may gain or lose half a cycle over the record.
    pub(super) fn period(self, times: Times) -> Parameter {
        let Self::Found(period) = self else { return Parameter::fixed(self.value()) };
        let cycles = times.span / period;
        Parameter::new(period).with_bounds(times.span / (cycles + 0.5), times.span / (cycles - 0.5))
    }

    pub(super) fn price(self, rows: f64) -> f64 {
        match self {
            Self::Given(_) => 0.0,
            Self::Calendar(_) => PRICE + 1.0,
            Self::Found(_) => PRICE + 1.0 + rows.ln(),
        }
    }

    /// Whether the two drift apart by less than half a cycle over the record.
    fn is_like(self, other: Self, times: Times) -> bool {
        (times.span / self.value() - times.span / other.value()).abs() < 0.5
    }
}

impl Display for Season {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{}", format!("{:.4e}", self.value()).parse().unwrap_or(self.value()))
    }
}

/// That of a season's component.
pub(super) fn name(index: usize) -> String {
    if index == 0 { "season".into() } else { format!("season_{}", index + 1) }
}

pub(super) fn of(design: &Design) -> &[Season] {
    if let Structure::Series(series) = &design.structure { &series.seasons } else { &[] }
}

/// Adds seasons to `best` for as long as they raise its score.
pub(super) fn find(search: &mut Search, best: &mut Fitted, times: Times) {
    let plain = best.design.clone();
    let with = |seasons: Vec<Season>| plain.with_structure(Structure::Series(Series { times, seasons }));
    while of(&best.design).len() < MOST_SEASONS && !search.is_cancelled() {
        let before = best.clone();
        let wave = strongest_wave(search, &before, times).ok().flatten();
        let entry = |season: Season| {
            let design = with([of(&before.design), &[season]].concat());
            (search.screen(&design, Start::From(&before)), design)
        };
        let mut designs: Vec<(f64, Design)> =
            proposals(of(&before.design), wave, times).into_iter().map(entry).collect();
        designs.sort_by(|a, b| b.0.total_cmp(&a.0));
        // One that is further behind than its price, as it stands, is not saved by a fit.
        let bar = designs.first().map_or(0.0, |first| first.0).max(before.score) - (PRICE + 1.0);
        for (_, design) in designs.into_iter().take(FITTED).filter(|(score, _)| *score > bar) {
            search.challenge(best, design, Some(Start::From(&before)));
        }
        // Until it is fitted, heavy tails take a season for outliers, so screening can prefer a multiple of its period.
        if let (true, &[first]) = (plain.noise.is_iterated(), of(&best.design)) {
            let divides =
                |other: &Season| (2..=4).any(|k| first.is_like(Season::Found(f64::from(k) * other.value()), times));
            for other in proposals(&[], wave, times).into_iter().filter(divides) {
                search.challenge(best, with(vec![other]), None);
            }
            break;
        }
        match of(&best.design) {
            seasons if seasons == of(&before.design) => break,
            // The newcomer may have the earlier one as a harmonic.
            [earlier @ .., last, newest] if (1.0..MOST_HARMONICS).contains(&(newest.value() / last.value())) => {
                search.challenge(best, with([earlier, &[*newest]].concat()), Some(Start::Given));
            }
            _ => {}
        }
    }
}

fn proposals(known: &[Season], wave: Option<f64>, times: Times) -> Vec<Season> {
    let calendar = CALENDAR.iter().filter(|_| times.is_even).map(|steps| Season::Calendar(steps * times.step));
    // The strongest harmonic of a repeating shape need not be the first.
    let multiples = wave.into_iter().flat_map(|period| [1.0, 2.0, 3.0].map(|k| Season::Found(k * period)));
    let mut all = known.to_vec();
    for season in calendar.chain(multiples).filter(|season| 2.0 * season.value() <= times.span + times.step) {
        all.extend((!all.iter().any(|other| season.is_like(*other, times))).then_some(season));
    }
    all.split_off(known.len())
}

/// The period of the sinusoid that stands out most from a random walk, once the trend and the seasons are taken out.
fn strongest_wave(search: &mut Search, best: &Fitted, times: Times) -> Result<Option<f64>> {
    let latent = best.gp.latent();
    let Some(rows) = latent.observations() else { return Ok(None) };
    let mut rest = &rows.y() - latent.predict_mean(&rows.x())?;
    for name in ["level", "swings"] {
        rest += &latent.predict_component(name, &rows.x())?.mean;
    }
    let period = Parameter::new(times.span / 4.0).with_bounds(times.step.min(times.span / 4.0), times.span / 2.0);
    let prior = GaussianProcess::new(Cosine::new(period) + Matern12::new(times.span))?;
    let fitted = search.watch(|watcher| prior.fit_with(&rows.x().column(times.column), &rest, watcher))?;
    Ok(fitted.parameter("cosine.period").map(f64::abs))
}
