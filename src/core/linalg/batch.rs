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
            for (j, reciprocal) in reciprocals[..i].iter().enumerate() {
                let known = dots_on(simd, &above[start_of(j)..], &row[..j]);
                update(&mut row[j], |entry, lane| {
                    let entry = (entry - known[lane]) * reciprocal[lane];
                    if (entry * reciprocal[lane]).abs() < NEGLIGIBLE { 0.0 } else { entry }
                });
            }
            let explained = dots_on(simd, row, row);
            update(&mut pivot[0], |prior, lane| prior + added[lane] - explained[lane]);
            update(&mut reciprocals[i], |_, lane| pivot[0][lane].sqrt().recip());
        });
    }

    /// Replaces x by L⁻¹x, for as many leading rows of L as x has.
    pub(crate) fn forward(&self, x: &mut [Across]) {
        let (lower, reciprocals) = (&*self.lower, &*self.reciprocals);
        with_simd!(|simd| for (i, reciprocal) in reciprocals[..x.len()].iter().enumerate() {
            let known = dots_on(simd, &lower[start_of(i)..], &x[..i]);
            update(&mut x[i], |x, lane| (x - known[lane]) * reciprocal[lane]);
        });
    }

    /// Replaces x by L⁻ᵀx, for as many leading rows of L as x has.
    pub(crate) fn backward(&self, x: &mut [Across]) {
        let (lower, reciprocals) = (&*self.lower, &*self.reciprocals);
        with_simd!(|_simd| for (i, reciprocal) in reciprocals[..x.len()].iter().enumerate().rev() {
            update(&mut x[i], |x, lane| x * reciprocal[lane]);
            let solved = x[i];
            for (x, entry) in x[..i].iter_mut().zip(&lower[start_of(i)..]) {
                update(x, |x, lane| x.algebraic_sub(entry[lane].algebraic_mul(solved[lane])));
            }
        });
    }
}

#[inline(always)]
fn start_of(row: usize) -> usize {
    row * (row + 1) / 2
}

/// The inner product in each lane.
pub(crate) fn dots(a: &[Across], b: &[Across]) -> Across {
    with_simd!(|simd| dots_on(simd, a, b))
}

/// Left to the compiler, this would be vectorised down the vectors, with slow gathers.
#[inline(always)]
fn dots_on<S: Simd>(simd: S, a: &[Across], b: &[Across]) -> Across {
    let mut sums = [0.0; LANES];
    for at in (0..LANES).step_by(Lanes::<S, 4>::WIDTH) {
        let mut sum = Lanes::<S, 4>::zero(simd);
        for (a, b) in a.iter().zip(b) {
            sum = sum.load(&a[at..]).mul_add(sum.load(&b[at..]), sum);
        }
        sum.store(&mut sums[at..]);
    }
    sums
}

/// Replaces the value in each lane. All are read before any is written, which lets the compiler vectorise it.
#[inline(always)]
fn update(values: &mut Across, new: impl Fn(f64, usize) -> f64) {
    let mut updated = *values;
    for (lane, value) in updated.iter_mut().enumerate() {
        *value = new(*value, lane);
    }
    *values = updated;
}
