//! The regression of a node's remainder on its neighbours N, for a batch of nodes at once. Vectors have an entry for
//! each neighbour, and a last one for the node itself.

use std::array::from_fn;
use std::ops::Range;

use super::graph::{Graph, too_large};
use crate::core::linalg::{Across, Batch, LANES, TILE, Table, ensure_available};
use crate::core::parallel;
use crate::core::simd::with_simd;
use crate::error::Result;
use crate::input::Span;
use crate::kernel::{Covariance, Pairs};
use crate::solver::jitter::is_clear;

/// How many nodes one task takes.
pub(super) const BLOCK: usize = 16 * LANES;

pub(in crate::solver) struct Local<'a> {
    kernel: &'a Covariance,
    graph: &'a Graph,
    loadings: Option<&'a Table>,
    /// The number of neighbours.
    count: usize,
    /// The neighbours, and then the nodes.
    pub(super) members: Vec<[u32; LANES]>,
    /// Column after column, and in each the members.
    coordinates: Vec<f64>,
    /// The pairs of the lower triangle, row after row.
    pairs: Vec<[usize; 2]>,
    /// The prior variances.
    priors: Vec<Across>,
    factor: Batch,
}

impl<'a> Local<'a> {
    pub(super) fn new(kernel: &'a Covariance, graph: &'a Graph, loadings: Option<&'a Table>) -> Self {
        let count = graph.count;
        Self {
            kernel,
            graph,
            loadings,
            count,
            members: vec![[0; LANES]; count + 1],
            coordinates: vec![0.0; graph.nodes.width() * (count + 1) * LANES],
            pairs: (0..=count).flat_map(|i| (0..=i).map(move |j| [j * LANES, i * LANES])).collect(),
            priors: vec![[0.0; LANES]; count + 1],
            factor: Batch::new(count + 1),
        }
    }

    /// How many numbers one holds: a triangle of entries in each lane, and of pairs.
    pub(in crate::solver) fn len(count: usize) -> usize {
        (count + 2).pow(2) * (LANES + 2) / 2
    }

    /// Fails without memory for one on each thread that shares this much work.
    pub(super) fn ensure_room(count: usize, flops: usize) -> Result<()> {
        ensure_available(parallel::threads(flops), Self::len(count)).map_err(too_large)
    }

    /// Turns to these nodes. Spare lanes repeat the last.
    pub(super) fn place(&mut self, nodes: Range<usize>) {
        let (neighbours, place_of) = (self.graph.neighbours(nodes.clone()), |lane: usize| lane.min(nodes.len() - 1));
        for (slot, across) in self.members[..self.count].iter_mut().enumerate() {
            *across = from_fn(|lane| neighbours[place_of(lane) * self.count + slot]);
        }
        self.members[self.count] = from_fn(|lane| (nodes.start + place_of(lane)) as u32);
        for (column, out) in self.coordinates.chunks_mut((self.count + 1) * LANES).enumerate() {
            let values = self.graph.nodes.column(column);
            out.iter_mut().zip(self.members.as_flattened()).for_each(|(out, node)| *out = values[*node as usize]);
        }
    }

    /// The members of one lane.
    pub(super) fn members(&self, lane: usize) -> Vec<u32> {
        self.members.iter().map(|across| across[lane]).collect()
    }

    /// The vector of the members' `values`.
    pub(super) fn gather(&self, values: &[f64]) -> Vec<Across> {
        self.members.iter().map(|nodes| from_fn(|lane| values[nodes[lane] as usize])).collect()
    }

    /// Factors the covariance of the remainder plus `noise`.
    pub(super) fn factor(&mut self, noise: &[Across]) {
        let all = Span::new(&self.coordinates, noise.len() * LANES);
        for (pairs, entries) in self.pairs.chunks(TILE / LANES).zip(self.factor.entries_mut().chunks_mut(TILE / LANES))
        {
            self.kernel.fill(Pairs::runs(all, all, pairs, LANES), entries.as_flattened_mut());
        }
        self.priors.iter_mut().enumerate().for_each(|(i, prior)| *prior = self.factor.row(i)[i]);
        if let Some(loadings) = self.loadings {
            for lane in 0..LANES {
                let (members, entries) = (self.members(lane), self.factor.entries_mut());
                loadings.products(&members, |i, j, product| entries[i * (i + 1) / 2 + j][lane] -= product);
            }
        }
        self.factor.factor(noise);
    }

    /// Fails if a matrix is singular to rounding. `noise` includes any jitter.
    pub(super) fn ensure_clear(&self, noise: &[Across]) -> Result<()> {
        for (i, (priors, noise)) in self.priors.iter().zip(noise).enumerate() {
            let pivots = &self.factor.row(i)[i];
            if let Some(lane) = (0..LANES).find(|&lane| !is_clear(pivots[lane], priors[lane], noise[lane])) {
                return Err(self.graph.singular_at(self.members[i][lane], pivots[lane]));
            }
        }
        Ok(())
    }

    /// The variance of each node given its neighbours.
    pub(super) fn variances(&self) -> &Across {
        &self.factor.row(self.count)[self.count]
    }

    /// u = (−b, 1), with the regression weights b = R_NN⁻¹k_N. It takes the prediction away from the node's value.
    pub(super) fn contrast(&self) -> Vec<Across> {
        let mut u: Vec<Across> = self.factor.row(self.count).iter().map(|entry| from_fn(|lane| -entry[lane])).collect();
        self.factor.backward(&mut u[..self.count]);
        u[self.count] = [1.0; LANES];
        u
    }

    /// Turns a vector r into z = (R_NN⁻¹r_N, 0).
    pub(super) fn solve(&self, mut z: Vec<Across>) -> Vec<Across> {
        z[self.count] = [0.0; LANES];
        self.factor.forward(&mut z[..self.count]);
        self.factor.backward(&mut z[..self.count]);
        z
    }

    /// Adds pᵀ (∂K/∂θ) u to the entry of each parameter θ. It uses up the factor.
    pub(super) fn add_gradient(&mut self, p: &[Across], u: &[Across], gradient: &mut [f64]) {
        let mut weights = self.factor.entries_mut().iter_mut();
        with_simd!(|_simd| for i in 0..u.len() {
            let (p_i, u_i) = (p[i], u[i]);
            for ((p_j, u_j), weight) in p[..i].iter().zip(u).zip(&mut weights) {
                (0..LANES).for_each(|lane| weight[lane] = p_i[lane] * u_j[lane] + p_j[lane] * u_i[lane]);
            }
            if let Some(weight) = weights.next() {
                (0..LANES).for_each(|lane| weight[lane] = p_i[lane] * u_i[lane]);
            }
        });
        let all = Span::new(&self.coordinates, u.len() * LANES);
        for (pairs, weights) in self.pairs.chunks(TILE / LANES).zip(self.factor.entries_mut().chunks(TILE / LANES)) {
            self.kernel.add_gradient(Pairs::runs(all, all, pairs, LANES), weights.as_flattened(), gradient);
        }
    }
}

/// Adds to `sum` a multiple of `vector`, with a factor for each lane.
pub(super) fn add_multiples(sum: &mut [Across], factors: &Across, vector: &[Across]) {
    with_simd!(|_simd| for (sum, entry) in sum.iter_mut().zip(vector) {
        (0..LANES).for_each(|lane| sum[lane] += factors[lane] * entry[lane]);
    });
}
