//! What a model believes, given its rows: a mixture with one member for each draw of the parameters, or else a single
//! member at their central values.
//!
//! Each member has the mean's coefficients integrated out. Where the variances share a free scale, that is integrated
//! out too, under the prior 1/σ², which makes the member a Student process: with n rows, q coefficients and the misfit
//! Q, it has n − q degrees of freedom, and its covariance is multiplied by Q/(n − q − 2).

use std::borrow::Cow;
use std::iter::repeat_n;
use std::sync::Arc;

use ndarray::{Array2, ArrayView2, s};

use super::trend::Amounts;
use super::{Assumptions, Counted, GaussianProcess, Mean, Observations, Solved, Trend, pose};
use crate::core::parallel;
use crate::core::segments::Segments;
use crate::error::Result;
use crate::input::{ensure_points, ensure_width};
use crate::kernel::Covariance;
use crate::solver::{NoiseFree, Plan, Predictor, Problem};

/// The fewest degrees of freedom that give a finite variance. Imagined rows of the fitted scale make up any lack.
pub(crate) const LEAST_FREEDOM: f64 = 3.0;

#[derive(Clone, Debug)]
pub(crate) struct Posterior {
    pub(crate) central: Member,
    drawn: Vec<Member>,
    pub(super) trend: Trend,
    /// n − q, if the scale is free.
    pub(super) spare_rows: Option<f64>,
    /// Nothing unless the noise has two parts.
    counted: Option<Counted>,
    /// Nothing if noise keeps every row clear of rounding.
    noise_free: Option<NoiseFree>,
}

#[derive(Clone, Debug)]
pub(crate) struct Member {
    pub(crate) solved: Solved,
    pub(super) predictor: Arc<dyn Predictor>,
    /// That of [`Amounts`].
    pub(super) mixing: Array2<f64>,
    pub(super) misfit: f64,
}

impl Member {
    fn new(solved: Solved, trend: &Trend, mean: &Mean) -> Result<Self> {
        let gram = solved.gram();
        solved.kernel.ensure_finite("the log marginal likelihood", [&solved.complexity(), &gram[[0, 0]]])?;
        let (mut mixing, mut misfit) = (Array2::eye(1), gram[[0, 0]]);
        if !trend.directions.is_empty() {
            Amounts { mixing, misfit, .. } = trend.posterior(mean, &gram)?;
            // Straight after a fit the listed coefficients are the best, and a mean needs only the residuals.
            let explained = (1..gram.nrows()).map(|row| mixing[[row, 0]] * gram[[row, 0]]).sum::<f64>().abs();
            if explained < 1e-16 && mean.coefficients.iter().all(|free| free.is_fixed || free.is_unconstrained()) {
                mixing.slice_mut(s![1.., 0]).fill(0.0);
            }
        }
        Ok(Self { predictor: solved.solution.clone().predictor(), solved, mixing, misfit })
    }
}

/// The degrees of freedom that so many spare rows give, and the factor on the covariance at this misfit.
pub(super) fn student_scale(spare_rows: Option<f64>, misfit: f64) -> (f64, f64) {
    spare_rows.map_or((f64::INFINITY, 1.0), |spare| {
        let freedom = spare.max(LEAST_FREEDOM);
        (freedom, (misfit + freedom - spare.max(0.0)) / (freedom - 2.0))
    })
}

