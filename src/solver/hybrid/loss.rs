//! An estimate of what predictions lose beside the exact ones. A query's variance v(k) falls towards the exact one as
//! it gets more neighbours k. At a few nodes, each left out in turn, the gains
//!
//! ```text
//! g₁ = ln v(k) − ln v(2k)      g₂ = ln v(2k) − ln v(4k)
//! ```
//!
//! are continued as a geometric series, until the neighbours would be all the nodes. But no query's neighbours make up
//! for the few that each node had when z was inferred. Beside exact solves, that costs about the share of v which comes
//! from z, times the whole gain from few neighbours to many, so no less is counted beyond g₁.
//!
//! Under the model, the ratio of the variances is also that of the mean squared errors.

use super::factor::Factor;
use super::graph::too_large;
use super::query::Regression;
use crate::core::linalg::ensure_available;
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

/// Means over the probes.
struct Probed {
    log_variance: f64,
    /// The share of the variance that comes from z.
    low_rank_share: f64,
}

impl Factor {
    /// For the `first` number of neighbours, then for twice as many, and so on: `count` of them, or up to the first
    /// whose ratio is small `enough`.
    pub(super) fn losses(&self, first: usize, count: usize, enough: f64) -> Result<Vec<Loss>> {
        let (mut probes, mut losses) =
            (vec![self.probe(first / 2)?, self.probe(first)?, self.probe(2 * first)?], Vec::new());
        for place in 1..=count {
            let neighbours = first << (place - 1);
            probes.push(self.probe(4 * neighbours)?);
            let gain = |from: usize, to: usize| (probes[from].log_variance - probes[to].log_variance).max(0.0);
            let (near, far) = (gain(place, place + 1), gain(place + 1, place + 2));
            let decay = if far < near { far / near } else { 1.0 };
            let doublings = (self.graph.total / (2 * neighbours)).max(2).ilog2() as i32;
            let tail: f64 = (0..doublings).map(|step| far * decay.powi(step)).sum();
            let ratio = (0.5 * (near + tail.max(probes[place].low_rank_share * gain(0, place + 2)))).exp();
            losses.push(Loss { neighbours, variance: probes[place].log_variance.exp(), ratio });
            if ratio <= enough {
                break;
            }
        }
        Ok(losses)
    }

    /// The order of the nodes spreads the probes through the data.
    fn probe(&self, neighbours: usize) -> Result<Probed> {
        let (kernel, nodes) = (&self.problem.kernel, &self.graph.nodes);
        let count = neighbours.min(nodes.len());
        let flops = self.flops_of_regression(count).saturating_mul(PROBES);
        ensure_available(parallel::threads(flops), count * count).map_err(too_large)?;
        let each = parallel::map(flops, 0..if count > 0 { PROBES } else { 0 }, |probe| {
            let node = (2 * probe + 1) * nodes.len() / (2 * PROBES);
            let (query, mut others) =
                (nodes.span(node..node + 1), self.graph.nearest(nodes.view().row(node), count + 1));
            others.retain(|other| *other as usize != node);
            let (prior, regression) =
                (kernel.variances(query)?[0], Regression::new(self, self.nodes(), kernel, query, others)?);
            let low_rank = regression.low_rank_variance();
            let variance = (prior - regression.explained + low_rank).max(ROUNDING * prior).max(f64::MIN_POSITIVE);
            Ok((variance.ln(), low_rank / variance))
        });
        let (logs, shares): (Vec<f64>, Vec<f64>) = each.into_iter().collect::<Result<_>>()?;
        let mut sums = [logs.iter().sum(), shares.iter().sum(), logs.len() as f64];
        self.problem.ranks.sum(&mut sums);
        Ok(Probed { log_variance: sums[0] / sums[2], low_rank_share: sums[1] / sums[2] })
    }
}
