//! Binds a callee's results and parameters to the operands of a call.
//!
//! The body uses the caller's own register wherever that cannot change its meaning. Otherwise it gets a new register,
//! and an argument is copied in before the body, or a result is copied out after it.

use super::declaration;
use super::frame::{Binding, Frame};
use super::usage::Usage;
use crate::ptx::Result;
use crate::ptx::ast::{Class, Instruction, Module, Operand, RegisterId, Space, Type};
use std::collections::BTreeSet;

/// Whether `operand`, in a call in `module`, is one value that `mov` can move.
pub fn is_scalar(module: &Module, operand: &Operand) -> bool {
    match operand {
        Operand::Variable(id, _) => module.variables[*id].space != Space::Param,
        Operand::Register(_) | Operand::Immediate(_) | Operand::Float(_) => true,
        Operand::Special(_) | Operand::Name(_) | Operand::Sink => true,
        _ => false,
    }
}

/// Whether every instruction of a function that accepts a register of type `formal` accepts the caller's too.
fn can_stand_for(callers: &Binding, formal: Type, usage: &Usage) -> bool {
    let actual = callers.ty;
    if usage.needs_whole_registers && callers.name.contains('.') {
        return false;
    }
    if formal.class != Class::Bits || actual.class == Class::Bits {
        return actual.agrees_with(formal);
    }
    actual.is_integer() && usage.has_only_integers
}

/// Binds the results and parameters of `frame` to the operands of `call`, after checking that they match.
///
/// Each entry of `arguments` has the operand, its value if that is known, and its text.
pub fn bind<'a>(
    caller: &mut Frame,
    call: &Instruction,
    results: &[Operand],
    arguments: &[(&Operand, Option<i64>, String)],
    usage: &Usage,
    mut frame: Frame<'a>,
) -> Result<Frame<'a>> {
    let function = frame.callee.function;
    let id_of = |formal: &Operand| -> RegisterId {
        if let Operand::Register(id) = formal { *id } else { unreachable!("it takes registers") }
    };
    let fits = |formal: &Operand, actual: &Operand, is_result: bool| {
        let ty = frame.ty(id_of(formal));
        match actual {
            Operand::Register(id) => caller.ty(*id).bits == ty.bits && caller.ty(*id).agrees_with(ty),
            Operand::Sink => is_result,
            Operand::Float(float) => !is_result && float.ty().agrees_with(ty),
            _ => !is_result && ty.class != Class::Float && is_scalar(caller.callee.module, actual),
        }
    };
    if (results.len(), arguments.len()) != (function.results.len(), function.parameters.len())
        || !function.results.iter().zip(results).all(|(formal, actual)| fits(formal, actual, true))
        || !function.parameters.iter().zip(arguments).all(|(formal, actual)| fits(formal, actual.0, false))
    {
        return Err(caller.error(&call.place, format!("this call does not fit\n  {}", declaration(function))));
    }

    let mut result_names = BTreeSet::new();
    for (formal, actual) in function.results.iter().zip(results) {
        let &Operand::Register(actual_id) = actual else { continue };
        let (id, name, ty) = (id_of(formal), caller.text(actual), caller.bindings[actual_id].ty);
        // If a call names one register for two results, the later result is the one that it keeps.
        let is_first = result_names.insert(name.clone());
        if is_first
            && !usage.unset_results.contains(&id)
            && can_stand_for(&caller.bindings[actual_id], frame.ty(id), usage)
        {
            frame.bindings[id] = Binding::of_caller(name, ty);
        } else {
            frame.copied_out.push((id, name));
        }
    }
    for (formal, (actual, known, text)) in function.parameters.iter().zip(arguments) {
        let id = id_of(formal);
        let is_overwritten = usage.changed.contains(&id) || result_names.contains(text);
        match (known, actual) {
            (Some(value), _) if frame.folding => frame.learn(id, *value),
            (None, &&Operand::Register(actual_id))
                if !is_overwritten && can_stand_for(&caller.bindings[actual_id], frame.ty(id), usage) =>
            {
                frame.bindings[id] = Binding::of_caller(text.clone(), caller.bindings[actual_id].ty);
            }
            (_, Operand::Float(float)) => frame.copy_in(id, &float.bits(frame.ty(id).bits).to_string()),
            // Copy the argument. Either the body would overwrite the caller's register, or not every instruction would
            // accept the argument.
            _ => frame.copy_in(id, text),
        }
    }
    Ok(frame)
}
