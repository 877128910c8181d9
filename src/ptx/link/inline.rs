//! Finds the calls in a module, and expands each one into its callee's body.
//!
//! The caller's operands are substituted for the callee's results and parameters. If every branch in the body depends
//! only on constant arguments, the body is folded: it is executed at link time, which unrolls its loops, and only the
//! instructions that use run-time values are written out. Otherwise the body is written out with its branches.

use super::bind::bind;
use super::edits::Edits;
use super::frame::{Binding, Frame, written};
use super::select::inlined_functions;
use super::usage::Usage;
use super::{Callee, Library};
use crate::ptx::ast::{Float, Function, Instruction, Module, Operand, Place, Register, Statement};
use crate::ptx::diagnostic::{JOINED_NOTE, LINE_NOTE};
use crate::ptx::{Diagnostic, MAX_TEXT_BYTES, Result, Source};
use std::cell::LazyCell;
use std::collections::{HashMap, HashSet};
use std::rc::Rc;

/// How deep calls may nest. A recursive primitive is refused when it reaches this limit.
const MAX_DEPTH: usize = 32;
/// The most statements that the linker visits for one module.
const MAX_STEPS: usize = 8_000_000;
/// The most statements that are executed to fold one call. If a loop needs more, the body is not folded.
const MAX_UNROLLED_STEPS: usize = 100_000;

fn too_large(module: &Module, call: &Instruction) -> Diagnostic {
    module.source.error(call.place.span.start, format!("inlining makes more than {} MiB of PTX", MAX_TEXT_BYTES >> 20))
}

/// The text with which every expansion of `function` starts.
pub fn opening(function: &Function) -> String {
    format!("{{ // @inline {} ", function.name)
}

/// Builds the linked text of one module.
pub struct Inliner<'a> {
    library: &'a Library,
    module: &'a Module,
    /// The names of the `.func`s of `module` that are inlined.
    inlined: HashSet<&'a str>,
    /// How each function that has been inlined uses its registers.
    usages: HashMap<*const Function, Rc<Usage>>,
    /// The functions that could not be folded, each with the values of its constant arguments. Trying these again would
    /// double the work at every level of nesting.
    unfoldable: HashSet<(*const Function, Vec<Option<i64>>)>,
    /// The numbers for the coming expansions.
    serials: Box<dyn Iterator<Item = usize>>,
    /// The number of statements visited so far.
    steps: usize,
}

impl<'a> Inliner<'a> {
    pub fn new(library: &'a Library, module: &'a Module) -> Self {
        let serials = Box::new(module.unused_serials());
        let (inlined, (usages, unfoldable)) = (inlined_functions(library, module), Default::default());
        Self { library, module, inlined, usages, unfoldable, serials, steps: 0 }
    }

    /// Copies the module's text, with an expansion in place of each call that is inlined.
    pub fn link(mut self) -> Result<Source> {
        let module = self.module;
        let text = &*module.source.text;
        let (mut edits, mut added) = (Edits::new(&module.source), 0);
        // The line of each `@joined` note, from which the lines of the file below it are counted.
        let notes = text.split('\n').zip(1..).filter(|(line, _)| line.starts_with(JOINED_NOTE));
        let file_starts = LazyCell::new(|| Vec::from_iter(notes.map(|(_, number)| number)));
        // A call of an alias names the alias's target, which may be declared later.
        let mut declared = HashSet::<&str>::from_iter(module.aliases.iter().map(|alias| &*alias.target));
        for function in &module.functions {
            declared.insert(&*function.name);
            if !function.is_entry && self.resolve(module, &function.name).is_some() {
                // Every call of this function is inlined, so drop it.
                edits.remove(function.span.clone());
                continue;
            }
            for call in function.instructions() {
                let Some((_, name, _)) = call.as_call() else { continue };
                if let Some(callee) = self.resolve(module, name) {
                    let Place { span, line, .. } = &call.place;
                    let file_start = file_starts[..file_starts.partition_point(|start| start < line)].last();
                    let last_line = line - file_start.unwrap_or(&0) + text[span.clone()].matches('\n').count() as u32;
                    // Text after the call moves to a new line. `@line` maps that line back to the call's last line.
                    let lines =
                        self.expand_outermost(function, call, callee)? + &format!("\n{LINE_NOTE}{}\n", last_line - 1);
                    added += lines.len();
                    if span.start + added > MAX_TEXT_BYTES {
                        return Err(too_large(module, call));
                    }
                    edits.replace_lines(span.clone(), lines);
                } else if !module.by_name.contains_key(name) {
                    return Err(self.unknown(module, call, name));
                } else if !declared.contains(name) {
                    let message =
                        format!("`{name}` is called before it is declared; put a prototype above this function");
                    return Err(module.source.error(call.place.span.start, message));
                }
            }
        }
        let mut linked = String::with_capacity(text.len() + added);
        edits.apply(&mut linked);
        Ok(Source::new(module.source.name.clone(), linked))
    }

