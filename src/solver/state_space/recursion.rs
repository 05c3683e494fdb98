//! The filter's or the smoother's recursion on several threads.
//!
//! Both forget where they started. So each thread but the first starts its share of the steps from a blank state, and
//! the true state then redoes only the pieces that come before the two agree to rounding. Under a kernel that forgets
//! slowly that is all of them, and nothing is gained or lost.

use std::ops::Range;

use crate::core::parallel::{self, blocks};

/// The pieces in one thread's share, and the fewest steps in a piece.
const PIECES: usize = 32;
const SHORTEST: usize = 8;

/// Takes some steps and the state before them, and gives the state after them and an output.
type Piece<'a, Output> = &'a (dyn Fn(Range<usize>, &[f64]) -> (Vec<f64>, Output) + Sync);

/// Carries the state `start`, whose matrix has this `size`, through the steps `0..len`, and returns the last state and
/// the outputs in order.
pub(super) fn recurse<Output: Send>(
    len: usize,
    flops: usize,
    size: usize,
    [start, blank]: [&[f64]; 2],
    piece: Piece<Output>,
) -> (Vec<f64>, Vec<Output>) {
    if len < 4 * SHORTEST || !parallel::is_worthwhile(flops) {
        let (end, output) = piece(0..len, start);
        return (end, vec![output]);
    }
    let share = len.div_ceil(parallel::threads(flops));
    let guesses = parallel::map(flops, blocks(0..len, share), |steps| {
        let mut state = if steps.start == 0 { start } else { blank }.to_vec();
        let guess = |steps: Range<usize>| {
            let (end, output) = piece(steps.clone(), &state);
            (steps, std::mem::replace(&mut state, end.clone()), (end, output))
        };
        blocks(steps, (share / PIECES).max(SHORTEST)).map(guess).collect::<Vec<_>>()
    });
    let (mut state, mut outputs) = (start.to_vec(), Vec::new());
    for (steps, assumed, guess) in guesses.into_iter().flatten() {
        let (end, output) = if agree(size, &state, &assumed) { guess } else { piece(steps, &state) };
        state = end;
        outputs.push(output);
    }
    (state, outputs)
}

/// Whether two states differ only by rounding.
fn agree(size: usize, a: &[f64], b: &[f64]) -> bool {
    let scale = |i: usize| if i < size { a[i * size + i].abs().sqrt() } else { 1.0 };
    (0..a.len()).all(|at| (a[at] - b[at]).abs() <= 1e-13 * (a[at].abs() + scale(at / size) * scale(at % size)))
}
