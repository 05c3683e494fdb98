//! A model whose rows are shared out among ranks.

use std::cell::Cell;
use std::fmt::{self, Debug, Display};
use std::hash::Hash;
use std::ops::ControlFlow;
use std::rc::Rc;
use std::sync::Arc;

use ndarray::{Array1, Array2, ArrayView2};

use super::Cluster;
use super::partition::{Origin, move_to_regions};
use crate::core::segments::Segment;
use crate::error::{Error, Result};
use crate::input::{AsPoints, AsValues, Points, ensure_width};
use crate::kernel::Covariance;
use crate::model::{Assumptions, FitReport, GaussianProcess, Observations, Prediction, Progress};
use crate::parameter::NamedParameter;
use crate::ranks::as_rows;
use crate::solver::Approximation;

/// A [`GaussianProcess`] of whose rows each rank of a [`Cluster`] holds one region. [The
/// manual](crate::manual::clusters) has an example.
///
/// Its methods are those of that type. The ones that return a `Result` are collective: every rank calls them in the
/// same order, each with its own rows or queries, or with none, and all get the same error, [`Error::OnRank`]. The
/// others send no messages, and give the same on every rank.
///
/// What would need all rows on one machine has no method here: draws, joint predictions, slopes and leaving rows out.
#[derive(Clone)]
#[must_use = "conditioning and fitting return a new process, and leave the old one as it was"]
pub struct DistributedProcess {
    pub(crate) cluster: Cluster,
    /// With the rows of this rank's region.
    pub(crate) process: GaussianProcess,
    origins: Arc<Vec<Origin>>,
    /// How many rows this rank has given.
    given: usize,
    /// Any valid point, which a rank without queries asks about.
    any_point: Option<Points>,
    evidence: f64,
    has_predicted: Rc<Cell<bool>>,
}

/// Makes a model of the assumptions, from the rows of this rank's region.
type Solve<'a> = &'a mut dyn FnMut(Assumptions, Observations) -> Result<GaussianProcess>;

impl DistributedProcess {
    /// As [`GaussianProcess::condition`]. The rows may be in any order, and of any region.
    ///
    /// # Errors
    /// As there, on any rank.
    pub fn condition(&self, x: &(impl AsPoints + ?Sized), y: &(impl AsValues + ?Sized)) -> Result<Self> {
        self.condition_on(&self.cluster.call("condition", || Observations::new(x, y))?)
    }

    /// As [`condition`](Self::condition), for rows that may have known noise variances.
    ///
    /// # Errors
    /// As there, and for slopes.
    pub fn condition_on(&self, rows: &Observations) -> Result<Self> {
        let mut solve = |assumptions, rows: Observations| {
            GaussianProcess::solve(assumptions, Arc::new(rows).into(), self.process.kept_plan())
        };
        self.add("condition_on", rows, &mut solve)
    }

    /// As [`GaussianProcess::fit`].
    ///
    /// # Errors
    /// As there, on any rank.
    pub fn fit(&self, x: &(impl AsPoints + ?Sized), y: &(impl AsValues + ?Sized)) -> Result<Self> {
        self.fit_to(&self.cluster.call("fit", || Observations::new(x, y))?)
    }

    /// As [`fit`](Self::fit), for rows that may have known noise variances.
    ///
    /// # Errors
    /// As there, and for slopes.
    pub fn fit_to(&self, rows: &Observations) -> Result<Self> {
        self.fit_to_with(rows, |_, _| ControlFlow::Continue(()))
    }

    /// As [`fit_to`](Self::fit_to), and calls `on_progress` on every rank after each evaluation. Its second argument is
    /// the prior with the best parameters so far, from which a later job can go on. If it breaks on any rank, all stop.
    /// It must not call the cluster.
    ///
    /// # Errors
    /// As for `fit_to`.
    pub fn fit_to_with(
        &self,
        rows: &Observations,
        mut on_progress: impl FnMut(Progress, &GaussianProcess) -> ControlFlow<()>,
    ) -> Result<Self> {
        self.add("fit_to", rows, &mut |assumptions, rows| {
            let prior = GaussianProcess::prior(assumptions);
            prior.learn(Some(&rows), None, &mut |progress, best| on_progress(progress, &GaussianProcess::prior(best())))
        })
    }

    /// As [`GaussianProcess::refit`].
    ///
    /// # Errors
    /// As there, on any rank.
    pub fn refit(&self) -> Result<Self> {
        self.refit_with(|_, _| ControlFlow::Continue(()))
    }

