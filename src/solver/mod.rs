//! Conditioning a process with zero mean. A [`Problem`] defines the covariance A = K + noise of some rows, a
//! [`Factorisation`] solves systems in A, a [`Solution`] adds columns of targets T, and its [`Predictor`] gives the
//! posterior under each column.

mod approximation;
mod basis;
mod choice;
mod columns;
#[cfg(feature = "serde")]
mod cost;
mod dense;
mod expansion;
pub(crate) mod hybrid;
mod jitter;
mod pooling;
pub(crate) mod sparse;
pub(crate) mod state_space;
mod sums;
#[cfg(test)]
mod tests;

use std::borrow::Cow;
use std::fmt::Debug;
use std::sync::Arc;

pub use approximation::{Approximation, Refinement};
#[cfg(feature = "serde")]
pub(crate) use choice::Method;
pub(crate) use choice::Plan;
pub use choice::Solver;
pub(crate) use columns::gram;
use jitter::Jitter;
pub(crate) use jitter::NoiseFree;
use ndarray::{Array2, ArrayView2, ArrayViewMut2};
pub(crate) use pooling::Pooling;
use rand::{Rng, RngExt};
use rand_distr::StandardNormal;
pub(crate) use sums::variance_of_sum;

use crate::core::linalg::{Failure, OutOfMemory, ensure_available};
use crate::core::vectors::add_scaled;
use crate::error::{Error, Result};
use crate::input::Points;
use crate::kernel::Covariance;
use crate::ranks::Ranks;

/// Everything about some observations but their targets: the matrix A = K + noise.
#[derive(Clone, Debug)]
pub(crate) struct Problem {
    pub(crate) kernel: Arc<Covariance>,
    pub(crate) x: Arc<Points>,
    /// The noise variance that all rows share.
    pub(crate) shared_noise: f64,
    /// Each row's own noise variance, on top of that.
    pub(crate) known_noise: Option<Arc<Vec<f64>>>,
    /// What the noise already includes of it.
    pub(crate) jitter: Jitter,
    /// Those that hold the other rows. The sparse and hybrid solvers sum over them.
    pub(crate) ranks: Ranks,
}

impl Problem {
    pub(crate) fn new(kernel: Arc<Covariance>, x: Arc<Points>, shared: f64, known: Option<Arc<Vec<f64>>>) -> Self {
        Self { kernel, x, shared_noise: shared, known_noise: known, jitter: Jitter(0.0), ranks: Ranks::default() }
    }

    /// No rows, which makes the posterior the prior.
    pub(crate) fn empty(kernel: Arc<Covariance>) -> Self {
        let x = Arc::new(Points::new(Array2::zeros((0, kernel.width)).view()));
        Self::new(kernel, x, 0.0, None)
    }

    pub(crate) fn len(&self) -> usize {
        self.x.len()
    }

    #[inline]
    pub(crate) fn noise(&self, row: usize) -> f64 {
        self.shared_noise + self.known_noise.as_ref().map_or(0.0, |known| known[row])
    }

    fn noises(&self) -> Vec<f64> {
        (0..self.len()).map(|row| self.noise(row)).collect()
    }

    /// The function's `values` at the rows, plus a draw of their noise.
    fn observe(&self, values: &[f64], rng: &mut dyn Rng) -> Vec<f64> {
        let mut noise = |row: usize| self.noise(row).sqrt() * rng.sample::<f64, _>(StandardNormal);
        values.iter().enumerate().map(|(row, value)| value + noise(row)).collect()
    }

    fn select(&self, rows: &[usize]) -> Self {
        let known_noise = self.known_noise.as_ref().map(|known| Arc::new(rows.iter().map(|&row| known[row]).collect()));
        Self { x: Arc::new(self.x.select(rows)), known_noise, ..self.clone() }
    }

