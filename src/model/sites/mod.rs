//! A likelihood, reduced to Gaussian rows that any solver can take.
//!
//! The evidence is that of those rows plus a correction. Where they depend on the posterior, they are found by sweeps:
//! solve, ask what is believed of each row, and update all rows at once. At the fixed point the evidence is stationary
//! in the rows, so its gradient by the kernel and the mean is the Gaussian one with the rows held.

mod fixed_point;
mod sweep;

use std::sync::Arc;

use fixed_point::Damping;

use super::left_out::Errors;
use super::prediction::each;
use super::{Assumptions, Counted, GaussianProcess, Observations, Solved, Trend};
use crate::error::Result;
use crate::kernel::Quantity;
use crate::likelihood::{Belief, Law, Level, Reduction, Site, StudentT};
use crate::parameter::Parameter;
use crate::solver::Plan;

/// Targets that are more than this many median deviations from their median are cut off there for a first fit.
const FARTHEST: f64 = 7.0;

/// What the sweeps move: a site for each row. A weight is a τ alone, and a warp has none.
pub(crate) type State = Arc<Vec<Site>>;

/// Some rows under a likelihood.
#[derive(Clone, Copy)]
pub(crate) struct Reducer<'a> {
    pub(crate) assumptions: &'a Assumptions,
    pub(crate) law: &'a dyn Law,
    pub(crate) given: &'a Counted,
}

/// The Gaussian rows of one state.
#[derive(Clone, Debug)]
pub(crate) struct Sites {
    pub(crate) counted: Counted,
    pub(crate) state: State,
    pub(crate) correction: f64,
    /// That of the logarithm of a varying noise.
    pub(super) noise_process: Option<GaussianProcess>,
}

/// How small a change in the sites counts as none, in a model of so many rows. Small ones are cheap, and go on longer.
pub(super) fn tolerance(rows: usize) -> f64 {
    (1e-3 * (rows as f64 / 3000.0).powi(3)).clamp(1e-7, 1e-3)
}

impl<'a> Reducer<'a> {
    /// Nothing under plain, normal noise.
    pub(crate) fn new(assumptions: &'a Assumptions, given: &'a Counted) -> Option<Self> {
        Some(Self { assumptions, law: assumptions.likelihood.as_deref()?, given })
    }

    /// A state that needs no solver, and whose leading rows are those that are `known`.
    pub(crate) fn first_state(self, known: Option<&State>) -> State {
        let (rows, y) = (&self.given.rows, &self.given.rows.y);
        let known = match known {
            Some(known) if known.len() == rows.len() => return known.clone(),
            known => known.map_or(&[][..], |known| &known[..known.len().min(rows.len())]),
        };
        let later = match self.law.reduction() {
            Reduction::Warp(_) => Vec::new(),
            Reduction::Weights(law) => {
                let weight = |(y, (centre, spread)): (&f64, (f64, f64))| {
                    [if spread > 0.0 { law.weight(((y - centre) / (2.0 * spread)).powi(2)) } else { 1.0 }, 0.0]
                };
                y.iter().zip(self.medians_and_deviations()).skip(known.len()).map(weight).collect()
            }
            Reduction::NoiseProcess(_) => vec![[0.5, 0.0]; rows.len() - known.len()],
            Reduction::Sites(law) => {
                let size = |row: usize| rows.size_of(row);
                let Level { prior, slight, .. } = law.level(y, &size);
                let common = law.common(y, &size, Belief { variance: slight, ..prior });
                let site = |row: usize| law.propagate(y[row], size(row), common, [0.0; 2]).0.site;
                each(rows.len() - known.len(), &|row| site(known.len() + row))
            }
        };
        [known, &later].concat().into()
    }

    /// Whether the Gaussian rows depend on any free parameter.
    pub(crate) fn moves(self) -> bool {
        self.law.warp().is_none() || self.law.entries().iter().any(|(.., parameter)| !parameter.is_fixed)
    }

    /// The weak priors of a function whose units the likelihood sets.
    pub(crate) fn level(self) -> Option<Level> {
        Some(self.law.pointwise()?.level(&self.given.rows.y, &|row| self.given.rows.size_of(row)))
    }

    /// The mean's free coefficients, for rows like the `gaussian` ones.
    pub(crate) fn trend(self, gaussian: &Observations) -> Result<Trend> {
        let (mean, trend) = (&self.assumptions.mean, Trend::new(&self.assumptions.mean, gaussian)?);
        match self.level() {
            Some(level) if !trend.directions.is_empty() => trend.with_prior(mean, gaussian, level.prior),
            _ => Ok(trend),
        }
    }

    /// Gaussian rows on which a fit can find its scales and its basin.
    pub(crate) fn stand_in(self) -> Result<Sites> {
        let plain =
            Sites { counted: self.given.clone(), state: State::default(), correction: 0.0, noise_process: None };
        let mut sites = match self.law.reduction() {
            Reduction::NoiseProcess(_) => plain,
            _ => self.at(self.first_state(None), None)?,
        };
        if let Reduction::Weights(_) = self.law.reduction() {
            let within = |(y, (centre, spread)): (&f64, (f64, f64))| {
                y.clamp(centre - FARTHEST * spread, centre + FARTHEST * spread)
            };
            sites.counted.rows.y =
                Arc::new(self.given.rows.y.iter().zip(self.medians_and_deviations()).map(within).collect());
        }
        Ok(sites)
    }

