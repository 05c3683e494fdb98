//! A cheap stand-in for many rows, on which to find the basin of the optimum: blocks of near rows, taken as
//! independent. They keep the fine detail that a subset would lose, and one block from all over adds the large scale.

use super::objective::{Block, Objective};
use super::starts::Starts;
use crate::core::vectors::variance;
use crate::error::Result;
use crate::kernel::{Coordinate, Covariance};
use crate::model::{Assumptions, Counted, Observations};
use crate::solver::Solver;

const MOST_ROWS: usize = 200;
const MOST_BLOCKS: usize = 12;

impl Objective<'_> {
    /// The same objective on blocks of its rows, if that is much cheaper. A series in linear time gains nothing.
    pub(super) fn on_blocks(&self, kernel: &Covariance, starts: &Starts) -> Result<Option<Self>> {
        let (Counted { rows, .. }, points) = (&self.blocks[0].counted, self.blocks[0].points);
        // Blocks tell the terms of a sum apart less well, so those keep all rows for longer.
        let (solver, is_sum) = (&self.assumptions.solver, kernel.tree.leaves().len() > 1);
        if points <= MOST_ROWS * if self.is_dense && is_sum { 4 } else { 2 }
            || !(self.is_dense || self.ranks.are_linked() || solver.approximates(kernel, points))
        {
            return Ok(None);
        }
        let measure = |coordinate: Coordinate| {
            let values: Vec<f64> = rows.x().outer_iter().map(|point| coordinate.of(point)).collect();
            let spread = match coordinate {
                Coordinate::Column(column) => starts.scales.columns[column].spread,
                _ => variance(&values).sqrt(),
            };
            (spread > 0.0).then_some((values, spread))
        };
        let columns: Vec<_> = kernel.coordinates(&rows.x).into_iter().filter_map(measure).collect();
        let (mut order, mut sets) = ((0..rows.len()).collect::<Vec<_>>(), Vec::new());
        let (rank, ranks) = self.ranks.place();
        let wanted = MOST_BLOCKS * (rank + 1) / ranks - MOST_BLOCKS * rank / ranks;
        split(&mut order, rows.len().div_ceil(MOST_ROWS).max(1), wanted, &columns, &mut sets);
        sets.resize(MOST_BLOCKS.div_ceil(ranks), Vec::new());
        let sets = sets.iter().map(|set| rows.gather(set)).collect::<Result<Vec<_>>>()?;
        let mut sets: Vec<_> = sets.into_iter().flatten().filter(|set| !set.is_empty()).collect();
        sets.push(rows.gather_joined(&rows.share_of_sample(sets.first().map_or(MOST_ROWS, Observations::len)))?);
        let assumptions = Assumptions { solver: Solver::dense(), ..self.assumptions.clone() };
        let block = |set: Observations| Block::new(&assumptions, Counted::new(set, assumptions.own_share));
        let blocks = sets.into_iter().map(block).collect::<Result<_>>()?;
        let mut on_blocks = Self::new(assumptions, kernel, self.space, self.priors, blocks);
        (on_blocks.ranks, on_blocks.is_stand_in) = (self.ranks.clone(), true);
        Ok(Some(on_blocks))
    }
}

/// Cuts the rows into `pieces` across the coordinate in which they vary most, as a k-d tree does, and keeps `wanted`.
fn split(rows: &mut [usize], pieces: usize, wanted: usize, columns: &[(Vec<f64>, f64)], blocks: &mut Vec<Vec<usize>>) {
    if wanted == 0 || pieces == 1 {
        return blocks.extend((wanted > 0).then(|| rows.to_vec()));
    }
    let sample = |(column, spread): &(Vec<f64>, f64)| -> Vec<f64> {
        rows.iter().step_by(rows.len() / 500 + 1).map(|&row| column[row] / spread).collect()
    };
    // Rounded, so that the units don't decide between columns that vary alike.
    let widest = columns.iter().max_by_key(|column| (1e6 * variance(&sample(column))).round() as u64);
    let (half, cut) = (pieces / 2, rows.len() / pieces * (pieces / 2));
    widest.inspect(|(column, _)| {
        _ = rows.select_nth_unstable_by(cut, |&a, &b| column[a].total_cmp(&column[b]).then(a.cmp(&b)))
    });
    let ((lower, upper), share) = (rows.split_at_mut(cut), wanted.min(pieces) * half / pieces);
    split(lower, half, share, columns, blocks);
    split(upper, pieces - half, wanted.min(pieces) - share, columns, blocks);
}
