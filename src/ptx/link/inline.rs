//! The expansion of one call.
//!
//! The caller's operands are written straight into the body. Where every branch of the body depends only on constant
//! arguments, the body is run at link time, and just the instructions that touch run-time values remain.

use super::{Callee, Library, declaration};
use crate::ptx::ast::{
    Function, Instruction, Mark, MarkKind, Module, Operand, Place, Register, RegisterId, Statement, Type, Wrap,
};
use crate::ptx::isa::{Kind, Op, Pure};
use crate::ptx::{Diagnostic, MAX_TEXT_BYTES};
use std::collections::BTreeSet;

/// How deep calls may nest. Recursion ends here.
const MAX_DEPTH: usize = 32;
/// The most statements that are walked for one module.
const MAX_STEPS: usize = 8_000_000;
/// A loop that runs longer than this at link time is kept as a loop.
const MAX_UNROLLED_STEPS: usize = 100_000;

pub fn too_large(module: &Module, call: &Instruction) -> Diagnostic {
    module.source.error(call.place.span.start, format!("inlining makes more than {} MiB of PTX", MAX_TEXT_BYTES >> 20))
}

/// What a register of a function stands for in the linked text.
#[derive(Clone)]
struct Binding {
    name: String,
    /// Its value, where that is known at link time.
    known: Option<i64>,
    /// Whether the expansion declares it. The others are the caller's.
    own: bool,
}

/// One function being written out.
struct Frame<'a> {
    callee: Callee<'a>,
    bindings: Vec<Binding>,
    /// Makes this expansion's names unique.
    serial: usize,
    depth: usize,
    /// Whether constants are being followed. That needs straight-line code.
    folding: bool,
    used: BTreeSet<RegisterId>,
    body: String,
}

