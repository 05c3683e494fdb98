//! The covariances of values and slopes of a function (Rasmussen and Williams, section 9.4).
//!
//! The last column of a point says what is read there: 0 for the value, and j + 1 for the slope along column j. With
//! a + ε₁ and b + ε₂ in those columns, k(a, b) is a [`Jet`], one of whose four parts is the covariance. Sums and products
//! of kernels are those of jets. So are weights: Σ weights × covariances is the last part of a product of jets.

use super::{Axis, Covariance, Leaf, Pairs, Sums};
use crate::core::simd::{Lanes, Real, Simd, with_simd};
use crate::error::{Error, Result};
use crate::kernel::jet::Jet;
use crate::kernel::metric::{FAR, Metric, Term};
use crate::kernel::profile::Derivatives;
use crate::kernel::{BuiltIn, Role};

/// A profile's higher derivatives are infinite at a distance of 0, where they multiply 0. They are taken here instead.
const NEAR: f64 = 1e-100;

impl Covariance {
    /// The kernel for points with one more column, if the function has slopes along the columns where they are read.
    pub(crate) fn with_slopes_along(self, is_read: impl Fn(usize) -> bool) -> Result<Self> {
        for Leaf { part, axes, .. } in self.tree.leaves() {
            let Some(Axis { column, .. }) = axes.iter().find(|axis| is_read(axis.column)) else { continue };
            let fault = match part.built_in() {
                None => "is not a built-in kernel, so its derivatives are unknown",
                Some(kernel) if kernel.smoothness() <= 1.0 => "is too rough to have any",
                Some(_) => continue,
            };
            let reason = format!("{} {fault}; use `Matern32`, `Matern52` or `Rbf` there", part.name);
            return Err(Error::unsupported(format!("observe slopes along column {column}"), reason));
        }
        Ok(Self { width: self.width + 1, flops_per_entry: 6 * self.flops_per_entry, has_slopes: true, ..self })
    }

    /// The pairs, marked for tiles of jets if any of them reads a slope.
    pub(super) fn mark<'a>(&self, pairs: Pairs<'a>) -> Pairs<'a> {
        let reads_slopes =
            |column: &usize| [pairs.a, pairs.b].iter().any(|x| x.column(*column).iter().any(|r| *r != 0.0));
        Pairs { readings: self.has_slopes.then(|| self.width - 1).filter(reads_slopes), ..pairs }
    }
}

impl Pairs<'_> {
    /// Visits each pair's place in a tile, and the part of its jet that is its covariance.
    fn each_part(self, readings: usize, mut visit: impl FnMut(usize, usize)) {
        let [a, b] = [self.a, self.b].map(|x| x.column(readings));
        for row in 0..self.rows() {
            for at in 0..self.width {
                let [i, j] = self.places(row, at);
                visit(row * self.width + at, usize::from(a[i] != 0.0) + 2 * usize::from(b[j] != 0.0));
            }
        }
    }

    /// Writes the covariances among a tile of `jets`.
    pub(super) fn select(self, readings: usize, jets: &[f64], out: &mut [f64]) {
        self.each_part(readings, |place, part| out[place] = jets[part * self.len() + place]);
    }

    /// The jets whose products with others have as their last parts `weights` × the covariances.
    pub(super) fn spread(self, readings: usize, weights: &[f64]) -> Vec<f64> {
        let mut jets = vec![0.0; 4 * self.len()];
        self.each_part(readings, |place, part| jets[(3 - part) * self.len() + place] = weights[place]);
        jets
    }
}

/// Multiplies each jet of a tile by its factor.
pub(super) fn multiply_jets(jets: &mut [f64], factors: &[f64]) {
    let len = jets.len() / 4;
    with_simd!(|simd| for (zero, at) in steps(simd, len) {
        (Jet::load(zero, jets, at, len) * Jet::load(zero, factors, at, len)).store(jets, at, len);
    });
}

#[inline(always)]
fn steps<S: Simd>(simd: S, len: usize) -> impl Iterator<Item = (Lanes<S, 1>, usize)> {
    std::iter::repeat(Lanes::zero(simd)).zip((0..len).step_by(S::F64_LANES))
}

/// Takes the index of an axis, the axis, and two tiles.
type Visit<'a> = &'a mut dyn FnMut(usize, Axis, [&[f64]; 2]);

/// A built-in kernel's jets on one tile.
pub(super) struct Differentiated<'a> {
    kernel: &'a BuiltIn,
    leaf: &'a Leaf,
    pairs: Pairs<'a>,
    readings: usize,
    /// The jets of the summed metric.
    sums: Vec<f64>,
    profile: Derivatives,
}

impl<'a> Differentiated<'a> {
    /// Nothing for a tile of values, or for a kernel that no slope is taken of, whose jets are its values.
    pub(super) fn new(leaf: &'a Leaf, pairs: Pairs<'a>) -> Option<Self> {
        let (readings, kernel) = (pairs.readings?, leaf.part.built_in().filter(|_| leaf.outputs.is_none())?);
        let (metric, shift, mut sums) = (kernel.metric(), kernel.value(Role::Shift), vec![0.0; 4 * pairs.len()]);
        with_simd!(|simd| for row in 0..pairs.rows() {
            for (zero, at) in steps(simd, pairs.width) {
                let mut sum = Jet([zero; 4]);
                for axis in &leaf.axes {
                    let [left, right] = term(pairs, readings, (*axis, metric, shift), (zero, row, at)).factors;
                    sum = left * right + sum;
                }
                sum.store(&mut sums, row * pairs.width + at, (row + 1) * pairs.width);
            }
        });
        let least = if metric.power() == 2 { NEAR } else { f64::MIN };
        sums[..pairs.len()].iter_mut().for_each(|sum| *sum = sum.clamp(least, FAR));
        let profile = (kernel.family.profile.derivatives)(kernel.constants(), &leaf.octaves, &sums[..pairs.len()]);
        Some(Self { kernel, leaf, pairs, readings, sums, profile })
    }

