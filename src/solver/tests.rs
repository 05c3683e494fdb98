use approx::assert_relative_eq;
use ndarray::{Array1, Array2, array};

use super::*;
use crate::kernel::Matern32;

fn problem(rows: usize) -> Result<(Problem, Vec<Vec<f64>>)> {
    let x = Array2::from_shape_fn((rows, 1), |(i, _)| (i.max(2) as f64 * 2f64.sqrt()).fract());
    let kernel = Arc::new(Covariance::new(&(1.0 * Matern32::new(0.2)).into_checked_parts()?, 1)?);
    let targets = [3.0, 70.0].map(|rate| (0..rows).map(|i| (rate * x[[i, 0]] + 0.1 * i as f64).sin()).collect());
    Ok((Problem::new(kernel, Arc::new(Points::new(x.view())), 0.1, None), targets.into()))
}

/// The means, jointly too, and their slopes, under each of the first columns.
fn predictions(solution: &Arc<dyn Solution>, columns: usize) -> Result<Vec<Vec<f64>>> {
    let (predictor, queries) = (solution.clone().predictor(), array![[0.3], [-0.1], [1.2]]);
    let mut all = vec![vec![0.0; 12]; columns];
    let kernel = solution.factorisation().problem().kernel;
    for (call, mut variance) in [None, Some([0.0; 3])].into_iter().enumerate() {
        let mut means: Vec<_> = all.iter_mut().map(|all| &mut all[3 * call..][..3]).collect();
        predictor.predict(&kernel, queries.view(), &mut means, variance.as_mut().map(|all| &mut all[..]))?;
    }
    predictor.joint(queries.view(), &mut all.iter_mut().map(|all| &mut all[6..9]).collect::<Vec<_>>())?;
    let mut slopes: Vec<_> = all.iter_mut().flat_map(|all| ArrayViewMut2::from_shape((3, 1), &mut all[9..])).collect();
    predictor.slopes(queries.view(), &mut slopes, Array2::zeros((3, 1)).view_mut())?;
    Ok(all)
}

#[test]
fn columns_together_equal_columns_apart() -> Result<()> {
    let (problem, targets) = problem(150)?;
    let close = |a: &[f64], b: &[f64]| assert_relative_eq!(a, b, epsilon = 1e-8, max_relative = 1e-8);
    for solver in [Solver::dense(), Solver::state_space(), Solver::sparse(9), Solver::vecchia(4), Solver::hybrid(9, 4)]
    {
        let both = solver.plan(&problem)?.solve(problem.clone(), targets.clone())?;
        let slopes = |of: &dyn Solution| of.gradient().map(|of| Array1::from([of.kernel, of.noise].concat()));
        let mut expected = -slopes(&*both.factorisation().solve(vec![vec![0.0; 150]]))?;
        for (index, column) in targets.iter().enumerate() {
            let alone = both.factorisation().solve(vec![column.clone()]);
            let picked = both.combined(Array2::from_shape_fn((2, 1), |(i, _)| f64::from(i == index)).view());
            close(&both.weights(index), &alone.weights(0));
            close(&[both.gram()[[0, index]]], &[crate::core::vectors::dot(&targets[0], &alone.weights(0))]);
            close(&predictions(&both, 2)?[index], &predictions(&alone, 1)?[0]);
            close(&predictions(&picked, 1)?[0], &predictions(&alone, 1)?[0]);
            expected += &slopes(&*alone)?;
        }
        close(&slopes(&*both)?.to_vec(), &expected.to_vec());
    }
    Ok(())
}
