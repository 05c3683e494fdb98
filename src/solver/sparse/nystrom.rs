//! The matrix A = VᵀV + Λ that stands in for K + Λ, where V = L⁻¹k(Z, X) and Λ holds the noise. All that is kept of V
//! is B = I + VΛ⁻¹Vᵀ = MMᵀ, since A⁻¹ = Λ⁻¹ − Λ⁻¹VᵀB⁻¹VΛ⁻¹ and |A| = |B||Λ|.

use std::sync::Arc;

use ndarray::{Array2, ArrayView2, ArrayViewMut2};

use super::{Inducing, Sparse, too_large};
use crate::core::linalg::{self, Factor, Failure};
use crate::core::vectors::{column_products, dot, multiply, products, rows_of, rows_of_mut};
use crate::error::{Error, Result};
use crate::input::Points;
use crate::solver::basis::Basis;
use crate::solver::jitter::{Jitter, is_clear};
use crate::solver::{Factorisation, LeftOut, Plan, Problem, Solution, ensure_room, explain};

/// Noise of this share of a row's variance costs B at most half of its digits.
const AMPLE_NOISE: f64 = 1e-8;

#[derive(Debug)]
pub(super) struct Nystrom {
    pub(super) problem: Problem,
    inducing: Inducing,
    pub(super) basis: Basis,
    /// The diagonal of K.
    pub(super) priors: Vec<f64>,
    /// The diagonal of Λ⁻¹.
    pub(super) precisions: Vec<f64>,
    /// B − I
    pub(super) information: Array2<f64>,
    /// M
    pub(super) factor: Factor,
    /// tr Λ⁻¹(K − VᵀV): the prior variance that the inducing points leave out, in units of the noise.
    pub(super) lost_variance: f64,
    complexity: f64,
}

/// Whether each row has noise of at least this share of its prior variance.
fn has_noise(problem: &Problem, priors: &[f64], share: f64) -> bool {
    priors.iter().enumerate().all(|(row, prior)| problem.noise(row) > 0.0 && problem.noise(row) >= share * prior)
}

impl Nystrom {
    /// Also gives VΛ⁻¹T, which costs little while V is at hand.
    pub(super) fn new(problem: Problem, inducing: Inducing, targets: &[Vec<f64>]) -> Result<(Self, Vec<Vec<f64>>)> {
        ensure_room(problem.len(), 1)?;
        let priors = problem.kernel.variances(problem.x.all())?;
        // Unlike a dense solve, this one divides by the noise, and so has no answer where that is below rounding.
        if !has_noise(&problem, &priors, Jitter::LADDER[1].0) {
            return Err(Error::indefinite_kernel(0.0));
        }
        let basis = Basis::without_noise(problem.kernel.clone(), inducing.points.clone())?;
        // The lists include those of the calls which can't fail, such as `weights`.
        basis.ensure_room(problem.len(), 2, 4 + 2 * targets.len())?;
        let precisions: Vec<f64> = (0..problem.len()).map(|row| problem.noise(row).recip()).collect();
        let (information, projections) = summarise(&problem, &basis, &precisions, targets)?;
        let factor = factor_shifted(&information, 1.0).map_err(|failure| explain(failure, too_large))?;
        let is_pivot_clear = |(pivot, entry): (f64, &f64)| is_clear(pivot * pivot, 1.0 + entry, 0.0);
        if !factor.diagonal().zip(information.diag()).all(is_pivot_clear) && !has_noise(&problem, &priors, AMPLE_NOISE)
        {
            return Err(Error::indefinite_kernel(0.0));
        }
        let (whole, kept) = (dot(&priors, &precisions), information.diag().sum());
        if problem.kernel.has_custom_part && kept > 1.001 * whole {
            return Err(Error::indefinite_kernel(whole - kept));
        }
        let lost_variance = (whole - kept).clamp(0.0, f64::INFINITY);
        let of_noise = precisions.chunks(1024).map(|block| -block.iter().map(|p| p.ln()).sum::<f64>());
        let complexity = factor.log_determinant() + of_noise.sum::<f64>() + lost_variance;
        let nystrom =
            Self { problem, inducing, basis, priors, precisions, information, factor, lost_variance, complexity };
        Ok((nystrom, projections))
    }

    /// Whether a pass must whiten each row. Whitening its sums or coefficients instead saves a factor of m, but
    /// magnifies rounding by 1 / noise.
    pub(super) fn has_little_noise(&self) -> bool {
        !has_noise(&self.problem, &self.priors, 100.0 * AMPLE_NOISE)
    }

