//! Each query on its own: the exact posterior given the sites around it.

use ndarray::{ArrayView2, ArrayViewMut2, Axis};

use super::super::expansion::settle_variances;
use super::super::jitter::Jitter;
use super::Vecchia;
use super::graph::SEARCH_FLOPS;
use super::local::{BLOCK, Local, dots, first_failure};
use crate::core::linalg::LANES;
use crate::core::parallel::{self, blocks};
use crate::error::{Error, Result};
use crate::input::Points;
use crate::kernel::Covariance;

pub(super) fn moments(
    vecchia: &Vecchia,
    part: &Covariance,
    queries: ArrayView2<f64>,
    mean: &mut [f64],
    variance: Option<&mut [f64]>,
) -> Result<()> {
    let mut variances = variance.into_iter().flat_map(|variance| variance.chunks_mut(LANES));
    let outputs = mean.chunks_mut(LANES).map(|mean| (mean, variances.next()));
    in_batches(vecchia, part, queries, outputs, |local, _, (mean, variance)| {
        add_means(vecchia, local, mean);
        let Some(variance) = variance else { return Ok(()) };
        let priors = &local.priors[local.priors.len() - 1];
        (0..variance.len()).for_each(|lane| variance[lane] = priors[lane] - local.variances()[lane]);
        settle_variances(part, priors, variance)
    })
}

pub(super) fn add_means(vecchia: &Vecchia, local: &Local, means: &mut [f64]) {
    let negated = dots(&local.contrast(), &local.gather(&vecchia.means, &[0.0]));
    means.iter_mut().zip(negated).for_each(|(mean, negated)| *mean -= negated);
}

/// ∂mean = Σ zⱼ ∂kⱼ and ∂variance = 2 Σ uⱼ ∂kⱼ, with the neighbours held still.
pub(super) fn slopes(
    vecchia: &Vecchia,
    queries: ArrayView2<f64>,
    mut of_mean: ArrayViewMut2<f64>,
    mut of_variance: ArrayViewMut2<f64>,
) -> Result<()> {
    let outputs = of_mean.axis_chunks_iter_mut(Axis(0), LANES).zip(of_variance.axis_chunks_iter_mut(Axis(0), LANES));
    in_batches(vecchia, &vecchia.factor.problem.kernel, queries, outputs, |local, _, (mut of_mean, mut of_variance)| {
        let [mean, variance] = local.slopes([&local.solve(&vecchia.means), &local.contrast()]);
        of_mean.indexed_iter_mut().for_each(|((lane, column), slope)| *slope += mean[column][lane]);
        of_variance.indexed_iter_mut().for_each(|((lane, column), slope)| *slope += 2.0 * variance[column][lane]);
        Ok(())
    })
}

/// Regresses each batch of queries on its neighbours, and hands that to `finish` with the neighbours and one of the
/// `outputs`.
pub(super) fn in_batches<T: Send>(
    vecchia: &Vecchia,
    part: &Covariance,
    queries: ArrayView2<f64>,
    mut outputs: impl Iterator<Item = T>,
    finish: impl Fn(&Local, &[u32], T) -> Result<()> + Sync,
) -> Result<()> {
    let (kernel, graph) = (&vecchia.factor.problem.kernel, &vecchia.factor.graph);
    let (count, size) = (graph.query_count(), (queries.nrows() / 8).clamp(1, BLOCK).next_multiple_of(LANES));
    let flops = queries.nrows() * (Local::flops(kernel, count) + count * SEARCH_FLOPS);
    let with_outputs = |block| (block, outputs.by_ref().take(size / LANES).collect::<Vec<T>>());
    let results =
        parallel::map(flops, queries.axis_chunks_iter(Axis(0), size).map(with_outputs), |(block, outputs)| {
            let (block, mut local, mut neighbours) =
                (Points::new(block), Local::new(kernel, &graph.sites, count), vec![]);
            part.variances(block.all())?;
            blocks(0..block.len(), LANES).zip(outputs).try_for_each(|(batch, output)| {
                neighbours.clear();
                batch.clone().for_each(|query| neighbours.extend(graph.around(block.view().row(query))));
                local.place(block.span(batch), &neighbours);
                factor_steadily(vecchia, part, &mut local)?;
                finish(&local, &neighbours, output)
            })
        });
    results.into_iter().collect()
}

/// A query has more neighbours than a site, so its lane alone may need more jitter than the evidence did.
fn factor_steadily(vecchia: &Vecchia, part: &Covariance, local: &mut Local) -> Result<()> {
    let mut noise = local.gather(&vecchia.factor.pooling.noise, &[0.0]);
    let (count, mut ladder) = (noise.len() - 1, Jitter::LADDER[1..].iter());
    loop {
        local.factor(part, &noise);
        let failures = local.failures(&noise, count);
        let Err(failure) = first_failure(failures) else { return Ok(()) };
        let jitter = ladder.next().ok_or_else(|| Error::from_kernel_matrix(failure))?;
        for lane in (0..LANES).filter(|&lane| failures[lane].is_some()) {
            (0..count).for_each(|slot| noise[slot][lane] += jitter.added(local.priors[slot][lane], 0.0));
        }
    }
}
