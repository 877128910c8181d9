//! The linker: it replaces each call of a primitive by the primitive's body.
//!
//! Only the calls change. The rest of a module passes through byte for byte, so the linker need not understand it.

mod frame;
mod inline;
mod select;
mod trace;

pub use trace::{Record, Trace};

use super::ast::{Function, Instruction, Module, Operand, Type};
use super::isa::{Kind, Pure};
use super::{Diagnostic, MAX_TEXT_BYTES, Source, parse};
use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

/// A set of primitives: `.func`s whose results and parameters are all registers.
#[derive(Clone, Default)]
pub struct Library {
    /// For each primitive, its file and the name that it has there.
    primitives: BTreeMap<String, (Arc<Module>, String)>,
}

/// A function that can be inlined, and the file that holds it.
#[derive(Clone, Copy)]
struct Callee<'a> {
    module: &'a Module,
    function: &'a Function,
}

/// The types of `operands`, if they are all registers.
fn register_types(function: &Function, operands: &[Operand]) -> Option<Vec<Type>> {
    let ty =
        |operand: &Operand| if let Operand::Register(id) = operand { Some(function.registers[*id].ty) } else { None };
    operands.iter().map(ty).collect()
}

/// The types of a function's results and parameters, if they are all registers.
fn signature(function: &Function) -> Option<[Vec<Type>; 2]> {
    Some([register_types(function, &function.results)?, register_types(function, &function.parameters)?])
}

/// A primitive's declaration, as PTX writes it.
fn declaration(function: &Function) -> String {
    let list = |operands: &[Operand]| {
        let registers = operands.iter().filter_map(|operand| match operand {
            Operand::Register(id) => {
                Some(format!(".reg .{} {}", function.registers[*id].ty, function.registers[*id].name))
            }
            _ => None,
        });
        registers.collect::<Vec<_>>().join(", ")
    };
    format!(".func ({}) {} ({})", list(&function.results), function.name, list(&function.parameters))
}

/// The first instruction that names a variable which `keep` rejects.
fn variable_use<'a>(
    module: &Module,
    function: &'a Function,
    keep: fn(&super::ast::Variable) -> bool,
) -> Option<&'a Instruction> {
    function.instructions().find(|instruction| {
        let mut found = false;
        for operand in &instruction.operands {
            operand
                .leaves(&mut |leaf| found |= matches!(leaf, Operand::Variable(id, _) if !keep(&module.variables[*id])));
        }
        found
    })
}

/// Refuses what would stop a file's functions from being inlined into another module.
fn check_primitives(module: &Module) -> Result<(), Diagnostic> {
    let error = |offset, message: &str| Err(module.source.error(offset, message));
    for function in module.functions.iter().filter(|function| !function.is_entry) {
        if signature(function).is_none() {
            return error(function.span.start, "a primitive's results and parameters are all `.reg`");
        }
        if let Some(instruction) = variable_use(module, function, |_| false) {
            return error(instruction.place.span.start, "a primitive works on registers, and cannot name a variable");
        }
        let mut flag_is_set = false;
        for instruction in function.instructions() {
            let signature = Pure::named(&instruction.opcode).map(Pure::signature);
            if signature.is_some_and(|signature| signature.inputs.contains(&Kind::Flag)) && !flag_is_set {
                return error(instruction.place.span.start, "this reads the carry flag, which does not cross a call");
            }
            flag_is_set |= signature.is_some_and(|signature| signature.outputs.contains(&Kind::Flag));
            flag_is_set &= instruction.name() != "call";
        }
    }
    Ok(())
}

impl Library {
    /// Adds each `.func` of a file as a primitive.
    pub fn add(&mut self, source: &Source) -> Result<(), Diagnostic> {
        let module = Arc::new(parse(source)?);
        check_primitives(&module)?;
        for function in module.functions.iter().filter(|function| function.defined && !function.is_entry) {
            if self.primitives.insert(function.name.clone(), (module.clone(), function.name.clone())).is_some() {
                return Err(source.error(function.span.start, format!("another file defines `{}` too", function.name)));
            }
        }
        Ok(())
    }

