use std::f64::consts::{FRAC_PI_2, PI, TAU};

use rand_distr::OpenClosed01;

use super::*;

const QUALITY: Range = Range { smooth: 20.0, rough: 0.6, bounds: (1e-3, 1e6), median: 3.0, log_std_dev: 2.5 };

family! {
    /// For a damped harmonic oscillator that white noise drives, in one column.
    ///
    /// With u = 2π|δ|/p, ζ = 1/2Q and ν = √(1 − ζ²), it is σ² e^(−ζu) (cos νu + (ζ/ν) sin νu). A quality Q above ½
    /// gives cycles of about the period p that keep their phase for about Q/π periods. At ½ it is a [`Matern32`], and
    /// below that the functions are hyperbolic. It is solved in linear time. Parameters: `variance`, `period`,
    /// `quality`.
    ///
    /// ```
    /// use gaussian_process::{Kernel, kernel::Oscillator};
    ///
    /// let critically_damped = Oscillator::new(std::f64::consts::TAU, 0.5);
    /// approx::assert_relative_eq!(critically_damped.eval(&[0.0], &[1.0]), 2.0 * (-1.0f64).exp());
    /// ```
    Oscillator: OSCILLATOR
}

impl Oscillator {
    /// An oscillator with this undamped period and quality factor, and variance 1.
    pub fn new(period: impl Into<Parameter>, quality: impl Into<Parameter>) -> Self {
        Self(BuiltIn::new(Self::FAMILY).with(Role::Scale, period).with(Role::Shape, quality))
    }
}

static OSCILLATOR: Family = Family {
    name: "oscillator",
    parameters: &[
        Definition::VARIANCE,
        Definition::new("period", Role::Scale, Quantity::Period { has_harmonics: false }),
        Definition::new("quality", Role::Shape, Quantity::Unitless(QUALITY)),
    ],
    most_columns: 1,
    metric: Metric::Squared,
    profile: profile!(|squared, Constants { shape: quality, .. }| {
        let (u, damping) = (squared.sqrt() * TAU, 0.5 / quality);
        let Motion { cos, sinc, lag } = Motion::after(u, damping);
        Curve { value: cos + sinc * u * damping, slope: sinc * (-2.0 * PI * PI), by_shape: lag * (damping / quality) }
    }),
    smoothness: |_| 1.5,
    spectrum: resonance,
    state_space: |kernel| Some(Dynamics::Oscillator { damping: 0.5 / kernel.value(Role::Shape) }),
    on_grid: OnGrid { separation: Separation::Product, rank: Rank::Full, envelope: Some(envelope) },
};

/// For the spectrum 1/((1 − w²)² + w²/Q²), the gap w − 1/w is Cauchy, and its root w has the chance 1/(1 + w²). Under
/// q the logarithm of the gap's tail probability is uniform.
fn resonance(kernel: &BuiltIn, Resolution { finest, .. }: Resolution) -> Spectrum<'_> {
    let quality = kernel.value(Role::Shape);
    let least = (finest / quality.max(1.0)).max(f64::EPSILON);
    Spectrum::Waves(Box::new(move |tilt, rng, out| {
        let tail = tilt.map_or_else(|| rng.sample(OpenClosed01), |share| least.powf(share));
        let half_gap = 0.5 / (quality * (FRAC_PI_2 * tail).tan());
        let high = half_gap + half_gap.hypot(1.0);
        let (root, ratio) = choose(&[high.recip(), high], tilt.is_some(), rng);
        out.fill(TAU * random_sign(rng) * [high, high.recip()][root]);
        if tail < least { 0.0 } else { -ratio / (tail * least.ln()) }
    }))
}

fn envelope(kernel: &BuiltIn, periods: f64) -> f64 {
    let (damping, radians) = (0.5 / kernel.value(Role::Shape), TAU * periods);
    (1.0 + damping * radians) * (-radians * damping.min(0.5 / damping)).exp()
}

/// The free motion of an oscillator, in forms that stay accurate through critical damping.
pub(crate) struct Motion<R> {
    /// e^(−ζu) cos νu
    pub(crate) cos: R,
    /// e^(−ζu) sin(νu)/νu
    pub(crate) sinc: R,
    /// u (cos − sinc)/ν²
    pub(crate) lag: R,
}

/// (sin x/x − cos x)/x² and sin x/x in powers of −x², to rounding for x² up to ¼.
const LAG: [f64; 7] =
    [1.0 / 3.0, 1.0 / 30.0, 1.0 / 840.0, 1.0 / 45_360.0, 1.0 / 3_991_680.0, 1.0 / 518_918_400.0, 1.0 / 93_405_312e3];
const SINC: [f64; 7] =
    [1.0, 1.0 / 6.0, 1.0 / 120.0, 1.0 / 5040.0, 1.0 / 362_880.0, 1.0 / 39_916_800.0, 1.0 / 6_227_020_800.0];

impl<R: Real> Motion<R> {
    /// After `u` ≥ 0 radians of the undamped motion, with the damping ratio ζ.
    #[inline(always)]
    pub(crate) fn after(u: R, damping: f64) -> Self {
        let u = u.at_most(1e100);
        let nu_squared = (1.0 - damping) * (1.0 + damping);
        let nu = nu_squared.abs().sqrt();
        let (angle, decay) = (u * nu, (u * -damping).exp());
        let (cos, sin) = if nu_squared >= 0.0 {
            let (sin, cos) = (angle * PI.recip()).sin_cos_pi();
            (cos * decay, sin * decay)
        } else {
            let (slow, fast) = ((u * -(damping + nu).recip()).exp(), (u * -(damping + nu)).exp());
            ((slow + fast) * 0.5, (slow - fast) * 0.5)
        };
        let sinc = sin / angle;
        let square = u * u * -nu_squared;
        let (near_sinc, near_lag) = (square.polynomial(SINC) * decay, square.polynomial(LAG) * decay);
        Self {
            cos: angle.if_below(0.5, square.mul_add(near_lag, near_sinc), cos),
            sinc: angle.if_below(0.5, near_sinc, sinc),
            lag: angle.if_below(0.5, -(near_lag * u * u * u), (cos - sinc) * u * nu_squared.recip()),
        }
    }
}