    /// For each row, those of its output's targets.
    fn medians_and_deviations(self) -> Vec<(f64, f64)> {
        let rows = &self.given.rows;
        let mut each = vec![median_and_deviation(&rows.y); rows.len()];
        for members in self.assumptions.mean.outputs.iter().flat_map(|outputs| outputs.members(rows.x())).flatten() {
            let own = median_and_deviation(&members.iter().map(|&row| rows.y[row]).collect::<Vec<_>>());
            members.into_iter().for_each(|row| each[row] = own);
        }
        each
    }

    /// The rows of a state, and what of the correction needs no solution of them.
    fn at(self, state: State, plan: Option<&Plan>) -> Result<Sites> {
        let given = &self.given.rows;
        let of_sites = |value: fn(&Site) -> f64| Arc::new(state.iter().map(value).collect::<Vec<_>>());
        let of_function = || Observations {
            known_noise: Some(of_sites(|[precision, _]| precision.recip())),
            ..Observations::plain(given.x.clone(), of_sites(|[precision, shift]| shift / precision))
        };
        let (mut rows, mut correction, mut noise_process) = (given.clone(), 0.0, None);
        match self.law.reduction() {
            Reduction::Warp(warp) => {
                rows.y = Arc::new(given.y.iter().map(|y| warp.forward(*y)).collect());
                correction = given.y.iter().map(|y| warp.log_slope(*y)).sum();
            }
            Reduction::Weights(law) => {
                (rows.noise_factors, correction) =
                    (Some(of_sites(|[weight, _]| weight.recip())), of_weights(law, &state))
            }
            Reduction::NoiseProcess(law) => {
                rows.known_noise =
                    Some(Arc::new((0..rows.len()).map(|row| law.floor() + given.known_noise_of(row)).collect()));
                noise_process = Some(self.noise_process(law, of_function(), plan)?);
            }
            Reduction::Sites(_) => rows = of_function(),
        }
        Ok(Sites { counted: Counted { rows, ..self.given.clone() }, state, correction, noise_process })
    }

    /// Sweeps from a state until a change is within `tolerance`. The solution's targets are those of the trend.
    pub(crate) fn settle(
        self,
        trend: &Trend,
        start: State,
        plan: Option<&Plan>,
        tolerance: f64,
    ) -> Result<(Sites, Solved)> {
        let mut plan = plan.cloned();
        let damping = match self.law.reduction() {
            Reduction::Warp(_) | Reduction::Weights(_) => Damping::NEVER,
            Reduction::NoiseProcess(_) => Damping::ALWAYS,
            Reduction::Sites(_) => Damping::AS_NEEDED,
        };
        fixed_point::find(start, tolerance, damping, self.law.name(), &mut |state| {
            let (sites, solved, updates) = self.sweep(trend, state, plan.as_ref())?;
            plan.get_or_insert_with(|| solved.plan());
            Ok(((sites, solved), updates))
        })
    }

    /// The derivatives of the evidence by the likelihood's parameters. `solved` has the residuals from the best trend,
    /// and then the whitened trend.
    pub(crate) fn gradient(self, sites: &Sites, solved: &Solved) -> Result<Vec<f64>> {
        if let Some(process) = &sites.noise_process {
            // Its floor comes first, and is fixed.
            return Ok([0.0].into_iter().chain(process.log_marginal_likelihood_gradient()?).collect());
        }
        let (entries, rows) = (self.law.entries(), &self.given.rows);
        let is_asked = self.law.pointwise().is_some() && entries.iter().any(|(.., parameter)| !parameter.is_fixed);
        let beliefs = if is_asked { sweep::beliefs(solved, &Errors::of_whitened(solved))? } else { Vec::new() };
        let units = self.assumptions.mean.units(rows.x())?;
        // All that depends on them with the rows, or a warp's solution, held.
        let held = |law: &dyn Law| match law.reduction() {
            Reduction::Warp(warp) => {
                let mut changes: Vec<f64> =
                    rows.y.iter().zip(&*sites.counted.rows.y).map(|(y, z)| warp.forward(*y) - z).collect();
                changes.iter_mut().zip(units.iter().flatten()).for_each(|(change, unit)| *change /= unit);
                rows.y.iter().map(|y| warp.log_slope(*y)).sum::<f64>() - solved.along_residuals(&changes)
            }
            Reduction::Weights(law) => of_weights(law, &sites.state),
            Reduction::NoiseProcess(_) => 0.0,
            Reduction::Sites(law) => {
                let is_variational = sweep::is_variational(solved);
                let of_row = |row: usize| sweep::step(law, is_variational, rows, row, beliefs[row], sites.state[row]).1;
                each(rows.len(), &of_row).iter().sum()
            }
        };
        let slope = |(index, (_, quantity, parameter)): (usize, &(String, Quantity, Parameter))| {
            let is_absolute = *quantity == Quantity::Power || parameter.value == 0.0;
            let step = 1e-4 * if is_absolute { 1.0 } else { parameter.value.abs() };
            let beside = |step: f64| {
                let mut law = self.law.cloned();
                law.listed()[index].2.value += step;
                held(&*law)
            };
            if parameter.is_fixed { 0.0 } else { (beside(step) - beside(-step)) / (2.0 * step) }
        };
        Ok(entries.iter().enumerate().map(slope).collect())
    }
}

fn of_weights(law: &StudentT, state: &[Site]) -> f64 {
    law.correction(state.iter().map(|[weight, _]| *weight))
}

/// The median, and the median distance from it among the values that differ from it.
fn median_and_deviation(values: &[f64]) -> (f64, f64) {
    let median = |mut values: Vec<f64>| match values.len() {
        0 => 0.0,
        count => *values.select_nth_unstable_by(count / 2, f64::total_cmp).1,
    };
    let centre = median(values.to_vec());
    (centre, median(values.iter().map(|value| (value - centre).abs()).filter(|distance| *distance > 0.0).collect()))
}
