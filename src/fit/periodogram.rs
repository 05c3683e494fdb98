//! Likely periods and plane waves in unevenly spaced data: the peaks of the periodogram |Σ y exp(2πi fᵀx)|².

use std::f64::consts::{PI, TAU};
use std::sync::Arc;

use ndarray::{ArrayD, Axis, Dimension};
use rustfft::num_complex::Complex;
use rustfft::{Fft, FftPlanner};

use crate::core::vectors::{add_scaled, dot, extremes};
use crate::error::Result;
use crate::kernel::Matern52;
use crate::model::GaussianProcess;

/// The longest transform, which bounds the time and the memory.
const LONGEST: usize = 1 << 22;
const MOST_PERIODS: usize = 8;
/// With more columns than this in one transform, each would have too few cells to hold two cycles.
const MOST_AXES: usize = 6;
/// Stands in for no cycles at all along a column, so that the wavelength is finite.
const FEWEST_CYCLES: f64 = 0.01;

/// Periods down to the `shortest`, likeliest first. A trend would drown a weak cycle, and so would a strong cycle. So
/// the series is searched without its slow part, for ever faster cut-offs, and then without its strongest waves too.
pub(super) fn likely_periods(times: &[f64], values: &[f64], shortest: f64) -> Vec<f64> {
    let (first, last) = extremes(times);
    let mut series: Vec<_> = times.iter().map(|time| (time - first) / (last - first)).zip(values).collect();
    series.sort_unstable_by(|a, b| a.0.total_cmp(&b.0).then(a.1.total_cmp(b.1)));
    let (times, values): (Vec<f64>, Vec<f64>) = series.into_iter().unzip();
    let periodogram = Periodogram::new([(&times[..], (last - first) / shortest)].into_iter());
    let highest = periodogram.axes[0].highest;

    let mut peaks = Vec::new();
    let cutoffs = std::iter::successors(Some(0.3), |cutoff| Some(2.0 * cutoff + 0.4));
    for cutoff in cutoffs.take_while(|cutoff| *cutoff < highest.min(times.len() as f64 / 4.0).max(0.5)) {
        let Ok(mut fast) = without_slow_part(&times, &values, cutoff) else { continue };
        for _wave in 0..3 {
            let Some(&[frequency]) = periodogram.peaks(&fast).first().map(Vec::as_slice) else { break };
            // What is left of a trend peaks near the cut-off.
            let trust = if frequency > 1.5 * cutoff { 1.0 } else { 0.3 };
            peaks.push((trust * periodogram.remove_wave(&mut fast, &[frequency]), frequency));
        }
    }
    peaks.sort_by(|a, b| b.0.total_cmp(&a.0));
    let mut distinct: Vec<f64> = Vec::new();
    for (_, frequency) in peaks {
        distinct.extend(distinct.iter().all(|known| (known - frequency).abs() > 0.5).then_some(frequency));
    }
    distinct.into_iter().take(MOST_PERIODS).map(|frequency| (last - first) / frequency).collect()
}

