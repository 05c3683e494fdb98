//! Rows put to a solver at one set of parameter values: the terms of the evidence, and their derivatives.

use std::f64::consts::TAU;
use std::sync::Arc;

use ndarray::{Array2, ArrayView2, aview1};

use super::posed::{NoiseShare, Posed};
use super::slopes::OfValues;
use super::{Assumptions, in_order};
use crate::core::linalg::TILE;
use crate::core::parallel::{self, blocks};
use crate::core::vectors::dot;
use crate::error::{Error, Result};
use crate::kernel::{Covariance, Pairs};
use crate::ranks::Ranks;
use crate::solver::{Gradient, Plan, Pooling, Predictor, Problem, Solution};

/// The covariance A of some rows, with targets T. Where rows at one point are pooled, the solver has their means.
#[derive(Clone, Debug)]
pub(crate) struct Solved {
    pub(crate) kernel: Arc<Covariance>,
    pub(crate) solution: Arc<dyn Solution>,
    pub(crate) ranks: Ranks,
    /// On all ranks.
    pub(crate) rows: usize,
    pub(super) noise: f64,
    own_share: Option<f64>,
    /// With the residuals of the rows, times [`residual_weights`](Self::residual_weights) in each column of T.
    pooled: Option<Arc<(Pooling, Vec<f64>)>>,
    /// What pooling adds to log |A|, and the misfit of the residuals to the means of their points.
    within_points: [f64; 2],
    residual_weights: Vec<f64>,
    shares: Option<Arc<Vec<NoiseShare>>>,
    /// The model's [noises](Assumptions::noises), if it has `shares`.
    noises: Vec<f64>,
    log_units: f64,
    pub(crate) has_slopes: bool,
}

impl Solved {
    /// Without a plan, the solver makes one for these values.
    pub(crate) fn new(
        assumptions: &Assumptions,
        Posed { problem, kernel, pooling, shares, log_units }: Posed,
        mut targets: Vec<Vec<f64>>,
        plan: Option<&Plan>,
    ) -> Result<Self> {
        let (ranks, own_share) = (problem.ranks.clone(), assumptions.own_share);
        let (mut rows, has_slopes) = (targets[0].len() as f64, problem.kernel.width > kernel.width);
        let mut within_points =
            pooling.as_ref().map_or([0.0; 2], |pooling| [pooling.log_determinant, pooling.scatter(&targets[0])]);
        ranks.sum(within_points.iter_mut().chain([&mut rows]));
        let pooled = pooling.map(|pooling| {
            let means = targets.iter().map(|column| pooling.means(column)).collect();
            Arc::new((pooling, std::mem::replace(&mut targets, means).swap_remove(0)))
        });
        let plan = plan.map_or_else(|| assumptions.solver.plan(&problem), |plan| Ok(plan.clone()))?;
        let (solution, noise) = (plan.solve(problem, targets)?, assumptions.noise.value);
        Ok(Self {
            kernel,
            solution,
            ranks,
            rows: rows as usize,
            within_points,
            noise,
            own_share: own_share.map(|s| s.value),
            pooled,
            residual_weights: vec![1.0],
            noises: shares.as_ref().map_or_else(Vec::new, |_| assumptions.noises()),
            shares,
            log_units,
            has_slopes,
        })
    }

    /// With some later rows, if that is cheaper than solving anew.
    pub(super) fn extend(&self, later: &Problem, targets: &[Vec<f64>]) -> Result<Option<Self>> {
        let later = Problem { kernel: self.kernel.clone(), shared_noise: self.noise, ..later.clone() };
        let solution = self.solution.extend(&later, targets)?;
        Ok(solution.map(|solution| Self { solution, rows: self.rows + later.len(), ..self.clone() }))
    }

    /// For these rows alone, if that is cheaper than solving anew.
    pub(super) fn restricted(&self, kept: &[usize], targets: &[Vec<f64>]) -> Option<Self> {
        let solution = self.solution.factorisation().restricted(kept)?.solve(targets.to_vec());
        Some(Self { solution, rows: kept.len(), ..self.clone() })
    }

