//! A periodic grid, on which the Fourier transform diagonalises every stationary covariance.

use std::ops::Range;
use std::sync::Arc;

use ndarray::{ArrayViewMut3, Axis};
use rustfft::num_complex::Complex64;
use rustfft::{Fft, FftPlanner};

use crate::core::parallel;

/// The lines that are copied together, so that they share cache lines.
const STRIP: usize = 16;

/// One transform for each axis.
pub(super) struct Torus(Vec<Arc<dyn Fft<f64>>>);

impl Torus {
    /// The first length from `least` on that has only small factors.
    pub(super) fn fast_length(least: usize) -> usize {
        let lengths = [1, 3, 5, 9, 15, 27, 45].map(|odd| odd * least.div_ceil(odd).next_power_of_two());
        lengths.into_iter().fold(usize::MAX, usize::min)
    }

    pub(super) fn new(shape: &[usize]) -> Self {
        let mut planner = FftPlanner::new();
        Self(shape.iter().map(|&length| planner.plan_fft_forward(length)).collect())
    }

    pub(super) fn len(&self) -> usize {
        self.0.iter().map(|fft| fft.len()).product()
    }

    /// The pieces of a box of nodes that are contiguous on the torus too: where each lies there, and in the box.
    pub(super) fn runs(&self, sides: &[Range<isize>]) -> Vec<[Range<usize>; 2]> {
        let wrap = |index: isize, axis: usize| index.rem_euclid(self.0[axis].len() as isize) as usize;
        let last = sides.len() - 1;
        let lines = (0..last).fold(vec![0], |lines, axis| {
            let inner =
                |line: usize| sides[axis].clone().map(move |index| line * self.0[axis].len() + wrap(index, axis));
            lines.into_iter().flat_map(inner).collect()
        });
        let (start, width, period) = (wrap(sides[last].start, last), sides[last].len(), self.0[last].len());
        let unwrapped = width.min(period - start);
        let pieces = lines.into_iter().enumerate().flat_map(|(row, line)| {
            let (line, row) = (line * period, row * width);
            [(line + start, row, unwrapped), (line, row + unwrapped, width - unwrapped)]
        });
        pieces.filter(|piece| piece.2 > 0).map(|(there, here, len)| [there..there + len, here..here + len]).collect()
    }

    /// The forward transform along every axis, in place and unscaled.
    pub(super) fn transform(&self, values: &mut [Complex64]) {
        let (flops, mut stride) = (100 * values.len(), values.len());
        for fft in self.0.iter().filter(|fft| fft.len() > 1) {
            stride /= fft.len();
            if stride == 1 {
                parallel::map(flops, values.chunks_mut(4 * STRIP * fft.len()), |lines| fft.process(lines));
                continue;
            }
            let shape = (values.len() / stride / fft.len(), fft.len(), stride);
            let mut cube = ArrayViewMut3::from_shape(shape, values).expect("the lengths multiply to that of the torus");
            parallel::map(flops, cube.axis_chunks_iter_mut(Axis(2), STRIP), |mut strips| {
                let mut lines = vec![Complex64::ZERO; strips.len_of(Axis(2)) * fft.len()];
                let mut scratch = vec![Complex64::ZERO; fft.get_inplace_scratch_len()];
                for mut strip in strips.outer_iter_mut() {
                    for (at, row) in strip.rows().into_iter().enumerate() {
                        lines.chunks_exact_mut(fft.len()).zip(row).for_each(|(line, value)| line[at] = *value);
                    }
                    fft.process_with_scratch(&mut lines, &mut scratch);
                    for (at, row) in strip.rows_mut().into_iter().enumerate() {
                        lines.chunks_exact(fft.len()).zip(row).for_each(|(line, value)| *value = line[at]);
                    }
                }
            });
        }
    }
}
