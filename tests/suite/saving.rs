//! Saving and loading.

use std::fs::read;
use std::path::PathBuf;

use gaussian_process::kernel::*;
use gaussian_process::{GaussianProcess, LoadLimits, Mean, Parameter, Prediction, Prior, Slopes, Snapshot, Solver};
use ndarray::{Array1, Array2, array, s};
use rand::RngExt;
use rand::seq::IndexedRandom;
use serde::Serialize;
use serde::de::{DeserializeOwned, DeserializeSeed};
use serde_json::{Value, json};

use crate::support::{Brownian, Wrapper, assert_close, assert_error_mentions, points, rng, targets};

/// One model for each solver, with its name. Each is moved off the parameters that its solver chose by.
fn models() -> Vec<(&'static str, GaussianProcess)> {
    let bounded = Parameter::new(0.7).with_bounds(0.1, f64::INFINITY).with_prior(Prior::log_normal(1.0, 2.0));
    let offset = Parameter::new(0.2).with_bounds(f64::NEG_INFINITY, 9.0).with_prior(Prior::normal(0.0, 1.0));
    let every_family = (Rbf::ard_auto() + 0.5 * Matern12::ard([bounded, 2.0.into()])).named("slow")
        * Periodic::new(1.1, Parameter::fixed(3.0))
        + RationalQuadratic::new(0.6, Parameter::new(2.5).with_prior(Prior::gamma(2.0, 1.0))) * Cosine::ard([5.0, 7.0])
        + (Oscillator::new(0.9, 4.0) + Matern32::new(0.4) * Matern52::new(1.3)).on_columns([1])
        + Linear::new().with_bias_variance(0.3).with_offset(offset)
        + Polynomial::new(3).with_bias(1.4).with_variance(0.01)
        + White::new(0.02)
        + Constant::new(0.8);
    let map = || Matern32::ard([0.3, 0.9]).boxed();
    let cases = [
        ("dense", every_family.boxed(), Mean::linear(), Solver::dense(), 2),
        ("automatic", Rbf::new(0.3).boxed(), Mean::zero(), Solver::default(), 1),
        ("state_space", (Matern12::new(2.0) * Cosine::new(0.5)).boxed(), Mean::default(), Solver::state_space(), 1),
        ("sparse", map(), Mean::constant(0.5), Solver::sparse(6), 2),
        ("sparse_at", map(), Mean::zero(), Solver::sparse_at(&points(4, 2, 9)).unwrap(), 2),
        ("vecchia", map(), Mean::linear_with(0.1, [0.2, -0.3]), Solver::vecchia(3), 2),
    ];
    let model = |(name, kernel, mean, solver, width)| {
        let prior = GaussianProcess::builder(kernel).noise_variance(0.05).mean(mean).solver(solver).build().unwrap();
        let x = points(24, width, 1);
        let gp = prior.condition_with_noise_variances(&x, &targets(&x, 0.3), &(&x.column(0) * 0.01)).unwrap();
        let mut values: Vec<f64> = gp.parameters().iter().map(|parameter| parameter.value()).collect();
        values[1] *= 8.0;
        (name, gp.with_parameters(&values).unwrap())
    };
    cases.into_iter().map(model).collect()
}

/// Through a format with names, one without, and one with newtypes.
fn copies<T: Serialize + DeserializeOwned>(value: &T) -> [T; 3] {
    let (text, bytes) = (serde_json::to_string(value).unwrap(), postcard::to_stdvec(value).unwrap());
    let ron = ron::ser::to_string_pretty(value, ron::ser::PrettyConfig::new().struct_names(true)).unwrap();
    [serde_json::from_str(&text).unwrap(), postcard::from_bytes(&bytes).unwrap(), ron::from_str(&ron).unwrap()]
}

/// The evidence, then some means and variances.
fn results(gp: &GaussianProcess) -> Array1<f64> {
    let prediction = gp.predict(&points(3, gp.input_columns().unwrap_or(2), 2)).unwrap();
    [gp.log_marginal_likelihood()].into_iter().chain(prediction.mean).chain(prediction.variance).collect()
}

