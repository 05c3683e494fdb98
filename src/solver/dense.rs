//! The exact posterior for any kernel, from the Cholesky factor A = LLᵀ (Rasmussen and Williams, algorithm 2.1):
//!
//! ```text
//! log |A| = 2 Σ ln Lᵢᵢ      Z = L⁻¹T      TᵀA⁻¹T = ZᵀZ
//! ```

use std::borrow::Cow;
use std::sync::{Arc, Mutex};

use ndarray::{Array2, ArrayView2};

use super::columns::{self, Targets};
use super::expansion::Expansion;
use super::jitter::{Jitter, is_clear};
use super::{Factorisation, Gradient, LeftOut, Plan, Predictor, Problem, Solution, explain};
use crate::core::linalg::{self, Factor, OutOfMemory, TILE};
use crate::core::parallel::{self, blocks};
use crate::core::vectors::outer_products_less;
use crate::error::{Error, Result};
use crate::input::Points;
use crate::kernel::{Covariance, Pairs};

/// Removing one row in this many costs about what factoring the rest anew does.
const ROWS_A_REMOVAL: usize = 60;

#[derive(Debug)]
pub(super) struct Cholesky {
    pub(super) problem: Problem,
    /// L
    pub(super) factor: Factor,
}

#[derive(Debug)]
struct Dense {
    cholesky: Arc<Cholesky>,
    targets: Targets,
    /// Around the observations, with L and L⁻¹T.
    expansion: Arc<Expansion>,
}

pub(super) fn solve(problem: Problem, targets: Targets) -> Result<Arc<dyn Solution>> {
    Ok(Arc::new(Cholesky::new(problem)?).whiten(targets))
}

impl Cholesky {
    pub(super) fn new(problem: Problem) -> Result<Self> {
        Self::continuing(&Factor::default(), problem)
    }

    /// Of the function's values at some points, with the least jitter that works.
    pub(super) fn without_noise(kernel: Arc<Covariance>, points: Arc<Points>) -> Result<Self> {
        Jitter::least(&Problem::new(kernel, points, 0.0, None), Self::new)
    }

    pub(super) fn len(&self) -> usize {
        self.problem.len()
    }

    /// From the factor of the first rows. A pivot that is too small is blamed on the kernel.
    fn continuing(earlier: &Factor, problem: Problem) -> Result<Self> {
        let mut matrix = problem.kernel.gram(problem.x.all())?;
        let priors = matrix.diagonal.clone();
        matrix.diagonal.iter_mut().enumerate().for_each(|(row, variance)| *variance += problem.noise(row));
        let factor =
            earlier.extend(&matrix).map_err(|failure| explain(failure, |memory| too_large(&problem, memory)))?;
        let is_rejected = |&(row, value): &(usize, f64)| !is_clear(value, priors[row], problem.noise(row));
        let rejected = factor.diagonal().map(|pivot| pivot * pivot).enumerate().find(is_rejected);
        rejected.map_or(Ok(Self { problem, factor }), |(_, value)| Err(Error::indefinite_kernel(value)))
    }

    fn whiten(self: Arc<Self>, targets: Targets) -> Arc<dyn Solution> {
        let mut whitened = targets.to_vec();
        whitened.iter_mut().for_each(|column| self.factor.forward(column));
        self.with_whitened(targets, whitened)
    }

    fn with_whitened(self: Arc<Self>, targets: Targets, whitened: Vec<Vec<f64>>) -> Arc<dyn Solution> {
        let expansion = Arc::new(self.expansion(whitened));
        Arc::new(Dense { cholesky: self, targets, expansion })
    }

    pub(super) fn expansion(&self, whitened: Vec<Vec<f64>>) -> Expansion {
        Expansion::new(self.problem.kernel.clone(), self.problem.x.clone(), self.factor.clone(), whitened)
    }
}

fn too_large(problem: &Problem, memory: OutOfMemory) -> Error {
    let remedy = match problem.kernel.columns().len() {
        1 => {
            "a series is solved exactly in linear time if the kernel is made of Matern12, Matern32, Matern52, \
             Oscillator, Periodic, Cosine, Constant and White; otherwise use `Solver::scalable()`"
        }
        _ => "use `Solver::scalable()`",
    };
    Error::too_large("the dense solver", remedy)(memory)
}

impl Factorisation for Cholesky {
    fn plan(&self) -> Plan {
        Plan::Dense
    }

    fn problem(&self) -> Problem {
        self.problem.clone()
    }

    fn complexity(&self) -> f64 {
        self.factor.log_determinant()
    }

