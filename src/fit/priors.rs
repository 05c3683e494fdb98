//! The priors of a fit: the user's, and weak ones in the units of the data for the other parameters.
//!
//! - The noise's share of T, the total variance within the data, is Beta(½, 1). Taking a signal for noise would give
//!   a narrow band around a wrong mean, so the prior leans the other way.
//! - The shares of K terms in the kernel's variance are Dirichlet, each with the weight 1/(4K − 4). That is just enough
//!   to keep a term from vanishing where the data can't rule it out.
//! - A length scale has z = ln(ℓ / (√d spread / 6)) / 1.3. Short ones are normal in z. The long ones of a kernel share
//!   a heavy tail, (1 + Σ z²/12)^−(12 + d/2)/2, so that one idle column costs much and many cost little more.
//! - The shares of m outputs in a kernel's variance are Dirichlet in the same way, and their correlation matrix R has
//!   the density |R|^(1/2). Neither depends on the order of the outputs.
//! - Periods, angles and the parameters of a user's kernel are flat.

use ndarray::{Array1, Array2};

use super::scales::Variable;
use super::space::{Coordinate, Space, Transform};
use super::starts::Starts;
use crate::kernel::Quantity;
use crate::model::{LEAST_FREEDOM, Role};
use crate::parameter::Prior;

/// The likeliest length scale, as a share of the distance between two random rows.
const LIKELIEST_LENGTH: f64 = 1.0 / 3.0;
/// The standard deviation of the logarithm of a length scale.
const LENGTH_SPREAD: f64 = 1.3;
/// The degrees of freedom of the tail of long length scales.
const TAIL_FREEDOM: f64 = 12.0;
/// A kernel's variance counts by at least this share, or a swing that the data can't show could be of any size.
const LEAST_VISIBLE: f64 = 0.1;
/// The standard deviation of a coordinate of which only the order of magnitude is known.
const VAGUE: f64 = 3.0;
/// The Beta density of the noise's share of the variance.
const NOISE_SHARE: (f64, f64) = (0.5, 1.0);
/// The Beta density of each row's own share of the noise. Independent readings are the more common.
const OWN_SHARE: (f64, f64) = (0.75, 0.25);
/// The power of the determinant of the outputs' correlation matrix.
const INDEPENDENCE: f64 = 0.5;

enum Term {
    Given(Prior),
    Noise,
    /// With the weight of this variance in T, and its kernel.
    Signal(f64, Option<usize>),
    Length {
        centre: f64,
        short_spread: f64,
        leaf: Option<usize>,
    },
    Normal {
        centre: f64,
        spread: f64,
    },
    OwnShare,
    /// With its kernel.
    OutputShare(Option<usize>),
    Correlation,
    Flat,
}

pub(super) struct Priors<'a> {
    space: &'a Space,
    /// One for each coordinate.
    terms: Vec<Term>,
    /// The noise variance that isn't among the terms.
    fixed_noise: f64,
    /// The number of rows that are imagined where the mean leaves too few, and their variance.
    imagined: (f64, f64),
    /// Where the likelihood sets the function's units, the mean of an exponential prior on its standard deviation. That
    /// replaces the prior of the noise's share.
    swing: Option<f64>,
}

/// A log density, with its gradient and a positive stand-in for minus its Hessian, by the coordinates.
pub(super) struct Density {
    pub(super) value: f64,
    /// The part of the value that comes from the user's priors.
    pub(super) given: f64,
    pub(super) gradient: Array1<f64>,
    pub(super) curvature: Array2<f64>,
}

impl Density {
    /// Adds `power` times the logarithm of a sum, which has these `parts` from coordinates that are their logarithms.
    fn add_log_sum(&mut self, power: f64, parts: &Array1<f64>, sum: f64) {
        if power != 0.0 {
            self.value += power * sum.ln();
            self.gradient.scaled_add(power / sum, parts);
            self.add_bend(-power, power, &(parts / sum));
        }
    }

