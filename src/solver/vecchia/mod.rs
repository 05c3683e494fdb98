//! Vecchia's approximation: in a fixed order, each site is conditioned on its nearest earlier sites and no others. A
//! site is a distinct point, with all its rows pooled. A query is predicted from the sites around it.

mod factor;
mod graph;
mod joint;
mod local;
mod pooling;
mod predict;
mod space;
mod tree;

use std::borrow::Cow;
use std::sync::Arc;

use factor::Factor;
pub(crate) use graph::Graph;
use joint::Errors;
use ndarray::{Array2, ArrayView2, ArrayViewMut2};
use pooling::Repeat;
use rand::Rng;
#[cfg(feature = "serde")]
pub(crate) use space::LARGEST_EXTENT;

use super::{Evidence, Gradient, Plan, Posterior, Predictor, Problem, inner_products, left_out};
use crate::core::vectors::dot;
use crate::error::Result;
use crate::kernel::{Covariance, Pairs};

/// Each site costs the cube of its number of neighbours, and past this a dense factor of all sites is the better buy.
pub(super) const MOST_NEIGHBOURS: usize = 1000;

/// Whether every row is a neighbour of every other, and they are so many that a factor for each would be a waste.
pub(super) fn is_dense(neighbours: usize, rows: usize) -> bool {
    (101..=neighbours + 1).contains(&rows)
}

#[derive(Debug)]
pub(super) struct Vecchia {
    factor: Arc<Factor>,
    /// The mean residual rₛ at each site.
    means: Vec<f64>,
    /// The whitened means, followed by (rᵢ − rₛ)/√νᵢ for each repeated row.
    whitened: Vec<f64>,
}

impl Vecchia {
    pub(super) fn new(problem: Problem, graph: Arc<Graph>, residuals: &[f64]) -> Result<Self> {
        Ok(Self::from_factor(&Arc::new(Factor::new(problem, graph)?), residuals))
    }

    fn from_factor(factor: &Arc<Factor>, residuals: &[f64]) -> Self {
        let means = factor.pooling.means(&factor.graph, residuals);
        let deviation = |repeat: &Repeat| (residuals[repeat.row] - means[repeat.site]) / repeat.noise.sqrt();
        let mut whitened = factor.whiten(&means);
        whitened.extend(factor.pooling.repeats.iter().map(deviation));
        Self { factor: factor.clone(), means, whitened }
    }

    /// The values of the sites, row by row.
    fn by_row(&self, of_sites: &[f64]) -> Vec<f64> {
        self.factor.graph.rows().map(|(_, site)| of_sites[site]).collect()
    }

    /// Each repeated row, with (rᵢ − rₛ)/νᵢ.
    fn deviations(&self) -> impl Iterator<Item = (Repeat, f64)> {
        let repeats = self.factor.pooling.repeats.iter().zip(&self.whitened[self.means.len()..]);
        repeats.map(|(repeat, whitened)| (*repeat, whitened / repeat.noise.sqrt()))
    }
}

impl Posterior for Vecchia {
    fn plan(&self) -> Plan {
        Plan::Vecchia(self.factor.graph.clone())
    }

    fn jitter(&self) -> f64 {
        self.factor.jitter.0
    }

    fn evidence(&self) -> Evidence {
        Evidence { complexity: self.factor.log_determinant, misfit: dot(&self.whitened, &self.whitened) }
    }

    /// αᵢ = wᵢαₛ + (rᵢ − rₛ)/νᵢ
    fn weights(&self) -> Cow<'_, [f64]> {
        let mut alpha = self.by_row(&self.factor.sum_columns(|site, entry| entry * self.whitened[site]));
        self.deviations()
            .for_each(|(Repeat { row, share, .. }, deviation)| alpha[row] = share * alpha[row] + deviation);
        alpha.into()
    }

    /// That of the sites, plus what the noise of each repeated row does to its site's mean and its deviation from it.
    fn gradient(&self) -> Result<Gradient> {
        let Factor { problem: Problem { kernel, x, .. }, graph, jitter, .. } = &*self.factor;
        let mut gradient = self.factor.gradient(&self.means);
        if !graph.repeats.is_empty() {
            let alpha = self.weights();
            let by_noise = self.deviations().map(|(Repeat { row, noise, share, .. }, deviation)| {
                0.5 * (deviation * (2.0 * alpha[row] - deviation) - (1.0 - share) / noise)
            });
            let by_noise: Vec<f64> = by_noise.collect();
            gradient.noise += (1.0 + jitter.0) * by_noise.iter().sum::<f64>();
            let by_prior: Vec<f64> = by_noise.iter().map(|slope| jitter.0 * slope).collect();
            kernel.add_gradient(Pairs::diagonal(x.select(&graph.repeats).all()), &by_prior, &mut gradient.kernel);
        }
        Ok(gradient)
    }

    fn with_residuals(&self, residuals: Vec<f64>) -> Arc<dyn Posterior> {
        Arc::new(Self::from_factor(&self.factor, &residuals))
    }

    fn gram(&self, columns: &[Vec<f64>]) -> Array2<f64> {
        let whitened: Vec<_> = columns.iter().map(|column| Self::from_factor(&self.factor, column).whitened).collect();
        inner_products(&whitened)
    }

    /// From the diagonal of A⁻¹, which for a repeated row is wᵢ² times that of its site, plus (1 − wᵢ)/νᵢ.
    fn leave_one_out(&self) -> (Vec<f64>, Vec<f64>) {
        let mut precisions = self.by_row(&self.factor.sum_columns(|_, entry| entry * entry));
        for &Repeat { row, noise, share, .. } in &self.factor.pooling.repeats {
            precisions[row] = share * share * precisions[row] + (1.0 - share) / noise;
        }
        left_out(&self.weights(), precisions)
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
        mean: &mut [f64],
        variance: Option<&mut [f64]>,
    ) -> Result<()> {
        predict::moments(self, part, queries, mean, variance)
    }

    fn joint(&self, queries: ArrayView2<f64>, mean: &mut [f64]) -> Result<Array2<f64>> {
        joint::covariance(self, queries, mean)
    }

    fn sample(&self, queries: ArrayView2<f64>, mut draws: ArrayViewMut2<f64>, rng: &mut dyn Rng) -> Result<()> {
        let mut mean = vec![0.0; queries.nrows()];
        let errors = Errors::new(self, queries, &mut mean)?;
        draws += &ndarray::aview1(&mean);
        errors.add_draws(draws, rng)
    }

    fn slopes(
        &self,
        queries: ArrayView2<f64>,
        of_mean: ArrayViewMut2<f64>,
        of_variance: ArrayViewMut2<f64>,
    ) -> Result<()> {
        predict::slopes(self, queries, of_mean, of_variance)
    }

    /// Without rows there is nothing to approximate, and a grid can be drawn exactly.
    fn anchor_weights(&self) -> Option<&[f64]> {
        self.means.is_empty().then_some(&[])
    }
}
