//! A candidate, as a list of choices.

use super::data::{Data, Times, rows_like};
use super::noise::Noise;
use super::series::{self, Series};
use super::table::Table;
use crate::{GaussianProcess, Mean, Observations, Result, Solver};

/// The most rows for the exact solver, and for it under a likelihood that solves many times.
const MOST_EXACT: [usize; 2] = [10_000, 2000];
/// In a series, the price of a straight line, and of noise that can explain a turn away. The evidence judges a model by
/// its next step, where they do no harm.
const RISKY_FORECAST: f64 = 6.0;
/// What a random walk saves on a series, which can mimic it with three more parameters.
const FEWER_IN_A_WALK: f64 = 2.0;

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Structure {
    Table(Table),
    Series(Series),
    Walk(Times),
}

#[derive(Clone, Debug, PartialEq)]
pub(super) struct Design {
    pub(super) structure: Structure,
    /// The columns of a linear mean.
    pub(super) slopes: Vec<usize>,
    pub(super) noise: Noise,
}

impl Design {
    /// For this many rows.
    pub(super) fn prior(&self, data: &Data, rows: usize) -> Result<GaussianProcess> {
        let builder = match &self.structure {
            Structure::Table(table) => GaussianProcess::builder(table.kernel(data)),
            Structure::Series(series) => series.builder(data, self),
            Structure::Walk(times) => series::walk(*times, data, self),
        };
        let mean = match self.noise {
            _ if !self.slopes.is_empty() => Mean::linear().on_columns(self.slopes.clone()),
            // The other warps are 0 at the geometric mean, and are screened against this one without a fit.
            Noise::Log => Mean::constant(data.geometric_mean().ln()),
            _ => Mean::default(),
        };
        let is_exact = rows <= MOST_EXACT[usize::from(self.noise.is_iterated())];
        let solver = if is_exact { Solver::default() } else { Solver::scalable() };
        self.noise.apply(builder.mean(mean).solver(solver), data).build()
    }

    /// The prior, and the rows as it takes them.
    pub(super) fn pose(&self, data: &Data, rows: &Observations) -> Result<(GaussianProcess, Observations)> {
        let posed = match &self.structure {
            Structure::Table(table) if table.is_standardised() => {
                rows_like(&(&rows.x() / &data.spreads), rows.y(), rows.noise_variances())?
            }
            _ => rows.clone(),
        };
        Ok((self.prior(data, rows.len())?, posed))
    }

    /// The design that does on the user's columns what `fitted` did on those that were [posed](Self::pose).
    pub(super) fn in_units(&self, fitted: &GaussianProcess) -> Self {
        match &self.structure {
            Structure::Table(table) => self.with_structure(Structure::Table(table.in_units(fitted))),
            Structure::Series(_) | Structure::Walk(_) => self.clone(),
        }
    }

    /// What its choices cost in log density: 1 for each that the data make, as in Akaike's criterion. A slope has no
    /// prior to hold it back, and costs Schwarz's ½ ln n, and more with few rows to spare (Hurvich and Tsai, 1989).
    pub(super) fn price(&self, data: &Data, rows: usize) -> f64 {
        let (slopes, rows) = (self.slopes.len() as f64, rows as f64);
        let of_structure = match &self.structure {
            // On a sample, a kernel gains only a share of what it will on all rows. But ½ a parameter is gained by chance.
            Structure::Table(table) => table.price(data) * (rows / data.rows.len() as f64).max(0.5),
            Structure::Series(series) => series::price(series.times, self.noise) + series.price_of_seasons(rows),
            Structure::Walk(times) => series::price(*times, self.noise) - FEWER_IN_A_WALK,
        };
        let is_straight = |times: Times| self.slopes.contains(&times.column);
        let risks = data
            .times
            .filter(|times| times.is_regular)
            .map_or(0, |times| u8::from(is_straight(times)) + u8::from(self.noise.is_iterated()));
        of_structure
            + RISKY_FORECAST * f64::from(risks)
            + self.noise.price(data)
            + 0.5 * rows.ln() * slopes * rows / (rows - slopes - 2.0).max(1e-3)
    }

    pub(super) fn description(&self, data: &Data) -> String {
        let structure = match &self.structure {
            Structure::Table(table) => table.description(data),
            Structure::Series(series) => series.description(),
            Structure::Walk(_) => "a random walk".into(),
        };
        let phrases =
            [&*structure, if self.slopes.is_empty() { "" } else { "a linear mean" }, self.noise.description()];
        phrases.into_iter().filter(|phrase| !phrase.is_empty()).collect::<Vec<_>>().join(", ")
    }

    pub(super) fn with_structure(&self, structure: Structure) -> Self {
        Self { structure, ..self.clone() }
    }

    pub(super) fn with_noise(&self, noise: Noise) -> Self {
        Self { noise, ..self.clone() }
    }
}
