//! Starting values that the data suggest.

use std::f64::consts::FRAC_PI_4;

use super::periodogram::{likely_periods, likely_waves};
use super::scales::{Column, DataScales, Variable};
use crate::kernel::{Lag, Part, Quantity, Range, Tree};
use crate::model::{Assumptions, Role};

/// The ratio of the longest length scale to the shortest in a tilted start, each against its column's spread.
const TILT: f64 = 30.0;
/// How many times longer the first of two rotated axes starts than the second. At 1 the angle would make no difference.
const ELONGATION: f64 = 2.0;

/// How a sum's variance is shared among its terms.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Shares {
    Equal,
    /// In proportion to their length scales, as in most measured data.
    ByLength,
}

/// How length scales are spread over several kernels, which are ranked by the lengths that the user gave.
#[derive(Clone, Copy)]
enum Spread {
    Uniform,
    /// Uniform too, but terms with a short period get less variance.
    Graded,
    Descending,
    Ascending,
}

pub(super) struct Starts<'a> {
    pub(super) assumptions: &'a Assumptions,
    pub(super) variables: Vec<Variable>,
    pub(super) scales: &'a DataScales,
}

/// Values worth trying for some variables together, which a local search can't find from afar. There is at least one.
pub(super) struct Guesses {
    pub(super) indices: Vec<usize>,
    pub(super) candidates: Vec<Vec<f64>>,
}

