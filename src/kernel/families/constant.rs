use super::*;

family! {
    /// For a level that is the same everywhere, but unknown: σ².
    ///
    /// Add it to a kernel to carry the uncertainty of the mean into predictions. Parameter: `variance`.
    ///
    /// ```
    /// use gaussian_process::{Kernel, kernel::Constant};
    ///
    /// assert_eq!(Constant::new(3.0).eval(&[0.0], &[1e9]), 3.0);
    /// ```
    Constant
}

impl Constant {
    /// A level with this variance.
    pub fn new(variance: impl Into<Parameter>) -> Self {
        Self(BuiltIn::new(Family::Constant)).with_variance(variance)
    }
}

impl Profile for Constant {
    #[inline(always)]
    fn at<R: Real>(sum: R, _: Shape) -> Curve<R> {
        Curve::new(sum.splat(1.0), sum.splat(0.0))
    }
}

family! {
    /// For a function whose values at different points are independent: σ² where x = x′, and 0 elsewhere.
    ///
    /// It is part of the function, so two observations of one point share it. For measurement noise, use
    /// [`noise_variance`](crate::Builder::noise_variance) instead. Parameter: `variance`.
    ///
    /// ```
    /// use gaussian_process::{Kernel, kernel::White, ndarray::array};
    ///
    /// assert_eq!(White::new(0.5).cross_covariance(&[1.0], &[1.0, 1.001])?, array![[0.5, 0.0]]);
    /// # Ok::<(), gaussian_process::Error>(())
    /// ```
    White
}

impl White {
    /// Independent values with this variance.
    pub fn new(variance: impl Into<Parameter>) -> Self {
        Self(BuiltIn::new(Family::White)).with_variance(variance)
    }
}

impl Profile for White {
    #[inline(always)]
    fn at<R: Real>(gap: R, _: Shape) -> Curve<R> {
        Curve::new(gap.if_below(0f64.next_up(), gap.splat(1.0), gap.splat(0.0)), gap.splat(0.0))
    }
}
