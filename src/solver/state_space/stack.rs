//! One sparse matrix for each gap of a block. They are stored entry by entry, so that SIMD runs along the gaps.

use std::ops::Mul;

use super::algebra::{Matrix, SMALL, Vector};
use super::{BLOCK, MAX_IN_A_TERM};

/// One number for each gap of a block.
pub(super) type Batch = Vector<BLOCK>;

#[derive(Clone, Copy)]
#[repr(align(64))]
struct Aligned(Batch);

/// The entries that may differ from 0: a set of bits for each row, and one for each column.
#[derive(Debug)]
pub(super) struct Support([[u64; MAX_IN_A_TERM]; 2]);

impl Support {
    pub(super) fn new(places: impl Iterator<Item = [usize; 2]>) -> Self {
        let (mut rows, mut columns) = ([0; MAX_IN_A_TERM], [0; MAX_IN_A_TERM]);
        places.for_each(|[i, j]| (rows[i], columns[j]) = (rows[i] | 1 << j, columns[j] | 1 << i));
        Self([rows, columns])
    }

    /// The places in a row, or in a column. A small matrix counts as full, so that the compiler knows every index.
    #[inline(always)]
    fn line<const N: usize>(&self, is_column: bool, index: usize) -> impl Iterator<Item = usize> {
        let mut bits = self.0[usize::from(is_column)][index];
        (0..if N <= SMALL { N } else { bits.count_ones() as usize }).map(move |rank| {
            let place = bits.trailing_zeros() as usize;
            bits &= bits.wrapping_sub(1);
            if N <= SMALL { rank } else { place }
        })
    }
}

pub(super) struct Stack<'a> {
    support: &'a Support,
    size: usize,
    entries: Vec<Aligned>,
}

/// The matrix of one gap.
#[derive(Clone, Copy)]
pub(super) struct OfGap<'a, const N: usize> {
    stack: &'a Stack<'a>,
    gap: usize,
    is_transposed: bool,
}

impl<'a> Stack<'a> {
    pub(super) fn new(support: &'a Support, size: usize) -> Self {
        Self { support, size, entries: vec![Aligned(Batch::ZERO); size * size] }
    }

    #[inline(always)]
    pub(super) fn entry(&mut self, [i, j]: [usize; 2]) -> &mut Batch {
        &mut self.entries[i * self.size + j].0
    }

    #[inline(always)]
    pub(super) fn clear(&mut self) {
        for i in 0..self.size {
            self.support.line::<MAX_IN_A_TERM>(false, i).for_each(|j| *self.entry([i, j]) = Batch::ZERO);
        }
    }

    #[inline(always)]
    pub(super) fn get<const N: usize>(&self, gap: usize) -> OfGap<'_, N> {
        OfGap { stack: self, gap, is_transposed: false }
    }

    #[inline(always)]
    pub(super) fn set<const N: usize>(&mut self, gap: usize, value: impl Fn(usize, usize) -> f64) {
        let entries = &mut self.entries[..N * N];
        for i in 0..N {
            for j in self.support.line::<N>(false, i) {
                entries[i * N + j].0[gap % BLOCK] = value(i, j);
            }
        }
    }
}

impl<const N: usize> OfGap<'_, N> {
    #[inline(always)]
    pub(super) fn t(self) -> Self {
        Self { is_transposed: !self.is_transposed, ..self }
    }

    /// The entries of a row, with their columns.
    #[inline(always)]
    fn row(self, i: usize) -> impl Iterator<Item = (usize, f64)> {
        let (entries, [down, along]) = (&self.stack.entries[..N * N], if self.is_transposed { [1, N] } else { [N, 1] });
        let line = self.stack.support.line::<N>(self.is_transposed, i);
        line.map(move |j| (j, entries[i * down + j * along].0[self.gap % BLOCK]))
    }

    /// A S Aᵀ for this A and a symmetric S. The result is exactly symmetric.
    #[inline(always)]
    pub(super) fn sandwich(self, symmetric: &Matrix<N>) -> Matrix<N> {
        let mut product = self * &(self * symmetric).t();
        product.mirror();
        product
    }

    /// The product with each of `count` vectors. For several, it pays to write a large matrix out in full.
    #[inline(always)]
    pub(super) fn times(self, count: usize) -> impl Fn(Vector<N>) -> Vector<N> {
        let full = (N > SMALL && count > 1).then(|| self.t().to_matrix());
        #[inline(always)]
        move |vector| match &full {
            Some(transposed) => vector * transposed,
            None => self * vector,
        }
    }

    #[inline(always)]
    pub(super) fn to_matrix(self) -> Matrix<N> {
        let mut matrix = Matrix::ZERO;
        self.add_to(&mut matrix);
        matrix
    }

    #[inline(always)]
    pub(super) fn add_to(self, matrix: &mut Matrix<N>) {
        for i in 0..N {
            for (j, value) in self.row(i) {
                matrix[i][j] += value;
            }
        }
    }
}

/// The product with a list of rows, each a number or a vector. It goes row by row, so that each sum stays in registers.
macro_rules! product {
    ($right:ty => $output:ident, $empty_sum:expr) => {
        impl<const N: usize> Mul<$right> for OfGap<'_, N> {
            type Output = $output<N>;

            #[inline(always)]
            fn mul(self, right: $right) -> $output<N> {
                let mut product = $output::ZERO;
                for i in 0..N {
                    let mut sum = $empty_sum;
                    for (j, value) in self.row(i) {
                        sum += right[j] * value;
                    }
                    product[i] = sum;
                }
                product
            }
        }
    };
}
product!(Vector<N> => Vector, -0.0);
product!(&Matrix<N> => Matrix, Vector::EMPTY_SUM);
