//! Learning parameters: the mode of their posterior, and its spread.

mod blocks;
mod learned;
mod monitor;
mod newton;
mod objective;
mod periodogram;
mod prepare;
mod priors;
mod scales;
mod screen;
mod search;
mod settled;
mod space;
mod spread;
mod starts;

use std::ops::ControlFlow;

pub(crate) use learned::Callback;
use learned::Learned;

use crate::core::linalg::ensure_available;
use crate::error::Result;
use crate::input::{AsPoints, AsValues};
use crate::kernel::Covariance;
use crate::model::{Assumptions, GaussianProcess, Observations, Progress, Start};
use crate::solver::Solver;

impl GaussianProcess {
    /// Adds the observations, then learns every free parameter from all that the process holds. The result knows that
    /// they are estimates, and its predictions and draws carry their uncertainty.
    ///
    /// The data may be in any units. Starts, bounds and weak priors come from the data, and the current values are one
    /// more start; [the manual](crate::manual::fitting) has the method. The result is deterministic, and
    /// [`fit_report`](Self::fit_report) tells how it went.
    ///
    /// ```
    /// use gaussian_process::GaussianProcess;
    ///
    /// let seconds: Vec<f64> = (0..30).map(|hour| 1.7e9 + 3600.0 * f64::from(hour)).collect();
    /// let kelvin: Vec<f64> = (0..30).map(|hour| 280.0 + (f64::from(hour) / 4.0).sin()).collect();
    /// let gp = GaussianProcess::default().fit(&seconds, &kelvin)?;
    /// approx::assert_abs_diff_eq!(gp.predict_mean(&[1.7e9 + 9000.0])?[0], 280.0 + 0.625f64.sin(), epsilon = 1e-3);
    /// # Ok::<(), gaussian_process::Error>(())
    /// ```
    ///
    /// # Errors
    /// If the input is invalid, or [`condition`](Self::condition) would fail at every start.
    pub fn fit(&self, x: &(impl AsPoints + ?Sized), y: &(impl AsValues + ?Sized)) -> Result<Self> {
        self.fit_to(&Observations::new(x, y)?)
    }

    /// As [`fit`](Self::fit), with a known noise variance for each row. The shared noise is learned on top of them,
    /// unless it is fixed.
    ///
    /// # Errors
    /// As for `fit`, and if a variance is negative.
    pub fn fit_with_noise_variances(
        &self,
        x: &(impl AsPoints + ?Sized),
        y: &(impl AsValues + ?Sized),
        noise_variances: &(impl AsValues + ?Sized),
    ) -> Result<Self> {
        self.fit_to(&Observations::new(x, y)?.with_noise_variances(noise_variances)?)
    }

    /// As [`fit`](Self::fit), for rows of any kind.
    ///
    /// # Errors
    /// As for `fit`.
    pub fn fit_to(&self, rows: &Observations) -> Result<Self> {
        self.fit_to_with(rows, |_| ControlFlow::Continue(()))
    }

    /// As [`fit`](Self::fit), and calls `on_progress` on this thread after each evaluation, and about once a second
    /// during a long one. If that breaks, the result has the best parameters so far.
    ///
    /// # Errors
    /// As for `fit`.
    pub fn fit_with(
        &self,
        x: &(impl AsPoints + ?Sized),
        y: &(impl AsValues + ?Sized),
        on_progress: impl FnMut(Progress) -> ControlFlow<()>,
    ) -> Result<Self> {
        self.fit_to_with(&Observations::new(x, y)?, on_progress)
    }

    /// As [`fit_to`](Self::fit_to), with the callback of [`fit_with`](Self::fit_with).
    ///
    /// # Errors
    /// As for [`fit`](Self::fit).
    pub fn fit_to_with(
        &self,
        rows: &Observations,
        mut on_progress: impl FnMut(Progress) -> ControlFlow<()>,
    ) -> Result<Self> {
        let all = self.with_rows(rows)?.unwrap_or_else(|| self.observations.clone());
        self.learn(all.joined().as_deref(), None, &mut |progress, _| on_progress(progress))
    }

    /// Learns the free parameters again, from their current values. After a few new rows it is several times
    /// quicker than [`fit`](Self::fit).
    ///
    /// # Errors
    /// As for `fit`.
    pub fn refit(&self) -> Result<Self> {
        self.refit_with(|_| ControlFlow::Continue(()))
    }

    /// As [`refit`](Self::refit), with the callback of [`fit_with`](Self::fit_with).
    ///
    /// # Errors
    /// As for [`fit`](Self::fit).
    pub fn refit_with(&self, mut on_progress: impl FnMut(Progress) -> ControlFlow<()>) -> Result<Self> {
        self.learn(self.observations().as_ref(), Some(self.start()), &mut |progress, _| on_progress(progress))
    }

    pub(crate) fn learn(
        &self,
        rows: Option<&Observations>,
        earlier: Option<Start>,
        on_progress: Callback,
    ) -> Result<Self> {
        let Some(rows) = rows else { return Ok(self.clone()) };
        let shortcut = self.with_quicker_solver(rows);
        let earlier = earlier.map(|start| Start { plan: start.plan.filter(|_| shortcut.is_none()), ..start });
        let Learned { mut assumptions, mut start, report } =
            Learned::new(shortcut.as_ref().unwrap_or(&self.assumptions), rows.clone(), earlier, on_progress)?;
        if shortcut.is_some() {
            (assumptions.solver, start.plan) = (self.assumptions.solver.clone(), None);
        }
        rows.ranks.follow_first(assumptions.parameters_mut().into_iter().map(|parameter| &mut parameter.value));
        assumptions.validate()?;
        let mut fitted = Self::solve_from(assumptions, std::sync::Arc::new(rows.clone()).into(), &start)?;
        fitted.report = Some(report.into());
        Ok(fitted)
    }

    /// A likelihood's sweeps multiply the factorisations, so on many dense rows the search uses the scalable solver.
    fn with_quicker_solver(&self, rows: &Observations) -> Option<Assumptions> {
        self.assumptions.likelihood.as_ref().filter(|law| law.warp().is_none())?;
        let adopted = Assumptions { uncertainty: None, ..(*self.assumptions).clone() }.for_points(rows.x()).ok()?;
        let (kernel, solver) = (Covariance::new(&adopted.kernel, rows.x.width()).ok()?, Solver::scalable());
        // A dense solve that is too large is refused before any search.
        let is_worthwhile = adopted.solver.is_dense(&kernel, rows.len()) && solver.approximates(&kernel, rows.len());
        (is_worthwhile && ensure_available(rows.len(), rows.len()).is_ok()).then_some(Assumptions { solver, ..adopted })
    }
}
