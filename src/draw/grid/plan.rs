//! Where to cut the kernel. A longer reach makes the torus larger, and leaves fewer and smoother separable terms.
//!
//! Costs are in flops of a matrix product that take as long.

use super::Layout;
use super::embedding::BATCH;
use super::lattice::Levels;
use super::separable::{Separable, has_vanished, split};
use super::torus::Torus;
use crate::core::linalg::MEMORY_LIMIT;
use crate::core::vectors::extremes;
use crate::draw::variance;

/// The most numbers in a field on the torus, or in a tensor. Several are held at once.
const LARGEST: f64 = (MEMORY_LIMIT / 64) as f64;

pub(super) struct Plan {
    pub(super) terms: Vec<Separable>,
    /// For each axis, the steps from which on the rest of the kernel is below rounding.
    pub(super) reach: Vec<usize>,
    /// The shape of the torus, or nothing if the terms are the whole kernel.
    pub(super) torus: Vec<usize>,
    /// The loose points that it holds. The others are out of reach of those, and of the grid.
    pub(super) near: Vec<usize>,
    /// The most numbers that are held at once, beside the draws and further fields.
    pub(super) workspace: f64,
}

impl Plan {
    /// Nothing if a root of the covariance matrix is cheaper.
    pub(super) fn cheapest(layout: &Layout, anchors: usize, count: usize) -> Option<Self> {
        let (points, anchors, count) = (layout.lattice.points as f64, anchors as f64, count as f64);
        let (mut best, mut least, mut rank, mut previous) = (None, f64::INFINITY, points, Vec::new());
        let mut reach = vec![0; layout.lattice.axes.len()];
        // Multiples of 4 fill whole registers.
        for steps in (0..26).flat_map(|power| [4 << power, 6 << power]).filter(|steps| steps % 4 == 0) {
            for (axis, (levels, reach)) in layout.lattice.axes.iter().zip(&mut reach).enumerate() {
                if levels.len() > 1 && (*reach == 0 || !has_vanished(&layout.kernel.tree, axis, levels.offset(*reach)))
                {
                    *reach = steps;
                }
            }
            // From there on, the torus alone costs more.
            if reach == previous || 400.0 * nodes_within(&reach) > least {
                break;
            }
            previous.clone_from(&reach);
            let Some(mut plan) = Self::new(layout, reach.clone()) else { continue };
            if plan.torus.is_empty() {
                rank = rank.min(plan.terms.iter().map(|term| ranks(term, layout).iter().product::<f64>()).sum());
            }
            let cost = plan.cost(layout, count);
            if cost < least {
                (best, least) = (Some(plan), cost);
            }
        }
        let share = if rank < points { 2.0 } else { 0.5 };
        let dense = points * (anchors * anchors + rank * (share * (rank + 2.0 * (anchors + count)) + 100.0));
        best.filter(|_| least + count * anchors * (20.0 * anchors + 2.0 * points) < dense.min(count * 1e14))
    }

    fn new(layout: &Layout, reach: Vec<usize>) -> Option<Self> {
        let Layout { kernel, lattice, loose } = layout;
        let varying = || (0..reach.len()).filter(|&axis| reach[axis] > 0);
        let terms = split(&kernel.tree, &varying().map(|j| (j, lattice.axes[j].offset(reach[j]))).collect::<Vec<_>>())?;
        if terms.iter().map(|term| term.variance).sum::<f64>() >= (1.0 - 8.0 * f64::EPSILON) * variance(&kernel.tree) {
            return Some(Self { terms, reach, torus: Vec::new(), near: Vec::new(), workspace: 0.0 });
        }
        // The box to embed, in steps. It takes in each loose point that comes within reach.
        let mut sides: Vec<_> = lattice.axes.iter().map(|levels| (0.0, (levels.len() - 1) as f64)).collect();
        let (mut near, mut far) = (Vec::new(), (0..loose.len()).collect::<Vec<_>>());
        loop {
            let count = near.len();
            near.extend(far.extract_if(.., |point| {
                let at = |axis: usize| loose.column(axis)[*point] / lattice.axes[axis].step;
                let is_near = varying().all(|j| (sides[j].0 - at(j)).max(at(j) - sides[j].1) < reach[j] as f64);
                varying().filter(|_| is_near).for_each(|j| sides[j] = (sides[j].0.min(at(j)), sides[j].1.max(at(j))));
                is_near
            }));
            if near.len() == count {
                break;
            }
        }
        near.sort_unstable();
        let length = |((low, high), &reach): (&(f64, f64), &usize)| {
            Torus::fast_length(((high - low).ceil() as usize).max(reach) + reach + 1)
        };
        Some(Self { terms, torus: sides.iter().zip(&reach).map(length).collect(), reach, near, workspace: 0.0 })
    }

