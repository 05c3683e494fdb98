//! A query is one more time in its block, at which nothing is observed. With its columns u and v, and its covariances k
//! with the block's rows, its mean is uᵀ(M − Dλ) + kᵀα + vᵀλ, with λ before and then after the block. Its variance falls
//! by uᵀDu from the earlier rows, by wᵀw from the block, and by rᵀΛr from the later rows, where
//!
//! ```text
//! w = L⁻¹(k − UᵀDu)      r = v − ΦDu − Ww
//! ```

use ndarray::{Array1, Array2, ArrayView2, ArrayViewMut2, Axis, aview1};

use super::{Block, Features, State, between, product};
use crate::core::linalg::{self, add_lower_gram, mirror_lower, multiply_add};
use crate::core::vectors::{column_products, extremes};
use crate::error::{Error, Result};
use crate::input::Span;
use crate::kernel::{Covariance, Pairs};
use crate::solver::state_space::predict::{Side, Task};
use crate::solver::state_space::rows::Rows;
use crate::solver::state_space::series::Series;
use crate::solver::{Predictor, ensure_room};

/// The queries in one set of products.
const CHUNK: usize = 128;

/// u, k and v, with a column for each query; or their slopes.
type Queries = [Array2<f64>; 3];

/// The means of some queries, one a row, and perhaps one more number for each.
type Found = (Array2<f64>, Option<Array1<f64>>);

/// A block, given all rows.
struct Surroundings<'a> {
    block: Block<'a>,
    until: f64,
    /// What multiplies u, k and v in the means.
    coefficients: [Array2<f64>; 3],
    /// Λ after the block.
    information: Array2<f64>,
}

impl Surroundings<'_> {
    /// `reader` is 1 for the states of the terms of `part`, and else 0.
    fn queries(&self, part: &Covariance, reader: &[f64], times: &[f64]) -> Queries {
        let Features { from_past, to_future, .. } =
            Features::new(self.block.system, self.block.since, times, self.until);
        let reader = aview1(reader).insert_axis(Axis(1));
        [from_past * reader, between(part, self.block.times, times), to_future * reader]
    }

    /// One row a query.
    fn means(&self, queries: &Queries) -> Array2<f64> {
        let mut means = Array2::zeros((queries[0].ncols(), self.coefficients[0].ncols()));
        queries.iter().zip(&self.coefficients).for_each(|(a, b)| multiply_add(means.view_mut(), 1.0, a.t(), b.view()));
        means
    }

    /// Du, w and r.
    fn residuals(&self, [u, k, v]: &Queries) -> [Array2<f64>; 3] {
        let explained = product(self.block.before.matrix.view(), u.view());
        let whitened = self.block.innovations(k.clone(), &explained);
        let rest = v - self.block.means_after(&explained, &whitened);
        [explained, whitened, rest]
    }

    /// The covariance that the rows explain, between each of the queries and its like among the `others`.
    fn explained(&self, queries: &Queries, others: Option<&Queries>) -> Array1<f64> {
        let own = self.residuals(queries);
        let ([_, w, r], theirs) = (&own, others.map(|others| self.residuals(others)));
        let [explained, whitened, rest] = theirs.as_ref().unwrap_or(&own);
        let pairs = [(&queries[0], explained), (w, whitened), (r, &product(self.information.view(), rest.view()))];
        let sums = pairs.map(|(a, b)| Array1::from(column_products(a.view(), b.view())));
        sums.into_iter().fold(Array1::zeros(w.ncols()), |total, sum| total + sum)
    }

    /// The slopes of the queries, on this side of any row at the same time.
    fn slopes(&self, [u, k, v]: &Queries, times: &[f64], side: Side) -> Queries {
        let Block { system, times: rows, .. } = self.block;
        let drift: Vec<f64> = system.entries.iter().map(|entry| entry.drift).collect();
        let heads = system.entries.iter().filter(|entry| entry.place[0] == system.terms[entry.term].head);
        let kink: f64 = heads.map(|entry| entry.drift * entry.with_head * system.terms[entry.term].variance).sum();
        let (mut slopes, ones) = (Array2::zeros(k.dim()), vec![1.0; times.len()]);
        for (mut slopes, row) in slopes.rows_mut().into_iter().zip(rows) {
            slopes.zip_mut_with(&aview1(times), |slope, time| {
                *slope = f64::from(time == row) * if side == Side::After { kink } else { -kink }
            });
            let pairs = Pairs::grid(Span::new(std::slice::from_ref(row), 1), Span::new(times, times.len()));
            system.kernel().add_slopes(pairs, &mut [(&ones, slopes.as_slice_mut().expect("the layout is standard"))]);
        }
        [system.transposed_times(&drift, u.view()), slopes, -system.times(&drift, v.view())]
    }
}

