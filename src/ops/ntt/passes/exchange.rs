//! A block's shared memory, and where a tile's words lie in it. `csrc/ntt/ntt_pass.cuh` has the same two lengths of row.

use super::bits::{IndexBit, Position, gather, spread, weigh};
use super::pass::{Pass, REGISTER_BITS, Step};
use crate::device::Limits;

/// Each row of the input starts a sector later in the banks than the last, so a line that is fetched into several rows
/// meets few conflicts.
const INPUT_ROW: usize = 36;
/// An odd length spreads a column over all the banks.
const EXCHANGE_ROW: usize = 33;
/// The words that a buffer has for each warp. What an exchange leaves over is for padding.
const SLAB: usize = 32 * INPUT_ROW;
/// Half a warp reaches all the banks with a word for each lane.
const BANKS: usize = 16;

/// The kernel's three items come first.
pub const INPUT_START: u32 = 256;
/// The threads that a multiprocessor has registers for.
const RESIDENT_THREADS: u64 = 256;
/// The shared memory that the driver keeps for each block.
const RESERVED_BYTES: u64 = 1024;

/// What holds a tile.
pub fn buffer_bytes(threads: u32) -> u32 {
    8 * SLAB as u32 * threads / 32
}

/// Places in a block's shared memory, in bytes.
#[derive(Clone, Copy)]
pub struct SharedMemory {
    pub exchange_start: u32,
    pub records_start: u32,
    /// Those of one thread. An odd number of 16 bytes keeps the threads in different banks.
    pub record_bytes: u32,
    pub bytes: u64,
    /// The blocks that a multiprocessor holds.
    pub resident_blocks: u64,
}

impl SharedMemory {
    /// The exchanges have a buffer of their own if that costs no block. The next tile can then be fetched sooner.
    pub fn new(pass: &Pass, limits: &Limits) -> Self {
        let (threads, record_bytes) = (pass.threads() as u32, 16 * ((2 + pass.steps.len() as u32) | 1));
        let [one, two] = [0, 1].map(|more| {
            let exchange_start = INPUT_START + more * buffer_bytes(threads);
            let records_start = exchange_start + buffer_bytes(threads);
            let bytes = u64::from(records_start + record_bytes * threads);
            let room = (limits.shared_bytes + RESERVED_BYTES) / (bytes + RESERVED_BYTES);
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

/// Where an element waits for the first step, in words.
pub fn input_place(first: &Step, position: Position) -> usize {
    let thread = gather(&first.threads, position);
    (thread >> REGISTER_BITS) * SLAB + gather(&first.registers, position) * INPUT_ROW + thread % 32
}

/// Between two steps. An element's row is its register in the second, and its column is its register in the first.
pub struct Exchange<'a> {
    from: &'a Step,
    to: &'a Step,
    /// The wires that number threads in both pick the slab. Each also moves it on by a few words.
    slab_bits: Vec<IndexBit>,
    paddings: Vec<u64>,
}

impl<'a> Exchange<'a> {
    /// With the paddings that give the fewest bank conflicts.
    pub fn new(from: &'a Step, to: &'a Step) -> Self {
        let slab_bits: Vec<_> = from.threads.iter().copied().filter(|bit| to.threads.contains(bit)).collect();
        let padded = |choice: u64| {
            let paddings = (0..slab_bits.len()).map(|index| 1 << (choice >> (2 * index) & 3)).collect();
            Self { from, to, slab_bits: slab_bits.clone(), paddings }
        };
        let choices = (0..1 << (2 * slab_bits.len())).map(padded);
        choices.min_by_key(|choice| choice.wavefronts(from) + choice.wavefronts(to)).expect("there is a choice")
    }

    pub fn place(&self, position: Position) -> usize {
        let slab = gather(&self.slab_bits, position);
        let padding = weigh(slab as u64, |index| self.paddings[index]) as usize;
        let row = gather(&self.to.registers, position);
        slab * SLAB + padding + row * EXCHANGE_ROW + self.from.output_register(position)
    }

    fn wavefronts(&self, step: &Step) -> usize {
        let mut banks = [0; BANKS];
        (0..BANKS).for_each(|lane| banks[self.place(spread(&step.threads, lane)) % BANKS] += 1);
        banks.into_iter().max().unwrap_or(0)
    }
}
