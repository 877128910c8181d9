//! Finds the tables that a job reads and that nothing fills, such as a `__constant__` array whose `cudaMemcpyToSymbol`
//! has no counterpart in the job. They read as zeros, so the kernel runs and its result is wrong.
//!
//! The search reads the PTX, and so serves a GPU as well as the emulator. For each kernel it follows the address of a
//! variable through registers, calls and memory, to the instructions that read or write through it. It follows a
//! register's values in order within a basic block, and otherwise ignores the order and the guards of instructions. So
//! a variable that a launch might write counts as written, and a read counts even if no thread reaches it.

use super::Job;
use crate::emu::spelling::spelled;
use crate::ptx::ast::{Function, Instruction, Module, Operand, Place, RegisterId, Space, Statement, VariableId};
use rustc_hash::{FxHashMap, FxHashSet};
use std::fmt;

/// A `.const` or `.global` variable with no initial value, which a launch reads before anything has written it.
#[derive(Clone, Debug)]
pub struct Unfilled {
    /// The variable's name in the source.
    name: String,
    is_constant: bool,
    bytes: u64,
    /// The name in the source of the first kernel that reads it, and one of its reads.
    reader: (String, Place),
}

impl fmt::Display for Unfilled {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { name, is_constant, bytes, reader: (kernel, place) } = self;
        let kind = if *is_constant { "__constant__" } else { "__device__" };
        write!(
            f,
            "nothing fills the {kind} variable `{name}`, so {kernel} reads zeros from it at {place}; \
             give it its {bytes} bytes with --symbol, or under [symbols] in a job file"
        )
    }
}

/// Something that may hold an address.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Holder {
    /// The name of a variable, which stands for its address. For a `.param` it stands for the contents.
    Variable(VariableId),
    /// A register of the function that starts at this offset in the text, at the start of any basic block.
    Register(usize, RegisterId),
    /// The value that the instruction at this offset gives to a register.
    Result(usize, RegisterId),
    /// Any memory.
    Memory,
}

/// How addresses move within one kernel and the functions that it reaches, and where they are used.
#[derive(Default)]
struct Flow<'a> {
    /// For each holder, those that may get its address.
    copies: FxHashMap<Holder, Vec<Holder>>,
    reads: FxHashMap<Holder, &'a Place>,
    writes: FxHashSet<Holder>,
    /// The latest value of each register that the current basic block has set.
    latest: FxHashMap<Holder, Holder>,
}

/// The registers and variables that `operands` name.
fn holders<'a>(function: &Function, operands: impl IntoIterator<Item = &'a Operand>) -> Vec<Holder> {
    let mut found = Vec::new();
    for operand in operands {
        operand.leaves(&mut |leaf| match *leaf {
            Operand::Variable(id, _) => found.push(Holder::Variable(id)),
            Operand::Register(id) if function.registers[id].ty.bits >= 32 => {
                found.push(Holder::Register(function.span.start, id))
            }
            _ => {}
        });
    }
    found
}

impl<'a> Flow<'a> {
    fn of(module: &'a Module, kernel: &'a Function) -> Self {
        let (mut flow, mut functions, mut operands) = (Self::default(), vec![kernel], Vec::new());
        let (mut seen_functions, mut seen_variables) = (FxHashSet::default(), FxHashSet::default());
        while let Some(function) = functions.pop() {
            for statement in &function.body {
                match statement {
                    Statement::Instruction(instruction) => {
                        flow.add(module, function, instruction);
                        operands.extend(&instruction.operands);
                    }
                    Statement::Label(_) => flow.end_block(),
                    Statement::Mark(_) => {}
                }
            }
            flow.end_block();
            while let Some(operand) = operands.pop() {
                operand.leaves(&mut |leaf| match leaf {
                    Operand::Name(name) if seen_functions.insert(name) => functions.extend(module.definition(name)),
                    Operand::Variable(id, _) if seen_variables.insert(*id) => {
                        flow.copy(&holders(function, &module.variables[*id].initial), &[Holder::Memory]);
                        operands.extend(&module.variables[*id].initial);
                    }
                    _ => {}
                });
            }
        }
        flow
    }

    fn copy(&mut self, from: &[Holder], to: &[Holder]) {
        from.iter().for_each(|&source| self.copies.entry(source).or_default().extend(to));
    }

    fn end_block(&mut self) {
        for (register, value) in std::mem::take(&mut self.latest) {
            self.copy(&[value], &[register]);
        }
    }

