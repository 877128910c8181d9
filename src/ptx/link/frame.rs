//! The state of one inlined call: what each of the callee's registers stands for, and the text written so far.
//!
//! A register of the callee becomes one of the caller's registers, a constant known at link time, or a new register
//! with a unique name, such as `t$5_3`.

use super::{Callee, declaration};
use crate::ptx::ast::{Instruction, Mark, MarkKind, Operand, Place, Register, RegisterId, Type, Wrap};
use crate::ptx::isa::{Kind, Op, Pure};
use crate::ptx::{Diagnostic, Result};
use std::collections::BTreeSet;

/// What a register of a function stands for in the linked text.
#[derive(Clone)]
pub struct Binding {
    pub name: String,
    /// The register's current value, if it is known at link time.
    pub known: Option<i64>,
    /// Whether the expansion declares this register. If not, the register is the caller's.
    pub is_local: bool,
}

impl Binding {
    /// A binding to the caller's register `name`.
    pub fn of_caller(name: String) -> Self {
        Self { name, known: None, is_local: false }
    }
}

/// One call that is being expanded.
pub struct Frame<'a> {
    pub callee: Callee<'a>,
    pub bindings: Vec<Binding>,
    /// The number of this expansion, which makes its register and label names unique.
    pub serial: usize,
    pub depth: usize,
    /// Whether instructions with constant inputs are evaluated at link time. This is sound only while every branch is
    /// decided at link time too.
    pub folding: bool,
    /// The registers that `body` names. The others need no declaration.
    pub used: BTreeSet<RegisterId>,
    pub body: String,
}

/// The registers that an instruction writes.
pub fn written(instruction: &Instruction) -> Vec<RegisterId> {
    let only_reads =
        matches!(instruction.name(), "bar" | "barrier" | "nanosleep" | "brx") && !instruction.opcode.contains(".red");
    let mut registers = Vec::new();
    match instruction.operands.first() {
        None | Some(Operand::Address(..)) => {}
        Some(_) if only_reads => {}
        Some(first) => {
            first.leaves(&mut |leaf| registers.extend(if let Operand::Register(id) = leaf { Some(*id) } else { None }))
        }
    }
    registers
}

impl<'a> Frame<'a> {
    /// A frame in which every register is local to the expansion, and has no known value.
    pub fn blank(callee: Callee<'a>, serial: usize, depth: usize, folding: bool) -> Self {
        let local = |name| Binding { name, known: None, is_local: true };
        let registers = callee.function.registers.iter().enumerate();
        let bindings = registers.map(|(id, register)| local(format!("{}${serial}_{id}", register.name))).collect();
        Self { callee, bindings, serial, depth, folding, used: BTreeSet::new(), body: String::new() }
    }

    /// The list for the `@inline` note: `NAME=OPERAND` for each result and parameter that was replaced by a caller's
    /// register or a constant. The debugger uses it to accept the primitive's register names.
    pub fn aliases(&self) -> String {
        let alias = |(binding, register): (&Binding, &Register)| match binding.known {
            Some(value) => Some(format!("{}={value}", register.name)),
            None => (!binding.is_local).then(|| format!("{}={}", register.name, binding.name)),
        };
        self.bindings.iter().zip(&self.callee.function.registers).filter_map(alias).collect::<Vec<_>>().join(" ")
    }

    pub fn ty(&self, id: RegisterId) -> Type {
        self.callee.function.registers[id].ty
    }

    pub fn error(&self, place: &Place, message: String) -> Diagnostic {
        self.callee.module.source.error(place.span.start, message)
    }

    /// The value of an operand, if it is known at link time.
    pub fn constant(&self, operand: &Operand) -> Option<i64> {
        match operand {
            Operand::Immediate(value) => Some(*value),
            Operand::Register(id) => self.bindings[*id].known,
            Operand::Not(id) => self.bindings[*id].known.map(|value| (value == 0).into()),
            _ => None,
        }
    }

    fn name(&mut self, id: RegisterId) -> String {
        self.used.insert(id);
        self.bindings[id].name.clone()
    }

