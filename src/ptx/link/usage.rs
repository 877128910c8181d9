//! How the body of a function uses its registers. This decides where a caller's register may stand in for one of them.

use super::frame::{has_special_type, written};
use crate::ptx::ast::{Class, Function, Operand, RegisterId, Statement};
use std::collections::BTreeSet;

pub struct Usage {
    /// The index in the body of each label.
    pub labels: Vec<usize>,
    /// The registers that some instruction writes.
    pub changed: BTreeSet<RegisterId>,
    /// The results that some path reads or returns before it has written them. They are then undefined, so they must
    /// not show what the caller's register held.
    pub unset_results: BTreeSet<RegisterId>,
    /// Whether no register or instruction has a floating-point or a packed type.
    pub has_only_integers: bool,
    /// Whether some operand is an address or has a modifier. A part of a vector, such as `v.x`, cannot stand in one.
    pub needs_whole_registers: bool,
}

impl Usage {
    pub fn of(function: &Function) -> Self {
        let mut labels = vec![0; function.labels.len()];
        for (index, statement) in function.body.iter().enumerate() {
            if let Statement::Label(label) = statement {
                labels[*label] = index;
            }
        }
        let unset = |result: &Operand| match *result {
            Operand::Register(id) if may_be_unset(function, &labels, id) => Some(id),
            _ => None,
        };
        Self {
            changed: function.instructions().flat_map(written).collect(),
            unset_results: function.results.iter().filter_map(unset).collect(),
            has_only_integers: function.registers.iter().all(|register| register.ty.class != Class::Float)
                && !function.instructions().any(has_special_type),
            needs_whole_registers: function.instructions().flat_map(|instruction| &instruction.operands).any(
                |operand| {
                    matches!(
                        operand,
                        Operand::Address(..) | Operand::Indexed(_) | Operand::Element(_) | Operand::Modified(..)
                    )
                },
            ),
            labels,
        }
    }
}

/// Whether some path through `function` reads the register `result`, or returns, before it has written that register.
fn may_be_unset(function: &Function, labels: &[usize], result: RegisterId) -> bool {
    let names_result = |operand: &Operand| {
        let mut found = false;
        operand.leaves(&mut |leaf| found |= matches!(*leaf, Operand::Register(id) | Operand::Not(id) if id == result));
        found
    };
    let (mut pending, mut seen) = (vec![0], vec![false; function.body.len()]);
    while let Some(at) = pending.pop() {
        let instruction = match function.body.get(at) {
            None => return true,
            Some(_) if std::mem::replace(&mut seen[at], true) => continue,
            Some(Statement::Instruction(instruction)) => instruction,
            Some(Statement::Mark(mark)) if mark.operands.iter().any(names_result) => return true,
            Some(_) => {
                pending.push(at + 1);
                continue;
            }
        };
        let outputs = written(instruction);
        let mut inputs = instruction.operands.iter().skip(usize::from(!outputs.is_empty())).chain(&instruction.guard);
        match (instruction.name(), &instruction.operands[..]) {
            (name, _) if name == "ret" || inputs.any(names_result) => return true,
            ("bra", &[Operand::Label(label)]) => pending.push(labels[label]),
            ("brx", _) => pending.extend(labels),
            _ => {}
        }
        let ends_path = outputs.contains(&result) || matches!(instruction.name(), "bra" | "brx" | "exit" | "trap");
        pending.extend((instruction.guard.is_some() || !ends_path).then_some(at + 1));
    }
    false
}
