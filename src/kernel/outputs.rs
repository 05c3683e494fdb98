//! The covariance matrix B = LLᵀ of several outputs, for a mean variance of 1.
//!
//! With relative variances v and partial correlations z (Lewandowski, Kurowicka and Joe, 2009), and zᵢᵢ = 1,
//!
//! ```text
//! Lᵢⱼ = √(vᵢ / mean v) zᵢⱼ Πₖ √(1 − zᵢₖ²),   over k < j ≤ i
//! ```
//!
//! So each z moves one row and column of B. A code that isn't among the outputs is independent of all others.

use ndarray::{Array1, Array2, ArrayView1, aview1};

use super::coordinate::first_codes;
use super::covariance::Sums;
use super::{BuiltIn, Pairs, Role, Values};
use crate::error::{Error, Result, ensure_count};
use crate::parameter::Parameter;

/// The parameters grow with the square of this, and a step of a fit with its sixth power.
const MOST_OUTPUTS: usize = 64;

impl BuiltIn {
    /// Makes an output of each new code, independent of the others. Their order doesn't depend on their numbers.
    pub(super) fn adopt_codes(&mut self, column: ArrayView1<f64>) {
        for code in first_codes(column.iter().copied(), &self.codes, MOST_OUTPUTS + 1) {
            let (earlier, shares) = (self.codes.len(), self.list(Role::Share));
            let share = if earlier == 0 { Parameter::fixed(1.0) } else { shares.mean().unwrap_or(1.0).into() };
            for (role, parameter, count) in [(Role::Share, share, 1), (Role::Correlation, 0.0.into(), earlier)] {
                if let Values::PerColumn(all) = &mut self.setting_mut(role).values {
                    all.extend(std::iter::repeat_n(parameter, count));
                }
            }
            self.codes.push(code);
        }
    }

    pub(super) fn validate_outputs(&self, name: &str) -> Result<()> {
        let count = self.codes.len();
        if count > MOST_OUTPUTS {
            return Err(Error::invalid_kernel(format!(
                "{name} has more than {MOST_OUTPUTS} outputs; give it the column of their codes with `on_columns`, \
                 or use `categorical` for so many"
            )));
        }
        let distinct = first_codes(self.codes.iter().copied().filter(|code| code.is_finite()), &[], count).len();
        let lengths = [distinct, self.list(Role::Share).len(), self.list(Role::Correlation).len()];
        for (found, expected) in lengths.into_iter().zip([count, count, count * count.saturating_sub(1) / 2]) {
            ensure_count(format!("the length of a list of {name}"), found, expected, "it follows from the outputs")?;
        }
        Ok(())
    }

    /// What stands in brackets after the name of each parameter with this role.
    pub(super) fn labels(&self, role: Role) -> Vec<String> {
        let pairs =
            |(i, code): (usize, &f64)| -> Vec<_> { self.codes[..i].iter().map(|b| format!("{code}, {b}")).collect() };
        match role {
            Role::Share => self.codes.iter().map(f64::to_string).collect(),
            _ => self.codes.iter().enumerate().flat_map(pairs).collect(),
        }
    }

    fn list(&self, role: Role) -> Array1<f64> {
        self.setting(role).iter().flat_map(|setting| setting.values.as_slice()).map(Parameter::value).collect()
    }

    /// Row i of L.
    pub(crate) fn loadings(&self, i: usize) -> Array1<f64> {
        let (shares, mut row) = (self.list(Role::Share), Array1::zeros(self.codes.len()));
        let mut rest = (shares[i] / shares.mean().unwrap_or(1.0)).sqrt();
        for (loading, z) in row.iter_mut().zip(self.partial_correlations(i).chain([1.0])) {
            (*loading, rest) = (z * rest, rest * ((1.0 - z) * (1.0 + z)).sqrt());
        }
        row
    }

    fn partial_correlations(&self, i: usize) -> impl Iterator<Item = f64> {
        let all = self.setting(Role::Correlation).into_iter().flat_map(|setting| setting.values.as_slice());
        all.skip(i * i.saturating_sub(1) / 2).take(i).map(Parameter::value)
    }

    /// The entry of B for two codes.
    pub(super) fn between_outputs(&self, a: f64, b: f64) -> f64 {
        let [i, j] = [a, b].map(|code| self.codes.iter().position(|known| *known == code));
        i.zip(j).map_or(f64::from(a == b), |(i, j)| self.loadings(i).dot(&self.loadings(j)))
    }
}

