//! Models on several ranks, beside the same on one machine. The test starts copies of itself with `mpirun`.

#[expect(dead_code, reason = "the suite uses the rest")]
#[path = "suite/support.rs"]
mod support;

use std::ops::ControlFlow::{Break, Continue};
use std::process::Command;

use approx::assert_relative_eq;
use gaussian_process::kernel::{Coregion, Linear, Matern32, Matern52, Rbf};
use gaussian_process::likelihood::Poisson;
use gaussian_process::mpi::{self, Threading};
use gaussian_process::{Cluster, Error, GaussianProcess, Kernel, LoadLimits, Mean, Observations, Share, Solver, Stop};
use ndarray::{Array, Array1, Array2, Axis, RemoveAxis, array, s};
use support::{assert_close, assert_error_mentions, jitters, points, targets};

type Outcome = Result<(), Error>;

fn main() -> Outcome {
    if std::env::args().any(|argument| argument == "--as-rank") {
        let (universe, _) = mpi::initialize_with_threading(Threading::Funneled).unwrap();
        // A rank that unwound would wait for the others, so the first failure ends the job.
        let report = std::panic::take_hook();
        std::panic::set_hook(Box::new(move |panic| {
            report(panic);
            std::process::exit(101)
        }));
        let cluster = Cluster::new(universe.world());
        TESTS.iter().for_each(|test| test(&cluster).unwrap());
        return Ok(());
    }
    // The last job's ranks round differently.
    let (one, unlike) = ("RAYON_NUM_THREADS=1", ["RAYON_NUM_THREADS=3", "GAUSSIAN_PROCESS_SIMD=scalar"]);
    for settings in [&[one][..], &[one; 3], &unlike] {
        let mut job = Command::new("mpirun");
        job.args(["--allow-run-as-root", "--oversubscribe", "--bind-to", "none", "--timeout", "400"]);
        job.args(["--mca", "mpi_yield_when_idle", "1"]);
        for (rank, setting) in settings.iter().enumerate() {
            job.args((rank > 0).then_some(":")).args(["-n", "1", "env", setting]);
            job.arg(std::env::current_exe().unwrap()).arg("--as-rank");
        }
        assert!(job.status().expect("Open MPI is installed").success(), "the job with {settings:?} failed");
        println!("{} tests passed on {} ranks", TESTS.len(), settings.len());
    }
    Ok(())
}

const TESTS: &[fn(&Cluster) -> Outcome] = &[
    sparse_is_that_of_one_machine,
    neighbours_are_those_of_one_machine,
    the_hybrid_gradient_is_that_of_its_evidence,
    fits_predict_as_well_as_on_one_machine,
    a_few_rows_are_enough,
    bad_input_is_one_error_that_names_its_rank_and_row,
    a_failed_solve_names_the_rank_that_gave_the_row,
    what_needs_all_rows_is_refused,
    a_cancelled_fit_stops_on_all_and_can_be_resumed,
    shares_are_saved_and_loaded,
    traffic_does_not_grow_with_the_rows,
];

/// Uneven shares from all over. Of three ranks, the first has none.
fn own<D: RemoveAxis>(cluster: &Cluster, all: &Array<f64, D>) -> Array<f64, D> {
    let is_own = |row: &usize| [2, 1, 1, 1, 2][row % 5] % cluster.size() == cluster.rank();
    all.select(Axis(0), &(0..all.len_of(Axis(0))).filter(is_own).collect::<Vec<_>>())
}

fn prior(kernel: impl Kernel, solver: Solver) -> Result<GaussianProcess, Error> {
    GaussianProcess::builder(kernel).noise_variance(0.01).mean(Mean::linear()).solver(solver).build()
}

