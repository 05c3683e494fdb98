//! Covariance assembly, for every kernel and interface.

mod support;

use criterion::Criterion;

fn main() {
    let kernels = "rbf matern12 matern32 matern52 rational_quadratic periodic cosine oscillator linear polynomial \
        matern spherical sphere rotated categorical composite boxed user";
    let by_kernel = kernels.split_whitespace().map(|kernel| format!("n=1000,kernel={kernel}"));
    let by_shape = "n=10 n=100 n=4000 n=1000,d=1 n=1000,d=2 n=1000,d=50 n=1000,d=200 n=1000,layout=strided";
    let options = by_kernel.chain(by_shape.split_whitespace().map(String::from));
    support::measure(
        &mut Criterion::default().sample_size(10).configure_from_args(),
        options.map(|options| format!("assemble:{options}")),
    );
}
