//! Joins a kernel and all the functions that it can reach into one body.
//!
//! Each function is placed before its callers, except where recursion makes that impossible. The machine runs the lanes
//! at the lowest operation index first, so lanes that make a call return before the rest of their warp moves on.

use super::features::GRIDS_OF_CLUSTERS;
use super::lower::lowered;
use crate::emu::spelling::spelled;
use crate::ptx::ast::{Function, Module, Operand, RegisterId, Statement, VariableId};
use crate::ptx::{Diagnostic, Reach};
use std::collections::{BTreeSet, HashMap, HashSet};
use std::ops::Range;

/// The most functions that one kernel may reach.
const MAX_ROUTINES: usize = 4096;

/// The statements and registers of one function within the joined body, and its signature.
pub struct Routine<'a> {
    pub name: &'a str,
    pub statements: Range<usize>,
    pub registers: Range<RegisterId>,
    pub results: Vec<Operand>,
    pub parameters: Vec<Operand>,
    /// Whether the function's address is taken, and some indirect call may reach it.
    pub addressed: bool,
    /// Whether every chain of calls that leads to it has an indirect call, so that it may well never run.
    pub is_only_possible: bool,
}

/// The number that stands for the address of the function `name` in every kernel of `module`, or `None` if the module
/// declares no such function.
pub fn code_address(module: &Module, name: &str) -> Option<i64> {
    Some(16 * (1 + *module.by_name.get(name)? as i64))
}

/// A kernel, joined with everything that it can reach.
pub struct Gathered<'a> {
    /// The kernel's header, with the bodies of all the functions as its body.
    pub joined: Function,
    /// The functions in the order of the body. The kernel is the last.
    pub routines: Vec<Routine<'a>>,
    /// The index in `routines` of each function but the kernel, by name.
    pub functions: HashMap<&'a str, usize>,
    /// The variables that any of the functions use.
    pub variables: BTreeSet<VariableId>,
}

/// Orders the functions so that each comes after its callees, except for recursive calls. The kernel comes last.
fn callees_first<'a>(module: &'a Module, kernel: &'a Function, reach: &Reach<'a>) -> Vec<&'a Function> {
    let callees = |function: &'a Function| {
        let calls = || function.instructions().filter(|instruction| instruction.name() == "call");
        let anywhere = function.is_entry || calls().any(|call| call.as_call().is_none());
        let direct = calls().filter_map(|call| Some(call.as_call()?.1));
        direct.chain(reach.targets.iter().copied().filter(|_| anywhere)).collect::<Vec<_>>()
    };
    let (mut order, mut seen, mut stack) = (Vec::new(), HashSet::new(), vec![(kernel, callees(kernel))]);
    while let Some((function, left)) = stack.last_mut() {
        match left.pop() {
            Some(name) => {
                let callee = callable(module, name).filter(|_| seen.insert(name));
                stack.extend(callee.map(|callee| (callee, callees(callee))));
            }
            None => {
                order.push(*function);
                stack.pop();
            }
        }
    }
    order
}

/// The `.func` with this name, if the module defines its body.
fn callable<'a>(module: &'a Module, name: &str) -> Option<&'a Function> {
    module.definition(name).filter(|function| !function.is_entry)
}

/// Joins the functions that `kernel` reaches, renumbering their registers, labels and statements.
pub fn gather<'a>(module: &'a Module, kernel: &'a Function) -> Result<Gathered<'a>, Diagnostic> {
    let reach = Reach::of(module, kernel).with_stored_pointers();
    reach.check(spelled)?;
    if kernel.counts_clusters {
        return Err(module.source.error(kernel.name_offset, GRIDS_OF_CLUSTERS));
    }
    if reach.called.len() > MAX_ROUTINES {
        return Err(module.source.error(kernel.span.start, format!("a kernel is limited to {MAX_ROUTINES} functions")));
    }
    let (mut joined, mut routines) = (kernel.header(), Vec::new());
    for function in callees_first(module, kernel, &reach) {
        let (first_statement, first_register, first_label) =
            (joined.body.len(), joined.registers.len(), joined.labels.len());
        let shift = |operand: &mut Operand| {
            operand.leaves_mut(&mut |leaf| match leaf {
                Operand::Register(id) | Operand::Not(id) => *id += first_register,
                Operand::Label(id) => *id += first_label,
                _ => {}
            })
        };
        let Function { mut results, mut parameters, registers, labels, mut body, mut scopes, .. } =
            lowered(module, function);
        results.iter_mut().chain(&mut parameters).for_each(shift);
        for statement in &mut body {
            match statement {
                Statement::Instruction(instruction) => {
                    instruction.operands.iter_mut().chain(&mut instruction.guard).for_each(shift)
                }
                Statement::Mark(mark) => mark.operands.iter_mut().for_each(shift),
                Statement::Label(id) => *id += first_label,
            }
        }
        for scope in &mut scopes {
            scope.statements = scope.statements.start + first_statement..scope.statements.end + first_statement;
            scope.registers.iter_mut().for_each(|id| *id += first_register);
            scope.aliases.iter_mut().for_each(|(_, actual)| shift(actual));
        }
        joined.registers.extend(registers);
        joined.labels.extend(labels);
        if joined.body.is_empty() {
            joined.body = body;
        } else {
            joined.body.extend(body);
        }
        joined.scopes.extend(scopes);
        routines.push(Routine {
            name: &function.name,
            statements: first_statement..joined.body.len(),
            registers: first_register..joined.registers.len(),
            results,
            parameters,
            addressed: reach.targets.contains(&*function.name),
            is_only_possible: !function.is_entry && !reach.called_directly.contains(&*function.name),
        });
    }
    let functions = routines[..routines.len() - 1].iter().map(|routine| routine.name).zip(0..).collect();
    Ok(Gathered { joined, routines, functions, variables: reach.variables })
}
