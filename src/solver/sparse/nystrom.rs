//! The matrix A = VᵀV + Λ that stands in for K + Λ, where V = L⁻¹k(Z, X) and Λ holds the noise. All that is kept of V
//! is B = I + VΛ⁻¹Vᵀ = MMᵀ, since A⁻¹ = Λ⁻¹ − Λ⁻¹VᵀB⁻¹VΛ⁻¹ and |A| = |B||Λ|.

use std::sync::Arc;

use ndarray::{Array2, ArrayView2, ArrayViewMut2};

use super::{Inducing, Sparse, too_large};
use crate::core::linalg::{self, Factor, Failure};
use crate::core::segments::{Joined, Segment};
use crate::core::vectors::{column_products, dot, multiply, products, rows_of, rows_of_mut};
use crate::error::{Error, Result};
use crate::input::Points;
use crate::solver::basis::Basis;
use crate::solver::jitter::{Jitter, is_clear};
use crate::solver::{Factorisation, LeftOut, Plan, Problem, Solution, columns, ensure_room, explain};

/// Noise of this share of a row's variance costs B at most half of its digits.
const AMPLE_NOISE: f64 = 1e-8;

#[derive(Debug)]
pub(super) struct Rows {
    pub(super) problem: Problem,
    /// The diagonal of K.
    pub(super) priors: Vec<f64>,
    /// The diagonal of Λ⁻¹.
    pub(super) precisions: Vec<f64>,
}

/// All that the factor needs of the rows. Those of two sets of rows add.
#[derive(Debug)]
pub(super) struct Sums {
    /// B − I
    pub(super) information: Array2<f64>,
    /// tr Λ⁻¹K
    variance: f64,
    /// log |Λ|
    log_noise: f64,
    /// The least noise of a row, as a share of its prior variance.
    least_noise: f64,
}

#[derive(Debug)]
pub(super) struct Nystrom {
    pub(super) rows: Joined<Rows>,
    inducing: Inducing,
    pub(super) basis: Arc<Basis>,
    pub(super) sums: Sums,
    /// M
    pub(super) factor: Factor,
    /// tr Λ⁻¹(K − VᵀV): the prior variance that the inducing points leave out, in units of the noise.
    pub(super) lost_variance: f64,
}

impl Rows {
    pub(super) fn new(problem: Problem) -> Result<Self> {
        ensure_room(problem.len(), 2)?;
        let priors = problem.kernel.variances(problem.x.all())?;
        let precisions = (0..problem.len()).map(|row| problem.noise(row).recip()).collect();
        // Unlike a dense solve, this one divides by the noise, and so has no answer where that is below rounding.
        let has_noise =
            |(row, prior): (usize, &f64)| problem.noise(row) > 0.0 && problem.noise(row) >= Jitter::LADDER[1].0 * prior;
        if let Some((row, _)) = priors.iter().enumerate().find(|&row| !has_noise(row)) {
            return Err(Error::indefinite_kernel(0.0).at_row(Some(row)));
        }
        Ok(Self { problem, priors, precisions })
    }

    /// TᵀΛ⁻¹T
    pub(super) fn squares(&self, targets: &[Vec<f64>]) -> Array2<f64> {
        let weighted: Vec<_> = targets.iter().map(|column| products(column, &self.precisions)).collect();
        let mut squares = columns::symmetric(targets.len(), |i, j| dot(&weighted[i], &targets[j]));
        self.problem.ranks.sum(&mut squares);
        squares
    }
}

impl Segment for Rows {
    fn rows(&self) -> usize {
        self.problem.len()
    }

    fn join(&self, later: &Self) -> Self {
        let (priors, precisions) =
            ([&self.priors[..], &later.priors].concat(), [&self.precisions[..], &later.precisions].concat());
        Self { problem: self.problem.join(&later.problem), priors, precisions }
    }
}

impl Nystrom {
    /// Also gives VΛ⁻¹T, which costs little while V is at hand.
    pub(super) fn new(rows: Rows, inducing: Inducing, targets: &[Vec<f64>]) -> Result<(Self, Vec<Vec<f64>>)> {
        let basis = Basis::without_noise(rows.problem.kernel.clone(), inducing.points.clone())?;
        let (sums, projections) = summarise(&rows, &basis, targets)?;
        Ok((Self::from_sums(Joined::new(rows), inducing, basis.into(), sums)?, projections))
    }

    /// With some `later` rows, and VΛ⁻¹T of those alone.
    pub(super) fn extend(&self, later: Rows, targets: &[Vec<f64>]) -> Result<(Self, Vec<Vec<f64>>)> {
        let ((added, projections), held) = (summarise(&later, &self.basis, targets)?, &self.sums);
        let sums = Sums {
            information: added.information + &held.information,
            variance: added.variance + held.variance,
            log_noise: added.log_noise + held.log_noise,
            least_noise: added.least_noise.min(held.least_noise),
        };
        Ok((
            Self::from_sums(self.rows.followed_by(later), self.inducing.clone(), self.basis.clone(), sums)?,
            projections,
        ))
    }