fn fixture(name: &str) -> PathBuf {
    PathBuf::from_iter([env!("CARGO_MANIFEST_DIR"), "tests/data/format-1", name])
}

#[track_caller]
fn assert_refused(file: &Value, words: &[&str]) {
    let message = serde_json::from_str::<GaussianProcess>(&file.to_string()).unwrap_err().to_string();
    assert!(words.iter().all(|word| message.contains(word)), "{message:?} lacks one of {words:?}");
}

/// The saved form of a model, with values replaced at these JSON pointers.
fn edited(name: &str, changes: &[(&str, Value)]) -> Value {
    let mut file = json!(models().into_iter().find(|model| model.0 == name).unwrap().1);
    changes.iter().for_each(|(pointer, value)| *file["model"].pointer_mut(pointer).unwrap() = value.clone());
    file
}

#[test]
fn a_copy_is_the_same_model_for_every_solver() {
    for (_, gp) in models() {
        for copy in copies(&gp) {
            assert_eq!((copy.parameters(), copy.to_string()), (gp.parameters(), gp.to_string()));
            assert_eq!(json!(copy), json!(gp));
            assert_close(&results(&copy), &results(&gp), 1e-12);
        }
    }
}

#[test]
fn without_the_saved_choice_an_approximate_solver_would_answer_otherwise() {
    for (name, pointer) in [("sparse", "/solver/sparse/chosen"), ("vecchia", "/solver/vecchia/extents")] {
        let files = [edited(name, &[]), edited(name, &[(pointer, Value::Null)])];
        let [kept, chosen_anew] = files.map(|file| results(&serde_json::from_value(file).unwrap())[0]);
        assert!((kept - chosen_anew).abs() > 1e-4, "{name}");
    }
}

#[test]
fn saved_extents_are_spans_over_length_scales() {
    let (x, scales) = (gaussian_process::grid([(5.0..=6.0, 30), (0.0..=100.0, 30)]).unwrap(), [0.02, 50.0]);
    let rough = Matern12::ard(scales.map(|scale| 100.0 * scale));
    for kernel in [1.0 * Rbf::ard(scales.map(|scale| 100.0 * scale)), rough + White::new(0.5) + Constant::new(3.0)] {
        let prior = GaussianProcess::builder(kernel).noise_variance(0.1).solver(Solver::vecchia(9)).build().unwrap();
        let saved = json!(prior.condition(&x, &Array1::zeros(900)).unwrap());
        let [east, north] =
            [0, 1].map(|column| saved["model"]["solver"]["vecchia"]["extents"][column].as_f64().unwrap());
        approx::assert_relative_eq!(east / north, (1.0 / 0.02) / (100.0 / 50.0), max_relative = 0.02);
    }
}

#[test]
fn a_prior_still_takes_its_width_from_the_data_and_a_fit_keeps_its_report() {
    let (prior, x) =
        (GaussianProcess::builder(Rbf::ard_auto()).mean(Mean::linear()).build().unwrap(), points(20, 3, 1));
    let fitted = prior.fit(&x, &targets(&x, 0.1)).unwrap();
    for (of_prior, of_fitted) in copies(&prior).into_iter().zip(copies(&fitted)) {
        assert_eq!(of_prior.fit(&x, &targets(&x, 0.1)).unwrap().parameters(), fitted.parameters());
        assert_eq!(of_fitted.fit_report().unwrap(), fitted.fit_report().unwrap());
        assert_close(&results(&of_fitted), &results(&fitted), 1e-9);
    }
}

#[test]
fn a_model_grown_row_by_row_is_the_same_once_loaded() {
    for (_, mut gp) in models() {
        let x = points(40, gp.input_columns().unwrap(), 3);
        for (row, y) in targets(&x, 0.3).into_iter().enumerate() {
            gp = gp.condition(&x.slice(s![row..=row, ..]), &[y]).unwrap();
        }
        copies(&gp).iter().for_each(|copy| assert_close(&results(copy), &results(&gp), 1e-10));
    }
    let add = |gp: GaussianProcess, x: f64| gp.condition(&[x], &[x.sin()]).unwrap();
    let gp = (1..=40).map(|k| 0.5f64.powi(k)).fold(GaussianProcess::new(Rbf::new(1.0)).unwrap(), add);
    let ([copy, ..], x) = (copies(&gp), Array1::linspace(0.0, 0.5, 9));
    assert!(gp.jitter() > 0.0 && copy.jitter() == gp.jitter());
    assert_close(&copy.predict_mean(&x).unwrap(), &gp.predict_mean(&x).unwrap(), 1e-9);
}

