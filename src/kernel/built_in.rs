//! A family with values for its parameters. Their layout, which gradients follow, is known only here.

use std::sync::OnceLock;

use super::family::{Definition, Family, Role};
use super::geometry::{Axis, Lag};
use super::metric::{FAR, Metric};
use super::profile::Constants;
use crate::parameter::Parameter;

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct BuiltIn {
    pub(crate) family: &'static Family,
    /// One for each of the family's definitions, and then the angle if it is rotated.
    pub(crate) settings: Vec<Setting>,
    /// Of a polynomial.
    pub(crate) degree: u32,
    pub(crate) is_on_sphere: bool,
    /// Those of its own columns that hold codes.
    pub(crate) categorical: Vec<usize>,
    /// Those of its outputs.
    pub(crate) codes: Vec<f64>,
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
    /// Or a list for the outputs.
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
        let default = |definition: &Definition| {
            let is_list = definition.role.is_of_outputs();
            let values = if is_list { Values::PerColumn(Vec::new()) } else { Values::Shared(definition.default) };
            Setting { values, is_default: true }
        };
        let settings = family.parameters.iter().map(default).collect();
        Self { family, settings, degree: 0, is_on_sphere: false, categorical: Vec::new(), codes: Vec::new() }
    }

    /// Its two columns share a scale.
    pub(super) fn on_sphere(mut self) -> Self {
        let scales = &mut self.setting_mut(Role::Scale).values;
        if let Values::Automatic(one, _) = *scales {
            *scales = Values::Shared(one);
        }
        Self { is_on_sphere: true, ..self }
    }

    /// Its two axes have a scale each, or else the angle would make no difference.
    pub(super) fn rotated(mut self, angle: Parameter) -> Self {
        let scales = &mut self.setting_mut(Role::Scale).values;
        if let Values::Shared(one) | Values::Automatic(one, _) = *scales {
            *scales = Values::PerColumn(vec![one; 2]);
        }
        self.settings.truncate(self.family.parameters.len());
        self.settings.push(Setting::chosen(Values::Shared(angle)));
        self
    }

    pub(crate) fn is_rotated(&self) -> bool {
        self.settings.len() > self.family.parameters.len()
    }

    /// How many of `on_sphere`, `rotated` and `categorical` it has.
    pub(crate) fn geometries(&self) -> usize {
        usize::from(self.is_on_sphere) + usize::from(self.is_rotated()) + usize::from(!self.categorical.is_empty())
    }

    pub(super) fn metric(&self) -> Metric {
        if self.geometries() > 0 { Metric::Geometric } else { self.family.metric }
    }

    /// Its own axis `index`, where `column` finds each of its own columns among those of the points.
    pub(crate) fn axis(&self, index: usize, column: impl Fn(usize) -> usize) -> Axis {
        let (lag, partner) = if self.is_on_sphere {
            (if index == 0 { Lag::Chord } else { Lag::Absorbed }, index ^ 1)
        } else if self.is_rotated() {
            let (sin, cos) = self.value(Role::Shift).sin_cos();
            (Lag::Rotated { cos, sin, sense: if index == 0 { 1.0 } else { -1.0 } }, index ^ 1)
        } else {
            (if self.categorical.contains(&index) { Lag::Mismatch } else { Lag::Difference }, index)
        };
        Axis { column: column(index), inverse_scale: self.scale(index).recip(), lag, partner: column(partner) }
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
        self.family.definitions().zip(&self.settings)
    }

    pub(super) fn setting(&self, role: Role) -> Option<&Setting> {
        self.listed().find_map(|(definition, setting)| (definition.role == role).then_some(setting))
    }

    pub(super) fn setting_mut(&mut self, role: Role) -> &mut Setting {
        let index = self.family.definitions().position(|definition| definition.role == role);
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
        for (definition, Setting { values, is_default }) in self.family.definitions().zip(&mut self.settings) {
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
        let (metric, shift, constants, mut sum) = (self.metric(), self.value(Role::Shift), self.constants(), 0.0);
        for axis in (0..a.len().min(b.len())).map(|index| self.axis(index, |column| column)) {
            let [own, other] = [axis.column, axis.partner].map(|column| [a[column], b[column]]);
            let [left, right] = axis.term(metric, own, other, shift).factors;
            sum += if metric == Metric::Table { self.between_outputs(own[0], own[1]) } else { left * right };
        }
        constants.bias + constants.variance * (self.family.profile.correlation)(sum.min(FAR), constants)
    }
}
