//! A star's rotation period from its light curve, in time linear in the number of measurements.
//!
//! `cargo run --release --features plot --example light_curve -- [FILE.csv [TIME FLUX [ERROR]]]`
//!
//! The columns are given by name or number, or else found from the header. ERROR is the standard deviation of each
//! measurement. Without a file, the example makes up a star that turns in 3.8 days.

mod support;

use std::process::ExitCode;
use std::time::Instant;

use gaussian_process::kernel::{Composite, Constant, Cosine, Matern12};
use gaussian_process::ndarray::Array1;
use gaussian_process::rand::{RngExt, SeedableRng, rngs::StdRng};
use gaussian_process::{GaussianProcess, Plot};
use rand_distr::StandardNormal;
use support::{Result, Table, save_picture};

const USAGE: &str = "give FILE.csv, or FILE.csv TIME FLUX [ERROR] with the names or numbers of the columns";

struct LightCurve {
    time: Array1<f64>,
    flux: Array1<f64>,
    std_dev: Array1<f64>,
}

fn main() -> ExitCode {
    support::run(|arguments| {
        let rng = &mut StdRng::seed_from_u64(1);
        let LightCurve { time, flux, std_dev } = match arguments {
            [] => make_up(rng)?,
            [path, columns @ ..] => read(path, columns)?,
        };

        let start = Instant::now();
        let gp = GaussianProcess::new(spots(1.0, 1.0))?.fit_with_noise_variances(&time, &flux, &std_dev.pow2())?;
        eprintln!("fitted in {:.2?}", start.elapsed());
        let period = gp.parameter("cosine.period").ok_or("the kernel has no period")?;
        println!("{gp}\nThe rotation period is {period:.3}, in the units of time.");

        let middle = time.mean().unwrap_or_default();
        let plots = [
            gp.plot(.., 0, rng)?.title(&format!("A period of {period:.3}")),
            gp.plot(middle - 2.0 * period..middle + 2.0 * period, 0, rng)?.title("Four turns"),
        ];
        save_picture("light-curve", &Plot::grid(plots, 1).labels("time", "flux").size(840, 280).to_string())
    })
}

/// Spots dim the star once a turn and on the whole, and fade over their lifetime.
fn spots(lifetime: f64, period: f64) -> Composite {
    Matern12::new(lifetime) * (Cosine::new(period) + Constant::new(1.0))
}

/// Half-hourly measurements for 120 days, less a few days each month.
fn make_up(rng: &mut StdRng) -> Result<LightCurve> {
    let time: Array1<f64> = Array1::range(0.0, 120.0, 1.0 / 48.0).into_iter().filter(|day| day % 31.0 < 28.0).collect();
    let std_dev = time.mapv(|_| rng.random_range(0.2..0.4));
    let noise = std_dev.mapv(|std_dev| std_dev * rng.sample::<f64, _>(StandardNormal));
    let flux = noise + GaussianProcess::new(spots(20.0, 3.8))?.sample_prior(&time, 1, rng)?.row(0);
    Ok(LightCurve { time, flux, std_dev })
}

fn read(path: &str, names: &[String]) -> Result<LightCurve> {
    let mut table = Table::read(path)?;
    let columns = match names.len() {
        0 => columns_by_header(&mut table)?,
        2 | 3 => names.iter().map(|name| table.find(name)).collect::<Result<_>>()?,
        _ => return Err(USAGE.into()),
    };
    let numbers = table.numbers(&columns)?;
    let column =
        |index| numbers.columns().into_iter().nth(index).map_or(Array1::zeros(numbers.nrows()), |c| c.to_owned());
    let curve = LightCurve { time: column(0), flux: column(1), std_dev: column(2) };
    match curve.std_dev.iter().find(|std_dev| **std_dev < 0.0) {
        Some(value) => {
            Err(format!("{} has the value {value}, so it is no error; {USAGE}", table.names[columns[2]]).into())
        }
        None => Ok(curve),
    }
}

/// The time, the flux, and the error if there is one.
fn columns_by_header(table: &mut Table) -> Result<Vec<usize>> {
    let ([error, time, flux], others) = table.recognise([
        &["error", "err", "std", "sigma", "uncertainty", "dy"],
        &["time", "jd", "day", "date", "epoch", "t"],
        &["flux", "mag", "bright", "intensity", "count"],
    ]);
    match (time, flux, &others[..]) {
        (Some(time), Some(flux), _)
        | (Some(time), None, &[flux])
        | (None, Some(flux), &[time])
        | (None, None, &[time, flux]) => Ok([time, flux].into_iter().chain(error).collect()),
        _ => Err(format!("can't tell the time and the flux among {:?}; {USAGE}", table.names).into()),
    }
}
