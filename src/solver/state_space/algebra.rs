//! Vectors and square matrices whose size the compiler knows, so that small ones live in registers.

use std::ops::{Add, AddAssign, Index, IndexMut, Mul, Sub};

/// Up to this size, loops are unrolled and every matrix counts as full. From it on, sizes are even.
pub(super) const SMALL: usize = 8;

/// Evaluates `$body` with the constant `$N`, the least size with compiled passes that holds this many states.
macro_rules! with_size {
    ($states:expr, $N:ident => $body:expr) => {
        with_size!($states, $N => $body; 1 2 3 4 5 6 8 12 16)
    };
    ($states:expr, $N:ident => $body:expr; $($size:literal)*) => {
        match $states {
            $(states if states <= $size => { const $N: usize = $size; $body })*
            _ => { const $N: usize = super::FEW_STATES; $body }
        }
    };
}
pub(super) use with_size;

/// Runs one operation on matrices of size N. Up to 6 they stay in registers from step to step. Larger ones gain more
/// from the widest instructions, and inlining them would take long to compile.
macro_rules! sized {
    ($N:ident, $body:expr) => {
        if const { $N <= 6 } { $body } else { $crate::core::simd::with_simd!(|_simd| $body) }
    };
}
pub(super) use sized;

/// Keeps the compiler from vectorising a loop across the rows of a large matrix, with slow gathers.
#[inline(always)]
pub(super) fn end_of_row<const N: usize>() {
    if N > SMALL {
        std::hint::black_box(());
    }
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Vector<const N: usize>(pub(super) [f64; N]);

/// A list of rows.
#[derive(Clone, Copy, Debug)]
pub(super) struct Matrix<const N: usize>(pub(super) [Vector<N>; N]);

impl<const N: usize> Vector<N> {
    pub(super) const ZERO: Self = Self([0.0; N]);
    /// The compiler leaves out an addition of −0, but not one of 0.
    pub(super) const EMPTY_SUM: Self = Self([-0.0; N]);

    #[inline(always)]
    pub(super) fn from_fn(mut entry: impl FnMut(usize) -> f64) -> Self {
        let mut vector = Self::ZERO;
        for i in 0..N {
            vector[i] = entry(i);
        }
        vector
    }

    #[inline(always)]
    pub(super) fn dot(self, other: Self) -> f64 {
        (0..N).fold(-0.0, |sum: f64, i| sum.algebraic_add(self[i] * other[i]))
    }
}

impl<const N: usize> Matrix<N> {
    pub(super) const ZERO: Self = Self([Vector::ZERO; N]);

    #[inline(always)]
    pub(super) fn from_rows(mut row: impl FnMut(usize) -> Vector<N>) -> Self {
        let mut matrix = Self::ZERO;
        for i in 0..N {
            matrix[i] = row(i);
            end_of_row::<N>();
        }
        matrix
    }

    /// From the first entries of a list, row after row.
    pub(super) fn from_slice(entries: &[f64]) -> Self {
        Self::from_rows(|i| Vector(entries.as_chunks().0[i]))
    }

    #[inline(always)]
    pub(super) fn t(&self) -> Self {
        if N <= SMALL {
            return Self::from_rows(|i| Vector::from_fn(|j| self[j][i]));
        }
        let mut transposed = Self::ZERO;
        for i in (0..N).step_by(2) {
            for j in (0..N).step_by(2) {
                [transposed[i][j], transposed[i][j + 1]] = [self[j][i], self[j + 1][i]];
                [transposed[i + 1][j], transposed[i + 1][j + 1]] = [self[j][i + 1], self[j + 1][i + 1]];
                end_of_row::<N>();
            }
        }
        transposed
    }

    /// Copies the upper triangle over the lower one.
    #[inline(always)]
    pub(super) fn mirror(&mut self) {
        if N <= SMALL {
            return (1..N).for_each(|i| (0..i).for_each(|j| self[i][j] = self[j][i]));
        }
        for i in (0..N).step_by(2) {
            for j in (0..i).step_by(2) {
                [self[i][j], self[i][j + 1], self[i + 1][j], self[i + 1][j + 1]] =
                    [self[j][i], self[j + 1][i], self[j][i + 1], self[j + 1][i + 1]];
                end_of_row::<N>();
            }
            self[i + 1][i] = self[i][i + 1];
        }
    }

    /// Adds uvᵀ.
    #[inline(always)]
    pub(super) fn add_outer(&mut self, u: &Vector<N>, v: &Vector<N>) {
        for i in 0..N {
            self[i] += *v * u[i];
            end_of_row::<N>();
        }
    }

    /// Replaces the first row and the first column.
    #[inline(always)]
    pub(super) fn set_border(&mut self, border: Vector<N>) {
        self[0] = border;
        for i in 1..N {
            self[i][0] = border[i];
            end_of_row::<N>();
        }
    }

    /// A triangular R with RᵀR equal to this positive semi-definite matrix. Elimination starts at the last row, which
    /// keeps a block-diagonal matrix with a border sparse.
    #[inline(always)]
    pub(super) fn root(&self) -> Self {
        let (mut rest, mut root) = (*self, Self::ZERO);
        for k in (0..N).rev() {
            if rest[k][k] > 1e-14 * self[k][k].abs() {
                let (pivot, scale) = (rest[k], rest[k][k].sqrt().recip());
                root[k] = Vector::from_fn(|j| if j <= k { pivot[j] * scale } else { 0.0 });
                (0..k).filter(|&i| pivot[i] != 0.0).for_each(|i| rest[i] += root[k] * -root[k][i]);
            }
        }
        root
    }
}

/// vᵀM
impl<const N: usize> Mul<&Matrix<N>> for Vector<N> {
    type Output = Self;

    #[inline(always)]
    fn mul(self, matrix: &Matrix<N>) -> Self {
        let mut sum = matrix[0] * self[0];
        for i in 1..N {
            sum += matrix[i] * self[i];
        }
        sum
    }
}

impl<const N: usize> Mul<f64> for Vector<N> {
    type Output = Self;

    #[inline(always)]
    fn mul(self, factor: f64) -> Self {
        Self::from_fn(|i| self[i] * factor)
    }
}

impl<const N: usize> AddAssign for Vector<N> {
    #[inline(always)]
    fn add_assign(&mut self, other: Self) {
        *self = *self + other;
    }
}

/// Indexing, and operators that work entry by entry.
macro_rules! entrywise {
    ($type:ident of $entry:ty, $build:ident: $($operator:ident $method:ident),*) => {
        impl<const N: usize> Index<usize> for $type<N> {
            type Output = $entry;

            #[inline(always)]
            fn index(&self, index: usize) -> &$entry {
                &self.0[index]
            }
        }

        impl<const N: usize> IndexMut<usize> for $type<N> {
            #[inline(always)]
            fn index_mut(&mut self, index: usize) -> &mut $entry {
                &mut self.0[index]
            }
        }

        $(impl<const N: usize> $operator for $type<N> {
            type Output = Self;

            #[inline(always)]
            fn $method(self, other: Self) -> Self {
                Self::$build(|i| self[i].$method(other[i]))
            }
        })*
    };
}
entrywise!(Vector of f64, from_fn: Add add, Sub sub, Mul mul);
entrywise!(Matrix of Vector<N>, from_rows: Sub sub);
