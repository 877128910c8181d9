//! Follows undefined bits: those that come from a register or from memory that was never written.
//!
//! Correct code often copies such bits and computes with them: a structure's padding, the unused end of a tile, a word that
//! is filled field by field. So, as Valgrind's Memcheck does, the checker follows each bit through arithmetic and memory. It
//! reports one only where it decides a branch or an address, or reaches an output buffer:
//!
//! ```text
//! bfi.b32 r, x, unwritten, 0, 16;   // the high half of r is undefined, which is not reported
//! st.global.u16 [out], r;           // fine
//! st.global.u32 [out], r;           // reported
//! ```
//!
//! Atomics and strong reads may rely on an `out` buffer starting as zeros. If the lanes of a shuffle, a vote or a reduction
//! reach it at different times, each takes the values of the others to be defined.
//!
//! | module | job |
//! |---|---|
//! | [`bits`] | the rules for arithmetic |
//! | [`taint`], [`memory`] | the undefined bits of registers and of memory |

mod bits;
mod memory;
mod taint;

pub use memory::Buffers;

use super::causes::{Cause, Findings, Witness};
use super::finding::Kind;
use crate::emu::machine::shuffle_source;
use crate::emu::program::{Action, Atomic, Collective, Operation, Slot, Storage, Vote};
use crate::emu::{Access, Block, LANES, Touch, View, Words, lanes_of};
use crate::lab::catalog::Role;
use crate::ptx::ast::Space;
use crate::ptx::isa::{Op, Pure};
use bits::Inputs;
use memory::{Memory, Piece, words};
use taint::{Origin, Registers, Source, Taint, lanes_equal};

/// The undefined-value checker of one block.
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
        Action::CommitCopies | Action::WaitCopies(_) | Action::Fence(_) | Action::Nothing => &[],
        Action::Branch(_) | Action::Exit | Action::Trap(_) => &[],
    }
}

/// The taint of a slot, as one lane of the current operation reads it.
fn read(registers: &Registers, view: &View<Words>, slot: Slot, lane: usize) -> Taint {
    registers.get(slot, lane).read_by(view.at, view.thread(lane))
}

/// The taint of a word that depends on every bit of these slots.
fn read_all(registers: &Registers, view: &View<Words>, slots: &[Slot], lane: usize) -> Taint {
    slots.iter().fold(Taint::DEFINED, |taint, &slot| taint.or(read(registers, view, slot, lane))).spread()
}

/// The lanes in `lanes` in which a predicate is undefined.
#[inline(always)]
fn undecided(registers: &Registers, predicate: Slot, lanes: u32) -> u32 {
    let suspects = lanes_of(registers.lanes(&[predicate]) & lanes);
    suspects.map(|lane| (registers.bits(predicate, lane) & 1) << lane).sum()
}

/// Adds a finding for an undefined value that one lane of the current operation uses as `does` says.
#[cold]
fn report(view: &View<Words>, lane: usize, taint: Taint, does: &'static str, findings: &mut Findings) {
    let (block, launch) = (view.block.index(), findings.launch);
    let user = Witness { block, thread: view.thread(lane), at: view.at, does };
    let Origin { source, first_read } = taint.origin;
    let reader = first_read.filter(|&(at, _)| at as usize != view.at);
    let reader = reader.map(|(at, thread)| Witness { block, thread: thread.into(), at: at as usize, does: "reads it" });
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
        Source::Memory(at) if at.space == Space::Global && launch.role(at.address) != Some(Role::Out) => {
            format!("{} was written with an undefined value", launch.describe(at))
        }
        Source::Memory(at) => format!("{} has not been written", launch.describe(at)),
        Source::Shuffle => "a shuffle reads a lane that does not take part in it".to_owned(),
    };
    findings.add(Kind::Uninitialised, cause, &Vec::from_iter(reader.into_iter().chain([user])), message);
}

/// Sets the taints of a pure instruction's outputs in `lanes`, each of which has an input with an undefined bit. The rules
/// are applied once for all the lanes whose inputs differ only in what does not matter.
fn compute(registers: &mut Registers, view: &View<Words>, pure: Pure, mut lanes: u32) {
    let Operation { inputs: slots, outputs, .. } = view.operation();
    let (mut inputs, values) = (Inputs::new(pure, slots), |word: usize| &view.rows[slots[word] as usize].0);
    while let Some(lane) = lanes_of(lanes).next() {
        let mut alike = lanes;
        for (word, &slot) in slots.iter().enumerate() {
            (inputs.values[word], inputs.masks[word]) = (values(word)[lane], registers.bits(slot, lane));
            alike &= registers.lanes_like(slot, lane);
        }
        let origins = registers.origins(slots[inputs.blamed()], view.at, view.thread(0));
        let is_swamped = inputs.is_swamped();
        for word in inputs.words_that_matter() {
            let defined = !inputs.masks[word];
            let equal = lanes_equal(values(word), lane, |value| value & defined);
            if is_swamped && equal & alike != alike {
                // Little but a factor of zero can still give a defined bit, so take the other values to be undefined.
                alike &= lanes_equal(values(word), lane, |value| (value & defined == 0).into());
                let first = inputs.values[word];
                inputs.masks[word] |= lanes_of(alike).fold(0, |varying, other| varying | values(word)[other] ^ first);
            } else {
                alike &= equal;
            }
        }
        let masks = inputs.undefined_outputs();
        outputs.iter().zip(masks).for_each(|(&slot, bits)| registers.set_alike(slot, alike, bits, &origins));
        lanes &= !alike;
    }
}

