//! The data that a model holds.

use std::sync::Arc;

use ndarray::{ArrayView1, ArrayView2};

use crate::core::segments::Segment;
use crate::error::{Result, ensure_count};
use crate::input::{LARGEST_VARIANCE, Points, copied, ensure_points, ensure_room, ensure_values, ensure_within};
use crate::solver::join_known_noise;

/// Checked rows.
#[derive(Clone, Debug)]
pub(crate) struct Observations {
    pub(crate) x: Arc<Points>,
    pub(crate) y: Vec<f64>,
    pub(crate) known_noise: Option<Arc<Vec<f64>>>,
}

impl Observations {
    /// `width` is that of any earlier rows.
    pub(crate) fn new(
        x: ArrayView2<f64>,
        y: ArrayView1<f64>,
        known_noise: Option<ArrayView1<f64>>,
        width: Option<usize>,
    ) -> Result<Self> {
        ensure_points("x", x, width)?;
        ensure_count("the length of y", y.len(), x.nrows(), "one target for each row of x, whose rows are the points")?;
        ensure_values("y", y, x.nrows())?;
        if let Some(known) = known_noise {
            ensure_count("the length of noise_variances", known.len(), x.nrows(), "one value for each row")?;
            ensure_within("noise_variances", known, 0.0, LARGEST_VARIANCE)?;
        }
        ensure_room(x.nrows(), x.ncols() + 2 + usize::from(known_noise.is_some()))?; // with the residuals
        let known_noise = known_noise.map(|known| Arc::new(copied(known)));
        Ok(Self { x: Arc::new(Points::new(x)), y: copied(y), known_noise })
    }

    pub(crate) fn select(&self, rows: &[usize]) -> Self {
        let select = |values: &[f64]| rows.iter().map(|&row| values[row]).collect();
        let known_noise = self.known_noise.as_ref().map(|known| Arc::new(select(known)));
        Self { x: Arc::new(self.x.select(rows)), y: select(&self.y), known_noise }
    }
}

impl Segment for Observations {
    fn rows(&self) -> usize {
        self.y.len()
    }

    fn join(&self, later: &Self) -> Self {
        let known_noise = join_known_noise([self, later].map(|rows| (&rows.known_noise, rows.y.len())));
        Self { x: Arc::new(self.x.join(&later.x)), y: [&self.y[..], &later.y].concat(), known_noise }
    }
}
