//! Titsias's collapsed bound, in O(nm²) time and O(n + m²) memory for m inducing points:
//!
//! ```text
//! F = log N(r | 0, A) − ½ tr Λ⁻¹(K − VᵀV)
//! ```
//!
//! [`nystrom`] defines the matrices. The whitened values at the inducing points have the posterior mean B⁻¹VΛ⁻¹r and
//! covariance B⁻¹, and the function follows its prior given them.

mod basis;
mod gradient;
mod nystrom;
mod selection;

use std::borrow::Cow;
use std::ops::Range;
use std::sync::{Arc, OnceLock};

use basis::Basis;
use ndarray::{Array2, ArrayView2, ArrayViewMut2};
use nystrom::{Nystrom, Projection, factor_shifted};
use rand::Rng;
use rand_distr::{Distribution, StandardNormal};
pub(crate) use selection::Inducing;

use super::expansion::Expansion;
use super::jitter::draw_noise;
use super::{Evidence, Gradient, Plan, Posterior, Predictor, Problem};
use crate::core::linalg::{Factor, Failure, OutOfMemory};
use crate::core::vectors::{add_scaled, column_products, dot, products, rows_of};
use crate::error::{Error, Result};
use crate::input::{Points, ensure_points};

#[derive(Debug)]
pub(super) struct Sparse {
    inducing: Inducing,
    nystrom: Arc<Nystrom>,
    residuals: Vec<f64>,
    projection: Projection,
    evidence: Evidence,
    /// Around the inducing points, with L, B⁻¹VΛ⁻¹r and M.
    expansion: Arc<Expansion>,
    /// α, once a pass over the rows has found it.
    weights: OnceLock<Vec<f64>>,
}

impl Sparse {
    pub(super) fn new(problem: Problem, inducing: Inducing, residuals: Vec<f64>) -> Result<Self> {
        ensure_points("inducing_points", inducing.points.view(), Some(problem.x.width()))?;
        let basis = Basis::new(problem.kernel.clone(), inducing.points.clone())?;
        let (nystrom, projection) = Nystrom::new(problem, basis, &residuals)?;
        let complexity = nystrom.log_determinant() + nystrom.lost_variance;
        Ok(Self::from_projection(inducing, Arc::new(nystrom), complexity, residuals, projection))
    }

    fn from_projection(
        inducing: Inducing,
        nystrom: Arc<Nystrom>,
        complexity: f64,
        residuals: Vec<f64>,
        projection: Projection,
    ) -> Self {
        let (Basis { kernel, points, factor, .. }, precision) = (&nystrom.basis, nystrom.factor.clone());
        let (misfit, mut mean) = projection.misfit(&precision);
        precision.backward(&mut mean);
        let expansion = Expansion::new(kernel.clone(), points.clone(), factor.clone(), mean).with_precision(precision);
        let (evidence, expansion) = (Evidence { complexity, misfit }, Arc::new(expansion));
        Self { inducing, nystrom, residuals, projection, evidence, expansion, weights: OnceLock::new() }
    }

    /// α = Λ⁻¹(r − k(X, Z)w) in some rows, from their covariances with the inducing points.
    fn weights_of(&self, rows: Range<usize>, cross: ArrayView2<f64>) -> Vec<f64> {
        let mut errors = self.residuals[rows.clone()].to_vec();
        rows_of(cross).zip(self.expansion.weights()).for_each(|(k, w)| add_scaled(&mut errors, -w, k));
        products(&errors, &self.nystrom.rows.precisions[rows])
    }
}

impl Projection {
    /// tᵀA⁻¹t and M⁻¹VΛ⁻¹t, given M.
    fn misfit(&self, factor: &Factor) -> (f64, Vec<f64>) {
        let mut solved = self.onto_basis.clone();
        factor.forward(&mut solved);
        ((self.squares - dot(&solved, &solved)).clamp(0.0, f64::INFINITY), solved)
    }
}

fn too_large(memory: OutOfMemory) -> Error {
    Error::too_large("the sparse solver", "use fewer inducing points, or `Solver::vecchia`")(memory)
}

fn failed(failure: Failure) -> Error {
    match failure {
        Failure::Memory(memory) => too_large(memory),
        pivot => Error::from_kernel_matrix(pivot),
    }
}

impl Posterior for Sparse {
    fn plan(&self) -> Plan {
        Plan::Sparse(self.inducing.clone())
    }

    fn jitter(&self) -> f64 {
        self.nystrom.rows.jitter.0
    }

    fn evidence(&self) -> Evidence {
        self.evidence
    }

