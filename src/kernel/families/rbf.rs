use super::*;

family! {
    /// The squared exponential, for infinitely smooth functions: σ² exp(−r²/2).
    ///
    /// It suits simulations and slow trends. On measured data it is often overconfident; try
    /// [`Matern52`] there. Parameters: `variance`, `length_scale`.
    ///
    /// ```
    /// use gaussian_process::{Kernel, kernel::Rbf};
    ///
    /// let kernel = Rbf::new(4.0).with_variance(0.25);
    /// approx::assert_relative_eq!(kernel.eval(&[1.0], &[5.0]), 0.25 * (-0.5f64).exp());
    /// ```
    Rbf: RBF
}
constructors!(Rbf, length_scale or length_scales);
geometries!(Rbf);

static RBF: Family = Family {
    name: "rbf",
    parameters: &[Definition::VARIANCE, Definition::LENGTH_SCALE],
    most_columns: usize::MAX,
    metric: Metric::Squared,
    profile: profile!(|squared, _| {
        let value = (squared * -0.5).exp();
        Curve::new(value, value * -0.5)
    }),
    smoothness: |_| f64::INFINITY,
    spectrum: |_, _| Spectrum::Waves(Box::new(|tilt, rng, out| draw_gaussian(1.0, tilt, rng, out))),
    state_space: |_| None,
    on_grid: OnGrid::monotone(Separation::Product, Rank::Bandlimited),
};

/// A Gaussian spectrum. Its q is wider, so that it reaches the frequencies whose variance is near rounding.
pub(crate) fn draw_gaussian(spread: f64, tilt: Tilt, rng: &mut SmallRng, out: &mut [f64]) -> f64 {
    let (columns, mut square) = (out.len() as f64, 0.0);
    let widening = 1.0 + 20.0 / columns;
    for frequency in out {
        let normal = rng.sample::<f64, _>(StandardNormal) * if tilt.is_some() { widening.sqrt() } else { 1.0 };
        (*frequency, square) = (spread * normal, square + normal * normal);
    }
    (0.5 * (square * (1.0 - widening.recip()) - columns * widening.ln())).exp()
}
