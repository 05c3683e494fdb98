//! The data that a model holds.

use std::fmt::{self, Debug};
use std::sync::Arc;

use ndarray::{ArrayView1, ArrayView2, aview1};

use crate::core::segments::Segment;
use crate::error::{Result, ensure_count};
use crate::input::{
    AsPoints, AsValues, LARGEST_VARIANCE, Points, copied, ensure_points, ensure_room, ensure_values, ensure_within,
};
use crate::solver::join_known_noise;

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
    pub(crate) known_noise: Option<Arc<Vec<f64>>>,
}

impl Observations {
    /// The targets `y` at the points `x`.
    ///
    /// # Errors
    /// If a number is not finite, or there is not one target for each point.
    pub fn new(x: &(impl AsPoints + ?Sized), y: &(impl AsValues + ?Sized)) -> Result<Self> {
        Self::checked(x.as_points()?.view(), y.as_values())
    }

    fn checked(x: ArrayView2<f64>, y: ArrayView1<f64>) -> Result<Self> {
        ensure_room(x.nrows(), x.ncols() + 2)?;
        ensure_points("x", x, None)?;
        ensure_count("the length of y", y.len(), x.nrows(), "one target for each row of x, whose rows are the points")?;
        ensure_values("y", y, x.nrows())?;
        Ok(Self { x: Points::new(x).into(), y: copied(y).into(), known_noise: None })
    }

    /// Gives each row a known noise variance, on top of the one that all rows share.
    ///
    /// # Errors
    /// Unless there is one for each row, finite and not negative.
    pub fn with_noise_variances(self, noise_variances: &(impl AsValues + ?Sized)) -> Result<Self> {
        let known = noise_variances.as_values();
        ensure_count("the length of noise_variances", known.len(), self.len(), "one value for each row")?;
        ensure_within("noise_variances", known, 0.0, LARGEST_VARIANCE)?;
        ensure_room(known.len(), 1)?;
        Ok(Self { known_noise: Some(copied(known).into()), ..self })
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

    pub(crate) fn select(&self, rows: &[usize]) -> Self {
        let select = |values: &Arc<Vec<f64>>| Arc::new(rows.iter().map(|&row| values[row]).collect());
        Self { x: self.x.select(rows).into(), y: select(&self.y), known_noise: self.known_noise.as_ref().map(select) }
    }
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
        let known_noise = join_known_noise([self, later].map(|rows| (&rows.known_noise, rows.len())));
        Self { x: self.x.join(&later.x).into(), y: [&self.y[..], &later.y].concat().into(), known_noise }
    }
}
