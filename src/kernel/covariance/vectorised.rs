//! Tiles of a built-in kernel. The metric is summed row by row; the profile then runs over the whole tile at once.

use super::{Axis, Leaf, Pairs, Sums};
use crate::core::simd::{Lanes, Real, Simd, in_lanes};
use crate::core::vectors::{multiply, products};
use crate::kernel::metric::{FAR, Metric, Term, with_metric};
use crate::kernel::{BuiltIn, Role};

/// With fewer columns, summing a metric again is as quick as storing and fetching it.
const WORTH_A_MEMO: usize = 6;

/// A built-in kernel on its columns.
#[derive(Clone, Copy)]
pub(super) struct Vectorised<'a> {
    kernel: &'a BuiltIn,
    leaf: &'a Leaf,
    shift: f64,
}

impl<'a> Vectorised<'a> {
    pub(super) fn new(kernel: &'a BuiltIn, leaf: &'a Leaf) -> Self {
        Self { kernel, leaf, shift: kernel.value(Role::Shift) }
    }

    pub(super) fn fill(self, pairs: Pairs, out: &mut [f64]) {
        self.sum_metric(pairs, out);
        (self.kernel.family.profile.apply)(self.kernel.constants(), &self.leaf.octaves, out);
    }

    /// Adds weights × ∂k/∂θ to the sums of each parameter θ.
    pub(super) fn add_derivatives(self, pairs: Pairs, weights: &[f64], mut sums: Sums) {
        let position = |role| self.kernel.position(role, 0);
        let mut terms = vec![0.0; if sums.width > 1 { 2 * weights.len() } else { 0 }];
        let (by_metric, totals) = self.pull_through_profile(pairs, weights, &mut terms);
        for (index, role) in [Role::Variance, Role::Shape].into_iter().enumerate() {
            let tile = terms.chunks(weights.len()).nth(index).unwrap_or(&totals[index..=index]);
            position(role).into_iter().for_each(|parameter| sums.add_tile(parameter, tile));
        }
        position(Role::Bias).into_iter().for_each(|parameter| sums.add_tile(parameter, weights));
        if let Some((outputs, first)) = self.leaf.outputs.as_ref().zip(position(Role::Share)) {
            return outputs.add_derivatives(pairs, self.leaf.axes[0].column, &by_metric, first, &mut sums);
        }
        with_metric!(self.kernel.metric(), |simd, M| self.pull_to_metric(simd, M, pairs, &by_metric, &mut sums));
    }

    /// See [`Covariance::add_slopes`](super::Covariance::add_slopes); `factor` multiplies every set of weights.
    pub(super) fn add_slopes(self, pairs: Pairs, factor: &[f64], sets: &mut [(&[f64], &mut [f64])]) {
        let (by_metric, _) = self.pull_through_profile(pairs, factor, &mut []);
        // Two sets share the work on the coordinates, and a lone one is no quicker.
        let mut tiles = [products(&by_metric, sets[0].0), by_metric];
        multiply(&mut tiles[1], sets[sets.len() - 1].0);
        with_metric!(self.kernel.metric(), |simd, M| for &axis in &self.leaf.axes {
            if M == Metric::Geometric {
                self.pull_through_lag(simd, pairs, axis, &tiles, sets);
            } else if pairs.runs.is_none() && pairs.width == 1 {
                for ((_, slopes), tile) in sets.iter_mut().zip(&tiles) {
                    slopes[axis.column] += self.pull_to_point(simd, M, pairs, axis, tile);
                }
            } else {
                self.pull_to_points(simd, M, pairs, axis, &tiles, sets);
            }
        });
    }

    fn sum_metric(self, pairs: Pairs, out: &mut [f64]) {
        let (key, memo) = (self.leaf.first_parameter, pairs.memo.filter(|_| self.leaf.axes.len() >= WORTH_A_MEMO));
        let mut memo = memo.map(|memo| memo.0.borrow_mut());
        if let Some((_, sums)) = memo.iter().flat_map(|memo| &**memo).find(|(known, _)| *known == key) {
            return out.copy_from_slice(sums);
        }
        // A single column of pairs is the same tile as a single row, which fills the lanes. A phase would change its sign.
        let is_column = pairs.runs.is_none() && pairs.width == 1 && self.kernel.metric() != Metric::Phase;
        let pairs = if is_column { Pairs::grid(pairs.b, pairs.a) } else { pairs };
        if let Some(outputs) = &self.leaf.outputs {
            return outputs.fill(pairs, self.leaf.axes[0].column, out);
        }
        with_metric!(self.kernel.metric(), |simd, M| self.sum_terms(simd, M, pairs, out));
        memo.iter_mut().for_each(|memo| memo.push((key, out.to_vec())));
    }