/// The operands of an instruction that it writes.
fn written(instruction: &Instruction) -> Vec<RegisterId> {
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
    /// A frame in which every register is the expansion's own.
    fn blank(callee: Callee<'a>, serial: usize, depth: usize, folding: bool) -> Self {
        let own = |(id, register): (usize, &Register)| Binding {
            name: format!("{}${serial}_{id}", register.name),
            known: None,
            own: true,
        };
        let bindings = callee.function.registers.iter().enumerate().map(own).collect();
        Self { callee, bindings, serial, depth, folding, used: BTreeSet::new(), body: String::new() }
    }

    fn ty(&self, id: RegisterId) -> Type {
        self.callee.function.registers[id].ty
    }

    fn error(&self, place: &Place, message: String) -> Diagnostic {
        self.callee.module.source.error(place.span.start, message)
    }

    fn constant(&self, operand: &Operand) -> Option<i64> {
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

    fn text(&mut self, operand: &Operand) -> String {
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

    /// Writes a line that came from `place`. `text` ends with the start of a comment.
    fn emit(&mut self, text: &str, place: &Place) {
        self.body += &format!("\t{text} @at {}\n", place.origin);
    }

    fn emit_move(&mut self, id: RegisterId, value: &str) {
        let (ty, name) = (self.ty(id), self.name(id));
        self.body += &format!("\tmov.{ty} {name}, {value};\n");
    }

    /// Forgets the value of a register that is about to be written. If the write is guarded, the old value may live on.
    fn forget(&mut self, id: RegisterId, guarded: bool) {
        if let Some(value) = self.bindings[id].known.take().filter(|_| guarded && self.bindings[id].own) {
            self.emit_move(id, &value.to_string());
        }
    }

    /// The register that an instruction sets, and its value, if all its inputs are known.
    fn evaluate(&self, instruction: &Instruction) -> Option<(RegisterId, i64)> {
        let pure = Pure::named(&instruction.opcode).filter(|pure| self.folding && pure.op() != Op::Extend)?;
        let signature = pure.signature();
        let (&Operand::Register(id), inputs) = instruction.operands.split_first()? else { return None };
        if signature.outputs.len() > 1
            || signature.inputs.len() != inputs.len()
            || signature.inputs.contains(&Kind::Flag)
        {
            return None;
        }
        let mut words = Vec::new();
        for (kind, input) in signature.inputs.iter().zip(inputs) {
            let value = self.constant(input)?;
            words.extend(&[value as u32, (value >> 32) as u32][..kind.words()]);
        }
        let [low, high, _] = pure.apply(&words);
        Some((id, self.ty(id).value(u64::from(high) << 32 | u64::from(low)) as i64))
    }

    fn instruction(&mut self, instruction: &Instruction, guard: Option<String>) {
        if let Some((id, value)) = self.evaluate(instruction).filter(|_| guard.is_none()) {
            if !self.bindings[id].own {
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

    fn mark(&mut self, mark: &Mark) -> Result<(), Diagnostic> {
        if let (MarkKind::Range { low, high }, [operand @ Operand::Register(id)]) =
            (&mark.kind, mark.operands.as_slice())
            && let Some(raw) = self.constant(operand)
        {
            let value = Type::for_range(*low, self.ty(*id).bits).value(raw as u64);
            let name = &self.callee.function.registers[*id].name;
            let message = format!("a call makes `{name}` the constant {value}, outside this range");
            return if (low..=high).contains(&&value) { Ok(()) } else { Err(self.error(&mark.place, message)) };
        }
        let operands = mark.operands.iter().map(|operand| self.text(operand)).collect::<Vec<_>>().join(" ");
        let text = match &mark.kind {
            MarkKind::Stage { name, form } => format!("// @stage {name} {form} {operands}"),
            MarkKind::Range { low, high } => format!("// @range {operands} {low} {high}"),
            MarkKind::Item => format!("// @item {operands}"),
        };
        self.emit(&text, &mark.place);
        Ok(())
    }
}

/// Builds the linked text of one module.
pub struct Inliner<'a> {
    library: &'a Library,
    pub text: String,
    serial: usize,
    steps: usize,
}

impl<'a> Inliner<'a> {
    pub fn new(library: &'a Library) -> Self {
        Self { library, text: String::new(), serial: 0, steps: 0 }
    }

    /// Appends the expansion of `call`, which stands in `caller` and ends on `last_line`.
    pub fn splice(
        &mut self,
        caller: Callee<'a>,
        call: &Instruction,
        callee: Callee<'a>,
        last_line: u32,
    ) -> Result<(), Diagnostic> {
        // The caller keeps its names. A frame with only the call's registers spares a copy of all the others.
        let mut local = Function::default();
        let mut call = call.clone();
        for operand in call.operands.iter_mut().chain(&mut call.guard) {
            renumber(operand, &mut |id| {
                local.registers.push(caller.function.registers[id].clone());
                local.registers.len() - 1
            });
        }
        let mut frame = Frame::blank(Callee { module: caller.module, function: &local }, 0, 0, false);
        frame.bindings = local
            .registers
            .iter()
            .map(|register| Binding { name: register.name.clone(), known: None, own: false })
            .collect();
        let guard = call.guard.as_ref().map(|guard| frame.text(guard));
        let expansion = self.expand(&mut frame, &call, callee, guard)?;
        // What follows the call on its line moves to a new one, which stands for the same line of the source.
        self.text += &format!("{expansion}\n\t// @line {}\n", last_line - 1);
        Ok(())
    }

    /// The text that replaces `call`.
    fn expand(
        &mut self,
        caller: &mut Frame,
        call: &Instruction,
        callee: Callee<'a>,
        guard: Option<String>,
    ) -> Result<String, Diagnostic> {
        if caller.depth == MAX_DEPTH {
            return Err(caller.error(
                &call.place,
                format!("calls nest over {MAX_DEPTH} deep; a function that is inlined cannot recurse"),
            ));
        }
        self.serial += 1;
        let serial = self.serial;
        let (results, _, arguments) = call.as_call().expect("only calls are expanded");
        let arguments: Vec<_> =
            arguments.iter().map(|argument| (argument, caller.constant(argument), caller.text(argument))).collect();
        written(call).into_iter().for_each(|id| caller.forget(id, guard.is_some()));

        let mut frame = bind(caller, call, results, &arguments, Frame::blank(callee, serial, caller.depth + 1, true))?;
        if !self.walk(&mut frame)? {
            frame = bind(caller, call, results, &arguments, Frame::blank(callee, serial, caller.depth + 1, false))?;
            self.walk(&mut frame)?;
        }

        let mut text = format!("{{ // @inline {}\n", callee.function.name);
        for &id in frame.used.iter().filter(|&&id| frame.bindings[id].own) {
            text += &format!("\t.reg .{} {};\n", frame.ty(id), frame.bindings[id].name);
        }
        if let Some(guard) = &guard {
            let unless = guard.strip_prefix('!').map_or_else(|| format!("!{guard}"), str::to_owned);
            text += &format!("\t@{unless} bra $return${serial};\n");
        }
        text += &frame.body;
        if guard.is_some() || !frame.folding {
            text += &format!("$return${serial}:\n");
        }
        Ok(text + "\t}")
    }

    /// Writes out a body. Returns false if `frame` is folding and meets a branch that it cannot decide.
    fn walk(&mut self, frame: &mut Frame<'a>) -> Result<bool, Diagnostic> {
        let Callee { module, function } = frame.callee;
        let mut labels = vec![0; function.labels.len()];
        for (index, statement) in function.body.iter().enumerate() {
            if let Statement::Label(label) = statement {
                labels[*label] = index;
            }
        }
        let (mut next, mut steps) = (0, 0);
        while let Some(statement) = function.body.get(next) {
            (next, steps, self.steps) = (next + 1, steps + 1, self.steps + 1);
            let instruction = match statement {
                Statement::Instruction(instruction) => instruction,
                Statement::Mark(mark) => {
                    frame.mark(mark)?;
                    continue;
                }
                Statement::Label(label) => {
                    if !frame.folding {
                        let name = frame.text(&Operand::Label(*label));
                        frame.body += &format!("{name}:\n");
                    }
                    continue;
                }
            };
            if self.steps > MAX_STEPS || frame.body.len() > MAX_TEXT_BYTES {
                return Err(too_large(module, instruction));
            }
            let guard = match instruction.guard.as_ref().map(|guard| (guard, frame.constant(guard))) {
                Some((_, Some(0))) => continue,
                Some((guard, None)) => Some(frame.text(guard)),
                _ => None,
            };
            match (instruction.name(), instruction.operands.as_slice()) {
                ("bra" | "ret", _) if frame.folding && (guard.is_some() || steps > MAX_UNROLLED_STEPS) => {
                    return Ok(false);
                }
                ("bra", [Operand::Label(label)]) if frame.folding => next = labels[*label],
                ("ret", _) if frame.folding => break,
                ("ret", _) => {
                    let operands = vec![Operand::Name(format!("$return${}", frame.serial))];
                    frame.instruction(&Instruction { opcode: "bra".into(), operands, ..instruction.clone() }, guard);
                }
                _ if let Some((_, name, _)) = instruction.as_call() => {
                    let callee = self
                        .library
                        .resolve(module, name)
                        .ok_or_else(|| self.library.unknown(module, instruction, name))?;
                    let expansion = self.expand(frame, instruction, callee, guard)?;
                    frame.body += &format!("\t{expansion}\n");
                }
                _ => frame.instruction(instruction, guard),
            }
        }
        Ok(true)
    }
}

fn renumber(operand: &mut Operand, new_id: &mut impl FnMut(RegisterId) -> RegisterId) {
    match operand {
        Operand::Register(id) | Operand::Not(id) => *id = new_id(*id),
        Operand::List(parts) | Operand::Vector(parts) | Operand::Pair(parts) => {
            parts.iter_mut().for_each(|part| renumber(part, new_id))
        }
        Operand::Address(base, _) => renumber(base, new_id),
        _ => {}
    }
}

/// Ties the results and parameters of `frame` to the operands of `call`. Each argument comes with its value, if
/// known, and its text.
fn bind<'a>(
    caller: &mut Frame,
    call: &Instruction,
    results: &[Operand],
    arguments: &[(&Operand, Option<i64>, String)],
    mut frame: Frame<'a>,
) -> Result<Frame<'a>, Diagnostic> {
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
        frame.bindings[id_of(formal)] = Binding { name: caller.text(actual), known: None, own: false };
    }
    let changed: BTreeSet<_> = function.instructions().flat_map(written).collect();
    for (formal, (actual, known, text)) in function.parameters.iter().zip(arguments) {
        let id = id_of(formal);
        match known {
            Some(value) if frame.folding => frame.bindings[id].known = Some(frame.ty(id).value(*value as u64) as i64),
            None if matches!(actual, Operand::Register(_))
                && !changed.contains(&id)
                && !result_names.contains(text) =>
            {
                frame.bindings[id] = Binding { name: text.clone(), known: None, own: false };
            }
            // The body would overwrite the caller's register, or cannot take this operand in every position.
            _ => frame.emit_move(id, text),
        }
    }
    Ok(frame)
}
