//! The layout of a block's shared memory, and of a tile within it.
//!
//! ```text
//! | 3 work items | input buffer | exchange buffer, if there is room | each thread's records |
//! ```
//!
//! A tile is fetched into the input buffer. Between two steps, the threads *exchange* their words through the exchange
//! buffer, or through the input buffer if there is only one. `csrc/ntt/ntt_pass.cuh` has the same two row lengths.

use super::bits::{IndexBit, Position, gather, spread, weigh};
use super::pass::{Pass, REGISTER_BITS, Step};
use crate::device::Limits;

/// The words in a row of the input buffer. Each row starts one sector further along the banks than the one before, so a
/// cache line that is fetched into several rows causes few bank conflicts.
const INPUT_ROW: usize = 36;
/// The words in a row of an exchange. An odd length spreads a column over all the banks.
const EXCHANGE_ROW: usize = 33;
/// The words in a *slab*, one warp's part of a buffer. An exchange has shorter rows, and uses the rest for padding.
const SLAB: usize = 32 * INPUT_ROW;
/// The banks of shared memory, counted in 8-byte words. Half a warp covers them all.
const BANKS: usize = 16;

/// The byte offset of the input buffer. The descriptions of the block's three work items come before it.
pub const INPUT_START: u32 = 256;
/// How many of this kernel's threads fit in a multiprocessor's registers.
const RESIDENT_THREADS: u64 = 256;

/// The bytes of a buffer that holds one tile, for a block of `threads` threads.
pub fn buffer_bytes(threads: u32) -> u32 {
    8 * SLAB as u32 * threads / 32
}

/// Offsets and sizes in a block's shared memory, in bytes.
#[derive(Clone, Copy)]
pub struct SharedMemory {
    pub exchange_start: u32,
    pub records_start: u32,
    /// The size of one thread's records. It is an odd multiple of 16 bytes, which keeps the threads in different banks.
    pub record_bytes: u32,
    pub bytes: u64,
    /// How many blocks fit on a multiprocessor at once.
    pub resident_blocks: u64,
}

impl SharedMemory {
    /// Gives the exchanges a separate buffer, unless fewer blocks would then fit on a multiprocessor. With two buffers,
    /// the kernel can start to fetch the next tile sooner.
    pub fn new(pass: &Pass, limits: &Limits) -> Self {
        let (threads, record_bytes) = (pass.threads() as u32, 16 * ((2 + pass.steps.len() as u32) | 1));
        let [one, two] = [0, 1].map(|more| {
            let exchange_start = INPUT_START + more * buffer_bytes(threads);
            let records_start = exchange_start + buffer_bytes(threads);
            let bytes = u64::from(records_start + record_bytes * threads);
            let room = limits.blocks_by_shared(bytes);
            let resident_blocks = room.min(RESIDENT_THREADS / u64::from(threads));
            Self { exchange_start, records_start, record_bytes, bytes, resident_blocks }
        });
        let exchanges = pass.steps.len() > 1 + usize::from(pass.scales);
        if exchanges && two.resident_blocks >= one.resident_blocks.max(1) { two } else { one }
    }

    pub fn has_two_buffers(&self) -> bool {
        self.exchange_start != INPUT_START
    }
}

/// The offset in the input buffer, in words, from which the step `first` reads the element at `position`.
pub fn input_place(first: &Step, position: Position) -> usize {
    let thread = gather(&first.threads, position);
    (thread >> REGISTER_BITS) * SLAB + gather(&first.registers, position) * INPUT_ROW + thread % 32
}

/// The layout of a tile between two steps. Within a slab, an element's row is its register in the step `to`, and its
/// column is its register in the step `from`.
pub struct Exchange<'a> {
    from: &'a Step,
    to: &'a Step,
    /// The index bits that are thread bits in both steps. They select the slab.
    slab_bits: Vec<IndexBit>,
    /// For each slab bit, the words of padding that it adds when it is 1.
    paddings: Vec<u64>,
}

impl<'a> Exchange<'a> {
    /// Tries paddings of 1, 2, 4 and 8 words for each slab bit, and keeps those with the fewest bank conflicts.
    pub fn new(from: &'a Step, to: &'a Step) -> Self {
        let slab_bits: Vec<_> = from.threads.iter().copied().filter(|bit| to.threads.contains(bit)).collect();
        let padded = |choice: u64| {
            let paddings = (0..slab_bits.len()).map(|index| 1 << (choice >> (2 * index) & 3)).collect();
            Self { from, to, slab_bits: slab_bits.clone(), paddings }
        };
        let choices = (0..1 << (2 * slab_bits.len())).map(padded);
        choices.min_by_key(|choice| choice.wavefronts(from) + choice.wavefronts(to)).expect("there is a choice")
    }

    /// An element's offset in the exchange buffer, in words.
    pub fn place(&self, position: Position) -> usize {
        let slab = gather(&self.slab_bits, position);
        let padding = weigh(slab as u64, |index| self.paddings[index]) as usize;
        let row = gather(&self.to.registers, position);
        slab * SLAB + padding + row * EXCHANGE_ROW + self.from.output_register(position)
    }

    /// The most lanes of a half warp that hit one bank in `step`. It is 1 if there are no conflicts.
    fn wavefronts(&self, step: &Step) -> usize {
        let mut banks = [0; BANKS];
        (0..BANKS).for_each(|lane| banks[self.place(spread(&step.threads, lane)) % BANKS] += 1);
        banks.into_iter().max().unwrap_or(0)
    }
}
