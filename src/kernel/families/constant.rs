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
    Constant: CONSTANT
}

impl Constant {
    /// A level with this variance.
    pub fn new(variance: impl Into<Parameter>) -> Self {
        Self(BuiltIn::new(Self::FAMILY)).with_variance(variance)
    }
}

static CONSTANT: Family = level("constant");
/// The number in `2.0 * kernel`.
pub(crate) static FACTOR: Family = level("factor");

const fn level(name: &'static str) -> Family {
    Family {
        name,
        parameters: &[Definition::VARIANCE],
        most_columns: usize::MAX,
        metric: Metric::None,
        profile: profile!(|sum, _| Curve::new(sum.splat(1.0), sum.splat(0.0))),
        smoothness: |_| f64::INFINITY,
        spectrum: |_, _| Spectrum::Constant,
        state_space: |_| Some(Dynamics::Level { memory: f64::INFINITY }),
        on_grid: OnGrid::TREND,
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
    White: WHITE
}

impl White {
    /// Independent values with this variance.
    pub fn new(variance: impl Into<Parameter>) -> Self {
        Self(BuiltIn::new(Self::FAMILY)).with_variance(variance)
    }
}

static WHITE: Family = Family {
    name: "white",
    parameters: &[Definition::VARIANCE],
    most_columns: usize::MAX,
    metric: Metric::Gap,
    profile: profile!(|gap, _| {
        let [zero, one] = [gap.splat(0.0), gap.splat(1.0)];
        Curve::new(gap.if_below(0f64.next_up(), one, zero), zero)
    }),
    smoothness: |_| 0.0,
    spectrum: |_, _| Spectrum::White,
    state_space: |_| Some(Dynamics::Level { memory: 0f64.next_up() }),
    on_grid: OnGrid::monotone(Separation::Product, Rank::Full),
};
