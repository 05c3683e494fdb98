//! The low-rank part of the function, Vᵀz, with V = L⁻¹k(Z, X) for the inducing points Z and a standard normal z.
//! Given the rows, z has the precision I + VR⁻¹Vᵀ = MMᵀ, where R⁻¹ is Vecchia's factor of the remainder.

use std::ops::Range;
use std::sync::Arc;

use ndarray::{Array2, ArrayView2, ArrayViewMut2, Axis, aview1, s};

use super::factor::Factor;
use super::graph::too_large;
use super::local::BLOCK;
use crate::core::linalg::{self, Table};
use crate::core::parallel::{self, blocks};
use crate::core::simd::with_simd;
use crate::core::vectors::{add_scaled, column_products, dot, rows_of, rows_of_mut};
use crate::error::Result;
use crate::input::Points;
use crate::kernel::Covariance;
use crate::ranks::Ranks;
use crate::solver::basis::{self, Basis};
use crate::solver::{Jitter, Problem, explain};

/// The inducing values are given this noise, as a share of their variance. Any amount leaves the remainder a
/// covariance, and this much keeps it clear of rounding at the inducing points themselves.
const NUGGET: Jitter = Jitter(1e-8);

#[derive(Debug)]
pub(super) struct LowRank {
    pub(super) basis: Arc<Basis>,
    /// Vᵀ, with a row for each node.
    pub(super) loadings: Table,
    /// M, once the remainder is factored.
    pub(super) precision: linalg::Factor,
}

/// For each of some nodes, a vector, and a weight for each of its neighbours and then for itself.
pub(super) struct Outer {
    pub(super) nodes: Range<usize>,
    pub(super) vectors: Array2<f64>,
    pub(super) weights: Array2<f64>,
}

impl LowRank {
    pub(super) fn basis(kernel: &Arc<Covariance>, points: &Arc<Points>) -> Result<Arc<Basis>> {
        Basis::new(NUGGET.add_to(&Problem::new(kernel.clone(), points.clone(), 0.0, None))?).map(Arc::new)
    }

    pub(super) fn new(basis: Arc<Basis>, nodes: &Points) -> Result<Self> {
        let mut loadings = Table::zeros(nodes.len(), basis.len()).map_err(too_large)?;
        let mut all = loadings.view_mut();
        let tasks = blocks(0..nodes.len(), basis::BLOCK).zip(all.axis_chunks_iter_mut(Axis(0), basis::BLOCK));
        parallel::map(basis.flops(nodes.len(), 1), tasks, |(rows, out)| {
            let mut cross = Array2::zeros((basis.len(), rows.len()));
            basis.problem.kernel.fill_block(basis.problem.x.all(), nodes.span(rows), cross.view_mut());
            basis.factor.forward_many(cross.view_mut());
            linalg::copy_transposed(out, cross.view());
        });
        Ok(Self { basis, loadings, precision: linalg::Factor::default() })
    }

    pub(super) fn len(&self) -> usize {
        self.basis.len()
    }

    /// Vᵀz
    pub(super) fn values(&self, z: &[f64]) -> Vec<f64> {
        let loadings = self.loadings.view();
        let tasks = loadings.axis_chunks_iter(Axis(0), 8 * BLOCK);
        let of_block = |block: ArrayView2<f64>| rows_of(block).map(|row| dot(row, z)).collect::<Vec<_>>();
        parallel::map(loadings.len().saturating_mul(16), tasks, of_block).concat()
    }

    /// (MMᵀ)⁻¹V`weights`, which is the mean of z given r if the weights are R⁻¹r.
    pub(super) fn mean(&self, weights: &[f64], ranks: &Ranks) -> Vec<f64> {
        let (loadings, zero) = (self.loadings.view(), || vec![0.0; self.len()]);
        let tasks = loadings.axis_chunks_iter(Axis(0), 8 * BLOCK).zip(weights.chunks(8 * BLOCK));
        let parts = parallel::map(loadings.len().saturating_mul(16), tasks, |(block, weights)| {
            let mut sum = zero();
            rows_of(block).zip(weights).for_each(|(row, weight)| add_scaled(&mut sum, *weight, row));
            sum
        });
        let mut mean = zero();
        parts.iter().for_each(|part| add_scaled(&mut mean, 1.0, part));
        ranks.sum(&mut mean);
        self.precision.solve(&mut mean);
        mean
    }
}

impl Factor {
    /// Writes V u for the contrast u = (−b, 1) of each of these nodes, as rows.
    pub(super) fn write_contrasts(&self, low_rank: &LowRank, nodes: Range<usize>, mut out: ArrayViewMut2<f64>) {
        out.assign(&low_rank.loadings.view().slice(s![nodes.clone(), ..]));
        for (node, row) in nodes.zip(rows_of_mut(out)) {
            low_rank.loadings.add_rows(row, -1.0, self.graph.neighbours(node..node + 1), self.weights_of(node));
        }
    }

