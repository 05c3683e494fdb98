//! How a model comes by its posterior: by extending an earlier one, by solving anew, or as the prior.

use std::borrow::Cow;
use std::sync::Arc;

use ndarray::ArrayView2;

use super::posterior::{Member, Posterior};
use super::{Assumptions, Counted, GaussianProcess, Observations, Solved, Start, Trend, pose};
use crate::core::segments::Segments;
use crate::error::Result;
use crate::input::{ensure_points, ensure_width};
use crate::kernel::Covariance;
use crate::solver::{Plan, Problem};

impl GaussianProcess {
    pub(super) fn add(&self, rows: &Observations) -> Result<Self> {
        let Some(observations) = self.with_rows(rows)? else { return Ok(self.clone()) };
        if let Some(earlier) = self.posterior.as_ref().filter(|_| self.assumptions.ensure_inputs(rows.x()).is_ok()) {
            let kernel = &earlier.central.solved.kernel;
            if let Some(all) = kernel.has_custom_part.then(|| observations.joined()).flatten() {
                kernel.spot_check(all.x())?;
                kernel.spot_check(rows.x())?;
            }
            if let Some(posterior) = earlier.extend(&self.assumptions, rows)? {
                return Self::accept(self.assumptions.clone(), observations, posterior);
            }
        }
        Self::solve_from(
            self.assumptions.for_rows(rows)?,
            observations,
            &Start { plan: self.kept_plan(), ..self.start() },
        )
    }

    /// The plan, if later rows are to keep it.
    pub(crate) fn kept_plan(&self) -> Option<Plan> {
        self.posterior.as_ref()?.kept_plan(&self.assumptions)
    }

    /// Its observations followed by these, unless these are none.
    pub(crate) fn with_rows(&self, rows: &Observations) -> Result<Option<Segments<Observations>>> {
        ensure_width("x", rows.x(), self.input_columns())?;
        rows.ensure_suit(&self.assumptions)?;
        Ok((!rows.is_empty()).then(|| {
            let mut observations = self.observations.clone();
            observations.push(rows.clone());
            observations
        }))
    }

    /// Conditions from scratch, by `plan` if there is one. `assumptions` must be valid, and suit the rows.
    pub(crate) fn solve(assumptions: Assumptions, rows: Segments<Observations>, plan: Option<Plan>) -> Result<Self> {
        Self::solve_from(assumptions, rows, &Start { plan, ..Start::default() })
    }

    pub(crate) fn solve_from(assumptions: Assumptions, rows: Segments<Observations>, start: &Start) -> Result<Self> {
        let Some(rows) = rows.joined() else { return Ok(Self::prior(assumptions)) };
        let posterior = Posterior::new(&assumptions, &rows, start)?;
        Self::accept(assumptions.into(), rows.into(), posterior)
    }

    pub(super) fn accept(
        assumptions: Arc<Assumptions>,
        observations: Segments<Observations>,
        posterior: Posterior,
    ) -> Result<Self> {
        let (noise_free, solution) = (posterior.noise_free, posterior.central.solved.solution.clone());
        let process =
            Self { assumptions, observations, posterior: Some(posterior.into()), report: None, candidates: None };
        let posed = || process.counted().map(|(_, rows)| pose(&process.assumptions, &rows)).expect("there are rows");
        match noise_free.map_or(Ok(()), |rows| rows.ensure_reproduced(&*solution, || Ok(posed()?.problem))) {
            Err(error) => Err(process.counted().into_iter().fold(error, |error, (_, rows)| rows.explain(error))),
            Ok(()) => Ok(process),
        }
    }

    pub(crate) fn prior(assumptions: Assumptions) -> Self {
        Self {
            assumptions: assumptions.into(),
            observations: Segments::default(),
            posterior: None,
            report: None,
            candidates: None,
        }
    }

    /// For solving its rows again.
    pub(crate) fn start(&self) -> Start {
        let state = self.posterior.as_ref().and_then(|posterior| Some(posterior.sites.as_ref()?.state.clone()));
        Start { plan: self.solved().map(Solved::plan), state, is_settled: false }
    }

    /// The model whose evidence is that of the central values. Sites that were settled with the mean's coefficients
    /// integrated out are a little off for that.
    pub(super) fn with_known_mean(&self) -> &Self {
        let has_state = |posterior: &&Posterior| posterior.sites.as_ref().is_some_and(|sites| !sites.state.is_empty());
        let solve = || {
            let known = Assumptions { uncertainty: None, ..(*self.assumptions).clone() };
            Self::solve_from(known, self.observations.clone(), &self.start()).ok()
        };
        let posterior =
            self.posterior.as_deref().filter(has_state).filter(|posterior| !posterior.trend.directions.is_empty());
        posterior.and_then(|posterior| posterior.known.get_or_init(solve).as_ref()).unwrap_or(self)
    }

    /// The posterior with its Gaussian rows, if there are any.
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
        self.assumptions.ensure_inputs(queries)?;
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
        let solved = Solved::new(&assumptions, Problem::empty(kernel.into()).into(), vec![Vec::new()], None)?;
        Ok(Some(Cow::Owned(Posterior::of(Member::new(solved, &trend, &assumptions.mean)?))))
    }
}
