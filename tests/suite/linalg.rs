//! The dense linear algebra against plain code, on both sides of each boundary between vectors, tiles and blocks.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use approx::assert_relative_eq;
use gaussian_process::linalg::Cholesky;
use gaussian_process::{Error, GaussianProcess, Kernel, Mean, MultivariateNormal, Result, Solver};
use ndarray::{Array1, Array2, Axis, array, s};

use crate::support::{points, rng};

const SIZES: [usize; 19] = [0, 1, 2, 3, 4, 5, 8, 9, 13, 25, 31, 32, 33, 63, 64, 65, 128, 129, 263];

fn random(rows: usize, columns: usize) -> Array2<f64> {
    points(rows, columns, 1) * 2.0 - 1.0
}

fn definite(size: usize) -> Array2<f64> {
    let root = random(size, 40);
    root.dot(&root.t()) / 40.0 + Array2::<f64>::eye(size)
}

#[track_caller]
fn assert_within<D: ndarray::Dimension>(found: &ndarray::Array<f64, D>, expected: &ndarray::Array<f64, D>, most: f64) {
    assert_eq!(found.dim(), expected.dim());
    found.iter().zip(expected).for_each(|(a, b)| assert_relative_eq!(a, b, epsilon = most));
}

fn inverse(cholesky: &Cholesky) -> Result<Array2<f64>> {
    cholesky.solve_many(&Array2::eye(cholesky.lower()?.nrows()))
}

/// The entries of a matrix, as a kernel on the indices of its rows. It counts those off the diagonal that are read.
#[derive(Clone, Debug)]
struct Table(Arc<Array2<f64>>, Arc<AtomicUsize>);

impl Kernel for Table {
    fn eval(&self, a: &[f64], b: &[f64]) -> f64 {
        self.1.fetch_add(usize::from(a != b), Relaxed);
        self.0[[a[0] as usize, b[0] as usize]]
    }
}

fn table(matrix: Array2<f64>) -> Table {
    Table(matrix.into(), Arc::default())
}

fn indices(count: usize) -> Array1<f64> {
    (0..count).map(|index| index as f64).collect()
}

/// A process whose observations have the covariance `kernel` + I.
fn process(kernel: Table, solver: Solver) -> Result<GaussianProcess> {
    GaussianProcess::builder(kernel).noise_variance(1.0).mean(Mean::zero()).solver(solver).build()
}

#[test]
fn the_other_instruction_sets_pass_these_tests_too() {
    for set in ["avx2", "scalar"] {
        let mut tests = std::process::Command::new(std::env::current_exe().unwrap());
        tests.args(["linalg::", "--skip", "instruction_sets"]).env("GAUSSIAN_PROCESS_SIMD", set);
        let report = String::from_utf8(tests.output().unwrap().stdout).unwrap();
        assert!(report.contains("result: ok") && !report.contains(" 0 passed"), "with {set}: {report}");
    }
}

#[test]
fn the_factor_reproduces_the_matrix() -> Result<()> {
    for size in SIZES.into_iter().chain([512, 545]) {
        let lower = Cholesky::new(definite(size))?.lower()?;
        assert!(lower.indexed_iter().all(|((i, j), entry)| j <= i || *entry == 0.0));
        assert_within(&lower.dot(&lower.t()), &definite(size), 1e-13);
    }
    Ok(())
}

#[test]
fn solves_undo_products_in_any_units() -> Result<()> {
    for size in SIZES.into_iter().chain([545, 1210]) {
        let matrix = definite(size);
        let cholesky = Cholesky::new(matrix.clone())?;
        for count in [0, 1, 2, 3, 8, 9, 16, 17, 25, 32, 33, 70] {
            let x = random(size, count);
            let units = Array1::from_shape_fn(count, |j| [1e-250, 1.0, 1e245][j % 3]);
            let b = matrix.dot(&x) * &units;
            assert_within(&(cholesky.solve_many(&b)? / &units), &x, 1e-13);
            if count == 1 {
                assert_within(&(cholesky.solve(&b.column(0))?.insert_axis(Axis(1)) / &units), &x, 1e-13);
            }
        }
    }
    Ok(())
}

