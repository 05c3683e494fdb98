//! The regression of a point on its neighbours N, for a batch of points at once. Vectors have an entry for each
//! neighbour, and a last one for the point itself.

use std::array::from_fn;

use super::graph::too_large;
use crate::core::linalg::{Across, Batch, LANES, TILE, ensure_available};
use crate::core::parallel;
use crate::core::simd::with_simd;
use crate::error::{Error, Result};
use crate::input::{Points, Span};
use crate::kernel::{Covariance, Pairs};
use crate::solver::jitter::is_clear;

/// How many points one task takes.
pub(super) const BLOCK: usize = 16 * LANES;

pub(in crate::solver) struct Local<'a> {
    kernel: &'a Covariance,
    nodes: &'a Points,
    /// The number of neighbours.
    count: usize,
    neighbours: Vec<[u32; LANES]>,
    /// Column after column, and in each the neighbours and then the points.
    coordinates: Vec<f64>,
    /// The pairs of the lower triangle, row after row.
    pairs: Vec<[usize; 2]>,
    /// The prior variances.
    pub(super) priors: Vec<Across>,
    factor: Batch,
}

impl<'a> Local<'a> {
    pub(super) fn new(kernel: &'a Covariance, nodes: &'a Points, count: usize) -> Self {
        Self {
            kernel,
            nodes,
            count,
            neighbours: vec![[0; LANES]; count],
            coordinates: vec![0.0; nodes.width() * (count + 1) * LANES],
            pairs: (0..=count).flat_map(|i| (0..=i).map(move |j| [j * LANES, i * LANES])).collect(),
            priors: vec![[0.0; LANES]; count + 1],
            factor: Batch::new(count + 1),
        }
    }

    /// What one regression costs.
    pub(super) fn flops(kernel: &Covariance, count: usize) -> usize {
        (count + 1).pow(2).saturating_mul(count + kernel.flops_per_entry)
    }

    /// How many numbers one holds: a triangle of entries in each lane, and of pairs.
    pub(in crate::solver) fn len(count: usize) -> usize {
        (count + 2).pow(2) * (LANES + 2) / 2
    }

    /// Fails without memory for one on each thread that shares this much work.
    pub(super) fn ensure_room(count: usize, flops: usize) -> Result<()> {
        ensure_available(parallel::threads(flops), Self::len(count)).map_err(too_large)
    }

    /// Turns to these points, whose neighbours are listed point after point. Spare lanes repeat the last.
    pub(super) fn place(&mut self, points: Span, neighbours: &[u32]) {
        let point_in = |lane: usize| lane.min(points.len() - 1);
        for (slot, across) in self.neighbours.iter_mut().enumerate() {
            *across = from_fn(|lane| neighbours[point_in(lane) * self.count + slot]);
        }
        let nodes = self.neighbours.as_flattened();
        for (column, out) in self.coordinates.chunks_mut((self.count + 1) * LANES).enumerate() {
            let (of_nodes, of_points) = (self.nodes.column(column), points.column(column));
            let (around, own) = out.split_at_mut(self.count * LANES);
            around.iter_mut().zip(nodes).for_each(|(out, node)| *out = of_nodes[*node as usize]);
            own.iter_mut().enumerate().for_each(|(lane, out)| *out = of_points[point_in(lane)]);
        }
    }

    /// The vector of the neighbours' `values`, and then the points' `own`.
    pub(super) fn gather(&self, values: &[f64], own: &[f64]) -> Vec<Across> {
        let around = self.neighbours.iter().map(|nodes| from_fn(|lane| values[nodes[lane] as usize]));
        around.chain([from_fn(|lane| own[lane.min(own.len() - 1)])]).collect()
    }

    /// Factors the covariance plus `noise`. `part` is the kernel, or the component of it that the points have.
    pub(super) fn factor(&mut self, part: &Covariance, noise: &[Across]) {
        let (all, last_row) = (Span::new(&self.coordinates, noise.len() * LANES), self.pairs.len() - noise.len());
        let (pairs, entries) = (self.pairs.split_at(last_row), self.factor.entries_mut().split_at_mut(last_row));
        for (kernel, pairs, entries) in [(self.kernel, pairs.0, entries.0), (part, pairs.1, entries.1)] {
            for (pairs, entries) in pairs.chunks(TILE / LANES).zip(entries.chunks_mut(TILE / LANES)) {
                kernel.fill(Pairs::runs(all, all, pairs, LANES), entries.as_flattened_mut());
            }
        }
        self.priors.iter_mut().enumerate().for_each(|(i, prior)| *prior = self.factor.row(i)[i]);
        self.factor.factor(noise);
    }

    /// For each lane, the first of its leading `rows` that is singular to rounding. `noise` includes any jitter.
    pub(super) fn failures(&self, noise: &[Across], rows: usize) -> [Option<f64>; LANES] {
        let mut failures = [None; LANES];
        for (i, (priors, noise)) in self.priors[..rows].iter().zip(noise).enumerate().rev() {
            let pivots = &self.factor.row(i)[i];
            let is_accepted = |lane: usize| is_clear(pivots[lane], priors[lane], noise[lane]);
            (0..LANES).filter(|&lane| !is_accepted(lane)).for_each(|lane| failures[lane] = Some(pivots[lane]));
        }
        failures
    }

    /// The variance of each point given its neighbours.
    pub(super) fn variances(&self) -> &Across {
        &self.factor.row(self.count)[self.count]
    }

    /// u = (−b, 1), with the regression weights b = A_NN⁻¹k_N. It takes the prediction away from the point's value.
    pub(super) fn contrast(&self) -> Vec<Across> {
        let mut u: Vec<Across> = self.factor.row(self.count).iter().map(|entry| from_fn(|lane| -entry[lane])).collect();
        self.factor.backward(&mut u[..self.count]);
        u[self.count] = [1.0; LANES];
        u
    }

    /// Turns a vector r into z = (A_NN⁻¹r_N, 0).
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

    /// Σⱼ vⱼ ∂k(xⱼ, point)/∂point for each of the vectors v, with an entry for each column.
    pub(super) fn slopes(&self, vectors: &[Vec<Across>]) -> Vec<Vec<Across>> {
        let all = Span::new(&self.coordinates, (self.count + 1) * LANES);
        let pairs = Pairs::runs(all, all, &self.pairs[self.pairs.len() - self.count - 1..], LANES);
        let mut slopes = vec![vec![[0.0; LANES]; self.nodes.width()]; vectors.len()];
        let sets =
            vectors.iter().zip(&mut slopes).map(|(vector, slopes)| (vector.as_flattened(), slopes.as_flattened_mut()));
        sets.collect::<Vec<_>>().chunks_mut(2).for_each(|sets| self.kernel.add_slopes(pairs, sets));
        slopes
    }
}

/// Adds to `sum` a multiple of `vector`, with a factor for each lane.
pub(super) fn add_multiples(sum: &mut [Across], factors: &Across, vector: &[Across]) {
    with_simd!(|_simd| for (sum, entry) in sum.iter_mut().zip(vector) {
        (0..LANES).for_each(|lane| sum[lane] += factors[lane] * entry[lane]);
    });
}

/// The failure of the first lane that has one.
pub(super) fn first_failure(failures: [Option<f64>; LANES]) -> Result<()> {
    failures.into_iter().flatten().next().map_or(Ok(()), |value| Err(Error::indefinite_kernel(value)))
}
