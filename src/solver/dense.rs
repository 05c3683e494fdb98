//! The exact posterior for any kernel, from the Cholesky factor A = LLᵀ.

use std::borrow::Cow;
use std::sync::Arc;

use ndarray::Array2;

use super::expansion::Expansion;
use super::jitter::Jitter;
use super::{Evidence, Gradient, Plan, Posterior, Predictor, Problem};
use crate::core::linalg::{Factor, Failure, OutOfMemory, TILE};
use crate::core::parallel::blocks;
use crate::core::simd::{add_scaled, dot};
use crate::error::{Error, Result};
use crate::kernel::Pairs;

#[derive(Debug)]
pub(super) struct Dense {
    problem: Problem,
    jitter: Jitter,
    residuals: Vec<f64>,
    /// Around the observations, with L and L⁻¹r.
    expansion: Expansion,
}

impl Dense {
    pub(super) fn new(problem: Problem, residuals: Vec<f64>) -> Result<Self> {
        let (factor, jitter) = factor_with_least_jitter(&problem)?;
        Ok(Self::from_factor(problem, jitter, factor, residuals))
    }

    fn from_factor(problem: Problem, jitter: Jitter, factor: Factor, residuals: Vec<f64>) -> Self {
        let mut whitened = residuals.clone();
        factor.forward(&mut whitened);
        let expansion = Expansion::new(problem.kernel.clone(), problem.x.clone(), factor, whitened);
        Self { problem, jitter, residuals, expansion }
    }

    fn too_large(&self, memory: OutOfMemory) -> Error {
        too_large(&self.problem, memory)
    }
}

pub(super) fn factor_with_least_jitter(problem: &Problem) -> Result<(Factor, Jitter)> {
    let mut failure = Failure::Pivot { row: 0, value: f64::NAN };
    for jitter in Jitter::LADDER {
        match factor(problem, jitter, None)? {
            Ok(factor) => return Ok((factor, jitter)),
            Err(latest) => failure = latest,
        }
    }
    Err(Error::from_kernel_matrix(failure))
}

/// Factors A, from the factor of its first rows if that is given. The inner error is a pivot that is too small.
fn factor(problem: &Problem, jitter: Jitter, earlier: Option<&Factor>) -> Result<Result<Factor, Failure>> {
    let mut matrix = problem.kernel.gram(problem.x.all())?;
    let variances: Vec<f64> =
        matrix.diagonal.iter().enumerate().map(|(row, prior)| prior + problem.noise(row)).collect();
    let largest = variances.iter().copied().fold(0.0, f64::max);
    matrix.diagonal = variances.iter().map(|&variance| variance + jitter.added(variance, largest)).collect();
    let factor = match earlier.map_or_else(|| Factor::new(&matrix), |earlier| earlier.extend(&matrix)) {
        Ok(factor) => factor,
        Err(Failure::Memory(memory)) => return Err(too_large(problem, memory)),
        Err(failure) => return Ok(Err(failure)),
    };
    let mut conditionals = factor.diagonal().map(|pivot| pivot * pivot).enumerate();
    let rejected = conditionals.find(|&(row, value)| !jitter.accepts(value, variances[row], problem.noise(row)));
    drop(conditionals);
    Ok(rejected.map_or(Ok(factor), |(row, value)| Err(Failure::Pivot { row, value })))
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
        let Expansion { factor, whitened, .. } = &self.expansion;
        Evidence { complexity: factor.log_determinant(), misfit: dot(whitened, whitened) }
    }

    fn weights(&self) -> Result<Cow<'_, [f64]>> {
        Ok(self.expansion.weights().into())
    }

    /// ½ Σ W ∘ ∂A/∂θ with W = ααᵀ − A⁻¹, over the lower triangle.
    fn gradient(&self) -> Result<Gradient> {
        let Problem { kernel, x, .. } = &self.problem;
        let alpha = self.expansion.weights();
        let parts = self.expansion.factor.map_inverse(|columns, inverse| {
            let mut part = Gradient { kernel: vec![0.0; kernel.parameter_count], noise: 0.0 };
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
        let mut gradient = Gradient { kernel: vec![0.0; kernel.parameter_count], noise: 0.0 };
        for part in parts {
            add_scaled(&mut gradient.kernel, 1.0, &part.kernel);
            gradient.noise += part.noise;
        }
        Ok(gradient)
    }

    fn with_residuals(&self, residuals: Vec<f64>) -> Result<Arc<dyn Posterior>> {
        Ok(Arc::new(Self::from_factor(self.problem.clone(), self.jitter, self.expansion.factor.clone(), residuals)))
    }

    fn gram(&self, columns: &[Vec<f64>]) -> Result<Array2<f64>> {
        let mut whitened = columns.to_vec();
        whitened.iter_mut().for_each(|column| self.expansion.factor.forward(column));
        Ok(Array2::from_shape_fn((columns.len(), columns.len()), |(i, j)| dot(&whitened[i], &whitened[j])))
    }

    fn extend(&self, later: &Problem, residuals: &[f64]) -> Result<Option<Arc<dyn Posterior>>> {
        let (problem, residuals) = (self.problem.join(later), [&self.residuals, residuals].concat());
        let factor = factor(&problem, self.jitter, Some(&self.expansion.factor))?.ok();
        Ok(factor.map(|factor| Arc::new(Self::from_factor(problem, self.jitter, factor, residuals)) as _))
    }

    fn leave_one_out(&self) -> Result<(Vec<f64>, Vec<f64>)> {
        let precisions = self.expansion.factor.inverse_diagonal().map_err(|memory| self.too_large(memory))?;
        Ok(self.expansion.weights().iter().zip(precisions).map(|(alpha, p)| (alpha / p, p.recip())).unzip())
    }

    fn predictor(&self) -> &dyn Predictor {
        &self.expansion
    }
}
