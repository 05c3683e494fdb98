//! Rows at one point.
//!
//! Their noise has two parts, one that they have in common and one of each row alone. That covers independent
//! readings, a sample with an error of its own that is read several times, and all between. Copies would make the
//! second part 0 and the evidence infinite, so they count once.

use std::cmp::Ordering;
use std::sync::Arc;

use super::Observations;
use crate::core::vectors::variance;
use crate::error::Error;
use crate::input::Points;
use crate::parameter::Parameter;

/// The rows as the evidence counts them.
#[derive(Clone, Debug)]
pub(crate) struct Counted {
    pub(crate) rows: Observations,
    /// For each row that was given, its index among these, if some were copies or slopes.
    pub(crate) originals: Option<Arc<Vec<usize>>>,
    /// The distinct points and the index among them of each of these rows, if the solver gets their means.
    pub(crate) pools: Option<(Arc<Points>, Arc<Vec<u32>>)>,
}

impl Counted {
    /// `own_share` is that of the model's [`Assumptions`](super::Assumptions).
    pub(crate) fn new(given: Observations, own_share: Option<Parameter>) -> Self {
        if given.slopes.is_some() {
            let (rows, firsts) = given.with_kinds();
            return Self { rows, originals: Some(firsts.into()), pools: None };
        }
        let Some(share) = own_share.filter(|_| !given.has_kinds) else {
            return Self { rows: given, originals: None, pools: None };
        };
        let mut originals = originals(&given);
        let kept: Vec<usize> = (0..given.len()).filter(|&row| originals[row] == row).collect();
        let (rows, originals) = if kept.len() == given.len() {
            (given, None)
        } else {
            originals.iter_mut().for_each(|row| *row = kept.partition_point(|other| other < row));
            (given.select(&kept), Some(originals.into()))
        };
        let pools = (!share.is_fixed).then(|| rows.x.distinct()).filter(|(points, _)| points.len() < rows.len());
        Self { rows, originals, pools: pools.map(|(points, of_row)| (points.into(), of_row.into())) }
    }

    /// The points that the solver gets.
    pub(crate) fn points(&self) -> &Arc<Points> {
        self.pools.as_ref().map_or(&self.rows.x, |(points, _)| points)
    }

    /// For each row that was given, the index of the solver's point.
    pub(super) fn points_of_rows(&self) -> impl Iterator<Item = usize> {
        let count = self.originals.as_ref().map_or(self.rows.len(), |originals| originals.len());
        let counted = (0..count).map(|row| self.originals.as_ref().map_or(row, |originals| originals[row]));
        counted.map(|row| self.pools.as_ref().map_or(row, |(_, of_row)| of_row[row] as usize))
    }

    /// The error, with the solver's points turned into the rows that were given.
    pub(crate) fn explain(&self, error: Error) -> Error {
        match error {
            Error::InvalidKernel { row: Some(point), .. } => {
                error.at_row(self.points_of_rows().position(|own| own == point))
            }
            Error::CannotReproduce { rows: points } => {
                let rows = self.points_of_rows().enumerate().filter(|(_, point)| points.binary_search(point).is_ok());
                Error::CannotReproduce { rows: rows.map(|(row, _)| row).collect() }
            }
            _ => error,
        }
    }
}

