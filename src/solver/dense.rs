//! The exact posterior for any kernel, from the Cholesky factor A = LLᵀ.

use std::borrow::Cow;
use std::sync::Arc;

use ndarray::Array2;

use super::expansion::Expansion;
use super::jitter::Jitter;
use super::{Evidence, Gradient, Plan, Posterior, Predictor, Problem, inner_products, left_out};
use crate::core::linalg::{Factor, Failure, OutOfMemory, TILE};
use crate::core::parallel::blocks;
use crate::core::vectors::{dot, largest};
use crate::error::{Error, Result};
use crate::kernel::Pairs;

#[derive(Debug)]
pub(super) struct Dense {
    problem: Problem,
    jitter: Jitter,
    residuals: Vec<f64>,
    /// Around the observations, with L and L⁻¹r.
    expansion: Arc<Expansion>,
}

impl Dense {
    pub(super) fn new(problem: Problem, residuals: Vec<f64>) -> Result<Self> {
        let (factor, jitter) = factor_with_least_jitter(&problem)?;
        Ok(Self::from_factor(problem, jitter, factor, residuals))
    }

    fn from_factor(problem: Problem, jitter: Jitter, factor: Factor, residuals: Vec<f64>) -> Self {
        let mut whitened = residuals.clone();
        factor.forward(&mut whitened);
        let expansion = Expansion::new(problem.kernel.clone(), problem.x.clone(), factor, whitened).into();
        Self { problem, jitter, residuals, expansion }
    }
}

pub(super) fn factor_with_least_jitter(problem: &Problem) -> Result<(Factor, Jitter)> {
    Jitter::least(|jitter| Ok((factor(problem, jitter, &Factor::default())?, jitter)))
}

/// Factors A, from the factor of its first rows. A pivot that is too small is blamed on the kernel.
fn factor(problem: &Problem, jitter: Jitter, earlier: &Factor) -> Result<Factor> {
    let mut matrix = problem.kernel.gram(problem.x.all())?;
    let variances: Vec<f64> =
        matrix.diagonal.iter().enumerate().map(|(row, prior)| prior + problem.noise(row)).collect();
    let largest = largest(&variances);
    matrix.diagonal = variances.iter().map(|&variance| variance + jitter.added(variance, largest)).collect();
    let factor = earlier.extend(&matrix).map_err(|failure| match failure {
        Failure::Memory(memory) => too_large(problem, memory),
        Failure::Pivot { value, .. } => Error::indefinite_kernel(value),
    })?;
    let is_rejected = |&(row, value): &(usize, f64)| !jitter.accepts(value, variances[row], problem.noise(row));
    let rejected = factor.diagonal().map(|pivot| pivot * pivot).enumerate().find(is_rejected);
    rejected.map_or(Ok(factor), |(_, value)| Err(Error::indefinite_kernel(value)))
}

fn too_large(problem: &Problem, memory: OutOfMemory) -> Error {
    let remedy = match problem.x.width() {
        1 => {
            "a series is solved exactly in linear time if the kernel is made of Matern12, Matern32, Matern52, \
             Oscillator, Cosine, Constant and White; otherwise use `Solver::sparse` or `Solver::vecchia`"
        }
        2 | 3 => "use `Solver::vecchia`, which suits maps, or `Solver::sparse` for a very smooth function",
        _ => "use `Solver::sparse`, which suits many columns, or `Solver::vecchia` for a rough function",
    };
    Error::too_large("the dense solver", remedy)(memory)
}

impl Posterior for Dense {
    fn plan(&self) -> Plan {
        Plan::Dense
    }

    fn jitter(&self) -> f64 {
        self.jitter.0
    }

    fn evidence(&self) -> Evidence {
        let Expansion { factor, whitened, .. } = &*self.expansion;
        Evidence { complexity: factor.log_determinant(), misfit: dot(whitened, whitened) }
    }

    fn weights(&self) -> Cow<'_, [f64]> {
        self.expansion.weights().into()
    }

    /// ½ Σ W ∘ ∂A/∂θ with W = ααᵀ − A⁻¹, over the lower triangle.
    fn gradient(&self) -> Result<Gradient> {
        let Problem { kernel, x, .. } = &self.problem;
        let alpha = self.expansion.weights();
        let parts = self.expansion.factor.map_inverse(|columns, inverse| {
            let mut part = Gradient::zero(kernel);
            let mut tile = Vec::with_capacity(TILE);
            for rows in blocks(columns.start..x.len(), TILE / columns.len()) {
                tile.clear();
                for (i, inverse) in rows.clone().zip(&inverse[rows.start - columns.start..]) {
                    let weights = alpha[columns.clone()].iter().zip(inverse);
                    tile.extend(weights.map(|(other, inverse)| alpha[i] * other - inverse));
                    if i < columns.end {
                        let diagonal = tile.len() - (columns.end - i);
                        // Jitter is a share of the diagonal, and so moves with it.
                        tile[diagonal] *= 0.5 * (1.0 + self.jitter.0);
                        tile[diagonal + 1..].fill(0.0);
                        part.noise += tile[diagonal];
                    }
                }
                kernel.add_gradient(Pairs::grid(x.span(rows), x.span(columns.clone())), &tile, &mut part.kernel);
            }
            part
        });
        Ok(parts.into_iter().fold(Gradient::zero(kernel), Gradient::plus))
    }

    fn with_residuals(&self, residuals: Vec<f64>) -> Arc<dyn Posterior> {
        Arc::new(Self::from_factor(self.problem.clone(), self.jitter, self.expansion.factor.clone(), residuals))
    }

    fn gram(&self, columns: &[Vec<f64>]) -> Array2<f64> {
        let mut whitened = columns.to_vec();
        whitened.iter_mut().for_each(|column| self.expansion.factor.forward(column));
        inner_products(&whitened)
    }

    fn extend(&self, later: &Problem, residuals: &[f64]) -> Result<Option<Arc<dyn Posterior>>> {
        let (problem, residuals) = (self.problem.join(later), [&self.residuals, residuals].concat());
        match factor(&problem, self.jitter, &self.expansion.factor) {
            Ok(factor) => Ok(Some(Arc::new(Self::from_factor(problem, self.jitter, factor, residuals)))),
            // More jitter may yet work.
            Err(Error::InvalidKernel { .. }) => Ok(None),
            Err(error) => Err(error),
        }
    }

    fn leave_one_out(&self) -> (Vec<f64>, Vec<f64>) {
        left_out(self.expansion.weights(), self.expansion.factor.inverse_diagonal())
    }

    fn predictor(self: Arc<Self>) -> Arc<dyn Predictor> {
        self.expansion.clone()
    }
}