#[test]
fn files_of_format_1_give_the_results_that_they_gave_when_saved() -> Result<(), Box<dyn std::error::Error>> {
    let expected: Value = serde_json::from_slice(&read(fixture("results.json"))?)?;
    for (name, _) in models() {
        let expected = Array1::from_vec(serde_json::from_value(expected[name].clone())?);
        let text = serde_json::from_slice(&read(fixture(&format!("{name}.json")))?)?;
        let binary = postcard::from_bytes(&read(fixture(&format!("{name}.postcard")))?)?;
        let ron = ron::de::from_bytes(&read(fixture(&format!("{name}.ron")))?)?;
        [text, binary, ron].iter().for_each(|gp| assert_close(&results(gp), &expected, 1e-9));
    }
    Ok(())
}

#[test]
fn files_of_format_2_give_the_results_that_they_gave_when_saved() -> Result<(), Box<dyn std::error::Error>> {
    fn both<T: DeserializeOwned>(name: &str) -> Result<[T; 2], Box<dyn std::error::Error>> {
        let [text, bytes] = ["json", "postcard"].map(|kind| read(fixture(&format!("../format-2/{name}.{kind}"))));
        Ok([serde_json::from_slice(&text?)?, postcard::from_bytes(&bytes?)?])
    }
    let at = [[0.3, 0.6, 0.0], [0.9, 0.2, 1.0]];
    let results: std::collections::BTreeMap<String, Vec<f64>> =
        serde_json::from_slice(&read(fixture("../format-2/results.json"))?)?;
    for (name, expected) in results {
        for gp in both::<GaussianProcess>(&name)? {
            let readings = gp.predict_observations(&at)?;
            let found = [gp.log_marginal_likelihood()].into_iter().chain(readings.mean).chain(readings.variance);
            assert_close(&(found.collect::<Array1<f64>>() / ndarray::aview1(&expected)), &Array1::ones(5), 1e-6);
        }
    }
    type Others = (gaussian_process::Classifier<u8>, Vec<f64>, gaussian_process::Prediction, Vec<f64>);
    for (classifier, chances, counts, quantiles) in both::<Others>("others")? {
        assert_close(&classifier.probabilities(&at)?.into_flat(), &Array1::from(chances), 1e-8);
        assert_eq!(counts.quantile(0.9)?.to_vec(), quantiles);
    }
    Ok(())
}

#[test]
fn predictions_and_slopes_of_format_1_load_and_are_written_as_before() -> Result<(), Box<dyn std::error::Error>> {
    let (text, bytes) = (read(fixture("outputs.json"))?, read(fixture("outputs.postcard"))?);
    let loaded: [(Vec<Prediction>, Slopes); 2] = [serde_json::from_slice(&text)?, postcard::from_bytes(&bytes)?];
    for outputs @ (predictions, slopes) in &loaded {
        assert_eq!((&predictions[0].mean, &predictions[0].variance), (&array![1.0, -2.5], &array![4.0, 0.25]));
        approx::assert_relative_eq!(predictions[1].interval(0.95)?.1[0], 3.0 + 1.959963984540054);
        assert_eq!(slopes.of_mean, array![[1.0, 2.0, 3.0], [4.0, 5.0, 6.0]]);
        assert_eq!(slopes.of_variance, -&slopes.of_mean);
        assert_eq!((&serde_json::to_vec(outputs)?, &postcard::to_stdvec(outputs)?), (&text, &bytes));
        assert!(copies(outputs).iter().all(|copy| copy == outputs));
    }
    let damaged = String::from_utf8(text)?.replace("[2,3]", "[2,4]");
    assert!(serde_json::from_str::<(Vec<Prediction>, Slopes)>(&damaged).is_err());
    Ok(())
}

