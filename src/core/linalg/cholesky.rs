//! The Cholesky factorisation, strip by strip.

use std::ops::Range;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use ndarray::Array2;

use super::entries::{Entries, Failure, TILE, fill_row};
use super::factor::{Factor, strip_length};
use super::memory::{MEMORY_LIMIT, OutOfMemory, bytes_of};
use super::panel::{Panel, Triangle, group_size};
use super::registers::{Ahead, HEIGHT, across, flushed, less, reduced, store};
use super::rows::{Rows, WIDTH};
use super::solve::FEW;
use super::square::{Extent, Shape, subtract_panels};
use crate::core::parallel::{self, blocks, wait};
use crate::core::simd::{Lanes, Real, in_lanes, with_simd};
use crate::core::vectors::rows_of_mut;

/// Covariances, factors and inverses can decay through the subnormal numbers, on which arithmetic is up to a hundred
/// times slower. Whatever is below this becomes zero, so that no product of two values is subnormal.
const NEGLIGIBLE: f64 = 1e-140;
/// The diagonals beside which, and beside whose reciprocals, [`NEGLIGIBLE`] is far below rounding.
const ORDINARY: Range<f64> = 1e-100..1e100;

/// Decides on each row in turn, from its index and its squared pivot.
pub(super) type Judge<'a> = dyn Fn(usize, f64) -> Verdict + Sync + 'a;

#[derive(PartialEq)]
pub(super) enum Verdict {
    Accept,
    /// The row gets a column of zeros, and solves pass over it.
    Skip,
    Refuse,
}

impl Verdict {
    pub(super) fn accept_if(condition: bool) -> Self {
        if condition { Self::Accept } else { Self::Refuse }
    }
}

impl Factor {
    pub(crate) fn new(entries: &impl Entries) -> Result<Self, Failure> {
        Self::default().extend(entries)
    }

    /// The factor of a larger matrix, of which the part that is already factored is never asked for.
    pub(crate) fn extend(&self, entries: &impl Entries) -> Result<Self, Failure> {
        self.grow(entries, entries.size(), &|_, value| Verdict::accept_if(value > 0.0))
    }

    /// Extends as far as row `size`, with a `judge` of the pivots.
    pub(super) fn grow(&self, entries: &dyn Entries, size: usize, judge: &Judge) -> Result<Self, Failure> {
        if size == self.size {
            return Ok(self.clone());
        }
        if bytes_of(size, size) > MEMORY_LIMIT as u128 {
            return Err(OutOfMemory { bytes: bytes_of(size, size) }.into());
        }
        let is_ordinary = entries.diagonal().iter().all(|entry| ORDINARY.contains(entry));
        let negligible = if is_ordinary { NEGLIGIBLE } else { 0.0 };
        #[cfg(feature = "lapack")]
        if (self.size, size) == (0, entries.size())
            && let Some(factor) = super::lapack::factor(entries, negligible)
            && factor.diagonal().enumerate().all(|(row, x)| x.is_finite() && judge(row, x * x) == Verdict::Accept)
        {
            return Ok(factor);
        }

        let mut allocation = Rows::new(self.new_strips(size).map(strip_length).sum())?;
        let mut rest = &mut allocation[..];
        let take = |rows: Range<usize>| {
            Some(Panel {
                first: 0,
                is_lower: false,
                width: rows.len(),
                rows: rest.split_off_mut(..strip_length(rows))?,
            })
        };
        let mut panels: Vec<_> = self.new_strips(size).filter_map(take).collect();
        let (reopened, fresh) = panels.split_at_mut(usize::from(self.reopens(size)));
        let flops = parallel::flops([size - self.size, size.midpoint(self.size), entries.flops_per_entry()]);
        parallel::map(flops, fresh.iter_mut().rev(), |panel| assemble(entries, panel, 0, negligible));
        if let [panel] = reopened {
            self.reopen(entries, panel);
            assemble(entries, panel, self.size, negligible);
        }
        self.factor_strips(&mut panels, size, negligible, judge)?;
        Ok(self.with_strips(allocation, size, negligible))
    }

    /// Whether the first new strip is partly known already, or so narrow that it is best solved column by column.
    fn reopens(&self, size: usize) -> bool {
        !self.size.is_multiple_of(WIDTH) || (self.size > 0 && size - self.size <= FEW)
    }

    /// Copies what there is of the first strip that is not full, and solves for the columns that it gains.
    fn reopen(&self, entries: &dyn Entries, panel: &mut Panel) {
        let held = self.size % WIDTH;
        let mut gained = Array2::zeros((panel.width - held, self.size));
        for (i, row) in rows_of_mut(gained.view_mut()).enumerate() {
            fill_row(entries, self.size + i, row);
        }
        self.forward_many(gained.view_mut().reversed_axes());
        if held > 0 {
            panel.rows.copy_from_slice(self.strip(self.size / WIDTH));
        }
        for (row, gained) in panel.rows.iter_mut().zip(gained.columns()) {
            row[held..].iter_mut().zip(gained).for_each(|(entry, gained)| *entry = *gained);
        }
    }

