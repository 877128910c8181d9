//! The syntax tree of a PTX module.
//!
//! A [`Module`] holds variables and [`Function`]s. A function's body is a flat list of [`Statement`]s: instructions,
//! labels and marks. The parser has already resolved names, so an [`Operand`] refers to a register, a variable or a
//! label by its index.

mod marks;
mod names;
mod operand;
mod statement;
mod symbols;
mod types;

pub use super::place::{Inlining, Origin, Place};
pub use marks::{Mark, MarkKind, Wrap};
pub use names::{Names, numbered};
pub use operand::{Modifier, Operand};
pub use statement::{Instruction, Statement};
pub use symbols::{Alias, Declaration, Linkage};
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
    /// The declarations of the variables at module scope, in the order of the text.
    pub declarations: Vec<Declaration>,
    /// Every definition and prototype. A prototype that stands in a function's body comes before that function.
    pub functions: Vec<Function>,
    pub aliases: Vec<Alias>,
    /// The index in `functions` for each name. If a function has both a prototype and a definition, this is the
    /// definition.
    pub by_name: HashMap<String, usize>,
    /// The registers, variables, parameters and labels that are declared inside any function. Each may hide a name that
    /// is declared outside.
    pub local_names: Names,
    /// The first thing outside the functions' bodies that ptxas would refuse, although its meaning is clear.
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

    /// The numbers N for which some name in the module contains `$N_`.
    pub fn used_serials(&self) -> HashSet<usize> {
        let after_dollars = self.source.text.split('$').skip(1);
        after_dollars.filter_map(|rest| rest.split_once('_')?.0.parse().ok()).collect()
    }

    /// The other numbers, from 1 on. A new name that contains `$N_` for one of these cannot clash with the module's.
    pub fn unused_serials(&self) -> impl Iterator<Item = usize> + use<> {
        let used = self.used_serials();
        (1..).filter(move |serial| !used.contains(serial))
    }

    /// The names of the module's `.entry` functions.
    pub fn kernel_names(&self) -> Vec<&String> {
        self.functions
            .iter()
            .filter(|function| function.is_entry && function.defined)
            .map(|kernel| &kernel.name)
            .collect()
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
    /// Whether the module declares the variable `.extern`, and does not define it.
    pub is_extern: bool,
    /// Whether it is a `.texref`, a `.samplerref` or a `.surfref`. Such a variable is stored as a 64-bit handle.
    pub is_opaque: bool,
    /// The byte offset of the variable's name in the source text.
    pub offset: usize,
}

impl Variable {
    /// Whether a host program can copy to and from it by name, as with a `__constant__` or `__device__` variable.
    pub fn is_symbol(&self) -> bool {
        self.at_module_scope && !self.is_opaque && matches!(self.space, Space::Const | Space::Global)
    }
}

/// A scalar register. A vector register `v` is stored as the scalars `v_x`, `v_y` and so on.
#[derive(Clone, Debug)]
pub struct Register {
    pub name: String,
    pub ty: Type,
    pub in_vector: bool,
    /// Whether it is declared `.f16x2`. Its `ty` is then `.b32`, which every instruction on such pairs takes too.
    pub is_half_pair: bool,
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
    pub linkage: Linkage,
    /// Whether this is a prototype that stands in the body of another function.
    pub is_nested: bool,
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
    /// Whether a launch's grid counts clusters and not blocks, from `.blocksareclusters`.
    pub counts_clusters: bool,
    /// The bytes of the whole function in the source text.
    pub span: Range<usize>,
    /// The bytes that a prototype must repeat, from `.func` or `.entry` on.
    pub signature: Range<usize>,
    /// The byte offset of the function's name in the source text.
    pub name_offset: usize,
    /// The byte offset just after the brace that opens the body.
    pub body_start: usize,
    /// The bytes of each `.pragma` and `.target` in the body, with the index of the statement that follows it.
    pub directives: Vec<(usize, Range<usize>)>,
    /// The first thing in the body that ptxas would refuse, although its meaning is clear, and the reason.
    pub objection: Option<(Place, &'static str)>,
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
            counts_clusters: self.counts_clusters,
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
