//! Joint covariances and draws. The queries join the rows, as times at which nothing is observed.

use std::sync::Arc;

use ndarray::{Array2, ArrayView2, ArrayViewMut2, Axis, aview1};
use rand::rngs::SmallRng;
use rand::{Rng, RngExt, SeedableRng};
use rand_distr::StandardNormal;

use super::BLOCK;
use super::algebra::{Matrix, Vector};
use super::kalman::Update;
use super::pass::{Run, Smoothed};
use super::rows::Rows;
use super::series::Series;
use crate::core::linalg::{self, Root};
use crate::core::parallel::{self, blocks};
use crate::error::{Error, Result};
use crate::input::Points;
use crate::normal::{add_draws, rounding_tolerances};
use crate::solver::Problem;

/// The most draws that share one pass of the filter, and the most numbers that they may hold between them.
const GROUP: usize = 32;
const GROUP_VALUES: usize = 1 << 24;

impl<const N: usize> Series<N> {
    /// For queries i before j the covariance is pᵢᵀΦᵀ(e₀ − Λⱼpⱼ), where Φ carries the filter's error from i to j.
    pub(super) fn covariance(&self, queries: ArrayView2<f64>, mean: &mut [f64]) -> Result<Array2<f64>> {
        let covariance = linalg::zeros(queries.nrows(), queries.nrows());
        let mut covariance = covariance.map_err(|memory| Error::from_kernel_matrix(memory.into()))?;
        let (run, observed) = (self.anew(self.merge(queries)).all(), self.runs.rows());
        let (mut later, mut carry) = (Vec::<(usize, Vector<N>)>::new(), Matrix::ZERO);
        self.pass().smooth_all(&run, |Smoothed { rank, step, transition, hindsight, .. }| {
            let Update { innovation, spread, kept, .. } = step.update;
            let Some(i) = run.rows.order.original(rank).checked_sub(observed) else {
                carry[0] = kept * &carry;
                carry = &transition.t() * &carry;
                return;
            };
            later.iter_mut().for_each(|(_, tail)| *tail = &carry * *tail);
            later.push((i, Vector::unit(0) - spread * &hindsight.information));
            for &(j, tail) in &later {
                (covariance[[i, j]], covariance[[j, i]]) = (spread.dot(tail), spread.dot(tail));
            }
            mean[i] += spread.dot(hindsight.score) - innovation;
            carry = transition.t();
        });
        covariance.diag_mut().mapv_inplace(|variance| variance.clamp(0.0, self.system.variance));
        Ok(covariance)
    }

    /// Matheron's rule: a draw f of the prior, plus the posterior mean for the residuals r − f − noise.
    pub(super) fn add_draws(
        &self,
        queries: ArrayView2<f64>,
        mut draws: ArrayViewMut2<f64>,
        rng: &mut dyn Rng,
    ) -> Result<()> {
        let ((count, width), observed) = (draws.dim(), self.runs.rows());
        // Many draws at a few queries need not each visit every row.
        if width <= observed.min(2048) && width.pow(3) / 2000 + 2 * observed < count.saturating_mul(observed) {
            let mut mean = vec![0.0; width];
            let tolerances = rounding_tolerances(&vec![self.system.variance; width]);
            if let Ok(root) = Root::new(&self.covariance(queries, &mut mean)?.view(), &tolerances) {
                draws += &aview1(&mean);
                add_draws(&root, draws, rng);
                return Ok(());
            }
        }
        let (merged, len) = (self.merge(queries), observed + width);
        let run =
            if observed > 0 { self.anew(merged).all() } else { Arc::new(Run { rows: merged, blocks: Vec::new() }) };
        let size = count.div_ceil(rayon::current_num_threads()).min(GROUP_VALUES / len).clamp(1, GROUP);
        let mut seeded = |count: usize| (0..count).map(|_| SmallRng::from_rng(rng)).collect::<Vec<_>>();
        let groups = draws.axis_chunks_iter_mut(Axis(0), size).map(|draws| (seeded(draws.nrows()), draws));
        parallel::map(count * len * 200 * N, groups, |(mut rngs, mut draws)| {
            let mut values = vec![vec![0.0; if observed > 0 { len } else { 0 }]; rngs.len()];
            let mut add = |draw: usize, rank: usize, value: f64| {
                if let Some(query) = run.rows.order.original(rank).checked_sub(observed) {
                    draws[[draw, query]] += value;
                }
            };
            self.simulate(run.rows.times(), &mut rngs, |draw, rank, value| match values[draw].get_mut(rank) {
                Some(residual) => *residual = run.rows.residuals[rank] - value,
                None => add(draw, rank, value),
            });
            self.correct(&run, &mut rngs, &mut values, add);
        });
        Ok(())
    }

