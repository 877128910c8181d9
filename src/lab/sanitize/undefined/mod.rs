//! Follows undefined bits: those that come from a register or from memory that was never written.
//!
//! Correct code often copies such bits and computes with them: a structure's padding, the unused end of a tile, a word
//! that is filled field by field. So, as Valgrind's Memcheck does, the checker follows each bit through arithmetic and
//! memory. It reports one only where it decides a branch or an address, or reaches an output buffer:
//!
//! ```text
//! bfi.b32 r, x, unwritten, 0, 16;   // the high half of r is undefined, which is not reported
//! st.global.u16 [out], r;           // fine
//! st.global.u32 [out], r;           // reported
//! ```
//!
//! Atomics and strong reads may rely on an `out` buffer starting as zeros. If the lanes of a shuffle, a vote or a
//! reduction reach it at different times, each takes the values of the others to be defined.
//!
//! | module | job |
//! |---|---|
//! | [`lanes`] | passes undefined bits through a warp's arithmetic, shuffles and votes |
//! | [`bits`] | the rules for one lane's arithmetic |
//! | [`taint`], [`memory`] | the undefined bits of registers and of memory |

mod bits;
mod lanes;
mod memory;
mod taint;

pub use memory::Buffers;

use super::causes::{Cause, Findings, Witness};
use super::finding::Kind;
use crate::emu::program::{Action, Atomic, Operation, Slot, Storage};
use crate::emu::{Access, Block, LANES, Touch, View, Words, lanes_of};
use crate::lab::catalog::Role;
use crate::ptx::ast::Space;
use crate::ptx::isa::Op;
use lanes::{compute, exchange, read, undecided};
use memory::{Memory, Piece, words};
use taint::{Origin, Registers, Source, Taint};

/// The undefined-value checker of one cluster.
pub struct Undefined<'a> {
    warps: Vec<Registers>,
    memory: Memory<'a>,
    /// The lanes in which an undefined bit controls the current operation.
    reported: u32,
}

/// The inputs of an operation that are not data, but control the machine: addresses, sizes, member masks and so on. The
/// match has no wildcard, so a new instruction must be added here, and to [`Undefined::follow`] if it moves data.
fn controls(operation: &Operation) -> &[Slot] {
    let inputs = &operation.inputs;
    match operation.action {
        Action::Load { .. } | Action::Store { .. } | Action::Atomic { .. } => &inputs[..2],
        Action::Collective(_) => &inputs[inputs.len() - 1..],
        Action::CopyAsync { .. } | Action::CopyBulk { .. } | Action::Barrier { .. } | Action::Mbarrier(..) => inputs,
        Action::Compute(_) | Action::Mark | Action::Undefine(_) | Action::ActiveMask | Action::Clock => &[],
        Action::Print(_) => inputs,
        Action::CommitCopies(_) | Action::WaitCopies { .. } | Action::Fence(_) | Action::Nothing => &[],
        Action::ClusterArrive { .. } | Action::ClusterWait => &[],
        Action::Branch(_) | Action::Exit | Action::Trap(_) => &[],
    }
}

/// Adds a finding for an undefined value that one lane of the current operation uses as `does` says.
#[cold]
fn report(view: &View<Words>, lane: usize, taint: Taint, does: &'static str, findings: &mut Findings) {
    let (cluster, launch) = (view.block.index(), findings.launch);
    let user = Witness { cluster, thread: view.thread(lane), at: view.at, does };
    let Origin { source, first_read } = taint.origin;
    let reader = first_read.filter(|&(at, _)| at as usize != view.at);
    let reader =
        reader.map(|(at, thread)| Witness { cluster, thread: thread.into(), at: at as usize, does: "reads it" });
    let cause = match source {
        Source::Register(index) => Cause::Register(index),
        Source::Memory(at) => Cause::Memory(at),
        Source::Shuffle => Cause::Lines,
    };
    let message = || match source {
        Source::Register(index) => match view.program.kernel.registers.get(index) {
            Some(register) => format!("the register `{}` has not been written", register.source_name()),
            None => "the carry flag has not been set".to_owned(),
        },
        Source::Memory(at)
            if at.space == Space::Global && !launch.role(at.address).is_some_and(Role::starts_unwritten) =>
        {
            format!("{} was written with an undefined value", launch.describe(at))
        }
        Source::Memory(at) => format!("{} has not been written", launch.describe(at)),
        Source::Shuffle => "a shuffle reads a lane that does not take part in it".to_owned(),
    };
    findings.add(Kind::Uninitialised, cause, &Vec::from_iter(reader.into_iter().chain([user])), message);
}

