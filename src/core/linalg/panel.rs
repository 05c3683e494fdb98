//! The arithmetic of factoring and solving, on panels: matrices of [`WIDTH`] columns, stored row by row.
//!
//! A factor is kept as *strips*. A strip is `WIDTH` rows of L up to their diagonal, transposed into a panel, followed
//! by one row with the reciprocals of that diagonal. This is the layout that a matrix product would copy its operands
//! into, so the factor is never copied; and a new strip is just a panel of covariances, solved against those before it.

use std::array::from_fn;
use std::ops::Range;

use super::registers::{HEIGHT, across, down_columns, flushed, less_rows, prefetch, reduced, store};
use super::rows::{Row, WIDTH};
use crate::core::parallel::blocks;
use crate::core::simd::{Real, with_simd};

/// The terms of a sum that are taken at once. That many rows of a strip and of a panel fill 32 KB of first-level cache.
const DEPTH: usize = 64;
/// The strips, and the panels, that are worked on together. With the rows fetched ahead they fill 384 KB.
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
        // Sums are cut in the same places however the panels are grouped, so that they round alike.
        let first = panels.first().map_or(0, |panel| panel.first / DEPTH * DEPTH);
        for group in blocks(strips, GROUP) {
            for terms in blocks(first..group.end * WIDTH, DEPTH) {
                self.each_tile(group.start.max(terms.start / WIDTH)..group.end, &terms, panels, forward_tile);
            }
        }
    }

    /// Solves Lᵀ x = b.
    pub(super) fn backward(&self, panels: &mut [Panel]) {
        let first = panels.first().map_or(0, |panel| panel.first);
        for group in blocks(first / WIDTH..self.size.div_ceil(WIDTH), GROUP).rev() {
            for rows in blocks(first..group.end * WIDTH, DEPTH).rev() {
                self.each_tile((group.start.max(rows.start / WIDTH)..group.end).rev(), &rows, panels, backward_tile);
            }
        }
    }

    /// Applies the rows `span` of each strip to each panel.
    fn each_tile(
        &self,
        strips: impl ExactSizeIterator<Item = usize>,
        span: &Range<usize>,
        panels: &mut [Panel],
        work: fn(Tile, &mut Panel),
    ) {
        let counts = [panels.len(), strips.len()];
        for (i, index) in strips.enumerate() {
            let (strip, top) = ((self.strip)(index), index * WIDTH);
            for (j, panel) in panels.iter_mut().take_while(|panel| panel.first < span.end.min(top + 1)).enumerate() {
                let tile = Tile {
                    strip: &strip[panel.first..],
                    top: top - panel.first,
                    height: WIDTH.min(self.size - top).next_multiple_of(HEIGHT),
                    span: span.start.saturating_sub(panel.first)..span.end - panel.first,
                    negligible: self.negligible,
                    shares: [(j, counts[0]), (i, counts[1])],
                };
                work(tile, panel);
            }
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
    /// Its place among the tiles that read the same rows of the strip, and their number; then so for the panel.
    shares: [(usize, usize); 2],
}

/// Takes the solved rows in the span out of the strip's own rows, and solves for those if the span reaches them.
fn forward_tile(Tile { strip, top, height, span, negligible, shares }: Tile, panel: &mut Panel) {
    let ahead = Ahead::new([strip, panel.rows], span.end, shares);
    with_simd!(|simd| across!(simd, HEIGHT, 0..panel.width, |zero, column| for i in (0..height).step_by(HEIGHT) {
        let mut ahead = ahead.after(i * DEPTH / HEIGHT);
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
fn backward_tile(Tile { strip, top, height, span, negligible, .. }: Tile, panel: &mut Panel) {
    let ahead = Ahead::new([strip, panel.rows], span.start.saturating_sub(DEPTH), [(0, 1); 2]);
    let starts = (span.start..span.end.min(top + height)).step_by(HEIGHT).rev();
    with_simd!(|simd| across!(simd, HEIGHT, 0..panel.width, |zero, column| for k in starts.clone() {
        let mut ahead = ahead.after((k - span.start) * WIDTH / HEIGHT);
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

/// Subtracts aᵀb from these rows of `tile`, in the `columns` that go with the first of each [`HEIGHT`] rows.
pub(super) fn subtract_product(
    tile: &mut [Row],
    rows: Range<usize>,
    columns: impl Fn(usize) -> Range<usize>,
    [a, b]: [&[Row]; 2],
) {
    with_simd!(|simd| for (a, b) in a.chunks(DEPTH).zip(b.chunks(DEPTH)) {
        let ahead = Ahead::new([a, b], DEPTH, [(0, 1); 2]);
        for i in rows.clone().step_by(HEIGHT) {
            across!(simd, HEIGHT, columns(i), |zero, column| {
                let mut ahead = ahead.after(i * DEPTH / HEIGHT);
                let terms = down_columns(a, i).zip(b).inspect(|_| ahead.fetch());
                store(reduced(zero, column, &tile[i..], terms), column, &mut tile[i..]);
            })
        }
    })
}

/// Subtracts `factors`·`square` from `rows`, which are few or a multiple of [`HEIGHT`].
pub(super) fn subtract_square(rows: &mut [Row], factors: &[Row], square: &[Row; WIDTH]) {
    with_simd!(|simd| if rows.len() < HEIGHT {
        for (row, factors) in rows.iter_mut().zip(factors) {
            *row = less_rows(*row, factors, square);
        }
    } else {
        let next = square.as_ptr_range().end;
        let ahead = Ahead([0, WIDTH / 2].map(|row| (next.wrapping_add(row).cast(), size_of::<Row>() * 2 / rows.len())));
        for (i, (rows, factors)) in rows.chunks_mut(HEIGHT).zip(factors.as_chunks::<HEIGHT>().0).enumerate() {
            across!(simd, HEIGHT, 0..WIDTH, |zero, column| {
                let mut ahead = ahead.after(i * WIDTH);
                let terms = (0..WIDTH).map(|k| from_fn(|r| &factors[r][k])).zip(square).inspect(|_| ahead.fetch());
                store(reduced(zero, column, rows, terms), column, rows);
            })
        }
    })
}

/// Two addresses to fetch ahead, and the bytes by which each advances with a term of the innermost loop.
#[derive(Clone, Copy)]
struct Ahead([(*const u8, usize); 2]);

impl Ahead {
    /// Covers its share of the [`DEPTH`] rows from `row` on while a tile is computed. Fetching more would crowd the cache.
    #[inline(always)]
    fn new(panels: [&[Row]; 2], row: usize, shares: [(usize, usize); 2]) -> Self {
        Self(from_fn(|i| {
            let (place, step) = (shares[i].0, size_of::<[f64; HEIGHT]>().div_ceil(shares[i].1));
            (panels[i].as_ptr().wrapping_add(row + place * step * DEPTH / WIDTH).cast(), step)
        }))
    }

    #[inline(always)]
    fn after(self, fetches: usize) -> Self {
        let [(a, step_a), (b, step_b)] = self.0;
        Self([(a.wrapping_add(fetches * step_a), step_a), (b.wrapping_add(fetches * step_b), step_b)])
    }

    #[inline(always)]
    fn fetch(&mut self) {
        self.0.iter().for_each(|(address, _)| prefetch(*address));
        *self = self.after(1);
    }
}
