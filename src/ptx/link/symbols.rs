//! Decides which definition each name stands for when several modules are joined, by the rules of nvlink.

use crate::ptx::ast::{Declaration, Function, Linkage, Module, Operand, Variable};
use crate::ptx::{Diagnostic, Result};
use std::collections::BTreeMap;

#[derive(Clone, Copy)]
pub enum Item<'a> {
    Function(&'a Function),
    Variable(&'a Declaration, &'a Variable),
    /// A function that is called but never declared: a primitive, unless another module defines it.
    Callee,
}

/// All that one module says about a name.
#[derive(Clone, Copy)]
pub struct Symbol<'a> {
    /// The index of the module among those that are joined.
    pub part: usize,
    pub module: &'a Module,
    /// It is `Extern` for every name that the module needs and does not define.
    pub linkage: Linkage,
    /// The definition, or else the first declaration.
    pub item: Item<'a>,
}

/// The size in bytes of each result and each parameter of `function`.
pub fn signature(module: &Module, function: &Function) -> [Vec<u64>; 2] {
    [&function.results, &function.parameters]
        .map(|formals| formals.iter().map(|formal| passed_bytes(module, function, formal).unwrap_or(0)).collect())
}

/// The size of a value that `function` passes or receives, or `None` for a constant, which fits any size.
pub fn passed_bytes(module: &Module, function: &Function, operand: &Operand) -> Option<u64> {
    match operand {
        Operand::Register(id) => Some(function.registers[*id].ty.bytes()),
        Operand::Variable(id, _) => Some(module.variables[*id].bytes),
        Operand::Vector(parts) => parts.iter().map(|part| passed_bytes(module, function, part)).sum(),
        _ => None,
    }
}

impl Symbol<'_> {
    fn offset(&self) -> usize {
        match self.item {
            Item::Function(function) => function.name_offset,
            Item::Variable(declaration, _) => declaration.declarator.start,
            Item::Callee => 0,
        }
    }

    fn bytes(&self) -> u64 {
        if let Item::Variable(_, variable) = self.item { variable.bytes } else { 0 }
    }

    fn describe(&self) -> String {
        match self.item {
            Item::Function(function) => {
                let [results, parameters] = signature(self.module, function);
                let kind = if function.is_entry { "kernel" } else { "function" };
                format!("a {kind} with parameters of {parameters:?} bytes and results of {results:?} bytes")
            }
            Item::Variable(_, Variable { space, bytes: 0, .. }) => format!("a `.{}` array", space.name()),
            Item::Variable(_, Variable { space, bytes, .. }) => {
                format!("a `.{}` variable of {bytes} bytes", space.name())
            }
            Item::Callee => "a function".to_owned(),
        }
    }

    /// Whether the uses of this symbol can be given the definition `chosen`.
    fn fits(&self, chosen: &Self) -> bool {
        match (self.item, chosen.item) {
            (Item::Function(own), Item::Function(other)) => {
                own.is_entry == other.is_entry && signature(self.module, own) == signature(chosen.module, other)
            }
            (Item::Variable(_, own), Item::Variable(_, other)) => {
                let may_grow = self.linkage == Linkage::Common && own.bytes < other.bytes;
                own.space == other.space && (own.bytes == other.bytes || own.bytes.min(other.bytes) == 0 || may_grow)
            }
            (Item::Callee, item) => !matches!(item, Item::Variable(..)),
            _ => false,
        }
    }

    /// An error at this symbol, whose message is made from the position of `other`.
    fn conflict(&self, other: &Self, message: impl Fn(String) -> String) -> Diagnostic {
        self.module.source.error(self.offset(), message(other.module.source.position(other.offset())))
    }
}

/// The names at the module scope of `module`, which is number `part` of those that are joined.
pub fn symbols(part: usize, module: &Module) -> BTreeMap<&str, Symbol<'_>> {
    let mut symbols = BTreeMap::new();
    let symbol = |linkage, item| Symbol { part, module, linkage, item };
    for declaration in &module.declarations {
        let variable = &module.variables[declaration.variable];
        if variable.is_extern || declaration.linkage != Linkage::Extern {
            symbols
                .entry(&*variable.name)
                .or_insert(symbol(declaration.linkage, Item::Variable(declaration, variable)));
        }
    }
    for function in &module.functions {
        let known = symbols.entry(&*function.name).or_insert(symbol(Linkage::Extern, Item::Function(function)));
        if function.defined {
            // A definition need not repeat the linkage of its prototype.
            let first = if let Item::Function(first) = known.item { first.linkage } else { Linkage::Internal };
            let is_inherited = function.linkage == Linkage::Internal && first != Linkage::Extern;
            *known = symbol(if is_inherited { first } else { function.linkage }, Item::Function(function));
        }
    }
    for alias in &module.aliases {
        if let Some(Symbol { linkage, item: Item::Function(prototype), .. }) = symbols.get_mut(&*alias.name) {
            *linkage = if prototype.linkage == Linkage::Extern { Linkage::Internal } else { prototype.linkage };
        }
    }
    for (_, callee, _) in module.functions.iter().flat_map(Function::instructions).filter_map(|call| call.as_call()) {
        symbols.entry(callee).or_insert(symbol(Linkage::Extern, Item::Callee));
    }
    symbols
}

/// Chooses the one of `symbols` that the joined module keeps for the external name `name`: the strongest definition,
/// or the first declaration if there is no definition.
pub fn choose<'a>(name: &str, symbols: &[Symbol<'a>]) -> Result<Symbol<'a>> {
    let rank = |symbol: &&Symbol| {
        let is_declared = match symbol.item {
            Item::Function(function) => 2 - u8::from(function.is_nested),
            Item::Variable(..) => 2,
            Item::Callee => 0,
        };
        (symbol.linkage as u8, is_declared, symbol.bytes())
    };
    // Among equals, `max_by_key` takes the last.
    let chosen = *symbols.iter().rev().max_by_key(rank).expect("some module has the name");
    for other in symbols.iter().filter(|other| other.part != chosen.part) {
        if other.linkage == Linkage::Visible {
            let advice = "rename one, or leave out a module";
            return Err(other.conflict(&chosen, |at| format!("`{name}` is defined twice, here and at {at}; {advice}")));
        }
        if !other.fits(&chosen) {
            let (here, there) = (other.describe(), chosen.describe());
            return Err(other.conflict(&chosen, |at| format!("`{name}` is {here} here, but {there} at {at}")));
        }
    }
    Ok(chosen)
}
