//! The mean's free coefficients, integrated out under a flat prior: universal kriging (Rasmussen and Williams, §2.7).
//!
//! The coefficients are β + Da, for their listed values β, directions D and amounts a. With the basis functions H at
//! the rows and the residuals r, the solver gets the targets T = [r, −HD]. Then G = TᵀA⁻¹T holds the normal equations
//! of a, whose posterior is normal.

use ndarray::{Array1, Array2, aview1, s};

use super::{Mean, MeanForm, Observations};
use crate::core::linalg::Factor;
use crate::core::vectors::{add_scaled, dot, products};
use crate::error::{Error, Result};
use crate::likelihood::Belief;
use crate::parameter::Parameter;
use crate::solver::gram;

/// D. Timestamps make raw basis functions nearly parallel, so HD is orthogonal at the rows.
#[derive(Clone, Debug, Default)]
pub(crate) struct Trend {
    pub(crate) directions: Vec<Vec<f64>>,
    /// How many of them the rows determine. The others vanish at the rows, and have standard normal amounts.
    pub(crate) rank: usize,
    /// What a prior on the mean's values at the rows adds to G.
    prior: Option<Array2<f64>>,
}

impl Trend {
    pub(crate) fn new(mean: &Mean, rows: &Observations) -> Result<Self> {
        let free = Self::of_free_coefficients(mean);
        if free.rank == 0 || (matches!(mean.form, MeanForm::Constant) && mean.outputs.is_none() && !rows.has_kinds) {
            return Ok(free);
        }
        let (count, columns) = (mean.coefficients.len(), mean.at_rows(rows, &free.directions)?.split_off(1));
        let (ranks, over_rows) = (&rows.ranks, |a: &[f64], b: &[f64]| rows.ranks.sum_of(dot(a, b)));
        let (mut lengths, mut spreads) = (vec![0.0; count], vec![0.0; count]);
        for (unit, column) in free.directions.iter().zip(&columns) {
            add_scaled(&mut lengths, over_rows(column, column).sqrt(), unit);
            add_scaled(&mut spreads, ranks.variance(column), unit);
        }
        // Gram–Schmidt, twice over for accuracy.
        let (mut basis, mut directions, mut unseen) = (Vec::<Vec<f64>>::new(), Vec::<Vec<f64>>::new(), Vec::new());
        for (mut column, mut direction) in columns.into_iter().zip(free.directions) {
            for (earlier, its_direction) in basis.iter().zip(&directions).cycle().take(2 * basis.len()) {
                let amount = over_rows(earlier, &column);
                add_scaled(&mut column, -amount, earlier);
                add_scaled(&mut direction, -amount, its_direction);
            }
            let rounding: f64 =
                direction.iter().zip(&lengths).map(|(amount, length)| 1e-14 * amount.abs() * length).sum();
            match over_rows(&column, &column).sqrt() {
                length if length > rounding => {
                    basis.push(divided(&column, length));
                    directions.push(divided(&direction, length));
                }
                _ => unseen.push(direction),
            }
        }
        // What the rows leave open gets the prior under which the slopes share the targets' variance equally.
        let inner = |a: &[f64], b: &[f64]| dot(&products(a, &spreads), b);
        let remove = |from: &mut Vec<f64>, open: &[Vec<f64>]| {
            for unit in open {
                let amount = inner(from, unit);
                add_scaled(from, -amount, unit);
            }
        };
        let mut open = Vec::new();
        for mut direction in unseen {
            // A constant column has no scale for its slope, which is left as it is.
            let own = direction.iter().rposition(|amount| *amount != 0.0).map_or(0.0, |index| spreads[index]);
            remove(&mut direction, &open);
            open.extend((own > 0.0).then(|| divided(&direction, inner(&direction, &direction).sqrt())));
        }
        directions.iter_mut().for_each(|direction| remove(direction, &open));
        let (rank, slopes) = (directions.len(), spreads.iter().filter(|spread| **spread > 0.0).count());
        let spread = ranks.variance(&rows.in_units_of(mean)?.y);
        directions.extend(open.iter().map(|unit| divided(unit, (slopes as f64 / spread).sqrt())));
        Ok(Self { directions, rank, prior: None })
    }

