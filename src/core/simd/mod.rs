//! One generic source for AVX-512, AVX2, NEON and plain code, chosen at run time.
//!
//! Everything between [`with_simd`] and the arithmetic must be `#[inline(always)]`, closures included: a function
//! that is not inlined is compiled without the instruction set.

mod functions;
mod lanes;
mod real;

use std::sync::LazyLock;

pub(crate) use lanes::Lanes;
use ndarray::ArrayView2;
use pulp::Arch;
pub(crate) use pulp::Simd;
pub(crate) use real::Real;

/// `with_simd!(|simd| body)` compiles `body` once for each instruction set, and runs the one in use.
macro_rules! with_simd {
    (|$simd:ident| $body:expr) => {
        match $crate::core::simd::instruction_set() {
            #[cfg(target_arch = "x86_64")]
            pulp::Arch::V4($simd) => $crate::core::simd::with_simd!($simd, $body),
            #[cfg(target_arch = "x86_64")]
            pulp::Arch::V3($simd) => $crate::core::simd::with_simd!($simd, $body),
            #[cfg(target_arch = "aarch64")]
            pulp::Arch::Neon($simd) => $crate::core::simd::with_simd!($simd, $body),
            _ => {
                let $simd = pulp::Scalar;
                $crate::core::simd::with_simd!($simd, $body)
            }
        }
    };
    ($simd:ident, $body:expr) => {
        $crate::core::simd::vectorize(
            $simd,
            #[inline(always)]
            || $body,
        )
    };
}
pub(crate) use with_simd;

/// Runs `body` at every step along `0..len`: four registers at a time, then single ones, the last perhaps partly used.
macro_rules! in_lanes {
    ($simd:ident, $len:expr, |$at:ident, $zero:ident| $body:block) => {
        let (mut $at, len) = (0, $len);
        let $zero = Lanes::<S, 4>::zero($simd);
        while $at + Lanes::<S, 4>::WIDTH <= len {
            $body
            $at += Lanes::<S, 4>::WIDTH;
        }
        let $zero = Lanes::<S, 1>::zero($simd);
        while $at < len {
            $body
            $at += Lanes::<S, 1>::WIDTH;
        }
    };
}
pub(crate) use in_lanes;

/// The bound makes the closure an `FnOnce`. Any other kind is called through a shim, which may not be inlined.
#[inline(always)]
pub(crate) fn vectorize<R>(simd: impl Simd, body: impl FnOnce() -> R) -> R {
    simd.vectorize(body)
}

/// The instruction sets of this machine by name, best first.
fn available() -> impl Iterator<Item = (&'static str, Arch)> {
    let sets = [
        #[cfg(target_arch = "x86_64")]
        ("avx512", pulp::x86::V4::try_new().map(Arch::V4)),
        #[cfg(target_arch = "x86_64")]
        ("avx2", pulp::x86::V3::try_new().map(Arch::V3)),
        #[cfg(target_arch = "aarch64")]
        ("neon", pulp::aarch64::Neon::try_new().map(Arch::Neon)),
        ("scalar", Some(Arch::Scalar)),
    ];
    sets.into_iter().filter_map(|(name, set)| Some((name, set?)))
}

/// The best instruction set, or the one that the environment variable `GAUSSIAN_PROCESS_SIMD` names.
#[inline]
pub(crate) fn instruction_set() -> Arch {
    static CHOSEN: LazyLock<Arch> = LazyLock::new(|| {
        let wanted = std::env::var("GAUSSIAN_PROCESS_SIMD").unwrap_or_default();
        available().find(|(name, _)| *name == wanted).map_or_else(Arch::new, |(_, set)| set)
    });
    #[cfg(test)]
    if let Some(set) = UNDER_TEST.get() {
        return set;
    }
    *CHOSEN
}

#[cfg(test)]
thread_local!(static UNDER_TEST: std::cell::Cell<Option<Arch>> = const { std::cell::Cell::new(None) });

/// Runs `test` once for each instruction set of this machine, in a pool whose threads all use it.
#[cfg(test)]
pub(crate) fn on_each_instruction_set(test: impl Fn() + Sync) {
    for (_, set) in available() {
        let pool = rayon::ThreadPoolBuilder::new().num_threads(3).start_handler(move |_| UNDER_TEST.set(Some(set)));
        pool.build().unwrap().install(&test);
    }
}

/// The inner product of two slices of one length.
pub(crate) fn dot(a: &[f64], b: &[f64]) -> f64 {
    with_simd!(|simd| dot_on(simd, a, b))
}

#[inline(always)]
fn dot_on<S: Simd>(simd: S, a: &[f64], b: &[f64]) -> f64 {
    let (mut wide, mut narrow) = (Lanes::<S, 4>::zero(simd), Lanes::<S, 1>::zero(simd));
    let (a, b) = (a.chunks_exact(4 * S::F64_LANES), b.chunks_exact(4 * S::F64_LANES));
    for (a, b) in a.remainder().chunks(S::F64_LANES).zip(b.remainder().chunks(S::F64_LANES)) {
        narrow = narrow.load(a).mul_add(narrow.load(b), narrow);
    }
    for (a, b) in a.zip(b) {
        wide = wide.load(a).mul_add(wide.load(b), wide);
    }
    (wide.fold() + narrow).sum()
}

/// For each column v of a matrix with contiguous rows, adds vᵀ`weights` to `sums` and `sign` vᵀv to `squares`.
pub(crate) fn add_column_moments(
    matrix: ArrayView2<f64>,
    weights: &[f64],
    sums: &mut [f64],
    sign: f64,
    squares: &mut [f64],
) {
    if let (1, Some(column)) = (matrix.ncols(), matrix.as_slice()) {
        sums[0] += dot(column, weights);
        squares[0] += sign * dot(column, column);
    } else {
        with_simd!(|simd| add_column_moments_on(simd, matrix, weights, sums, sign, squares));
    }
}

#[inline(always)]
fn add_column_moments_on<S: Simd>(
    simd: S,
    matrix: ArrayView2<f64>,
    weights: &[f64],
    sums: &mut [f64],
    sign: f64,
    squares: &mut [f64],
) {
    in_lanes!(simd, matrix.ncols(), |at, zero| {
        let (mut sum, mut square) = (zero, zero);
        for (row, weight) in matrix.outer_iter().zip(weights) {
            let values = zero.load(&row.to_slice().expect("the rows are contiguous")[at..]);
            (sum, square) = (values.mul_add(zero.splat(*weight), sum), values.mul_add(values, square));
        }
        (zero.load(&sums[at..]) + sum).store(&mut sums[at..]);
        (zero.load(&squares[at..]) + square * sign).store(&mut squares[at..]);
    });
}

/// Adds `factor` times `x` to `y`.
pub(crate) fn add_scaled(y: &mut [f64], factor: f64, x: &[f64]) {
    with_simd!(|_simd| for (y, x) in y.iter_mut().zip(x) {
        *y += factor * x;
    });
}

/// Multiplies each of the `values` by its factor.
pub(crate) fn multiply(values: &mut [f64], factors: &[f64]) {
    with_simd!(|_simd| for (value, factor) in values.iter_mut().zip(factors) {
        *value *= factor;
    });
}
