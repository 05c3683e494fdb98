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
    let (mut text, mut rows, mut last_row) = (String::new(), 0, String::new());
    let file = File::open(path).map_err(|error| format!("can't read {path}: {error}"))?;
    for line in BufReader::new(file).split(b'\n') {
        for line in String::from_utf8_lossy(&line?).trim_start_matches('\u{feff}').trim_end_matches('\r').split('\r') {
            let is_number = |cell: &str| cell.trim_matches('"').parse::<f64>().is_ok();
            if line.split([',', ';', '\t', ' ']).filter(|cell| is_number(cell)).nth(1).is_some() {
                line.clone_into(&mut last_row);
                rows += 1;
                // An empty line keeps the numbers of the others, for messages.
                text += if (rows - 1) % cluster.size() == cluster.rank() { line } else { "" };
            } else if rows == 0 || cluster.rank() == 0 {
                text += line;
            }
            text.push('\n');
        }
    }
    // A rank that gets no row still needs one to find the header by.
    let has_rows = cluster.rank() < rows.max(1);
    text += if has_rows { "" } else { &last_row };
    let table = Table::parse(&text).map_err(|error| format!("{path}: {error}"))?;
    let names = names.unwrap_or(&table.names);
    let columns: Vec<usize> = match names == table.names {
        true => (0..names.len()).collect(),
        false => names.iter().map(|name| table.find(name)).collect::<Result<_>>()?,
    };
    let numbers = table.numbers(&columns).map_err(|error| format!("{path}: {error}"))?;
    Ok((if has_rows { numbers } else { Array2::zeros((0, columns.len())) }, names.to_vec()))
}