    /// Under a normal prior that is worth one row in all: Zellner's, by which each direction adds this variance to the
    /// mean. Labels that a line separates would otherwise make it infinite.
    pub(crate) fn with_prior(self, mean: &Mean, rows: &Observations, prior: Belief) -> Result<Self> {
        let targets = self.targets(mean, &Observations::plain(rows.x.clone(), vec![prior.mean; rows.len()].into()))?;
        Ok(Self { prior: Some(gram(&targets) / (rows.len() as f64 * prior.variance)), ..self })
    }

    /// One direction for each free coefficient.
    pub(super) fn of_free_coefficients(Mean { coefficients, .. }: &Mean) -> Self {
        let unit = |index: usize| (0..coefficients.len()).map(|other| f64::from(other == index)).collect();
        let directions: Vec<_> = (0..coefficients.len()).filter(|&j| !coefficients[j].is_fixed).map(unit).collect();
        Self { rank: directions.len(), directions, prior: None }
    }

    /// T
    pub(crate) fn targets(&self, mean: &Mean, rows: &Observations) -> Result<Vec<Vec<f64>>> {
        let negated: Vec<_> = self.directions.iter().map(|direction| divided(direction, -1.0)).collect();
        let mut targets = mean.at_rows(rows, &negated)?;
        targets[0].iter_mut().zip(&*rows.in_units_of(mean)?.y).for_each(|(mean, y)| *mean = y - *mean);
        Ok(targets)
    }

    /// Da, for a column (·, a) of a mixing matrix.
    pub(super) fn change(&self, count: usize, mixing: impl IntoIterator<Item = f64>) -> Vec<f64> {
        let mut change = vec![0.0; count];
        self.directions.iter().zip(mixing.into_iter().skip(1)).for_each(|(d, a)| add_scaled(&mut change, a, d));
        change
    }

    /// β + Da, for such a column.
    pub(crate) fn coefficients(&self, mean: &Mean, mixing: impl IntoIterator<Item = f64>) -> Vec<f64> {
        let mut coefficients = self.change(mean.coefficients.len(), mixing);
        add_scaled(&mut coefficients, 1.0, &mean.values());
        coefficients
    }

    /// The posterior of the amounts, given G. A user's priors and bounds enter by Laplace's approximation: each
    /// becomes a normal factor that has its slope and curvature at the mode.
    pub(crate) fn posterior(&self, mean: &Mean, gram: &Array2<f64>) -> Result<Amounts> {
        let with_prior = self.prior.as_ref().map(|prior| prior + gram);
        let gram = with_prior.as_ref().unwrap_or(gram);
        let constrained = mean.coefficients.iter().enumerate().filter(|(_, p)| !p.is_fixed && !p.is_unconstrained());
        let mut factors: Vec<NormalFactor> = constrained
            .map(|(index, &parameter)| {
                let along = self.directions.iter().map(|direction| direction[index]).collect();
                NormalFactor { parameter, along, precision: 0.0, pull: 0.0, is_pinned: false }
            })
            .filter(|factor| factor.along.iter().any(|amount| *amount != 0.0))
            .collect();
        for index in (0..factors.len()).cycle().take(SWEEPS * factors.len()) {
            (factors[index].precision, factors[index].pull) = (0.0, 0.0);
            let (root, amounts) = self.solve(gram, &factors)?;
            let mut whitened = factors[index].along.to_vec();
            root.forward(&mut whitened);
            factors[index].update(&amounts, dot(&whitened, &whitened));
        }
        let (mut root, amounts) = self.solve(gram, &factors)?;
        let mut mixing = Array2::eye(1 + amounts.len());
        mixing.slice_mut(s![1.., 0]).assign(&amounts);
        let log_prior = factors.iter().filter_map(|f| Some(f.parameter.prior?.log_density(f.value(&amounts)))).sum();
        // A bound moves the mode, but takes nothing from the spread.
        if factors.extract_if(.., |factor| factor.is_pinned).count() > 0 {
            root = self.solve(gram, &factors)?.0;
        }
        for index in 1..mixing.ncols() {
            let mut column = mixing.slice(s![1.., index]).to_vec();
            root.backward(&mut column);
            mixing.slice_mut(s![1.., index]).assign(&aview1(&column));
        }
        let misfit = (0..gram.nrows()).map(|row| mixing[[row, 0]] * gram.row(row).dot(&mixing.column(0))).sum::<f64>();
        Ok(Amounts { mixing, misfit: misfit.max(0.0), log_determinant: root.log_determinant(), log_prior })
    }

