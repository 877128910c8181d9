//! The hook through which a tool watches a run.
//!
//! An [`Observer`] is called before each operation with a [`View`] of the warp that is about to execute it. From the
//! view it can read registers, list the memory accesses, and inspect the rest of the cluster.

use super::cluster::{Cluster, Event};
use super::pending::Piece;
use crate::emu::domain::{Domain, Row};
use crate::emu::fault::Stepped;
use crate::emu::lanes::{LANES, lanes_of};
use crate::emu::program::{Action, Location, Mbarrier, Operation, Program, Slot};
use crate::ptx::ast::{Mark, Space, Statement};

/// The kind of a memory access.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Touch {
    Read,
    Write,
    /// A volatile, relaxed or acquire load, or an arrival at or test of an `mbarrier`. Other threads may make strong
    /// accesses to the same location at the same time.
    StrongRead,
    /// A volatile, relaxed or release store.
    StrongWrite,
    /// The read and write of `atom` or `red`.
    Atomic,
    /// The read of an asynchronous copy's source.
    CopyFrom,
    /// The write of an asynchronous copy's destination.
    CopyTo,
}

impl Touch {
    pub fn writes(self) -> bool {
        match self {
            Self::Write | Self::StrongWrite | Self::Atomic | Self::CopyTo => true,
            Self::Read | Self::StrongRead | Self::CopyFrom => false,
        }
    }
}

/// One lane's memory access. It has not yet been checked for bounds or alignment.
#[derive(Clone, Copy, Debug)]
pub struct Access {
    pub lane: usize,
    pub at: Location,
    /// The low word of the address as the kernel computed it, with any [tag](crate::emu::program::TAG_SHIFT).
    pub pointer: u32,
    pub bytes: u64,
    pub touch: Touch,
    /// For a bulk copy to shared memory, the shared address of its `mbarrier`.
    pub mbarrier: Option<u32>,
}

/// A read-only view of one warp at one operation.
pub struct View<'a, D: Domain> {
    pub program: &'a Program,
    pub cluster: &'a Cluster<'a, D>,
    pub warp: usize,
    /// The index of the operation in the program.
    pub at: usize,
    /// The lanes that have reached the operation.
    pub lanes: u32,
    /// The lanes in `lanes` whose guard holds, and which therefore execute the operation.
    pub active: u32,
    /// The warp's registers, indexed by slot.
    pub rows: &'a [Row<D::Word>],
}

impl<D: Domain> Cluster<'_, D> {
    /// A view of the current warp.
    #[inline(always)]
    pub(super) fn view(&self, at: usize, lanes: u32, active: u32) -> View<'_, D> {
        let (warp, rows) = (self.current, &self.warps[self.current].rows);
        View { program: &self.grid.program, cluster: self, warp, at, lanes, active, rows }
    }
}

