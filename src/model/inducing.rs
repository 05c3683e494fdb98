//! What a process with a sparse solver can tell about its approximation.

use ndarray::Array2;

use super::{GaussianProcess, Solved};
use crate::solver::Plan;

impl GaussianProcess {
    /// The inducing points, one a row, if the solver is sparse and there are observations. With room for every row,
    /// they are the observed points.
    pub fn inducing_points(&self) -> Option<Array2<f64>> {
        let points = match self.solved_sparsely()?.plan() {
            Plan::Sparse(inducing) => inducing.points,
            _ => self.observations.joined()?.x.clone(),
        };
        Some(points.view().as_standard_layout().into_owned())
    }

    /// The gap between an upper bound on the exact evidence and the lower bound that
    /// [`log_marginal_likelihood`](Self::log_marginal_likelihood) gives, if the solver is sparse and there are
    /// observations.
    ///
    /// It also bounds the Kullback–Leibler divergence from the exact posterior, so below 1 more inducing points would
    /// change little at these parameters. The upper bound is loose: predictions often settle while the gap is still a
    /// large share of the number of rows.
    ///
    /// ```
    /// use gaussian_process::{GaussianProcess, Solver, kernel::Rbf, ndarray::Array1};
    ///
    /// let x = Array1::linspace(0.0, 10.0, 500);
    /// let [few, enough] = [5, 30].map(|count| {
    ///     let prior = GaussianProcess::builder(Rbf::new(1.0)).noise_variance(0.01).solver(Solver::sparse(count));
    ///     prior.build()?.condition(&x, &x.sin())
    /// });
    /// assert!(few?.evidence_gap() > Some(1000.0));
    /// assert!(enough?.evidence_gap().is_some_and(|gap| gap < 0.1));
    /// # Ok::<(), gaussian_process::Error>(())
    /// ```
    pub fn evidence_gap(&self) -> Option<f64> {
        Some(self.solved_sparsely()?.solution.evidence_gap())
    }

    fn solved_sparsely(&self) -> Option<&Solved> {
        self.solved().filter(|_| self.assumptions.solver.is_sparse())
    }
}
