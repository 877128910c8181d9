//! Grinding: the search for the smallest witness with which a hash has zeros in given bits.
//!
//! One kernel writes a batch of messages, the hash's own kernel hashes them, and a third finds the first that passes. So this works
//! for every hash.

use super::{launch_of, with_kernel};
use crate::device::{Argument, LaunchSpec, Queue, Slice};
use crate::error::Result;
use crate::ops::Mode;
use crate::ops::hash::{DIGEST_WORDS, Operation, Rows, State};
use crate::{Hash, Hasher};

/// A batch of 2^this witnesses keeps a card busy for longer than the wait for its result.
const MAX_LOG_BATCH: u32 = 18;

#[derive(Clone, Debug)]
pub struct Puzzle {
    pub hash: Hash,
    /// A state to permute, or raw words to hash if the hash has no permutation. It has at most 12 words.
    pub message: Vec<u64>,
    /// The word of the message that the witness replaces.
    pub slot: usize,
    /// The word of the result that must have no bit of `mask`.
    pub word: usize,
    pub mask: u64,
}

impl Puzzle {
    /// The witnesses in a batch. It has a solution with a chance of 86%, unless it is the largest.
    fn batch(bits: u32) -> usize {
        1 << MAX_LOG_BATCH.min(bits + 1)
    }

    /// The most words of device memory that a puzzle of this many bits takes.
    pub(crate) fn words(bits: u32) -> usize {
        2 * size_of::<State>() / 8 * Self::batch(bits) + 1
    }

    fn result_words(&self) -> usize {
        self.hash.function().permutation().map_or(DIGEST_WORDS, |_| self.message.len())
    }

    /// The launch that writes the messages of `count` witnesses to buffer 0, and all ones after them.
    pub(crate) fn candidates_launch(&self, first: u64, count: usize) -> LaunchSpec {
        let (width, mut message) = (self.message.len(), State::<u64>::default());
        message[..width].copy_from_slice(&self.message);
        let launch = launch_of("candidates", count * width + 1).buffers([0]).value(count as u32);
        launch.value(width as u32).value(self.slot as u32).value(first).value(message)
    }

    /// The launch that looks at the results in buffer 1. The word after the messages gets the index of the first that passes.
    pub(crate) fn search_launch(&self, count: usize) -> LaunchSpec {
        let launch = launch_of("first_witness", count).pointer(0, 8 * (count * self.message.len()) as u64);
        launch.pointer(1, 8 * self.word as u64).value(count as u32).value(self.result_words() as u32).value(self.mask)
    }

    /// Finds the smallest witness.
    pub(crate) fn solve(&self, queue: &Queue) -> Result<u64> {
        let (device, count, width) = (queue.device(), Self::batch(self.mask.count_ones()), self.message.len());
        let (hasher, end) = (Hasher::new(device, self.hash)?, count * width);
        let (mut messages, mut results) = (device.allocate(end + 1)?, device.allocate(count * self.result_words())?);
        let mut first = 0;
        loop {
            let write = |[mut messages]: [Argument; 1]| {
                for (message, witness) in messages.words_mut().chunks_exact_mut(width).zip(first..) {
                    message.copy_from_slice(&self.message);
                    message[self.slot] = witness;
                }
            };
            let launch = self.candidates_launch(first, count);
            queue.run([Argument::Write((&mut messages).into())], write, |loader| with_kernel(loader, launch))?;

            let data = (messages.slice(..end)?, (&mut results).into());
            match self.hash.function().permutation() {
                Some(permutation) => hasher.enqueue_permutations(queue, permutation, data),
                None => hasher.enqueue_whole(
                    queue,
                    &Rows::contiguous(Operation::MergeDigests, count, width),
                    data,
                    Mode::Full,
                ),
            }?;

            let search = |[mut messages, results]: [Argument; 2]| {
                let passes = |result: &[u64]| result[self.word] & self.mask == 0;
                let index = results.words().chunks(self.result_words()).position(passes);
                messages.words_mut()[end] = index.map_or(u64::MAX, |index| index as u64);
            };
            let arguments = [Argument::Write((&mut messages).into()), Argument::Read(Slice::from(&results))];
            queue.run(arguments, search, |loader| with_kernel(loader, self.search_launch(count)))?;
            let mut found = [0];
            queue.download(&mut found, messages.slice(end..)?)?;
            if found != [u64::MAX] {
                return Ok(first + found[0]);
            }
            first += count as u64;
        }
    }
}
