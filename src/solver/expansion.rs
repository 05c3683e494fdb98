//! Predictions from kernel functions around some centres. With v = L⁻¹k(centres, query), the mean is vᵀz and the
//! covariance is k − vᵀv′. Where the values at the centres are themselves uncertain, it gains sᵀs′, with s = M⁻¹v.

use std::borrow::Cow;
use std::ops::Range;
use std::sync::{Arc, OnceLock};

use ndarray::{Array2, ArrayView2, ArrayViewMut2, Axis, aview1, s};
use rand::Rng;

use super::Predictor;
use super::columns::{blocks_of, row_blocks_of};
use crate::core::linalg::{self, Entries, Factor, Root};
use crate::core::parallel::{self, blocks};
use crate::core::vectors::add_column_moments;
use crate::error::{Error, Result};
use crate::input::{Points, Span};
use crate::kernel::covariance::{Gram, Memo, tiles};
use crate::kernel::{Covariance, Pairs};

#[derive(Debug)]
pub(super) struct Expansion {
    kernel: Arc<Covariance>,
    centres: Arc<Points>,
    /// L
    pub(super) factor: Factor,
    /// z, for each column of the targets.
    pub(super) whitened: Vec<Vec<f64>>,
    /// M, the factor of the precision of the whitened values at the centres, unless they are known.
    pub(super) precision: Option<Factor>,
    weights: OnceLock<Vec<Vec<f64>>>,
}

impl Expansion {
    pub(super) fn new(kernel: Arc<Covariance>, centres: Arc<Points>, factor: Factor, whitened: Vec<Vec<f64>>) -> Self {
        Self { kernel, centres, factor, whitened, precision: None, weights: OnceLock::new() }
    }

    /// With these weights of the centres. It has no variances.
    pub(super) fn of_means(kernel: Arc<Covariance>, centres: Arc<Points>, weights: Vec<Vec<f64>>) -> Self {
        Self { weights: weights.into(), ..Self::new(kernel, centres, Factor::default(), Vec::new()) }
    }

    pub(super) fn with_precision(self, precision: Factor) -> Self {
        Self { precision: Some(precision), ..self }
    }

    /// L⁻ᵀz, the weight of each centre in each mean.
    pub(super) fn weights(&self) -> &[Vec<f64>] {
        self.weights.get_or_init(|| {
            let mut weights = self.whitened.clone();
            weights.iter_mut().for_each(|column| self.factor.backward(column));
            weights
        })
    }

    /// Adds vᵀz to the entries of each mean from `start` on, and vᵀv to `explained`.
    fn add_moments(&self, projections: ArrayView2<f64>, means: &mut [&mut [f64]], start: usize, explained: &mut [f64]) {
        for (column, (mean, whitened)) in means.iter_mut().zip(&self.whitened).enumerate() {
            let mean = &mut mean[start..][..explained.len()];
            add_column_moments(projections, whitened, mean, f64::from(column == 0), explained);
        }
    }

    /// Writes Σ αᵢ ∂kᵢ, column by column, to the sums of the leading means. With `other` weights, which have a row for
    /// each centre, the last sums are of those instead.
    fn weigh_slopes(&self, queries: Span, other: Option<(&[f64], &[Memo])>, sums: &mut [Vec<f64>]) {
        let count = queries.len();
        let mut by_rows = vec![Vec::new(); sums.len() - usize::from(other.is_some())];
        for sums in &mut *sums {
            sums.clear();
            sums.resize(count * self.centres.width(), 0.0);
        }
        for (tile, (rows, _)) in tiles(0..self.centres.len(), 0..count).enumerate() {
            for (by_row, alpha) in by_rows.iter_mut().zip(self.weights()) {
                by_row.resize(rows.len() * count, 0.0);
                by_row.chunks_exact_mut(count).zip(&alpha[rows.clone()]).for_each(|(row, alpha)| row.fill(*alpha));
            }
            let pairs = Pairs::grid(self.centres.span(rows.clone()), queries);
            let pairs = other.map_or(pairs, |(_, memos)| pairs.with_memo(&memos[tile]));
            let other = other.map(|(weights, _)| &weights[rows.start * count..rows.end * count]);
            let weights = by_rows.iter().map(Vec::as_slice).chain(other);
            let mut sets: Vec<_> = weights.zip(sums.iter_mut().map(Vec::as_mut_slice)).collect();
            sets.chunks_mut(2).for_each(|sets| self.kernel.add_slopes(pairs, sets));
        }
    }

