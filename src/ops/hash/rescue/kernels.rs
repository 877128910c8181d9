//! Describes the kernels in `csrc/hash/rescue.cu`. This is Rescue's implementation of [`HashKernels`].

use super::constants::CIRCULANT;
use super::{Rescue, blueprint, reference};
use crate::device::Limits;
use crate::field::Blueprint;
use crate::ops::hash::launch::THREADS;
use crate::ops::hash::sponge::Sponge;
use crate::ops::hash::{Approach, Cost, Digest, Entry, HashFunction, HashKernels, Input, Operation};

const THREAD: Entry = Entry { name: "rescue", row_threads: 1 };
/// Has the table in shared memory.
const SCRATCHPAD: Entry = Entry { name: "rescue_scratchpad", row_threads: 1 };
/// Twelve of a row's threads hold one lane of the state each.
const SPREAD: Entry = Entry { name: "rescue_spread", row_threads: 16 };

impl HashKernels for Rescue {
    fn module_name(&self) -> String {
        format!("rescue-{}", self.name())
    }

    fn entries(&self) -> &'static [Entry] {
        &[THREAD, SPREAD]
    }

    fn entry(&self, approach: Approach, rows: usize, limits: &Limits) -> Entry {
        match approach {
            Approach::Scratchpad => SCRATCHPAD,
            // Spreading is faster as long as one thread for each row would leave half the schedulers idle.
            Approach::Tuned if rows as u32 <= limits.multiprocessors * THREADS / 2 => SPREAD,
            _ => THREAD,
        }
    }

    fn steps(&self) -> u32 {
        self.parameters().steps.len() as u32
    }

    /// A launch takes far less time than a permutation.
    fn wide_levels(&self) -> Option<u32> {
        None
    }

    fn reference(&self, operation: Operation, row: &[u64]) -> Digest {
        self.sponge(operation, row, |state, _| reference::permute(*self, state, |_, _| {}))
    }

    fn blueprint(&self, entry: Entry, row: &[u64]) -> Blueprint {
        blueprint::formula(*self, entry, Input::Row, row).blueprint(|word| word)
    }

    fn data_only_digest(&self, row: &[u64]) -> Digest {
        self.sponge(Operation::HashElements, row, |_, _| {})
    }

    /// The round constants and the MDS matrix. The 12 small entries of the circulant matrix follow, and stay known.
    fn unknown_table_bytes(&self) -> u64 {
        self.table_bytes() - size_of_val(&CIRCULANT) as u64
    }

    fn cost(&self) -> Cost {
        // The wide products in a field product, in a square, in x^(1/7), and in both S-boxes of a whole state.
        let (product, square) = (4.0, 3.0);
        let root = 63.0 * square + 9.0 * product;
        let round = 12.0 * (2.0 * (square + product) + root);
        Cost::WideProducts(match self {
            Self::Rp64 => 7.0 * round,
            Self::Rp64Legacy => 7.0 * round + 14.0 * 144.0 * product,
            Self::Rpo => 7.0 * round - 8.0 * root,
            Self::Rpx => 3.0 * (round + 16.0 * 9.0 * product),
        })
    }
}
