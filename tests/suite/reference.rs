//! Agreement with scikit-learn and with 50-digit arithmetic. `tests/data/reference.py` makes the values.

use approx::assert_relative_eq;
use gaussian_process::kernel::*;
use gaussian_process::{GaussianProcess, Kernel, Result, Solver};
use ndarray::Array1;
use serde_json::{Value, from_value};

use crate::support::assert_close;

#[test]
fn means_variances_and_evidence_agree() -> Result<()> {
    let cases: Value = serde_json::from_str(include_str!("../data/reference.json")).unwrap();
    // The last three have a condition number of 10⁷, and lose as many digits.
    let kernels = [
        ("rbf", Rbf::ard([0.8, 1.5, 3.0]).with_variance(2.0).boxed(), 1e-10),
        ("materns", (Matern12::new(2.0) + Matern32::new(1.0) * Matern52::new(3.0)).boxed(), 1e-10),
        (
            "rational_quadratic",
            (RationalQuadratic::new(1.2, 0.7) + Linear::new().with_bias_variance(0.25)).boxed(),
            1e-10,
        ),
        ("periodic", (Periodic::new(0.9, 1.7) + Polynomial::new(2)).boxed(), 1e-10),
        ("nearly_noise_free", Rbf::new(1.0).boxed(), 1e-8),
        ("unix_times", Matern52::new(3.0).boxed(), 1e-8),
        ("oscillator", Oscillator::new(5.0, 3.0).boxed(), 1e-8),
    ];
    for (name, kernel, tolerance) in kernels {
        let case = &cases[name];
        let [x, queries] = ["x", "queries"].map(|key| from_value::<Vec<Vec<f64>>>(case[key].clone()).unwrap());
        let [y, mean, variance] =
            ["y", "mean", "variance"].map(|key| Array1::from_vec(from_value(case[key].clone()).unwrap()));
        for solver in [Solver::default(), Solver::dense()] {
            let builder = GaussianProcess::builder(kernel.clone()).noise_variance(case["noise"].as_f64().unwrap());
            let gp = builder.solver(solver).build()?.condition(&x, &y)?;
            assert_close(&gp.predict(&queries)?.mean, &mean, tolerance);
            assert_close(&gp.predict(&queries)?.variance, &variance, tolerance);
            assert_relative_eq!(
                gp.log_marginal_likelihood(),
                case["evidence"].as_f64().unwrap(),
                max_relative = tolerance
            );
        }
    }
    Ok(())
}