    fn solve(self: Arc<Self>, targets: Vec<Vec<f64>>) -> Arc<dyn Solution> {
        self.whiten(targets.into())
    }

    fn left_out(&self) -> LeftOut {
        LeftOut { precisions: self.factor.inverse_diagonal(), unexplained: None }
    }

    fn inverse_blocks(&self, groups: &[Vec<usize>]) -> Option<Vec<Array2<f64>>> {
        let mut places = vec![(0, 0); self.len()];
        for (index, group) in groups.iter().enumerate() {
            group.iter().enumerate().for_each(|(place, &row)| places[row] = (index, place));
        }
        let blocks =
            groups.iter().map(|group| linalg::zeros(group.len(), group.len()).ok()).collect::<Option<Vec<_>>>()?;
        let blocks = Mutex::new(blocks);
        self.factor.map_inverse(|columns, inverse| {
            let mut blocks = parallel::lock(&blocks);
            for (lane, &(index, j)) in places[columns.clone()].iter().enumerate() {
                for (i, row) in groups[index].iter().enumerate().skip(j) {
                    let entry = inverse[row - columns.start][lane];
                    (blocks[index][[i, j]], blocks[index][[j, i]]) = (entry, entry);
                }
            }
        });
        blocks.into_inner().ok()
    }

    fn restricted(&self, kept: &[usize]) -> Option<Arc<dyn Factorisation>> {
        let factor = ((self.len() - kept.len()) * ROWS_A_REMOVAL <= self.len() + ROWS_A_REMOVAL)
            .then(|| self.factor.restricted(kept).ok())??;
        Some(Arc::new(Self { problem: self.problem.select(kept), factor }))
    }
}

impl Solution for Dense {
    fn factorisation(&self) -> Arc<dyn Factorisation> {
        self.cholesky.clone()
    }

    fn residuals(&self) -> Cow<'_, [f64]> {
        Cow::from(&self.targets[0])
    }

    fn gram(&self) -> Array2<f64> {
        columns::gram(&self.expansion.whitened)
    }

    fn weights(&self, column: usize) -> Cow<'_, [f64]> {
        Cow::from(&self.expansion.weights()[column])
    }

    fn combined(&self, mixing: ArrayView2<f64>) -> Arc<dyn Solution> {
        let [targets, whitened] = [&self.targets, &self.expansion.whitened].map(|all| columns::combine(all, mixing));
        self.cholesky.clone().with_whitened(targets.into(), whitened)
    }

    /// ½ Σ W ∘ ∂A/∂θ with W = Σ ααᵀ − A⁻¹ for the columns α of A⁻¹T, over the lower triangle.
    fn raw_gradient(&self) -> Result<Gradient> {
        let (Problem { kernel, x, .. }, weights) = (&self.cholesky.problem, self.expansion.weights());
        let zero = || Gradient { kernel: vec![0.0; kernel.parameter_count], noise: Vec::new() };
        let parts = self.cholesky.factor.map_inverse(|columns, inverse| {
            let (mut part, width) = (zero(), columns.len());
            let mut tile = Vec::new();
            for rows in blocks(columns.start..x.len(), TILE / width) {
                let inverse = &inverse[rows.start - columns.start..][..rows.len()];
                tile.resize(rows.len() * width, 0.0);
                let outer = weights.iter().map(|alpha| [&alpha[rows.clone()], &alpha[columns.clone()]]);
                outer_products_less(&mut tile, outer, inverse);
                for (i, row) in (rows.start - columns.start..width).zip(tile.chunks_mut(width)) {
                    row[i] *= 0.5;
                    row[i + 1..].fill(0.0);
                    part.noise.push(row[i]);
                }
                kernel.add_gradient(Pairs::grid(x.span(rows), x.span(columns.clone())), &tile, &mut part.kernel);
            }
            part
        });
        Ok(parts.into_iter().fold(zero(), Gradient::followed_by))
    }

    fn extend(&self, later: &Problem, targets: &[Vec<f64>]) -> Result<Option<Arc<dyn Solution>>> {
        let Cholesky { problem, factor } = &*self.cholesky;
        match Cholesky::continuing(factor, problem.join(&problem.jitter.add_to(later)?)) {
            Ok(cholesky) => Ok(Some(Arc::new(cholesky).whiten(columns::join(&self.targets, targets)))),
            // More jitter may yet work.
            Err(Error::InvalidKernel { .. }) => Ok(None),
            Err(error) => Err(error),
        }
    }

    fn predictor(self: Arc<Self>) -> Arc<dyn Predictor> {
        self.expansion.clone()
    }
}
