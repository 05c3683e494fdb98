//! Times the workloads that are named as arguments, for the comparison with other libraries.

mod support;

use std::error::Error;
use std::time::Instant;

use gaussian_process::kernel::{Coregion, Matern12, Matern52};
use gaussian_process::likelihood::{Poisson, StudentT};
use gaussian_process::{Classifier, GaussianProcess, Kernel, Mean, Prediction, Solver};
use ndarray::{Array2, s};

fn main() -> Result<(), Box<dyn Error>> {
    for (kind, rest) in
        std::env::args().skip(1).collect::<Vec<_>>().iter().filter_map(|argument| argument.split_once(':'))
    {
        if let Some(model) = kind.strip_prefix("fit_") {
            fit(model, rest)?;
        } else if let Some(model) = kind.strip_prefix("read_") {
            read_through(model, rest)?;
        } else if kind == "bands" {
            bands(rest)?;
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
        "scalable" => GaussianProcess::builder(Matern52::ard_auto()).solver(Solver::scalable()),
        "scalable-map" => GaussianProcess::builder(Matern12::new(1.0)).mean(Mean::linear()).solver(Solver::scalable()),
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

/// As [`fit`], under a likelihood or with several outputs. A name that ends in `_scalable` asks for that solver.
fn read_through(model: &str, stem: &str) -> Result<(), Box<dyn Error>> {
    let (train, test) = (read(&format!("{stem}_train.csv"))?, read(&format!("{stem}_test.csv"))?);
    let ((x, y), (queries, truth)) =
        ((train.slice(s![.., ..-1]), train.slice(s![.., -1])), (test.slice(s![.., ..-1]), test.slice(s![.., -1])));
    let (model, solver) =
        model.strip_suffix("_scalable").map_or((model, Solver::default()), |model| (model, Solver::scalable()));
    let (builder, last) = (GaussianProcess::builder(Matern52::ard_auto()).solver(solver.clone()), x.ncols() - 1);
    let start = Instant::now();
    let (nlpd, error) = if model == "labels" {
        let classifier = Classifier::new(builder.build()?).fit(&x, &y.mapv(|label| label as usize))?;
        let (chances, mut sums) = (classifier.probabilities(&queries)?, (0.0, 0.0));
        for (chances, label) in chances.rows().into_iter().zip(truth) {
            let chance = chances[*label as usize];
            sums = (sums.0 - chance.ln(), sums.1 + f64::from(chances.iter().any(|other| *other > chance)));
        }
        (sums.0 / truth.len() as f64, sums.1 / truth.len() as f64)
    } else {
        let builder = match model {
            "counts" => builder.likelihood(Poisson::new()),
            "tails" => builder.likelihood(StudentT::new()),
            _ => {
                let kernel = Matern52::ard_auto().on_columns(0..last) * Coregion::new().on_columns([last]);
                GaussianProcess::builder(kernel).output_column(last).solver(solver)
            }
        };
        let readings = builder.build()?.fit(&x, &y)?.predict_observations(&queries)?;
        (-readings.log_predictive_density(&truth)?, (&readings.mean - &truth).abs().sum() / truth.len() as f64)
    };
    let seconds = start.elapsed().as_secs_f64();
    println!("{}", serde_json::json!({ "peer": "gaussian-process", "seconds": seconds, "nlpd": nlpd, "error": error }));
    Ok(())
}

/// Gives the 95% intervals of a default fit, for each question in a file of the comparison's.
fn bands(path: &str) -> Result<(), Box<dyn Error>> {
    for mut question in serde_json::from_slice::<Vec<serde_json::Value>>(&std::fs::read(path)?)? {
        let [x, queries] = ["x", "queries"].map(|key| serde_json::from_value::<Vec<Vec<f64>>>(question[key].take()));
        let (y, queries): (Vec<f64>, _) = (serde_json::from_value(question["y"].take())?, queries?);
        let gp = GaussianProcess::default().fit(&x?, &y)?;
        let ends =
            |prediction: Prediction| prediction.interval(0.95).map(|(lower, upper)| [lower.to_vec(), upper.to_vec()]);
        let (function, readings) = (ends(gp.predict(&queries)?)?, ends(gp.predict_observations(&queries)?)?);
        println!("{}", serde_json::json!({ "function": function, "readings": readings }));
    }
    Ok(())
}

fn read(path: &str) -> Result<Array2<f64>, Box<dyn Error>> {
    let rows: Vec<Vec<f64>> = csv::Reader::from_path(path)?.deserialize().collect::<Result<_, _>>()?;
    Ok(gaussian_process::AsPoints::as_points(&rows)?.into_owned())
}
