//! Finds uses of undefined values: those read from a register or from local memory that was never written.
//!
//! Compilers often copy such values and compute with them harmlessly. So the checker follows an undefined value through
//! arithmetic, and reports it only when it decides a branch or an address, or leaves the thread:
//!
//! ```text
//! add.u32 c, unwritten, 1;   // c is undefined too, which is not reported
//! selp.u32 r, c, 0, p;       // r is undefined only in the lanes where p is true
//! st.global.u32 [out], r;    // reported, if there is such a lane
//! ```
//!
//! Definedness is tracked for whole 32-bit words, not for single bits.

use super::finding::{Findings, Kind, Witness};
use crate::emu::machine::shuffle_source;
use crate::emu::program::{Action, Collective::*, Operation, Slot};
use crate::emu::{Block, LANES, View, Words, lanes_of};
use crate::ptx::ast::{Space, Type};
use crate::ptx::isa::{Op, Pure};

/// Where an undefined value came from.
#[derive(Clone, Copy)]
enum Cause {
    /// An unwritten register, by its index in the kernel. The index after the last register is the carry flag.
    Register(usize),
    /// Local memory or a call's parameter.
    Local,
    /// A shuffle from a lane that has exited or is not in the member mask.
    Shuffle,
}

/// The lanes in which a slot is undefined, the cause, and the operation that first read the undefined value.
#[derive(Clone, Copy)]
struct Taint {
    lanes: u32,
    cause: Cause,
    first_read: Option<usize>,
}

const CLEAN: Taint = Taint { lanes: 0, cause: Cause::Local, first_read: None };

#[derive(Clone)]
struct Warp {
    slots: Vec<Taint>,
    /// The number of slots that are undefined in at least one lane.
    tainted: usize,
    /// For each byte of local memory, the mask of lanes in which it is defined.
    local: Vec<u32>,
}

/// The undefined-value checker of one block.
pub struct Undefined(Vec<Warp>);

impl Warp {
    /// Gives `slot` the taint `new` in the `active` lanes.
    fn set(&mut self, slot: Slot, active: u32, new: Taint) {
        let old = &mut self.slots[slot as usize];
        let lanes = old.lanes & !active | new.lanes & active;
        self.tainted = self.tainted + usize::from(lanes != 0) - usize::from(old.lanes != 0);
        *old = Taint { lanes, ..if new.lanes & active != 0 { new } else { *old } };
    }

    /// The combined taint of the inputs of operation `at`. Each input comes with the mask of lanes in which it is used.
    fn read(&self, at: usize, inputs: impl IntoIterator<Item = (Slot, u32)>) -> Taint {
        inputs.into_iter().fold(CLEAN, |all, (slot, lanes)| match self.slots[slot as usize] {
            one if one.lanes & lanes == 0 => all,
            one => Taint { lanes: all.lanes | one.lanes & lanes, first_read: one.first_read.or(Some(at)), ..one },
        })
    }

    /// Passes the taint of an arithmetic instruction's inputs on to its outputs.
    fn compute(&mut self, view: &View<Words>, pure: Pure) {
        let Operation { inputs, outputs, .. } = view.operation();
        let mut taint = self.read(view.at, inputs.iter().map(|&slot| (slot, view.active)));
        if taint.lanes != 0 {
            let set = |slot| (0..LANES).map(|lane| (view.word(slot, lane) & 1) << lane).sum::<u32>();
            let defined = |slot: Slot| !self.slots[slot as usize].lanes;
            let known_true = |slot| set(slot) & defined(slot);
            let known_false = |slot| !set(slot) & defined(slot);
            match (pure.op(), inputs.as_slice()) {
                (Op::Selp, [values @ .., choice]) => {
                    let chosen = |index| if 2 * index < values.len() { set(*choice) } else { !set(*choice) };
                    let values = values.iter().enumerate().map(|(index, &slot)| (slot, chosen(index)));
                    taint = self.read(view.at, values.chain([(*choice, u32::MAX)]));
                }
                // One defined operand can decide the result: false for `and`, true for `or`.
                (Op::And, &[a, b]) if pure.ty() == Type::PRED => taint.lanes &= !(known_false(a) | known_false(b)),
                (Op::Or, &[a, b]) if pure.ty() == Type::PRED => taint.lanes &= !(known_true(a) | known_true(b)),
                _ => {}
            }
        }
        outputs.iter().for_each(|&slot| self.set(slot, view.active, taint));
    }

    /// Passes taint through a load or a store of local memory. A load's taint goes to `results`. Returns the mask of
    /// lanes whose address is in local memory.
    fn through_local(&mut self, view: &View<Words>, results: &mut [Taint; 4]) -> u32 {
        let (mut lanes, capacity) = (0, view.program.layout.bytes[Space::Local as usize]);
        view.accesses(|access| {
            let (start, bit) = (access.at.address as usize, 1 << access.lane);
            if access.at.space != Space::Local || access.at.address + access.bytes > capacity {
                return;
            }
            lanes |= bit;
            self.local.resize(self.local.len().max(start + access.bytes as usize), 0);
            for (word, bytes) in self.local[start..][..access.bytes as usize].chunks_mut(4).enumerate() {
                match view.operation().inputs.get(2 + word) {
                    Some(&stored) => {
                        let defined = bit & !self.slots[stored as usize].lanes;
                        bytes.iter_mut().for_each(|byte| *byte = *byte & !bit | defined);
                    }
                    // Compilers copy a structure with its padding, so one defined byte makes the word defined.
                    None if bytes.iter().all(|byte| byte & bit == 0) => {
                        results[word] = Taint { lanes: results[word].lanes | bit, first_read: Some(view.at), ..CLEAN }
                    }
                    None => {}
                }
            }
        });
        lanes
    }

