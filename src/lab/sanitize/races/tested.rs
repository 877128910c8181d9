//! Finds the operations that depend on the value of a flag.
//!
//! An acquire orders nothing unless it reads what a release wrote. In the emulator's schedule it may happen to do so, but
//! on a GPU it may run first. So what a flag has passed on counts only for an access that could not happen, or would use
//! another address, if a strong read had returned something else:
//!
//! ```text
//! ld.acquire.gpu.u32 seen, [flag];
//! ld.global.u32 x, [data];            // races with the writer of `data`
//! setp.ne.u32 p, seen, 0;
//! @p ld.global.u32 y, [data];         // does not
//! ```
//!
//! The analysis follows the values of strong reads forwards through the program. Where it is unsure, it takes an operation
//! to be dependent, which can hide a race but never invents one.

use crate::emu::flow::{basic_blocks, successors};
use crate::emu::program::{Action, Address, Collective, Flow, Operation};
use crate::emu::{SlotSet, Unions};
use crate::ptx::ast::Space;

/// The operation at which all the threads that take the branch `at`, or do not, are together again. It is `None` if some
/// of them may loop, call or exit first.
fn rejoin(operations: &[Operation], at: usize) -> Option<usize> {
    let (mut next, mut end) = (at, at + 1);
    while next < end {
        match operations[next].action.flow() {
            Flow::Next => {}
            Flow::Jump(target) if target > next => end = end.max(target),
            Flow::Jump(_) | Flow::Stop => return None,
        }
        next += 1;
    }
    Some(end)
}

/// Whether threads wait for each other at this operation.
fn is_barrier(action: Action) -> bool {
    matches!(action, Action::Barrier { .. } | Action::Mbarrier(..) | Action::Collective(Collective::Sync))
}

/// The state spaces that an address may be in, as a mask.
fn spaces(address: Address) -> u32 {
    let bit = |space| 1 << space as u32;
    address.space.map_or(bit(Space::Global) | bit(Space::Shared) | bit(Space::Local), bit)
}

struct Analysis<'a> {
    operations: &'a [Operation],
    /// For each operation, whether a dependent branch decides if it runs.
    controlled: Vec<bool>,
    /// For each operation, whether it and everything that can follow it are marked as controlled.
    flooded: Vec<bool>,
    /// The state spaces that may hold a dependent value, as a mask.
    spaces: u32,
    /// Whether a controlled operation is a barrier. The threads that wait for it then depend on the flag too.
    holds_barrier: bool,
    dependent: Vec<bool>,
    has_changed: bool,
}

impl Analysis<'_> {
    /// Marks as controlled every operation that can run from those in `pending` on.
    fn flood(&mut self, mut pending: Vec<usize>) {
        while let Some(at) = pending.pop() {
            if !std::mem::replace(&mut self.flooded[at], true) {
                self.controlled[at] = true;
                pending.extend(successors(self.operations, at));
            }
        }
        self.has_changed = true;
    }

    /// Turns the slots that hold dependent values before the operation `at` into those that do after it.
    fn step(&mut self, at: usize, slots: &mut SlotSet) {
        let operations = self.operations;
        let Operation { action, guard, inputs, outputs, .. } = &operations[at];
        let is_guarded = guard.is_some_and(|guard| slots.contains(guard.slot));
        if is_guarded && action.flow() != Flow::Next && !self.controlled[at] {
            match rejoin(operations, at) {
                Some(end) => self.controlled[at..end].fill(true),
                None => self.flood(vec![at]),
            }
        }
        let is_decided = is_guarded || self.controlled[at];
        if is_decided && is_barrier(*action) && !std::mem::replace(&mut self.holds_barrier, true) {
            self.flood((0..operations.len()).filter(|&at| is_barrier(operations[at].action)).collect());
        }
        let has_input = |count: usize| inputs.iter().take(count).any(|&slot| slots.contains(slot));
        let (address_words, loads, stores) = match *action {
            Action::Load { address, ordering, .. } => {
                (2, ordering.is_strong() || self.spaces & spaces(address) != 0, 0)
            }
            Action::Store { address, .. } => (2, false, spaces(address)),
            Action::Atomic { address, .. } => (2, true, spaces(address)),
            _ => (inputs.len(), false, 0),
        };
        self.dependent[at] = is_decided || has_input(address_words);
        let has_value = is_decided || has_input(inputs.len());
        if has_value && stores & !self.spaces != 0 {
            (self.spaces, self.has_changed) = (self.spaces | stores, true);
        }
        if has_value || loads || guard.is_none() {
            outputs.iter().for_each(|&slot| _ = slots.set(slot, has_value || loads));
        }
    }
}

/// For each operation, whether the value of a strong read can decide if it runs, or which memory it accesses.
pub fn dependents(operations: &[Operation]) -> Vec<bool> {
    let none = vec![false; operations.len()];
    let mut analysis = Analysis {
        operations,
        controlled: none.clone(),
        flooded: none.clone(),
        spaces: 0,
        holds_barrier: false,
        dependent: none,
        has_changed: true,
    };
    let (blocks, mut unions) = (basic_blocks(operations), Unions::default());
    let mut at_start = vec![SlotSet::default(); blocks.len()];
    while std::mem::take(&mut analysis.has_changed) {
        for (index, block) in blocks.iter().enumerate() {
            let mut slots = at_start[index].clone();
            block.clone().for_each(|at| analysis.step(at, &mut slots));
            for next in successors(operations, block.end - 1) {
                let next = blocks.partition_point(|block| block.start < next);
                let joined = at_start[next].union(&slots, &mut unions);
                analysis.has_changed |= next <= index && joined.len() > at_start[next].len();
                at_start[next] = joined;
            }
        }
    }
    analysis.dependent
}

/// Whether some path from the operation `at` reads one of its outputs.
pub fn is_result_used(operations: &[Operation], at: usize) -> bool {
    operations[at].outputs.iter().any(|slot| {
        let (mut pending, mut seen) = (Vec::from_iter(successors(operations, at)), rustc_hash::FxHashSet::default());
        while let Some(next) = pending.pop() {
            let Operation { inputs, outputs, guard, .. } = &operations[next];
            if inputs.contains(slot) || guard.is_some_and(|guard| guard.slot == *slot) {
                return true;
            } else if (guard.is_some() || !outputs.contains(slot)) && seen.insert(next) {
                pending.extend(successors(operations, next));
            }
        }
        false
    })
}
