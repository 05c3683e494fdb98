//! A kernel made ready for points of one width, and evaluated a tile at a time. Solvers see a kernel only as this.

mod component;
mod matrices;
mod numerical;
mod pairs;
mod slopes;
#[cfg(test)]
mod tests;
mod vectorised;

use std::sync::Arc;

pub(crate) use matrices::Gram;
pub(super) use matrices::checked_matrix;
use numerical::Numerical;
pub(crate) use pairs::{Memo, Pairs, tiles};
use slopes::{Differentiated, multiply_jets};
use vectorised::Vectorised;

use super::bessel::Octaves;
use super::metric::Metric;
use super::outputs::Outputs;
use super::{Axis, BuiltIn, Form, Lag, Part, Tree};
use crate::core::vectors::{add_scaled, multiply};
use crate::error::{Error, Result};

#[derive(Clone, Debug)]
pub(crate) struct Covariance {
    pub(crate) tree: Tree<Leaf>,
    pub(crate) width: usize,
    /// The length of a gradient: all the kernel's parameters, fixed ones included, in the order of the tree.
    pub(crate) parameter_count: usize,
    /// A rough count, for deciding whether to share work among threads.
    pub(crate) flops_per_entry: usize,
    /// Whether a user's kernel is among the parts, so that the values can't be trusted.
    pub(crate) has_custom_part: bool,
    /// Whether the last column of a point says if the value or one of the [`slopes`] is read there.
    pub(crate) has_slopes: bool,
}

#[derive(Clone, Debug)]
pub(crate) struct Leaf {
    pub(crate) part: Part,
    /// Empty for a constant.
    pub(crate) axes: Vec<Axis>,
    /// Where the part's parameters start in a gradient.
    pub(crate) first_parameter: usize,
    /// What its tiles look up, if its profile or its metric has no formula.
    octaves: Octaves,
    outputs: Option<Arc<Outputs>>,
}

impl Leaf {
    pub(crate) fn new(part: Part, axes: Vec<Axis>, first_parameter: usize) -> Self {
        let outputs = part.built_in().filter(|kernel| kernel.family.metric == Metric::Table).map(Outputs::new);
        Self { part, axes, first_parameter, octaves: Octaves::default(), outputs: outputs.map(Arc::new) }
    }
}

impl Covariance {
    /// `parts` must have been validated.
    pub(crate) fn new(parts: &Tree<Part>, width: usize) -> Result<Self> {
        let (mut parameter_count, mut flops_per_entry, mut has_custom_part) = (0, 0, false);
        let tree = parts.try_map(&mut |part| {
            let mut part = part.clone();
            part.adopt_width(width)?;
            let axes = part.axes(width);
            flops_per_entry += match part.built_in() {
                Some(kernel) => 40 + kernel.metric().flops() * axes.len(),
                None => 400 + 40 * axes.len(),
            };
            has_custom_part |= part.built_in().is_none();
            let first_parameter = parameter_count;
            parameter_count += part.parameters_mut().len();
            Ok::<_, Error>(Leaf::new(part, axes, first_parameter))
        })?;
        Ok(Self { tree, width, parameter_count, flops_per_entry, has_custom_part, has_slopes: false })
    }

    /// The kernel for points that differ only in this column, and have no other. Its lags must be linear.
    pub(crate) fn along(&self, column: usize) -> Self {
        let mut tree = self.tree.clone();
        for leaf in tree.leaves_mut() {
            let inverse_scale = |axis: &Axis| match axis.lag {
                Lag::Rotated { cos, sin, .. } => {
                    let partner = leaf.axes.iter().find(|other| other.column == axis.partner).unwrap_or(axis);
                    (cos * axis.inverse_scale).hypot(sin * partner.inverse_scale)
                }
                _ => axis.inverse_scale,
            };
            let plain = |axis| Axis { column: 0, inverse_scale: inverse_scale(axis), lag: Lag::Difference, partner: 0 };
            leaf.axes = leaf.axes.iter().filter(|axis| axis.column == column).map(plain).collect();
        }
        Self { tree, width: 1, ..*self }
    }

