//! Covariance functions: what a process assumes of the function that it models.
//!
//! With δ = x − x′ and r² = Σⱼ (δⱼ/ℓⱼ)², each kernel is its variance σ² times:
//!
//! | kernel | formula | draws |
//! |---|---|---|
//! | [`Rbf`] | exp(−r²/2) | infinitely smooth |
//! | [`Matern52`] | (1 + a + a²/3) e⁻ᵃ, a = √5 r | twice differentiable |
//! | [`Matern32`] | (1 + a) e⁻ᵃ, a = √3 r | once differentiable |
//! | [`Matern12`] | e⁻ʳ | continuous and rough |
//! | [`Matern`] | 2¹⁻ᵛ zᵛ Kᵥ(z)/Γ(ν), z = √(2ν) r | of any smoothness ν |
//! | [`Spherical`] | 1 − 3r/2 + r³/2, up to r = 1 | rough, with a finite range |
//! | [`RationalQuadratic`] | (1 + r²/2α)^−α | smooth, on many scales |
//! | [`Periodic`] | exp(−2 Σⱼ sin²(π δⱼ/p)/ℓ²) | repeat exactly |
//! | [`Cosine`] | cos(2π Σⱼ δⱼ/pⱼ) | one sinusoid |
//! | [`Oscillator`] | a damped cosine | cycles that drift |
//! | [`SpectralMixture`] | a sum of `Rbf` × `Cosine` | several such cycles |
//! | [`Linear`], [`Polynomial`] | x·x′; (b + x·x′)ᵖ | lines; polynomials |
//! | [`Constant`], [`White`] | 1; 1 where x = x′, else 0 | flat; independent |
//! | [`Coregion`] | a matrix, indexed by codes | several outputs |
//!
//! Kernels combine with `+`, `*`, a scalar factor and [`Kernel::on_columns`]. Those of r also measure it
//! [on a sphere](Rbf::on_sphere), along [rotated](Rbf::rotated) axes, or between [categories](Rbf::categorical).

mod bessel;
mod built_in;
mod composite;
mod conformance;
mod coordinate;
pub(crate) mod covariance;
mod erased;
pub(crate) mod families;
pub(crate) mod family;
mod geometry;
mod jet;
mod metric;
mod outputs;
mod part;
mod profile;
mod quantity;
mod tree;

use std::borrow::Borrow;
use std::fmt::Debug;

pub(crate) use built_in::{BuiltIn, Setting, Values};
pub use composite::Composite;
pub(crate) use composite::name_of_type;
pub use conformance::check_conformance;
pub(crate) use coordinate::Coordinate;
pub(crate) use covariance::{Covariance, Pairs};
pub use families::*;
pub(crate) use family::Role;
#[cfg(feature = "plot")]
pub(crate) use geometry::EARTH_RADIUS;
pub(crate) use geometry::{Axis, Lag};
use ndarray::Array2;
pub(crate) use part::{Form, Part};
pub(crate) use quantity::{Entry, Quantity, Range};
pub(crate) use tree::Tree;

use crate::error::Result;
use crate::input::AsPoints;
use crate::parameter::Parameter;

/// A covariance function: symmetric and positive semi-definite.
///
/// A kernel of your own derives `Clone` and `Debug`, and implements [`eval`](Kernel::eval). To have its parameters
/// fitted, it lists them; derivatives are taken numerically. [`check_conformance`] tests it. On the left of `+` or `*`
/// it must be [`boxed`](Kernel::boxed). The supertrait `Erased` only stands for `Clone`, and needs no implementing.
///
/// ```
/// use gaussian_process::{GaussianProcess, Kernel, Parameter, kernel::Constant};
///
/// #[derive(Clone, Debug)]
/// struct Brownian {
///     rate: Parameter,
/// }
///
/// impl Kernel for Brownian {
///     fn eval(&self, a: &[f64], b: &[f64]) -> f64 {
///         self.rate.value() * a[0].min(b[0])
///     }
///
///     fn parameters_mut(&mut self) -> Vec<(&'static str, &mut Parameter)> {
///         vec![("rate", &mut self.rate)]
///     }
/// }
///
/// let kernel = Brownian { rate: 2.0.into() }.boxed() + Constant::new(1.0);
/// assert_eq!(kernel.eval(&[3.0], &[5.0]), 7.0);
/// assert_eq!(GaussianProcess::new(kernel)?.parameter("brownian.rate"), Some(2.0));
/// # Ok::<(), gaussian_process::Error>(())
/// ```
pub trait Kernel: erased::Erased + Debug + Send + Sync + 'static {
    /// The covariance of two points. It checks nothing: both must have the columns that the kernel expects.
    fn eval(&self, a: &[f64], b: &[f64]) -> f64;

    /// The parameters of a kernel of your own, by name. `fit` keeps a positive value positive, unless its bounds
    /// reach below 0. Built-in kernels and composites list theirs too, so a kernel that holds one can pass them on. In
    /// a model, a name that is listed several times gets an index, as in `length_scale[1]`.
    fn parameters_mut(&mut self) -> Vec<(&'static str, &mut Parameter)> {
        Vec::new()
    }

    /// The form in which the crate works on a kernel.
    #[doc(hidden)]
    fn into_composite(self: Box<Self>) -> Composite {
        Composite::custom(self.clone_boxed(), std::any::type_name::<Self>())
    }

    /// The covariance matrix of the points `x`.
    ///
    /// # Errors
    /// If a parameter or a point is invalid, the columns don't suit the kernel, or the matrix is too large.
    fn covariance(&self, x: &(impl AsPoints + ?Sized)) -> Result<Array2<f64>>
    where
        Self: Sized,
    {
        covariance::checked_matrix(self, x.as_points()?.view(), None)
    }

    /// The covariances of the points `a`, one a row, with the points `b`, one a column.
    ///
    /// # Errors
    /// As for [`covariance`](Kernel::covariance), and if `a` and `b` differ in their number of columns.
    fn cross_covariance(&self, a: &(impl AsPoints + ?Sized), b: &(impl AsPoints + ?Sized)) -> Result<Array2<f64>>
    where
        Self: Sized,
    {
        covariance::checked_matrix(self, a.as_points()?.view(), Some(b.as_points()?.view()))
    }

    /// A kernel that sees only these columns, in this order.
    fn on_columns(self, columns: impl IntoIterator<Item = impl Borrow<usize>>) -> Composite
    where
        Self: Sized,
    {
        Composite::from_kernel(self).restrict(&columns.into_iter().map(|column| *column.borrow()).collect::<Vec<_>>())
    }

    /// Replaces the name of a single kernel, or prefixes the names of a composite's parts. Names appear in those of
    /// the parameters, and choose a [component](crate::GaussianProcess::predict_component).
    fn named(self, name: impl AsRef<str>) -> Composite
    where
        Self: Sized,
    {
        Composite::from_kernel(self).rename(name.as_ref())
    }

    /// The kernel behind a pointer, which has the operators too.
    #[must_use]
    fn boxed(self) -> Box<dyn Kernel>
    where
        Self: Sized,
    {
        Box::new(self)
    }
}
