use ndarray::{Array1, Array2, Axis, aview1};
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

use super::refinement::Steps;
use super::*;
use crate::core::simd::on_each_instruction_set;
use crate::kernel::{Covariance, Matern52};
use crate::solver::Plan;

fn problem(rows: usize, rng: &mut StdRng) -> Result<(Problem, Vec<Vec<f64>>)> {
    let x = Array2::from_shape_simple_fn((rows, 5), || rng.random::<f64>());
    let kernel = Arc::new(Covariance::new(&(1.0 * Matern52::new(0.8)).into_checked_parts()?, 5)?);
    let waves = x.map_axis(Axis(1), |point| (2.0 * point.sum()).sin() + 0.1 * rng.random::<f64>());
    Ok((Problem::new(kernel, Arc::new(Points::new(x.view())), 1e-3, None), vec![waves.to_vec(), vec![1.0; rows]]))
}

/// The means under both columns, and the first one's slopes.
fn means(predictor: &dyn Predictor, kernel: &Covariance, queries: &Array2<f64>) -> Result<[Array1<f64>; 3]> {
    let ([mut first, mut second], mut slopes) = ([0; 2].map(|_| vec![0.0; queries.nrows()]), 0.0 * queries);
    predictor.predict(kernel, queries.view(), &mut [&mut first, &mut second], None)?;
    predictor.slopes(queries.view(), &mut [slopes.view_mut()], (0.0 * queries).view_mut())?;
    Ok([first.into(), second.into(), slopes.into_iter().collect()])
}

/// `Solver::scalable` iterates only past 12,000 rows, so here a poor hybrid is made to.
#[test]
fn conjugate_gradients_bring_every_mean_near_the_exact_one() -> Result<()> {
    let rng = &mut StdRng::seed_from_u64(1);
    let ((problem, targets), queries) = (problem(700, rng)?, Array2::from_shape_simple_fn((40, 5), || rng.random()));
    let layout = Layout::new(&problem, Sizes { inducing: 20, neighbours: 5 }, true)?;
    let predictor = |iterates| -> Result<Arc<dyn Predictor>> {
        let factor = Factor::new(problem.clone(), &layout)?;
        let loss = factor.losses(10, 1, 0.0)?[0];
        factor.steps.get_or_init(|| Ok(Box::new(Steps { richer: None, dense: None, iterates, loss })));
        Ok(Arc::new(factor).solve(targets.clone()).predictor())
    };
    let all = [predictor(false)?, predictor(true)?, Plan::Dense.solve(problem.clone(), targets.clone())?.predictor()];
    let [plain, refined, exact] = all.each_ref().map(|predictor| means(&**predictor, &problem.kernel, &queries));
    let refined = refined?;
    for ((plain, refined), exact) in plain?.iter().zip(&refined).zip(exact?) {
        let [before, after] = [plain, refined].map(|found| (found - &exact).pow2().sum());
        assert!(after < 0.1 * before, "{after} is left of {before}");
    }

    // Joint predictions and draws move by as much as the mean.
    let mut joint = vec![0.0; 40];
    all[1].joint(queries.view(), &mut [&mut joint])?;
    assert!((&aview1(&joint) - &refined[0]).abs().sum() < 1e-10);
    let deviations = |predictor: &dyn Predictor| -> Result<Array2<f64>> {
        let mut draws = Array2::zeros((2, 40));
        predictor.sample(queries.view(), draws.view_mut(), &mut StdRng::seed_from_u64(2))?;
        Ok(draws - &means(predictor, &problem.kernel, &queries)?[0])
    };
    assert!((deviations(&*all[0])? - deviations(&*all[1])?).abs().sum() < 1e-10);
    Ok(())
}

/// The sizes lie on both sides of a register, a tile and a pass over the loadings.
#[test]
fn all_neighbours_are_exact_on_every_instruction_set() {
    let check = |rows: usize, inducing: usize| -> Result<()> {
        let rng = &mut StdRng::seed_from_u64(3);
        let ((problem, targets), points) = (problem(rows, rng)?, problem(inducing, rng)?.0.x);
        let graph = Graph::new(&problem, rows)?.into();
        let (plan, queries) = (Plan::Hybrid(Layout { graph, inducing: Some(points), refines: false }), Array2::eye(5));
        let [found, exact] = [plan, Plan::Dense].map(|plan| -> Result<Array1<f64>> {
            let solution = plan.solve(problem.clone(), targets.clone())?;
            let (Gradient { kernel, noise }, factor) = (solution.gradient()?, solution.factorisation());
            let means = means(&*solution.clone().predictor(), &problem.kernel, &queries)?.into_iter().flatten();
            let numbers = [kernel, noise, factor.left_out().precisions, vec![factor.complexity()]].concat();
            Ok(numbers.into_iter().chain(solution.gram()).chain(means).collect())
        });
        approx::assert_relative_eq!(found?.to_vec()[..], exact?.to_vec()[..], epsilon = 1e-8, max_relative = 1e-8);
        Ok(())
    };
    let sizes = [(1, 1), (7, 9), (16, 32), (35, 265)];
    on_each_instruction_set(|| sizes.into_iter().for_each(|(rows, inducing)| check(rows, inducing).unwrap()));
}
