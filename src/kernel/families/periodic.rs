use super::*;

family! {
    /// For smooth functions that repeat exactly with period p in each column: σ² exp(−2 Σⱼ sin²(π δⱼ/p)/ℓⱼ²).
    ///
    /// The length scale has no unit: below 1, each cycle has finer detail. Multiply by an [`Rbf`] to let the shape of
    /// the cycle change. It costs a sine for each column, and has no linear-time solver; for a long series there
    /// are [substitutes](crate::manual::time_series). Parameters: `variance`, `length_scale`, `period`.
    ///
    /// ```
    /// use gaussian_process::{Kernel, kernel::Periodic};
    ///
    /// approx::assert_relative_eq!(Periodic::new(1.0, 12.0).eval(&[1.0], &[25.0]), 1.0);
    /// approx::assert_relative_eq!(Periodic::new(1.0, 12.0).eval(&[1.0], &[7.0]), (-2.0f64).exp());
    /// ```
    Periodic
}
length_scale_constructors!(Periodic, period: Period);

impl Profile for Periodic {
    #[inline(always)]
    fn at<R: Real>(squared_sines: R, _: Shape) -> Curve<R> {
        let value = (squared_sines * -2.0).exp();
        Curve::new(value, value * -2.0)
    }
}
