//! Which solver runs.

use std::fmt::{self, Display};
use std::sync::Arc;

use ndarray::ArrayView2;

use super::hybrid::{self, Layout, MOST_NEIGHBOURS, Sizes};
use super::sparse::{self, Inducing};
use super::state_space::{self, Order};
use super::{Jitter, Problem, Solution, dense, ensure_room};
use crate::error::{Error, Result};
use crate::input::AsPoints;
use crate::kernel::Covariance;

/// Up to this many rows, an exact fit is as quick as a hybrid one.
const MOST_DENSE_ROWS: usize = 2000;

/// How a process is conditioned. The default is exact, and picks the fastest method that suits the kernel.
///
/// ```
/// use gaussian_process::{GaussianProcess, Solver, kernel::Rbf};
///
/// let gp = GaussianProcess::new(Rbf::new(1.0))?.condition(&[0.0], &[1.0])?;
/// assert_eq!(gp.solver(), Solver::dense());
/// # Ok::<(), gaussian_process::Error>(())
/// ```
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Solver(pub(crate) Method);

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) enum Method {
    #[default]
    Automatic,
    Dense,
    StateSpace,
    /// The most inducing points.
    Sparse(usize),
    SparseAt(Inducing),
    Hybrid(Sizes),
    Scalable,
}

impl Solver {
    /// Exact, for any kernel, by a Cholesky factor: O(n³) time and O(n²) memory.
    pub fn dense() -> Self {
        Self(Method::Dense)
    }

    /// Exact, for a kernel that reads one column, by a Kalman filter: O(n) time and memory. It may be a sum or product
    /// of `Matern12`, `Matern32`, `Matern52`, `Oscillator`, `Periodic`, `Cosine`, `Constant` and `White`. The default
    /// picks it where it is the cheaper; ask for it by name to get an error where it doesn't apply.
    ///
    /// ```
    /// use gaussian_process::{GaussianProcess, Solver, kernel::{Matern32, Rbf}};
    ///
    /// let gp = GaussianProcess::new(Matern32::new(1.0))?.condition(&[0.0], &[1.0])?;
    /// assert_eq!(gp.solver(), Solver::state_space());
    /// let prior = GaussianProcess::builder(Rbf::new(1.0)).solver(Solver::state_space()).build()?;
    /// assert!(prior.condition(&[0.0], &[1.0]).is_err());
    /// # Ok::<(), gaussian_process::Error>(())
    /// ```
    pub fn state_space() -> Self {
        Self(Method::StateSpace)
    }

    /// Approximate, for many rows of a smooth function: Titsias's bound with at most `count` inducing points, in
    /// O(nm²) time and O(m²) memory beside the data.
    ///
    /// The points are chosen among the rows whenever the process is conditioned or fitted. Fewer are used if they
    /// explain all rows to rounding. A fitted process that has all `count` keeps them when it is given more rows, which
    /// then cost no more than their own share. With room for every row, this is the dense solver.
    ///
    /// ```
    /// use gaussian_process::{GaussianProcess, Solver, kernel::Rbf, ndarray::Array1};
    ///
    /// let x = Array1::linspace(0.0, 10.0, 20_000);
    /// let prior = GaussianProcess::builder(Rbf::new(2.0)).noise_variance(0.01).solver(Solver::sparse(50)).build()?;
    /// let gp = prior.condition(&x, &x.sin())?;
    /// approx::assert_abs_diff_eq!(gp.predict_mean(&[4.0])?[0], 4f64.sin(), epsilon = 1e-3);
    /// # Ok::<(), gaussian_process::Error>(())
    /// ```
    pub fn sparse(count: usize) -> Self {
        Self(Method::Sparse(count))
    }

    /// As [`sparse`](Self::sparse), with your own inducing points, which fitting leaves where they are.
    ///
    /// # Errors
    /// If there are no points or too many for memory, or a coordinate is not finite.
    pub fn sparse_at(inducing_points: &(impl AsPoints + ?Sized)) -> Result<Self> {
        Ok(Self(Method::SparseAt(Inducing::given(inducing_points.as_points()?.view())?)))
    }

