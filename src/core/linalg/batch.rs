//! Cholesky factors of many small matrices at once, one in each SIMD lane.

use super::rows::{Row, Rows, WIDTH};
use crate::core::simd::{Lanes, Real, Simd, with_simd};

/// The number of matrices in a batch.
pub(crate) const LANES: usize = WIDTH;

/// The same entry of every matrix, or of every vector, in a batch.
pub(crate) type Across = Row;

/// An entry of L that is this small beside its pivot is dropped, before its products become subnormal.
const NEGLIGIBLE: f64 = 1e-60;

/// Symmetric matrices of one size, and after [`factor`](Self::factor) their factors L.
pub(crate) struct Batch {
    /// The lower triangle, row after row.
    lower: Rows,
    /// 1/Lᵢᵢ
    reciprocals: Rows,
}

impl Batch {
    pub(crate) fn new(size: usize) -> Self {
        Self { lower: Rows::scratch(start_of(size)), reciprocals: Rows::scratch(size) }
    }

    /// The lower triangle, row after row.
    pub(crate) fn entries_mut(&mut self) -> &mut [Across] {
        &mut self.lower
    }

    /// A row up to the diagonal. In a factor the last entry is Lᵢᵢ², the variance given the earlier rows.
    pub(crate) fn row(&self, row: usize) -> &[Across] {
        &self.lower[start_of(row)..][..=row]
    }

    /// Factors the matrices plus `diagonal`. An infinite entry there takes its row out of that matrix. A pivot that is
    /// not positive spoils only its own lane, and the caller looks for those.
    pub(crate) fn factor(&mut self, diagonal: &[Across]) {
        let (lower, reciprocals) = (&mut *self.lower, &mut *self.reciprocals);
        with_simd!(|simd| for (i, added) in diagonal.iter().enumerate() {
            let (above, rest) = lower.split_at_mut(start_of(i));
            let (row, pivot) = rest.split_at_mut(i);
            for (at, lanes) in groups(simd) {
                let explained = substitute(lanes, at, above, reciprocals, row);
                let variance = lanes.load(&pivot[0][at..]) + lanes.load(&added[at..]) - explained;
                variance.store(&mut pivot[0][at..]);
                (lanes.splat(1.0) / variance.sqrt()).store(&mut reciprocals[i][at..]);
            }
        });
    }

    /// Replaces x by L⁻¹x, for as many leading rows of L as x has.
    pub(crate) fn forward(&self, x: &mut [Across]) {
        let (lower, reciprocals) = (&*self.lower, &*self.reciprocals);
        with_simd!(|simd| for (at, lanes) in groups(simd) {
            for i in 0..x.len() {
                (remainder(lanes, at, &lower[start_of(i)..], x, i) * lanes.load(&reciprocals[i][at..]))
                    .store(&mut x[i][at..]);
            }
        });
    }

    /// Replaces x by L⁻ᵀx, for as many leading rows of L as x has.
    pub(crate) fn backward(&self, x: &mut [Across]) {
        let (lower, reciprocals) = (&*self.lower, &*self.reciprocals);
        with_simd!(|simd| for (at, lanes) in groups(simd) {
            for i in (0..x.len()).rev() {
                let solved = lanes.load(&x[i][at..]) * lanes.load(&reciprocals[i][at..]);
                solved.store(&mut x[i][at..]);
                for (x, entry) in x[..i].iter_mut().zip(&lower[start_of(i)..]) {
                    lanes.load(&entry[at..]).mul_add(-solved, lanes.load(&x[at..])).store(&mut x[at..]);
                }
            }
        });
    }
}

#[inline(always)]
fn start_of(row: usize) -> usize {
    row * (row + 1) / 2
}

/// The first lane of each group of lanes that is worked on together.
#[inline(always)]
fn groups<S: Simd>(simd: S) -> impl Iterator<Item = (usize, Lanes<S, 4>)> {
    (0..LANES).step_by(Lanes::<S, 4>::WIDTH).zip(std::iter::repeat(Lanes::zero(simd)))
}

/// xᵢ − Σ rowⱼ xⱼ, over j below i.
#[inline(always)]
fn remainder<S: Simd>(lanes: Lanes<S, 4>, at: usize, row: &[Across], x: &[Across], i: usize) -> Lanes<S, 4> {
    let mut sum = lanes;
    for (entry, x) in row.iter().zip(&x[..i]) {
        sum = lanes.load(&entry[at..]).mul_add(lanes.load(&x[at..]), sum);
    }
    lanes.load(&x[i][at..]) - sum
}

/// Turns a row of the matrix into that of L, and returns the sum of its squares.
#[inline(always)]
fn substitute<S: Simd>(
    lanes: Lanes<S, 4>,
    at: usize,
    above: &[Across],
    reciprocals: &[Across],
    row: &mut [Across],
) -> Lanes<S, 4> {
    let mut squares = lanes;
    for j in 0..row.len() {
        let reciprocal = lanes.load(&reciprocals[j][at..]);
        let entry = remainder(lanes, at, &above[start_of(j)..], row, j) * reciprocal;
        let entry = (entry * reciprocal).abs().if_below(NEGLIGIBLE, lanes, entry);
        entry.store(&mut row[j][at..]);
        squares = entry.mul_add(entry, squares);
    }
    squares
}