    /// The rows, then the queries with a residual of 0 and infinite noise.
    fn merge(&self, queries: ArrayView2<f64>) -> Rows {
        let Rows { problem, residuals, .. } = &self.all().rows;
        let (x, mut residuals) = (Arc::new(Points::new(queries)), residuals.clone());
        residuals.resize(residuals.len() + x.len(), 0.0);
        let known_noise = Some(Arc::new(vec![f64::INFINITY; x.len()]));
        Rows::new(problem.join(&Problem { x, known_noise, ..problem.clone() }), residuals, None)
    }

    /// Steps x ← Ax + √Q z for each generator, and visits the function's value by draw and rank.
    fn simulate(&self, times: &[f64], rngs: &mut [SmallRng], mut visit: impl FnMut(usize, usize, f64)) {
        let (mut transitions, mut states, mut steps) =
            (self.system.transitions(), vec![Vector::ZERO; rngs.len()], vec![]);
        for ranks in blocks(0..times.len(), BLOCK) {
            let since = ranks.start.checked_sub(1).map_or(f64::NEG_INFINITY, |rank| times[rank]);
            transitions.set_times(since, &times[ranks.clone()]);
            self.system.discretise(&mut transitions);
            steps.clear();
            steps.extend((0..ranks.len()).map(|gap| transitions.get::<N>(gap)).map(|[a, q]| (a.t(), q.root())));
            for (draw, (state, rng)) in states.iter_mut().zip(&mut *rngs).enumerate() {
                *state = ranks.clone().zip(&steps).fold(*state, |state, (rank, (transposed, root))| {
                    let normals = Vector::from_fn(|i| if root[i][i] > 0.0 { rng.sample(StandardNormal) } else { 0.0 });
                    let state = state * transposed + normals * root;
                    visit(draw, rank, state[0]);
                    state
                });
            }
        }
    }

    /// Takes r − f for each draw, and visits f plus the posterior mean for that less some noise.
    fn correct(
        &self,
        run: &Run<N>,
        rngs: &mut [SmallRng],
        values: &mut [Vec<f64>],
        mut visit: impl FnMut(usize, usize, f64),
    ) {
        let (mut pass, mut means) = (self.pass(), vec![Vector::ZERO; rngs.len()]);
        for block in &run.blocks {
            pass.filter(&run.rows, block);
            for rank in block.rows.clone().filter(|&rank| pass.noise(&run.rows, rank).is_finite()) {
                let std_dev = pass.noise(&run.rows, rank).sqrt();
                for (values, rng) in values.iter_mut().zip(&mut *rngs) {
                    values[rank] -= std_dev * rng.sample::<f64, _>(StandardNormal);
                }
            }
            values
                .iter_mut()
                .zip(&mut means)
                .for_each(|(values, mean)| pass.innovate(mean, &mut values[block.rows.clone()]));
        }
        let mut scores = vec![Vector::ZERO; rngs.len()];
        for block in run.blocks.iter().rev() {
            pass.filter(&run.rows, block);
            for (gap, (rank, step)) in block.rows.clone().zip(&pass.steps).enumerate().rev() {
                let [transition, _] = pass.transitions.get(gap);
                for (draw, (innovations, score)) in values.iter().zip(&mut scores).enumerate() {
                    // At a query, the innovation is −f less the filter's mean.
                    visit(draw, rank, step.update.spread.dot(*score) - innovations[rank]);
                    *score = step.update.pull(*score, innovations[rank]) * &transition;
                }
            }
        }
    }
}