impl<'a> Undefined<'a> {
    pub fn new(buffers: &'a Buffers, block: &Block<Words>) -> Self {
        let (grid, warps) = (block.grid(), block.warps());
        let memory =
            Memory::new(buffers, grid.placement.shared_end(), grid.program.layout.bytes[Space::Local as usize], warps);
        Self { warps: vec![Registers::new(grid.program.slots); warps], memory, reported: 0 }
    }

    /// Whether all the warp's slots are defined, so that its arithmetic need not be watched.
    pub fn is_clean(&self, warp: usize) -> bool {
        self.warps[warp].is_clean()
    }

    /// Whether an undefined bit controls the last operation of this thread, which must be in the warp that ran last.
    pub fn has_reported(&self, thread: usize) -> bool {
        self.reported >> (thread % LANES) & 1 == 1
    }

    /// Passes the taints of an arithmetic instruction's inputs on to its outputs.
    #[inline(always)]
    pub fn before_arithmetic(&mut self, view: &View<Words>) {
        let registers = &mut self.warps[view.warp];
        if registers.is_clean() {
            return;
        }
        let Operation { action: Action::Compute(pure), guard, inputs, outputs, .. } = view.operation() else { return };
        let unguarded = guard.map_or(0, |guard| undecided(registers, guard.slot, view.lanes));
        let tainted = registers.lanes(inputs) & view.active & !unguarded;
        if tainted != 0 {
            compute(registers, view, *pure, tainted);
        }
        registers.define(outputs, view.active & !tainted & !unguarded);
        // An undefined guard makes the instruction a selection between its result and the old value.
        if let Some(guard) = guard.filter(|_| unguarded != 0) {
            let origins = registers.origins(guard.slot, view.at, view.thread(0));
            outputs.iter().for_each(|&slot| registers.set_alike(slot, unguarded, u32::MAX, &origins));
        }
    }

    /// Reports an undefined bit in the guard of an operation that is not arithmetic, or in an input that controls it.
    pub fn check_controls(&mut self, view: &View<Words>, findings: &mut Findings) {
        let (registers, operation) = (&self.warps[view.warp], view.operation());
        let guard = operation.guard.map(|guard| (undecided(registers, guard.slot, view.lanes), guard.slot));
        let inputs = controls(operation).iter().map(|&slot| (registers.lanes(&[slot]) & view.active, slot));
        self.reported = 0;
        for (lanes, slot) in guard.into_iter().chain(inputs).filter(|(lanes, _)| *lanes != 0) {
            if self.reported == 0 {
                let lane = lanes.trailing_zeros() as usize;
                report(view, lane, read(registers, view, slot, lane), "depends on it", findings);
            }
            self.reported |= lanes;
        }
    }

    /// Writes one word of an access. An undefined bit that reaches an output is reported there, and only there.
    fn store(&mut self, view: &View<Words>, lane: usize, piece: Piece, mut taint: Taint, findings: &mut Findings) {
        let (at, bytes) = piece;
        taint.bits &= u32::MAX >> (32 - 8 * bytes);
        let is_output = || self.memory.buffers.holding(at).and_then(|buffer| buffer.role).is_some_and(Role::is_output);
        if taint.bits != 0 && is_output() {
            report(view, lane, std::mem::replace(&mut taint, Taint::DEFINED), "writes it to an output", findings);
        }
        self.memory.write(at, bytes, view.thread(lane), taint);
    }

    /// Reads one word of an access.
    fn load(&self, view: &View<Words>, access: &Access, (at, bytes): Piece) -> Taint {
        let is_strong = matches!(access.touch, Touch::StrongRead | Touch::Atomic);
        if is_strong
            && self.memory.buffers.holding(at).and_then(|buffer| buffer.role).is_some_and(Role::starts_unwritten)
        {
            return Taint::DEFINED;
        }
        let thread = view.thread(access.lane);
        self.memory.read(at, bytes, thread).read_by(view.at, thread)
    }

