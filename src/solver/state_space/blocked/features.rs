//! U, V and Φ for some times, and the chain rule back from them. Each term has its own diagonal block of A.

use std::ops::Range;

use ndarray::{Array2, ArrayView2};

use super::row;
use crate::core::parallel::blocks;
use crate::core::simd::with_simd;
use crate::solver::state_space::BLOCK;
use crate::solver::state_space::stack::Batch;
use crate::solver::state_space::system::System;
use crate::solver::state_space::transitions::{PullBack, Transitions};

/// The matrices themselves, or the derivatives by them.
pub(super) struct Features {
    /// U
    pub(super) from_past: Array2<f64>,
    /// V
    pub(super) to_future: Array2<f64>,
    /// A from `since` to the last of the times, for each of the system's entries.
    pub(super) transition: Vec<f64>,
}

impl Features {
    /// For times between `since` and `until`.
    pub(super) fn new(system: &System, since: f64, times: &[f64], until: f64) -> Self {
        let (count, mut transitions) = (times.len(), Transitions::new(system));
        let [mut from_past, mut to_future] = [(); 2].map(|()| vec![0.0; system.size * count]);
        let mut transition = vec![0.0; system.entries.len()];
        for chunk in blocks(0..count, BLOCK) {
            let part = |state: usize| state * count + chunk.start..state * count + chunk.end;
            discretise(&mut transitions, &times[chunk.clone()], |time| time - since);
            with_simd!(|_simd| for (entry, last) in system.entries.iter().zip(&mut transition) {
                let is_read = entry.place[0] == system.terms[entry.term].head;
                if is_read || chunk.end == count {
                    let values = transitions.entry(entry);
                    *last = values[chunk.len() - 1];
                    if is_read {
                        from_past[part(entry.place[1])].copy_from_slice(&values.0[..chunk.len()]);
                    }
                }
            });
            discretise(&mut transitions, &times[chunk.clone()], |time| until - time);
            with_simd!(|_simd| for entry in system.entries.iter().filter(|entry| entry.with_head != 0.0) {
                let values = transitions.entry(entry) * (entry.with_head * system.terms[entry.term].variance);
                to_future[part(entry.place[0])].iter_mut().zip(values.0).for_each(|(sum, value)| *sum += value);
            });
        }
        let matrix = |values| Array2::from_shape_vec((system.size, count), values).expect("one value for each entry");
        Self { from_past: matrix(from_past), to_future: matrix(to_future), transition }
    }

    /// Passes on derivatives by the features of a block's rows.
    pub(super) fn pull_back(&self, system: &System, since: f64, times: &[f64], pull_back: &mut PullBack) {
        let mut transitions = Transitions::new(system);
        for chunk in blocks(0..times.len(), BLOCK) {
            discretise(&mut transitions, &times[chunk.clone()], |time| time - since);
            with_simd!(|_simd| for (entry, &by_last) in system.entries.iter().zip(&self.transition) {
                let (is_read, is_last) = (entry.place[0] == system.terms[entry.term].head, chunk.end == times.len());
                if is_read || is_last {
                    let mut by_entry =
                        if is_read { batch(&self.from_past, entry.place[1], &chunk) } else { Batch::ZERO };
                    by_entry[chunk.len() - 1] += if is_last { by_last } else { 0.0 };
                    pull_back.add_entry(&transitions, entry, by_entry);
                }
            });
            pull_back.add_cells(&transitions);
            discretise(&mut transitions, &times[chunk.clone()], |time| times[times.len() - 1] - time);
            with_simd!(|_simd| for entry in system.entries.iter().filter(|entry| entry.with_head != 0.0) {
                let by_product = batch(&self.to_future, entry.place[0], &chunk) * entry.with_head;
                pull_back.by_terms[entry.term] += by_product * transitions.entry(entry);
                pull_back.add_entry(&transitions, entry, by_product * system.terms[entry.term].variance);
            });
            pull_back.add_cells(&transitions);
        }
    }
}

fn discretise(transitions: &mut Transitions, times: &[f64], gap: impl Fn(f64) -> f64) {
    transitions.gaps = Batch::from_fn(|at| times.get(at).map_or(0.0, |time| gap(*time)));
    transitions.discretise_cells();
}

#[inline(always)]
fn batch(matrix: &Array2<f64>, state: usize, chunk: &Range<usize>) -> Batch {
    let mut batch = Batch::ZERO;
    batch.0[..chunk.len()].copy_from_slice(&row(matrix, state)[chunk.clone()]);
    batch
}

impl System {
    /// AX, for the A that has these values at the system's entries.
    pub(super) fn times(&self, values: &[f64], x: ArrayView2<f64>) -> Array2<f64> {
        self.multiply(values, false, x)
    }

    /// AᵀX
    pub(super) fn transposed_times(&self, values: &[f64], x: ArrayView2<f64>) -> Array2<f64> {
        self.multiply(values, true, x)
    }

    fn multiply(&self, values: &[f64], is_transposed: bool, x: ArrayView2<f64>) -> Array2<f64> {
        let (mut product, width) = (Array2::zeros(x.dim()), x.ncols());
        let (out, x) = product.as_slice_mut().zip(x.to_slice()).expect("the layout is standard");
        with_simd!(|_simd| for (entry, value) in self.entries.iter().zip(values).filter(|(_, value)| **value != 0.0) {
            let [to, from] = [is_transposed, !is_transposed].map(|index| entry.place[usize::from(index)] * width);
            out[to..][..width].iter_mut().zip(&x[from..][..width]).for_each(|(sum, x)| *sum += value * x);
        });
        product
    }
}
