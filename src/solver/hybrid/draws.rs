//! Draws of the errors e = f(query) − bᵀ(f(N) + noise), from a draw of f at all their points.
//!
//! On a few points f is exact. On many its remainder follows a Vecchia factor of its own, δ = Bδ + √D ε, if that gives
//! the errors their variances. It may not: where near points don't screen off far ones, the large weights of a regression without noise
//! magnify each earlier approximation. Then f is its mean given some inducing points, plus a remainder that is exact
//! within a block of queries and independent between blocks, which gives every error its variance by construction.

use std::sync::Arc;

use ndarray::{Array2, ArrayViewMut2, Axis};
use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};
use rand_distr::{Distribution, StandardNormal};

use super::factor::Factor;
use super::graph::Graph;
use super::joint::{Errors, Residual};
use super::low_rank::LowRank;
use crate::core::linalg;
use crate::core::parallel;
use crate::core::vectors::rows_of_mut;
use crate::error::{Error, Result};
use crate::kernel::covariance::Leaf;
use crate::solver::sparse::Inducing;
use crate::solver::{Jitter, Predictor, Problem, ensure_room};

/// The most points that are drawn exactly. A block has half as many, and there are a quarter as many inducing points.
const MOST_EXACT_POINTS: usize = 4000;
/// The trial draws that find the worst errors of a factor. That many of those are checked, and as many others.
const PROBES: usize = 8;
/// The share by which a factor may miss the variance of an error.
const TOLERANCE: f64 = 0.1;

/// Takes a number of draws, and gives that many values of f at each point, point after point.
type DrawPrior<'a> = &'a (dyn Fn(usize, &mut StdRng) -> Vec<f64> + Sync);

