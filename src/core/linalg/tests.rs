//! Every routine against plain code, on each instruction set, on both sides of each boundary.

use std::borrow::Cow;
use std::ops::Range;

use approx::assert_relative_eq;
use ndarray::{Array2, ArrayView2, s};
use rand::{RngExt, SeedableRng, rngs::StdRng};

use super::*;
use crate::core::simd::on_each_instruction_set;

const SIZES: [usize; 19] = [0, 1, 2, 3, 4, 5, 8, 9, 13, 25, 31, 32, 33, 63, 64, 65, 128, 129, 263];

fn random(rows: usize, columns: usize) -> Array2<f64> {
    let mut rng = StdRng::seed_from_u64((rows * 1000 + columns) as u64);
    Array2::from_shape_simple_fn((rows, columns), || rng.random_range(-1.0..1.0))
}

fn definite(size: usize) -> Array2<f64> {
    let root = random(size, 40);
    root.dot(&root.t()) / 40.0 + Array2::<f64>::eye(size)
}

/// A squared-exponential covariance on an even grid.
fn smooth(size: usize, spacing: f64) -> Array2<f64> {
    Array2::from_shape_fn((size, size), |(i, j)| (-0.5 * (i.abs_diff(j) as f64 * spacing).powi(2)).exp())
}

#[track_caller]
fn assert_close(actual: &Array2<f64>, expected: &Array2<f64>, tolerance: f64) {
    assert_eq!(actual.dim(), expected.dim());
    actual.iter().zip(expected).for_each(|(a, b)| assert_relative_eq!(a, b, epsilon = tolerance));
}

#[track_caller]
fn assert_factors(factor: &Factor, a: ArrayView2<f64>) {
    let lower = factor.lower().unwrap();
    assert!(lower.indexed_iter().all(|((i, j), entry)| j <= i || *entry == 0.0));
    assert!(factor.diagonal().eq(lower.diag().iter().copied()));
    assert_close(&lower.dot(&lower.t()), &a.to_owned(), 1e-13);
}

fn square_of(root: &Root, size: usize) -> Array2<f64> {
    let mut transposed = Array2::zeros((root.rank(), size));
    root.apply(Array2::eye(root.rank()).view(), transposed.view_mut());
    transposed.t().dot(&transposed)
}

fn tolerances(a: &Array2<f64>) -> Vec<f64> {
    (&a.diag() * (a.nrows() as f64 * f64::EPSILON)).to_vec()
}

fn root_of(a: &Array2<f64>) -> Result<Root, Failure> {
    Root::new(&a.view(), &tolerances(a))
}

#[test]
fn factor_and_inverse_reproduce_the_matrix() {
    on_each_instruction_set(|| {
        for size in SIZES {
            let a = definite(size);
            let factor = Factor::new(&a.view()).unwrap();
            assert_factors(&factor, a.view());
            let inverse = factor.inverse().unwrap();
            assert_close(&inverse.dot(&a), &Array2::eye(size), 1e-13);
            let diagonal = factor.inverse_diagonal();
            assert_relative_eq!(diagonal[..], inverse.diag().to_vec()[..], epsilon = 1e-13);
        }
    });
}

#[test]
fn solves_undo_products_in_any_units() {
    on_each_instruction_set(|| {
        for size in SIZES {
            let factor = Factor::new(&definite(size).view()).unwrap();
            let lower = factor.lower().unwrap();
            for count in [0, 1, 2, 3, 8, 9, 17, 25, 32, 33, 70] {
                let x = random(size, count);
                let units = ndarray::Array1::from_shape_fn(count, |j| [1e-250, 1.0, 1e250][j % 3]);
                let (mut forward, mut backward) = (lower.dot(&x) * &units, lower.t().dot(&x) * &units);
                factor.forward_many(forward.view_mut());
                factor.backward_many(backward.view_mut());
                assert_close(&(forward / &units), &x, 1e-13);
                assert_close(&(backward / &units), &x, 1e-13);
            }
        }
    });
}

#[test]
fn groups_of_panels_agree_with_products() {
    let (a, x) = (definite(1100), random(1100, 70));
    let (part, mut b) = (Factor::new(&a.slice(s![..70, ..70])).unwrap(), a.dot(&x));
    let factor = part.extend(&a.view()).unwrap();
    assert!(factor.block_width() > 32);
    assert_close(&factor.inverse().unwrap().dot(&b), &x, 1e-12);
    factor.forward_many(b.view_mut());
    factor.backward_many(b.view_mut());
    assert_close(&b, &x, 1e-12);
}

