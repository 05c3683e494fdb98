//! What takes a pass back over all rows: A⁻¹T, the diagonal of A⁻¹, and the gradient of the evidence.

use std::ops::Range;
use std::sync::Arc;

use super::BLOCK;
use super::algebra::{Matrix, sized, with_size};
use super::pass::{Pass, Run};
use super::recursion::recurse;
use super::series::Series;
use super::transitions::PullBack;
use crate::core::vectors::add_scaled;
use crate::error::Result;
use crate::solver::Gradient;

/// What a pass back collects, as lists of numbers. Rows and blocks come from the last back.
#[derive(Clone, Copy)]
pub(super) enum Collect {
    /// The smoother's state before each block.
    States,
    /// The diagonal of A⁻¹.
    Precisions,
    /// Each column of A⁻¹T.
    Weights,
    /// By each row's noise, and by the kernel's parameters.
    Gradient,
}

impl Series {
    pub(super) fn differentiate(&self) -> Result<Gradient> {
        self.ensure_room(3)?;
        let (run, parts) = self.smooth_all(Collect::Gradient);
        let mut kernel = vec![0.0; self.system.parameter_count];
        parts.iter().for_each(|part| add_scaled(&mut kernel, 1.0, &part[1]));
        Ok(Gradient { kernel, noise: run.rows.unsort_backwards(parts.iter().flat_map(|part| &part[0]).copied()) })
    }

    /// Lists of a number for each row, in the caller's order.
    pub(super) fn of_rows(&self, what: Collect) -> Vec<Vec<f64>> {
        let (run, parts) = self.smooth_all(what);
        let whole = |index: usize| run.rows.unsort_backwards(parts.iter().flat_map(|part| &part[index]).copied());
        (0..parts[0].len()).map(whole).collect()
    }

    fn smooth_all(&self, what: Collect) -> (Arc<Run>, Vec<Vec<Vec<f64>>>) {
        let run = self.all();
        let parts = self.smooth_back(0..run.blocks.len(), &|depth| (&run, run.blocks.len() - 1 - depth), None, what);
        (run, parts)
    }

    /// Smooths in pieces, from the state `latest`. `block` finds the block that has this many after it.
    pub(super) fn smooth_back<'a>(
        &self,
        depths: Range<usize>,
        block: &(dyn Fn(usize) -> (&'a Run, usize) + Sync),
        latest: Option<&[f64]>,
        what: Collect,
    ) -> Vec<Vec<Vec<f64>>> {
        let columns = if matches!(what, Collect::Precisions) { 0 } else { self.columns() };
        let (size, blank) = (self.system.size, vec![0.0; self.system.state_len(columns)]);
        let piece = |steps: Range<usize>, later: &[f64]| {
            let blocks: Vec<_> = steps.map(|step| block(depths.start + step)).collect();
            with_size!(size, N => self.smooth_piece::<N>(&blocks, later, columns, what))
        };
        let flops = self.system.flops(3 * depths.len() * BLOCK);
        recurse(depths.len(), flops, size, [latest.unwrap_or(&blank), &blank], &piece).1
    }

    fn smooth_piece<const N: usize>(
        &self,
        blocks: &[(&Run, usize)],
        later: &[f64],
        columns: usize,
        what: Collect,
    ) -> (Vec<f64>, Vec<Vec<f64>>) {
        let (mut pass, mut end) = (Pass::<N>::new(&self.system, columns), Vec::new());
        pass.smoother.load(later);
        let (lists, len) = match what {
            Collect::States => (1, later.len()),
            Collect::Weights => (columns, BLOCK),
            Collect::Precisions | Collect::Gradient => (1, BLOCK),
        };
        let mut found: Vec<Vec<f64>> = (0..lists).map(|_| Vec::with_capacity(blocks.len() * len)).collect();
        if let Collect::Gradient = what {
            let kernel = self.differentiate_piece(&mut pass, blocks, &mut found[0]);
            found.push(kernel);
        } else {
            for &(run, index) in blocks {
                pass.smooth(run, index, true);
                match what {
                    Collect::States => pass.smoother.append_to(&mut found[0]),
                    Collect::Precisions => found[0].extend(pass.smoothed.iter().map(|(_, precision)| precision)),
                    _ => found.iter_mut().zip(&pass.columns).for_each(|(found, column)| {
                        found.extend(column.weights.0[..pass.steps.len()].iter().rev());
                    }),
                }
            }
        }
        pass.smoother.append_to(&mut end);
        (end, found)
    }

    /// A step predicts the means Am and the covariance P∞ + A(P − P∞)Aᵀ, and the evidence has the derivatives λ and
    /// W = ½(Σ λλᵀ − Λ) by those. Appends to the gradient by the `noise`, and returns that by the kernel.
    fn differentiate_piece<const N: usize>(
        &self,
        pass: &mut Pass<N>,
        blocks: &[(&Run, usize)],
        noise: &mut Vec<f64>,
    ) -> Vec<f64> {
        let (mut pull_back, stationary) = (PullBack::new(&self.system), Matrix::from_slice(&self.system.covariance));
        for &(run, index) in blocks {
            pass.smooth_with(
                run,
                index,
                true,
                #[inline(always)]
                |gap, covariance, transition, (information, precision), columns| {
                    sized!(N, {
                        let (mut twice_w, mut through_means) = (Matrix::ZERO - *information, Matrix::<N>::ZERO);
                        let mut squares = 0.0;
                        for column in columns {
                            twice_w.add_outer(&column.scores[gap], &column.scores[gap]);
                            through_means.add_outer(&column.scores[gap], &column.means[gap]);
                            squares += column.weights[gap].powi(2);
                        }
                        let moved = (transition * &(*covariance - stationary)).t();
                        pull_back.by_transition.set::<N>(gap, |i, j| through_means[i][j] + twice_w[i].dot(moved[j]));
                        pull_back.by_noise.set::<N>(gap, |i, j| 0.5 * twice_w[i][j]);
                        noise.push(0.5 * (squares - precision));
                    })
                },
            );
            pull_back.add(&pass.transitions);
        }
        pull_back.finish()
    }
}
