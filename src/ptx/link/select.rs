//! Decides which of the `.func`s that a module defines are inlined. Calls of the others stay calls, which ptxas or the
//! emulator handles.

use super::{register_widths, variable_use};
use crate::ptx::ast::{Function, Module, Operand};
use std::collections::{HashMap, HashSet};

/// The names of the functions whose addresses the module takes.
fn addressed(module: &Module) -> HashSet<&str> {
    let instructions = module.functions.iter().flat_map(Function::instructions);
    let operands = instructions.filter(|instruction| instruction.name() != "call").flat_map(|other| &other.operands);
    let values = module.variables.iter().flat_map(|variable| &variable.initial);
    operands
        .chain(values)
        .filter_map(|operand| if let Operand::Name(name) = operand { Some(&**name) } else { None })
        .collect()
}

/// The names of the functions to inline. A function is inlined if:
///
/// - it has at least one result or parameter, and all of them are registers;
/// - it uses only variables that are declared at module scope;
/// - its address is never taken, and it makes no indirect call;
/// - every function of this module that it calls is inlined too, which rules out recursion.
pub fn inlined_functions(module: &Module) -> HashSet<&str> {
    let addressed = addressed(module);
    // This is a topological sort. `unsettled` counts each candidate's callees that are not yet known to be inlined, and
    // the candidate is `ready` when its count reaches zero.
    let (mut unsettled, mut callers, mut ready) = (HashMap::new(), HashMap::<_, Vec<_>>::new(), Vec::new());
    for function in module.device_functions() {
        let name = &*function.name;
        let calls = function.instructions().filter(|call| call.name() == "call");
        // `as_call` is `None` for an indirect call, which rules the function out.
        if let Some(mut callees) = calls.map(|call| Some(call.as_call()?.1)).collect::<Option<Vec<_>>>()
            && register_widths(function).is_some_and(|[results, parameters]| results.len() + parameters.len() > 0)
            && variable_use(function, |id| !module.variables[id].at_module_scope).is_none()
            && !addressed.contains(name)
        {
            callees.retain(|callee| module.definition(callee).is_some());
            callees.iter().for_each(|&callee| callers.entry(callee).or_default().push(name));
            ready.extend(callees.is_empty().then_some(name));
            unsettled.insert(name, callees.len());
        }
    }
    let mut inlined = HashSet::new();
    while let Some(name) = ready.pop() {
        inlined.insert(name);
        for caller in callers.remove(name).unwrap_or_default() {
            let left = unsettled.entry(caller).or_default();
            *left -= 1;
            ready.extend((*left == 0).then_some(caller));
        }
    }
    inlined
}
