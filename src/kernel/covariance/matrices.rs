//! Whole matrices and products, put together from tiles.

use std::borrow::Cow;
use std::ops::Range;

use ndarray::{Array2, ArrayView2, ArrayViewMut2, Axis, s};

use super::{Covariance, Pairs, tiles};
use crate::core::linalg::{self, Entries, Root, TILE, rounding_tolerances};
use crate::core::parallel::{self, blocks};
use crate::core::vectors::{add_scaled, dot, largest};
use crate::error::{Error, Result};
use crate::input::{Points, Span, ensure_points};
use crate::kernel::Kernel;

/// The public covariance matrix, of `a` with `b` or else with itself.
pub(crate) fn checked_matrix(
    kernel: &dyn Kernel,
    a: ArrayView2<f64>,
    b: Option<ArrayView2<f64>>,
) -> Result<Array2<f64>> {
    let too_large = Error::too_large("the covariance", "work on fewer points at a time");
    let (parts, shape) = (kernel.checked_parts()?, [a.nrows(), b.map_or(a.nrows(), |b| b.nrows())]);
    let name = if b.is_some() { "a" } else { "x" };
    ensure_points(name, a, None)?;
    b.map_or(Ok(()), |b| ensure_points("b", b, (a.nrows() > 0).then_some(a.ncols())))?;
    if shape.contains(&0) {
        return Ok(Array2::zeros(shape));
    }
    let (kernel, a) = (Covariance::new(&parts, a.ncols())?, Points::new(a));
    for part in parts.leaves() {
        part.ensure_inputs(name, a.view())?;
        b.map_or(Ok(()), |b| part.ensure_inputs("b", b))?;
    }
    let gram = kernel.gram(a.all())?;
    let matrix = if let Some(b) = b {
        let (mut matrix, b) = (linalg::zeros(shape[0], shape[1]).map_err(too_large)?, Points::new(b));
        kernel.variances(b.all())?;
        kernel.fill_matrix(a.all(), b.all(), matrix.view_mut());
        matrix
    } else {
        linalg::to_array(&gram).map_err(too_large)?
    };
    // Finite variances bound the covariances of a true kernel, so only a user's needs the pass.
    if kernel.has_custom_part {
        kernel.ensure_finite("a covariance", &matrix)?;
    }
    Ok(matrix)
}

/// The covariance matrix of some points, computed on demand.
pub(crate) struct Gram<'a> {
    kernel: &'a Covariance,
    x: Span<'a>,
    /// The prior variances, at first. A solver adds its noise here.
    pub(crate) diagonal: Vec<f64>,
}

impl Gram<'_> {
    /// A root of this matrix, or of what conditioning `left` of it. Only a defect of the prior is the kernel's fault.
    pub(crate) fn root_of(&self, left: &impl Entries) -> Result<Root> {
        let root = Root::new(left, &rounding_tolerances(&self.diagonal)).map_err(Error::from_kernel_matrix)?;
        root.defect().map_or(Ok(()), |_| self.ensure_semidefinite()).map(|()| root)
    }

    /// Built-in kernels are, so only a user's is tested.
    pub(crate) fn ensure_semidefinite(&self) -> Result<()> {
        if !self.kernel.has_custom_part {
            return Ok(());
        }
        let failure = Root::new(self, &rounding_tolerances(&self.diagonal)).map_or_else(Some, |root| root.defect());
        failure.map(Error::from_kernel_matrix).map_or(Ok(()), Err)
    }
}

impl Entries for Gram<'_> {
    fn size(&self) -> usize {
        self.x.len()
    }

    fn flops_per_entry(&self) -> usize {
        self.kernel.flops_per_entry
    }

    fn diagonal(&self) -> Cow<'_, [f64]> {
        Cow::Borrowed(&self.diagonal)
    }

    fn fill(&self, rows: Range<usize>, columns: Range<usize>, out: &mut [f64]) {
        self.kernel.fill(Pairs::grid(self.x.span(rows.clone()), self.x.span(columns.clone())), out);
        for index in rows.start.max(columns.start)..rows.end.min(columns.end) {
            out[(index - rows.start) * columns.len() + index - columns.start] = self.diagonal[index];
        }
    }
}

