//! What a model tells about itself and its fit.

use std::fmt::{self, Debug, Display, Formatter};

use super::GaussianProcess;
use super::uncertainty::LEVEL;
use crate::kernel::{Part, Tree};

/// How a fit went.
///
/// ```
/// use gaussian_process::{GaussianProcess, Parameter, Stop, kernel::Rbf};
///
/// let kernel = Rbf::new(Parameter::new(0.5).with_bounds(0.1, 1.0));
/// let gp = GaussianProcess::new(kernel)?.fit(&[0.0, 1.0, 2.0, 3.0, 4.0], &[0.0, 1.0, 2.0, 3.0, 4.0])?;
/// let report = gp.fit_report().unwrap();
/// assert_eq!(report.stop, Stop::Converged);
/// assert!(report.at_bounds.contains(&"rbf.length_scale".into()));
/// # Ok::<(), gaussian_process::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct FitReport {
    /// Why it ended. Whatever the reason, the model has the best parameters that were seen.
    pub stop: Stop,
    /// How often the evidence was computed, with or without its gradient.
    pub evaluations: usize,
    /// The names of the parameters that ended at a bound, given or automatic. Noise at its floor means that the data
    /// show none.
    pub at_bounds: Vec<String>,
}

/// Why a fit ended. [`FitReport`] has an example.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Stop {
    /// Further steps gain next to nothing.
    Converged,
    /// No step went higher, because of rounding or because the solver failed there.
    Stalled,
    /// It was still gaining after a thousand iterations.
    IterationLimit,
    /// The callback asked to stop.
    Cancelled,
    /// The mean reproduces the targets exactly, so nothing shapes the kernel.
    NothingToLearn,
}

/// The state of a running fit.
///
/// ```
/// use std::ops::ControlFlow::{Break, Continue};
/// use gaussian_process::{GaussianProcess, Progress};
///
/// let at_most_five = |progress: Progress| if progress.evaluations < 5 { Continue(()) } else { Break(()) };
/// let gp = GaussianProcess::default().fit_with(&[0.0, 1.0, 2.0], &[0.0, 0.8, 0.9], at_most_five)?;
/// assert_eq!(gp.fit_report().unwrap().evaluations, 5);
/// # Ok::<(), gaussian_process::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Progress {
    /// How often the evidence has been computed.
    pub evaluations: usize,
    /// The highest log marginal likelihood plus your log priors so far. It is −∞ while a large fit still searches on
    /// blocks of its rows, or one under a likelihood on a stand-in for them.
    pub best_objective: f64,
}

impl Display for Stop {
    fn fmt(&self, formatter: &mut Formatter) -> fmt::Result {
        formatter.pad(match self {
            Self::Converged => "converged",
            Self::Stalled => "found no better step",
            Self::IterationLimit => "reached the iteration limit",
            Self::Cancelled => "was cancelled",
            Self::NothingToLearn => "had nothing to learn",
        })
    }
}

impl GaussianProcess {
    /// How the fit went, if this process is the result of one.
    pub fn fit_report(&self) -> Option<&FitReport> {
        self.report.as_deref()
    }
}

/// A table of the model and its parameters, with their 95% intervals after a fit.
impl Display for GaussianProcess {
    fn fmt(&self, formatter: &mut Formatter) -> fmt::Result {
        let mut rows = vec![
            ("kernel".to_owned(), formula(&self.assumptions.kernel)),
            ("solver".into(), self.solver().describe(self.solved().map(|solved| solved.plan()))),
            ("observations".into(), self.observation_count().to_string()),
        ];
        rows.splice(1..1, self.assumptions.likelihood.iter().map(|law| ("likelihood".into(), law.name().into())));
        if self.solved().is_some() {
            rows.push(("log marginal likelihood".into(), format!("{:.3}", self.log_marginal_likelihood())));
        }
        rows.extend((self.jitter() > 0.0).then(|| ("jitter".into(), format!("{:e}", self.jitter()))));
        let report = self.fit_report();
        rows.extend(
            report.map(|report| ("fit".into(), format!("{} after {} evaluations", report.stop, report.evaluations))),
        );
        let intervals = self.intervals(LEVEL).unwrap_or_default().into_iter().map(Some).chain(std::iter::repeat(None));
        for (slot, interval) in
            self.assumptions.slots().into_iter().zip(intervals).filter(|(slot, _)| self.assumptions.shows(slot))
        {
            let note = match slot.parameter.is_fixed {
                true => " (fixed)",
                false if report.is_some_and(|report| report.at_bounds.contains(&slot.name)) => " (at a bound)",
                false => "",
            };
            let mut text = rounded(slot.parameter.value, 6) + note;
            if let Some((lower, upper)) = interval.filter(|(lower, upper)| lower < upper) {
                // Enough digits to tell the ends apart.
                let digits = (2.5 + (lower.abs().max(upper.abs()) / (upper - lower)).log10()).clamp(3.0, 15.0) as usize;
                text = format!("{text:12}  95%: {} to {}", rounded(lower, digits), rounded(upper, digits));
            }
            rows.push((format!("  {}", slot.name), text));
        }
        let outputs = self.mean().outputs.iter().flat_map(|outputs| outputs.codes.iter().zip(&outputs.units));
        rows.extend(outputs.map(|(code, unit)| (format!("unit of output {code}"), rounded(*unit, 6))));
        rows.extend(self.rows_of_candidates());
        let width = rows.iter().map(|(label, _)| label.chars().count()).max().unwrap_or(0);
        let lines: Vec<String> = rows.iter().map(|(label, value)| format!("{label:width$}  {value}")).collect();
        formatter.write_str(&lines.join("\n"))
    }
}

/// The same table, since the data and their factors would fill pages.
impl Debug for GaussianProcess {
    fn fmt(&self, formatter: &mut Formatter) -> fmt::Result {
        write!(formatter, "GaussianProcess {{\n    {}\n}}", self.to_string().replace('\n', "\n    "))
    }
}

fn formula(tree: &Tree<Part>) -> String {
    let factor = |tree| if let &Tree::Sum(_) = tree { format!("({})", formula(tree)) } else { formula(tree) };
    match tree {
        Tree::Leaf(part) => part.to_string(),
        Tree::Sum(terms) => terms.iter().map(formula).collect::<Vec<_>>().join(" + "),
        Tree::Product(factors) => factors.iter().map(factor).collect::<Vec<_>>().join(" × "),
    }
}

fn rounded(value: f64, digits: usize) -> String {
    let rounded: f64 = format!("{value:.*e}", digits - 1).parse().unwrap_or(value);
    if rounded == 0.0 || (1e-3..1e7).contains(&rounded.abs()) { rounded.to_string() } else { format!("{rounded:e}") }
}
