//! One generic source for AVX-512, AVX2, NEON and plain code, chosen at run time.
//!
//! Everything between [`with_simd`] and the arithmetic must be `#[inline(always)]`, closures included: a function
//! that is not inlined is compiled without the instruction set.

mod functions;
mod lanes;
mod real;

use std::sync::LazyLock;

pub(crate) use lanes::Lanes;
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
        $crate::core::simd::Vectorise::vectorise(
            $simd,
            #[inline(always)]
            || $body,
        )
    };
}
pub(crate) use with_simd;

/// Runs `body` at every step along `0..len`: four registers at a time, then single ones, the last perhaps partly used.
macro_rules! in_lanes {
    ($simd:ident, $len:expr, |$at:ident, $zero:ident| $body:block) => {{
        let (mut $at, len) = (0, $len);
        let $zero = Lanes::<_, 4>::zero($simd);
        while $at + $zero.width() <= len {
            $body
            $at += $zero.width();
        }
        let $zero = Lanes::<_, 1>::zero($simd);
        while $at < len {
            $body
            $at += $zero.width();
        }
    }};
}
pub(crate) use in_lanes;

/// As `pulp`'s `vectorize`, which passes the body through several layers and has the compiler optimise it in each.
pub(crate) trait Vectorise {
    /// The bound makes the closure an `FnOnce`. Any other kind is called through a shim, which may not be inlined.
    fn vectorise<R>(self, body: impl FnOnce() -> R) -> R;
}

macro_rules! vectorise {
    ($set:ty $(, $features:literal)*) => {
        impl Vectorise for $set {
            #[inline(always)]
            #[expect(unsafe_code)]
            fn vectorise<R>(self, body: impl FnOnce() -> R) -> R {
                #[inline(never)]
                $(#[target_feature(enable = $features)])*
                unsafe fn run<R>(body: impl FnOnce() -> R) -> R {
                    body()
                }
                // SAFETY: `pulp` gives out a value of this type only if the processor has these features.
                unsafe { run(body) }
            }
        }
    };
}
#[cfg(target_arch = "x86_64")]
vectorise!(pulp::x86::V4, "avx2,bmi1,bmi2,fma,lzcnt,popcnt", "avx512f,avx512bw,avx512cd,avx512dq,avx512vl");
#[cfg(target_arch = "x86_64")]
vectorise!(pulp::x86::V3, "avx2,bmi1,bmi2,fma,lzcnt,popcnt");
#[cfg(target_arch = "aarch64")]
vectorise!(pulp::aarch64::Neon, "neon");
vectorise!(pulp::Scalar);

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
