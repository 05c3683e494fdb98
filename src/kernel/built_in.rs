//! A family with values for its parameters. Their layout, which gradients follow, is known only here.

use std::sync::OnceLock;

use super::family::{Definition, Family, Role};
use super::metric::{FAR, Metric};
use super::profile::Constants;
use crate::parameter::Parameter;

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct BuiltIn {
    pub(crate) family: &'static Family,
    /// One for each of the family's definitions.
    pub(crate) settings: Vec<Setting>,
    /// Of a polynomial.
    pub(crate) degree: u32,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Setting {
    pub(crate) values: Values,
    /// Whether the user never set it.
    pub(crate) is_default: bool,
}

impl Setting {
    pub(super) fn chosen(values: Values) -> Self {
        Self { values, is_default: false }
    }
}

#[derive(Clone, Debug)]
pub(crate) enum Values {
    Shared(Parameter),
    PerColumn(Vec<Parameter>),
    /// One for each column, once those are known. Inside a user's kernel only `eval` sees them, and notes their number.
    Automatic(Parameter, OnceLock<usize>),
}

impl Values {
    pub(crate) fn as_slice(&self) -> &[Parameter] {
        match self {
            Self::Shared(one) | Self::Automatic(one, _) => std::slice::from_ref(one),
            Self::PerColumn(all) => all,
        }
    }

    pub(super) fn as_mut_slice(&mut self) -> &mut [Parameter] {
        match self {
            Self::Shared(one) | Self::Automatic(one, _) => std::slice::from_mut(one),
            Self::PerColumn(all) => all,
        }
    }

    /// The index of the value that applies to the kernel's own column `axis`.
    fn index(&self, axis: usize) -> usize {
        if let Self::PerColumn(_) = self { axis } else { 0 }
    }

    /// Gives an automatic value its number.
    pub(super) fn expand(&mut self, columns: usize) {
        if let Self::Automatic(one, _) = *self {
            *self = Self::PerColumn(vec![Parameter { awaits_columns: false, ..one }; columns]);
        }
    }
}

impl PartialEq for Values {
    fn eq(&self, other: &Self) -> bool {
        std::mem::discriminant(self) == std::mem::discriminant(other) && self.as_slice() == other.as_slice()
    }
}

impl BuiltIn {
    pub(crate) fn new(family: &'static Family) -> Self {
        let default =
            |definition: &Definition| Setting { values: Values::Shared(definition.default), is_default: true };
        Self { family, settings: family.parameters.iter().map(default).collect(), degree: 0 }
    }

    pub(crate) fn with(self, role: Role, parameter: impl Into<Parameter>) -> Self {
        self.with_setting(role, Setting::chosen(Values::Shared(parameter.into())))
    }

    pub(super) fn with_scales(self, scales: impl IntoIterator<Item = impl Into<Parameter>>) -> Self {
        self.with_setting(Role::Scale, Setting::chosen(Values::PerColumn(scales.into_iter().map(Into::into).collect())))
    }

    pub(super) fn with_automatic_scales(self) -> Self {
        let values = Values::Automatic(Parameter::new(1.0), OnceLock::new());
        self.with_setting(Role::Scale, Setting { values, is_default: true })
    }

    fn with_setting(mut self, role: Role, setting: Setting) -> Self {
        *self.setting_mut(role) = setting;
        self
    }

    pub(crate) fn listed(&self) -> impl Iterator<Item = (&'static Definition, &Setting)> {
        self.family.parameters.iter().zip(&self.settings)
    }

    pub(super) fn setting(&self, role: Role) -> Option<&Setting> {
        self.listed().find_map(|(definition, setting)| (definition.role == role).then_some(setting))
    }

    pub(super) fn setting_mut(&mut self, role: Role) -> &mut Setting {
        let index = self.family.parameters.iter().position(|definition| definition.role == role);
        &mut self.settings[index.expect("a family sets only its own parameters")]
    }

    /// The place among the kernel's parameters of the one that has this role in its own column `axis`.
    pub(crate) fn position(&self, role: Role, axis: usize) -> Option<usize> {
        let earlier = self.listed().take_while(|(definition, _)| definition.role != role);
        Some(self.setting(role)?.values.index(axis) + earlier.map(|(_, s)| s.values.as_slice().len()).sum::<usize>())
    }

    /// The parameters for a user's kernel that wraps this one. Whoever holds them may set them.
    pub(super) fn lend_parameters(&mut self) -> Vec<(&'static str, &mut Parameter)> {
        let mut lent = Vec::new();
        for (definition, Setting { values, is_default }) in self.family.parameters.iter().zip(&mut self.settings) {
            if let Values::Automatic(one, columns) = values {
                one.awaits_columns = true;
                columns.get().copied().into_iter().for_each(|columns| values.expand(columns));
            }
            *is_default = false;
            lent.extend(values.as_mut_slice().iter_mut().map(|parameter| (definition.name, parameter)));
        }
        lent
    }

    /// 0 if the family has no such parameter.
    pub(crate) fn value(&self, role: Role) -> f64 {
        self.setting(role).map_or(0.0, |setting| setting.values.as_slice()[0].value)
    }

    pub(crate) fn variance(&self) -> f64 {
        self.value(Role::Variance)
    }

    /// The scale of the kernel's own column `axis`, or 1 if it has none.
    pub(crate) fn scale(&self, axis: usize) -> f64 {
        let values = self.setting(Role::Scale).map(|setting| &setting.values);
        values.and_then(|values| values.as_slice().get(values.index(axis))).map_or(1.0, |scale| scale.value)
    }

    /// The distance along `axis` in which its spectrum is given.
    pub(crate) fn unit(&self, axis: usize) -> f64 {
        if self.family.metric == Metric::Sine { self.value(Role::Shift) } else { self.scale(axis) }
    }

    pub(crate) fn is_stationary(&self) -> bool {
        self.family.metric.is_stationary()
    }

    pub(crate) fn smoothness(&self) -> f64 {
        (self.family.smoothness)(self)
    }

    pub(super) fn constants(&self) -> Constants {
        let [variance, bias, shape] = [Role::Variance, Role::Bias, Role::Shape].map(|role| self.value(role));
        Constants { variance, bias, shape, degree: self.degree }
    }

    pub(super) fn eval(&self, a: &[f64], b: &[f64]) -> f64 {
        if let Some(Setting { values: Values::Automatic(_, columns), .. }) = self.setting(Role::Scale) {
            columns.get_or_init(|| a.len());
        }
        let (shift, constants, mut sum) = (self.value(Role::Shift), self.constants(), 0.0);
        for (axis, (&a, &b)) in a.iter().zip(b).enumerate() {
            let [left, right] = self.family.metric.term(a, b, self.scale(axis).recip(), shift).factors;
            sum += left * right;
        }
        constants.bias + constants.variance * (self.family.profile.correlation)(sum.min(FAR), constants)
    }
}
