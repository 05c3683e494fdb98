//! Likely periods of a series whose times may be uneven.

use std::f64::consts::{PI, TAU};
use std::sync::Arc;

use rustfft::num_complex::Complex;
use rustfft::{Fft, FftPlanner};

use crate::core::vectors::{add_scaled, dot, extremes};
use crate::error::Result;
use crate::kernel::Matern52;
use crate::model::GaussianProcess;

/// The longest transform, which bounds the time and the memory.
const LONGEST: usize = 1 << 22;
const MOST_PERIODS: usize = 8;

/// Periods down to the `shortest`, likeliest first. A trend would drown a weak cycle, and so would a strong cycle. So
/// the series is searched without its slow part, for ever faster cut-offs, and then without its strongest waves too.
pub(super) fn likely_periods(times: &[f64], values: &[f64], shortest: f64) -> Vec<f64> {
    let (first, last) = extremes(times);
    let mut series: Vec<_> = times.iter().map(|time| (time - first) / (last - first)).zip(values).collect();
    series.sort_unstable_by(|a, b| a.0.total_cmp(&b.0).then(a.1.total_cmp(b.1)));
    let (times, values): (Vec<f64>, Vec<f64>) = series.into_iter().unzip();
    let periodogram = Periodogram::new(&times, (last - first) / shortest);

    let mut peaks = Vec::new();
    let cutoffs = std::iter::successors(Some(0.3), |cutoff| Some(2.0 * cutoff + 0.4));
    for cutoff in cutoffs.take_while(|cutoff| *cutoff < periodogram.highest.min(times.len() as f64 / 4.0).max(0.5)) {
        let Ok(mut fast) = without_slow_part(&times, &values, cutoff) else { continue };
        for _wave in 0..3 {
            let Some(frequency) = periodogram.highest_peak(&fast) else { break };
            // What is left of a trend peaks near the cut-off.
            let trust = if frequency > 1.5 * cutoff { 1.0 } else { 0.3 };
            peaks.push((trust * remove_wave(&times, &mut fast, frequency), frequency));
        }
    }
    peaks.sort_by(|a, b| b.0.total_cmp(&a.0));
    let mut distinct: Vec<f64> = Vec::new();
    for (_, frequency) in peaks {
        distinct.extend(distinct.iter().all(|known| (known - frequency).abs() > 0.5).then_some(frequency));
    }
    distinct.into_iter().take(MOST_PERIODS).map(|frequency| (last - first) / frequency).collect()
}

/// What a smoother leaves whose signal equals its noise at the frequency `cutoff`. The times run from 0 to 1.
fn without_slow_part(times: &[f64], values: &[f64], cutoff: f64) -> Result<Vec<f64>> {
    // Far above its rate λ = √5/ℓ, the kernel's spectrum is 16λ⁵/3ω⁶.
    let (radians, rate) = (TAU * cutoff, TAU * cutoff / 10.0);
    let noise = 16.0 / 3.0 * rate.powi(5) / radians.powi(6) * times.len() as f64;
    let smoother = GaussianProcess::builder(Matern52::new(5f64.sqrt() / rate)).noise_variance(noise).build()?;
    let slow = smoother.condition(times, values)?.predict_mean(times)?;
    Ok(values.iter().zip(slow).map(|(value, slow)| value - slow).collect())
}

/// Subtracts a sinusoid, and returns the share of the sum of squares that went with it.
fn remove_wave(times: &[f64], values: &mut [f64], frequency: f64) -> f64 {
    let before = dot(values, values);
    let (sines, cosines): (Vec<f64>, Vec<f64>) = times.iter().map(|time| (TAU * frequency * time).sin_cos()).unzip();
    for wave in [&sines, &cosines, &sines] {
        add_scaled(values, -dot(values, wave) / dot(wave, wave).max(f64::MIN_POSITIVE), wave);
    }
    1.0 - dot(values, values) / before
}

/// |Σ y exp(2πift)|², from an FFT of the series on a fine grid. The times run from 0 to 1.
struct Periodogram<'a> {
    times: &'a [f64],
    /// The highest frequency that is of interest.
    highest: f64,
    /// The grid's cells in one unit of time.
    cells: f64,
    fft: Arc<dyn Fft<f64>>,
}

impl<'a> Periodogram<'a> {
    fn new(times: &'a [f64], highest: f64) -> Self {
        // Padding gives up to four frequencies for each cycle over the span, so that a peak is hit near its top.
        let length = ((16.0 * highest) as usize).min((128 * times.len()).max(1 << 18)).min(LONGEST).next_power_of_two();
        let cells = (4.0 * highest).min(length as f64 / 2.0);
        Self { times, highest: highest.min(cells / 2.0), cells, fft: FftPlanner::new().plan_fft_forward(length) }
    }

    fn highest_peak(&self, values: &[f64]) -> Option<f64> {
        let mut grid = vec![Complex::ZERO; self.fft.len()];
        for (time, value) in self.times.iter().zip(values) {
            // Tapering the ends keeps a strong peak's side lobes from passing for peaks.
            let (position, value) = (time * self.cells, value * (PI * (0.05 + 0.9 * time)).sin());
            grid[position as usize].re += value * (1.0 - position.fract());
            grid[position as usize + 1].re += value * position.fract();
        }
        self.fft.process(&mut grid);
        let (step, power) = (self.cells / grid.len() as f64, |k: usize| grid[k].norm_sqr());
        let peaks =
            (1..=(self.highest / step) as usize).filter(|&k| power(k) > power(k - 1) && power(k) >= power(k + 1));
        let k = peaks.max_by(|&a, &b| power(a).total_cmp(&power(b)))?;
        // The top of a parabola through the three highest values.
        Some((k as f64 + 0.5 * (power(k + 1) - power(k - 1)) / (2.0 * power(k) - power(k - 1) - power(k + 1))) * step)
    }
}
