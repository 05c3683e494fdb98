//! The inverse of a factored matrix. Its lower triangle is solved for in panels of columns, none of which needs
//! another.

use std::ops::Range;
use std::sync::Mutex;

use ndarray::{Array2, s};

use super::array::{matrix, mirror_lower};
use super::factor::Factor;
use super::memory::{OutOfMemory, zeros};
use super::panel::{Panel, group_size};
use super::rows::{Row, Rows, WIDTH};
use crate::core::parallel::{self, blocks};

impl Factor {
    pub(crate) fn inverse(&self) -> Result<Array2<f64>, OutOfMemory> {
        let mut inverse = zeros(self.size(), self.size())?;
        let shared = Mutex::new(&mut inverse);
        self.map_inverse(|columns, rows| {
            let panel = matrix(rows.len(), WIDTH, rows.as_flattened()).slice_move(s![.., ..columns.len()]);
            parallel::lock(&shared).slice_mut(s![columns.start.., columns]).assign(&panel);
        });
        mirror_lower(inverse.view_mut());
        Ok(inverse)
    }

    /// Visits the lower triangle of A⁻¹ without storing it, on several threads. `visit(columns, rows)` gets up to 32
    /// columns, with `rows[i][j]` the entry (`columns.start + i`, `columns.start + j`) down to the last row.
    pub(crate) fn map_inverse<R: Send>(&self, visit: impl Fn(Range<usize>, &mut [Row]) -> R + Sync) -> Vec<R> {
        self.map_solved_identity(true, visit)
    }

    pub(crate) fn inverse_diagonal(&self) -> Vec<f64> {
        let squares = self.map_solved_identity(false, |_, rows| {
            rows.iter().fold([0.0; WIDTH], |sums, row| std::array::from_fn(|j| sums[j] + row[j] * row[j]))
        });
        squares.as_flattened()[..self.size()].to_vec()
    }

    /// Visits the panels of L⁻¹, or those of L⁻ᵀL⁻¹.
    fn map_solved_identity<R: Send>(
        &self,
        twice: bool,
        visit: impl Fn(Range<usize>, &mut [Row]) -> R + Sync,
    ) -> Vec<R> {
        let (size, end) = (self.size(), self.size().next_multiple_of(WIDTH));
        let flops = size.saturating_pow(3) / 3;
        let group = group_size(size, parallel::threads(flops)) * WIDTH;
        let groups = parallel::map(flops, blocks(0..size, group), |group| {
            let length = end - group.start;
            let mut scratch = Rows::scratch(length * group.len().div_ceil(WIDTH));
            let identity = blocks(group.clone(), WIDTH).zip(scratch.chunks_mut(length)).map(|(columns, rows)| {
                (0..columns.len()).for_each(|j| rows[j][j] = 1.0);
                Panel { first: columns.start, rows, width: columns.len(), is_lower: true }
            });
            let mut panels: Vec<_> = identity.collect();
            self.with_triangle(|triangle| triangle.forward(group.start / WIDTH..end / WIDTH, &mut panels));
            if twice {
                self.with_triangle(|triangle| triangle.backward(&mut panels));
            }
            let visit = |Panel { first, rows, width, .. }| visit(first..first + width, &mut rows[..size - first]);
            panels.into_iter().map(visit).collect::<Vec<_>>()
        });
        groups.into_iter().flatten().collect()
    }
}