/// B and its derivatives, ready for tiles. Unknown codes have one more row and column, of zeros.
#[derive(Debug)]
pub(crate) struct Outputs {
    codes: Vec<f64>,
    matrix: Array2<f64>,
    /// For each share and then each correlation: i, w and c, such that the derivative of B is eᵢwᵀ + weᵢᵀ + cB.
    derivatives: Vec<(usize, Array1<f64>, f64)>,
}

impl Outputs {
    pub(super) fn new(kernel: &BuiltIn) -> Self {
        let (count, shares) = (kernel.codes.len(), kernel.list(Role::Share));
        let mut root = Array2::zeros((count + 1, count));
        (0..count).for_each(|i| root.row_mut(i).assign(&kernel.loadings(i)));
        let matrix = Array2::from_shape_fn((count + 1, count + 1), |(i, j)| root.row(i).dot(&root.row(j)));
        let by_share = |i: usize| (i, &matrix.row(i) * (0.5 / shares[i]), -shares.sum().recip());
        let mut derivatives: Vec<_> = (0..count).map(by_share).collect();
        for i in 0..count {
            let mut rest = matrix[[i, i]].sqrt();
            for (j, z) in kernel.partial_correlations(i).enumerate() {
                let unexplained = (1.0 - z) * (1.0 + z);
                let mut row = &root.row(i) * (-z / unexplained);
                row.iter_mut().take(j).for_each(|entry| *entry = 0.0);
                (row[j], rest) = (rest, rest * unexplained.sqrt());
                derivatives.push((i, root.dot(&row), 0.0));
            }
        }
        Self { codes: kernel.codes.clone(), matrix, derivatives }
    }

    /// The output of each point of either side.
    fn indices(&self, pairs: Pairs, column: usize) -> [Vec<usize>; 2] {
        let index = |code: &f64| self.codes.iter().position(|known| known == code).unwrap_or(self.codes.len());
        [pairs.a, pairs.b].map(|points| points.column(column).iter().map(index).collect())
    }

    pub(super) fn fill(&self, pairs: Pairs, column: usize, out: &mut [f64]) {
        let ([left, right], a, b) = (self.indices(pairs, column), pairs.a.column(column), pairs.b.column(column));
        for (row, out) in out.chunks_exact_mut(pairs.width).enumerate() {
            if pairs.runs.is_none() && left[row] < self.codes.len() {
                let entries = self.matrix.row(left[row]).to_slice().expect("the layout is standard");
                out.iter_mut().zip(&right).for_each(|(out, &j)| *out = entries[j]);
                continue;
            }
            for (at, out) in out.iter_mut().enumerate() {
                let [i, j] = pairs.places(row, at);
                *out =
                    if left[i] < self.codes.len() { self.matrix[[left[i], right[j]]] } else { f64::from(a[i] == b[j]) };
            }
        }
    }

    /// Adds weights × ∂B/∂θ to the sums of the shares and correlations θ, which start at `first`.
    pub(super) fn add_derivatives(&self, pairs: Pairs, column: usize, weights: &[f64], first: usize, sums: &mut Sums) {
        let ([left, right], size, is_total) = (self.indices(pairs, column), self.matrix.nrows(), sums.width == 1);
        // The weights add up by the output on the left, in a group for each sum or else for each output on the right.
        let outputs = if is_total { (0..size).collect() } else { right.clone() };
        let mut groups = vec![0.0; outputs.len() * size];
        for (row, weights) in weights.chunks_exact(pairs.width).enumerate() {
            for (at, weight) in weights.iter().enumerate() {
                let [i, j] = pairs.places(row, at);
                groups[if is_total { right[j] } else { at } * size + left[i]] += weight;
            }
        }
        for (place, (group, j)) in groups.chunks_exact(size).map(aview1).zip(outputs).enumerate() {
            let whole = group.dot(&self.matrix.row(j));
            for (index, (i, along, factor)) in self.derivatives.iter().enumerate() {
                let mirrored = if *i == j { group.dot(along) } else { 0.0 };
                sums.of(first + index)[if is_total { 0 } else { place }] +=
                    group[*i] * along[j] + mirrored + factor * whole;
            }
        }
    }
}