    /// The holders that an instruction reads through `operands`.
    fn sources<'o>(&self, function: &Function, operands: impl IntoIterator<Item = &'o Operand>) -> Vec<Holder> {
        holders(function, operands).into_iter().map(|holder| *self.latest.get(&holder).unwrap_or(&holder)).collect()
    }

    /// Records that `instruction` sets `target` from `sources`.
    fn assign(&mut self, function: &Function, instruction: &Instruction, sources: &[Holder], target: &Operand) {
        for holder in holders(function, [target]) {
            let Holder::Register(_, id) = holder else {
                self.copy(sources, &[holder]);
                continue;
            };
            let value = Holder::Result(instruction.place.span.start, id);
            let earlier = self.latest.insert(holder, value).unwrap_or(holder);
            self.copy(sources, &[value]);
            self.copy(instruction.guard.as_ref().map(|_| earlier).as_slice(), &[value]);
        }
    }

    fn add(&mut self, module: &Module, function: &Function, instruction: &'a Instruction) {
        match instruction.as_any_call() {
            // A function with no body, such as `vprintf`, fills no table.
            Some((results, Operand::Name(name), arguments)) => {
                let Some(callee) = module.definition(name) else { return };
                for (actual, formal) in arguments.iter().zip(&callee.parameters) {
                    self.copy(&self.sources(function, [actual]), &holders(callee, [formal]));
                }
                for (actual, formal) in results.iter().zip(&callee.results) {
                    self.assign(function, instruction, &holders(callee, [formal]), actual);
                }
            }
            // An indirect call may write through any address that it is given.
            Some((_, _, arguments)) => self.writes.extend(self.sources(function, arguments)),
            None if matches!(instruction.name(), "bra" | "brx" | "ret") => self.end_block(),
            None => self.add_data_instruction(function, instruction),
        }
    }

    fn add_data_instruction(&mut self, function: &Function, instruction: &'a Instruction) {
        let Some((first, rest)) = instruction.operands.split_first() else { return };
        let is_address = |operand: &&Operand| matches!(operand, Operand::Address(..) | Operand::Indexed(_));
        let (addresses, values): (Vec<_>, Vec<_>) = rest.iter().partition(is_address);
        let is_load = !addresses.is_empty();
        let (addresses, values) = (self.sources(function, addresses), self.sources(function, values));
        let loaded = instruction.opcode.ends_with("64").then_some(Holder::Memory);
        let is_parameter = instruction.opcode.contains(".param");
        match instruction.name() {
            "prefetch" | "prefetchu" | "fence" => {}
            "st" if is_parameter => self.copy(&values, &self.sources(function, [first])),
            "ld" if is_parameter => self.assign(function, instruction, &addresses, first),
            "atom" => {
                self.copy(&values, &[Holder::Memory]);
                self.writes.extend(addresses);
                self.assign(function, instruction, loaded.as_slice(), first);
            }
            _ if is_address(&first) => {
                self.copy(&values, &[Holder::Memory]);
                self.writes.extend(self.sources(function, [first]));
                self.add_reads(addresses, instruction);
            }
            _ if is_load => {
                self.add_reads(addresses, instruction);
                self.assign(function, instruction, loaded.as_slice(), first);
            }
            _ => self.assign(function, instruction, &values, first),
        }
    }

    fn add_reads(&mut self, addresses: Vec<Holder>, instruction: &'a Instruction) {
        addresses.into_iter().for_each(|address| _ = self.reads.entry(address).or_insert(&instruction.place));
    }

    /// Everything that may hold the address of a variable. `is_in_memory` says that it has been stored already.
    fn holders_of(&self, variable: VariableId, is_in_memory: bool) -> FxHashSet<Holder> {
        let (mut found, mut left) = (FxHashSet::default(), vec![Holder::Variable(variable)]);
        left.extend(is_in_memory.then_some(Holder::Memory));
        while let Some(holder) = left.pop() {
            if found.insert(holder) {
                left.extend(self.copies.get(&holder).into_iter().flatten());
            }
        }
        found
    }
}

/// The tables that `job` reads and that nothing has filled by then. `module` is the job's module, parsed.
pub fn unfilled_tables(module: &Module, job: &Job) -> Vec<Unfilled> {
    let is_empty = |&id: &VariableId| {
        let variable = &module.variables[id];
        let is_table = variable.is_symbol() && !variable.is_extern;
        // With -G, nvcc gives a byte to each empty object of C++, such as a tag, and copies it.
        let is_empty_object = variable.bytes == 1 && (variable.name.starts_with("_Z") || variable.name.contains('$'));
        is_table
            && !is_empty_object
            && variable.initial.is_empty()
            && job.setup.symbols.iter().all(|symbol| symbol.name != variable.name)
    };
    // The variables that nothing has written so far, each with whether a launch has stored its address.
    let mut empty = Vec::from_iter((0..module.variables.len()).filter(is_empty).map(|id| (id, false)));
    let (mut unfilled, mut launched) = (Vec::new(), FxHashSet::default());
    let entries = job.launches.iter().map(|launch| &launch.entry).filter(|&entry| launched.insert(entry));
    for kernel in entries.filter_map(|entry| module.definition(entry)) {
        if empty.is_empty() {
            break;
        }
        let flow = Flow::of(module, kernel);
        empty.retain_mut(|(id, is_in_memory)| {
            let (variable, holders) = (&module.variables[*id], flow.holders_of(*id, *is_in_memory));
            let is_constant = variable.space == Space::Const;
            if !is_constant && !holders.is_disjoint(&flow.writes) {
                return false;
            }
            *is_in_memory = holders.contains(&Holder::Memory);
            let reads = holders.iter().filter_map(|holder| flow.reads.get(holder).copied());
            let Some(place) = reads.min_by_key(|place| place.span.start) else { return true };
            let reader = (spelled(&kernel.name), place.clone());
            unfilled.push(Unfilled { name: spelled(&variable.name), is_constant, bytes: variable.bytes, reader });
            false
        });
    }
    unfilled
}
