use std::f64::consts::{FRAC_PI_2, PI};

use rand_distr::Open01;

use super::*;

family! {
    /// For rough fields that are uncorrelated beyond a range: σ² (1 − 3r/2 + r³/2) up to r = 1, and then 0.
    ///
    /// It is valid in up to three columns. Parameters: `variance`, `range`.
    ///
    /// ```
    /// use gaussian_process::{Kernel, kernel::Spherical};
    ///
    /// assert_eq!(Spherical::new(2.0).eval(&[0.0], &[1.0]), 0.3125);
    /// assert_eq!(Spherical::new(2.0).eval(&[0.0], &[2.5]), 0.0);
    /// ```
    Spherical: SPHERICAL
}
constructors!(Spherical, range or ranges);
geometries!(Spherical);

static SPHERICAL: Family = Family {
    name: "spherical",
    parameters: &[Definition::VARIANCE, Definition::new("range", Role::Scale, Quantity::Length)],
    most_columns: 3,
    metric: Metric::Squared,
    profile: profile!(|squared, _| {
        let distance = squared.sqrt().at_most(1.0);
        let rest = squared.splat(1.0) - distance;
        // At the kink, the mean of the slopes on either side.
        let slope = distance.if_below(1e-150, squared.splat(0.0), rest * (distance + 1.0) * -0.75 / distance);
        Curve::new(rest * rest * (distance * 0.5 + 1.0), slope)
    }),
    smoothness: |_| 0.5,
    spectrum: overlap,
    state_space: |_| None,
    on_grid: OnGrid::monotone(Separation::None, Rank::Full),
};

/// The kernel is the overlap of two balls, so in three dimensions half a frequency's length u has the density
/// 6 j₁(u)²/π, for the spherical Bessel function j₁. Under q, ln(1 + u) is uniform. Fewer columns see a projection.
fn overlap(_: &BuiltIn, Resolution { finest, .. }: Resolution) -> Spectrum<'_> {
    /// Above (1 + u²) j₁(u)², so that Cauchy's density is an envelope.
    const ENVELOPE: f64 = 1.3;
    let (depth, squared_bessel) = (-finest.ln(), |u: f64| ((u.sin() / u - u.cos()) / u).powi(2));
    Spectrum::Waves(Box::new(move |tilt, rng, out| {
        let mut propose = || {
            let u = (FRAC_PI_2 * rng.sample::<f64, _>(Open01)).tan();
            (ENVELOPE * rng.random::<f64>() < (1.0 + u * u) * squared_bessel(u)).then_some(u)
        };
        let mut drawn = || std::iter::repeat_with(&mut propose).flatten().next().unwrap_or_default();
        let u = tilt.map(|share| (share * depth).exp_m1()).unwrap_or_else(&mut drawn);
        let direction: [f64; 3] = rng.sample(rand_distr::UnitSphere);
        out.iter_mut().zip(direction).for_each(|(frequency, part)| *frequency = 2.0 * u * part);
        if u.ln_1p() > depth { 0.0 } else { PI / (6.0 * squared_bessel(u) * (1.0 + u) * depth) }
    }))
}
