use super::*;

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
    RationalQuadratic
}
length_scale_constructors!(RationalQuadratic, alpha: Shape);

impl Profile for RationalQuadratic {
    #[inline(always)]
    fn at<R: Real>(squared: R, Shape { value: alpha, .. }: Shape) -> Curve<R> {
        let excess = (squared * (0.5 / alpha)).at_most(1e300);
        let log = excess.ln_1p();
        let value = (log * -alpha).exp();
        let over_base = value / (excess + 1.0);
        Curve { value, slope: over_base * -0.5, by_shape: over_base * excess - value * log }
    }
}