impl<D: Domain> View<'_, D> {
    pub fn operation(&self) -> &Operation {
        &self.program.operations[self.at]
    }

    /// The number in the cluster of the thread in `lane`.
    pub fn thread(&self, lane: usize) -> usize {
        self.warp * LANES + lane
    }

    /// The words that the operation reads in one lane.
    pub fn inputs(&self, lane: usize) -> impl Iterator<Item = D::Word> {
        self.operation().inputs.iter().map(move |&slot| self.rows[slot as usize].0[lane])
    }

    /// The mark that the operation was decoded from, if it is a mark.
    pub fn mark(&self) -> Option<&Mark> {
        if let Statement::Mark(mark) = self.program.statement(self.at)? { Some(mark) } else { None }
    }

    /// The bits of a slot in one lane. If the domain does not know them, they are all ones, which is no valid address.
    #[inline(always)]
    pub fn word(&self, slot: Slot, lane: usize) -> u32 {
        D::known(self.rows[slot as usize].0[lane]).unwrap_or(u32::MAX)
    }

    /// The 64-bit value in the operation's inputs `first` and `first + 1`.
    #[inline(always)]
    fn base(&self, first: usize, lane: usize) -> u64 {
        let slots = &self.operation().inputs[first..first + 2];
        u64::from(self.word(slots[1], lane)) << 32 | u64::from(self.word(slots[0], lane))
    }

    /// The address of the operation's first access to global memory, if it has one.
    pub(super) fn global_address(&self) -> Option<u64> {
        let mut found = None;
        self.accesses(|access| found = found.or((access.at.space == Space::Global).then_some(access.at.address)));
        found
    }

    /// The accesses of the bulk copy that is about to start.
    fn pieces(&self, visit: &mut dyn FnMut(Access)) {
        for (side, touch) in [(1, Touch::CopyFrom), (0, Touch::CopyTo)] {
            for &Piece { lane, transfer, pointers, mbarrier } in &self.cluster.planned {
                let (at, bytes) = [(transfer.to, transfer.bytes), (transfer.from, transfer.filled)][side];
                let mbarrier = mbarrier.map(|address| address.min(u32::MAX.into()) as u32);
                visit(Access { lane, at, pointer: pointers[side], bytes: bytes.into(), touch, mbarrier });
            }
        }
    }

    /// Calls `visit` for each memory access that the operation is about to make, in lane order. A copy lists all its
    /// reads, and then the write that belongs to each.
    #[inline(always)]
    pub fn accesses(&self, mut visit: impl FnMut(Access)) {
        let inputs = &self.operation().inputs;
        // An entry is (address, index of its first input, size, kind). The size is `Ok(bytes)` if it is fixed, and
        // `Err(slot)` if each lane has it in a slot.
        let fixed = |address, bytes: u8, touch| Some((address, 0, Ok(u64::from(bytes)), touch));
        let ends = match self.operation().action {
            Action::Load { address, bytes, ordering } => {
                [fixed(address, bytes, if ordering.is_strong() { Touch::StrongRead } else { Touch::Read }), None]
            }
            Action::Store { address, bytes, ordering } => {
                [fixed(address, bytes, if ordering.is_strong() { Touch::StrongWrite } else { Touch::Write }), None]
            }
            Action::Atomic { address, bytes, .. } => [fixed(address, bytes, Touch::Atomic), None],
            Action::CopyAsync { to, from, bytes } => {
                [Some((from, 2, Err(inputs[4]), Touch::CopyFrom)), fixed(to, bytes, Touch::CopyTo)]
            }
            Action::CopyBulk(_) => return self.pieces(&mut visit),
            Action::Mbarrier(address, Mbarrier::Init) => [fixed(address, 8, Touch::Write), None],
            // libcu++ invalidates a pipeline's barriers after no more than a vote, so this cannot count as a write.
            Action::Mbarrier(address, Mbarrier::Invalidate) => [fixed(address, 8, Touch::StrongRead), None],
            Action::Mbarrier(
                address,
                Mbarrier::Arrive { .. } | Mbarrier::ArriveAfterCopies | Mbarrier::Test { .. },
            ) => [fixed(address, 8, Touch::StrongRead), None],
            // A copy's accesses are reported when it starts, not when a thread waits for it.
            Action::CommitCopies(_) | Action::WaitCopies { .. } => return,
            Action::ClusterArrive { .. } | Action::ClusterWait | Action::Print(_) => return,
            Action::Barrier { .. } | Action::Collective(_) | Action::Fence(_) | Action::Undefine(_) => return,
            Action::Compute(_) | Action::ActiveMask | Action::Clock | Action::Nothing | Action::Mark => return,
            Action::Branch(_) | Action::Exit | Action::Trap(_) => return,
        };
        let (placement, rank) = (&self.cluster.grid.placement, self.cluster.rank(self.warp));
        for (address, first, size, touch) in ends.into_iter().flatten() {
            for lane in lanes_of(self.active) {
                let bytes = size.unwrap_or_else(|slot| self.word(slot, lane).into());
                let base = self.base(first, lane);
                let at = placement.locate(address, base, rank);
                visit(Access { lane, at, pointer: address.pointer_in(at.space, base), bytes, touch, mbarrier: None });
            }
        }
    }
}

impl<D: Domain<Word = u32>> View<'_, D> {
    /// The value and the width in bits of each operand of `mark`, in one lane.
    pub fn marked(&self, mark: &Mark, lane: usize) -> impl Iterator<Item = (u64, u8)> {
        let mut words = self.inputs(lane).map(u64::from);
        mark.operands.iter().map(move |operand| {
            let bits = self.program.kernel.marked_bits(operand);
            let mut word = || words.next().expect("a mark reads all its operands");
            (if bits == 64 { word() | word() << 32 } else { word() }, bits)
        })
    }
}

/// A tool that watches a cluster run. Every method has a default that does nothing.
pub trait Observer<D: Domain> {
    /// If false, `before` and `after` are never called, and cost nothing.
    const WATCHES: bool = true;

    /// If true, `before` is called only for the first operation of the straight run of arithmetic that this warp has
    /// reached. The whole run then executes in one go, which is much faster.
    fn skips_arithmetic(&self, _warp: usize) -> bool {
        !Self::WATCHES
    }

    /// Called before each operation. An error stops the run.
    fn before(&mut self, _view: &View<D>) -> Stepped {
        Ok(())
    }

    /// Called after each operation that is not arithmetic, if at least one lane executed it and there was no fault.
    fn after(&mut self, _view: &View<D>, _events: &[Event]) {}
}

/// The observer of a plain run, which watches nothing.
impl<D: Domain> Observer<D> for () {
    const WATCHES: bool = false;
}
