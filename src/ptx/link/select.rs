//! Which of a module's own functions are inlined. Calls of the others are left to the back end.

use super::{register_widths, variable_use};
use crate::ptx::ast::{Function, Module, Operand};
use std::collections::{HashMap, HashSet};

/// The functions whose addresses the module takes.
fn addressed(module: &Module) -> HashSet<&str> {
    let instructions = module.functions.iter().flat_map(Function::instructions);
    let operands = instructions.filter(|instruction| instruction.name() != "call").flat_map(|other| &other.operands);
    let values = module.variables.iter().flat_map(|variable| &variable.initial);
    operands
        .chain(values)
        .filter_map(|operand| if let Operand::Name(name) = operand { Some(&**name) } else { None })
        .collect()
}

/// Those that take and return only registers, have no memory of their own, and call only others like them, with no
/// recursion.
pub fn inlined_functions(module: &Module) -> HashSet<&str> {
    let addressed = addressed(module);
    // A function is settled once all the module's functions that it calls are.
    let (mut unsettled, mut callers, mut ready) = (HashMap::new(), HashMap::<_, Vec<_>>::new(), Vec::new());
    for function in module.device_functions() {
        let name = &*function.name;
        let calls = function.instructions().filter(|call| call.name() == "call");
        // An indirect call has no callee's name, and rules the function out.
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
