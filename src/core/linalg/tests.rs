//! Roots and products, which the public interface shows only through random draws.

use approx::assert_relative_eq;
use ndarray::{Array2, s};
use rand::{RngExt, SeedableRng, rngs::StdRng};

use super::*;
use crate::core::simd::on_each_instruction_set;

fn random(rows: usize, columns: usize) -> Array2<f64> {
    let mut rng = StdRng::seed_from_u64((rows * 1000 + columns) as u64);
    Array2::from_shape_simple_fn((rows, columns), || rng.random_range(-1.0..1.0))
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

fn square_of(root: &Root, size: usize) -> Array2<f64> {
    let mut transposed = Array2::zeros((root.rank(), size));
    root.apply(Array2::eye(root.rank()).view(), transposed.view_mut());
    transposed.t().dot(&transposed)
}

fn tolerances(a: &Array2<f64>) -> Vec<f64> {
    (&a.diag() * (a.nrows() as f64 * f64::EPSILON)).to_vec()
}

fn root_of(a: &Array2<f64>) -> Result<Root, Failure> {
    Root::new(&a.view(), &tolerances(a)).and_then(|root| root.defect().map_or(Ok(root), Err))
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
fn truncated_roots_take_the_least_explained_row_next() {
    let root = Root::truncated(&smooth(101, 0.02).view(), &[1e-14; 101], 3).unwrap();
    assert_eq!(root.pivots(), [0, 100, 50]);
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
            let mut backwards = Array2::ones((columns, rows));
            multiply_add(backwards.slice_mut(s![..;-1, ..;-1]).reversed_axes(), -2.0, a, b);
            assert_close(&backwards.slice(s![..;-1, ..;-1]).t().to_owned(), &out, 1e-12);
            let mut gram = Array2::ones((columns, columns));
            add_gram(gram.view_mut(), 0.5, b);
            assert_close(&gram, &(b.t().dot(&b) * 0.5 + 1.0), 1e-12);
            assert_eq!(gram, gram.t());
        }
    });
}