fn sparse_is_that_of_one_machine(cluster: &Cluster) -> Outcome {
    let (x, queries) = (points(700, 3, 1), points(50, 3, 2));
    let (y, noise) = (targets(&x, 0.3), 0.02 * jitters(0..700).abs());
    let prior = prior(Matern52::ard([0.5, 0.7, 0.9]) + Linear::new(), Solver::sparse_at(&points(40, 3, 3))?)?;
    let rows = Observations::new(&own(cluster, &x), &own(cluster, &y))?.with_noise_variances(&own(cluster, &noise))?;
    let whole = prior.condition_with_noise_variances(&x, &y, &noise)?.condition(&queries, &targets(&queries, 0.3))?;
    let shared = cluster.distribute(&prior)?.condition_on(&rows)?;
    let shared = shared.condition(&own(cluster, &queries), &own(cluster, &targets(&queries, 0.3)))?;

    assert_eq!(shared.observation_count(), 750);
    assert!(shared.own_observations().unwrap().len() <= 760 / cluster.size());
    assert_relative_eq!(shared.log_marginal_likelihood(), whole.log_marginal_likelihood(), max_relative = 1e-9);
    assert_close(&shared.log_marginal_likelihood_gradient()?, &whole.log_marginal_likelihood_gradient()?, 1e-4);
    let queries = own(cluster, &(queries * 1.2));
    let (found, expected) = (shared.predict_observations(&queries)?, whole.predict_observations(&queries)?);
    assert_close(&found.mean, &expected.mean, 1e-8);
    assert_close(&found.variance, &expected.variance, 1e-8);
    assert_close(
        &shared.predict_component("linear", &queries)?.mean,
        &whole.predict_component("linear", &queries)?.mean,
        1e-8,
    );
    Ok(())
}

/// Without inducing points a prediction rests on its neighbours alone, so any seam would show as a difference.
fn neighbours_are_those_of_one_machine(cluster: &Cluster) -> Outcome {
    for columns in [1, 2, 4] {
        let (x, queries) = (points(1500, columns, 4), 0.2 + 0.6 * points(300, columns, 5));
        let (y, prior) = (targets(&x, 0.3), prior(Matern32::new(0.3), Solver::vecchia(15))?);
        let shared = cluster.distribute(&prior)?.condition(&own(cluster, &x), &own(cluster, &y))?;
        let (whole, queries) = (prior.condition(&x, &y)?, own(cluster, &queries));
        let (found, expected) = (shared.predict(&queries)?, whole.predict(&queries)?);
        // The few that count as in a gap choose their far neighbours differently.
        let differing = (&found.mean - &expected.mean).iter().filter(|error| error.abs() > 1e-9).count();
        assert!(differing <= queries.nrows() / 50, "{differing} differ in {columns} columns");
        assert_close(&found.mean, &expected.mean, 0.02);
        assert_close(&found.variance, &expected.variance, 1e-3);
        assert_close(&shared.predict_mean(&queries)?, &found.mean, 1e-12);
    }
    // Across a gap where the regions meet, neighbours come from all around.
    let x = points(2000, 2, 6);
    let outside: Vec<usize> = (0..2000).filter(|&row| (&x.row(row) - 0.5).pow2().sum() > 0.04).collect();
    let (x, line) =
        (x.select(Axis(0), &outside), Array2::from_shape_fn((60, 2), |(i, j)| [0.2 + 0.01 * i as f64, 0.45][j]));
    let (y, line) = (targets(&x, 0.3), own(cluster, &line));
    let prior = prior(Matern32::new(0.3), Solver::hybrid(30, 20))?;
    let (whole, shared) = (prior.condition(&x, &y)?.predict(&line)?, cluster.distribute(&prior)?);
    let found = shared.condition(&own(cluster, &x), &own(cluster, &y))?.predict(&line)?;
    assert_close(&((&found.mean - &whole.mean) / whole.std_dev()), &Array1::zeros(line.nrows()), 0.3);
    assert_close(&(found.std_dev() / whole.std_dev()), &Array1::ones(line.nrows()), 0.03);
    Ok(())
}

