//! Workloads through the public calls, shared by the benchmarks.

#![allow(dead_code, reason = "each benchmark uses a part")]

pub mod inputs;

use std::ops::ControlFlow;

use gaussian_process::kernel::*;
use gaussian_process::likelihood::Poisson;
use gaussian_process::{GaussianProcess, Kernel, Mean, Result, Solver};
use inputs::{Inputs, NOISE};
use ndarray::{Array1, Array2, Axis, s};
use rand::SeedableRng;
use rand::rngs::StdRng;

/// The call to time. It returns a check that other libraries reproduce, or NaN.
pub type Job = Box<dyn FnMut() -> Result<f64>>;

/// Matérn 5/2 as a user would write it.
#[derive(Clone, Debug)]
struct UsersKernel(Vec<f64>);

impl Kernel for UsersKernel {
    fn eval(&self, a: &[f64], b: &[f64]) -> f64 {
        let squared: f64 = a.iter().zip(b).zip(&self.0).map(|((a, b), scale)| ((a - b) / scale).powi(2)).sum();
        let distance = (5.0 * squared).sqrt();
        (1.0 + distance + distance * distance / 3.0) * (-distance).exp()
    }
}

/// The kernel that the option `kernel=` names, or else that of the workload's kind.
fn kernel(inputs: &Inputs) -> Box<dyn Kernel> {
    let scales = &inputs.scales;
    let (rbf, matern, season) = (Rbf::ard(scales), Matern52::ard(scales), Periodic::new(1.0, 0.3).on_columns([0]));
    match inputs.option("kernel").unwrap_or(&inputs.kind) {
        "prior_smooth" => Rbf::new(0.1).boxed(),
        "prior_rough" | "vecchia" => Matern32::new(0.1).boxed(),
        "series" | "series_gradient" | "series_counts" | "matern32" => Matern32::ard(scales).boxed(),
        "series_cycles" | "series_means" | "series_draws" => {
            let cycle = |k: usize| Oscillator::new(2.0 / k as f64, 3.0).boxed();
            (2..=inputs.queries.nrows()).fold(cycle(1), |sum, k| (sum + cycle(k)).boxed())
        }
        "rbf" => rbf.boxed(),
        "matern12" => Matern12::ard(scales).boxed(),
        "rational_quadratic" => RationalQuadratic::ard(scales, 2.0).boxed(),
        "matern" => Matern::ard(scales, 1.3).boxed(),
        "spherical" => Spherical::new(0.5).on_columns([0, 1]).boxed(),
        "sphere" => Matern52::new(50.0).on_sphere().on_columns([0, 1]).boxed(),
        "rotated" => Matern52::ard([0.5, 1.0]).rotated(0.5).on_columns([0, 1]).boxed(),
        "categorical" => matern.categorical([0]).boxed(),
        "periodic" => Periodic::ard(scales, 0.7).boxed(),
        "cosine" => Cosine::ard(scales).boxed(),
        "oscillator" => Oscillator::new(0.3, 4.0).on_columns([0]).boxed(),
        "linear" => Linear::new().boxed(),
        "polynomial" => Polynomial::new(3).boxed(),
        // With n points on a line, each is one length scale from the next, so covariances decay to nothing.
        "subnormal" => Rbf::new(1.0 / inputs.x.nrows() as f64).on_columns([0]).boxed(),
        "composite" => (rbf.clone() + rbf * season + matern + Linear::new()).boxed(),
        "boxed" => {
            (rbf.clone().boxed() + (rbf.boxed() * season.boxed()).boxed() + matern.boxed() + Linear::new().boxed())
                .boxed()
        }
        "user" => UsersKernel(scales.clone()).boxed(),
        _ => matern.boxed(),
    }
}

/// With `layout=strided`, as every other row and column of a larger array.
fn laid_out(points: &Array2<f64>, inputs: &Inputs) -> Array2<f64> {
    if inputs.option("layout") != Some("strided") {
        return points.clone();
    }
    let larger = Array2::from_shape_fn((2 * points.nrows(), 2 * points.ncols()), |(i, j)| points[[i / 2, j / 2]]);
    larger.slice_move(s![..;2, ..;2])
}

