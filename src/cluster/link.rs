//! Messages on MPI. Before each collective step the ranks meet, in one small reduction, to learn that none has failed
//! and that all are at the same step. So no rank waits for one that has left.

use std::cell::Cell;
use std::fmt::{self, Debug};
use std::hash::{DefaultHasher, Hash, Hasher};

use mpi::Count;
use mpi::collective::SystemOperation;
use mpi::datatype::{Partition, PartitionMut};
use mpi::topology::SimpleCommunicator;
use mpi::traits::{Communicator, CommunicatorCollectives};
use send_wrapper::SendWrapper;

use super::Traffic;
use crate::core::linalg::OutOfMemory;
use crate::error::{Error, Result};
use crate::ranks::Link;

const ELSEWHERE: &str = "the work of another rank";

/// Models hold it, and threads share those, but only the thread of the user's call sends messages.
pub(super) struct Mpi(SendWrapper<State>);

struct State {
    communicator: SimpleCommunicator,
    trouble: Cell<Option<Trouble>>,
    /// The rank that has the real error, after a failure.
    culprit: Cell<usize>,
    traffic: Cell<Traffic>,
}

#[derive(Clone, Copy)]
enum Trouble {
    /// With the index of one of the [`stand_ins`].
    Failed(usize),
    OutOfStep,
}

/// What the other ranks return for an error: one of each kind that the solvers and the search treat differently.
fn stand_ins() -> [Error; 4] {
    let too_large = Error::too_large(ELSEWHERE, "")(OutOfMemory { bytes: 0 });
    [
        Error::Overflow { what: ELSEWHERE },
        Error::invalid_kernel(ELSEWHERE),
        too_large,
        Error::unsupported(ELSEWHERE, ""),
    ]
}

impl Mpi {
    pub(super) fn new(communicator: SimpleCommunicator) -> Self {
        let (trouble, culprit, traffic) = Default::default();
        Self(SendWrapper::new(State { communicator, trouble, culprit, traffic }))
    }

    pub(super) fn traffic(&self) -> Traffic {
        self.0.traffic.get()
    }

    /// One whole call of the user's, which `name` must identify. If it fails, `blame` turns the error, on the rank that
    /// has it, into the rank and the message that all report.
    pub(super) fn call(
        &self,
        name: impl Hash,
        work: &mut dyn FnMut() -> Result<()>,
        blame: &dyn Fn(Error) -> (usize, String),
    ) -> Result<()> {
        let _guard = AbortOnPanic(&self.0.communicator);
        self.meet(name, None);
        let outcome = self.together(work);
        if self.0.trouble.take().is_some() {
            let reason = "the ranks are out of step; all must make the same calls in one order, on the same model";
            return Err(Error::unsupported("make a collective call", reason));
        }
        let Err(error) = outcome else { return Ok(()) };
        let blamed = (self.0.culprit.get() == self.place().0).then(|| blame(error));
        let own = blamed.iter().flat_map(|(rank, text)| [*rank as f64].into_iter().chain(text.bytes().map(f64::from)));
        let all = self.gather(&own.collect::<Vec<_>>())?.concat();
        let message = String::from_utf8_lossy_owned(all[1..].iter().map(|byte| *byte as u8).collect());
        Err(Error::OnRank { rank: all[0] as usize, message })
    }

    /// Whether all is well for this `step`. A rank with an `error` meets the others wherever they are.
    fn meet(&self, step: impl Hash, error: Option<&Error>) -> bool {
        let (State { trouble, culprit, .. }, (rank, ranks)) = (&*self.0, self.place());
        if trouble.get().is_some() {
            return false;
        }
        let mut hasher = DefaultHasher::new();
        step.hash(&mut hasher);
        let (step, kinds) = (f64::from(hasher.finish() as u32), stand_ins);
        let mut least = error.map_or([f64::MAX, step, -step], |error| {
            let kind = kinds().iter().position(|kind| std::mem::discriminant(kind) == std::mem::discriminant(error));
            // A real error comes before one that only stands in.
            let place = rank + ranks * usize::from(kinds().contains(error));
            [(place * kinds().len() + kind.unwrap_or(0)) as f64, f64::MAX, f64::MAX]
        });
        self.reduce(&mut least, SystemOperation::min());
        if least[0] < f64::MAX {
            culprit.set(least[0] as usize / kinds().len() % ranks);
            trouble.set(Some(Trouble::Failed(least[0] as usize % kinds().len())));
        } else if least[1] != -least[2] {
            trouble.set(Some(Trouble::OutOfStep));
        }
        trouble.get().is_none()
    }

    fn ensure_met(&self, step: &str) -> Result<()> {
        if self.meet(step, None) { Ok(()) } else { Err(stand_ins()[0].clone()) }
    }