    /// The contrasts of these nodes, as rows.
    pub(super) fn contrasts(&self, nodes: Range<usize>) -> Array2<f64> {
        let mut contrasts = Array2::ones((nodes.len(), self.graph.count + 1));
        for (node, mut u) in nodes.zip(contrasts.rows_mut()) {
            u.slice_mut(s![..-1]).zip_mut_with(&aview1(self.weights_of(node)), |u, b| *u = -b);
        }
        contrasts
    }

    /// The runs of nodes whose vectors of m numbers are held at once. Each has a few blocks for every thread.
    pub(super) fn rounds(&self) -> impl Iterator<Item = Range<usize>> {
        blocks(0..self.graph.nodes.len(), 8 * BLOCK * parallel::threads(self.flops()))
    }

    /// What it costs to read the loadings of the neighbours of this many nodes, which memory limits.
    fn flops_of_reading(&self, low_rank: &LowRank, nodes: usize) -> usize {
        parallel::flops([8, nodes, self.graph.count + 1, low_rank.len()])
    }

    /// M
    pub(super) fn precision(&self, low_rank: &LowRank) -> Result<linalg::Factor> {
        let mut precision = linalg::zeros(low_rank.len(), low_rank.len()).map_err(too_large)?;
        precision.diag_mut().fill(self.problem.ranks.is_first().into());
        for round in self.rounds() {
            let mut whitened = linalg::zeros(round.len(), low_rank.len()).map_err(too_large)?;
            let tasks = blocks(round.clone(), BLOCK).zip(whitened.axis_chunks_iter_mut(Axis(0), BLOCK));
            parallel::map(self.flops_of_reading(low_rank, round.len()), tasks, |(nodes, mut out)| {
                self.write_contrasts(low_rank, nodes.clone(), out.view_mut());
                out.rows_mut().into_iter().zip(&self.std_devs[nodes]).for_each(|(mut row, s)| row *= s.recip());
            });
            linalg::add_lower_gram(precision.view_mut(), 1.0, whitened.view());
        }
        linalg::mirror_lower(precision.view_mut());
        self.problem.kernel.ensure_finite("a sum over the observations", &precision)?;
        self.problem.ranks.sum(&mut precision);
        linalg::Factor::new(&precision.view()).map_err(|failure| explain(failure, too_large))
    }

    /// Adds each node's vector, times each of its weights, to the row of `sums` that the weight belongs to. Threads
    /// take bands of columns, so that none writes where another does.
    pub(super) fn scatter(&self, terms: &[Outer], mut sums: ArrayViewMut2<f64>) {
        let flops = parallel::flops([8, terms.iter().map(|term| term.weights.len()).sum(), sums.ncols()]);
        let width = sums.ncols().div_ceil(parallel::threads(flops)).next_multiple_of(32);
        parallel::map(flops, sums.axis_chunks_iter_mut(Axis(1), width).enumerate(), |(band, mut sums)| {
            with_simd!(|_simd| for Outer { nodes, vectors, weights } in terms {
                for ((node, vector), weights) in nodes.clone().zip(rows_of(vectors.view())).zip(rows_of(weights.view()))
                {
                    for (slot, weight) in weights.iter().enumerate() {
                        let row = self.graph.neighbours(node..node + 1).get(slot).map_or(node, |row| *row as usize);
                        let row = sums.row_mut(row).into_slice().expect("the rows are contiguous");
                        row.iter_mut().zip(&vector[band * width..]).for_each(|(sum, value)| *sum += weight * value);
                    }
                }
            })
        });
    }

    /// What the low-rank part takes from the diagonal of R⁻¹: the squared length of each column of M⁻¹VR⁻¹.
    pub(super) fn lost_precisions(&self, low_rank: &LowRank) -> Vec<f64> {
        let len = self.graph.nodes.len();
        let mut sums = Array2::zeros((len, low_rank.len()));
        for round in self.rounds() {
            let terms = parallel::map(self.flops_of_reading(low_rank, round.len()), blocks(round, BLOCK), |nodes| {
                let mut vectors = Array2::zeros((nodes.len(), low_rank.len()));
                self.write_contrasts(low_rank, nodes.clone(), vectors.view_mut());
                let variances = aview1(&self.std_devs[nodes.clone()]).pow2().insert_axis(Axis(1));
                Outer { weights: self.contrasts(nodes.clone()) / variances, nodes, vectors }
            });
            self.scatter(&terms, sums.view_mut());
        }
        let squares =
            parallel::map(low_rank.basis.flops(len, 1), sums.axis_chunks_iter(Axis(0), basis::BLOCK), |rows| {
                let mut columns = transposed(rows);
                low_rank.precision.forward_many(columns.view_mut());
                column_products(columns.view(), columns.view())
            });
        squares.concat()
    }
}

/// In the standard layout.
pub(super) fn transposed(rows: ArrayView2<f64>) -> Array2<f64> {
    let mut columns = Array2::zeros((rows.ncols(), rows.nrows()));
    linalg::copy_transposed(columns.view_mut(), rows);
    columns
}
