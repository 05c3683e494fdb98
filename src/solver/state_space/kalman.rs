//! One step of the Kalman filter, and one of the Bryson–Frazier smoother, which inverts no matrix.

use super::algebra::{Matrix, Vector, end_of_row, sized};
use super::relay::{Baton, are_close};
use super::transitions::Transitions;

/// The mean m and the covariance P of the state at some time, given the earlier rows.
#[derive(Clone, Copy, Debug)]
pub(super) struct Belief<const N: usize> {
    pub(super) mean: Vector<N>,
    pub(super) covariance: Matrix<N>,
}

/// What the later rows say about the state: the slope λ and the curvature −Λ of their log density by its mean.
/// Given all rows, the state has the mean m + Pλ and the covariance P − PΛP.
#[derive(Clone, Copy, Debug)]
pub(super) struct Hindsight<const N: usize> {
    pub(super) score: Vector<N>,
    pub(super) information: Matrix<N>,
}

/// How a row compares with its prediction from the earlier rows.
#[derive(Clone, Copy)]
pub(super) struct Update<const N: usize> {
    /// v, the error of the prediction.
    pub(super) innovation: f64,
    /// S, its variance. It is infinite for a time at which nothing is observed.
    pub(super) variance: f64,
    pub(super) precision: f64,
    /// p, the covariance of the state with the function. The gain is k = p/S.
    pub(super) spread: Vector<N>,
    /// c, the first column of I − k e₀ᵀ.
    pub(super) kept: Vector<N>,
}

impl<const N: usize> Belief<N> {
    #[inline(always)]
    pub(super) fn advance(&self, Transitions { transition, noise, .. }: &Transitions, gap: usize) -> Self {
        sized!(N, {
            let mut covariance = transition.get(gap).sandwich(&self.covariance);
            noise.get(gap).add_to(&mut covariance);
            Self { mean: transition.get(gap) * self.mean, covariance }
        })
    }

    #[inline(always)]
    pub(super) fn observe(&mut self, residual: f64, noise: f64) -> Update<N> {
        sized!(N, {
            let (innovation, spread) = (residual - self.mean[0], self.covariance[0]);
            let (variance, precision) = (spread[0] + noise, (spread[0] + noise).recip());
            let (gain, mut kept) = (spread * precision, spread * -precision);
            // 1 − k₀ without the cancellation. `min` also gives 1 for infinite noise.
            kept[0] = (noise * precision).min(1.0);
            self.mean += gain * innovation;
            for i in 1..N {
                self.covariance[i] = self.covariance[i] - spread * gain[i];
                end_of_row::<N>();
            }
            self.covariance.set_border(spread * kept[0]);
            Update { innovation, variance, precision, spread, kept }
        })
    }
}

impl<const N: usize> Update<N> {
    #[inline(always)]
    pub(super) fn gain(&self) -> Vector<N> {
        self.spread * self.precision
    }

    /// λ before the row, from λ after it and an innovation.
    #[inline(always)]
    pub(super) fn pull(&self, mut score: Vector<N>, innovation: f64) -> Vector<N> {
        score[0] = self.kept.dot(score) + innovation * self.precision;
        score
    }
}

impl<const N: usize> Hindsight<N> {
    pub(super) const NONE: Self = Self { score: Vector::ZERO, information: Matrix::ZERO };

    #[inline(always)]
    pub(super) fn retreat(&self, transitions: &Transitions, gap: usize) -> Self {
        sized!(N, {
            let transposed = transitions.transition.get(gap).t();
            Self { score: transposed * self.score, information: transposed.sandwich(&self.information) }
        })
    }

    #[inline(always)]
    pub(super) fn observe(&self, update: &Update<N>) -> Self {
        sized!(N, {
            let (mut information, mut border) = (self.information, update.kept * &self.information);
            border[0] = border.dot(update.kept) + update.precision;
            information.set_border(border);
            Self { score: update.pull(self.score, update.innovation), information }
        })
    }

    /// A row's entry of A⁻¹r and of the diagonal of A⁻¹, from the hindsight just after it.
    #[inline(always)]
    pub(super) fn weight_and_precision(&self, update: &Update<N>) -> (f64, f64) {
        let (gain, Update { innovation, precision, .. }) = (update.gain(), update);
        (innovation * precision - gain.dot(self.score), precision + (gain * &self.information).dot(gain))
    }
}

impl<const N: usize> Baton for Belief<N> {
    fn agrees_with(&self, other: &Self) -> bool {
        moments_agree([self, other].map(|belief| (&belief.mean, &belief.covariance)))
    }
}

impl<const N: usize> Baton for Hindsight<N> {
    fn agrees_with(&self, other: &Self) -> bool {
        moments_agree([self, other].map(|hindsight| (&hindsight.score, &hindsight.information)))
    }
}

/// The means of the state under several sets of residuals.
impl<const N: usize> Baton for Vec<Vector<N>> {
    fn agrees_with(&self, other: &Self) -> bool {
        self.iter().zip(other).all(|(a, b)| (0..N).all(|i| are_close(a[i], b[i], a[0].abs())))
    }
}

fn moments_agree<const N: usize>([(a, of_a), (b, of_b)]: [(&Vector<N>, &Matrix<N>); 2]) -> bool {
    let scale = Vector::<N>::from_fn(|i| of_a[i][i].abs().sqrt());
    (0..N).all(|i| {
        are_close(a[i], b[i], scale[i]) && (0..N).all(|j| are_close(of_a[i][j], of_b[i][j], scale[i] * scale[j]))
    })
}
