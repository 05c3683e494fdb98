//! One kernel inside a composite.

use super::metric::Metric;
use super::{BuiltIn, Entry, Kernel, Quantity, Setting, Values};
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

impl Part {
    pub(crate) fn built_in(&self) -> Option<&BuiltIn> {
        if let Form::BuiltIn(kernel) = &self.form { Some(kernel) } else { None }
    }

    /// Whether it reads no column.
    pub(crate) fn is_constant(&self) -> bool {
        self.built_in().is_some_and(|kernel| kernel.family.metric == Metric::None)
    }

    /// Its parameters, fixed ones included, in the order of [`parameters_mut`](Self::parameters_mut) and of gradients.
    pub(crate) fn entries(&self) -> Vec<Entry> {
        let (listed, mut entries) = (self.listed(), Vec::new());
        for (place, (name, quantity, Setting { values, is_default })) in listed.iter().enumerate() {
            let namesakes = |end: usize| listed[..end].iter().filter(|other| other.0 == *name).count();
            for (index, &parameter) in values.as_slice().iter().enumerate() {
                let axis = matches!(values, Values::PerColumn(_)).then_some(index);
                let name = match axis.or_else(|| (namesakes(listed.len()) > 1).then(|| namesakes(place))) {
                    Some(index) => format!("{}.{name}[{index}]", self.name),
                    None => format!("{}.{name}", self.name),
                };
                entries.push(Entry { name, quantity: *quantity, parameter, axis, is_default: *is_default });
            }
        }
        entries
    }

    /// The same parameters by their own names, with all the columns of a scale together.
    pub(crate) fn listed(&self) -> Vec<(&'static str, Quantity, Setting)> {
        let unknown = |(name, &mut one)| (name, Quantity::Unknown, Setting::chosen(Values::Shared(one)));
        match &self.form {
            Form::BuiltIn(kernel) => kernel.listed().map(|(own, set)| (own.name, own.quantity, set.clone())).collect(),
            Form::Custom(kernel) => kernel.clone().parameters_mut().into_iter().map(unknown).collect(),
        }
    }

    pub(crate) fn parameters_mut(&mut self) -> Vec<&mut Parameter> {
        match &mut self.form {
            Form::BuiltIn(kernel) => {
                kernel.settings.iter_mut().flat_map(|setting| setting.values.as_mut_slice()).collect()
            }
            Form::Custom(kernel) => kernel.parameters_mut().into_iter().map(|(_, parameter)| parameter).collect(),
        }
    }

    pub(crate) fn validate(&self) -> Result<()> {
        for Entry { name, quantity, parameter, .. } in self.entries() {
            parameter.validate(quantity.domain(), || name)?;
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
        match &mut self.form {
            Form::BuiltIn(kernel) => kernel.settings.iter_mut().for_each(|setting| setting.values.expand(count)),
            // How many columns reach a kernel inside it shows only in an evaluation.
            Form::Custom(kernel) => {
                if kernel.parameters_mut().iter().any(|(_, parameter)| parameter.awaits_columns) {
                    kernel.eval(&vec![1.0; count], &vec![1.0; count]);
                    kernel.parameters_mut();
                }
            }
        }
        self.ensure_column_count(count)
    }

    fn ensure_column_count(&self, count: usize) -> Result<()> {
        let Some(kernel) = self.built_in() else { return Ok(()) };
        for (definition, setting) in kernel.listed() {
            if let Values::PerColumn(all) = &setting.values
                && all.len() != count
            {
                let what = format!("the length of {}.{}", self.name, definition.name);
                return ensure_count(what, all.len(), count, "one for each column that the kernel sees");
            }
        }
        if count <= kernel.family.most_columns {
            return Ok(());
        }
        let what = format!("the number of columns that {} sees", self.name);
        ensure_count(what, count, kernel.family.most_columns, "it is valid in no more; choose with `on_columns`")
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
