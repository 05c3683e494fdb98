//! The gradient of the nodes' evidence. It is that of Σ −½(ln d + E e²/d) with the posterior of z held still, where a
//! node with the contrast u has the error e = uᵀ(r − Vᵀz) and the variance d = uᵀRu. With ρ = r − Vᵀμ for the mean μ of
//! z, ē = uᵀρ, w = Vu and g = (MMᵀ)⁻¹w, a node's term has the derivatives
//!
//! ```text
//! by R:  p uᵀ                              p = ½((ē² + wᵀg)/d² − 1/d) u + R_NN⁻¹(ēρ + Vᵀg)_N / d
//! by V:  ((ēμ − g)/d − Vp) uᵀ − w pᵀ
//! ```
//!
//! of which the second includes R = K − VᵀV + noise. Terms in ē are summed over the columns of the targets.

use std::array::from_fn;
use std::ops::Range;

use ndarray::{Array2, ArrayView2, Axis};

use super::Hybrid;
use super::graph::too_large;
use super::local::{BLOCK, add_multiples};
use super::low_rank::{LowRank, Outer, transposed};
use crate::core::linalg::{self, Across, LANES, dots};
use crate::core::parallel::{self, blocks};
use crate::core::vectors::{add_scaled, dot, rows_of, rows_of_mut};
use crate::error::Result;
use crate::solver::{Gradient, basis};

/// The derivatives of the terms of a block of nodes.
struct Part {
    by_kernel: Vec<f64>,
    /// By the noise of nodes outside the block.
    by_noise: Vec<(usize, f64)>,
    by_loadings: Vec<Outer>,
}

impl Hybrid {
    pub(super) fn gradient_of_nodes(&self) -> Result<Gradient> {
        let (factor, low_rank) = (&*self.factor, self.factor.low_rank.as_ref());
        let mut kernel = vec![0.0; factor.problem.kernel.parameter_count];
        let mut noise = vec![0.0; factor.graph.nodes.len()];
        let covariance = low_rank.map(|part| part.precision.inverse()).transpose().map_err(too_large)?;
        let mut by_loadings = linalg::zeros(noise.len(), factor.rank()).map_err(too_large)?;
        for round in factor.rounds() {
            let tasks = blocks(round.clone(), BLOCK).zip(noise[round].chunks_mut(BLOCK));
            let parts = parallel::map(factor.flops().saturating_mul(2), tasks, |(block, by_noise)| {
                self.differentiate(block, low_rank.zip(covariance.as_ref()), by_noise)
            });
            let mut terms = Vec::new();
            for part in parts {
                add_scaled(&mut kernel, 1.0, &part.by_kernel);
                part.by_noise.into_iter().for_each(|(node, slope)| noise[node] += slope);
                terms.extend(part.by_loadings);
            }
            if low_rank.is_some() {
                factor.scatter(&terms, by_loadings.view_mut());
            }
        }
        low_rank.inspect(|part| self.add_through_loadings(part, by_loadings.view(), &mut kernel));
        Ok(Gradient { kernel, noise })
    }

