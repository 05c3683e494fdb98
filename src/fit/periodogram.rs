//! Likely periods of a series whose times may be uneven.

use std::f64::consts::PI;

use rustfft::FftPlanner;
use rustfft::num_complex::Complex;

/// The longest transform, which bounds the time and the memory.
const LONGEST: usize = 1 << 22;

/// The periods of the highest peaks, down to the `shortest`. A trend would drown a weak cycle, so the
/// series is also searched after taking lines out of ever shorter pieces.
pub(super) fn likely_periods(times: &[f64], values: &[f64], shortest: f64) -> Vec<f64> {
    let mut series: Vec<(f64, f64)> = times.iter().copied().zip(values.iter().copied()).collect();
    series.sort_unstable_by(|a, b| a.0.total_cmp(&b.0).then(a.1.total_cmp(&b.1)));
    let (count, span) = (series.len(), series[series.len() - 1].0 - series[0].0);
    let pieces =
        [(count, 3), ((24 * count).isqrt(), 2), (24, 2), (8, 2)].into_iter().filter(|(length, _)| *length <= count);
    let mut ranked: Vec<(usize, f64)> = Vec::new();
    for (length, wanted) in pieces.filter(|_| span > 0.0) {
        series.chunks_mut(count.div_ceil(count / length)).for_each(remove_line);
        for (rank, frequency) in peaks(&series, span, shortest).into_iter().take(wanted).enumerate() {
            if ranked.iter().all(|(_, known)| (known - frequency).abs() * span > 0.5) {
                ranked.push((rank, frequency));
            }
        }
    }
    ranked.sort_by_key(|(rank, _)| *rank);
    ranked.into_iter().map(|(_, frequency)| frequency.recip()).collect()
}

fn remove_line(piece: &mut [(f64, f64)]) {
    let start = piece[0].0;
    let mean =
        |of: &dyn Fn(f64, f64) -> f64| piece.iter().map(|&(t, y)| of(t - start, y)).sum::<f64>() / piece.len() as f64;
    let (centre, level) = (mean(&|t, _| t), mean(&|_, y| y));
    let slope = mean(&|t, y| (t - centre) * (y - level)) / mean(&|t, _| (t - centre).powi(2)).max(f64::MIN_POSITIVE);
    piece.iter_mut().for_each(|(t, y)| *y -= level + slope * (*t - start - centre));
}

/// The frequencies of the local maxima of |Σ y exp(2πift)|, highest first, from an FFT of the series on a fine grid.
fn peaks(series: &[(f64, f64)], span: f64, shortest: f64) -> Vec<f64> {
    // Padding gives up to eight frequencies for each cycle over the span, so that a peak is hit near its top.
    let length =
        ((64.0 * span / shortest) as usize).min((128 * series.len()).max(1 << 18)).min(LONGEST).next_power_of_two();
    let cell = (shortest / 8.0).max(2.0 * span / length as f64);
    let mut grid = vec![Complex::ZERO; length];
    for &(time, value) in series {
        let position = (time - series[0].0) / cell;
        // Tapering the ends keeps a strong peak's side lobes from passing for peaks.
        let value = value * (PI * (0.05 + 0.9 * position * cell / span)).sin();
        grid[position as usize].re += value * (1.0 - position.fract());
        grid[position as usize + 1].re += value * position.fract();
    }
    FftPlanner::new().plan_fft_forward(grid.len()).process(&mut grid);
    let step = (cell * grid.len() as f64).recip();
    let highest = ((1.0 / shortest / step) as usize).min(grid.len() / 2);
    let power: Vec<f64> = grid[..highest + 2].iter().map(Complex::norm_sqr).collect();
    let mut peaks: Vec<usize> =
        (1..=highest).filter(|&k| power[k] > power[k - 1] && power[k] >= power[k + 1]).collect();
    peaks.sort_by(|&a, &b| power[b].total_cmp(&power[a]));
    // The top of a parabola through the three highest values.
    let offset = |k: usize| 0.5 * (power[k + 1] - power[k - 1]) / (2.0 * power[k] - power[k - 1] - power[k + 1]);
    peaks.into_iter().map(|k| (k as f64 + offset(k)) * step).collect()
}
