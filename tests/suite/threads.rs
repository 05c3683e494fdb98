//! Calls that share threads with the user's own work.

use std::sync::Mutex;

use gaussian_process::kernel::Matern52;
use gaussian_process::{GaussianProcess, Kernel, Result};
use rayon::prelude::*;

use crate::support::{points, targets};

/// Large enough to share out its factorisation and its predictions.
fn model() -> Result<GaussianProcess> {
    let x = points(400, 2, 1);
    GaussianProcess::builder(Matern52::new(0.5)).noise_variance(0.01).build()?.condition(&x, &targets(&x, 0.1))
}

#[test]
fn a_lock_may_be_held_across_a_call_from_the_users_tasks() -> Result<()> {
    let (gp, queries) = (Mutex::new(model()?), points(2000, 2, 2));
    let pool = rayon::ThreadPoolBuilder::new().num_threads(12).build().unwrap();
    pool.install(|| {
        let expected = (model()?.predict(&queries)?, model()?.log_marginal_likelihood());
        (0..48).into_par_iter().try_for_each(|_| {
            let gp = gp.lock().unwrap();
            assert_eq!((gp.predict(&queries)?, model()?.log_marginal_likelihood()), expected);
            Ok(())
        })
    })
}

#[test]
fn a_panic_in_a_users_kernel_reaches_the_caller_from_any_thread() {
    /// Panics at one pair of points.
    #[derive(Clone, Debug)]
    struct Faulty(f64);
    impl Kernel for Faulty {
        fn eval(&self, a: &[f64], b: &[f64]) -> f64 {
            if a[0].max(b[0]) == self.0 && (a[0] - b[0]).abs() == 5.0 {
                std::panic::resume_unwind(Box::new(self.0));
            }
            (-(a[0] - b[0]).abs()).exp()
        }
    }
    let pool = rayon::ThreadPoolBuilder::new().num_threads(3).build().unwrap();
    let x: Vec<f64> = (0..900).map(f64::from).collect();
    for culprit in [20.0, 450.0, 830.0, 860.0, 890.0] {
        let condition = || GaussianProcess::new(Faulty(culprit))?.condition(&x, &x).map(drop);
        assert_eq!(pool.install(|| std::panic::catch_unwind(condition)).unwrap_err().downcast_ref(), Some(&culprit));
    }
}