    /// VΛ⁻¹T
    fn project(&self, targets: &[Vec<f64>]) -> Vec<Vec<f64>> {
        let (Self { problem, basis, precisions, .. }, whitens) = (self, self.has_little_noise());
        let start = || Array2::<f64>::zeros((targets.len(), basis.len()));
        let runs = basis.sweep(problem.x.all(), (whitens, whitens.into()), start, |sums, rows, cross| {
            let weighted = targets.iter().map(|column| products(&column[rows.clone()], &precisions[rows.clone()]));
            add_products(sums.view_mut(), cross.view(), weighted);
        });
        let mut sums = runs.iter().fold(start(), |total, run| total + run);
        if !whitens {
            basis.factor.forward_many(sums.view_mut().reversed_axes());
        }
        rows_of(sums.view()).map(<[f64]>::to_vec).collect()
    }
}

impl Factorisation for Nystrom {
    fn plan(&self) -> Plan {
        Plan::Sparse(self.inducing.clone())
    }

    fn problem(&self) -> Problem {
        self.problem.clone()
    }

    fn complexity(&self) -> f64 {
        self.complexity
    }

    fn solve(self: Arc<Self>, targets: Vec<Vec<f64>>) -> Arc<dyn Solution> {
        let projections = self.project(&targets);
        Arc::new(Sparse::new(self, targets.into(), projections))
    }

    /// The inducing points stay when a row is left out.
    fn left_out(&self) -> LeftOut {
        let runs = self.basis.sweep(self.problem.x.all(), (true, 2), Vec::new, |results, rows, mut cross| {
            let kept = column_products(cross.view(), cross.view());
            self.factor.forward_many(cross.view_mut());
            let uncertain = column_products(cross.view(), cross.view());
            results.extend(rows.enumerate().map(|(i, row)| {
                let noise = self.problem.noise(row);
                // Rounding must not make the other rows worse than none.
                let precision = ((1.0 - uncertain[i] / noise) / noise).max((noise + kept[i]).recip());
                (precision, (self.priors[row] - kept[i]).max(0.0))
            }));
        });
        let (precisions, unexplained) = runs.into_iter().flatten().unzip();
        LeftOut { precisions, unexplained: Some(unexplained) }
    }

    fn anchors(&self) -> Arc<Points> {
        self.inducing.points.clone()
    }
}

/// Adds the product of `matrix` and each of the `vectors` to a row of `sums`.
fn add_products(sums: ArrayViewMut2<f64>, matrix: ArrayView2<f64>, vectors: impl Iterator<Item = Vec<f64>>) {
    for (sums, vector) in rows_of_mut(sums).zip(vectors) {
        sums.iter_mut().zip(rows_of(matrix)).for_each(|(sum, row)| *sum += dot(row, &vector));
    }
}

/// VΛ⁻¹Vᵀ and VΛ⁻¹T. Whitening before the products doubles their cost, but keeps the condition number of k(Z, Z) out
/// of them.
fn summarise(
    problem: &Problem,
    basis: &Basis,
    precisions: &[f64],
    targets: &[Vec<f64>],
) -> Result<(Array2<f64>, Vec<Vec<f64>>)> {
    let size = basis.len();
    let start = || linalg::zeros(size, size).map(|gram| (gram, Array2::zeros((targets.len(), size))));
    let runs = basis.sweep(problem.x.all(), (true, 2), start, |sums, rows, mut cross| {
        let Ok((gram, projections)) = sums else { return };
        let scales: Vec<f64> = precisions[rows.clone()].iter().map(|precision| precision.sqrt()).collect();
        rows_of_mut(cross.view_mut()).for_each(|v| multiply(v, &scales));
        let scaled = targets.iter().map(|column| products(&column[rows.clone()], &scales));
        add_products(projections.view_mut(), cross.view(), scaled);
        linalg::add_lower_gram(gram.view_mut(), 1.0, cross.t());
    });
    let mut runs = runs.into_iter().map(|run| run.map_err(too_large));
    let (mut information, mut projections) = runs.next().unwrap_or_else(|| start().map_err(too_large))?;
    for run in runs {
        let run = run?;
        information += &run.0;
        projections += &run.1;
    }
    linalg::mirror_lower(information.view_mut());
    problem.kernel.ensure_finite("a sum over the observations", &information)?;
    Ok((information, rows_of(projections.view()).map(<[f64]>::to_vec).collect()))
}

/// The factor of `matrix` + `shift`·I.
pub(super) fn factor_shifted(matrix: &Array2<f64>, shift: f64) -> Result<Factor, Failure> {
    let mut shifted = linalg::zeros(matrix.nrows(), matrix.ncols())?;
    shifted.assign(matrix);
    shifted.diag_mut().mapv_inplace(|entry| entry + shift);
    Factor::new(&shifted.view())
}
