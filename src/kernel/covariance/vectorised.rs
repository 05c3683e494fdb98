//! Tiles of a built-in kernel. The metric is summed row by row; the profile then runs over the whole tile at once.

use super::Pairs;
use crate::core::simd::{Lanes, Real, Simd, in_lanes, with_simd};
use crate::core::vectors::{multiply, products};
use crate::kernel::built_in::{BuiltIn, FAR, Family, Profile, Role, with_metric, with_profile};
use crate::kernel::metric::Metric;

/// A column that a kernel sees, and the inverse of its scale there.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Axis {
    pub(crate) column: usize,
    pub(crate) inverse_scale: f64,
}

/// A built-in kernel on its columns.
#[derive(Clone, Copy)]
pub(super) struct Vectorised<'a> {
    pub(super) kernel: &'a BuiltIn,
    pub(super) axes: &'a [Axis],
}

impl Vectorised<'_> {
    pub(super) fn fill(self, pairs: Pairs, out: &mut [f64]) {
        self.sum_metric(pairs, out);
        with_profile!(self.kernel.family, |P| with_simd!(|simd| self.apply_profile::<_, P>(simd, out)));
    }

    /// Adds Σ weights × ∂k/∂θ to the entry of each parameter θ.
    pub(super) fn add_gradient(self, pairs: Pairs, weights: &[f64], gradient: &mut [f64]) {
        let (by_metric, [by_variance, by_shape]) = self.pull_through_profile(pairs, weights);
        let (mut by_scale, mut by_shift) = (0.0, 0.0);
        for (index, &axis) in self.axes.iter().enumerate() {
            let [scale, shift] = with_metric!(self.kernel.family, |M| {
                with_simd!(|simd| self.pull_to_axis::<_, M>(simd, pairs, axis, &by_metric))
            });
            if matches!(self.kernel.parameters.get(1), Some((Role::Scale(Some(_)), _))) {
                gradient[1 + index] += scale;
            }
            (by_scale, by_shift) = (by_scale + scale, by_shift + shift);
        }
        for ((role, _), entry) in self.kernel.parameters.iter().zip(gradient) {
            *entry += match role {
                Role::Variance => by_variance,
                Role::Scale(None) => by_scale,
                Role::Shape => by_shape,
                Role::Period | Role::Offset => by_shift,
                Role::Bias => weights.iter().sum(),
                Role::Scale(Some(_)) | Role::Custom(_) => 0.0,
            };
        }
    }

    /// See [`Covariance::add_slopes`](super::Covariance::add_slopes); `factor` multiplies every set of weights.
    pub(super) fn add_slopes(self, pairs: Pairs, factor: &[f64], sets: &mut [(&[f64], &mut [f64])]) {
        // A single column of pairs is the same tile as a single row, which fills the lanes.
        let is_column = pairs.runs.is_none() && pairs.width == 1;
        let along_lanes = if is_column { Pairs::grid(pairs.b, pairs.a) } else { pairs };
        let (by_metric, _) = self.pull_through_profile(along_lanes, factor);
        // Two sets share the work on the coordinates, and a lone one is no quicker.
        let mut tiles = [products(&by_metric, sets[0].0), by_metric];
        multiply(&mut tiles[1], sets[sets.len() - 1].0);
        with_metric!(self.kernel.family, |M| with_simd!(|simd| for &axis in self.axes {
            if is_column {
                for ((_, slopes), tile) in sets.iter_mut().zip(&tiles) {
                    slopes[axis.column] += self.pull_to_point::<_, M>(simd, pairs, axis, tile);
                }
            } else {
                self.pull_to_points::<_, M>(simd, pairs, axis, &tiles, sets);
            }
        }));
    }

    /// Looking it up passes the scale of every column, so a metric without one doesn't.
    #[inline(always)]
    fn shift<M: Metric>(self) -> f64 {
        if M::HAS_SHIFT { self.kernel.shift() } else { 0.0 }
    }

    fn sum_metric(self, pairs: Pairs, out: &mut [f64]) {
        with_metric!(self.kernel.family, |M| with_simd!(|simd| self.sum_terms::<_, M>(simd, pairs, out)));
    }

    /// The tile weights × ∂k/∂metric, and the weighted sums of ∂k by the variance and by the shape.
    fn pull_through_profile(self, pairs: Pairs, weights: &[f64]) -> (Vec<f64>, [f64; 2]) {
        let mut tile = vec![0.0; weights.len()];
        self.sum_metric(pairs, &mut tile);
        let sums = with_profile!(self.kernel.family, |P| with_simd!(
            |simd| self.weigh_profile::<_, P>(simd, weights, &mut tile)
        ));
        (tile, sums)
    }

    #[inline(always)]
    fn sum_terms<S: Simd, M: Metric>(self, simd: S, pairs: Pairs, out: &mut [f64]) {
        let mut row = 0;
        // Several rows at once share each load of the second points. Sixteen registers have room for two.
        while M::IS_CHEAP && pairs.runs.is_none() && row + 4 <= pairs.rows() {
            if S::REGISTER_COUNT > 16 {
                self.sum_rows::<S, M, 4>(simd, Pairs { runs: None, ..pairs }, row, out);
                row += 4;
            } else {
                self.sum_rows::<S, M, 2>(simd, Pairs { runs: None, ..pairs }, row, out);
                row += 2;
            }
        }
        for row in row..pairs.rows() {
            self.sum_rows::<S, M, 1>(simd, pairs, row, out);
        }
    }

    #[inline(always)]
    fn sum_rows<S: Simd, M: Metric, const ROWS: usize>(self, simd: S, pairs: Pairs, first: usize, out: &mut [f64]) {
        let shift = self.shift::<M>();
        in_lanes!(simd, pairs.width, |at, zero| {
            let mut sums = [zero; ROWS];
            for axis in self.axes {
                for (row, sum) in sums.iter_mut().enumerate() {
                    let [a, b] = pairs.load(zero, axis.column, first + row, at);
                    let [left, right] = M::term(a, b, axis.inverse_scale, shift).factors;
                    *sum = left.mul_add(right, *sum);
                }
            }
            for (row, sum) in sums.iter().enumerate() {
                sum.at_most(FAR).store(&mut out[(first + row) * pairs.width..][at..pairs.width]);
            }
        });
    }

    #[inline(always)]
    fn apply_profile<S: Simd, P: Profile>(self, simd: S, tile: &mut [f64]) {
        let (variance, bias, shape) = (self.kernel.variance(), self.kernel.bias(), self.kernel.shape());
        in_lanes!(simd, tile.len(), |at, zero| {
            let correlation = P::at(zero.load(&tile[at..]), shape).value;
            correlation.mul_add(zero.splat(variance), zero.splat(bias)).store(&mut tile[at..]);
        });
    }

    #[inline(always)]
    fn weigh_profile<S: Simd, P: Profile>(self, simd: S, weights: &[f64], tile: &mut [f64]) -> [f64; 2] {
        let (variance, shape) = (self.kernel.variance(), self.kernel.shape());
        let [mut by_variance, mut by_shape] = [Lanes::<S, 1>::zero(simd); 2];
        in_lanes!(simd, tile.len(), |at, zero| {
            let (curve, weight) = (P::at(zero.load(&tile[at..]), shape), zero.load(&weights[at..]));
            by_variance = by_variance + (weight * curve.value).fold();
            by_shape = by_shape + (weight * curve.by_shape).fold();
            (weight * variance * curve.slope).store(&mut tile[at..]);
        });
        [by_variance.sum(), by_shape.sum() * variance]
    }

    /// The weighted sums of one column's term by its scale and by the shift.
    #[inline(always)]
    fn pull_to_axis<S: Simd, M: Metric>(self, simd: S, pairs: Pairs, axis: Axis, weights: &[f64]) -> [f64; 2] {
        let shift = self.shift::<M>();
        let mut totals = [Lanes::<S, 1>::zero(simd); 2];
        in_lanes!(simd, pairs.width, |at, zero| {
            let (mut terms, mut by_shift) = (zero, zero);
            for (row, weights) in weights.chunks_exact(pairs.width).enumerate() {
                let ([a, b], weight) = (pairs.load(zero, axis.column, row, at), zero.load(&weights[at..]));
                // The scale is the same throughout, and multiplies the sums.
                let term = M::term(a, b, 1.0, shift);
                terms = (weight * term.factors[0]).mul_add(term.factors[1], terms);
                if M::HAS_SHIFT {
                    by_shift = weight.mul_add(term.by_shift, by_shift);
                }
            }
            totals = [totals[0] + terms.fold(), totals[1] + by_shift.fold()];
        });
        let scaling = axis.inverse_scale.powi(M::POWER);
        [totals[0].sum() * scaling * axis.inverse_scale * f64::from(-M::POWER), totals[1].sum() * scaling]
    }

    #[inline(always)]
    fn pull_to_points<S: Simd, M: Metric>(
        self,
        simd: S,
        pairs: Pairs,
        axis: Axis,
        weights: &[Vec<f64>; 2],
        sets: &mut [(&[f64], &mut [f64])],
    ) {
        let (shift, a, b) = (self.shift::<M>(), pairs.a.column(axis.column), pairs.b.column(axis.column));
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
                let by_b = M::term(a, b, 1.0, shift).by_b;
                sums =
                    [zero.load(&first[at..]).mul_add(by_b, sums[0]), zero.load(&second[at..]).mul_add(by_b, sums[1])];
            }
            for ((_, slopes), sum) in sets.iter_mut().zip(sums) {
                let slopes = &mut slopes[axis.column * pairs.width..][at..pairs.width];
                (sum * axis.inverse_scale.powi(M::POWER) + zero.load(slopes)).store(slopes);
            }
        });
    }

    /// As [`pull_to_points`](Self::pull_to_points) for one point, with the rows along the lanes.
    #[inline(always)]
    fn pull_to_point<S: Simd, M: Metric>(self, simd: S, pairs: Pairs, axis: Axis, weights: &[f64]) -> f64 {
        let (a, b, shift) = (pairs.a.column(axis.column), pairs.b.column(axis.column)[0], self.shift::<M>());
        let mut sum = Lanes::<S, 1>::zero(simd);
        in_lanes!(simd, a.len(), |at, zero| {
            let by_b = M::term(zero.load(&a[at..]), zero.splat(b), axis.inverse_scale, shift).by_b;
            sum = sum + (zero.load(&weights[at..]) * by_b).fold();
        });
        sum.sum()
    }
}
