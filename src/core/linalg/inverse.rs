//! The inverse of a factored matrix. Its lower triangle is solved for in panels of columns, none of which needs another.

use std::ops::Range;
use std::sync::{Mutex, PoisonError};

use super::OutOfMemory;
use super::factor::{Factor, group_size};
use super::memory::{Rows, within_limit, zeroed};
use super::panel::{Panel, Row, WIDTH};
use crate::core::parallel::{self, blocks};

/// The lower triangle of A⁻¹, row by row.
#[derive(Debug)]
pub(crate) struct Inverse(Vec<f64>);

impl Inverse {
    /// The entries (i, 0..=i).
    pub(crate) fn lower_row(&self, i: usize) -> &[f64] {
        &self.0[i * (i + 1) / 2..][..=i]
    }
}

impl Factor {
    pub(crate) fn inverse(&self) -> Result<Inverse, OutOfMemory> {
        let packed = Mutex::new(within_limit(self.size(), self.size() / 2 + 1, zeroed)?);
        self.map_inverse(|columns, rows| {
            let mut packed = parallel::lock(&packed);
            for (i, row) in (columns.start..).zip(rows) {
                let length = WIDTH.min(i + 1 - columns.start);
                packed[i * (i + 1) / 2 + columns.start..][..length].copy_from_slice(&row[..length]);
            }
        });
        Ok(Inverse(packed.into_inner().unwrap_or_else(PoisonError::into_inner)))
    }

    /// Visits the lower triangle of A⁻¹ without storing it, on several threads. `visit(columns, rows)` gets up to 32
    /// columns, with `rows[i][j]` the entry (`columns.start + i`, `columns.start + j`) down to the last row.
    pub(crate) fn map_inverse<R: Send>(&self, visit: impl Fn(Range<usize>, &mut [Row]) -> R + Sync) -> Vec<R> {
        self.map_solved_identity(true, visit)
    }

    pub(crate) fn inverse_diagonal(&self) -> Result<Vec<f64>, OutOfMemory> {
        let squares = self.map_solved_identity(false, |_, rows| {
            rows.iter().fold([0.0; WIDTH], |sums, row| std::array::from_fn(|j| sums[j] + row[j] * row[j]))
        });
        Ok(squares.as_flattened()[..self.size()].to_vec())
    }

    /// Visits the panels of L⁻¹, or those of L⁻ᵀL⁻¹.
    fn map_solved_identity<R: Send>(
        &self,
        twice: bool,
        visit: impl Fn(Range<usize>, &mut [Row]) -> R + Sync,
    ) -> Vec<R> {
        let (size, end) = (self.size(), self.size().next_multiple_of(WIDTH));
        let groups = parallel::map(size.saturating_pow(3) / 3, blocks(0..size, group_size(size) * WIDTH), |group| {
            let length = end - group.start;
            let mut scratch = Rows::scratch(length * group.len().div_ceil(WIDTH));
            let identity = blocks(group.clone(), WIDTH).zip(scratch.chunks_mut(length)).map(|(columns, rows)| {
                (0..columns.len()).for_each(|j| rows[j][j] = 1.0);
                Panel { first: columns.start, rows, width: columns.len() }
            });
            let mut panels: Vec<_> = identity.collect();
            self.with_triangle(|triangle| {
                triangle.forward(group.start / WIDTH..end / WIDTH, &mut panels);
                if twice {
                    triangle.backward(&mut panels);
                }
            });
            let results = panels
                .into_iter()
                .map(|Panel { first, rows, width }| visit(first..first + width, &mut rows[..size - first]));
            results.collect::<Vec<_>>()
        });
        groups.into_iter().flatten().collect()
    }
}
