//! Sums, products, names and column choice.

use std::collections::HashMap;

use super::{BuiltIn, FACTOR, Form, Kernel, Part, Role, Tree};
use crate::error::{Error, Result, ensure_indices};
use crate::parameter::Parameter;

/// How often sums and products may alternate. A long sum or a long product is one level.
pub(crate) const MAX_DEPTH: usize = 256;
pub(crate) const MAX_PARTS: usize = 10_000;

/// A kernel made of others, by `+`, `*`, [`on_columns`](Kernel::on_columns) or [`named`](Kernel::named).
///
/// However it was put together, it has this one type and the same speed. A plain number as a factor stays fixed;
/// a free [`Parameter`] as a factor is learned.
///
/// ```
/// use gaussian_process::Kernel;
/// use gaussian_process::kernel::{Composite, Rbf};
///
/// let mut additive: Composite = 2.0 * Rbf::new(1.0).on_columns([0]);
/// for column in 1..3 {
///     additive = additive + Rbf::new(1.0).on_columns([column]);
/// }
/// assert_eq!(additive.eval(&[0.0, 0.0, 0.0], &[0.0, 0.0, 99.0]), 3.0);
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Composite {
    /// Operators can't fail, so a mistake waits here for the first use.
    pub(crate) parts: Result<Tree<Part>>,
}

impl Composite {
    fn of(name: String, form: Form) -> Self {
        Self { parts: Ok(Tree::Leaf(Part { name, columns: None, form })) }
    }

    pub(super) fn built_in(kernel: BuiltIn) -> Self {
        Self::of(kernel.family.name.into(), Form::BuiltIn(kernel))
    }

    /// Its name is that of its type, in snake case.
    pub(super) fn custom(kernel: Box<dyn Kernel>, path: &str) -> Self {
        Self::of(name_of_type(path), Form::Custom(kernel))
    }

    pub(super) fn factor(number: Parameter) -> Self {
        Self::built_in(BuiltIn::new(&FACTOR).with(Role::Variance, number))
    }

    pub(crate) fn from_kernel(kernel: impl Kernel) -> Self {
        Box::new(kernel).into_composite()
    }

    pub(crate) fn combine(self, other: Self, operation: fn(Tree<Part>, Tree<Part>) -> Tree<Part>) -> Self {
        let combined = self.parts.and_then(|parts| Ok(operation(parts, other.parts?)));
        Self { parts: combined.and_then(|parts| Self::ensure_size(parts.size()).map(|()| parts)) }
    }

    pub(crate) fn ensure_size(depth_and_parts: (usize, usize)) -> Result<()> {
        match depth_and_parts {
            (..=MAX_DEPTH, ..=MAX_PARTS) => Ok(()),
            _ => Err(Error::invalid_kernel(format!(
                "it is past the limit of {MAX_PARTS} parts, or of {MAX_DEPTH} nested levels of sums and products"
            ))),
        }
    }

    pub(super) fn restrict(self, columns: &[usize]) -> Self {
        let parts = self.parts.and_then(|mut parts| {
            for part in parts.leaves_mut() {
                let inner = part.columns.take().unwrap_or_else(|| (0..columns.len()).collect());
                ensure_indices("the inner on_columns", &inner, columns.len())?;
                part.columns = Some(inner.into_iter().map(|index| columns[index]).collect());
            }
            Ok(parts)
        });
        Self { parts }
    }

    pub(super) fn rename(mut self, name: &str) -> Self {
        match &mut self.parts {
            Ok(Tree::Leaf(part)) => part.name = name.into(),
            Ok(parts) => parts.leaves_mut().into_iter().for_each(|part| part.name = format!("{name}.{}", part.name)),
            Err(_) => {}
        }
        self
    }

    /// The parts as a model holds them: uniquely named, without redundant variances, and checked.
    pub(crate) fn into_checked_parts(self) -> Result<Tree<Part>> {
        let mut parts = self.parts?;
        hold_redundant_variances(&mut parts, false);
        let mut uses = HashMap::new();
        for part in parts.leaves_mut() {
            let given = part.name.clone();
            while uses.contains_key(&part.name) {
                let count = uses.entry(given.clone()).and_modify(|count| *count += 1).or_insert(1);
                part.name = format!("{given}_{count}");
            }
            uses.insert(part.name.clone(), 1);
            part.validate()?;
        }
        Ok(parts)
    }
}