    /// The taint of a shuffle's result, where `source` maps a lane to the lane that it reads. A lane that joins the
    /// shuffle from another instruction is assumed to supply a defined value.
    fn shuffled(&self, view: &View<Words>, source: impl Fn(usize) -> Option<usize>) -> Taint {
        let inputs = &view.operation().inputs;
        let (offered, mut taint) = (self.read(view.at, [(inputs[0], view.active)]), CLEAN);
        for lane in lanes_of(view.active) {
            let (source, lanes) = (source(lane).unwrap_or(lane), taint.lanes | 1 << lane);
            let present = view.block.paths(view.warp).iter().any(|path| path.lanes >> source & 1 == 1);
            if offered.lanes >> source & 1 == 1 {
                taint = Taint { lanes, ..offered };
            } else if !present || view.word(inputs[3], lane) >> source & 1 == 0 {
                taint = Taint { lanes, cause: Cause::Shuffle, first_read: Some(view.at) };
            }
        }
        taint
    }

    /// Reports the undefined inputs of an instruction, and sets the taint of its outputs.
    fn execute(&mut self, view: &View<Words>, findings: &mut Findings) {
        let (Operation { action, inputs, outputs, .. }, mut results) = (view.operation(), [CLEAN; 4]);
        // The indices of the inputs that may be undefined without a finding, and the lanes in which they may.
        let (mut harmless, mut lanes) = (0..0, u32::MAX);
        let may_be_local = |space| matches!(space, None | Some(Space::Local));
        // There is no wildcard, so a new instruction must be added here.
        match *action {
            Action::Load { address, .. } | Action::Store { address, .. } if may_be_local(address.space) => {
                (harmless, lanes) = (2..inputs.len(), self.through_local(view, &mut results));
            }
            Action::Collective(Shuffle(mode)) => {
                let source = |lane| shuffle_source(mode, lane, view.word(inputs[1], lane), view.word(inputs[2], lane));
                (harmless, results[0]) = (0..1, self.shuffled(view, source));
            }
            Action::Compute(pure) => return self.compute(view, pure),
            Action::Mark => return,
            // All other instructions need defined inputs, and give defined outputs.
            Action::Load { .. } | Action::Store { .. } | Action::Atomic { .. } | Action::Fence { .. } => {}
            Action::CopyAsync { .. } | Action::CopyBulk { .. } | Action::CommitCopies | Action::WaitCopies(_) => {}
            Action::Barrier { .. } | Action::Mbarrier(..) | Action::ActiveMask | Action::Clock => {}
            Action::Collective(Sync | Vote(_) | MatchAny | MatchAll | Reduce(_) | Elect) => {}
            Action::Nothing | Action::Branch(_) | Action::Exit | Action::Trap(_) => {}
        }
        let used = |(index, &slot)| (slot, view.active & if harmless.contains(&index) { !lanes } else { u32::MAX });
        report(view, self.read(view.at, inputs.iter().enumerate().map(used)), findings);
        outputs.iter().zip(results).for_each(|(&slot, taint)| self.set(slot, view.active, taint));
    }
}

/// Adds a finding if the current operation uses a value that is undefined in some lane.
fn report(view: &View<Words>, Taint { lanes, cause, first_read }: Taint, findings: &mut Findings) {
    let (Some(lane), Some(first_read)) = (lanes_of(lanes).next(), first_read) else { return };
    let witness = |at, does| Witness { block: view.block.index(), thread: view.thread(lane), at, does };
    let witnesses = [witness(first_read, "reads it"), witness(view.at, "depends on it")];
    let message = || match cause {
        Cause::Register(index) => match view.program.kernel.registers.get(index) {
            Some(register) => format!("the register `{}` has not been written", register.source_name()),
            None => "the carry flag has not been set".to_owned(),
        },
        Cause::Local => "local memory or a call's parameter holds nothing defined".to_owned(),
        Cause::Shuffle => "a shuffle reads a lane that does not take part in it".to_owned(),
    };
    findings.add(Kind::Uninitialised, &witnesses[..1 + usize::from(first_read != view.at)], message);
}

impl Undefined {
    pub fn new(block: &Block<Words>) -> Self {
        let program = &block.grid().program;
        let mut warp = Warp { slots: vec![CLEAN; program.slots], tainted: 0, local: Vec::new() };
        for &(slot, register) in &program.unwritten {
            warp.set(slot, u32::MAX, Taint { lanes: u32::MAX, cause: Cause::Register(register), first_read: None });
        }
        Self(vec![warp; block.warps()])
    }

    /// Whether all the warp's slots are defined, so that its arithmetic need not be watched.
    pub fn is_clean(&self, warp: usize) -> bool {
        self.0[warp].tainted == 0
    }

    #[inline(always)]
    pub fn before(&mut self, view: &View<Words>, findings: &mut Findings) {
        let (warp, operation) = (&mut self.0[view.warp], view.operation());
        if let Some(guard) = operation.guard {
            report(view, warp.read(view.at, [(guard.slot, view.lanes)]), findings);
        }
        // Arithmetic is by far the most common case, so it is dispatched here, inline.
        match operation.action {
            Action::Compute(_) if warp.tainted == 0 => {}
            Action::Compute(pure) => warp.compute(view, pure),
            _ => warp.execute(view, findings),
        }
    }
}
