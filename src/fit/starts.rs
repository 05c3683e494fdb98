//! Starting values that the data suggest.

use super::periodogram::likely_periods;
use super::slot::{Kind, Slot};
use super::survey::{Column, Survey};
use crate::kernel::{Part, Quantity, Tree};
use crate::model::Assumptions;
use crate::parameter::Parameter;

/// The values of the user, with variances, biases and offsets in the units of the data. Bounds are set around these.
pub(super) fn typical_values(assumptions: &Assumptions, slots: &[Slot], survey: &Survey) -> Vec<f64> {
    let starts = Starts { assumptions, slots, survey };
    let values = starts.changed(&starts.given(), |slot| match slot.kind {
        Kind::Noise => Some(survey.variance),
        Kind::Bias => Some(starts.squared_norm(slot)),
        Kind::Position => Some(survey.pooled(&slot.columns).0.centre),
        _ => None,
    });
    starts.with_shared_variance(&values, Shares::Equal)
}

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
    pub(super) slots: &'a [Slot],
    pub(super) survey: &'a Survey<'a>,
}

impl Starts<'_> {
    pub(super) fn given(&self) -> Vec<f64> {
        self.slots.iter().map(|slot| slot.parameter.value).collect()
    }

    /// The values with each of several noise variances, if the noise is free.
    pub(super) fn with_noises(&self, values: &[f64]) -> Vec<Vec<f64>> {
        let with = |share: f64| {
            self.changed(values, |slot| (slot.kind == Kind::Noise).then_some(share * self.survey.variance))
        };
        let mut all = [0.3, 1e-2, 1e-4, 1e-6].map(with).to_vec();
        all.dedup();
        all
    }

    /// A few settings of everything but the guessed parameters. A weak cycle shows only once the trend is explained.
    pub(super) fn backdrops(&self, values: &[f64]) -> Vec<Vec<f64>> {
        let mut all = vec![self.with_lengths(values, 0.0, Spread::Uniform)];
        if self.free(Kind::Length).next().is_some() {
            all.extend([0.35, 0.7].map(|depth| self.with_lengths(values, depth, Spread::Graded)));
        }
        all
    }

    /// The index of each free length scale of one column, with a short value and one that all but ignores the column.
    pub(super) fn switches(&self) -> Vec<(usize, [f64; 2])> {
        let lengths = self.slots.iter().enumerate().filter(|(_, slot)| slot.is_free(Kind::Length));
        let spreads = lengths.filter_map(|(index, slot)| {
            Some((index, self.survey.columns[*slot.columns.first().filter(|_| slot.columns.len() == 1)?].spread))
        });
        spreads
            .filter(|(_, spread)| *spread > 0.0)
            .map(|(index, spread)| (index, [0.4 * spread, 10.0 * spread]))
            .collect()
    }

    /// The values with length scales from the span of the data down to its spacing, and variances to match.
    pub(super) fn ladder(&self, values: &[f64]) -> Vec<Vec<f64>> {
        let mut spreads = vec![Spread::Uniform];
        if self.ranked_leaves().len() > 1 {
            spreads.extend([Spread::Descending, Spread::Ascending]);
        } else if self.slots.iter().any(|slot| slot.kind == Kind::Period) {
            spreads.push(Spread::Graded);
        }
        let ranges = self.free(Kind::Length).map(|slot| self.length_range(slot)).filter(|range| range.1 > 0.0);
        let widest = ranges.map(|(longest, shortest)| longest / shortest).fold(1.0, f64::max);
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

    /// Values worth trying for a parameter that a climb can't find from afar.
    pub(super) fn guesses(&self, slot: &Slot) -> Vec<f64> {
        let (given, Survey { rows, residuals, variance, columns }) = (slot.parameter.value, self.survey);
        let varying = slot.columns.iter().copied().filter(|&column| columns[column].spread > 0.0);
        match slot.kind {
            _ if slot.parameter.is_fixed => Vec::new(),
            Kind::Period => {
                let periods_in = |j: usize| likely_periods(rows.x.column(j), residuals, columns[j].shortest_period);
                let mut periods: Vec<f64> = varying.take(3).flat_map(periods_in).collect();
                // The strongest harmonic of a repeating shape need not be the first.
                let entries = self.assumptions.kernel.leaves()[slot.leaf].entries();
                if entries.iter().any(|entry| entry.quantity == Quantity::Period { has_harmonics: true }) {
                    let cycle =
                        periods.iter().find(|period| 5.0 * **period < self.survey.pooled(&slot.columns).0.spread);
                    periods.extend(cycle.map(|period| [2.0 * period, 3.0 * period]).into_iter().flatten());
                }
                periods
            }
            // It may be a variance, a length or a rate, and the data may be in any units.
            Kind::Unknown if given > 0.0 => {
                let length = Some(0.2 * self.survey.pooled(&slot.columns).0.spread).filter(|length| *length > 0.0);
                let length = length.unwrap_or(1.0);
                vec![given, length, 0.1 * length, length.recip(), *variance, variance.sqrt(), variance / length]
            }
            _ => Vec::new(),
        }
    }

    /// The values, with the free variances set so that the kernel's variance is that of the targets.
    pub(super) fn with_shared_variance(&self, values: &[f64], shares: Shares) -> Vec<f64> {
        let mut assumptions = self.assumptions.with_values(values);
        self.share(&mut assumptions.kernel, self.survey.variance, shares);
        assumptions.parameters_mut().iter().map(|parameter| parameter.value).collect()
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
        let x = self.survey.rows.x.view();
        let rows = (0..x.nrows()).step_by(x.nrows().div_ceil(16)).map(|row| x.row(row).to_vec());
        let count = rows.len() as f64;
        rows.map(|row| tree.evaluate(&|part| part.eval(&row, &row))).sum::<f64>() / count
    }

    /// The shortest length scale or period in the tree, as a share of the spread of the data.
    fn relative_length(&self, tree: &Tree<Part>) -> f64 {
        let of_part = |part: &Part| {
            let spread = self.survey.pooled(&part.columns_of(self.survey.columns.len())).0.spread;
            let lengths = part
                .entries()
                .into_iter()
                .filter(|entry| matches!(Kind::of(entry.quantity), Kind::Length | Kind::Period));
            lengths.map(|length| length.parameter.value / spread).fold(1.0, f64::min)
        };
        tree.leaves().into_iter().map(of_part).fold(1.0, f64::min).max(1e-4)
    }

    /// At `depth` 0 all length scales are long. At 1 the shortest is near the distance between neighbours.
    fn with_lengths(&self, values: &[f64], depth: f64, spread: Spread) -> Vec<f64> {
        let ranked = self.ranked_leaves();
        let values = self.changed(values, |slot| match slot.kind {
            Kind::Length => {
                let rank = ranked.iter().position(|leaf| *leaf == slot.leaf)? as f64 / (ranked.len() - 1).max(1) as f64;
                let depth = depth
                    * match spread {
                        Spread::Uniform | Spread::Graded => 1.0,
                        Spread::Descending => rank,
                        Spread::Ascending => 1.0 - rank,
                    };
                let (longest, shortest) = self.length_range(slot);
                (longest > 0.0).then(|| longest.powf(1.0 - depth) * shortest.powf(depth))
            }
            Kind::Detail => Some(1.5 * 0.3f64.powf(depth)),
            Kind::Quality => Some(20.0 * 0.03f64.powf(depth)),
            Kind::Bias => Some(self.squared_norm(slot)),
            Kind::Position => Some(self.survey.pooled(&slot.columns).0.centre),
            _ => None,
        });
        self.with_shared_variance(
            &values,
            if matches!(spread, Spread::Uniform) { Shares::Equal } else { Shares::ByLength },
        )
    }

    /// About the distance between two random rows, and that between neighbours, in all the kernel's columns.
    pub(super) fn length_range(&self, slot: &Slot) -> (f64, f64) {
        let Column { spread, spacing, .. } = self.survey.pooled(&slot.columns).0;
        let seen = self.assumptions.kernel.leaves()[slot.leaf].columns_of(self.survey.columns.len());
        let dimensions = self.survey.pooled(&seen).1.max(1) as f64;
        let longest = 0.5 * spread * dimensions.sqrt();
        let between_neighbours = spread * (self.survey.residuals.len() as f64).powf(-dimensions.recip());
        (longest, (3.0 * if dimensions > 1.0 { between_neighbours } else { spacing }).min(longest / 5.0))
    }

    /// The kernels with a free length scale, from the longest that the user gave to the shortest.
    fn ranked_leaves(&self) -> Vec<usize> {
        let mut firsts: Vec<&Slot> = self.free(Kind::Length).collect();
        firsts.dedup_by_key(|slot| slot.leaf);
        firsts.sort_by(|a, b| b.parameter.value.total_cmp(&a.parameter.value));
        firsts.into_iter().map(|slot| slot.leaf).collect()
    }

    /// The mean squared distance of the rows from the kernel's offset, which starts at their centre if it is free.
    fn squared_norm(&self, slot: &Slot) -> f64 {
        let offset = self.slots.iter().find(|other| other.leaf == slot.leaf && other.kind == Kind::Position);
        let fixed = offset.map(|offset| offset.parameter).filter(Parameter::is_fixed);
        let origin = fixed.map_or_else(|| self.survey.pooled(&slot.columns).0.centre, |offset| offset.value);
        let columns = slot.columns.iter().map(|&j| self.survey.columns[j]);
        let squares = columns.map(|column| (column.centre - origin).powi(2) + column.spread.powi(2) / 12.0);
        Some(squares.sum::<f64>()).filter(|sum| *sum > 0.0).unwrap_or(1.0)
    }

    fn free(&self, kind: Kind) -> impl Iterator<Item = &Slot> {
        self.slots.iter().filter(move |slot| slot.is_free(kind))
    }

    /// The values, with those free ones replaced that `change` has a value for.
    fn changed(&self, values: &[f64], change: impl Fn(&Slot) -> Option<f64>) -> Vec<f64> {
        let changed =
            |(slot, value): (&Slot, &f64)| if slot.parameter.is_fixed { None } else { change(slot) }.unwrap_or(*value);
        self.slots.iter().zip(values).map(changed).collect()
    }
}
