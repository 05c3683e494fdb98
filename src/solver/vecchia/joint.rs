//! Queries together. Each mean is bᵀy for the query's own neighbours, so its error is e = f(query) − bᵀ(f(N) + noise).
//! The joint distribution is that of these errors under the prior, and so agrees with the predictions one by one.

use std::sync::Arc;

use ndarray::{Array2, ArrayView2, ArrayViewMut2, Axis};
use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};
use rand_distr::{Distribution, StandardNormal};

use super::Vecchia;
use super::factor::Factor;
use super::graph::{Graph, ensure_room};
use super::predict::{add_means, block_size, in_batches};
use crate::core::linalg::{self, Root, rounding_tolerances};
use crate::core::parallel;
use crate::error::{Error, Result};
use crate::input::Points;
use crate::kernel::Covariance;
use crate::kernel::covariance::Leaf;
use crate::solver::columns::blocks_of;
use crate::solver::{Jitter, Problem};

/// The prior is drawn exactly on up to this many points, and on more by its own Vecchia factor.
const MOST_EXACT_POINTS: usize = 4000;

pub(super) struct Errors<'a> {
    vecchia: &'a Vecchia,
    /// The distinct points among the queries and their neighbours.
    points: Points,
    /// The noise variance at each point, as a neighbour.
    noise: Vec<f64>,
    /// The point of each query.
    own: Vec<u32>,
    /// For each query, the points that are its neighbours, with their weights b.
    terms: Vec<Vec<(u32, f64)>>,
}

impl<'a> Errors<'a> {
    /// Also adds to the `means`.
    pub(super) fn new(vecchia: &'a Vecchia, queries: ArrayView2<f64>, means: &mut [&mut [f64]]) -> Result<Self> {
        let Factor { problem, graph, pooling, .. } = &*vecchia.factor;
        ensure_room(queries.nrows(), graph.query_counts()[0])?;
        let (mut terms, size) = (vec![Vec::new(); queries.nrows()], block_size(queries));
        let outputs = blocks_of(means, size).zip(terms.chunks_mut(size));
        in_batches(vecchia, &problem.kernel, queries, outputs, |local, batch, (means, terms)| {
            let contrast = add_means(vecchia, local, batch, means);
            for (lane, (query, neighbours)) in batch.iter().enumerate() {
                terms[*query] = neighbours.iter().zip(&contrast).map(|(site, u)| (*site, -u[lane])).collect();
            }
            Ok(())
        })?;
        let mut point_of_site = vec![None; graph.sites.len()];
        terms.iter().flatten().for_each(|&(site, _)| point_of_site[site as usize] = Some(0));
        let used: Vec<usize> = (0..graph.sites.len()).filter(|&site| point_of_site[site].is_some()).collect();
        let (points, mut own) = Points::new(queries).join(&graph.sites.select(&used)).distinct();
        let mut noise = vec![0.0; points.len()];
        for (site, point) in used.into_iter().zip(own.split_off(queries.nrows())) {
            (point_of_site[site], noise[point as usize]) = (Some(point), pooling.noise[site]);
        }
        terms.iter_mut().flatten().for_each(|(site, _)| *site = point_of_site[*site as usize].unwrap_or_default());
        Ok(Self { vecchia, points, noise, own, terms })
    }

    /// The neighbours of a query, with their weights.
    fn terms(&self, query: usize) -> impl Iterator<Item = (usize, f64)> + Clone {
        self.terms[query].iter().map(|&(point, weight)| (point as usize, weight))
    }

    fn term_count(&self) -> usize {
        self.terms.iter().map(Vec::len).sum()
    }

    /// Writes the covariance of one error with each of the first.
    fn covariances(&self, kernel: &Covariance, query: usize, out: &mut [f64]) {
        let own = self.own[query] as usize;
        let (centres, u): (Vec<_>, Vec<_>) =
            self.terms(query).map(|(point, b)| (point, -b)).chain([(own, 1.0)]).unzip();
        let mut with_function = vec![0.0; self.points.len()];
        kernel.add_weighted(self.points.select(&centres).all(), &u, self.points.all(), &mut with_function);
        let mut with_observed = with_function.clone();
        self.terms(query).for_each(|(point, weight)| with_observed[point] -= weight * self.noise[point]);
        for (other, out) in out.iter_mut().enumerate() {
            let explained: f64 = self.terms(other).map(|(point, weight)| weight * with_observed[point]).sum();
            *out = with_function[self.own[other] as usize] - explained;
        }
    }