#[test]
fn the_fields_of_either_format_may_come_in_any_order() -> Result<(), Box<dyn std::error::Error>> {
    let old: Value = serde_json::from_slice(&read(fixture("sparse.json"))?)?;
    let gp: GaussianProcess = serde_json::from_value(old.clone())?;
    for file in [old, json!(gp)] {
        let fields: Vec<_> = file.as_object().unwrap().iter().rev().map(|(k, v)| format!("{k:?}:{v}")).collect();
        assert_eq!(results(&serde_json::from_str(&format!("{{{}}}", fields.join(",")))?), results(&gp));
    }
    Ok(())
}

#[test]
fn a_snapshot_restores_a_model_that_holds_code() -> gaussian_process::Result<()> {
    let prior = |kernel: Composite| GaussianProcess::builder(kernel).mean(Mean::function(|x| x[0].cos())).build();
    let code = prior(Rbf::new(1.0) + Brownian(1.0.into()) + Wrapper(Matern32::ard_auto()))?;
    let x = points(20, 1, 1);
    let fitted = code.fit(&x, &targets(&x, 0.3))?;
    for snapshot in copies::<Snapshot>(&fitted.snapshot()) {
        let restored = code.restore(&snapshot)?;
        assert_eq!((restored.parameters(), restored.to_string()), (fitted.parameters(), fitted.to_string()));
        assert_close(&results(&restored), &results(&fitted), 1e-9);
    }
    let snapshot = fitted.snapshot();
    assert_error_mentions(prior(Rbf::new(1.0) + Brownian(1.0.into()))?.restore(&snapshot), &["kernel wrapper"]);
    let other = prior(Wrapper(Cosine::new(1.0)).boxed() + Brownian(1.0.into()))?;
    assert_error_mentions(other.restore(&snapshot), &["parameters of wrapper", "period"]);
    assert_error_mentions(GaussianProcess::new(code.kernel())?.restore(&snapshot), &["mean function"]);
    assert_error_mentions(code.restore_within(&snapshot, LoadLimits { bytes: 9, operations: 9 }), &["limit"]);
    Ok(())
}

#[test]
fn code_is_not_saved() {
    let of_kernel = GaussianProcess::new(Rbf::new(1.0) + Brownian(1.0.into())).unwrap();
    assert!(serde_json::to_string(&of_kernel).unwrap_err().to_string().contains("kernel brownian is code"));
    let of_mean = GaussianProcess::builder(Rbf::new(1.0)).mean(Mean::function(|x| x[0])).build().unwrap();
    assert!(serde_json::to_string(&of_mean).unwrap_err().to_string().contains("mean function is code"));
}

#[test]
fn loading_checks_what_construction_checks() {
    let part = edited("sparse", &[])["model"]["kernel"][0].clone();
    for (name, pointer, value, cause) in [
        ("sparse", "/noise_variance/value", json!(-1.0), "noise_variance is -1.0"),
        ("sparse", "/noise_variance/bounds", json!({"lower": 1.0}), "within its bounds"),
        ("sparse", "/noise_variance", json!({"value": 1.0, "fixed": true, "bound": null}), "unknown field `bound`"),
        ("sparse", "/kernel/0/part/columns", json!([0, 2]), "has the index 2"),
        ("sparse", "/kernel/0/part/family", json!("wavelet"), "unknown family wavelet"),
        ("sparse", "/kernel/0/part/family", json!("cosine"), "parameters of matern32"),
        ("sparse", "/kernel/0/part/family", Value::Null, "kernel matern32 is code"),
        ("sparse", "/kernel/0/part/parameters/0/values", json!({"per_column": []}), "parameters of matern32"),
        ("sparse", "/mean", json!("function"), "mean function is code"),
        ("sparse", "/kernel", json!([]), "one kernel"),
        ("sparse", "/kernel", json!([part, part]), "one kernel"),
        ("sparse", "/kernel", json!([part, {"sum": u64::MAX}]), "one kernel"),
        ("sparse", "/kernel", json!([part, part, part, {"sum": 2}, {"sum": 2}]), "one kernel"),
        ("sparse", "/observations/y", json!([1.0]), "length of y is 1"),
        ("sparse", "/observations/x/1", json!([1.0]), "length of column 1 is 1"),
        ("sparse", "/observations/x/1/3", json!(1e300), "x[3, 1] is 1e300"),
        ("sparse", "/observations/noise_variances/2", json!(-1.0), "noise_variances[2] is -1.0"),
        ("sparse", "/solver/sparse/count", json!(2), "inducing points is 6"),
        ("sparse", "/solver/sparse/chosen", json!([[0.5]]), "columns of inducing_points is 1"),
        ("sparse", "/solver", json!("state_space"), "2 columns"),
        ("vecchia", "/solver/vecchia/neighbours", json!(0), "neighbours is 0"),
        ("vecchia", "/solver/vecchia/extents", json!([1.0]), "length of extents is 1"),
        ("vecchia", "/solver/vecchia/extents/1", json!(1e300), "extents[1] is 1e300"),
        (
            "vecchia",
            "/mean/linear/slopes",
            json!([part["part"]["parameters"][0]["values"]["shared"]]),
            "mean.slope is 1",
        ),
    ] {
        assert_refused(&edited(name, &[(pointer, value)]), &[cause]);
    }
}

