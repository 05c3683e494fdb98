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
        Self(BuiltIn::new(&Self::FAMILY)).with_variance(variance)
    }

    pub(crate) const FAMILY: Family = Family {
        name: "constant",
        parameters: &[Definition::VARIANCE],
        most_columns: usize::MAX,
        metric: Metric::None,
        profile: CompiledProfile::of::<Self>(),
        smoothness: |_| f64::INFINITY,
        spectrum: |_, _| Spectrum::Constant,
        state_space: |_| Some(Dynamics::Level { memory: f64::INFINITY }),
        on_grid: OnGrid::TREND,
    };
    /// The number in `2.0 * kernel`.
    pub(crate) const FACTOR: Family = Family { name: "factor", ..Self::FAMILY };
}

impl Profile for Constant {
    #[inline(always)]
    fn at<R: Real>(sum: R, _: Constants) -> Curve<R> {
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
        Self(BuiltIn::new(&Self::FAMILY)).with_variance(variance)
    }

    pub(crate) const FAMILY: Family = Family {
        name: "white",
        parameters: &[Definition::VARIANCE],
        most_columns: usize::MAX,
        metric: Metric::Gap,
        profile: CompiledProfile::of::<Self>(),
        smoothness: |_| 0.0,
        spectrum: |_, _| Spectrum::White,
        state_space: |_| Some(Dynamics::Level { memory: 0f64.next_up() }),
        on_grid: OnGrid::monotone(Separation::Product, Rank::Full),
    };
}

impl Profile for White {
    #[inline(always)]
    fn at<R: Real>(gap: R, _: Constants) -> Curve<R> {
        Curve::new(gap.if_below(0f64.next_up(), gap.splat(1.0), gap.splat(0.0)), gap.splat(0.0))
    }
}
