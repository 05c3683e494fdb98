//! The sparse factor R⁻¹ = (I − B)ᵀD⁻¹(I − B) of the remainder at the nodes. A row of B has a node's weights on its
//! neighbours, and D has its variance given them. With the low-rank part, |A| = |D||M|².

use std::ops::Range;
use std::sync::{Arc, OnceLock};

use super::graph::{Graph, too_large};
use super::local::{BLOCK, Local};
use super::low_rank::LowRank;
use super::query::Nodes;
use super::refinement::Steps;
use super::{Hybrid, Layout};
use crate::core::linalg::{self, Across, LANES};
use crate::core::parallel::{self, blocks};
use crate::core::vectors::add_scaled;
use crate::error::Result;
use crate::solver::basis::Basis;
use crate::solver::jitter::is_clear;
use crate::solver::{Approximation, Factorisation, LeftOut, Plan, Pooling, Problem, Solution, ensure_room};

#[derive(Debug)]
pub(super) struct Factor {
    pub(super) problem: Problem,
    pub(super) graph: Arc<Graph>,
    pub(super) pooling: Pooling,
    pub(super) low_rank: Option<LowRank>,
    pub(super) refines: bool,
    /// Those towards the exact predictions, once one is asked for.
    pub(super) steps: OnceLock<Result<Box<Steps>>>,
    /// B, in the layout of the graph's neighbours.
    weights: Vec<f64>,
    /// √D
    pub(super) std_devs: Vec<f64>,
    /// log |A|, of the rows.
    log_determinant: f64,
}

impl Factor {
    pub(super) fn new(problem: Problem, Layout { graph, inducing, refines }: &Layout) -> Result<Self> {
        let basis = inducing.as_ref().map(|points| LowRank::basis(&problem.kernel, points)).transpose()?;
        let mut factor = Self { refines: *refines, ..Self::of_remainder(problem, graph.clone(), basis)? };
        if let Some(low_rank) = factor.low_rank.take() {
            // `left_out` can't fail, and holds as much again as the loadings.
            linalg::ensure_available(graph.nodes.len(), low_rank.len()).map_err(too_large)?;
            let precision = factor.precision(&low_rank)?;
            factor.log_determinant += precision.log_determinant();
            factor.low_rank = Some(LowRank { precision, ..low_rank });
        }
        Ok(factor)
    }

    /// B and D, without M.
    pub(super) fn of_remainder(problem: Problem, graph: Arc<Graph>, basis: Option<Arc<Basis>>) -> Result<Self> {
        ensure_room(problem.len(), if problem.len() > graph.nodes.len() { 12 } else { 6 })?;
        let priors = problem.kernel.variances(graph.nodes.all())?;
        let pooling = Pooling::new(graph.node_of_row.clone(), priors.len(), &problem.noises());
        if let Some(repeat) = pooling.repeats.iter().find(|each| !is_clear(each.noise, priors[each.point], each.noise))
        {
            return Err(graph.singular_at(repeat.point as u32, 0.0));
        }
        let low_rank = basis.map(|basis| LowRank::new(basis, &graph.nodes)).transpose()?;
        let (weights, std_devs, log_determinant) = (Vec::new(), Vec::new(), pooling.log_determinant);
        Self {
            problem,
            graph,
            pooling,
            low_rank,
            refines: false,
            steps: OnceLock::new(),
            weights,
            std_devs,
            log_determinant,
        }
        .regress()
    }

