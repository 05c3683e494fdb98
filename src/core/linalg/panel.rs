//! The arithmetic of factoring and solving, on panels: matrices of [`WIDTH`] columns, stored row by row.
//!
//! A factor is kept as *strips*. A strip is `WIDTH` rows of L up to their diagonal, transposed into a panel, followed
//! by one row with the reciprocals of that diagonal. This is the layout that a matrix product would copy its operands
//! into, so the factor is never copied; and a new strip is just a panel of covariances, solved against those before it.

use std::array::from_fn;
use std::ops::Range;

use super::registers::{HEIGHT, across, down_columns, flushed, prefetch, reduced, store};
use super::rows::{Row, WIDTH};
use crate::core::parallel::blocks;
use crate::core::simd::{Real, with_simd};

/// The terms of a sum that are taken at once, so that their rows stay in the nearest caches.
const DEPTH: usize = 128;
/// The strips, and the panels, that are worked on together, so that their rows stay in the second-level cache.
pub(super) const GROUP: usize = 4;

/// The panels to solve together. More of them read the factor less often, but share out less evenly.
pub(super) fn group_size(size: usize) -> usize {
    (size / 1024 + 1).min(GROUP)
}

/// Right-hand sides that are solved in place.
pub(super) struct Panel<'a> {
    /// The matrix row of `rows[0]`, where a strip starts. Earlier rows are zero, or not wanted.
    pub(super) first: usize,
    /// They go on to the end of a strip.
    pub(super) rows: &'a mut [Row],
    /// The columns in use.
    pub(super) width: usize,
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
        let first = panels.first().map_or(0, |panel| panel.first);
        for group in blocks(strips, GROUP) {
            for terms in blocks(first..group.end * WIDTH, DEPTH) {
                for index in group.start.max(terms.start / WIDTH)..group.end {
                    self.each_tile(index, &terms, panels, forward_tile);
                }
            }
        }
    }

    /// Solves Lᵀ x = b.
    pub(super) fn backward(&self, panels: &mut [Panel]) {
        let first = panels.first().map_or(0, |panel| panel.first);
        for group in blocks(first / WIDTH..self.size.div_ceil(WIDTH), GROUP).rev() {
            for rows in blocks(first..group.end * WIDTH, DEPTH).rev() {
                for index in (group.start.max(rows.start / WIDTH)..group.end).rev() {
                    self.each_tile(index, &rows, panels, backward_tile);
                }
            }
        }
    }

    fn each_tile(&self, index: usize, span: &Range<usize>, panels: &mut [Panel], work: fn(Tile, &mut Panel)) {
        let (strip, top) = ((self.strip)(index), index * WIDTH);
        for panel in panels.iter_mut().filter(|panel| panel.first <= top && panel.first < span.end) {
            let tile = Tile {
                strip: &strip[panel.first..],
                top: top - panel.first,
                height: WIDTH.min(self.size - top).next_multiple_of(HEIGHT),
                span: span.start.saturating_sub(panel.first)..span.end - panel.first,
                negligible: self.negligible,
            };
            work(tile, panel);
        }
    }
}

/// The rows `span` of a strip whose diagonal starts in row `top`. Rows are counted as in the panel that it acts on.
struct Tile<'a> {
    strip: &'a [Row],
    top: usize,
    height: usize,
    span: Range<usize>,
    negligible: f64,
}

/// Takes the solved rows in the span out of the strip's own rows, and solves for those if the span reaches them.
fn forward_tile(Tile { strip, top, height, span, negligible }: Tile, panel: &mut Panel) {
    with_simd!(|simd| across!(simd, HEIGHT, 0..panel.width, |zero, column| for i in (0..height).step_by(HEIGHT) {
        let mut ahead = Ahead::new(strip, panel.rows, span.end + i * DEPTH / WIDTH);
        let (solved, rows) = panel.rows.split_at_mut(top + i);
        let known = span.start..span.end.min(top + i);
        let terms = down_columns(&strip[known.clone()], i).zip(&solved[known]);
        let mut x = reduced(zero, column, rows, terms.inspect(|_| ahead.fetch()));
        if span.end > top {
            let (diagonal, reciprocals) = (&strip[top + i..][..HEIGHT], &strip[top + WIDTH][i..][..HEIGHT]);
            for r in 0..HEIGHT {
                x[r] = flushed(x[r] * reciprocals[r], negligible);
                for later in r + 1..HEIGHT {
                    x[later] = x[r].mul_add(zero.splat(-diagonal[r][i + later]), x[later]);
                }
            }
        }
        store(x, column, rows);
    }))
}

/// Solves for the strip's own rows if the span reaches them, and takes them out of the earlier rows in the span.
fn backward_tile(Tile { strip, top, height, span, negligible }: Tile, panel: &mut Panel) {
    let starts = (span.start..span.end.min(top + height)).step_by(HEIGHT).rev();
    with_simd!(|simd| across!(simd, HEIGHT, 0..panel.width, |zero, column| for k in starts.clone() {
        let mut ahead = Ahead::new(strip, panel.rows, k.saturating_sub(DEPTH));
        let known = top.max(k + HEIGHT);
        let (rows, solved) = panel.rows[k..top + height].split_at_mut(known - k);
        let factors = &strip[k..][..HEIGHT];
        let terms = (known - top..WIDTH).map(|i| from_fn(|r| &factors[r][i]));
        let mut x = reduced(zero, column, rows, terms.zip(&*solved).inspect(|_| ahead.fetch()));
        if let Some(i) = k.checked_sub(top) {
            for r in (0..HEIGHT).rev() {
                x[r] = flushed(x[r] * strip[top + WIDTH][i + r], negligible);
                for earlier in 0..r {
                    x[earlier] = x[r].mul_add(zero.splat(-factors[earlier][i + r]), x[earlier]);
                }
            }
        }
        store(x, column, rows);
    }))
}

/// Subtracts aᵀb from a corner of `tile`.
pub(super) fn subtract_product(tile: &mut [Row; WIDTH], (height, width): (usize, usize), a: &[Row], b: &[Row]) {
    with_simd!(|simd| for (a, b) in a.chunks(DEPTH).zip(b.chunks(DEPTH)) {
        across!(simd, HEIGHT, 0..width, |zero, column| for i in (0..height).step_by(HEIGHT) {
            let mut ahead = Ahead::new(a, b, b.len() + i * b.len() / WIDTH);
            let terms = down_columns(a, i).zip(b).inspect(|_| ahead.fetch());
            store(reduced(zero, column, &tile[i..], terms), column, &mut tile[i..]);
        })
    })
}

/// Asks for the rows of the next tile while this one is computed, at the pace at which both end together.
struct Ahead([*const f64; 2]);

impl Ahead {
    #[inline(always)]
    fn new(strip: &[Row], panel: &[Row], row: usize) -> Self {
        Self([strip.as_ptr().wrapping_add(row).cast(), panel.as_ptr().wrapping_add(row).cast()])
    }

    #[inline(always)]
    fn fetch(&mut self) {
        for address in &mut self.0 {
            prefetch(*address);
            *address = address.wrapping_add(HEIGHT);
        }
    }
}
