//! The Cholesky factor A = UᵀU of a matrix of a few dozen or hundred rows that is used once. Setting up the strips of a
//! [`Factor`](super::Factor) would take as long as the arithmetic.

use super::registers::{HEIGHT, flushed};
use crate::core::parallel::blocks;
use crate::core::simd::{Lanes, Real, Simd, with_simd};
use crate::core::vectors::inline_dot;

/// An entry of U that is this small beside its pivot is dropped, before its products become subnormal.
const NEGLIGIBLE: f64 = 1e-60;
/// The numbers in two of the widest registers.
const PAIR: usize = 16;

/// A symmetric matrix, and after [`factor`](Self::factor) its factor.
pub(crate) struct Small {
    size: usize,
    stride: usize,
    /// Row after row. What is left of the diagonal is arbitrary.
    upper: Vec<f64>,
    /// 1/Uᵢᵢ
    reciprocals: Vec<f64>,
}

impl Small {
    pub(crate) fn zeros(size: usize) -> Self {
        let stride = size.next_multiple_of(PAIR);
        Self { size, stride, upper: vec![0.0; size.next_multiple_of(HEIGHT) * stride], reciprocals: vec![0.0; size] }
    }

    /// A row from the diagonal on.
    #[inline]
    pub(crate) fn row_mut(&mut self, row: usize) -> &mut [f64] {
        &mut self.upper[row * self.stride..][row..self.size]
    }

    #[inline]
    fn beyond_diagonal(&self, row: usize) -> &[f64] {
        &self.upper[row * self.stride..][row + 1..self.size]
    }

    /// Stops at the first squared pivot that `accepts` refuses for its row, and gives that.
    pub(crate) fn factor(&mut self, accepts: impl Fn(usize, f64) -> bool) -> Result<(), f64> {
        with_simd!(|simd| self.factor_on(simd, accepts))
    }

    /// A few rows at a time lose their multiples of all earlier rows, and are then finished one by one.
    #[inline(always)]
    fn factor_on<S: Simd>(&mut self, simd: S, accepts: impl Fn(usize, f64) -> bool) -> Result<(), f64> {
        let (zero, stride) = (Lanes::<S, 2>::zero(simd), self.stride);
        for rows in blocks(0..self.size, HEIGHT) {
            let (done, strip) = self.upper.split_at_mut(rows.start * stride);
            let columns = (rows.start / zero.width() * zero.width()..self.size).step_by(zero.width());
            for at in columns.clone() {
                let mut sums = [zero; HEIGHT];
                for earlier in done.chunks_exact(stride) {
                    let (factors, values) = (&earlier[rows.start..][..HEIGHT], zero.load(&earlier[at..]));
                    for r in 0..HEIGHT {
                        sums[r] = values.mul_add(zero.splat(factors[r]), sums[r]);
                    }
                }
                for (r, sum) in sums.into_iter().enumerate() {
                    (zero.load(&strip[r * stride + at..]) - sum).store(&mut strip[r * stride + at..]);
                }
            }
            for i in rows.clone() {
                let (recent, row) = strip.split_at_mut((i - rows.start) * stride);
                let square = recent.chunks_exact(stride).fold(row[i], |square, above| square - above[i] * above[i]);
                if !accepts(i, square) {
                    return Err(square);
                }
                let (pivot, reciprocal) = (square.sqrt(), square.sqrt() * square.recip());
                for at in columns.clone() {
                    let mut values = zero.load(&row[at..]);
                    for above in recent.chunks_exact(stride) {
                        values = zero.load(&above[at..]).mul_add(zero.splat(-above[i]), values);
                    }
                    flushed(values * reciprocal, NEGLIGIBLE * pivot).store(&mut row[at..]);
                }
                self.reciprocals[i] = reciprocal;
            }
        }
        Ok(())
    }

    /// b ← U⁻ᵀb
    pub(crate) fn forward(&self, b: &mut [f64]) {
        with_simd!(|_simd| for (i, reciprocal) in self.reciprocals.iter().enumerate() {
            b[i] *= reciprocal;
            let solved = b[i];
            b[i + 1..].iter_mut().zip(self.beyond_diagonal(i)).for_each(|(b, entry)| *b -= solved * entry);
        });
    }

    /// b ← U⁻¹b
    pub(crate) fn backward(&self, b: &mut [f64]) {
        with_simd!(|_simd| for (i, reciprocal) in self.reciprocals.iter().enumerate().rev() {
            b[i] = (b[i] - inline_dot(self.beyond_diagonal(i), &b[i + 1..])) * reciprocal;
        });
    }

    /// b ← A⁻¹b
    pub(crate) fn solve(&self, b: &mut [f64]) {
        self.forward(b);
        self.backward(b);
    }
}
