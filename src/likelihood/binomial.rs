//! p(y | f) = C(n, y) pʸ (1 − p)ⁿ⁻ʸ for n trials, where p is 1/(1 + e^−f) or Φ(f).

use rand::{Rng, RngExt};

use super::counts::{self, softplus};
use super::quadrature::{Logarithm, STEP};
use super::sites::tilted_by_quadrature;
use super::{Belief, Latent, Law, Level, Pointwise, Reduction, Size, normal};

/// Successes in some trials, or labels 0 and 1. The function is the logit or the probit of the chance of a success.
///
/// Targets are whole numbers up to the [trials](crate::Observations::with_trials), which are 1 unless given. The mean of
/// [`predict_observations`](crate::GaussianProcess::predict_observations) is then the probability. There is no
/// `noise_variance`. For labels of other types, or more than two, there is [`Classifier`](crate::Classifier).
///
/// ```
/// use gaussian_process::{GaussianProcess, kernel::Rbf, likelihood::Binomial};
///
/// let prior = GaussianProcess::builder(Rbf::new(1.0)).likelihood(Binomial::probit()).build()?;
/// let chance = prior.condition(&[0.0], &[1.0])?.predict_observations(&[0.0, 50.0])?.mean;
/// approx::assert_abs_diff_eq!(chance[0], 2.0 / 3.0, epsilon = 2e-3);
/// assert_eq!(chance[1], 0.5);
/// # Ok::<(), gaussian_process::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Binomial {
    is_probit: bool,
}

impl Binomial {
    /// The function is the logarithm of the odds.
    pub fn logit() -> Self {
        Self { is_probit: false }
    }

    /// The chance is the standard normal distribution function of f. For single trials this is the quicker one.
    pub fn probit() -> Self {
        Self { is_probit: true }
    }

    /// `count` times ln p, which is 0 for none even where p is.
    fn log_chance(&self, count: f64, f: f64) -> f64 {
        match self.is_probit {
            _ if count == 0.0 => 0.0,
            true => count * normal::log_tail(-f),
            false => -count * softplus(-f),
        }
    }

    /// A logit is about this many probits.
    fn unit(&self) -> f64 {
        if self.is_probit { 1.0 } else { 1.7 }
    }
}

built_in!(Binomial, |law, y, f| <dyn Pointwise>::log_density(law, y, 1.0, f));

impl Pointwise for Binomial {
    fn with_density(&self, y: f64, trials: f64, work: &mut dyn FnMut(Logarithm)) {
        let ways = libm::lgamma(trials + 1.0) - libm::lgamma(y + 1.0) - libm::lgamma(trials - y + 1.0);
        work(&|f| ways + self.log_chance(y, f) + self.log_chance(trials - y, -f));
    }

    fn step(&self, width: f64) -> f64 {
        (STEP * width).min(0.5 * self.unit())
    }

    fn level(&self, _: &[f64], _: &dyn Fn(usize) -> f64) -> Level {
        Level {
            prior: Belief { mean: 0.0, variance: (3.0 * self.unit()).powi(2) },
            swing: 4.0 * self.unit(),
            slight: 0.25,
        }
    }

    /// One probit trial has a closed form (Rasmussen and Williams, equation 3.58).
    fn tilted(&self, y: f64, trials: f64, cavity: Belief, guess: Belief) -> (f64, Belief) {
        if !self.is_probit || trials != 1.0 {
            return tilted_by_quadrature(self, y, trials, cavity, guess);
        }
        let (sign, spread) = (2.0 * y - 1.0, (1.0 + cavity.variance).sqrt());
        let (z, gain) = (-sign * cavity.mean / spread, cavity.variance / spread);
        let excess = normal::mean_excess(z);
        let variance = cavity.variance - gain * gain * (z + excess) * excess;
        (normal::log_tail(z), Belief { mean: cavity.mean + sign * gain * (z + excess), variance })
    }
}

impl Law for Binomial {
    fn name(&self) -> &str {
        if self.is_probit { "binomial_probit" } else { "binomial_logit" }
    }

    fn reduction(&self) -> Reduction<'_> {
        Reduction::Sites(self)
    }

    fn size(&self) -> Option<Size> {
        Some(Size::Trials)
    }

    fn refusal(&self, y: f64, trials: f64) -> Option<String> {
        let expected = || format!("a whole number of successes from 0 to {trials}, the row's trials");
        (!counts::is_count(y) || y > trials).then(expected)
    }

    /// From the chances of one success in one trial, of none, and of two in two.
    fn moments(&self, at: Latent) -> [f64; 2] {
        let chance = |y: f64, size: f64| self.log_predictive(y, Latent { size, ..at }).exp().min(1.0);
        let (n, rarer) = (at.size, f64::from(at.mean <= 0.0));
        let p = if at.mean == 0.0 { 0.5 } else { chance(rarer, 1.0) };
        let spread = if n > 1.0 { (chance(2.0 * rarer, 2.0) - p * p).max(0.0) } else { 0.0 };
        [n * if rarer == 1.0 { p } else { 1.0 - p }, n * p * (1.0 - p) + n * (n - 1.0) * spread]
    }

    fn log_predictive(&self, y: f64, at: Latent) -> f64 {
        <dyn Pointwise>::log_predictive(self, y, at)
    }

    fn exceedance(&self, y: f64, at: Latent) -> f64 {
        let (k, n) = (y.floor(), at.size);
        let slope = |f: f64| if self.is_probit { normal::log_density(f) } else { -softplus(f) - softplus(-f) };
        match k {
            ..0.0 => 1.0,
            _ if k >= n => 0.0,
            _ if n == 1.0 => self.log_predictive(1.0, at).exp(),
            _ => counts::exceeds(self, &|f| self.log_chance(k, f) + self.log_chance(n - k - 1.0, -f) + slope(f), at),
        }
    }

    fn quantile(&self, probability: f64, at: Latent) -> f64 {
        counts::quantile(probability, at.size * self.log_chance(1.0, at.mean).exp(), &|k| self.exceedance(k, at))
    }

    fn draw(&self, f: f64, trials: f64, rng: &mut dyn Rng) -> f64 {
        let successes = rand_distr::Binomial::new(trials as u64, self.log_chance(1.0, f).exp());
        successes.map_or(f64::NAN, |successes| rng.sample(successes) as f64)
    }
}