/// The data identify only one scale of a product. It goes to a factor whose variance the user set free, or else to the
/// first with a variance; the other factors hold a variance that was left alone. Returns whether the tree has a variance.
fn hold_redundant_variances(tree: &mut Tree<Part>, is_redundant: bool) -> bool {
    let is_redundant = is_redundant || matches!(tree, Tree::Product(_)) && has_chosen_scale(tree);
    match tree {
        Tree::Leaf(Part { form: Form::BuiltIn(kernel), .. }) if *kernel.family != FACTOR => {
            let variance = kernel.setting_mut(Role::Variance);
            variance.values.as_mut_slice()[0].is_fixed |= variance.is_default && is_redundant;
            true
        }
        Tree::Leaf(_) => false,
        // Holding one term takes away a sum's common scale.
        Tree::Sum(terms) => {
            let mut is_unheld = is_redundant;
            terms.iter_mut().fold(false, |seen, term| {
                let has_variance = hold_redundant_variances(term, is_unheld);
                is_unheld &= !has_variance || has_chosen_scale(term);
                seen | has_variance
            })
        }
        Tree::Product(factors) => {
            factors.iter_mut().fold(false, |seen, factor| hold_redundant_variances(factor, is_redundant || seen) | seen)
        }
    }
}

/// Whether variances that the user set free can scale the whole tree.
fn has_chosen_scale(tree: &Tree<Part>) -> bool {
    match tree {
        Tree::Leaf(part) => (part.built_in().and_then(|kernel| kernel.setting(Role::Variance)))
            .is_some_and(|variance| !variance.is_default && !variance.values.as_slice()[0].is_fixed),
        Tree::Sum(terms) => terms.iter().all(has_chosen_scale),
        Tree::Product(factors) => factors.iter().any(has_chosen_scale),
    }
}

impl dyn Kernel {
    /// See [`Composite::into_checked_parts`].
    pub(super) fn checked_parts(&self) -> Result<Tree<Part>> {
        self.clone_boxed().into_composite().into_checked_parts()
    }
}

impl Kernel for Composite {
    fn eval(&self, a: &[f64], b: &[f64]) -> f64 {
        self.parts.as_ref().map_or(f64::NAN, |parts| parts.evaluate(&|part| part.eval(a, b)))
    }

    fn parameters_mut(&mut self) -> Vec<(&'static str, &mut Parameter)> {
        let Ok(parts) = &mut self.parts else { return Vec::new() };
        hold_redundant_variances(parts, false);
        let lent = parts.leaves_mut().into_iter().flat_map(|part| match &mut part.form {
            Form::BuiltIn(kernel) => kernel.lend_parameters(),
            Form::Custom(kernel) => kernel.parameters_mut(),
        });
        lent.collect()
    }

    fn into_composite(self: Box<Self>) -> Composite {
        *self
    }
}

/// Gives a kernel type `+` and `*` with any kernel, and `*` with a number or a parameter on either side.
macro_rules! operators {
    ($kernel:ty) => {
        operators!($kernel, Add add plus, Mul mul times; f64 => Parameter::fixed, Parameter => Parameter::from);
    };
    ($kernel:ty, $($operator:ident $method:ident $operation:ident),*; $($factor:ty => $parameter:path),*) => {
        $(impl<K: Kernel> std::ops::$operator<K> for $kernel {
            type Output = Composite;

            fn $method(self, other: K) -> Composite {
                Composite::from_kernel(self).combine(Composite::from_kernel(other), $crate::kernel::Tree::$operation)
            }
        })*
        $(impl std::ops::Mul<$kernel> for $factor {
            type Output = Composite;

            fn mul(self, kernel: $kernel) -> Composite {
                Composite::factor($parameter(self)) * kernel
            }
        }

        impl std::ops::Mul<$factor> for $kernel {
            type Output = Composite;

            fn mul(self, factor: $factor) -> Composite {
                self * Composite::factor($parameter(factor))
            }
        })*
    };
}
pub(super) use operators;

operators!(Composite);
operators!(Box<dyn Kernel>);

/// The last part of a type's path, in snake case.
pub(crate) fn name_of_type(path: &str) -> String {
    let mut name = String::new();
    for letter in path.split('<').next().and_then(|path| path.rsplit("::").next()).unwrap_or(path).chars() {
        name.extend((letter.is_uppercase() && !name.is_empty()).then_some('_'));
        name.extend(letter.to_lowercase());
    }
    name
}
