//! Arithmetic on slices, and on the rows of a matrix.

use ndarray::{ArrayView2, ArrayViewMut2};

use super::simd::{Lanes, Real, in_lanes, with_simd};

/// The inner product of two slices of one length.
pub(crate) fn dot(a: &[f64], b: &[f64]) -> f64 {
    with_simd!(|_simd| inline_dot(a, b))
}

/// The compiler may take the terms in any order, and so vectorises the sum.
#[inline(always)]
pub(super) fn inline_dot(a: &[f64], b: &[f64]) -> f64 {
    let mut sum = 0.0f64;
    for (a, b) in a.iter().zip(b) {
        sum = sum.algebraic_add(a * b);
    }
    sum
}

/// For each column v of a matrix with contiguous rows, adds vᵀ`weights` to `sums` and `sign` vᵀv to `squares`.
pub(crate) fn add_column_moments(
    matrix: ArrayView2<f64>,
    weights: &[f64],
    sums: &mut [f64],
    sign: f64,
    squares: &mut [f64],
) {
    if let (1, Some(column)) = (matrix.ncols(), matrix.as_slice()) {
        sums[0] += dot(column, weights);
        squares[0] += sign * dot(column, column);
        return;
    }
    with_simd!(|simd| in_lanes!(simd, matrix.ncols(), |at, zero| {
        let (mut sum, mut square) = (zero, zero);
        for (row, weight) in rows_of(matrix).zip(weights) {
            let values = zero.load(&row[at..]);
            (sum, square) = (values.mul_add(zero.splat(*weight), sum), values.mul_add(values, square));
        }
        (zero.load(&sums[at..]) + sum).store(&mut sums[at..]);
        (zero.load(&squares[at..]) + square * sign).store(&mut squares[at..]);
    }))
}

/// Writes Σ abᵀ − C row after row, for one or more pairs of vectors `[a, b]`. The rows of C may be longer than b.
pub(crate) fn outer_products_less<'a, const N: usize>(
    out: &mut [f64],
    pairs: impl Iterator<Item = [&'a [f64]; 2]>,
    c: &[[f64; N]],
) {
    with_simd!(|simd| for (index, [a, b]) in pairs.enumerate() {
        in_lanes!(simd, b.len(), |at, zero| {
            let b_part = zero.load(&b[at..]);
            for ((out, a), c) in out.chunks_exact_mut(b.len()).zip(a).zip(c) {
                let earlier = if index == 0 { -zero.load(&c[at..]) } else { zero.load(&out[at..]) };
                b_part.mul_add(zero.splat(*a), earlier).store(&mut out[at..]);
            }
        })
    })
}

/// Adds `factor` times `x` to `y`.
pub(crate) fn add_scaled(y: &mut [f64], factor: f64, x: &[f64]) {
    with_simd!(|_simd| for (y, x) in y.iter_mut().zip(x) {
        *y += factor * x;
    });
}

/// Multiplies each of the `values` by its factor.
pub(crate) fn multiply(values: &mut [f64], factors: &[f64]) {
    with_simd!(|_simd| for (value, factor) in values.iter_mut().zip(factors) {
        *value *= factor;
    });
}

/// The product of each two entries.
pub(crate) fn products(a: &[f64], b: &[f64]) -> Vec<f64> {
    let mut products = a.to_vec();
    multiply(&mut products, b);
    products
}

/// The inner product of each column of `a` with the same column of `b`.
pub(crate) fn column_products(a: ArrayView2<f64>, b: ArrayView2<f64>) -> Vec<f64> {
    let mut sums = vec![0.0; a.ncols()];
    with_simd!(|_simd| for (a, b) in rows_of(a).zip(rows_of(b)) {
        sums.iter_mut().zip(a.iter().zip(b)).for_each(|(sum, (a, b))| *sum += a * b);
    });
    sums
}

/// Exactly 0 for equal values.
pub(crate) fn variance(values: &[f64]) -> f64 {
    let mean = values.iter().map(|value| value - values[0]).sum::<f64>() / values.len() as f64;
    values.iter().map(|value| (value - values[0] - mean).powi(2)).sum::<f64>() / values.len() as f64
}

/// The lowest and the highest value. Without any, the first is above the second.
pub(crate) fn extremes<'a>(values: impl IntoIterator<Item = &'a f64>) -> (f64, f64) {
    values.into_iter().fold((f64::MAX, f64::MIN), |(low, high), value| (low.min(*value), high.max(*value)))
}

/// The highest value, or 0 if none is above that.
pub(crate) fn largest<'a>(values: impl IntoIterator<Item = &'a f64>) -> f64 {
    extremes(values).1.max(0.0)
}

/// The rows of a matrix whose rows are contiguous.
#[inline(always)]
pub(crate) fn rows_of<'a>(matrix: ArrayView2<'a, f64>) -> impl Iterator<Item = &'a [f64]> {
    matrix.into_outer_iter().map(|row| row.to_slice().expect("the rows are contiguous"))
}

#[inline(always)]
pub(crate) fn rows_of_mut<'a>(matrix: ArrayViewMut2<'a, f64>) -> impl Iterator<Item = &'a mut [f64]> {
    matrix.into_outer_iter_mut().map(|row| row.into_slice().expect("the rows are contiguous"))
}