    /// Turns the panels into the strips that follow the full ones of `self`. Threads take groups of them in order, and
    /// a group needs the one before it only for its last rows, so there is little waiting and no barrier.
    fn factor_strips(&self, panels: &mut [Panel], size: usize, negligible: f64, judge: &Judge) -> Result<(), Failure> {
        let kept = self.size / WIDTH;
        let finished = vec![OnceLock::new(); panels.len()];
        let strip = |index: usize| index.checked_sub(kept).map_or_else(|| self.strip(index), |i| *wait(&finished[i]));
        let triangle = Triangle { strip: &strip, size, negligible };
        let first_failure = AtomicUsize::new(usize::MAX);
        // Half the true count: these run twice as fast as most.
        let flops = parallel::flops([size - self.size, size, size]) / 6;
        let threads = parallel::threads(flops);
        let group = group_size(size, threads);
        let outcomes = parallel::map(flops, panels.chunks_mut(group).enumerate(), |(number, mut panels)| {
            let (start, mut outcome) = (kept + number * group, Ok(()));
            let is_wanted = |index| index < first_failure.load(Relaxed);
            // A diagonal square loses each solved row at once, so that little is left after the last wait.
            let advance = |strips: Range<usize>, panels: &mut [Panel]| {
                triangle.forward(strips.clone(), panels);
                panels.iter_mut().for_each(|panel| reduce_diagonal(panel, strips.start * WIDTH..strips.end * WIDTH, 0));
            };
            let reopened = usize::from(number == 0 && self.reopens(size));
            panels[..reopened].iter_mut().for_each(|panel| reduce_diagonal(panel, 0..start * WIDTH, self.size % WIDTH));
            if is_wanted(start) {
                // Strips that other threads may still be working on are taken as they come.
                let settled = start.saturating_sub((threads - 1) * group);
                for strips in std::iter::once(0..settled).chain(blocks(settled..start, group)) {
                    advance(strips, &mut panels[reopened..]);
                }
            }
            for index in start..start + panels.len() {
                let Some(panel) = panels.split_off_first_mut() else { break };
                if is_wanted(index) {
                    outcome = factor_diagonal(panel, self.size.max(index * WIDTH), negligible, judge);
                    if outcome.is_err() {
                        first_failure.fetch_min(index, Relaxed);
                    }
                }
                // Even after a failure: another thread may be waiting.
                finished[index - kept].get_or_init(|| &*std::mem::take(&mut panel.rows));
                if is_wanted(index) {
                    advance(index..index + 1, panels);
                }
            }
            outcome
        });
        outcomes.into_iter().collect()
    }
}

/// Fills a strip, from row `from` on, with entries of the matrix.
fn assemble(entries: &dyn Entries, panel: &mut Panel, from: usize, negligible: f64) {
    let (top, width) = (panel.rows.len() - 1 - WIDTH, panel.width);
    let columns = top.max(from)..top + width;
    for rows in blocks(from..columns.end, TILE / WIDTH) {
        let tile = panel.rows[rows.clone()].as_flattened_mut();
        if columns.len() == WIDTH {
            entries.fill(rows, columns.clone(), tile);
        } else {
            // Entries come fastest in long rows, so those of a narrow strip are taken from the other triangle.
            let mirrored = &mut [0.0; TILE][..rows.len() * columns.len()];
            entries.fill(columns.clone(), rows.clone(), mirrored);
            for (column, values) in columns.clone().zip(mirrored.chunks(rows.len())) {
                tile[column - top..].iter_mut().step_by(WIDTH).zip(values).for_each(|(entry, value)| *entry = *value);
            }
        }
        with_simd!(|simd| in_lanes!(simd, tile.len(), |at, zero| {
            // A plain choice would become a masked store, which is slow on some processors.
            let entries = zero.load(&tile[at..]);
            (entries * entries.abs().if_below(negligible, zero, zero.splat(1.0))).store(&mut tile[at..]);
        }));
    }
}

/// Takes these `solved` rows of a strip out of its diagonal square, of which so many rows are `known` already.
fn reduce_diagonal(strip: &mut Panel, solved: Range<usize>, known: usize) {
    let (left, square) = strip.rows.split_at_mut(strip.rows.len() - 1 - WIDTH);
    let rows = known.next_multiple_of(HEIGHT)..strip.width;
    subtract_panels(square, [&left[solved]; 2], Extent { rows, columns: strip.width, shape: Shape::Upper });
}

/// Completes a strip whose rows before `from` are final, and whose diagonal square has been reduced.
fn factor_diagonal(strip: &mut Panel, from: usize, negligible: f64, judge: &Judge) -> Result<(), Failure> {
    let (top, width) = (from / WIDTH * WIDTH, strip.width);
    let (rows, reciprocals) = strip.rows.split_at_mut(top + WIDTH);
    let (mut subtracted, mut pivots) = (0, [0.0; WIDTH]);
    let ahead = Ahead::of([rows.as_ptr().wrapping_add(top); 2]);
    with_simd!(|simd| {
        for i in from - top..width {
            let (done, rest) = rows.split_at_mut(top + i);
            if i % HEIGHT == 0 {
                across!(simd, HEIGHT, i..width, |zero, column| {
                    store(reduced::<_, _, false>(zero, rest, [i, column], [&done[top..]; 2], 0..i, ahead), column, rest)
                });
                subtracted = done.len();
            }
            let recent = &done[subtracted..];
            let value = recent.iter().fold(rest[0][i], |value, row| value - row[i] * row[i]);
            let (pivot, reciprocal) = match judge(top + i, value) {
                Verdict::Accept if value.is_finite() => (value.sqrt(), value.sqrt().recip()),
                Verdict::Skip => (0.0, 0.0),
                _ => return Err(Failure::Pivot { row: top + i, value }),
            };
            across!(simd, 1, 0..width, |zero, column| {
                let row = less(zero.load(&rest[0][column..]), column, recent.iter().map(|row| (row[i], row)));
                flushed(row * reciprocal, negligible).store(&mut rest[0][column..]);
            });
            (pivots[i], reciprocals[0][i]) = (pivot, reciprocal);
        }
        for i in from - top..width {
            rows[top + i][..i].fill(0.0);
            rows[top + i][i] = pivots[i];
        }
        Ok(())
    })
}
