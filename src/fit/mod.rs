//! Learning parameters. Everything here sees a solver only through the evidence and its gradient.

mod caution;
mod climb;
mod copies;
mod learned;
mod objective;
mod periodogram;
mod scout;
mod screen;
mod search;
mod slot;
mod space;
mod starts;
mod survey;
mod trend;

use std::ops::ControlFlow;

use learned::Learned;
use search::Effort;

use crate::error::{Error, Result};
use crate::input::{AsPoints, AsValues};
use crate::model::{GaussianProcess, Observations, Progress};
use crate::solver::Plan;

type Callback<'a> = &'a mut dyn FnMut(Progress) -> ControlFlow<()>;

impl GaussianProcess {
    /// Adds the observations, then learns every free parameter from all that the process holds, by maximising the
    /// evidence times any priors.
    ///
    /// The data may be in any units. Starts and bounds come from the data, and the current values are one more
    /// start. Rows that are copies of others count once, and with very few rows the fit is more cautious than the
    /// evidence alone; [the manual](crate::manual::fitting) has both rules. The result is deterministic, and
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
        self.fit_with(x, y, |_| ControlFlow::Continue(()))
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
        let known_noise = Some(noise_variances.as_values());
        let rows = Observations::new(x.as_points()?.view(), y.as_values(), known_noise, self.input_columns())?;
        self.learn(Some(rows), &mut |_| ControlFlow::Continue(()))
    }

    /// As [`fit`](Self::fit), and calls `on_progress` after each evaluation. If that breaks, the result has the best
    /// parameters so far. With an approximate solver, a short exact fit to 400 rows comes before the first call.
    ///
    /// # Errors
    /// As for `fit`.
    pub fn fit_with(
        &self,
        x: &(impl AsPoints + ?Sized),
        y: &(impl AsValues + ?Sized),
        mut on_progress: impl FnMut(Progress) -> ControlFlow<()>,
    ) -> Result<Self> {
        let rows = Observations::new(x.as_points()?.view(), y.as_values(), None, self.input_columns())?;
        self.learn(Some(rows), &mut on_progress)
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
        self.learn(None, &mut on_progress)
    }

    /// Searches if there are `new_rows`, and otherwise refines.
    fn learn(&self, new_rows: Option<Observations>, on_progress: Callback) -> Result<Self> {
        let (mut observations, is_search) = (self.observations.clone(), new_rows.is_some());
        new_rows.into_iter().filter(|rows| !rows.y.is_empty()).for_each(|rows| observations.push(rows));
        let Some(all_rows) = observations.joined() else { return Ok(self.clone()) };
        let originals = copies::originals(&all_rows);
        let rows = originals.as_ref().map_or_else(|| all_rows.clone(), |kept| all_rows.select(kept).into());
        let given = self.assumptions.for_width(rows.x.width())?;
        // Only inducing points serve both with and without the copies.
        let carries_over = |plan: &Plan| originals.is_none() || matches!(plan, Plan::Sparse(_));
        let current =
            || self.solved.as_ref().map(|solved| solved.posterior.factorisation().plan()).filter(carries_over);
        let effort = if is_search { Effort::Search(scout::scout(&given, &rows)) } else { Effort::Refine(current()) };
        let Learned { assumptions, plan, report, is_cautious } = Learned::new(&given, &rows, effort, on_progress)
            .map_err(|error| match (error, &originals) {
                (Error::CannotReproduce { rows }, Some(kept)) => {
                    Error::CannotReproduce { rows: rows.into_iter().map(|row| kept[row]).collect() }
                }
                (error, _) => error,
            })?;
        assumptions.validate()?;
        let mut best = Self::solve(assumptions, all_rows.clone().into(), plan.filter(carries_over))?;
        // Caution gives up some evidence, but never so much as to lose to values that the user brought.
        if is_cautious
            && (given.noise.is_fixed || given.noise.value > 0.0)
            && let Ok(start) = Self::solve(given, all_rows.into(), None)
            && start.log_marginal_likelihood() > best.log_marginal_likelihood()
        {
            best = start;
        }
        Ok(Self { report: Some(report.into()), ..best })
    }
}
