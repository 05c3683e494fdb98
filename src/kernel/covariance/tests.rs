//! Tiles of slopes, against differences.

use ndarray::Array2;

use crate::core::simd::on_each_instruction_set;
use crate::input::Points;
use crate::kernel::*;

/// Four points, of which two are the same, each with its value and both slopes. Column 2 holds codes.
fn readings() -> Array2<f64> {
    let points = [[0.3, 0.9, 0.0], [0.8, 0.2, 1.0], [0.3, 0.9, 0.0], [0.5, 0.4, 1.0]];
    Array2::from_shape_fn((12, 4), |(i, j)| if j < 3 { points[i / 3][j] } else { (i % 3) as f64 })
}

fn kernels() -> Vec<Composite> {
    let plane = [
        1.0 * Rbf::ard([0.7, 0.4]).rotated(0.4),
        1.0 * Matern52::new(90.0).on_sphere(),
        Matern32::ard([0.6, 1.1]) + Constant::new(0.5),
        Matern::new(0.8, 2.7) * Cosine::ard([1.3, -2.0]),
        RationalQuadratic::new(0.7, 1.2) * (Periodic::ard([0.9, 1.4], 0.8) + Polynomial::new(3).with_offset(0.2)),
        Oscillator::new(3.0, 2.0).on_columns([1]) * Linear::new().with_bias_variance(0.3).with_offset(0.1),
    ];
    let of_codes = (Coregion::new() + Matern12::new(2.0)).on_columns([2]) * Rbf::new(0.6).on_columns([0, 1]);
    let others = [of_codes, 1.0 * Matern52::ard([0.6, 0.9, 1.5]).categorical([2])];
    plane.into_iter().map(|kernel| kernel.on_columns([0, 1])).chain(others).collect()
}

fn prepared(parts: &Tree<Part>) -> Covariance {
    Covariance::new(parts, 3).unwrap().with_slopes_along(|column| column < 2).unwrap()
}

fn matrix(kernel: &Covariance, a: &Array2<f64>, b: &Array2<f64>) -> Array2<f64> {
    let mut matrix = Array2::zeros((a.nrows(), b.nrows()));
    kernel.fill_block(Points::new(a.view()).all(), Points::new(b.view()).all(), matrix.view_mut());
    matrix
}

#[track_caller]
fn assert_near(found: f64, expected: f64, tolerance: f64, kernel: &Composite) {
    assert!((found - expected).abs() <= tolerance * (1.0 + expected.abs()), "{found} is not {expected}: {kernel:?}");
}

#[test]
fn covariances_are_differences_of_eval() {
    // Matern32's second difference at one point is only of the first order in the step.
    const STEP: f64 = 2e-5;
    let (x, stencil) = (readings(), |row: ndarray::ArrayView1<f64>| {
        let moved =
            |step: f64| -> Vec<f64> { (0..3).map(|j| row[j] + f64::from(row[3] == (j + 1) as f64) * step).collect() };
        let ends = [(moved(STEP), 0.5 / STEP), (moved(-STEP), -0.5 / STEP)];
        if row[3] == 0.0 { vec![(moved(0.0), 1.0)] } else { ends.to_vec() }
    });
    on_each_instruction_set(|| {
        for kernel in kernels() {
            let prepared = prepared(&kernel.clone().into_checked_parts().unwrap());
            let (matrix, variances) = (matrix(&prepared, &x, &x), prepared.variances(Points::new(x.view()).all()));
            for ((i, j), found) in matrix.indexed_iter() {
                let of_left = |(a, left): &(Vec<f64>, f64)| -> f64 {
                    stencil(x.row(j)).iter().map(|(b, right)| left * right * kernel.eval(a, b)).sum()
                };
                assert_near(*found, stencil(x.row(i)).iter().map(of_left).sum(), 1e-4, &kernel);
            }
            assert_eq!(variances.unwrap(), matrix.diag().to_vec());
        }
    });
}

#[test]
fn derivatives_by_parameters_and_points_are_differences_of_tiles() {
    const STEP: f64 = 1e-6;
    let x = readings();
    let u = ndarray::Array1::from_shape_fn(12, |i| (3.0 * i as f64).cos());
    let weights: Vec<f64> = u.iter().flat_map(|u| [*u; 12]).collect();
    for kernel in kernels() {
        let (mut parts, points) = (kernel.clone().into_checked_parts().unwrap(), Points::new(x.view()));
        parts.leaves_mut().into_iter().for_each(|part| part.adopt(x.slice(ndarray::s![.., ..3]), true).unwrap());
        let (pairs, whole) = (Pairs::grid(points.all(), points.all()), prepared(&parts));
        let [mut gradient, mut products] = [1, 12].map(|width| vec![0.0; whole.parameter_count * width]);
        whole.add_gradient(pairs, &weights, &mut gradient);
        whole.add_products(pairs, u.as_slice().unwrap(), &mut products);
        for (index, products) in products.chunks(12).enumerate() {
            let [above, below] = [STEP, -STEP].map(|step| {
                let mut moved = parts.clone();
                moved.leaves_mut().into_iter().flat_map(Part::parameters_mut).nth(index).unwrap().value += step;
                u.dot(&matrix(&prepared(&moved), &x, &x))
            });
            let expected = (above - below) / (2.0 * STEP);
            products.iter().zip(&expected).for_each(|(found, expected)| assert_near(*found, *expected, 1e-6, &kernel));
            assert_near(gradient[index], expected.sum(), 1e-6, &kernel);
        }

        let (queries, mut slopes) = (&x + &ndarray::array![0.01, 0.02, 0.0, 0.0], vec![0.0; 4 * 12]);
        let moved = Points::new(queries.view());
        whole.add_slopes(Pairs::grid(points.all(), moved.all()), &mut [(&weights, &mut slopes)]);
        for (slopes, step) in slopes.chunks(12).zip((Array2::<f64>::eye(4) * STEP).rows()).take(2) {
            let change = matrix(&whole, &x, &(&queries + &step)) - matrix(&whole, &x, &(&queries - &step));
            let expected = u.dot(&change) / (2.0 * STEP);
            slopes.iter().zip(expected).for_each(|(found, expected)| assert_near(*found, expected, 1e-6, &kernel));
        }
    }
}

#[test]
fn rough_kernels_are_refused_by_name() {
    for rough in [Matern12::new(1.0).boxed(), Matern::new(1.0, 1.0).boxed(), White::new(1.0).boxed()] {
        let parts = (Rbf::new(1.0) + rough.named("ripples")).into_checked_parts().unwrap();
        let message = Covariance::new(&parts, 2).unwrap().with_slopes_along(|_| true).unwrap_err().to_string();
        assert!(message.contains("ripples is too rough"), "{message}");
    }
}