    /// As [`refit`](Self::refit), with the callback of [`fit_to_with`](Self::fit_to_with).
    ///
    /// # Errors
    /// As for `refit`.
    pub fn refit_with(
        &self,
        mut on_progress: impl FnMut(Progress, &GaussianProcess) -> ControlFlow<()>,
    ) -> Result<Self> {
        let (rows, start) = (self.process.observations(), Some(self.process.start()));
        self.replaced("refit", || {
            self.process.learn(rows.as_ref(), start, &mut |progress, best| {
                on_progress(progress, &GaussianProcess::prior(best()))
            })
        })
    }

    /// As [`GaussianProcess::with_parameters`]. No rows move.
    ///
    /// # Errors
    /// As there, and if the values differ among the ranks.
    pub fn with_parameters(&self, values: &(impl AsValues + ?Sized)) -> Result<Self> {
        let bits: Vec<u64> = values.as_values().iter().map(|value| value.to_bits()).collect();
        self.replaced(("with_parameters", bits), || self.process.with_parameters(values))
    }

    /// As [`GaussianProcess::log_marginal_likelihood_gradient`].
    ///
    /// # Errors
    /// As there, on any rank.
    pub fn log_marginal_likelihood_gradient(&self) -> Result<Array1<f64>> {
        self.call("gradient", || self.process.log_marginal_likelihood_gradient())
    }

    /// As [`GaussianProcess::predict`], at this rank's own points, of any region.
    ///
    /// # Errors
    /// As there, on any rank.
    pub fn predict(&self, x: &(impl AsPoints + ?Sized)) -> Result<Prediction> {
        self.ask("predict", x, |x| self.process.predict(&x))
    }

    /// As [`GaussianProcess::predict_observations`].
    ///
    /// # Errors
    /// As there, on any rank.
    pub fn predict_observations(&self, x: &(impl AsPoints + ?Sized)) -> Result<Prediction> {
        self.ask("predict_observations", x, |x| self.process.predict_observations(&x))
    }

    /// As [`GaussianProcess::predict_mean`].
    ///
    /// # Errors
    /// As there, on any rank.
    pub fn predict_mean(&self, x: &(impl AsPoints + ?Sized)) -> Result<Array1<f64>> {
        self.ask("predict_mean", x, |x| self.process.predict_mean(&x))
    }

    /// As [`GaussianProcess::predict_component`].
    ///
    /// # Errors
    /// As there, on any rank.
    pub fn predict_component(&self, name: &str, x: &(impl AsPoints + ?Sized)) -> Result<Prediction> {
        self.ask(("predict_component", name), x, |x| self.process.predict_component(name, &x))
    }

    /// As [`GaussianProcess::approximation`].
    ///
    /// # Errors
    /// As there, on any rank.
    pub fn approximation(&self) -> Result<Option<Approximation>> {
        self.call("approximation", || self.process.approximation())
    }

    /// The evidence of the rows of all ranks.
    pub fn log_marginal_likelihood(&self) -> f64 {
        self.evidence
    }

    /// As [`GaussianProcess::parameters`].
    pub fn parameters(&self) -> Vec<NamedParameter> {
        self.process.parameters()
    }

    /// As [`GaussianProcess::parameter`].
    pub fn parameter(&self, name: &str) -> Option<f64> {
        self.process.parameter(name)
    }

    /// As [`GaussianProcess::fit_report`].
    pub fn fit_report(&self) -> Option<&FitReport> {
        self.process.fit_report()
    }

    /// As [`GaussianProcess::inducing_points`]. All ranks have the same.
    pub fn inducing_points(&self) -> Option<Array2<f64>> {
        self.process.inducing_points()
    }

    /// The number of observations on all ranks.
    pub fn observation_count(&self) -> usize {
        self.process.observation_count()
    }

    /// The rows of this rank's region, once there are observations.
    pub fn own_observations(&self) -> Option<Observations> {
        self.process.observations().map(|rows| Observations { ranks: Default::default(), ..rows })
    }

    /// The prior with the same parameters, for one machine.
    pub fn without_observations(&self) -> GaussianProcess {
        self.process.without_observations()
    }

    /// A prior, or a model that was loaded, whose rows then count as given by the rank that holds them.
    pub(crate) fn adopt(cluster: &Cluster, process: GaussianProcess) -> Result<Self> {
        let (rank, given) = (cluster.rank() as u32, process.observations.rows());
        let (origins, name) = (
            Arc::new((0..given).map(|row| (rank, row)).collect()),
            format!("{}{:?}", process.without_observations(), process.assumptions.slots()),
        );
        let bare = Self {
            cluster: cluster.clone(),
            process: process.clone(),
            origins,
            given,
            any_point: None,
            evidence: 0.0,
            has_predicted: Rc::default(),
        };
        bare.replaced(name, || Ok(process))
    }

