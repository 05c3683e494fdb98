//! One built-in kernel as a linear stochastic differential equation, whose first state is the function.
//!
//! The state drifts by dx = Fx du and has the stationary covariance P∞. Across a gap it becomes Ax, with A = exp(Fu),
//! plus noise of covariance Q = P∞ − A P∞ Aᵀ. That difference would cancel over a short gap, so Q has a closed form.

use std::f64::consts::TAU;

use super::stack::Batch;
use super::{BLOCK, MAX_STATES};
use crate::core::simd::{Lanes, Real, Simd};
use crate::kernel::covariance::Leaf;
use crate::kernel::families::oscillator::Motion;
use crate::kernel::family::{Dynamics, Role};

/// e⁻ᵘ counts as 0 from here on, which keeps subnormal numbers out of the recursions.
const FORGOTTEN: f64 = 80.0;

/// The leaf of a kernel or one of its harmonics, for a variance of 1.
#[derive(Clone, Copy, Debug)]
pub(super) struct Process {
    dynamics: Dynamics,
    /// The multiple of the kernel's frequency at which it turns.
    pub(super) harmonic: f64,
    pub(super) dimension: usize,
    pub(super) variance: f64,
    /// The derivative of that by the kernel's variance, and by a parameter at this place in a gradient.
    weight: f64,
    by_detail: Option<(usize, f64)>,
    /// The length scale or the period. In one column its sign makes no difference.
    scale: f64,
    /// Turns a gap into u.
    pub(super) rate: f64,
    /// The place of its variance in a gradient, which also tells its kernel from others.
    pub(super) first_parameter: usize,
    /// The place of its first cell among those of a system.
    pub(super) first_cell: usize,
    /// The places of its scale and its shape in a gradient.
    scale_and_shape: [Option<usize>; 2],
}

/// One entry of a process's matrices.
#[derive(Clone, Copy)]
#[repr(align(64))]
pub(super) struct Cell {
    /// Of A.
    pub(super) transition: Batch,
    /// Of Q.
    pub(super) noise: Batch,
    /// Of ∂A/∂ζ.
    by_damping: Batch,
}

impl Cell {
    pub(super) const ZERO: Self = Self { transition: Batch::ZERO, noise: Batch::ZERO, by_damping: Batch::ZERO };
}

impl Process {
    /// Independent processes that add up to the kernel: none if it has no state-space form.
    pub(super) fn of(leaf: &Leaf) -> Vec<Self> {
        let kernel = leaf.part.built_in().filter(|kernel| leaf.axes.len() <= 1 && kernel.geometries() == 0);
        let Some((kernel, dynamics)) = kernel.and_then(|kernel| Some((kernel, (kernel.family.state_space)(kernel)?)))
        else {
            return Vec::new();
        };
        let position = |role| Some(leaf.first_parameter + kernel.position(role, 0)?);
        let (dimension, rate) = match dynamics {
            Dynamics::Cascade { states } => (states, ((2 * states - 1) as f64).sqrt()),
            Dynamics::Oscillator { .. } | Dynamics::Rotation | Dynamics::Harmonics { .. } => (2, TAU),
            Dynamics::Level { .. } => (1, 0.0),
        };
        let whole = Self {
            dynamics,
            harmonic: 1.0,
            dimension,
            variance: kernel.variance(),
            weight: 1.0,
            by_detail: None,
            scale: kernel.unit(0),
            rate: rate / kernel.unit(0).abs(),
            first_parameter: leaf.first_parameter,
            first_cell: 0,
            scale_and_shape: [Role::Scale, Role::Shape].map(position),
        };
        let Dynamics::Harmonics { concentration } = dynamics else { return vec![whole] };
        let by_length = -2.0 * concentration / kernel.scale(0) * whole.variance;
        let harmonic = |(j, [weight, slope]): (usize, [f64; 2])| Self {
            dynamics: if j == 0 { Dynamics::Level { memory: f64::INFINITY } } else { dynamics },
            harmonic: j as f64,
            dimension: if j == 0 { 1 } else { 2 },
            variance: whole.variance * weight,
            weight,
            by_detail: position(Role::Scale).map(|place| (place, slope * by_length)),
            rate: whole.rate * j as f64,
            scale_and_shape: [position(Role::Shift), None],
            ..whole
        };
        harmonic_weights(concentration).into_iter().enumerate().map(harmonic).collect()
    }

