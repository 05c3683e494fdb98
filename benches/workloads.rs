//! Times the workloads that are named as arguments, for the comparison with other libraries.

mod support;

use std::error::Error;
use std::time::Instant;

use gaussian_process::kernel::{Matern12, Matern52};
use gaussian_process::{GaussianProcess, Mean, Solver};
use ndarray::{Array2, s};

fn main() -> Result<(), Box<dyn Error>> {
    for (kind, rest) in
        std::env::args().skip(1).collect::<Vec<_>>().iter().filter_map(|argument| argument.split_once(':'))
    {
        if let Some(model) = kind.strip_prefix("fit_") {
            fit(model, rest)?;
        } else {
            let workload = format!("{kind}:{rest}");
            let mut job = support::job(&workload)?;
            support::inputs::report(&workload, "gaussian-process", || job().unwrap());
        }
    }
    Ok(())
}

/// Fits the raw file `STEM_train.csv`, whose last column is the target, and scores `STEM_test.csv`.
fn fit(model: &str, stem: &str) -> Result<(), Box<dyn Error>> {
    let (train, test) = (read(&format!("{stem}_train.csv"))?, read(&format!("{stem}_test.csv"))?);
    let builder = match model {
        "sparse" => GaussianProcess::builder(Matern52::ard_auto()).solver(Solver::sparse(512)),
        "vecchia" => GaussianProcess::builder(Matern12::new(1.0)).mean(Mean::linear()).solver(Solver::vecchia(20)),
        _ => GaussianProcess::builder(Matern52::ard_auto()),
    };
    let start = Instant::now();
    let gp = builder.build()?.fit(&train.slice(s![.., ..-1]), &train.slice(s![.., -1]))?;
    let (prediction, y) = (gp.predict_observations(&test.slice(s![.., ..-1]))?, test.slice(s![.., -1]));
    let scores = serde_json::json!({
        "seconds": start.elapsed().as_secs_f64(),
        "peer": "gaussian-process",
        "evaluations": gp.fit_report().map(|report| report.evaluations),
        "log_marginal_likelihood": gp.log_marginal_likelihood(),
        "rmse": prediction.rmse(&y)?,
        "coverage95": prediction.coverage(&y, 0.95)?,
    });
    println!("{scores}");
    Ok(())
}

fn read(path: &str) -> Result<Array2<f64>, Box<dyn Error>> {
    let rows: Vec<Vec<f64>> = csv::Reader::from_path(path)?.deserialize().collect::<Result<_, _>>()?;
    Ok(gaussian_process::AsPoints::as_points(&rows)?.into_owned())
}
