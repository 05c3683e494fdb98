use super::*;

family! {
    /// For several outputs that vary together: the entry of a learned covariance matrix for the codes in one column.
    ///
    /// Multiply it by a kernel on the other columns, and add such products for outputs that share some scales and not
    /// others. The outputs are the codes of the observations, up to 64, in the order of their arrival. A query with
    /// any other code is an error. The matrix is the identity until it is fitted.
    ///
    /// Parameters: `variance`, the mean over the outputs; `relative_variance[code]`, against the first output's; and
    /// `correlation[code, earlier]`, which is partial, given the outputs before `earlier`. Any correlations between −1
    /// and 1 make a valid matrix. To see it whole, take the fitted kernel's covariance at one point with each code.
    ///
    /// ```
    /// use gaussian_process::kernel::{Coregion, Rbf};
    /// use gaussian_process::{GaussianProcess, Kernel};
    ///
    /// // The second output is the negative of the first, and is seen on only half of the range.
    /// let x: Vec<[f64; 2]> = (0..45).map(|i| [f64::from(i % 30) / 3.0, f64::from(i / 30)]).collect();
    /// let y: Vec<f64> = x.iter().map(|[t, output]| t.sin() * (1.0 - 2.0 * output)).collect();
    /// let gp = GaussianProcess::new(Rbf::new(1.0).on_columns([0]) * Coregion::new().on_columns([1]))?.fit(&x, &y)?;
    /// assert!(gp.parameter("coregion.correlation[1, 0]") < Some(-0.99));
    /// approx::assert_abs_diff_eq!(gp.predict_mean(&[[8.0, 1.0]])?[0], -8f64.sin(), epsilon = 0.01);
    /// # Ok::<(), gaussian_process::Error>(())
    /// ```
    Coregion: COREGION
}

impl Coregion {
    /// Independent outputs with variance 1, however many the observations have.
    pub fn new() -> Self {
        Self(BuiltIn::new(Self::FAMILY))
    }
}

impl Default for Coregion {
    fn default() -> Self {
        Self::new()
    }
}

static COREGION: Family = Family {
    name: "coregion",
    parameters: &[
        Definition::VARIANCE,
        Definition::new("relative_variance", Role::Share, Quantity::Share),
        Definition::new("correlation", Role::Correlation, Quantity::Correlation).or(Parameter::new(0.0)),
    ],
    most_columns: 1,
    metric: Metric::Table,
    profile: profile!(|entry, _| Curve::new(entry, entry.splat(1.0))),
    smoothness: |_| f64::INFINITY,
    spectrum: |_, _| Spectrum::Outputs,
    state_space: |_| None,
    on_grid: OnGrid::monotone(Separation::None, Rank::Full),
};
