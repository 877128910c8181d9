//! The hook through which tools watch a run.

use super::domain::{Domain, Row};
use super::fault::Problem;
use super::program::{Operation, Program};
use crate::ptx::ast::{Mark, Operand, Statement};

/// Whether a block goes on, or hands control back in a state from which it can be resumed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flow {
    Continue,
    Pause,
}

/// A warp that is about to execute an operation.
pub struct View<'a, D: Domain> {
    pub program: &'a Program,
    /// The block's linear index in the grid.
    pub block: u64,
    pub warp: usize,
    /// The index of the operation.
    pub at: usize,
    /// The lanes that execute it, its guard taken into account.
    pub active: u32,
    pub rows: &'a [Row<D::Word>],
}

impl<D: Domain> View<'_, D> {
    pub fn operation(&self) -> &Operation {
        &self.program.operations[self.at]
    }

    /// The words that the operation reads in one lane.
    pub fn inputs(&self, lane: usize) -> impl Iterator<Item = D::Word> {
        self.operation().inputs.iter().map(move |&slot| self.rows[slot as usize].0[lane])
    }

    pub fn mark(&self) -> Option<&Mark> {
        match self.program.statement(self.at) {
            Some(Statement::Mark(mark)) => Some(mark),
            _ => None,
        }
    }
}

impl<D: Domain<Word = u32>> View<'_, D> {
    /// The bits and the width of each operand of `mark`, in one lane.
    pub fn marked(&self, mark: &Mark, lane: usize) -> impl Iterator<Item = (u64, u8)> {
        let mut words = self.inputs(lane).map(u64::from);
        mark.operands.iter().map(move |operand| {
            let bits =
                if let Operand::Register(id) = operand { self.program.kernel.registers[*id].ty.bits } else { 64 };
            let mut word = || words.next().expect("a mark reads all its operands");
            (if bits == 64 { word() | word() << 32 } else { word() }, bits)
        })
    }
}

pub trait Observer<D: Domain> {
    /// If false, `before` is never called and straight runs of arithmetic execute in one go.
    const WATCHES: bool = true;

    /// Called once before each operation. After a pause the block resumes with that operation, and does not call again.
    fn before(&mut self, view: &View<D>) -> Result<Flow, Box<Problem>>;
}

/// Nobody: the fast run.
impl<D: Domain> Observer<D> for () {
    const WATCHES: bool = false;

    fn before(&mut self, _: &View<D>) -> Result<Flow, Box<Problem>> {
        Ok(Flow::Continue)
    }
}

/// Two observers at once.
impl<D: Domain, A: Observer<D>, B: Observer<D>> Observer<D> for (A, B) {
    fn before(&mut self, view: &View<D>) -> Result<Flow, Box<Problem>> {
        let flows = [self.0.before(view)?, self.1.before(view)?];
        Ok(if flows.contains(&Flow::Pause) { Flow::Pause } else { Flow::Continue })
    }
}
