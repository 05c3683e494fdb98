//! One kernel inside a composite.

use super::{BuiltIn, Family, Kernel, Role};
use crate::error::{Error, Result, ensure_count, ensure_indices};
use crate::parameter::Parameter;

#[derive(Clone, Debug)]
pub(crate) struct Part {
    /// A path such as `season.periodic`.
    pub(crate) name: String,
    /// The columns that it sees, if not all.
    pub(crate) columns: Option<Vec<usize>>,
    pub(crate) form: Form,
}

#[derive(Clone, Debug)]
pub(crate) enum Form {
    BuiltIn(BuiltIn),
    /// A user's kernel, known only through its trait.
    Custom(Box<dyn Kernel>),
}

impl Form {
    /// The name of the type, in snake case.
    pub(super) fn default_name(&self) -> String {
        let path = match self {
            Self::BuiltIn(kernel) => return kernel.family.name().into(),
            Self::Custom(kernel) => (**kernel).type_name(),
        };
        let type_name = path.split('<').next().and_then(|path| path.rsplit("::").next()).unwrap_or(path);
        let mut name = String::new();
        for letter in type_name.chars() {
            name.extend((letter.is_uppercase() && !name.is_empty()).then_some('_'));
            name.extend(letter.to_lowercase());
        }
        name
    }
}

impl Part {
    pub(crate) fn family(&self) -> Option<Family> {
        if let Form::BuiltIn(kernel) = &self.form { Some(kernel.family) } else { None }
    }

    pub(crate) fn parameters(&self) -> Vec<(Role, Parameter)> {
        match &self.form {
            Form::BuiltIn(kernel) => kernel.parameters.clone(),
            Form::Custom(_) => self.clone().parameters_mut().into_iter().map(|(role, value)| (role, *value)).collect(),
        }
    }

    pub(crate) fn parameters_mut(&mut self) -> Vec<(Role, &mut Parameter)> {
        match &mut self.form {
            Form::BuiltIn(kernel) => kernel.parameters.iter_mut().map(|(role, value)| (*role, value)).collect(),
            Form::Custom(kernel) => {
                kernel.parameters_mut().into_iter().map(|(name, value)| (Role::Custom(name), value)).collect()
            }
        }
    }

    pub(crate) fn name_of(&self, role: Role) -> String {
        match role {
            Role::Scale(Some(index)) => format!("{}[{index}]", self.name_of(Role::Scale(None))),
            _ => format!("{}.{}", self.name, role.name(self.family())),
        }
    }

    pub(crate) fn validate(&self) -> Result<()> {
        let parameters = self.parameters();
        for (index, (role, parameter)) in parameters.iter().enumerate() {
            parameter.validate(role.domain(), || self.name_of(*role))?;
            if matches!(role, Role::Custom(_)) && parameters[..index].iter().any(|(other, _)| other == role) {
                return Err(Error::invalid_kernel(format!("it lists {} twice", self.name_of(*role))));
            }
        }
        if self.columns.as_ref().is_some_and(Vec::is_empty) {
            return Err(Error::invalid_kernel(format!("{} is on no columns; choose at least one", self.name)));
        }
        self.columns.as_ref().map_or(Ok(()), |columns| self.ensure_column_count(columns.len()))
    }

    /// The columns that it sees of points with `width` columns.
    pub(crate) fn columns_of(&self, width: usize) -> Vec<usize> {
        self.columns.clone().unwrap_or_else(|| (0..width).collect())
    }

    /// Checks that it suits points with `width` columns, and gives automatic scales their number.
    pub(crate) fn adopt_width(&mut self, width: usize) -> Result<()> {
        if let Some(columns) = &self.columns {
            ensure_indices(&format!("on_columns of {}", self.name), columns, width)?;
        }
        let count = self.columns.as_ref().map_or(width, Vec::len);
        if let Form::BuiltIn(kernel) = &mut self.form {
            kernel.expand_automatic_scale(count);
        }
        self.ensure_column_count(count)
    }

    fn ensure_column_count(&self, count: usize) -> Result<()> {
        let Form::BuiltIn(kernel) = &self.form else { return Ok(()) };
        match kernel.scale_count() {
            Some(scales) if scales != count => {
                let what = format!("the length of {}", self.name_of(Role::Scale(None)));
                ensure_count(what, scales, count, "one for each column that the kernel sees")
            }
            _ if kernel.family == Family::Oscillator => {
                let what = format!("the number of columns that {} sees", self.name);
                ensure_count(what, count, 1, "an oscillator has one input; choose it with `on_columns`")
            }
            _ => Ok(()),
        }
    }

    pub(crate) fn eval(&self, a: &[f64], b: &[f64]) -> f64 {
        let eval = |a: &[f64], b: &[f64]| match &self.form {
            Form::BuiltIn(kernel) => kernel.eval(a, b),
            Form::Custom(kernel) => kernel.eval(a, b),
        };
        let Some(columns) = &self.columns else { return eval(a, b) };
        let pick = |point: &[f64]| columns.iter().map(|&column| point[column]).collect::<Vec<_>>();
        eval(&pick(a), &pick(b))
    }
}
