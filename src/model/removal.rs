//! A model without some of its rows.

use std::sync::Arc;

use super::{GaussianProcess, Start};
use crate::error::{Result, ensure_indices};

impl GaussianProcess {
    /// The process with the same parameters, conditioned on all its rows but these, which count from 0 in the order of
    /// arrival. The dense solver updates its factor in O(n²) for each, so a sliding window is cheap; others solve anew.
    ///
    /// ```
    /// use gaussian_process::{GaussianProcess, kernel::Rbf};
    ///
    /// let gp = GaussianProcess::new(Rbf::new(1.0))?.condition(&[0.0, 1.0], &[5.0, 2.0])?.without_rows(&[0])?;
    /// approx::assert_relative_eq!(gp.predict_mean(&[0.0])?[0], 2.0 * (-0.5f64).exp(), max_relative = 1e-14);
    /// # Ok::<(), gaussian_process::Error>(())
    /// ```
    ///
    /// # Errors
    /// If an index is out of range or listed twice, and as for [`condition`](Self::condition).
    pub fn without_rows(&self, rows: &[usize]) -> Result<Self> {
        ensure_indices("rows", rows, self.observation_count())?;
        let Some((all, posterior)) =
            self.observations.joined().zip(self.posterior.as_ref()).filter(|_| !rows.is_empty())
        else {
            return Ok(self.clone());
        };
        let mut is_kept = vec![true; all.len()];
        rows.iter().for_each(|&row| is_kept[row] = false);
        let kept: Vec<usize> = (0..all.len()).filter(|&row| is_kept[row]).collect();
        if kept.is_empty() {
            return Ok(self.without_observations());
        }
        let rest = Arc::new(all.select(&kept));
        if let Some(posterior) = posterior.restricted(&self.assumptions, &rest, &kept)? {
            return Self::accept(self.assumptions.clone(), rest.into(), posterior);
        }
        let state = self.start().state.filter(|state| state.len() == all.len());
        let state = state.map(|state| Arc::new(kept.iter().map(|&row| state[row]).collect()));
        Self::solve_from((*self.assumptions).clone(), rest.into(), &Start { state, ..Start::default() })
    }
}
