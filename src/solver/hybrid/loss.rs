//! An estimate of what predictions lose beside the exact ones. A query's variance v(k) falls towards the exact one as
//! it gets more neighbours k. At a few nodes, each left out in turn, the gains
//!
//! ```text
//! g₁ = ln v(k) − ln v(2k)      g₂ = ln v(2k) − ln v(4k)
//! ```
//!
//! are continued as a geometric series, until the neighbours would be all the nodes. No query's neighbours make up
//! for the few that each node had when z was inferred. That costs about the gain from half the first k to that k, so no less
//! is counted beyond g₁. Under the model, the ratio of the
//! variances is also that of the mean squared errors.

use super::factor::Factor;
use super::query::Regression;
use crate::core::parallel;
use crate::error::Result;

const PROBES: usize = 24;
/// Variances below this share of the prior's are rounding, and count as equal.
const ROUNDING: f64 = 1e-12;

/// Predictions from this many neighbours.
#[derive(Clone, Copy, Debug)]
pub(super) struct Loss {
    pub(super) neighbours: usize,
    /// The geometric mean of their variances.
    pub(super) variance: f64,
    /// Their standard deviations over the exact ones.
    pub(super) ratio: f64,
}

impl Factor {
    /// For the `first` number of neighbours, then for twice as many, and so on: `count` of them, or up to the first
    /// whose ratio is small `enough`.
    pub(super) fn losses(&self, first: usize, count: usize, enough: f64) -> Result<Vec<Loss>> {
        let (mut logs, mut losses) = (Vec::new(), Vec::<Loss>::new());
        while let place = losses.len() + 1
            && place <= count
            && losses.last().is_none_or(|last| last.ratio > enough)
        {
            while logs.len() < place + 3 {
                logs.push(self.log_variance((first << logs.len()) / 2)?);
            }
            let [least, near, far] = [0, place, place + 1].map(|at| (logs[at] - logs[at + 1]).max(0.0));
            let (neighbours, decay) = ((first << place) / 2, if far < near { far / near } else { 1.0 });
            let doublings = (self.graph.nodes.len() / (2 * neighbours)).max(2).ilog2() as i32;
            let lost = near
                + (0..doublings).map(|step| far * decay.powi(step)).sum::<f64>().max(if self.rank() > 0 {
                    least
                } else {
                    0.0
                });
            losses.push(Loss { neighbours, variance: logs[place].exp(), ratio: (0.5 * lost).exp() });
        }
        Ok(losses)
    }

    /// The mean of ln v over the probes, which the order of the nodes spreads through the data.
    fn log_variance(&self, neighbours: usize) -> Result<f64> {
        let (kernel, nodes) = (&self.problem.kernel, &self.graph.nodes);
        let flops = self.flops_of_regression(neighbours.min(nodes.len())).saturating_mul(PROBES);
        let logs = parallel::map(flops, 0..PROBES, |probe| {
            let node = (2 * probe + 1) * nodes.len() / (2 * PROBES);
            let (query, mut others) = (nodes.span(node..node + 1), self.graph.nearest(node, neighbours + 1));
            others.retain(|other| *other as usize != node);
            let (prior, regression) = (kernel.variances(query)?[0], Regression::new(self, kernel, query, others)?);
            let variance = prior - regression.explained + regression.low_rank_variance();
            Ok(variance.max(ROUNDING * prior).max(f64::MIN_POSITIVE).ln() / PROBES as f64)
        });
        logs.into_iter().sum()
    }
}
