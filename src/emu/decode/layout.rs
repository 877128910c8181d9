//! Assigns each variable that a kernel uses an offset in its state space, and computes its initial bytes.
//!
//! The `.param` variables of calls are placed in local memory, as they are on a GPU once their address is taken.

use super::gather::{Gathered, code_address};
use crate::emu::Options;
use crate::emu::program::{Home, Initial, Layout, TAG_SHIFT, window};
use crate::ptx::Diagnostic;
use crate::ptx::ast::{Module, Operand, Space, VariableId};
use std::collections::{HashMap, HashSet};

/// The most bytes of variables that CUDA allows in a state space.
pub fn limit(space: Space) -> u64 {
    match space {
        Space::Global => 1 << 32,
        Space::Shared => 48 << 10,
        Space::Local => 512 << 10,
        Space::Const => 64 << 10,
        Space::Param => 32764,
    }
}

/// Gives the variables outside global memory their tags. A variable that is alone in its state space needs none, and
/// neither do the later ones if the tags run out. The arrays in dynamic shared memory count as one variable.
fn assign_tags(homes: &mut [Home]) {
    const MAX_TAG: u32 = (u32::MAX >> TAG_SHIFT) - 1;
    for space in [Space::Shared, Space::Local, Space::Const, Space::Param] {
        let mut homes: Vec<_> = homes.iter_mut().filter(|home| home.space == space).collect();
        let variables = homes.chunk_by_mut(|one, next| one.bytes == 0 && next.bytes == 0).collect::<Vec<_>>();
        if variables.len() > 1 || space == Space::Local {
            let tagged = variables.into_iter().zip(1..=MAX_TAG);
            tagged.for_each(|(aliases, tag)| aliases.iter_mut().for_each(|home| home.tag = tag));
        }
    }
}

/// Returns the layout, and the index of each variable in the layout's `homes`.
pub fn lay_out(
    module: &Module,
    gathered: &Gathered,
    options: Options,
) -> Result<(Layout, HashMap<VariableId, usize>), Diagnostic> {
    let kernel = &gathered.joined;
    let id_of = |parameter: &Operand| if let Operand::Variable(id, _) = parameter { Some(*id) } else { None };
    let Some(parameters) = kernel.parameters.iter().map(id_of).collect::<Option<Vec<_>>>() else {
        return Err(module.source.error(kernel.span.start, "a kernel's parameters must be `.param`"));
    };
    let of_kernel: HashSet<_> = parameters.iter().collect();
    // Shared arrays without a size are the dynamic shared memory. They all start at the same offset, after the others.
    let (dynamic, sized): (Vec<_>, Vec<_>) =
        gathered.variables.iter().partition(|&&id| module.variables[id].bytes == 0);
    let dynamic_align = dynamic.iter().map(|&id: &usize| module.variables[id].align).fold(16, u64::max);

    // The gap between global variables, if they are to lie far apart. All the gaps together take about 256 MiB of
    // addresses, and no host memory.
    let globals = sized.iter().filter(|&&id| module.variables[id].space == Space::Global).count() as u64;
    let gap = if options.bound_variables { ((1 << 28) / globals.max(16)).max(256) } else { 0 };
    let mut gaps = 0;

    let (mut layout, mut homes) = (Layout { local_align: 4, ..Layout::default() }, HashMap::new());
    for id in sized.into_iter().chain(dynamic) {
        let variable = &module.variables[id];
        let refuse = |message: String| Err(module.source.error(variable.offset, message));
        let (space, bytes, align) = match variable.space {
            Space::Shared if variable.bytes == 0 => (Space::Shared, 0, dynamic_align),
            _ if variable.bytes == 0 => return refuse(format!("`{}` has no size", variable.name)),
            Space::Param if !of_kernel.contains(&id) => {
                (Space::Local, variable.bytes.next_multiple_of(4), variable.align.max(4))
            }
            Space::Local => (Space::Local, variable.bytes, variable.align.max(if options.undefine { 4 } else { 1 })),
            space => (space, variable.bytes, variable.align),
        };
        let end = layout.bytes[space as usize];
        let gap = if space == Space::Global && end > 0 { gap } else { 0 };
        let offset = (end + gap).next_multiple_of(align);
        gaps += gap;
        if offset + bytes > limit(space) + if space == Space::Global { gaps } else { 0 } {
            return refuse(format!("{} variables are limited to {} bytes in all", space.name(), limit(space)));
        }
        layout.bytes[space as usize] = offset + bytes;
        layout.local_align = layout.local_align.max(if space == Space::Local { align } else { 1 });
        homes.insert(id, layout.homes.len());
        layout.homes.push(Home { name: variable.name.clone(), space, offset, bytes, tag: 0 });
    }
    if options.bound_variables {
        assign_tags(&mut layout.homes);
    }
    layout.parameters = parameters.iter().map(|id| layout.homes[homes[id]].clone()).collect();

    for &id in gathered.variables.iter().filter(|&&id| !module.variables[id].initial.is_empty()) {
        let (variable, home) = (&module.variables[id], |id: &VariableId| &layout.homes[homes[id]]);
        let refuse = |message: &str| module.source.error(variable.offset, message);
        if !matches!(variable.space, Space::Const | Space::Global) {
            return Err(refuse("only `.const` and `.global` variables can have initial values"));
        }
        let (space, offset) = (variable.space, home(&id).offset);
        let mut initial = Initial { space, offset, bytes: Vec::new(), pointers: Vec::new() };
        for value in &variable.initial {
            let mut address = |id, generic: bool, displacement: i64| {
                let (space, offset) = (home(id).space, home(id).pointer());
                initial.pointers.extend((space == Space::Global).then_some(initial.bytes.len()));
                let address = (offset + if generic { window(space) } else { 0 }) as i64;
                (space != Space::Global || variable.ty.bits == 64).then(|| address.wrapping_add(displacement))
            };
            let bits = match value {
                Operand::Immediate(bits) => Some(*bits),
                Operand::Float(float) => Some(float.bits(variable.ty.bits)),
                Operand::Name(name) => code_address(&gathered.functions, name),
                Operand::Variable(id, displacement) => address(id, false, *displacement),
                Operand::Address(base, displacement) if let Operand::Variable(id, 0) = &**base => {
                    address(id, true, *displacement)
                }
                _ => None,
            };
            let bits = bits.ok_or_else(|| refuse("an initial value must be a number or an address in this module"))?;
            initial.bytes.extend(&i128::from(bits).to_le_bytes()[..variable.ty.bytes() as usize]);
        }
        layout.initial.push(initial);
    }
    Ok((layout, homes))
}