    /// An operand as the linked text writes it.
    pub fn text(&mut self, operand: &Operand) -> String {
        if let Some(value) = self.constant(operand) {
            return value.to_string();
        }
        let mut join =
            |parts: &[Operand], separator| parts.iter().map(|part| self.text(part)).collect::<Vec<_>>().join(separator);
        match operand {
            Operand::Vector(parts) => format!("{{{}}}", join(parts, ", ")),
            Operand::List(parts) => format!("({})", join(parts, ", ")),
            Operand::Pair(parts) => join(parts, "|"),
            Operand::Register(id) => self.name(*id),
            Operand::Not(id) => format!("!{}", self.name(*id)),
            Operand::Immediate(value) => value.to_string(),
            Operand::Special(name) | Operand::Name(name) => name.clone(),
            Operand::Variable(id, 0) => self.callee.module.variables[*id].name.clone(),
            Operand::Variable(id, offset) => format!("{}+{offset}", self.callee.module.variables[*id].name),
            Operand::Label(id) => format!("{}${}_{id}", self.callee.function.labels[*id], self.serial),
            Operand::Address(base, offset) => format!("[{}+{offset}]", self.text(base)),
            Operand::Sink => "_".to_owned(),
        }
    }

    /// Appends a line, with an `@at` note that says it came from `place`. `text` must end inside a `//` comment.
    fn emit(&mut self, text: &str, place: &Place) {
        self.body += &format!("\t{text} @at {}\n", place.origin);
    }

    fn emit_move(&mut self, id: RegisterId, value: &str) {
        let (ty, name) = (self.ty(id), self.name(id));
        self.body += &format!("\tmov.{ty} {name}, {value};\n");
    }

    /// Forgets the known value of a register that is about to be written. A guarded write may not happen, so in that
    /// case the old value is first moved into the register.
    pub fn forget(&mut self, id: RegisterId, guarded: bool) {
        if let Some(value) = self.bindings[id].known.take().filter(|_| guarded && self.bindings[id].is_local) {
            self.emit_move(id, &value.to_string());
        }
    }

    /// Evaluates a pure instruction whose inputs are all known. Returns the register that it writes, and the value.
    fn evaluate(&self, instruction: &Instruction) -> Option<(RegisterId, i64)> {
        let pure = Pure::named(&instruction.opcode).filter(|pure| self.folding && pure.op() != Op::Extend)?;
        let signature = pure.signature();
        let (&Operand::Register(id), inputs) = instruction.operands.split_first()? else { return None };
        let uses_flag = signature.inputs.contains(&Kind::Flag) || signature.outputs.contains(&Kind::Flag);
        if uses_flag || signature.inputs.len() != inputs.len() {
            return None;
        }
        let mut words = Vec::new();
        for (kind, input) in signature.inputs.iter().zip(inputs) {
            let value = self.constant(input)?;
            words.extend(&[value as u32, (value >> 32) as u32][..kind.words()]);
        }
        // Keep an instruction that violates its `@no-wrap` mark, so that the tools can report it.
        let wraps = pure.exact(words.iter().copied()).is_some_and(|(value, ty)| !ty.range().contains(&value));
        if wraps && instruction.wrap == Some(Wrap::Never) {
            return None;
        }
        let [low, high, _] = pure.apply(&words);
        Some((id, self.ty(id).value(u64::from(high) << 32 | u64::from(low)) as i64))
    }

    /// Appends an instruction, or only records its result if it can be evaluated at link time.
    pub fn instruction(&mut self, instruction: &Instruction, guard: Option<String>) {
        if let Some((id, value)) = self.evaluate(instruction).filter(|_| guard.is_none()) {
            if !self.bindings[id].is_local {
                let line = format!("mov.{} {}, {value}; //", self.ty(id), self.bindings[id].name);
                self.emit(&line, &instruction.place);
            }
            self.bindings[id].known = Some(value);
            return;
        }
        let outputs = written(instruction);
        let skip = usize::from(!outputs.is_empty());
        let mut operands: Vec<_> = instruction.operands[skip..].iter().map(|operand| self.text(operand)).collect();
        outputs.iter().for_each(|&id| self.forget(id, guard.is_some()));
        operands.splice(..0, instruction.operands[..skip].iter().map(|operand| self.text(operand)));
        let guard = guard.map_or(String::new(), |guard| format!("@{guard} "));
        let wrap = match instruction.wrap {
            Some(Wrap::Never) => " @no-wrap",
            Some(Wrap::Intended) => " @wraps",
            None => "",
        };
        self.emit(&format!("{guard}{} {}; //{wrap}", instruction.opcode, operands.join(", ")), &instruction.place);
    }