impl Errors<'_> {
    /// Adds a draw of the errors to each row.
    pub(super) fn add_draws(&self, mut draws: ArrayViewMut2<f64>, rng: &mut dyn Rng) -> Result<()> {
        let (kernel, len) = (&self.factor.problem.kernel, self.points.len());
        let low_rank = self.factor.low_rank.as_ref();
        if len <= MOST_EXACT_POINTS {
            let root = match low_rank {
                Some(LowRank { basis, precision, .. }) => {
                    let centred = basis.expansion(vec![vec![0.0; basis.len()]]).with_precision(precision.clone());
                    centred.root(self.points.all(), &mut vec![0.0; len])?
                }
                None => kernel.gram(self.points.all()).and_then(|gram| gram.root_of(&gram))?,
            };
            return self.add_draws_of(draws, rng, &|width, rng| {
                let mut values = Array2::zeros((len, width));
                root.add_draws(values.view_mut().reversed_axes(), rng);
                values.into_raw_vec_and_offset().0
            });
        }
        // Without noise, near points screen a rough function from far ones much better than a smooth one.
        let is_rough = |leaf: &Leaf| leaf.part.built_in().is_some_and(|kernel| kernel.smoothness().is_finite());
        let is_screened = kernel.tree.leaves().into_iter().all(|leaf| leaf.axes.is_empty() || is_rough(leaf));
        let count = self.factor.graph.asked.clamp(if is_screened { 20 } else { 50 }, 60);
        let prior = Problem::new(kernel.clone(), Arc::new(self.points.clone()), 0.0, None);
        let graph = Arc::new(Graph::new(&prior, count)?);
        let basis = low_rank.map(|low_rank| low_rank.basis.clone());
        let factor = Jitter::least(&prior, |prior| Factor::of_remainder(prior, graph.clone(), basis.clone()));
        let factor = factor.map_err(|error| error.at_row(None))?;
        if self.keeps_variances(&factor)? {
            return self
                .add_draws_of(draws, rng, &|width, rng| factor.draw(width, &self.draw_amounts(width, rng), rng));
        }
        drop(factor);
        self.add_draws_of(draws.view_mut(), rng, &|width, _| vec![0.0; len * width])?;
        self.add_blockwise(&prior, &graph.node_of_row, draws, rng)
    }

    /// This many draws of z − μ.
    fn draw_amounts(&self, count: usize, rng: &mut dyn Rng) -> Vec<Vec<f64>> {
        let draw = |_| {
            let mut amounts: Vec<f64> = (0..self.factor.rank()).map(|_| normal(rng)).collect();
            self.factor.low_rank.iter().for_each(|low_rank| low_rank.precision.backward(&mut amounts));
            amounts
        };
        (0..count).map(draw).collect()
    }

    fn add_draws_of(&self, mut draws: ArrayViewMut2<f64>, rng: &mut dyn Rng, prior: DrawPrior) -> Result<()> {
        let size = ((1 << 20) / self.points.len()).clamp(8, 256).min(draws.nrows().div_ceil(2));
        let flops = parallel::flops([20, draws.nrows(), self.term_count() + 50 * self.points.len()]);
        ensure_room(self.points.len(), 2 * draws.nrows().min(size * parallel::threads(flops)))?;
        let tasks = draws.axis_chunks_iter_mut(Axis(0), size).map(|draws| (draws, StdRng::from_rng(rng)));
        parallel::map(flops, tasks, |(mut draws, mut rng)| {
            let width = draws.nrows();
            let (mut values, mut sums) = (prior(width, &mut rng), vec![0.0; width]);
            for (mut draws, point) in draws.columns_mut().into_iter().zip(&self.own) {
                draws.iter_mut().zip(&values[*point as usize * width..]).for_each(|(draw, value)| *draw += value);
            }
            for (values, noise) in values.chunks_mut(width).zip(&self.noise).filter(|(_, noise)| **noise > 0.0) {
                values.iter_mut().for_each(|value| *value += noise.sqrt() * normal(&mut rng));
            }
            for (query, mut draws) in draws.columns_mut().into_iter().enumerate() {
                weigh(self.terms(query), &values, &mut sums);
                draws.iter_mut().zip(&sums).for_each(|(draw, explained)| *draw -= explained);
            }
        });
        Ok(())
    }

    /// Whether the errors have the variances of `predict` when f follows this factor.
    fn keeps_variances(&self, prior: &Factor) -> Result<bool> {
        let (len, rounding) = (self.own.len(), 1e-9 * prior.problem.kernel.largest_variance(self.points.all())?);
        let allowed = |query: usize| TOLERANCE * self.residuals[query].variance.max(0.0) + rounding;
        ensure_room(self.points.len().max(len), 3 * PROBES)?;
        let mut trials = Array2::zeros((len, PROBES)).reversed_axes();
        self.add_draws_of(trials.view_mut(), &mut StdRng::seed_from_u64(0), &|width, rng| prior.draw(width, &[], rng))?;
        let sizes = trials.columns().into_iter().zip(0..).map(|(e, query)| (e.dot(&e) / allowed(query), query));
        let mut sizes: Vec<(f64, usize)> = sizes.collect();
        sizes.select_nth_unstable_by(PROBES.min(len - 1), |a, b| b.0.total_cmp(&a.0));
        let worst = sizes.iter().take(PROBES).map(|(_, query)| *query);
        let probes: Vec<usize> = worst.chain((0..PROBES).map(|probe| probe * len / PROBES)).collect();
        let variances = prior.variances(probes.iter().map(|&query| self.contrast(query)));
        Ok(probes.into_iter().zip(variances).all(|(query, of_function)| {
            let of_noise: f64 = self.terms(query).map(|(point, b)| b * b * self.noise[point]).sum();
            let Residual { variance, low_rank_variance, .. } = self.residuals[query];
            (of_function + of_noise + low_rank_variance - variance).abs() <= allowed(query)
        }))
    }

    /// Adds uᵀf, by inducing points and blocks. Points that are close in `rank` are close in space.
    fn add_blockwise(
        &self,
        prior: &Problem,
        rank: &[u32],
        mut draws: ArrayViewMut2<f64>,
        rng: &mut dyn Rng,
    ) -> Result<()> {
        // The solver's own inducing points come first, so that the leading whitened values are its z.
        let mut points = Inducing::choose(prior, MOST_EXACT_POINTS / 4)?.points;
        if let Some(low_rank) = &self.factor.low_rank {
            points = low_rank.basis.problem.x.join(&points).into();
        }
        ensure_room(draws.nrows(), MOST_EXACT_POINTS + points.len())?;
        let (basis, mut whitened) = (LowRank::basis(&prior.kernel, &points)?, self.draw_amounts(draws.nrows(), rng));
        whitened.iter_mut().for_each(|values| values.resize_with(points.len(), || normal(rng)));
        let [low_rank, remainder] = [whitened, vec![vec![0.0; basis.len()]]].map(|whitened| basis.expansion(whitened));
        let mut queries: Vec<usize> = (0..self.own.len()).collect();
        queries.sort_by_key(|&query| rank[self.own[query] as usize]);
        // The queries at one point stay together, and so get one value.
        let groups: Vec<&[usize]> = queries.chunk_by(|a, b| self.own[*a] == self.own[*b]).collect();
        let mut blocks = vec![&groups[..]];
        while let Some(block) = blocks.pop() {
            let mut used: Vec<usize> =
                block.iter().flat_map(|group| self.contrast(group[0])).map(|term| term.0).collect();
            used.sort_unstable();
            used.dedup();
            if used.len() > MOST_EXACT_POINTS / 2 {
                blocks.extend(<[_; 2]>::from(block.split_at(block.len() / 2)));
                continue;
            }
            let points = self.points.select(&used);
            let mut values = linalg::zeros(draws.nrows(), used.len()).map_err(Error::joint_too_large)?;
            let mut means: Vec<_> = rows_of_mut(values.view_mut()).collect();
            low_rank.predict(&prior.kernel, points.view(), &mut means, None)?;
            remainder.sample(points.view(), values.view_mut(), rng)?;
            for &query in block.iter().copied().flatten() {
                for (point, u) in self.contrast(query) {
                    draws.column_mut(query).scaled_add(u, &values.column(used.partition_point(|other| *other < point)));
                }
            }
        }
        Ok(())
    }
}

