//! Several outputs, told apart by the codes in one column. Each has a mean and a noise of its own, and a unit that
//! multiplies the kernel's process there: y = mean + unit × f + noise. The solver sees every row in its unit.

use ndarray::{Array1, ArrayView1, ArrayView2};

use crate::core::vectors::variance;
use crate::error::{Error, Result, ensure_indices};

/// Each has parameters of its own.
const MOST_OUTPUTS: usize = 64;

#[derive(Clone, Debug)]
pub(crate) struct Outputs {
    pub(crate) column: usize,
    /// In the order of their arrival, and ascending among those that came together.
    pub(crate) codes: Vec<f64>,
    /// 1 until a fit sets them.
    pub(crate) units: Vec<f64>,
}

impl Outputs {
    /// Makes outputs of the new codes in `x`.
    pub(super) fn adopt(&mut self, x: ArrayView2<f64>) -> Result<()> {
        ensure_indices("output_column", &[self.column], x.ncols())?;
        let known = self.codes.len();
        for code in x.column(self.column) {
            self.codes.extend((!self.codes.contains(code)).then_some(code + 0.0));
            if self.codes.len() > MOST_OUTPUTS {
                let reason = format!("column {} has more than {MOST_OUTPUTS} different codes", self.column);
                return Err(Error::unsupported("use it as the `output_column`", reason));
            }
        }
        self.codes[known..].sort_by(f64::total_cmp);
        self.units.resize(self.codes.len(), 1.0);
        Ok(())
    }

    /// The output of each point.
    pub(crate) fn indices(&self, x: ArrayView2<f64>) -> Result<Vec<usize>> {
        let index = |(row, code): (usize, &f64)| {
            self.codes.iter().position(|known| known == code).ok_or_else(|| {
                let expected = format!("one of the outputs that were seen, {:?}", self.codes);
                Error::invalid_value(format!("x[{row}, {}]", self.column), *code, expected)
            })
        };
        x.column(self.column).iter().enumerate().map(index).collect()
    }

    /// The points of each output.
    pub(crate) fn members(&self, x: ArrayView2<f64>) -> Result<Vec<Vec<usize>>> {
        let mut members = vec![Vec::new(); self.codes.len()];
        self.indices(x)?.into_iter().enumerate().for_each(|(row, output)| members[output].push(row));
        Ok(members)
    }

    /// Gives each output the standard deviation of its targets as its unit, or else their size.
    pub(crate) fn measure(&mut self, x: ArrayView2<f64>, y: ArrayView1<f64>) -> Result<()> {
        for (output, rows) in self.members(x)?.into_iter().enumerate().filter(|(_, rows)| !rows.is_empty()) {
            let own: Vec<f64> = rows.into_iter().map(|row| y[row]).collect();
            self.units[output] =
                [variance(&own).sqrt(), own[0].abs()].into_iter().find(|unit| *unit > 1e-100).unwrap_or(1.0);
        }
        Ok(())
    }

    pub(super) fn units_at(&self, x: ArrayView2<f64>) -> Result<Array1<f64>> {
        Ok(self.indices(x)?.into_iter().map(|output| self.units[output]).collect())
    }
}
