//! The full-scale approximation of Gyger, Furrer and Sigrist ("Vecchia-inducing-points full-scale approximations for
//! Gaussian processes", 2025). The covariance is split into a low-rank part on some inducing points, and a remainder
//! that includes the noise:
//!
//! ```text
//! A = VᵀV + R      R ≈ K − VᵀV + noise
//! ```
//!
//! The remainder has Vecchia's approximation ("Estimation and model identification for continuous spatial processes",
//! 1988): in a fixed order, each value is conditioned on a set N(i) of its nearest predecessors, and no others. Without
//! inducing points, that is all there is. The rows at one point are pooled into one node of the graph.
//!
//! Among ranks, the low-rank part is common, and the remainders of their regions are taken as independent.

mod conjugate;
mod draws;
mod factor;
mod gradient;
mod graph;
mod joint;
mod local;
mod loss;
mod low_rank;
mod predict;
mod query;
mod refinement;
mod regions;
mod space;
#[cfg(test)]
mod tests;
mod tree;

use std::borrow::Cow;
use std::sync::Arc;

use factor::Factor;
pub(crate) use graph::Graph;
#[cfg(feature = "serde")]
pub(super) use local::Local;
use ndarray::{Array2, ArrayView2};
use predict::Kriging;
use refinement::Refined;
#[cfg(feature = "serde")]
pub(crate) use space::LARGEST_EXTENT;

use super::columns::{self, Targets};
use super::sparse::Inducing;
use super::{Factorisation, Gradient, Predictor, Problem, Solution};
use crate::core::vectors::add_scaled;
use crate::error::Result;
use crate::input::Points;

/// Each node costs the cube of its number of neighbours, and past this a dense factor of all nodes is the better buy.
pub(super) const MOST_NEIGHBOURS: usize = 1000;
/// With fewer neighbours than this, a factor for each of a few rows is quick too, and allows draws of any size.
const MANY_NEIGHBOURS: usize = 100;

/// The most numbers in V, where the solver chooses its size: 1 GiB.
const MOST_LOADINGS: usize = 1 << 27;

/// The most inducing points, and the number of neighbours.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Sizes {
    pub(crate) inducing: usize,
    pub(crate) neighbours: usize,
}

impl Sizes {
    /// Those of `Solver::scalable`. On a map the neighbours do most of the work, and in more columns the inducing points
    /// do. Larger sizes would still move a fit's error by a few per cent, at several times its cost.
    pub(super) fn suiting(rows: usize, columns: usize) -> Self {
        let (loadings, most, neighbours) =
            if columns <= 3 { (MOST_LOADINGS / 32, 128, 20) } else { (MOST_LOADINGS, 192, 23) };
        Self { inducing: (loadings / rows.max(1)).clamp(64, most), neighbours }
    }

    /// Whether one dense factor of the rows takes fewer operations than this solver on their distinct `points`.
    pub(super) fn is_dense(self, rows: usize, points: usize) -> bool {
        let Self { inducing, neighbours } = self;
        let is_cheaper = (rows as f64).powi(3) <= points as f64 * (neighbours.min(points) as f64).powi(3);
        let has_many = neighbours.min(rows.saturating_sub(1)) >= MANY_NEIGHBOURS;
        has_many && (rows <= neighbours + 1 || is_cheaper) || (1..=inducing).contains(&rows)
    }
}

/// What the solver chose for some rows.
#[derive(Clone, Debug)]
pub(crate) struct Layout {
    pub(crate) graph: Arc<Graph>,
    pub(crate) inducing: Option<Arc<Points>>,
    /// Whether predictions may take further steps towards the exact ones.
    pub(crate) refines: bool,
}

impl Layout {
    pub(super) fn new(problem: &Problem, sizes: Sizes, refines: bool) -> Result<Self> {
        let graph = Arc::new(Graph::new(problem, sizes.neighbours)?);
        // With every node for a neighbour, there is nothing to add.
        let is_wanted = sizes.inducing > 0 && (graph.count + 1 < graph.total || problem.ranks.are_linked());
        let inducing = is_wanted.then(|| Inducing::choose(problem, sizes.inducing)).transpose()?;
        Ok(Self { graph, inducing: inducing.map(|inducing| inducing.points), refines: refines && is_wanted })
    }
}

