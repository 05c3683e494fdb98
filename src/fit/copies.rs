//! Rows that are copies of others. They would make the likeliest noise 0, so a fit counts them once. But counts and
//! rounded readings also repeat by chance, and those repeats are data.

use std::collections::HashMap;

use crate::model::Observations;

/// A target that this many points share is a value of a coarse scale.
const SHARED: usize = 3;
/// So are several targets at one point that each have this many rows.
const OFTEN: usize = 4;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Row {
    point: u32,
    target: u64,
    index: usize,
}

/// The rows that count, in order; nothing if all do.
pub(super) fn originals(rows: &Observations) -> Option<Vec<usize>> {
    let (points, point_of_row) = rows.x.distinct();
    if points.len() == rows.y.len() {
        return None;
    }
    // Adding 0 makes −0 and 0 one value.
    let row = |index: usize| Row { point: point_of_row[index], target: (rows.y[index] + 0.0).to_bits(), index };
    let mut sorted: Vec<Row> = (0..rows.y.len()).map(row).collect();
    sorted.sort_unstable();
    let groups: Vec<&[Row]> = sorted.chunk_by(|a, b| (a.point, a.target) == (b.point, b.target)).collect();
    let at_points = || groups.chunk_by(|a, b| a[0].point == b[0].point);
    let mut points_with = HashMap::new();
    groups.iter().for_each(|equal| *points_with.entry(equal[0].target).or_insert(0) += 1);

    // Where points are truly measured again, their targets differ a fair share as often as those of any two points.
    let alike: f64 = points_with.values().map(|&count| (count as f64 / groups.len() as f64).powi(2)).sum();
    let repeated = at_points().filter(|groups| groups.len() > 1 || groups[0].len() > 1);
    let (repeated, differing) =
        repeated.fold((0.0, 0.0), |(all, some), groups| (all + 1.0, some + f64::from(groups.len() > 1)));
    let is_measured_again = differing > 0.25 * (1.0 - alike) * repeated;

    let mut kept = Vec::new();
    for groups in at_points() {
        let is_tally = groups.iter().filter(|equal| equal.len() >= OFTEN).count() > 1;
        for equal in groups {
            let is_data =
                is_tally || (points_with[&equal[0].target] >= SHARED && (is_measured_again || groups.len() > 1));
            kept.extend(equal.iter().take(if is_data { usize::MAX } else { 1 }).map(|row| row.index));
        }
    }
    kept.sort_unstable();
    (kept.len() < rows.y.len()).then_some(kept)
}
