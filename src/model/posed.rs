//! What the solver is asked about some rows, before it has targets: their kernel, and the noise of each.

use std::sync::Arc;

use super::{Assumptions, Counted};
use crate::error::Result;
use crate::kernel::Covariance;
use crate::solver::{Pooling, Problem};

pub(crate) struct Posed {
    pub(crate) problem: Problem,
    /// Of the function's values, even if some rows are slopes.
    pub(super) kernel: Arc<Covariance>,
    pub(super) pooling: Option<Pooling>,
    /// Nothing if every row has the shared noise variance. Otherwise they are never pooled.
    pub(super) shares: Option<Arc<Vec<NoiseShare>>>,
    /// Σ ln unit², over the rows' outputs.
    pub(super) log_units: f64,
}

/// A row's noise, less its known one, is `factor` times one of the model's [noises](Assumptions::noises).
#[derive(Clone, Copy, Debug)]
pub(super) struct NoiseShare {
    pub(super) noise: usize,
    pub(super) factor: f64,
}

impl From<Problem> for Posed {
    fn from(problem: Problem) -> Self {
        Self { kernel: problem.kernel.clone(), problem, pooling: None, shares: None, log_units: 0.0 }
    }
}

pub(crate) fn pose(assumptions: &Assumptions, counted: &Counted) -> Result<Posed> {
    let (Counted { rows, pools, .. }, noise) = (counted, assumptions.noise.value);
    let kernel = Arc::new(Covariance::new(&assumptions.kernel, rows.places().ncols())?);
    kernel.spot_check(rows.places())?;
    if rows.noise_factors.is_some() || !assumptions.own_noises.is_empty() {
        let (noises, units) = (assumptions.noises(), assumptions.mean.units(rows.places())?);
        let squared_unit = |row: usize| units.as_ref().map_or(1.0, |units| units[row].powi(2));
        let share = |(row, noise)| NoiseShare { noise, factor: rows.noise_factor_of(row) / squared_unit(row) };
        let shares: Vec<NoiseShare> =
            assumptions.noise_indices(rows.x(), rows.has_kinds)?.into_iter().enumerate().map(share).collect();
        let own =
            |row: usize| shares[row].factor * noises[shares[row].noise] + rows.known_noise_of(row) / squared_unit(row);
        let of_rows = if rows.has_kinds {
            Arc::new(
                Covariance::clone(&kernel)
                    .with_slopes_along(|column| assumptions.own_noises.iter().any(|own| own.key == column))?,
            )
        } else {
            kernel.clone()
        };
        let problem = Problem::new(of_rows, rows.x.clone(), 0.0, Some(Arc::new((0..rows.len()).map(own).collect())));
        let log_units = units.map_or(0.0, |units| 2.0 * units.ln().sum());
        return Ok(Posed { problem, kernel, pooling: None, shares: Some(shares.into()), log_units });
    }
    let ranks = rows.ranks.clone();
    let (Some((points, point_of_row)), Some(share)) = (pools, assumptions.own_share) else {
        return Ok(Problem { ranks, ..Problem::new(kernel, rows.x.clone(), noise, rows.known_noise.clone()) }.into());
    };
    // The least positive variance stands for none, under which readings that differ have no density.
    let own: Vec<f64> =
        (0..rows.len()).map(|row| (share.value * noise + rows.known_noise_of(row)).max(1e-300)).collect();
    let pooling = Pooling::new(point_of_row.clone(), points.len(), &own);
    let problem = Problem::new(kernel, points.clone(), (1.0 - share.value) * noise, Some(pooling.noise.clone().into()));
    Ok(Posed { pooling: Some(pooling), ..Problem { ranks, ..problem }.into() })
}