    /// The error for a call of a function that neither `module` nor the library has.
    fn unknown(&self, module: &Module, call: &Instruction, name: &str) -> Diagnostic {
        let names = self.library.names().collect::<Vec<_>>().join(", ");
        let message = format!(
            "there is no function `{name}` to inline; the primitives are {names}. If another module defines it, link \
             that module too"
        );
        module.source.error(call.place.span.start, message)
    }

    /// The function to inline for a call of `name` in `module`, if there is one. A function that `module` defines hides
    /// a primitive of the same name.
    fn resolve(&self, module: &'a Module, name: &str) -> Option<Callee<'a>> {
        match module.definition(name) {
            Some(_) if std::ptr::eq(module, self.module) && !self.inlined.contains(name) => None,
            Some(function) => Some(Callee { module, function }),
            None => self.library.primitive(name),
        }
    }

    /// The text that replaces `call` in `caller`, a function that is not itself inlined.
    fn expand_outermost(&mut self, caller: &Function, call: &Instruction, callee: Callee<'a>) -> Result<String> {
        // The caller's registers keep their names. Its frame holds only the registers that the call names, because
        // copying all of a kernel's registers for every call would be slow.
        let mut local = Function::default();
        let mut call = call.clone();
        for operand in call.operands.iter_mut().chain(&mut call.guard) {
            operand.leaves_mut(&mut |leaf| {
                if let Operand::Register(id) | Operand::Not(id) = leaf {
                    local.registers.push(caller.registers[*id].clone());
                    *id = local.registers.len() - 1;
                }
            });
        }
        let mut frame = Frame::blank(Callee { module: self.module, function: &local }, 0, 0, false);
        // Like a float, a pair of halves cannot stand in for a register that integer instructions use.
        let ty = |register: &Register| if register.is_half_pair { Float::Single(0).ty() } else { register.ty };
        frame.bindings =
            local.registers.iter().map(|register| Binding::of_caller(register.spelling(), ty(register))).collect();
        let guard = call.guard.as_ref().map(|guard| frame.text(guard));
        self.expand(&mut frame, &call, callee, guard)
    }

    /// The text that replaces `call`. `guard` is the call's predicate, as text, if it has one.
    fn expand(
        &mut self,
        caller: &mut Frame,
        call: &Instruction,
        callee: Callee<'a>,
        guard: Option<String>,
    ) -> Result<String> {
        if caller.depth == MAX_DEPTH {
            let message = format!("calls nest over {MAX_DEPTH} deep; a function that is inlined cannot recurse");
            return Err(caller.error(&call.place, message));
        }
        if call.wrap.is_some() {
            let message = "@no-wrap and @wraps belong on the callee's instructions, not on a call";
            return Err(caller.error(&call.place, message.into()));
        }
        let is_hidden =
            |leaf: &Operand| matches!(leaf, Operand::Special(name) if self.module.local_names.contains(name));
        if let Some(Operand::Special(name)) =
            callee.function.instructions().find_map(|reader| reader.find_leaf(is_hidden))
        {
            let message = format!(
                "`{}` reads `{name}`, which this module declares too; rename that declaration",
                callee.function.name
            );
            return Err(caller.error(&call.place, message));
        }
        let serial = self.serials.next().expect("there are more numbers than names");
        let (results, _, arguments) = call.as_call().expect("only calls are expanded");
        let arguments: Vec<_> =
            arguments.iter().map(|argument| (argument, caller.constant(argument), caller.text(argument))).collect();
        written(call).into_iter().for_each(|id| caller.forget(id, guard.is_some()));

        let usage = self.usages.entry(callee.function).or_insert_with(|| Rc::new(Usage::of(callee.function))).clone();
        let attempt = (std::ptr::from_ref(callee.function), arguments.iter().map(|argument| argument.1).collect());
        // Try to fold the body. If that fails, start again and keep its branches.
        let (mut frame, aliases) = loop {
            let blank = Frame::blank(callee, serial, caller.depth + 1, !self.unfoldable.contains(&attempt));
            let mut frame = bind(caller, call, results, &arguments, &usage, blank)?;
            let aliases = frame.aliases();
            if self.walk(&mut frame, &usage.labels)? {
                break (frame, aliases);
            }
            self.unfoldable.insert(attempt.clone());
        };
        if !frame.folding {
            frame.body += &format!("$return${serial}_:\n");
        }
        frame.copy_out();

        let mut text = opening(callee.function) + &aliases + "\n";
        for &id in frame.used.iter().filter(|&&id| frame.bindings[id].is_local) {
            text += &format!("\t.reg .{} {};\n", frame.ty(id), frame.bindings[id].name);
        }
        text = text + &frame.body + "\t}";
        // The guard stays outside the body, so a thread that does not make the call keeps its carry flag.
        let Some(guard) = guard else { return Ok(text) };
        let unless = guard.strip_prefix('!').map_or_else(|| format!("!{guard}"), str::to_owned);
        Ok(format!("@{unless} bra $skip${serial}_; {text} $skip${serial}_:"))
    }

    /// Writes the callee's body into `frame`. Returns false if the frame is folding and the body cannot be folded,
    /// because a branch depends on a run-time value or a loop runs too long.
    fn walk(&mut self, frame: &mut Frame<'a>, labels: &[usize]) -> Result<bool> {
        let Callee { module, function } = frame.callee;
        let (mut next, mut steps) = (0, 0);
        while let Some(statement) = function.body.get(next) {
            frame.directives_before(next);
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
            let is_label = |operand: &Operand| matches!(operand, Operand::Label(_));
            match (instruction.name(), instruction.operands.as_slice()) {
                ("bra" | "ret", _) if frame.folding && (guard.is_some() || steps > MAX_UNROLLED_STEPS) => {
                    return Ok(false);
                }
                ("bra", [Operand::Label(label)]) if frame.folding => next = labels[*label],
                ("ret", _) if frame.folding => break,
                (_, operands) if frame.folding && operands.iter().any(is_label) => return Ok(false),
                ("ret", _) => {
                    let operands = vec![Operand::Name(format!("$return${}_", frame.serial))];
                    frame.instruction(&Instruction { opcode: "bra".into(), operands, ..instruction.clone() }, guard);
                }
                _ if let Some((_, name, _)) = instruction.as_call() => {
                    let callee = self.resolve(module, name).ok_or_else(|| self.unknown(module, instruction, name))?;
                    let expansion = self.expand(frame, instruction, callee, guard)?;
                    frame.body += &format!("\t{expansion}\n");
                }
                _ => frame.instruction(instruction, guard),
            }
        }
        Ok(true)
    }
}
