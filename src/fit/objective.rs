//! The log posterior of the covariance's parameters: the restricted likelihood (Patterson and Thompson, 1971), which
//! integrates the mean's coefficients out, plus the log priors,
//!
//! ```text
//! −½ (log |2πA| + log |HᵀA⁻¹H| + Q) + log p(θ)
//! ```
//!
//! where Q is the misfit of the best trend. Multiplying A by c only rescales these terms, so each evaluation moves to
//! the best c for nothing. Over several blocks of rows, taken as independent, the terms add.

use std::sync::{Arc, Mutex, OnceLock};

use ndarray::{Array1, Array2, s};

use super::newton::{NEGLIGIBLE, make_positive};
use super::priors::{Density, Priors};
use super::space::Space;
use crate::core::parallel;
use crate::core::vectors::add_scaled;
use crate::error::Result;
use crate::kernel::Covariance;
use crate::model::{Assumptions, Counted, Observations, Reducer, Sites, Solved, State, Trend, pose};
use crate::ranks::Ranks;
use crate::solver::{NoiseFree, Plan, Problem};

/// Above this many operations an evaluation keeps the threads busy by itself, and two at once would only take memory.
const LARGE: usize = 200_000_000;
/// What any evaluation costs, and a row in a solver of linear time, in the same units.
const SMALLEST: usize = 100_000;
const FLOPS_A_ROW: usize = 5000;
/// Where the likelihood has a steeper slope than this, the average information has the greater part of its curvature.
const FLAT: f64 = 3.0;
/// The change at which a likelihood's sites count as settled. The evidence is off by about its square.
const SETTLED: f64 = 3e-3;

/// Some rows, with what doesn't depend on the parameters.
pub(super) struct Block {
    pub(super) counted: Counted,
    /// The numbers of its rows and of their points, on all ranks.
    rows: usize,
    pub(super) points: usize,
    pub(super) trend: Trend,
    targets: Vec<Vec<f64>>,
    /// What a likelihood adds to the evidence of these rows.
    pub(super) correction: f64,
    /// If the rows are still to be reduced to Gaussian ones, the state of the last evaluation. Only one search at a time
    /// may use such a block.
    state: Option<Mutex<State>>,
}

impl Block {
    pub(super) fn new(assumptions: &Assumptions, counted: Counted) -> Result<Self> {
        let trend = Trend::new(&assumptions.mean, &counted.rows)?;
        Ok(Self::of(trend.targets(&assumptions.mean, &counted.rows)?, trend, counted))
    }

    fn of(targets: Vec<Vec<f64>>, trend: Trend, counted: Counted) -> Self {
        let [rows, points] = [counted.rows.len(), counted.points().len()].map(|count| counted.rows.ranks.total(count));
        Self { counted, rows, points, trend, targets, correction: 0.0, state: None }
    }

    /// Of rows under a likelihood, whose Gaussian ones are like `stand_in`.
    pub(super) fn settling(reducer: Reducer, stand_in: &Observations, state: State) -> Result<Self> {
        Ok(Self { state: Some(state.into()), ..Self::of(Vec::new(), reducer.trend(stand_in)?, reducer.given.clone()) })
    }

    fn solve(&self, assumptions: &Assumptions, plan: Option<&Plan>) -> Result<(Problem, Solved, Option<Arc<Sites>>)> {
        let Some((state, reducer)) = self.state.as_ref().zip(Reducer::new(assumptions, &self.counted)) else {
            let posed = pose(assumptions, &self.counted)?;
            return Ok((posed.problem.clone(), Solved::new(assumptions, posed, self.targets.clone(), plan)?, None));
        };
        let start = parallel::lock(state).clone();
        let (sites, solved) = reducer.settle(&self.trend, start, plan, SETTLED)?;
        *parallel::lock(state) = sites.state.clone();
        Ok((pose(assumptions, &sites.counted)?.problem, solved, Some(sites.into())))
    }

    pub(super) fn spare_rows(&self) -> f64 {
        self.rows as f64 - self.trend.rank as f64
    }
}

/// A place that was evaluated.
#[derive(Clone, Debug)]
pub(super) struct Trial {
    pub(super) log_posterior: f64,
    /// The log marginal likelihood plus the user's log priors.
    pub(super) reported: f64,
    pub(super) values: Vec<f64>,
    /// The best for the first block.
    pub(super) coefficients: Vec<f64>,
    pub(super) plan: Plan,
    /// If they were settled for these values.
    pub(super) sites: Option<Arc<Sites>>,
}

/// A trial with the factorisations that its derivatives need.
pub(super) struct Evaluation {
    pub(super) trial: Trial,
    /// The values that were factored, before they were rescaled.
    factored: Vec<f64>,
    /// At the rescaled values.
    prior: Density,
    /// Their targets are the residuals from the best trend over √c, and then the whitened trend.
    blocks: Vec<Solved>,
}

