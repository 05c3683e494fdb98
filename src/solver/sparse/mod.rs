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
mod greedy;
mod nystrom;
mod selection;

use std::borrow::Cow;
use std::ops::Range;
use std::sync::{Arc, OnceLock};

use ndarray::{Array2, ArrayView2};
use nystrom::{Nystrom, Rows, factor_shifted};
use rand::Rng;
use rand_distr::{Distribution, StandardNormal};
pub(crate) use selection::Inducing;

use super::columns::{self, Targets};
use super::expansion::Expansion;
use super::{Factorisation, Gradient, Jitter, Predictor, Problem, Solution};
use crate::core::linalg::{Factor, OutOfMemory};
use crate::core::segments::Joined;
use crate::core::vectors::{add_scaled, products, rows_of};
use crate::error::{Error, Result};
use crate::input::ensure_points;

#[derive(Debug)]
struct Sparse {
    nystrom: Arc<Nystrom>,
    targets: Joined<Vec<Vec<f64>>>,
    /// TᵀΛ⁻¹T
    squares: Array2<f64>,
    /// VΛ⁻¹T
    projections: Vec<Vec<f64>>,
    /// Around the inducing points, with L, B⁻¹VΛ⁻¹T and M.
    expansion: Arc<Expansion>,
    /// A⁻¹T, once a pass over the rows has found it.
    weights: OnceLock<Vec<Vec<f64>>>,
}

pub(super) fn solve(problem: Problem, targets: Targets, inducing: &Inducing) -> Result<Arc<dyn Solution>> {
    ensure_points("inducing_points", inducing.points.view(), Some(problem.x.width()))?;
    let rows = Rows::new(problem)?;
    let (nystrom, projections) = Nystrom::new(rows, inducing.clone(), &targets)?;
    let squares = nystrom.rows.squares(&targets);
    Ok(Arc::new(Sparse::new(Arc::new(nystrom), Joined::new(targets), projections, squares)))
}

impl Sparse {
    fn new(
        nystrom: Arc<Nystrom>,
        targets: Joined<Vec<Vec<f64>>>,
        projections: Vec<Vec<f64>>,
        squares: Array2<f64>,
    ) -> Self {
        let mut means = projections.clone();
        means.iter_mut().for_each(|mean| nystrom.factor.solve(mean));
        let expansion = Arc::new(nystrom.basis.expansion(means).with_precision(nystrom.factor.clone()));
        Self { nystrom, targets, squares, projections, expansion, weights: OnceLock::new() }
    }

    /// TᵀΛ⁻¹T − SᵀS, with S = `factor`⁻¹VΛ⁻¹T.
    fn gram_by(&self, factor: &Factor) -> Array2<f64> {
        let mut solved = self.projections.clone();
        solved.iter_mut().for_each(|column| factor.forward(column));
        let mut gram = &self.squares - columns::gram(&solved);
        gram.diag_mut().mapv_inplace(|squares| squares.clamp(0.0, f64::INFINITY));
        gram
    }

    /// α = Λ⁻¹(r − Vᵀz) in some rows, for each column. If `cross` is k(Z, X) and not V, it takes w = L⁻ᵀz for z. That
    /// saves a factor of m, but w may be large, and its rounding is then magnified by 1 / noise.
    fn weights_of(&self, rows: Range<usize>, cross: ArrayView2<f64>, is_whitened: bool) -> Vec<Vec<f64>> {
        let of_column = |(targets, coefficients): (&Vec<f64>, &Vec<f64>)| {
            let mut errors = targets[rows.clone()].to_vec();
            rows_of(cross).zip(coefficients).for_each(|(row, factor)| add_scaled(&mut errors, -factor, row));
            products(&errors, &self.nystrom.rows.precisions[rows.clone()])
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
            let (Nystrom { basis, rows, .. }, whitens) = (&*self.nystrom, self.nystrom.has_little_noise());
            let runs = basis.sweep(rows.problem.x.all(), (whitens, whitens.into()), Vec::new, |blocks, rows, cross| {
                blocks.push(self.weights_of(rows, cross.view(), whitens));
            });
            self.stack(&runs.concat())
        };
        Cow::from(&self.weights.get_or_init(all)[column])
    }

    fn combined(&self, mixing: ArrayView2<f64>) -> Arc<dyn Solution> {
        let [targets, projections] = [&*self.targets, &self.projections].map(|all| columns::combine(all, mixing));
        let squares = self.nystrom.rows.squares(&targets);
        Arc::new(Self::new(self.nystrom.clone(), Joined::new(targets), projections, squares))
    }

    fn raw_gradient(&self) -> Result<Gradient> {
        self.differentiate()
    }

    fn extend(&self, later: &Problem, targets: &[Vec<f64>]) -> Result<Option<Arc<dyn Solution>>> {
        let extended = Rows::new(Jitter(self.nystrom.jitter()).add_to(later)?).and_then(|later| {
            let squares = later.squares(targets) + &self.squares;
            let (nystrom, mut projections) = self.nystrom.extend(later, targets)?;
            projections.iter_mut().zip(&self.projections).for_each(|(sum, earlier)| add_scaled(sum, 1.0, earlier));
            Ok(Self::new(nystrom.into(), self.targets.followed_by(targets.to_vec()), projections, squares))
        });
        match extended {
            // More jitter may yet work.
            Err(Error::InvalidKernel { .. }) => Ok(None),
            other => Ok(Some(Arc::new(other?))),
        }
    }

    /// With t the lost variance, A ⪯ K + Λ ⪯ A + tΛ. The left bounds the determinant, and the right the misfit.
    fn evidence_gap(&self) -> f64 {
        let lost = self.nystrom.lost_variance;
        let widened = factor_shifted(&self.nystrom.sums.information, 1.0 + lost);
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
