//! Lowers a kernel's syntax tree to operations on 32-bit words.
//!
//! `gather` joins the kernel and the functions that it calls into one body, and `layout` places their variables in
//! memory. This file then walks the body and passes each instruction, by its name, to the file for its family:
//! `arithmetic`, `floats`, `comparisons`, `memory`, `copies`, `matrix`, `sync`, `clusters` or `calls`.
//!
//! An instruction is refused, with its line, unless its name and every one of its suffixes are understood.
//! `legal` then refuses the forms that ptxas does not accept.

mod arithmetic;
mod calls;
mod clusters;
mod comparisons;
mod copies;
mod decoder;
mod features;
mod floats;
mod gather;
mod grammar;
mod layout;
mod legal;
mod lower;
mod matrix;
mod memory;
mod operands;
mod sync;
mod syntax;
mod undefine;

use super::Options;
use super::program::{Action, Code, Guard, Layout, Slot};
use crate::ptx::Diagnostic;
use crate::ptx::ast::{Function, Instruction, Mark, Module, Operand, Space, Statement, Type};
use crate::ptx::isa::{Op, Pure};
use decoder::{Decoder, Linkage, Stack};
use syntax::{Decoded, Suffixes, unsupported};
use undefine::Starts;

/// The most 32-bit words of registers that a kernel may use.
const MAX_SLOTS: usize = 1 << 20;

/// Decodes `kernel`. Returns its syntax tree joined with the functions that it calls, the operations, and the layout of
/// the variables.
pub fn decode(module: &Module, kernel: &Function, options: Options) -> Result<(Function, Code, Layout), Diagnostic> {
    let gathered = gather::gather(module, kernel)?;
    let kernel = &gathered.joined;
    let (mut layout, homes) = layout::lay_out(module, &gathered, options)?;
    let mut code = Code::default();
    for register in &kernel.registers {
        code.registers.push(code.slots as Slot);
        code.slots += usize::from(register.ty.bits).div_ceil(32);
    }
    if code.slots > MAX_SLOTS {
        let message = format!("a kernel is limited to {MAX_SLOTS} words of registers");
        return Err(module.source.error(kernel.span.start, message));
    }
    let stack = calls::may_recurse(&gathered).then(|| {
        let variables = std::mem::replace(&mut layout.bytes[Space::Local as usize], layout::limit(Space::Local));
        let first_saved = variables.next_multiple_of(4);
        let frame_bytes = first_saved + 4 * (code.slots + gathered.routines.len()) as u64;
        Stack { frame: code.new_slot(), first_saved, frame_bytes: frame_bytes.next_multiple_of(layout.local_align) }
    });
    layout.frame_bytes = stack.map(|stack| stack.frame_bytes);
    let tables = kernel.body.array_windows().filter_map(|pair| match pair {
        [Statement::Label(label), Statement::Instruction(table)] if table.opcode == ".branchtargets" => {
            Some((*label, table.operands.as_slice()))
        }
        _ => None,
    });
    let flag = code.new_slot();
    let mut decoder = Decoder {
        module,
        kernel,
        options,
        routines: &gathered.routines,
        layout: &layout,
        homes,
        functions: &gathered.functions,
        flag,
        code,
        labels: vec![0; kernel.labels.len()],
        tables: tables.collect(),
        rules: Default::default(),
        linkages: Vec::new(),
        stack,
        has_ranks: clusters::uses_ranks(kernel),
        routine: 0,
        statement: kernel.body.len(),
        guard: None,
    };
    decoder.routines()?;
    let Decoder { mut code, labels, .. } = decoder;
    code.registers.push(flag);
    code.operations.iter_mut().for_each(|operation| operation.action.retarget(&labels));
    if options.undefine {
        undefine::remove_unread(&mut code.operations);
    }
    Ok((gathered.joined, code, layout))
}

impl<'a> Decoder<'a> {
    /// Decodes every function, with the kernel last, and emits the code that returns from each function to its callers.
    fn routines(&mut self) -> Result<(), Diagnostic> {
        for _ in self.routines {
            let (entry, exit, link) = (self.new_label(), self.new_label(), self.code.new_slot());
            self.linkages.push(Linkage { entry, exit, link, sites: Vec::new() });
        }
        let last = self.routines.len() - 1;
        if let Some(Stack { frame, .. }) = self.stack {
            let zero = self.constant(0);
            self.copy(&[zero], &[frame]);
        }
        if last > 0 {
            self.jump(self.linkages[last].entry, None);
        }
        let starts = if self.options.undefine { Starts::of(self) } else { Starts::default() };
        // Every `ret` of a function jumps to its exit label, and from there to a switch that selects the call site to
        // return to. The switches are emitted last, once all call sites are known.
        let mut switches = Vec::new();
        for (index, routine) in self.routines.iter().enumerate() {
            self.routine = index;
            self.place_label(self.linkages[index].entry);
            if self.options.undefine {
                self.undefine_at_entry(&starts);
            }
            for statement in routine.statements.clone() {
                (self.statement, self.guard) = (self.kernel.body.len(), None);
                self.undefine_at_border(&starts, statement);
                self.statement = statement;
                self.statement(statement)?;
            }
            (self.statement, self.guard) = (self.kernel.body.len(), None);
            self.place_label(self.linkages[index].exit);
            switches.push(self.new_label());
            if index < last {
                self.jump(switches[index], None);
            }
        }
        self.emit(Action::Exit, Vec::new(), Vec::new());
        let switches_start = self.code.operations.len();
        for (index, &switch) in switches[..last].iter().enumerate() {
            self.place_label(switch);
            let sites = std::mem::take(&mut self.linkages[index].sites);
            self.switch(self.linkages[index].link, 0, &sites);
        }
        if last > 0 {
            self.move_to_front(switches_start);
        }
        Ok(())
    }

