//! The derivatives of the bound F. With α = A⁻¹r, the inducing points' weights w, E = I − B⁻¹ and G = L⁻ᵀEL⁻¹:
//!
//! ```text
//! ∂F/∂k(Z, X) = wαᵀ + G k(Z, X) Λ⁻¹
//! ∂F/∂k(Z, Z) = −½ (wwᵀ + L⁻ᵀ(B − I − E)L⁻¹)
//! ∂F/∂Kᵢᵢ     = −½ / λᵢ
//! ∂F/∂λᵢ      = ½ (αᵢ² − 1/λᵢ + σᵢ²/λᵢ²),   where σᵢ² = Kᵢᵢ − vᵢᵀEvᵢ is the posterior variance of row i
//! ```
//!
//! With several columns of targets, the terms in α and w are summed over them.

use std::ops::Range;

use ndarray::{Array2, ArrayView2, aview1};

use super::nystrom::{Nystrom, Rows};
use super::{Sparse, too_large};
use crate::core::linalg;
use crate::core::simd::with_simd;
use crate::core::vectors::{add_scaled, column_products, dot, largest, rows_of_mut};
use crate::error::Result;
use crate::kernel::Pairs;
use crate::solver::Gradient;

/// Forming G halves the work on each row, and is done where it magnifies rounding by less than this.
const TOLERABLE_GROWTH: f64 = 1e8;

impl Sparse {
    /// Also keeps α, which the same pass finds.
    pub(super) fn differentiate(&self) -> Result<Gradient> {
        let (Nystrom { basis, sums, factor, .. }, problem) = (&*self.nystrom, &self.nystrom.rows.problem);
        basis.ensure_room(problem.len(), 4, 3 + 2 * self.targets.len())?;
        let explained = Array2::eye(basis.len()) - factor.inverse().map_err(too_large)?;
        let mut gradient = Gradient { kernel: vec![0.0; problem.kernel.parameter_count], noise: Vec::new() };
        if problem.ranks.is_first() {
            gradient.kernel = self.through_inducing_points(&sums.information - &explained);
        }

        let gain = Some(basis.unwhiten(explained)).filter(|gain| self.nystrom.growth(gain) < TOLERABLE_GROWTH);
        let start = || (Gradient { kernel: vec![0.0; problem.kernel.parameter_count], noise: Vec::new() }, Vec::new());
        let runs = basis.sweep(problem.x.all(), (gain.is_none(), 2), start, |(gradient, weights), rows, cross| {
            let alphas = self.weights_of(rows.clone(), cross.view(), gain.is_none());
            let (gained, explained) = self.nystrom.apply_gain(gain.as_ref(), cross.view());
            self.add_through_rows(rows, &alphas, gained, &explained, gradient);
            weights.push(alphas);
        });
        let (parts, weights): (Vec<_>, Vec<_>) = runs.into_iter().unzip();
        self.weights.get_or_init(|| self.stack(&weights.into_iter().flatten().collect::<Vec<_>>()));
        Ok(parts.into_iter().fold(gradient, Gradient::followed_by))
    }

    /// The part that comes through k(Z, Z), given B − I − E.
    fn through_inducing_points(&self, whitened: Array2<f64>) -> Vec<f64> {
        let basis = &self.nystrom.basis;
        let mut slopes = basis.unwhiten(whitened);
        for w in self.expansion.weights() {
            slopes.outer_iter_mut().zip(w).for_each(|(mut row, &own)| row.scaled_add(own, &aview1(w)));
        }
        basis.gradient_of((slopes * -0.5).view())
    }

    /// Adds the parts that come through some rows, given their G k(Z, x) and vᵀEv.
    fn add_through_rows(
        &self,
        rows: Range<usize>,
        alphas: &[Vec<f64>],
        mut slopes: Array2<f64>,
        explained: &[f64],
        gradient: &mut Gradient,
    ) {
        let (Rows { problem, priors, precisions }, w) = (&*self.nystrom.rows, self.expansion.weights());
        let (x, priors, precisions) = (problem.x.span(rows.clone()), &priors[rows.clone()], &precisions[rows]);
        with_simd!(|_simd| for (row, w) in rows_of_mut(slopes.view_mut()).zip(&w[0]) {
            for ((slope, alpha), p) in row.iter_mut().zip(&alphas[0]).zip(precisions) {
                *slope = w * alpha + *slope * p;
            }
        });
        for (alpha, w) in alphas.iter().zip(w).skip(1) {
            rows_of_mut(slopes.view_mut()).zip(w).for_each(|(row, w)| add_scaled(row, *w, alpha));
        }
        self.nystrom.basis.add_gradient(x, slopes.view(), &mut gradient.kernel);

        let by_prior: Vec<f64> = precisions.iter().map(|precision| -0.5 * precision).collect();
        problem.kernel.add_gradient(Pairs::diagonal(x), &by_prior, &mut gradient.kernel);
        gradient.noise.extend(precisions.iter().enumerate().map(|(i, precision)| {
            let squares: f64 = alphas.iter().map(|alpha| alpha[i].powi(2)).sum();
            0.5 * (squares + precision * ((priors[i] - explained[i]) * precision - 1.0))
        }));
    }
}

impl Nystrom {
    /// The factor by which rounding in the entries of G grows on its way into one row's share of the gradient.
    fn growth(&self, gain: &Array2<f64>) -> f64 {
        let Rows { priors, precisions, .. } = &*self.rows;
        largest(gain.diag()) * largest(priors) * dot(priors, precisions) / priors.len() as f64
    }

    /// G k and kᵀG k for each column k: by G if it is given, and otherwise from v, by the factors of G.
    fn apply_gain(&self, gain: Option<&Array2<f64>>, cross: ArrayView2<f64>) -> (Array2<f64>, Vec<f64>) {
        if let Some(gain) = gain {
            let mut gained = Array2::zeros(cross.dim());
            linalg::multiply_add(gained.view_mut(), 1.0, gain.view(), cross.view());
            let explained = column_products(gained.view(), cross.view());
            return (gained, explained);
        }
        let mut gained = -cross.to_owned();
        self.factor.forward_many(gained.view_mut());
        self.factor.backward_many(gained.view_mut());
        gained += &cross;
        let explained = column_products(gained.view(), cross.view());
        self.basis.factor.backward_many(gained.view_mut());
        (gained, explained)
    }
}
