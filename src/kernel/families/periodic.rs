use std::f64::consts::TAU;

use rand_distr::Poisson;

use super::*;

const DETAIL: Range = Range { smooth: 1.5, rough: 0.45, bounds: (1e-2, 1e3), median: 1.0, log_std_dev: 1.3 };

family! {
    /// For smooth functions that repeat exactly with period p in each column: σ² exp(−2 Σⱼ sin²(π δⱼ/p)/ℓⱼ²).
    ///
    /// The length scale has no unit: below 1, each cycle has finer detail. Multiply by a Matérn kernel to let the
    /// shape of the cycle change. It costs a sine for each column. In one dimension it is solved in
    /// [linear time](crate::manual::time_series). Parameters: `variance`, `length_scale`, `period`.
    ///
    /// ```
    /// use gaussian_process::{Kernel, kernel::Periodic};
    ///
    /// approx::assert_relative_eq!(Periodic::new(1.0, 12.0).eval(&[1.0], &[25.0]), 1.0);
    /// approx::assert_relative_eq!(Periodic::new(1.0, 12.0).eval(&[1.0], &[7.0]), (-2.0f64).exp());
    /// ```
    Periodic: PERIODIC
}
constructors!(Periodic, length_scale or length_scales, period: Shift);

static PERIODIC: Family = Family {
    name: "periodic",
    parameters: &[
        Definition::VARIANCE,
        Definition::new("length_scale", Role::Scale, Quantity::Unitless(DETAIL)),
        Definition::new("period", Role::Shift, Quantity::Period { has_harmonics: true }),
    ],
    most_columns: usize::MAX,
    metric: Metric::Sine,
    profile: profile!(|squared_sines, _| {
        let value = (squared_sines * -2.0).exp();
        Curve::new(value, value * -2.0)
    }),
    smoothness: |_| f64::INFINITY,
    spectrum: |kernel, _| Spectrum::Waves(Box::new(|tilt, rng, out| draw_harmonics(kernel, tilt.is_some(), rng, out))),
    state_space: |kernel| Some(Dynamics::Harmonics { concentration: kernel.scale(0).powi(-2) }),
    on_grid: OnGrid {
        separation: Separation::Product,
        rank: Rank::Harmonics(|inverse_scale| 10.0 + 16.0 * inverse_scale),
        envelope: Some(|_, _| 1.0),
    },
};

/// Each column's harmonic is the difference of two Poisson counts with mean 1/2ℓ². In one column, q pulls their
/// means apart by up to eight standard deviations.
fn draw_harmonics(kernel: &BuiltIn, is_tilted: bool, rng: &mut SmallRng, out: &mut [f64]) -> f64 {
    let (pulled, deviations, mut ratio) = (rng.random_range(0..out.len()), 8.0 * rng.random::<f64>(), 1.0);
    for (index, frequency) in out.iter_mut().enumerate() {
        let variance = kernel.scale(index).powi(-2).clamp(1e-30, 1e18);
        let angle = (deviations * (variance.sqrt() + deviations / 8.0) / variance).asinh();
        let pull = if is_tilted && index == pulled { angle.exp() } else { 1.0 };
        let [up, down] =
            [pull, pull.recip()].map(|pull| Poisson::new(0.5 * variance * pull).map_or(0.0, |count| count.sample(rng)));
        *frequency = TAU * (up - down);
        if index == pulled {
            ratio = (angle * (up - down) - 2.0 * variance * (0.5 * angle).sinh().powi(2)).exp();
        }
    }
    ratio
}
