//! A user's likelihood, known only by its log density. The distribution of a new reading is tabulated from that.

use rand::{Rng, RngExt};

use super::counts::softplus;
use super::quadrature::{Logarithm, Peak};
use super::sites::sample;
use super::{Belief, Latent, Law, Level, Likelihood, Pointwise, Reduction, Size};
use crate::error::{Error, Result};
use crate::kernel::{Quantity, name_of_type};
use crate::parameter::Parameter;

/// A density may have kinks, so its nodes are this many to a standard deviation.
const NODES: f64 = 6.0;
/// A table goes this far down, for the sake of the variance.
const DEPTH: f64 = 35.0;

/// What a `dyn Likelihood` needs of its concrete type. Every likelihood that is `Clone` has it.
#[diagnostic::on_unimplemented(message = "the likelihood `{Self}` must derive or implement `Clone`")]
pub trait Erased {
    fn clone_boxed(&self) -> Box<dyn Likelihood>;
}

impl<L: Likelihood + Clone> Erased for L {
    fn clone_boxed(&self) -> Box<dyn Likelihood> {
        Box::new(self.clone())
    }
}

impl Clone for Box<dyn Likelihood> {
    fn clone(&self) -> Self {
        (**self).clone_boxed()
    }
}

#[derive(Clone, Debug)]
pub(super) struct Custom {
    name: String,
    code: Box<dyn Likelihood>,
    support: Support,
}

/// The values that a reading can have.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Support {
    Two([f64; 2]),
    Counts,
    Fractions,
    Positive,
    Real,
}

impl Support {
    fn is_discrete(self) -> bool {
        matches!(self, Self::Two(_) | Self::Counts)
    }

    /// The reading at a place on the real line, and the logarithm of its slope there.
    fn reading(self, u: f64) -> (f64, f64) {
        match self {
            Self::Two(_) | Self::Counts => (u.round(), if u < -0.5 { f64::NEG_INFINITY } else { 0.0 }),
            Self::Fractions => ((-softplus(-u)).exp(), -softplus(u) - softplus(-u)),
            Self::Positive => (u.exp(), u),
            Self::Real => (u, 0.0),
        }
    }

    /// Ascending readings with their probabilities.
    fn tabulate(self, log_density: Logarithm) -> Vec<[f64; 2]> {
        if let Self::Two(values) = self {
            return values.map(|y| [y, log_density(y).exp()]).into();
        }
        let log = |u: f64| log_density(self.reading(u).0) + self.reading(u).1;
        let (mut peak, mut table) = (Peak::find(&log, 0.0, 1.0), Vec::new());
        let mut step = 0.5 * peak.width / NODES;
        if self == Self::Counts {
            (peak.centre, step) = (peak.centre.round(), step.floor().max(1.0));
        }
        peak.walk(&log, step, DEPTH, |offset, weight| {
            table.push([self.reading(peak.centre + offset).0, weight * peak.height.exp()]);
        });
        table.sort_by(|a, b| a[0].total_cmp(&b[0]));
        table
    }
}

impl Custom {
    pub(super) fn new(code: Box<dyn Likelihood>, path: &str) -> Self {
        Self { name: name_of_type(path), code, support: Support::Real }
    }

    /// Readings with the probability at or below each.
    fn cumulative(&self, log_density: Logarithm) -> Vec<[f64; 2]> {
        let table = self.support.tabulate(log_density);
        let (total, own_share) = (mass(&table), if self.support.is_discrete() { 1.0 } else { 0.5 });
        let add = |below: &mut f64, &[y, chance]: &[f64; 2]| {
            *below += chance;
            Some([y, (*below - (1.0 - own_share) * chance) / total])
        };
        table.iter().scan(0.0, add).collect()
    }

    fn invert(&self, log_density: Logarithm, probability: f64) -> f64 {
        let table = self.cumulative(log_density);
        let upper = table.partition_point(|[_, below]| *below < probability).min(table.len() - 1);
        let ([low, at_low], [high, at_high]) = (table[upper.saturating_sub(1)], table[upper]);
        let share = ((probability - at_low) / (at_high - at_low)).min(1.0);
        if self.support.is_discrete() || upper == 0 { high } else { low + share * (high - low) }
    }
}

fn mass(table: &[[f64; 2]]) -> f64 {
    table.iter().map(|[_, chance]| chance).sum()
}

impl Pointwise for Custom {
    fn with_density(&self, y: f64, _: f64, work: &mut dyn FnMut(Logarithm)) {
        work(&|f| self.code.log_density(y, f));
    }

