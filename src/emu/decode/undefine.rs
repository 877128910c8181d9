//! Makes a function's storage undefined each time it starts, for the tools that ask with `Options::undefine`.
//!
//! The machine has one set of slots and local variables for each function, so a call would otherwise see what the last
//! call left there. PTX also says that the carry flag does not survive a call or a return. The decoder therefore emits
//! an [`Action::Undefine`] for each of these, whether the linker has inlined the function or not.
//!
//! Only those whose register can then be read are kept, so a kernel that writes before it reads pays nothing.

use super::decoder::Decoder;
use crate::emu::flow::{liveness, remove_operations};
use crate::emu::program::{Action, Operation, Storage};
use crate::ptx::ast::{Operand, RegisterId, Space, VariableId};
use std::collections::{BTreeMap, HashMap, HashSet};

/// What must become undefined, by the place where it does.
#[derive(Default)]
pub struct Starts {
    /// For each statement at which the body of a function starts or ends: the registers of the inlined bodies that
    /// start there.
    borders: HashMap<usize, Vec<RegisterId>>,
    /// The variables in local memory, by the position of their declarations in the source.
    locals: BTreeMap<usize, VariableId>,
}

impl Starts {
    pub fn of(decoder: &Decoder) -> Self {
        let bodies: HashSet<_> = decoder.routines.iter().map(|routine| (routine.name, &routine.statements)).collect();
        let mut borders = HashMap::<_, Vec<_>>::new();
        for scope in &decoder.kernel.scopes {
            if scope.function.as_deref().is_some_and(|name| !bodies.contains(&(name, &scope.statements))) {
                borders.entry(scope.statements.start).or_default().extend(&scope.registers);
                borders.entry(scope.statements.end).or_default();
            }
        }
        let locals = decoder.homes.iter().filter(|&(_, &home)| decoder.layout.homes[home].space == Space::Local);
        Self { borders, locals: locals.map(|(&id, _)| (decoder.module.variables[id].offset, id)).collect() }
    }
}

impl Decoder<'_> {
    fn undefine_registers(&mut self, registers: impl IntoIterator<Item = RegisterId>) {
        for id in registers {
            self.emit(Action::Undefine(Storage::Register(id)), Vec::new(), self.register(id));
        }
    }

    pub fn undefine_flag(&mut self) {
        if self.options.undefine {
            self.emit(Action::Undefine(Storage::Register(self.kernel.registers.len())), Vec::new(), vec![self.flag]);
        }
    }

    /// Called before each statement, which may be the first of an inlined body or the first after one.
    pub fn undefine_at_border(&mut self, starts: &Starts, statement: usize) {
        if let Some(registers) = starts.borders.get(&statement) {
            self.undefine_flag();
            self.undefine_registers(registers.iter().copied());
        }
    }

    /// Called where the current function starts. Everything but its parameters becomes undefined.
    pub fn undefine_at_entry(&mut self, starts: &Starts) {
        let routine = &self.routines[self.routine];
        let (mut registers, mut variables) = (HashSet::new(), HashSet::new());
        for parameter in &routine.parameters {
            parameter.leaves(&mut |leaf| match *leaf {
                Operand::Register(id) => _ = registers.insert(id),
                Operand::Variable(id, _) => _ = variables.insert(id),
                _ => {}
            });
        }
        self.undefine_flag();
        self.undefine_registers(routine.registers.clone().filter(|id| !registers.contains(id)));

        // A kernel starts only once, when all of local memory is undefined.
        let Some(function) = self.module.definition(routine.name).filter(|function| !function.is_entry) else { return };
        let frame = self.stack.map(|stack| stack.frame).unwrap_or_else(|| self.constant(0));
        for (_, id) in starts.locals.range(function.span.clone()).filter(|(_, id)| !variables.contains(*id)) {
            let home = &self.layout.homes[self.homes[id]];
            let local = Storage::Local { offset: home.offset as u32, bytes: home.bytes.next_multiple_of(4) as u32 };
            self.emit(Action::Undefine(local), vec![frame], Vec::new());
        }
    }
}

/// Removes each operation that makes a register undefined which is then always written before it is read.
pub fn remove_unread(operations: &mut Vec<Operation>) {
    let mut keep = vec![true; operations.len()];
    for block in liveness(operations) {
        let mut live = block.live_out;
        for (at, operation) in block.range.clone().zip(&operations[block.range]).rev() {
            let is_read = operation.outputs.iter().filter(|&&slot| live.set(slot, false)).count() > 0;
            keep[at] = is_read || !matches!(operation.action, Action::Undefine(Storage::Register(_)));
            operation.reads().for_each(|slot| _ = live.set(slot, true));
        }
    }
    remove_operations(operations, &keep);
}
