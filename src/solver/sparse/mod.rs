//! The collapsed bound of Titsias ("Variational learning of inducing variables in sparse Gaussian processes", 2009),
//! in O(nm²) time and O(n + m²) memory for m inducing points:
//!
//! ```text
//! F = log N(r | 0, A) − ½ tr Λ⁻¹(K − VᵀV)
//! ```
//!
//! [`nystrom`] defines the matrices. The whitened values at the inducing points have the posterior mean B⁻¹VΛ⁻¹r and
//! covariance B⁻¹, and the function follows its prior given them.

mod gradient;
mod nystrom;
mod selection;

use std::borrow::Cow;
use std::ops::Range;
use std::sync::{Arc, OnceLock};

use ndarray::{Array2, ArrayView2};
use nystrom::{Nystrom, factor_shifted};
use rand::Rng;
use rand_distr::{Distribution, StandardNormal};
pub(crate) use selection::Inducing;

use super::columns::{self, Targets};
use super::expansion::Expansion;
use super::{Factorisation, Gradient, Predictor, Problem, Solution};
use crate::core::linalg::{Factor, OutOfMemory};
use crate::core::vectors::{add_scaled, dot, products, rows_of};
use crate::error::{Error, Result};
use crate::input::ensure_points;

#[derive(Debug)]
struct Sparse {
    nystrom: Arc<Nystrom>,
    targets: Targets,
    /// VΛ⁻¹T
    projections: Vec<Vec<f64>>,
    /// Around the inducing points, with L, B⁻¹VΛ⁻¹T and M.
    expansion: Arc<Expansion>,
    /// A⁻¹T, once a pass over the rows has found it.
    weights: OnceLock<Vec<Vec<f64>>>,
}

pub(super) fn solve(problem: Problem, targets: Targets, inducing: &Inducing) -> Result<Arc<dyn Solution>> {
    ensure_points("inducing_points", inducing.points.view(), Some(problem.x.width()))?;
    let (nystrom, projections) = Nystrom::new(problem, inducing.clone(), &targets)?;
    Ok(Arc::new(Sparse::new(Arc::new(nystrom), targets, projections)))
}

impl Sparse {
    fn new(nystrom: Arc<Nystrom>, targets: Targets, projections: Vec<Vec<f64>>) -> Self {
        let mut means = projections.clone();
        means.iter_mut().for_each(|mean| nystrom.factor.solve(mean));
        let expansion = Arc::new(nystrom.basis.expansion(means).with_precision(nystrom.factor.clone()));
        Self { nystrom, targets, projections, expansion, weights: OnceLock::new() }
    }

    /// TᵀΛ⁻¹T − SᵀS, with S = `factor`⁻¹VΛ⁻¹T.
    fn gram_by(&self, factor: &Factor) -> Array2<f64> {
        let mut solved = self.projections.clone();
        solved.iter_mut().for_each(|column| factor.forward(column));
        let weighted: Vec<_> = self.targets.iter().map(|column| products(column, &self.nystrom.precisions)).collect();
        let entry = |i: usize, j: usize| dot(&weighted[i], &self.targets[j]) - dot(&solved[i], &solved[j]);
        let mut gram = columns::symmetric(solved.len(), entry);
        gram.diag_mut().mapv_inplace(|squares| squares.clamp(0.0, f64::INFINITY));
        gram
    }

    /// α = Λ⁻¹(r − Vᵀz) in some rows, for each column. If `cross` is k(Z, X) and not V, it takes w = L⁻ᵀz for z. That
    /// saves a factor of m, but w may be large, and its rounding is then magnified by 1 / noise.
    fn weights_of(&self, rows: Range<usize>, cross: ArrayView2<f64>, is_whitened: bool) -> Vec<Vec<f64>> {
        let of_column = |(targets, coefficients): (&Vec<f64>, &Vec<f64>)| {
            let mut errors = targets[rows.clone()].to_vec();
            rows_of(cross).zip(coefficients).for_each(|(row, factor)| add_scaled(&mut errors, -factor, row));
            products(&errors, &self.nystrom.precisions[rows.clone()])
        };
        let coefficients = if is_whitened { &self.expansion.whitened } else { self.expansion.weights() };
        self.targets.iter().zip(coefficients).map(of_column).collect()
    }

    /// Whole columns, from those of each block of rows.
    fn stack(&self, blocks: &[Vec<Vec<f64>>]) -> Vec<Vec<f64>> {
        let column = |index: usize| blocks.iter().map(|block| &block[index][..]).collect::<Vec<_>>().concat();
        (0..self.targets.len()).map(column).collect()
    }
}

pub(super) fn too_large(memory: OutOfMemory) -> Error {
    Error::too_large("the sparse solver", "use fewer inducing points, or `Solver::scalable()`")(memory)
}

impl Solution for Sparse {
    fn factorisation(&self) -> Arc<dyn Factorisation> {
        self.nystrom.clone()
    }

    fn residuals(&self) -> Cow<'_, [f64]> {
        Cow::from(&self.targets[0])
    }

    fn gram(&self) -> Array2<f64> {
        self.gram_by(&self.nystrom.factor)
    }

    fn weights(&self, column: usize) -> Cow<'_, [f64]> {
        let all = || {
            let (Nystrom { basis, problem, .. }, whitens) = (&*self.nystrom, self.nystrom.has_little_noise());
            let runs = basis.sweep(problem.x.all(), (whitens, whitens.into()), Vec::new, |blocks, rows, cross| {
                blocks.push(self.weights_of(rows, cross.view(), whitens));
            });
            self.stack(&runs.concat())
        };
        Cow::from(&self.weights.get_or_init(all)[column])
    }

    fn combined(&self, mixing: ArrayView2<f64>) -> Arc<dyn Solution> {
        let [targets, projections] = [&self.targets, &self.projections].map(|all| columns::combine(all, mixing));
        Arc::new(Self::new(self.nystrom.clone(), targets.into(), projections))
    }

    fn raw_gradient(&self) -> Result<Gradient> {
        self.differentiate()
    }

    /// With t the lost variance, A ⪯ K + Λ ⪯ A + tΛ. The left bounds the determinant, and the right the misfit.
    fn evidence_gap(&self) -> f64 {
        let lost = self.nystrom.lost_variance;
        let widened = factor_shifted(&self.nystrom.information, 1.0 + lost);
        let least_misfit = widened.map_or(0.0, |factor| self.gram_by(&factor)[[0, 0]] / (1.0 + lost));
        0.5 * (lost + (self.gram()[[0, 0]] - least_misfit).max(0.0))
    }

    /// Interpolates from the prior's values at the inducing points to a draw of theirs.
    fn correction(&self, prior: &[f64], rng: &mut dyn Rng) -> Result<Arc<dyn Predictor>> {
        let Nystrom { basis, factor, .. } = &*self.nystrom;
        let mut draw: Vec<f64> = StandardNormal.sample_iter(&mut *rng).take(basis.len()).collect();
        factor.backward(&mut draw);
        add_scaled(&mut draw, 1.0, &self.expansion.whitened[0]);
        let mut replaced = basis.problem.observe(prior, rng);
        basis.factor.forward(&mut replaced);
        add_scaled(&mut draw, -1.0, &replaced);
        Ok(Arc::new(basis.expansion(vec![draw])))
    }

    fn predictor(self: Arc<Self>) -> Arc<dyn Predictor> {
        self.expansion.clone()
    }
}
