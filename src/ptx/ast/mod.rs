//! The syntax tree of a PTX module.
//!
//! A [`Module`] holds variables and [`Function`]s. A function's body is a flat list of [`Statement`]s: instructions,
//! labels and marks. The parser has already resolved names, so an [`Operand`] refers to a register, a variable or a
//! label by its index.

mod marks;
mod names;
mod types;

pub use super::diagnostic::{Origin, Place};
pub use marks::{Mark, MarkKind, Wrap};
pub use names::{Names, numbered};
pub use types::{Class, Float, Space, Type};

use super::{Diagnostic, Result, Source};
use std::collections::{HashMap, HashSet};
use std::ops::Range;
use std::sync::Arc;

/// An index into [`Function::registers`].
pub type RegisterId = usize;
/// An index into [`Function::labels`].
pub type LabelId = usize;
/// An index into [`Module::variables`].
pub type VariableId = usize;

/// A parsed PTX file.
#[derive(Clone, Debug)]
pub struct Module {
    pub source: Source,
    /// The major and minor numbers of `.version`, if the file has one.
    pub version: Option<(u32, u32)>,
    /// The NN of `.target sm_NN`. A file of primitives does not need a target.
    pub target: Option<u32>,
    /// Every variable and `.param`, including those declared inside functions.
    pub variables: Vec<Variable>,
    pub functions: Vec<Function>,
    /// The index in `functions` for each name. If a function has both a prototype and a definition, this is the
    /// definition.
    pub by_name: HashMap<String, usize>,
    /// The registers, variables, parameters and labels that are declared inside any function. Each may hide a name that
    /// is declared outside.
    pub local_names: Names,
    /// The first piece of syntax or declaration that ptxas would refuse, although its meaning is clear.
    pub objection: Option<Diagnostic>,
}

impl Module {
    /// The function called `name`, if the module has its body and not only a prototype.
    pub fn definition(&self, name: &str) -> Option<&Function> {
        Some(&self.functions[*self.by_name.get(name)?]).filter(|function| function.defined)
    }

    /// The `.func`s that have a body.
    pub fn device_functions(&self) -> impl Iterator<Item = &Function> {
        self.functions.iter().filter(|function| function.defined && !function.is_entry)
    }

    /// The numbers N from 1 on for which no name in the module contains `$N_`. A new name that contains `$N_` cannot
    /// clash with any of the module's.
    pub fn unused_serials(&self) -> impl Iterator<Item = usize> + use<> {
        let after_dollars = self.source.text.split('$').skip(1);
        let used: HashSet<usize> = after_dollars.filter_map(|rest| rest.split_once('_')?.0.parse().ok()).collect();
        (1..).filter(move |serial| !used.contains(serial))
    }

    /// The names of the module's `.entry` functions.
    pub fn kernel_names(&self) -> Vec<&String> {
        self.functions.iter().filter(|function| function.is_entry).map(|kernel| &kernel.name).collect()
    }

    /// The kernel called `name`, and the NN of the module's `.target sm_NN`.
    pub fn entry(&self, name: &str) -> Result<(&Function, u32)> {
        let Some(kernel) = self.definition(name).filter(|function| function.is_entry) else {
            let kernels = self.kernel_names();
            return Err(self.source.error(0, format!("there is no kernel `{name}`; the module has {kernels:?}")));
        };
        Ok((kernel, self.target.ok_or_else(|| self.source.error(0, "a module with a kernel needs a `.target`"))?))
    }
}

/// A variable in memory, or a `.param`.
#[derive(Clone, Debug)]
pub struct Variable {
    pub name: String,
    pub space: Space,
    pub ty: Type,
    pub align: u64,
    /// The size in bytes. It is zero for `name[]`, which is how dynamic shared memory is declared.
    pub bytes: u64,
    /// The initial values: numbers, names of functions and addresses of variables. `generic(v)` is stored as an
    /// [`Operand::Address`].
    pub initial: Vec<Operand>,
    pub at_module_scope: bool,
    /// The byte offset of the variable's name in the source text.
    pub offset: usize,
}

/// A scalar register. A vector register `v` is stored as the scalars `v_x`, `v_y` and so on.
#[derive(Clone, Debug)]
pub struct Register {
    pub name: String,
    pub ty: Type,
    pub in_vector: bool,
}

