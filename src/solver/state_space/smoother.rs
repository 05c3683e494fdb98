//! Passes back over many blocks: for the smoother's states, A⁻¹T, the diagonal of A⁻¹, and the gradient of the evidence.

use std::ops::Range;
use std::sync::Arc;

use super::BLOCK;
use super::algebra::{Matrix, sized, with_size};
use super::pass::{Pass, Run};
use super::recursion::recurse;
use super::series::{Series, ensure_room};
use super::transitions::PullBack;
use crate::core::parallel;
use crate::core::vectors::add_scaled;
use crate::error::Result;

/// What a pass back collects, as lists of numbers. Rows and blocks come from the last back.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Collect {
    /// The smoother's state before each block.
    States,
    /// The diagonal of A⁻¹, and each column of A⁻¹T.
    Rows,
    /// The same, and then the gradient by the kernel's parameters.
    Gradient,
}

impl Series {
    /// Caches A⁻¹T. Returns the diagonal of A⁻¹, and the gradient by the kernel's parameters if that is asked for.
    pub(super) fn smooth_all(&self, with_gradient: bool) -> (Vec<f64>, Vec<f64>) {
        let what = if with_gradient { Collect::Gradient } else { Collect::Rows };
        let (mut pieces, rows) = (self.smooth_back(0..self.block_count(), None, what), &self.all().rows);
        let mut whole = |index: usize| {
            let mut list = std::mem::take(&mut pieces[0][index]);
            list.reserve_exact(rows.len() - list.len());
            pieces[1..].iter_mut().for_each(|piece| list.extend(std::mem::take(&mut piece[index])));
            list.reverse();
            rows.order.unsort(list)
        };
        self.cache.weights.get_or_init(|| (1..=self.columns()).map(&mut whole).collect());
        let (precisions, mut kernel) = (whole(0), vec![0.0; self.system.parameter_count]);
        pieces.iter().flat_map(|piece| piece.get(1 + self.columns())).for_each(|of| add_scaled(&mut kernel, 1.0, of));
        (precisions, kernel)
    }

    /// The smoother's state after each of the last `depth` blocks, or of more. So a forecast smooths nothing.
    pub(super) fn smoothed(&self, depth: usize) -> Result<Arc<Vec<f64>>> {
        let (mut known, len) = (parallel::lock(&self.cache.smoothed), self.end.len());
        if known.is_empty() && depth > 0 {
            *known = Arc::new(vec![0.0; len]);
        }
        while known.len() < depth * len {
            // Doubling makes the pieces, and so the last bits, the same whichever queries came before.
            let depths = known.len() / len - 1..(self.block_count() - 1).min(2 * known.len() / len);
            ensure_room(&self.system, depths.end * self.system.block, self.columns(), 0)?;
            let found = self.smooth_back(depths, Some(&known[known.len() - len..]), Collect::States);
            let pieces = [&known[..]].into_iter().chain(found.iter().map(|piece| &piece[0][..]));
            *known = Arc::new(pieces.collect::<Vec<_>>().concat());
        }
        Ok(known.clone())
    }

    fn block_count(&self) -> usize {
        self.runs.iter().map(|run| run.blocks.len()).sum()
    }

    /// The block that has this many after it.
    pub(super) fn block(&self, mut later: usize) -> (&Run, usize) {
        let mut run = self.runs.len() - 1;
        while later >= self.runs[run].blocks.len() {
            (later, run) = (later - self.runs[run].blocks.len(), run - 1);
        }
        (&self.runs[run], self.runs[run].blocks.len() - 1 - later)
    }

    /// Smooths these blocks, counted from the last, in pieces. `latest` is the state after them, unless that is 0.
    fn smooth_back(&self, depths: Range<usize>, latest: Option<&[f64]>, what: Collect) -> Vec<Vec<Vec<f64>>> {
        let (size, blank) = (self.system.size, vec![0.0; self.end.len()]);
        let piece = |steps: Range<usize>, later: &[f64]| {
            let depths = depths.start + steps.start..depths.start + steps.end;
            match self.system.is_blocked() {
                true => self.smooth_blocks(depths, later, what),
                false => with_size!(size, N => self.smooth_piece::<N>(depths, later, what)),
            }
        };
        let flops = self.system.flops_to_share(3 * depths.len() * self.system.block);
        recurse(depths.len(), flops, size, [latest.unwrap_or(&blank), &blank], &piece).1
    }

    fn smooth_piece<const N: usize>(
        &self,
        depths: Range<usize>,
        later: &[f64],
        what: Collect,
    ) -> (Vec<f64>, Vec<Vec<f64>>) {
        let (lists, len) = if what == Collect::States { (1, later.len()) } else { (1 + self.columns(), BLOCK) };
        let mut found: Vec<Vec<f64>> = (0..lists).map(|_| Vec::with_capacity(depths.len() * len)).collect();
        let mut pull_back = (what == Collect::Gradient).then(|| PullBack::new(&self.system));
        let (mut pass, mut end) = (Pass::<N>::new(&self.system, self.columns()), Vec::new());
        pass.smoother.load(later);
        for (run, index) in depths.map(|depth| self.block(depth)) {
            pass.smooth(run, index, true);
            if what == Collect::States {
                pass.smoother.append_to(&mut found[0]);
            } else {
                let batches = [&pass.precisions].into_iter().chain(pass.columns.iter().map(|column| &column.weights));
                found.iter_mut().zip(batches).for_each(|(list, of)| list.extend(of.0[..pass.steps.len()].iter().rev()));
            }
            pull_back.iter_mut().for_each(|pull_back| self.differentiate(&pass, pull_back));
        }
        found.extend(pull_back.map(PullBack::finish));
        pass.smoother.append_to(&mut end);
        (end, found)
    }

    /// A step predicts the means Am and the covariance P∞ + A(P − P∞)Aᵀ, and the evidence has the derivatives λ and
    /// W = ½(Σ λλᵀ − Λ) by those.
    #[inline(never)]
    fn differentiate<const N: usize>(&self, pass: &Pass<N>, pull_back: &mut PullBack) {
        let stationary = Matrix::from_slice(&self.system.covariance);
        sized!(N, {
            for (gap, ((covariance, _), information)) in (0..BLOCK).zip(pass.steps.iter().zip(&pass.informations)) {
                let (mut twice_w, mut through_means) = (Matrix::ZERO - *information, Matrix::<N>::ZERO);
                for column in &pass.columns {
                    twice_w.add_outer(&column.scores[gap], &column.scores[gap]);
                    through_means.add_outer(&column.scores[gap], &column.means[gap]);
                }
                let moved = (pass.transitions.transition.get(gap) * &(*covariance - stationary)).t();
                pull_back.by_transition.set::<N>(gap, |i, j| through_means[i][j] + twice_w[i].dot(moved[j]));
                pull_back.by_noise.set::<N>(gap, |i, j| 0.5 * twice_w[i][j]);
            }
        });
        pull_back.add(&pass.transitions);
    }
}
