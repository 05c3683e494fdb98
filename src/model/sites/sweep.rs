//! One sweep. With P the precision of the rows and α their weights, a row of noise variance v and target y has
//!
//! ```text
//! the cavity N(y − α/Pᵢᵢ, 1/Pᵢᵢ − v)      the marginal N(y − vα, v − v²Pᵢᵢ)
//! ```
//!
//! The sparse solver's bound is variational, so its sites are too, and start from the marginals.

use std::f64::consts::TAU;
use std::sync::Arc;

use super::{Reducer, Sites, State, each};
use crate::error::Result;
use crate::kernel::Kernel;
use crate::likelihood::{Belief, Pointwise, Reduction, Site, Update, VaryingNoise};
use crate::model::left_out::Errors;
use crate::model::{GaussianProcess, Mean, Observations, Solved, Trend, pose};
use crate::parameter::Parameter;
use crate::solver::Plan;

/// Below this share of the noise, the variance of f is lost in the rounding of P.
const ROUNDING: f64 = 1e-13;

pub(super) fn is_variational(solved: &Solved) -> bool {
    matches!(solved.plan(), Plan::Sparse(_))
}

/// What a step of each row starts from, less the row's target.
pub(super) fn beliefs(solved: &Solved, errors: &Errors) -> Result<Vec<Belief>> {
    if is_variational(solved) { Ok(marginals(errors)) } else { cavities(errors) }
}

/// With neighbours, P can count one piece of evidence twice and leave a cavity no variance. None has less than if all
/// rows had read the same value.
fn cavities(Errors { weights, precisions, problem, .. }: &Errors) -> Result<Vec<Belief>> {
    let priors = problem.kernel.variances(problem.x.all())?;
    let gain = 1.0 + priors.iter().enumerate().map(|(row, prior)| prior / problem.noise(row)).sum::<f64>();
    let cavity = |(row, prior): (usize, &f64)| {
        let (spread, noise) = (precisions[row].recip(), problem.noise(row));
        Belief {
            mean: -weights[row] * spread,
            variance: (spread - noise).max(prior / gain).max(ROUNDING * noise).max(1e-200),
        }
    };
    Ok(priors.iter().enumerate().map(cavity).collect())
}

fn marginals(errors @ Errors { weights, precisions, problem, .. }: &Errors) -> Vec<Belief> {
    let marginal = |row: usize| {
        let noise = problem.noise(row);
        let variance = noise * (1.0 - noise * precisions[row]).max(ROUNDING) + errors.unexplained(row);
        Belief { mean: -noise * weights[row], variance: variance.max(1e-200) }
    };
    (0..weights.len()).map(marginal).collect()
}

/// The update of one row's site, and the row's true term of the evidence.
pub(super) fn step(
    law: &dyn Pointwise,
    is_variational: bool,
    rows: &Observations,
    row: usize,
    belief: Belief,
    site: Site,
) -> (Update, f64) {
    let (y, size, belief) =
        (rows.y[row], rows.size_of(row), Belief { mean: belief.mean + site[1] / site[0], ..belief });
    if is_variational { law.vary(y, size, belief, site) } else { law.propagate(y, size, belief, site) }
}

/// The mean of the log density of a Gaussian row, over a belief that is measured from its target.
fn expected_log_density(belief: Belief, [precision, _]: Site) -> f64 {
    0.5 * ((precision / TAU).ln() - precision * (belief.mean.powi(2) + belief.variance))
}

/// For each row, the mean square of the part of its error that the model's noise makes, over that noise's variance.
fn squared_errors<'a>(errors: &'a Errors, solved: &'a Solved) -> impl Iterator<Item = f64> {
    (0..solved.rows).map(move |row| {
        let unexplained = errors.unexplained(row) / errors.problem.noise(row).powi(2);
        let excess = errors.weights[row].powi(2) - errors.precisions[row] + unexplained;
        (1.0 + solved.noise_of(row) * excess).max(0.0)
    })
}

