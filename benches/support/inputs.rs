//! The inputs of a workload such as `predict:n=100,m=10000`, as `docs/performance.md` defines them.

use ndarray::{Array1, Array2, Axis};

pub const NOISE: f64 = 0.01;

pub struct Inputs {
    pub kind: String,
    options: String,
    pub x: Array2<f64>,
    pub y: Array1<f64>,
    pub queries: Array2<f64>,
    pub scales: Vec<f64>,
    pub draws: usize,
}

impl Inputs {
    pub fn new(workload: &str) -> Self {
        let (kind, options) = workload.split_once(':').unwrap_or((workload, ""));
        let size = |key, default| option(options, key).map_or(default, |size| size.parse().expect("a whole number"));
        let (n, m, d) = (size("n", 1), size("m", 1), size("d", 8));
        let points = |rows, seed| uniform(rows * d, seed).into_shape_with_order((rows, d)).unwrap();
        let mut x = points(n, 1);
        if kind.starts_with("series") {
            x *= 0.1;
            x.accumulate_axis_inplace(Axis(0), |earlier, time| *time += earlier);
        }
        let y = x.mapv(|x| (3.0 * x).sin()).sum_axis(Axis(1)) + (uniform(n, 3) - 0.5) * 0.3;
        let scales = (0..d).map(|j| 0.5 + j as f64 / d as f64).collect();
        Self {
            kind: kind.into(),
            options: options.into(),
            x,
            y,
            queries: points(m, 2),
            scales,
            draws: size("draws", 100),
        }
    }

    pub fn option(&self, key: &str) -> Option<&str> {
        option(&self.options, key)
    }
}

fn option<'a>(options: &'a str, key: &str) -> Option<&'a str> {
    options.split(',').find_map(|option| option.strip_prefix(key)?.strip_prefix('='))
}

/// The first outputs of SplitMix64, which every language can reproduce, in [0, 1).
fn uniform(count: usize, seed: u64) -> Array1<f64> {
    let mix = |z: u64, (shift, factor): (u32, u64)| (z ^ (z >> shift)).wrapping_mul(factor);
    let rounds = [(30, 0xBF58_476D_1CE4_E5B9), (27, 0x94D0_49BB_1331_11EB), (31, 1)];
    let states = (1..=count as u64).map(|step| seed.wrapping_add(step.wrapping_mul(0x9E37_79B9_7F4A_7C15)));
    states.map(|state| (rounds.into_iter().fold(state, mix) >> 11) as f64 / 2f64.powi(53)).collect()
}

/// Prints the best time of at least two runs after a first, and of as many as fit in a second, as a line of JSON.
pub fn report(workload: &str, peer: &str, mut job: impl FnMut() -> f64) {
    let (check, mut times) = (job(), Vec::new());
    let start = std::time::Instant::now();
    while times.len() < 2 || start.elapsed().as_secs_f64() < 1.0 {
        let start = std::time::Instant::now();
        std::hint::black_box(job());
        times.push(start.elapsed().as_secs_f64());
    }
    let seconds = times.into_iter().fold(f64::MAX, f64::min);
    let check = if check.is_nan() { "null".into() } else { check.to_string() };
    println!(r#"{{"workload": "{workload}", "peer": "{peer}", "seconds": {seconds:.3e}, "check": {check}}}"#);
}