impl Factor {
    /// `width` draws at each row, row after row: of the remainder, plus Vᵀz for any `amounts` z.
    fn draw(&self, width: usize, amounts: &[Vec<f64>], rng: &mut StdRng) -> Vec<f64> {
        let (mut values, mut sums) = (vec![0.0; self.std_devs.len() * width], vec![0.0; width]);
        for node in self.graph.order() {
            weigh(self.row(node), &values, &mut sums);
            let drawn = values[node * width..].iter_mut().zip(&sums);
            drawn.for_each(|(value, expected)| *value = expected + self.std_devs[node] * normal(rng));
        }
        if let Some(low_rank) = self.low_rank.as_ref().filter(|_| !amounts.is_empty()) {
            let amounts = Array2::from_shape_fn((low_rank.len(), width), |(row, draw)| amounts[draw][row]);
            let values = ArrayViewMut2::from_shape((self.std_devs.len(), width), &mut values).expect("one for each");
            linalg::multiply_add(values, 1.0, low_rank.loadings.view(), amounts.view());
        }
        self.graph.node_of_row.iter().flat_map(|&node| &values[node as usize * width..][..width]).copied().collect()
    }

    /// The variance of each weighted sum uᵀf of the rows, which is |√D (I − B)⁻ᵀu|².
    fn variances(&self, sums: impl Iterator<Item = impl Iterator<Item = (usize, f64)>>) -> [f64; 2 * PROBES] {
        let (mut solved, mut variances) = (vec![[0.0; 2 * PROBES]; self.std_devs.len()], [0.0; 2 * PROBES]);
        for (probe, terms) in sums.enumerate() {
            terms.for_each(|(row, u)| solved[self.graph.node_of_row[row] as usize][probe] += u);
        }
        for node in self.graph.order().rev() {
            let own = solved[node];
            variances.iter_mut().zip(own).for_each(|(sum, entry)| *sum += (entry * self.std_devs[node]).powi(2));
            for (other, weight) in self.row(node) {
                solved[other].iter_mut().zip(own).for_each(|(sum, entry)| *sum += weight * entry);
            }
        }
        variances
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

fn normal(rng: &mut (impl Rng + ?Sized)) -> f64 {
    StandardNormal.sample(rng)
}
