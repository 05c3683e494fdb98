//! Each query on its own: the exact posterior given the nodes around it.

use std::array::from_fn;

use ndarray::{Array2, ArrayView2, ArrayViewMut2, Axis, aview1};
use rand::Rng;

use super::Vecchia;
use super::graph::SEARCH_FLOPS;
use super::joint::Errors;
use super::local::{BLOCK, Local, first_failure};
use crate::core::linalg::{self, Across, LANES, dots};
use crate::core::parallel;
use crate::error::{Error, Result};
use crate::input::Points;
use crate::kernel::Covariance;
use crate::solver::Predictor;
use crate::solver::columns::{blocks_of, row_blocks_of};
use crate::solver::expansion::settle_variances;
use crate::solver::jitter::Jitter;

impl Predictor for Vecchia {
    fn predict(
        &self,
        part: &Covariance,
        queries: ArrayView2<f64>,
        means: &mut [&mut [f64]],
        variance: Option<&mut [f64]>,
    ) -> Result<()> {
        let size = block_size(queries);
        let mut variances = variance.into_iter().flat_map(|variance| variance.chunks_mut(size));
        let outputs = blocks_of(means, size).map(|means| (means, variances.next()));
        in_batches(self, part, queries, outputs, |local, batch, (means, variance)| {
            add_means(self, local, batch, means);
            let Some(variance) = variance else { return Ok(()) };
            let priors = &local.priors[local.priors.len() - 1];
            let mut settled: Across = from_fn(|lane| priors[lane] - local.variances()[lane]);
            settle_variances(part, priors, &mut settled)?;
            batch.iter().zip(settled).for_each(|((query, _), settled)| variance[*query] = settled);
            Ok(())
        })
    }

    fn joint(&self, queries: ArrayView2<f64>, means: &mut [&mut [f64]]) -> Result<Array2<f64>> {
        let covariance = linalg::zeros(queries.nrows(), queries.nrows()).map_err(Error::joint_too_large)?;
        Errors::new(self, queries, means)?.fill(covariance)
    }

    fn sample(&self, queries: ArrayView2<f64>, mut draws: ArrayViewMut2<f64>, rng: &mut dyn Rng) -> Result<()> {
        let mut mean = vec![0.0; queries.nrows()];
        let errors = Errors::new(self, queries, &mut [&mut mean])?;
        draws += &aview1(&mean);
        errors.add_draws(draws, rng)
    }

    /// ∂mean = Σ zⱼ ∂kⱼ and ∂variance = 2 Σ uⱼ ∂kⱼ, with the neighbours held still.
    fn slopes(
        &self,
        queries: ArrayView2<f64>,
        of_means: &mut [ArrayViewMut2<f64>],
        mut of_variance: ArrayViewMut2<f64>,
    ) -> Result<()> {
        let size = block_size(queries);
        let outputs = row_blocks_of(of_means, size).zip(of_variance.axis_chunks_iter_mut(Axis(0), size));
        in_batches(self, &self.factor.problem.kernel, queries, outputs, |local, batch, (of_means, of_variance)| {
            let solved = self.means[..of_means.len()].iter().map(|r| local.solve(local.gather(r, &[0.0])));
            let slopes = local.slopes(&solved.chain([local.contrast()]).collect::<Vec<_>>());
            let outputs = of_means.iter_mut().map(|out| (out.view_mut(), 1.0)).chain([(of_variance.view_mut(), 2.0)]);
            for ((mut out, factor), slopes) in outputs.zip(slopes) {
                for (lane, (query, _)) in batch.iter().enumerate() {
                    out.row_mut(*query).iter_mut().zip(&slopes).for_each(|(out, slope)| *out += factor * slope[lane]);
                }
            }
            Ok(())
        })
    }

    /// Without rows there is nothing to approximate, and a grid can be drawn exactly.
    fn anchor_weights(&self) -> Option<&[f64]> {
        self.means[0].is_empty().then_some(&[])
    }
}

/// Adds bᵀr to each mean, and returns the contrast (−b, 1).
pub(super) fn add_means(vecchia: &Vecchia, local: &Local, batch: &[Query], means: &mut [&mut [f64]]) -> Vec<Across> {
    let contrast = local.contrast();
    for (means, of_nodes) in means.iter_mut().zip(&vecchia.means) {
        let negated = dots(&contrast, &local.gather(of_nodes, &[0.0]));
        batch.iter().zip(negated).for_each(|((query, _), negated)| means[*query] -= negated);
    }
    contrast
}

/// A query's index in its block, and its neighbours.
pub(super) type Query = (usize, Vec<u32>);

/// How many queries one task takes.
pub(super) fn block_size(queries: ArrayView2<f64>) -> usize {
    (queries.nrows() / 8).clamp(1, BLOCK).next_multiple_of(LANES)
}

/// Regresses batches of queries on their neighbours, and hands each to `finish` with the output of its block.
pub(super) fn in_batches<T: Send>(
    vecchia: &Vecchia,
    part: &Covariance,
    queries: ArrayView2<f64>,
    outputs: impl Iterator<Item = T>,
    finish: impl Fn(&Local, &[Query], &mut T) -> Result<()> + Sync,
) -> Result<()> {
    let (kernel, graph) = (&vecchia.factor.problem.kernel, &vecchia.factor.graph);
    let [usual, _] = graph.query_counts();
    let flops = queries.nrows().saturating_mul(Local::flops(kernel, usual) + usual * SEARCH_FLOPS);
    Local::ensure_room(usual, flops)?;
    let tasks = queries.axis_chunks_iter(Axis(0), block_size(queries)).zip(outputs);
    let results = parallel::map(flops, tasks, |(block, mut output)| {
        let block = Points::new(block);
        part.variances(block.all())?;
        let mut found: Vec<Query> = block.view().outer_iter().map(|query| graph.around(query)).enumerate().collect();
        found.sort_by_key(|(_, neighbours)| neighbours.len());
        for alike in found.chunk_by(|a, b| a.1.len() == b.1.len()) {
            let mut local = Local::new(kernel, &graph.nodes, alike[0].1.len());
            for batch in alike.chunks(LANES) {
                let (queries, neighbours): (Vec<_>, Vec<_>) = batch.iter().map(|(query, of)| (*query, &of[..])).unzip();
                local.place(block.select(&queries).all(), &neighbours.concat());
                factor_with_jitter(vecchia, part, &mut local)?;
                finish(&local, batch, &mut output)?;
            }
        }
        Ok(())
    });
    results.into_iter().collect()
}

/// A query has more neighbours than a node, so its lane alone may need more jitter than the evidence did.
fn factor_with_jitter(vecchia: &Vecchia, part: &Covariance, local: &mut Local) -> Result<()> {
    let mut noise = local.gather(&vecchia.factor.pooling.noise, &[0.0]);
    let (count, mut ladder) = (noise.len() - 1, Jitter::LADDER[1..].iter());
    loop {
        local.factor(part, &noise);
        let failures = local.failures(&noise, count);
        let Err(failure) = first_failure(failures) else { return Ok(()) };
        let jitter = ladder.next().ok_or(failure)?;
        for lane in (0..LANES).filter(|&lane| failures[lane].is_some()) {
            (0..count).for_each(|slot| noise[slot][lane] += jitter.added(local.priors[slot][lane], 0.0));
        }
    }
}