    /// These rows followed by those of `later`, which has the same kernel and shared noise.
    pub(crate) fn join(&self, later: &Self) -> Self {
        let known_noise = join_known_noise([self, later].map(|rows| (&rows.known_noise, rows.len())));
        Self { x: Arc::new(self.x.join(&later.x)), known_noise, ..self.clone() }
    }
}

/// Concatenates the known noise variances of runs of rows, given with their lengths.
pub(crate) fn join_known_noise(runs: [(&Option<Arc<Vec<f64>>>, usize); 2]) -> Option<Arc<Vec<f64>>> {
    let filled = || runs.map(|(known, len)| known.as_ref().map_or_else(|| vec![0.0; len], |known| known.to_vec()));
    runs.iter().any(|(known, _)| known.is_some()).then(|| Arc::new(filled().concat()))
}

/// Fails unless there is memory for this many `lists` of a number for each row. An allocation that is refused ends the
/// process, so each step asks first for all that it will hold at once.
fn ensure_room(rows: usize, lists: usize) -> Result<()> {
    ensure_available(rows, lists).map_err(Error::too_large("the solver's working space", "use fewer points at a time"))
}

/// The error of a factorisation, with the solver's own for a lack of memory.
fn explain(failure: Failure, too_large: impl Fn(OutOfMemory) -> Error) -> Error {
    match failure {
        Failure::Memory(memory) => too_large(memory),
        Failure::Pivot { value, .. } => Error::indefinite_kernel(value),
    }
}

/// The derivatives of −½(complexity + tr TᵀA⁻¹T). Those of the ranks add.
#[derive(Clone, Debug)]
pub(crate) struct Gradient {
    /// By each of the kernel's parameters.
    pub(crate) kernel: Vec<f64>,
    /// By each row's noise variance.
    pub(crate) noise: Vec<f64>,
}

impl Gradient {
    /// With the part that comes through some later rows.
    fn followed_by(mut self, later: Self) -> Self {
        add_scaled(&mut self.kernel, 1.0, &later.kernel);
        self.noise.extend(later.noise);
        self
    }
}

/// Predicted from the other rows, a row has the error weight / precision, of variance 1 / precision + unexplained.
#[derive(Clone, Debug)]
pub(crate) struct LeftOut {
    /// The diagonal of A⁻¹.
    pub(crate) precisions: Vec<f64>,
    /// The prior variance of each row that an approximation leaves out of A.
    pub(crate) unexplained: Option<Vec<f64>>,
}

/// A matrix A, ready for any targets. Rows are in the caller's order, and there may be none. For an approximate
/// solver, A is the matrix that it uses instead of K + noise.
pub(crate) trait Factorisation: Debug + Send + Sync {
    /// How to solve the same rows again, with any choice of inducing points or neighbours kept.
    fn plan(&self) -> Plan;

    /// What was factored. Its noise includes the jitter.
    fn problem(&self) -> Problem;

    /// The share of each row's variance that was added to it.
    fn jitter(&self) -> f64 {
        self.problem().jitter.0
    }

    /// log |A|, plus any penalty of an approximation that scaling A as a whole leaves alone.
    fn complexity(&self) -> f64;

    /// `targets` are the columns of T, at least one.
    fn solve(self: Arc<Self>, targets: Vec<Vec<f64>>) -> Arc<dyn Solution>;

    fn left_out(&self) -> LeftOut;

    /// The blocks of A⁻¹ for groups that share out all rows, each ascending, if that is cheaper than solving anew.
    fn inverse_blocks(&self, _groups: &[Vec<usize>]) -> Option<Vec<Array2<f64>>> {
        None
    }

    /// For these rows alone, which ascend, if that is cheaper than factoring anew.
    fn restricted(&self, _kept: &[usize]) -> Option<Arc<dyn Factorisation>> {
        None
    }

    /// There is at least one row.
    fn approximation(&self) -> Result<Option<Approximation>> {
        Ok(None)
    }

    /// Where [`Solution::correction`] needs a draw from the prior.
    fn anchors(&self) -> Arc<Points> {
        self.problem().x
    }
}

