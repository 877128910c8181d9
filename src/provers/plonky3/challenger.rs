//! Moves a challenger's proofs of work to the device. Everything else of the transcript stays with Plonky3's own code.

use super::convert::words_of;
use crate::Hash;
use crate::device::Queue;
use crate::error::{Error, Result};
use crate::field::add;
use crate::ops::fri::grind::Puzzle;
use crate::ops::hash::{DIGEST_WORDS, Digest, Operation};
use p3_challenger::{
    CanFinalizeDigest, CanObserve, CanSample, CanSampleBits, DuplexChallenger, FieldChallenger, GrindingChallenger,
    HashChallenger, SerializingChallenger64,
};
use p3_goldilocks::Goldilocks;
use p3_symmetric::{CryptographicHasher, CryptographicPermutation};
use rayon::prelude::*;
use std::cell::OnceCell;

/// A challenger whose state can be read.
pub trait Readable {
    /// The puzzle that a proof of work solves now, in which the sample must have no bit of `mask`. It is `None` if there is no kernel
    /// for the challenger's hash.
    fn puzzle(&self, mask: u64) -> Option<Puzzle>;
}

/// A `DuplexChallenger` or a `SerializingChallenger64` over Goldilocks.
///
/// With BLAKE3 or Plonky3's default Poseidon2 of width 12 or 8, the device finds its proofs of work. With another hash the host does.
pub trait Challenger:
    FieldChallenger<Goldilocks> + GrindingChallenger<Witness = Goldilocks> + Clone + Readable
{
}

impl<C: FieldChallenger<Goldilocks> + GrindingChallenger<Witness = Goldilocks> + Clone + Readable> Challenger for C {}

impl<P, const WIDTH: usize, const RATE: usize> Readable for DuplexChallenger<Goldilocks, P, WIDTH, RATE>
where
    P: CryptographicPermutation<[Goldilocks; WIDTH]>,
{
    fn puzzle(&self, mask: u64) -> Option<Puzzle> {
        // The witness ends a block. The rest of the rate is cleared, and the capacity gets the block's length.
        let (mut message, slot) = (words_of(&self.sponge_state), self.input_buffer.len());
        message[..RATE].fill(0);
        message[..slot].copy_from_slice(&words_of(&self.input_buffer));
        message[RATE] = add(message[RATE], slot as u64 + 1);

        let theirs = words_of(&self.permutation.permute(self.sponge_state));
        let agrees = |hash: &Hash| {
            let mut ours = words_of(&self.sponge_state);
            let permutation = hash.function().permutation().filter(|permutation| permutation.width() == WIDTH);
            permutation.inspect(|permutation| permutation.permute(&mut ours)).is_some() && ours == theirs
        };
        let hash = [Hash::Poseidon2, Hash::Poseidon2W8].into_iter().find(agrees)?;
        Some(Puzzle { hash, message, slot, word: RATE - 1, mask })
    }
}

impl<H> Readable for SerializingChallenger64<Goldilocks, HashChallenger<u8, H, 32>>
where
    H: CryptographicHasher<u8, [u8; 32]> + Send + Sync,
{
    fn puzzle(&self, mask: u64) -> Option<Puzzle> {
        // The witness follows the digest of the transcript, and a sample is the last bytes of the next digest, backwards.
        let message = [&bytemuck::cast::<_, Digest>(self.clone().finalize())[..], &[0]].concat();
        let (hash, word, mut trial) = (Hash::Blake3, DIGEST_WORDS - 1, self.clone());
        let _ = trial.check_witness(1, Goldilocks::new(0));
        let second_sample = hash.function().hash_row(Operation::MergeDigests, &message)[word - 1].swap_bytes();
        let agrees = trial.sample_bits(63) as u64 == second_sample & u64::MAX >> 1;
        agrees.then_some(Puzzle { hash, message, slot: DIGEST_WORDS, word, mask: mask.swap_bytes() })
    }
}

/// A challenger that takes the smallest witness of each proof of work, as Plonky3 does on one thread.
pub struct Grinding<'a, C> {
    challenger: &'a mut C,
    queue: &'a Queue,
    /// The first error. `grind` cannot return one, and searches no more after one.
    pub fault: &'a OnceCell<Error>,
}

impl<C: Challenger> Grinding<'_, C> {
    /// Runs a protocol. An error in any of its proofs of work becomes its result.
    pub fn run<T>(
        challenger: &mut C,
        queue: &Queue,
        protocol: impl FnOnce(&mut Grinding<C>) -> Result<T>,
    ) -> Result<T> {
        let fault = OnceCell::new();
        let result = protocol(&mut Grinding { challenger, queue, fault: &fault });
        fault.into_inner().map_or(result, Err)
    }

    fn search(&mut self, bits: usize) -> Result<Goldilocks> {
        let challenger = &*self.challenger;
        let passes = |&witness: &usize| challenger.clone().check_witness(bits, Goldilocks::new(witness as u64));
        let witness = Goldilocks::new(match challenger.puzzle((1 << bits) - 1) {
            Some(puzzle) => puzzle.solve(self.queue)?,
            None => (0..usize::MAX).into_par_iter().by_exponential_blocks().find_first(passes).unwrap_or(0) as u64,
        });
        let is_accepted = self.challenger.check_witness(bits, witness);
        is_accepted.then_some(witness).ok_or_else(|| Error::Check("the challenger rejects the proof of work".into()))
    }
}

impl<C: Challenger> GrindingChallenger for Grinding<'_, C> {
    type Witness = Goldilocks;

    fn grind(&mut self, bits: usize) -> Goldilocks {
        let _span = tracing::info_span!("grind").entered();
        let outcome = if self.fault.get().is_none() { self.search(bits) } else { Ok(Goldilocks::new(0)) };
        outcome.map_err(|error| self.fault.set(error)).unwrap_or_default()
    }
}

impl<C: CanObserve<T>, T> CanObserve<T> for Grinding<'_, C> {
    fn observe(&mut self, value: T) {
        self.challenger.observe(value);
    }
}

impl<C: CanSample<T>, T> CanSample<T> for Grinding<'_, C> {
    fn sample(&mut self) -> T {
        self.challenger.sample()
    }
}

impl<C: CanSampleBits<usize>> CanSampleBits<usize> for Grinding<'_, C> {
    fn sample_bits(&mut self, bits: usize) -> usize {
        self.challenger.sample_bits(bits)
    }
}