#[test]
fn sizes_that_a_back_end_may_take_over_factor_and_fail_alike() {
    for size in [512, 545] {
        let mut a = definite(size);
        assert_factors(&Factor::new(&a.view()).unwrap(), a.view());
        assert_close(&Factor::new(&a.view()).unwrap().inverse().unwrap().dot(&a), &Array2::eye(size), 1e-12);
        for entry in [10.0, f64::NAN] {
            (a[[500, 7]], a[[7, 500]]) = (entry, entry);
            assert!(matches!(Factor::new(&a.view()), Err(Failure::Pivot { row: 500, .. })));
        }
    }
}

#[test]
fn extending_reads_only_new_rows_and_leaves_the_old_factor() {
    on_each_instruction_set(|| {
        let (a, mut factor) = (definite(300), Factor::default());
        for size in [0, 1, 2, 7, 31, 32, 33, 34, 34, 60, 64, 96, 101, 103, 300] {
            let (mut known, old) = (a.slice(s![..size, ..size]).to_owned(), factor.clone());
            known.slice_mut(s![..old.size(), ..old.size()]).fill(1.0);
            factor = old.extend(&known.view()).unwrap();
            assert_factors(&factor, a.slice(s![..size, ..size]));
            assert_factors(&old, a.slice(s![..old.size(), ..old.size()]));
        }
    });
}

#[test]
fn the_first_bad_pivot_is_reported() {
    on_each_instruction_set(|| {
        for (bad, entry) in [(0, 0.0), (31, -1.0), (32, f64::NAN), (150, f64::INFINITY), (299, -1.0)] {
            let mut a = definite(300);
            a[[299, 299]] = -2.0;
            a[[bad, bad]] = entry;
            assert!(matches!(Factor::new(&a.view()), Err(Failure::Pivot { row, .. }) if row == bad));
        }
    });
}

#[test]
fn nothing_decays_into_subnormal_numbers() {
    for variance in [1e-30, 1.0, 1e30] {
        let a = (smooth(400, 2.0) + Array2::<f64>::eye(400) * 0.01) * variance;
        let factor = Factor::new(&a.view()).unwrap();
        let inverse = factor.inverse().unwrap();
        assert!(
            factor.lower().unwrap().iter().chain(&inverse).all(|entry| *entry == 0.0 || (entry * entry).is_normal())
        );
        assert_close(&inverse.dot(&a), &Array2::eye(400), 1e-13);
    }
}

#[test]
fn extreme_scales_lose_nothing() {
    for scale in [1e-280, 1e280] {
        let factor = Factor::new(&(definite(40) * scale).view()).unwrap();
        assert_close(&(factor.inverse().unwrap() * scale).dot(&definite(40)), &Array2::eye(40), 1e-13);
    }
}

#[test]
fn roots_find_the_rank_of_rows_of_any_scale() {
    on_each_instruction_set(|| {
        for (size, rank) in [(0, 0), (1, 1), (5, 0), (5, 2), (40, 40), (200, 3), (200, 120), (263, 400)] {
            let mut factors = random(size, rank);
            factors.slice_mut(s![..usize::from(rank < size), ..]).fill(0.0);
            let scales = Array2::from_shape_fn((size, size), |(i, j)| 1e10f64.powi((i % 5 + j % 5) as i32 - 4));
            let a = factors.dot(&factors.t());
            let scaled = &a * &scales;
            let revealing = Root::revealing(&scaled.view(), &tolerances(&scaled)).unwrap();
            assert_eq!(revealing.rank(), rank.min(size));
            for root in [revealing, root_of(&scaled).unwrap()] {
                assert_close(&(square_of(&root, size) / &scales), &a, 1e-11);
            }
        }
    });
}

#[test]
fn revealing_roots_notice_one_missing_dimension() {
    for size in 2..80 {
        let factors = random(size, size - 1);
        let a = factors.dot(&factors.t());
        assert_eq!(Root::revealing(&a.view(), &tolerances(&a)).unwrap().rank(), size - 1);
    }
}

#[test]
fn roots_need_no_pivoting_for_a_few_rows_that_nearly_repeat() {
    on_each_instruction_set(|| {
        for repeats in [1, 3, 37] {
            let x = |i: usize| if i % 9 == 8 && i / 9 < repeats { (i - 2) as f64 + 1e-7 } else { i as f64 };
            let a = Array2::from_shape_fn((400, 400), |(i, j)| (-0.5 * (x(i) - x(j)).powi(2)).exp());
            let root = root_of(&a).unwrap();
            assert_eq!(root.rank(), 400);
            assert_close(&square_of(&root, 400), &a, 400.0 * f64::EPSILON);
        }
    });
}