    fn reduce(&self, values: &mut [f64], operation: SystemOperation) {
        self.count(values.len());
        self.0.communicator.all_reduce_into(&values.to_vec()[..], values, operation);
    }

    fn count(&self, numbers: usize) {
        let Traffic { messages, bytes } = self.traffic();
        self.0.traffic.set(Traffic { messages: messages + 1, bytes: bytes + (numbers * size_of::<f64>()) as u64 });
    }
}

impl Link for Mpi {
    fn place(&self) -> (usize, usize) {
        (self.0.communicator.rank() as usize, self.0.communicator.size() as usize)
    }

    fn sum(&self, values: &mut [f64]) {
        if self.meet(("sum", values.len()), None) {
            self.reduce(values, SystemOperation::sum());
        }
    }

    fn least(&self, values: &mut [f64]) {
        if self.meet(("least", values.len()), None) {
            self.reduce(values, SystemOperation::min());
        }
    }

    fn gather(&self, own: &[f64]) -> Result<Vec<Vec<f64>>> {
        self.ensure_met("gather")?;
        let mut lengths = vec![0; self.place().1];
        self.count(1);
        self.0.communicator.all_gather_into(&(own.len() as u64), &mut lengths[..]);
        let (counts, starts, mut all) = room_for(&lengths)?;
        self.ensure_met("gathered")?;
        self.count(own.len());
        self.0.communicator.all_gather_varcount_into(own, &mut PartitionMut::new(&mut all[..], counts, starts));
        Ok(cut(&all, &lengths))
    }

    fn exchange(&self, lists: Vec<Vec<f64>>) -> Result<Vec<Vec<f64>>> {
        self.ensure_met("exchange")?;
        let own_lengths: Vec<u64> = lists.iter().map(|list| list.len() as u64).collect();
        let mut lengths = own_lengths.clone();
        self.count(lengths.len());
        self.0.communicator.all_to_all_into(&own_lengths[..], &mut lengths[..]);
        let ((own_counts, own_starts, mut own), (counts, starts, mut all)) =
            (room_for(&own_lengths)?, room_for(&lengths)?);
        lists
            .into_iter()
            .zip(&own_starts)
            .for_each(|(list, &at)| own[at as usize..][..list.len()].copy_from_slice(&list));
        self.ensure_met("exchanged")?;
        self.count(own.len());
        self.0.communicator.all_to_all_varcount_into(
            &Partition::new(&own[..], own_counts, own_starts),
            &mut PartitionMut::new(&mut all[..], counts, starts),
        );
        drop(own);
        Ok(cut(&all, &lengths))
    }

    fn together(&self, work: &mut dyn FnMut() -> Result<()>) -> Result<()> {
        // Trouble from before the work is left for the enclosing one to end on.
        self.ensure_met("begin")?;
        let outcome = work();
        self.meet("end", outcome.as_ref().err());
        let Some(Trouble::Failed(kind)) = self.0.trouble.get() else {
            return if self.0.trouble.get().is_none() { Ok(()) } else { Err(stand_ins()[0].clone()) };
        };
        self.0.trouble.set(None);
        if self.0.culprit.get() == self.place().0 { outcome } else { Err(stand_ins()[kind].clone()) }
    }
}

/// The counts and the starts of lists with these lengths, and a buffer for them all.
fn room_for(lengths: &[u64]) -> Result<(Vec<Count>, Vec<Count>, Vec<f64>)> {
    let total = lengths.iter().sum::<u64>();
    if Count::try_from(total).is_err() {
        let reason = "MPI carries at most 2³¹ numbers to or from one rank; share the rows among more ranks";
        return Err(Error::unsupported(format!("move {total} numbers"), reason));
    }
    crate::input::ensure_room(total as usize, 2)?;
    let counts: Vec<Count> = lengths.iter().map(|length| *length as Count).collect();
    let starts = counts.iter().scan(0, |end, count| Some(std::mem::replace(end, *end + count))).collect();
    Ok((counts, starts, vec![0.0; total as usize]))
}

fn cut(mut all: &[f64], lengths: &[u64]) -> Vec<Vec<f64>> {
    lengths.iter().map(|length| all.split_off(..*length as usize).unwrap_or_default().to_vec()).collect()
}

/// A rank whose user's code panics would otherwise wait in `MPI_Finalize` for others that wait for it.
struct AbortOnPanic<'a>(&'a SimpleCommunicator);

impl Drop for AbortOnPanic<'_> {
    fn drop(&mut self) {
        if std::thread::panicking() {
            self.0.abort(101);
        }
    }
}

impl Debug for Mpi {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.debug_struct("Mpi").finish_non_exhaustive()
    }
}
