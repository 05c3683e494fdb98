//! A function that is a sum of random waves, which can be evaluated and differentiated anywhere.

mod sampler;

use std::f64::consts::PI;
use std::hash::{DefaultHasher, Hasher};

use ndarray::{ArrayView1, ArrayView2, ArrayViewMut1, ArrayViewMut2, Axis};

use crate::core::parallel;
use crate::core::simd::{Lanes, Real, Simd, with_simd};
use crate::core::vectors::{add_scaled, dot, multiply};
use crate::kernel::Coordinate;

/// Points in one task.
const BLOCK: usize = 64;

/// One set of waves for each term of the kernel's sum.
#[derive(Clone, Debug)]
pub(crate) struct Features(Vec<Waves>);

/// Σᵢ amplitudeᵢ cos(π phaseᵢ(x)) Π factorsᵢ(x), over a multiple of 32 waves.
#[derive(Clone, Debug)]
struct Waves {
    amplitudes: Vec<f64>,
    phases: Affine,
    /// One for each degree of a polynomial.
    factors: Vec<Affine>,
}

/// For each wave, a constant plus a slope times each input.
#[derive(Clone, Debug)]
struct Affine {
    constants: Vec<f64>,
    slopes: Vec<(Input, Vec<f64>)>,
}

#[derive(Clone, Debug)]
enum Input {
    /// A coordinate, counted from `origin`. Further than `near` from there, a plain product loses a phase's digits.
    Coordinate { coordinate: Coordinate, origin: f64, near: f64 },
    /// A large whole number that is as good as random for each value of these columns.
    Hash(Vec<usize>),
}

impl Features {
    /// Adds the value at each row of `x`.
    pub(crate) fn add_values(&self, x: ArrayView2<f64>, values: &mut [f64]) {
        let tasks = x.axis_chunks_iter(Axis(0), BLOCK).zip(values.chunks_mut(BLOCK));
        parallel::map(x.nrows() * self.flops_per_point(), tasks, |(x, values)| {
            let mut scratch = Default::default();
            for waves in &self.0 {
                for (value, point) in values.iter_mut().zip(x.rows()) {
                    *value += dot(waves.at(point, 0.0, None, &mut scratch), &waves.amplitudes);
                }
            }
        });
    }

    /// Adds the slopes at each row of `x`.
    pub(crate) fn add_slopes(&self, x: ArrayView2<f64>, mut slopes: ArrayViewMut2<f64>) {
        let tasks = x.axis_chunks_iter(Axis(0), BLOCK).zip(slopes.axis_chunks_iter_mut(Axis(0), BLOCK));
        parallel::map(x.nrows() * self.flops_per_point(), tasks, |(x, mut slopes)| {
            let mut scratch = Default::default();
            for waves in &self.0 {
                for (point, slopes) in x.rows().into_iter().zip(slopes.rows_mut()) {
                    waves.add_slopes(point, slopes, &mut scratch);
                }
            }
        });
    }

    fn flops_per_point(&self) -> usize {
        self.0.iter().map(|waves| waves.amplitudes.len() * (40 + 4 * waves.phases.slopes.len())).sum()
    }
}

impl Waves {
    /// The product rule. The slope of a cosine is the cosine a quarter of a turn later.
    fn add_slopes(&self, point: ArrayView1<f64>, mut slopes: ArrayViewMut1<f64>, scratch: &mut [Vec<f64>; 2]) {
        let factors = self.factors.iter().enumerate().map(|(index, factor)| (factor, Some(index), 0.0, 1.0));
        for (affine, skipped, lead, scale) in factors.chain([(&self.phases, None, 0.5, PI)]) {
            let others = self.at(point, lead, skipped, scratch);
            multiply(others, &self.amplitudes);
            for (input, by_input) in &affine.slopes {
                if let Input::Coordinate { coordinate, .. } = input {
                    coordinate.add_slopes(point, scale * dot(others, by_input), &mut slopes);
                }
            }
        }
    }

    /// Each wave without its amplitude or the `skipped` factor, and with `lead` added to its phase.
    fn at<'a>(
        &self,
        point: ArrayView1<f64>,
        lead: f64,
        skipped: Option<usize>,
        [waves, spare]: &'a mut [Vec<f64>; 2],
    ) -> &'a mut [f64] {
        self.phases.write(point, waves);
        with_simd!(|simd| take_cosines(simd, waves, lead));
        for (_, factor) in self.factors.iter().enumerate().filter(|(index, _)| Some(*index) != skipped) {
            factor.write(point, spare);
            multiply(waves, spare);
        }
        waves
    }
}

impl Affine {
    fn write(&self, point: ArrayView1<f64>, out: &mut Vec<f64>) {
        out.clone_from(&self.constants);
        for (input, slopes) in &self.slopes {
            let (value, near) = match *input {
                Input::Coordinate { coordinate, origin, near } => (coordinate.of(point) - origin, near),
                Input::Hash(ref columns) => (hash(point, columns), 0.0),
            };
            match value.abs() <= near {
                true => add_scaled(out, value, slopes),
                false => with_simd!(|simd| add_without_whole_turns(simd, out, value, slopes)),
            }
        }
    }
}

fn hash(point: ArrayView1<f64>, columns: &[usize]) -> f64 {
    let mut hasher = DefaultHasher::new();
    // Adding 0 turns −0 into 0.
    columns.iter().for_each(|&column| hasher.write_u64((point[column] + 0.0).to_bits()));
    (hasher.finish() >> 18) as f64
}

#[inline(always)]
fn take_cosines<S: Simd>(simd: S, phases: &mut [f64], lead: f64) {
    for phases in phases.chunks_exact_mut(Lanes::<S, 4>::WIDTH) {
        (Lanes::<S, 4>::zero(simd).load(phases) + lead).sin_cos_pi().1.store(phases);
    }
}

/// Adds `value` times each frequency to its phase. A fused instruction recovers what the product rounds away.
#[inline(always)]
fn add_without_whole_turns<S: Simd>(simd: S, phases: &mut [f64], value: f64, frequencies: &[f64]) {
    /// Adding and subtracting this rounds a number to an even one.
    const TO_EVEN: f64 = (3u64 << 52) as f64;
    let (zero, width) = (Lanes::<S, 4>::zero(simd), Lanes::<S, 4>::WIDTH);
    for (phases, frequencies) in phases.chunks_exact_mut(width).zip(frequencies.chunks_exact(width)) {
        let whole_turns = zero.load(frequencies) * value + TO_EVEN - TO_EVEN;
        (zero.load(frequencies).mul_add(zero.splat(value), -whole_turns) + zero.load(phases)).store(phases);
    }
}
