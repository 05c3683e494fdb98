//! Preconditioned conjugate gradients (Nocedal and Wright, algorithm 5.3) for the exact weights α = (K + Λ)⁻¹r at the
//! nodes. K is computed a tile at a time and never stored, and the hybrid matrix is the preconditioner P.
//!
//! With the residual s = r − (K + Λ)α, the exact mean is Kα plus the exact mean for the targets s. The hybrid's mean for
//! s stands in for the latter, so that the error is the hybrid's own at first, and falls with sᵀP⁻¹s from there.

use super::factor::Factor;
use crate::core::linalg::TILE;
use crate::core::parallel::{self, blocks};
use crate::core::vectors::{add_scaled, dot, products};
use crate::kernel::Pairs;

/// What may be left of sᵀP⁻¹s, for each degree of freedom of the posterior mean. It is about 1 for each node at first.
const TOLERANCE: f64 = 0.04;
const MOST_ITERATIONS: usize = 100;
/// The columns of a tile, whose coordinates and sums stay in the cache.
const STRIP: usize = 256;

/// The state for one column of targets.
pub(super) struct Iteration {
    /// α
    pub(super) weights: Vec<f64>,
    /// s
    pub(super) residual: Vec<f64>,
    direction: Vec<f64>,
    /// sᵀP⁻¹s
    energy: f64,
    enough: f64,
}

impl Factor {
    /// For each column of targets at the nodes. `variance` is a typical one of the posterior.
    pub(super) fn iterate(&self, targets: impl Iterator<Item = Vec<f64>>, variance: f64) -> Vec<Iteration> {
        let len = self.graph.nodes.len();
        let freedom: f64 = self.pooling.noise.iter().map(|noise| variance / (variance + noise)).sum();
        let start = |residual| {
            let mut state =
                Iteration { weights: vec![0.0; len], residual, direction: vec![0.0; len], energy: 1.0, enough: 0.0 };
            self.turn(&mut state);
            Iteration { enough: TOLERANCE * freedom / len as f64 * state.energy, ..state }
        };
        let mut states: Vec<Iteration> = targets.map(start).collect();
        for _ in 0..MOST_ITERATIONS {
            let mut open: Vec<_> = states.iter_mut().filter(|state| state.energy > state.enough).collect();
            if open.is_empty() {
                break;
            }
            let images = self.multiply_exactly(&open.iter().map(|state| &state.direction[..]).collect::<Vec<_>>());
            for (state, image) in open.iter_mut().zip(images) {
                let step = state.energy / dot(&state.direction, &image);
                // Without noise, rounding can leave a direction no curvature. That column goes no further.
                if !(0.0..f64::INFINITY).contains(&step) {
                    state.enough = f64::INFINITY;
                    continue;
                }
                add_scaled(&mut state.weights, step, &state.direction);
                add_scaled(&mut state.residual, -step, &image);
                self.turn(state);
            }
        }
        states
    }

    /// Finds the next direction.
    fn turn(&self, state: &mut Iteration) {
        let mut solved = self.unwhiten(&self.whiten(&self.split(state.residual.clone()).1));
        let energy = dot(&state.residual, &solved);
        add_scaled(&mut solved, energy / state.energy, &state.direction);
        (state.direction, state.energy) = (solved, energy);
    }

    /// (K + Λ) times each vector. A tile below the diagonal also serves as its mirror image.
    fn multiply_exactly(&self, vectors: &[&[f64]]) -> Vec<Vec<f64>> {
        let (kernel, nodes) = (&self.problem.kernel, &self.graph.nodes);
        let flops = parallel::flops([nodes.len(), nodes.len() / 2, kernel.flops_per_entry]);
        let tasks = 4 * parallel::threads(flops);
        let parts = parallel::map(flops, 0..tasks, |task| {
            let (mut sums, mut tile) = (vec![vec![0.0; nodes.len()]; vectors.len()], [0.0; TILE]);
            for columns in blocks(0..nodes.len(), STRIP).skip(task).step_by(tasks) {
                for rows in blocks(columns.start..nodes.len(), TILE / STRIP) {
                    kernel.fill(Pairs::grid(nodes.span(rows.clone()), nodes.span(columns.clone())), &mut tile);
                    for (sums, vector) in sums.iter_mut().zip(vectors) {
                        for (row, entries) in rows.clone().zip(tile.chunks(columns.len())) {
                            sums[row] += dot(entries, &vector[columns.clone()]);
                            if row >= columns.end {
                                add_scaled(&mut sums[columns.clone()], vector[row], entries);
                            }
                        }
                    }
                }
            }
            sums
        });
        let mut images: Vec<_> = vectors.iter().map(|vector| products(vector, &self.pooling.noise)).collect();
        for part in parts {
            images.iter_mut().zip(part).for_each(|(image, sums)| add_scaled(image, 1.0, &sums));
        }
        images
    }
}