#[test]
fn the_number_of_threads_changes_no_bit_of_a_factor_or_a_gradient() -> Result<()> {
    let (matrix, x) = (definite(1100), points(1100, 2, 1));
    let run = || {
        let gp = GaussianProcess::default().condition(&x, &x.column(0))?;
        Ok::<_, Error>((Cholesky::new(matrix.clone())?.lower()?, gp.log_marginal_likelihood_gradient()?))
    };
    let on = |threads| rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap().install(run);
    assert!(on(1)? == on(7)?);
    Ok(())
}

#[test]
fn the_inverse_has_the_right_diagonal_and_trace() -> Result<()> {
    for size in SIZES.into_iter().skip(1).chain([545, 1100]) {
        let diagonal = inverse(&Cholesky::new(definite(size))?)?.diag().to_owned();
        let gp = process(table(definite(size) - Array2::<f64>::eye(size)), Solver::dense())?;
        let gp = gp.condition(&indices(size), &Array1::zeros(size))?;
        assert_within(&gp.leave_one_out()?.variance.recip(), &diagonal, 1e-13);
        let by_noise = gp.log_marginal_likelihood_gradient()?[0];
        assert_relative_eq!(by_noise, -0.5 * diagonal.sum(), max_relative = 1e-13);
    }
    Ok(())
}

#[test]
fn extending_reads_only_new_rows_and_leaves_the_old_factor() -> Result<()> {
    let (matrix, x, y) = (definite(640), indices(640), random(640, 1).remove_axis(Axis(1)));
    let kernel = table(&matrix - Array2::<f64>::eye(640));
    let mut models = vec![process(kernel.clone(), Solver::dense())?];
    for &[from, to] in [0, 1, 2, 7, 31, 32, 33, 34, 60, 64, 96, 101, 103, 300, 576, 577, 584, 640].array_windows() {
        kernel.1.store(0, Relaxed);
        models.push(models[models.len() - 1].condition(&x.slice(s![from..to]), &y.slice(s![from..to]))?);
        // A user's kernel is also tried on a few of the old rows.
        assert!(from < 300 || kernel.1.load(Relaxed) <= (to - from) * to + from * from / 20);
    }
    for gp in &models[1..] {
        let size = gp.observation_count();
        let (cholesky, y) = (Cholesky::new(matrix.slice(s![..size, ..size]).to_owned())?, y.slice(s![..size]));
        let deviance =
            y.dot(&cholesky.solve(&y)?) + cholesky.log_determinant() + size as f64 * std::f64::consts::TAU.ln();
        assert_relative_eq!(gp.log_marginal_likelihood(), -0.5 * deviance, max_relative = 1e-14);
    }
    Ok(())
}

/// Under the covariance ρ^|i − j| each row depends only on its nearest neighbours, so any more give the exact result.
#[test]
fn each_lane_of_a_batch_solves_its_own_matrix() -> Result<()> {
    let x = points(70, 2, 1) * array![9.0, 0.0];
    let y = random(70, 1).remove_axis(Axis(1));
    let conditioned = |solver| {
        let builder = GaussianProcess::builder(gaussian_process::kernel::Matern12::new(1.0)).noise_variance(0.0);
        builder.mean(Mean::zero()).solver(solver).build()?.condition(&x, &y)
    };
    let (exact, batched) = (conditioned(Solver::dense())?, conditioned(Solver::vecchia(33))?);
    assert_relative_eq!(batched.log_marginal_likelihood(), exact.log_marginal_likelihood(), max_relative = 1e-11);
    Ok(())
}