/// Prepares a workload, such as `gradient:n=1000,d=2,kernel=rbf`.
pub fn job(workload: &str) -> Result<Job> {
    let mut inputs = Inputs::new(workload);
    if inputs.option("kernel") == Some("subnormal") {
        inputs.x.column_mut(0).assign(&Array1::linspace(0.0, 1.0, inputs.y.len()));
    }
    let (kernel, x, queries) = (kernel(&inputs), laid_out(&inputs.x, &inputs), laid_out(&inputs.queries, &inputs));
    let solver = match inputs.option("solver").unwrap_or(&inputs.kind) {
        "sparse_gradient" => Solver::sparse(queries.nrows()),
        "vecchia" if inputs.kind == "vecchia" => Solver::vecchia(queries.nrows()),
        "vecchia" => Solver::vecchia(20),
        "hybrid" => Solver::hybrid(queries.nrows(), 30),
        "scalable" => Solver::scalable(),
        "sparse" => Solver::sparse(512),
        "dense" => Solver::dense(),
        _ => Solver::default(),
    };
    let mean = if inputs.option("model") == Some("fitted") { Mean::default() } else { Mean::zero() };
    let prior = GaussianProcess::builder(kernel.clone()).noise_variance(NOISE).mean(mean).solver(solver).build()?;
    let (y, draws, mut rng) = (inputs.y.clone(), inputs.draws, StdRng::seed_from_u64(1));
    let gp = match inputs.kind.as_str() {
        "assemble" => return Ok(Box::new(move || Ok(kernel.covariance(&x)?.row(0).sum()))),
        "series_counts" => {
            let prior =
                GaussianProcess::builder(kernel).mean(Mean::constant(1.0)).likelihood(Poisson::new()).build()?;
            let counts = prior.sample_observations(&x, 1, &mut rng)?.remove_axis(Axis(0));
            return Ok(Box::new(move || Ok(prior.condition(&x, &counts)?.log_marginal_likelihood())));
        }
        "condition" | "series" | "series_cycles" | "vecchia" | "hybrid" => {
            return Ok(Box::new(move || Ok(prior.condition(&x, &y)?.log_marginal_likelihood())));
        }
        "series_means" => {
            let queries = &x + 0.01;
            return Ok(Box::new(move || Ok(prior.condition(&x, &y)?.predict_mean(&queries)?.sum())));
        }
        "series_draws" => return Ok(Box::new(move || prior.sample_prior(&x, draws, &mut rng).map(|_| f64::NAN))),
        "prior_smooth" | "prior_rough" => {
            return Ok(Box::new(move || prior.sample_prior(&queries, draws, &mut rng).map(|_| f64::NAN)));
        }
        _ => {
            // With `added=k`, the last k rows arrive one at a time.
            let at_once = y.len() - inputs.option("added").map_or(0, |added| added.parse().expect("a whole number"));
            let first = prior.condition(&x.slice(s![..at_once, ..]), &y.slice(s![..at_once]))?;
            (at_once..y.len()).try_fold(first, |gp, row| gp.condition(&x.slice(s![row..=row, ..]), &[y[row]]))?
        }
    };
    // With `model=fitted`, it carries the uncertainty of its mean and scale, at nearly the same values.
    let gp = if inputs.option("model") == Some("fitted") { gp.refit_with(|_| ControlFlow::Break(()))? } else { gp };
    let values: Array1<f64> = gp.parameters().iter().map(|parameter| parameter.value()).collect();
    Ok(match inputs.kind.as_str() {
        "gradient" | "series_gradient" | "sparse_gradient" => {
            Box::new(move || Ok(gp.with_parameters(&values)?.log_marginal_likelihood_gradient()?.dot(&values)))
        }
        "predict" => Box::new(move || Ok(gp.predict(&queries)?.variance.sum())),
        "mean" => Box::new(move || Ok(gp.predict_mean(&queries)?.sum())),
        "slopes" => Box::new(move || Ok(gp.predict_gradient(&queries)?.of_mean.sum())),
        "joint" => Box::new(move || Ok(gp.predict_joint(&queries)?.covariance().diag().sum())),
        "leave_one_out" => Box::new(move || Ok(gp.leave_one_out()?.mean.sum())),
        "posterior" => Box::new(move || gp.sample_posterior(&queries, draws, &mut rng).map(|_| f64::NAN)),
        "add_one" => {
            Box::new(move || Ok(gp.condition(&queries.slice(s![..1, ..]), &[0.0])?.predict(&queries)?.variance.sum()))
        }
        "slide" => Box::new(move || {
            Ok(gp.without_rows(&[0])?.condition(&queries.slice(s![..1, ..]), &[0.0])?.log_marginal_likelihood())
        }),
        "average" => Box::new(move || Ok(gp.predict_average(&queries)?.variance[0])),
        unknown => panic!("there is no workload {unknown:?}"),
    })
}

/// Times each workload under criterion.
pub fn measure(criterion: &mut criterion::Criterion, workloads: impl IntoIterator<Item = impl AsRef<str>>) {
    for workload in workloads {
        let mut prepared = None;
        criterion.bench_function(workload.as_ref(), |bencher| {
            let job = prepared.get_or_insert_with(|| job(workload.as_ref()).unwrap());
            bencher.iter(|| job().unwrap());
        });
    }
}
