//! The data that a model holds.

use std::borrow::Cow;
use std::fmt::{self, Debug};
use std::sync::Arc;

use ndarray::{ArrayView1, ArrayView2, Axis, aview1};
use rand::SeedableRng;
use rand::rngs::StdRng;
use rand::seq::index;

use super::{Assumptions, Mean};
use crate::core::segments::Segment;
use crate::error::{Error, Result, ensure_count, ensure_indices};
use crate::input::{
    AsPoints, AsValues, LARGEST, LARGEST_VARIANCE, Points, copied, ensure_points, ensure_room, ensure_values,
    ensure_within,
};
use crate::likelihood::Size;
use crate::ranks::{Ranks, as_rows};

/// Checked rows, with whatever belongs to them. Clones share the data.
///
/// ```
/// use gaussian_process::{GaussianProcess, Observations, kernel::Rbf};
///
/// let rows = Observations::new(&[0.0, 9.0], &[2.0, 5.0])?.with_noise_variances(&[1.0, 0.0])?;
/// let gp = GaussianProcess::new(Rbf::new(1.0))?.condition_on(&rows)?;
/// approx::assert_relative_eq!(gp.predict_mean(&[0.0])?[0], 1.0, max_relative = 1e-12);
/// assert_eq!(gp.observations(), Some(rows));
/// # Ok::<(), gaussian_process::Error>(())
/// ```
#[derive(Clone, PartialEq)]
pub struct Observations {
    pub(crate) x: Arc<Points>,
    pub(crate) y: Arc<Vec<f64>>,
    pub(crate) known_noise: Column,
    pub(crate) exposures: Column,
    pub(crate) trials: Column,
    /// What a likelihood multiplies the shared noise variance by.
    pub(crate) noise_factors: Column,
    /// For each row, the columns along which its slope was read, with those slopes; none for a value.
    pub(crate) slopes: Option<Arc<Vec<Gradient>>>,
    /// Whether they are in the form that a solver gets slopes in.
    pub(crate) has_kinds: bool,
    /// Those that hold the other rows.
    pub(crate) ranks: Ranks,
}

/// Columns, each with the slope along it.
type Gradient = Vec<(usize, f64)>;

/// A number for each row, if any row has one.
type Column = Option<Arc<Vec<f64>>>;

impl Observations {
    /// The targets `y` at the points `x`.
    ///
    /// # Errors
    /// If a number is not finite, or there is not one target for each point.
    pub fn new(x: &(impl AsPoints + ?Sized), y: &(impl AsValues + ?Sized)) -> Result<Self> {
        Self::checked(x.as_points()?.view(), y.as_values())
    }

    /// The function's slopes at the points `x`: one row of `gradients` for each, with one entry for each column. They can
    /// stand alone or beside values, have [a noise of their own](crate::Builder::slope_noise_variance), and need a
    /// kernel whose draws have slopes. Those at one point count as one row, whose `y` is 0.
    ///
    /// ```
    /// use gaussian_process::{GaussianProcess, Observations, kernel::Rbf};
    ///
    /// let gp = GaussianProcess::new(Rbf::new(1.0))?.condition_on(&Observations::slopes(&[0.0], &[1.0])?)?;
    /// approx::assert_relative_eq!(gp.predict_mean(&[1.0])?[0], (-0.5f64).exp(), max_relative = 1e-14);
    /// # Ok::<(), gaussian_process::Error>(())
    /// ```
    ///
    /// # Errors
    /// If a number is not finite, or `gradients` has not the shape of `x`.
    pub fn slopes(x: &(impl AsPoints + ?Sized), gradients: &(impl AsPoints + ?Sized)) -> Result<Self> {
        Self::slopes_along(x, 0..x.as_points()?.ncols(), gradients)
    }

    /// As [`slopes`](Self::slopes), along only these columns, which are those of `gradients` in order.
    ///
    /// # Errors
    /// As for `slopes`, and if a column is out of range or listed twice.
    pub fn slopes_along(
        x: &(impl AsPoints + ?Sized),
        columns: impl IntoIterator<Item = usize>,
        gradients: &(impl AsPoints + ?Sized),
    ) -> Result<Self> {
        let x = x.as_points()?;
        let columns: Vec<usize> = columns.into_iter().take(x.ncols() + 1).collect();
        Self::checked_slopes(x.view(), &columns, gradients.as_points()?.view())
    }