    fn from_sums(rows: Joined<Rows>, inducing: Inducing, basis: Arc<Basis>, sums: Sums) -> Result<Self> {
        let factor = factor_shifted(&sums.information, 1.0).map_err(|failure| explain(failure, too_large))?;
        let is_pivot_clear = |(pivot, entry): (f64, &f64)| is_clear(pivot * pivot, 1.0 + entry, 0.0);
        if !factor.diagonal().zip(sums.information.diag()).all(is_pivot_clear) && sums.least_noise < AMPLE_NOISE {
            return Err(Error::indefinite_kernel(0.0));
        }
        let (whole, kept) = (sums.variance, sums.information.diag().sum());
        if basis.problem.kernel.has_custom_part && kept > 1.001 * whole {
            return Err(Error::indefinite_kernel(whole - kept));
        }
        Ok(Self { rows, inducing, basis, sums, factor, lost_variance: (whole - kept).clamp(0.0, f64::INFINITY) })
    }

    /// Whether a pass must whiten each row. Whitening its sums or coefficients instead saves a factor of m, but
    /// magnifies rounding by 1 / noise.
    pub(super) fn has_little_noise(&self) -> bool {
        self.sums.least_noise < 100.0 * AMPLE_NOISE
    }

    /// VΛ⁻¹T
    fn project(&self, targets: &[Vec<f64>]) -> Vec<Vec<f64>> {
        let (Rows { problem, precisions, .. }, basis, whitens) = (&*self.rows, &self.basis, self.has_little_noise());
        let start = || Array2::<f64>::zeros((targets.len(), basis.len()));
        let runs = basis.sweep(problem.x.all(), (whitens, whitens.into()), start, |sums, rows, cross| {
            let weighted = targets.iter().map(|column| products(&column[rows.clone()], &precisions[rows.clone()]));
            add_products(sums.view_mut(), cross.view(), weighted);
        });
        let mut sums = runs.iter().fold(start(), |total, run| total + run);
        problem.ranks.sum(&mut sums);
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
        self.rows.problem.clone()
    }

    fn jitter(&self) -> f64 {
        self.rows.first_segment().problem.jitter.0
    }

    fn complexity(&self) -> f64 {
        self.factor.log_determinant() + self.sums.log_noise + self.lost_variance
    }

    fn solve(self: Arc<Self>, targets: Vec<Vec<f64>>) -> Arc<dyn Solution> {
        let projections = self.project(&targets);
        let squares = self.rows.squares(&targets);
        Arc::new(Sparse::new(self, Joined::new(targets), projections, squares))
    }

    /// The inducing points stay when a row is left out.
    fn left_out(&self) -> LeftOut {
        let runs = self.basis.sweep(self.rows.problem.x.all(), (true, 2), Vec::new, |results, rows, mut cross| {
            let kept = column_products(cross.view(), cross.view());
            self.factor.forward_many(cross.view_mut());
            let uncertain = column_products(cross.view(), cross.view());
            results.extend(rows.enumerate().map(|(i, row)| {
                let noise = self.rows.problem.noise(row);
                // Rounding must not make the other rows worse than none.
                let precision = ((1.0 - uncertain[i] / noise) / noise).max((noise + kept[i]).recip());
                (precision, (self.rows.priors[row] - kept[i]).max(0.0))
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

/// The sums and VΛ⁻¹T. Whitening before the products doubles their cost, but keeps the condition number of k(Z, Z) out
/// of them.
fn summarise(rows: &Rows, basis: &Basis, targets: &[Vec<f64>]) -> Result<(Sums, Vec<Vec<f64>>)> {
    let (Rows { problem, priors, precisions }, size) = (rows, basis.len());
    // The lists include those of the calls which can't fail, such as `weights`.
    basis.ensure_room(problem.len(), 2, 3 + 2 * targets.len())?;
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
    let log_noise = precisions.chunks(1024).map(|block| -block.iter().map(|p| p.ln()).sum::<f64>()).sum();
    let least_noise = priors.iter().zip(precisions).fold(0.0, |most: f64, (prior, p)| most.max(prior * p)).recip();
    let mut sums = Sums { information, variance: dot(priors, precisions), log_noise, least_noise };
    problem
        .ranks
        .sum(sums.information.iter_mut().chain(&mut projections).chain([&mut sums.variance, &mut sums.log_noise]));
    problem.ranks.least([&mut sums.least_noise]);
    Ok((sums, rows_of(projections.view()).map(<[f64]>::to_vec).collect()))
}

/// The factor of `matrix` + `shift`·I.
pub(super) fn factor_shifted(matrix: &Array2<f64>, shift: f64) -> Result<Factor, Failure> {
    let mut shifted = linalg::zeros(matrix.nrows(), matrix.ncols())?;
    shifted.assign(matrix);
    shifted.diag_mut().mapv_inplace(|entry| entry + shift);
    Factor::new(&shifted.view())
}
