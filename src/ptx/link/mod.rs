//! The linker, which replaces each call of a primitive by the primitive's body.
//!
//! A primitive is a `.func` whose results and parameters are all registers. For example, `call (a), scale, (b, 2);` can
//! become:
//!
//! ```text
//! { // @inline scale r=a x=b k=2
//!     mul.lo.u32 a, b, 6; // @no-wrap @at scale.ptx:10
//!     add.u32 a, a, b; // @at scale.ptx:11
//! }
//! ```
//!
//! Only the calls change, and the definitions of inlined functions are dropped. The rest of the module is copied byte
//! for byte, so the linker does not need to understand its instructions.
//!
//! Inlining never changes what a name refers to. The callee's registers and labels get new names, which the module does
//! not use. The module's variables keep their names, so a function is not inlined where one that it names may be
//! hidden.
//!
//! Three more steps work on whole modules. [`join()`] makes one module of several, before any call is inlined.
//! [`Reach`] finds what one kernel uses, and so whether it can run. [`loadable()`] keeps what other kernels lack from
//! stopping a GPU's driver.

mod bind;
mod edits;
mod frame;
mod inline;
mod join;
mod loadable;
mod operands;
mod reach;
mod select;
mod symbols;
mod trace;
mod usage;

pub use join::join;
pub use loadable::loadable;
pub use reach::{Reach, is_the_drivers};
pub use trace::{Record, Trace};

use super::ast::{Function, Instruction, Module, Operand, Register, VariableId};
use super::isa::{Kind, Pure};
use super::{Result, Source, parse};
use std::collections::BTreeMap;
use std::sync::Arc;

/// A set of primitives: `.func`s whose results and parameters are all registers.
#[derive(Clone, Default)]
pub struct Library {
    /// For each primitive: the file that defines it, and the name of its `.func` in that file. The two names can differ
    /// after [`Library::replace`].
    primitives: BTreeMap<String, (Arc<Module>, String)>,
}

/// A function that can be inlined, and the file that holds it.
#[derive(Clone, Copy)]
struct Callee<'a> {
    module: &'a Module,
    function: &'a Function,
}

/// The widths in bits of a function's results and of its parameters, if they are all registers.
fn register_widths(function: &Function) -> Option<[Vec<u8>; 2]> {
    let width = |operand: &Operand| Some(function.register(operand)?.ty.bits);
    let widths = |operands: &[Operand]| operands.iter().map(width).collect::<Option<_>>();
    Some([widths(&function.results)?, widths(&function.parameters)?])
}

/// A primitive's declaration, as PTX writes it.
fn declaration(function: &Function) -> String {
    let list = |operands: &[Operand]| {
        let registers = operands.iter().filter_map(|operand| function.register(operand));
        registers.map(|Register { name, ty, .. }| format!(".reg .{ty} {name}")).collect::<Vec<_>>().join(", ")
    };
    format!(".func ({}) {} ({})", list(&function.results), function.name, list(&function.parameters))
}

/// The first instruction of `function` that names a variable for which `wanted` is true.
fn variable_use(function: &Function, wanted: impl Fn(VariableId) -> bool) -> Option<&Instruction> {
    let is_wanted = |leaf: &Operand| matches!(*leaf, Operand::Variable(id, _) if wanted(id));
    function.instructions().find(|instruction| instruction.find_leaf(is_wanted).is_some())
}

/// Parses a file of primitives, and checks that each of its `.func`s can be inlined into another module.
fn parse_primitives(source: &Source) -> Result<Arc<Module>> {
    let module = parse(source)?;
    let error = |offset, message: &str| Err(source.error(offset, message));
    for function in module.functions.iter().filter(|function| !function.is_entry) {
        if register_widths(function).is_none() {
            return error(function.span.start, "a primitive's results and parameters must all be `.reg`");
        }
        if let Some(instruction) = variable_use(function, |_| true) {
            return error(instruction.place.span.start, "a primitive uses only registers, and cannot name a variable");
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
    Ok(Arc::new(module))
}

impl Library {
    /// Adds each `.func` of a file as a primitive.
    pub fn add(&mut self, source: &Source) -> Result<()> {
        let module = parse_primitives(source)?;
        for function in module.device_functions() {
            if self.primitives.insert(function.name.clone(), (module.clone(), function.name.clone())).is_some() {
                return Err(source.error(function.span.start, format!("another file defines `{}` too", function.name)));
            }
        }
        Ok(())
    }

    /// Replaces the primitive `name` by the version in `source`.
    ///
    /// The new version is the file's `.func` called `name`. A file with a single `.func` may give it any name that is
    /// not a primitive's. Any other `.func`s in the file are helpers that the new version can call.
    pub fn replace(&mut self, name: &str, source: &Source) -> Result<()> {
        let present = self.primitive(name).ok_or_else(|| source.error(0, format!("there is no primitive `{name}`")))?;
        let expected = format!("`{name}` is declared as\n  {}", declaration(present.function));
        let module = parse_primitives(source)?;
        let functions: Vec<_> = module.device_functions().collect();
        let function = match (functions.iter().find(|function| function.name == name), functions.as_slice()) {
            (Some(function), _) => function,
            (None, [only]) if self.primitive(&only.name).is_none() => only,
            _ => return Err(source.error(0, format!("this file has no `.func` named `{name}`; {expected}"))),
        };
        if register_widths(function) != register_widths(present.function) {
            return Err(source.error(function.span.start, format!("the results or parameters differ; {expected}")));
        }
        self.primitives.insert(name.to_owned(), (module.clone(), function.name.clone()));
        Ok(())
    }

    /// The names of the primitives, sorted.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.primitives.keys().map(String::as_str)
    }

    /// Whether the primitive `name` was inlined into `linked`, a text that [`Self::link`] returned.
    pub fn is_inlined_in(&self, name: &str, linked: &Source) -> bool {
        self.primitive(name).is_some_and(|callee| linked.text.contains(&inline::opening(callee.function)))
    }

    fn primitive(&self, name: &str) -> Option<Callee<'_>> {
        let (module, name_in_file) = self.primitives.get(name)?;
        Some(Callee { module, function: module.definition(name_in_file)? })
    }

    /// Inlines the primitives that `source` calls. Those `.func`s of `source` that use only registers are inlined too.
    pub fn link(&self, source: &Source) -> Result<Source> {
        inline::Inliner::new(self, &parse(source)?).link()
    }

    /// Links a module, and returns the syntax tree of the result. A module that inlines nothing is parsed only once.
    pub fn link_and_parse(&self, source: &Source) -> Result<Module> {
        let module = parse(source)?;
        let linked = inline::Inliner::new(self, &module).link()?;
        if linked.text == source.text {
            return Ok(module);
        }
        drop(module);
        parse(&linked)
    }
}
