//! The regression of one query on the nodes N around it. With v = L⁻¹k(Z, query), c = k(N, query) − V_Nᵀv,
//! b = R_NN⁻¹c and h = v − V_N b, it has
//!
//! ```text
//! mean = vᵀμ + bᵀρ_N      variance = k(query, query) − vᵀv − bᵀc + |M⁻¹h|²
//! ```
//!
//! where μ is the mean of z, and ρ = r − Vᵀμ. Without inducing points, that is the exact posterior given N.

use std::borrow::Cow;
use std::ops::Range;

use super::factor::Factor;
use super::graph::too_large;
use crate::core::linalg::{self, Entries, Table};
use crate::core::vectors::{add_scaled, dot};
use crate::error::{Error, Result};
use crate::input::{Points, Span};
use crate::kernel::covariance::Gram;
use crate::kernel::{Covariance, Pairs};
use crate::solver::explain;
use crate::solver::jitter::{Jitter, is_clear};

pub(super) struct Regression<'a> {
    factor: &'a Factor,
    query: Span<'a>,
    pub(super) neighbours: Vec<u32>,
    points: Points,
    /// Of R_NN.
    local: linalg::Factor,
    /// v
    loading: Vec<f64>,
    /// b
    pub(super) weights: Vec<f64>,
    /// vᵀv + bᵀc
    pub(super) explained: f64,
}

impl<'a> Regression<'a> {
    /// `part` is the kernel, or the component of it that the query has.
    pub(super) fn new(factor: &'a Factor, part: &Covariance, query: Span<'a>, neighbours: Vec<u32>) -> Result<Self> {
        let points = factor.graph.nodes.select(&neighbours.iter().map(|&node| node as usize).collect::<Vec<_>>());
        let local = factor_with_jitter(factor, &points, &neighbours)?;
        let (mut loading, mut weights) = (vec![0.0; factor.rank()], vec![0.0; neighbours.len()]);
        part.fill(Pairs::grid(query, points.all()), &mut weights);
        if let Some(low_rank) = &factor.low_rank {
            part.fill(Pairs::grid(query, low_rank.basis.problem.x.all()), &mut loading);
            low_rank.basis.factor.forward(&mut loading);
            add_scaled(&mut weights, -1.0, &low_rank.loadings.dots(&neighbours, &loading));
        }
        local.forward(&mut weights);
        let explained = dot(&loading, &loading) + dot(&weights, &weights);
        local.backward(&mut weights);
        Ok(Self { factor, query, neighbours, points, local, loading, weights, explained })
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
        if let Some(low_rank) = &self.factor.low_rank {
            low_rank.loadings.add_rows(&mut spread, -1.0, &self.neighbours, &self.weights);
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
        if let Some(low_rank) = &self.factor.low_rank {
            low_rank.precision.backward(&mut by_loading);
            add_scaled(&mut by_cross, -1.0, &low_rank.loadings.dots(&self.neighbours, &by_loading));
            self.local.solve(&mut by_cross);
        }
        add_scaled(&mut by_loading, -1.0, &self.loading);
        add_scaled(&mut by_cross, -1.0, &self.weights);
        let (kernel, mut slopes) = (&self.factor.problem.kernel, self.slopes(by_loading, &by_cross));
        if !kernel.is_stationary() {
            kernel.add_slopes(Pairs::diagonal(self.query), &mut [(&[1.0], &mut slopes)]);
        }
        slopes.into_iter().map(|half| 2.0 * half).collect()
    }

    /// The slopes of a quantity with these derivatives by v and by c.
    fn slopes(&self, mut by_loading: Vec<f64>, by_cross: &[f64]) -> Vec<f64> {
        let (kernel, mut slopes) = (&self.factor.problem.kernel, vec![0.0; self.points.width()]);
        kernel.add_slopes(Pairs::grid(self.points.all(), self.query), &mut [(by_cross, &mut slopes)]);
        if let Some(low_rank) = &self.factor.low_rank {
            low_rank.loadings.add_rows(&mut by_loading, -1.0, &self.neighbours, by_cross);
            low_rank.basis.factor.backward(&mut by_loading);
            let pairs = Pairs::grid(low_rank.basis.problem.x.all(), self.query);
            kernel.add_slopes(pairs, &mut [(&by_loading, &mut slopes)]);
        }
        slopes
    }
}

/// A query has more neighbours than a node, so it may need more jitter than the evidence did.
fn factor_with_jitter(factor: &Factor, points: &Points, nodes: &[u32]) -> Result<linalg::Factor> {
    let (gram, loadings) = (factor.problem.kernel.gram(points.all())?, factor.low_rank.as_ref().map(|of| &of.loadings));
    let (priors, mut matrix) = (gram.diagonal.clone(), Remainder { gram, loadings, nodes });
    Jitter::climb(|jitter| {
        let noise = |i: usize| factor.pooling.noise[nodes[i] as usize] + jitter.added(priors[i], 0.0);
        matrix.gram.diagonal.iter_mut().enumerate().for_each(|(i, variance)| *variance = priors[i] + noise(i));
        let local = linalg::Factor::new(&matrix).map_err(|failure| explain(failure, too_large))?;
        let is_rejected = |&(i, value): &(usize, f64)| !is_clear(value, priors[i], noise(i));
        let rejected = local.diagonal().map(|pivot| pivot * pivot).enumerate().find(is_rejected);
        rejected.map_or(Ok(local), |(_, value)| Err(Error::indefinite_kernel(value)))
    })
}

/// R_NN
struct Remainder<'a> {
    gram: Gram<'a>,
    loadings: Option<&'a Table>,
    nodes: &'a [u32],
}

impl Entries for Remainder<'_> {
    fn size(&self) -> usize {
        self.nodes.len()
    }

    fn flops_per_entry(&self) -> usize {
        self.gram.flops_per_entry() + self.loadings.map_or(0, |loadings| 2 * loadings.view().ncols())
    }

    /// Before the loadings are taken away, since only its scale is read.
    fn diagonal(&self) -> Cow<'_, [f64]> {
        self.gram.diagonal()
    }

    fn fill(&self, rows: Range<usize>, columns: Range<usize>, out: &mut [f64]) {
        self.gram.fill(rows.clone(), columns.clone(), out);
        if let Some(loadings) = self.loadings {
            let (width, sides) = (columns.len(), [&self.nodes[rows], &self.nodes[columns]]);
            loadings.products(sides, |_| width, |i, j, product| out[i * width + j] -= product);
        }
    }
}
