//! Kernels behind a pointer.

use super::{Composite, Kernel};
use crate::parameter::Parameter;

/// What a `dyn Kernel` needs of its concrete type. Every kernel that is `Clone` has it.
#[diagnostic::on_unimplemented(message = "the kernel `{Self}` must derive or implement `Clone`")]
pub trait Erased {
    fn clone_boxed(&self) -> Box<dyn Kernel>;

    /// The covariances of `a` with each of the consecutive points in `others`, for one dynamic call.
    fn eval_row(&self, a: &[f64], others: &[f64], out: &mut [f64]);
}

impl<K: Kernel + Clone> Erased for K {
    fn clone_boxed(&self) -> Box<dyn Kernel> {
        Box::new(self.clone())
    }

    fn eval_row(&self, a: &[f64], others: &[f64], out: &mut [f64]) {
        for (out, b) in out.iter_mut().zip(others.chunks_exact(a.len())) {
            *out = self.eval(a, b);
        }
    }
}

impl Clone for Box<dyn Kernel> {
    fn clone(&self) -> Self {
        (**self).clone_boxed()
    }
}

impl Kernel for Box<dyn Kernel> {
    fn eval(&self, a: &[f64], b: &[f64]) -> f64 {
        (**self).eval(a, b)
    }

    fn parameters_mut(&mut self) -> Vec<(&'static str, &mut Parameter)> {
        (**self).parameters_mut()
    }

    fn into_composite(self: Box<Self>) -> Composite {
        <dyn Kernel>::into_composite(*self)
    }

    fn boxed(self) -> Self {
        self
    }
}