impl Posterior {
    fn new(assumptions: &Assumptions, rows: &Observations, plan: Option<&Plan>) -> Result<Self> {
        let (Assumptions { mean, own_share, uncertainty, .. }, rows) = (assumptions, rows.clone());
        let counted = Counted::new(rows, *own_share);
        let trend = if uncertainty.is_some() { Trend::new(mean, &counted.rows)? } else { Trend::default() };
        let (targets, posed) = (trend.targets(mean, &counted.rows)?, pose(assumptions, &counted)?);
        let noise_free = NoiseFree::of(None, &posed.0, &targets[0])?;
        let draws = uncertainty.as_ref().map_or(&[][..], |known| known.draws_for(posed.0.len()));
        let copies: Vec<_> = draws.iter().map(|values| (assumptions.with_values(values), targets.clone())).collect();
        let central = Member::new(Solved::new(assumptions, posed, targets, plan)?, &trend, mean)?;
        let (plan, flops) =
            (central.solved.plan(), parallel::flops([draws.len(), central.solved.rows, central.solved.rows, 100]));
        // Values under which the rows can't be solved have no posterior density.
        let drawn = parallel::map(flops, copies, |(drawn, targets)| {
            Member::new(Solved::new(&drawn, pose(&drawn, &counted)?, targets, Some(&plan))?, &trend, mean)
        });
        let has_free_scale = uncertainty.as_ref().is_some_and(|known| known.has_free_scale);
        let spare_rows = has_free_scale.then(|| (counted.rows.len() - trend.rank) as f64);
        let (drawn, counted) = (drawn.into_iter().flatten().collect(), own_share.map(|_| counted));
        Ok(Self { central, drawn, trend, spare_rows, counted, noise_free })
    }

    /// With some later rows, if the solver can build on its work, and the result is that of solving anew.
    fn extend(&self, assumptions: &Assumptions, rows: &Observations) -> Result<Option<Self>> {
        let (Solved { kernel, rows: earlier, .. }, mean) = (&self.central.solved, &assumptions.mean);
        let (total, uncertainty) = (earlier + rows.len(), assumptions.uncertainty.as_ref());
        let is_determined = |_| self.trend.rank == Trend::of_free_coefficients(mean).rank;
        if self.counted.is_some() || !uncertainty.is_none_or(is_determined) {
            return Ok(None);
        }
        if !assumptions.solver.may_extend(kernel, *earlier, total) {
            return Ok(None);
        }
        let (x, known_noise, targets) = (rows.x.clone(), rows.known_noise.clone(), self.trend.targets(mean, rows)?);
        let later = Problem::new(kernel.clone(), x, assumptions.noise.value, known_noise);
        let extend = |member: &Member| {
            member.solved.extend(&later, &targets)?.map(|solved| Member::new(solved, &self.trend, mean)).transpose()
        };
        let Some(central) = extend(&self.central)? else { return Ok(None) };
        let drawn = self.drawn.iter().take(uncertainty.map_or(0, |known| known.draws_for(total).len()));
        let Some(drawn) = drawn.map(|member| extend(member).ok()?).collect() else { return Ok(None) };
        let noise_free = NoiseFree::of(self.noise_free, &later, &targets[0])?;
        let spare_rows = self.spare_rows.map(|spare| spare + rows.len() as f64);
        Ok(Some(Self { central, drawn, trend: self.trend.clone(), spare_rows, counted: None, noise_free }))
    }

    /// They have equal weights.
    pub(super) fn members(&self) -> &[Member] {
        if self.drawn.is_empty() { std::slice::from_ref(&self.central) } else { &self.drawn }
    }

    /// Asks each member about this many points, with its own copy of `input`.
    pub(super) fn ask<T: Clone + Send, R: Send>(
        &self,
        points: usize,
        input: T,
        question: impl Fn(&Member, T) -> Result<R> + Sync,
    ) -> Result<Vec<R>> {
        let (members, Solved { rows, kernel, .. }) = (self.members(), &self.central.solved);
        if let [only] = members {
            return Ok(vec![question(only, input)?]);
        }
        let flops = parallel::flops([members.len(), points, *rows, rows + kernel.flops_per_entry]);
        let tasks = members.iter().zip(repeat_n(input, members.len()));
        parallel::map(flops, tasks, |(member, input)| question(member, input)).into_iter().collect()
    }

    pub(super) fn freedom(&self) -> f64 {
        student_scale(self.spare_rows, 0.0).0
    }

    /// The factor on a member's covariance.
    pub(super) fn inflation(&self, member: &Member) -> f64 {
        student_scale(self.spare_rows, member.misfit).1
    }

    /// Whether it is a plain Gaussian process.
    pub(super) fn is_known(&self) -> bool {
        self.trend.directions.is_empty() && self.drawn.is_empty() && self.spare_rows.is_none()
    }
}

