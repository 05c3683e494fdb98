//! The far-reaching part of a kernel, as a sum of terms that are products of one kernel for each axis.
//!
//! Matérn and rational quadratic kernels are mixtures of Gaussians, which are such products. Taking the wide ones out
//! leaves a valid kernel that vanishes nearby. What was taken out is smooth, so its roots have low rank.

use ndarray::{Array2, ArrayView2, ArrayViewMut2, Axis, s};
use rand::rngs::SmallRng;
use rand_distr::{Distribution, StandardNormal};

use super::{Layout, root_of};
use crate::core::linalg::multiply_add;
use crate::core::parallel::blocks;
use crate::core::vectors::add_scaled;
use crate::draw::{built_in, variance};
use crate::error::Result;
use crate::input::Span;
use crate::kernel::covariance::Leaf;
use crate::kernel::family::{Rank, Separation};
use crate::kernel::{self, BuiltIn, Covariance, Form, Lag, Part, Rbf, Role, Tree};

/// Past this, a product of mixtures is left to padding.
const MOST_TERMS: usize = 4096;

/// The variance times a product of correlations.
#[derive(Clone)]
pub(super) struct Separable {
    pub(super) variance: f64,
    product: Tree<Leaf>,
}

/// The terms without which the kernel is valid, and below rounding from each `(axis, distance)` of `reach` on.
pub(super) fn split(tree: &Tree<Leaf>, reach: &[(usize, f64)]) -> Option<Vec<Separable>> {
    match tree {
        _ if reach.iter().all(|&(axis, distance)| has_vanished(tree, axis, distance)) => Some(Vec::new()),
        Tree::Leaf(leaf) => split_leaf(leaf, reach),
        Tree::Sum(terms) => Some(terms.iter().map(|term| split(term, reach)).collect::<Option<Vec<_>>>()?.concat()),
        // Every term that stays behind has a factor that vanishes.
        Tree::Product(factors) => factors[1..].iter().try_fold(split(&factors[0], reach)?, |left, factor| {
            let right = split(factor, reach).filter(|right| left.len() * right.len() <= MOST_TERMS)?;
            Some(left.iter().flat_map(|left| right.iter().map(|right| left.times(right))).collect())
        }),
    }
}

fn split_leaf(leaf: &Leaf, reach: &[(usize, f64)]) -> Option<Vec<Separable>> {
    let (kernel, variance) = (built_in(leaf), built_in(leaf).variance());
    let nearest = reach.iter().map(|&(axis, distance)| distance * inverse_scale(leaf, axis)).fold(f64::MAX, f64::min);
    let whole = || vec![Separable::of(variance, kernel.clone(), leaf.axes.clone())];
    let (shape, power) = match kernel.family.on_grid.separation {
        _ if kernel.is_rotated() => return None,
        Separation::GaussianMixture { shape, power } if nearest > 0.0 => (shape(kernel), power),
        Separation::Product => return Some(whole()),
        Separation::GaussianMixture { .. } | Separation::None => return (leaf.axes.len() < 2).then(whole),
    };
    let gaussian = |(logarithm, weight): (f64, f64)| {
        let narrowing = f64::exp(power * logarithm);
        let narrow = |axis: &kernel::Axis| kernel::Axis { inverse_scale: axis.inverse_scale * narrowing, ..*axis };
        (weight * (-0.5 * (nearest * narrowing).powi(2)).exp() > f64::EPSILON).then(|| {
            Separable::of(variance * weight, BuiltIn::new(Rbf::FAMILY), leaf.axes.iter().map(narrow).collect())
        })
    };
    Some(log_gamma_quadrature(shape).filter_map(gaussian).collect())
}

