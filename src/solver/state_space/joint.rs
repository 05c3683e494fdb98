//! Joint covariances and draws. The queries join the rows, as times at which nothing is observed.

use std::sync::Arc;

use ndarray::{Array2, ArrayView2, ArrayViewMut2, Axis, aview1};
use rand::rngs::SmallRng;
use rand::{Rng, RngExt, SeedableRng};
use rand_distr::StandardNormal;

use super::BLOCK;
use super::algebra::{Matrix, Vector, with_size};
use super::pass::{Pass, Run};
use super::rows::{Order, Rows};
use super::series::{Series, ensure_room};
use super::terms::{Input, simulate};
use crate::core::linalg::{self, Root, rounding_tolerances};
use crate::core::parallel::{self, blocks};
use crate::error::{Error, Result};
use crate::input::Points;
use crate::solver::columns::join;
use crate::solver::{Predictor, Problem};

/// The most draws that share one pass of the filter, and the most numbers that they may hold between them.
const GROUP: usize = 32;
const GROUP_VALUES: usize = 1 << 24;

impl Series {
    pub(super) fn covariance(&self, queries: ArrayView2<f64>, means: &mut [&mut [f64]]) -> Result<Array2<f64>> {
        let mut covariance = linalg::zeros(queries.nrows(), queries.nrows()).map_err(Error::joint_too_large)?;
        let run = self.anew(self.merge(queries, means.len())?).all();
        with_size!(self.system.size, N => self.fill_covariance::<N>(&run, means, &mut covariance));
        covariance.diag_mut().mapv_inplace(|variance| variance.clamp(0.0, self.system.variance));
        Ok(covariance)
    }

    /// For queries i before j the covariance is pᵢᵀΦᵀ(e₀ − Λⱼpⱼ), where Φ carries the filter's error from i to j.
    fn fill_covariance<const N: usize>(&self, run: &Run, means: &mut [&mut [f64]], covariance: &mut Array2<f64>) {
        // Each later query with its Φᵀ(e₀ − Λp) as of the last one met, and Φᵀ since then.
        let (mut later, mut carry) = (Vec::<(usize, Vector<N>)>::new(), Matrix::ZERO);
        let identity = Matrix::from_rows(|i| Vector::from_fn(|j| f64::from(i == j)));
        let (mut pass, observed) = (Pass::new(&self.system, means.len()), self.runs.rows());
        for (index, block) in run.blocks.iter().enumerate().rev() {
            pass.smooth(run, index, true);
            for (gap, ((_, update), information)) in pass.steps.iter().zip(&pass.informations).enumerate().rev() {
                if let Some(i) = run.rows.order.original(block.start + gap).checked_sub(observed) {
                    let (cross, transposed) = (update.cross, carry.t());
                    later.iter_mut().for_each(|(_, tail)| *tail = *tail * &transposed);
                    later.push((i, identity[0] - cross * information));
                    for &(j, tail) in &later {
                        (covariance[[i, j]], covariance[[j, i]]) = (cross.dot(tail), cross.dot(tail));
                    }
                    for (means, column) in means.iter_mut().zip(&pass.columns) {
                        means[i] += cross.dot(column.scores[gap]) - column.innovations[gap];
                    }
                    carry = identity;
                } else {
                    carry[0] = update.kept * &carry;
                }
                carry = pass.transitions.transition.get(gap).t() * &carry;
            }
        }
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
        if width <= observed.min(2048) && width.pow(2) / 40 * width / 50 + 2 * observed < count.saturating_mul(observed)
        {
            let mut mean = vec![0.0; width];
            let tolerances = rounding_tolerances(&vec![self.system.variance; width]);
            if let Ok(root) = Root::new(&self.joint(queries, &mut [&mut mean])?.view(), &tolerances)
                && root.defect().is_none()
            {
                draws += &aview1(&mean);
                root.add_draws(draws, rng);
                return Ok(());
            }
        }
        let flops = parallel::flops([count, observed + width, 200, self.system.size]);
        let size = count.div_ceil(parallel::threads(flops)).min(GROUP_VALUES / (observed + width)).clamp(1, GROUP);
        let mut seeded = |count: usize| (0..count).map(|_| SmallRng::from_rng(rng)).collect::<Vec<_>>();
        let groups = draws.axis_chunks_iter_mut(Axis(0), size).map(|draws| (seeded(draws.nrows()), draws));
        let terms: Vec<_> = self.system.apart().collect();
        if observed == 0 {
            crate::solver::ensure_room(width, 2)?;
            let times = queries.column(self.system.column).to_vec();
            let order = Order::of(&times)?;
            let times = order.sort(times);
            parallel::map(flops, groups, |(mut rngs, mut draws)| {
                simulate(&terms, &times, Input::Noise(&mut rngs), &mut |draw, ranks, values| {
                    order.add_to(draws.row_mut(draw), ranks, values);
                });
            });
            return Ok(());
        }
        let rows = self.merge(queries, 1)?;
        let at_once = parallel::threads(flops).min(count.div_ceil(size));
        ensure_room(&self.system, rows.len().saturating_mul(at_once), size, size)?;
        let outcomes = parallel::map(flops, groups, |(mut rngs, draws)| {
            let mut residuals = vec![rows.targets[0].clone(); rngs.len()];
            simulate(&terms, rows.times(), Input::Noise(&mut rngs), &mut |draw, ranks, values| {
                residuals[draw][ranks].iter_mut().zip(values).for_each(|(residual, value)| *residual -= value);
            });
            for rank in (0..rows.len()).filter(|&rank| rows.order.original(rank) < observed) {
                let std_dev = rows.problem.noise(rank).sqrt();
                for (residuals, rng) in residuals.iter_mut().zip(&mut rngs) {
                    residuals[rank] -= std_dev * rng.sample::<f64, _>(StandardNormal);
                }
            }
            if self.system.is_blocked() {
                return self.add_corrected_by_blocks(rows.with_targets(residuals), queries, draws);
            }
            with_size!(self.system.size, N => self.add_corrected::<N>(rows.with_targets(residuals), draws));
            Ok(())
        });
        outcomes.into_iter().collect()
    }

