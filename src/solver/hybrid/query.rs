//! The regression of one query on the nodes N around it. With v = L⁻¹k(Z, query), c = k(N, query) − V_Nᵀv,
//! b = R_NN⁻¹c and h = v − V_N b, it has
//!
//! ```text
//! mean = vᵀμ + bᵀρ_N      variance = k(query, query) − vᵀv − bᵀc + |M⁻¹h|²
//! ```
//!
//! where μ is the mean of z, and ρ = r − Vᵀμ. Without inducing points, that is the exact posterior given N.

use super::factor::Factor;
use super::low_rank::LowRank;
use crate::core::linalg::{Small, Table};
use crate::core::parallel::blocks;
use crate::core::vectors::{add_scaled, dot};
use crate::error::{Error, Result};
use crate::input::{Points, Span};
use crate::kernel::{Covariance, Pairs};
use crate::solver::jitter::{Jitter, is_clear};

/// The rows of R_NN that are computed together.
const STRIP: usize = 8;

/// Those of a factor, or some that were fetched from its ranks.
#[derive(Clone, Copy)]
pub(super) struct Nodes<'a> {
    pub(super) points: &'a Points,
    pub(super) noise: &'a [f64],
    /// Vᵀ, if there are inducing points.
    pub(super) loadings: Option<&'a Table>,
}

pub(super) struct Regression<'a> {
    kernel: &'a Covariance,
    /// With the loadings of the nodes that the neighbours are among.
    low_rank: Option<(&'a LowRank, &'a Table)>,
    query: Span<'a>,
    pub(super) neighbours: Vec<u32>,
    points: Points,
    /// Of R_NN.
    local: Small,
    /// v
    loading: Vec<f64>,
    /// b
    pub(super) weights: Vec<f64>,
    /// vᵀv + bᵀc
    pub(super) explained: f64,
}

impl<'a> Regression<'a> {
    /// `part` is the kernel, or the component of it that the query has.
    pub(super) fn new(
        factor: &'a Factor,
        nodes: Nodes<'a>,
        part: &Covariance,
        query: Span<'a>,
        neighbours: Vec<u32>,
    ) -> Result<Self> {
        let (kernel, low_rank) = (&*factor.problem.kernel, factor.low_rank.as_ref().zip(nodes.loadings));
        let points = nodes.points.select(&neighbours.iter().map(|&node| node as usize).collect::<Vec<_>>());
        let local = factor_with_jitter(kernel, nodes, &points, &neighbours)?;
        let (mut loading, mut weights) = (vec![0.0; factor.rank()], vec![0.0; neighbours.len()]);
        part.fill(Pairs::grid(query, points.all()), &mut weights);
        if let Some((low_rank, loadings)) = low_rank {
            part.fill(Pairs::grid(query, low_rank.basis.problem.x.all()), &mut loading);
            low_rank.basis.factor.forward(&mut loading);
            add_scaled(&mut weights, -1.0, &loadings.dots(&neighbours, &loading));
        }
        local.forward(&mut weights);
        let explained = dot(&loading, &loading) + dot(&weights, &weights);
        local.backward(&mut weights);
        Ok(Self { kernel, low_rank, query, neighbours, points, local, loading, weights, explained })
    }

    /// Given ρ and μ.
    pub(super) fn mean(&self, remainders: &[f64], amounts: &[f64]) -> f64 {
        dot(&self.weights, &self.gather(remainders)) + dot(&self.loading, amounts)
    }

    /// |M⁻¹h|², the variance that comes from not knowing z.
    pub(super) fn low_rank_variance(&self) -> f64 {
        let spread = self.spread();
        dot(&spread, &spread)
    }

    /// M⁻¹h
    fn spread(&self) -> Vec<f64> {
        let mut spread = self.loading.clone();
        if let Some((low_rank, loadings)) = self.low_rank {
            loadings.add_rows(&mut spread, -1.0, &self.neighbours, &self.weights);
            low_rank.precision.forward(&mut spread);
        }
        spread
    }

