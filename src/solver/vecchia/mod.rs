//! Vecchia's approximation: in a fixed order, each site is conditioned on its nearest earlier sites and no others. A
//! site is a distinct point, with all its rows pooled. A query is predicted from the sites around it.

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
use joint::Errors;
use ndarray::{Array2, ArrayView2, ArrayViewMut2};
use rand::Rng;
#[cfg(feature = "serde")]
pub(crate) use space::LARGEST_EXTENT;

use super::columns::{self, Targets};
use super::{Factorisation, Gradient, Jitter, Predictor, Problem, Solution};
use crate::error::Result;
use crate::kernel::Covariance;

/// Each site costs the cube of its number of neighbours, and past this a dense factor of all sites is the better buy.
pub(super) const MOST_NEIGHBOURS: usize = 1000;

/// Whether every row is a neighbour of every other, and they are so many that a factor for each would be a waste.
pub(super) fn is_dense(neighbours: usize, rows: usize) -> bool {
    (101..=neighbours + 1).contains(&rows)
}

#[derive(Debug)]
struct Vecchia {
    factor: Arc<Factor>,
    targets: Targets,
    /// For each column, the mean target at each site.
    means: Vec<Vec<f64>>,
    /// For each column, the whitened means, followed by the whitened deviations of the repeated rows from them.
    whitened: Vec<Vec<f64>>,
}

pub(super) fn solve(
    problem: Problem,
    jitter: Jitter,
    targets: Targets,
    graph: &Arc<Graph>,
) -> Result<Arc<dyn Solution>> {
    Ok(Arc::new(Vecchia::new(Arc::new(Factor::new(problem, jitter, graph.clone())?), targets)))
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

    fn weights_of_sites(&self, column: usize) -> Vec<f64> {
        self.factor.sum_columns(|site, entry| entry * self.whitened[column][site])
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
        self.factor.pooling.weights_of_rows(&self.weights_of_sites(column), &self.targets[column]).into()
    }

    fn combined(&self, mixing: ArrayView2<f64>) -> Arc<dyn Solution> {
        let [targets, means, whitened] =
            [&self.targets, &self.means, &self.whitened].map(|all| columns::combine(all, mixing));
        Arc::new(Self { factor: self.factor.clone(), targets: targets.into(), means, whitened })
    }

    fn raw_gradient(&self) -> Result<Gradient> {
        let Gradient { kernel, noise } = self.factor.gradient(&self.means);
        let columns = self.targets.iter().enumerate().map(|(column, values)| (self.weights_of_sites(column), values));
        Ok(Gradient { kernel, noise: self.factor.pooling.noise_gradient_of_rows(&noise, columns) })
    }

    fn predictor(self: Arc<Self>) -> Arc<dyn Predictor> {
        self
    }
}

impl Predictor for Vecchia {
    fn predict(
        &self,
        part: &Covariance,
        queries: ArrayView2<f64>,
        means: &mut [&mut [f64]],
        variance: Option<&mut [f64]>,
    ) -> Result<()> {
        predict::moments(self, part, queries, means, variance)
    }

    fn joint(&self, queries: ArrayView2<f64>, means: &mut [&mut [f64]]) -> Result<Array2<f64>> {
        joint::covariance(self, queries, means)
    }

    fn sample(&self, queries: ArrayView2<f64>, mut draws: ArrayViewMut2<f64>, rng: &mut dyn Rng) -> Result<()> {
        let mut mean = vec![0.0; queries.nrows()];
        let errors = Errors::new(self, queries, &mut [&mut mean])?;
        draws += &ndarray::aview1(&mean);
        errors.add_draws(draws, rng)
    }

    fn slopes(
        &self,
        queries: ArrayView2<f64>,
        of_means: &mut [ArrayViewMut2<f64>],
        of_variance: ArrayViewMut2<f64>,
    ) -> Result<()> {
        predict::slopes(self, queries, of_means, of_variance)
    }

    /// Without rows there is nothing to approximate, and a grid can be drawn exactly.
    fn anchor_weights(&self) -> Option<&[f64]> {
        self.means[0].is_empty().then_some(&[])
    }
}
