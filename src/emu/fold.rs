//! Simplifies a program's arithmetic so that it runs faster.
//!
//! Within each basic block, constants, copies and negations are propagated to the operations that read them. For
//! example, `neg.s32 t, b; add.s32 r, a, t` becomes `sub.s32 r, a, b`. Arithmetic whose result is never read is then
//! removed, and the two halves of a wide multiply-add are fused.
//!
//! Only [`Action::Compute`] is ever evaluated, rewritten or removed. Every other action is kept in place, and nothing
//! is assumed about its outputs.

use super::flow::{basic_blocks, liveness, remove_operations};
use super::program::{Action, Code, Operation, Preset, Slot};
use super::slot_set::SlotSet;
use crate::ptx::ast::Type;
use crate::ptx::isa::{Op, Pure};
use rustc_hash::FxHashMap;

/// Simplifies `code` in place.
pub fn fold(code: &mut Code) {
    let constants = code.presets.iter().filter_map(|(preset, &slot)| match preset {
        Preset::Constant(value) => Some((slot, *value)),
        _ => None,
    });
    let mut folder =
        Folder { constants: constants.collect(), facts: FxHashMap::default(), versions: vec![0; code.slots] };
    let mut operations = std::mem::take(&mut code.operations);
    for block in basic_blocks(&operations) {
        folder.facts = FxHashMap::default();
        operations[block].iter_mut().for_each(|operation| folder.simplify(operation, code));
    }
    code.operations = without_dead(operations);
}

/// Records that a slot equals `source`, or its negation. The fact holds only while `source` is still at `version`.
#[derive(Clone, Copy)]
struct Fact {
    source: Slot,
    version: u32,
    negated: bool,
}

struct Folder {
    /// The value of each slot that holds a constant.
    constants: FxHashMap<Slot, u32>,
    /// What is known about each slot at this point of the basic block.
    facts: FxHashMap<Slot, Fact>,
    /// How many times each slot has been written so far.
    versions: Vec<u32>,
}

impl Folder {
    fn version(&self, slot: Slot) -> u32 {
        self.versions.get(slot as usize).copied().unwrap_or(0)
    }

    /// The slot of which `slot` currently holds a copy or, if `negated`, the negation.
    fn source(&self, slot: Slot, negated: bool) -> Option<Slot> {
        let fact = self.facts.get(&slot)?;
        (fact.negated == negated && fact.version == self.version(fact.source)).then_some(fact.source)
    }

    /// Rewrites `operation` with the known facts, and then updates the facts for its outputs.
    fn simplify(&mut self, operation: &mut Operation, code: &mut Code) {
        for slot in operation.inputs.iter_mut().chain(operation.guard.as_mut().map(|guard| &mut guard.slot)) {
            *slot = self.source(*slot, false).unwrap_or(*slot);
        }
        // A fact records its source's version from before the write, so `neg x, x` yields no usable fact.
        let mut learnt = Vec::new();
        if let (Action::Compute(pure), None) = (operation.action, operation.guard) {
            let values: Option<Vec<_>> =
                operation.inputs.iter().map(|slot| self.constants.get(slot).copied()).collect();
            if let Some(values) = values {
                for (&output, value) in operation.outputs.iter().zip(pure.apply(&values)) {
                    let source = code.preset(Preset::Constant(value));
                    self.constants.insert(source, value);
                    learnt.push((output, Fact { source, version: self.version(source), negated: false }));
                }
            } else if pure.ty().bits == 32
                && let op @ (Op::Mov | Op::Neg) = self.absorb(pure, operation)
            {
                let (output, source) = (operation.outputs[0], operation.inputs[0]);
                learnt.push((output, Fact { source, version: self.version(source), negated: op == Op::Neg }));
            }
        }
        for &output in &operation.outputs {
            self.facts.remove(&output);
            self.versions[output as usize] += 1;
        }
        self.facts.extend(learnt);
    }

    /// Simplifies a 32-bit addition, subtraction or negation that has zero or a negation as an operand. Returns what
    /// the operation does afterwards.
    fn absorb(&self, pure: Pure, operation: &mut Operation) -> Op {
        let zero = |slot: Slot| self.constants.get(&slot) == Some(&0);
        let negation = |slot: Slot| self.source(slot, true);
        let (op, inputs) = match (pure.op(), operation.inputs.as_slice()) {
            (Op::Add | Op::Sub, &[a, b]) if zero(b) => (Op::Mov, vec![a]),
            (Op::Add, &[a, b]) if zero(a) => (Op::Mov, vec![b]),
            (Op::Sub, &[a, b]) if zero(a) => (Op::Neg, vec![b]),
            (Op::Add, &[a, b]) if let Some(b) = negation(b) => (Op::Sub, vec![a, b]),
            (Op::Add, &[a, b]) if let Some(a) = negation(a) => (Op::Sub, vec![b, a]),
            (Op::Sub, &[a, b]) if let Some(b) = negation(b) => (Op::Add, vec![a, b]),
            (Op::Neg, &[a]) if let Some(a) = negation(a) => (Op::Mov, vec![a]),
            (op, _) => return op,
        };
        // Only the signed forms are rewritten, because a mark on an unsigned form describes unsigned values.
        if pure.ty() != Type::S32 {
            return pure.op();
        }
        operation.action = Action::Compute(Pure::of(op, Type::S32).expect("these all have an s32 form"));
        operation.inputs = inputs;
        op
    }
}

/// Fuses `mad.lo.cc` and a following `madc.hi` of the same factors into one `mad.wide`. Returns `None` if the two
/// operations are not such a pair, or if a later operation reads the carry flag.
fn fused(low: &Operation, high: &Operation, live_after: &SlotSet) -> Option<Operation> {
    let (Action::Compute(first), Action::Compute(second), None, None) =
        (low.action, high.action, low.guard, high.guard)
    else {
        return None;
    };
    let (&[a, b, c_low], &[r_low, flag], &[a_again, b_again, c_high, _], &[r_high]) =
        (&low.inputs[..], &low.outputs[..], &high.inputs[..], &high.outputs[..])
    else {
        return None;
    };
    let is_pair =
        (first.op(), second.op(), a, b) == (Op::MadLoCc, Op::MadcHi, a_again, b_again) && high.inputs[3] == flag;
    let pure = Pure::of(Op::MadWide, second.ty())
        .filter(|_| is_pair && ![a, b, c_high].contains(&r_low) && !live_after.contains(flag))?;
    let inputs = vec![a, b, c_low, c_high];
    Some(Operation { action: Action::Compute(pure), inputs, outputs: vec![r_low, r_high], ..*high })
}

/// Removes arithmetic whose outputs are never read, fuses wide multiply-adds, and renumbers the branch targets.
fn without_dead(mut operations: Vec<Operation>) -> Vec<Operation> {
    let mut keep = vec![true; operations.len()];
    for block in liveness(&operations) {
        let mut live = block.live_out;
        for index in block.range.clone().rev() {
            if !keep[index] {
                continue;
            }
            if index > block.range.start
                && let Some(wide) = fused(&operations[index - 1], &operations[index], &live)
            {
                (operations[index], keep[index - 1]) = (wide, false);
            }
            let operation = &operations[index];
            let needed = operation.outputs.iter().filter(|&&slot| live.set(slot, false)).count() > 0;
            keep[index] = needed || !matches!(operation.action, Action::Compute(_));
            if keep[index] {
                operation.reads().for_each(|slot| _ = live.set(slot, true));
            }
        }
    }
    remove_operations(&mut operations, &keep);
    operations
}