    /// One of the solver's predictors, for plain points.
    pub(super) fn of_values(&self, predictor: Arc<dyn Predictor>) -> Arc<dyn Predictor> {
        if self.has_slopes { Arc::new(OfValues(predictor)) } else { predictor }
    }

    /// One of the model's noise variances.
    pub(super) fn noise_at(&self, index: usize) -> f64 {
        self.noises.get(index).copied().unwrap_or(self.noise)
    }

    /// The noise that the solver sees on a row, less its known one.
    pub(super) fn noise_of(&self, row: usize) -> f64 {
        self.shares.as_ref().map_or(self.noise, |shares| shares[row].factor * self.noises[shares[row].noise])
    }

    /// For the targets T·`mixing`, where only the first column of T differs among the rows at a point.
    pub(crate) fn combined(&self, mixing: ArrayView2<f64>) -> Self {
        let residual_weights = mixing.row(0).iter().map(|weight| weight * self.residual_weights[0]).collect();
        Self { solution: self.solution.combined(mixing), residual_weights, ..self.clone() }
    }

    pub(crate) fn plan(&self) -> Plan {
        self.solution.factorisation().plan()
    }

    /// The columns of T, if it was combined or has only one.
    pub(super) fn columns(&self) -> usize {
        self.residual_weights.len()
    }

    /// Half the change in the misfit of the first column of T, to first order, if the residuals change by so much.
    pub(super) fn along_residuals(&self, changes: &[f64]) -> f64 {
        let (weights, scale) = (self.solution.weights(0), self.residual_weights[0]);
        let Some((pooling, residuals)) = self.pooled.as_deref() else { return scale * dot(&weights, changes) };
        let scatter =
            |sign: f64| pooling.scatter(&residuals.iter().zip(changes).map(|(r, d)| r + sign * d).collect::<Vec<_>>());
        scale * dot(&weights, &pooling.means(changes)) + 0.25 * scale * scale * (scatter(1.0) - scatter(-1.0))
    }

    /// log |2πA|
    pub(crate) fn complexity(&self) -> f64 {
        self.solution.factorisation().complexity()
            + self.within_points[0]
            + self.log_units
            + self.rows as f64 * TAU.ln()
    }

    /// TᵀA⁻¹T
    pub(crate) fn gram(&self) -> Array2<f64> {
        let mut gram = self.solution.gram();
        gram[[0, 0]] += self.scatter();
        gram
    }

    /// The misfit of the rows to the means of their points.
    fn scatter(&self) -> f64 {
        self.residual_weights[0].powi(2) * self.within_points[1]
    }

    /// The log density of the first column of T.
    pub(super) fn evidence(&self) -> f64 {
        0.0 - 0.5 * (self.complexity() + self.gram()[[0, 0]])
    }

    /// The derivatives of −½(log |A| + tr TᵀA⁻¹T) by each parameter but the likelihood's and the mean's.
    pub(crate) fn gradient(&self) -> Result<Vec<f64>> {
        let Gradient { kernel, noise: of_points } = self.solution.gradient()?;
        let mut by_noises = vec![0.0; self.noises.len()];
        self.shares
            .iter()
            .flat_map(|shares| shares.iter().zip(&of_points))
            .for_each(|(share, slope)| by_noises[share.noise] += share.factor * slope);
        let by_common = by_noises.first().copied().unwrap_or_else(|| aview1(&of_points).sum());
        let share = self.own_share.unwrap_or(1.0);
        let by_own = self.pooled.as_deref().map_or(by_common, |(pooling, residuals)| {
            let columns = self.residual_weights.iter().enumerate().map(|(column, weight)| {
                (self.solution.weights(column), residuals.iter().map(|value| weight * value).collect::<Vec<_>>())
            });
            aview1(&pooling.noise_gradient_of_rows(&of_points, columns)).sum()
        });
        let by_share = self.own_share.map(|_| self.noise * (by_own - by_common));
        let mut gradient =
            in_order(kernel, share * by_own + (1.0 - share) * by_common, by_share, by_noises.into_iter().skip(1));
        self.kernel.ensure_finite("the gradient", &gradient)?;
        self.ranks.sum(&mut gradient);
        Ok(gradient)
    }

