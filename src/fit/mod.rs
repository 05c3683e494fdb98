//! Learning parameters. Everything here sees a solver only through the evidence and its gradient.

mod climb;
mod objective;
mod periodogram;
mod search;
mod space;
mod starts;
mod survey;
mod trend;

use std::ops::ControlFlow;

use objective::Objective;
use search::Effort;
use space::Space;
use survey::Survey;
use trend::Trend;

use crate::error::Result;
use crate::input::{AsPoints, AsValues};
use crate::kernel::Covariance;
use crate::model::{FitReport, GaussianProcess, Observations, Progress, Stop};

type Callback<'a> = &'a mut dyn FnMut(Progress) -> ControlFlow<()>;

impl GaussianProcess {
    /// Adds the observations, then learns every free parameter from all that the process holds, by maximising the
    /// evidence times any priors.
    ///
    /// The data may be in any units. Starts and bounds come from the data, and the current values are one more
    /// start. The result is deterministic, and [`fit_report`](Self::fit_report) tells how it went.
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
        self.learn(Some(rows), Effort::Search, &mut |_| ControlFlow::Continue(()))
    }

    /// As [`fit`](Self::fit), and calls `on_progress` after each evaluation. If that breaks, the result has the best
    /// parameters so far.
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
        self.learn(Some(rows), Effort::Search, &mut on_progress)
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
        self.learn(None, Effort::Refine, &mut on_progress)
    }

    fn learn(&self, new_rows: Option<Observations>, effort: Effort, on_progress: Callback) -> Result<Self> {
        let mut observations = self.observations.clone();
        new_rows.into_iter().filter(|rows| !rows.y.is_empty()).for_each(|rows| observations.push(rows));
        let Some(all_rows) = observations.joined() else { return Ok(self.clone()) };
        let rows = survey::without_repeats(&all_rows);
        let mut assumptions = self.assumptions.for_width(rows.x.width())?;
        let kernel = Covariance::new(&assumptions.kernel, rows.x.width())?;
        kernel.spot_check(rows.x.view())?;
        let (trend, residuals) = Trend::fit(&mut assumptions.mean, &rows)?;

        let (plan, report) = if let Some(survey) = Survey::new(&rows, residuals) {
            let space = Space::new(&assumptions, &kernel, &survey);
            let objective = Objective::new(&assumptions, &rows, &trend, &space, on_progress);
            let stop = search::run(&objective, &survey, effort);
            let (best, evaluations) = objective.finish()?;
            assumptions = assumptions.with_values(&best.values);
            let at_bounds = assumptions.named_parameters().zip(space.at_bounds(&best.values));
            let at_bounds = at_bounds.filter_map(|(named, is_at_bound)| is_at_bound.then_some(named.name)).collect();
            // Inducing points and neighbours belong to the rows that they were chosen from.
            (Some(best.plan).filter(|_| rows.y.len() == all_rows.y.len()), FitReport { stop, evaluations, at_bounds })
        } else {
            // The mean explains everything, and the likeliest variances would be 0. A little noise absorbs rounding.
            let noise = &mut assumptions.noise;
            if !noise.is_fixed && noise.value == 0.0 {
                let largest = kernel.largest_variance(rows.x.all())?;
                noise.value = (1e-8 * largest).min(noise.bounds.map_or(f64::MAX, |(_, upper)| upper));
            }
            (None, FitReport { stop: Stop::NothingToLearn, evaluations: 0, at_bounds: Vec::new() })
        };
        assumptions.validate()?;
        Ok(Self { report: Some(report.into()), ..Self::solve(assumptions, all_rows.into(), plan)? })
    }
}
