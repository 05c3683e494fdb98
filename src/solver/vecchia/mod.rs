//! Vecchia's approximation ("Estimation and model identification for continuous spatial processes", 1988). In a fixed
//! order, each target is conditioned on a set N(i) of its nearest predecessors, and no others:
//!
//! ```text
//! p(r) ≈ Π p(rᵢ | r_N(i))
//! ```
//!
//! The rows at one point are pooled into one node of the graph. A query is predicted from the nodes around it.

mod draws;
mod factor;
mod graph;
mod joint;
mod local;
mod predict;
mod space;
mod tree;

use std::borrow::Cow;
use std::sync::Arc;

use factor::Factor;
pub(crate) use graph::Graph;
#[cfg(feature = "serde")]
pub(super) use local::Local;
use ndarray::{Array2, ArrayView2};
#[cfg(feature = "serde")]
pub(crate) use space::LARGEST_EXTENT;

use super::columns::{self, Targets};
use super::{Factorisation, Gradient, Predictor, Problem, Solution};
use crate::error::Result;

/// Each node costs the cube of its number of neighbours, and past this a dense factor of all nodes is the better buy.
pub(super) const MOST_NEIGHBOURS: usize = 1000;
/// With fewer neighbours than this, a factor for each of a few rows is quick too, and allows draws of any size.
const MANY_NEIGHBOURS: usize = 100;

/// Whether one dense factor of the rows takes fewer operations than a factor for each of their distinct `points`.
pub(super) fn is_dense(neighbours: usize, rows: usize, points: usize) -> bool {
    let is_cheaper = (rows as f64).powi(3) <= points as f64 * (neighbours.min(points) as f64).powi(3);
    neighbours.min(rows.saturating_sub(1)) >= MANY_NEIGHBOURS && (rows <= neighbours + 1 || is_cheaper)
}

#[derive(Debug)]
struct Vecchia {
    factor: Arc<Factor>,
    targets: Targets,
    /// For each column, the mean target at each node.
    means: Vec<Vec<f64>>,
    /// For each column, the whitened means, followed by the whitened deviations of the repeated rows from them.
    whitened: Vec<Vec<f64>>,
}

pub(super) fn solve(problem: Problem, targets: Targets, graph: &Arc<Graph>) -> Result<Arc<dyn Solution>> {
    Ok(Arc::new(Vecchia::new(Arc::new(Factor::new(problem, graph.clone())?), targets)))
}

impl Vecchia {
    fn new(factor: Arc<Factor>, targets: Targets) -> Self {
        let solve = |column: &Vec<f64>| {
            let means = factor.pooling.means(column);
            let mut whitened = factor.whiten(&means);
            whitened.extend(factor.pooling.whitened_deviations(column));
            (means, whitened)
        };
        let (means, whitened) = targets.iter().map(solve).unzip();
        Self { factor, targets, means, whitened }
    }

    fn weights_of_nodes(&self, column: usize) -> Vec<f64> {
        self.factor.sum_columns(|node, entry| entry * self.whitened[column][node])
    }
}

impl Solution for Vecchia {
    fn factorisation(&self) -> Arc<dyn Factorisation> {
        self.factor.clone()
    }

    fn residuals(&self) -> Cow<'_, [f64]> {
        Cow::from(&self.targets[0])
    }

    fn gram(&self) -> Array2<f64> {
        columns::gram(&self.whitened)
    }

    fn weights(&self, column: usize) -> Cow<'_, [f64]> {
        self.factor.pooling.weights_of_rows(&self.weights_of_nodes(column), &self.targets[column]).into()
    }

    fn combined(&self, mixing: ArrayView2<f64>) -> Arc<dyn Solution> {
        let [targets, means, whitened] =
            [&self.targets, &self.means, &self.whitened].map(|all| columns::combine(all, mixing));
        Arc::new(Self { factor: self.factor.clone(), targets: targets.into(), means, whitened })
    }

    fn raw_gradient(&self) -> Result<Gradient> {
        graph::ensure_room(self.targets[0].len(), self.factor.graph.count)?;
        let Gradient { kernel, noise } = self.factor.gradient(&self.means);
        let columns = self.targets.iter().enumerate().map(|(column, values)| (self.weights_of_nodes(column), values));
        Ok(Gradient { kernel, noise: self.factor.pooling.noise_gradient_of_rows(&noise, columns) })
    }

    fn predictor(self: Arc<Self>) -> Arc<dyn Predictor> {
        self
    }
}
