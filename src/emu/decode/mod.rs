//! From a kernel's syntax tree to operations. What is not understood in full is refused, with its line.

mod arithmetic;
mod layout;
mod memory;
mod operands;
mod sync;

use super::program::{Action, Code, Guard, Layout, Operation, Slot};
use crate::ptx::Diagnostic;
use crate::ptx::ast::{Function, Instruction, Mark, Module, Operand, Statement, Type};
use crate::ptx::isa::{Op, Pure};
use std::collections::HashMap;

/// The most words of registers that a kernel may name.
const MAX_SLOTS: usize = 1 << 20;

/// An error, to be shown under the instruction.
type Decoded<T = ()> = Result<T, String>;

/// The dotted parts of a mnemonic after its name. Each must be accounted for.
struct Suffixes<'a>(Vec<&'a str>);

impl<'a> Suffixes<'a> {
    fn find<T>(&mut self, meaning: impl Fn(&'a str) -> Option<T>) -> Option<T> {
        let (index, found) = self.0.iter().enumerate().find_map(|(index, suffix)| Some((index, meaning(suffix)?)))?;
        self.0.remove(index);
        Some(found)
    }

    fn any_of(&mut self, names: &[&str]) -> Option<&'a str> {
        self.find(|suffix| names.contains(&suffix).then_some(suffix))
    }

    fn has(&mut self, name: &str) -> bool {
        self.any_of(&[name]).is_some()
    }

    fn choice<T: Copy>(&mut self, choices: &[(&str, T)]) -> Option<T> {
        self.find(|suffix| choices.iter().find(|choice| choice.0 == suffix).map(|choice| choice.1))
    }

    fn ty(&mut self) -> Decoded<Type> {
        self.find(Type::named).ok_or_else(|| "it needs a type".to_owned())
    }
}

fn unsupported<T>() -> Decoded<T> {
    Err("the emulator does not support this instruction; docs/emulator.md lists what it does".to_owned())
}

/// Exactly `N` operands.
fn exactly<const N: usize>(operands: &[Operand]) -> Decoded<&[Operand; N]> {
    operands.try_into().map_err(|_| format!("it takes {N} operands, not {}", operands.len()))
}

struct Decoder<'a> {
    module: &'a Module,
    kernel: &'a Function,
    code: Code,
    /// Each register's first slot.
    registers: Vec<Slot>,
    /// Each variable's offset in its space, if the kernel uses it.
    offsets: HashMap<usize, u64>,
    flag: Slot,
    statement: usize,
    guard: Option<Guard>,
}

pub fn decode(module: &Module, kernel: &Function, keep_marks: bool) -> Result<(Code, Layout), Diagnostic> {
    let (layout, offsets) = layout::lay_out(module, kernel)?;
    let mut code = Code { operations: Vec::new(), slots: 0, presets: HashMap::new() };
    let mut registers = Vec::new();
    for register in &kernel.registers {
        registers.push(code.slots as Slot);
        code.slots += usize::from(register.ty.bits).div_ceil(32);
    }
    if code.slots > MAX_SLOTS {
        return Err(module
            .source
            .error(kernel.span.start, format!("a kernel is limited to {MAX_SLOTS} words of registers")));
    }
    let flag = code.new_slot();
    let mut decoder = Decoder { module, kernel, code, registers, offsets, flag, statement: 0, guard: None };

    let mut labels = vec![0; kernel.labels.len()];
    for (index, statement) in kernel.body.iter().enumerate() {
        (decoder.statement, decoder.guard) = (index, None);
        match statement {
            Statement::Label(label) => labels[*label] = decoder.code.operations.len(),
            Statement::Mark(mark) if keep_marks => decoder.mark(mark),
            Statement::Mark(_) => {}
            Statement::Instruction(instruction) => decoder.instruction(instruction).map_err(|reason| {
                module.source.error_at(&instruction.place, format!("`{:.80}`: {reason}", instruction.opcode))
            })?,
        }
    }
    (decoder.statement, decoder.guard) = (kernel.body.len(), None);
    decoder.emit(Action::Exit, Vec::new(), Vec::new());
    for operation in &mut decoder.code.operations {
        if let Action::Branch(label) = &mut operation.action {
            *label = labels[*label];
        }
    }
    Ok((decoder.code, layout))
}

impl Decoder<'_> {
    fn emit(&mut self, action: Action, inputs: Vec<Slot>, outputs: Vec<Slot>) {
        self.code.operations.push(Operation { action, guard: self.guard, inputs, outputs, statement: self.statement });
    }

    fn compute(&mut self, op: Op, ty: Type, inputs: Vec<Slot>, outputs: Vec<Slot>) {
        self.emit(Action::Compute(Pure::of(op, ty).expect("the decoder asks for forms that exist")), inputs, outputs);
    }

    /// Computes into fresh slots. They are nobody else's, so the guard is left off.
    fn temporary(&mut self, op: Op, ty: Type, inputs: Vec<Slot>) -> Vec<Slot> {
        let words = Pure::of(op, ty).map_or(1, |pure| pure.signature().outputs[0].words());
        let (outputs, guard) = (self.fresh(words), self.guard.take());
        self.compute(op, ty, inputs, outputs.clone());
        self.guard = guard;
        outputs
    }

    fn fresh(&mut self, words: usize) -> Vec<Slot> {
        (0..words).map(|_| self.code.new_slot()).collect()
    }

    fn copy(&mut self, from: &[Slot], to: &[Slot]) {
        from.iter().zip(to).for_each(|(&from, &to)| self.compute(Op::Mov, Type::B32, vec![from], vec![to]));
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

    fn instruction(&mut self, instruction: &Instruction) -> Decoded {
        if let Some(guard @ (Operand::Register(id) | Operand::Not(id))) = &instruction.guard {
            let mut slot = self.registers[*id];
            // An instruction may write its own guard, and be several operations.
            if matches!(instruction.operands.first(), Some(Operand::Pair(_))) {
                slot = self.temporary(Op::Mov, Type::PRED, vec![slot])[0];
            }
            self.guard = Some(Guard { slot, negated: matches!(guard, Operand::Not(_)) });
        }
        let mut suffixes = Suffixes(instruction.opcode.split('.').skip(1).collect());
        let (all, operands) = (&mut suffixes, instruction.operands.as_slice());
        match instruction.name() {
            "mov" => self.mov(all, operands)?,
            "cvt" => self.cvt(all, operands)?,
            "setp" => self.setp(all, operands)?,
            "cvta" => self.cvta(all, operands)?,
            "ld" | "ldu" => self.load(all, operands)?,
            "st" => self.store(all, operands)?,
            name @ ("atom" | "red") => self.atomic(name == "atom", all, operands)?,
            "cp" => self.copy_async(all, operands)?,
            "mbarrier" => self.mbarrier(all, operands)?,
            "bar" | "barrier" => self.barrier(all, operands)?,
            "shfl" => self.shuffle(all, operands)?,
            "vote" => self.vote(all, operands)?,
            name @ ("bra" | "ret" | "exit" | "trap" | "activemask" | "membar" | "fence" | "griddepcontrol"
            | "nanosleep") => {
                self.control(name, all, operands)?;
            }
            _ => return self.pure(Pure::named(&instruction.opcode).map_or_else(unsupported, Ok)?, operands),
        }
        suffixes.0.first().map_or(Ok(()), |suffix| Err(format!("the emulator does not support `.{suffix:.40}` here")))
    }
}
