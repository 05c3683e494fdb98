//! What a fit settles before any search.

use ndarray::Axis;

use super::scales::{DataScales, Variable};
use super::space::scaling;
use super::starts::Starts;
use crate::core::vectors::{extremes, variance};
use crate::error::{Error, Result};
use crate::input::Points;
use crate::kernel::{Covariance, Quantity, Tree};
use crate::likelihood::Fitting;
use crate::model::{Assumptions, Counted, Mean, MeanForm, Observations, Role, Trend, resolution};
use crate::parameter::{Domain, Parameter};
use crate::solver::gram;

/// Gives the noise its two parts if points repeat, and counts the rows accordingly.
pub(super) fn split_noise(assumptions: &mut Assumptions, rows: Observations) -> Counted {
    // Under sites, equal labels or counts at a point are data. Rows whose noises differ can't be pooled.
    let law = assumptions.likelihood.as_deref().filter(|law| law.warp().is_none());
    if law.is_some_and(|law| !law.has_noise()) {
        return Counted::new(rows, None);
    }
    let (whole, has_noise) = (Parameter::fixed(1.0), !assumptions.noise.is_fixed || assumptions.noise.value > 0.0);
    let share = assumptions.own_share.filter(|share| !share.is_fixed).unwrap_or(Parameter::new(0.75));
    let counted = Counted::new(
        rows,
        Some(if has_noise && law.is_none() && assumptions.own_noises.is_empty() { share } else { whole }),
    );
    let has_copies = counted.originals.is_some() && !counted.rows.has_kinds;
    let [has_pools, has_copies] = [counted.pools.is_some(), has_copies].map(|holds| counted.rows.ranks.any(holds));
    assumptions.own_share = has_pools.then_some(share).or(has_copies.then_some(whole));
    counted
}

/// Gives the likelihood's parameters the units of the rows.
pub(super) fn scale_likelihood(assumptions: &mut Assumptions, rows: &Observations, is_afresh: bool) {
    let columns = assumptions.columns_read(rows.x.width());
    let read = || Points::new(rows.x().select(Axis(1), &columns).view());
    assumptions.likelihood.iter_mut().for_each(|law| {
        law.prepare(&Fitting { x: &read, y: &rows.y, resolution: &|| resolution(&rows.y).unwrap_or(0.0), is_afresh })
    });
}

/// Gives the outputs their units if it `is_afresh`, and each own noise the variance of its Gaussian rows.
pub(super) fn scale_own_noises(assumptions: &mut Assumptions, rows: &Observations, is_afresh: bool) -> Result<()> {
    if assumptions.own_noises.is_empty() {
        return Ok(());
    }
    assumptions
        .mean
        .outputs
        .iter_mut()
        .filter(|_| is_afresh)
        .try_for_each(|outputs| outputs.measure(rows.x(), rows.y()))?;
    let indices = assumptions.noise_indices(rows.x(), rows.has_kinds)?;
    for (index, own) in assumptions.own_noises.iter_mut().enumerate() {
        let targets: Vec<f64> =
            rows.y.iter().zip(&indices).filter(|(_, of)| **of == index + 1).map(|(y, _)| *y).collect();
        let sizes = [targets.first().map(|_| variance(&targets)), targets.first().map(|first| first * first)];
        own.typical = sizes.into_iter().flatten().find(|size| *size > 1e-200).unwrap_or(1.0);
    }
    Ok(())
}

/// Plain rows whose targets are as large as the values are, or as the slopes suggest, from rows with kinds.
fn as_values(rows: &Observations, residuals: &[f64]) -> (Observations, Vec<f64>) {
    let spreads: Vec<f64> = (0..rows.places().ncols()).map(|column| variance(rows.x.column(column)).sqrt()).collect();
    let length = |column: usize| if spreads[column] > 0.0 { spreads[column] } else { 1.0 };
    let sizes: Vec<f64> =
        (0..rows.len()).map(|row| residuals[row] * rows.direction_of(row).map_or(1.0, length)).collect();
    (Observations::plain(Points::new(rows.places()).into(), sizes.clone().into()), sizes)
}