/// Nodes and weights for the logarithm of a gamma variable with mean 1. The trapezoid rule is exact to rounding.
fn log_gamma_quadrature(shape: f64) -> impl Iterator<Item = (f64, f64)> {
    let step = 0.7 / (shape + 10.0).sqrt();
    let node = |index: i32| f64::from(index) * step;
    let mut nodes: Vec<_> = (-400..400).map(node).map(|t| (t, (shape * (t - t.exp_m1())).exp())).collect();
    // Below the first node the weights form a geometric series, and the Gaussians are flat.
    nodes[0].1 /= -(-shape * step).exp_m1();
    let total: f64 = nodes.iter().map(|(_, weight)| weight).sum();
    nodes.into_iter().map(move |(t, weight)| (t, weight / total))
}

/// Whether the kernel is below rounding wherever two points are at least this far apart on the axis.
pub(super) fn has_vanished(tree: &Tree<Leaf>, axis: usize, distance: f64) -> bool {
    let envelope = |leaf: &Leaf| match built_in(leaf).family.on_grid.envelope {
        Some(bound) => built_in(leaf).variance() * bound(built_in(leaf), distance * inverse_scale(leaf, axis)),
        None => on_axis(&Tree::Leaf(leaf.clone()), axis, &[0.0], &[distance / overhang(leaf)])[[0, 0]],
    };
    tree.evaluate(&envelope) <= f64::EPSILON * variance(tree)
}

/// How many times further a contour of the kernel reaches along either axis than where it crosses that axis.
fn overhang(leaf: &Leaf) -> f64 {
    let [first @ kernel::Axis { lag: Lag::Rotated { cos, sin, .. }, .. }, second] = leaf.axes[..] else { return 1.0 };
    let elongation = first.inverse_scale / second.inverse_scale;
    (sin * cos * (elongation - elongation.recip())).hypot(1.0)
}

fn inverse_scale(leaf: &Leaf, axis: usize) -> f64 {
    leaf.axes.iter().find(|own| own.column == axis).map_or(0.0, |own| own.inverse_scale.abs())
}

/// The kernel, for points that differ only on this axis and have only that column.
fn restrict(tree: &Tree<Leaf>, axis: usize) -> Covariance {
    let (tree, flops_per_entry) = (tree.clone(), 50 * tree.size().1);
    Covariance { tree, flops_per_entry, width: 1, parameter_count: 0, has_custom_part: false, has_slopes: false }
        .along(axis)
}

pub(super) fn on_axis(tree: &Tree<Leaf>, axis: usize, a: &[f64], b: &[f64]) -> Array2<f64> {
    let mut matrix = Array2::zeros((a.len(), b.len()));
    restrict(tree, axis).fill_matrix(Span::new(a, a.len()), Span::new(b, b.len()), matrix.view_mut());
    matrix
}

impl Separable {
    fn of(variance: f64, kernel: BuiltIn, axes: Vec<kernel::Axis>) -> Self {
        let part = Part { name: String::new(), columns: None, form: Form::BuiltIn(kernel.with(Role::Variance, 1.0)) };
        Self { variance, product: Tree::Leaf(Leaf::new(part, axes, 0)) }
    }

    fn times(&self, other: &Self) -> Self {
        Self { variance: self.variance * other.variance, product: self.product.clone().times(other.product.clone()) }
    }

    /// One axis's factor of the correlations between two sets of coordinates.
    pub(super) fn correlations(&self, axis: usize, a: &[f64], b: &[f64]) -> Array2<f64> {
        on_axis(&self.product, axis, a, b)
    }

    /// Roughly the rank of that factor, over an interval of this length.
    pub(super) fn rank(&self, axis: usize, length: f64) -> f64 {
        let (mut bandwidth, mut harmonics) = (0.0, 1.0);
        for leaf in self.product.leaves().into_iter().filter(|leaf| inverse_scale(leaf, axis) > 0.0) {
            match built_in(leaf).family.on_grid.rank {
                Rank::Bandlimited => bandwidth = inverse_scale(leaf, axis).hypot(bandwidth),
                Rank::Harmonics(count) => harmonics *= count(inverse_scale(leaf, axis)),
                // Of the stationary kernels, only a sinusoid.
                Rank::Finite => harmonics *= 2.0,
                Rank::Full => return f64::INFINITY,
            }
        }
        harmonics * (1.0 + 2.5 * bandwidth * length + 6.0 * (bandwidth * length).min(1.0).sqrt())
    }

