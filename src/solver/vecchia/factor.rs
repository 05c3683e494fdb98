//! The sparse factor A⁻¹ = (I − B)ᵀD⁻¹(I − B) of the sites. A row of B has a site's weights on its neighbours, and D
//! has its variance given them.

use std::ops::Range;
use std::sync::Arc;

use super::graph::{Graph, SEARCH_FLOPS};
use super::local::{BLOCK, Local, dots, first_failure, write_weights};
use super::pooling::Pooling;
use crate::core::linalg::{self, Across, Failure, LANES};
use crate::core::parallel::{self, blocks};
use crate::error::{Error, Result};
use crate::solver::jitter::Jitter;
use crate::solver::{Gradient, Problem};

#[derive(Debug)]
pub(super) struct Factor {
    pub(super) problem: Problem,
    pub(super) graph: Arc<Graph>,
    pub(super) jitter: Jitter,
    pub(super) pooling: Pooling,
    /// B, in the layout of the graph's neighbours.
    weights: Vec<f64>,
    /// √D
    pub(super) std_devs: Vec<f64>,
    /// log |A|, of the rows.
    pub(super) log_determinant: f64,
}

impl Factor {
    pub(super) fn new(problem: Problem, graph: Arc<Graph>) -> Result<Self> {
        let priors = problem.kernel.variances(graph.sites.all())?;
        Jitter::least(|jitter| {
            let pooling =
                Pooling::new(&problem, &graph, &priors, jitter).ok_or_else(|| Error::indefinite_kernel(0.0))?;
            let (problem, graph, log_determinant) = (problem.clone(), graph.clone(), pooling.log_determinant);
            let factor = Self { problem, graph, jitter, pooling, weights: vec![], std_devs: vec![], log_determinant };
            factor.regress().map_err(Error::from_kernel_matrix)
        })
    }

    /// Computes B and D.
    fn regress(self) -> Result<Self, Failure> {
        let (len, count) = (self.graph.sites.len(), self.graph.count.max(1));
        let (mut weights, mut std_devs) = (linalg::zeros(len, count)?.into_raw_vec_and_offset().0, vec![0.0; len]);
        let tasks = blocks(0..len, BLOCK).zip(weights.chunks_mut(BLOCK * count).zip(std_devs.chunks_mut(BLOCK)));
        let sums = parallel::map(self.flops(), tasks, |(block, (weights, std_devs))| {
            let mut local = self.local();
            let outputs = weights.chunks_mut(LANES * count).zip(std_devs.chunks_mut(LANES));
            for (sites, (weights, std_devs)) in blocks(block, LANES).zip(outputs) {
                let noise = self.factor_around(sites, &mut local);
                first_failure(local.failures(&noise, noise.len()))?;
                write_weights(&local.contrast(), weights);
                std_devs.iter_mut().zip(local.variances()).for_each(|(std_dev, variance)| *std_dev = variance.sqrt());
            }
            Ok(std_devs.iter().map(|std_dev| 2.0 * std_dev.ln()).sum::<f64>())
        });
        let log_determinant = self.log_determinant + sums.into_iter().sum::<Result<f64, Failure>>()?;
        Ok(Self { weights, std_devs, log_determinant, ..self })
    }

    /// The neighbours of a site, with their weights.
    #[inline]
    pub(super) fn row(&self, site: usize) -> impl Iterator<Item = (usize, f64)> {
        let weights = &self.weights[site * self.graph.count..];
        self.graph.neighbours(site..site + 1).iter().zip(weights).map(|(other, weight)| (*other as usize, *weight))
    }

    /// (I − B)r/√D, whose entries are independent and standard normal.
    pub(super) fn whiten(&self, r: &[f64]) -> Vec<f64> {
        let mut whitened = r.to_vec();
        let tasks = blocks(0..r.len(), 8 * BLOCK).zip(whitened.chunks_mut(8 * BLOCK));
        parallel::map(self.weights.len() * SEARCH_FLOPS / 100, tasks, |(sites, whitened)| {
            for (site, value) in sites.zip(whitened) {
                let predicted: f64 = self.row(site).map(|(other, weight)| weight * r[other]).sum();
                *value = (*value - predicted) / self.std_devs[site];
            }
        });
        whitened
    }

