//! Observed slopes. Differentiation is linear, so a slope is one more Gaussian row. The solver gets each at its point
//! with a last column for its kind: 0 for a value, and j + 1 for the slope along column j.

use std::sync::Arc;

use ndarray::{Array2, ArrayView2, ArrayViewMut2, s};
use rand::Rng;

use super::Observations;
use crate::error::Result;
use crate::input::Points;
use crate::kernel::Covariance;
use crate::solver::Predictor;

impl Observations {
    /// One row for each number that was read, with the index of the first that each of these became.
    pub(super) fn with_kinds(&self) -> (Self, Vec<usize>) {
        let of_row = |row: usize| {
            let slopes = self.slopes_of(row).iter().map(move |&(column, slope)| (column + 1, row, slope));
            self.slopes_of(row).is_empty().then_some((0, row, self.y[row])).into_iter().chain(slopes)
        };
        // Tiles of one kind are the quickest.
        let mut all: Vec<(usize, usize, f64)> = (0..self.len()).flat_map(of_row).collect();
        all.sort_by_key(|&(kind, ..)| kind);
        let mut firsts = vec![0; self.len()];
        all.iter().enumerate().rev().for_each(|(index, (_, row, _))| firsts[*row] = index);
        let plain =
            Self { slopes: None, ..self.clone() }.select(&all.iter().map(|(_, row, _)| *row).collect::<Vec<_>>());
        let mut x = padded(plain.x());
        x.column_mut(self.x.width()).iter_mut().zip(&all).for_each(|(entry, (kind, ..))| *entry = *kind as f64);
        let y = Arc::new(all.iter().map(|(.., value)| *value).collect());
        (Self { x: Points::new(x.view()).into(), y, has_kinds: true, ..plain }, firsts)
    }

    /// The points, without any column of kinds.
    pub(crate) fn places(&self) -> ArrayView2<'_, f64> {
        self.x().slice_move(s![.., ..self.x.width() - usize::from(self.has_kinds)])
    }

    /// The column along which a row with a kind is a slope.
    pub(crate) fn direction_of(&self, row: usize) -> Option<usize> {
        self.has_kinds.then(|| (self.x.column(self.x.width() - 1)[row] as usize).checked_sub(1))?
    }
}

/// Points whose values are asked for.
fn padded(x: ArrayView2<f64>) -> Array2<f64> {
    let mut padded = Array2::zeros((x.nrows(), x.ncols() + 1));
    padded.slice_mut(s![.., ..-1]).assign(&x);
    padded
}

/// Asks a predictor whose points have kinds about the values at plain points.
#[derive(Debug)]
pub(super) struct OfValues(pub(super) Arc<dyn Predictor>);

impl Predictor for OfValues {
    fn predict(
        &self,
        part: &Covariance,
        queries: ArrayView2<f64>,
        means: &mut [&mut [f64]],
        variance: Option<&mut [f64]>,
    ) -> Result<()> {
        self.0.predict(&part.clone().with_slopes_along(|_| false)?, padded(queries).view(), means, variance)
    }

    fn joint(&self, queries: ArrayView2<f64>, means: &mut [&mut [f64]]) -> Result<Array2<f64>> {
        self.0.joint(padded(queries).view(), means)
    }

    fn sample(&self, queries: ArrayView2<f64>, draws: ArrayViewMut2<f64>, rng: &mut dyn Rng) -> Result<()> {
        self.0.sample(padded(queries).view(), draws, rng)
    }

    fn slopes(
        &self,
        queries: ArrayView2<f64>,
        of_means: &mut [ArrayViewMut2<f64>],
        mut of_variance: ArrayViewMut2<f64>,
    ) -> Result<()> {
        let queries = padded(queries);
        let (mut means, mut variance) =
            (vec![Array2::zeros(queries.dim()); of_means.len()], Array2::zeros(queries.dim()));
        let mut views: Vec<_> = means.iter_mut().map(|mean| mean.view_mut()).collect();
        self.0.slopes(queries.view(), &mut views, variance.view_mut())?;
        of_means.iter_mut().zip(&means).for_each(|(out, own)| out.assign(&own.slice(s![.., ..-1])));
        of_variance.assign(&variance.slice(s![.., ..-1]));
        Ok(())
    }
}
