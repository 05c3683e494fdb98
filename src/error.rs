//! The one error type.

use std::fmt;

use crate::core::linalg::{Failure, MEMORY_LIMIT, OutOfMemory};

/// The result of every call that can fail.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a call failed. The value that it was made on is unchanged, and stays usable.
///
/// ```
/// use gaussian_process::{Error, GaussianProcess};
///
/// let error = GaussianProcess::default().condition(&[0.0, 1.0], &[2.0, f64::NAN]).unwrap_err();
/// assert!(matches!(error, Error::InvalidValue { .. }));
/// assert!(error.to_string().starts_with("y[1] is NaN"));
/// ```
#[derive(Clone, PartialEq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A number in an argument is outside its range.
    #[error("{argument} is {value:?}, but must be {expected}")]
    #[non_exhaustive]
    InvalidValue {
        /// The argument, with the index of the number.
        argument: String,
        /// The number.
        value: f64,
        /// What is accepted.
        expected: String,
    },
    /// A parameter is outside its range or its bounds.
    #[error("the parameter {name} is {value:?}, but must be {expected}")]
    #[non_exhaustive]
    InvalidParameter {
        /// The parameter's name in the model.
        name: String,
        /// The rejected value.
        value: f64,
        /// What is accepted.
        expected: String,
    },
    /// Two sizes that must agree don't.
    #[error("{what} is {found}, but must be {expected}: {reason}")]
    #[non_exhaustive]
    ShapeMismatch {
        /// What was counted.
        what: String,
        /// Its count.
        found: usize,
        /// The count that fits.
        expected: usize,
        /// Where that count comes from.
        reason: &'static str,
    },
    /// An index is out of range, or is listed twice.
    #[error("{argument} has the index {index}, but its indices must be distinct and below {len}")]
    #[non_exhaustive]
    InvalidIndex {
        /// The list of indices.
        argument: String,
        /// The index at fault.
        index: usize,
        /// How many things there are to choose from.
        len: usize,
    },
    /// A matrix differs from its transpose.
    #[error("{argument} must be symmetric, but [{row}, {column}] is {value:?} and [{column}, {row}] is {mirrored:?}")]
    #[non_exhaustive]
    NotSymmetric {
        /// The matrix.
        argument: &'static str,
        /// The entry's row.
        row: usize,
        /// The entry's column.
        column: usize,
        /// The entry.
        value: f64,
        /// The entry across the diagonal.
        mirrored: f64,
    },
    /// A matrix is indefinite, or is singular where that won't do.
    #[error("{argument} is not positive definite: row {row} has the variance {variance:?} given the other rows")]
    #[non_exhaustive]
    NotPositiveDefinite {
        /// The matrix.
        argument: &'static str,
        /// The row at which the factorisation stopped.
        row: usize,
        /// The square of that row's pivot.
        variance: f64,
    },
    /// The kernel is not a covariance function on these points, or is past a limit on its size.
    #[error("the kernel is not valid{}: {reason}", row.map_or_else(String::new, |row| format!(" at row {row}")))]
    #[non_exhaustive]
    InvalidKernel {
        /// What is wrong with it.
        reason: String,
        /// The observation at which an approximate solver failed.
        row: Option<usize>,
    },
    /// The targets differ by more than the kernel and the noise allow.
    #[error(
        "the model can't reproduce {} of y, starting with rows {:?}: nearby points have different targets and too \
         little noise; give a `noise_variance` or a shorter length scale, or call `fit`",
        rows.len(), &rows[..rows.len().min(8)]
    )]
    CannotReproduce {
        /// The rows, counted over all observations that the process would hold.
        rows: Vec<usize>,
    },
    /// The work needs more memory than the limit, or than the system grants.
    #[error(
        "{what} needs {bytes} bytes ({:.1} GiB), more than the limit of {limit} ({} GiB) or than the system grants; \
         {remedy}",
        *bytes as f64 / f64::from(1 << 30), limit >> 30
    )]
    #[non_exhaustive]
    TooLarge {
        /// What was to be computed.
        what: &'static str,
        /// The memory that it needs.
        bytes: u128,
        /// The most that one matrix may take.
        limit: usize,
        /// What to do instead.
        remedy: String,
    },
    /// A result is beyond the range of `f64`.
    #[error("{what} is beyond the range of f64; use units that bring the data and the parameters nearer to 1")]
    #[non_exhaustive]
    Overflow {
        /// What was to be computed.
        what: &'static str,
    },
    /// The model can't do what was asked.
    #[error("can't {action}: {reason}")]
    #[non_exhaustive]
    Unsupported {
        /// What was asked.
        action: String,
        /// What stands in the way.
        reason: String,
    },
    /// A collective call failed. Every rank of the cluster gets this same error.
    #[error("on rank {rank}, {message}")]
    #[non_exhaustive]
    OnRank {
        /// The rank that gave the row at fault, or else the lowest that failed.
        rank: usize,
        /// What one machine would have said. Rows are counted among those that this rank gave.
        message: String,
    },
}