    /// The average information matrix of Gilmour, Thompson and Cullis (1995), ½ uᵢᵀPuⱼ with uᵢ = (∂A/∂θᵢ) α, for each
    /// of the parameters `wanted`, in steps of its own unit. T must be the residuals from the best trend, which give
    /// α, followed by the whitened trend, which P = A⁻¹ − WWᵀ removes. Only the dense solver has it.
    pub(crate) fn information(&self, wanted: &[(usize, f64)]) -> Option<Array2<f64>> {
        let factorisation = self.solution.factorisation();
        if !matches!(factorisation.plan(), Plan::Dense) {
            return None;
        }
        let (Problem { kernel, x, .. }, alpha) = (factorisation.problem(), self.solution.weights(0));
        // A point's mean has the common noise, and a part of each row's own.
        let (share, pooled) = (self.own_share.unwrap_or(1.0), self.pooled.as_deref());
        let part =
            |point: usize| pooled.map_or(1.0, |(pooling, _)| (pooling.noise[point] / (share * self.noise)).min(1.0));
        let factor = |noise: usize, point: usize| match &self.shares {
            Some(shares) => shares[point].factor * f64::from(shares[point].noise == noise),
            None => 1.0,
        };
        let flops = parallel::flops([x.len(), x.len(), 2 * kernel.flops_per_entry]);
        let strips = parallel::map(flops, blocks(0..x.len(), 64), |columns| {
            let mut strip = vec![0.0; kernel.parameter_count * columns.len()];
            for rows in blocks(0..x.len(), TILE / columns.len()) {
                kernel.add_products(
                    Pairs::grid(x.span(rows.clone()), x.span(columns.clone())),
                    &alpha[rows],
                    &mut strip,
                );
            }
            let by_noise =
                columns.clone().map(|point| alpha[point] * factor(0, point) * (1.0 - share * (1.0 - part(point))));
            let by_share = columns.clone().map(|point| alpha[point] * self.noise * (part(point) - 1.0));
            let by_own = (1..self.noises.len())
                .map(|own| columns.clone().map(|point| alpha[point] * factor(own, point)).collect());
            in_order(
                strip.chunks(columns.len()).map(<[f64]>::to_vec),
                by_noise.collect(),
                self.own_share.map(|_| by_share.collect()),
                by_own,
            )
        });
        let product =
            |&(index, unit): &(usize, f64)| strips.iter().flat_map(|strip| &strip[index]).map(|u| u * unit).collect();
        let products: Vec<Vec<f64>> = wanted.iter().map(product).collect();
        let trend: Vec<Vec<f64>> = (1..self.residual_weights.len())
            .map(|column| self.solution.weights(column))
            .map(|weights| products.iter().map(|u| aview1(u).dot(&aview1(&weights))).collect())
            .collect();
        let by_log_own = in_order(vec![0.0; kernel.parameter_count], self.noise.recip(), Some(share.recip()), []);
        let scatter = self.scatter();
        let within = |&(index, unit): &(usize, f64)| (scatter * (by_log_own[index] * unit).powi(2)).sqrt();
        let within: Vec<f64> = wanted.iter().map(|each| if pooled.is_some() { within(each) } else { 0.0 }).collect();
        let mut information = factorisation.solve(products).gram();
        for ((i, j), entry) in information.indexed_iter_mut() {
            *entry =
                0.5 * (*entry + within[i] * within[j] - trend.iter().map(|along| along[i] * along[j]).sum::<f64>());
        }
        Error::ensure_in_range("the information", &information).ok().map(|()| information)
    }
}
