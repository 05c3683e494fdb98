//! The solvers' use of memory and threads. Each test runs in a process of its own.

use std::process::Command;
use std::sync::Barrier;

use gaussian_process::kernel::*;
use gaussian_process::{Error, GaussianProcess, Kernel, Result, Solver};
use ndarray::Array1;

use crate::support::*;

/// Runs the calling test again, alone and in 2 GiB of address space. It is true there.
fn is_alone() -> bool {
    const MARK: &str = "GAUSSIAN_PROCESS_TEST_IS_ALONE";
    if std::env::var_os(MARK).is_some() {
        return true;
    }
    let mut command = Command::new("sh");
    command.args(["-c", r#"ulimit -v 2097152 && exec "$0" --exact "$1""#]).env(MARK, "1").env("MALLOC_ARENA_MAX", "1");
    let output = command.arg(std::env::current_exe().unwrap()).arg(std::thread::current().name().unwrap()).output();
    let output = output.unwrap();
    let printed = String::from_utf8_lossy(&output.stdout) + String::from_utf8_lossy(&output.stderr);
    assert!(printed.contains("1 passed"), "{printed}");
    false
}

fn prior(kernel: impl Kernel, solver: Solver) -> Result<GaussianProcess> {
    GaussianProcess::builder(kernel).noise_variance(0.1).solver(solver).build()
}

/// Leaves the call ever more address space, from `least` MiB on. It must be refused at first, and succeed in the end.
#[track_caller]
fn assert_refused_until_it_fits<T>(least: usize, call: impl Fn() -> Result<T>) {
    let reserve = || {
        let mut piece = Vec::<u8>::new();
        piece.try_reserve_exact(1 << 20).ok().map(|()| piece)
    };
    let mut ballast = Vec::with_capacity(2048);
    ballast.extend(std::iter::from_fn(reserve));
    ballast.truncate(ballast.len() - least);
    for refusals in 0.. {
        match call() {
            Err(Error::TooLarge { bytes, .. }) => assert!(bytes > 0 && ballast.len() > 4),
            outcome => return assert!(outcome.is_ok() && refusals > 0),
        }
        ballast.truncate(ballast.len() - 4);
    }
}

#[test]
fn a_series_without_memory_is_refused() -> Result<()> {
    if is_alone() {
        let (x, kernel) = (points(1_000_000, 1, 1) * 1e4, Matern52::new(1.0) + Matern32::new(9.0));
        let (y, prior) = (targets(&x, 0.3), prior(kernel, Solver::state_space())?);
        let gp = prior.condition(&x, &y)?;
        assert_refused_until_it_fits(32, || prior.condition(&x, &y));
        assert_refused_until_it_fits(4, || gp.predict(&[0.0]));
        assert_refused_until_it_fits(4, || gp.predict_joint(&[0.0]));
        assert_refused_until_it_fits(4, || gp.sample_posterior(&[0.0], 1, &mut rng(1)));
        assert_refused_until_it_fits(4, || gp.log_marginal_likelihood_gradient());
    }
    Ok(())
}

#[test]
fn a_grid_without_memory_is_refused() -> Result<()> {
    if is_alone() {
        // The pool's threads need their stacks before the ballast takes the room.
        rayon::broadcast(|_| ());
        let [map, line] = [vec![(0.0..=1.0, 1000); 2], vec![(0.0..=1.0, 1_000_000)]].map(gaussian_process::grid);
        let cases = [(Matern32::new(0.1) + Linear::new(), map?), (1.0 * RationalQuadratic::new(1e-5, 2.0), line?)];
        for (kernel, x) in cases {
            let gp = prior(kernel, Solver::dense())?.condition(&points(2, x.ncols(), 1), &[0.0, 1.0])?;
            assert_refused_until_it_fits(4, || gp.sample_posterior(&x, 1, &mut rng(1)));
        }
    }
    Ok(())
}

#[test]
fn approximations_without_memory_are_refused() -> Result<()> {
    if is_alone() {
        for (solver, rows) in [(Solver::sparse_at(&points(1000, 2, 2))?, 2000), (Solver::vecchia(8), 100_000)] {
            let x = points(rows, 2, 1);
            let (y, prior) = (targets(&x, 0.3), prior(Matern12::new(0.1), solver)?);
            let gp = prior.condition(&x, &y)?;
            assert_refused_until_it_fits(8, || prior.condition(&x, &y));
            assert_refused_until_it_fits(4, || gp.log_marginal_likelihood_gradient());
        }
    }
    Ok(())
}

#[test]
#[cfg(feature = "serde")]
fn loading_on_many_threads_stays_within_its_limit() -> Result<()> {
    use serde::de::DeserializeSeed;
    let pool = |threads| rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap();
    let resident = |field: &str| {
        let status = std::fs::read_to_string("/proc/self/status").unwrap();
        let kilobytes = status.lines().find_map(|line| line.strip_prefix(field)?.strip_suffix("kB"));
        kilobytes.unwrap().trim().parse::<u64>().unwrap() << 10
    };
    if is_alone() {
        let (x, solver) = (points(9000, 2, 1), Solver::sparse_at(&points(1000, 2, 2))?);
        let gp = pool(1).install(|| prior(Matern12::new(0.1), solver)?.condition(&x, &targets(&x, 0.3)))?;
        let (file, threads) = (serde_json::to_value(&gp).unwrap(), pool(64));
        for bytes in [40 << 20, 100 << 20] {
            // This resets the peak.
            std::fs::write("/proc/self/clear_refs", "5").unwrap();
            let (before, limits) = (resident("VmRSS:"), gaussian_process::LoadLimits { bytes, ..Default::default() });
            assert!(threads.install(|| limits.deserialize(&file)).is_ok());
            assert!(resident("VmHWM:") - before <= bytes, "{} bytes", resident("VmHWM:") - before);
        }
    }
    Ok(())
}

#[test]
fn small_models_start_no_threads() -> Result<()> {
    if is_alone() {
        let x = Array1::linspace(1.0, 0.0, 10);
        for solver in [Solver::dense(), Solver::state_space(), Solver::sparse(4), Solver::vecchia(3)] {
            let gp = prior(Matern32::new(0.3), solver)?.condition(&x, &x.sin())?;
            gp.log_marginal_likelihood_gradient()?;
            gp.leave_one_out()?;
            gp.predict(&x)?;
            gp.predict_mean(&x)?;
            gp.predict_gradient(&x)?;
            gp.predict_joint(&x)?;
            gp.sample_posterior(&x, 3, &mut rng(1))?;
            gp.sample_prior(&x, 3, &mut rng(1))?;
        }
        assert!(rayon::ThreadPoolBuilder::new().build_global().is_ok());
    }
    Ok(())
}

#[test]
fn a_dense_matrix_without_memory_is_refused_with_its_bytes() -> Result<()> {
    if is_alone() {
        let (prior, x) = (prior(Matern52::new(0.5), Solver::dense())?, points(30_000, 2, 2));
        assert!(matches!(Matern52::new(0.5).covariance(&x), Err(Error::TooLarge { bytes: 7_200_000_000, .. })));
        assert!(matches!(prior.predict_joint(&x), Err(Error::TooLarge { bytes: 7_200_000_000.., .. })));
        assert!(matches!(prior.condition(&x, &x.column(0)), Err(Error::TooLarge { bytes: 3_600_000_000.., .. })));
    }
    Ok(())
}

#[test]
fn a_call_from_outside_finishes_while_the_pool_is_busy() -> Result<()> {
    if is_alone() {
        let (prior, x) = (prior(Matern52::new(0.5), Solver::dense())?, points(1300, 2, 2));
        let predict = || prior.condition(&x, &targets(&x, 0.1))?.predict(&x);
        let barrier: &Barrier = Box::leak(Barrier::new(rayon::current_num_threads() + 1).into());
        let expected = predict()?;
        rayon::spawn_broadcast(|_| (0..2).for_each(|_| _ = barrier.wait()));
        barrier.wait();
        let found = predict();
        barrier.wait();
        assert_eq!(found?, expected);
    }
    Ok(())
}