fn the_hybrid_gradient_is_that_of_its_evidence(cluster: &Cluster) -> Outcome {
    let x = points(500, 2, 7);
    let prior = cluster.distribute(&prior(Matern32::ard([0.3, 0.4]), Solver::hybrid(20, 8))?)?;
    let gp = prior.condition(&own(cluster, &x), &own(cluster, &targets(&x, 0.3)))?;
    let values: Array1<f64> = gp.parameters().iter().map(|named| named.value()).collect();
    for (index, slope) in gp.log_marginal_likelihood_gradient()?.into_iter().enumerate() {
        let step = 1e-5 * values[index].max(0.01) * &Array2::<f64>::eye(values.len()).row(index);
        let [above, below] = [&values + &step, &values - &step].map(|at| gp.with_parameters(&at).unwrap());
        let difference = (above.log_marginal_likelihood() - below.log_marginal_likelihood()) / (2.0 * step[index]);
        assert_relative_eq!(slope, difference, max_relative = 1e-4, epsilon = 1e-3);
    }
    Ok(())
}

fn fits_predict_as_well_as_on_one_machine(cluster: &Cluster) -> Outcome {
    // Some points are read twice.
    let mut x = points(2400, 2, 8);
    x.slice_mut(s![..40, ..]).assign(&points(2400, 2, 8).slice(s![41..81, ..]));
    let truth = |x: &Array2<f64>| targets(&(x * 4.0), 0.0);
    let (y, queries) = (truth(&x) + 0.1 * jitters(0..2400), points(1500, 2, 9));
    for solver in [Solver::scalable(), Solver::sparse(60)] {
        let prior = prior(Matern52::ard_auto(), solver)?;
        let shared = cluster.distribute(&prior)?.fit(&own(cluster, &x), &own(cluster, &y))?;
        let (whole, readings) = (prior.fit(&x, &y)?, truth(&queries) + 0.1 * jitters(5000..6500));
        let found = shared.predict_observations(&queries)?;
        assert_relative_eq!(found.rmse(&readings)?, whole.predict(&queries)?.rmse(&readings)?, max_relative = 0.03);
        assert!(found.coverage(&readings, 0.95)? > 0.93);
        assert!(shared.parameter("independent_noise_share").is_some());
        assert_eq!(shared.fit_report().unwrap().stop, Stop::Converged);
    }
    Ok(())
}

/// With fewer points than ranks, a region is empty. With inducing points for all, the model is exact.
fn a_few_rows_are_enough(cluster: &Cluster) -> Outcome {
    for (rows, solver) in
        [1, 2, 12].into_iter().flat_map(|rows| [(rows, Solver::scalable()), (rows, Solver::sparse(20))])
    {
        let (x, queries) = (points(rows, 2, 10), points(9, 2, 11));
        let (y, shared) = (targets(&x, 0.3), cluster.distribute(&prior(Matern32::new(0.5), solver)?)?);
        let (exact, own_x, own_y) = (prior(Matern32::new(0.5), Solver::dense())?, own(cluster, &x), own(cluster, &y));
        let (found, expected) = (shared.condition(&own_x, &own_y)?, exact.condition(&x, &y)?);
        assert_relative_eq!(found.log_marginal_likelihood(), expected.log_marginal_likelihood(), epsilon = 1e-5);
        assert_close(&found.predict(&queries)?.variance, &expected.predict(&queries)?.variance, 1e-6);
        let (found, expected) = (shared.fit(&own_x, &own_y)?.predict(&queries)?, exact.fit(&x, &y)?.predict(&queries)?);
        assert_close(&((&found.mean - &expected.mean) / expected.std_dev()), &Array1::zeros(9), 0.3);
    }
    let none = cluster.distribute(&prior(Rbf::new(1.0), Solver::scalable())?)?.fit(&[0.0; 0], &[0.0; 0])?;
    assert_eq!((none.observation_count(), none.predict(&[0.5])?.variance[0]), (0, 1.0));
    Ok(())
}

/// The error must be the same on all ranks.
#[track_caller]
fn assert_blames<T: std::fmt::Debug>(cluster: &Cluster, result: Result<T, Error>, rank: usize, words: &[&str]) {
    let error = result.unwrap_err();
    assert!(matches!(error, Error::OnRank { rank: blamed, .. } if blamed == rank), "{error}");
    let of_first = cluster.agree(Err::<(), _>(&error)).unwrap_err();
    assert_eq!(of_first.to_string(), format!("on rank 0, {error}"));
    assert_error_mentions(Err::<(), _>(error), words);
}