#[test]
fn the_first_bad_pivot_is_reported() {
    for (size, bad) in [(300, 0), (300, 31), (300, 32), (300, 150), (300, 299), (545, 500)] {
        let mut matrix = definite(size);
        (matrix[[size - 1, size - 1]], matrix[[bad, bad]]) = (-2.0, 0.0);
        assert!(matches!(Cholesky::new(matrix), Err(Error::NotPositiveDefinite { row, .. }) if row == bad));
    }
}

#[test]
fn what_is_not_finite_has_no_factor_and_no_root() {
    for (entry, place) in [f64::NAN, f64::INFINITY, 10.0].into_iter().flat_map(|entry| [(entry, 32), (entry, 500)]) {
        let mut matrix = definite(545);
        (matrix[[place, 7]], matrix[[7, place]]) = (entry, entry);
        let (gp, x) = (process(table(matrix), Solver::dense()).unwrap(), indices(545));
        assert!(matches!(gp.condition(&x, &x), Err(Error::InvalidKernel { .. })));
        assert!(matches!(gp.sample_prior(&x, 1, &mut rng(1)), Err(Error::InvalidKernel { .. })));
    }
    for (matrix, bad) in [(array![[1.0, 1.001], [1.001, 1.0]], 1), (array![[1.0, 0.0], [0.0, -1e-3]], 1)] {
        let outcome = MultivariateNormal::new(Array1::zeros(2), matrix);
        assert!(matches!(outcome, Err(Error::NotPositiveDefinite { row, .. }) if row == bad));
    }
}

#[test]
fn nothing_decays_into_subnormal_numbers() -> Result<()> {
    let decaying = Array2::from_shape_fn((400, 400), |(i, j)| (-2.0 * (i.abs_diff(j) as f64).powi(2)).exp());
    for variance in [1e-30, 1.0, 1e30] {
        let matrix = (&decaying + Array2::<f64>::eye(400) * 0.01) * variance;
        let cholesky = Cholesky::new(matrix.clone())?;
        let inverse = inverse(&cholesky)?;
        assert!(cholesky.lower()?.iter().all(|entry| *entry == 0.0 || (entry * entry).is_normal()));
        assert!(!inverse.iter().any(|entry| entry.is_subnormal()));
        assert_within(&inverse.dot(&matrix), &Array2::eye(400), 1e-13);
    }
    Ok(())
}

#[test]
fn extreme_scales_lose_nothing() -> Result<()> {
    for scale in [1e-280, 1e245] {
        let inverse = inverse(&Cholesky::new(definite(40) * scale)?)? * scale;
        assert_within(&inverse.dot(&definite(40)), &Array2::eye(40), 1e-13);
    }
    Ok(())
}

#[test]
fn an_assembled_matrix_holds_every_entry() -> Result<()> {
    for size in SIZES.into_iter().chain([777]) {
        let matrix = Array2::from_shape_fn((size, size), |(i, j)| (i.max(j) * size + i.min(j)) as f64);
        assert_eq!(table(matrix.clone()).covariance(&indices(size))?, matrix);
    }
    Ok(())
}

#[test]
fn a_root_of_low_rank_never_forms_the_matrix() -> Result<()> {
    /// cos(a − b), which has rank 2, and which nothing recognises as a wave.
    #[derive(Clone, Debug)]
    struct Wave;
    impl Kernel for Wave {
        fn eval(&self, a: &[f64], b: &[f64]) -> f64 {
            (a[0] - b[0]).cos()
        }
    }
    let (gp, x) = (GaussianProcess::builder(Wave).mean(Mean::zero()).build()?, indices(200_000));
    let draw = gp.sample_prior(&x, 1, &mut rng(1))?.remove_axis(Axis(0));
    let sine = (draw[1] - draw[0] * 1f64.cos()) / 1f64.sin();
    assert_within(&draw, &(x.cos() * draw[0] + x.sin() * sine), 1e-12);
    assert!(matches!(gp.condition(&x, &x), Err(Error::TooLarge { bytes: 320_000_000_000, .. })));
    Ok(())
}
