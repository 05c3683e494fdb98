use std::f64::consts::TAU;

use super::*;

family! {
    /// For one sinusoid of unknown amplitude and phase: σ² cos(2π Σⱼ δⱼ/pⱼ).
    ///
    /// In several columns it is a plane wave, and the signs of the periods choose its direction. Multiply by a Matérn
    /// kernel for a cycle that loses its phase; in one dimension that is solved in linear time. Parameters: `variance`,
    /// `period`.
    ///
    /// ```
    /// use gaussian_process::{Kernel, kernel::Cosine};
    ///
    /// approx::assert_relative_eq!(Cosine::new(4.0).eval(&[1.0], &[3.0]), -1.0);
    /// assert_eq!(Cosine::ard([4.0, -4.0]).eval(&[0.0, 0.0], &[1.0, 1.0]), 1.0);
    /// ```
    Cosine: COSINE
}
constructors!(Cosine, period or periods);

static COSINE: Family = Family {
    name: "cosine",
    parameters: &[Definition::VARIANCE, Definition::new("period", Role::Scale, Quantity::Wavelength)],
    most_columns: usize::MAX,
    metric: Metric::Phase,
    profile: profile!(|cycles, _| {
        let (sin, cos) = (cycles * 2.0).sin_cos_pi();
        // The series for the cosine can end an ulp from 1, and a variance must be exact.
        Curve::new(sin.abs().if_below(1e-9, cos.if_below(0.0, cos.splat(-1.0), cos.splat(1.0)), cos), sin * -TAU)
    }),
    smoothness: |_| f64::INFINITY,
    spectrum: |_, _| Spectrum::Waves(Box::new(draw_direction)),
    state_space: |_| Some(Dynamics::Rotation),
    on_grid: OnGrid { separation: Separation::None, rank: Rank::Finite, envelope: Some(|_, _| 1.0) },
};

/// The spectrum is one frequency and its negative.
fn draw_direction(_: Tilt, rng: &mut SmallRng, out: &mut [f64]) -> f64 {
    out.fill(TAU * random_sign(rng));
    1.0
}