    /// The number of inducing points.
    pub(super) fn rank(&self) -> usize {
        self.low_rank.as_ref().map_or(0, LowRank::len)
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
                local.ensure_clear(&noise)?;
                let contrast = local.contrast();
                for (lane, weights) in weights.chunks_mut(count).enumerate() {
                    weights.iter_mut().zip(&contrast).for_each(|(weight, u)| *weight = -u[lane]);
                }
                std_devs.iter_mut().zip(local.variances()).for_each(|(std_dev, variance)| *std_dev = variance.sqrt());
            }
            Ok(std_devs.iter().map(|std_dev| 2.0 * std_dev.ln()).sum::<f64>())
        });
        let log_determinant = self.problem.ranks.sum_of(self.log_determinant + sums.into_iter().sum::<Result<f64>>()?);
        Ok(Self { weights, std_devs, log_determinant, ..self })
    }

    /// The weights of a node on its neighbours.
    #[inline]
    pub(super) fn weights_of(&self, node: usize) -> &[f64] {
        &self.weights[node * self.graph.count..][..self.graph.count]
    }

    /// The neighbours of a node, with their weights.
    #[inline]
    pub(super) fn row(&self, node: usize) -> impl Iterator<Item = (usize, f64)> {
        let neighbours = self.graph.neighbours(node..node + 1).iter();
        neighbours.zip(self.weights_of(node)).map(|(other, weight)| (*other as usize, *weight))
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

    /// The transpose of [`whiten`](Self::whiten). After that, it gives R⁻¹r.
    pub(super) fn unwhiten(&self, whitened: &[f64]) -> Vec<f64> {
        self.sum_columns(|node, entry| entry * whitened[node])
    }

    /// For each node, the sum of `term(row, entry)` down its column of (I − B)/√D.
    fn sum_columns(&self, term: impl Fn(usize, f64) -> f64) -> Vec<f64> {
        let mut sums = vec![0.0; self.std_devs.len()];
        for (node, scale) in self.std_devs.iter().map(|std_dev| std_dev.recip()).enumerate() {
            sums[node] += term(node, scale);
            self.row(node).for_each(|(other, weight)| sums[other] += term(node, -weight * scale));
        }
        sums
    }

    pub(super) fn local(&self) -> Local<'_> {
        Local::new(&self.problem.kernel, &self.graph, self.nodes().loadings)
    }

    pub(super) fn nodes(&self) -> Nodes<'_> {
        let loadings = self.low_rank.as_ref().map(|low_rank| &low_rank.loadings);
        Nodes { points: &self.graph.nodes, noise: &self.pooling.noise, loadings }
    }

    /// What the regression of one point on this many neighbours costs.
    pub(super) fn flops_of_regression(&self, count: usize) -> usize {
        let local = (count + 1).pow(2).saturating_mul(count + self.problem.kernel.flops_per_entry + self.rank());
        local.saturating_add(2 * self.rank().pow(2))
    }

    pub(super) fn flops(&self) -> usize {
        self.graph.nodes.len().saturating_mul(self.flops_of_regression(self.graph.count))
    }

    /// Factors the neighbourhoods of these nodes, and returns their noise.
    pub(super) fn factor_around(&self, nodes: Range<usize>, local: &mut Local) -> Vec<Across> {
        let (neighbours, count) = (self.graph.neighbours(nodes.clone()), self.graph.count);
        local.place(nodes.clone());
        let mut noise = local.gather(&self.pooling.noise);
        // Infinite noise gives no weight to the places of neighbours that a node lacks.
        for (lane, point) in (0..LANES).map(|lane| (lane, lane.min(nodes.len() - 1))) {
            let lacking = |slot: &usize| neighbours[point * count + slot] as usize == nodes.start + point;
            (0..count).rev().take_while(lacking).for_each(|slot| noise[slot][lane] = f64::INFINITY);
        }
        local.factor(&noise);
        noise
    }
}

impl Factorisation for Factor {
    fn plan(&self) -> Plan {
        let inducing = self.low_rank.as_ref().map(|low_rank| low_rank.basis.problem.x.clone());
        Plan::Hybrid(Layout { graph: self.graph.clone(), inducing, refines: self.refines })
    }

    fn problem(&self) -> Problem {
        self.problem.clone()
    }

    fn complexity(&self) -> f64 {
        self.log_determinant
    }

    fn solve(self: Arc<Self>, targets: Vec<Vec<f64>>) -> Arc<dyn Solution> {
        Arc::new(Hybrid::new(self, targets.into()))
    }

    fn approximation(&self) -> Result<Option<Approximation>> {
        self.describe().map(Some)
    }

    fn left_out(&self) -> LeftOut {
        let mut precisions = self.sum_columns(|_, entry| entry * entry);
        if let Some(low_rank) = &self.low_rank {
            add_scaled(&mut precisions, -1.0, &self.lost_precisions(low_rank));
        }
        LeftOut { precisions: self.pooling.precisions_of_rows(&precisions), unexplained: None }
    }
}