    /// Appends a mark. A range mark on a known value is checked now instead, and is not written out.
    pub fn mark(&mut self, mark: &Mark) -> Result<()> {
        if let (&MarkKind::Range { low, high }, [operand]) = (&mark.kind, mark.operands.as_slice())
            && let Some(Register { name, ty }) = self.callee.function.register(operand)
            && let Some(raw) = self.constant(operand)
        {
            let value = Type::for_range(low, ty.bits).value(raw as u64);
            let message = format!("a call makes `{name}` the constant {value}, outside this range");
            return if (low..=high).contains(&value) { Ok(()) } else { Err(self.error(&mark.place, message)) };
        }
        let operands = mark.operands.iter().map(|operand| self.text(operand)).collect::<Vec<_>>().join(" ");
        let text = match &mark.kind {
            MarkKind::Stage { name, form, numbered: true } if let Some((rest, number)) = operands.rsplit_once(' ') => {
                format!("// @stage {name}{{{number}}} {form} {rest}")
            }
            MarkKind::Stage { name, form, .. } => format!("// @stage {name} {form} {operands}"),
            MarkKind::Range { low, high } => format!("// @range {operands} {low} {high}"),
            MarkKind::Item => format!("// @item {operands}"),
        };
        self.emit(&text, &mark.place);
        Ok(())
    }
}

/// Binds the results and parameters of `frame` to the operands of `call`, after checking that they match.
///
/// Each entry of `arguments` has the operand, its value if that is known, and its text.
pub fn bind<'a>(
    caller: &mut Frame,
    call: &Instruction,
    results: &[Operand],
    arguments: &[(&Operand, Option<i64>, String)],
    mut frame: Frame<'a>,
) -> Result<Frame<'a>> {
    let function = frame.callee.function;
    let id_of =
        |formal: &Operand| if let Operand::Register(id) = formal { *id } else { unreachable!("it takes registers") };
    let fits = |formal: &Operand, actual: &Operand, is_result: bool| match actual {
        Operand::Register(id) => caller.ty(*id).bits == frame.ty(id_of(formal)).bits,
        Operand::Sink => is_result,
        Operand::Immediate(_) | Operand::Special(_) | Operand::Variable(..) => !is_result,
        _ => false,
    };
    if (results.len(), arguments.len()) != (function.results.len(), function.parameters.len())
        || !function.results.iter().zip(results).all(|(formal, actual)| fits(formal, actual, true))
        || !function.parameters.iter().zip(arguments).all(|(formal, actual)| fits(formal, actual.0, false))
    {
        return Err(caller.error(&call.place, format!("this call does not fit\n  {}", declaration(function))));
    }

    let mut result_names = Vec::new();
    for (formal, actual) in function.results.iter().zip(results).filter(|(_, actual)| **actual != Operand::Sink) {
        result_names.push(caller.text(actual));
        frame.bindings[id_of(formal)] = Binding::of_caller(caller.text(actual));
    }
    let changed: BTreeSet<_> = function.instructions().flat_map(written).collect();
    for (formal, (actual, known, text)) in function.parameters.iter().zip(arguments) {
        let id = id_of(formal);
        let is_overwritten = changed.contains(&id) || result_names.contains(text);
        match known {
            Some(value) if frame.folding => frame.bindings[id].known = Some(frame.ty(id).value(*value as u64) as i64),
            None if matches!(actual, Operand::Register(_)) && !is_overwritten => {
                frame.bindings[id] = Binding::of_caller(text.clone());
            }
            // Copy the argument. Either the body would overwrite the caller's register, or the argument is not a
            // register, and not every instruction would accept it.
            _ => frame.emit_move(id, text),
        }
    }
    Ok(frame)
}