    pub(super) fn add_slopes_of_means(&self, queries: ArrayView2<f64>, of_means: &mut [ArrayViewMut2<f64>]) {
        let flops = parallel::flops([2, queries.nrows(), self.centres.len(), self.kernel.flops_per_entry]);
        let tasks = queries.axis_chunks_iter(Axis(0), 64).zip(row_blocks_of(of_means, 64));
        parallel::map(flops, tasks, |(queries, outputs)| {
            let mut sums = vec![Vec::new(); outputs.len()];
            self.weigh_slopes(Points::new(queries).all(), None, &mut sums);
            outputs.into_iter().zip(sums).for_each(|(out, sums)| add_by_column(out, 1.0, &sums));
        });
    }

    /// Writes L⁻ᵀ(v − M⁻ᵀs) for each query, as a column. Returns a memo for each tile of the covariances.
    fn solve(&self, queries: Span, out: &mut [f64]) -> Vec<Memo> {
        let fill = |(rows, _): (Range<usize>, _)| {
            let (memo, out) = (Memo::default(), &mut out[rows.start * queries.len()..]);
            self.kernel.fill(Pairs::grid(self.centres.span(rows), queries).with_memo(&memo), out);
            memo
        };
        let memos = tiles(0..self.centres.len(), 0..queries.len()).map(fill).collect();
        let mut out = ArrayViewMut2::from_shape((self.centres.len(), queries.len()), out).expect("room for a block");
        self.factor.forward_many(out.view_mut());
        if let Some(precision) = &self.precision {
            let mut uncertain = out.to_owned();
            precision.forward_many(uncertain.view_mut());
            precision.backward_many(uncertain.view_mut());
            out -= &uncertain;
        }
        self.factor.backward_many(out);
        memos
    }

    /// How many queries to project at a time, and the flops for all of them.
    fn blocking(&self, queries: usize) -> (usize, usize) {
        let flops =
            parallel::flops([queries, self.centres.len() + 1, self.centres.len() + self.kernel.flops_per_entry]);
        let threads = parallel::threads(flops);
        // Few centres leave room in the cache for more queries. One or two queries are quickest alone.
        let widest = self.factor.block_width().max((4096 / (self.centres.len() + 16)) / 32 * 32);
        let size = if queries <= 2 { 1 } else { queries.div_ceil(threads).next_multiple_of(8).min(widest) };
        (if self.factor.shares_out(queries) { queries } else { size }, flops)
    }

    /// Writes k(centres, query) for each query, as a column.
    fn covariances(&self, part: &Covariance, queries: Span, mut out: ArrayViewMut2<f64>) {
        match (queries.len(), out.as_slice_mut()) {
            (1, Some(column)) => part.fill(Pairs::grid(queries, self.centres.all()), column),
            _ => part.fill_block(self.centres.all(), queries, out),
        }
    }

    /// Turns each v into s and takes sᵀs from what is explained, if the centres are uncertain.
    fn restore_uncertainty(&self, mut projections: ArrayViewMut2<f64>, explained: &mut [f64]) {
        let Some(precision) = &self.precision else { return };
        precision.forward_many(projections.view_mut());
        add_column_moments(projections.view(), &self.whitened[0], &mut vec![0.0; explained.len()], -1.0, explained);
    }

    /// A root of the covariance of the queries. Also adds to their `mean`.
    pub(super) fn root(&self, queries: Span, mean: &mut [f64]) -> Result<Root> {
        let joint = self.lazy_joint(queries, &mut [mean])?;
        joint.prior.root_of(&joint)
    }