    /// `low_rank` comes with the covariance of z.
    fn differentiate(
        &self,
        block: Range<usize>,
        low_rank: Option<(&LowRank, &Array2<f64>)>,
        by_noise: &mut [f64],
    ) -> Part {
        let (factor, mut local) = (&*self.factor, self.factor.local());
        let by_kernel = vec![0.0; factor.problem.kernel.parameter_count];
        let mut part = Part { by_kernel, by_noise: Vec::new(), by_loadings: Vec::new() };
        for nodes in blocks(block.clone(), LANES) {
            factor.factor_around(nodes.clone(), &mut local);
            let (u, d) = (local.contrast(), *local.variances());
            let per_d: Across = from_fn(|lane| if lane < nodes.len() { d[lane].recip() } else { 0.0 });
            let (mut p, mut of_u) = (vec![[0.0; LANES]; u.len()], per_d.map(|per_d| -0.5 * per_d));
            // w, and (ēμ − g)/d, which begins as −g/d.
            let [mut w, mut direct] = [(); 2].map(|()| Array2::zeros((nodes.len(), factor.rank())));
            if let Some((low_rank, covariance)) = low_rank {
                factor.write_contrasts(low_rank, nodes.clone(), w.view_mut());
                linalg::multiply_add(direct.view_mut(), 1.0, w.view(), covariance.view());
                for (lane, (w, g)) in rows_of(w.view()).zip(rows_of_mut(direct.view_mut())).enumerate() {
                    let along = low_rank.loadings.dots(&local.members(lane), g);
                    p.iter_mut().zip(along).for_each(|(p, along)| p[lane] = along * per_d[lane]);
                    of_u[lane] += 0.5 * dot(w, g) * per_d[lane].powi(2);
                    g.iter_mut().for_each(|g| *g *= -per_d[lane]);
                }
            }
            for (rho, mu) in self.remainders.iter().zip(&*self.amounts) {
                let rho = local.gather(rho);
                let e = dots(&u, &rho);
                let of_rho: Across = from_fn(|lane| e[lane] * per_d[lane]);
                of_u = from_fn(|lane| of_u[lane] + 0.5 * of_rho[lane].powi(2));
                add_multiples(&mut p, &of_rho, &rho);
                if low_rank.is_some() {
                    rows_of_mut(direct.view_mut()).zip(of_rho).for_each(|(row, factor)| add_scaled(row, factor, mu));
                }
            }
            p = local.solve(p);
            add_multiples(&mut p, &of_u, &u);
            for (members, (p, u)) in local.members.iter().zip(p.iter().zip(&u)) {
                for (lane, member) in members[..nodes.len()].iter().map(|member| *member as usize).enumerate() {
                    match by_noise.get_mut(member.wrapping_sub(block.start)) {
                        Some(slope) => *slope += p[lane] * u[lane],
                        None => part.by_noise.push((member, p[lane] * u[lane])),
                    }
                }
            }
            local.add_gradient(&p, &u, &mut part.by_kernel);
            if let Some((low_rank, _)) = low_rank {
                let negated = Array2::from_shape_fn((nodes.len(), p.len()), |(lane, slot)| -p[slot][lane]);
                for (lane, (row, negated)) in rows_of_mut(direct.view_mut()).zip(rows_of(negated.view())).enumerate() {
                    low_rank.loadings.add_rows(row, 1.0, &local.members(lane), negated);
                }
                let weights = factor.contrasts(nodes.clone());
                part.by_loadings.push(Outer { nodes: nodes.clone(), vectors: direct, weights });
                part.by_loadings.push(Outer { nodes, vectors: w, weights: negated });
            }
        }
        part
    }

    /// The derivative G by V makes L⁻ᵀG that by k(Z, X), and −½ L⁻ᵀGVᵀL⁻¹ that by k(Z, Z).
    fn add_through_loadings(&self, low_rank: &LowRank, slopes: ArrayView2<f64>, gradient: &mut [f64]) {
        let (LowRank { basis, loadings, .. }, nodes) = (low_rank, &self.factor.graph.nodes);
        let tasks = blocks(0..nodes.len(), basis::BLOCK).zip(slopes.axis_chunks_iter(Axis(0), basis::BLOCK));
        let parts = parallel::map(basis.flops(nodes.len(), 1), tasks, |(rows, slopes)| {
            let (mut slopes, mut part) = (transposed(slopes), vec![0.0; gradient.len()]);
            basis.factor.backward_many(slopes.view_mut());
            basis.add_gradient(nodes.span(rows), slopes.view(), &mut part);
            part
        });
        let mut whitened = Array2::zeros((basis.len(), basis.len()));
        linalg::multiply_add(whitened.view_mut(), -0.5, slopes.t(), loadings.view());
        let through_basis = basis.gradient_of(basis.unwhiten(whitened).view());
        parts.iter().chain([&through_basis]).for_each(|part| add_scaled(gradient, 1.0, part));
    }
}