    /// Adds a diag(s) + b ssᵀ to the curvature.
    fn add_bend(&mut self, a: f64, b: f64, shares: &Array1<f64>) {
        for (i, share) in shares.iter().enumerate().filter(|(_, share)| **share > 0.0) {
            self.curvature[[i, i]] += a * share;
            self.curvature.row_mut(i).scaled_add(b * share, shares);
        }
    }
}

impl<'a> Priors<'a> {
    pub(super) fn new(space: &'a Space, starts: &Starts, spare_rows: f64) -> Self {
        let (Starts { assumptions, variables, scales }, typical) = (starts, starts.typical());
        let term = |coordinate: &Coordinate| {
            let (index, variable @ &Variable { role, parameter, leaf, .. }) =
                (coordinate.index, &variables[coordinate.index]);
            let normal = |centre: f64, spread: f64| Term::Normal { centre: coordinate.encode(centre), spread };
            match role {
                _ if let Some(prior) = parameter.prior => Term::Given(prior),
                Role::Noise => Term::Noise,
                Role::OwnShare => Term::OwnShare,
                Role::Kernel(Quantity::Variance) => {
                    Term::Signal(space.signal_weights[index] * starts.varying_share(variable), leaf)
                }
                Role::Kernel(Quantity::Length) => {
                    // A long record may well hold detail down to its spacing.
                    let depth = (variable.typical_length / variable.neighbour_distance).ln();
                    Term::Length {
                        centre: (LIKELIEST_LENGTH * variable.typical_length).ln(),
                        short_spread: LENGTH_SPREAD.max(depth / 2.0),
                        leaf,
                    }
                }
                Role::Kernel(Quantity::Power) => normal(0.5, VAGUE),
                Role::Kernel(Quantity::Unitless(range) | Quantity::Noise(range)) => {
                    normal(range.median, range.log_std_dev)
                }
                Role::Kernel(Quantity::SquaredLength | Quantity::Position) => normal(typical[index], VAGUE),
                Role::Kernel(Quantity::Share) => Term::OutputShare(leaf),
                Role::Kernel(Quantity::Correlation) => Term::Correlation,
                Role::Kernel(Quantity::Period { .. } | Quantity::Wavelength | Quantity::Angle | Quantity::Unknown)
                | Role::Coefficient => Term::Flat,
            }
        };
        let noise = assumptions.noise;
        let precision: f64 = (0..scales.rows.len()).map(|row| scales.rows.known_noise_of(row).recip()).sum();
        let fixed_noise = scales.rows.len() as f64 / precision
            + if noise.is_fixed || noise.prior.is_some() { noise.value } else { 0.0 };
        let (terms, imagined) =
            (space.coordinates.iter().map(term).collect(), ((LEAST_FREEDOM - spare_rows).max(0.0), scales.variance));
        Self { space, terms, fixed_noise, imagined, swing: None }
    }

    pub(super) fn with_swing(self, swing: Option<f64>) -> Self {
        Self { swing, ..self }
    }

    /// The share of a kernel's variance that shows within the data, since a longer swing passes for a level. It is
    /// ([`LEAST_VISIBLE`] + s)/(1 + s), where s is half the squared distance between two random rows, in length scales.
    /// With it come the derivatives of its logarithm by the coordinates of those.
    fn visible(&self, values: &[f64], of: Option<usize>) -> (f64, Vec<(usize, f64)>) {
        let squared = |(i, (term, Coordinate { index, .. })): (usize, (&Term, &Coordinate))| match *term {
            Term::Length { centre, leaf, .. } if leaf == of => Some((i, (centre.exp() / values[*index]).powi(2))),
            _ => None,
        };
        let each: Vec<_> = self.terms.iter().zip(&self.space.coordinates).enumerate().filter_map(squared).collect();
        let sum = each.iter().map(|(_, squared)| squared).sum::<f64>();
        let s = if each.is_empty() { f64::MAX } else { 0.5 * sum / each.len() as f64 / LIKELIEST_LENGTH.powi(2) };
        let slope = (1.0 + LEAST_VISIBLE / s).recip() - (1.0 + s.recip()).recip();
        (
            (LEAST_VISIBLE + s) / (1.0 + s),
            each.into_iter().map(|(i, squared)| (i, -2.0 * slope * squared / sum)).collect(),
        )
    }