#[test]
fn a_newer_file_says_so_whatever_follows() {
    assert_refused(&json!({"format": 3, "kernel": "new"}), &["format 3", "upgrade"]);
}

#[test]
fn a_short_file_is_refused_a_huge_job() {
    let part = edited("automatic", &[])["model"]["kernel"][0].clone();
    let rows = |rows: usize, width: usize| json!({"x": vec![vec![0; rows]; width], "y": vec![0; rows]});
    let sum = |parts: usize| json!([vec![part.clone(); parts], vec![json!({"sum": parts})]].concat());
    let refuse = |changes: &[(&str, Value)], cause| assert_refused(&edited("automatic", changes), &[cause]);
    for solver in [json!("automatic"), json!({"sparse": {"count": 19_000}}), json!({"sparse_at": [vec![0; 9000]]})] {
        refuse(&[("/solver", solver), ("/observations", rows(20_000, 1))], "bytes, past the limit");
    }
    refuse(&[("/solver", json!({"vecchia": {"neighbours": 1000}})), ("/observations", rows(20_000, 1))], "operations");
    refuse(&[("/kernel", sum(2000)), ("/observations", rows(15_000, 1))], "operations, past the limit");
    refuse(&[("/kernel", sum(2000)), ("/observations", rows(1, 5000))], "bytes, past the limit");
    refuse(&[("/kernel", sum(10_001))], "10000 parts");
    let levels = (0..300).flat_map(|level| [part.clone(), json!({(["sum", "product"][level % 2]): 2})]);
    refuse(&[("/kernel", [part.clone()].into_iter().chain(levels).collect())], "256 nested levels");
}

#[test]
fn a_long_series_is_not_taken_for_a_dense_solve() {
    let x: Array2<f64> = points(30_000, 1, 1);
    let prior = GaussianProcess::builder(Matern32::new(0.1)).noise_variance(0.01).build().unwrap();
    let gp = prior.condition(&x, &targets(&x, 0.3)).unwrap();
    copies(&gp).iter().for_each(|copy| assert_close(&results(copy), &results(&gp), 1e-9));
}

/// Replaces one value somewhere in the tree, or drops or repeats one in a list.
fn mutate(value: &mut Value, rng: &mut impl rand::Rng) {
    let descends = rng.random_bool(0.95);
    match value {
        Value::Object(fields) if descends && !fields.is_empty() => {
            let index = rng.random_range(..fields.len());
            mutate(fields.values_mut().nth(index).unwrap(), rng);
        }
        Value::Array(items) if !items.is_empty() => match (rng.random_range(..items.len()), rng.random_range(0..10)) {
            (index, 0) => drop(items.remove(index)),
            (index, 1) => items.push(items[index].clone()),
            (index, 2) => items.truncate(index),
            (index, 3) => *items = vec![items[index].clone(); items.len()],
            (index, _) => mutate(&mut items[index], rng),
        },
        _ => {
            let odd =
                json!([0, 1, 2, 1000, u32::MAX, u64::MAX, -1, 5e-324, 1e-120, 1e-9, 1e100, -1e100, 1e250, null, []]);
            *value = odd.as_array().unwrap().choose(rng).unwrap().clone();
        }
    }
}

