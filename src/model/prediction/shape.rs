//! The distribution at each point, with its mean and variance divided out: an equal mixture of Student's t.

use std::fmt::{self, Debug};

use super::Prediction;
use super::student::Student;
use crate::core::parallel::{self, blocks};
use crate::likelihood::Standardised;

#[derive(Clone, PartialEq)]
pub(crate) struct Shape {
    student: Student,
    /// The number of members at each point; 0 stands for one, which then needs no entry.
    pub(crate) members: usize,
    /// The mean and the standard deviation of each member, point after point.
    pub(crate) entries: Vec<[f32; 2]>,
}

impl Shape {
    pub(crate) fn new(freedom: f64, members: usize, entries: Vec<[f32; 2]>) -> Self {
        Self { student: Student::new(freedom), members, entries }
    }

    pub(crate) fn freedom(&self) -> f64 {
        self.student.freedom
    }

    pub(super) fn at(&self, point: usize) -> AtPoint<'_> {
        let members =
            if self.members == 0 { &[[0.0, 1.0]] } else { &self.entries[point * self.members..][..self.members] };
        AtPoint { student: self.student, members }
    }

    /// For each point, the z that has the probability `tail`, at most ½, beyond it on the side of `sign`. `inner` is
    /// ½ − `tail`, with all its digits.
    pub(super) fn quantiles(&self, points: usize, [tail, inner]: [f64; 2], sign: f64) -> Vec<f64> {
        let mut single = AtPoint { student: self.student, members: &[[0.0, 1.0]] }.beyond(tail, sign, None, 1e-15);
        if inner < tail && self.freedom() == f64::INFINITY {
            single +=
                (inner - 0.5 * libm::erf(single / std::f64::consts::SQRT_2)) / self.student.log_density(single).exp();
        }
        if self.members == 0 {
            return vec![sign * single; points];
        }
        let of_block = |block: std::ops::Range<usize>| -> Vec<f64> {
            block.map(|point| sign * self.at(point).beyond(tail, sign, Some(single), 1e-5)).collect()
        };
        parallel::map(parallel::flops([self.entries.len(), 5000]), blocks(0..points, 64), of_block).concat()
    }
}

/// The members of a shape at one point.
pub(super) struct AtPoint<'a> {
    student: Student,
    members: &'a [[f32; 2]],
}

impl Standardised for AtPoint<'_> {
    fn log_density(&self, z: f64) -> f64 {
        self.log_mean(&|mean, std_dev| self.student.log_density((z - mean) / std_dev) - std_dev.ln())
    }

    fn tail(&self, z: f64) -> f64 {
        let tails = self
            .each()
            .map(|[mean, std_dev]| self.student.tail_and_density(((z - mean) / std_dev).clamp(-1e150, 1e150)).0);
        tails.sum::<f64>() / self.members.len() as f64
    }

    fn quantile(&self, probability: f64) -> f64 {
        let sign = (probability - 0.5).signum();
        sign * self.beyond(probability.min(1.0 - probability), sign, None, 1e-8)
    }
}

