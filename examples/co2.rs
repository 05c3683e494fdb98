//! Learns the Mauna Loa CO₂ record up to 1991, and forecasts the ten years that followed.
//!
//! The rise slowed from 1992 to 1994 by more than the fitted model expects, so its band misses some weeks of the
//! mid-1990s. A band is only as good as the kernel.
//!
//! `cargo run --release --features plot --example co2`

mod support;

use std::process::ExitCode;
use std::time::Instant;

use gaussian_process::kernel::{Matern12, Matern32, Matern52, Periodic, Rbf};
use gaussian_process::ndarray::{Array1, ArrayView2, Axis};
use gaussian_process::rand::{SeedableRng, rngs::StdRng};
use gaussian_process::{GaussianProcess, Kernel, Mean, Parameter, Plot};
use support::{Result, Table, save_picture};

const CUT: f64 = 1992.0;
const END: f64 = 2002.0;

fn main() -> ExitCode {
    support::run(|_| {
        let record = Table::parse(include_str!("data/co2_weekly.csv"))?.numbers(&[0, 1])?;
        let weeks = record.column(0).iter().filter(|&&year| year < CUT).count();
        let (past, future) = record.view().split_at(Axis(0), weeks);
        println!("Forecasting {} weeks from the {weeks} before {CUT}", future.nrows());

        let start = Instant::now();
        let stated = prior()?.condition(&past.column(0), &past.column(1))?;
        score("stated", &stated, future, start)?;

        let start = Instant::now();
        let fitted = stated.refit()?;
        score("fitted", &fitted, future, start)?;
        println!("\n{fitted}\n");

        let forecast = fitted.plot(1984.0..END, 3, &mut StdRng::seed_from_u64(1))?;
        let forecast = forecast.held_out(&future.column(0), &future.column(1))?;
        save_picture("co2", &forecast.title("CO₂ at Mauna Loa").labels("year", "parts per million").to_string())?;
        save_picture("co2-components", &components(&fitted, past[[0, 0]])?.to_string())
    })
}

/// Lengths and the period are in years, and variances in ppm².
fn prior() -> Result<GaussianProcess> {
    let trend = Matern52::new(100.0).with_variance(2500.0);
    let season = Rbf::new(100.0).with_variance(6.0) * Periodic::new(1.3, Parameter::fixed(1.0));
    let irregularities = Matern32::new(1.0).with_variance(0.4) + Matern12::new(0.02).with_variance(0.1);
    let kernel = trend.named("trend") + season.named("season") + irregularities.named("irregularities");
    Ok(GaussianProcess::builder(kernel).mean(Mean::constant(330.0)).noise_variance(0.1).build()?)
}

fn score(name: &str, gp: &GaussianProcess, future: ArrayView2<f64>, start: Instant) -> Result<()> {
    let (forecast, ppm) = (gp.predict_observations(&future.column(0))?, future.column(1));
    let (error, covered, time) = (forecast.rmse(&ppm)?, 100.0 * forecast.coverage(&ppm, 0.95)?, start.elapsed());
    println!("{name} parameters: RMS error {error:.2} ppm, {covered:.0}% of the weeks in the 95% band, {time:.2?}");
    Ok(())
}

/// Trend and season can trade a constant, so each has a wider band than their sum.
fn components(gp: &GaussianProcess, first_year: f64) -> Result<Plot> {
    let panel = |name, start| -> Result<Plot> {
        let years = Array1::linspace(start, END, 700);
        Ok(Plot::new().prediction(&years, &gp.predict_component(name, &years)?)?.title(name))
    };
    let panels = [panel("trend", first_year)?, panel("season", CUT - 4.0)?, panel("irregularities", first_year)?];
    Ok(Plot::grid(panels, 1).size(800, 240).labels("year", "ppm"))
}