impl GaussianProcess {
    pub(super) fn add(&self, rows: &Observations) -> Result<Self> {
        let Some(observations) = self.with_rows(rows)? else { return Ok(self.clone()) };
        if let Some(earlier) = &self.posterior {
            let kernel = &earlier.central.solved.kernel;
            if let Some(all) = kernel.has_custom_part.then(|| observations.joined()).flatten() {
                kernel.spot_check(all.x())?;
                kernel.spot_check(rows.x())?;
            }
            if let Some(posterior) = earlier.extend(&self.assumptions, rows)? {
                return Self::accept(self.assumptions.clone(), observations, posterior);
            }
        }
        Self::solve(self.assumptions.for_points(rows.x())?, observations, None)
    }

    /// Its observations followed by these, unless these are none.
    pub(crate) fn with_rows(&self, rows: &Observations) -> Result<Option<Segments<Observations>>> {
        ensure_width("x", rows.x(), self.input_columns())?;
        Ok((!rows.is_empty()).then(|| {
            let mut observations = self.observations.clone();
            observations.push(rows.clone());
            observations
        }))
    }

    /// Conditions from scratch, by `plan` if there is one. `assumptions` must be valid, and suit the rows.
    pub(crate) fn solve(assumptions: Assumptions, rows: Segments<Observations>, plan: Option<Plan>) -> Result<Self> {
        let Some(rows) = rows.joined() else { return Ok(Self::prior(assumptions)) };
        let posterior = Posterior::new(&assumptions, &rows, plan.as_ref())?;
        Self::accept(assumptions.into(), rows.into(), posterior)
    }

    fn accept(
        assumptions: Arc<Assumptions>,
        observations: Segments<Observations>,
        posterior: Posterior,
    ) -> Result<Self> {
        let (noise_free, solution) = (posterior.noise_free, posterior.central.solved.solution.clone());
        let process = Self { assumptions, observations, posterior: Some(posterior.into()), report: None };
        let posed = || process.counted().map(|(_, rows)| pose(&process.assumptions, &rows)).expect("there are rows");
        match noise_free.map_or(Ok(()), |rows| rows.ensure_reproduced(&*solution, || Ok(posed()?.0))) {
            Err(error) => Err(process.counted().into_iter().fold(error, |error, (_, rows)| rows.explain(error))),
            Ok(()) => Ok(process),
        }
    }

    pub(crate) fn prior(assumptions: Assumptions) -> Self {
        Self { assumptions: assumptions.into(), observations: Segments::default(), posterior: None, report: None }
    }

    /// The posterior with its rows, if there are any.
    pub(super) fn counted(&self) -> Option<(&Posterior, Counted)> {
        let posterior = self.posterior.as_deref()?;
        Some((posterior, posterior.counted.clone().or_else(|| Some(Counted::new(self.observations()?, None)))?))
    }

    /// At the central values, if there are observations.
    pub(crate) fn solved(&self) -> Option<&Solved> {
        self.posterior.as_ref().map(|posterior| &posterior.central.solved)
    }

    /// Checks the queries, and gives what answers them: nothing if there are none.
    pub(super) fn posterior_for(&self, queries: ArrayView2<f64>) -> Result<Option<Cow<'_, Posterior>>> {
        let Some(posterior) = &self.posterior else { return self.prior_for(queries) };
        ensure_points("x", queries, self.input_columns())?;
        Ok((queries.nrows() > 0).then_some(Cow::Borrowed(posterior)))
    }

    /// As [`posterior_for`](Self::posterior_for), without the observations, and so with the parameters known.
    pub(super) fn prior_for(&self, queries: ArrayView2<f64>) -> Result<Option<Cow<'_, Posterior>>> {
        ensure_points("x", queries, self.input_columns())?;
        if queries.nrows() == 0 {
            return Ok(None);
        }
        let (assumptions, trend) = (self.assumptions.for_points(queries)?, Trend::default());
        let kernel = Covariance::new(&assumptions.kernel, queries.ncols())?;
        kernel.spot_check(queries)?;
        let solved = Solved::new(&assumptions, (Problem::empty(kernel.into()), None), vec![Vec::new()], None)?;
        let central = Member::new(solved, &trend, &assumptions.mean)?;
        let prior = Posterior { central, drawn: Vec::new(), trend, spare_rows: None, counted: None, noise_free: None };
        Ok(Some(Cow::Owned(prior)))
    }
}
