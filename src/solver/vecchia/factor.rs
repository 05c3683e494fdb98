//! The sparse factor A⁻¹ = (I − B)ᵀD⁻¹(I − B) of the nodes. A row of B has a node's weights on its neighbours, and D
//! has its variance given them.

use std::array::from_fn;
use std::ops::Range;
use std::sync::Arc;

use super::Vecchia;
use super::graph::{Graph, too_large};
use super::local::{BLOCK, Local, add_multiples, first_failure};
use crate::core::linalg::{self, Across, LANES, dots};
use crate::core::parallel::{self, blocks};
use crate::core::vectors::add_scaled;
use crate::error::{Error, Result};
use crate::solver::jitter::is_clear;
use crate::solver::{Factorisation, Gradient, LeftOut, Plan, Pooling, Problem, Solution, ensure_room};

#[derive(Debug)]
pub(super) struct Factor {
    pub(super) problem: Problem,
    pub(super) graph: Arc<Graph>,
    pub(super) pooling: Pooling,
    /// B, in the layout of the graph's neighbours.
    weights: Vec<f64>,
    /// √D
    pub(super) std_devs: Vec<f64>,
    /// log |A|, of the rows.
    log_determinant: f64,
}

impl Factor {
    pub(super) fn new(problem: Problem, graph: Arc<Graph>) -> Result<Self> {
        ensure_room(problem.len(), if problem.len() > graph.nodes.len() { 12 } else { 6 })?;
        let priors = problem.kernel.variances(graph.nodes.all())?;
        let pooling = Pooling::new(graph.node_of_row.clone(), priors.len(), &problem.noises());
        if !pooling.repeats.iter().all(|repeat| is_clear(repeat.noise, priors[repeat.point], repeat.noise)) {
            return Err(Error::indefinite_kernel(0.0));
        }
        let log_determinant = pooling.log_determinant;
        Self { problem, graph, pooling, weights: vec![], std_devs: vec![], log_determinant }.regress()
    }

    /// Computes B and D.
    fn regress(self) -> Result<Self> {
        Local::ensure_room(self.graph.count, self.flops())?;
        let (len, count) = (self.graph.nodes.len(), self.graph.count.max(1));
        let (mut weights, _) = linalg::zeros(len, count).map_err(too_large)?.into_raw_vec_and_offset();
        let mut std_devs = vec![0.0; len];
        let tasks = blocks(0..len, BLOCK).zip(weights.chunks_mut(BLOCK * count).zip(std_devs.chunks_mut(BLOCK)));
        let sums = parallel::map(self.flops(), tasks, |(block, (weights, std_devs))| {
            let mut local = self.local();
            let outputs = weights.chunks_mut(LANES * count).zip(std_devs.chunks_mut(LANES));
            for (nodes, (weights, std_devs)) in blocks(block, LANES).zip(outputs) {
                let noise = self.factor_around(nodes, &mut local);
                first_failure(local.failures(&noise, noise.len()))?;
                let contrast = local.contrast();
                for (lane, weights) in weights.chunks_mut(count).enumerate() {
                    weights.iter_mut().zip(&contrast).for_each(|(weight, u)| *weight = -u[lane]);
                }
                std_devs.iter_mut().zip(local.variances()).for_each(|(std_dev, variance)| *std_dev = variance.sqrt());
            }
            Ok(std_devs.iter().map(|std_dev| 2.0 * std_dev.ln()).sum::<f64>())
        });
        let log_determinant = self.log_determinant + sums.into_iter().sum::<Result<f64>>()?;
        Ok(Self { weights, std_devs, log_determinant, ..self })
    }

    /// The neighbours of a node, with their weights.
    #[inline]
    pub(super) fn row(&self, node: usize) -> impl Iterator<Item = (usize, f64)> {
        let weights = &self.weights[node * self.graph.count..];
        self.graph.neighbours(node..node + 1).iter().zip(weights).map(|(other, weight)| (*other as usize, *weight))
    }

    /// (I − B)r/√D, whose entries are independent and standard normal.
    pub(super) fn whiten(&self, r: &[f64]) -> Vec<f64> {
        let mut whitened = r.to_vec();
        let tasks = blocks(0..r.len(), 8 * BLOCK).zip(whitened.chunks_mut(8 * BLOCK));
        parallel::map(self.weights.len().saturating_mul(20), tasks, |(nodes, whitened)| {
            for (node, value) in nodes.zip(whitened) {
                let predicted: f64 = self.row(node).map(|(other, weight)| weight * r[other]).sum();
                *value = (*value - predicted) / self.std_devs[node];
            }
        });
        whitened
    }

