use super::*;

const OFFSET: Definition = Definition::new("offset", Role::Shift, Quantity::Position).or(Parameter::new(0.0));

family! {
    /// For straight lines and planes: σ_b² + σ² (x − c)·(x′ − c).
    ///
    /// σ² is the variance of each slope, and σ_b² that of the value at c. Parameters: `variance`, `bias_variance`,
    /// `offset`. The last two are 0 and fixed unless set. Only where rounding would hide the slope of a term, as on a few
    /// hours of Unix time, does `fit` move c to the rows. In a product, c is where the line is 0: set it, or have it
    /// learned by `with_offset(0.0)`.
    ///
    /// All columns share σ² and c. For columns in different units, add one kernel for each by `on_columns`.
    ///
    /// ```
    /// use gaussian_process::{Kernel, kernel::Linear};
    ///
    /// let kernel = Linear::new().with_variance(0.5).with_bias_variance(0.25).with_offset(2.0);
    /// assert_eq!(kernel.eval(&[4.0], &[5.0]), 3.25);
    /// ```
    Linear: LINEAR
}

impl Linear {
    /// Lines through the origin, whose slopes have variance 1.
    pub fn new() -> Self {
        Self(BuiltIn::new(Self::FAMILY))
    }

    /// Sets σ_b², the variance of the value at the offset.
    #[must_use]
    pub fn with_bias_variance(self, variance: impl Into<Parameter>) -> Self {
        Self(self.0.with(Role::Bias, variance))
    }

    /// Sets c, which is subtracted from every coordinate.
    #[must_use]
    pub fn with_offset(self, offset: impl Into<Parameter>) -> Self {
        Self(self.0.with(Role::Shift, offset))
    }
}

static LINEAR: Family = Family {
    name: "linear",
    parameters: &[
        Definition::VARIANCE,
        Definition::new("bias_variance", Role::Bias, Quantity::Variance).or(Parameter::fixed(0.0)),
        OFFSET.or(Parameter::fixed(0.0)),
    ],
    most_columns: usize::MAX,
    metric: Metric::Dot,
    profile: profile!(|product, _| Curve::new(product, product.splat(1.0))),
    smoothness: |_| f64::INFINITY,
    spectrum: |kernel, _| {
        let variances = [kernel.value(Role::Bias), kernel.variance()];
        let shares = variances.map(|variance| variance / (variances[0] + variances[1]));
        Spectrum::Lines { count: 1, origin: kernel.value(Role::Shift), variances: shares }
    },
    state_space: |_| None,
    on_grid: OnGrid::TREND,
};

impl Default for Linear {
    fn default() -> Self {
        Self::new()
    }
}

family! {
    /// For polynomials up to a degree p: σ² (b + (x − c)·(x′ − c))ᵖ.
    ///
    /// A larger bias b gives the lower powers more weight. Parameters: `variance`, `bias`, `offset`. All columns share
    /// the unit of b and the origin c. For columns that don't, multiply one kernel for each, chosen by `on_columns`.
    ///
    /// ```
    /// use gaussian_process::{Kernel, kernel::Polynomial};
    ///
    /// assert_eq!(Polynomial::new(3).with_bias(2.0).eval(&[1.0, 2.0], &[4.0, -1.0]), 64.0);
    /// ```
    Polynomial: POLYNOMIAL
}

impl Polynomial {
    /// Polynomials up to this degree, with variance 1, bias 1 and offset 0.
    pub fn new(degree: u32) -> Self {
        Self(BuiltIn { degree, ..BuiltIn::new(Self::FAMILY) })
    }

    /// Sets b, which is positive and has the squared units of the inputs.
    #[must_use]
    pub fn with_bias(self, bias: impl Into<Parameter>) -> Self {
        Self(self.0.with(Role::Shape, bias))
    }

    /// Sets c, which is subtracted from every coordinate.
    #[must_use]
    pub fn with_offset(self, offset: impl Into<Parameter>) -> Self {
        Self(self.0.with(Role::Shift, offset))
    }
}

static POLYNOMIAL: Family = Family {
    name: "polynomial",
    parameters: &[Definition::VARIANCE, Definition::new("bias", Role::Shape, Quantity::SquaredLength), OFFSET],
    most_columns: usize::MAX,
    metric: Metric::Dot,
    profile: profile!(|product, Constants { shape: bias, degree, .. }| {
        let (base, mut power) = (product + bias, product.splat(1.0));
        let Some(mut exponent) = degree.checked_sub(1) else { return Curve::new(power, power.splat(0.0)) };
        let mut square = base;
        while exponent > 0 {
            if exponent % 2 == 1 {
                power = power * square;
            }
            (square, exponent) = (square * square, exponent / 2);
        }
        let slope = power * f64::from(degree);
        Curve { value: power * base, slope, by_shape: slope }
    }),
    smoothness: |_| f64::INFINITY,
    spectrum: |kernel, _| Spectrum::Lines {
        count: kernel.degree,
        origin: kernel.value(Role::Shift),
        variances: [kernel.value(Role::Shape), 1.0],
    },
    state_space: |_| None,
    on_grid: OnGrid::TREND,
};
