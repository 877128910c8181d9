//! Assigns each variable an offset in its state space, and computes its initial bytes.
//!
//! A module's kernels share its `.global` and `.const` variables, so all of those are placed, and in the same way for
//! every kernel. The other state spaces hold only what the kernel uses. A variable that cannot be placed or initialised
//! is an error only for a kernel that reaches it.
//!
//! The `.param` variables of calls are placed in local memory, as they are on a GPU once their address is taken.

use super::gather::{Gathered, code_address};
use crate::emu::Options;
use crate::emu::program::{Home, Initial, Layout, RANK_SHIFT, TAG_SHIFT, window};
use crate::ptx::Diagnostic;
use crate::ptx::ast::{Modifier, Module, Operand, Space, Variable, VariableId};
use std::collections::{HashMap, HashSet};

/// The index of each variable in a layout's `homes`.
type Homes = HashMap<VariableId, usize>;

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
    for space in [Space::Shared, Space::Local, Space::Const, Space::Param] {
        let mut homes: Vec<_> = homes.iter_mut().filter(|home| home.space == space).collect();
        let variables = homes.chunk_by_mut(|one, next| one.bytes == 0 && next.bytes == 0).collect::<Vec<_>>();
        if variables.len() > 1 || space == Space::Local {
            // The top bits of a shared address may hold a rank.
            let tag_bits = if space == Space::Shared { RANK_SHIFT } else { 32 } - TAG_SHIFT;
            let tagged = variables.into_iter().zip(1..(1 << tag_bits) - 1);
            tagged.for_each(|(aliases, tag)| aliases.iter_mut().for_each(|home| home.tag = tag));
        }
    }
}

fn is_shared_by_kernels(variable: &Variable) -> bool {
    matches!(variable.space, Space::Global | Space::Const)
}

fn over_limit(space: Space) -> String {
    format!("{} variables are limited to {} bytes in all", space.name(), limit(space))
}

/// Places the kernel's parameters, and the shared and local variables that it reaches.
fn place_kernel_variables(
    module: &Module,
    gathered: &Gathered,
    parameters: &[VariableId],
    options: Options,
) -> Result<(Layout, Homes), Diagnostic> {
    let of_kernel: HashSet<_> = parameters.iter().collect();
    let reached = gathered.variables.iter().filter(|&&id| !is_shared_by_kernels(&module.variables[id]));
    // Shared arrays without a size are the dynamic shared memory. They all start at the same offset, after the others.
    let (dynamic, sized): (Vec<_>, Vec<_>) = reached.partition(|&&id| module.variables[id].bytes == 0);
    let dynamic_align = dynamic.iter().map(|&id: &usize| module.variables[id].align).fold(16, u64::max);

    let (mut layout, mut homes) = (Layout { local_align: 4, ..Layout::default() }, Homes::new());
    for id in sized.into_iter().chain(dynamic) {
        let variable = &module.variables[id];
        let refuse = |message: String| Err(module.source.error(variable.offset, message));
        let (space, bytes, align) = match variable.space {
            _ if !variable.initial.is_empty() => {
                return refuse("only `.const` and `.global` variables can have initial values".into());
            }
            Space::Shared if variable.bytes == 0 => (Space::Shared, 0, dynamic_align),
            _ if variable.bytes == 0 => return refuse(format!("`{}` has no size", variable.name)),
            Space::Param if !of_kernel.contains(&id) => {
                (Space::Local, variable.bytes.next_multiple_of(4), variable.align.max(4))
            }
            Space::Local => (Space::Local, variable.bytes, variable.align.max(if options.undefine { 4 } else { 1 })),
            space => (space, variable.bytes, variable.align),
        };
        let offset = layout.bytes[space as usize].next_multiple_of(align);
        if offset + bytes > limit(space) {
            return refuse(over_limit(space));
        }
        layout.bytes[space as usize] = offset + bytes;
        layout.local_align = layout.local_align.max(if space == Space::Local { align } else { 1 });
        homes.insert(id, layout.homes.len());
        layout.homes.push(Home { name: variable.name.clone(), space, offset, bytes, tag: 0 });
    }
    Ok((layout, homes))
}

/// Places the `.global` and `.const` variables of the whole module, whichever kernel is being decoded, and leaves out
/// those that cannot have a place. Variables at module scope come first, so that a search by name finds them.
fn place_module_variables(module: &Module, options: Options, layout: &mut Layout, homes: &mut Homes) {
    let can_be_placed =
        |variable: &Variable| is_shared_by_kernels(variable) && (1..=limit(variable.space)).contains(&variable.bytes);
    let mut variables = Vec::from_iter(module.variables.iter().enumerate().filter(|(_, one)| can_be_placed(one)));
    variables.sort_by_key(|(_, variable)| !variable.at_module_scope);

    // The gap between global variables, if they are to lie far apart. All the gaps together take about 256 MiB of
    // addresses, and no host memory.
    let globals = variables.iter().filter(|(_, variable)| variable.space == Space::Global).count() as u64;
    let gap = if options.bound_variables { ((1 << 28) / globals.max(16)).max(256) } else { 0 };
    for (id, &Variable { ref name, space, bytes, align, .. }) in variables {
        let end = layout.bytes[space as usize];
        let offset = (end + if space == Space::Global && end > 0 { gap } else { 0 }).next_multiple_of(align);
        if space == Space::Global || offset + bytes <= 1 << TAG_SHIFT {
            layout.bytes[space as usize] = offset + bytes;
            homes.insert(id, layout.homes.len());
            layout.homes.push(Home { name: name.clone(), space, offset, bytes, tag: 0 });
        }
    }
}

