//! The order of the work in factoring and solving, on panels: matrices of [`WIDTH`] columns, stored row by row.
//!
//! A factor is kept as *strips*. A strip is `WIDTH` rows of L up to their diagonal, transposed into a panel, followed
//! by one row with the reciprocals of that diagonal. This is the layout that a matrix product would copy its operands
//! into, so the factor is never copied; and a new strip is just a panel of covariances, solved against those before it.

use std::ops::Range;

use super::registers::{Ahead, HEIGHT};
use super::rows::{Row, WIDTH};
use super::square::{Extent, Shape, substitute, subtract, subtract_on};
use crate::core::parallel::blocks;
use crate::core::simd::with_simd;

/// The strips, the panels, and the squares of each that are worked on together. With their results they fill 384 KB.
const GROUP: usize = 4;

/// The panels to solve together. More of them read the factor less often, but lengthen the critical path.
pub(super) fn group_size(size: usize, threads: usize) -> usize {
    (size / (512 * threads.max(2)) + 1).min(GROUP)
}

/// Right-hand sides that are solved in place.
pub(super) struct Panel<'a> {
    /// The matrix row of `rows[0]`, where a strip starts. Earlier rows are zero, or not wanted.
    pub(super) first: usize,
    /// They go on to the end of a strip.
    pub(super) rows: &'a mut [Row],
    /// The columns in use.
    pub(super) width: usize,
    /// Whether only a lower triangle is wanted of its first square, which starts out as one.
    pub(super) is_lower: bool,
}

/// The first `size` rows of a factor, whose strips may have to be waited for.
pub(super) struct Triangle<'a> {
    pub(super) strip: &'a (dyn Fn(usize) -> &'a [Row] + Sync),
    pub(super) size: usize,
    /// Smaller results become zero.
    pub(super) negligible: f64,
}

impl Triangle<'_> {
    /// Solves L x = b for the rows of these strips, given the solution in the rows before them.
    pub(super) fn forward(&self, strips: Range<usize>, panels: &mut [Panel]) {
        self.sweep::<false>(strips, panels);
    }

    /// Solves Lᵀ x = b.
    pub(super) fn backward(&self, panels: &mut [Panel]) {
        self.sweep::<true>(panels.first().map_or(0, |panel| panel.first / WIDTH)..self.size.div_ceil(WIDTH), panels);
    }

    /// Applies each square of these strips to each panel. The terms of every sum come in one order, however the work
    /// is grouped, and so round alike.
    fn sweep<const BACKWARD: bool>(&self, strips: Range<usize>, panels: &mut [Panel]) {
        let Some(first) = panels.first().map(|panel| panel.first / WIDTH) else { return };
        let mut steps = Vec::with_capacity(strips.len().min(GROUP) * strips.end * panels.len());
        for group in in_order::<BACKWARD, _>(blocks(strips, GROUP)) {
            let held: [_; GROUP] = std::array::from_fn(|i| (self.strip)((group.start + i).min(group.end - 1)));
            steps.clear();
            for squares in in_order::<BACKWARD, _>(blocks(first..group.end, GROUP)) {
                let (targets, terms) = if BACKWARD { (&squares, &group) } else { (&group, &squares) };
                for target in in_order::<BACKWARD, _>(targets.clone()) {
                    for (panel, Panel { first, .. }) in panels.iter().enumerate() {
                        for term in in_order::<BACKWARD, _>(terms.clone()) {
                            let (strip, square) = if BACKWARD { (term, target) } else { (target, term) };
                            if (first / WIDTH..=strip).contains(&square) {
                                let factors = &held[strip - group.start][square * WIDTH..];
                                steps.push(Step { factors, panel, rows: [target, term].map(|at| at * WIDTH - first) });
                            }
                        }
                    }
                }
            }
            self.take::<BACKWARD>(&steps, panels);
        }
    }

    fn take<const BACKWARD: bool>(&self, steps: &[Step], panels: &mut [Panel]) {
        with_simd!(|simd| for (index, step) in steps.iter().enumerate() {
            let ahead = step.ahead::<BACKWARD>(steps.get(index + 1).unwrap_or(step), panels);
            let Panel { first, rows, width, is_lower } = &mut panels[step.panel];
            let [target, term] =
                step.rows.map(|row| row..row + WIDTH.min(self.size - *first - row).next_multiple_of(HEIGHT));
            let shape = match step.rows {
                [0, _] if *is_lower => Shape::Lower,
                [_, 0] if *is_lower => Shape::TimesLower,
                _ => Shape::Full,
            };
            let extent = Extent { rows: 0..target.len(), columns: *width, shape };
            match rows.get_disjoint_mut([target.clone(), term]) {
                Ok([c, b]) if shape == Shape::Full && c.len() == WIDTH && b.len() == WIDTH && *width == WIDTH => {
                    let factors = [&step.factors[..WIDTH], b];
                    subtract_on::<_, BACKWARD>(simd, c, factors, Extent::full(WIDTH, WIDTH), ahead);
                }
                Ok([c, b]) => subtract::<BACKWARD>(c, [step.factors, b], &extent, &ahead),
                Err(_) => substitute::<BACKWARD>(&mut rows[target], step.factors, extent, self.negligible, ahead),
            }
        })
    }
}

/// One square of a panel loses the product of `factors` and another. If the two are the same, it is solved for.
struct Step<'a> {
    factors: &'a [Row],
    panel: usize,
    /// Where the two start.
    rows: [usize; 2],
}

impl Step<'_> {
    /// The panels share out the strip's square in the next group, and the strips the panel's.
    #[inline(always)]
    fn ahead<const BACKWARD: bool>(&self, next: &Self, panels: &[Panel]) -> Ahead {
        let row = |step: &Self, which: usize| panels[step.panel].rows.as_ptr().wrapping_add(step.rows[which]);
        let later = |square: *const Row, share: usize| {
            let part = square.wrapping_add(share % GROUP * (WIDTH / GROUP));
            if BACKWARD { part.wrapping_sub(GROUP * WIDTH) } else { part.wrapping_add(GROUP * WIDTH) }
        };
        let (strip, square) = if BACKWARD { (1, 0) } else { (0, 1) };
        Ahead {
            pace: 1,
            next: [next.factors.as_ptr(), row(next, 1)],
            later: [later(self.factors.as_ptr(), self.panel), later(row(self, square), self.rows[strip] / WIDTH)],
        }
    }
}

fn in_order<const BACKWARD: bool, T>(mut items: impl DoubleEndedIterator<Item = T>) -> impl Iterator<Item = T> {
    std::iter::from_fn(move || if BACKWARD { items.next_back() } else { items.next() })
}
