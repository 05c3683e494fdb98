//! The factor of a matrix without some of its rows and columns (Gill, Golub, Murray and Saunders, 1974).
//!
//! The rows of L that are kept are a triangle T beside the columns W of the removed ones, and the smaller matrix is
//! TTᵀ + WWᵀ. Givens rotations fold W into T. They are orthogonal, so errors don't build up over many removals.

use std::ops::Range;

use super::factor::{Factor, strip_length};
use super::memory::OutOfMemory;
use super::registers::flushed;
use super::rows::{Row, Rows, WIDTH};
use crate::core::simd::with_simd;

impl Factor {
    /// For these rows alone, which ascend. It shares the strips before the first gap.
    pub(crate) fn restricted(&self, kept: &[usize]) -> Result<Self, OutOfMemory> {
        let removed: Vec<usize> = (0..self.size).filter(|row| kept.binary_search(row).is_err()).collect();
        let shared = self.leading(removed.first().map_or(self.size, |first| first / WIDTH * WIDTH));
        let mut allocation = Rows::new(shared.new_strips(kept.len()).map(strip_length).sum())?;
        // For each column from the first new strip on, a cosine and a sine for each removed one.
        let (mut rest, mut rotations) = (&mut allocation[..], Vec::<[f64; 2]>::new());
        for rows in shared.new_strips(kept.len()) {
            let Some(strip) = rest.split_off_mut(..strip_length(rows.clone())) else { break };
            let (sources, mut spare) = (self.sources(&kept[rows.clone()]), vec![[0.0; WIDTH]; removed.len()]);
            spare.iter_mut().zip(&removed).for_each(|(to, &column)| gather(to, &sources, column));
            let mut reciprocals = [0.0; WIDTH];
            with_simd!(|_simd| for (column, entries) in strip[..rows.end].iter_mut().enumerate() {
                gather(entries, &sources, kept[column]);
                let Some(place) = column.checked_sub(shared.size) else { continue };
                let lane = column.checked_sub(rows.start);
                for (index, other) in spare.iter_mut().enumerate() {
                    if let Some(lane) = lane {
                        let length = entries[lane].hypot(other[lane]);
                        rotations.push([entries[lane] / length, flushed(other[lane] / length, self.negligible)]);
                    }
                    let [cos, sin] = rotations[place * removed.len() + index];
                    for (a, b) in entries.iter_mut().zip(other.iter_mut()) {
                        (*a, *b) = (
                            flushed(cos * *a + sin * *b, self.negligible),
                            flushed(cos * *b - sin * *a, self.negligible),
                        );
                    }
                    lane.inspect(|&lane| other[lane] = 0.0);
                }
                lane.inspect(|&lane| reciprocals[lane] = entries[lane].recip());
            });
            strip[rows.start + WIDTH] = reciprocals;
        }
        Ok(shared.with_strips(allocation, kept.len(), self.negligible))
    }

    /// Where the rows of a new strip lie, as runs of lanes of the old strips.
    fn sources(&self, rows: &[usize]) -> Vec<Source<'_>> {
        let runs = rows.chunk_by(|a, b| a + 1 == *b && b % WIDTH > 0);
        let source = |lane: &mut usize, run: &[usize]| {
            let (strip, from) = (self.strip(run[0] / WIDTH), run[0] % WIDTH);
            *lane += run.len();
            Some(Source {
                columns: &strip[..strip.len() - 1],
                from: from..from + run.len(),
                to: *lane - run.len()..*lane,
            })
        };
        runs.scan(0, source).collect()
    }
}

struct Source<'a> {
    columns: &'a [Row],
    from: Range<usize>,
    to: Range<usize>,
}

/// Copies a column of the old factor over zeros.
#[inline(always)]
fn gather(entries: &mut Row, sources: &[Source], column: usize) {
    for Source { columns, from, to } in sources {
        columns.get(column).inspect(|old| entries[to.clone()].copy_from_slice(&old[from.clone()]));
    }
}
