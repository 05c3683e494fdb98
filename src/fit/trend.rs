//! The mean's coefficients, in closed form.

use crate::core::vectors::{add_scaled, dot};
use crate::error::Result;
use crate::model::{Mean, Observations};

/// An orthonormal basis for what the mean's unconstrained coefficients can add at the rows. Timestamps make the raw
/// columns nearly parallel to the constant, and a constant column makes them exactly so.
pub(super) struct Trend {
    pub(super) basis: Vec<Vec<f64>>,
    /// For each basis vector, the coefficients of the mean that produce it.
    pub(super) recipes: Vec<Vec<f64>>,
}

impl Trend {
    /// Moves those coefficients to their least-squares values, and returns the residuals there too.
    pub(super) fn fit(mean: &mut Mean, rows: &Observations) -> Result<(Self, Vec<f64>)> {
        let (mut trend, count) = (Self { basis: Vec::new(), recipes: Vec::new() }, mean.parameters().len());
        for index in (0..count).filter(|&index| mean.parameters()[index].is_unconstrained()) {
            let mut vector = Mean::regressor(index, &rows.x).into_owned();
            let (mut recipe, length) = (vec![0.0; count], dot(&vector, &vector).sqrt());
            add_scaled(&mut recipe, -1.0, &trend.remove_from(&mut vector, count));
            recipe[index] = 1.0;
            let remaining = dot(&vector, &vector).sqrt();
            if remaining > 1e-14 * length {
                trend.basis.push(vector.iter().map(|value| value / remaining).collect());
                trend.recipes.push(recipe.iter().map(|value| value / remaining).collect());
            }
        }
        // From 0, so that a poor start doesn't cost digits.
        mean.parameters_mut().iter_mut().filter(|p| p.is_unconstrained()).for_each(|parameter| parameter.value = 0.0);
        let mut residuals = mean.residuals(rows)?;
        let changes = trend.remove_from(&mut residuals, count);
        mean.parameters_mut().iter_mut().zip(changes).for_each(|(parameter, change)| parameter.value += change);
        Ok((trend, residuals))
    }

    /// Projects the basis out of `vector`, twice for accuracy, and returns the `count` coefficients of what went.
    fn remove_from(&self, vector: &mut [f64], count: usize) -> Vec<f64> {
        let mut coefficients = vec![0.0; count];
        for (direction, recipe) in self.basis.iter().zip(&self.recipes).cycle().take(2 * self.basis.len()) {
            let amount = dot(direction, vector);
            add_scaled(vector, -amount, direction);
            add_scaled(&mut coefficients, amount, recipe);
        }
        coefficients
    }
}