impl Register {
    /// The text by which an instruction names the register: `v.x` for `v_x`, if that is a part of a vector.
    pub fn spelling(&self) -> String {
        match self.name.rsplit_once('_') {
            Some((vector, part)) if self.in_vector => format!("{vector}.{part}"),
            _ => self.name.clone(),
        }
    }

    /// The register's name as its author wrote it, without the `$` suffix that the linker adds.
    pub fn source_name(&self) -> &str {
        self.name.rsplit_once('$').map_or(&self.name, |(name, _)| name)
    }
}

/// A block in braces, and the names that it declares.
#[derive(Clone, Debug, Default)]
pub struct Scope {
    /// The indices of the statements inside the braces.
    pub statements: Range<usize>,
    /// The function's name, if this scope is the body of a function, whether inlined or not.
    pub function: Option<Arc<str>>,
    pub registers: Vec<RegisterId>,
    /// If this is an inlined body: the names of its results and parameters, each with the caller's register or the
    /// constant that replaced it.
    pub aliases: Vec<(Arc<str>, Operand)>,
}

/// What a kernel demands of the clusters that it is launched with.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct ClusterRules {
    /// The dimensions that a cluster must have, in blocks, from `.reqnctapercluster`.
    pub required: Option<[u32; 3]>,
    /// The most blocks that a cluster may have, from `.maxclusterrank`.
    pub max_blocks: Option<u64>,
    /// Whether the kernel cannot be launched without clusters, from `.explicitcluster`.
    pub is_explicit: bool,
}

/// A kernel (`.entry`) or a device function (`.func`).
#[derive(Clone, Debug, Default)]
pub struct Function {
    pub name: String,
    pub is_entry: bool,
    /// Whether the function has a body. A prototype does not.
    pub defined: bool,
    /// Each result and each parameter is an [`Operand::Register`] or an [`Operand::Variable`].
    pub results: Vec<Operand>,
    pub parameters: Vec<Operand>,
    pub registers: Vec<Register>,
    pub labels: Vec<String>,
    pub body: Vec<Statement>,
    /// The function's scopes. An inner scope comes before the scopes that enclose it.
    pub scopes: Vec<Scope>,
    /// The most threads that a block may have, from `.maxntid`.
    pub max_threads: Option<u64>,
    /// The dimensions that a block must have, from `.reqntid`.
    pub required_block: Option<[u32; 3]>,
    pub clusters: ClusterRules,
    /// The bytes of the whole function in the source text.
    pub span: Range<usize>,
    /// The byte offset just after the brace that opens the body.
    pub body_start: usize,
}

impl Function {
    /// A copy of a kernel's name, parameters and limits on the block, without its body.
    pub fn header(&self) -> Self {
        Self {
            name: self.name.clone(),
            is_entry: self.is_entry,
            parameters: self.parameters.clone(),
            max_threads: self.max_threads,
            required_block: self.required_block,
            clusters: self.clusters,
            span: self.span.clone(),
            ..Self::default()
        }
    }

    /// The register that `operand` names, if it is a register.
    pub fn register(&self, operand: &Operand) -> Option<&Register> {
        if let Operand::Register(id) = operand { Some(&self.registers[*id]) } else { None }
    }

    /// The width in bits of an operand of one of this function's marks. A constant counts as 64 bits.
    pub fn marked_bits(&self, operand: &Operand) -> u8 {
        self.register(operand).map_or(64, |register| register.ty.bits)
    }

    /// The scopes that contain a statement, innermost first.
    pub fn scopes_at(&self, statement: usize) -> impl Iterator<Item = &Scope> {
        self.scopes.iter().filter(move |scope| scope.statements.contains(&statement))
    }

    pub fn instructions(&self) -> impl Iterator<Item = &Instruction> {
        self.body.iter().filter_map(|statement| match statement {
            Statement::Instruction(instruction) => Some(instruction),
            _ => None,
        })
    }
}

#[derive(Clone, Debug)]
pub enum Statement {
    Instruction(Instruction),
    Label(LabelId),
    Mark(Mark),
}

impl Statement {
    /// Where an instruction or a mark is in the source. A label has no place.
    pub fn place(&self) -> Option<&Place> {
        match self {
            Self::Instruction(Instruction { place, .. }) | Self::Mark(Mark { place, .. }) => Some(place),
            Self::Label(_) => None,
        }
    }
}

