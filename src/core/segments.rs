//! A list of rows that grows without disturbing, or copying, the lists it grew from.

use std::sync::{Arc, OnceLock};

/// A run of consecutive rows.
pub(crate) trait Segment {
    fn rows(&self) -> usize;

    /// These rows followed by those of `later`.
    fn join(&self, later: &Self) -> Self;
}

/// Shared segments, each more than twice as long as the next. There are O(log n) of them, and a row is copied
/// O(log n) times however the rows arrive.
#[derive(Debug)]
pub(crate) struct Segments<T>(Vec<Arc<T>>);

impl<T: Segment> Segments<T> {
    pub(crate) fn push(&mut self, segment: impl Into<Arc<T>>) {
        let mut last = segment.into();
        while let Some(earlier) = self.0.pop_if(|earlier| earlier.rows() <= 2 * last.rows()) {
            last = Arc::new(earlier.join(&last));
        }
        self.0.push(last);
    }

    pub(crate) fn rows(&self) -> usize {
        self.0.iter().map(|segment| segment.rows()).sum()
    }

    /// All rows as one segment, if there are any.
    pub(crate) fn joined(&self) -> Option<Arc<T>> {
        self.0.iter().cloned().rev().reduce(|later, earlier| Arc::new(earlier.join(&later)))
    }
}

impl<T> std::ops::Deref for Segments<T> {
    type Target = [Arc<T>];

    fn deref(&self) -> &[Arc<T>] {
        &self.0
    }
}

impl<T> Clone for Segments<T> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<T> From<Arc<T>> for Segments<T> {
    fn from(segment: Arc<T>) -> Self {
        Self(vec![segment])
    }
}

impl<T> Default for Segments<T> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

/// One or more segments that read as a single one, and are joined when first read.
#[derive(Debug)]
pub(crate) struct Joined<T> {
    segments: Segments<T>,
    whole: OnceLock<Arc<T>>,
}

impl<T: Segment> Joined<T> {
    pub(crate) fn new(first: impl Into<Arc<T>>) -> Self {
        Self { segments: first.into().into(), whole: OnceLock::new() }
    }

    pub(crate) fn followed_by(&self, later: T) -> Self {
        let mut segments = self.segments.clone();
        segments.push(later);
        Self { segments, whole: OnceLock::new() }
    }

    /// For what all segments share, without joining them.
    pub(crate) fn first_segment(&self) -> &T {
        &self.segments[0]
    }
}

impl<T: Segment> std::ops::Deref for Joined<T> {
    type Target = T;

    fn deref(&self) -> &T {
        self.whole.get_or_init(|| self.segments.joined().expect("there is a segment"))
    }
}
