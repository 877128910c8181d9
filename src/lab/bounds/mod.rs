//! The range prover: the machine, run over words that stand for any data.
//!
//! Indices and addresses are concrete, and each word of data is a term with a range. Every `@range` and `@no-wrap` mark
//! on such a word is an *obligation*, and arithmetic on one needs a mark. It follows one schedule of one launch, so it
//! can miss what a race would bring.
//!
//! | module | holds |
//! |---|---|
//! | [`terms`] | expressions in the data, with their ranges |
//! | [`lower`], [`logic`] | each instruction as terms |
//! | [`slice`](mod@slice), [`simplex`] | the solver, for what ranges alone do not show |
//! | [`memory`] | words, and global memory |
//! | [`run`] | the domain: terms through registers, and from thread to thread |
//! | [`needs`] | what each instruction must satisfy |
//! | [`ledger`] | the obligations, and the report |

mod interval;
mod kernels;
mod ledger;
mod logic;
mod lower;
mod memory;
mod needs;
mod run;
mod simplex;
mod slice;
mod terms;
#[cfg(test)]
mod tests;

pub use interval::Interval;
pub use kernels::{Assumption, prove, prove_all, skipped};
pub use ledger::{Failure, Line, Report, Stage};

use crate::emu::{FaultKind, Global, Grid, Options};
use memory::{Contents, Memory};
use run::{Ranges, Run};
use std::cell::RefCell;
use std::ops::Range;

/// Folding would change the instructions that marks speak of.
pub const OPTIONS: Options = Options { reuse_slots: true, ..Options::LITERAL };

/// What each element of some memory may be.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Elements {
    /// 32 or 64.
    pub bits: u8,
    pub range: Interval,
}

impl Elements {
    pub const ANY: Self = Self { bits: 32, range: Interval::new(0, u32::MAX as i128) };
    pub const CANONICAL: Self = Self { bits: 64, range: Interval::new(0, crate::field::P as i128 - 1) };
}

/// Proves launches one after another, on the same memory.
#[derive(Default)]
pub struct Prover {
    run: RefCell<Run>,
    contents: Contents,
}

impl Prover {
    /// Lets the memory at these addresses, which start with an element, hold any such elements and not what it does.
    pub fn assume(&mut self, addresses: Range<u64>, Elements { bits, range }: Elements) {
        let terms = &mut self.run.get_mut().terms;
        let unknowns = [1, 2].map(|name| terms.unknown(name, range));
        self.contents.unknown.push((addresses, if bits == 64 { terms.halves(unknowns[0]) } else { unknowns }));
    }

    /// Runs each block of a launch that was decoded with [`OPTIONS`], unless a failure has ended the proof.
    pub fn launch(&mut self, grid: &Grid, global: &Global) {
        let (memory, mut ranges) = (Memory(&self.contents, global), Ranges(&self.run));
        self.run.borrow_mut().ledger.enter(&grid.program);
        for index in (0..grid.geometry.blocks()).take_while(|_| !self.run.borrow().ledger.has_ended) {
            self.run.borrow_mut().start_block(grid, index);
            // A broken mark is in the ledger already.
            if let Err(fault) = grid.block(index, ranges).run(&memory, &mut ranges)
                && fault.kind != FaultKind::Mark
            {
                self.run.borrow_mut().ledger.fault(*fault);
            }
        }
    }

    /// What the launches since the last report have shown. The memory is then forgotten, and the solver's work is not.
    pub fn report(&mut self) -> Report {
        self.contents = Contents::default();
        self.run.get_mut().ledger.report()
    }
}
