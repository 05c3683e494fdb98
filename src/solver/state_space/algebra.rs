//! Vectors and square matrices whose size the compiler knows, so that small ones live in registers.

use std::array;
use std::ops::{Add, AddAssign, Index, IndexMut, Mul, Sub};

/// Large sizes gain nothing from inlining, and would take long to compile.
macro_rules! inline_if {
    ($is_small:expr, $body:expr) => {
        if const { $is_small } { $body } else { out_of_line(|| $body) }
    };
}

#[inline(never)]
fn out_of_line<T>(body: impl FnOnce() -> T) -> T {
    body()
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Vector<const N: usize>(pub(super) [f64; N]);

/// A list of rows.
#[derive(Clone, Copy, Debug)]
pub(super) struct Matrix<const N: usize>(pub(super) [Vector<N>; N]);

impl<const N: usize> Vector<N> {
    pub(super) const ZERO: Self = Self([0.0; N]);

    #[inline(always)]
    pub(super) fn from_fn(entry: impl FnMut(usize) -> f64) -> Self {
        Self(array::from_fn(entry))
    }

    pub(super) fn unit(index: usize) -> Self {
        Self::from_fn(|i| f64::from(i == index))
    }

    #[inline(always)]
    pub(super) fn dot(self, other: Self) -> f64 {
        (0..N).map(|i| self[i] * other[i]).sum()
    }
}

impl<const N: usize> Matrix<N> {
    pub(super) const ZERO: Self = Self([Vector::ZERO; N]);

    #[inline(always)]
    pub(super) fn from_rows(mut row: impl FnMut(usize) -> Vector<N>) -> Self {
        inline_if!(N <= 6, {
            let mut matrix = Self::ZERO;
            for i in 0..N {
                matrix[i] = row(i);
            }
            matrix
        })
    }

    #[inline(always)]
    pub(super) fn from_fn(entry: impl Fn(usize, usize) -> f64) -> Self {
        Self::from_rows(|i| Vector::from_fn(|j| entry(i, j)))
    }

    #[inline(always)]
    pub(super) fn t(&self) -> Self {
        Self::from_fn(|i, j| self[j][i])
    }

    /// A S Aᵀ for this A and a symmetric S. The result is exactly symmetric.
    #[inline(always)]
    pub(super) fn sandwich(&self, symmetric: &Self) -> Self {
        inline_if!(N <= 4, {
            let product = self * &(self * symmetric).t();
            Self::from_fn(|i, j| product[i.min(j)][i.max(j)])
        })
    }

    /// Replaces the first row and the first column.
    #[inline(always)]
    pub(super) fn set_border(&mut self, border: Vector<N>) {
        self[0] = border;
        (1..N).for_each(|i| self[i][0] = border[i]);
    }

    /// A triangular R with RᵀR equal to this positive semi-definite matrix. Elimination starts at the last row, which
    /// keeps a block-diagonal matrix with a border sparse.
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

/// vᵀM. Transitions are mostly zeros, which pay to be skipped in long rows.
impl<const N: usize> Mul<&Matrix<N>> for Vector<N> {
    type Output = Self;

    #[inline(always)]
    fn mul(self, matrix: &Matrix<N>) -> Self {
        inline_if!(N <= 12, {
            let mut sum = matrix[0] * self[0];
            for i in 1..N {
                if N <= 4 || self[i] != 0.0 {
                    sum += matrix[i] * self[i];
                }
            }
            sum
        })
    }
}

impl<const N: usize> Mul<Vector<N>> for &Matrix<N> {
    type Output = Vector<N>;

    #[inline(always)]
    fn mul(self, vector: Vector<N>) -> Vector<N> {
        inline_if!(N <= 6, Vector::from_fn(|i| self[i].dot(vector)))
    }
}

impl<const N: usize> Mul for &Matrix<N> {
    type Output = Matrix<N>;

    #[inline(always)]
    fn mul(self, other: Self) -> Matrix<N> {
        Matrix::from_rows(|i| self[i] * other)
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
entrywise!(Matrix of Vector<N>, from_rows: Add add, Sub sub);
