use libm::lgamma;

use super::*;
use crate::kernel::bessel;

const NU: Range = Range { smooth: 2.0, rough: 0.8, bounds: (0.05, 100.0), median: 1.5, log_std_dev: 1.3 };

/// The family with ν = `STATES` − ½.
const fn half_integer<const STATES: usize>(name: &'static str, profile: CompiledProfile) -> Family {
    Family {
        name,
        parameters: &[Definition::VARIANCE, Definition::LENGTH_SCALE],
        most_columns: usize::MAX,
        metric: Metric::Squared,
        profile,
        smoothness: |_| STATES as f64 - 0.5,
        spectrum: student,
        state_space: |_| Some(Dynamics::Cascade { states: STATES }),
        on_grid: OnGrid::monotone(Separation::GaussianMixture { shape: BuiltIn::smoothness, power: -0.5 }, Rank::Full),
    }
}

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
    Matern12: MATERN12
}
constructors!(Matern12, length_scale or length_scales);
geometries!(Matern12);

static MATERN12: Family = half_integer::<1>(
    "matern12",
    profile!(|squared, _| {
        let distance = squared.sqrt();
        let value = (-distance).exp();
        // At the kink, the mean of the slopes on either side.
        Curve::new(value, distance.if_below(1e-150, value.splat(0.0), value * -0.5 / distance))
    }),
);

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
    Matern32: MATERN32
}
constructors!(Matern32, length_scale or length_scales);
geometries!(Matern32);

static MATERN32: Family = half_integer::<2>(
    "matern32",
    profile!(|squared, _| {
        let a = (squared * 3.0).sqrt();
        let decay = (-a).exp();
        Curve::new(a.mul_add(decay, decay), decay * -1.5)
    }),
);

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
    Matern52: MATERN52
}
constructors!(Matern52, length_scale or length_scales);
geometries!(Matern52);

static MATERN52: Family = half_integer::<3>(
    "matern52",
    profile!(|squared, _| {
        let a = (squared * 5.0).sqrt();
        let decay = (-a).exp();
        Curve::new(a.polynomial([1.0, 1.0, 1.0 / 3.0]) * decay, a.mul_add(decay, decay) * (-5.0 / 6.0))
    }),
);

family! {
    /// For functions whose smoothness ν is to be learned: σ² 2¹⁻ᵛ zᵛ Kᵥ(z)/Γ(ν), with z = √(2ν) r.
    ///
    /// Draws have every derivative of an order below ν, and a large ν gives [`Rbf`]. It costs about twice as much an
    /// entry as [`Matern52`], and is solved in linear time only if ν is fixed at 0.5, 1.5 or 2.5. Parameters:
    /// `variance`, `length_scale`, `nu`.
    ///
    /// ```
    /// use gaussian_process::{Kernel, kernel::Matern};
    ///
    /// approx::assert_relative_eq!(Matern::new(1.0, 1.0).eval(&[0.0], &[1.0]), 0.4443425236, epsilon = 1e-10);
    /// ```
    Matern: MATERN
}
constructors!(Matern, length_scale or length_scales, nu: Shape);
geometries!(Matern);

static MATERN: Family = Family {
    parameters: &[
        Definition::VARIANCE,
        Definition::LENGTH_SCALE,
        Definition::new("nu", Role::Shape, Quantity::Unitless(NU)),
    ],
    smoothness: |kernel| kernel.value(Role::Shape).min(bessel::SMOOTHEST),
    state_space: |kernel| {
        let nu = Some(kernel.setting(Role::Shape)?.values.as_slice()[0]).filter(|nu| nu.is_fixed)?;
        (1..=3).find(|states| *states as f64 - 0.5 == nu.value).map(|states| Dynamics::Cascade { states })
    },
    ..half_integer::<1>("matern", bessel::PROFILE)
};

/// The spectrum is Student's t, in which b = 1/(1 + ω²/2ν) is Beta(ν, d/2). Under q its logarithm is uniform.
fn student(kernel: &BuiltIn, Resolution { columns, finest }: Resolution) -> Spectrum<'_> {
    let nu = kernel.smoothness();
    let (half, depth) = (0.5 * columns as f64, (-2.0 * finest.ln()).min(-f64::EPSILON.ln() / nu));
    let constant = lgamma(nu) + lgamma(half) - lgamma(nu + half) - depth.ln();
    Spectrum::Waves(Box::new(move |tilt, rng, out| {
        out.fill_with(|| rng.sample(StandardNormal));
        let square: f64 = out.iter().map(|normal| normal * normal).sum();
        let odds = tilt.map_or_else(|| 0.5 * square / gamma(nu, rng), |share| (share * depth).exp_m1());
        // A small ν reaches frequencies that no phase has the digits for, and that are white noise all the same.
        let odds = odds.min(1e24);
        out.iter_mut().for_each(|normal| *normal *= (2.0 * nu * odds / square).sqrt());
        let fall = odds.ln_1p();
        if fall > depth { 0.0 } else { (constant + nu * fall + (1.0 - half) * (odds.ln() - fall)).exp() }
    }))
}