fn bad_input_is_one_error_that_names_its_rank_and_row(cluster: &Cluster) -> Outcome {
    let (last, x) = (cluster.size() - 1, points(1200, 2, 12 + cluster.rank() as u64));
    let (y, is_last) = (targets(&x, 0.3), cluster.rank() == last);
    let spoilt = |value: f64| Array2::from_shape_fn(x.dim(), |at| if is_last && at == (7, 1) { value } else { x[at] });
    let shared = cluster.distribute(&prior(Matern32::new(50.0).on_sphere(), Solver::scalable())?)?;
    assert_blames(cluster, shared.fit(&spoilt(f64::NAN), &y), last, &["x[7, 1] is NaN"]);
    assert_blames(cluster, shared.condition(&spoilt(91.0), &y), last, &["x[7, 1]", "latitude"]);

    let gp = shared.condition(&x, &y)?;
    assert_blames(cluster, gp.predict(&spoilt(f64::INFINITY)), last, &["x[7, 1] is inf"]);
    let narrow = x.slice(s![.., ..2 - usize::from(is_last)]);
    assert_blames(cluster, gp.predict(&narrow), last, &["columns"]);
    assert_blames(cluster, gp.condition(&narrow, &y), last, &["columns"]);
    if last > 0 {
        assert_blames(cluster, shared.condition(&narrow, &y), last, &["columns"]);
        let unlike = if is_last { gp.predict_mean(&x).map(drop) } else { gp.refit().map(drop) };
        assert_error_mentions(unlike, &["out of step"]);
        let prior = prior(Rbf::new(if is_last { 1.0 } else { 2.0 }), Solver::scalable())?;
        assert_error_mentions(cluster.distribute(&prior), &["same model"]);
    }
    assert!(gp.predict(&x.slice(s![..200, ..]))?.rmse(&y.slice(s![..200]))? < 0.1);
    Ok(())
}

fn a_failed_solve_names_the_rank_that_gave_the_row(cluster: &Cluster) -> Outcome {
    /// White noise, but for two points that are too closely correlated.
    #[derive(Clone, Debug)]
    struct Flawed;
    impl Kernel for Flawed {
        fn eval(&self, a: &[f64], b: &[f64]) -> f64 {
            if a[0] * b[0] == 0.1005 * 0.1006 { 9.0 } else { (-(a[0] - b[0]).abs()).exp() }
        }
    }
    // The last rank gives the two rows, which move to the first one's region.
    let (last, grid) = (cluster.size() - 1, Array1::linspace(0.0, 1.0, 1001));
    let mut x = if cluster.rank() == last { grid.to_vec() } else { Vec::new() };
    x.iter_mut().skip(900).zip([0.1005, 0.1006]).for_each(|(x, flawed)| *x = flawed);
    let shared = cluster.distribute(&prior(Flawed, Solver::vecchia(10))?)?;
    assert_blames(cluster, shared.condition(&x, &x), last, &["not valid at row 90"]);

    let mut y = x.clone();
    x.iter_mut().zip(&mut y).skip(900).take(2).for_each(|(x, y)| (*x, *y) = (0.1005, 1e4 * (*y - 0.1005)));
    let exact =
        GaussianProcess::builder(gaussian_process::kernel::Matern12::new(1.0)).solver(Solver::vecchia(10)).build()?;
    assert_blames(cluster, cluster.distribute(&exact)?.condition(&x, &y), last, &["reproduce", "[900, 901]"]);
    Ok(())
}

fn what_needs_all_rows_is_refused(cluster: &Cluster) -> Outcome {
    let scalable = |kernel: Box<dyn Kernel>| GaussianProcess::builder(kernel).solver(Solver::scalable());
    let plain = scalable(Rbf::new(1.0).boxed()).build()?;
    for (prior, remedy) in [
        (GaussianProcess::default(), "scalable"),
        (scalable(Rbf::new(1.0).boxed()).likelihood(Poisson::new()).build()?, "normal noise"),
        (scalable(Coregion::new().boxed()).build()?, "outputs"),
        (plain.condition(&[0.0], &[1.0])?, "without_observations"),
    ] {
        assert_blames(cluster, cluster.distribute(&prior), 0, &[remedy]);
    }
    assert_blames(cluster, cluster.distribute(&plain)?.fit_to(&Observations::slopes(&[0.0], &[1.0])?), 0, &["slopes"]);
    Ok(())
}

