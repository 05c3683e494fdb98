//! The matrix A = VᵀV + Λ that stands in for K + Λ, where V = L⁻¹k(Z, X) and Λ holds the noise. All that is kept of V
//! is B = I + VΛ⁻¹Vᵀ = MMᵀ, since A⁻¹ = Λ⁻¹ − Λ⁻¹VᵀB⁻¹VΛ⁻¹ and |A| = |B||Λ|.

use ndarray::Array2;

use super::basis::Basis;
use super::{failed, too_large};
use crate::core::linalg::{self, Factor, Failure};
use crate::core::vectors::{add_scaled, dot, multiply, products, rows_of, rows_of_mut};
use crate::error::{Error, Result};
use crate::solver::Problem;
use crate::solver::jitter::Jitter;

/// Noise of this share of a row's variance costs B at most half of its digits.
const AMPLE_NOISE: f64 = 1e-8;

#[derive(Debug)]
pub(super) struct Nystrom {
    pub(super) problem: Problem,
    pub(super) basis: Basis,
    pub(super) rows: Diagonal,
    /// B − I
    pub(super) information: Array2<f64>,
    /// M
    pub(super) factor: Factor,
    /// tr Λ⁻¹(K − VᵀV): the prior variance that the inducing points leave out, in units of the noise.
    pub(super) lost_variance: f64,
}

/// What each row has to itself.
#[derive(Debug)]
pub(super) struct Diagonal {
    /// The diagonal of K.
    pub(super) priors: Vec<f64>,
    /// The diagonal of Λ⁻¹, jitter included.
    pub(super) precisions: Vec<f64>,
    pub(super) jitter: Jitter,
    /// The smallest share that noise and jitter have of a row's variance.
    least_share: f64,
}

/// All that the posterior needs of a vector t with one value for each row.
#[derive(Clone, Debug)]
pub(super) struct Projection {
    /// VΛ⁻¹t
    pub(super) onto_basis: Vec<f64>,
    /// tᵀΛ⁻¹t
    pub(super) squares: f64,
}

impl Diagonal {
    /// Unlike a dense solve, this one divides by the noise, and so has no answer where that is below rounding.
    fn new(problem: &Problem, priors: &[f64], jitter: Jitter) -> Option<Self> {
        let variances =
            || priors.iter().enumerate().map(|(row, prior)| (prior + problem.noise(row), problem.noise(row)));
        let share = |(variance, noise)| if noise > 0.0 { noise / variance } else { 0.0 };
        let least_share = variances().map(share).fold(1.0, f64::min) + jitter.0;
        let largest = variances().fold(0.0, |largest, (variance, _)| variance.max(largest));
        let precisions = variances().map(|(variance, noise)| (noise + jitter.added(variance, largest)).recip());
        (least_share >= Jitter::LADDER[1].0).then(|| Self {
            priors: priors.to_vec(),
            precisions: precisions.collect(),
            jitter,
            least_share,
        })
    }
}

impl Nystrom {
    /// Also projects the residuals, which costs nothing while V is at hand.
    pub(super) fn new(problem: Problem, basis: Basis, residuals: &[f64]) -> Result<(Self, Projection)> {
        let priors = problem.kernel.variances(problem.x.all())?;
        let (rows, information, factor, projection) = Jitter::least(|jitter| {
            let rows = Diagonal::new(&problem, &priors, jitter).ok_or_else(|| Error::indefinite_kernel(0.0))?;
            let (information, projection) = summarise(&problem, &basis, &rows.precisions, residuals)?;
            let factor = factor_shifted(&information, 1.0).map_err(failed)?;
            let is_clear = |(pivot, entry): (f64, &f64)| Jitter(0.0).accepts(pivot * pivot, 1.0 + entry, 0.0);
            if rows.least_share < AMPLE_NOISE && !factor.diagonal().zip(information.diag()).all(is_clear) {
                return Err(Error::indefinite_kernel(0.0));
            }
            Ok((rows, information, factor, projection))
        })?;
        let (whole, kept) = (dot(&rows.priors, &rows.precisions), information.diag().sum());
        if basis.kernel.has_custom_part && kept > 1.001 * whole {
            return Err(Error::indefinite_kernel(whole - kept));
        }
        let lost_variance = (whole - kept).clamp(0.0, f64::INFINITY);
        Ok((Self { problem, basis, rows, information, factor, lost_variance }, projection))
    }