    /// Moves the operations from index `start` on to the front of the program, after a new branch that skips them. The
    /// lanes at the lowest index run first, so returning lanes pass through the moved switches without delay.
    fn move_to_front(&mut self, start: usize) {
        let (rest, count) = (self.new_label(), self.code.operations.len() + 1);
        self.jump(rest, None);
        self.code.operations[start..].rotate_right(1);
        self.code.operations.rotate_left(start);
        self.labels.iter_mut().for_each(|at| *at = if *at < start { *at + count - start } else { *at + 1 - start });
    }

    /// Decodes the label, mark or instruction at `index` in the kernel's body.
    fn statement(&mut self, index: usize) -> Result<(), Diagnostic> {
        match &self.kernel.body[index] {
            Statement::Label(label) => self.place_label(*label),
            Statement::Mark(mark) if self.options.marks => self.mark(mark),
            Statement::Mark(_) => {}
            Statement::Instruction(instruction) => {
                self.decode_or_name_feature(instruction).and_then(|()| self.check_size()).map_err(|reason| {
                    self.module.source.error_at(&instruction.place, format!("`{:.80}`: {reason}", instruction.opcode))
                })?
            }
        }
        Ok(())
    }

    fn mark(&mut self, mark: &Mark) {
        let mut inputs = Vec::new();
        for operand in &mark.operands {
            match operand {
                Operand::Register(id) => inputs.extend(self.register(*id)),
                Operand::Immediate(value) => inputs.extend(self.immediate(*value, 64)),
                _ => unreachable!("the parser allows nothing else in a mark"),
            }
        }
        self.emit(Action::Mark, inputs, Vec::new());
    }

    /// Emits the operations for one instruction under its guard, and checks that ptxas accepts it.
    fn guarded(&mut self, instruction: &'a Instruction) -> Decoded {
        if let Some(guard @ (Operand::Register(id) | Operand::Not(id))) = &instruction.guard {
            let mut slot = self.code.registers[*id];
            // An instruction with two results may overwrite its guard before its last operation, so copy the guard.
            if matches!(instruction.operands.first(), Some(Operand::Pair(_))) {
                slot = self.temporary(Op::Mov, Type::PRED, vec![slot])[0];
            }
            self.guard = Some(Guard { slot, negated: matches!(guard, Operand::Not(_)) });
        }
        self.float(instruction)
            .unwrap_or_else(|| self.instruction(instruction).and_then(|()| self.check_legal(instruction)))
    }

    /// Emits the operations for one instruction. A name that is not listed here is looked up in the table of pure
    /// instructions.
    fn instruction(&mut self, instruction: &Instruction) -> Decoded {
        let suffixes = &mut Suffixes(instruction.opcode.split('.').skip(1).collect());
        let operands = self.without_policy(suffixes, &instruction.operands)?;
        let name = instruction.name();
        match name {
            "mov" => self.mov(suffixes, operands)?,
            "cvt" => self.cvt(suffixes, operands)?,
            "setp" => self.setp(suffixes, operands)?,
            "set" => self.set(suffixes, operands)?,
            "slct" => self.slct(suffixes, operands)?,
            "isspacep" => self.isspacep(suffixes, operands)?,
            "cvta" => self.cvta(suffixes, operands)?,
            "ld" | "ldu" => self.load(name == "ldu", suffixes, operands)?,
            "st" | "red" if suffixes.has("async") => self.store_async(name == "red", suffixes, operands)?,
            "st" => self.store(suffixes, operands)?,
            "atom" | "red" => self.atomic(name == "atom", suffixes, operands)?,
            "cp" => self.copy_async(suffixes, operands)?,
            "mbarrier" => self.mbarrier(suffixes, operands)?,
            "barrier" if suffixes.has("cluster") => self.cluster_barrier(suffixes, operands)?,
            "mapa" | "getctarank" => self.rank_in_address(name == "mapa", suffixes, operands)?,
            "mma" => self.multiply(suffixes, operands)?,
            "ldmatrix" | "stmatrix" | "movmatrix" => self.move_matrix(name, suffixes, operands)?,
            "bar" | "barrier" => self.barrier(name == "bar", suffixes, operands)?,
            "shfl" => self.shuffle(suffixes, operands)?,
            "vote" => self.vote(suffixes, operands)?,
            "match" | "redux" | "elect" => self.match_redux_or_elect(name, suffixes, operands)?,
            "call" => self.call(suffixes, instruction)?,
            "brx" => self.indexed_branch(suffixes, operands)?,
            _ if matches!(&*instruction.opcode, ".branchtargets" | ".calltargets") => return Ok(()),
            "prefetch" | "prefetchu" | "applypriority" | "discard" => self.cache_control(name, suffixes, operands)?,
            "createpolicy" => self.create_policy(suffixes, operands)?,
            "bra" | "ret" | "exit" | "trap" | "brkpt" | "activemask" => self.control(name, suffixes, operands)?,
            "membar" | "fence" | "griddepcontrol" | "nanosleep" | "setmaxnreg" => {
                self.control(name, suffixes, operands)?
            }
            _ => return self.pure(Pure::named(&instruction.opcode).map_or_else(unsupported, Ok)?, operands),
        }
        suffixes.0.first().map_or(Ok(()), |suffix| Err(format!("the emulator does not support `.{suffix:.40}` here")))
    }
}
