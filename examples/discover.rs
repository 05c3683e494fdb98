//! Discovers a model of one column of a CSV file, scores it on rows that it hasn't seen, and draws it.
//!
//! `cargo run --release --features plot --example discover [FILE.csv [TARGET [INPUT...]]]`
//!
//! The target is the last column unless it is named, and the inputs are all others. Dates make a series, text that
//! repeats makes categories, and columns named longitude and latitude lie on the globe. Without a file, it forecasts
//! the CO₂ at Mauna Loa.

mod support;

use std::process::ExitCode;

use gaussian_process::ndarray::{Array1, Array2, ArrayView1, Axis, s};
use gaussian_process::rand::{SeedableRng, rngs::StdRng, seq::SliceRandom};
use gaussian_process::{Discovery, GaussianProcess, Plot};
use support::{Kind, Result, Table, save_picture};

/// One row in this many is held out.
const HELD_OUT: usize = 4;

struct Problem {
    /// Those of the inputs, then the target's.
    names: Vec<String>,
    /// In the same order.
    columns: Array2<f64>,
    discovery: Discovery,
    /// The input that holds times, if the rows are a series.
    time: Option<usize>,
}

fn main() -> ExitCode {
    support::run(|arguments| {
        let Problem { names, columns, discovery, time } = match arguments {
            [] => pose(Table::parse(include_str!("data/co2_weekly.csv"))?, &[])?,
            [path, chosen @ ..] => pose(Table::read(path)?, chosen)?,
        };
        let width = names.len() - 1;
        let mut order: Vec<usize> = (0..columns.nrows()).collect();
        match time {
            Some(time) => order.sort_by(|&a, &b| columns[[a, time]].total_cmp(&columns[[b, time]])),
            None => order.shuffle(&mut StdRng::seed_from_u64(1)),
        }
        let (rows, seen) = (columns.select(Axis(0), &order), order.len() - order.len() / HELD_OUT);
        let (x, y) = (rows.slice(s![.., ..width]), rows.column(width));
        let ((x_seen, x_new), (y_seen, y_new)) = (x.split_at(Axis(0), seen), y.split_at(Axis(0), seen));

        println!("Discovering {} from {}, on {seen} of {} rows\n", names[width], names[..width].join(", "), y.len());
        let gp = discovery.fit(&x_seen, &y_seen)?;
        println!("{gp}\n");
        if !y_new.is_empty() {
            println!("On the {} {} rows:", if time.is_some() { "latest" } else { "other" }, y_new.len());
            score(&gp.predict_observations(&x_new)?, y_new)?;
        }

        let along = time.or((width == 1).then_some(0));
        let main = match along {
            Some(along) => {
                let at = if width == 1 { with_even_points(x.column(0)) } else { x.to_owned() };
                let plot = Plot::new().prediction(&at.column(along), &gp.predict_observations(&at)?)?;
                let plot = plot.observations(&x_seen.column(along), &y_seen)?.held_out(&x_new.column(along), &y_new)?;
                plot.labels(&names[along], &names[width])
            }
            None if width == 2 => gp.plot_map(.., ..)?.title(&names[width]),
            None => gp.plot_effects()?.labels("", &names[width]),
        };
        draw(&gp, main, &names)
    })
}

/// `chosen` names the target, and then any inputs.
fn pose(mut table: Table, chosen: &[String]) -> Result<Problem> {
    let target = chosen.first().map_or(Ok(table.names.len() - 1), |name| table.find_in_header(name))?;
    if table.encode(target)? != Kind::Numbers {
        Err(format!(
            "the target {:?} doesn't hold numbers; name one of {:?} that does",
            table.names[target], table.names
        ))?;
    }
    let named: Vec<usize> = chosen.iter().skip(1).map(|name| table.find(name)).collect::<Result<_>>()?;
    let is_wanted = |column: &usize| *column != target && (named.is_empty() || named.contains(column));
    let (mut inputs, mut categorical, mut time) = (Vec::new(), Vec::new(), None);
    for column in (0..table.names.len()).filter(is_wanted) {
        let name = table.names[column].clone();
        let is_index =
            named.is_empty() && table.names.len() > 2 && ["", "id", "index"].contains(&&*name.to_lowercase());
        match if is_index { Kind::Text } else { table.encode(column)? } {
            Kind::Text => {
                eprintln!("note: left out the column {name:?}, which is empty, or holds row numbers or free text");
                continue;
            }
            Kind::Categories(_, levels) => {
                println!("{name} has {} categories, numbered from 0: {levels:?}", levels.len());
                categorical.push(inputs.len());
            }
            Kind::Dates(_) => time = time.or(Some(inputs.len())),
            Kind::Numbers => {}
        }
        inputs.push(column);
    }
    if inputs.is_empty() {
        Err(format!("no column of {:?} can predict {:?}", table.names, table.names[target]))?;
    }
    inputs.push(target);
    let (names, columns): (Vec<_>, _) =
        (inputs.iter().map(|&column| table.names[column].clone()).collect(), table.numbers(&inputs)?);

    // One column that only rises, or only falls, is taken for time too.
    let is_ordered = [1.0, -1.0].iter().any(|way| columns.column(0).iter().is_sorted_by(|a, b| way * *a < way * *b));
    let time = time.or((names.len() == 2 && categorical.is_empty() && is_ordered).then_some(0));
    let place =
        |words: &[&str]| names[..names.len() - 1].iter().position(|name| words.contains(&&*name.to_lowercase()));
    let mut discovery = Discovery::new().categorical(categorical);
    if let (Some(east), Some(north)) = (place(&["lon", "long", "lng", "longitude"]), place(&["lat", "latitude"])) {
        discovery = discovery.on_sphere([east, north]);
    }
    let discovery = time.into_iter().fold(discovery, Discovery::time_column);
    Ok(Problem { names, columns, discovery, time })
}

fn score(prediction: &gaussian_process::Prediction, y: ArrayView1<f64>) -> Result<()> {
    println!("  RMS error                  {:.4}, where they spread by {:.4}", prediction.rmse(&y)?, y.std(0.0));
    println!("  log predictive density     {:.3}", prediction.log_predictive_density(&y)?);
    println!("  inside their 95% interval  {:.0}%\n", 100.0 * prediction.coverage(&y, 0.95)?);
    Ok(())
}

/// The rows' own points trace every cycle, and even ones fill the gaps.
fn with_even_points(x: ArrayView1<f64>) -> Array2<f64> {
    let (low, high) = x.fold((f64::MAX, f64::MIN), |(low, high), &x| (low.min(x), high.max(x)));
    Array1::from_iter(x.iter().copied().chain(Array1::linspace(low, high, 500))).insert_axis(Axis(1))
}

fn draw(gp: &GaussianProcess, main: Plot, names: &[String]) -> Result<()> {
    let mut pictures = vec![("discover", main), ("discover-diagnostics", gp.plot_diagnostics()?)];
    if gp.parameter("trend.matern32.variance").is_some() {
        pictures.push(("discover-components", gp.plot_components()?));
    } else if names.len() == 3 {
        pictures.push(("discover-variogram", gp.plot_variogram()?));
    }
    pictures.into_iter().try_for_each(|(name, plot)| save_picture(name, &plot.column_names(names).to_string()))
}
