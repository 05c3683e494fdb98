//! A seeded walk over kernel × likelihood × solver × kind of row × call. Each works, and agrees with the dense solver
//! as far as its own approximation goes, or is refused as unsupported.

use gaussian_process::kernel::{Coregion, Matern12, Matern32, Periodic, Rbf};
use gaussian_process::{Error, GaussianProcess, Kernel, Mean, Observations, Prediction, Result, Solver};
use ndarray::{Array1, Array2, Axis, s};
use rand::RngExt;
use rand::seq::IndexedRandom;

use crate::kernels::every_kernel;
use crate::likelihoods::every_likelihood;
use crate::support::{points, rng, targets};

const ROWS: usize = 18;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Kind {
    Plain,
    Repeated,
    KnownNoise,
    Outputs,
    Slopes,
}

/// Three columns, of which the last holds two codes.
fn places(rows: usize, seed: u64) -> Array2<f64> {
    let mut x = points(rows, 3, seed);
    x.column_mut(2).indexed_iter_mut().for_each(|(row, code)| *code = (row % 2) as f64);
    x
}

/// The priors and the rows of one combination, for any solver.
pub struct Combination {
    kernel: Box<dyn Kernel>,
    mean: Mean,
    likelihood: Option<usize>,
    kind: Kind,
}

impl Combination {
    pub fn new(seed: u64) -> Self {
        let (rng, mut kernels) = (&mut rng(seed), every_kernel());
        kernels.extend([
            (Matern32::new(0.4).on_columns([0]) + Matern12::new(2.0).on_columns([0])).boxed(),
            (Periodic::new(2.0, 0.6) * Matern32::new(3.0)).on_columns([0]).boxed(),
            (Rbf::new(0.6).on_columns([0, 1]) * Coregion::new().on_columns([2])).boxed(),
        ]);
        // The last three are the only series and outputs, so they come up as often as all the rest.
        let first = if rng.random() { kernels.len() - 3 } else { 0 };
        let (kernel, means) =
            (kernels[first..].choose(rng).unwrap().clone(), [Mean::zero(), Mean::default(), Mean::linear()]);
        let kind = *[Kind::Plain, Kind::Repeated, Kind::KnownNoise, Kind::Outputs, Kind::Slopes].choose(rng).unwrap();
        let has_likelihood = rng.random_bool(if kind == Kind::Slopes { 0.1 } else { 0.8 });
        Self {
            kernel,
            mean: means.choose(rng).unwrap().clone(),
            likelihood: has_likelihood.then(|| rng.random_range(0..9)),
            kind,
        }
    }

    pub fn model(&self, solver: Solver, is_fitted: bool) -> Result<GaussianProcess> {
        let (mut x, mut builder) =
            (places(ROWS, 1), GaussianProcess::builder(self.kernel.clone()).mean(self.mean.clone()).solver(solver));
        match self.kind {
            Kind::Repeated => x = x.select(Axis(0), &(0..ROWS).map(|row| row % 12).collect::<Vec<_>>()),
            Kind::Outputs => builder = builder.output_column(2),
            _ => builder = builder.slope_noise_variance(0.3),
        }
        let (mut prior, mut rows) = match self.likelihood {
            Some(index) => every_likelihood(&builder, &x).swap_remove(index),
            None => (builder.noise_variance(0.1).build()?, Observations::new(&x, &targets(&x, 0.5))?),
        };
        match self.kind {
            Kind::KnownNoise => rows = rows.with_noise_variances(&(0.1 * &x.column(1)))?,
            Kind::Slopes => {
                let at = x.slice(s![..4, ..]);
                prior =
                    prior.condition_on(&Observations::slopes_along(&at, [0], &(3.0 * (3.0 * &at.column(0)).cos()))?)?;
            }
            _ => {}
        }
        if is_fitted { prior.fit_to(&rows) } else { prior.condition_on(&rows) }
    }
}