pub(super) struct Objective<'a> {
    pub(super) assumptions: Assumptions,
    pub(super) space: &'a Space,
    pub(super) priors: &'a Priors<'a>,
    pub(super) blocks: Vec<Block>,
    /// Those that search in step. Each has a share of the one block, or else a copy of them all.
    pub(super) ranks: Ranks,
    /// A rough count for one evaluation.
    flops: usize,
    pub(super) is_dense: bool,
    /// Whether it only serves to find the basin of another objective.
    pub(super) is_stand_in: bool,
    /// The first that was made, if it serves all values.
    exact_plan: OnceLock<Plan>,
}

impl Evaluation {
    /// Frees the factorisations.
    pub(super) fn into_trial(self) -> Trial {
        self.trial
    }
}

impl<'a> Objective<'a> {
    pub(super) fn new(
        assumptions: Assumptions,
        kernel: &Covariance,
        space: &'a Space,
        priors: &'a Priors,
        blocks: Vec<Block>,
    ) -> Self {
        let ranks = blocks[0].counted.rows.ranks.clone();
        let is_dense = !ranks.are_linked() && assumptions.solver.is_dense(kernel, blocks[0].points);
        let of_block = |block: &Block| match block.points {
            n if is_dense => parallel::flops([n + 100, n, n / 3 + 2 * kernel.flops_per_entry]),
            n => parallel::flops([n + 100, FLOPS_A_ROW]),
        };
        let flops = blocks.iter().map(of_block).fold(SMALLEST, usize::saturating_add);
        Self {
            assumptions,
            space,
            priors,
            blocks,
            ranks,
            flops,
            is_dense,
            is_stand_in: false,
            exact_plan: OnceLock::new(),
        }
    }

    /// The Gaussian objective of the rows that were settled for a trial.
    pub(super) fn held_at(&self, trial: &Trial, kernel: &Covariance) -> Option<Self> {
        let (Sites { counted, correction, .. }, trend) = (trial.sites.as_deref()?, self.blocks[0].trend.clone());
        let targets = trend.targets(&self.assumptions.mean, &counted.rows).ok()?;
        let block = Block { correction: *correction, ..Block::of(targets, trend, counted.clone()) };
        Some(Self::new(self.assumptions.clone(), kernel, self.space, self.priors, vec![block]))
    }

    /// A gain that isn't worth another step. Small fits are cheap, and go on to rounding; blocks only find the basin.
    pub(super) fn tolerance(&self) -> f64 {
        let of_whole = (0.01 * (self.rows() as f64 / 1000.0).powi(4)).clamp(1e-10, NEGLIGIBLE);
        let least = if self.blocks[0].state.is_some() { SETTLED } else { 0.0 };
        if self.is_stand_in { 6.0 * NEGLIGIBLE } else { of_whole.max(least) }
    }

    pub(super) fn rows(&self) -> usize {
        self.blocks.iter().map(|block| block.rows).sum()
    }

    /// What to tell [`parallel::map`] of tasks that make this many evaluations in all.
    pub(super) fn flops_side_by_side(&self, evaluations: usize) -> usize {
        if self.flops > LARGE { 0 } else { self.ranks.flops_side_by_side(parallel::flops([self.flops, evaluations])) }
    }

    fn each_block<T: Send, R: Send>(
        &self,
        of: impl IntoIterator<Item = T>,
        work: impl Fn(T) -> Result<R> + Sync,
    ) -> Result<Vec<R>> {
        parallel::map(if self.blocks.len() > 1 { self.flops } else { 0 }, of, work).into_iter().collect()
    }

    /// `values` must lie in the box. Without a plan, the solver makes one for them.
    pub(super) fn evaluate(&self, values: &[f64], plan: Option<&Plan>, may_rescale: bool) -> Result<Evaluation> {
        let mut evaluation = self.ranks.together(|| self.solve(values, plan, may_rescale))?;
        let Trial { log_posterior, reported, values, coefficients, plan, .. } = &mut evaluation.trial;
        self.ranks.follow_first([log_posterior, reported].into_iter().chain(values).chain(coefficients));
        if plan.is_exact() {
            self.exact_plan.get_or_init(|| plan.clone());
        }
        Ok(evaluation)
    }