    /// Vecchia's approximation, which suits maps and other rough functions of a few columns: each point is conditioned
    /// on its k nearest `neighbours` among the earlier ones, in O(nk³) time and O(nk) memory.
    ///
    /// From 10 to 40 neighbours are usual, and from 1 to 1,000 are allowed. With one for every row it is exact.
    /// With 100 or more it is the dense solver wherever that takes fewer operations, which is up to k√k distinct rows,
    /// and then has that solver's limit on the size of a draw.
    ///
    /// Nearness is in the kernel's own scales, and rows at one point count as one neighbour. A prediction is the exact
    /// posterior given 2k points (at most k + 100) around the query, or up to 200 in a gap. It has small
    /// steps where those change.
    ///
    /// ```
    /// use gaussian_process::{GaussianProcess, Solver, kernel::Matern32};
    ///
    /// let map: Vec<[f64; 2]> = (0..10_000).map(|i| [f64::from(i / 100), f64::from(i % 100)]).collect();
    /// let heights: Vec<f64> = map.iter().map(|[east, north]| (0.1 * east).sin() * (0.1 * north).cos()).collect();
    /// let prior = GaussianProcess::builder(Matern32::new(20.0)).solver(Solver::vecchia(20)).build()?;
    /// let height = prior.condition(&map, &heights)?.predict(&[[10.5, 20.5]])?.mean[0];
    /// approx::assert_abs_diff_eq!(height, 1.05f64.sin() * 2.05f64.cos(), epsilon = 1e-4);
    /// # Ok::<(), gaussian_process::Error>(())
    /// ```
    pub fn vecchia(neighbours: usize) -> Self {
        Self::hybrid(0, neighbours)
    }

    /// Approximate, for any kind of data: a low-rank part on at most m `inducing_points`, which carries what many
    /// distant rows say together, plus Vecchia's approximation with k `neighbours` for the detail and the noise that
    /// remain. It takes O(n(m² + mk² + k³)) time and O(n(m + k)) memory. [`scalable`](Self::scalable) chooses the sizes.
    ///
    /// With no inducing points it is [`vecchia`](Self::vecchia), and with room for every row in either part it is exact.
    ///
    /// ```
    /// use gaussian_process::{GaussianProcess, Solver, kernel::Matern52, ndarray::Array1};
    ///
    /// // The noise is so heavy that hundreds of rows must be averaged.
    /// let x = Array1::linspace(0.0f64, 10.0, 10_000);
    /// let y = x.mapv(|x| x.sin() + 2.0 * (1e4 * x * x).sin());
    /// let prior = GaussianProcess::builder(Matern52::new(2.0)).noise_variance(2.0);
    /// let [hybrid, exact] = [Solver::hybrid(30, 10), Solver::default()]
    ///     .map(|solver| prior.clone().solver(solver).build()?.condition(&x, &y)?.predict(&[4.0]));
    /// let (hybrid, exact) = (hybrid?, exact?);
    /// approx::assert_abs_diff_eq!(hybrid.mean[0], exact.mean[0], epsilon = 0.01);
    /// approx::assert_relative_eq!(hybrid.variance[0], exact.variance[0], max_relative = 0.05);
    /// # Ok::<(), gaussian_process::Error>(())
    /// ```
    pub fn hybrid(inducing_points: usize, neighbours: usize) -> Self {
        Self(Method::Hybrid(Sizes { inducing: inducing_points, neighbours }))
    }

    /// The solver for large data, of any kind. It is exact where that is as cheap, as for a series or up to 2,000 rows,
    /// and otherwise the [`hybrid`](Self::hybrid) one, with sizes that it chooses.
    ///
    /// Its first prediction estimates what the approximation loses, and works until means have at most about 1.05 times
    /// the exact error, and bands 1.15 times the width: by more neighbours, more inducing points, a dense factor up to
    /// 12,288 rows, or conjugate gradients up to 100,000 points. In many columns that can take longer than the fit.
    /// [`approximation`](crate::GaussianProcess::approximation) tells what was done and what is left.
    ///
    /// ```
    /// use gaussian_process::{GaussianProcess, Solver, kernel::Matern52};
    ///
    /// let map: Vec<[f64; 2]> = (0..10_000).map(|i| [f64::from(i / 100), f64::from(i % 100)]).collect();
    /// let heights: Vec<f64> = map.iter().map(|[east, north]| (0.1 * east).sin() * (0.1 * north).cos()).collect();
    /// let prior = GaussianProcess::builder(Matern52::new(20.0)).noise_variance(1e-4).solver(Solver::scalable());
    /// let gp = prior.build()?.condition(&map, &heights)?;
    /// approx::assert_abs_diff_eq!(gp.predict(&[[10.5, 20.5]])?.mean[0], 1.05f64.sin() * 2.05f64.cos(), epsilon = 1e-3);
    /// # Ok::<(), gaussian_process::Error>(())
    /// ```
    pub fn scalable() -> Self {
        Self(Method::Scalable)
    }

