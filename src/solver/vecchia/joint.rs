//! Queries together. Each mean is bᵀy for the query's own neighbours, so its error is e = f(query) − bᵀ(f(N) + noise).
//! The joint distribution is that of these errors under the prior, and so agrees with the predictions one by one.

use ndarray::{Array2, ArrayView2};

use super::Vecchia;
use super::factor::Factor;
use super::graph::ensure_room;
use super::predict::{add_means, block_size, in_batches};
use crate::core::{linalg, parallel};
use crate::error::Result;
use crate::input::Points;
use crate::solver::columns::blocks_of;

pub(super) struct Errors<'a> {
    pub(super) factor: &'a Factor,
    /// The distinct points among the queries and their neighbours.
    pub(super) points: Points,
    /// The noise variance at each point, as a neighbour.
    pub(super) noise: Vec<f64>,
    /// The point of each query.
    pub(super) own: Vec<u32>,
    /// For each query, the points that are its neighbours with their weights b, and the variance of its error.
    pub(super) regressions: Vec<(Vec<(u32, f64)>, f64)>,
}

impl<'a> Errors<'a> {
    /// Also adds to the `means`.
    pub(super) fn new(vecchia: &'a Vecchia, queries: ArrayView2<f64>, means: &mut [&mut [f64]]) -> Result<Self> {
        let Factor { problem, graph, pooling, .. } = &*vecchia.factor;
        ensure_room(queries.nrows(), graph.query_counts()[0])?;
        let (mut regressions, size) = (vec![(Vec::new(), 0.0); queries.nrows()], block_size(queries));
        let outputs = blocks_of(means, size).zip(regressions.chunks_mut(size));
        in_batches(vecchia, &problem.kernel, queries, outputs, |local, batch, (means, regressions)| {
            let contrast = add_means(vecchia, local, batch, means);
            for (lane, (query, neighbours)) in batch.iter().enumerate() {
                let terms = neighbours.iter().zip(&contrast).map(|(node, u)| (*node, -u[lane]));
                regressions[*query] = (terms.collect(), local.variances()[lane]);
            }
            Ok(())
        })?;
        let nodes = graph.nodes.len().min(queries.nrows().saturating_mul(graph.query_counts()[1]));
        ensure_room(queries.nrows() + nodes + graph.nodes.len() / 32, problem.x.width())?;
        let mut point_of_node = vec![None; graph.nodes.len()];
        regressions.iter().flat_map(|(terms, _)| terms).for_each(|&(node, _)| point_of_node[node as usize] = Some(0));
        let used: Vec<usize> = (0..graph.nodes.len()).filter(|&node| point_of_node[node].is_some()).collect();
        let (points, mut own) = Points::new(queries).join(&graph.nodes.select(&used)).distinct();
        let mut noise = vec![0.0; points.len()];
        for (node, point) in used.into_iter().zip(own.split_off(queries.nrows())) {
            (point_of_node[node], noise[point as usize]) = (Some(point), pooling.noise[node]);
        }
        let terms = regressions.iter_mut().flat_map(|(terms, _)| terms);
        terms.for_each(|(node, _)| *node = point_of_node[*node as usize].unwrap_or_default());
        Ok(Self { factor: &vecchia.factor, points, noise, own, regressions })
    }

    /// The neighbours of a query, with their weights.
    pub(super) fn terms(&self, query: usize) -> impl Iterator<Item = (usize, f64)> + Clone {
        self.regressions[query].0.iter().map(|&(point, weight)| (point as usize, weight))
    }

    /// The weights u that make the error uᵀf, but for the noise.
    pub(super) fn contrast(&self, query: usize) -> impl Iterator<Item = (usize, f64)> {
        self.terms(query).map(|(point, b)| (point, -b)).chain([(self.own[query] as usize, 1.0)])
    }

    pub(super) fn term_count(&self) -> usize {
        self.regressions.iter().map(|(terms, _)| terms.len() + 1).sum()
    }

    /// Writes the covariance of the errors.
    pub(super) fn fill(&self, mut covariance: Array2<f64>) -> Result<Array2<f64>> {
        let (kernel, Self { points, own, .. }) = (&self.factor.problem.kernel, self);
        let priors = kernel.variances(points.all())?;
        let flops = parallel::flops([self.term_count(), points.len(), kernel.flops_per_entry]);
        let rows = covariance.as_slice_mut().expect("the layout is standard").chunks_mut(own.len()).enumerate();
        parallel::map(flops, rows, |(query, row)| {
            let (centres, u): (Vec<_>, Vec<_>) = self.contrast(query).unzip();
            let mut with_function = vec![0.0; points.len()];
            kernel.add_weighted(points.select(&centres).all(), &[u], points.all(), &mut [&mut with_function]);
            let mut with_observed = with_function.clone();
            self.terms(query).for_each(|(point, weight)| with_observed[point] -= weight * self.noise[point]);
            for (other, entry) in row[..=query].iter_mut().enumerate() {
                let explained: f64 = self.terms(other).map(|(point, weight)| weight * with_observed[point]).sum();
                *entry = with_function[own[other] as usize] - explained;
            }
            // Large weights magnify rounding, which must not make the matrix indefinite.
            let magnitude: f64 = self.terms(query).map(|(point, weight)| weight * weight * priors[point]).sum();
            let variance = (row[query] + 4.0 * f64::EPSILON * (own.len() as f64).sqrt() * magnitude).max(0.0);
            (0..=query).filter(|&other| own[other] == own[query]).for_each(|same| row[same] = variance);
        });
        linalg::mirror_lower(covariance.view_mut());
        Ok(covariance)
    }
}
