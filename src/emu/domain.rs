//! What a word is. The stepper moves words about and asks for their values only to branch or to address memory.

use super::lanes::{LANES, lanes_of};
use super::program::{Compute, Operation};
use crate::ptx::isa::{MAX_INPUTS, MAX_OUTPUTS, Pure};

/// One slot of a warp.
#[derive(Clone, Copy)]
#[repr(align(64))]
pub struct Row<W>(pub [W; LANES]);

/// A set of values that stand for 32-bit words.
pub trait Domain: Clone {
    type Word: Copy;
    /// Whether [`Self::run`] is given arithmetic whose guard is not known, and chooses the results itself.
    const SELECTS: bool = false;

    fn constant(bits: u32) -> Self::Word;

    /// What a register or memory holds before it is written.
    fn undefined() -> Self::Word;

    /// The word's bits, if it can have only one value.
    fn known(word: Self::Word) -> Option<u32>;

    /// One instruction, for one thread.
    fn apply(&mut self, pure: Pure, inputs: &[Self::Word]) -> [Self::Word; MAX_OUTPUTS];

    /// Consecutive instructions, for the lanes in `active`. The other lanes keep their values.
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

    /// Called when these lanes have done an operation that is not arithmetic. It may restate the words involved.
    #[inline(always)]
    fn settle(&mut self, _operation: &Operation, _rows: &mut [Row<Self::Word>], _lanes: u32) {}
}