/// Moves the free coefficients to their least-squares values: from 0, so that a poor start costs no digits, and twice,
/// so that rounding leaves nothing.
pub(super) fn least_squares(mean: &mut Mean, rows: Observations) -> Result<DataScales> {
    mean.coefficients.iter_mut().filter(|coefficient| coefficient.is_unconstrained()).for_each(|free| free.value = 0.0);
    let trend = Trend::new(mean, &rows)?;
    for _ in 0..2 {
        let targets = trend.targets(mean, &rows)?;
        let mut gram = gram(&targets);
        rows.ranks.sum(&mut gram);
        let units = [rows.ranks.variance(&rows.in_units_of(mean)?.y), gram[[0, 0]]];
        gram /= units.into_iter().find(|unit| unit.is_normal()).unwrap_or(1.0);
        Error::ensure_in_range("the mean", &gram)?;
        let values = trend.coefficients(mean, trend.posterior(mean, &gram)?.mixing.column(0).to_vec());
        mean.coefficients
            .iter_mut()
            .zip(values)
            .for_each(|(coefficient, value)| coefficient.value = coefficient.clamped(value));
    }
    let (residuals, spare_rows) = (
        Trend::default().targets(mean, &rows)?.swap_remove(0),
        rows.ranks.sum_of(rows.len() as f64) - trend.rank as f64,
    );
    let (rows, residuals) =
        if rows.has_kinds { as_values(&rows, &residuals) } else { (rows.in_units_of(mean)?.into_owned(), residuals) };
    DataScales::new(rows, residuals, spare_rows)
}

/// Sets what the data can't teach, in a way that doesn't depend on their units.
pub(super) fn settle_unlearnable(assumptions: &mut Assumptions, scales: &DataScales) {
    // A constant column is ignored beside others that vary. Alone, only its level suggests a length.
    let variables = scales.variables(assumptions);
    for (parameter, variable) in assumptions.parameters_mut().into_iter().zip(&variables) {
        if variable.is_free(Quantity::Length) && variable.pooled.spread == 0.0 {
            let is_alone = variables.iter().all(|other| other.leaf != variable.leaf || other.pooled.spread == 0.0);
            let level = variable.columns.iter().fold(0.0, |level, &j| scales.columns[j].centre.hypot(level));
            let length = if is_alone { level } else { Domain::Positive.range().1 };
            parameter.value =
                parameter.clamped(if length >= Domain::Positive.range().0 { length } else { parameter.value });
        }
    }
    // Far from its offset, as on a few hours of Unix time, a `Linear` term's slope is lost in the rounding of its level.
    // The mean takes up any level, so an offset that was left alone moves to the rows.
    let Mean { form, coefficients, .. } = &assumptions.mean;
    let has_level = matches!(form, MeanForm::Constant | MeanForm::Linear) && coefficients[0].is_unconstrained();
    for term in assumptions.kernel.terms_mut().iter_mut().filter(|_| has_level) {
        if let Tree::Leaf(part) = term
            && let Some(offset) = (part.entries().iter())
                .position(|entry| entry.quantity == Quantity::Position && entry.is_default && entry.parameter.is_fixed)
            && let (low, high) =
                extremes(part.columns_of(scales.columns.len()).into_iter().flat_map(|j| scales.rows.x.column(j)))
            && low < high
            && low.abs() > 1e4 * (high - low)
        {
            part.parameters_mut()[offset].value = low.midpoint(high);
        }
    }
}

/// The values for rows that the mean explains entirely, where the likeliest variances would be 0. Rows to spare on a
/// slope bear that out. Equal targets, as at the start of an optimisation, only show how large the function is.
pub(super) fn without_residuals(starts @ Starts { assumptions, variables, scales }: &Starts) -> Result<Vec<f64>> {
    let typical = |length: &Variable| length.is_length().then_some(length.typical_length);
    let mut values = starts.changed(&starts.given(), typical);
    let kernel = Covariance::new(&assumptions.with_values(&values).kernel, scales.columns.len())?;
    let (mut largest, (low, high)) = (kernel.largest_variance(scales.rows.x.all())?, extremes(&*scales.rows.y));
    let std_dev = if high - low > 1e-9 * high.abs() { 1e-6 * (high - low) } else { high };
    let factor = std_dev * std_dev / largest;
    if let Some(variances) = scaling(&assumptions.kernel, &mut 0).filter(|_| factor.is_normal()) {
        variances.into_iter().for_each(|i| values[i] = variables[i].parameter.clamped(values[i] * factor));
        largest *= factor;
    }
    // A little noise absorbs rounding.
    Ok(starts.changed(&values, |variable| (variable.role == Role::Noise).then_some(1e-8 * largest)))
}
