//! One sparse matrix for each gap of a block. They are stored entry by entry, so that SIMD runs along the gaps.

use std::collections::BTreeSet;
use std::ops::Mul;

use super::BLOCK;
use super::algebra::{Matrix, SMALL, Vector, end_of_row};

/// One number for each gap of a block.
pub(super) type Batch = Vector<BLOCK>;

#[derive(Clone, Copy)]
#[repr(align(64))]
struct Aligned(Batch);

/// The entries that may differ from 0.
#[derive(Debug)]
pub(super) struct Support {
    /// The row and the column of each.
    places: Vec<[usize; 2]>,
    /// Their columns in each row, and their rows in each column.
    lines: [Vec<Vec<usize>>; 2],
}

impl Support {
    pub(super) fn new(places: BTreeSet<[usize; 2]>) -> Self {
        let size = places.last().map_or(0, |[row, _]| row + 1);
        let line = |way: usize, index| places.iter().filter(|at| at[way] == index).map(|at| at[1 - way]).collect();
        let lines = [0, 1].map(|way| (0..size).map(|index| line(way, index)).collect());
        Self { places: places.into_iter().collect(), lines }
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

/// A small matrix counts as full, so that every index is known to the compiler.
macro_rules! for_support {
    ($size:ident, $support:expr, |$i:ident, $j:ident| $body:expr) => {
        if const { $size <= SMALL } {
            for $i in 0..$size {
                for $j in 0..$size {
                    $body;
                }
            }
        } else {
            for &[$i, $j] in &$support.places {
                $body;
                end_of_row::<$size>();
            }
        }
    };
}

macro_rules! for_entries {
    ($matrix:ident, |$row:ident, $column:ident, $value:ident| $body:expr) => {
        let entries = &$matrix.stack.entries[..N * N];
        for_support!(N, $matrix.stack.support, |i, j| {
            let ($row, $column) = if $matrix.is_transposed { (j, i) } else { (i, j) };
            let $value = entries[i * N + j].0[$matrix.gap % BLOCK];
            $body
        })
    };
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
        self.support.places.iter().for_each(|&at| *self.entry(at) = Batch::ZERO);
    }

    #[inline(always)]
    pub(super) fn get<const N: usize>(&self, gap: usize) -> OfGap<'_, N> {
        OfGap { stack: self, gap, is_transposed: false }
    }

    #[inline(always)]
    pub(super) fn set<const N: usize>(&mut self, gap: usize, value: impl Fn(usize, usize) -> f64) {
        let entries = &mut self.entries[..N * N];
        for_support!(N, self.support, |i, j| entries[i * N + j].0[gap % BLOCK] = value(i, j));
    }
}

impl<const N: usize> OfGap<'_, N> {
    #[inline(always)]
    pub(super) fn t(self) -> Self {
        Self { is_transposed: !self.is_transposed, ..self }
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
        for_entries!(self, |i, j, value| matrix[i][j] += value);
    }
}

impl<const N: usize> Mul<Vector<N>> for OfGap<'_, N> {
    type Output = Vector<N>;

    #[inline(always)]
    fn mul(self, vector: Vector<N>) -> Vector<N> {
        let mut product = Vector::EMPTY_SUM;
        for_entries!(self, |i, j, value| product[i] += vector[j] * value);
        product
    }
}

impl<const N: usize> Mul<&Matrix<N>> for OfGap<'_, N> {
    type Output = Matrix<N>;

    #[inline(always)]
    fn mul(self, matrix: &Matrix<N>) -> Matrix<N> {
        let mut product = Matrix([Vector::EMPTY_SUM; N]);
        if N > SMALL {
            // Row by row, so that each sum stays in registers.
            let (entries, lines) = (&self.stack.entries[..N * N], &self.stack.support.lines);
            let entry = |i: usize, j: usize| {
                entries[if self.is_transposed { j * N + i } else { i * N + j }].0[self.gap % BLOCK]
            };
            for (i, line) in lines[usize::from(self.is_transposed)].iter().enumerate() {
                let mut sum = Vector::EMPTY_SUM;
                for &j in line {
                    sum += matrix[j] * entry(i, j);
                }
                product[i] = sum;
            }
            return product;
        }
        for_entries!(self, |i, j, value| product[i] += matrix[j] * value);
        product
    }
}