#[derive(Clone, Debug)]
pub struct Instruction {
    /// The predicate of `@p` or `@!p`: an [`Operand::Register`] or an [`Operand::Not`].
    pub guard: Option<Operand>,
    /// The whole mnemonic, such as `mad.lo.cc.u32`. The tables `.branchtargets` and `.calltargets` are also stored as
    /// instructions.
    pub opcode: String,
    pub operands: Vec<Operand>,
    pub wrap: Option<Wrap>,
    pub place: Place,
}

impl Instruction {
    /// The mnemonic up to its first dot.
    pub fn name(&self) -> &str {
        self.opcode.split('.').next().unwrap_or_default()
    }

    /// The first of the operands' [leaves](Operand::leaves) that satisfies `wanted`.
    pub fn find_leaf(&self, wanted: impl Fn(&Operand) -> bool) -> Option<&Operand> {
        let mut found = None;
        for operand in &self.operands {
            operand.leaves(&mut |leaf| found = found.or(wanted(leaf).then_some(leaf)));
        }
        found
    }

    /// If this is a call, direct or indirect: its results, the callee's name or address, and its arguments.
    pub fn as_any_call(&self) -> Option<(&[Operand], &Operand, &[Operand])> {
        use Operand::{Label, List, Variable};
        let (results, rest) = match self.operands.as_slice() {
            _ if self.name() != "call" => return None,
            [List(results), rest @ ..] => (results.as_slice(), rest),
            rest => (&[][..], rest),
        };
        // The last operand of an indirect call names a prototype or a table of possible targets.
        match rest {
            [callee] | [callee, Label(_) | Variable(..)] => Some((results, callee, &[])),
            [callee, List(arguments)] | [callee, List(arguments), Label(_) | Variable(..)] => {
                Some((results, callee, arguments))
            }
            _ => None,
        }
    }

    /// If this is a direct call: its results, the callee's name, and its arguments.
    pub fn as_call(&self) -> Option<(&[Operand], &str, &[Operand])> {
        match self.as_any_call()? {
            (results, Operand::Name(callee), arguments) => Some((results, callee, arguments)),
            _ => None,
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum Operand {
    Register(RegisterId),
    /// A negated predicate: `!p`.
    Not(RegisterId),
    /// The bits of an integer constant.
    Immediate(i64),
    Float(Float),
    /// A special register, such as `%tid.x`.
    Special(String),
    /// A variable's address, plus a byte offset.
    Variable(VariableId, i64),
    Label(LabelId),
    /// A function's name. The parser treats every name that no enclosing scope declares as one.
    Name(String),
    /// `[base + offset]`
    Address(Box<Operand>, i64),
    /// `[map + offset, {x, y}]`, a place in a tensor or a texture. The first part is an [`Operand::Address`].
    Indexed(Vec<Operand>),
    /// `{a, b}`
    Vector(Vec<Operand>),
    /// `(a, b)`
    List(Vec<Operand>),
    /// `a|b`
    Pair(Vec<Operand>),
    /// A discarded result: `_`.
    Sink,
}

impl Operand {
    /// Calls `visit` on each leaf of this operand. A leaf is an operand that contains no others: the leaves of `{a, b}`
    /// are `a` and `b`, and the leaf of `[base + 8]` is `base`.
    pub fn leaves<'a>(&'a self, visit: &mut impl FnMut(&'a Operand)) {
        match self {
            Self::Address(base, _) => base.leaves(visit),
            Self::Indexed(parts) | Self::Vector(parts) | Self::List(parts) | Self::Pair(parts) => {
                parts.iter().for_each(|part| part.leaves(visit))
            }
            leaf => visit(leaf),
        }
    }

    /// Calls `visit` on each [leaf](Self::leaves) of this operand, and lets it change the leaf.
    pub fn leaves_mut(&mut self, visit: &mut impl FnMut(&mut Operand)) {
        match self {
            Self::Address(base, _) => base.leaves_mut(visit),
            Self::Indexed(parts) | Self::Vector(parts) | Self::List(parts) | Self::Pair(parts) => {
                parts.iter_mut().for_each(|part| part.leaves_mut(visit))
            }
            leaf => visit(leaf),
        }
    }
}
