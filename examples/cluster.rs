//! Fits a large table across the ranks of an MPI job, and prints the error on a second table.
//!
//! `cargo build --release --features mpi --example cluster`
//! `mpirun -n 2 target/release/examples/cluster TRAIN.csv TEST.csv`
//!
//! Each file has a header, and the target in its last column.

mod support;

use std::fs::File;
use std::io::{BufRead, BufReader};
use std::process::ExitCode;

use gaussian_process::kernel::Matern52;
use gaussian_process::mpi::collective::SystemOperation;
use gaussian_process::mpi::traits::CommunicatorCollectives;
use gaussian_process::mpi::{self, Threading, topology::SimpleCommunicator};
use gaussian_process::ndarray::{Array2, s};
use gaussian_process::{Cluster, GaussianProcess, Solver};
use support::{Result, Table};

fn main() -> ExitCode {
    support::run(|arguments| {
        let (universe, _) = mpi::initialize_with_threading(Threading::Funneled).ok_or("MPI has already started")?;
        let cluster = Cluster::new(universe.world());
        // Every rank has the same error, and one reports it.
        fit_and_test(&cluster, &universe.world(), arguments)
            .or_else(|error| if cluster.rank() == 0 { Err(error) } else { Ok(()) })
    })
}

fn fit_and_test(cluster: &Cluster, world: &SimpleCommunicator, arguments: &[String]) -> Result<()> {
    let [train, test] = arguments else { return Err("give two files: TRAIN.csv TEST.csv".into()) };
    let (train, names) = cluster.agree(read_share(train, cluster, None))?;
    let (test, _) = cluster.agree(read_share(test, cluster, Some(&names)))?;

    let prior = GaussianProcess::builder(Matern52::ard_auto()).solver(Solver::scalable()).build()?;
    let gp = cluster.distribute(&prior)?.fit(&train.slice(s![.., ..-1]), &train.slice(s![.., -1]))?;
    let errors = gp.predict_mean(&test.slice(s![.., ..-1]))? - test.slice(s![.., -1]);

    let mut sums = [0f64; 2];
    world.all_reduce_into(&[errors.pow2().sum(), errors.len() as f64], &mut sums, SystemOperation::sum());
    if cluster.rank() == 0 {
        println!("test RMSE {}", (sums[0] / sums[1]).sqrt());
    }
    Ok(())
}

/// The ranks take the rows in turns. The columns are those with these `names`, or else all, whose names it also gives.
fn read_share(path: &str, cluster: &Cluster, names: Option<&[String]>) -> Result<(Array2<f64>, Vec<String>)> {
    let (mut text, mut rows) = (String::new(), 0);
    for line in BufReader::new(File::open(path).map_err(|error| format!("can't read {path}: {error}"))?).split(b'\n') {
        for line in String::from_utf8_lossy(&line?).trim_end_matches('\r').split('\r') {
            let line = line.trim_start_matches('\u{feff}');
            let is_row = rows > 0
                || line.trim_start_matches([' ', '"', '-', '+', '.']).starts_with(|c: char| c.is_ascii_digit());
            rows += usize::from(is_row && !line.is_empty());
            // All need the header and a row to tell it by. An empty line keeps the numbers of the others.
            text += if rows <= 1 || (rows - 1) % cluster.size() == cluster.rank() { line } else { "" };
            text.push('\n');
        }
    }
    let table = Table::parse(&text).map_err(|error| format!("{path}: {error}"))?;
    let names = names.unwrap_or(&table.names);
    let columns: Vec<usize> = match names == table.names {
        true => (0..names.len()).collect(),
        false => names.iter().map(|name| table.find(name)).collect::<Result<_>>()?,
    };
    let numbers = table.numbers(&columns).map_err(|error| format!("{path}: {error}"))?;
    Ok((numbers.slice_move(s![usize::from(cluster.rank() > 0).., ..]), names.to_vec()))
}
