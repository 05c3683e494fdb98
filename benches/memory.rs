//! The peak memory of a call, above what the process held before it. It reads Linux's `/proc`.

mod support;

use std::error::Error;
use std::process::Command;

const WORKLOADS: &str = "
    condition:n=4000 gradient:n=4000 gradient:n=4000,d=50 predict:n=800,m=2000000
    series:n=1000000,d=1 series:n=10000000,d=1 predict:n=10000000,m=10000000,d=1,kernel=matern32
    sparse_gradient:n=1000000,m=512 gradient:n=1000000,d=2,solver=vecchia
    gradient:n=2000000,d=2,solver=scalable";

fn megabytes(field: &str) -> Result<f64, Box<dyn Error>> {
    let status = std::fs::read_to_string("/proc/self/status")?;
    let kilobytes =
        status.lines().find_map(|line| line.strip_prefix(field)?.strip_suffix("kB")).ok_or("no such field")?;
    Ok(kilobytes.trim().parse::<f64>()? * 1024e-6)
}

fn main() -> Result<(), Box<dyn Error>> {
    let Some(workload) = std::env::args().skip(1).find(|argument| argument.contains(':')) else {
        // A process for each, so that none reuses what another has freed.
        for workload in WORKLOADS.split_whitespace() {
            Command::new(std::env::current_exe()?).arg(workload).status()?;
        }
        return Ok(());
    };
    let mut job = support::job(&workload)?;
    // This resets the peak.
    std::fs::write("/proc/self/clear_refs", "5")?;
    let before = megabytes("VmRSS:")?;
    job()?;
    let peak = megabytes("VmHWM:")?;
    println!("{workload:50} {:7.1} MB for the call, {peak:7.1} MB with the inputs and the model", peak - before);
    Ok(())
}
