//! The mathematics of conditioning. A solver gets checked input and a zero mean, and answers as a [`Posterior`].

mod choice;
mod dense;
mod expansion;
mod jitter;
pub(crate) mod sparse;
pub(crate) mod state_space;
pub(crate) mod vecchia;

use std::borrow::Cow;
use std::f64::consts::TAU;
use std::fmt::Debug;
use std::sync::Arc;

pub use choice::Solver;
pub(crate) use choice::{Method, Plan};
pub(crate) use jitter::NoiseFree;
use ndarray::{Array2, ArrayView2, ArrayViewMut2};
use rand::Rng;

use crate::core::vectors::{add_scaled, dot};
use crate::error::Result;
use crate::input::Points;
use crate::kernel::Covariance;

/// Everything about some observations but their targets: the matrix A = K + noise.
#[derive(Clone, Debug)]
pub(crate) struct Problem {
    pub(crate) kernel: Arc<Covariance>,
    pub(crate) x: Arc<Points>,
    /// The noise variance that all rows share.
    pub(crate) shared_noise: f64,
    /// Each row's own noise variance, on top of that.
    pub(crate) known_noise: Option<Arc<Vec<f64>>>,
}

impl Problem {
    /// No rows, which makes the posterior the prior.
    pub(crate) fn empty(kernel: Arc<Covariance>) -> Self {
        let x = Arc::new(Points::new(Array2::zeros((0, kernel.width)).view()));
        Self::without_noise(kernel, x)
    }

    fn without_noise(kernel: Arc<Covariance>, x: Arc<Points>) -> Self {
        Self { kernel, x, shared_noise: 0.0, known_noise: None }
    }

    pub(crate) fn len(&self) -> usize {
        self.x.len()
    }

    #[inline]
    pub(crate) fn noise(&self, row: usize) -> f64 {
        self.shared_noise + self.known_noise.as_ref().map_or(0.0, |known| known[row])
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

/// The log marginal likelihood, in the two parts that fitting treats differently.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Evidence {
    /// log |A|, plus any penalty of an approximation that scaling A as a whole leaves alone.
    pub(crate) complexity: f64,
    /// rᵀA⁻¹r
    pub(crate) misfit: f64,
}

impl Evidence {
    pub(crate) fn total(self, rows: usize) -> f64 {
        0.0 - 0.5 * (self.complexity + self.misfit + rows as f64 * TAU.ln())
    }
}

/// The derivatives of the log marginal likelihood.
#[derive(Clone, Debug)]
pub(crate) struct Gradient {
    /// By each of the kernel's parameters.
    pub(crate) kernel: Vec<f64>,
    /// By the shared noise variance.
    pub(crate) noise: f64,
}

impl Gradient {
    fn zero(kernel: &Covariance) -> Self {
        Self { kernel: vec![0.0; kernel.parameter_count], noise: 0.0 }
    }

    fn plus(mut self, other: Self) -> Self {
        add_scaled(&mut self.kernel, 1.0, &other.kernel);
        Self { noise: self.noise + other.noise, ..self }
    }

    /// In the order of a model's parameters.
    pub(crate) fn into_vec(mut self) -> Vec<f64> {
        self.kernel.push(self.noise);
        self.kernel
    }
}

/// A process with zero mean, conditioned on the residuals r. Rows are in the caller's order, and there may be
/// none. For an approximate solver, A is the matrix that it uses instead.
pub(crate) trait Posterior: Debug + Send + Sync {
    /// How to solve the same rows again, with any choice of inducing points or neighbours kept.
    fn plan(&self) -> Plan;

    /// The share of each row's variance that was added to it.
    fn jitter(&self) -> f64;

    fn evidence(&self) -> Evidence;

    /// How far above this evidence the exact one can be, where this is a lower bound on it.
    fn evidence_gap(&self) -> f64 {
        0.0
    }

    /// A⁻¹r
    fn weights(&self) -> Cow<'_, [f64]>;