    fn gather(&self, values: &[f64]) -> Vec<f64> {
        self.neighbours.iter().map(|&node| values[node as usize]).collect()
    }

    /// ∂mean = μᵀ∂v + (R_NN⁻¹ρ_N)ᵀ∂c, with the neighbours held still.
    pub(super) fn mean_slopes(&self, remainders: &[f64], amounts: &[f64]) -> Vec<f64> {
        let mut by_cross = self.gather(remainders);
        self.local.solve(&mut by_cross);
        self.slopes(amounts.to_vec(), &by_cross)
    }

    /// With g = (MMᵀ)⁻¹h, ½ ∂variance = ½ ∂k(query, query) + (g − v)ᵀ∂v − (b + R_NN⁻¹V_Nᵀg)ᵀ∂c.
    pub(super) fn variance_slopes(&self) -> Vec<f64> {
        let (mut by_loading, mut by_cross) = (self.spread(), vec![0.0; self.neighbours.len()]);
        if let Some((low_rank, loadings)) = self.low_rank {
            low_rank.precision.backward(&mut by_loading);
            add_scaled(&mut by_cross, -1.0, &loadings.dots(&self.neighbours, &by_loading));
            self.local.solve(&mut by_cross);
        }
        add_scaled(&mut by_loading, -1.0, &self.loading);
        add_scaled(&mut by_cross, -1.0, &self.weights);
        let (kernel, mut slopes) = (self.kernel, self.slopes(by_loading, &by_cross));
        if !kernel.is_stationary() {
            kernel.add_slopes(Pairs::diagonal(self.query), &mut [(&[1.0], &mut slopes)]);
        }
        slopes.into_iter().map(|half| 2.0 * half).collect()
    }

    /// The slopes of a quantity with these derivatives by v and by c.
    fn slopes(&self, mut by_loading: Vec<f64>, by_cross: &[f64]) -> Vec<f64> {
        let (kernel, mut slopes) = (self.kernel, vec![0.0; self.points.width()]);
        kernel.add_slopes(Pairs::grid(self.points.all(), self.query), &mut [(by_cross, &mut slopes)]);
        if let Some((low_rank, loadings)) = self.low_rank {
            loadings.add_rows(&mut by_loading, -1.0, &self.neighbours, by_cross);
            low_rank.basis.factor.backward(&mut by_loading);
            let pairs = Pairs::grid(low_rank.basis.problem.x.all(), self.query);
            kernel.add_slopes(pairs, &mut [(&by_loading, &mut slopes)]);
        }
        slopes
    }
}

/// A query has more neighbours than a node, so it may need more jitter than the evidence did.
fn factor_with_jitter(kernel: &Covariance, nodes: Nodes, points: &Points, neighbours: &[u32]) -> Result<Small> {
    let (len, mut tile, mut priors) = (points.len(), vec![0.0; STRIP * points.len()], vec![0.0; points.len()]);
    Jitter::climb(|jitter| {
        let noise = |i: usize, prior: f64| nodes.noise[neighbours[i] as usize] + jitter.added(prior, 0.0);
        let mut matrix = Small::zeros(len);
        for rows in blocks(0..len, STRIP) {
            kernel.fill(Pairs::grid(points.span(rows.clone()), points.span(rows.start..len)), &mut tile);
            for (i, entries) in rows.clone().zip(tile.chunks(len - rows.start)) {
                let row = matrix.row_mut(i);
                row.copy_from_slice(&entries[i - rows.start..]);
                priors[i] = row[0];
                row[0] += noise(i, row[0]);
            }
        }
        nodes.loadings.inspect(|loadings| loadings.products(neighbours, |i, j, term| matrix.row_mut(j)[i - j] -= term));
        let factored = matrix.factor(|i, square| is_clear(square, priors[i], noise(i, priors[i])));
        factored.map(|()| matrix).map_err(Error::indefinite_kernel)
    })
}
