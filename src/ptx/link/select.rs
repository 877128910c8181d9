//! Decides which of the `.func`s that a module defines are inlined. Calls of the others stay calls, which ptxas or the
//! emulator handles.

use super::bind::is_scalar;
use super::{Library, register_widths, variable_use};
use crate::ptx::ast::{Function, Module, Operand};
use std::collections::{HashMap, HashSet};

/// How deep the inlined calls of a module's own functions may nest. The functions above that stay calls. This leaves
/// room below the inliner's limit for the primitives that they call.
const MAX_DEPTH: usize = 24;

/// How a module uses its functions.
#[derive(Default)]
struct Uses<'a> {
    /// The functions that must keep their definitions: those whose address is taken, those that have an alias, and
    /// those that some call passes a `.param` or a vector.
    kept: HashSet<&'a str>,
    /// The offset in the text at which each function is first declared.
    declared_at: HashMap<&'a str, usize>,
    /// For each function that is called, the offset at which its first caller starts.
    first_caller_at: HashMap<&'a str, usize>,
}

impl<'a> Uses<'a> {
    fn of(module: &'a Module) -> Self {
        let mut uses = Self::default();
        uses.kept.extend(module.aliases.iter().map(|alias| &*alias.target));
        let mut values: Vec<_> = module.variables.iter().flat_map(|variable| &variable.initial).collect();
        for function in &module.functions {
            uses.declared_at.entry(&function.name).or_insert(function.span.start);
            for instruction in function.instructions() {
                let Some((results, callee, arguments)) = instruction.as_call() else {
                    values.extend(&instruction.operands);
                    continue;
                };
                values.extend(arguments);
                uses.first_caller_at.entry(callee).or_insert(function.span.start);
                if !results.iter().chain(arguments).all(|operand| is_scalar(module, operand)) {
                    uses.kept.insert(callee);
                }
            }
        }
        for value in values {
            value.leaves(&mut |leaf| {
                uses.kept.extend(if let Operand::Name(name) = leaf { Some(&**name) } else { None })
            });
        }
        uses
    }

    /// The offset in the text from which on the variables and the addresses of functions that `function` names mean the
    /// same in every function. Returns `None` if some function declares a name that could hide one of them.
    fn movable_from(&self, module: &Module, function: &Function) -> Option<usize> {
        let mut from = Some(0);
        let mut note = |leaf: &Operand| {
            let (name, declared_at) = match leaf {
                Operand::Variable(id, _) => (&module.variables[*id].name, module.variables[*id].offset),
                Operand::Name(name) => (name, self.declared_at.get(&**name).copied().unwrap_or_default()),
                Operand::Special(name) => (name, 0),
                _ => return,
            };
            from = from.filter(|_| !module.local_names.contains(name)).map(|from| declared_at.max(from));
        };
        for instruction in function.instructions() {
            let operands = instruction.as_call().map_or(&instruction.operands[..], |(_, _, arguments)| arguments);
            operands.iter().for_each(|operand| operand.leaves(&mut note));
        }
        from
    }
}

/// The names of the functions to inline. A function is inlined if:
///
/// - it has at least one result or parameter, all of them are registers, and its calls pass only scalars;
/// - it uses only variables that are declared at module scope, before its first caller, and that no function hides;
/// - it names no texture or surface, has no alias, and makes no indirect call, and its address is never taken;
/// - it has no `alloca`, whose memory only a real return would free;
/// - every function that it calls is a primitive or is inlined too, which rules out recursion;
/// - its calls of the module's functions nest at most [`MAX_DEPTH`] deep, counting its own.
pub fn inlined_functions<'a>(library: &Library, module: &'a Module) -> HashSet<&'a str> {
    let uses = Uses::of(module);
    // This is a topological sort. For each candidate, `unsettled` has the number of its callees that are not yet known
    // to be inlined, the offset from which on its body can stand, and its depth. It is `ready` when the number is zero.
    let (mut unsettled, mut callers, mut ready) = (HashMap::new(), HashMap::<_, Vec<_>>::new(), Vec::new());
    for function in module.device_functions() {
        let name = &*function.name;
        let calls = function.instructions().filter(|call| call.name() == "call");
        // `as_call` is `None` for an indirect call, which rules the function out.
        if let Some(mut callees) = calls.map(|call| Some(call.as_call()?.1)).collect::<Option<Vec<_>>>()
            && register_widths(function).is_some_and(|[results, parameters]| results.len() + parameters.len() > 0)
            && variable_use(function, |id| !module.variables[id].at_module_scope || module.variables[id].is_opaque)
                .is_none()
            && !uses.kept.contains(name)
            && function.instructions().all(|instruction| instruction.name() != "alloca")
            && let Some(from) = uses.movable_from(module, function)
        {
            callees.retain(|&callee| {
                module.definition(callee).is_some()
                    || (module.by_name.contains_key(callee) && library.primitive(callee).is_none())
            });
            callees.iter().for_each(|&callee| callers.entry(callee).or_default().push(name));
            ready.extend(callees.is_empty().then_some((name, from, 1)));
            unsettled.insert(name, (callees.len(), from, 1));
        }
    }
    let mut inlined = HashSet::new();
    while let Some((name, from, depth)) = ready.pop() {
        if depth > MAX_DEPTH || uses.first_caller_at.get(name).is_some_and(|&caller_at| caller_at < from) {
            continue;
        }
        inlined.insert(name);
        for caller in callers.remove(name).unwrap_or_default() {
            let (left, caller_from, caller_depth) = unsettled.entry(caller).or_default();
            (*left, *caller_from, *caller_depth) = (*left - 1, from.max(*caller_from), (depth + 1).max(*caller_depth));
            ready.extend((*left == 0).then_some((caller, *caller_from, *caller_depth)));
        }
    }
    inlined
}