/// Plane waves cos(2π Σⱼ xⱼ/pⱼ + φ), likeliest first: each has a signed wavelength pⱼ, down to the `shortest`, for every
/// column. They are peaks once a linear trend, and then the strongest waves, are removed. A constant column gets 1.
pub(super) fn likely_waves(columns: &[&[f64]], values: &[f64], shortest: &[f64]) -> Vec<Vec<f64>> {
    let ranges = columns.iter().map(|column| extremes(*column)).enumerate().filter(|(_, (low, high))| high > low);
    let varying: Vec<(usize, f64, Vec<f64>)> = ranges
        .map(|(j, (low, high))| (j, high - low, columns[j].iter().map(|x| (x - low) / (high - low)).collect()))
        .collect();
    let mut values = values.to_vec();
    let mut trend = vec![vec![1.0; values.len()]];
    for (_, _, column) in &varying {
        let mut column = column.clone();
        trend.iter().for_each(|earlier| project_out(&mut column, earlier));
        trend.push(column);
    }
    trend.iter().for_each(|basis| project_out(&mut values, basis));

    let mut flat = vec![1.0; columns.len()];
    varying.iter().for_each(|(j, span, _)| flat[*j] = span / FEWEST_CYCLES);
    let mut waves = Vec::new();
    for group in varying.chunks(MOST_AXES) {
        let periodogram = Periodogram::new(group.iter().map(|(j, span, column)| (&column[..], span / shortest[*j])));
        let mut rest = values.clone();
        for _wave in 0..3 {
            // Evenly spread points have aliases that are nearly as high, so the runners-up count too.
            let (peaks, left) = (periodogram.peaks(&rest), dot(&rest, &rest));
            for frequencies in peaks.iter().take(4) {
                let mut wavelengths = flat.clone();
                for ((j, span, _), cycles) in group.iter().zip(frequencies) {
                    wavelengths[*j] = span / cycles.abs().max(FEWEST_CYCLES).copysign(*cycles);
                }
                waves.push((left * periodogram.remove_wave(&mut rest.clone(), frequencies), wavelengths));
            }
            let Some(highest) = peaks.first() else { break };
            periodogram.remove_wave(&mut rest, highest);
        }
    }
    waves.sort_by(|a, b| b.0.total_cmp(&a.0));
    waves.into_iter().take(MOST_PERIODS).map(|(_, wavelengths)| wavelengths).collect()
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

fn project_out(values: &mut [f64], basis: &[f64]) {
    add_scaled(values, -dot(values, basis) / dot(basis, basis).max(f64::MIN_POSITIVE), basis);
}

/// The periodogram, from an FFT of the data spread onto a fine grid. Frequencies are in cycles over a column's span.
struct Periodogram<'a> {
    axes: Vec<GridAxis<'a>>,
}

struct GridAxis<'a> {
    /// The rows' coordinates, from 0 to 1.
    positions: &'a [f64],
    /// The highest frequency that is of interest.
    highest: f64,
    /// The grid's cells from 0 to 1. The rest of the transform is padding.
    cells: f64,
    fft: Arc<dyn Fft<f64>>,
}

impl GridAxis<'_> {
    /// The frequency at a place in the transform, whose second half holds the negative ones.
    fn frequency(&self, place: f64) -> f64 {
        let length = self.fft.len() as f64;
        (place - length * (place / length).round()) * (self.cells / length)
    }
}

