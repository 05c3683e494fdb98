//! The figures of `docs/discovery.md`: `cargo bench --bench discovery -- JOB...`
//!
//! | job | scores |
//! |---|---|
//! | `told:FILE`, `untold:FILE` | the last 18 months of each series in a file of (series, month, value) |
//! | `series:STEM`, `series:STEM@TIME` | a forecast of `STEM_test.csv`, or of the rows of `STEM.csv` from that time on |
//! | `table:STEM` | `STEM_test.csv`, or else ten folds of `STEM.csv`, beside the default model |
//! | `walks:COUNT` | simulated random walks |
//! | `rows:COUNT` | a simulated series and a simulated map of that size |
//!
//! `STEM_train.csv` goes with `STEM_test.csv`. Each file has a header, and the target in its last column.

use std::collections::BTreeMap;
use std::f64::consts::TAU;
use std::time::Instant;

use gaussian_process::kernel::Matern52;
use gaussian_process::{AsPoints, Discovery, GaussianProcess, Solver};
use ndarray::{Array1, Array2, ArrayView2, Axis, array, s, stack};
use rand::{RngExt, SeedableRng, rngs::StdRng, seq::SliceRandom};
use rand_distr::StandardNormal;

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;
/// The rows to fit, and the rows to score.
type Split = (Array2<f64>, Array2<f64>);

const HORIZON: usize = 18;
const FOLDS: usize = 10;
/// Past this many rows the default model takes the scalable solver, as `discover` does.
const MOST_EXACT: usize = 10_000;

fn main() -> Result<()> {
    for job in std::env::args().skip(1) {
        let Some((kind, subject)) = job.split_once(':') else { continue };
        let splits = match kind {
            "told" | "untold" => last_months(subject)?,
            "series" | "table" => held_out(subject)?,
            "walks" => (0..subject.parse()?).map(walk).collect(),
            "rows" => simulated(subject.parse()?),
            _ => Err(format!("there is no job {kind:?}"))?,
        };
        println!("{job}");
        let discovery = if kind == "told" { Discovery::new().periods([12.0]) } else { Discovery::new() };
        for splits in splits.chunks(if kind == "rows" { 1 } else { splits.len() }) {
            let chosen = score("discover", splits, |_, x, y| discovery.fit(&x, y))?;
            if kind == "table" {
                score("its choice", splits, |split, x, y| chosen[split].fit(&x, y))?;
                score("default", splits, |_, x, y| {
                    let solver = if y.len() > MOST_EXACT { Solver::scalable() } else { Solver::default() };
                    GaussianProcess::builder(Matern52::ard_auto()).solver(solver).build()?.fit(&x, y)
                })?;
            }
        }
    }
    Ok(())
}

/// Prints the means over all held-out rows, and the time of the fits. Returns the models without their rows.
fn score(
    name: &str,
    splits: &[Split],
    fit: impl Fn(usize, ArrayView2<f64>, &Array1<f64>) -> gaussian_process::Result<GaussianProcess>,
) -> Result<Vec<GaussianProcess>> {
    let (mut sums, mut seconds, mut priors, mut choices) = (Array1::zeros(5), 0.0, Vec::new(), BTreeMap::new());
    for (split, (seen, new)) in splits.iter().enumerate() {
        let start = Instant::now();
        let gp = fit(split, seen.slice(s![.., ..-1]), &seen.slice(s![.., -1]).to_owned())?;
        seconds += start.elapsed().as_secs_f64();
        let (prediction, y) = (gp.predict_observations(&new.slice(s![.., ..-1]))?, new.slice(s![.., -1]));
        let median = prediction.quantile(0.5)?;
        let smape = (200.0 * (&median - &y).abs() / (median.abs() + y.abs())).sum() / y.len() as f64;
        let (density, inside) = (prediction.log_predictive_density(&y)?, prediction.coverage(&y, 0.95)?);
        sums.scaled_add(y.len() as f64, &array![1.0, -density, prediction.rmse(&y)?.powi(2), smape, 100.0 * inside]);
        gp.candidates().first().inspect(|chosen| *choices.entry(chosen.description.clone()).or_insert(0) += 1);
        priors.push(gp.without_observations());
    }
    let [nlpd, squared, smape, inside] = [1, 2, 3, 4].map(|score| sums[score] / sums[0]);
    let rmse = f64::sqrt(squared);
    println!("  {name:<10}  nlpd {nlpd:.3}  RMSE {rmse:.4}  sMAPE {smape:.2}  inside {inside:.1}%  {seconds:.2} s");
    choices.iter().for_each(|(description, count)| println!("  {count:>10}  {description}"));
    Ok(priors)
}

