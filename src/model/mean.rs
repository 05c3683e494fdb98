//! The prior mean: m(x) = Σ βⱼ hⱼ(x), for basis functions h and coefficients β, or else a known function.

use std::fmt::{self, Debug};
use std::iter::{once, repeat_n};
use std::sync::Arc;

use ndarray::{Array1, Array2, ArrayView1, ArrayView2, Axis};

use super::{Observations, Outputs};
use crate::core::linalg::collected;
use crate::core::vectors::{dot, extremes};
use crate::error::{Error, Result, ensure_count, ensure_indices};
use crate::input::{LARGEST, ensure_room};
use crate::parameter::Parameter;

/// What the function is expected to be, far from any observation.
///
/// [`fit`](crate::GaussianProcess::fit) learns its free coefficients, and the fitted model's predictions carry their
/// uncertainty, so the band of a trend widens with the distance from the data.
///
/// ```
/// use gaussian_process::{GaussianProcess, Mean, kernel::Rbf};
///
/// let prior = GaussianProcess::builder(Rbf::new(1.0)).mean(Mean::function(|x| x[0] * x[0])).build()?;
/// assert_eq!(prior.condition(&[0.0], &[1.0])?.predict_mean(&[100.0])?[0], 1e4);
/// # Ok::<(), gaussian_process::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Mean {
    pub(crate) form: MeanForm,
    pub(crate) coefficients: Vec<Parameter>,
    /// The columns that it sees, if not all.
    pub(crate) columns: Option<Vec<usize>>,
    /// Once it has seen any, the coefficients are those of one output after another.
    pub(crate) outputs: Option<Outputs>,
}

#[derive(Clone, Debug)]
pub(crate) enum MeanForm {
    Zero,
    Constant,
    /// The constant, then the slopes. There are none until the number of columns is known.
    Linear,
    Function(Code<f64>),
    /// There are no coefficients until it has seen a point.
    Basis(Code<Vec<f64>>),
}

/// A user's function of a point.
#[derive(Clone)]
pub(crate) struct Code<T>(Arc<PointFunction<T>>);

type PointFunction<T> = dyn Fn(&[f64]) -> T + Send + Sync;