    /// Checks the solver's own settings.
    pub(crate) fn validate(&self) -> Result<()> {
        match self.0 {
            Method::Sparse(0) => Err(Error::invalid_value("the number of inducing points", 0.0, "at least 1")),
            Method::Hybrid(Sizes { neighbours, .. }) if !(1..=MOST_NEIGHBOURS).contains(&neighbours) => {
                let expected = format!("from 1 to {MOST_NEIGHBOURS}; 20 suits most maps");
                Err(Error::invalid_value("the number of neighbours", neighbours as f64, expected))
            }
            _ => Ok(()),
        }
    }

    /// The method that runs on this many rows, which is never one that leaves a choice.
    pub(super) fn decide(&self, kernel: &Covariance, rows: usize) -> Method {
        match self.0 {
            Method::Automatic | Method::Scalable if state_space::is_preferred(kernel, rows) => Method::StateSpace,
            // Without rows, neighbours allow draws of any size.
            Method::Scalable if (1..=MOST_DENSE_ROWS).contains(&rows) => Method::Dense,
            Method::Scalable => Method::Hybrid(Sizes::suiting(rows, kernel.columns().len())),
            Method::Automatic => Method::Dense,
            Method::Sparse(count) if count >= rows => Method::Dense,
            Method::SparseAt(_) if rows == 0 => Method::Dense,
            Method::Hybrid(sizes) if sizes.is_dense(rows, rows) => Method::Dense,
            ref asked => asked.clone(),
        }
    }

    pub(crate) fn is_dense(&self, kernel: &Covariance, rows: usize) -> bool {
        self.decide(kernel, rows) == Method::Dense
    }

    pub(crate) fn is_sparse(&self) -> bool {
        matches!(self.0, Method::Sparse(_) | Method::SparseAt(_))
    }