    /// For each site, the sum of `term(row, entry)` down its column of (I − B)/√D.
    pub(super) fn sum_columns(&self, term: impl Fn(usize, f64) -> f64) -> Vec<f64> {
        let mut sums = vec![0.0; self.std_devs.len()];
        for (site, scale) in self.std_devs.iter().map(|std_dev| std_dev.recip()).enumerate() {
            sums[site] += term(site, scale);
            self.row(site).for_each(|(other, weight)| sums[other] += term(site, -weight * scale));
        }
        sums
    }

    /// The gradient of the sites' evidence, with their means r held still. A site adds −½(ln d + e²/d), with e = uᵀr
    /// and d = uᵀAu, and the derivative of that is pᵀ(∂A)u with p = ½(e²/d² − 1/d)u + (e/d)z.
    pub(super) fn gradient(&self, r: &[f64]) -> Gradient {
        let zero = || Gradient::zero(&self.problem.kernel);
        let parts = parallel::map(2 * self.flops(), blocks(0..r.len(), BLOCK), |block| {
            let (mut local, mut gradient) = (self.local(), zero());
            for sites in blocks(block, LANES) {
                self.factor_around(sites.clone(), &mut local);
                let (u, mut p, d) = (local.contrast(), local.solve(r), *local.variances());
                let e = dots(&u, &local.gather(r, &r[sites.clone()]));
                let (mut of_u, mut of_z) = ([0.0; LANES], [0.0; LANES]);
                for lane in 0..sites.len() {
                    of_z[lane] = e[lane] / d[lane];
                    of_u[lane] = 0.5 * (of_z[lane].powi(2) - d[lane].recip());
                }
                let mut slopes = local.gather(&self.pooling.noise_slopes, &self.pooling.noise_slopes[sites]);
                let mut by_noise = [0.0; LANES];
                for ((p, u), slopes) in p.iter_mut().zip(&u).zip(&mut slopes) {
                    for lane in 0..LANES {
                        p[lane] = of_u[lane] * u[lane] + of_z[lane] * p[lane];
                        by_noise[lane] += p[lane] * u[lane] * slopes[lane];
                        // Jitter is a share of the diagonal, and so moves with it.
                        slopes[lane] = 1.0 + self.jitter.0 * slopes[lane];
                    }
                }
                gradient.noise += (1.0 + self.jitter.0) * by_noise.iter().sum::<f64>();
                local.add_gradient(&p, &u, &slopes, &mut gradient.kernel);
            }
            gradient
        });
        parts.into_iter().fold(zero(), Gradient::plus)
    }

    fn local(&self) -> Local<'_> {
        Local::new(&self.problem.kernel, &self.graph.sites, self.graph.count)
    }

    fn flops(&self) -> usize {
        self.graph.sites.len() * Local::flops(&self.problem.kernel, self.graph.count)
    }

    /// Factors the neighbourhoods of these sites, and returns their noise.
    fn factor_around(&self, sites: Range<usize>, local: &mut Local) -> Vec<Across> {
        let (neighbours, count) = (self.graph.neighbours(sites.clone()), self.graph.count);
        local.place(self.graph.sites.span(sites.clone()), neighbours);
        let mut noise = local.gather(&self.pooling.noise, &self.pooling.noise[sites.clone()]);
        // Infinite noise gives no weight to the places of neighbours that a site lacks.
        for (lane, point) in (0..LANES).map(|lane| (lane, lane.min(sites.len() - 1))) {
            let lacking = |slot: &usize| neighbours[point * count + slot] as usize == sites.start + point;
            (0..count).rev().take_while(lacking).for_each(|slot| noise[slot][lane] = f64::INFINITY);
        }
        local.factor(&self.problem.kernel, &noise);
        noise
    }
}