    /// Whether a long gap makes its state independent of what it was.
    pub(super) fn forgets(&self) -> bool {
        match self.dynamics {
            Dynamics::Cascade { .. } | Dynamics::Oscillator { .. } => true,
            Dynamics::Rotation | Dynamics::Harmonics { .. } => false,
            Dynamics::Level { memory } => memory.is_finite(),
        }
    }

    /// Passes on a derivative by its variance.
    pub(super) fn pull_back_variance(&self, by_variance: f64, gradient: &mut [f64]) {
        let places = [(self.first_parameter, self.weight)].into_iter().chain(self.by_detail);
        places.for_each(|(place, slope)| gradient[place] += by_variance * slope);
    }

    /// The row and the column of each cell.
    pub(super) fn cells(&self) -> impl Iterator<Item = (usize, usize)> + use<> {
        let size = self.dimension;
        (0..size).flat_map(move |i| (0..size).map(move |j| (i, j)))
    }

    /// An entry of P∞.
    #[inline(always)]
    pub(super) fn stationary(&self, i: usize, j: usize) -> f64 {
        match (self.dynamics, self.dimension) {
            (Dynamics::Cascade { .. }, 2) => [[1.0, 1.0], [1.0, 2.0]][i][j],
            (Dynamics::Cascade { .. }, 3) => [[3.0, 3.0, 2.0], [3.0, 4.0, 4.0], [2.0, 4.0, 8.0]][i][j] / 3.0,
            (
                Dynamics::Cascade { .. }
                | Dynamics::Oscillator { .. }
                | Dynamics::Rotation
                | Dynamics::Harmonics { .. }
                | Dynamics::Level { .. },
                _,
            ) => f64::from(i == j),
        }
    }

    /// An entry of F.
    pub(super) fn drift(&self, i: usize, j: usize) -> f64 {
        match self.dynamics {
            Dynamics::Cascade { .. } => f64::from(i + 1 == j) - f64::from(i == j),
            Dynamics::Oscillator { damping } => [[0.0, 1.0], [-1.0, -2.0 * damping]][i][j],
            Dynamics::Rotation | Dynamics::Harmonics { .. } => [[0.0, 1.0], [-1.0, 0.0]][i][j],
            Dynamics::Level { .. } => 0.0,
        }
    }

    /// Writes A and Q for each gap. An infinite gap, as before the first row, gives 0 and P∞.
    #[inline(always)]
    pub(super) fn discretise<S: Simd>(&self, simd: S, gaps: &Batch, cells: &mut [Cell]) {
        for at in (0..BLOCK).step_by(Lanes::<S, 4>::WIDTH) {
            let zero = Lanes::<S, 4>::zero(simd);
            let (gap, one) = (zero.load(&gaps.0[at..]), zero.splat(1.0));
            let u = gap * self.rate;
            macro_rules! store {
                ($matrix:ident = $entries:expr) => {
                    for (cell, entry) in cells.iter_mut().zip($entries) {
                        entry.store(&mut cell.$matrix.0[at..]);
                    }
                };
            }
            match self.dynamics {
                Dynamics::Cascade { .. } => {
                    let (u, decay) = decayed(u);
                    let (powers, tails) =
                        ([decay, decay * u, decay * u * u * 0.5], poisson_tails(u * 2.0, decay * decay));
                    for i in 0..self.dimension {
                        for j in 0..self.dimension {
                            let Cell { transition, noise, .. } = &mut cells[i * self.dimension + j];
                            j.checked_sub(i).map_or(zero, |k| powers[k]).store(&mut transition.0[at..]);
                            (tails[2 * self.dimension - 2 - i - j] * self.stationary(i, j)).store(&mut noise.0[at..]);
                        }
                    }
                }
                Dynamics::Oscillator { damping: zeta } => {
                    let (u, (twice, decay)) = (u.at_most(1e100), decayed(u * (2.0 * zeta)));
                    let Motion { cos, sinc, lag } = Motion::after(u, zeta);
                    let (sin, lost) = (sinc * u, poisson_tails(twice, decay)[0]);
                    let (position, velocity, damped) = (cos + sin * zeta, cos - sin * zeta, sin * (2.0 * zeta));
                    store!(transition = [position, sin, -sin, velocity]);
                    store!(noise = [lost - damped * position, damped * sin, damped * sin, lost + damped * velocity]);
                    let across = sin * u + lag * zeta;
                    store!(by_damping = [-lag, -across, across, across * (2.0 * zeta) - sin * 2.0 - lag]);
                }
                Dynamics::Rotation | Dynamics::Harmonics { .. } => {
                    let ((sin, cos), kept) = (
                        (gap * (2.0 * self.harmonic / self.scale.abs())).sin_cos_pi(),
                        gap.if_below(f64::INFINITY, one, zero),
                    );
                    store!(transition = [cos * kept, sin * kept, -sin * kept, cos * kept]);
                    store!(noise = [one - kept, zero, zero, one - kept]);
                }
                Dynamics::Level { memory } => {
                    store!(transition = [gap.if_below(memory, one, zero)]);
                    store!(noise = [gap.if_below(memory, zero, one)]);
                }
            }
        }
    }

