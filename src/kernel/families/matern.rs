use super::*;

family! {
    /// The exponential kernel, for functions that are continuous but have no slope: σ² e⁻ʳ.
    ///
    /// In one dimension it is the Ornstein–Uhlenbeck process, and is solved in linear time. Parameters: `variance`,
    /// `length_scale`.
    ///
    /// ```
    /// use gaussian_process::{Kernel, kernel::Matern12};
    ///
    /// approx::assert_relative_eq!(Matern12::new(5.0).eval(&[0.0, 0.0], &[3.0, 4.0]), (-1.0f64).exp());
    /// ```
    Matern12
}
length_scale_constructors!(Matern12);

impl Profile for Matern12 {
    #[inline(always)]
    fn at<R: Real>(squared: R, _: Shape) -> Curve<R> {
        let distance = squared.sqrt();
        let value = (-distance).exp();
        // At the kink, the mean of the slopes on either side.
        Curve::new(value, distance.if_below(1e-150, value.splat(0.0), value * -0.5 / distance))
    }
}

family! {
    /// For functions with one derivative: σ² (1 + a) e⁻ᵃ, with a = √3 r.
    ///
    /// In one dimension it is solved in linear time. Parameters: `variance`, `length_scale`.
    ///
    /// ```
    /// use gaussian_process::{Kernel, kernel::Matern32};
    ///
    /// approx::assert_relative_eq!(Matern32::new(3f64.sqrt()).eval(&[0.0], &[1.0]), 2.0 * (-1.0f64).exp());
    /// ```
    Matern32
}
length_scale_constructors!(Matern32);

impl Profile for Matern32 {
    #[inline(always)]
    fn at<R: Real>(squared: R, _: Shape) -> Curve<R> {
        let a = (squared * 3.0).sqrt();
        let decay = (-a).exp();
        Curve::new(a.mul_add(decay, decay), decay * -1.5)
    }
}

family! {
    /// For functions with two derivatives, and the default: σ² (1 + a + a²/3) e⁻ᵃ, with a = √5 r.
    ///
    /// In one dimension it is solved in linear time. Parameters: `variance`, `length_scale`.
    ///
    /// ```
    /// use gaussian_process::{Kernel, kernel::Matern52};
    ///
    /// approx::assert_relative_eq!(Matern52::ard([1.0, 2.0]).eval(&[1.0, 0.0], &[2.0, 2.0]), 0.3172833639540438);
    /// ```
    Matern52
}
length_scale_constructors!(Matern52);

impl Profile for Matern52 {
    #[inline(always)]
    fn at<R: Real>(squared: R, _: Shape) -> Curve<R> {
        let a = (squared * 5.0).sqrt();
        let decay = (-a).exp();
        Curve::new(a.polynomial([1.0, 1.0, 1.0 / 3.0]) * decay, a.mul_add(decay, decay) * (-5.0 / 6.0))
    }
}