    fn atomic(&mut self, view: &View<Words>, access: &Access, atomic: Atomic, findings: &mut Findings) {
        let (Operation { inputs, outputs, .. }, lane) = (view.operation(), access.lane);
        let operands = Vec::from_iter(inputs[2..].iter().map(|&slot| read(&self.warps[view.warp], view, slot, lane)));
        let olds = Vec::from_iter(words(access).map(|piece| self.load(view, access, piece)));
        let used = u32::MAX >> (32 - 8 * access.bytes.min(4));
        let all = olds.iter().chain(&operands).fold(Taint::DEFINED, |all, taint| all.or(taint.with(taint.bits & used)));
        for (word, piece) in words(access).enumerate() {
            let (old, operand, value) = (olds[word].bits, operands[word].bits, view.word(inputs[2 + word], lane));
            let new = match atomic {
                Atomic::Exchange => operands[word],
                Atomic::Apply(pure) => all.with(match pure.op() {
                    Op::And => old & value | operand,
                    Op::Or => old & !value | operand,
                    Op::Xor => old | operand,
                    // A carry goes only upwards.
                    Op::Add if access.bytes == 4 => (old | operand) | (old | operand).wrapping_neg(),
                    _ => all.spread().bits,
                }),
                Atomic::CompareAndSwap | Atomic::Increment | Atomic::Decrement => all.spread(),
            };
            self.store(view, lane, piece, new, findings);
            self.warps[view.warp].set(outputs[word], lane, olds[word]);
        }
    }

    /// Passes on the taints of one lane's asynchronous copy. It does so at once: to read the destination before the
    /// copy is complete is a race.
    fn copy(&mut self, view: &View<Words>, from: &Access, to: &Access, findings: &mut Findings) {
        // A copy that is larger than shared memory is about to fault.
        if to.bytes > view.block.grid().shared_bytes() {
            return;
        }
        self.memory.define(to, view.thread(to.lane));
        if !self.memory.is_surely_defined(from) {
            for (piece, (at, _)) in words(from).zip(words(to)) {
                self.store(view, to.lane, (at, piece.1), self.load(view, from, piece), findings);
            }
        }
    }

    /// Passes taints on through an operation that is not arithmetic, and makes these `accesses`.
    pub fn follow(&mut self, view: &View<Words>, accesses: &[Access], findings: &mut Findings) {
        let Operation { action, inputs, outputs, .. } = view.operation();
        // The lanes whose outputs have been given their taints. The outputs of the others are defined.
        let mut done = 0;
        match *action {
            Action::Load { .. } => {
                for access in accesses {
                    if self.memory.is_surely_defined(access) {
                        continue;
                    }
                    for (piece, &slot) in words(access).zip(outputs) {
                        let taint = self.load(view, access, piece);
                        self.warps[view.warp].set(slot, access.lane, taint);
                    }
                    done |= 1 << access.lane;
                }
            }
            Action::Store { .. } => {
                let tainted = self.warps[view.warp].lanes(&inputs[2..]);
                for access @ &Access { lane, .. } in accesses {
                    if tainted >> lane & 1 == 0 {
                        self.memory.define(access, view.thread(lane));
                        continue;
                    }
                    for (piece, &slot) in words(access).zip(&inputs[2..]) {
                        self.store(view, lane, piece, read(&self.warps[view.warp], view, slot, lane), findings);
                    }
                }
            }
            Action::Atomic { atomic, .. } => {
                accesses.iter().for_each(|access| self.atomic(view, access, atomic, findings));
                done = view.active;
            }
            Action::CopyAsync { .. } | Action::CopyBulk { .. } => {
                let (sources, destinations) = accesses.split_at(accesses.len() / 2);
                sources.iter().zip(destinations).for_each(|(from, to)| self.copy(view, from, to, findings));
            }
            Action::Collective(collective) if !outputs.is_empty() => {
                return exchange(&mut self.warps[view.warp], view, collective);
            }
            Action::Undefine(Storage::Register(index)) => {
                for (lane, &slot) in lanes_of(view.active).flat_map(|lane| outputs.iter().map(move |slot| (lane, slot)))
                {
                    self.warps[view.warp].set(slot, lane, Taint::new(u32::MAX, Source::Register(index)));
                }
                done = view.active;
            }
            Action::Undefine(Storage::Local { offset, bytes }) => {
                for lane in lanes_of(view.active) {
                    let start = u64::from(view.word(inputs[0], lane) + offset);
                    self.memory.undefine_local(start..start + u64::from(bytes), view.thread(lane));
                }
            }
            // The other instructions have no inputs that are data, and their outputs are defined.
            _ => {}
        }
        self.warps[view.warp].define(outputs, view.active & !done);
    }
}
