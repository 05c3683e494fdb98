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
    Rbf
}
length_scale_constructors!(Rbf);

impl Profile for Rbf {
    #[inline(always)]
    fn at<R: Real>(squared: R, _: Shape) -> Curve<R> {
        let value = (squared * -0.5).exp();
        Curve::new(value, value * -0.5)
    }
}
