//! Predictions, each query from the low-rank part and the nodes around it.

use std::sync::Arc;

use ndarray::{Array2, ArrayView2, ArrayViewMut2, Axis, aview1};
use rand::Rng;

use super::factor::Factor;
use super::graph::{SEARCH_FLOPS, too_large};
use super::joint::Errors;
use super::query::Regression;
use crate::core::{linalg, parallel};
use crate::error::{Error, Result};
use crate::input::Points;
use crate::kernel::Covariance;
use crate::solver::Predictor;
use crate::solver::columns::{blocks_of, row_blocks_of};
use crate::solver::expansion::settle_variances;

#[derive(Debug)]
pub(super) struct Kriging {
    pub(super) factor: Arc<Factor>,
    /// μ and ρ, for each column of the targets.
    pub(super) amounts: Arc<Vec<Vec<f64>>>,
    pub(super) remainders: Arc<Vec<Vec<f64>>>,
    /// How many nodes a query is conditioned on, except in a gap.
    pub(super) neighbours: usize,
}

impl Predictor for Kriging {
    fn predict(
        &self,
        part: &Covariance,
        queries: ArrayView2<f64>,
        means: &mut [&mut [f64]],
        variance: Option<&mut [f64]>,
    ) -> Result<()> {
        if self.factor.problem.ranks.are_linked() {
            return self.predict_across_regions(part, queries, means, variance);
        }
        let size = block_size(queries);
        let mut variances = variance.into_iter().flat_map(|variance| variance.chunks_mut(size));
        let outputs = blocks_of(means, size).map(|means| (means, variances.next()));
        self.regress(part, queries, outputs, |regression, query, prior, (means, variance)| {
            self.add_means(regression, query, means);
            let Some(variance) = variance else { return Ok(()) };
            variance[query] = regression.explained - regression.low_rank_variance();
            settle_variances(part, &[prior], &mut variance[query..=query])
        })
    }

    fn joint(&self, queries: ArrayView2<f64>, means: &mut [&mut [f64]]) -> Result<Array2<f64>> {
        let covariance = linalg::zeros(queries.nrows(), queries.nrows()).map_err(Error::joint_too_large)?;
        Errors::new(self, queries, means)?.fill(covariance)
    }

    fn variance_of_sum(&self, queries: ArrayView2<f64>, weights: &[f64]) -> Result<Option<f64>> {
        Ok(Some(Errors::new(self, queries, &mut [&mut vec![0.0; weights.len()]])?.variance_of_sum(weights)))
    }

    fn sample(&self, queries: ArrayView2<f64>, mut draws: ArrayViewMut2<f64>, rng: &mut dyn Rng) -> Result<()> {
        let mut mean = vec![0.0; queries.nrows()];
        let errors = Errors::new(self, queries, &mut [&mut mean])?;
        draws += &aview1(&mean);
        errors.add_draws(draws, rng)
    }

    fn slopes(
        &self,
        queries: ArrayView2<f64>,
        of_means: &mut [ArrayViewMut2<f64>],
        mut of_variance: ArrayViewMut2<f64>,
    ) -> Result<()> {
        let (Self { factor, remainders, amounts, .. }, size) = (self, block_size(queries));
        let outputs = row_blocks_of(of_means, size).zip(of_variance.axis_chunks_iter_mut(Axis(0), size));
        self.regress(&factor.problem.kernel, queries, outputs, |regression, query, _, (of_means, of_variance)| {
            for (out, (remainders, amounts)) in of_means.iter_mut().zip(remainders.iter().zip(&**amounts)) {
                out.row_mut(query).assign(&aview1(&regression.mean_slopes(remainders, amounts)));
            }
            of_variance.row_mut(query).assign(&aview1(&regression.variance_slopes()));
            Ok(())
        })
    }

    /// Without rows there is nothing to approximate, and a grid can be drawn exactly.
    fn anchor_weights(&self) -> Option<&[f64]> {
        self.remainders[0].is_empty().then_some(&[])
    }
}

/// How many queries one task takes.
pub(super) fn block_size(queries: ArrayView2<f64>) -> usize {
    (queries.nrows() / 64).clamp(1, 512)
}

impl Kriging {
    pub(super) fn add_means(&self, regression: &Regression, query: usize, means: &mut [&mut [f64]]) {
        let columns = self.remainders.iter().zip(&*self.amounts);
        means.iter_mut().zip(columns).for_each(|(means, (rho, mu))| means[query] += regression.mean(rho, mu));
    }

    /// Hands `finish` the regression of each query, its index in its block, its prior variance and the block's output.
    pub(super) fn regress<T: Send>(
        &self,
        part: &Covariance,
        queries: ArrayView2<f64>,
        outputs: impl Iterator<Item = T>,
        finish: impl Fn(&Regression, usize, f64, &mut T) -> Result<()> + Sync,
    ) -> Result<()> {
        let factor = &*self.factor;
        let [usual, wide] = factor.graph.query_counts(self.neighbours);
        let flops = queries.nrows().saturating_mul(factor.flops_of_regression(usual) + usual * SEARCH_FLOPS);
        linalg::ensure_available(parallel::threads(flops), wide * wide).map_err(too_large)?;
        let tasks = queries.axis_chunks_iter(Axis(0), block_size(queries)).zip(outputs);
        let results = parallel::map(flops, tasks, |(block, mut output)| {
            let points = Points::new(block);
            part.variances(points.all())?.into_iter().enumerate().try_for_each(|(query, prior)| {
                let neighbours = factor.graph.around(block.row(query), self.neighbours);
                let regression =
                    Regression::new(factor, factor.nodes(), part, points.span(query..query + 1), neighbours)?;
                finish(&regression, query, prior, &mut output)
            })
        });
        results.into_iter().collect()
    }
}