    /// The rows with the leading columns of their targets, then the queries with targets of 0 and infinite noise.
    pub(super) fn merge(&self, queries: ArrayView2<f64>, columns: usize) -> Result<Rows> {
        self.ensure_room(0)?;
        ensure_room(&self.system, self.runs.rows() + queries.nrows(), columns, 2 + 2 * queries.ncols() + 2 * columns)?;
        let (Rows { problem, targets, .. }, x) = (&self.all().rows, Arc::new(Points::new(queries)));
        let targets = join(targets, &vec![vec![0.0; x.len()]; columns]);
        let known_noise = Some(Arc::new(vec![f64::INFINITY; x.len()]));
        Rows::new(problem.join(&Problem { x, known_noise, ..problem.clone() }), targets, None, f64::NEG_INFINITY)
    }

    /// Takes the targets r − f − noise of each draw, and adds f plus their posterior mean at the queries.
    fn add_corrected<const N: usize>(&self, rows: Rows, mut draws: ArrayViewMut2<f64>) {
        let (mut pass, observed) = (Pass::<N>::new(&self.system, draws.nrows()), self.runs.rows());
        let states = Vec::with_capacity(rows.len().div_ceil(BLOCK) * self.system.state_len(draws.nrows()));
        let mut run = Run { blocks: blocks(0..rows.len(), BLOCK).collect(), rows, states };
        for block in &run.blocks {
            pass.filter.append_to(&mut run.states);
            pass.replay(&run.rows, block.clone());
        }
        for (index, block) in run.blocks.iter().enumerate().rev() {
            pass.smooth(&run, index, false);
            for (gap, (_, update)) in pass.steps.iter().enumerate() {
                let Some(query) = run.rows.order.original(block.start + gap).checked_sub(observed) else { continue };
                for (draw, column) in draws.column_mut(query).iter_mut().zip(&pass.columns) {
                    // Here the innovation is −f less the filter's mean.
                    *draw += update.cross.dot(column.scores[gap]) - column.innovations[gap];
                }
            }
        }
    }
}
