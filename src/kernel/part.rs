//! One kernel inside a composite.

use std::fmt;

use ndarray::ArrayView2;

use super::family::Separation;
use super::metric::Metric;
use super::{Axis, BuiltIn, Entry, Kernel, Lag, Quantity, Role, Setting, Values};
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
            let labels = self.built_in().and_then(|kernel| {
                let role = kernel.family.definitions().nth(place)?.role;
                role.is_of_outputs().then(|| kernel.labels(role))
            });
            for (index, &parameter) in values.as_slice().iter().enumerate() {
                let axis = (matches!(values, Values::PerColumn(_)) && labels.is_none()).then_some(index);
                let number = axis.or_else(|| (namesakes(listed.len()) > 1).then(|| namesakes(place)));
                let label = labels.as_ref().and_then(|labels| labels.get(index).cloned());
                let name = match label.or(number.map(|number| number.to_string())) {
                    Some(label) => format!("{}.{name}[{label}]", self.name),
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
        if let Some(kernel) = self.built_in() {
            self.validate_geometry(kernel)?;
            kernel.validate_outputs(&self.name)?;
        }
        let listed = self.listed();
        let all = listed.iter().flat_map(|(_, quantity, own)| own.values.as_slice().iter().map(move |p| (quantity, p)));
        for (index, (quantity, parameter)) in all.enumerate() {
            // Names take longer than the checks.
            let name = || self.entries().swap_remove(index).name;
            if *quantity == Quantity::Correlation && parameter.value.abs() >= 1.0 {
                let expected = "between −1 and 1".into();
                return Err(Error::InvalidParameter { name: name(), value: parameter.value, expected });
            }
            parameter.validate(quantity.domain(), name)?;
        }
        if self.columns.as_ref().is_some_and(Vec::is_empty) {
            return Err(Error::invalid_kernel(format!("{} is on no columns; choose at least one", self.name)));
        }
        self.columns.as_ref().map_or(Ok(()), |columns| self.ensure_column_count(columns.len()))
    }

    fn validate_geometry(&self, kernel: &BuiltIn) -> Result<()> {
        let has_scales = matches!(kernel.setting(Role::Scale), Some(Setting { values: Values::PerColumn(_), .. }));
        let is_distance = kernel.family.metric == Metric::Squared && kernel.family.most_columns >= 3;
        let fault = match kernel.geometries() {
            0 => return Ok(()),
            _ if !is_distance => "is no kernel of a distance, as `on_sphere`, `rotated` and `categorical` need",
            2.. => "may have only one of `on_sphere`, `rotated` and `categorical`; multiply a kernel for each",
            _ if kernel.is_on_sphere && has_scales => "has a single length on a sphere; make it with `new`",
            // Codes are the corners of a simplex, in as many dimensions as there are codes.
            _ if !kernel.categorical.is_empty() && matches!(kernel.family.on_grid.separation, Separation::None) => {
                "is not valid on categories; use `Matern12`"
            }
            _ => return Ok(()),
        };
        Err(Error::invalid_kernel(format!("{} {fault}", self.name)))
    }

    /// What it sees of points with `width` columns, which it must suit.
    pub(crate) fn axes(&self, width: usize) -> Vec<Axis> {
        let columns = if self.is_constant() { Vec::new() } else { self.columns_of(width) };
        let axis = |(index, &column)| match self.built_in() {
            Some(kernel) => kernel.axis(index, |own| columns[own]),
            None => Axis { column, inverse_scale: 1.0, lag: Lag::Difference, partner: column },
        };
        columns.iter().enumerate().map(axis).collect()
    }

    /// Checks that it suits the points `x`, and gives automatic scales their number. If it `may_grow`, new codes become
    /// outputs.
    pub(crate) fn adopt(&mut self, x: ArrayView2<f64>, may_grow: bool) -> Result<()> {
        self.adopt_width(x.ncols())?;
        if let Form::BuiltIn(kernel) = &mut self.form
            && kernel.family.metric == Metric::Table
            && may_grow
        {
            kernel.adopt_codes(x.column(self.columns.as_ref().map_or(0, |columns| columns[0])));
            kernel.validate_outputs(&self.name)?;
        }
        self.ensure_inputs("x", x)
    }

    /// Checks latitudes, and the codes of outputs once it has any. It must suit the width of `x`.
    pub(crate) fn ensure_inputs(&self, argument: &str, x: ArrayView2<f64>) -> Result<()> {
        let ensure = |own: usize, is_valid: &dyn Fn(&f64) -> bool, expected: &dyn Fn() -> String| {
            let column = self.columns.as_ref().map_or(own, |columns| columns[own]);
            let wrong = (0..x.nrows()).find(|&row| !is_valid(&x[[row, column]]));
            let error =
                |row| Error::invalid_value(format!("{argument}[{row}, {column}]"), x[[row, column]], expected());
            wrong.map(error).map_or(Ok(()), Err)
        };
        match self.built_in() {
            Some(BuiltIn { is_on_sphere: true, .. }) => ensure(1, &|latitude| latitude.abs() <= 90.0, &|| {
                format!("a latitude from -90 to 90; {} reads the longitude first", self.name)
            }),
            Some(BuiltIn { codes, .. }) if !codes.is_empty() => ensure(0, &|code| codes.contains(code), &|| {
                format!("one of the outputs that {} has seen, {codes:?}; fit to rows of any other", self.name)
            }),
            _ => Ok(()),
        }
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
        let what = || format!("the number of columns that {} sees", self.name);
        if kernel.is_on_sphere {
            ensure_count(what(), count, 2, "a longitude and a latitude; choose them with `on_columns`")?;
        } else if kernel.is_rotated() {
            ensure_count(what(), count, 2, "a rotation turns a plane; choose its columns with `on_columns`")?;
        } else if !kernel.categorical.is_empty() {
            ensure_indices(&format!("categorical of {}", self.name), &kernel.categorical, count)?;
        }
        for (definition, setting) in kernel.listed() {
            if let Values::PerColumn(all) = &setting.values
                && definition.role == Role::Scale
                && all.len() != count
            {
                let what = format!("the length of {}.{}", self.name, definition.name);
                return ensure_count(what, all.len(), count, "one for each column that the kernel sees");
            }
        }
        if count <= kernel.family.most_columns {
            return Ok(());
        }
        ensure_count(what(), count, kernel.family.most_columns, "it is valid in no more; choose with `on_columns`")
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

/// Its name, with its columns and its geometry.
impl fmt::Display for Part {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(&self.name)?;
        self.columns.iter().try_for_each(|columns| write!(formatter, "{columns:?}"))?;
        match self.built_in() {
            Some(kernel) if kernel.is_on_sphere => formatter.write_str(".on_sphere()"),
            Some(kernel) if kernel.is_rotated() => formatter.write_str(".rotated()"),
            Some(kernel) if kernel.geometries() > 0 => write!(formatter, ".categorical({:?})", kernel.categorical),
            _ => Ok(()),
        }
    }
}
