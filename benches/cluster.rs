//! The time, memory and messages of a fit to a simulated map, on the ranks of a job.
//!
//! `cargo bench --features mpi --bench cluster --no-run`, then `mpirun -n RANKS PROGRAM ROWS`.

use std::error::Error;
use std::ops::ControlFlow;
use std::time::Instant;

use gaussian_process::kernel::Matern52;
use gaussian_process::{Cluster, GaussianProcess, Observations, Solver, mpi};
use ndarray::{Array1, Array2};
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

fn main() -> Result<(), Box<dyn Error>> {
    let (universe, _) = mpi::initialize_with_threading(mpi::Threading::Funneled).ok_or("MPI has already started")?;
    let cluster = Cluster::new(universe.world());
    let rows: usize = std::env::args().skip(1).find_map(|rows| rows.parse().ok()).unwrap_or(100_000);

    // Every rank count gets the same rows.
    let own = (cluster.rank()..rows).step_by(cluster.size()).map(|row| StdRng::seed_from_u64(row as u64).random());
    let own: Vec<[f64; 3]> = own.collect();
    let x = Array2::from_shape_fn((own.len(), 2), |(row, column)| own[row][column]);
    let waves = |[east, north, noise]: [f64; 3]| (90.0 * east).sin() * (70.0 * north).cos() + 3.0 * east + 0.3 * noise;
    let y: Array1<f64> = own.into_iter().map(waves).collect();

    let prior = GaussianProcess::builder(Matern52::ard_auto()).solver(Solver::scalable()).build()?;
    let (mut steps, mut before, start) = (Vec::new(), (cluster.traffic(), Instant::now()), Instant::now());
    let gp = cluster.distribute(&prior)?.fit_to_with(&Observations::new(&x, &y)?, |progress, _| {
        let (traffic, time) = std::mem::replace(&mut before, (cluster.traffic(), Instant::now()));
        // Those before are on blocks of the rows.
        if progress.best_objective.is_finite() {
            steps.push((before.0.messages - traffic.messages, before.0.bytes - traffic.bytes, time.elapsed()));
        }
        ControlFlow::Continue(())
    })?;
    let seconds = start.elapsed().as_secs_f64();

    let status = std::fs::read_to_string("/proc/self/status")?;
    let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:")).unwrap_or_default().trim();
    println!("rank {}: a peak of {peak}", cluster.rank());
    if cluster.rank() == 0 {
        println!("{gp}\n{seconds:.1} s; the messages, bytes and time of each evaluation on all rows: {steps:.1?}");
    }
    Ok(())
}