/// Set `FUZZ_ROUNDS` for a longer run.
#[test]
fn a_damaged_file_gives_an_error_or_a_working_model() {
    let rounds = std::env::var("FUZZ_ROUNDS").map_or(2000, |rounds| rounds.parse().unwrap());
    let mut files = Vec::new();
    for (name, gp) in models() {
        let [text, bytes] = ["json", "postcard"].map(|kind| read(fixture(&format!("{name}.{kind}"))).unwrap());
        files.extend([(json!(gp), postcard::to_stdvec(&gp).unwrap()), (serde_json::from_slice(&text).unwrap(), bytes)]);
    }
    for seed in 0..40 {
        let solver = [Solver::default(), Solver::hybrid(4, 4), Solver::sparse(9), Solver::scalable()][seed % 4].clone();
        let gp = crate::combinations::Combination::new(seed as u64).model(solver, seed % 3 == 0).ok();
        files.extend(gp.and_then(|gp| Some((serde_json::to_value(&gp).ok()?, postcard::to_stdvec(&gp).ok()?))));
    }
    let mut loaded = 0;
    for seed in 0..rounds {
        let (rng, limits) = (&mut rng(seed), LoadLimits::default());
        let (mut tree, mut bytes) = files.choose(rng).unwrap().clone();
        for _ in 0..rng.random_range(1..=3) {
            mutate(&mut tree, rng);
            let (index, byte) = (rng.random_range(..bytes.len()), rng.random());
            bytes.splice(index..=index, vec![byte; *[0, 1, 1, 1, 1, 1, 1, 9].choose(rng).unwrap()]);
        }
        let binary = limits.deserialize(&mut postcard::Deserializer::from_bytes(&bytes)).ok();
        for gp in limits.deserialize(&tree).ok().into_iter().chain(binary) {
            loaded += 1;
            assert!(gp.log_marginal_likelihood().is_finite() && !gp.to_string().is_empty(), "seed {seed}");
            if let Ok(prediction) = gp.predict_observations(&points(2, gp.input_columns().unwrap_or(2), 2).round()) {
                assert!(prediction.quantile(0.9).iter().flatten().all(|end| !end.is_nan()), "seed {seed}");
                let are_finite = prediction.mean.iter().chain(&prediction.std_dev()).all(|value| value.is_finite());
                assert!(are_finite, "seed {seed}");
            }
        }
    }
    assert!(loaded > rounds / 10, "only {loaded} damaged files got as far as a solver");
}

#[test]
fn a_fit_keeps_its_uncertainty() -> std::result::Result<(), Box<dyn std::error::Error>> {
    let x = points(12, 2, 1).select(ndarray::Axis(0), &[0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 0, 3, 3]);
    let (y, at) = (targets(&x, 0.3), points(4, 2, 2));
    for (mean, solver) in
        [(Mean::linear(), Solver::vecchia(5)), (Mean::basis(|x| vec![1.0, x[0].sin()]), Solver::sparse(6))]
    {
        let prior = GaussianProcess::builder(Matern32::ard_auto()).mean(mean.on_columns([1])).solver(solver).build()?;
        let gp = prior.fit(&x, &y)?;
        let (bytes, expected) = (postcard::to_stdvec(&gp.snapshot())?, gp.predict_observations(&at)?);
        let restored = prior.restore(&postcard::from_bytes(&bytes)?)?;
        assert_eq!((restored.predict_observations(&at)?, restored.to_string()), (expected.clone(), gp.to_string()));
        assert_eq!(postcard::from_bytes::<gaussian_process::Prediction>(&postcard::to_stdvec(&expected)?)?, expected);
        assert_eq!(serde_json::from_str::<gaussian_process::Prediction>(&serde_json::to_string(&expected)?)?, expected);

        let mut damaged = serde_json::to_value(gp.snapshot())?;
        damaged["model"]["uncertainty"]["draws"][3][1] = (-1.0).into();
        assert_error_mentions(prior.restore(&serde_json::from_value(damaged)?), &["length_scale[0] is -1"]);
    }
    Ok(())
}
