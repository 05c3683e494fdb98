//! What a process with an approximate solver can tell about its approximation.

use ndarray::Array2;

use super::{GaussianProcess, Solved};
use crate::error::Result;
use crate::solver::{Approximation, Plan};

impl GaussianProcess {
    /// What a hybrid, Vecchia or scalable solver chose, and an estimate of what that loses. It is nothing without
    /// observations, for any other solver, and where one of these turned to an exact one.
    ///
    /// The estimate comes from how the variances at 24 of the rows fall with more neighbours. It is rough.
    /// For [`Solver::scalable`](crate::Solver::scalable) this call does most of the work of the first prediction.
    ///
    /// ```
    /// use gaussian_process::{GaussianProcess, Solver, kernel::Matern52};
    ///
    /// let map: Vec<[f64; 2]> = (0..4900).map(|i| [f64::from(i / 70), f64::from(i % 70)]).collect();
    /// let [vecchia, scalable] = [Solver::vecchia(10), Solver::scalable()].map(|solver| {
    ///     let prior = GaussianProcess::builder(Matern52::new(20.0)).noise_variance(4.0).solver(solver).build()?;
    ///     prior.condition(&map, &vec![0.0; 4900])?.approximation()
    /// });
    /// assert!(vecchia?.is_some_and(|chosen| chosen.error_ratio > 1.5));
    /// assert!(scalable?.is_some_and(|chosen| chosen.inducing_points == 128 && chosen.error_ratio < 1.03));
    /// # Ok::<(), gaussian_process::Error>(())
    /// ```
    ///
    /// # Errors
    /// If a prediction would fail.
    pub fn approximation(&self) -> Result<Option<Approximation>> {
        self.solved().map_or(Ok(None), |solved| solved.solution.factorisation().approximation())
    }

    /// The inducing points, one a row, if the solver has any and there are observations. For a sparse solver with room
    /// for every row, they are the observed points.
    pub fn inducing_points(&self) -> Option<Array2<f64>> {
        let points = match self.solved()?.plan() {
            Plan::Sparse(inducing) => inducing.points,
            Plan::Hybrid(layout) => layout.inducing?,
            _ => self.solved_sparsely().and(self.observations.joined())?.x.clone(),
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