    /// The jets of `factor` × the function of the metric whose derivatives start at this place in the profile's.
    fn composed(&self, first: usize, factor: f64) -> Vec<f64> {
        let (len, mut jets, tiles) = (self.pairs.len(), vec![0.0; self.sums.len()], &self.profile[first..first + 3]);
        with_simd!(|simd| for (zero, at) in steps(simd, len) {
            let derivatives = [zero.load(&tiles[0][at..]), zero.load(&tiles[1][at..]), zero.load(&tiles[2][at..])];
            (Jet::load(zero, &self.sums, at, len).compose(derivatives) * factor).store(&mut jets, at, len);
        });
        jets
    }

    pub(super) fn fill(&self, out: &mut [f64]) {
        let bias = self.kernel.value(Role::Bias);
        out.copy_from_slice(&self.composed(0, self.kernel.variance()));
        out[..self.pairs.len()].iter_mut().for_each(|value| *value += bias);
    }

    /// Adds weights × ∂k/∂θ to the sums of each parameter θ.
    pub(super) fn add_derivatives(&self, weights: &[f64], mut sums: Sums) {
        let (last, kernel) = (3 * self.pairs.len(), self.kernel);
        for (role, first, factor) in [(Role::Variance, 0, 1.0), (Role::Shape, 4, kernel.variance())] {
            if let Some(parameter) = kernel.position(role, 0) {
                let mut jets = self.composed(first, factor);
                multiply_jets(&mut jets, weights);
                sums.add_tile(parameter, &jets[last..]);
            }
        }
        kernel.position(Role::Bias, 0).into_iter().for_each(|parameter| sums.add_tile(parameter, &weights[last..]));
        self.pull_to_terms(weights, false, &mut |index, _, [by_scale, by_shift]| {
            let targets =
                [(kernel.position(Role::Scale, index), by_scale), (kernel.position(Role::Shift, 0), by_shift)];
            targets
                .into_iter()
                .for_each(|(parameter, tile)| parameter.into_iter().for_each(|at| sums.add_tile(at, tile)));
        });
    }

    /// Adds weights × ∂k/∂b to the sums of each column.
    pub(super) fn add_slopes(&self, weights: &[f64], mut sums: Sums) {
        self.pull_to_terms(weights, true, &mut |_, axis, [by_own, by_partner]| {
            sums.add_tile(axis.column, by_own);
            sums.add_tile(axis.partner, by_partner);
        });
    }

    /// Visits each axis with two tiles of weights × ∂k through its term: by b in its column and in its partner, or else
    /// by its scale and by the shift.
    fn pull_to_terms(&self, weights: &[f64], is_by_b: bool, visit: Visit) {
        let (pairs, metric, shift) = (self.pairs, self.kernel.metric(), self.kernel.value(Role::Shift));
        let (mut by_metric, mut tiles) =
            (self.composed(1, self.kernel.variance()), [(); 2].map(|()| vec![0.0; pairs.len()]));
        multiply_jets(&mut by_metric, weights);
        for (index, &axis) in self.leaf.axes.iter().enumerate() {
            let by_scale = axis.inverse_scale * f64::from(-metric.power());
            with_simd!(|simd| for row in 0..pairs.rows() {
                for (zero, at) in steps(simd, pairs.width) {
                    let (start, end) = (row * pairs.width + at, (row + 1) * pairs.width);
                    let term = term(pairs, self.readings, (axis, metric, shift), (zero, row, at));
                    let changes = match is_by_b {
                        true => [term.half_by_b * 2.0, term.half_by_partner * 2.0],
                        false => [term.factors[0] * term.factors[1] * by_scale, term.by_shift],
                    };
                    for (tile, change) in tiles.iter_mut().zip(changes) {
                        (Jet::load(zero, &by_metric, start, end) * change).0[3].store(&mut tile[start..end]);
                    }
                }
            });
            visit(index, axis, [&tiles[0], &tiles[1]]);
        }
    }
}

/// An axis's term for the pairs of `row`, from the pair `at` on.
#[inline(always)]
fn term<S: Simd>(
    pairs: Pairs,
    readings: usize,
    (axis, metric, shift): (Axis, Metric, f64),
    (zero, row, at): (Lanes<S, 1>, usize, usize),
) -> Term<Jet<Lanes<S, 1>>> {
    let read = pairs.load(zero, readings, row, at);
    let own = seeded(pairs.load(zero, axis.column, row, at), read, axis.column);
    let other = if axis.partner == axis.column {
        own
    } else {
        seeded(pairs.load(zero, axis.partner, row, at), read, axis.partner)
    };
    axis.term(metric, own, other, shift)
}

/// a + ε₁ and b + ε₂, each only where it reads the slope along this column.
#[inline(always)]
fn seeded<R: Real>([a, b]: [R; 2], [read_at_a, read_at_b]: [R; 2], column: usize) -> [Jet<R>; 2] {
    let (zero, one, code) = (a.splat(0.0), a.splat(1.0), (column + 1) as f64);
    [
        Jet([a, (read_at_a - code).abs().if_below(0.5, one, zero), zero, zero]),
        Jet([b, zero, (read_at_b - code).abs().if_below(0.5, one, zero), zero]),
    ]
}