    /// The tile weights × ∂k/∂metric. For the rest, see [`CompiledProfile::differentiate`].
    ///
    /// [`CompiledProfile::differentiate`]: crate::kernel::profile::CompiledProfile::differentiate
    fn pull_through_profile(self, pairs: Pairs, weights: &[f64], terms: &mut [f64]) -> (Vec<f64>, [f64; 2]) {
        let mut tile = vec![0.0; weights.len()];
        self.sum_metric(pairs, &mut tile);
        let differentiate = self.kernel.family.profile.differentiate;
        let totals = differentiate(self.kernel.constants(), &self.leaf.octaves, weights, &mut tile, terms);
        (tile, totals)
    }

    /// An axis's term for the pairs of `row`, from the pair `at` on.
    #[inline(always)]
    fn term<S: Simd, const N: usize>(
        self,
        metric: Metric,
        pairs: &Pairs,
        axis: Axis,
        (zero, row, at): (Lanes<S, N>, usize, usize),
    ) -> Term<Lanes<S, N>> {
        let own = pairs.load(zero, axis.column, row, at);
        let other = if metric == Metric::Geometric { pairs.load(zero, axis.partner, row, at) } else { own };
        axis.term(metric, own, other, self.shift)
    }

    #[inline(always)]
    fn sum_terms<S: Simd>(self, simd: S, metric: Metric, pairs: Pairs, out: &mut [f64]) {
        let axes = &self.leaf.axes[..];
        if matches!(metric, Metric::Squared | Metric::Dot)
            && pairs.runs.is_none()
            && pairs.rows() > 1
            && !axes.is_empty()
        {
            let (fours, rest) = axes.as_chunks::<4>();
            let (twos, ones) = rest.as_chunks::<2>();
            for (index, four) in fours.iter().enumerate() {
                self.add_axes(simd, metric, pairs, four, index == 0, out);
            }
            if let [two] = twos {
                self.add_axes(simd, metric, pairs, two, fours.is_empty(), out);
            }
            if let Some(one) = ones.first_chunk::<1>() {
                self.add_axes(simd, metric, pairs, one, axes.len() == 1, out);
            }
            return;
        }
        for (row, out) in out.chunks_exact_mut(pairs.width).enumerate() {
            in_lanes!(simd, pairs.width, |at, zero| {
                let mut sum = zero;
                for axis in axes {
                    let [left, right] = self.term(metric, &pairs, *axis, (zero, row, at)).factors;
                    sum = left.mul_add(right, sum);
                }
                sum.at_most(FAR).store(&mut out[at..]);
            });
        }
    }

    /// Adds a few terms to a grid of sums, or starts them. Looking up a column takes as long as a cheap term, and here
    /// serves all rows.
    #[inline(always)]
    fn add_axes<S: Simd, const N: usize>(
        self,
        simd: S,
        metric: Metric,
        pairs: Pairs,
        axes: &[Axis; N],
        is_first: bool,
        out: &mut [f64],
    ) {
        let (mut a, mut b, mut scales, rows) = ([&[][..]; N], [&[][..]; N], [0.0; N], pairs.a.len());
        for k in 0..N {
            (a[k], b[k], scales[k]) =
                (pairs.a.column(axes[k].column), pairs.b.column(axes[k].column), axes[k].inverse_scale);
        }
        in_lanes!(simd, pairs.width, |at, zero| {
            let mut shared = [zero; N];
            for k in 0..N {
                shared[k] = zero.load(&b[k][at..]);
            }
            for (row, out) in (0..rows).zip(out.chunks_exact_mut(pairs.width)) {
                let mut sum = if is_first { zero } else { zero.load(&out[at..]) };
                for k in 0..N {
                    let [left, right] = metric.term(zero.splat(a[k][row]), shared[k], scales[k], self.shift).factors;
                    sum = left.mul_add(right, sum);
                }
                sum.at_most(FAR).store(&mut out[at..]);
            }
        });
    }

