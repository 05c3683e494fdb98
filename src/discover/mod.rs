//! Choosing a model: candidates are built and fitted through the public API, and the best score wins.
//!
//! [`search`] scores and compares them. [`table`] and [`series`] say what to try, [`seasons`] proposes periods, and
//! [`noise`] proposes likelihoods.

mod data;
mod design;
mod noise;
mod search;
mod seasons;
mod series;
mod table;

use std::borrow::Borrow;
use std::ops::ControlFlow;

use data::Data;
use search::Search;

use crate::error::ensure_indices;
use crate::{AsPoints, AsValues, Error, GaussianProcess, Observations, Progress, Result};

impl GaussianProcess {
    /// Chooses a model for the data, and fits it: the smoothness, the metric, a linear part, seasons, a warp, the noise
    /// and the solver. Its predictions are in the targets' units, and printing it shows what was chosen over what.
    /// [`Discovery`] takes what you know of the data, and [the manual](crate::manual::discovery) has the method.
    ///
    /// ```
    /// use gaussian_process::{GaussianProcess, ndarray::Array1};
    ///
    /// let days = Array1::range(0.0f64, 70.0, 1.0);
    /// let sales = days.mapv(|day| 500.0 + 4.0 * day - 90.0 * f64::from(day % 7.0 == 6.0) + 5.0 * (day * day).sin());
    /// let gp = GaussianProcess::discover(&days, &sales)?;
    /// assert_eq!(gp.parameter("season.periodic.period"), Some(7.0));
    /// approx::assert_abs_diff_eq!(gp.predict_mean(&[76.0])?[0], 714.0, epsilon = 15.0);
    /// # Ok::<(), gaussian_process::Error>(())
    /// ```
    ///
    /// # Errors
    /// As for [`fit`](Self::fit).
    pub fn discover(x: &(impl AsPoints + ?Sized), y: &(impl AsValues + ?Sized)) -> Result<Self> {
        Discovery::new().fit(x, y)
    }
}

/// [`GaussianProcess::discover`], with what you know of the data.
///
/// ```
/// use gaussian_process::Discovery;
///
/// let quarters = [0.0, 1.0, 2.0, 3.0, 4.0, 5.0, 6.0, 7.0, 8.0, 9.0];
/// let visitors = [20.0, 41.0, 79.0, 30.0, 22.0, 44.0, 88.0, 32.0, 25.0, 49.0];
/// let next = Discovery::new().periods([4.0]).fit(&quarters, &visitors)?.predict_mean(&[10.0, 11.0])?;
/// assert!(next[0] > 2.0 * next[1]);
/// # Ok::<(), gaussian_process::Error>(())
/// ```
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Discovery {
    periods: Option<Vec<f64>>,
    time_column: Option<usize>,
    categorical: Vec<usize>,
    sphere: Option<[usize; 2]>,
}

impl Discovery {
    /// Knows nothing.
    pub fn new() -> Self {
        Self::default()
    }

    /// The data are a series whose seasons have these periods, in the units of its times, and no others. With none, it
    /// has no season. The times are the first column, or the [`time_column`](Self::time_column). With more columns, the
    /// models of a table compete too.
    pub fn periods(self, periods: impl IntoIterator<Item = impl Borrow<f64>>) -> Self {
        Self { periods: Some(periods.into_iter().map(|period| *period.borrow()).collect()), ..self }
    }

    /// This column holds times, so the data may be a series with the other columns as its regressors.
    pub fn time_column(self, column: usize) -> Self {
        Self { time_column: Some(column), ..self }
    }

    /// These columns hold the codes of categories, which have no order.
    pub fn categorical(self, columns: impl IntoIterator<Item = impl Borrow<usize>>) -> Self {
        Self { categorical: columns.into_iter().map(|column| *column.borrow()).collect(), ..self }
    }

    /// These columns hold the longitude and the latitude, in degrees.
    pub fn on_sphere(self, columns: [usize; 2]) -> Self {
        Self { sphere: Some(columns), ..self }
    }

    /// The best model of the targets `y` at the points `x`, fitted.
    ///
    /// # Errors
    /// If a period is not positive, a column doesn't exist or has two roles, or as for [`GaussianProcess::fit`].
    pub fn fit(&self, x: &(impl AsPoints + ?Sized), y: &(impl AsValues + ?Sized)) -> Result<GaussianProcess> {
        self.fit_to(&Observations::new(x, y)?)
    }

    /// As [`fit`](Self::fit), for rows that may have known noise. That is in the targets' units, so it rules out a warp.
    ///
    /// # Errors
    /// As for `fit`.
    pub fn fit_to(&self, rows: &Observations) -> Result<GaussianProcess> {
        self.fit_to_with(rows, |_| ControlFlow::Continue(()))
    }

    /// As [`fit`](Self::fit), and calls `on_progress` on this thread during each candidate's fit, with the evaluations
    /// of all fits and the best score so far. If that breaks, the result is the best candidate so far.
    ///
    /// # Errors
    /// As for `fit`.
    pub fn fit_with(
        &self,
        x: &(impl AsPoints + ?Sized),
        y: &(impl AsValues + ?Sized),
        on_progress: impl FnMut(Progress) -> ControlFlow<()>,
    ) -> Result<GaussianProcess> {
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
    ) -> Result<GaussianProcess> {
        self.run(rows, &mut on_progress)
    }

    fn run(&self, rows: &Observations, on_progress: search::Callback) -> Result<GaussianProcess> {
        if rows.is_empty() {
            return GaussianProcess::default().fit_to(rows);
        }
        self.validate(rows.x().ncols())?;
        let data = Data::new(self, rows);
        let mut search = Search::new(&data, on_progress)?;
        let is_told = self.periods.is_some() && rows.x().ncols() == 1;
        match data.times {
            Some(times) if is_told => series::choose(&mut search, times)?,
            times => {
                table::choose(&mut search)?;
                // If no series can be fitted, there is still the table.
                _ = times.filter(|_| !search.is_cancelled()).map(|times| series::choose(&mut search, times));
            }
        }
        search.finish()
    }

    /// The column of times, if the data may be a series.
    fn time(&self, width: usize) -> Option<usize> {
        let is_one_number = width == 1 && self.categorical.is_empty();
        self.time_column.or((self.periods.is_some() || is_one_number).then_some(0))
    }

    fn validate(&self, width: usize) -> Result<()> {
        let mut periods = self.periods.iter().flatten().enumerate();
        if let Some((index, &period)) = periods.find(|(_, period)| !(period.is_finite() && **period > 0.0)) {
            return Err(Error::invalid_value(
                format!("periods[{index}]"),
                period,
                "positive, in the units of the times",
            ));
        }
        let time = self.time(width);
        let roles: Vec<usize> =
            self.categorical.iter().chain(self.sphere.iter().flatten()).chain(&time).copied().collect();
        ensure_indices("the list of the time column, the categorical ones and those on a sphere", &roles, width)
    }
}