    /// Writes the covariance of each pair. Tiles of about [`TILE`](crate::core::linalg::TILE) pairs are fastest.
    pub(crate) fn fill(&self, pairs: Pairs, out: &mut [f64]) {
        let pairs = self.mark(pairs);
        match pairs.readings {
            _ if pairs.len() == 0 => {}
            None => fill(&self.tree, pairs, &mut out[..pairs.len()]),
            Some(readings) => {
                let mut jets = vec![0.0; 4 * pairs.len()];
                fill(&self.tree, pairs, &mut jets);
                pairs.select(readings, &jets, out);
            }
        }
    }

    /// Adds Σ weights × ∂k/∂θ, over the pairs, to the entry of each parameter θ.
    pub(crate) fn add_gradient(&self, pairs: Pairs, weights: &[f64], gradient: &mut [f64]) {
        self.add_derivatives(pairs, &weights[..pairs.len()], gradient, 1);
    }

    /// Adds Σᵢ weightsᵢ ∂k(aᵢ, bⱼ)/∂θ to `out[θ * b.len() + j]`, for a grid of pairs with one weight for each point of
    /// `a`. Fixed parameters may be skipped.
    pub(crate) fn add_products(&self, pairs: Pairs, weights: &[f64], out: &mut [f64]) {
        let mut tile = Vec::with_capacity(pairs.len());
        weights[..pairs.rows()].iter().for_each(|weight| tile.resize(tile.len() + pairs.width, *weight));
        self.add_derivatives(pairs, &tile, out, pairs.width);
    }

    fn add_derivatives(&self, pairs: Pairs, weights: &[f64], out: &mut [f64], width: usize) {
        let pairs = self.mark(pairs);
        let jets = pairs.readings.map(|readings| pairs.spread(readings, weights));
        descend(&self.tree, pairs, jets.as_deref().unwrap_or(weights), &mut |leaf, weights| {
            let sums = Sums { values: &mut out[leaf.first_parameter * width..], width };
            if let Some(jets) = Differentiated::new(leaf, pairs) {
                return jets.add_derivatives(weights, sums);
            }
            let weights = &weights[weights.len() - pairs.len()..];
            match &leaf.part.form {
                Form::BuiltIn(kernel) => Vectorised::new(kernel, leaf).add_derivatives(pairs, weights, sums),
                Form::Custom(kernel) => Numerical::new(&**kernel, &leaf.axes, pairs).add_derivatives(weights, sums),
            }
        });
    }

    /// For one or two sets of a tile of weights and slopes, adds weights × ∂k(a, b)/∂b, summed over the tile's rows.
    /// The slopes hold one run of the tile's width for each column of the points.
    pub(crate) fn add_slopes(&self, pairs: Pairs, sets: &mut [(&[f64], &mut [f64])]) {
        let (pairs, ones) = (self.mark(pairs), vec![1.0; pairs.len()]);
        let of_values = |leaf: &Leaf, factor: &[f64], sets: &mut [(&[f64], &mut [f64])]| match &leaf.part.form {
            Form::BuiltIn(kernel) => Vectorised::new(kernel, leaf).add_slopes(pairs, factor, sets),
            Form::Custom(kernel) => Numerical::new(&**kernel, &leaf.axes, pairs).add_slopes(factor, sets),
        };
        let Some(readings) = pairs.readings else {
            return descend(&self.tree, pairs, &ones, &mut |leaf, factor| of_values(leaf, factor, sets));
        };
        for (weights, slopes) in sets {
            descend(
                &self.tree,
                pairs,
                &pairs.spread(readings, weights),
                &mut |leaf, weights| match Differentiated::new(leaf, pairs) {
                    Some(jets) => jets.add_slopes(weights, Sums { values: slopes, width: pairs.width }),
                    None => of_values(leaf, &weights[3 * pairs.len()..], &mut [(&ones, slopes)]),
                },
            );
        }
    }

