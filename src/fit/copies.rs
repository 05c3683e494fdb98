//! Rows that are copies of others. They would make the likeliest noise 0, so a fit counts them once.

use std::collections::HashMap;
use std::sync::Arc;

use crate::model::Observations;

/// A target that is more frequent than this may be one that a coarse scale gives again and again.
const MOST_COPIES: usize = 3;

/// The rows, less those that repeat an earlier one exactly. Counts and rounded readings also repeat by chance, and
/// those repeats are data: a frequent target keeps them if some point has it beside a different one.
pub(super) fn without_copies(rows: &Arc<Observations>) -> Arc<Observations> {
    let (points, point_of_row) = rows.x.distinct();
    if points.len() == rows.y.len() {
        return rows.clone();
    }
    // Adding 0 makes −0 and 0 one value.
    let mut sorted: Vec<_> =
        (0..rows.y.len()).map(|row| (point_of_row[row], (rows.y[row] + 0.0).to_bits(), row)).collect();
    sorted.sort_unstable();
    let mut frequencies = HashMap::new();
    for at_point in sorted.chunk_by(|a, b| a.0 == b.0).filter(|rows| rows[0].1 != rows[rows.len() - 1].1) {
        frequencies.extend(at_point.iter().map(|(_, target, _)| (*target, 0)));
    }
    sorted.iter().for_each(|(_, target, _)| _ = frequencies.entry(*target).and_modify(|count| *count += 1));
    let is_chance = |target| frequencies.get(&target).is_some_and(|count| *count > MOST_COPIES);
    sorted.dedup_by(|later, earlier| (later.0, later.1) == (earlier.0, earlier.1) && !is_chance(later.1));
    let mut kept: Vec<usize> = sorted.into_iter().map(|(_, _, row)| row).collect();
    kept.sort_unstable();
    Arc::new(rows.select(&kept))
}