    /// Adds a draw of the errors to each row.
    pub(super) fn add_draws(&self, mut draws: ArrayViewMut2<f64>, rng: &mut dyn Rng) -> Result<()> {
        let prior = Prior::new(&self.vecchia.factor, &self.points)?;
        let size = ((1 << 20) / self.points.len()).clamp(8, 256).min(draws.nrows().div_ceil(2));
        let flops = 20 * draws.nrows() * (self.term_count() + 50 * self.points.len());
        let tasks = draws.axis_chunks_iter_mut(Axis(0), size).map(|draws| (draws, StdRng::from_rng(rng)));
        parallel::map(flops, tasks, |(mut draws, mut rng)| {
            // Each point has a run of values, one for each draw.
            let width = draws.nrows();
            let mut values = prior.draw(self.points.len(), width, &mut rng);
            for (mut draws, point) in draws.columns_mut().into_iter().zip(&self.own) {
                draws.iter_mut().zip(&values[*point as usize * width..]).for_each(|(draw, value)| *draw += value);
            }
            for (values, noise) in values.chunks_mut(width).zip(&self.noise).filter(|(_, noise)| **noise > 0.0) {
                values.iter_mut().for_each(|value| *value += noise.sqrt() * normal(&mut rng));
            }
            let mut sums = vec![0.0; width];
            for (query, mut draws) in draws.columns_mut().into_iter().enumerate() {
                weigh(self.terms(query), &values, &mut sums);
                draws.iter_mut().zip(&sums).for_each(|(draw, explained)| *draw -= explained);
            }
        });
        Ok(())
    }
}

/// Adds to the `means`, and returns the covariance of their errors.
pub(super) fn covariance(vecchia: &Vecchia, queries: ArrayView2<f64>, means: &mut [&mut [f64]]) -> Result<Array2<f64>> {
    let (kernel, len) = (&vecchia.factor.problem.kernel, queries.nrows());
    let mut covariance = linalg::zeros(len, len).map_err(Error::joint_too_large)?;
    let errors = Errors::new(vecchia, queries, means)?;
    let (priors, own) = (kernel.variances(errors.points.all())?, &errors.own);
    let flops = (errors.term_count() + len) * errors.points.len() * kernel.flops_per_entry;
    let rows = covariance.as_slice_mut().expect("the layout is standard").chunks_mut(len).enumerate();
    parallel::map(flops, rows, |(query, row)| {
        errors.covariances(kernel, query, &mut row[..=query]);
        // Large weights magnify rounding, which must not make the matrix indefinite.
        let magnitude: f64 = errors.terms(query).map(|(point, weight)| weight * weight * priors[point]).sum();
        let rounding = 4.0 * f64::EPSILON * (len as f64).sqrt() * magnitude;
        let variance = (row[query] + rounding).max(0.0);
        (0..=query).filter(|&other| own[other] == own[query]).for_each(|same| row[same] = variance);
    });
    linalg::mirror_lower(covariance.view_mut());
    Ok(covariance)
}

/// The function at some distinct points, before any observation.
enum Prior {
    Exact(Root),
    Approximate(Box<Factor>),
}

impl Prior {
    fn new(observed: &Factor, points: &Points) -> Result<Self> {
        let kernel = &observed.problem.kernel;
        if points.len() <= MOST_EXACT_POINTS {
            let gram = kernel.gram(points.all())?;
            let root = Root::new(&gram, &rounding_tolerances(&gram.diagonal));
            return root.map(Self::Exact).map_err(Error::from_kernel_matrix);
        }
        // Without noise, near points screen a rough function from far ones much better than a smooth one.
        let is_rough = |leaf: &Leaf| leaf.part.built_in().is_some_and(|kernel| kernel.smoothness().is_finite());
        let is_screened = kernel.tree.leaves().into_iter().all(|leaf| leaf.axes.is_empty() || is_rough(leaf));
        let count = observed.graph.asked.clamp(if is_screened { 20 } else { 50 }, 60);
        let graph = Arc::new(Graph::new(kernel, points, count)?);
        let problem = Problem::without_noise(kernel.clone(), Arc::new(points.clone()));
        Ok(Self::Approximate(Box::new(Jitter::least(&problem, |problem, jitter| {
            Factor::new(problem, jitter, graph.clone())
        })?)))
    }

    /// `width` draws at each of the `len` points, point after point.
    fn draw(&self, len: usize, width: usize, rng: &mut StdRng) -> Vec<f64> {
        let mut values = vec![0.0; len * width];
        match self {
            Self::Exact(root) => {
                let by_point = ArrayViewMut2::from_shape((len, width), &mut values).expect("room for the draws");
                root.add_draws(by_point.reversed_axes(), rng);
                values
            }
            Self::Approximate(factor) => {
                let mut sums = vec![0.0; width];
                for site in factor.graph.order() {
                    weigh(factor.row(site), &values, &mut sums);
                    let drawn = values[site * width..].iter_mut().zip(&sums);
                    drawn.for_each(|(value, expected)| *value = expected + factor.std_devs[site] * normal(rng));
                }
                factor.graph.rows().flat_map(|(_, site)| &values[site * width..][..width]).copied().collect()
            }
        }
    }
}

/// Writes the weighted sum of some points' runs of values.
#[inline]
fn weigh(terms: impl Iterator<Item = (usize, f64)>, values: &[f64], sums: &mut [f64]) {
    sums.fill(0.0);
    for (point, weight) in terms {
        let values = &values[point * sums.len()..];
        sums.iter_mut().zip(values).for_each(|(sum, value)| *sum += weight * value);
    }
}

fn normal(rng: &mut StdRng) -> f64 {
    StandardNormal.sample(rng)
}