    fn add(&self, name: &str, rows: &Observations, solve: Solve) -> Result<Self> {
        let (ranks, rank) = (self.cluster.ranks(), self.cluster.rank() as u32);
        let moved = self.cluster.call(name, || {
            Observations { ranks: ranks.clone(), ..rows.clone() }.ensure_suit(&self.process.assumptions)?;
            // A rank without rows can't tell how many columns there are, so the first row of all does.
            let firsts = ranks.gather(rows.x().rows().into_iter().take(1).flatten().copied().collect())?;
            let Some(first) = firsts.into_iter().find(|point| !point.is_empty()) else { return Ok(None) };
            let width = self.process.input_columns().unwrap_or(first.len());
            ranks.together(|| ensure_width("x", rows.x(), Some(width)))?;
            let none = Observations::plain(Points::new(Array2::zeros((0, width)).view()).into(), Vec::new().into());
            let added = if rows.is_empty() { none } else { rows.clone() };
            // Rows are checked before they move, so that an error counts among those that were given.
            ranks.together(|| self.process.assumptions.for_rows(&added))?;
            let assumptions = self.process.assumptions.for_points(as_rows(first, width).view())?;
            assumptions.mean.evaluate(added.x(), &[])?;
            let all = self.process.observations().map_or(added.clone(), |held| held.join(&added));
            let origins = self.origins.iter().copied().chain((0..rows.len()).map(|row| (rank, self.given + row)));
            let (kernel, all) =
                (Covariance::new(&assumptions.kernel, width)?, Observations { ranks: ranks.clone(), ..all });
            Ok(Some((move_to_regions(&kernel, all, origins.collect())?, assumptions)))
        })?;
        let Some(((rows_of_region, origins), assumptions)) = moved else { return Ok(self.clone()) };
        let moved = Self { origins: origins.into(), given: self.given + rows.len(), ..self.clone() };
        moved.replaced(name, || solve(assumptions, rows_of_region))
    }

    /// With another model of the same rows.
    fn replaced(&self, name: impl Hash, solve: impl FnOnce() -> Result<GaussianProcess>) -> Result<Self> {
        self.call(name, || {
            let (process, ranks) = (solve()?, self.cluster.ranks());
            let first = process.observations.first().map(|rows| rows.x.select(&[0][..rows.len().min(1)]));
            let any_point = first.map(|first| ranks.gather_points(first)).transpose()?.map(|all| all.select(&[0]));
            let (mut evidence, own) =
                (process.log_marginal_likelihood(), process.inducing_points().unwrap_or_default());
            let mut of_first = own.clone();
            ranks.follow_first(of_first.iter_mut().chain([&mut evidence]));
            if own != of_first {
                return Err(Error::unsupported("use these inducing points", "they differ from those of rank 0"));
            }
            Ok(Self { process, any_point, evidence, has_predicted: Rc::default(), ..self.clone() })
        })
    }

    fn ask<T: Default>(
        &self,
        name: impl Hash,
        x: &(impl AsPoints + ?Sized),
        question: impl FnOnce(ArrayView2<f64>) -> Result<T>,
    ) -> Result<T> {
        // The scalable solver keeps what it prepares for its first prediction, which no bad query may interrupt.
        if let Some(point) = self.any_point.as_ref().filter(|_| !self.has_predicted.get()) {
            self.call("prepare", || self.process.predict_mean(&point.view()))?;
            self.has_predicted.set(true);
        }
        self.call(name, || match (x.as_points()?, &self.any_point) {
            (x, Some(point)) if x.nrows() == 0 => question(point.view()).map(|_| T::default()),
            (x, _) => question(x.view()),
        })
    }

    /// An error at a row of this region names the rank that gave it, and its index there.
    fn call<T>(&self, name: impl Hash, work: impl FnOnce() -> Result<T>) -> Result<T> {
        let blame = |error: Error| {
            let (rank, error) = match error {
                Error::InvalidKernel { row: Some(row), .. } => {
                    (self.origins[row].0, error.at_row(Some(self.origins[row].1)))
                }
                Error::CannotReproduce { rows } => {
                    let mut origins: Vec<Origin> = rows.iter().map(|&row| self.origins[row]).collect();
                    origins.sort_unstable();
                    let of_first = origins.iter().take_while(|(rank, _)| *rank == origins[0].0);
                    (origins[0].0, Error::CannotReproduce { rows: of_first.map(|(_, row)| *row).collect() })
                }
                _ => (self.cluster.rank() as u32, error),
            };
            (rank as usize, error.to_string())
        };
        // The evidence tells apart the models that the ranks might mix up.
        self.cluster.call_blaming((name, self.evidence.to_bits()), work, &blame)
    }
}

/// The table of a [`GaussianProcess`]. It sends no messages.
impl Display for DistributedProcess {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        Display::fmt(&self.process, formatter)
    }
}

impl Debug for DistributedProcess {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "DistributedProcess {{\n    {}\n}}", self.to_string().replace('\n', "\n    "))
    }
}