    /// The root of the precision, and the mode.
    fn solve(&self, gram: &Array2<f64>, factors: &[NormalFactor]) -> Result<(Factor, Array1<f64>)> {
        let (mut precision, mut mode) =
            (gram.slice(s![1.., 1..]).to_owned(), divided(&gram.row(0).to_vec()[1..], -1.0));
        precision.diag_mut().slice_mut(s![self.rank..]).mapv_inplace(|entry| entry + 1.0);
        for NormalFactor { along, precision: amount, pull, .. } in factors {
            precision.indexed_iter_mut().for_each(|((i, j), entry)| *entry += amount * along[i] * along[j]);
            mode.iter_mut().zip(along).for_each(|(entry, along)| *entry += pull * along);
        }
        let root = Factor::new(&precision.view()).map_err(Error::from_matrix("the mean's normal equations"))?;
        root.solve(&mut mode);
        Ok((root, mode.into()))
    }
}

/// One sweep is exact for normal priors, and for one constraint of any kind.
const SWEEPS: usize = 6;

/// The posterior of a.
#[derive(Clone, Debug)]
pub(crate) struct Amounts {
    /// The first column is (1, â), and the others are (0, R), with RRᵀ the covariance of a. So T times the first
    /// gives the residuals from the best trend.
    pub(crate) mixing: Array2<f64>,
    /// rᵀA⁻¹r for those residuals.
    pub(crate) misfit: f64,
    /// Of the precision of a.
    pub(crate) log_determinant: f64,
    pub(crate) log_prior: f64,
}

/// exp(pull δ − ½ precision δ²), in the change δ = alongᵀa of one coefficient.
struct NormalFactor {
    parameter: Parameter,
    along: Array1<f64>,
    precision: f64,
    pull: f64,
    is_pinned: bool,
}

impl NormalFactor {
    fn value(&self, amounts: &Array1<f64>) -> f64 {
        self.parameter.clamped(self.parameter.value + self.along.dot(amounts))
    }

    /// Given the mode of the amounts and this coefficient's variance, both without this factor.
    fn update(&mut self, amounts: &Array1<f64>, variance: f64) {
        let (Parameter { value: listed, prior, .. }, std_dev) = (self.parameter, variance.sqrt());
        let centre = listed + self.along.dot(amounts);
        let slope = |value: f64| match prior.map(|prior| prior.log_density_and_slope(value)) {
            Some((f64::NEG_INFINITY, _)) => f64::MAX,
            density => density.map_or(0.0, |(_, slope)| slope),
        };
        let rises = |value: f64| slope(value) > (value - centre) / variance;
        let reach = |sign: f64| {
            (0..2000).map(|k| centre + sign * std_dev * 2f64.powi(k)).find(|end| rises(*end) == (sign < 0.0))
        };
        let ends = [-1.0, 1.0].map(|sign| reach(sign).unwrap_or(centre));
        let halve = |[low, high]: [f64; 2], _| {
            if rises(low.midpoint(high)) { [low.midpoint(high), high] } else { [low, low.midpoint(high)] }
        };
        let top = (0..120).fold(ends, halve)[1];
        let (mode, step) = (self.parameter.clamped(top), 1e-6 * top.abs().max(1e-3 * std_dev));
        self.is_pinned = mode != top;
        self.precision = if self.is_pinned { 1e8 / variance } else { (slope(top) - slope(top + step)).max(0.0) / step };
        self.pull = (mode - centre) / variance + self.precision * (mode - listed);
    }
}

fn divided(values: &[f64], divisor: f64) -> Vec<f64> {
    values.iter().map(|value| value / divisor).collect()
}