    /// Adds a draw to each row of both: a tensor of normal numbers, with each axis multiplied by its factor's root.
    pub(super) fn add_draws(
        &self,
        layout: &Layout,
        [mut at_nodes, mut at_loose]: [ArrayViewMut2<f64>; 2],
        rng: &mut SmallRng,
    ) -> Result<()> {
        let (mut roots, shape) = (Vec::new(), layout.lattice.shape());
        for (axis, levels) in layout.lattice.axes.iter().enumerate() {
            let loose = layout.loose.column(axis).iter().copied();
            let all: Vec<f64> = (0..levels.len()).map(|index| levels.offset(index)).chain(loose).collect();
            let root = root_of(&restrict(&self.product, axis), Span::new(&all, all.len()))?;
            roots.push(Array2::zeros((root.rank(), all.len())));
            root.apply(Array2::eye(root.rank()).view(), roots[axis].view_mut());
        }
        let (for_nodes, for_loose): (Vec<_>, Vec<_>) =
            roots.iter().zip(shape).map(|(root, levels)| root.view().split_at(Axis(1), levels)).unzip();
        let normals_per_draw: usize = roots.iter().map(Array2::nrows).product();
        let batch = ((1 << 20) / normals_per_draw.max(at_nodes.ncols())).max(1);
        let batches = at_nodes.axis_chunks_iter_mut(Axis(0), batch).zip(at_loose.axis_chunks_iter_mut(Axis(0), batch));
        for (at_nodes, at_loose) in batches {
            let normals = StandardNormal.sample_iter(&mut *rng).take(normals_per_draw * at_nodes.nrows());
            let normals: Vec<f64> = normals.map(|normal: f64| normal * self.variance.sqrt()).collect();
            add_at_nodes(&normals, &for_nodes, at_nodes);
            add_at_points(&normals, &for_loose, at_loose);
        }
        Ok(())
    }
}

/// A tensor with its first axis, of this length, along the rows.
fn unfold(tensor: &[f64], length: usize) -> ArrayView2<'_, f64> {
    ArrayView2::from_shape((length, tensor.len() / length), tensor).expect("the length is that of the first axis")
}

/// Each product replaces the tensor's first axis by a last one, so the axis of the draws moves from last to first.
fn add_at_nodes(tensor: &[f64], roots: &[ArrayView2<f64>], out: ArrayViewMut2<f64>) {
    let (root, rest) = (roots[0], unfold(tensor, roots[0].nrows()).reversed_axes());
    if roots.len() == 1 {
        let out = out.into_shape_with_order((rest.nrows(), root.ncols())).expect("the layout is standard");
        return multiply_add(out, 1.0, rest, root);
    }
    let mut next = Array2::zeros((rest.nrows(), root.ncols()));
    multiply_add(next.view_mut(), 1.0, rest, root);
    add_at_nodes(&next.into_raw_vec_and_offset().0, &roots[1..], out);
}

/// As [`add_at_nodes`], for points that each have their own column of every root.
fn add_at_points(tensor: &[f64], roots: &[ArrayView2<f64>], mut out: ArrayViewMut2<f64>) {
    let tensor = unfold(tensor, roots[0].nrows());
    for points in blocks(0..out.ncols(), 64) {
        let mut tensors = Array2::zeros((points.len(), tensor.ncols()));
        multiply_add(tensors.view_mut(), 1.0, roots[0].slice(s![.., points.clone()]).t(), tensor);
        for (point, tensor) in points.zip(tensors.rows()) {
            let values = roots[1..].iter().fold(tensor.to_vec(), |tensor, root| {
                let mut sum = vec![0.0; tensor.len() / root.nrows()];
                tensor.chunks(sum.len()).zip(root.column(point)).for_each(|(part, by)| add_scaled(&mut sum, *by, part));
                sum
            });
            out.column_mut(point).iter_mut().zip(values).for_each(|(out, value)| *out += value);
        }
    }
}
