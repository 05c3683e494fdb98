//! Integrals of a function with one peak, given by its logarithm. The trapezoidal rule converges exponentially for a
//! smooth one (Trefethen and Weideman, 2014), and unlike Gauss–Hermite follows a skewed one as far as it reaches.

/// Nodes end where the logarithm has fallen by this much.
pub(super) const DEPTH: f64 = 20.0;
/// The step in standard deviations, which integrates a normal density to 10⁻¹⁴.
pub(super) const STEP: f64 = 0.75;
/// The step doubles after this many nodes, so that a long tail takes few more.
const RUN: usize = 256;
const MOST_RUNS: usize = 60;
const MOST_MOVES: usize = 600;

pub(super) type Logarithm<'a> = &'a dyn Fn(f64) -> f64;

/// About where the function is highest, its logarithm there, and the standard deviation of a normal curve like it.
#[derive(Clone, Copy, Debug)]
pub(super) struct Peak {
    pub(super) centre: f64,
    pub(super) height: f64,
    pub(super) width: f64,
}

impl Peak {
    /// A pattern search from a guess. It needs no derivative, and takes three values if the guess is good.
    pub(super) fn find(log: Logarithm, mut centre: f64, mut width: f64) -> Self {
        let value = |at: f64| log(at).max(f64::NEG_INFINITY);
        let (mut height, mut has_shrunk) = (value(centre), false);
        for _ in 0..MOST_MOVES {
            let (left, right) = (value(centre - width), value(centre + width));
            if left.max(right) > height {
                (centre, height) = if left > right { (centre - width, left) } else { (centre + width, right) };
                width *= 2.0;
                continue;
            }
            match 2.0 * height - left - right {
                fall @ 0.25..4.0 => return Self { centre, height, width: width / fall.sqrt() },
                4.0.. if width > 1e-14 * centre.abs() => (width, has_shrunk) = (width / 3.0, true),
                _ if has_shrunk => break,
                _ => width *= 3.0,
            }
        }
        Self { centre, height, width }
    }

    /// Visits nodes outwards to a `depth`, with their offset from the centre and their weight against the height.
    pub(super) fn walk(self, log: Logarithm, step: f64, depth: f64, mut visit: impl FnMut(f64, f64)) {
        visit(0.0, step);
        for mut step in [-step, step] {
            let mut offset = 0.0;
            for node in 1..RUN * MOST_RUNS {
                offset += step;
                let (fall, before) = (self.height - log(self.centre + offset), step);
                step *= if node % RUN == 0 { 2.0 } else { 1.0 };
                if !(-700.0..depth).contains(&fall) {
                    break;
                }
                visit(offset, before.midpoint(step).abs() * (-fall).exp());
            }
        }
    }

    /// The logarithm of the integral, and the mean and the variance of the function as a density.
    pub(super) fn moments(self, log: Logarithm, step: f64) -> [f64; 3] {
        let mut sums = [0.0; 3];
        self.walk(log, step, DEPTH, |offset, weight| {
            sums = [sums[0] + weight, sums[1] + weight * offset, sums[2] + weight * offset * offset];
        });
        let shift = sums[1] / sums[0];
        [self.height + sums[0].ln(), self.centre + shift, sums[2] / sums[0] - shift * shift]
    }

    /// The mean of `of` under the function as a density.
    pub(super) fn average(self, log: Logarithm, step: f64, of: &dyn Fn(f64) -> f64) -> f64 {
        let (mut total, mut sum) = (0.0, 0.0);
        self.walk(log, step, DEPTH, |offset, weight| {
            (total, sum) = (total + weight, sum + weight * of(self.centre + offset));
        });
        sum / total
    }
}

/// The least value at which `is_reached` holds, to 13 digits. It gallops from a guess in steps that
/// start at `step`, and then bisects, with each trial moved by `snap`.
pub(super) fn threshold(is_reached: &dyn Fn(f64) -> bool, guess: f64, step: f64, snap: fn(f64) -> f64) -> f64 {
    let (is_above, mut near) = (is_reached(guess), guess);
    let mut step = if is_above { -step } else { step };
    while is_reached(near + step) == is_above && step.abs() < 1e125 {
        (near, step) = (near + step, 2.0 * step);
    }
    let (mut low, mut high) = if is_above { (near + step, near) } else { (near, near + step) };
    for _ in 0..44 {
        match snap(low.midpoint(high)) {
            middle if middle <= low || middle >= high => break,
            middle if is_reached(middle) => high = middle,
            middle => low = middle,
        }
    }
    high
}