    /// For each node, the sum of `term(row, entry)` down its column of (I − B)/√D.
    pub(super) fn sum_columns(&self, term: impl Fn(usize, f64) -> f64) -> Vec<f64> {
        let mut sums = vec![0.0; self.std_devs.len()];
        for (node, scale) in self.std_devs.iter().map(|std_dev| std_dev.recip()).enumerate() {
            sums[node] += term(node, scale);
            self.row(node).for_each(|(other, weight)| sums[other] += term(node, -weight * scale));
        }
        sums
    }

    /// The gradient of the nodes' evidence, for each column r of their `means`. A node adds −½(ln d + Σ e²/d), with
    /// e = uᵀr and d = uᵀAu, and the derivative of that is pᵀ(∂A)u with p = ½(Σ e²/d² − 1/d)u + Σ (e/d)z.
    pub(super) fn gradient(&self, means: &[Vec<f64>]) -> Gradient {
        let zero = || vec![0.0; self.problem.kernel.parameter_count];
        let mut noise = vec![0.0; self.std_devs.len()];
        let tasks = blocks(0..noise.len(), BLOCK).zip(noise.chunks_mut(BLOCK));
        let parts = parallel::map(self.flops().saturating_mul(2), tasks, |(block, by_noise)| {
            let (mut local, mut by_kernel, mut by_noise_elsewhere) = (self.local(), zero(), Vec::new());
            for nodes in blocks(block.clone(), LANES) {
                self.factor_around(nodes.clone(), &mut local);
                let (u, d) = (local.contrast(), *local.variances());
                let per_d: Across = from_fn(|lane| if lane < nodes.len() { d[lane].recip() } else { 0.0 });
                let (mut p, mut of_u) = (vec![[0.0; LANES]; u.len()], per_d.map(|per_d| -0.5 * per_d));
                for r in means {
                    let r = local.gather(r, &r[nodes.clone()]);
                    let e = dots(&u, &r);
                    let of_z: Across = from_fn(|lane| e[lane] * per_d[lane]);
                    of_u = from_fn(|lane| of_u[lane] + 0.5 * of_z[lane].powi(2));
                    add_multiples(&mut p, &of_z, &r);
                }
                p = local.solve(p);
                add_multiples(&mut p, &of_u, &u);
                for (lane, node) in nodes.enumerate() {
                    let around = self.graph.neighbours(node..node + 1).iter().map(|other| *other as usize);
                    for (other, (p, u)) in around.chain([node]).zip(p.iter().zip(&u)) {
                        match by_noise.get_mut(other.wrapping_sub(block.start)) {
                            Some(slope) => *slope += p[lane] * u[lane],
                            None => by_noise_elsewhere.push((other, p[lane] * u[lane])),
                        }
                    }
                }
                local.add_gradient(&p, &u, &mut by_kernel);
            }
            (by_kernel, by_noise_elsewhere)
        });
        let mut kernel = zero();
        for (by_kernel, by_noise) in parts {
            add_scaled(&mut kernel, 1.0, &by_kernel);
            by_noise.into_iter().for_each(|(node, slope)| noise[node] += slope);
        }
        Gradient { kernel, noise }
    }

    fn local(&self) -> Local<'_> {
        Local::new(&self.problem.kernel, &self.graph.nodes, self.graph.count)
    }

    fn flops(&self) -> usize {
        self.graph.nodes.len().saturating_mul(Local::flops(&self.problem.kernel, self.graph.count))
    }

    /// Factors the neighbourhoods of these nodes, and returns their noise.
    fn factor_around(&self, nodes: Range<usize>, local: &mut Local) -> Vec<Across> {
        let (neighbours, count) = (self.graph.neighbours(nodes.clone()), self.graph.count);
        local.place(self.graph.nodes.span(nodes.clone()), neighbours);
        let mut noise = local.gather(&self.pooling.noise, &self.pooling.noise[nodes.clone()]);
        // Infinite noise gives no weight to the places of neighbours that a node lacks.
        for (lane, point) in (0..LANES).map(|lane| (lane, lane.min(nodes.len() - 1))) {
            let lacking = |slot: &usize| neighbours[point * count + slot] as usize == nodes.start + point;
            (0..count).rev().take_while(lacking).for_each(|slot| noise[slot][lane] = f64::INFINITY);
        }
        local.factor(&self.problem.kernel, &noise);
        noise
    }
}

impl Factorisation for Factor {
    fn plan(&self) -> Plan {
        Plan::Vecchia(self.graph.clone())
    }

    fn problem(&self) -> Problem {
        self.problem.clone()
    }

    fn complexity(&self) -> f64 {
        self.log_determinant
    }

    fn solve(self: Arc<Self>, targets: Vec<Vec<f64>>) -> Arc<dyn Solution> {
        Arc::new(Vecchia::new(self, targets.into()))
    }

    fn left_out(&self) -> LeftOut {
        let precisions = self.pooling.precisions_of_rows(&self.sum_columns(|_, entry| entry * entry));
        LeftOut { precisions, unexplained: None }
    }
}
