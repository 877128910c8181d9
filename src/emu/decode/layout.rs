//! Gives each variable that a kernel uses a place in its state space.

use crate::emu::program::{Layout, Parameter};
use crate::ptx::Diagnostic;
use crate::ptx::ast::{Function, Module, Operand, Space, VariableId};
use std::collections::{BTreeSet, HashMap};

/// The most bytes of variables in a space, as CUDA allows.
fn limit(space: Space) -> u64 {
    match space {
        Space::Global => 1 << 32,
        Space::Shared => 48 << 10,
        Space::Local => 512 << 10,
        Space::Const => 64 << 10,
        Space::Param => 32764,
    }
}

pub fn lay_out(module: &Module, kernel: &Function) -> Result<(Layout, HashMap<VariableId, u64>), Diagnostic> {
    let mut used = BTreeSet::new();
    for operand in kernel.parameters.iter().chain(kernel.instructions().flat_map(|instruction| &instruction.operands)) {
        operand.leaves(&mut |leaf| used.extend(if let Operand::Variable(id, _) = leaf { Some(*id) } else { None }));
    }
    // Arrays of no size are the dynamic shared memory. They all start at one place, after the rest.
    let (dynamic, sized): (Vec<_>, Vec<_>) = used.into_iter().partition(|&id| module.variables[id].bytes == 0);
    let dynamic_align = dynamic.iter().map(|&id| module.variables[id].align).fold(16, u64::max);

    let (mut layout, mut offsets) = (Layout::default(), HashMap::new());
    for id in sized.into_iter().chain(dynamic) {
        let variable = &module.variables[id];
        let refuse = |message: String| Err(module.source.error(variable.offset, message));
        if variable.bytes == 0 && variable.space != Space::Shared {
            return refuse(format!("`{}` has no size", variable.name));
        }
        let end = &mut layout.bytes[variable.space as usize];
        let offset = end.next_multiple_of(if variable.bytes == 0 { dynamic_align } else { variable.align });
        *end = offset + variable.bytes;
        if *end > limit(variable.space) {
            return refuse(format!(
                "{} variables are limited to {} bytes in all",
                variable.space.name(),
                limit(variable.space)
            ));
        }
        offsets.insert(id, offset);

        let mut bytes = Vec::new();
        for value in &variable.initial {
            match value {
                Operand::Immediate(value) if matches!(variable.space, Space::Const | Space::Global) => {
                    bytes.extend(&i128::from(*value).to_le_bytes()[..variable.ty.bytes() as usize]);
                }
                _ => return refuse("initial values are numbers, for `.const` and `.global` variables".to_owned()),
            }
        }
        if !bytes.is_empty() {
            layout.initial.push((variable.space, offset, bytes));
        }
    }
    for parameter in &kernel.parameters {
        let Operand::Variable(id, _) = parameter else {
            return Err(module.source.error(kernel.span.start, "a kernel's parameters are `.param`"));
        };
        layout.parameters.push(Parameter { offset: offsets[id], bytes: module.variables[*id].bytes });
    }
    Ok((layout, offsets))
}
