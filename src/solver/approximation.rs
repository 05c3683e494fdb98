//! What an approximate solver tells about itself.

/// The sizes of a hybrid, Vecchia or scalable solver, and an estimate of what its predictions lose.
/// [`GaussianProcess::approximation`](crate::GaussianProcess::approximation) has an example.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Approximation {
    /// The inducing points behind the evidence, its gradient and `leave_one_out`.
    pub inducing_points: usize,
    /// The neighbours of each row there.
    pub neighbours: usize,
    /// The inducing points behind predictions.
    pub query_inducing_points: usize,
    /// The neighbours of each query, except in a gap, where it takes more.
    pub query_neighbours: usize,
    /// What predictions add to that.
    pub refinement: Refinement,
    /// The root mean squared error of the means over that of the exact ones, if the model is right.
    pub error_ratio: f64,
    /// The width of the function's bands over that of the exact ones.
    pub band_ratio: f64,
}

/// How `Solver::scalable` brings predictions closer to the exact ones than inducing points and neighbours do.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Refinement {
    /// It doesn't, because they are close enough or there are too many rows.
    None,
    /// Means are solved for on the exact covariance. Variances stay approximate.
    ConjugateGradients,
    /// Means and variances are exact, since a dense factor was as cheap as a closer approximation.
    Dense,
}
