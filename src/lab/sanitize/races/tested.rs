//! Finds the operations that depend on the value of a flag.
//!
//! An acquire orders nothing unless it reads what a release wrote. In the emulator's schedule it may happen to do so,
//! but on a GPU it may run first. So what a flag has passed on counts only for an access that could not happen, or
//! would use another address, if a strong read had returned something else:
//!
//! ```text
//! ld.acquire.gpu.u32 seen, [flag];
//! ld.global.u32 x, [data];            // races with the writer of `data`
//! setp.ne.u32 p, seen, 0;
//! @p ld.global.u32 y, [data];         // does not
//! ```
//!
//! The analysis follows the values of strong reads forwards through the program. Where it is unsure, it takes an
//! operation to be dependent, which can hide a race but never invents one.

use crate::emu::flow::{basic_blocks, successors};
use crate::emu::program::{Action, Address, Collective, Flow, Operation, Preset, Program, Slot};
use crate::emu::{SlotSet, Unions};
use crate::ptx::ast::{Space, Statement};
use rustc_hash::{FxHashMap, FxHashSet};

/// The operation at which all the threads that take the branch `at`, or do not, are together again. It is `None` if
/// some of them may loop, call or exit first.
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
        || matches!(action, Action::ClusterArrive { .. } | Action::ClusterWait)
}

/// A part of memory that the analysis does not divide further.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Region {
    Space(Space),
    /// A word of an argument or a result of a call, by its address in local memory.
    Passed(u64),
}

struct Analysis<'a> {
    program: &'a Program,
    /// The one strong read whose value is followed, or `None` for all of them.
    source: Option<usize>,
    constants: FxHashMap<Slot, u32>,
    /// For each operation, whether a dependent branch decides if it runs.
    controlled: Vec<bool>,
    /// For each operation, whether it and everything that can follow it are marked as controlled.
    flooded: Vec<bool>,
    /// The regions that may hold a dependent value.
    regions: FxHashSet<Region>,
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
                pending.extend(successors(&self.program.operations, at));
            }
        }
        self.has_changed = true;
    }

    /// The regions that the operation `at` may access. The parameters of calls are told apart, because with `nvcc -G`
    /// every atomic is a call, and its result would otherwise seem to reach every other.
    fn regions(&self, at: usize, address: Address, bytes: u8) -> Vec<Region> {
        let is_passed = matches!(self.program.statement(at), Some(Statement::Instruction(instruction))
            if instruction.name() == "call" || instruction.opcode.contains(".param"));
        let base = self.constants.get(&self.program.operations[at].inputs[0]).filter(|_| is_passed);
        match (address.space, base.map(|&base| address.resolve(base.into()).address / 4)) {
            (Some(Space::Local), Some(first)) => (first..).take(bytes.div_ceil(4).into()).map(Region::Passed).collect(),
            (Some(space), _) => vec![Region::Space(space)],
            (None, _) => [Space::Global, Space::Shared, Space::Local].map(Region::Space).into(),
        }
    }

    /// Turns the slots that hold dependent values before the operation `at` into those that do after it.
    fn step(&mut self, at: usize, slots: &mut SlotSet) {
        let operations = &self.program.operations;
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
        let (regions, is_strong_read) = match *action {
            Action::Load { address, bytes, ordering } => (self.regions(at, address, bytes), ordering.is_strong()),
            Action::Store { address, bytes, .. } => (self.regions(at, address, bytes), false),
            Action::Atomic { address, bytes, .. } => (self.regions(at, address, bytes), true),
            _ => (Vec::new(), false),
        };
        let loads = is_strong_read && self.source.is_none_or(|source| source == at)
            || regions.iter().any(|region| self.regions.contains(region));
        let address_words = if regions.is_empty() { inputs.len() } else { 2 };
        self.dependent[at] = is_decided || has_input(address_words);
        let has_value = is_decided || has_input(inputs.len());
        if has_value && !matches!(action, Action::Load { .. }) {
            regions.into_iter().for_each(|region| self.has_changed |= self.regions.insert(region));
        }
        if has_value || loads || guard.is_none() {
            outputs.iter().for_each(|&slot| _ = slots.set(slot, has_value || loads));
        }
    }
}

/// For each operation, whether the value of a strong read can decide if it runs, or which memory it accesses. `source`
/// is the operation of that read, or `None` for any.
pub fn dependents(program: &Program, source: Option<usize>) -> Vec<bool> {
    let (operations, none) = (&program.operations, vec![false; program.operations.len()]);
    let constant =
        |&(preset, slot): &(Preset, Slot)| if let Preset::Constant(bits) = preset { Some((slot, bits)) } else { None };
    let mut analysis = Analysis {
        program,
        source,
        constants: program.presets.iter().filter_map(constant).collect(),
        controlled: none.clone(),
        flooded: none.clone(),
        regions: FxHashSet::default(),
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
        let (mut pending, mut seen) = (Vec::from_iter(successors(operations, at)), FxHashSet::default());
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
