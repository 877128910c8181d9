//! The kind of value that registers and memory hold.
//!
//! A plain run uses `Words`, where a word is a `u32`. A tool can substitute another [`Domain`], for example one in
//! which a word is a range of possible values. The machine mostly just moves words around. It needs their bits only for
//! guards, addresses and operands that control it, such as a shuffle's lane number.

use super::lanes::{LANES, lanes_of};
use super::program::{Compute, Operation};
use crate::ptx::isa::{MAX_INPUTS, MAX_OUTPUTS, Pure};

/// The contents of one slot in all 32 lanes of a warp.
#[derive(Clone, Copy)]
#[repr(align(64))]
pub struct Row<W>(pub [W; LANES]);

impl<W: Copy> Row<W> {
    /// The bits in all 32 lanes, or `None` if the domain does not know them all.
    #[inline(always)]
    pub fn known<D: Domain<Word = W>>(&self) -> Option<[u32; LANES]> {
        let mut bits = [0; LANES];
        for (bits, &word) in bits.iter_mut().zip(&self.0) {
            *bits = D::known(word)?;
        }
        Some(bits)
    }
}

/// A set of values that stand for 32-bit words, and the arithmetic on them.
pub trait Domain: Clone {
    type Word: Copy;
    /// Whether the domain can execute arithmetic under a guard whose value is unknown. If so, such lanes are passed to
    /// [`Self::run`] as active, and the domain must merge the old and new values. If not, an unknown guard is a fault.
    const SELECTS: bool = false;

    /// The word that has exactly these bits.
    fn constant(bits: u32) -> Self::Word;

    /// The word that a register, shared memory or local memory holds before it is first written.
    fn undefined() -> Self::Word;

    /// The bits of `word`, or `None` if it could have more than one value.
    fn known(word: Self::Word) -> Option<u32>;

    /// Executes one pure instruction for one thread.
    fn apply(&mut self, pure: Pure, inputs: &[Self::Word]) -> [Self::Word; MAX_OUTPUTS];

    /// Executes consecutive pure instructions for the lanes in `active`. The other lanes keep their values.
    fn run(&mut self, computes: &[Compute], rows: &mut [Row<Self::Word>], active: u32) {
        for compute in computes {
            let count = compute.pure.signature().inputs.iter().map(|kind| kind.words()).sum();
            for lane in lanes_of(active) {
                let inputs: [_; MAX_INPUTS] = compute.inputs.map(|slot| rows[slot as usize].0[lane]);
                let outputs = self.apply(compute.pure, &inputs[..count]);
                for (&slot, word) in compute.outputs.iter().zip(outputs).take(compute.output_count.into()) {
                    rows[slot as usize].0[lane] = word;
                }
            }
        }
    }

    /// Called after the given lanes have executed an operation that is not arithmetic, such as a load or a mark. The
    /// domain may replace the words that the operation read or wrote.
    #[inline(always)]
    fn settle(&mut self, _operation: &Operation, _rows: &mut [Row<Self::Word>], _lanes: u32) {}
}