    /// Succeeds if values that came from this kernel are finite. Only a user's kernel or an overflow makes others.
    pub(crate) fn ensure_finite<'a>(
        &self,
        what: &'static str,
        values: impl IntoIterator<Item = &'a f64>,
    ) -> Result<()> {
        Error::ensure_in_range(what, values).map_err(|overflow| match self.has_custom_part {
            true => {
                Error::invalid_kernel(format!("{what} is not finite; check that `eval` never gives NaN or infinity"))
            }
            false => overflow,
        })
    }

    /// The variance at every point, if it is known to be the same everywhere.
    pub(crate) fn stationary_variance(&self) -> Option<f64> {
        let of_leaf = |leaf: &Leaf| leaf.part.built_in().filter(|kernel| kernel.is_stationary()).map(BuiltIn::variance);
        let variance = self.tree.evaluate(&|leaf| of_leaf(leaf).unwrap_or(f64::NAN));
        (!variance.is_nan() && !self.has_slopes).then_some(variance)
    }

    pub(crate) fn is_stationary(&self) -> bool {
        self.stationary_variance().is_some()
    }
}

/// Where weighted derivatives are added up. Each parameter has `width` sums: one for the whole tile, or one for each of
/// its columns.
pub(super) struct Sums<'a> {
    values: &'a mut [f64],
    pub(super) width: usize,
}

impl Sums<'_> {
    pub(super) fn of(&mut self, parameter: usize) -> &mut [f64] {
        &mut self.values[parameter * self.width..][..self.width]
    }

    fn add_tile(&mut self, parameter: usize, tile: &[f64]) {
        match self.of(parameter) {
            [total] => *total += tile.iter().fold(0.0, |sum: f64, term| sum.algebraic_add(*term)),
            sums => tile.chunks(sums.len()).for_each(|row| add_scaled(sums, 1.0, row)),
        }
    }
}

/// How tiles of these pairs are multiplied.
fn multiplication(pairs: Pairs) -> fn(&mut [f64], &[f64]) {
    if pairs.readings.is_some() { multiply_jets } else { multiply }
}

fn fill(tree: &Tree<Leaf>, pairs: Pairs, out: &mut [f64]) {
    match tree {
        Tree::Leaf(leaf) if let Some(jets) = Differentiated::new(leaf, pairs) => jets.fill(out),
        Tree::Leaf(leaf) => {
            let (values, slopes) = out.split_at_mut(pairs.len());
            slopes.fill(0.0);
            match &leaf.part.form {
                Form::BuiltIn(kernel) => Vectorised::new(kernel, leaf).fill(pairs, values),
                Form::Custom(kernel) => Numerical::new(&**kernel, &leaf.axes, pairs).fill(values),
            }
        }
        Tree::Sum(children) | Tree::Product(children) => {
            fill(&children[0], pairs, out);
            let mut next = vec![0.0; out.len()];
            for child in &children[1..] {
                fill(child, pairs, &mut next);
                if let Tree::Sum(_) = tree { add_scaled(out, 1.0, &next) } else { multiplication(pairs)(out, &next) }
            }
        }
    }
}

/// The chain rule: hands each leaf the weights times the derivative of the tree by that leaf.
fn descend(tree: &Tree<Leaf>, pairs: Pairs, weights: &[f64], visit: &mut dyn FnMut(&Leaf, &[f64])) {
    match tree {
        _ if weights.is_empty() => {}
        Tree::Leaf(leaf) => visit(leaf, weights),
        Tree::Sum(terms) => terms.iter().for_each(|term| descend(term, pairs, weights, visit)),
        Tree::Product(factors) => {
            // Products of the factors before and after each one: dividing by it would fail where it is 0.
            let (mut values, mut before, multiply) = (Vec::new(), vec![weights.to_vec()], multiplication(pairs));
            for (index, factor) in factors.iter().enumerate() {
                values.push(vec![0.0; weights.len()]);
                fill(factor, pairs, &mut values[index]);
                before.push(before[index].clone());
                multiply(&mut before[index + 1], &values[index]);
            }
            let mut after = vec![1.0; pairs.len()];
            after.resize(weights.len(), 0.0);
            for ((factor, value), mut others) in factors.iter().zip(values).zip(before).rev() {
                multiply(&mut others, &after);
                descend(factor, pairs, &others, visit);
                multiply(&mut after, &value);
            }
        }
    }
}
