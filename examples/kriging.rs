//! Maps a quantity that was measured at scattered places, and how uncertain that map is.
//!
//! `cargo run --release --features plot --example kriging [FILE.csv [EAST NORTH VALUE]]`
//!
//! The file has two coordinates in the same unit, and a value. They are found from names such as `east` or `x`, or else
//! taken in that order. For any other layout, give their names or numbers. Without a file, it makes up a survey.

mod support;

use std::process::ExitCode;

use gaussian_process::kernel::Matern32;
use gaussian_process::ndarray::{Array2, Axis, concatenate, s};
use gaussian_process::rand::{RngExt, SeedableRng, rngs::StdRng};
use gaussian_process::{GaussianProcess, Mean, Solver};
use support::{Result, Table};

fn main() -> ExitCode {
    support::run(|arguments| {
        let ([east, north, value], survey) = match arguments {
            [] => made_up_survey()?,
            [path, columns @ ..] => read_survey(path, columns)?,
        };
        println!("Mapping {value} over {east} and {north}, from {} places", survey.nrows());
        let (places, values) = (survey.slice(s![.., ..2]), survey.column(2));
        let gp =
            GaussianProcess::builder(Matern32::new(1.0)).solver(Solver::scalable()).build()?.fit(&places, &values)?;

        let left_out = gp.leave_one_out()?;
        let (error, covered) = (left_out.rmse(&values)?, 100.0 * left_out.coverage(&values, 0.95)?);
        let relative_error = 100.0 * error / values.std(0.0).max(f64::MIN_POSITIVE);
        println!("{gp}\nEach place, predicted from the others:");
        println!(
            "the error is {relative_error:.0}% of the values' spread, and {covered:.0}% are inside the 95% interval"
        );
        support::save_picture("kriging", &gp.plot_map(.., ..)?.title(&value).labels(&east, &north).to_string())
    })
}

/// The names of the three columns, and their numbers.
type Survey = ([String; 3], Array2<f64>);

fn read_survey(path: &str, columns: &[String]) -> Result<Survey> {
    let mut table = Table::read(path)?;
    let (axes, others) = table.recognise([
        &["east", "easting", "lon", "longitude", "x1", "x"],
        &["north", "northing", "lat", "latitude", "x2", "y"],
    ]);
    let columns = match (columns, axes, &others[..]) {
        ([east, north, value], ..) => [table.find(east)?, table.find(north)?, table.find(value)?],
        ([], [Some(east), Some(north)], &[value]) | ([], [None, None], &[east, north, value]) => [east, north, value],
        _ if axes.iter().flatten().count() + others.len() < 3 => Err(format!(
            "{path} needs two coordinates and a value, but fewer than three of {:?} hold numbers",
            table.names
        ))?,
        _ => Err(format!("{path} has the columns {:?}; after it, name three: EAST NORTH VALUE", table.names))?,
    };
    Ok((columns.map(|column| table.names[column].clone()), table.numbers(&columns)?))
}

fn made_up_survey() -> Result<Survey> {
    let mut rng = StdRng::seed_from_u64(1);
    let places = Array2::from_shape_simple_fn((150, 2), || rng.random_range(0.0..2000.0));
    let terrain = GaussianProcess::builder(Matern32::new(500.0).with_variance(400.0)).mean(Mean::constant(120.0));
    let heights =
        terrain.build()?.sample_prior(&places, 1, &mut rng)?.mapv(|height| height + rng.random_range(-3.0..3.0));
    Ok((
        ["east (m)", "north (m)", "height (m)"].map(String::from),
        concatenate(Axis(1), &[places.view(), heights.t()])?,
    ))
}
