//! Borrowed ranges of buffers, which say what a piece of queued work reads and what it writes.

use super::history::Tracked;
use super::{RawBuffer, Region};
use crate::Device;
use crate::error::{Error, Result};
use std::ops::{Bound, Range, RangeBounds};

/// Some words of device memory or of pinned memory.
#[derive(Clone, Copy)]
pub(super) struct Window<'a> {
    pub device: &'a Device,
    pub memory: &'a Tracked,
    start: usize,
    len: usize,
}

impl<'a> Window<'a> {
    /// The first `len` words of `memory`.
    pub fn new(device: &'a Device, memory: &'a Tracked, len: usize) -> Self {
        Self { device, memory, start: 0, len }
    }

    fn part(self, range: Range<usize>) -> Self {
        Self { start: self.start + range.start, len: range.len(), ..self }
    }

    pub fn bytes(&self) -> u64 {
        8 * self.len as u64
    }

    /// The buffer, and the window's byte offset in it.
    pub fn raw(&self) -> (&'a RawBuffer, u64) {
        (&self.memory.raw, 8 * self.start as u64)
    }

    /// The window's use by some work, for the memory's history.
    pub fn used(&self, is_written: bool) -> (&'a Tracked, Region) {
        let start = self.memory.raw.address + self.raw().1;
        (self.memory, Region { addresses: start..start + self.bytes(), is_written })
    }
}

#[derive(Clone, Copy)]
pub(super) enum Place<'a, Words> {
    /// Ordinary host memory, which is also the CPU's device memory.
    Host(Words),
    Device(Window<'a>),
}

/// A range of a [`Buffer`](crate::Buffer) that queued work may read. A reference to a buffer converts to one.
///
/// It is borrowed only while the work is enqueued. From then on the buffer itself knows of the work.
#[derive(Clone, Copy)]
pub struct Slice<'a>(pub(super) Place<'a, &'a [u64]>);

/// A range of a [`Buffer`](crate::Buffer) that queued work may read and write. A mutable reference to a buffer converts
/// to one.
pub struct SliceMut<'a>(pub(super) Place<'a, &'a mut [u64]>);

/// The range of `count` words from `offset` on, if it lies within `len` words.
fn span(offset: usize, count: usize, len: usize) -> Result<Range<usize>> {
    let refusal = || Error::Input(format!("{count} words from word {offset} on do not fit a buffer of {len}"));
    offset.checked_add(count).filter(|&end| end <= len).map(|end| offset..end).ok_or_else(refusal)
}

/// The offset and the count of a range of `len` words.
fn offset_and_count(range: impl RangeBounds<usize>, len: usize) -> Result<(usize, usize)> {
    let start = match range.start_bound() {
        Bound::Included(&start) => start,
        Bound::Excluded(&before) => before.saturating_add(1),
        Bound::Unbounded => 0,
    };
    let end = match range.end_bound() {
        Bound::Included(&last) => last.saturating_add(1),
        Bound::Excluded(&end) => end,
        Bound::Unbounded => len,
    };
    let refusal = || Error::Input(format!("the range of words starts at {start}, after its end at {end}"));
    Ok((start, end.checked_sub(start).ok_or_else(refusal)?))
}

impl<'a> Slice<'a> {
    /// No words, on any device.
    pub(crate) const EMPTY: Self = Self(Place::Host(&[]));

    pub(super) fn of_host(words: &'a [u64]) -> Self {
        Self(Place::Host(words))
    }

    /// The number of u64 words.
    pub fn len(&self) -> usize {
        match self.0 {
            Place::Host(words) => words.len(),
            Place::Device(window) => window.len,
        }
    }

    /// Whether it has no words.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The `count` words from `offset` on.
    pub(crate) fn part(self, offset: usize, count: usize) -> Result<Self> {
        let range = span(offset, count, self.len())?;
        Ok(Self(match self.0 {
            Place::Host(words) => Place::Host(&words[range]),
            Place::Device(window) => Place::Device(window.part(range)),
        }))
    }

    /// A range of these words.
    ///
    /// # Errors
    ///
    /// If the range does not lie inside this one.
    pub fn slice(self, range: impl RangeBounds<usize>) -> Result<Self, Error> {
        offset_and_count(range, self.len()).and_then(|(offset, count)| self.part(offset, count))
    }
}

impl<'a> SliceMut<'a> {
    /// No words, on any device.
    pub(crate) fn empty() -> Self {
        Self::of_host(&mut [])
    }

    pub(super) fn of_host(words: &'a mut [u64]) -> Self {
        Self(Place::Host(words))
    }

    /// The same words, for reading.
    pub fn as_slice(&self) -> Slice<'_> {
        Slice(match &self.0 {
            Place::Host(words) => Place::Host(words),
            Place::Device(window) => Place::Device(*window),
        })
    }

    /// The number of u64 words.
    pub fn len(&self) -> usize {
        self.as_slice().len()
    }

    /// Whether it has no words.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The words before `middle`, and the rest. Different queues can then work on the two at the same time.
    ///
    /// # Errors
    ///
    /// If `middle` is past the end.
    pub fn split_at(self, middle: usize) -> Result<(Self, Self), Error> {
        span(0, middle, self.len())?;
        Ok(match self.0 {
            Place::Host(words) => {
                let (low, high) = words.split_at_mut(middle);
                (Self::of_host(low), Self::of_host(high))
            }
            Place::Device(all) => {
                (Self(Place::Device(all.part(0..middle))), Self(Place::Device(all.part(middle..all.len))))
            }
        })
    }

    /// The `count` words from `offset` on.
    pub(crate) fn part(self, offset: usize, count: usize) -> Result<Self> {
        let end = span(offset, count, self.len())?.end;
        Ok(self.split_at(end)?.0.split_at(offset)?.1)
    }

    pub(super) fn narrowed(self, range: impl RangeBounds<usize>) -> Result<Self> {
        offset_and_count(range, self.len()).and_then(|(offset, count)| self.part(offset, count))
    }

    /// The same words, borrowed for a shorter time.
    pub(crate) fn reborrow(&mut self) -> SliceMut<'_> {
        SliceMut(match &mut self.0 {
            Place::Host(words) => Place::Host(words),
            Place::Device(window) => Place::Device(*window),
        })
    }

    /// A range of these words. With `..` this lends the slice to one operation, and keeps it for the next.
    ///
    /// # Errors
    ///
    /// If the range does not lie inside this one.
    pub fn slice_mut(&mut self, range: impl RangeBounds<usize>) -> Result<SliceMut<'_>, Error> {
        self.reborrow().narrowed(range)
    }
}

impl std::fmt::Debug for Slice<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "Slice of {} words", self.len())
    }
}

impl std::fmt::Debug for SliceMut<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "SliceMut of {} words", self.len())
    }
}