    fn lazy_joint<'a>(&'a self, queries: Span<'a>, means: &mut [&mut [f64]]) -> Result<Joint<'a>> {
        let (prior, (size, flops)) = (self.kernel.gram(queries)?, self.blocking(queries.len()));
        let mut projections = linalg::zeros(self.centres.len(), queries.len()).map_err(Error::joint_too_large)?;
        let rows = self.precision.as_ref().map_or(0, Factor::size);
        let mut uncertain = linalg::zeros(rows, queries.len()).map_err(Error::joint_too_large)?;
        let mut variances = vec![0.0; queries.len()];
        let [v, s] = [&mut projections, &mut uncertain].map(|all| all.axis_chunks_iter_mut(Axis(1), size));
        let tasks =
            blocks(0..queries.len(), size).zip(v.zip(s)).zip(blocks_of(means, size).zip(variances.chunks_mut(size)));
        parallel::map(
            flops,
            tasks.filter(|_| self.centres.len() > 0),
            |((block, (mut v, mut s)), (mut means, explained))| {
                self.covariances(&self.kernel, queries.span(block), v.view_mut());
                self.factor.forward_many(v.view_mut());
                self.add_moments(v.view(), &mut means, 0, explained);
                s.assign(&v.slice(s![..rows, ..]));
                self.restore_uncertainty(s, explained);
            },
        );
        settle_variances(&self.kernel, &prior.diagonal, &mut variances)?;
        Ok(Joint { prior, projections, uncertain, variances })
    }
}

impl Predictor for Expansion {
    fn predict(
        &self,
        part: &Covariance,
        queries: ArrayView2<f64>,
        means: &mut [&mut [f64]],
        variance: Option<&mut [f64]>,
    ) -> Result<()> {
        let Some(variance) = variance else {
            let flops = parallel::flops([queries.nrows(), self.centres.len(), part.flops_per_entry]);
            let size = parallel::task_size(queries.nrows(), flops).min(1024).next_multiple_of(32);
            let (weights, tasks) =
                (self.weights(), queries.axis_chunks_iter(Axis(0), size).zip(blocks_of(means, size)));
            parallel::map(flops, tasks, |(queries, mut means)| {
                part.add_weighted(self.centres.all(), weights, Points::new(queries).all(), &mut means);
            });
            return Ok(());
        };
        let (size, flops) = self.blocking(queries.nrows());
        // A task sets up once for several blocks.
        let task = (queries.nrows() / 64).clamp(1, 4096).next_multiple_of(size);
        let work = |queries: ArrayView2<f64>, means: &mut [&mut [f64]], variance: &mut [f64]| {
            let queries = Points::new(queries);
            variance.fill(0.0);
            let fill = |block, out: ArrayViewMut2<f64>| self.covariances(part, queries.span(block), out);
            self.factor.map_forward(queries.len(), fill, |block, projections| {
                let (start, explained) = (block.start, &mut variance[block]);
                self.add_moments(projections.view(), means, start, explained);
                self.restore_uncertainty(projections, explained);
            });
            settle_variances(part, &part.variances(queries.all())?, variance)
        };
        if queries.nrows() <= task {
            return work(queries, means, variance);
        }
        let tasks = queries.axis_chunks_iter(Axis(0), task).zip(blocks_of(means, task).zip(variance.chunks_mut(task)));
        parallel::map(flops, tasks, |(queries, (mut means, variance))| work(queries, &mut means, variance))
            .into_iter()
            .collect()
    }

    fn joint(&self, queries: ArrayView2<f64>, means: &mut [&mut [f64]]) -> Result<Array2<f64>> {
        let queries = Points::new(queries);
        let mut covariance = linalg::to_array(&self.kernel.gram(queries.all())?).map_err(Error::joint_too_large)?;
        let joint = self.lazy_joint(queries.all(), means)?;
        joint.terms().for_each(|(sign, term)| linalg::add_gram(covariance.view_mut(), sign, term.view()));
        covariance.diag_mut().assign(&aview1(&joint.variances));
        Ok(covariance)
    }

    fn sample(&self, queries: ArrayView2<f64>, mut draws: ArrayViewMut2<f64>, rng: &mut dyn Rng) -> Result<()> {
        let (queries, mut mean) = (Points::new(queries), vec![0.0; draws.ncols()]);
        let root = self.root(queries.all(), &mut mean)?;
        draws += &aview1(&mean);
        root.add_draws(draws, rng);
        Ok(())
    }