impl<'a> Periodogram<'a> {
    /// For each column, its coordinates and the highest frequency wanted.
    fn new(columns: impl ExactSizeIterator<Item = (&'a [f64], f64)>) -> Self {
        let (exponent, mut planner) = ((columns.len() as f64).recip(), FftPlanner::new());
        let axis = |(positions, highest): (&'a [f64], f64)| {
            let longest = ((128 * positions.len()).clamp(1 << 18, LONGEST).next_power_of_two() as f64).powf(exponent);
            // Padding gives up to four frequencies for each cycle over the span, so that a peak is hit near its top.
            let length =
                ((16.0 * highest).min(longest) as usize).next_power_of_two().clamp(4, longest.round() as usize);
            let cells = (4.0 * highest).min(length as f64 / 2.0);
            GridAxis { positions, highest: highest.min(cells / 2.0), cells, fft: planner.plan_fft_forward(length) }
        };
        Self { axes: columns.map(axis).collect() }
    }

    fn powers(&self, values: &[f64]) -> ArrayD<f64> {
        let mut grid = ArrayD::<Complex<f64>>::zeros(self.axes.iter().map(|axis| axis.fft.len()).collect::<Vec<_>>());
        let mut cell = grid.raw_dim();
        for (row, value) in values.iter().enumerate() {
            // Tapering the ends keeps a strong peak's side lobes from passing for peaks.
            let taper: f64 = self.axes.iter().map(|axis| (PI * (0.05 + 0.9 * axis.positions[row])).sin()).product();
            let value = value * taper.powf((self.axes.len() as f64).recip());
            for corner in 0..1usize << self.axes.len() {
                let mut share = value;
                for (j, axis) in self.axes.iter().enumerate() {
                    let (position, side) = (axis.positions[row] * axis.cells, corner >> j & 1);
                    cell[j] = position as usize + side;
                    share *= [1.0 - position.fract(), position.fract()][side];
                }
                grid[&cell].re += share;
            }
        }
        // Each axis in turn comes last, where its lanes are contiguous.
        for GridAxis { fft, .. } in &self.axes {
            grid = grid.permuted_axes((1..self.axes.len()).chain([0]).collect::<Vec<_>>());
            if !grid.is_standard_layout() {
                grid = grid.as_standard_layout().into_owned();
            }
            fft.process(grid.as_slice_mut().expect("the layout is standard"));
        }
        grid.map(Complex::norm_sqr)
    }

    /// The local maxima but 0 with half the power of the highest, highest first. Their first frequency is not negative.
    fn peaks(&self, values: &[f64]) -> Vec<Vec<f64>> {
        let (powers, mut most, mut peaks) = (self.powers(values), 0.0, Vec::new());
        let half = powers.slice_axis(Axis(0), (..powers.shape()[0].div_ceil(2)).into());
        for (cell, &power) in half.indexed_iter().skip(1) {
            if power <= 0.5 * most {
                continue;
            }
            let along = |(j, axis): (usize, &GridAxis)| {
                let [before, after] = [axis.fft.len() - 1, 1].map(|step| {
                    let mut neighbour = cell.clone();
                    neighbour[j] = (cell[j] + step) % axis.fft.len();
                    powers[neighbour.slice()]
                });
                let is_peak = power > before && power >= after && axis.frequency(cell[j] as f64).abs() <= axis.highest;
                // The top of a parabola through the three values.
                is_peak
                    .then(|| axis.frequency(cell[j] as f64 + 0.5 * (after - before) / (2.0 * power - before - after)))
            };
            if let Some(frequencies) = self.axes.iter().enumerate().map(along).collect() {
                most = power.max(most);
                peaks.push((power, frequencies));
            }
        }
        peaks.sort_by(|a, b| b.0.total_cmp(&a.0));
        peaks.into_iter().take_while(|(power, _)| *power > 0.5 * most).map(|(_, frequencies)| frequencies).collect()
    }

    /// Subtracts a sinusoid, and returns the share of the sum of squares that went with it.
    fn remove_wave(&self, values: &mut [f64], frequencies: &[f64]) -> f64 {
        let (before, mut phases) = (dot(values, values), vec![0.0; values.len()]);
        self.axes.iter().zip(frequencies).for_each(|(axis, f)| add_scaled(&mut phases, TAU * f, axis.positions));
        let (sines, cosines): (Vec<f64>, Vec<f64>) = phases.into_iter().map(f64::sin_cos).unzip();
        [&sines, &cosines, &sines].into_iter().for_each(|wave| project_out(values, wave));
        1.0 - dot(values, values) / before
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_plane_wave_is_found_in_any_direction_beside_a_trend() {
        let flat = f64::INFINITY;
        for wave in [&[2.0, 3.0][..], &[2.0, -3.0], &[flat, 0.5], &[1.0, -2.0, 3.0], &[4.0, -5.0, flat, -3.0, 6.0]] {
            let column =
                |root: &f64| (1..=200).map(|i| 6.0 * (f64::from(i * i) * root.sqrt()).fract()).collect::<Vec<_>>();
            let columns: Vec<_> = [2.0, 3.0, 5.0, 7.0, 11.0][..wave.len()].iter().map(column).collect();
            let cycles = |i: usize, wave: &[f64]| columns.iter().zip(wave).map(|(x, p)| x[i] / p).sum::<f64>();
            let value = |i: usize| (TAU * cycles(i, wave)).cos() + 0.14 * ((i * i) as f64).sin() + 9.0 * columns[0][i];
            let (values, views): (Vec<_>, Vec<_>) =
                ((0..200).map(value).collect(), columns.iter().map(|x| &x[..]).collect());
            let found = likely_waves(&views, &values, &[0.4; 5]);
            // A local search finds the top from within a quarter of a cycle over the span.
            let is_near = |found: &Vec<f64>| {
                [6.0, -6.0].iter().any(|span| found.iter().zip(wave).all(|(a, b)| (6.0 / a - span / b).abs() < 0.25))
            };
            assert!(is_near(&found[0]), "{found:?} for {wave:?}");
        }
    }
}