    fn step(&self, width: f64) -> f64 {
        width / NODES
    }

    /// Around the best constant. Labels of one class have none, and are taken on the scale of a probit.
    fn level(&self, y: &[f64], sizes: &dyn Fn(usize) -> f64) -> Level {
        let log = |f: f64| sample(y.len()).map(|row| self.code.log_density(y[row], f)).sum::<f64>();
        let Peak { centre, width, height } = Peak::find(&log, 0.0, 1.0);
        let falls = [-3.0, 3.0].iter().all(|side| log(centre + side * width) < height - 0.1);
        let (mean, slight) =
            if falls { (centre, 0.1 * width * width * sample(y.len()).count() as f64) } else { (0.0, 0.25) };
        let variance = 100.0 * <dyn Pointwise>::common(self, y, sizes, Belief { mean, variance: slight }).variance;
        Level { prior: Belief { mean, variance }, swing: variance.sqrt(), slight }
    }
}

impl Law for Custom {
    fn name(&self) -> &str {
        &self.name
    }

    fn listed(&mut self) -> Vec<(&'static str, Quantity, &mut Parameter)> {
        self.code.parameters_mut().into_iter().map(|(name, parameter)| (name, Quantity::Unknown, parameter)).collect()
    }

    fn reduction(&self) -> Reduction<'_> {
        Reduction::Sites(self)
    }

    fn size(&self) -> Option<Size> {
        None
    }

    #[cfg(feature = "serde")]
    fn is_code(&self) -> bool {
        true
    }

    fn refusal(&self, y: f64, _: f64) -> Option<String> {
        let density = |f: f64| self.code.log_density(y, f);
        let is_possible =
            density(0.0).is_finite() || density(y).is_finite() || Peak::find(&density, 0.0, 1.0).height.is_finite();
        (!is_possible).then(|| format!("a reading at which the `log_density` of {} is finite", self.name))
    }

    /// The support is the first over which the density adds up to 1. A kink costs the table two digits.
    fn prepare_readings(&mut self, are_whole: &dyn Fn() -> bool, ends: [f64; 2]) -> Result<()> {
        use Support::*;
        let discrete = [(Two([0.0, 1.0]), 1e-9), (Two([-1.0, 1.0]), 1e-9), (Counts, 1e-3)];
        let continuous = [(Fractions, 1e-6), (Positive, 1e-6), (Real, 1e-2), (Positive, 1e-2)];
        let adds_up = |(support, tolerance): &(Support, f64)| {
            ends.iter().all(|f| (mass(&support.tabulate(&|y| self.code.log_density(y, *f))) - 1.0).abs() < *tolerance)
        };
        let found = are_whole().then_some(discrete).into_iter().flatten().chain(continuous).find(adds_up);
        let reason =
            || format!("the density of {} doesn't add up to 1; give its `log_density` every constant", self.name);
        self.support = found.ok_or_else(|| Error::unsupported("describe new readings", reason()))?.0;
        Ok(())
    }

    fn moments(&self, at: Latent) -> [f64; 2] {
        let table = self.support.tabulate(&|y| self.log_predictive(y, at));
        let average =
            |of: &dyn Fn(f64) -> f64| table.iter().map(|[y, chance]| chance * of(*y)).sum::<f64>() / mass(&table);
        let mean = average(&|y| y);
        [mean, average(&|y| (y - mean).powi(2))]
    }

    fn log_predictive(&self, y: f64, at: Latent) -> f64 {
        <dyn Pointwise>::log_predictive(self, y, at)
    }

    fn exceedance(&self, y: f64, at: Latent) -> f64 {
        let table = self.cumulative(&|y| self.log_predictive(y, at));
        let below = match table.partition_point(|[reading, _]| *reading <= y) {
            0 => 0.0,
            upper if upper == table.len() => 1.0,
            upper if self.support.is_discrete() => table[upper - 1][1],
            upper => {
                let ([low, at_low], [high, at_high]) = (table[upper - 1], table[upper]);
                at_low + (at_high - at_low) * (y - low) / (high - low)
            }
        };
        1.0 - below
    }

    fn quantile(&self, probability: f64, at: Latent) -> f64 {
        self.invert(&|y| self.log_predictive(y, at), probability)
    }

    fn draw(&self, f: f64, _: f64, rng: &mut dyn Rng) -> f64 {
        self.invert(&|y| self.code.log_density(y, f), rng.random())
    }
}