    fn gradient(&self) -> Result<Gradient>;

    /// The posterior for other residuals, which shares the factorisation.
    fn with_residuals(&self, residuals: Vec<f64>) -> Arc<dyn Posterior>;

    /// tᵢᵀA⁻¹tⱼ for every two of the `columns`.
    fn gram(&self, columns: &[Vec<f64>]) -> Array2<f64>;

    /// The posterior with the rows of `later` too, if that is cheaper than solving anew.
    fn extend(&self, _later: &Problem, _residuals: &[f64]) -> Result<Option<Arc<dyn Posterior>>> {
        Ok(None)
    }

    /// For each row, its residual minus the prediction of that from the other rows; and the variance of this error.
    fn leave_one_out(&self) -> (Vec<f64>, Vec<f64>);

    fn predictor(self: Arc<Self>) -> Arc<dyn Predictor>;

    /// Where [`correction`](Self::correction) needs a draw from the prior. `problem` is the one that was solved.
    fn anchors(&self, problem: &Problem) -> Arc<Points> {
        problem.x.clone()
    }

    /// Matheron's update. Given a draw from the prior at the anchors, the mean of the result is what turns that draw
    /// into one from this posterior, at any point.
    fn correction(
        &self,
        problem: &Problem,
        residuals: &[f64],
        prior: &[f64],
        rng: &mut dyn Rng,
    ) -> Result<Arc<dyn Predictor>> {
        let noise = jitter::draw_noise(problem, self.jitter(), rng)?;
        let unexplained = residuals.iter().zip(prior).zip(noise).map(|((r, f), noise)| r - f - noise);
        Ok(self.with_residuals(unexplained.collect()).predictor())
    }
}

/// [`Posterior::gram`], from columns that are whitened.
fn inner_products(whitened: &[Vec<f64>]) -> Array2<f64> {
    Array2::from_shape_fn((whitened.len(), whitened.len()), |(i, j)| dot(&whitened[i], &whitened[j]))
}

/// [`Posterior::leave_one_out`], from A⁻¹r and the diagonal of A⁻¹.
fn left_out(weights: &[f64], precisions: Vec<f64>) -> (Vec<f64>, Vec<f64>) {
    weights.iter().zip(precisions).map(|(weight, precision)| (weight / precision, precision.recip())).unzip()
}

/// What a posterior says about new points. There is at least one query, and results are in the caller's order.
pub(crate) trait Predictor: Debug + Send + Sync {
    /// Adds the means to `mean`, and writes the variances. `part` is the whole kernel or a component of it.
    fn predict(
        &self,
        part: &Covariance,
        queries: ArrayView2<f64>,
        mean: &mut [f64],
        variance: Option<&mut [f64]>,
    ) -> Result<()>;

    /// Adds the means to `mean`, and returns the covariance matrix.
    fn joint(&self, queries: ArrayView2<f64>, mean: &mut [f64]) -> Result<Array2<f64>>;

    /// Adds one joint draw to each row of `draws`.
    fn sample(&self, queries: ArrayView2<f64>, draws: ArrayViewMut2<f64>, rng: &mut dyn Rng) -> Result<()>;

    /// Writes the slopes of the mean and of the variance over zeros, one row a query.
    fn slopes(
        &self,
        queries: ArrayView2<f64>,
        of_mean: ArrayViewMut2<f64>,
        of_variance: ArrayViewMut2<f64>,
    ) -> Result<()>;

    /// The same for the mean alone.
    fn mean_slopes(&self, queries: ArrayView2<f64>, of_mean: ArrayViewMut2<f64>) -> Result<()> {
        self.slopes(queries, of_mean, Array2::zeros(queries.dim()).view_mut())
    }

    /// The w that makes the mean Σ wᵢ k(anchorᵢ, ·), from a solver whose own draws a grid can improve on.
    fn anchor_weights(&self) -> Option<&[f64]> {
        None
    }
}