impl Series {
    /// The block with this many from it on. At 0 it has no rows, and reaches from the last one into the future.
    fn surroundings(&self, depth: usize, smoothed: &[f64], columns: usize) -> Surroundings<'_> {
        let (size, len) = (self.system.size, self.end.len());
        let ((block, innovations), after) = match depth.checked_sub(1) {
            Some(later) => (self.replay(later, columns), State::load(&smoothed[later * len..], size, columns)),
            None => {
                let rows = &self.runs[self.runs.len() - 1].rows;
                let block =
                    Block::new(&self.system, rows, rows.len()..rows.len(), State::load(&self.end, size, columns));
                ((block, Array2::zeros((0, columns))), State::load(&vec![0.0; len], size, columns))
            }
        };
        let ([weights, scores], mut sums) =
            (block.smooth_scores(innovations, &after.vectors), block.before.vectors.clone());
        multiply_add(sums.view_mut(), -1.0, block.before.matrix.view(), scores.view());
        let until = block.times.last().copied().unwrap_or(f64::INFINITY);
        Surroundings { block, until, coefficients: [sums, weights, after.vectors], information: after.matrix }
    }

    /// Lists what `find` gives for each chunk of the queries, query after query.
    fn each_chunk(
        &self,
        Task { mut times, smoothed, columns, has_variance }: Task,
        side: Side,
        find: &dyn Fn(&Surroundings, &[f64]) -> Found,
    ) -> Vec<f64> {
        let mut found = Vec::with_capacity(times.len() * (columns + usize::from(has_variance)));
        while let Some(&first) = times.first() {
            let surroundings = self.surroundings(self.depth(first, side), smoothed, columns);
            let inside;
            (inside, times) = times.split_at(times.partition_point(|time| !side.is_past(surroundings.until, *time)));
            for chunk in inside.chunks(CHUNK) {
                let (means, further) = find(&surroundings, chunk);
                for (query, means) in means.rows().into_iter().enumerate() {
                    found.extend(means.iter().chain(further.iter().map(|further| &further[query])));
                }
            }
        }
        found
    }

    pub(in crate::solver::state_space) fn moments_by_blocks(
        &self,
        task: Task,
        part: &Covariance,
        prior: f64,
    ) -> Vec<f64> {
        let (reader, part) = (self.system.reader(part), part.along(self.system.column));
        self.each_chunk(task, Side::After, &|surroundings, times| {
            let queries = surroundings.queries(&part, &reader, times);
            let variances = || (prior - surroundings.explained(&queries, None)).clamp(0.0, prior);
            (surroundings.means(&queries), task.has_variance.then(variances))
        })
    }

    /// At a row the slopes differ on either side, so both count half.
    pub(in crate::solver::state_space) fn changes_by_blocks(&self, task: Task) -> Vec<f64> {
        let [before, after] = [Side::Before, Side::After].map(|side| {
            self.each_chunk(task, side, &|surroundings, times| {
                let queries = surroundings.queries(self.system.kernel(), &vec![1.0; self.system.size], times);
                let slopes = surroundings.slopes(&queries, times, side);
                (surroundings.means(&slopes), Some(-2.0 * surroundings.explained(&queries, Some(&slopes))))
            })
        });
        before.into_iter().zip(after).map(|(before, after)| before.midpoint(after)).collect()
    }

    /// As for one query, with all the blocks that the queries span in place of one.
    pub(in crate::solver::state_space) fn covariance_by_blocks(
        &self,
        queries: ArrayView2<f64>,
        means: &mut [&mut [f64]],
    ) -> Result<Array2<f64>> {
        let (system, times) = (&*self.system, queries.column(self.system.column).to_vec());
        let gram = system.kernel().gram(Span::new(&times, times.len()))?;
        let mut covariance = linalg::to_array(&gram).map_err(Error::joint_too_large)?;
        ensure_room(times.len(), 6 * system.size + 2 * system.block)?;
        let [first, last] = <[_; 2]>::from(extremes(&times)).map(|time| self.depth(time, Side::After));
        let smoothed = self.smoothed(first)?;
        let [start, end] = [first, last].map(|depth| self.surroundings(depth, &smoothed, 0));
        let Features { from_past, to_future, .. } = Features::new(system, start.block.since, &times, end.until);
        let mut state = product(start.block.before.matrix.view(), from_past.view());
        multiply_add(covariance.view_mut(), -1.0, from_past.t(), state.view());
        for (block, _) in (last.max(1)..=first).rev().map(|depth| self.replay(depth - 1, 0)) {
            let whitened = block.innovations(between(system.kernel(), block.times, &times), &state);
            add_lower_gram(covariance.view_mut(), -1.0, whitened.view());
            state = block.means_after(&state, &whitened);
        }
        let rest = to_future - state;
        multiply_add(covariance.view_mut(), -1.0, rest.t(), product(end.information.view(), rest.view()).view());
        mirror_lower(covariance.view_mut());
        covariance.diag_mut().mapv_inplace(|variance| variance.clamp(0.0, system.variance));
        self.predict(&self.runs[0].rows.problem.kernel, queries, means, None).map(|()| covariance)
    }

    /// As [`add_corrected`](Self::add_corrected), where `merged` holds the rows and the queries.
    pub(in crate::solver::state_space) fn add_corrected_by_blocks(
        &self,
        merged: Rows,
        queries: ArrayView2<f64>,
        mut draws: ArrayViewMut2<f64>,
    ) -> Result<()> {
        let observed = self.runs.rows();
        let mut columns: Vec<_> = merged.targets.iter().map(|column| merged.order.unsort(column.clone())).collect();
        // At a query the target is −f.
        let mut values: Vec<Vec<f64>> = columns.iter_mut().map(|column| column.split_off(observed)).collect();
        values.iter_mut().flatten().for_each(|value| *value = -*value);
        let series = self.anew(self.all().rows.with_targets(columns));
        let mut outputs: Vec<_> = values.iter_mut().map(Vec::as_mut_slice).collect();
        series.predict(&merged.problem.kernel, queries, &mut outputs, None)?;
        draws.rows_mut().into_iter().zip(&values).for_each(|(mut draw, values)| draw += &aview1(values));
        Ok(())
    }
}