impl<T> Debug for Code<T> {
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
        Self::of(MeanForm::Zero, [])
    }

    /// The parameter `mean.constant`.
    pub fn constant(value: impl Into<Parameter>) -> Self {
        Self::of(MeanForm::Constant, [value.into()])
    }

    /// `mean.constant` plus `mean.slope[j]` times each column j that it sees, all free and 0. The first observations
    /// give the number of columns.
    pub fn linear() -> Self {
        Self::linear_with(0.0, [0.0; 0])
    }

    /// As [`linear`](Self::linear), with the value at the origin and the slope for each column.
    pub fn linear_with(constant: impl Into<Parameter>, slopes: impl IntoIterator<Item = impl Into<Parameter>>) -> Self {
        Self::of(MeanForm::Linear, once(constant.into()).chain(slopes.into_iter().map(Into::into)))
    }

    /// A known function of a point. It has no parameters.
    pub fn function(function: impl Fn(&[f64]) -> f64 + Send + Sync + 'static) -> Self {
        Self::of(MeanForm::Function(Code(Arc::new(function))), [])
    }

    /// The sum of `mean.coefficient[j]` times each value j that `basis` gives for a point, all free and 0. It must
    /// give equally many for every point. Include a 1 for a constant.
    ///
    /// ```
    /// use gaussian_process::{GaussianProcess, Mean, kernel::Rbf, ndarray::Array1};
    ///
    /// let x = Array1::linspace(0.0f64, 10.0, 40);
    /// let y = 3.0 * x.pow2() + 0.1 * x.pow2().sin();
    /// let parabola = Mean::basis(|point| vec![1.0, point[0], point[0] * point[0]]);
    /// let gp = GaussianProcess::builder(Rbf::new(1.0)).mean(parabola).build()?.fit(&x, &y)?;
    /// let (lower, upper) = gp.parameter_interval("mean.coefficient[2]", 0.95)?;
    /// assert!(2.9 < lower && lower < 3.0 && 3.0 < upper && upper < 3.1);
    /// # Ok::<(), gaussian_process::Error>(())
    /// ```
    pub fn basis(basis: impl Fn(&[f64]) -> Vec<f64> + Send + Sync + 'static) -> Self {
        Self::of(MeanForm::Basis(Code(Arc::new(basis))), [])
    }

    /// Lets the mean see only these columns, in this order.
    ///
    /// ```
    /// use gaussian_process::{GaussianProcess, Mean, kernel::Rbf};
    ///
    /// let prior = GaussianProcess::builder(Rbf::new(1.0)).mean(Mean::linear_with(1.0, [2.0]).on_columns([1]));
    /// assert_eq!(prior.build()?.predict_mean(&[[7.0, 3.0]])?[0], 7.0);
    /// # Ok::<(), gaussian_process::Error>(())
    /// ```
    #[must_use]
    pub fn on_columns(self, columns: impl IntoIterator<Item = usize>) -> Self {
        let outer: Vec<usize> = columns.into_iter().collect();
        // A column that the outer choice lacks is refused with the first points.
        let through = |inner: Vec<usize>| inner.iter().map(|&j| outer.get(j).copied().unwrap_or(usize::MAX)).collect();
        Self { columns: Some(self.columns.map_or_else(|| outer.clone(), through)), ..self }
    }

    pub(crate) fn of(form: MeanForm, coefficients: impl IntoIterator<Item = Parameter>) -> Self {
        Self { form, coefficients: coefficients.into_iter().collect(), columns: None, outputs: None }
    }

    pub(super) fn name_of(&self, index: usize) -> String {
        let each = self.count_of_one();
        let name =
            self.seen_outputs().map_or("mean".into(), |outputs| format!("mean[{}]", outputs.codes[index / each]));
        match (&self.form, index % each) {
            (MeanForm::Basis(_), index) => format!("{name}.coefficient[{index}]"),
            (_, 0) => format!("{name}.constant"),
            (_, index) => format!("{name}.slope[{}]", index - 1),
        }
    }

    fn seen(&self, width: usize) -> Vec<usize> {
        let is_input = |column: &usize| {
            !matches!(self.form, MeanForm::Linear)
                || self.outputs.as_ref().is_none_or(|outputs| outputs.column != *column)
        };
        self.columns.clone().unwrap_or_else(|| (0..width).filter(is_input).collect())
    }

    fn seen_outputs(&self) -> Option<&Outputs> {
        self.outputs.as_ref().filter(|outputs| !outputs.codes.is_empty())
    }

    /// The number of coefficients of one output.
    fn count_of_one(&self) -> usize {
        self.coefficients.len() / self.seen_outputs().map_or(1, |outputs| outputs.codes.len())
    }

    /// What the solver's values at these points must be multiplied by, if there are outputs.
    pub(crate) fn units(&self, x: ArrayView2<f64>) -> Result<Option<Array1<f64>>> {
        self.seen_outputs().map(|outputs| outputs.units_at(x)).transpose()
    }

    /// For each output: its points, its unit, its mean alone, and its part of each of the `others`.
    fn for_each_output(
        &self,
        outputs: &Outputs,
        x: ArrayView2<f64>,
        others: &[Vec<f64>],
        mut visit: impl FnMut(&[usize], f64, &Self, &[Vec<f64>]) -> Result<()>,
    ) -> Result<()> {
        let each = self.count_of_one();
        outputs.members(x)?.iter().enumerate().try_for_each(|(output, rows)| {
            let own = output * each..(output + 1) * each;
            let alone = Self {
                columns: Some(self.seen(x.ncols())),
                ..Self::of(self.form.clone(), self.coefficients[own.clone()].to_vec())
            };
            visit(
                rows,
                outputs.units[output],
                &alone,
                &others.iter().map(|set| set[own.clone()].to_vec()).collect::<Vec<_>>(),
            )
        })
    }

    /// Checks that it suits points like `x`, and gives the coefficients their number.
    pub(super) fn adopt(&mut self, x: ArrayView2<f64>) -> Result<()> {
        self.columns.iter().try_for_each(|columns| ensure_indices("on_columns of the mean", columns, x.ncols()))?;
        let (seen, known) = (self.seen(x.ncols()), self.count_of_one());
        let count = match &self.form {
            MeanForm::Linear if known == 1 => 1 + seen.len(),
            MeanForm::Linear => {
                ensure_count("the length of mean.slope", known.saturating_sub(1), seen.len(), "one a column")
                    .map(|()| known)?
            }
            MeanForm::Basis(Code(basis)) if known == 0 && x.nrows() > 0 => {
                basis(&seen.iter().map(|&column| x[[0, column]]).collect::<Vec<_>>()).len()
            }
            _ => known,
        };
        self.coefficients.resize(count.max(self.coefficients.len()), Parameter::new(0.0));
        if let Some(outputs) = &mut self.outputs {
            outputs.adopt(x)?;
            let first = self.coefficients[..count].to_vec();
            self.coefficients.extend(first.iter().cycle().take(count * outputs.codes.len() - self.coefficients.len()));
        }
        Ok(())
    }

    /// For points of this width, or else as many as it has.
    #[cfg(feature = "serde")]
    pub(crate) fn most_coefficients(&self, width: usize) -> usize {
        self.coefficients.len().max(if let MeanForm::Linear = self.form { 1 + self.seen(width).len() } else { 0 })
    }

    pub(crate) fn values(&self) -> Vec<f64> {
        self.coefficients.iter().map(Parameter::value).collect()
    }

    pub(crate) fn with_values(&self, values: &[f64]) -> Self {
        let changed = self.coefficients.iter().zip(values).map(|(known, &value)| Parameter { value, ..*known });
        Self { coefficients: changed.collect(), ..self.clone() }
    }

    /// The mean at each row of `x`, followed by the mean that each of the `others` would give as its coefficients.
    /// All are in the [units](Self::units) of the points.
    pub(crate) fn evaluate(&self, x: ArrayView2<f64>, others: &[Vec<f64>]) -> Result<Vec<Vec<f64>>> {
        ensure_room(x.nrows(), 2 + others.len())?;
        if let Some(outputs) = self.seen_outputs() {
            let mut all = vec![vec![0.0; x.nrows()]; 1 + others.len()];
            self.for_each_output(outputs, x, others, |rows, unit, alone, others| {
                for (all, own) in all.iter_mut().zip(alone.evaluate(x.select(Axis(0), rows).view(), others)?) {
                    rows.iter().zip(own).for_each(|(&row, value)| all[row] = value / unit);
                }
                Ok(())
            })?;
            return Ok(all);
        }
        let constants =
            once(self.coefficients.first().map(Parameter::value)).chain(others.iter().map(|set| Some(set[0])));
        let mut means: Vec<_> =
            constants.map(|constant| collected(repeat_n(constant.unwrap_or(0.0), x.nrows()))).collect();
        if let MeanForm::Zero | MeanForm::Constant = self.form {
            return Ok(means);
        }
        let (seen, own) = (self.seen(x.ncols()), self.values());
        let sets = || once(&own).chain(others);
        let pick =
            |point: &mut [f64], row: ArrayView1<f64>| point.iter_mut().zip(&seen).for_each(|(x, &j)| *x = row[j]);
        let mut point = vec![0.0; seen.len()];
        match &self.form {
            MeanForm::Function(Code(function)) => means[0].iter_mut().zip(x.rows()).for_each(|(mean, row)| {
                pick(&mut point, row);
                *mean = function(&point);
            }),
            MeanForm::Basis(Code(basis)) if !own.is_empty() => {
                for (index, row) in x.rows().into_iter().enumerate() {
                    pick(&mut point, row);
                    let values = basis(&point);
                    ensure_count("the length of the mean's basis", values.len(), own.len(), "as at the first point")?;
                    means.iter_mut().zip(sets()).for_each(|(means, set)| means[index] = dot(set, &values));
                }
            }
            _ => {
                for (means, set) in means.iter_mut().zip(sets()) {
                    for (slope, &column) in set.iter().skip(1).zip(&seen).filter(|(slope, _)| **slope != 0.0) {
                        means.iter_mut().zip(x.column(column)).for_each(|(mean, x)| *mean += slope * x);
                    }
                }
            }
        }
        match means[0].iter().enumerate().find(|(_, mean)| !(0.0..=1e10 * LARGEST).contains(&mean.abs())) {
            Some((row, &mean)) => {
                Err(Error::invalid_value(format!("the mean at x[{row}]"), mean, "finite, up to 1e110"))
            }
            None => Ok(means),
        }
    }

    /// As [`evaluate`](Self::evaluate), with the slope at each row that is one.
    pub(crate) fn at_rows(&self, rows: &Observations, others: &[Vec<f64>]) -> Result<Vec<Vec<f64>>> {
        let (x, mut all) = (rows.places(), self.evaluate(rows.places(), others)?);
        if rows.has_kinds {
            let slopes = self.slopes(x, others, &|column| difference_step(x.column(column).into_iter()))?;
            for (row, column) in (0..rows.len()).filter_map(|row| Some((row, rows.direction_of(row)?))) {
                all.iter_mut().zip(&slopes).for_each(|(all, slopes)| all[row] = slopes[[row, column]]);
            }
        }
        Ok(all)
    }

    /// The slopes of what [`evaluate`](Self::evaluate) gives. Those of a user's code are central differences, over a
    /// step for each column.
    pub(super) fn slopes(
        &self,
        x: ArrayView2<f64>,
        others: &[Vec<f64>],
        step: &dyn Fn(usize) -> f64,
    ) -> Result<Vec<Array2<f64>>> {
        let (own, mut all) = (self.values(), vec![Array2::zeros(x.dim()); 1 + others.len()]);
        if let Some(outputs) = self.seen_outputs() {
            self.for_each_output(outputs, x, others, |rows, unit, alone, others| {
                for (all, own) in all.iter_mut().zip(alone.slopes(x.select(Axis(0), rows).view(), others, step)?) {
                    rows.iter().zip(own.rows()).for_each(|(&row, own)| all.row_mut(row).assign(&(&own / unit)));
                }
                Ok(())
            })?;
            return Ok(all);
        }
        for (index, column) in self.seen(x.ncols()).into_iter().enumerate() {
            if let MeanForm::Function(_) | MeanForm::Basis(_) = self.form {
                let step = step(column);
                let [above, below] = [1.0, -1.0].map(|sign| {
                    let mut moved = x.to_owned();
                    moved.column_mut(column).mapv_inplace(|x| x + sign * step.max(x.abs() * 1e-14));
                    moved
                });
                let ends = self.evaluate(above.view(), others)?.into_iter().zip(self.evaluate(below.view(), others)?);
                for (slopes, (upper, lower)) in all.iter_mut().zip(ends) {
                    for (row, slope) in slopes.column_mut(column).into_iter().enumerate() {
                        *slope = (upper[row] - lower[row]) / (above[[row, column]] - below[[row, column]]);
                    }
                }
            } else if index + 1 < own.len() {
                let sets = once(&own).chain(others);
                all.iter_mut().zip(sets).for_each(|(slopes, set)| slopes.column_mut(column).fill(set[index + 1]));
            }
        }
        Ok(all)
    }
}

/// A step in the units of a column with these coordinates, for differences of a user's code.
pub(super) fn difference_step<'a>(coordinates: impl Iterator<Item = &'a f64>) -> f64 {
    let (low, high) = extremes(coordinates);
    2e-6 * [high - low, high.abs()].into_iter().find(|spread| *spread > 0.0).unwrap_or(1.0)
}
