//! One step of the Kalman filter, and one of the Bryson–Frazier smoother, which inverts no matrix.
//!
//! The filter has the mean m and the covariance P of the state x, given the earlier rows. The smoother has the score λ
//! and the information Λ: the slope and the negated curvature, by m, of the later rows' log density. Given all rows,
//! x has the mean m + Pλ and the covariance P − PΛP. A row reads e₀ᵀx with the noise variance ν:
//!
//! ```text
//!            across a gap      at a row, with p = Pe₀, S = p₀ + ν, k = p/S, v = r − m₀ and C = I − ke₀ᵀ
//! filter     m ← Am            m ← m + kv
//!            P ← APAᵀ + Q      P ← CP
//! smoother   λ ← Aᵀλ           λ ← Cᵀλ + e₀v/S
//!            Λ ← AᵀΛA          Λ ← CᵀΛC + e₀e₀ᵀ/S
//! ```
//!
//! The matrices don't depend on the targets, and each column of those has its own m and λ.

use super::algebra::{Matrix, Vector, end_of_row};
use super::transitions::Transitions;

/// The filter's P and each m, or the smoother's Λ and each λ. Outside a pass a state is one list of numbers: the rows
/// of the matrix, and then the vectors.
pub(super) struct State<const N: usize> {
    pub(super) matrix: Matrix<N>,
    pub(super) vectors: Vec<Vector<N>>,
}

impl<const N: usize> State<N> {
    /// Reads the matrix and the leading vectors of a list.
    pub(super) fn load(&mut self, list: &[f64]) {
        let rows = self.matrix.0.iter_mut().chain(&mut self.vectors);
        rows.zip(list.as_chunks().0).for_each(|(row, entries)| row.0 = *entries);
    }

    pub(super) fn append_to(&self, list: &mut Vec<f64>) {
        self.matrix.0.iter().chain(&self.vectors).for_each(|row| list.extend_from_slice(&row.0));
    }
}

/// What a row does to the state, whatever its target.
#[derive(Clone, Copy)]
pub(super) struct Update<const N: usize> {
    /// S, which is infinite for a time at which nothing is observed.
    pub(super) variance: f64,
    pub(super) precision: f64,
    /// p
    pub(super) cross: Vector<N>,
    /// The first column of C.
    pub(super) kept: Vector<N>,
}

impl<const N: usize> Update<N> {
    /// Carries P across a gap, and then past a row.
    #[inline(always)]
    pub(super) fn filter(covariance: &mut Matrix<N>, transitions: &Transitions, gap: usize, noise: f64) -> Self {
        *covariance = transitions.transition.get(gap).sandwich(covariance);
        transitions.noise.get(gap).add_to(covariance);
        let cross = covariance[0];
        let (variance, precision) = (cross[0] + noise, (cross[0] + noise).recip());
        let (gain, mut kept) = (cross * precision, cross * -precision);
        // 1 − k₀ without the cancellation. `min` also gives 1 for infinite noise.
        kept[0] = (noise * precision).min(1.0);
        for i in 1..N {
            covariance[i] = covariance[i] - cross * gain[i];
            end_of_row::<N>();
        }
        covariance.set_border(cross * kept[0]);
        Self { variance, precision, cross, kept }
    }

    #[inline(always)]
    pub(super) fn gain(&self) -> Vector<N> {
        self.cross * self.precision
    }

    /// Carries Λ back past the row, and returns the row's entry of the diagonal of A⁻¹, which is 1/S + kᵀΛk.
    #[inline(always)]
    pub(super) fn smooth(&self, information: &mut Matrix<N>) -> f64 {
        let precision = self.precision + (self.gain() * &*information).dot(self.gain());
        let mut border = self.kept * &*information;
        border[0] = border.dot(self.kept) + self.precision;
        information.set_border(border);
        precision
    }

    /// Carries λ back past the row, and returns the row's entry of A⁻¹r, which is v/S − kᵀλ.
    #[inline(always)]
    pub(super) fn smooth_score(&self, score: &mut Vector<N>, innovation: f64) -> f64 {
        let weight = (innovation - self.cross.dot(*score)) * self.precision;
        score[0] = self.kept.dot(*score) + innovation * self.precision;
        weight
    }
}
