//! Putting rows to a solver, from scratch or on top of its earlier answer.

use std::borrow::Cow;
use std::sync::Arc;

use ndarray::ArrayView2;

use super::{Assumptions, GaussianProcess, Observations};
use crate::core::segments::Segments;
use crate::error::{Error, Result};
use crate::input::ensure_points;
use crate::kernel::Covariance;
use crate::solver::{NoiseFree, Plan, Predictor, Problem, Solution};

/// A solver's answer.
#[derive(Clone, Debug)]
pub(crate) struct Solved {
    pub(crate) kernel: Arc<Covariance>,
    pub(crate) posterior: Arc<dyn Solution>,
    pub(super) predictor: Arc<dyn Predictor>,
    /// Nothing if noise keeps every row clear of rounding.
    noise_free: Option<NoiseFree>,
}

impl Solved {
    fn new(kernel: Arc<Covariance>, posterior: Arc<dyn Solution>, noise_free: Option<NoiseFree>) -> Self {
        Self { kernel, predictor: posterior.clone().predictor(), posterior, noise_free }
    }

    pub(super) fn evidence(&self, rows: usize) -> f64 {
        let (complexity, misfit) = (self.posterior.factorisation().complexity(), self.posterior.gram()[[0, 0]]);
        0.0 - 0.5 * (complexity + misfit + rows as f64 * std::f64::consts::TAU.ln())
    }
}

impl GaussianProcess {
    pub(super) fn add(&self, rows: Observations) -> Result<Self> {
        if rows.y.is_empty() {
            return Ok(self.clone());
        }
        let (rows, mut observations) = (Arc::new(rows), self.observations.clone());
        observations.push(rows.clone());
        let extensible = self.solved.as_ref().filter(|earlier| {
            self.assumptions.solver.may_extend(&earlier.kernel, self.observation_count(), observations.rows())
        });
        let Some(earlier) = extensible else {
            return Self::solve(self.assumptions.for_width(rows.x.width())?, observations, None);
        };
        if let Some(all) = earlier.kernel.has_custom_part.then(|| observations.joined()).flatten() {
            earlier.kernel.spot_check(all.x.view())?;
        }
        let (later, residuals) = self.assumptions.pose(&earlier.kernel, &rows)?;
        let noise_free = NoiseFree::of(earlier.noise_free, &later, &residuals)?;
        let Some(posterior) = earlier.posterior.extend(&later, &[residuals])? else {
            return Self::solve((*self.assumptions).clone(), observations, None);
        };
        Self::accept(self.assumptions.clone(), observations, Solved::new(later.kernel, posterior, noise_free))
    }

    /// Conditions from scratch, by `plan` if there is one. `assumptions` must be valid, and suit the rows' width.
    pub(crate) fn solve(
        assumptions: Assumptions,
        observations: Segments<Observations>,
        plan: Option<Plan>,
    ) -> Result<Self> {
        let Some(rows) = observations.joined() else { return Ok(Self::prior(assumptions)) };
        let kernel = Arc::new(Covariance::new(&assumptions.kernel, rows.x.width())?);
        let (problem, residuals) = assumptions.pose(&kernel, &rows)?;
        let noise_free = NoiseFree::of(None, &problem, &residuals)?;
        let plan = plan.map_or_else(|| assumptions.solver.plan(&problem), Ok)?;
        let posterior = plan.solve(problem, vec![residuals])?;
        Self::accept(Arc::new(assumptions), rows.into(), Solved::new(kernel, posterior, noise_free))
    }

    fn accept(assumptions: Arc<Assumptions>, observations: Segments<Observations>, solved: Solved) -> Result<Self> {
        if let Some(rows) = solved.noise_free {
            rows.ensure_reproduced(&*solved.posterior, || assumptions.pose_all(&solved.kernel, &observations))?;
        }
        Error::ensure_in_range("the log marginal likelihood", [&solved.evidence(0)])?;
        Ok(Self { assumptions, observations, solved: Some(solved), report: None })
    }

    pub(super) fn prior(assumptions: Assumptions) -> Self {
        Self { assumptions: Arc::new(assumptions), observations: Segments::default(), solved: None, report: None }
    }

    /// Checks the queries, and gives what answers them: nothing if there are none.
    pub(super) fn solved_for(&self, queries: ArrayView2<f64>) -> Result<Option<Cow<'_, Solved>>> {
        let Some(solved) = &self.solved else { return self.prior_for(queries) };
        ensure_points("x", queries, self.input_columns())?;
        Ok((queries.nrows() > 0).then_some(Cow::Borrowed(solved)))
    }

    /// As [`solved_for`](Self::solved_for), without the observations.
    pub(super) fn prior_for(&self, queries: ArrayView2<f64>) -> Result<Option<Cow<'_, Solved>>> {
        ensure_points("x", queries, self.input_columns())?;
        if queries.nrows() == 0 {
            return Ok(None);
        }
        let assumptions = self.assumptions.for_width(queries.ncols())?;
        let kernel = Arc::new(Covariance::new(&assumptions.kernel, queries.ncols())?);
        kernel.spot_check(queries)?;
        let problem = Problem::empty(kernel.clone());
        let posterior = assumptions.solver.plan(&problem)?.solve(problem, vec![Vec::new()])?;
        Ok(Some(Cow::Owned(Solved::new(kernel, posterior, None))))
    }
}