fn read(path: &str) -> Result<Array2<f64>> {
    let mut reader = csv::Reader::from_path(path).map_err(|error| format!("can't read {path}: {error}"))?;
    Ok(reader.deserialize().collect::<csv::Result<Vec<Vec<f64>>>>()?.as_points()?.into_owned())
}

/// With the rows that pass a test of their index held out.
fn split(rows: ArrayView2<f64>, is_new: impl Fn(usize) -> bool) -> Split {
    let (new, seen): (Vec<usize>, Vec<usize>) = (0..rows.nrows()).partition(|&row| is_new(row));
    (rows.select(Axis(0), &seen), rows.select(Axis(0), &new))
}

fn last_months(path: &str) -> Result<Vec<Split>> {
    let rows = read(path)?;
    let indices: Vec<usize> = (0..rows.nrows()).collect();
    let of_series =
        |own: &[usize]| split(rows.select(Axis(0), own).slice(s![.., 1..]), |month| month + HORIZON >= own.len());
    Ok(indices.chunk_by(|&a, &b| rows[[a, 0]] == rows[[b, 0]]).map(of_series).collect())
}

fn held_out(stem: &str) -> Result<Vec<Split>> {
    if let Some((stem, time)) = stem.rsplit_once('@') {
        let (rows, time): (_, f64) = (read(&format!("{stem}.csv"))?, time.parse()?);
        return Ok(vec![split(rows.view(), |row| rows[[row, 0]] >= time)]);
    }
    if std::fs::exists(format!("{stem}_test.csv"))? {
        return Ok(vec![(read(&format!("{stem}_train.csv"))?, read(&format!("{stem}_test.csv"))?)]);
    }
    let rows = read(&format!("{stem}.csv"))?;
    let mut folds: Vec<usize> = (0..rows.nrows()).map(|row| row % FOLDS).collect();
    folds.shuffle(&mut StdRng::seed_from_u64(1));
    Ok((0..FOLDS).map(|fold| split(rows.view(), |row| folds[row] == fold)).collect())
}

/// 120 steps, and 20 more.
fn walk(seed: u64) -> Split {
    let mut rng = StdRng::seed_from_u64(seed);
    let mut y = Array1::from_shape_simple_fn(140, || rng.sample::<f64, _>(StandardNormal));
    y.accumulate_axis_inplace(Axis(0), |earlier, own| *own += earlier);
    split(stack![Axis(1), Array1::range(0.0, 140.0, 1.0), y].view(), |step| step >= 120)
}

/// An hourly series with a daily cycle, and a map. The noise's standard deviation is 0.2, and 240 more rows are scored.
fn simulated(count: usize) -> Vec<Split> {
    let (mut rng, all) = (StdRng::seed_from_u64(1), count + 240);
    let [east, north] = [(); 2].map(|()| Array1::from_shape_simple_fn(all, || rng.random::<f64>()));
    let noise = Array1::from_shape_simple_fn(all, || 0.2 * rng.sample::<f64, _>(StandardNormal));
    let hours = Array1::range(0.0, all as f64, 1.0);
    let load = (&hours / 5000.0).sin() + (&hours * TAU / 24.0).sin() + &noise;
    let height = (9.0 * &east).sin() * (9.0 * &north).cos() + noise;
    let tables = [stack![Axis(1), hours, load], stack![Axis(1), east, north, height]];
    tables.map(|rows| split(rows.view(), |row| row >= count)).into()
}