    /// What each coordinate adds to the variance of a row, as signal and as noise, and T.
    fn parts(&self, values: &[f64]) -> (Array1<f64>, Array1<f64>, f64) {
        let part = |(term, Coordinate { index, .. }): (&Term, &Coordinate)| match term {
            Term::Signal(weight, leaf) => (weight * values[*index] * self.visible(values, *leaf).0, 0.0),
            Term::Noise => (0.0, values[*index]),
            _ => (0.0, 0.0),
        };
        let (signal, noise): (Vec<f64>, Vec<f64>) = self.terms.iter().zip(&self.space.coordinates).map(part).unzip();
        let total = signal.iter().chain(&noise).sum::<f64>() + self.space.fixed_signal + self.fixed_noise;
        (signal.into(), noise.into(), total.max(f64::MIN_POSITIVE))
    }

    /// The number of imagined rows, and their misfit.
    pub(super) fn imagined_rows(&self, values: &[f64]) -> (f64, f64) {
        (self.imagined.0, self.imagined.0 * self.imagined.1 / self.parts(values).2)
    }

    pub(super) fn at(&self, values: &[f64]) -> Density {
        let (position, count) = (self.space.position(values), self.terms.len());
        let mut density = Density {
            value: 0.0,
            given: 0.0,
            gradient: Array1::zeros(count),
            curvature: Array2::zeros((count, count)),
        };
        let long = |(term, at): (&Term, &f64), of: Option<usize>| match *term {
            Term::Length { centre, leaf, .. } if leaf == of => Some(((at - centre) / LENGTH_SPREAD).max(0.0).powi(2)),
            _ => None,
        };
        for (i, (term, coordinate)) in self.terms.iter().zip(&self.space.coordinates).enumerate() {
            let (value, at) = (values[coordinate.index], position[i]);
            let normal = |offset: f64, spread: f64| {
                [-0.5 * (offset / spread).powi(2), -offset / spread.powi(2), spread.powi(-2)]
            };
            let [log_density, slope, curvature] = match *term {
                Term::Flat | Term::Noise | Term::Signal(..) => [0.0; 3],
                Term::Normal { centre, spread } => normal(at - centre, spread),
                Term::Length { centre, short_spread, .. } if at <= centre => normal(at - centre, short_spread),
                Term::Length { centre, leaf, .. } => {
                    let squares = || self.terms.iter().zip(&position).filter_map(|term| long(term, leaf));
                    let (sum, power) = (squares().sum::<f64>(), 0.5 * TAIL_FREEDOM + 0.25 * squares().count() as f64);
                    let weight = 2.0 * power / (TAIL_FREEDOM + sum) / LENGTH_SPREAD.powi(2);
                    let own = ((at - centre) / LENGTH_SPREAD).powi(2) / sum.max(f64::MIN_POSITIVE);
                    [-own * power * (sum / TAIL_FREEDOM).ln_1p(), -weight * (at - centre), weight]
                }
                Term::OwnShare => {
                    let (a, b) = OWN_SHARE;
                    [a * value.ln() + b * (-value).ln_1p(), a - (a + b) * value, (a + b) * value * (1.0 - value)]
                }
                // The first output's relative variance is fixed at 1, and is counted here among the others.
                Term::OutputShare(leaf) => {
                    let is_sibling =
                        |(term, _): &(&Term, &Coordinate)| matches!(term, Term::OutputShare(of) if *of == leaf);
                    let siblings = || self.terms.iter().zip(&self.space.coordinates).filter(is_sibling);
                    let (others, sum) =
                        (siblings().count() as f64, 1.0 + siblings().map(|(_, c)| values[c.index]).sum::<f64>());
                    let (weight, expected) = (0.25 / others, (others + 1.0) * value / sum);
                    [at - (1.0 + others.recip()) * sum.ln(), 1.0 - expected, expected].map(|each| weight * each)
                }
                Term::Correlation => {
                    let unexplained = coordinate.unit(value);
                    [unexplained.ln(), -2.0 * value, 2.0 * unexplained].map(|each| INDEPENDENCE * each)
                }
                Term::Given(prior) => {
                    let slope = |value: f64| prior.log_density_and_slope(value).1 * coordinate.unit(value);
                    let beside = value + 1e-6 * coordinate.unit(value);
                    density.given += prior.log_density(value);
                    [prior.log_density(value), slope(value), 1e6 * (slope(value) - slope(beside)).abs()]
                }
            };
            density.value += log_density;
            (density.gradient[i], density.curvature[[i, i]]) = (slope, curvature);
        }
        self.add_shares(values, &mut density);
        for (i, term) in self.terms.iter().enumerate() {
            if let Term::Signal(_, leaf) = term {
                self.visible(values, *leaf)
                    .1
                    .into_iter()
                    .for_each(|(j, slope)| density.gradient[j] += slope * density.gradient[i]);
            }
        }
        density
    }

