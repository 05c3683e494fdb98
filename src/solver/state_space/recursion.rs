//! The filter's or the smoother's recursion on several threads.
//!
//! Both forget where they started. So each thread but the first starts its share of the steps from a blank state, and
//! the true state then redoes only the pieces that come before the two agree to rounding. Under a kernel that never
//! forgets, such as `Cosine`, that is all of them, and nothing is gained or lost.

use std::ops::Range;

use super::kalman::State;
use crate::core::parallel::{self, blocks};

/// The pieces in one thread's share, and the fewest steps in a piece.
const PIECES: usize = 32;
const SHORTEST: usize = 8;

/// Carries `start` through the steps `0..len`, and returns the last state and the outputs in order. `piece` takes some
/// steps and the state before them.
pub(super) fn recurse<const N: usize, Output: Send>(
    len: usize,
    flops: usize,
    [start, blank]: [&State<N>; 2],
    piece: &(dyn Fn(Range<usize>, State<N>) -> (State<N>, Output) + Sync),
) -> (State<N>, Vec<Output>) {
    if len < 4 * SHORTEST || !parallel::is_worthwhile(flops) {
        let (end, output) = piece(0..len, start.clone());
        return (end, vec![output]);
    }
    let share = len.div_ceil(parallel::threads(flops));
    let guesses = parallel::map(flops, blocks(0..len, share), |steps| {
        let mut state = if steps.start == 0 { start } else { blank }.clone();
        let guess = |steps: Range<usize>| {
            let (end, output) = piece(steps.clone(), state.clone());
            (steps, std::mem::replace(&mut state, end.clone()), (end, output))
        };
        blocks(steps, (share / PIECES).max(SHORTEST)).map(guess).collect::<Vec<_>>()
    });
    let (mut state, mut outputs) = (start.clone(), Vec::new());
    for (steps, assumed, guess) in guesses.into_iter().flatten() {
        let (end, output) = if state.agrees_with(&assumed) { guess } else { piece(steps, state) };
        state = end;
        outputs.push(output);
    }
    (state, outputs)
}