/// A factorisation with targets T. Their first column is called the residuals.
pub(crate) trait Solution: Debug + Send + Sync {
    fn factorisation(&self) -> Arc<dyn Factorisation>;

    fn residuals(&self) -> Cow<'_, [f64]>;

    /// TᵀA⁻¹T
    fn gram(&self) -> Array2<f64>;

    /// A column of A⁻¹T.
    fn weights(&self, column: usize) -> Cow<'_, [f64]>;

    /// The solution for the targets T·`mixing`, by linearity.
    fn combined(&self, mixing: ArrayView2<f64>) -> Arc<dyn Solution>;

    /// The gradient with the jitter held still, like any other noise.
    fn raw_gradient(&self) -> Result<Gradient>;

    fn gradient(&self) -> Result<Gradient> {
        Ok(jitter::chain_rule(&*self.factorisation(), self.raw_gradient()?))
    }

    /// The solution with the rows of `later` too, if that is cheaper than solving anew.
    fn extend(&self, _later: &Problem, _targets: &[Vec<f64>]) -> Result<Option<Arc<dyn Solution>>> {
        Ok(None)
    }

    /// How far above this evidence of the residuals the exact one can be, where this is a lower bound on it.
    fn evidence_gap(&self) -> f64 {
        0.0
    }

    /// Matheron's update. Given a draw from the prior at the anchors, the mean of the result is what turns that draw
    /// into one from the posterior given the residuals, at any point.
    fn correction(&self, prior: &[f64], rng: &mut dyn Rng) -> Result<Arc<dyn Predictor>> {
        ensure_room(prior.len(), 8)?;
        let (factorisation, mut unexplained) = (self.factorisation(), self.residuals().into_owned());
        add_scaled(&mut unexplained, -1.0, &factorisation.problem().observe(prior, rng));
        Ok(factorisation.solve(vec![unexplained]).predictor())
    }

    fn predictor(self: Arc<Self>) -> Arc<dyn Predictor>;
}

/// What a solution says about new points. There is at least one query, and results are in the caller's order. Where
/// there are several means, they are those under the leading columns of the targets; otherwise under the residuals.
pub(crate) trait Predictor: Debug + Send + Sync {
    /// Adds to the `means`, and writes the variances. `part` is the whole kernel or a component of it.
    fn predict(
        &self,
        part: &Covariance,
        queries: ArrayView2<f64>,
        means: &mut [&mut [f64]],
        variance: Option<&mut [f64]>,
    ) -> Result<()>;

    /// Adds to the `means`, and returns the covariance matrix.
    fn joint(&self, queries: ArrayView2<f64>, means: &mut [&mut [f64]]) -> Result<Array2<f64>>;

    /// The variance of the weighted sum of the function at the queries, if the solver has a way of its own.
    fn variance_of_sum(&self, _queries: ArrayView2<f64>, _weights: &[f64]) -> Result<Option<f64>> {
        Ok(None)
    }

    /// Adds one joint draw to each row of `draws`.
    fn sample(&self, queries: ArrayView2<f64>, draws: ArrayViewMut2<f64>, rng: &mut dyn Rng) -> Result<()>;

    /// Writes the slopes of the means and of the variance over zeros, one row a query.
    fn slopes(
        &self,
        queries: ArrayView2<f64>,
        of_means: &mut [ArrayViewMut2<f64>],
        of_variance: ArrayViewMut2<f64>,
    ) -> Result<()>;

    /// The same for the mean alone.
    fn mean_slopes(&self, queries: ArrayView2<f64>, of_mean: ArrayViewMut2<f64>) -> Result<()> {
        self.slopes(queries, &mut [of_mean], Array2::zeros(queries.dim()).view_mut())
    }

    /// The w that makes the mean Σ wᵢ k(anchorᵢ, ·), from a solver whose own draws a grid can improve on.
    fn anchor_weights(&self) -> Option<&[f64]> {
        None
    }
}