/// For each row, the row that it is a copy of, or else itself.
fn originals(rows: &Observations) -> Vec<usize> {
    let columns: Vec<&[f64]> = [&rows.y[..]].into_iter().chain((0..rows.x.width()).map(|j| rows.x.column(j))).collect();
    let numbers = |row: usize| columns.iter().map(move |column| column[row]).chain([rows.known_noise_of(row)]);
    let compare = |a: usize, b: usize| numbers(a).partial_cmp(numbers(b)).unwrap_or(Ordering::Equal);
    let mut sorted: Vec<(f64, usize)> = rows.y.iter().map(|y| y + 0.0).zip(0..).collect();
    sorted.sort_unstable_by(|a, b| a.0.total_cmp(&b.0).then_with(|| compare(a.1, b.1)).then(a.1.cmp(&b.1)));
    let groups = || sorted.chunk_by(|a, b| a.0 == b.0 && compare(a.1, b.1).is_eq());
    let (mut originals, distinct): (Vec<usize>, Vec<_>) =
        ((0..rows.len()).collect(), groups().map(|equal| equal[0]).collect());

    // Counts and rounded readings also repeat by chance. If points were truly read again, their repeats are data.
    if distinct.len() < rows.len() {
        let distinct = rows.select(&distinct.iter().map(|(_, row)| *row).collect::<Vec<_>>());
        if lattice(&distinct.y).is_none() || distinct.x.distinct().0.len() == distinct.len() {
            groups().for_each(|equal| equal.iter().for_each(|(_, row)| originals[*row] = equal[0].1));
        }
    }

    // A copy that was rounded lies next to its original in this order, and much nearer than points lie to each other.
    let spacing = (distinct.len() as f64).powf(-(rows.x.width() as f64).recip());
    let share = |index: usize| if index == 0 { 3e-3 } else { (0.3 * spacing).min(3e-3) };
    let reach: Vec<f64> =
        columns.iter().enumerate().map(|(index, column)| share(index) * variance(column).sqrt()).collect();
    for (place, &(y, a)) in distinct.iter().enumerate() {
        for &(_, b) in distinct[place + 1..].iter().take(4).take_while(|(other, _)| other - y <= reach[0]) {
            if columns.iter().zip(&reach).all(|(column, reach)| (column[a] - column[b]).abs() <= *reach) {
                for (copy, original) in [(a, b), (b, a)] {
                    let is_copy = columns.iter().all(|column| is_rounding(column[copy], column[original]));
                    if is_copy && compare(copy, original).is_ne() && originals[original] == original {
                        originals[copy] = original;
                    }
                }
            }
        }
    }
    let root =
        |row: usize| std::iter::successors(Some(row), |&row| Some(originals[row]).filter(|next| *next != row)).last();
    (0..rows.len()).map(|row| root(row).unwrap_or(row)).collect()
}

/// Whether `rounded` is `exact`, as it is, as an `f32`, or with at least three of its decimal digits cut off.
fn is_rounding(rounded: f64, exact: f64) -> bool {
    let last_place = |value: f64| {
        let text = format!("{:e}", value.abs());
        let (digits, exponent) = text.split_once('e').unwrap_or_default();
        exponent.parse().unwrap_or(0) - digits.len().saturating_sub(2) as i32
    };
    rounded == exact
        || rounded == f64::from(exact as f32)
        || (last_place(rounded) >= last_place(exact) + 3 && (rounded - exact).abs() < 10f64.powi(last_place(rounded)))
}

/// The step of the scale that the targets were read on, if it is so coarse that most of them tie with another.
pub(crate) fn resolution(targets: &[f64]) -> Option<f64> {
    lattice(targets).filter(|(_, levels)| 2 * levels <= targets.len()).map(|(step, _)| step)
}

/// The step and the number of levels, if the targets lie on a lattice and most levels are one step from the next.
fn lattice(targets: &[f64]) -> Option<(f64, usize)> {
    let mut sorted = targets.to_vec();
    sorted.sort_unstable_by(f64::total_cmp);
    let rounding = 1e-9 * (sorted.last()? - sorted[0]);
    let gaps: Vec<f64> = sorted.array_windows().map(|[low, high]| high - low).filter(|gap| *gap > rounding).collect();
    let step = gaps.iter().copied().reduce(f64::min)?;
    let is_lattice = gaps.iter().all(|gap| (gap / step - (gap / step).round()).abs() < 0.01);
    let is_filled = 2 * gaps.iter().filter(|gap| **gap < 1.5 * step).count() > gaps.len();
    (is_lattice && is_filled).then_some((step, gaps.len() + 1))
}
