//! What a model believes, given its rows: a mixture with one member for each draw of the parameters, or else a single
//! member at their central values.
//!
//! Each member has the mean's coefficients integrated out. Where the variances share a free scale, that is integrated
//! out too, under the prior 1/σ², which makes the member a Student process: with n rows, q coefficients and the misfit
//! Q, it has n − q degrees of freedom, and its covariance is multiplied by Q/(n − q − 2).

use std::iter::repeat_n;
use std::sync::{Arc, OnceLock};

use ndarray::{Array2, s};

use super::sites::tolerance;
use super::trend::Amounts;
use super::{Assumptions, Counted, GaussianProcess, Mean, Observations, Reducer, Sites, Solved, State, Trend, pose};
use crate::core::parallel;
use crate::error::Result;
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
    /// The Gaussian rows, unless they are just the observations, with one noise.
    pub(super) counted: Option<Counted>,
    pub(crate) sites: Option<Arc<Sites>>,
    /// The same model with its mean taken as known, once asked for, where that changes the sites.
    pub(super) known: OnceLock<Option<GaussianProcess>>,
    /// Nothing if noise keeps every row clear of rounding.
    pub(super) noise_free: Option<NoiseFree>,
}

/// What is known of a solution beforehand.
#[derive(Clone, Debug, Default)]
pub(crate) struct Start {
    pub(crate) plan: Option<Plan>,
    /// Of a likelihood, for the leading rows.
    pub(crate) state: Option<State>,
    /// Whether the state is the answer, as in a saved model.
    pub(crate) is_settled: bool,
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
    pub(super) fn new(solved: Solved, trend: &Trend, mean: &Mean) -> Result<Self> {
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
        solved.ranks.follow_first(&mut mixing);
        Ok(Self { predictor: solved.of_values(solved.solution.clone().predictor()), solved, mixing, misfit })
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
    pub(super) fn new(assumptions: &Assumptions, rows: &Observations, start: &Start) -> Result<Self> {
        let (Assumptions { mean, own_share, uncertainty, .. }, plan) = (assumptions, start.plan.as_ref());
        let given = Counted::new(rows.clone(), *own_share);
        let reducer = Reducer::new(assumptions, &given);
        let trend = match reducer {
            _ if uncertainty.is_none() => Trend::default(),
            Some(reducer) => reducer.trend(&reducer.stand_in()?.counted.rows)?,
            None => Trend::new(mean, &given.rows)?,
        };
        let tolerance = if start.is_settled { f64::INFINITY } else { tolerance(rows.len()) };
        let settle =
            |reducer: Reducer| reducer.settle(&trend, reducer.first_state(start.state.as_ref()), plan, tolerance);
        let (sites, solved) = reducer.map(settle).transpose()?.unzip();
        let counted = sites.as_ref().map_or(given, |sites| sites.counted.clone());
        let (targets, posed) = (trend.targets(mean, &counted.rows)?, pose(assumptions, &counted)?);
        let noise_free = NoiseFree::of(None, &posed.problem, &targets[0])?;
        // The draws share the central values' sites.
        let draws =
            uncertainty.as_ref().map_or(&[][..], |known| known.draws_for(rows.ranks.total(posed.problem.len())));
        let copies: Vec<_> = draws.iter().map(|values| (assumptions.with_values(values), targets.clone())).collect();
        let solved = solved
            .map_or_else(|| Solved::new(assumptions, posed, targets, plan), Ok)
            .map_err(|error| counted.explain(error))?;
        let central = Member::new(solved, &trend, mean)?;
        let (plan, flops) =
            (central.solved.plan(), parallel::flops([draws.len(), central.solved.rows, central.solved.rows, 100]));
        // Values under which the rows can't be solved have no posterior density.
        let drawn = parallel::map(rows.ranks.flops_side_by_side(flops), copies, |(drawn, targets)| {
            rows.ranks.together(|| {
                Member::new(Solved::new(&drawn, pose(&drawn, &counted)?, targets, Some(&plan))?, &trend, mean)
            })
        });
        let has_free_scale = uncertainty.as_ref().is_some_and(|known| known.has_free_scale);
        let spare_rows = has_free_scale.then_some(central.solved.rows as f64 - trend.rank as f64);
        let (drawn, counted) = (
            drawn.into_iter().flatten().collect(),
            (own_share.is_some() || sites.is_some() || !assumptions.own_noises.is_empty()).then_some(counted),
        );
        Ok(Self { drawn, trend, spare_rows, counted, noise_free, sites: sites.map(Arc::new), ..Self::of(central) })
    }

    /// A plain Gaussian process.
    pub(super) fn of(central: Member) -> Self {
        let (drawn, trend, known) = Default::default();
        Self { central, drawn, trend, spare_rows: None, counted: None, sites: None, known, noise_free: None }
    }

    /// As that of its Gaussian rows.
    pub(super) fn without_sites(&self) -> Self {
        Self { sites: None, ..self.clone() }
    }

    /// With the mean as it is listed.
    pub(super) fn evidence(&self) -> f64 {
        self.central.solved.evidence() + self.sites.as_ref().map_or(0.0, |sites| sites.correction)
    }

    /// With some later rows, if the solver can build on its work, and the result is that of solving anew.
    pub(super) fn extend(&self, assumptions: &Assumptions, rows: &Observations) -> Result<Option<Self>> {
        let (Solved { kernel, rows: earlier, .. }, mean) = (&self.central.solved, &assumptions.mean);
        let (total, uncertainty) = (earlier + rows.len(), assumptions.uncertainty.as_ref());
        let is_determined = |_| self.trend.rank == Trend::of_free_coefficients(mean).rank;
        if self.counted.is_some() || rows.slopes.is_some() || !uncertainty.is_none_or(is_determined) {
            return Ok(None);
        }
        if !assumptions.solver.may_extend(kernel, *earlier, total) && self.kept_plan(assumptions).is_none() {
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
        Ok(Some(Self { drawn, trend: self.trend.clone(), spare_rows, noise_free, ..Self::of(central) }))
    }

    /// On the `rest` of its rows, which have these indices, if the solver can build on its work.
    pub(super) fn restricted(
        &self,
        assumptions: &Assumptions,
        rest: &Observations,
        kept: &[usize],
    ) -> Result<Option<Self>> {
        let (Solved { kernel, rows: earlier, .. }, mean) = (&self.central.solved, &assumptions.mean);
        let draws = assumptions.uncertainty.as_ref().map_or(0, |known| known.draws_for(rest.len()).len());
        if self.counted.is_some()
            || draws != self.drawn.len()
            || !assumptions.solver.may_extend(kernel, *earlier, rest.len())
        {
            return Ok(None);
        }
        let trend = if assumptions.uncertainty.is_some() { Trend::new(mean, rest)? } else { Trend::default() };
        let targets = trend.targets(mean, rest)?;
        let restrict = |member: &Member| Member::new(member.solved.restricted(kept, &targets)?, &trend, mean).ok();
        let Some(central) = restrict(&self.central) else { return Ok(None) };
        let Some(drawn) = self.drawn.iter().map(restrict).collect() else { return Ok(None) };
        let problem = Problem::new(kernel.clone(), rest.x.clone(), assumptions.noise.value, rest.known_noise.clone());
        let (noise_free, spare_rows) =
            (NoiseFree::of(None, &problem, &targets[0])?, self.spare_rows.map(|_| (rest.len() - trend.rank) as f64));
        Ok(Some(Self { drawn, trend, spare_rows, noise_free, ..Self::of(central) }))
    }

    /// The plan, if later rows are to keep it.
    pub(super) fn kept_plan(&self, assumptions: &Assumptions) -> Option<Plan> {
        Some(self.central.solved.plan())
            .filter(|plan| assumptions.uncertainty.is_some() && assumptions.solver.is_full(plan))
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
        let (members, Solved { rows, kernel, ranks, .. }) = (self.members(), &self.central.solved);
        if let [only] = members {
            return Ok(vec![question(only, input)?]);
        }
        let flops =
            ranks.flops_side_by_side(parallel::flops([members.len(), points, *rows, rows + kernel.flops_per_entry]));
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