    /// Passes derivatives by the entries of A on to the scale and the quality, in a gradient of the whole kernel.
    #[inline(always)]
    pub(super) fn pull_back(&self, gaps: &Batch, cells: &[Cell], by_cells: &[Batch], gradient: &mut [Batch]) {
        let (size, mut by_u) = (self.dimension, Batch::ZERO);
        for ((i, j), (&by_cell, cell)) in self.cells().zip(by_cells.iter().zip(cells)) {
            for k in (0..size).filter(|&k| self.drift(i, k) != 0.0) {
                by_u += by_cell * cells[k * size + j].transition * self.drift(i, k);
            }
            if let (Dynamics::Oscillator { damping: zeta }, Some(quality)) = (self.dynamics, self.scale_and_shape[1]) {
                gradient[quality] += by_cell * cell.by_damping * (-2.0 * zeta * zeta);
            }
        }
        if let Some(scale) = self.scale_and_shape[0] {
            let u = Batch::from_fn(|at| (gaps[at] * self.rate).min(1e100));
            gradient[scale] += by_u * u * -self.scale.recip();
        }
    }
}

/// The coefficients of cos jθ in exp(x cos θ − x), with their derivatives by x, until the rest is rounding (Solin and
/// Särkkä, 2014). They are e⁻ˣI₀(x) and then 2e⁻ˣIⱼ(x), whose ratios follow from Miller's backward recurrence. Far past the
/// limit of the states, only their number has any meaning.
fn harmonic_weights(x: f64) -> Vec<[f64; 2]> {
    let x = x.min((MAX_STATES as f64 / 8.0).powi(2));
    let count = (12.0 * x.sqrt()) as usize + 24;
    let mut bessels = vec![0.0; count + 1];
    (1..count).rev().for_each(|j| bessels[j] = x / (2.0 * j as f64 + x * bessels[j + 1]));
    bessels[0] = 1.0;
    (1..count).for_each(|j| bessels[j] *= bessels[j - 1]);
    let (total, mut tail) = (2.0 * bessels.iter().rev().sum::<f64>() - 1.0, 0.0);
    let last = bessels.iter().rposition(|bessel| {
        tail += 2.0 * bessel / total;
        tail > 0.5 * f64::EPSILON
    });
    let weight = |j: usize| {
        let slope = 0.5 * (bessels[j.abs_diff(1)] + bessels[j + 1]) - bessels[j];
        [bessels[j], slope].map(|each| each / total * if j == 0 { 1.0 } else { 2.0 })
    };
    (0..=last.unwrap_or(0)).map(weight).collect()
}

/// A finite stand-in for u, and e⁻ᵘ.
#[inline(always)]
fn decayed<R: Real>(u: R) -> (R, R) {
    (u.at_most(FORGOTTEN), u.if_below(FORGOTTEN, (-u).exp(), u.splat(0.0)))
}

/// Σₖ 5! xᵏ/(5 + k)!, to rounding for x up to ½.
const TAIL: [f64; 12] = {
    let (mut coefficients, mut k) = ([1.0; 12], 1);
    while k < 12 {
        coefficients[k] = coefficients[k - 1] / (5 + k) as f64;
        k += 1;
    }
    coefficients
};

/// The chances that a Poisson count with mean x exceeds 0, 1, … 4, given e⁻ˣ. Small ones keep all their digits.
#[inline(always)]
fn poisson_tails<R: Real>(x: R, decay: R) -> [R; 5] {
    let (mut chances, mut total) = ([decay; 6], x.splat(0.0));
    for k in 1..6 {
        total = total + chances[k - 1];
        chances[k] = chances[k - 1] * (x * (k as f64).recip());
    }
    let mut tails = [x.if_below(0.5, chances[5] * x.polynomial(TAIL), x.splat(1.0) - total); 5];
    for k in (0..4).rev() {
        tails[k] = tails[k + 1] + chances[k + 1];
    }
    tails
}