    fn checked_slopes(x: ArrayView2<f64>, columns: &[usize], gradients: ArrayView2<f64>) -> Result<Self> {
        let rows = Self::checked(x, aview1(&vec![0.0; x.nrows()]))?;
        ensure_count("the number of rows of gradients", gradients.nrows(), x.nrows(), "one for each point")?;
        if rows.is_empty() {
            return Ok(rows);
        }
        ensure_indices("columns", columns, x.ncols())?;
        ensure_count("the number of columns", columns.len(), columns.len().max(1), "or more, for a slope")?;
        ensure_count("the number of columns of gradients", gradients.ncols(), columns.len(), "one for each slope")?;
        ensure_within("gradients", gradients, -LARGEST, LARGEST)?;
        ensure_room(x.nrows(), 3 + 2 * columns.len())?;
        let of_row = |slopes: ArrayView1<f64>| columns.iter().copied().zip(slopes.iter().copied()).collect();
        Ok(Self { slopes: Some(Arc::new(gradients.rows().into_iter().map(of_row).collect())), ..rows })
    }

    fn checked(x: ArrayView2<f64>, y: ArrayView1<f64>) -> Result<Self> {
        ensure_room(x.nrows(), x.ncols() + 2)?;
        ensure_points("x", x, None)?;
        ensure_count("the length of y", y.len(), x.nrows(), "one target for each row of x, whose rows are the points")?;
        ensure_values("y", y, x.nrows())?;
        Ok(Self::plain(Points::new(x).into(), copied(y).into()))
    }

    pub(crate) fn plain(x: Arc<Points>, y: Arc<Vec<f64>>) -> Self {
        Self {
            x,
            y,
            known_noise: None,
            exposures: None,
            trials: None,
            noise_factors: None,
            slopes: None,
            has_kinds: false,
            ranks: Ranks::default(),
        }
    }

    /// Gives each row a known noise variance, on top of the one that all rows share.
    ///
    /// # Errors
    /// Unless there is one for each row, finite and not negative.
    pub fn with_noise_variances(self, noise_variances: &(impl AsValues + ?Sized)) -> Result<Self> {
        Ok(Self { known_noise: self.column(Size::NoiseVariance, noise_variances.as_values())?, ..self })
    }

    /// Gives each count the time, area or population that it was counted over, for
    /// [`Poisson`](crate::likelihood::Poisson) and [`NegativeBinomial`](crate::likelihood::NegativeBinomial).
    ///
    /// # Errors
    /// Unless there is one for each row, finite and positive.
    pub fn with_exposures(self, exposures: &(impl AsValues + ?Sized)) -> Result<Self> {
        Ok(Self { exposures: self.column(Size::Exposure, exposures.as_values())?, ..self })
    }

    /// Gives each number of successes its number of trials, for [`Binomial`](crate::likelihood::Binomial).
    ///
    /// # Errors
    /// Unless there is one for each row, a whole number from 1 on.
    pub fn with_trials(self, trials: &(impl AsValues + ?Sized)) -> Result<Self> {
        Ok(Self { trials: self.column(Size::Trials, trials.as_values())?, ..self })
    }

    fn column(&self, size: Size, values: ArrayView1<f64>) -> Result<Column> {
        ensure_sizes(size, values, self.len())?;
        ensure_room(values.len(), 1)?;
        Ok(Some(copied(values).into()))
    }

