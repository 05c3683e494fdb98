//! How a reading depends on the function, where that is not by even, normal noise.
//!
//! | readings | likelihood |
//! |---|---|
//! | yes or no; successes in some trials | [`Binomial`], or [`Classifier`](crate::Classifier) for labels |
//! | counts | [`Poisson`], or [`NegativeBinomial`] if they scatter more |
//! | with outliers | [`StudentT`] |
//! | noisier in some places | [`VaryingNoise`] |
//! | positive and skewed | [`Warped`] |
//! | anything else | your own [`Likelihood`] |
//!
//! Give one to [`Builder::likelihood`](crate::Builder::likelihood). [The manual](crate::manual::likelihoods) has the
//! methods and their accuracy.

/// The `Likelihood` of a built-in family, from its log density.
macro_rules! built_in {
    ($family:ty, |$law:ident, $y:ident, $f:ident| $log_density:expr) => {
        impl $crate::likelihood::Likelihood for $family {
            fn log_density(&self, $y: f64, $f: f64) -> f64 {
                let $law = self;
                $log_density
            }

            fn parameters_mut(&mut self) -> Vec<(&'static str, &mut $crate::Parameter)> {
                Law::listed(self).into_iter().map(|(name, _, parameter)| (name, parameter)).collect()
            }

            fn to_law(&self) -> $crate::likelihood::law::Opaque {
                $crate::likelihood::law::Opaque(Box::new(self.clone()))
            }
        }
    };
}

mod binomial;
mod counts;
mod custom;
mod law;
mod negative_binomial;
pub(crate) mod normal;
mod poisson;
mod quadrature;
mod scale_mixture;
mod sites;
mod student_t;
mod varying_noise;
mod warped;

use std::fmt::Debug;

pub use binomial::Binomial;
pub(crate) use law::{Fitting, Latent, Law, Reduction, Size, Standardised};
pub use negative_binomial::NegativeBinomial;
pub use poisson::Poisson;
pub(crate) use sites::{Belief, Level, Pointwise, Site, Update};
pub use student_t::StudentT;
pub use varying_noise::VaryingNoise;
pub use warped::Warped;

use crate::parameter::Parameter;

/// The density of a reading y, given the function's value f there.
///
/// A likelihood of your own derives `Clone` and `Debug`, and implements [`log_density`](Self::log_density). It is
/// solved by expectation propagation, which is accurate if the log density is concave in f. To predict readings, the
/// density must add up to 1 over one of these: 0 and 1; −1 and 1; the counts; the numbers between 0 and 1; the positive
/// numbers; all numbers. The supertrait `Erased` only stands for `Clone`, and needs no implementing.
///
/// ```
/// use gaussian_process::{GaussianProcess, Likelihood, kernel::Rbf};
///
/// /// Waiting times with the mean exp(f).
/// #[derive(Clone, Debug)]
/// struct Waiting;
///
/// impl Likelihood for Waiting {
///     fn log_density(&self, y: f64, f: f64) -> f64 {
///         -f - y * (-f).exp()
///     }
/// }
///
/// let gp = GaussianProcess::builder(Rbf::new(1.0)).likelihood(Waiting).build()?.condition(&[0.0], &[3.0])?;
/// let (f, wait) = (gp.predict(&[0.0])?, gp.predict_observations(&[0.0])?);
/// approx::assert_relative_eq!(wait.mean[0], (f.mean[0] + f.variance[0] / 2.0).exp(), max_relative = 1e-4);
/// # Ok::<(), gaussian_process::Error>(())
/// ```
pub trait Likelihood: custom::Erased + Debug + Send + Sync + 'static {
    /// ln p(y | f), which is −∞ or NaN for a reading that can't occur. The built-in ones give it for one trial, an
    /// exposure of 1, or a noise variance of 1.
    fn log_density(&self, y: f64, f: f64) -> f64;

    /// The parameters to fit, by name, as for a [kernel](crate::Kernel::parameters_mut).
    fn parameters_mut(&mut self) -> Vec<(&'static str, &mut Parameter)> {
        Vec::new()
    }

    /// The form in which the crate works on a likelihood.
    #[doc(hidden)]
    fn to_law(&self) -> law::Opaque {
        law::Opaque(Box::new(custom::Custom::new(self.clone_boxed(), std::any::type_name::<Self>())))
    }
}

/// Each built-in likelihood, for a saved name to find.
#[cfg(feature = "serde")]
pub(crate) fn built_in() -> [Box<dyn Law>; 8] {
    [
        Box::new(Binomial::logit()),
        Box::new(Binomial::probit()),
        Box::new(NegativeBinomial::new()),
        Box::new(Poisson::new()),
        Box::new(StudentT::new()),
        Box::new(VaryingNoise::new()),
        Box::new(Warped::box_cox()),
        Box::new(Warped::log()),
    ]
}