/// The message, since that is what `unwrap` and a `main` that returns the error should show.
impl fmt::Debug for Error {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        fmt::Display::fmt(self, formatter)
    }
}

impl Error {
    pub(crate) fn invalid_value(argument: impl Into<String>, value: f64, expected: impl Into<String>) -> Self {
        Self::InvalidValue { argument: argument.into(), value, expected: expected.into() }
    }

    pub(crate) fn invalid_kernel(reason: impl Into<String>) -> Self {
        Self::InvalidKernel { reason: reason.into(), row: None }
    }

    /// With another row, if it is the kernel's fault.
    pub(crate) fn at_row(self, row: Option<usize>) -> Self {
        if let Self::InvalidKernel { reason, .. } = self { Self::InvalidKernel { reason, row } } else { self }
    }

    pub(crate) fn unsupported(action: impl Into<String>, reason: impl Into<String>) -> Self {
        Self::Unsupported { action: action.into(), reason: reason.into() }
    }

    /// For `map_err` on the factorisation of a matrix that the user gave.
    pub(crate) fn from_matrix(argument: &'static str) -> impl Fn(Failure) -> Self {
        move |failure| match failure {
            Failure::Pivot { row, value } => Self::NotPositiveDefinite { argument, row, variance: value },
            Failure::Memory(memory) => Self::too_large("the factor", "use a smaller matrix")(memory),
        }
    }

    /// For `map_err` on the factorisation of a kernel's matrix.
    pub(crate) fn from_kernel_matrix(failure: Failure) -> Self {
        match failure {
            Failure::Pivot { value, .. } => Self::indefinite_kernel(value),
            Failure::Memory(memory) => Self::joint_too_large(memory),
        }
    }

    /// The kernel leaves some point this variance, which is none.
    pub(crate) fn indefinite_kernel(variance: f64) -> Self {
        Self::invalid_kernel(format!(
            "it is not positive semi-definite, and gives a point the variance {variance:?} given others; test it with \
             `check_conformance`"
        ))
    }

    pub(crate) fn joint_too_large(memory: OutOfMemory) -> Self {
        let remedy = "use fewer points, `predict` for the variances alone, or `Solver::vecchia` for draws";
        Self::too_large("the joint covariance of these points", remedy)(memory)
    }

    /// Succeeds if these results are finite.
    pub(crate) fn ensure_in_range<'a>(what: &'static str, values: impl IntoIterator<Item = &'a f64>) -> Result<()> {
        // No early exit, so that the pass is vectorised.
        let are_finite = values.into_iter().fold(true, |all, value| all & value.is_finite());
        if are_finite { Ok(()) } else { Err(Self::Overflow { what }) }
    }

    /// For `map_err` on an allocation.
    pub(crate) fn too_large(what: &'static str, remedy: &str) -> impl Fn(OutOfMemory) -> Self + Copy {
        move |OutOfMemory { bytes }| Self::TooLarge { what, bytes, limit: MEMORY_LIMIT, remedy: remedy.into() }
    }
}

/// Succeeds if the two counts agree.
pub(crate) fn ensure_count(what: impl Into<String>, found: usize, expected: usize, reason: &'static str) -> Result<()> {
    if found == expected { Ok(()) } else { Err(Error::ShapeMismatch { what: what.into(), found, expected, reason }) }
}

/// Succeeds if the indices are distinct and below `len`.
pub(crate) fn ensure_indices(argument: &str, indices: &[usize], len: usize) -> Result<()> {
    let mut seen = std::collections::HashSet::new();
    let wrong = indices.iter().find(|&&index| index >= len || !seen.insert(index));
    wrong.map_or(Ok(()), |&index| Err(Error::InvalidIndex { argument: argument.into(), index, len }))
}
