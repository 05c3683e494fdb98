//! What takes a pass back over all rows: A⁻¹r, the diagonal of A⁻¹, and the gradient of the evidence.

use super::BLOCK;
use super::algebra::{Matrix, sized};
use super::kalman::{Belief, Hindsight};
use super::pass::{Block, Run, Smoothed};
use super::relay::relay;
use super::rows::Rows;
use super::series::Series;
use super::transitions::PullBack;
use crate::solver::Gradient;

impl<const N: usize> Series<N> {
    pub(super) fn gradient_and_weights(&self) -> (Gradient, Vec<f64>) {
        let run = self.all();
        let legs = Self::smooth_in_legs(&run, |blocks, later| self.differentiate(&run.rows, blocks, later));
        let (parts, weights): (Vec<_>, _) = legs.into_iter().unzip();
        let gradient = parts.into_iter().fold(Gradient::zero(&run.rows.problem.kernel), Gradient::plus);
        (gradient, run.rows.unsort_backwards(weights))
    }

    /// A⁻¹r and the diagonal of A⁻¹.
    pub(super) fn weights_and_precisions(&self) -> (Vec<f64>, Vec<f64>) {
        let run = self.all();
        let legs = Self::smooth_in_legs(&run, |blocks, later| {
            let (mut pass, mut found) = (self.pass(), (Vec::new(), Vec::new()));
            let mut visit = |row: Smoothed<N>| found.extend([row.later.weight_and_precision(&row.step.update)]);
            (blocks.iter().rfold(later, |later, block| pass.smooth(&run.rows, block, later, &mut visit)), found)
        });
        let (weights, precisions) = legs.into_iter().unzip();
        (run.rows.unsort_backwards(weights), run.rows.unsort_backwards(precisions))
    }

    /// What some blocks add to the gradient, and their entries of A⁻¹r from the last back.
    ///
    /// A step predicts the mean Am and the covariance P∞ + A(P − P∞)Aᵀ, and the evidence has the derivatives λ and
    /// W = ½(λλᵀ − Λ) by those.
    fn differentiate(
        &self,
        rows: &Rows,
        blocks: &[Block<N>],
        mut later: Hindsight<N>,
    ) -> (Hindsight<N>, (Gradient, Vec<f64>)) {
        let (mut pass, mut pull_back) = (self.pass(), PullBack::new(&self.system, N));
        let (stationary, mut by_noise) = (Self::blank(&self.system).covariance, 0.0);
        let mut weights = Vec::with_capacity(blocks.len() * BLOCK);
        for block in blocks.iter().rev() {
            later = pass.smooth(
                rows,
                block,
                later,
                #[inline(always)]
                |Smoothed { rank, step, transition, later, hindsight }| {
                    sized!(N, {
                        let (Belief { mean, covariance }, Hindsight { score, information }) =
                            (&step.earlier, hindsight);
                        let (gap, twice_w) =
                            (rank - block.rows.start, Matrix::from_rows(|i| *score * score[i] - information[i]));
                        let moved = (transition * &(*covariance - stationary)).t();
                        pull_back.by_transition.set::<N>(gap, |i, j| score[i] * mean[j] + twice_w[i].dot(moved[j]));
                        pull_back.by_noise.set::<N>(gap, |i, j| 0.5 * twice_w[i][j]);
                        let (weight, precision) = later.weight_and_precision(&step.update);
                        by_noise += 0.5 * (weight * weight - precision);
                        weights.push(weight);
                    })
                },
            );
            pull_back.add(&pass.transitions);
        }
        // Jitter is a share of the diagonal, and so moves with it.
        let (kernel, noise) = (pull_back.finish(self.jitter.0 * by_noise), (1.0 + self.jitter.0) * by_noise);
        (later, (Gradient { kernel, noise }, weights))
    }

    /// Smooths the blocks of `run` in legs from the last back. `leg` takes some, and the hindsight at their last row.
    fn smooth_in_legs<Output: Send>(
        run: &Run<N>,
        leg: impl Fn(&[Block<N>], Hindsight<N>) -> (Hindsight<N>, Output) + Sync,
    ) -> Vec<Output> {
        let (len, flops) = (run.blocks.len(), 3 * Self::flops(run.rows.len()));
        relay(len, flops, [&Hindsight::NONE; 2], |depths, later| {
            leg(&run.blocks[len - depths.end..len - depths.start], *later)
        })
        .1
    }
}
