use super::*;

const ALPHA: Range = Range { smooth: 1.0, rough: 1.0, bounds: (1e-3, 1e6), median: 1.0, log_std_dev: 2.0 };

family! {
    /// For smooth functions that vary on many scales: σ² (1 + r²/2α)^−α.
    ///
    /// A small α mixes a wide range of length scales, and a large one gives [`Rbf`]. It costs about twice as much
    /// an entry. Parameters: `variance`, `length_scale`, `alpha`.
    ///
    /// ```
    /// use gaussian_process::{Kernel, kernel::RationalQuadratic};
    ///
    /// approx::assert_relative_eq!(RationalQuadratic::new(1.0, 2.0).eval(&[0.0], &[2.0]), 0.25);
    /// ```
    RationalQuadratic: RATIONAL_QUADRATIC
}
constructors!(RationalQuadratic, length_scale or length_scales, alpha: Shape);
geometries!(RationalQuadratic);

static RATIONAL_QUADRATIC: Family = Family {
    name: "rational_quadratic",
    parameters: &[
        Definition::VARIANCE,
        Definition::LENGTH_SCALE,
        Definition::new("alpha", Role::Shape, Quantity::Unitless(ALPHA)),
    ],
    most_columns: usize::MAX,
    metric: Metric::Squared,
    profile: profile!(|squared, Constants { shape: alpha, .. }| {
        let excess = (squared * (0.5 / alpha)).at_most(1e300);
        let log = excess.ln_1p();
        let value = (log * -alpha).exp();
        let over_base = value / (excess + 1.0);
        Curve { value, slope: over_base * -0.5, by_shape: over_base * excess - value * log }
    }),
    smoothness: |_| f64::INFINITY,
    spectrum: |kernel, _| {
        Spectrum::Waves(Box::new(|tilt, rng, out| {
            draw_gaussian((gamma(alpha(kernel), rng) / alpha(kernel)).sqrt(), tilt, rng, out)
        }))
    },
    state_space: |_| None,
    on_grid: OnGrid::monotone(Separation::GaussianMixture { shape: alpha, power: 0.5 }, Rank::Full),
};

fn alpha(kernel: &BuiltIn) -> f64 {
    kernel.value(Role::Shape)
}
