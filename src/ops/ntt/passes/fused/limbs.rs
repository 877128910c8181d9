//! The layout in which the fused kernel's last two steps exchange limbs, 16 bytes for each element.
//!
//! The second digit selects one of 32 rows. Within a row, the outputs of one NTT of the first digit are adjacent. The
//! tile's other bits are *passive*, and each has a weight that this module chooses.

use super::super::bits::{IndexBit, Position, gather, spread};
use super::super::pass::{REGISTER_BITS, Step};

/// The elements in a row, with its padding. `csrc/ntt/ntt_fused.cuh` has the same number.
pub const ROW: usize = 145;
/// The banks of shared memory, counted in elements. A quarter of a warp covers them all.
const BANKS: usize = 8;

pub struct LimbExchange<'a> {
    first: &'a Step,
    second: &'a Step,
    /// The passive bits, each with its weight in elements.
    weights: Vec<(IndexBit, usize)>,
}

impl<'a> LimbExchange<'a> {
    /// Tries every padding of the passive bits that vary within a quarter of a warp, and keeps the one with the fewest
    /// bank conflicts.
    pub fn new(first: &'a Step, second: &'a Step) -> Self {
        let quarter_bits = BANKS.ilog2() as usize;
        let mut passive = Vec::from_iter(second.threads.iter().copied().filter(|bit| first.threads.contains(bit)));
        // The padded bits come last, where their padding is repeated least.
        passive.sort_by_key(|bit| {
            [first, second].iter().filter(|step| step.threads[..quarter_bits].contains(bit)).count()
        });
        let padded = |choice: usize| {
            let mut length = 1 << first.log_radix();
            let weight = |(index, &bit)| {
                let weight = length + (choice >> (quarter_bits * (passive.len() - 1 - index))) % BANKS;
                length += weight;
                (bit, weight)
            };
            let weights = passive.iter().enumerate().map(weight).collect();
            (length <= ROW).then_some(Self { first, second, weights })
        };
        let choices = (0..BANKS.pow(passive.len().min(quarter_bits) as u32)).filter_map(padded);
        choices.min_by_key(Self::wavefronts).expect("a row has room without padding")
    }

    /// An element's offset in the exchange, in elements.
    pub fn place(&self, position: Position) -> usize {
        let output = self.first.output_register(position) >> (REGISTER_BITS - self.first.log_radix());
        let passive = self.weights.iter().map(|&(bit, weight)| weight * (position >> bit & 1) as usize);
        ROW * gather(&self.second.registers, position) + output + passive.sum::<usize>()
    }

    /// The most lanes of a quarter warp that hit one bank, for the writes plus for the reads. It is 2 at best.
    pub fn wavefronts(&self) -> usize {
        let of_step = |step: &Step| {
            let mut banks = [0; BANKS];
            (0..BANKS).for_each(|lane| banks[self.place(spread(&step.threads, lane)) % BANKS] += 1);
            banks.into_iter().max().unwrap_or(0)
        };
        of_step(self.first) + of_step(self.second)
    }
}