    /// The user's own inducing points.
    pub(crate) fn given_points(&self) -> Option<ArrayView2<'_, f64>> {
        if let Method::SparseAt(given) = &self.0 { Some(given.points.view()) } else { None }
    }

    /// Whether it has too little room to be exact on this many rows.
    pub(crate) fn approximates(&self, kernel: &Covariance, rows: usize) -> bool {
        match self.decide(kernel, rows) {
            Method::Hybrid(sizes) => sizes.neighbours < rows,
            method => matches!(method, Method::Sparse(_) | Method::SparseAt(_)),
        }
    }

    /// Whether a plan that was made for `earlier` rows may be extended to `rows`.
    pub(crate) fn may_extend(&self, kernel: &Covariance, earlier: usize, rows: usize) -> bool {
        let method = self.decide(kernel, rows);
        !matches!(method, Method::Sparse(_)) && method == self.decide(kernel, earlier)
    }

    /// Whether a sparse solver has all the inducing points that it may choose.
    pub(crate) fn is_full(&self, plan: &Plan) -> bool {
        matches!(plan, Plan::Sparse(inducing) if self.0 == Method::Sparse(inducing.points.len()))
    }

    /// Whether it can sum over ranks.
    #[cfg(any(feature = "mpi", feature = "serde"))]
    pub(crate) fn is_collective(&self) -> bool {
        self.is_sparse() || matches!(self.0, Method::Hybrid(_) | Method::Scalable)
    }

    pub(crate) fn plan(&self, problem: &Problem) -> Result<Plan> {
        let rows = problem.ranks.total(problem.len());
        let mut method = match &self.0 {
            _ if !problem.ranks.are_linked() => self.decide(&problem.kernel, rows),
            // No exact solver takes the place of one that is shared among ranks.
            Method::Scalable => Method::Hybrid(Sizes::suiting(rows, problem.kernel.columns().len())),
            asked => asked.clone(),
        };
        // Neighbours may yet be the better choice, if rows repeat or memory is short.
        if let (Method::Dense, &Method::Hybrid(sizes)) = (&method, &self.0)
            && !(sizes.is_dense(rows, problem.x.distinct().0.len()) && ensure_room(rows, rows).is_ok())
        {
            method = Method::Hybrid(sizes);
        }
        Ok(match method {
            Method::Automatic | Method::Scalable | Method::Dense => Plan::Dense,
            Method::StateSpace => state_space::plan(problem)?,
            Method::Sparse(count) => Plan::Sparse(Inducing::choose(problem, count)?),
            Method::SparseAt(inducing) => Plan::Sparse(inducing),
            Method::Hybrid(sizes) => Plan::Hybrid(Layout::new(problem, sizes, self.0 == Method::Scalable)?),
        })
    }

    /// Its name, with what the scalable one chose for the evidence.
    pub(crate) fn describe(&self, plan: Option<Plan>) -> String {
        match plan.filter(|_| self.0 == Method::Scalable) {
            Some(Plan::Hybrid(Layout { graph, inducing, .. })) => {
                let count = inducing.map_or(0, |points| points.len());
                format!("{self}: hybrid, with {count} inducing points and {} neighbours", graph.asked)
            }
            Some(exact) => format!("{self}: {}", Self::default().resolved(&exact)),
            None => self.to_string(),
        }
    }

    /// The solver that `plan` came to.
    pub(crate) fn resolved(&self, plan: &Plan) -> Self {
        match plan {
            Plan::Dense if self.0 == Method::Automatic => Self::dense(),
            Plan::StateSpace(_) if self.0 == Method::Automatic => Self::state_space(),
            _ => self.clone(),
        }
    }
}

impl Display for Solver {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match &self.0 {
            Method::Automatic => write!(formatter, "automatic"),
            Method::Dense => write!(formatter, "dense"),
            Method::StateSpace => write!(formatter, "state space"),
            Method::Sparse(count) => write!(formatter, "sparse, with at most {count} inducing points"),
            Method::SparseAt(given) => write!(formatter, "sparse, with {} given inducing points", given.points.len()),
            Method::Hybrid(Sizes { inducing: 0, neighbours }) => {
                write!(formatter, "Vecchia, with {neighbours} neighbours")
            }
            Method::Hybrid(Sizes { inducing, neighbours }) => {
                write!(formatter, "hybrid, with at most {inducing} inducing points and {neighbours} neighbours")
            }
            Method::Scalable => write!(formatter, "scalable"),
        }
    }
}

/// A solver with what it chose for one set of rows. It serves any parameter values, and is cheap to clone.
#[derive(Clone, Debug)]
pub(crate) enum Plan {
    Dense,
    /// With the order of the rows in time, if that is at hand.
    StateSpace(Option<Order>),
    Sparse(Inducing),
    Hybrid(Layout),
}

impl Plan {
    /// Factors with the least jitter that works, and solves for the columns of `targets`, of which there is at least one.
    pub(crate) fn solve(&self, problem: Problem, targets: Vec<Vec<f64>>) -> Result<Arc<dyn Solution>> {
        let targets = Arc::new(targets);
        Jitter::least(&problem, |problem| match self {
            Self::Dense => dense::solve(problem, targets.clone()),
            Self::StateSpace(order) => state_space::solve(problem, targets.clone(), order.clone()),
            Self::Sparse(inducing) => sparse::solve(problem, targets.clone(), inducing),
            Self::Hybrid(layout) => hybrid::solve(problem, targets.clone(), layout),
        })
    }

    /// Whether the plan is as good for other length scales as for those that it was made with.
    pub(crate) fn is_exact(&self) -> bool {
        matches!(self, Self::Dense | Self::StateSpace(_) | Self::Sparse(Inducing { are_given: true, .. }))
    }
}
