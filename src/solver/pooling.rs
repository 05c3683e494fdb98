//! Rows at one point, pooled into their weighted mean. That is exact: with the noise variances νᵢ and the targets rᵢ,
//!
//! ```text
//! ν̄ = 1 / Σ (1/νᵢ)      wᵢ = ν̄/νᵢ      r̄ = Σ wᵢrᵢ      δᵢ = (rᵢ − r̄)/νᵢ
//! log |A| = log |Ā| + Σ ln νᵢ − Σ ln ν̄      rᵀA⁻¹r = r̄ᵀĀ⁻¹r̄ + Σ νᵢδᵢ²
//! ```
//!
//! where A is the covariance of the rows, and Ā that of the points' means, whose noise is ν̄.

use std::sync::Arc;

#[derive(Debug)]
pub(crate) struct Pooling {
    point_of_row: Arc<Vec<u32>>,
    /// ν̄ for each point.
    pub(crate) noise: Vec<f64>,
    /// log |A| − log |Ā|
    pub(crate) log_determinant: f64,
    pub(super) repeats: Vec<Repeat>,
}

/// A row that shares its point.
#[derive(Clone, Copy, Debug)]
pub(super) struct Repeat {
    row: usize,
    pub(super) point: usize,
    /// νᵢ
    pub(super) noise: f64,
    /// wᵢ
    share: f64,
}

impl Pooling {
    /// Every point has a row. A row that is alone at its point may have no noise.
    pub(crate) fn new(point_of_row: Arc<Vec<u32>>, points: usize, noise_of_row: &[f64]) -> Self {
        let rows = point_of_row.iter().zip(noise_of_row).enumerate();
        let rows = rows.map(|(row, (&point, &noise))| Repeat { row, point: point as usize, noise, share: 1.0 });
        let (mut noise, mut counts, mut precisions) = (vec![0.0; points], vec![0u32; points], vec![0.0; points]);
        for row in rows.clone() {
            noise[row.point] = row.noise;
            counts[row.point] += 1;
        }
        let mut repeats: Vec<Repeat> = rows.filter(|row| counts[row.point] > 1).collect();
        repeats.iter().for_each(|repeat| precisions[repeat.point] += repeat.noise.recip());
        let mut log_determinant = 0.0;
        for repeat in &mut repeats {
            noise[repeat.point] = precisions[repeat.point].recip();
            repeat.share = noise[repeat.point] / repeat.noise;
            log_determinant += repeat.noise.ln() - repeat.share * noise[repeat.point].ln();
        }
        Self { point_of_row, noise, log_determinant, repeats }
    }

    /// r̄ at each point.
    pub(crate) fn means(&self, values: &[f64]) -> Vec<f64> {
        let mut means = vec![0.0; self.noise.len()];
        self.point_of_row.iter().zip(values).for_each(|(&point, &value)| means[point as usize] = value);
        // Summing differences from one of the rows keeps equal rows exact.
        let shift = |repeat: &Repeat| repeat.share * (values[repeat.row] - means[repeat.point]);
        let shifts: Vec<f64> = self.repeats.iter().map(shift).collect();
        self.repeats.iter().zip(shifts).for_each(|(repeat, shift)| means[repeat.point] += shift);
        means
    }

    /// (rᵢ − r̄)/√νᵢ for each row that shares its point.
    pub(crate) fn whitened_deviations(&self, values: &[f64]) -> impl Iterator<Item = f64> {
        self.deviations(values).map(|(repeat, deviation)| deviation * repeat.noise.sqrt())
    }

    /// Σ (rᵢ − r̄)²/νᵢ
    pub(crate) fn scatter(&self, values: &[f64]) -> f64 {
        self.whitened_deviations(values).map(|deviation| deviation * deviation).sum()
    }

    /// A⁻¹r from Ā⁻¹r̄ and the rows' `values` r: αᵢ = wᵢᾱ + δᵢ.
    pub(crate) fn weights_of_rows(&self, of_points: &[f64], values: &[f64]) -> Vec<f64> {
        let mut weights = self.spread(of_points);
        for (Repeat { row, share, .. }, deviation) in self.deviations(values) {
            weights[row] = share * weights[row] + deviation;
        }
        weights
    }

    /// The diagonal of A⁻¹ from that of Ā⁻¹: wᵢ² times the point's entry, plus (1 − wᵢ)/νᵢ.
    pub(crate) fn precisions_of_rows(&self, of_points: &[f64]) -> Vec<f64> {
        self.spread_squared(of_points, 1.0)
    }

    /// The gradient of −½(log |A| + tr TᵀA⁻¹T) by each νᵢ, which is ½(Σ αᵢ² − A⁻¹ᵢᵢ), from the points' by each ν̄.
    /// `columns` gives Ā⁻¹r̄ and the rows' r for each column of T, and is read only if points repeat.
    pub(crate) fn noise_gradient_of_rows(
        &self,
        of_points: &[f64],
        columns: impl IntoIterator<Item = (impl AsRef<[f64]>, impl AsRef<[f64]>)>,
    ) -> Vec<f64> {
        let mut gradient = self.spread_squared(of_points, -0.5);
        if !self.repeats.is_empty() {
            for (weights, values) in columns {
                for (Repeat { row, point, share, .. }, deviation) in self.deviations(values.as_ref()) {
                    gradient[row] += deviation * (share * weights.as_ref()[point] + 0.5 * deviation);
                }
            }
        }
        gradient
    }

    /// Each row that shares its point, with δᵢ.
    fn deviations(&self, values: &[f64]) -> impl Iterator<Item = (Repeat, f64)> {
        let means = if self.repeats.is_empty() { Vec::new() } else { self.means(values) };
        self.repeats.iter().map(move |&repeat| (repeat, (values[repeat.row] - means[repeat.point]) / repeat.noise))
    }

    /// For each row, the value of its point.
    fn spread(&self, of_points: &[f64]) -> Vec<f64> {
        self.point_of_row.iter().map(|&point| of_points[point as usize]).collect()
    }

    /// For each row, wᵢ² times the value of its point, plus `factor` times (1 − wᵢ)/νᵢ.
    fn spread_squared(&self, of_points: &[f64], factor: f64) -> Vec<f64> {
        let mut values = self.spread(of_points);
        for &Repeat { row, noise, share, .. } in &self.repeats {
            values[row] = share * share * values[row] + factor * (1.0 - share) / noise;
        }
        values
    }
}