    /// The points, one a row.
    pub fn x(&self) -> ArrayView2<'_, f64> {
        self.x.view()
    }

    /// The targets.
    pub fn y(&self) -> ArrayView1<'_, f64> {
        aview1(&self.y)
    }

    /// The known noise variances, if any were given.
    pub fn noise_variances(&self) -> Option<ArrayView1<'_, f64>> {
        self.known_noise.as_ref().map(|known| aview1(known))
    }

    /// The exposures, if any were given.
    pub fn exposures(&self) -> Option<ArrayView1<'_, f64>> {
        self.exposures.as_ref().map(|exposures| aview1(exposures))
    }

    /// The trials, if any were given.
    pub fn trials(&self) -> Option<ArrayView1<'_, f64>> {
        self.trials.as_ref().map(|trials| aview1(trials))
    }

    /// The columns along which this row's slope was read, each with that slope. It is empty for a value.
    pub fn slopes_of(&self, row: usize) -> &[(usize, f64)] {
        self.slopes.as_ref().and_then(|all| all.get(row)).map_or(&[], Vec::as_slice)
    }

    /// The number of rows.
    pub fn len(&self) -> usize {
        self.y.len()
    }

    /// Whether there are no rows.
    pub fn is_empty(&self) -> bool {
        self.y.is_empty()
    }

    pub(crate) fn known_noise_of(&self, row: usize) -> f64 {
        self.known_noise.as_ref().map_or(0.0, |known| known[row])
    }

    /// Its trials or its exposure.
    pub(crate) fn size_of(&self, row: usize) -> f64 {
        self.trials.as_ref().or(self.exposures.as_ref()).map_or(1.0, |sizes| sizes[row])
    }

    pub(crate) fn noise_factor_of(&self, row: usize) -> f64 {
        self.noise_factors.as_ref().map_or(1.0, |factors| factors[row])
    }

    pub(crate) fn select(&self, rows: &[usize]) -> Self {
        let select = |values: &Arc<Vec<f64>>| Arc::new(rows.iter().map(|&row| values[row]).collect());
        let slopes = self.slopes.as_ref().map(|all| rows.iter().map(|&row| all[row].clone()).collect::<Vec<_>>());
        let slopes = slopes.filter(|all| all.iter().any(|own| !own.is_empty())).map(Arc::new);
        Self {
            slopes,
            ..self.with_columns(self.x.select(rows), select(&self.y), |column, _| column(self).as_ref().map(select))
        }
    }

    /// Collects these of its rows from each rank, as rows of one machine.
    pub(crate) fn gather(&self, rows: &[usize]) -> Result<Vec<Self>> {
        if !self.ranks.are_linked() {
            return Ok(vec![self.select(rows)]);
        }
        let lists = self.ranks.gather(rows.iter().flat_map(|&row| self.record(row)).collect())?;
        let of_rank =
            |list: Vec<f64>| Self::of_records(as_rows(list, self.x.width() + 2).view(), self.known_noise.is_some());
        Ok(lists.into_iter().map(of_rank).collect())
    }

    /// What travels between ranks: the point, the target and the known noise.
    pub(crate) fn record(&self, row: usize) -> impl Iterator<Item = f64> {
        (0..self.x.width()).map(move |column| self.x.column(column)[row]).chain([self.y[row], self.known_noise_of(row)])
    }

    pub(crate) fn of_records(records: ArrayView2<f64>, has_known_noise: bool) -> Self {
        let (x, rest) = records.split_at(Axis(1), records.ncols() - 2);
        let known_noise = has_known_noise.then(|| rest.column(1).to_vec().into());
        Self { known_noise, ..Self::plain(Points::new(x).into(), rest.column(0).to_vec().into()) }
    }

    /// A random choice among its rows, which with those of the other ranks makes about `size`.
    pub(crate) fn share_of_sample(&self, size: usize) -> Vec<usize> {
        let own = (size as f64 * (self.len() as f64 / self.ranks.sum_of(self.len() as f64))).ceil() as usize;
        index::sample(&mut StdRng::seed_from_u64(0), self.len(), own.min(self.len())).into_vec()
    }

    /// The same, from all ranks as one.
    pub(crate) fn gather_joined(&self, rows: &[usize]) -> Result<Self> {
        Ok(self.gather(rows)?.into_iter().reduce(|earlier, later| earlier.join(&later)).expect("there is a rank"))
    }

    /// The rows that are not slopes.
    #[must_use]
    pub fn values(&self) -> Self {
        let is_value = |row: &usize| self.slopes_of(*row).is_empty();
        self.slopes
            .as_ref()
            .map_or_else(|| self.clone(), |_| self.select(&(0..self.len()).filter(is_value).collect::<Vec<_>>()))
    }

    /// With each target and known noise in the unit of its output.
    pub(crate) fn in_units_of(&self, mean: &Mean) -> Result<Cow<'_, Self>> {
        let Some(units) = mean.units(self.places())? else { return Ok(Cow::Borrowed(self)) };
        let known_noise = self.noise_variances().map(|known| Arc::new((&known / units.pow2()).to_vec()));
        Ok(Cow::Owned(Self { y: Arc::new((&self.y() / units).to_vec()), known_noise, ..self.clone() }))
    }

    /// Other rows, each of whose columns is made from a way to find it, and the value of a row that has none.
    fn with_columns(&self, x: Points, y: Arc<Vec<f64>>, make: impl Fn(fn(&Self) -> &Column, f64) -> Column) -> Self {
        Self {
            x: x.into(),
            y,
            known_noise: make(|rows| &rows.known_noise, 0.0),
            exposures: make(|rows| &rows.exposures, 1.0),
            trials: make(|rows| &rows.trials, 1.0),
            noise_factors: make(|rows| &rows.noise_factors, 1.0),
            slopes: None,
            has_kinds: self.has_kinds,
            ranks: self.ranks.clone(),
        }
    }

    /// Succeeds if a model with this likelihood takes all that the rows come with, and their targets.
    pub(crate) fn ensure_suit(&self, assumptions: &Assumptions) -> Result<()> {
        let kinds = [
            (&self.known_noise, Size::NoiseVariance, "known noise variances", "a likelihood with a `noise_variance`"),
            (&self.exposures, Size::Exposure, "exposures", "the likelihood `Poisson` or `NegativeBinomial`"),
            (&self.trials, Size::Trials, "trials", "the likelihood `Binomial`"),
        ];
        if let Some((.., what, needs)) =
            kinds.iter().find(|kind| kind.0.is_some() && assumptions.size() != Some(kind.1))
        {
            return Err(Error::unsupported(format!("take {what}"), format!("they need {needs}")));
        }
        if self.slopes.is_some() && self.ranks.are_linked() {
            return Err(Error::unsupported("share slopes among ranks", "give values, or use one machine"));
        }
        if self.slopes.is_some() && (assumptions.likelihood.is_some() || assumptions.mean.outputs.is_some()) {
            return Err(Error::unsupported(
                "take slopes",
                "they need one output with normal noise; set no likelihood and no `output_column`",
            ));
        }
        let Some(law) = &assumptions.likelihood else { return Ok(()) };
        let refused =
            self.y.iter().enumerate().find_map(|(row, &y)| Some((row, y, law.refusal(y, self.size_of(row))?)));
        refused.map_or(Ok(()), |(row, y, expected)| Err(Error::invalid_value(format!("y[{row}]"), y, expected)))
    }
}