    /// Adds the densities of the shares, and that of the imagined rows, whose variance is T.
    fn add_shares(&self, values: &[f64], density: &mut Density) {
        let ((signal, noise, total), (imagined, misfit)) = (self.parts(values), self.imagined_rows(values));
        let (terms, whole_signal) =
            (signal.iter().filter(|part| **part > 0.0).count() as f64, signal.sum() + self.space.fixed_signal);
        let others = terms - f64::from(self.space.fixed_signal == 0.0);
        let of_term = if others > 0.0 { 0.25 / others } else { 0.0 };
        for (i, part) in signal.iter().enumerate().filter(|(_, part)| **part > 0.0) {
            density.value += of_term * part.ln();
            density.gradient[i] += of_term;
        }
        if let Some(swing) = self.swing {
            if terms > 0.0 {
                let (pull, shares) = (whole_signal.sqrt() / swing, &signal / whole_signal);
                density.add_log_sum(0.5 - terms * of_term, &signal, whole_signal);
                density.value -= pull;
                density.gradient.scaled_add(-0.5 * pull, &shares);
                density.add_bend(0.5 * pull, -0.25 * pull, &shares);
            }
            return;
        }
        let of_noise = if noise.sum() > 0.0 { NOISE_SHARE.0 } else { 0.0 };
        let of_signal = if terms > 0.0 { NOISE_SHARE.1 } else { 0.0 };
        // Only the free noise counts above, so that it doesn't vanish beside a known one.
        density.add_log_sum(of_noise, &noise, noise.sum());
        density.add_log_sum(of_signal - terms * of_term, &signal, whole_signal);
        let shares = (signal + noise) / total;
        density.add_log_sum(-of_noise - of_signal - 0.5 * imagined, &(&shares * total), total);
        density.value -= 0.5 * misfit;
        density.gradient.scaled_add(0.5 * misfit, &shares);
        density.add_bend(0.0, 0.5 * misfit, &shares);
    }

    /// For each coordinate, the precision of a normal prior around `mode` that makes a flat one proper.
    pub(super) fn anchoring(&self, mode: &Array1<f64>) -> Array1<f64> {
        let precision = |((term, coordinate), at): ((&Term, &Coordinate), &f64)| match (term, coordinate.transform) {
            (Term::Flat, Transform::Cycles(_)) => (LENGTH_SPREAD * at.abs().max(1.0)).powi(-2),
            (Term::Flat, _) => LENGTH_SPREAD.powi(-2),
            _ => 0.0,
        };
        self.terms.iter().zip(&self.space.coordinates).zip(mode).map(precision).collect()
    }

    /// What turns the user's priors, which are densities of values, into densities of coordinates.
    pub(super) fn log_jacobian(&self, values: &[f64]) -> f64 {
        let given = self.terms.iter().zip(&self.space.coordinates).filter(|(term, _)| matches!(term, Term::Given(_)));
        given.map(|(_, coordinate)| coordinate.unit(values[coordinate.index]).abs().ln()).sum()
    }
}
