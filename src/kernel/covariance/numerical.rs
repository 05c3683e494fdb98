//! Tiles of a user's kernel, from its `eval` and central differences of it.

use super::{Axis, Pairs, Sums};
use crate::input::Span;
use crate::kernel::Kernel;

/// About ε^⅓, which balances the rounding and the truncation of a central difference.
const RELATIVE_STEP: f64 = 6e-6;

/// A user's kernel on one tile, whose points are copied into the rows that `eval` takes.
pub(super) struct Numerical<'a> {
    kernel: &'a dyn Kernel,
    axes: &'a [Axis],
    pairs: Pairs<'a>,
    a: Vec<f64>,
    b: Vec<f64>,
}

impl<'a> Numerical<'a> {
    pub(super) fn new(kernel: &'a dyn Kernel, axes: &'a [Axis], pairs: Pairs<'a>) -> Self {
        let rows = |x: Span| {
            let mut rows = vec![0.0; x.len() * axes.len()];
            for (index, axis) in axes.iter().enumerate() {
                rows.chunks_exact_mut(axes.len()).zip(x.column(axis.column)).for_each(|(row, x)| row[index] = *x);
            }
            rows
        };
        Self { kernel, axes, pairs, a: rows(pairs.a), b: rows(pairs.b) }
    }

    pub(super) fn fill(&self, out: &mut [f64]) {
        self.eval(self.kernel, &self.b, out);
    }

    fn eval(&self, kernel: &dyn Kernel, b: &[f64], out: &mut [f64]) {
        let (a, count) = (&self.a, self.axes.len());
        for (row, out) in out.chunks_exact_mut(self.pairs.width).enumerate() {
            let Some([i, j]) = self.pairs.runs.map(|starts| starts[row]) else {
                kernel.eval_row(&a[row * count..][..count], b, out);
                continue;
            };
            let points = a[i * count..].chunks_exact(count).zip(b[j * count..].chunks_exact(count));
            out.iter_mut().zip(points).for_each(|(out, (a, b))| *out = kernel.eval(a, b));
        }
    }

    fn difference(&self, above: (&dyn Kernel, &[f64]), below: (&dyn Kernel, &[f64])) -> Vec<f64> {
        let [mut upper, mut lower] = [(); 2].map(|()| vec![0.0; self.pairs.len()]);
        self.eval(above.0, above.1, &mut upper);
        self.eval(below.0, below.1, &mut lower);
        upper.iter_mut().zip(lower).for_each(|(upper, lower)| *upper -= lower);
        upper
    }

    /// Adds weights × ∂k/∂θ to the sums of each free parameter θ.
    pub(super) fn add_derivatives(&self, weights: &[f64], mut sums: Sums) {
        let mut listed = self.kernel.clone_boxed();
        for (index, (_, parameter)) in listed.parameters_mut().into_iter().enumerate().filter(|(_, p)| !p.1.is_fixed) {
            let step = RELATIVE_STEP * if parameter.value == 0.0 { 1.0 } else { parameter.value.abs() };
            let (lowest, highest) = parameter.bounds.unwrap_or((f64::MIN, f64::MAX));
            let values = [step, -step].map(|step| (parameter.value + step).clamp(lowest, highest));
            let [above, below] = values.map(|value| {
                let mut moved = self.kernel.clone_boxed();
                moved.parameters_mut().into_iter().skip(index).take(1).for_each(|(_, moved)| moved.value = value);
                moved
            });
            if values[0] > values[1] {
                let mut terms = self.difference((&*above, &self.b), (&*below, &self.b));
                terms.iter_mut().zip(weights).for_each(|(term, weight)| *term *= weight / (values[0] - values[1]));
                sums.add_tile(index, &terms);
            }
        }
    }

    /// See [`Covariance::add_slopes`](super::Covariance::add_slopes); `factor` multiplies every set of weights.
    pub(super) fn add_slopes(&self, factor: &[f64], sets: &mut [(&[f64], &mut [f64])]) {
        let (count, width) = (self.axes.len(), self.pairs.width);
        for (index, axis) in self.axes.iter().enumerate() {
            let step = 1e-4 * self.reach(index);
            let [above, below] = [1.0, -1.0].map(|sign| {
                let mut moved = self.b.clone();
                moved.iter_mut().skip(index).step_by(count).for_each(|x| *x += sign * step.max(x.abs() * 1e-15));
                moved
            });
            let difference = self.difference((self.kernel, &above), (self.kernel, &below));
            for (pair, difference) in difference.into_iter().enumerate() {
                let (row, at) = (pair / width, pair % width);
                let moved = self.pairs.places(row, at)[1] * count + index;
                let slope = factor[pair] * difference / (above[moved] - below[moved]);
                sets.iter_mut().for_each(|(weights, slopes)| slopes[axis.column * width + at] += weights[pair] * slope);
            }
        }
    }

    /// How far one coordinate moves before the function changes by a tenth of its spread. Steps that are
    /// relative to this suit any units.
    fn reach(&self, index: usize) -> f64 {
        let eval = |a: &[f64], b: &[f64]| self.kernel.eval(a, b);
        let ends =
            |points: &'_ [f64]| [0, points.len() - self.axes.len()].map(|at| points[at..][..self.axes.len()].to_vec());
        let candidates = ends(&self.a).into_iter().chain(ends(&self.b));
        let start = candidates.max_by(|a, b| eval(a, a).total_cmp(&eval(b, b))).unwrap_or_default();
        let (variance, mut moved) = (eval(&start, &start), start.clone());
        let distances = std::iter::successors(Some((start[index].abs() * 1e-13).max(1e-30)), |near| Some(near * 4.0));
        let found = distances.take(100).find(|distance| {
            moved[index] = start[index] + distance;
            // The change past a jump at the start itself, which white noise would make.
            let far = moved.clone();
            moved[index] = start[index] + distance / 4.0;
            (eval(&start, &far) - eval(&start, &moved)).abs() + (eval(&far, &far) - variance).abs() > 0.005 * variance
        });
        found.filter(|_| variance > 0.0).unwrap_or(start[index].abs().max(1.0))
    }
}
