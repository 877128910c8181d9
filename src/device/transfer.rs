//! Copies between the host and a device, and within a device.
//!
//! A GPU can reach only pinned host memory, and one core copies far more slowly than the bus. So ordinary memory goes
//! in pieces, and each of rayon's threads takes one piece at a time through a pinned staging buffer:
//!
//! ```text
//! upload      fill the staging buffer, queue its copy, and go on to the next piece with another buffer
//! download    queue a copy into the staging buffer, wait for it, and empty the buffer
//! ```
//!
//! The filling and the emptying may rearrange the words, which is how a commitment transposes its trace for free.

use super::slice::Place;
use super::{Call, Queue, Slice, SliceMut, locked};
use crate::error::{Error, Result};
use rayon::prelude::*;
use std::ops::Range;
use std::sync::Mutex;

/// The words in a piece (4 MiB). With smaller ones the driver's calls set the pace. A piece may have more, if they
/// cannot be divided.
pub const PIECE_WORDS: usize = 1 << 19;
/// The most threads that work on one transfer. This many fill the bus, and more would only pin more memory.
const MOST_THREADS: usize = 16;

/// One piece of a transfer.
pub struct Piece<T> {
    /// The ranges of the device's words. They lie one after another in the staging buffer.
    pub runs: Vec<Range<usize>>,
    /// What the host needs to fill or to empty the staging buffer.
    pub payload: T,
}

impl<T> Piece<T> {
    /// A piece of `count` consecutive words.
    pub fn consecutive(start: usize, count: usize, payload: T) -> Self {
        Self { runs: std::iter::once(start..start + count).collect(), payload }
    }

    fn words(&self) -> usize {
        self.runs.iter().map(Range::len).sum()
    }

    /// Calls `copy` for each run, with its start on the device, its start in the staging buffer, and its length.
    fn each_run(runs: &[Range<usize>], mut copy: impl FnMut(usize, usize, usize) -> Result<()>) -> Result<()> {
        runs.iter().try_fold(0, |staged, run| copy(run.start, staged, run.len()).map(|()| staged + run.len())).map(drop)
    }
}

/// Calls `work` for each piece, on several of rayon's threads.
fn each_piece<T: Send>(pieces: Vec<Piece<T>>, work: impl Fn(Piece<T>) -> Result<()> + Sync) -> Result<()> {
    let (threads, pieces) = (0..pieces.len().min(MOST_THREADS), Mutex::new(pieces.into_iter()));
    let next = || locked(&pieces).next();
    threads.into_par_iter().with_max_len(1).try_for_each(|_| std::iter::from_fn(next).try_for_each(&work))
}