impl Reducer<'_> {
    pub(super) fn sweep(
        self,
        trend: &Trend,
        state: State,
        plan: Option<&Plan>,
    ) -> Result<(Sites, Solved, Vec<Update>)> {
        let (Self { assumptions, law, given }, mut sites) = (self, self.at(state.clone(), plan)?);
        let mut log_noises = Vec::new();
        if let Some((process, solved)) =
            sites.noise_process.as_ref().and_then(|process| Some((process, process.solved()?)))
        {
            log_noises = marginals(&Errors::of_whitened(solved));
            // The evidence of g's rows, less their mean log density, is minus the divergence from g's prior.
            let of_rows =
                log_noises.iter().zip(&*state).map(|(g, site)| expected_log_density(*g, *site) + 0.25 * g.variance);
            sites.correction = process.log_marginal_likelihood() - of_rows.sum::<f64>();
            log_noises.iter_mut().zip(&*state).for_each(|(g, [precision, shift])| g.mean += shift / precision);
            sites.counted.rows.noise_factors =
                Some(Arc::new(log_noises.iter().copied().map(VaryingNoise::factor).collect()));
        }
        let rows = &sites.counted.rows;
        let solved = Solved::new(
            assumptions,
            pose(assumptions, &sites.counted)?,
            trend.targets(&assumptions.mean, rows)?,
            plan,
        )?;
        let errors = || -> Result<Errors> {
            let gram = solved.gram();
            solved.kernel.ensure_finite("the evidence", &gram)?;
            Ok(Errors::new(&solved, &trend.posterior(&assumptions.mean, &gram)?.mixing))
        };
        let updates = match law.reduction() {
            Reduction::Warp(_) => Vec::new(),
            Reduction::Weights(law) => {
                let update = |(squared, [old, _]): (f64, &Site)| {
                    let weight = law.weight(squared / old);
                    Update { site: [weight, 0.0], change: [(weight - old) / (weight * old).powf(0.25), 0.0] }
                };
                squared_errors(&errors()?, &solved).zip(&*state).map(update).collect()
            }
            Reduction::NoiseProcess(_) => {
                let update = |(row, squared): (usize, f64)| VaryingNoise::update(state[row], log_noises[row], squared);
                squared_errors(&errors()?, &solved).enumerate().map(update).collect()
            }
            Reduction::Sites(law) => {
                let is_variational = is_variational(&solved);
                let beliefs = beliefs(&solved, &errors()?)?;
                let steps = each(rows.len(), &|row| {
                    let (belief, site) = (beliefs[row], state[row]);
                    let (update, term) = step(law, is_variational, &given.rows, row, belief, site);
                    let gaussian = match is_variational {
                        true => expected_log_density(belief, site),
                        false => Belief { variance: belief.variance + site[0].recip(), ..belief }.log_density(0.0),
                    };
                    (update, term - gaussian)
                });
                sites.correction = steps.iter().map(|(_, term)| term).sum();
                steps.into_iter().map(|(update, _)| update).collect()
            }
        };
        Ok((sites, solved, updates))
    }

    /// The logarithm of the noise's factor, given its sites. An approximate plan of the function's serves it too.
    pub(super) fn noise_process(
        self,
        law: &VaryingNoise,
        rows: Observations,
        plan: Option<&Plan>,
    ) -> Result<GaussianProcess> {
        let plan = plan.filter(|plan| !plan.is_exact()).cloned();
        GaussianProcess::solve(self.assumptions.of_log_noise(law, rows.x.width())?, Arc::new(rows).into(), plan)
    }
}

impl crate::model::Assumptions {
    /// The prior of the logarithm of a varying noise's factor.
    pub(in crate::model) fn of_log_noise(&self, law: &VaryingNoise, width: usize) -> Result<Self> {
        let kernel = law.kernel().on_columns(self.columns_read(width));
        let prior = GaussianProcess::builder(kernel).mean(Mean::zero()).noise_variance(Parameter::fixed(0.0));
        Ok(Arc::unwrap_or_clone(prior.solver(self.solver.clone()).build()?.assumptions))
    }
}