    fn solve(&self, values: &[f64], plan: Option<&Plan>, may_rescale: bool) -> Result<Evaluation> {
        let assumptions = self.assumptions.with_values(&self.space.with_floor(values));
        let solved = self.each_block(&self.blocks, |block| {
            let (problem, solved, sites) = block
                .solve(&assumptions, plan.or(self.exact_plan.get()))
                .map_err(|error| block.counted.explain(error))?;
            let gram = solved.gram();
            solved.kernel.ensure_finite("the evidence", &gram)?;
            Ok(((problem, solved, sites), block.trend.posterior(&assumptions.mean, &gram)?))
        })?;
        let (misfit, spare_rows): (f64, f64) =
            (solved.iter().map(|(_, amounts)| amounts.misfit).sum(), self.blocks.iter().map(Block::spare_rows).sum());
        let ((imagined, their_misfit), mut rescaled) = (self.priors.imagined_rows(values), values.to_vec());
        let best = (misfit + their_misfit) / (spare_rows + imagined);
        let scale = if may_rescale { self.space.rescale(&mut rescaled, best) } else { 1.0 };

        let prior = self.priors.at(&rescaled);
        let coefficients = self.blocks[0].trend.coefficients(&assumptions.mean, solved[0].1.mixing.column(0).to_vec());
        let (mut log_posterior, mut reported, mut blocks) = (prior.value, prior.given, Vec::new());
        let sites = solved[0].0.2.clone();
        for (((problem, solved, sites), mut amounts), block) in solved.into_iter().zip(&self.blocks) {
            let correction = sites.map_or(block.correction, |sites| sites.correction);
            let evidence = correction + amounts.log_prior - 0.5 * (solved.complexity() + amounts.misfit / scale);
            reported += evidence - 0.5 * solved.rows as f64 * scale.ln();
            log_posterior += evidence - 0.5 * (amounts.log_determinant + block.spare_rows() * scale.ln());
            amounts.mixing.column_mut(0).mapv_inplace(|weight| weight / scale.sqrt());
            blocks.push(solved.combined(amounts.mixing.view()));
            ensure_reproduced(problem, &blocks[blocks.len() - 1]).map_err(|error| block.counted.explain(error))?;
        }
        blocks[0].kernel.ensure_finite("the evidence", [&log_posterior].into_iter().chain(&coefficients))?;
        let trial = Trial { log_posterior, reported, values: rescaled, coefficients, plan: blocks[0].plan(), sites };
        Ok(Evaluation { trial, factored: values.to_vec(), prior, blocks })
    }

    /// By the coordinates, at the rescaled values.
    pub(super) fn gradient(&self, Evaluation { trial, factored, prior, blocks }: &Evaluation) -> Result<Array1<f64>> {
        let mut by_values = vec![0.0; factored.len()];
        for gradient in self.ranks.together(|| self.each_block(blocks, Solved::gradient))? {
            add_scaled(&mut by_values, 1.0, &gradient);
        }
        if let Some(sites) = &trial.sites {
            let (assumptions, first) = (
                self.assumptions.with_values(&self.space.with_floor(factored)),
                self.assumptions.first_of_likelihood(),
            );
            let of_law =
                Reducer::new(&assumptions, &self.blocks[0].counted).map(|rows| rows.gradient(sites, &blocks[0]));
            add_scaled(&mut by_values[first..], 1.0, &of_law.transpose()?.unwrap_or_default());
        }
        self.space.through_floor(&mut by_values);
        let slopes = self.space.coordinates.iter().map(|c| by_values[c.index] * c.unit(factored[c.index]));
        let mut gradient = slopes.collect::<Array1<f64>>() + &prior.gradient;
        self.ranks.follow_first(&mut gradient);
        Ok(gradient)
    }

    /// A positive stand-in for minus the Hessian, where the solver has a cheap one.
    pub(super) fn information(
        &self,
        Evaluation { trial, factored, prior, blocks }: &Evaluation,
        gradient: &Array1<f64>,
    ) -> Option<Array2<f64>> {
        gradient.first()?;
        let count = if trial.sites.is_some() { self.first_of_likelihood() } else { gradient.len() };
        let wanted: Vec<_> =
            self.space.coordinates[..count].iter().map(|c| (c.index, c.unit(factored[c.index]))).collect();
        let each =
            self.each_block(blocks.iter().filter(|_| count > 0), |solved| Ok(solved.information(&wanted))).ok()?;
        // In its flat tails the likelihood is exponential, and so bends by its slope. The average misses that.
        let bend = (gradient - &prior.gradient).mapv(|slope| slope.abs().min(FLAT));
        let mut sum = Array2::from_diag(&bend) + &prior.curvature;
        for block in each {
            sum.slice_mut(s![..count, ..count]).scaled_add(1.0, &block?);
        }
        if count < gradient.len() {
            self.bend_by_likelihood(trial, gradient, &mut sum);
        }
        make_positive(&mut sum);
        self.ranks.follow_first(&mut sum);
        Some(sum)
    }
}

/// Values under which only jitter explains the targets would be refused by the model.
fn ensure_reproduced(problem: Problem, Solved { solution, .. }: &Solved) -> Result<()> {
    let noise_free = NoiseFree::of(None, &problem, &solution.residuals())?;
    noise_free.map_or(Ok(()), |rows| rows.ensure_reproduced(&**solution, || Ok(problem)))
}