    /// log |A|
    pub(super) fn log_determinant(&self) -> f64 {
        let of_noise = self.rows.precisions.chunks(1024).map(|block| -block.iter().map(|p| p.ln()).sum::<f64>());
        self.factor.log_determinant() + of_noise.sum::<f64>()
    }

    pub(super) fn project(&self, columns: &[&[f64]]) -> Vec<Projection> {
        let Self { basis, rows: Diagonal { precisions, least_share, .. }, .. } = self;
        // Whitening the sums instead of the terms saves a factor of m, but magnifies rounding by 1 / noise.
        let whitens_terms = *least_share < 100.0 * AMPLE_NOISE;
        let weighted: Vec<Vec<f64>> = columns.iter().map(|column| products(column, precisions)).collect();
        let start = || Array2::<f64>::zeros((columns.len(), basis.len()));
        let runs = basis.sweep(self.problem.x.all(), whitens_terms.into(), start, |sums, rows, mut cross| {
            if whitens_terms {
                basis.factor.forward_many(cross.view_mut());
            }
            for (mut sums, weighted) in sums.outer_iter_mut().zip(&weighted) {
                sums.iter_mut().zip(rows_of(cross.view())).for_each(|(sum, k)| *sum += dot(k, &weighted[rows.clone()]));
            }
        });
        let mut sums = runs.iter().fold(start(), |total, run| total + run);
        if !whitens_terms {
            basis.factor.forward_many(sums.view_mut().reversed_axes());
        }
        let squares = columns.iter().zip(&weighted).map(|(column, weighted)| dot(column, weighted));
        sums.outer_iter()
            .zip(squares)
            .map(|(sums, squares)| Projection { onto_basis: sums.to_vec(), squares })
            .collect()
    }
}

/// VΛ⁻¹Vᵀ and the projection of r. Whitening before the products doubles their cost, but keeps the condition number
/// of k(Z, Z) out of them.
fn summarise(problem: &Problem, basis: &Basis, precisions: &[f64], r: &[f64]) -> Result<(Array2<f64>, Projection)> {
    let start = || linalg::zeros(basis.len(), basis.len()).map(|gram| (gram, vec![0.0; basis.len()]));
    let runs = basis.sweep(problem.x.all(), 2, start, |sums, rows, mut cross| {
        let Ok((gram, onto_basis)) = sums else { return };
        let scales: Vec<f64> = precisions[rows.clone()].iter().map(|precision| precision.sqrt()).collect();
        basis.factor.forward_many(cross.view_mut());
        rows_of_mut(cross.view_mut()).for_each(|v| multiply(v, &scales));
        let scaled = products(&r[rows], &scales);
        onto_basis.iter_mut().zip(rows_of(cross.view())).for_each(|(sum, v)| *sum += dot(v, &scaled));
        linalg::add_lower_gram_here(gram.view_mut(), 1.0, cross.t());
    });
    let (mut information, mut onto_basis) = start().map_err(too_large)?;
    for run in runs {
        let run = run.map_err(too_large)?;
        information += &run.0;
        add_scaled(&mut onto_basis, 1.0, &run.1);
    }
    linalg::mirror_lower(information.view_mut());
    basis.kernel.ensure_finite("a sum over the observations", &information)?;
    Ok((information, Projection { onto_basis, squares: dot(r, &products(r, precisions)) }))
}

/// The factor of `matrix` + `shift`·I.
pub(super) fn factor_shifted(matrix: &Array2<f64>, shift: f64) -> Result<Factor, Failure> {
    let mut shifted = matrix.to_owned();
    shifted.diag_mut().mapv_inplace(|entry| entry + shift);
    Factor::new(&shifted.view())
}