/// Checks what each of so many rows comes with.
pub(crate) fn ensure_sizes(size: Size, values: ArrayView1<f64>, rows: usize) -> Result<()> {
    let (name, least, most) = match size {
        Size::NoiseVariance => ("noise_variances", 0.0, LARGEST_VARIANCE),
        Size::Exposure => ("exposures", 1e-100, LARGEST),
        Size::Trials => ("trials", 1.0, 1e12),
    };
    ensure_count(format!("the length of {name}"), values.len(), rows, "one value for each row")?;
    ensure_within(name, values, least, most)?;
    let broken = (size == Size::Trials).then(|| values.iter().position(|trials| trials.fract() != 0.0)).flatten();
    broken.map_or(Ok(()), |row| Err(Error::invalid_value(format!("trials[{row}]"), values[row], "a whole number")))
}

impl Debug for Observations {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let (rows, columns) = self.x().dim();
        formatter.debug_struct("Observations").field("rows", &rows).field("columns", &columns).finish_non_exhaustive()
    }
}

impl Segment for Observations {
    fn rows(&self) -> usize {
        self.len()
    }

    fn join(&self, later: &Self) -> Self {
        let of_rows = |rows: &Self| (0..rows.len()).map(|row| rows.slopes_of(row).to_vec()).collect::<Vec<_>>();
        let slopes = self.slopes.as_ref().or(later.slopes.as_ref()).map(|_| [self, later].map(of_rows).concat().into());
        let joined =
            self.with_columns(self.x.join(&later.x), [&self.y[..], &later.y].concat().into(), |column, usual| {
                let filled =
                    |rows: &Self| column(rows).as_ref().map_or_else(|| vec![usual; rows.len()], |own| own.to_vec());
                column(self).as_ref().or(column(later).as_ref()).map(|_| [self, later].map(filled).concat().into())
            });
        Self { slopes, ..joined }
    }
}
