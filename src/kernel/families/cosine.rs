use std::f64::consts::TAU;

use super::*;

family! {
    /// For one sinusoid of unknown amplitude and phase: σ² cos(2π Σⱼ δⱼ/pⱼ).
    ///
    /// In several columns it is a plane wave. Multiply by a Matérn kernel for a cycle that loses its phase; in one
    /// dimension that is solved in linear time. Parameters: `variance`, `period`.
    ///
    /// ```
    /// use gaussian_process::{Kernel, kernel::Cosine};
    ///
    /// approx::assert_relative_eq!(Cosine::new(4.0).eval(&[1.0], &[3.0]), -1.0);
    /// ```
    Cosine
}

impl Cosine {
    /// One period for all columns, and variance 1.
    pub fn new(period: impl Into<Parameter>) -> Self {
        Self(BuiltIn::new(Family::Cosine).with(Role::Scale(None), period))
    }

    /// One period for each column.
    pub fn ard(periods: impl IntoIterator<Item = impl Into<Parameter>>) -> Self {
        Self(BuiltIn::new(Family::Cosine).with_scales(periods))
    }

    /// A period of 1 for each column, however many the first observations have.
    pub fn ard_auto() -> Self {
        Self(BuiltIn::new(Family::Cosine).with_automatic_scale())
    }
}

impl Profile for Cosine {
    #[inline(always)]
    fn at<R: Real>(cycles: R, _: Shape) -> Curve<R> {
        let (sin, cos) = (cycles * 2.0).sin_cos_pi();
        // The series for the cosine can end an ulp from 1, and a variance must be exact.
        Curve::new(sin.abs().if_below(1e-9, cos.if_below(0.0, cos.splat(-1.0), cos.splat(1.0)), cos), sin * -TAU)
    }
}