impl Starts<'_> {
    pub(super) fn given(&self) -> Vec<f64> {
        self.variables.iter().map(|variable| variable.parameter.value).collect()
    }

    /// Whether just one of the columns that the kernel reads varies.
    pub(super) fn is_series(&self) -> bool {
        let is_read = |column: usize| self.variables.iter().any(|variable| variable.columns.contains(&column));
        self.scales.columns.iter().enumerate().filter(|(j, column)| column.spread > 0.0 && is_read(*j)).count() == 1
    }

    pub(super) fn has_noise(&self) -> bool {
        let mut own = self.assumptions.own_noises.iter().map(|own| own.variance.value).peekable();
        self.assumptions.noise.value > 0.0 || (own.peek().is_some() && own.all(|variance| variance > 0.0))
    }

    /// The values of the user, with variances, biases and offsets in the units of the data.
    pub(super) fn typical(&self) -> Vec<f64> {
        let values = self.changed(&self.given(), |variable| match variable.role {
            Role::Noise => Some(self.scales.variance),
            _ => self.placed(variable),
        });
        self.with_shared_variance(&values, Shares::Equal)
    }

    /// The values with each of several noise variances, if the noise is free.
    pub(super) fn with_noises(&self, values: &[f64]) -> Vec<Vec<f64>> {
        let with = |share: f64| {
            self.changed(values, |variable| match variable.role {
                Role::Noise => Some(share * self.scales.variance),
                Role::Kernel(Quantity::Noise(range)) => Some(share * range.rough),
                _ => None,
            })
        };
        let mut all = [0.3, 1e-2, 1e-4, 1e-6].map(with).to_vec();
        all.dedup();
        all
    }

    /// A few settings of everything but the guessed parameters. A weak cycle shows only once the trend is explained.
    pub(super) fn settings(&self, values: &[f64]) -> Vec<Vec<f64>> {
        let mut all = vec![self.with_lengths(values, 0.0, Spread::Uniform)];
        if self.lengths().next().is_some() {
            all.extend([0.35, 0.7].map(|depth| self.with_lengths(values, depth, Spread::Graded)));
        }
        all
    }

    /// The values with length scales from the span of the data down to its spacing, and variances to match.
    pub(super) fn ladder(&self, values: &[f64]) -> Vec<Vec<f64>> {
        let mut spreads = vec![Spread::Uniform];
        if self.ranked_leaves().len() > 1 {
            spreads.extend([Spread::Descending, Spread::Ascending]);
        } else if self.variables.iter().any(Variable::is_period) {
            spreads.push(Spread::Graded);
        }
        let widest = self.lengths().map(|length| length.typical_length / shortest_start(length)).fold(1.0, f64::max);
        let steps = widest.log(4.0).ceil().clamp(2.0, 6.0);
        let mut ladder: Vec<Vec<f64>> = Vec::new();
        for (&spread, step) in spreads.iter().flat_map(|spread| (0..=steps as u32).map(move |step| (spread, step))) {
            let start = self.with_lengths(values, f64::from(step) / steps, spread);
            if !ladder.contains(&start) {
                ladder.push(start);
            }
        }
        ladder
    }

    /// The values with the length scales of single columns spread out by their correlation with the targets, one way
    /// and the other. Columns that can stand in for each other make several optima, and starts that treat all alike
    /// tend to reach the same one.
    pub(super) fn tilted(&self, values: &[f64]) -> Vec<Vec<f64>> {
        let DataScales { rows, residuals, .. } = self.scales;
        let correlation = |length: &Variable| {
            let products =
                rows.x.column(length.columns[0]).iter().zip(residuals).map(|(x, r)| (x - length.pooled.centre) * r);
            (products.sum::<f64>() / length.pooled.spread).abs()
        };
        let is_plain =
            |length: &Variable| length.columns.len() == 1 && length.lag.is_none_or(|lag| lag == Lag::Difference);
        let single = self.variables.iter().enumerate().filter(|(_, length)| length.is_length() && is_plain(length));
        let mut ranked: Vec<_> = single.map(|(index, length)| (correlation(length), index)).collect();
        ranked.sort_by(|a, b| a.0.total_cmp(&b.0));
        let tilted = |ratio: f64| {
            let (mut values, last) = (values.to_vec(), ranked.len() as f64 - 1.0);
            (0..)
                .zip(&ranked)
                .for_each(|(rank, (_, index))| values[*index] *= ratio.powf(f64::from(rank) / last - 0.5));
            values
        };
        [TILT.recip(), TILT].into_iter().filter(|_| ranked.len() > 2).map(tilted).collect()
    }

    /// For the periods and angles, and for the parameters of users' kernels.
    pub(super) fn guesses(&self) -> Vec<Guesses> {
        let DataScales { rows, residuals, variance, columns, .. } = self.scales;
        let free: Vec<_> =
            self.variables.iter().enumerate().filter(|(_, variable)| !variable.parameter.is_fixed).collect();
        let is_wave = |variable: &Variable| variable.role == Role::Kernel(Quantity::Wavelength);
        let guess = |group: &[(usize, &Variable)]| {
            let Variable { role, parameter, pooled, columns: seen, .. } = group[0].1;
            let singles = match *role {
                _ if group.len() > 1 => {
                    let seen = || group.iter().map(|(_, variable)| variable.columns[0]);
                    let (x, shortest): (Vec<_>, Vec<_>) =
                        seen().map(|j| (rows.x.column(j), columns[j].shortest_period)).unzip();
                    return likely_waves(&x, residuals, &shortest);
                }
                Role::Kernel(quantity @ (Quantity::Period { .. } | Quantity::Wavelength)) => {
                    let varying = seen.iter().filter(|&&j| columns[j].spread > 0.0).take(3);
                    let periods_in =
                        |&j: &usize| likely_periods(rows.x.column(j), residuals, columns[j].shortest_period);
                    let mut periods: Vec<f64> = varying.flat_map(periods_in).collect();
                    // The strongest harmonic of a repeating shape need not be the first.
                    let cycle = periods.iter().find(|period| 5.0 * **period < pooled.spread);
                    let cycle = cycle.filter(|_| quantity == Quantity::Period { has_harmonics: true });
                    periods.extend(cycle.map(|period| [2.0 * period, 3.0 * period]).into_iter().flatten());
                    periods
                }
                Role::Kernel(Quantity::Angle) => (-1..3).map(|eighths| f64::from(eighths) * FRAC_PI_4).collect(),
                // It may be a variance, a length or a rate, and the data may be in any units.
                Role::Kernel(Quantity::Unknown) if parameter.value > 0.0 => {
                    let length = if pooled.spread > 0.0 { 0.2 * pooled.spread } else { 1.0 };
                    vec![
                        parameter.value,
                        length,
                        0.1 * length,
                        length.recip(),
                        *variance,
                        variance.sqrt(),
                        variance / length,
                    ]
                }
                _ => Vec::new(),
            };
            singles.into_iter().map(|value| vec![value]).collect()
        };
        // The wavelengths of one plane wave along its columns only make sense together.
        let groups = free.chunk_by(|(_, a), (_, b)| is_wave(a) && is_wave(b) && a.leaf == b.leaf);
        let all = groups.map(|group| Guesses {
            indices: group.iter().map(|(index, _)| *index).collect(),
            candidates: guess(group),
        });
        all.filter(|guesses| !guesses.candidates.is_empty()).collect()
    }

    /// The values, with the free variances set so that the kernel's variance is that of the targets.
    pub(super) fn with_shared_variance(&self, values: &[f64], shares: Shares) -> Vec<f64> {
        let mut assumptions = self.assumptions.with_values(values);
        self.share(&mut assumptions.kernel, self.scales.variance, shares);
        assumptions.parameters_mut().iter().take(values.len()).map(|parameter| parameter.value).collect()
    }

    fn share(&self, tree: &mut Tree<Part>, target: f64, shares: Shares) {
        match tree {
            Tree::Leaf(_) => {
                let mut set = |variance: f64, bias: f64| {
                    for part in tree.leaves_mut() {
                        for (index, (entry, parameter)) in part.entries().iter().zip(part.parameters_mut()).enumerate()
                        {
                            if entry.quantity == Quantity::Variance && !parameter.is_fixed {
                                parameter.value = if index == 0 { variance } else { bias };
                            }
                        }
                    }
                    self.mean_variance(tree)
                };
                let unit = set(1.0, 0.0);
                set(if (target / unit).is_normal() { target / unit.abs() } else { 1.0 }, target);
            }
            Tree::Sum(terms) => {
                let weight = |term: &Tree<Part>| if shares == Shares::Equal { 1.0 } else { self.relative_length(term) };
                let total: f64 = terms.iter().map(weight).sum();
                terms.iter_mut().for_each(|term| self.share(term, target * weight(term) / total, shares));
            }
            Tree::Product(factors) => {
                let is_free = |part: &&Part| {
                    part.entries().first().is_some_and(|e| e.quantity == Quantity::Variance && !e.parameter.is_fixed)
                };
                let Some(lead) = factors.iter().position(|factor| factor.leaves().iter().any(is_free)) else { return };
                factors.iter_mut().for_each(|factor| self.share(factor, 1.0, shares));
                let others = factors.iter().enumerate().filter(|(index, _)| *index != lead);
                let others: f64 = others.map(|(_, factor)| self.mean_variance(factor)).product();
                self.share(&mut factors[lead], if others.is_normal() { target / others.abs() } else { target }, shares);
            }
        }
    }

    /// The prior variance, averaged over some of the rows.
    fn mean_variance(&self, tree: &Tree<Part>) -> f64 {
        let x = self.scales.rows.x();
        let rows = (0..x.nrows()).step_by(x.nrows().div_ceil(16)).map(|row| x.row(row).to_vec());
        let count = rows.len() as f64;
        rows.map(|row| tree.evaluate(&|part| part.eval(&row, &row))).sum::<f64>() / count
    }

    /// The shortest length scale or period in the tree, as a share of the spread of the data.
    fn relative_length(&self, tree: &Tree<Part>) -> f64 {
        let of_part = |part: &Part| {
            let spread = Column::pooled(&self.scales.seen_by(part)).spread;
            let is_length =
                |quantity| matches!(quantity, Quantity::Length | Quantity::Period { .. } | Quantity::Wavelength);
            let lengths = part.entries().into_iter().filter(|entry| is_length(entry.quantity));
            lengths.map(|length| length.parameter.value.abs() / spread).fold(1.0, f64::min)
        };
        tree.leaves().into_iter().map(of_part).fold(1.0, f64::min).max(1e-4)
    }

    /// At `depth` 0 all length scales are long. At 1 the shortest is near the distance between neighbours.
    fn with_lengths(&self, values: &[f64], depth: f64, spread: Spread) -> Vec<f64> {
        let ranked = self.ranked_leaves();
        let between = |long: f64, short: f64, depth: f64| long.powf(1.0 - depth) * short.powf(depth);
        let values = self.changed(values, |variable| match variable.role {
            Role::Kernel(Quantity::Length) if variable.typical_length > 0.0 => {
                let rank =
                    ranked.iter().position(|leaf| *leaf == variable.leaf)? as f64 / (ranked.len() - 1).max(1) as f64;
                let share = match spread {
                    Spread::Uniform | Spread::Graded => 1.0,
                    Spread::Descending => rank,
                    Spread::Ascending => 1.0 - rank,
                };
                let stretch = if let Some(Lag::Rotated { sense, .. }) = variable.lag { 0.5 * sense } else { 0.0 };
                Some(
                    between(variable.typical_length, shortest_start(variable), share * depth)
                        * ELONGATION.powf(stretch),
                )
            }
            Role::Kernel(Quantity::Unitless(Range { smooth, rough, .. })) => Some(between(smooth, rough, depth)),
            _ => self.placed(variable),
        });
        self.with_shared_variance(
            &values,
            if matches!(spread, Spread::Uniform) { Shares::Equal } else { Shares::ByLength },
        )
    }

    /// The kernels with a free length scale, from the longest that the user gave to the shortest.
    fn ranked_leaves(&self) -> Vec<Option<usize>> {
        let mut firsts: Vec<&Variable> = self.lengths().collect();
        firsts.dedup_by_key(|length| length.leaf);
        firsts.sort_by(|a, b| b.parameter.value.total_cmp(&a.parameter.value));
        firsts.into_iter().map(|length| length.leaf).collect()
    }

    /// The value of an offset or a bias that suits where the rows lie.
    fn placed(&self, variable: &Variable) -> Option<f64> {
        match variable.role {
            Role::Kernel(Quantity::SquaredLength) => Some(self.squared_norms(variable)?.iter().sum()),
            Role::Kernel(Quantity::Position) => Some(variable.pooled.centre),
            _ => None,
        }
    }

    /// For a kernel with an offset, which starts at the rows' centre if it is free: the mean squared distance of the
    /// rows from their centre, and that of their centre from the offset.
    fn squared_norms(&self, variable: &Variable) -> Option<[f64; 2]> {
        let is_offset =
            |other: &&Variable| other.leaf == variable.leaf && other.role == Role::Kernel(Quantity::Position);
        let offset = self.variables.iter().find(is_offset).filter(|offset| offset.pooled.spread > 0.0)?;
        let origin = offset.parameter.clamped(offset.pooled.centre);
        let columns = || offset.columns.iter().map(|&j| self.scales.columns[j]);
        Some([columns().map(|c| c.spread.powi(2) / 12.0).sum(), columns().map(|c| (c.centre - origin).powi(2)).sum()])
    }

    /// The share of what this variance adds that varies among the rows. The rest of a far line is a mere level.
    pub(super) fn varying_share(&self, variable: &Variable) -> f64 {
        self.squared_norms(variable).map_or(1.0, |[within, away]| within / (within + away))
    }

    fn lengths(&self) -> impl Iterator<Item = &Variable> {
        self.variables.iter().filter(|variable| variable.is_length())
    }

    /// The values, with those free ones replaced that `change` has a value for.
    pub(super) fn changed(&self, values: &[f64], change: impl Fn(&Variable) -> Option<f64>) -> Vec<f64> {
        let changed = |(variable, value): (&Variable, &f64)| {
            change(variable).map_or(*value, |new| variable.parameter.clamped(new))
        };
        self.variables.iter().zip(values).map(changed).collect()
    }
}

fn shortest_start(length: &Variable) -> f64 {
    (1.5 * length.neighbour_distance).min(length.typical_length / 5.0)
}
