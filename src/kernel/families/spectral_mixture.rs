use super::*;
use crate::error::Error;
use crate::kernel::composite::MAX_PARTS;

/// For several cycles, each of which slowly loses its phase: Σₖ σₖ² exp(−rₖ²/2) cos(2π Σⱼ δⱼ/pₖⱼ).
///
/// Its spectrum is a mixture of Gaussians. It is a sum of [`Rbf`] × [`Cosine`], at their cost, and has their
/// parameters: `spectral_mixture.rbf_2.length_scale`, `spectral_mixture.cosine_2.period`, and so on.
///
/// ```
/// use gaussian_process::{Kernel, kernel::SpectralMixture};
///
/// let kernel = SpectralMixture::new([(3.0, 1.0, 2.0), (1.0, 1.0, 1.0)]);
/// approx::assert_relative_eq!(kernel.eval(&[0.0], &[1.0]), (1.0 - 3.0) * (-0.5f64).exp());
/// ```
#[derive(Clone, Debug)]
pub struct SpectralMixture(Composite);

impl SpectralMixture {
    /// One component for each (variance, length scale, period).
    pub fn new<P: Into<Parameter>>(components: impl IntoIterator<Item = (P, P, P)>) -> Self {
        let component = |(variance, length, period)| Rbf::new(length).with_variance(variance) * Cosine::new(period);
        Self::of(components.into_iter().map(component))
    }

    /// This many components with a length scale and a period for each column, for `fit` to find.
    pub fn ard_auto(components: usize) -> Self {
        Self::of((0..components).map(|_| Rbf::ard_auto() * Cosine::ard_auto()))
    }

    fn of(components: impl Iterator<Item = Composite>) -> Self {
        let empty = || Composite { parts: Err(Error::invalid_kernel("a spectral mixture needs a component")) };
        let sum = components.take(MAX_PARTS).reduce(|sum, component| sum + component);
        Self(sum.unwrap_or_else(empty).named("spectral_mixture"))
    }
}

impl Kernel for SpectralMixture {
    fn eval(&self, a: &[f64], b: &[f64]) -> f64 {
        self.0.eval(a, b)
    }

    fn parameters_mut(&mut self) -> Vec<(&'static str, &mut Parameter)> {
        self.0.parameters_mut()
    }

    fn into_composite(self: Box<Self>) -> Composite {
        self.0
    }
}

operators!(SpectralMixture);