#[derive(Debug)]
struct Hybrid {
    factor: Arc<Factor>,
    targets: Targets,
    /// For each column, the mean μ of z.
    amounts: Arc<Vec<Vec<f64>>>,
    /// For each column, ρ = r − Vᵀμ, where r is the mean target at each node.
    remainders: Arc<Vec<Vec<f64>>>,
    /// For each column, the whitened ρ, the whitened deviations of the repeated rows from their mean, and μ. The squares
    /// add up to rᵀA⁻¹r without the cancellation in Woodbury's formula.
    whitened: Vec<Vec<f64>>,
    gram: Array2<f64>,
}

pub(super) fn solve(problem: Problem, targets: Targets, layout: &Layout) -> Result<Arc<dyn Solution>> {
    Ok(Arc::new(Hybrid::new(Arc::new(Factor::new(problem, layout)?), targets)))
}

impl Hybrid {
    fn new(factor: Arc<Factor>, targets: Targets) -> Self {
        let solve = |column: &Vec<f64>| {
            let (amounts, remainders) = factor.split(factor.pooling.means(column));
            let mut whitened = factor.whiten(&remainders);
            whitened.extend(factor.pooling.whitened_deviations(column));
            whitened.extend(amounts.iter().filter(|_| factor.problem.ranks.is_first()));
            (amounts, remainders, whitened)
        };
        let (amounts, remainders, whitened) = targets.iter().map(solve).collect();
        Self::of(factor, [targets, Arc::new(amounts), Arc::new(remainders)], whitened)
    }

    fn of(factor: Arc<Factor>, [targets, amounts, remainders]: [Targets; 3], whitened: Vec<Vec<f64>>) -> Self {
        let mut gram = columns::gram(&whitened);
        factor.problem.ranks.sum(&mut gram);
        Self { factor, targets, amounts, remainders, whitened, gram }
    }

    /// A⁻¹r, which is R⁻¹ρ.
    fn weights_of_nodes(&self, column: usize) -> Vec<f64> {
        self.factor.unwhiten(&self.whitened[column])
    }
}

impl Factor {
    /// μ and ρ, for the targets r at the nodes.
    fn split(&self, mut r: Vec<f64>) -> (Vec<f64>, Vec<f64>) {
        let Some(low_rank) = &self.low_rank else { return (Vec::new(), r) };
        let amounts = low_rank.mean(&self.unwhiten(&self.whiten(&r)), &self.problem.ranks);
        add_scaled(&mut r, -1.0, &low_rank.values(&amounts));
        (amounts, r)
    }
}

impl Solution for Hybrid {
    fn factorisation(&self) -> Arc<dyn Factorisation> {
        self.factor.clone()
    }

    fn residuals(&self) -> Cow<'_, [f64]> {
        Cow::from(&self.targets[0])
    }

    fn gram(&self) -> Array2<f64> {
        self.gram.clone()
    }

    fn weights(&self, column: usize) -> Cow<'_, [f64]> {
        self.factor.pooling.weights_of_rows(&self.weights_of_nodes(column), &self.targets[column]).into()
    }

    fn combined(&self, mixing: ArrayView2<f64>) -> Arc<dyn Solution> {
        let parts = [&self.targets, &self.amounts, &self.remainders].map(|all| Arc::new(columns::combine(all, mixing)));
        Arc::new(Self::of(self.factor.clone(), parts, columns::combine(&self.whitened, mixing)))
    }

    fn raw_gradient(&self) -> Result<Gradient> {
        graph::ensure_room(self.targets[0].len(), self.factor.graph.count)?;
        let Gradient { kernel, noise } = self.gradient_of_nodes()?;
        let columns = self.targets.iter().enumerate().map(|(column, values)| (self.weights_of_nodes(column), values));
        Ok(Gradient { kernel, noise: self.factor.pooling.noise_gradient_of_rows(&noise, columns) })
    }

    fn predictor(self: Arc<Self>) -> Arc<dyn Predictor> {
        let (factor, neighbours) = (self.factor.clone(), self.factor.graph.usual_query_count());
        if factor.refines {
            return Arc::new(Refined::new(factor, self.targets.clone()));
        }
        Arc::new(Kriging { factor, amounts: self.amounts.clone(), remainders: self.remainders.clone(), neighbours })
    }
}