    /// Puts a file's version of the primitive `name` in place of the present one.
    ///
    /// That is its `.func` of the same name, or else its only one. Other `.func`s in the file are its helpers.
    pub fn replace(&mut self, name: &str, source: &Source) -> Result<(), Diagnostic> {
        let present = self.primitive(name).ok_or_else(|| source.error(0, format!("there is no primitive `{name}`")))?;
        let expected = format!("`{name}` is declared as\n  {}", declaration(present.function));
        let module = Arc::new(parse(source)?);
        check_primitives(&module)?;
        let functions: Vec<_> =
            module.functions.iter().filter(|function| function.defined && !function.is_entry).collect();
        let function = match (functions.iter().find(|function| function.name == name), functions.as_slice()) {
            (Some(function), _) => function,
            (None, [only]) if self.primitive(&only.name).is_none() => only,
            _ => return Err(source.error(0, format!("this file has no `.func` named `{name}`; {expected}"))),
        };
        let widths = |function| {
            signature(function).map(|lists| lists.map(|types| types.iter().map(|ty| ty.bits).collect::<Vec<_>>()))
        };
        if widths(function) != widths(present.function) {
            return Err(source.error(function.span.start, format!("the results or parameters differ; {expected}")));
        }
        self.primitives.insert(name.to_owned(), (module.clone(), function.name.clone()));
        Ok(())
    }

    /// The primitives' names, in order.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.primitives.keys().map(String::as_str)
    }

    /// Whether `linked`, which this library made, has the primitive `name` somewhere in it.
    pub fn is_inlined_in(&self, name: &str, linked: &Source) -> bool {
        self.primitive(name).is_some_and(|callee| linked.text.contains(&inline::opening(callee.function)))
    }

    fn primitive(&self, name: &str) -> Option<Callee<'_>> {
        let (module, own_name) = self.primitives.get(name)?;
        Some(Callee { module, function: module.definition(own_name)? })
    }

    /// Inlines the primitives that `source` calls, and its own `.func`s that take and return only registers.
    pub fn link(&self, source: &Source) -> Result<Source, Diagnostic> {
        let module = parse(source)?;
        let text = &*source.text;
        let mut inliner = inline::Inliner::new(self, &module);
        let mut copied = 0;
        let mut copy_up_to = |linked: &mut String, span: &Range<usize>| {
            linked.push_str(&text[copied..span.start]);
            copied = span.end;
            text[span.clone()].matches('\n').count()
        };
        for function in &module.functions {
            if !function.is_entry && inliner.resolve(&module, &function.name).is_some() {
                // Nothing will call it any more. Blank lines keep the numbering.
                let lines = copy_up_to(&mut inliner.text, &function.span);
                inliner.text.push_str(&"\n".repeat(lines));
                continue;
            }
            for call in function.instructions() {
                let Some((_, name, _)) = call.as_call() else { continue };
                if let Some(callee) = inliner.resolve(&module, name) {
                    let lines = copy_up_to(&mut inliner.text, &call.place.span);
                    inliner.splice(
                        Callee { module: &module, function },
                        call,
                        callee,
                        call.place.line + lines as u32,
                    )?;
                    if inliner.text.len() > MAX_TEXT_BYTES {
                        return Err(inline::too_large(&module, call));
                    }
                } else if !module.by_name.contains_key(name) {
                    return Err(self.unknown(&module, call, name));
                }
            }
        }
        inliner.text.push_str(&text[copied..]);
        Ok(Source::new(source.name.clone(), inliner.text))
    }

    fn unknown(&self, module: &Module, call: &Instruction, name: &str) -> Diagnostic {
        let names = self.names().collect::<Vec<_>>().join(", ");
        module.source.error(
            call.place.span.start,
            format!("there is no function `{name}` to inline; the primitives are {names}"),
        )
    }
}