/// Each call, whether its result is the same in every exact solver, and that result.
pub fn calls(gp: &GaussianProcess) -> Vec<(&'static str, bool, Result<Array1<f64>>)> {
    let (at, rng) = (places(3, 2), &mut rng(1));
    let summary = |p: Prediction| Ok(p.mean.iter().copied().chain(p.std_dev()).collect());
    let with_tail = |p: Prediction| {
        Ok(p.mean.iter().copied().chain(p.exceedance(1.5)?).chain(p.quantile(0.5)?.mapv(|q| 0.0 * q)).collect())
    };
    let groups = (0..gp.observation_count()).map(|row| row % 3);
    vec![
        ("the evidence", true, Ok(vec![gp.log_marginal_likelihood()].into())),
        ("the gradient", true, gp.log_marginal_likelihood_gradient()),
        ("predict", true, gp.predict(&at).and_then(summary)),
        ("predict_mean", true, gp.predict_mean(&at)),
        ("predict_observations", true, gp.predict_observations(&at).and_then(with_tail)),
        ("predict_joint", true, gp.predict_joint(&at).map(|joint| joint.covariance().flatten().to_owned())),
        ("predict_gradient", true, gp.predict_gradient(&at).map(|slopes| slopes.of_mean.flatten().to_owned())),
        ("predict_average", true, gp.predict_average(&at).and_then(summary)),
        ("leave_one_out", true, gp.leave_one_out().map(|left_out| left_out.mean)),
        ("leave_groups_out", false, gp.leave_groups_out(groups).and_then(summary)),
        ("without_rows", true, gp.without_rows(&[0, 7]).and_then(|rest| rest.predict_mean(&at))),
        ("without_observations", true, gp.without_observations().predict_observations(&at).and_then(summary)),
        ("sample_prior", false, gp.sample_prior(&at, 2, rng).map(Array2::into_flat)),
        ("sample_posterior", false, gp.sample_posterior(&at, 2, rng).map(Array2::into_flat)),
        ("sample_observations", false, gp.sample_observations(&at, 2, rng).map(Array2::into_flat)),
        ("sample_function", false, gp.sample_function(rng).and_then(|f| Ok(f.eval(&at)? + f.gradient(&at)?.column(0)))),
    ]
}

#[test]
fn every_combination_works_or_is_refused() {
    let cases = std::env::var("PROPTEST_CASES").map_or(200, |cases| cases.parse().unwrap());
    let (mut faults, mut worked) = (Vec::new(), 0);
    for seed in 0..cases {
        let (combination, is_fitted) = (Combination::new(seed), seed % 7 == 0);
        let solvers = [
            Solver::default(),
            Solver::state_space(),
            Solver::hybrid(4, 30),
            Solver::scalable(),
            Solver::hybrid(4, 4),
            Solver::sparse(9),
        ];
        let (solver, is_exact) = (solvers[seed as usize % 6].clone(), seed % 6 < 4 && !is_fitted);
        let Combination { likelihood, kind, .. } = combination;
        let mut fault =
            |what: String| faults.push(format!("seed {seed}, {solver}, likelihood {likelihood:?}, {kind:?}: {what}"));
        let gp = match combination.model(solver.clone(), is_fitted) {
            Ok(gp) => gp,
            Err(Error::Unsupported { reason, .. }) if !reason.contains("settle") => continue,
            Err(error) => {
                fault(error.to_string());
                continue;
            }
        };
        let dense = is_exact.then(|| calls(&combination.model(Solver::dense(), false).unwrap()));
        for (index, (call, is_comparable, result)) in calls(&gp).into_iter().enumerate() {
            match (result, dense.as_ref().filter(|_| is_comparable).map(|dense| &dense[index].2)) {
                (Err(Error::Unsupported { reason, .. }), _) if !reason.contains("settle") => {}
                (Err(error), _) => fault(format!("{call}: {error}")),
                (Ok(found), _) if found.iter().any(|value| !value.is_finite()) => {
                    fault(format!("{call} gives {found}"))
                }
                (Ok(found), Some(Ok(expected)))
                    if ((&found - expected) / (1.0 + expected.abs())).iter().any(|error| error.abs() > 1e-4) =>
                {
                    fault(format!("{call} gives {found}, not {expected}"));
                }
                _ => worked += 1,
            }
        }
    }
    assert!(faults.is_empty(), "{}", faults.join("\n"));
    assert!(worked > 9 * cases, "only {worked} calls worked");
}