/// Refuses a kernel that reaches a `.global` or `.const` variable with no place, or more of them than CUDA allows.
fn check_reached(module: &Module, gathered: &Gathered, homes: &Homes) -> Result<(), Diagnostic> {
    let mut used = [0u64; Space::ALL.len()];
    for id in gathered.variables.iter().filter(|&&id| is_shared_by_kernels(&module.variables[id])) {
        let variable = &module.variables[*id];
        let end = &mut used[variable.space as usize];
        *end = end.next_multiple_of(variable.align) + variable.bytes;
        if variable.bytes == 0 {
            return Err(module.source.error(variable.offset, format!("`{}` has no size", variable.name)));
        } else if *end > limit(variable.space) || !homes.contains_key(id) {
            return Err(module.source.error(variable.offset, over_limit(variable.space)));
        }
    }
    Ok(())
}

/// The initial bytes of the variable `id`, or `None` unless each of its values is a number or an address.
fn initial_value(module: &Module, id: VariableId, layout: &Layout, homes: &Homes) -> Option<Initial> {
    let (variable, home) = (&module.variables[id], |id: &VariableId| Some(&layout.homes[*homes.get(id)?]));
    let mut initial = Initial { space: variable.space, offset: home(&id)?.offset, bytes: Vec::new(), pointers: vec![] };
    let mut values = &variable.initial[..];
    while let [first, ..] = values {
        // nvcc writes a pointer in a packed structure as its eight bytes, each selected by a mask.
        let (value, count, bytes) = match first {
            Operand::Modified(pointer, _) => {
                let byte = |index| Operand::Modified(pointer.clone(), Modifier::Byte(index));
                let is_whole = variable.ty.bits == 8 && values.starts_with(&[0, 1, 2, 3, 4, 5, 6, 7].map(byte));
                is_whole.then_some((&**pointer, 8, 8))?
            }
            _ => (first, 1, variable.ty.bytes() as usize),
        };
        values = &values[count..];
        let mut address = |id, generic: bool, displacement: i64| {
            let (space, offset) = (home(id)?.space, home(id)?.pointer());
            initial.pointers.extend((space == Space::Global).then_some(initial.bytes.len()));
            let address = (offset + if generic { window(space) } else { 0 }) as i64;
            (space != Space::Global || bytes == 8).then(|| address.wrapping_add(displacement))
        };
        let bits = match value {
            Operand::Immediate(bits) => *bits,
            Operand::Float(float) => float.bits(variable.ty.bits),
            Operand::Name(name) => code_address(module, name)?,
            Operand::Variable(id, displacement) => address(id, false, *displacement)?,
            Operand::Address(base, displacement) if let Operand::Variable(id, 0) = &**base => {
                address(id, true, *displacement)?
            }
            _ => return None,
        };
        initial.bytes.extend(&i128::from(bits).to_le_bytes()[..bytes]);
    }
    Some(initial)
}

/// Returns the layout, and the index of each variable in the layout's `homes`.
pub fn lay_out(module: &Module, gathered: &Gathered, options: Options) -> Result<(Layout, Homes), Diagnostic> {
    let kernel = &gathered.joined;
    let id_of = |parameter: &Operand| if let Operand::Variable(id, _) = parameter { Some(*id) } else { None };
    let Some(parameters) = kernel.parameters.iter().map(id_of).collect::<Option<Vec<_>>>() else {
        return Err(module.source.error(kernel.span.start, "a kernel's parameters must be `.param`"));
    };
    let (mut layout, mut homes) = place_kernel_variables(module, gathered, &parameters, options)?;
    place_module_variables(module, options, &mut layout, &mut homes);
    check_reached(module, gathered, &homes)?;
    if options.bound_variables {
        assign_tags(&mut layout.homes);
    }
    layout.parameters = parameters.iter().map(|id| layout.homes[homes[id]].clone()).collect();

    for (id, variable) in module.variables.iter().enumerate().filter(|(_, variable)| !variable.initial.is_empty()) {
        match initial_value(module, id, &layout, &homes) {
            None if gathered.variables.contains(&id) => {
                let message = "an initial value must be a number or an address in this module";
                return Err(module.source.error(variable.offset, message));
            }
            initial => layout.initial.extend(initial),
        }
    }
    Ok((layout, homes))
}