impl AtPoint<'_> {
    fn each(&self) -> impl Iterator<Item = [f64; 2]> + Clone {
        self.members.iter().map(|entry| entry.map(f64::from))
    }

    /// The logarithm of an average, from that of each member's term given its mean and standard deviation.
    fn log_mean(&self, log: &dyn Fn(f64, f64) -> f64) -> f64 {
        let logs = self.each().map(|[mean, std_dev]| log(mean, std_dev));
        let highest = logs.clone().fold(f64::MIN, f64::max);
        highest + (logs.map(|log| (log - highest).exp()).sum::<f64>() / self.members.len() as f64).ln()
    }

    /// The logarithm of the mean of max(z − Z, 0).
    pub(super) fn log_shortfall(&self, z: f64) -> f64 {
        self.log_mean(&|mean, std_dev| {
            self.student.log_excess(((mean - z) / std_dev).clamp(-1e150, 1e150)) + std_dev.ln()
        })
    }

    /// Newton's method on the logarithm of the tail, until a step is within `tolerance`, which leaves an error of about
    /// its square. It keeps inside a bracket that starts from Chebyshev's inequality.
    fn beyond(&self, tail: f64, sign: f64, start: Option<f64>, tolerance: f64) -> f64 {
        let mut z = start.unwrap_or_else(|| (-2.0 * (2.0 * tail).ln()).sqrt());
        let (mut low, mut high) = (-2.0, 2.0 / tail.sqrt());
        for _ in 0..200 {
            let (mut beyond, mut density) = (0.0, 0.0);
            for [mean, std_dev] in self.each() {
                let (its_tail, its_density) = self.student.tail_and_density((z - sign * mean) / std_dev);
                (beyond, density) = (beyond + its_tail, density + its_density / std_dev);
            }
            let step = (beyond / self.members.len() as f64 / tail).ln() * beyond / density;
            if step.abs() <= tolerance * z.abs().max(1e-3) {
                return z + step;
            }
            *(if step > 0.0 { &mut low } else { &mut high }) = z;
            z = if (low..high).contains(&(z + step)) { z + step } else { low.midpoint(high) };
        }
        z
    }
}

impl Default for Shape {
    /// The normal distribution.
    fn default() -> Self {
        Self::new(f64::INFINITY, 0, Vec::new())
    }
}

impl Debug for Shape {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{} of Student's t with {} degrees of freedom", self.members.max(1), self.freedom())
    }
}

/// One member's means and variances at some points.
#[derive(Clone)]
pub(in crate::model) struct Moments {
    pub(in crate::model) mean: Vec<f64>,
    pub(in crate::model) variance: Vec<f64>,
}

impl Moments {
    /// Adds to the variances the squares of the trend's `deviations` and the `noise`, and then inflates them.
    pub(in crate::model) fn new(
        mean: Vec<f64>,
        mut variance: Vec<f64>,
        deviations: impl IntoIterator<Item = Vec<f64>>,
        noise: f64,
        inflation: f64,
    ) -> Self {
        for deviation in deviations {
            variance.iter_mut().zip(deviation).for_each(|(variance, deviation)| *variance += deviation * deviation);
        }
        if (noise, inflation) != (0.0, 1.0) {
            variance.iter_mut().for_each(|variance| *variance = (*variance + noise) * inflation);
        }
        Self { mean, variance }
    }
}

/// A prediction that grows by runs of points.
pub(in crate::model) struct Mixture {
    moments: Moments,
    shape: Shape,
}

impl Mixture {
    pub(in crate::model) fn new(freedom: f64) -> Self {
        Self { moments: Moments { mean: Vec::new(), variance: Vec::new() }, shape: Shape::new(freedom, 0, Vec::new()) }
    }

    /// With more points, at which the members have these moments.
    pub(in crate::model) fn with(mut self, mut members: Vec<Moments>) -> Self {
        let (Moments { mean: means, variance: variances }, count) = (&mut self.moments, members.len() as f64);
        match &members[..] {
            [_] if means.is_empty() => self.moments = members.swap_remove(0),
            [only] => {
                means.extend(&only.mean);
                variances.extend(&only.variance);
            }
            _ => {
                self.shape.members = members.len();
                for (point, first) in members[0].mean.iter().enumerate() {
                    let each = || members.iter().map(|member| (member.mean[point] - first, member.variance[point]));
                    let mean = each().map(|(mean, _)| mean).sum::<f64>() / count;
                    let variance = each().map(|(own, variance)| variance + (own - mean).powi(2)).sum::<f64>() / count;
                    let unit = variance.max(f64::MIN_POSITIVE).sqrt().recip();
                    let entry = |(own, variance): (f64, f64)| [(own - mean) * unit, (variance.sqrt() * unit).max(1e-6)];
                    self.shape.entries.extend(each().map(|member| entry(member).map(|value| value as f32)));
                    means.push(first + mean);
                    variances.push(variance);
                }
            }
        }
        self
    }

    pub(in crate::model) fn finish(self) -> Prediction {
        Prediction {
            mean: self.moments.mean.into(),
            variance: self.moments.variance.into(),
            shape: self.shape,
            readings: None,
        }
    }
}