    /// With t the lost variance, A ⪯ K + Λ ⪯ A + tΛ. The left bounds the determinant, and the right the misfit.
    fn evidence_gap(&self) -> f64 {
        let lost = self.nystrom.lost_variance;
        let widened = factor_shifted(&self.nystrom.information, 1.0 + lost);
        let least_misfit = widened.map_or(0.0, |factor| self.projection.misfit(&factor).0 / (1.0 + lost));
        0.5 * (lost + (self.evidence.misfit - least_misfit).max(0.0))
    }

    fn weights(&self) -> Cow<'_, [f64]> {
        let Nystrom { basis, problem, .. } = &*self.nystrom;
        let visit = |weights: &mut Vec<f64>, rows, cross: ArrayViewMut2<f64>| {
            weights.extend(self.weights_of(rows, cross.view()));
        };
        self.weights.get_or_init(|| basis.sweep(problem.x.all(), 0, Vec::new, visit).concat()).into()
    }

    fn gradient(&self) -> Result<Gradient> {
        let (gradient, weights) = self.differentiate()?;
        self.weights.get_or_init(|| weights);
        Ok(gradient)
    }

    fn with_residuals(&self, residuals: Vec<f64>) -> Arc<dyn Posterior> {
        let (projection, complexity) = (self.nystrom.project(&[&residuals]).remove(0), self.evidence.complexity);
        let (inducing, nystrom) = (self.inducing.clone(), self.nystrom.clone());
        Arc::new(Self::from_projection(inducing, nystrom, complexity, residuals, projection))
    }

    fn gram(&self, columns: &[Vec<f64>]) -> Array2<f64> {
        let Nystrom { factor, rows, .. } = &*self.nystrom;
        let projections = self.nystrom.project(&columns.iter().map(Vec::as_slice).collect::<Vec<_>>());
        let solved: Vec<_> = projections.iter().map(|projection| projection.misfit(factor).1).collect();
        let weighted: Vec<_> = columns.iter().map(|column| products(column, &rows.precisions)).collect();
        let entry = |(i, j): (usize, usize)| dot(&weighted[i], &columns[j]) - dot(&solved[i], &solved[j]);
        Array2::from_shape_fn((columns.len(), columns.len()), entry)
    }

    /// The inducing points stay. Row i has the error αᵢ/A⁻¹ᵢᵢ, whose variance is 1/A⁻¹ᵢᵢ and what they leave out.
    fn leave_one_out(&self) -> (Vec<f64>, Vec<f64>) {
        let Nystrom { problem, basis, factor, rows: own, .. } = &*self.nystrom;
        let runs = basis.sweep(problem.x.all(), 2, Vec::new, |results, rows, mut cross| {
            let alpha = self.weights_of(rows.clone(), cross.view());
            let [kept, uncertain] = [&basis.factor, factor].map(|factor| {
                factor.forward_many(cross.view_mut());
                column_products(cross.view(), cross.view())
            });
            results.extend(rows.enumerate().map(|(i, row)| {
                let noise = own.precisions[row].recip();
                // Rounding must not make the other rows worse than none.
                let variance = noise / (1.0 - uncertain[i] / noise).max(noise / (noise + kept[i]));
                (alpha[i] * variance, variance + (own.priors[row] - kept[i]).max(0.0))
            }));
        });
        runs.into_iter().flatten().unzip()
    }

    fn predictor(self: Arc<Self>) -> Arc<dyn Predictor> {
        self.expansion.clone()
    }

    fn anchors(&self, _: &Problem) -> Arc<Points> {
        self.inducing.points.clone()
    }

    /// Interpolates from the prior's values at the inducing points to a draw of theirs.
    fn correction(&self, _: &Problem, _: &[f64], prior: &[f64], rng: &mut dyn Rng) -> Result<Arc<dyn Predictor>> {
        let Nystrom { basis, factor, .. } = &*self.nystrom;
        let mut draw: Vec<f64> = StandardNormal.sample_iter(&mut *rng).take(basis.len()).collect();
        factor.backward(&mut draw);
        add_scaled(&mut draw, 1.0, &self.expansion.whitened);
        let inducing = Problem::without_noise(basis.kernel.clone(), basis.points.clone());
        let mut replaced = draw_noise(&inducing, basis.jitter.0, rng)?;
        add_scaled(&mut replaced, 1.0, prior);
        basis.factor.forward(&mut replaced);
        add_scaled(&mut draw, -1.0, &replaced);
        Ok(Arc::new(Expansion::new(inducing.kernel, inducing.x, basis.factor.clone(), draw)))
    }
}
