//! The expansion of one call.
//!
//! The caller's operands are written straight into the body. Where every branch of the body depends only on constant
//! arguments, the body is run at link time, and just the instructions that touch run-time values remain.

use super::frame::{Binding, Frame, bind, written};
use super::select::inlined_functions;
use super::{Callee, Library};
use crate::ptx::ast::{Function, Instruction, Module, Operand, Statement};
use crate::ptx::{Diagnostic, MAX_TEXT_BYTES};
use std::collections::HashSet;

/// How deep calls may nest. Recursion ends here.
const MAX_DEPTH: usize = 32;
/// The most statements that are walked for one module.
const MAX_STEPS: usize = 8_000_000;
/// A loop that runs longer than this at link time is kept as a loop.
const MAX_UNROLLED_STEPS: usize = 100_000;

pub fn too_large(module: &Module, call: &Instruction) -> Diagnostic {
    module.source.error(call.place.span.start, format!("inlining makes more than {} MiB of PTX", MAX_TEXT_BYTES >> 20))
}

/// How a function's expansion starts.
pub fn opening(function: &Function) -> String {
    format!("{{ // @inline {} ", function.name)
}

/// Builds the linked text of one module.
pub struct Inliner<'a> {
    library: &'a Library,
    module: &'a Module,
    /// The names of the module's own functions that are inlined.
    inlined: HashSet<&'a str>,
    pub text: String,
    serial: usize,
    steps: usize,
}

impl<'a> Inliner<'a> {
    pub fn new(library: &'a Library, module: &'a Module) -> Self {
        Self { library, module, inlined: inlined_functions(module), text: String::new(), serial: 0, steps: 0 }
    }

    /// What a call of `name` in `module` is replaced by. A file's own functions hide the library's.
    pub fn resolve(&self, module: &'a Module, name: &str) -> Option<Callee<'a>> {
        match module.definition(name) {
            Some(_) if std::ptr::eq(module, self.module) && !self.inlined.contains(name) => None,
            Some(function) => Some(Callee { module, function }),
            None => self.library.primitive(name),
        }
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
            operand.leaves_mut(&mut |leaf| {
                if let Operand::Register(id) | Operand::Not(id) = leaf {
                    local.registers.push(caller.function.registers[*id].clone());
                    *id = local.registers.len() - 1;
                }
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
        if call.wrap.is_some() {
            return Err(caller
                .error(&call.place, "@no-wrap and @wraps belong on the callee's instructions, not on a call".into()));
        }
        self.serial += 1;
        let serial = self.serial;
        let (results, _, arguments) = call.as_call().expect("only calls are expanded");
        let arguments: Vec<_> =
            arguments.iter().map(|argument| (argument, caller.constant(argument), caller.text(argument))).collect();
        written(call).into_iter().for_each(|id| caller.forget(id, guard.is_some()));

        let mut frame = bind(caller, call, results, &arguments, Frame::blank(callee, serial, caller.depth + 1, true))?;
        let mut aliases = frame.aliases();
        if !self.walk(&mut frame)? {
            frame = bind(caller, call, results, &arguments, Frame::blank(callee, serial, caller.depth + 1, false))?;
            aliases = frame.aliases();
            self.walk(&mut frame)?;
        }

        let mut text = opening(callee.function) + &aliases + "\n";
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
                (_, operands)
                    if frame.folding && operands.iter().any(|operand| matches!(operand, Operand::Label(_))) =>
                {
                    return Ok(false);
                }
                ("ret", _) => {
                    let operands = vec![Operand::Name(format!("$return${}", frame.serial))];
                    frame.instruction(&Instruction { opcode: "bra".into(), operands, ..instruction.clone() }, guard);
                }
                _ if let Some((_, name, _)) = instruction.as_call() => {
                    let callee =
                        self.resolve(module, name).ok_or_else(|| self.library.unknown(module, instruction, name))?;
                    let expansion = self.expand(frame, instruction, callee, guard)?;
                    frame.body += &format!("\t{expansion}\n");
                }
                _ => frame.instruction(instruction, guard),
            }
        }
        Ok(true)
    }
}
