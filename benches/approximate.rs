//! The sparse solver with 512 inducing points, the Vecchia solver with 20 neighbours, and the scalable one.

mod support;

use criterion::Criterion;

fn main() {
    // With two columns the inducing points are nearly redundant, and the gradient takes its slower, stabler path.
    let sparse =
        ["n=5000,m=5000", "n=50000,m=5000", "n=50000,m=5000,d=2"].map(|shape| format!("{shape},solver=sparse"));
    let vecchia = [10_000, 100_000, 1_000_000].map(|n| format!("n={n},m={n},d=2,draws=1,solver=vecchia"));
    let scalable = ["n=100000,m=5000,d=2,draws=1,solver=scalable".to_owned()];
    let calls = |options| ["condition", "gradient", "predict", "posterior"].map(|kind| format!("{kind}:{options}"));
    let workloads = sparse.iter().chain(&vecchia).chain(&scalable).flat_map(calls);
    support::measure(&mut Criterion::default().sample_size(10).configure_from_args(), workloads);
}