impl Queue {
    /// Enqueues a copy from ordinary host memory. It returns when `words` has been read, which up to 16 of the host's
    /// cores do together, and does not wait for the end of the copy. A long upload does wait for the queue's earlier
    /// work.
    ///
    /// # Errors
    ///
    /// If the lengths differ, the buffer is on another device, or the device fails.
    pub fn upload<'a>(&self, to: impl Into<SliceMut<'a>>, words: &[u64]) -> Result<(), Error> {
        self.copy(to, Slice::of_host(words))
    }

    /// Copies to ordinary host memory. This waits for the copy, and so for the queue's earlier work.
    ///
    /// # Errors
    ///
    /// If the lengths differ, the buffer is on another device, or the device fails.
    pub fn download<'a>(&self, words: &mut [u64], from: impl Into<Slice<'a>>) -> Result<(), Error> {
        self.copy(SliceMut::of_host(words), from)
    }

    /// Enqueues a copy between two buffers or slices. One of them may be a [`PinnedBuffer`](crate::PinnedBuffer).
    ///
    /// If one is a buffer on the CPU, this is an [`upload`](Self::upload) or a [`download`](Self::download).
    ///
    /// # Errors
    ///
    /// If the lengths differ, both are pinned, one is on another GPU or emulator, or the device fails.
    pub fn copy<'a, 'b>(&self, to: impl Into<SliceMut<'a>>, from: impl Into<Slice<'b>>) -> Result<(), Error> {
        let (to, from) = (to.into(), from.into());
        if to.len() != from.len() {
            return Err(Error::Input(format!("a copy of {} words cannot fill {}", from.len(), to.len())));
        }
        match (to.0, from.0) {
            (Place::Host(to), Place::Host(from)) => {
                to.par_chunks_mut(PIECE_WORDS)
                    .zip(from.par_chunks(PIECE_WORDS))
                    .for_each(|(to, from)| to.copy_from_slice(from));
                Ok(())
            }
            (to @ Place::Device(_), Place::Host(from)) => {
                let pieces = (0..).step_by(PIECE_WORDS).zip(from.chunks(PIECE_WORDS));
                let pieces = pieces.map(|(start, words)| Piece::consecutive(start, words.len(), words)).collect();
                self.upload_pieces(SliceMut(to), pieces, |words, staged| staged.copy_from_slice(words))
            }
            (Place::Host(to), Place::Device(_)) => {
                let pieces = (0..).step_by(PIECE_WORDS).zip(to.chunks_mut(PIECE_WORDS));
                let pieces = pieces.map(|(start, words)| Piece::consecutive(start, words.len(), words)).collect();
                self.download_pieces(from, pieces, |words, staged| words.copy_from_slice(staged))
            }
            (to, _) => self.copy_directly(SliceMut(to), from),
        }
    }

    /// Copies between two slices of the same length that the queue's device can reach.
    fn copy_directly(&self, to: SliceMut, from: Slice) -> Result<()> {
        match (to.0, from.0) {
            (Place::Host(to), Place::Host(from)) => {
                to.copy_from_slice(from);
                Ok(())
            }
            (Place::Device(to), Place::Device(from)) => self.in_order(&[(to, true), (from, false)], |stream| {
                match [to, from].map(|end| end.memory.raw.is_pinned) {
                    [true, true] => return Err(Error::Input("one end of a queued copy must be device memory".into())),
                    [true, false] => self.device().allow(Call::Download(to.bytes()))?,
                    [false, true] => self.device().allow(Call::Upload(to.bytes()))?,
                    [false, false] => {}
                }
                stream.copy(to.raw(), from.raw(), to.bytes())
            }),
            _ => Err(super::queue::from_another_device("the buffer")),
        }
    }

    /// Uploads pieces on several cores. `fill` is given each one's payload and staging buffer.
    pub(crate) fn upload_pieces<T: Send>(
        &self,
        to: SliceMut,
        pieces: Vec<Piece<T>>,
        fill: impl Fn(T, &mut [u64]) + Sync,
    ) -> Result<()> {
        let to = Mutex::new(to);
        each_piece(pieces, |piece| {
            let mut staging = self.device().staging(piece.words())?;
            fill(piece.payload, staging.words()?);
            let mut to = locked(&to);
            Piece::<T>::each_run(&piece.runs, |start, staged, count| {
                self.copy_directly(to.reborrow().part(start, count)?, Slice::from(&staging).part(staged, count)?)
            })?;
            // This lets the staging buffer be reused as soon as its own copies are done.
            self.record().map(drop)
        })
    }

    /// Waits for this queue's work, and for any other work that writes `slice`.
    pub(crate) fn wait_to_read(&self, slice: Slice) -> Result<()> {
        let Place::Device(window) = slice.0 else { return Ok(()) };
        self.in_order(&[(window, false)], |_| Ok(())).and_then(|()| self.finish())
    }

    /// Downloads pieces on several cores. `empty` is given each one's payload and staging buffer.
    pub(crate) fn download_pieces<T: Send>(
        &self,
        from: Slice,
        pieces: Vec<Piece<T>>,
        empty: impl Fn(T, &[u64]) + Sync,
    ) -> Result<()> {
        if pieces.len() > 1 {
            // This thread does the long wait, so that rayon's threads stay free for other transfers meanwhile.
            self.wait_to_read(from)?;
        }
        each_piece(pieces, |piece| {
            let mut staging = self.device().staging(piece.words())?;
            Piece::<T>::each_run(&piece.runs, |start, staged, count| {
                self.copy_directly(SliceMut::from(&mut staging).part(staged, count)?, from.part(start, count)?)
            })?;
            staging.words().map(|staged| empty(piece.payload, staged))
        })
    }
}
