//! The state of one inlined call: what each of the callee's registers stands for, and the text written so far.
//!
//! A register of the callee becomes one of the caller's registers, a constant known at link time, or a new register
//! with a unique name, such as `t$5_3`.

use super::Callee;
use crate::ptx::ast::{Class, Instruction, Mark, MarkKind, Operand, Place, Register, RegisterId, Type, Wrap};
use crate::ptx::isa::{Kind, Op, Pure};
use crate::ptx::{Diagnostic, Result};
use std::collections::BTreeSet;

/// What a register of a function stands for in the linked text.
#[derive(Clone)]
pub struct Binding {
    pub name: String,
    /// The type with which the linked text declares `name`.
    pub ty: Type,
    /// The register's current value, if it is known at link time.
    pub known: Option<i64>,
    /// Whether the expansion declares this register. If not, the register is the caller's.
    pub is_local: bool,
}

impl Binding {
    /// A binding to the caller's register `name`.
    pub fn of_caller(name: String, ty: Type) -> Self {
        Self { name, ty, known: None, is_local: false }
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
    /// The results that have registers of their own, each with the caller's register that receives it after the body.
    pub copied_out: Vec<(RegisterId, String)>,
}

/// The registers that an instruction writes.
pub fn written(instruction: &Instruction) -> Vec<RegisterId> {
    let only_reads = match instruction.name() {
        "bar" | "barrier" => !instruction.opcode.contains(".red"),
        "tcgen05" => !instruction.opcode.starts_with("tcgen05.ld"),
        name => matches!(name, "nanosleep" | "brx" | "pmevent" | "setmaxnreg" | "stackrestore"),
    };
    let mut registers = Vec::new();
    match instruction.operands.first() {
        None | Some(Operand::Address(..) | Operand::Indexed(_) | Operand::Element(_)) => {}
        Some(Operand::Modified(inner, _)) if matches!(**inner, Operand::Address(..)) => {}
        Some(_) if only_reads => {}
        Some(first) => {
            first.leaves(&mut |leaf| registers.extend(if let Operand::Register(id) = leaf { Some(*id) } else { None }))
        }
    }
    registers
}

/// Whether an instruction has a floating-point or a packed type, such as `.f32`, `.bf16`, `.e4m3x2` or `.u16x2`. An
/// operand of such a type can be neither an integer constant nor an integer register.
pub fn has_special_type(instruction: &Instruction) -> bool {
    instruction.opcode.split('.').skip(1).any(|suffix| {
        matches!(suffix, "f16" | "f32" | "f64" | "bf16" | "tf32") || suffix.ends_with("x2") || suffix.ends_with("x4")
    })
}

/// An instruction that copies the bits of `from`, a register or an integer, to the register `to` of type `ty`.
fn move_bits(ty: Type, to: &str, from: &str) -> String {
    match ty {
        Type { bits: 8, .. } => format!("cvt.u8.u8 {to}, {from};"),
        Type { class: Class::Float, bits } => format!("mov.b{bits} {to}, {from};"),
        _ => format!("mov.{ty} {to}, {from};"),
    }
}

impl<'a> Frame<'a> {
    /// A frame in which every register is local to the expansion, and has no known value.
    pub fn blank(callee: Callee<'a>, serial: usize, depth: usize, folding: bool) -> Self {
        let local = |(id, register): (usize, &Register)| Binding {
            name: format!("{}${serial}_{id}", register.name),
            ty: register.ty,
            known: None,
            is_local: true,
        };
        let bindings = callee.function.registers.iter().enumerate().map(local).collect();
        let (used, body, copied_out) = Default::default();
        Self { callee, bindings, serial, depth, folding, used, body, copied_out }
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

    pub fn name(&mut self, id: RegisterId) -> String {
        self.used.insert(id);
        self.bindings[id].name.clone()
    }

    /// Appends a line, with an `@at` note that says it came from `place`. `text` must end inside a `//` comment.
    fn emit(&mut self, text: &str, place: &Place) {
        self.body += &format!("\t{text} @at {}\n", place.origin);
    }

    /// Appends the directives that stand before the callee's statement number `index`. A folded body has no loops, so
    /// its `nounroll` would apply to a loop of the caller, and is left out.
    pub fn directives_before(&mut self, index: usize) {
        let Callee { module, function } = self.callee;
        let later = &function.directives[function.directives.partition_point(|&(before, _)| before < index)..];
        for (_, span) in later.iter().take_while(|&&(before, _)| before == index) {
            let text = &module.source.text[span.clone()];
            if !(self.folding && text.contains("nounroll")) {
                self.body += &format!("\t{text}\n");
            }
        }
    }

    /// Appends a move of `value`, a register or an integer, into the register `id`.
    pub fn copy_in(&mut self, id: RegisterId, value: &str) {
        let line = move_bits(self.ty(id), &self.name(id), value);
        self.body += &format!("\t{line}\n");
    }

    /// Appends the moves of [`Self::copied_out`].
    pub fn copy_out(&mut self) {
        for (id, to) in std::mem::take(&mut self.copied_out) {
            let line = move_bits(self.ty(id), &to, &self.text(&Operand::Register(id)));
            self.body += &format!("\t{line}\n");
        }
    }

    /// Records that the register `id` now holds the constant `value`.
    pub fn learn(&mut self, id: RegisterId, value: i64) {
        let ty = self.ty(id);
        self.bindings[id].known =
            Some(if ty == Type::PRED { (value != 0).into() } else { ty.value(value as u64) as i64 });
    }

    /// Forgets the known value of a register that is about to be written. A guarded write may not happen, so in that
    /// case the old value is first moved into the register.
    pub fn forget(&mut self, id: RegisterId, guarded: bool) {
        if let Some(value) = self.bindings[id].known.take().filter(|_| guarded && self.bindings[id].is_local) {
            self.copy_in(id, &value.to_string());
        }
    }

    /// Evaluates a pure instruction whose inputs are all known. Returns the register that it writes, and the value.
    fn evaluate(&self, instruction: &Instruction) -> Option<(RegisterId, i64)> {
        let pure = Pure::named(&instruction.opcode).filter(|pure| self.folding && pure.op() != Op::Extend)?;
        let signature = pure.signature();
        let (&Operand::Register(id), inputs) = instruction.operands.split_first()? else { return None };
        let uses_flag = signature.inputs.contains(&Kind::Flag) || signature.outputs.contains(&Kind::Flag);
        if uses_flag || has_special_type(instruction) || signature.inputs.len() != inputs.len() {
            return None;
        }
        let mut words = Vec::new();
        for (kind, input) in signature.inputs.iter().zip(inputs) {
            let value =
                self.constant(input).map(|value| if *kind == Kind::Predicate { (value != 0).into() } else { value })?;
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
                let line = move_bits(self.ty(id), &self.bindings[id].name, &value.to_string()) + " //";
                self.emit(&line, &instruction.place);
            }
            self.bindings[id].known = Some(value);
            return;
        }
        let outputs = written(instruction);
        let skip = usize::from(!outputs.is_empty());
        let mut operands: Vec<_> =
            (skip..instruction.operands.len()).map(|index| self.source(instruction, index)).collect();
        // `wgmma` adds to its destination, so it needs the old value just as a guarded write does.
        outputs.iter().for_each(|&id| self.forget(id, guard.is_some() || instruction.name() == "wgmma"));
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
            && let Some(Register { name, ty, .. }) = self.callee.function.register(operand)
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
