//! Queries together. The error of a query's mean is e = f(query) − bᵀ(f(N) + noise), where f is the prior's remainder
//! plus Vᵀ(z − μ). So f has the covariance K − VᵀV + Vᵀ(MMᵀ)⁻¹V, or just K without inducing points. The joint
//! distribution is that of these errors, and so agrees with the predictions one by one.

use ndarray::{Array2, ArrayView2};

use super::factor::Factor;
use super::graph::ensure_room;
use super::low_rank::{LowRank, transposed};
use super::predict::{Kriging, block_size};
use crate::core::vectors::{dot, products, rows_of_mut};
use crate::core::{linalg, parallel};
use crate::error::{Error, Result};
use crate::input::Points;
use crate::solver::columns::blocks_of;
use crate::solver::sums::weighted_sums;

/// The error of one query.
#[derive(Clone, Default)]
pub(super) struct Residual {
    /// The points that are its neighbours.
    neighbours: Vec<u32>,
    /// b
    weights: Vec<f64>,
    pub(super) variance: f64,
    /// The part of that which comes from z.
    pub(super) low_rank_variance: f64,
}

pub(super) struct Errors<'a> {
    pub(super) factor: &'a Factor,
    /// The distinct points among the queries and their neighbours.
    pub(super) points: Points,
    /// The noise variance at each point, as a neighbour.
    pub(super) noise: Vec<f64>,
    /// The point of each query.
    pub(super) own: Vec<u32>,
    pub(super) residuals: Vec<Residual>,
}

impl<'a> Errors<'a> {
    /// Also adds to the `means`.
    pub(super) fn new(kriging: &'a Kriging, queries: ArrayView2<f64>, means: &mut [&mut [f64]]) -> Result<Self> {
        let factor @ Factor { problem, graph, pooling, .. } = &*kriging.factor;
        let [usual, wide] = graph.query_counts(kriging.neighbours);
        ensure_room(queries.nrows(), usual)?;
        let (mut residuals, size) = (vec![Residual::default(); queries.nrows()], block_size(queries));
        let outputs = blocks_of(means, size).zip(residuals.chunks_mut(size));
        kriging.regress(&problem.kernel, queries, outputs, |regression, query, prior, (means, residuals)| {
            kriging.add_means(regression, query, means);
            let (neighbours, weights) = (regression.neighbours.clone(), regression.weights.clone());
            let low_rank_variance = regression.low_rank_variance();
            let variance = prior - regression.explained + low_rank_variance;
            residuals[query] = Residual { neighbours, weights, variance, low_rank_variance };
            Ok(())
        })?;
        let nodes = graph.nodes.len().min(queries.nrows().saturating_mul(wide));
        ensure_room(queries.nrows() + nodes + graph.nodes.len() / 32, problem.x.width())?;
        let mut point_of_node = vec![None; graph.nodes.len()];
        residuals.iter().flat_map(|of| &of.neighbours).for_each(|&node| point_of_node[node as usize] = Some(0));
        let used: Vec<usize> = (0..graph.nodes.len()).filter(|&node| point_of_node[node].is_some()).collect();
        let (points, mut own) = Points::new(queries).join(&graph.nodes.select(&used)).distinct();
        let mut noise = vec![0.0; points.len()];
        for (node, point) in used.into_iter().zip(own.split_off(queries.nrows())) {
            (point_of_node[node], noise[point as usize]) = (Some(point), pooling.noise[node]);
        }
        let terms = residuals.iter_mut().flat_map(|of| &mut of.neighbours);
        terms.for_each(|node| *node = point_of_node[*node as usize].unwrap_or_default());
        Ok(Self { factor, points, noise, own, residuals })
    }

    /// The neighbours of a query, with their weights.
    pub(super) fn terms(&self, query: usize) -> impl Iterator<Item = (usize, f64)> + Clone {
        let Residual { neighbours, weights, .. } = &self.residuals[query];
        neighbours.iter().zip(weights).map(|(&point, &weight)| (point as usize, weight))
    }

    /// The weights u that make the error uᵀf, but for the noise.
    pub(super) fn contrast(&self, query: usize) -> impl Iterator<Item = (usize, f64)> {
        self.terms(query).map(|(point, b)| (point, -b)).chain([(self.own[query] as usize, 1.0)])
    }

    pub(super) fn term_count(&self) -> usize {
        self.residuals.iter().map(|of| of.neighbours.len() + 1).sum()
    }

    /// That of the weighted sum of the errors, which is one contrast of the points.
    pub(super) fn variance_of_sum(&self, weights: &[f64]) -> f64 {
        let (mut contrast, mut of_noise) = (vec![0.0; self.points.len()], vec![0.0; self.points.len()]);
        for (query, weight) in weights.iter().enumerate() {
            self.contrast(query).for_each(|(point, u)| contrast[point] += weight * u);
            self.terms(query).for_each(|(point, b)| of_noise[point] += weight * b);
        }
        let (kernel, points) = (&self.factor.problem.kernel, &self.points);
        let mut variance = dot(&contrast, &weighted_sums(kernel, points, &contrast, points));
        variance += dot(&products(&of_noise, &self.noise), &of_noise);
        if let Some(LowRank { basis, precision, .. }) = &self.factor.low_rank {
            let mut h = weighted_sums(kernel, points, &contrast, &basis.problem.x);
            basis.factor.forward(&mut h);
            variance -= dot(&h, &h);
            precision.forward(&mut h);
            variance += dot(&h, &h);
        }
        variance
    }

    /// Writes hᵀ(MMᵀ)⁻¹h′ − hᵀh′ for each two queries, where h = Vu.
    fn fill_low_rank(&self, low_rank: &LowRank, covariance: &mut Array2<f64>) -> Result<()> {
        let loadings = LowRank::new(low_rank.basis.clone(), &self.points)?.loadings;
        let mut contrasts = linalg::zeros(self.own.len(), low_rank.len()).map_err(Error::joint_too_large)?;
        for ((h, own), of) in rows_of_mut(contrasts.view_mut()).zip(&self.own).zip(&self.residuals) {
            loadings.add_rows(h, 1.0, &[*own], &[1.0]);
            loadings.add_rows(h, -1.0, &of.neighbours, &of.weights);
        }
        let mut contrasts = transposed(contrasts.view());
        linalg::add_lower_gram(covariance.view_mut(), -1.0, contrasts.view());
        low_rank.precision.forward_many(contrasts.view_mut());
        linalg::add_lower_gram(covariance.view_mut(), 1.0, contrasts.view());
        Ok(())
    }

    /// Writes the covariance of the errors over zeros.
    pub(super) fn fill(&self, mut covariance: Array2<f64>) -> Result<Array2<f64>> {
        let (kernel, Self { points, own, .. }) = (&self.factor.problem.kernel, self);
        let priors = kernel.variances(points.all())?;
        self.factor.low_rank.iter().try_for_each(|low_rank| self.fill_low_rank(low_rank, &mut covariance))?;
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
                *entry += with_function[own[other] as usize] - explained;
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