/// The taint of a collective's result in one lane.
fn exchange(registers: &Registers, view: &View<Words>, collective: Collective, lane: usize) -> Taint {
    let inputs = &view.operation().inputs;
    let (mask, data) = inputs.split_last().expect("a collective has a mask");
    let members = view.word(*mask, lane);
    let of_members = |lanes: u32, bits: u32| {
        lanes_of(lanes).next().map_or(Taint::DEFINED, |other| read_all(registers, view, data, other).with(bits))
    };
    match collective {
        Collective::Shuffle(_) if registers.lanes(&data[1..]) >> lane & 1 == 1 => {
            read_all(registers, view, &data[1..], lane)
        }
        Collective::Shuffle(mode) => {
            let source =
                shuffle_source(mode, lane, view.word(inputs[1], lane), view.word(inputs[2], lane)).unwrap_or(lane);
            let live = view.block.paths(view.warp).iter().fold(0, |live, path| live | path.lanes);
            if (live & members) >> source & 1 == 0 {
                Taint::new(u32::MAX, Source::Shuffle).read_by(view.at, view.thread(lane))
            } else if view.active >> source & 1 == 1 {
                read(registers, view, inputs[0], source)
            } else {
                Taint::DEFINED
            }
        }
        Collective::Vote(vote) => {
            let unknown = undecided(registers, inputs[0], members & view.active);
            let any_is = |truth| {
                lanes_of(members & view.active & !unknown).any(|other| view.word(inputs[0], other) & 1 == truth)
            };
            let is_decided = match vote {
                Vote::All => any_is(0),
                Vote::Any => any_is(1),
                Vote::Uniform => any_is(0) && any_is(1),
                Vote::Ballot | Vote::Count => false,
            };
            of_members(unknown, if vote == Vote::Ballot { unknown } else { (!is_decided).into() })
        }
        Collective::MatchAny | Collective::MatchAll | Collective::Reduce(_) => {
            of_members(registers.lanes(data) & members & view.active, u32::MAX)
        }
        Collective::Sync | Collective::Elect => Taint::DEFINED,
    }
}

impl<'a> Undefined<'a> {
    pub fn new(buffers: &'a Buffers, block: &Block<Words>) -> Self {
        let (grid, warps) = (block.grid(), block.warps());
        let memory = Memory::new(buffers, grid.shared_bytes(), grid.program.layout.bytes[Space::Local as usize], warps);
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
        if taint.bits != 0 && findings.launch.role(at.address).is_some_and(Role::is_output) && at.space == Space::Global
        {
            report(view, lane, std::mem::replace(&mut taint, Taint::DEFINED), "writes it to an output", findings);
        }
        self.memory.write(at, bytes, view.thread(lane), taint);
    }

    /// Reads one word of an access.
    fn load(&self, view: &View<Words>, access: &Access, (at, bytes): Piece) -> Taint {
        let is_strong = matches!(access.touch, Touch::StrongRead | Touch::Atomic);
        if is_strong && self.memory.buffers.holding(at).is_some_and(|buffer| buffer.role == Some(Role::Out)) {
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

    /// Passes on the taints of one lane's asynchronous copy. It does so at once: to read the destination before the copy is
    /// complete is a race.
    fn copy(&mut self, view: &View<Words>, from: &Access, to: &Access) {
        let thread = view.thread(to.lane);
        self.memory.define(to, thread);
        if !self.memory.is_surely_defined(from) && to.bytes <= view.block.grid().shared_bytes() {
            for (piece, (at, _)) in words(from).zip(words(to)) {
                self.memory.write(at, piece.1, thread, self.load(view, from, piece));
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
                sources.iter().zip(destinations).for_each(|(from, to)| self.copy(view, from, to));
            }
            Action::Collective(collective) if !outputs.is_empty() => {
                let registers = &mut self.warps[view.warp];
                let is_whole =
                    view.active == u32::MAX && view.rows[inputs[inputs.len() - 1] as usize].0 == [u32::MAX; LANES];
                if !is_whole || registers.lanes(inputs) != 0 {
                    let taints =
                        Vec::from_iter(lanes_of(view.active).map(|lane| exchange(registers, view, collective, lane)));
                    for (lane, taint) in lanes_of(view.active).zip(taints) {
                        // A shuffle's predicate says whether its source lane is in range.
                        let is_shuffle = matches!(collective, Collective::Shuffle(_));
                        let taints =
                            [taint, if is_shuffle { read_all(registers, view, &inputs[1..], lane) } else { taint }];
                        outputs.iter().zip(taints).for_each(|(&slot, taint)| registers.set(slot, lane, taint));
                    }
                    done = view.active;
                }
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