    /// The nodes within reach of a point.
    pub(super) fn patch_size(&self) -> f64 {
        nodes_within(&self.reach)
    }

    /// Notes the workspace. Infinite if the plan needs too much memory.
    fn cost(&mut self, layout: &Layout, count: f64) -> f64 {
        let (shape, loose, near) = (layout.lattice.shape(), layout.loose.len() as f64, self.near.len() as f64);
        let (mut cost, mut largest, nodes) = (5e6, 0.0f64, shape.iter().product::<usize>() as f64);
        for ranks in self.terms.iter().map(|term| ranks(term, layout)) {
            let mut tensor: f64 = ranks.iter().product();
            cost += count * (tensor * (150.0 + 2.0 * loose) + 20.0 * nodes);
            for (rank, &levels) in ranks.iter().zip(&shape) {
                let coordinates = levels as f64 + loose;
                largest = largest.max(tensor).max(coordinates * rank);
                tensor *= levels as f64 / rank;
                cost += 1e6 + coordinates * rank * (300.0 + 6.0 * rank) + count * 2.0 * tensor * rank;
            }
        }
        self.workspace = 3.0 * largest;
        if !self.torus.is_empty() {
            let (torus, terms) = (self.torus.iter().map(|&length| length as f64).product(), self.terms.len() as f64);
            let (fields, patch) = (count + 0.5 * near, layout.kernel.flops_per_entry as f64 + 40.0 + 2.0 * terms);
            let patches = 1.0 + near * (2.0 + fields * torus / BATCH as f64);
            cost +=
                400.0 * torus * (2.0 + count * (0.7 + near.min(1.0)) + near) + loose * loose * (100.0 * terms + loose);
            cost += self.patch_size() * (patches * patch + 10.0 * near * fields);
            cost += patches * terms * self.reach.iter().map(|&steps| 2e4 + 200.0 * steps as f64).sum::<f64>();
            // A complex field, the eigenvalues, a patch with its lags, and the tables and buffers of the transforms.
            let lines = self.torus.iter().sum::<usize>() as f64 + terms * self.reach.iter().sum::<usize>() as f64;
            self.workspace = self.workspace.max(3.0 * torus + self.patch_size() + 6.0 * lines);
            largest = largest.max(torus);
        }
        if largest <= LARGEST { cost } else { f64::INFINITY }
    }
}

/// Roughly the rank of a term on each axis.
fn ranks(term: &Separable, layout: &Layout) -> Vec<f64> {
    let on_axis = |(axis, levels): (usize, &Levels)| {
        let (length, loose) = (levels.offset(levels.len() - 1), layout.loose.column(axis));
        let (low, high) = extremes(loose.iter().chain(&[0.0, length]));
        let outside = loose.iter().filter(|x| !(0.0..=length).contains(*x)).count();
        let scattered = term.rank(axis, length).min((levels.len() + loose.len() - outside) as f64) + outside as f64;
        term.rank(axis, high - low).min(scattered)
    };
    layout.lattice.axes.iter().enumerate().map(on_axis).collect()
}

fn nodes_within(reach: &[usize]) -> f64 {
    reach.iter().map(|&steps| (2 * steps).max(1) as f64).product()
}