    /// ∂mean = Σ αᵢ ∂kᵢ, and ∂variance = ∂k(q, q) − 2 Σ (L⁻ᵀ(v − M⁻ᵀs))ᵢ ∂kᵢ.
    fn slopes(
        &self,
        queries: ArrayView2<f64>,
        of_means: &mut [ArrayViewMut2<f64>],
        mut of_variance: ArrayViewMut2<f64>,
    ) -> Result<()> {
        let (size, flops) = self.blocking(queries.nrows());
        let (size, is_stationary) = (size.min(256), self.kernel.is_stationary());
        // A task keeps its buffers for several blocks.
        let task = parallel::task_size(queries.nrows(), flops.saturating_mul(3)).min(4096).next_multiple_of(size);
        let outputs = row_blocks_of(of_means, task).zip(of_variance.axis_chunks_iter_mut(Axis(0), task));
        let tasks = queries.axis_chunks_iter(Axis(0), task).zip(outputs);
        parallel::map(flops.saturating_mul(3), tasks, |(queries, (mut outputs, of_variance))| {
            let (queries, last) = (Points::new(queries), outputs.len());
            outputs.push(of_variance);
            // A new page that is read before it is written faults twice, and interrupts the other threads.
            outputs.iter_mut().for_each(|output| output.fill(0.0));
            let (mut sums, mut solved) = (vec![Vec::new(); last + 1], Vec::new());
            for block in blocks(0..queries.len(), size) {
                let (queries, shape) = (queries.span(block.clone()), (self.centres.len(), block.len()));
                solved.resize(shape.0 * shape.1, 0.0);
                let memos = self.solve(queries, &mut solved);
                self.weigh_slopes(queries, Some((&solved, &memos)), &mut sums);
                if !is_stationary {
                    let minus_ones = vec![-1.0; block.len()];
                    self.kernel.add_slopes(Pairs::diagonal(queries), &mut [(&minus_ones, &mut sums[last])]);
                }
                for (index, (output, sums)) in outputs.iter_mut().zip(&sums).enumerate() {
                    add_by_column(output.slice_mut(s![block.clone(), ..]), if index < last { 1.0 } else { -2.0 }, sums);
                }
            }
        });
        Ok(())
    }

    fn mean_slopes(&self, queries: ArrayView2<f64>, of_mean: ArrayViewMut2<f64>) -> Result<()> {
        self.add_slopes_of_means(queries, &mut [of_mean]);
        Ok(())
    }

    fn anchor_weights(&self) -> Option<&[f64]> {
        Some(&self.weights()[0])
    }
}

/// Turns the explained part of each variance into what remains of it, which rounding must not make negative.
pub(super) fn settle_variances(kernel: &Covariance, priors: &[f64], explained: &mut [f64]) -> Result<()> {
    kernel.ensure_finite("a variance", &*explained)?;
    for (&prior, variance) in priors.iter().zip(explained) {
        if kernel.has_custom_part && *variance > 1.001 * prior {
            return Err(Error::indefinite_kernel(prior - *variance));
        }
        *variance = (prior - *variance).clamp(0.0, prior);
    }
    Ok(())
}

/// Adds a multiple of `values`, which hold one column after another.
fn add_by_column(mut out: ArrayViewMut2<f64>, factor: f64, values: &[f64]) {
    let values = ArrayView2::from_shape((out.ncols(), out.nrows()), values).expect("one value for each entry");
    out.scaled_add(factor, &values.t());
}

/// The covariance of some queries, on demand: a draw of low rank reads only a few of its rows.
struct Joint<'a> {
    prior: Gram<'a>,
    /// v, a column for each query.
    projections: Array2<f64>,
    /// s likewise, or no rows.
    uncertain: Array2<f64>,
    variances: Vec<f64>,
}

impl Joint<'_> {
    /// The matrices whose Gram matrices are added to the prior covariance, with their signs.
    fn terms(&self) -> impl Iterator<Item = (f64, &Array2<f64>)> {
        [(-1.0, &self.projections), (1.0, &self.uncertain)].into_iter().filter(|(_, term)| !term.is_empty())
    }
}

impl Entries for Joint<'_> {
    fn size(&self) -> usize {
        self.prior.size()
    }

    fn flops_per_entry(&self) -> usize {
        self.prior.flops_per_entry() + 2 * (self.projections.nrows() + self.uncertain.nrows())
    }

    fn diagonal(&self) -> Cow<'_, [f64]> {
        Cow::Borrowed(&self.variances)
    }

    fn fill(&self, rows: Range<usize>, columns: Range<usize>, out: &mut [f64]) {
        self.prior.fill(rows.clone(), columns.clone(), out);
        for (sign, term) in self.terms() {
            let tile = ArrayViewMut2::from_shape((rows.len(), columns.len()), &mut *out).expect("room for the tile");
            let [left, right] = [&rows, &columns].map(|queries| term.slice(s![.., queries.clone()]));
            linalg::multiply_add(tile, sign, left.t(), right);
        }
    }
}