    /// Adds weights × the derivatives of each column's term to the sums of its scale and of the shift.
    #[inline(always)]
    fn pull_to_metric<S: Simd>(self, simd: S, metric: Metric, pairs: Pairs, weights: &[f64], sums: &mut Sums) {
        let of_shift = self.kernel.position(Role::Shift, 0);
        let [of_first_scale, of_second_scale] = [0, 1].map(|axis| self.kernel.position(Role::Scale, axis));
        for (index, axis) in self.leaf.axes.iter().enumerate() {
            let of_scale = of_first_scale.zip(of_second_scale).map(|(first, second)| first + index * (second - first));
            // The scale is the same throughout, and multiplies the sums: in two steps, since their product may overflow.
            let scaling = axis.inverse_scale.powi(metric.power());
            let targets = [(of_scale, axis.inverse_scale * f64::from(-metric.power())), (of_shift, 1.0)];
            let mut totals = [Lanes::<S, 1>::zero(simd); 2];
            in_lanes!(simd, pairs.width, |at, zero| {
                let mut columns = [zero; 2];
                for (row, weights) in weights.chunks_exact(pairs.width).enumerate() {
                    let weight = zero.load(&weights[at..]);
                    let term = self.term(metric, &pairs, Axis { inverse_scale: 1.0, ..*axis }, (zero, row, at));
                    columns[0] = (weight * term.factors[0]).mul_add(term.factors[1], columns[0]);
                    if metric.has_shift() {
                        columns[1] = weight.mul_add(term.by_shift, columns[1]);
                    }
                }
                for k in 0..1 + usize::from(metric.has_shift()) {
                    if sums.width == 1 {
                        totals[k] = totals[k] + columns[k].fold();
                    } else if let (Some(parameter), factor) = targets[k] {
                        let sums = &mut sums.of(parameter)[at..];
                        (columns[k] * scaling * factor + zero.load(sums)).store(sums);
                    }
                }
            });
            for k in 0..1 + usize::from(metric.has_shift()) {
                if let (Some(parameter), factor) = targets[k] {
                    sums.of(parameter)[0] += totals[k].sum() * scaling * factor;
                }
            }
        }
    }

    #[inline(always)]
    fn pull_to_points<S: Simd>(
        self,
        simd: S,
        metric: Metric,
        pairs: Pairs,
        axis: Axis,
        weights: &[Vec<f64>; 2],
        sets: &mut [(&[f64], &mut [f64])],
    ) {
        let (shift, a, b) = (self.shift, pairs.a.column(axis.column), pairs.b.column(axis.column));
        in_lanes!(simd, pairs.width, |at, zero| {
            let (mut sums, shared) = ([zero; 2], zero.load(&b[at..]));
            let rows = weights[0].chunks_exact(pairs.width).zip(weights[1].chunks_exact(pairs.width));
            for (row, (first, second)) in rows.enumerate() {
                // In a grid all rows share the second points, and loading them again would take as long as the rest.
                let [a, b] = if pairs.runs.is_none() {
                    [zero.splat(a[row]), shared]
                } else {
                    pairs.load(zero, axis.column, row, at)
                };
                let by_b = metric.term(a, b, 1.0, shift).half_by_b;
                sums =
                    [zero.load(&first[at..]).mul_add(by_b, sums[0]), zero.load(&second[at..]).mul_add(by_b, sums[1])];
            }
            for ((_, slopes), sum) in sets.iter_mut().zip(sums) {
                let slopes = &mut slopes[axis.column * pairs.width..][at..pairs.width];
                sum.mul_add(zero.splat(2.0 * axis.inverse_scale.powi(metric.power())), zero.load(slopes)).store(slopes);
            }
        });
    }

    /// As [`pull_to_points`](Self::pull_to_points), for an axis that may depend on two columns.
    #[inline(always)]
    fn pull_through_lag<S: Simd>(
        self,
        simd: S,
        pairs: Pairs,
        axis: Axis,
        weights: &[Vec<f64>; 2],
        sets: &mut [(&[f64], &mut [f64])],
    ) {
        let zero = Lanes::<S, 1>::zero(simd);
        for at in (0..pairs.width).step_by(zero.width()) {
            for row in 0..pairs.rows() {
                let term = self.term(Metric::Geometric, &pairs, axis, (zero, row, at));
                for ((_, slopes), weights) in sets.iter_mut().zip(weights) {
                    let twice = zero.load(&weights[row * pairs.width..][at..pairs.width]) * 2.0;
                    for (column, half) in [(axis.column, term.half_by_b), (axis.partner, term.half_by_partner)] {
                        let slopes = &mut slopes[column * pairs.width..][at..pairs.width];
                        twice.mul_add(half, zero.load(slopes)).store(slopes);
                    }
                }
            }
        }
    }

    /// As [`pull_to_points`](Self::pull_to_points) for one point, with the rows along the lanes.
    #[inline(always)]
    fn pull_to_point<S: Simd>(self, simd: S, metric: Metric, pairs: Pairs, axis: Axis, weights: &[f64]) -> f64 {
        let (a, b, shift) = (pairs.a.column(axis.column), pairs.b.column(axis.column)[0], self.shift);
        let mut sum = Lanes::<S, 1>::zero(simd);
        in_lanes!(simd, a.len(), |at, zero| {
            let by_b = metric.term(zero.load(&a[at..]), zero.splat(b), axis.inverse_scale, shift).half_by_b;
            sum = sum + (zero.load(&weights[at..]) * by_b).fold();
        });
        2.0 * sum.sum()
    }
}