fn a_cancelled_fit_stops_on_all_and_can_be_resumed(cluster: &Cluster) -> Outcome {
    let x = points(900, 2, 20);
    let rows = Observations::new(&own(cluster, &x), &own(cluster, &targets(&x, 0.3)))?;
    let (shared, mut kept) =
        (cluster.distribute(&prior(Matern52::ard_auto(), Solver::hybrid(20, 10))?)?, String::new());
    let stopped = shared.fit_to_with(&rows, |progress, best| {
        kept = serde_json::to_string(best).unwrap();
        if cluster.rank() == cluster.size() - 1 && progress.evaluations == 20 { Break(()) } else { Continue(()) }
    })?;
    let (report, kept) = (stopped.fit_report().unwrap(), serde_json::from_str::<GaussianProcess>(&kept).unwrap());
    assert_eq!((report.stop, report.evaluations), (Stop::Cancelled, 20));
    assert_eq!(kept.parameter("noise_variance"), stopped.parameter("noise_variance"));

    let (resumed, unbroken) = (cluster.distribute(&kept)?.condition_on(&rows)?.refit()?, shared.fit_to(&rows)?);
    let [found, expected] = [resumed, unbroken].map(|gp| gp.parameter("noise_variance").unwrap());
    assert_relative_eq!(found, expected, max_relative = 0.02);
    Ok(())
}

fn shares_are_saved_and_loaded(cluster: &Cluster) -> Outcome {
    let queries = own(cluster, &points(40, 2, 22));
    for (rows, solver) in [(600, Solver::scalable()), (600, Solver::sparse(20)), (2, Solver::hybrid(5, 5))] {
        let (x, prior) = (points(rows, 2, 21), cluster.distribute(&prior(Matern52::ard_auto(), solver)?)?);
        let gp = prior.fit(&own(cluster, &x), &own(cluster, &targets(&x, 0.3)))?;
        let json = serde_json::to_string(&gp.share()).unwrap();
        let loaded = cluster.load(serde_json::from_str(&json).unwrap(), LoadLimits::default())?;
        assert_eq!(loaded.predict(&queries)?, gp.predict(&queries)?);
        assert_eq!((loaded.observation_count(), loaded.fit_report()), (rows, gp.fit_report()));
        assert!(serde_json::from_str::<GaussianProcess>(&json).is_err());

        let of_more: Share = serde_json::from_str(&json.replace("\"ranks\":", "\"ranks\":1")).unwrap();
        assert_blames(cluster, cluster.load(of_more, LoadLimits::default()), 0, &["number of ranks"]);
        if cluster.size() > 1 {
            let other = gp.condition(&array![[0.5, 0.5]], &[1.0])?;
            let mixed = if cluster.rank() == 0 { other.share() } else { gp.share() };
            assert_error_mentions(cluster.load(mixed, LoadLimits::default()), &["same model"]);
        }
    }
    Ok(())
}

fn traffic_does_not_grow_with_the_rows(cluster: &Cluster) -> Outcome {
    for solver in [Solver::hybrid(16, 5), Solver::sparse(16)] {
        let prior = cluster.distribute(&prior(Matern32::new(0.3), solver)?)?;
        let [few, many] = [300, 3000].map(|rows| {
            let x = points(rows, 2, 23 + cluster.rank() as u64);
            let (gp, values) = (prior.condition(&x, &targets(&x, 0.3)).unwrap(), [1.0, 0.3, 0.02, 0.0, 0.0, 0.0]);
            let before = cluster.traffic();
            gp.with_parameters(&values).unwrap().log_marginal_likelihood_gradient().unwrap();
            (cluster.traffic().messages - before.messages, cluster.traffic().bytes - before.bytes)
        });
        assert_eq!(few, many);
        assert!((8 * 16 * 16..16 * 16 * 16).contains(&few.1), "{few:?}");
    }
    Ok(())
}
