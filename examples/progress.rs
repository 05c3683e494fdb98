//! Shows a fit's progress in the terminal, and stops it after a time limit.
//!
//! `cargo run --release --example progress [SECONDS]`

mod support;

use std::ops::ControlFlow;
use std::process::ExitCode;

use gaussian_process::GaussianProcess;
use gaussian_process::ndarray::Array2;
use gaussian_process::rand::{RngExt, SeedableRng, rngs::StdRng};
use indicatif::{ProgressBar, ProgressStyle};

fn main() -> ExitCode {
    support::run(|arguments| {
        let seconds = arguments.first().map_or("10", String::as_str);
        let limit = seconds.parse().ok().filter(|limit: &f64| *limit >= 0.0);
        let limit = limit.ok_or(format!("the time limit is {seconds:?}, but must be a number of seconds"))?;

        // Only the first three of six columns matter.
        let mut rng = StdRng::seed_from_u64(1);
        let x = Array2::from_shape_simple_fn((1500, 6), || rng.random::<f64>());
        let y: Vec<f64> =
            x.outer_iter().map(|x| (6.0 * x[0] * x[1]).sin() + x[2] * x[2] + rng.random_range(-0.1..0.1)).collect();

        let style = ProgressStyle::with_template("{spinner} {elapsed}, {pos} evaluations, best evidence {msg}")?;
        let bar = ProgressBar::no_length().with_style(style);
        let gp = GaussianProcess::default().fit_with(&x, &y, |progress| {
            bar.set_position(progress.evaluations as u64);
            bar.set_message(format!("{:.2}", progress.best_objective));
            if bar.elapsed().as_secs_f64() < limit { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
        })?;
        bar.finish();
        println!("{gp}");
        Ok(())
    })
}
