//! What takes a pass back over all rows: A⁻¹T, the diagonal of A⁻¹, and the gradient of the evidence.

use std::iter::Rev;
use std::ops::Range;

use super::BLOCK;
use super::algebra::{Matrix, sized};
use super::kalman::State;
use super::pass::{Pass, Run, Smoothed};
use super::recursion::recurse;
use super::series::Series;
use super::transitions::PullBack;
use crate::core::vectors::add_scaled;
use crate::solver::Gradient;

impl<const N: usize> Series<N> {
    /// A step predicts the means Am and the covariance P∞ + A(P − P∞)Aᵀ, and the evidence has the derivatives λ and
    /// W = ½(Σ λλᵀ − Λ) by those.
    pub(super) fn differentiate(&self) -> Gradient {
        let (run, stationary) = (self.all(), self.system.drift_and_stationary().1);
        let parts = self.smooth_in_pieces(&run, self.columns(), &|pass, indices| {
            let (mut pull_back, mut noise) =
                (PullBack::new(&self.system, N), Vec::with_capacity(indices.len() * BLOCK));
            for index in indices {
                pass.smooth(
                    &run,
                    index,
                    true,
                    #[inline(always)]
                    |Smoothed { gap, covariance, transition, information, precision, columns, .. }| {
                        sized!(N, {
                            let (mut twice_w, mut through_means) = (Matrix::ZERO - *information, Matrix::<N>::ZERO);
                            let mut squares = 0.0;
                            for column in columns {
                                twice_w.add_outer(&column.scores[gap], &column.scores[gap]);
                                through_means.add_outer(&column.scores[gap], &column.means[gap]);
                                squares += column.weights[gap].powi(2);
                            }
                            let moved = (transition * &(*covariance - stationary)).t();
                            pull_back
                                .by_transition
                                .set::<N>(gap, |i, j| through_means[i][j] + twice_w[i].dot(moved[j]));
                            pull_back.by_noise.set::<N>(gap, |i, j| 0.5 * twice_w[i][j]);
                            noise.push(0.5 * (squares - precision));
                        })
                    },
                );
                pull_back.add(&pass.transitions);
            }
            [pull_back.finish(), noise].into()
        });
        let mut kernel = vec![0.0; self.system.parameter_count];
        parts.iter().for_each(|part| add_scaled(&mut kernel, 1.0, &part[0]));
        Gradient { kernel, noise: run.rows.unsort_backwards(parts.iter().flat_map(|part| &part[1]).copied()) }
    }

    /// The leading `columns` of A⁻¹T, or if that is none, the diagonal of A⁻¹.
    pub(super) fn weights_or_precisions(&self, columns: usize) -> Vec<Vec<f64>> {
        let run = self.all();
        let parts = self.smooth_in_pieces(&run, columns, &|pass, indices| {
            let mut found = vec![Vec::new(); columns.max(1)];
            for index in indices {
                pass.smooth(&run, index, true, |row| found[0].extend((columns == 0).then_some(row.precision)));
                for (found, column) in found.iter_mut().zip(&pass.columns) {
                    found.extend(column.weights.0[..pass.steps.len()].iter().rev());
                }
            }
            found
        });
        let whole = |index: usize| run.rows.unsort_backwards(parts.iter().flat_map(|part| &part[index]).copied());
        (0..columns.max(1)).map(whole).collect()
    }

    /// Smooths the blocks of `run` in pieces, from the last back.
    fn smooth_in_pieces(&self, run: &Run<N>, columns: usize, piece: Piece<N>) -> Vec<Vec<Vec<f64>>> {
        let (len, blank) = (run.blocks.len(), State::new(Matrix::ZERO, columns));
        let piece = |depths: Range<usize>, smoother| {
            let mut pass = Pass { smoother, ..self.pass(columns) };
            let found = piece(&mut pass, (len - depths.end..len - depths.start).rev());
            (pass.smoother, found)
        };
        recurse(len, 3 * Self::flops(run.rows.len()), [&blank; 2], &piece).1
    }
}

/// Carries a pass back through the blocks with these indices, and returns some lists of numbers.
type Piece<'a, const N: usize> = &'a (dyn Fn(&mut Pass<N>, Rev<Range<usize>>) -> Vec<Vec<f64>> + Sync);