impl Covariance {
    /// The prior variance of each point, which must be finite and not negative.
    pub(crate) fn variances(&self, x: Span) -> Result<Vec<f64>> {
        if let Some(everywhere) = self.stationary_variance().filter(|variance| variance.is_finite()) {
            return Ok(vec![everywhere; x.len()]);
        }
        let mut variances = vec![0.0; x.len()];
        for rows in blocks(0..x.len(), TILE) {
            self.fill(Pairs::diagonal(x.span(rows.clone())), &mut variances[rows]);
        }
        self.ensure_finite("a prior variance", &variances)?;
        match variances.iter().filter(|_| self.has_custom_part).find(|variance| **variance < 0.0) {
            Some(variance) => Err(Error::invalid_kernel(format!("it gives a point the variance {variance:?}"))),
            None => Ok(variances),
        }
    }

    /// The largest prior variance of these points.
    pub(crate) fn largest_variance(&self, x: Span) -> Result<f64> {
        self.stationary_variance().map_or_else(|| Ok(largest(&self.variances(x)?)), Ok)
    }

    pub(crate) fn gram<'a>(&'a self, x: Span<'a>) -> Result<Gram<'a>> {
        Ok(Gram { kernel: self, x, diagonal: self.variances(x)? })
    }

    /// Writes k(a, b), with one row for each point of `a`. Shared among threads if it is large.
    pub(crate) fn fill_matrix(&self, a: Span, b: Span, mut out: ArrayViewMut2<f64>) {
        let height = (32 * TILE / b.len().max(1)).max(8);
        let bands = out.axis_chunks_iter_mut(Axis(0), height).zip(blocks(0..a.len(), height));
        parallel::map(parallel::flops([a.len(), b.len(), self.flops_per_entry]), bands, |(out, rows)| {
            self.fill_block(a.span(rows), b, out)
        });
    }

    /// As [`fill_matrix`](Self::fill_matrix), on the calling thread.
    pub(crate) fn fill_block(&self, a: Span, b: Span, mut out: ArrayViewMut2<f64>) {
        let mut spare = Vec::new();
        for (rows, columns) in tiles(0..a.len(), 0..b.len()) {
            let pairs = Pairs::grid(a.span(rows.clone()), b.span(columns.clone()));
            let mut tile = out.slice_mut(s![rows, columns]);
            if let Some(contiguous) = tile.as_slice_mut() {
                self.fill(pairs, contiguous);
            } else {
                spare.resize(pairs.len(), 0.0);
                self.fill(pairs, &mut spare);
                let values = ArrayView2::from_shape(tile.dim(), &spare).expect("one value for each pair");
                tile.assign(&values);
            }
        }
    }

    /// Adds Σᵢ weightsᵢ k(centreᵢ, query) to the sum of each query, for as many lists of weights as there are of sums.
    pub(crate) fn add_weighted(&self, centres: Span, weights: &[Vec<f64>], queries: Span, sums: &mut [&mut [f64]]) {
        let mut tile = vec![0.0; TILE.min(centres.len() * queries.len())];
        // The longer side runs along the vectors.
        let is_along_centres = centres.len() >= queries.len();
        let (down, along) = if is_along_centres { (queries, centres) } else { (centres, queries) };
        for (rows, columns) in tiles(0..down.len(), 0..along.len()) {
            self.fill(Pairs::grid(down.span(rows.clone()), along.span(columns.clone())), &mut tile);
            for (sums, weights) in sums.iter_mut().zip(weights) {
                for (row, values) in rows.clone().zip(tile.chunks(columns.len())) {
                    if is_along_centres {
                        sums[row] += dot(values, &weights[columns.clone()]);
                    } else {
                        add_scaled(&mut sums[columns.clone()], weights[row], values);
                    }
                }
            }
        }
    }
}
