//! A recursion on several threads.
//!
//! The filter and the smoother forget where they started. So each thread but the first starts its share of the steps
//! from a blank state, and the true state then redoes only the legs that come before the two agree to rounding. Under a
//! kernel that never forgets, such as `Cosine`, that is all of them, and nothing is gained or lost.

use std::ops::Range;

use crate::core::parallel::{self, blocks};

/// The legs in one thread's share, and the fewest steps in a leg.
const LEGS: usize = 32;
const SHORTEST: usize = 8;

pub(super) trait Baton: Clone + Send + Sync {
    /// Whether the two differ only by rounding.
    fn agrees_with(&self, other: &Self) -> bool;
}

/// Carries `start` through the steps `0..len`, and returns the last state and the outputs in order. `leg` takes some
/// steps and the state before them.
pub(super) fn relay<State: Baton, Output: Send>(
    len: usize,
    flops: usize,
    [start, blank]: [&State; 2],
    leg: impl Fn(Range<usize>, &State) -> (State, Output) + Sync,
) -> (State, Vec<Output>) {
    if !parallel::is_worthwhile(flops) || len < 4 * SHORTEST {
        let (end, output) = leg(0..len, start);
        return (end, vec![output]);
    }
    let share = len.div_ceil(parallel::threads(flops));
    let guesses = parallel::map(flops, blocks(0..len, share), |steps| {
        let mut state = if steps.start == 0 { start } else { blank }.clone();
        let guess = |steps: Range<usize>| {
            let (end, output) = leg(steps.clone(), &state);
            (steps, std::mem::replace(&mut state, end.clone()), (end, output))
        };
        blocks(steps, (share / LEGS).max(SHORTEST)).map(guess).collect::<Vec<_>>()
    });
    let (mut state, mut outputs) = (start.clone(), Vec::new());
    for (steps, assumed, guess) in guesses.into_iter().flatten() {
        let (end, output) = if state.agrees_with(&assumed) { guess } else { leg(steps, &state) };
        state = end;
        outputs.push(output);
    }
    (state, outputs)
}

/// Whether two numbers agree to rounding, beside themselves and this scale.
pub(super) fn are_close(a: f64, b: f64, scale: f64) -> bool {
    (a - b).abs() <= 1e-13 * (a.abs() + scale)
}
