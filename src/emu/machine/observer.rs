//! The hook through which tools watch a run.

use super::block::{Block, Event};
use crate::emu::domain::{Domain, Row};
use crate::emu::fault::Stepped;
use crate::emu::lanes::{LANES, lanes_of};
use crate::emu::program::{Action, Address, Location, Mbarrier, Operation, Program, Slot};
use crate::ptx::ast::{Mark, Statement};

/// What an access does to memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Touch {
    Read,
    Write,
    /// Volatile and relaxed accesses and atomics, which other threads may make at the same time.
    StrongRead,
    StrongWrite,
    Atomic,
    /// The two ends of an asynchronous copy.
    CopyFrom,
    CopyTo,
}

/// One lane's use of memory. It has not been checked for bounds or alignment.
#[derive(Clone, Copy, Debug)]
pub struct Access {
    pub lane: usize,
    pub at: Location,
    pub bytes: u64,
    pub touch: Touch,
}

/// A warp at an operation.
pub struct View<'a, D: Domain> {
    pub program: &'a Program,
    pub block: &'a Block<'a, D>,
    pub warp: usize,
    /// The index of the operation.
    pub at: usize,
    /// The lanes that have come to it, and those of them whose guard holds.
    pub lanes: u32,
    pub active: u32,
    pub rows: &'a [Row<D::Word>],
}

impl<D: Domain> View<'_, D> {
    pub fn operation(&self) -> &Operation {
        &self.program.operations[self.at]
    }

    /// A lane's linear index in the block.
    pub fn thread(&self, lane: usize) -> usize {
        self.warp * LANES + lane
    }

    /// The words that the operation reads in one lane.
    pub fn inputs(&self, lane: usize) -> impl Iterator<Item = D::Word> {
        self.operation().inputs.iter().map(move |&slot| self.rows[slot as usize].0[lane])
    }

    pub fn mark(&self) -> Option<&Mark> {
        if let Statement::Mark(mark) = self.program.statement(self.at)? { Some(mark) } else { None }
    }
}

impl<D: Domain<Word = u32>> View<'_, D> {
    #[inline(always)]
    pub fn word(&self, slot: Slot, lane: usize) -> u32 {
        self.rows[slot as usize].0[lane]
    }

    /// Where an address points that is the operation's inputs from `first` on.
    #[inline(always)]
    pub fn location(&self, address: Address, first: usize, lane: usize) -> Location {
        let slots = &self.operation().inputs[first..first + 2];
        address.resolve(u64::from(self.word(slots[1], lane)) << 32 | u64::from(self.word(slots[0], lane)))
    }

    /// Each access that the operation is about to make: lane by lane for one address, and then for the next.
    #[inline(always)]
    pub fn accesses(&self, mut visit: impl FnMut(Access)) {
        let inputs = &self.operation().inputs;
        // Each is an address, its first input, its size or else the input that holds that, and what is done there.
        let fixed = |address, bytes: u8, touch| Some((address, 0, Ok(u64::from(bytes)), touch));
        let ends = match self.operation().action {
            Action::Load { address, bytes, strong } => {
                [fixed(address, bytes, if strong { Touch::StrongRead } else { Touch::Read }), None]
            }
            Action::Store { address, bytes, strong } => {
                [fixed(address, bytes, if strong { Touch::StrongWrite } else { Touch::Write }), None]
            }
            Action::Atomic { address, bytes, .. } => [fixed(address, bytes, Touch::Atomic), None],
            Action::CopyAsync { to, from, bytes } => {
                [Some((from, 2, Err(inputs[4]), Touch::CopyFrom)), fixed(to, bytes, Touch::CopyTo)]
            }
            Action::CopyBulk { to, from, .. } => {
                [Some((from, 2, Err(inputs[6]), Touch::CopyFrom)), Some((to, 0, Err(inputs[6]), Touch::CopyTo))]
            }
            Action::Mbarrier(address, Mbarrier::Init | Mbarrier::Invalidate) => [fixed(address, 8, Touch::Write), None],
            Action::Mbarrier(address, Mbarrier::Arrive | Mbarrier::Test) => {
                [fixed(address, 8, Touch::StrongRead), None]
            }
            // A copy's accesses are reported when it starts, not when a thread waits for it.
            Action::CommitCopies | Action::WaitCopies(_) => return,
            Action::Barrier { .. } | Action::Collective(_) | Action::Fence { .. } => return,
            Action::Compute(_) | Action::ActiveMask | Action::Clock | Action::Nothing | Action::Mark => return,
            Action::Branch(_) | Action::Exit | Action::Trap(_) => return,
        };
        for (address, first, size, touch) in ends.into_iter().flatten() {
            for lane in lanes_of(self.active) {
                let bytes = size.unwrap_or_else(|slot| self.word(slot, lane).into());
                visit(Access { lane, at: self.location(address, first, lane), bytes, touch });
            }
        }
    }

    /// The bits and the width of each operand of `mark`, in one lane.
    pub fn marked(&self, mark: &Mark, lane: usize) -> impl Iterator<Item = (u64, u8)> {
        let mut words = self.inputs(lane).map(u64::from);
        mark.operands.iter().map(move |operand| {
            let bits = self.program.kernel.marked_bits(operand);
            let mut word = || words.next().expect("a mark reads all its operands");
            (if bits == 64 { word() | word() << 32 } else { word() }, bits)
        })
    }
}

pub trait Observer<D: Domain> {
    /// If false, `before` and `after` are never called.
    const WATCHES: bool = true;

    /// Whether, of a straight run of arithmetic that a warp has come to, it need see only the first operation.
    fn skips_arithmetic(&self, _warp: usize) -> bool {
        !Self::WATCHES
    }

    /// Called before each operation.
    fn before(&mut self, _view: &View<D>) -> Stepped {
        Ok(())
    }

    /// Called after each operation that is not arithmetic, if some lane has executed it without a fault.
    fn after(&mut self, _view: &View<D>, _events: &[Event]) {}
}

/// Nobody: the fast run.
impl<D: Domain> Observer<D> for () {
    const WATCHES: bool = false;
}
