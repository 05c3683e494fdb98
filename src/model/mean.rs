//! The prior mean.

use std::borrow::Cow;
use std::fmt::{self, Debug};
use std::sync::Arc;

use ndarray::{ArrayView2, ArrayViewMut2};

use super::Observations;
use crate::core::linalg::collected;
use crate::error::{Error, Result, ensure_count};
use crate::input::{LARGEST, Points};
use crate::parameter::Parameter;

/// What the function is expected to be, far from any observation.
///
/// Its parameters are estimates that predictions take as known. To carry their uncertainty, add a
/// [`Constant`](crate::kernel::Constant) or [`Linear`](crate::kernel::Linear) kernel.
///
/// ```
/// use gaussian_process::{GaussianProcess, Mean, kernel::Rbf};
///
/// let prior = GaussianProcess::builder(Rbf::new(1.0)).mean(Mean::function(|x| x[0] * x[0])).build()?;
/// assert_eq!(prior.condition(&[0.0], &[1.0])?.predict_mean(&[100.0])?[0], 1e4);
/// # Ok::<(), gaussian_process::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Mean(pub(crate) MeanForm);

#[derive(Clone, Debug)]
pub(crate) enum MeanForm {
    Zero,
    Constant(Parameter),
    /// The constant, then the slopes. There are none until the number of columns is known.
    Linear(Vec<Parameter>),
    Function(Function),
}

#[derive(Clone)]
pub(crate) struct Function(Arc<PointFunction>);

type PointFunction = dyn Fn(&[f64]) -> f64 + Send + Sync;

impl Debug for Function {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("..")
    }
}

impl Default for Mean {
    /// A free constant, at 0.
    fn default() -> Self {
        Self::constant(0.0)
    }
}

impl Mean {
    /// 0 everywhere, with nothing to learn.
    pub fn zero() -> Self {
        Self(MeanForm::Zero)
    }

    /// The parameter `mean.constant`.
    pub fn constant(value: impl Into<Parameter>) -> Self {
        Self(MeanForm::Constant(value.into()))
    }

    /// `mean.constant` plus `mean.slope[j]` times each column j, all free and 0. The first observations give the
    /// number of columns.
    pub fn linear() -> Self {
        Self(MeanForm::Linear(vec![Parameter::new(0.0)]))
    }

    /// As [`linear`](Self::linear), with the value at the origin and the slope for each column.
    pub fn linear_with(constant: impl Into<Parameter>, slopes: impl IntoIterator<Item = impl Into<Parameter>>) -> Self {
        Self(MeanForm::Linear([constant.into()].into_iter().chain(slopes.into_iter().map(Into::into)).collect()))
    }

    /// A known function of a point. It has no parameters, and can't be saved.
    pub fn function(function: impl Fn(&[f64]) -> f64 + Send + Sync + 'static) -> Self {
        Self(MeanForm::Function(Function(Arc::new(function))))
    }

    /// The constant, then any slopes.
    pub(crate) fn parameters(&self) -> &[Parameter] {
        match &self.0 {
            MeanForm::Zero | MeanForm::Function(_) => &[],
            MeanForm::Constant(constant) => std::slice::from_ref(constant),
            MeanForm::Linear(parameters) => parameters,
        }
    }

    pub(crate) fn parameters_mut(&mut self) -> &mut [Parameter] {
        match &mut self.0 {
            MeanForm::Zero | MeanForm::Function(_) => &mut [],
            MeanForm::Constant(constant) => std::slice::from_mut(constant),
            MeanForm::Linear(parameters) => parameters,
        }
    }

    pub(super) fn named_parameters(&self) -> impl Iterator<Item = (String, Parameter)> {
        let name = |index: usize| index.checked_sub(1).map_or("mean.constant".into(), |j| format!("mean.slope[{j}]"));
        self.parameters().iter().enumerate().map(move |(index, parameter)| (name(index), *parameter))
    }

    pub(super) fn adopt_width(&mut self, width: usize) -> Result<()> {
        let MeanForm::Linear(parameters) = &mut self.0 else { return Ok(()) };
        if parameters.len() == 1 {
            parameters.resize(1 + width, Parameter::new(0.0));
        }
        ensure_count("the length of mean.slope", parameters.len() - 1, width, "one for each column of the points")
    }

    /// What the parameter with this index multiplies, at each point.
    pub(crate) fn regressor(index: usize, x: &Points) -> Cow<'_, [f64]> {
        index.checked_sub(1).map_or_else(|| vec![1.0; x.len()].into(), |column| x.column(column).into())
    }

    fn constant_term(&self) -> f64 {
        self.parameters().first().map_or(0.0, Parameter::value)
    }

    /// The targets minus the mean.
    pub(crate) fn residuals(&self, rows: &Observations) -> Result<Vec<f64>> {
        if let (MeanForm::Zero | MeanForm::Constant(_), constant) = (&self.0, self.constant_term()) {
            return Ok(collected(rows.y.iter().map(|y| y - constant)));
        }
        let mut residuals = self.values(rows.x.view())?;
        residuals.iter_mut().zip(&rows.y).for_each(|(mean, y)| *mean = y - *mean);
        Ok(residuals)
    }

    /// The mean at each row of `x`.
    pub(crate) fn values(&self, x: ArrayView2<f64>) -> Result<Vec<f64>> {
        let mut values = collected(std::iter::repeat_n(self.constant_term(), x.nrows()));
        match &self.0 {
            MeanForm::Zero | MeanForm::Constant(_) => return Ok(values),
            MeanForm::Linear(parameters) => {
                for (slope, column) in parameters[1..].iter().zip(x.columns()) {
                    values.iter_mut().zip(column).for_each(|(value, x)| *value += slope.value * x);
                }
            }
            MeanForm::Function(Function(function)) => {
                let mut point = vec![0.0; x.ncols()];
                for (value, row) in values.iter_mut().zip(x.rows()) {
                    point.iter_mut().zip(row).for_each(|(coordinate, x)| *coordinate = *x);
                    *value = function(&point);
                }
            }
        }
        match values.iter().position(|value| !(-1e10 * LARGEST..=1e10 * LARGEST).contains(value)) {
            Some(row) => Err(Error::invalid_value(format!("the mean at x[{row}]"), values[row], "finite, up to 1e110")),
            None => Ok(values),
        }
    }

    /// Adds the slopes at each row of `x`. A function's are central differences over these steps, one a column.
    pub(crate) fn add_slopes(
        &self,
        x: ArrayView2<f64>,
        steps: impl Fn(usize) -> f64,
        mut out: ArrayViewMut2<f64>,
    ) -> Result<()> {
        if !matches!(self.0, MeanForm::Function(_)) {
            let slopes = self.parameters().iter().skip(1);
            out.columns_mut().into_iter().zip(slopes).for_each(|(mut out, slope)| out += slope.value);
            return Ok(());
        }
        for (column, mut out) in out.columns_mut().into_iter().enumerate() {
            let step = steps(column);
            let [above, below] = [1.0, -1.0].map(|sign| {
                let mut moved = x.to_owned();
                moved.column_mut(column).mapv_inplace(|x| x + sign * step.max(x.abs() * 1e-14));
                moved
            });
            let (upper, lower) = (self.values(above.view())?, self.values(below.view())?);
            for (row, slope) in out.iter_mut().enumerate() {
                *slope += (upper[row] - lower[row]) / (above[[row, column]] - below[[row, column]]);
            }
        }
        Ok(())
    }
}