#[test]
fn roots_of_smooth_covariances_are_exact_to_rounding() {
    for spacing in [0.001, 0.03, 0.2, 0.3, 1.0] {
        let a = smooth(400, spacing);
        assert_close(&square_of(&root_of(&a).unwrap(), 400), &a, 500.0 * f64::EPSILON);
    }
}

#[test]
fn roots_are_exact_to_rounding_on_the_verge_of_singularity() {
    for (size, step) in (20..80).step_by(3).flat_map(|size| (0..20).map(move |step| (size, step))) {
        let x = random(size, 1) * (1.1f64.powi(step) * size as f64 / 16.0);
        let a = (&x - &x.t()).mapv(|lag| (-0.5 * lag * lag).exp());
        assert_close(&square_of(&root_of(&a).unwrap(), size), &a, 2.0 * size as f64 * f64::EPSILON);
    }
}

#[test]
fn roots_of_low_rank_never_form_the_matrix() {
    /// cos(i − j), which has rank 2.
    struct Wave;
    impl Entries for Wave {
        fn size(&self) -> usize {
            200_000
        }
        fn flops_per_entry(&self) -> usize {
            100
        }
        fn diagonal(&self) -> Cow<'_, [f64]> {
            vec![1.0; self.size()].into()
        }
        fn fill(&self, rows: Range<usize>, columns: Range<usize>, out: &mut [f64]) {
            let lags = rows.flat_map(|i| columns.clone().map(move |j| i.abs_diff(j)));
            out.iter_mut().zip(lags).for_each(|(entry, lag)| *entry = (lag as f64).cos());
        }
    }
    assert_eq!(Root::new(&Wave, &vec![200_000.0 * f64::EPSILON; 200_000]).unwrap().rank(), 2);
    assert!(matches!(Factor::new(&Wave), Err(Failure::Memory(OutOfMemory { bytes: 320_000_000_000 }))));
}

#[test]
fn truncated_roots_take_the_least_explained_row_next() {
    let root = Root::truncated(&smooth(101, 0.02).view(), &[1e-14; 101], 3).unwrap();
    assert_eq!(root.pivots(), [0, 100, 50]);
}

#[test]
fn roots_refuse_what_is_no_covariance() {
    for entry in [1.001, f64::NAN, f64::INFINITY] {
        assert!(matches!(root_of(&ndarray::array![[1.0, entry], [entry, 1.0]]), Err(Failure::Pivot { row: 1, .. })));
        assert!(matches!(root_of(&ndarray::array![[-entry]]), Err(Failure::Pivot { row: 0, .. })));
    }
}

#[test]
fn products_match_plain_code_in_any_layout() {
    on_each_instruction_set(|| {
        for (rows, depth, columns) in [(0, 3, 2), (3, 0, 2), (1, 9, 40), (33, 5, 1), (150, 270, 131)] {
            let (a, b) = (random(depth, rows), random(depth, 2 * columns));
            let (a, b) = (a.t(), b.slice(s![..;-1, ..;2]));
            let mut out = Array2::ones((rows, columns));
            multiply_add(out.view_mut(), -2.0, a, b);
            assert_close(
                &out,
                &Array2::from_shape_fn(out.dim(), |(i, j)| 1.0 - 2.0 * a.row(i).dot(&b.column(j))),
                1e-12,
            );
            let mut gram = Array2::ones((columns, columns));
            add_gram(gram.view_mut(), 0.5, b);
            assert_close(&gram, &(b.t().dot(&b) * 0.5 + 1.0), 1e-12);
            assert_eq!(gram, gram.t());
        }
    });
}

#[test]
fn arrays_hold_every_entry() {
    on_each_instruction_set(|| {
        for size in SIZES.into_iter().chain([777]) {
            let a = Array2::from_shape_fn((size, size), |(i, j)| (i.max(j) * size + i.min(j)) as f64);
            assert_eq!(to_array(&a.view()).unwrap(), a);
        }
    });
}

#[test]
fn oversized_matrices_are_refused() {
    assert_eq!(zeros(1_000_000, 1_000_000).unwrap_err().bytes, 8_000_000_000_000);
    assert!(zeros(usize::MAX, usize::MAX).is_err());
}
