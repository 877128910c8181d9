//! The syntax tree of a PTX module. Scopes are already resolved: a name has become an index.

mod marks;
mod types;

pub use super::diagnostic::{Origin, Place};
pub use marks::{Mark, MarkKind, Wrap};
pub use types::{Class, Space, Type};

use super::{Result, Source};
use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;

/// An index into [`Function::registers`].
pub type RegisterId = usize;
/// An index into [`Function::labels`].
pub type LabelId = usize;
/// An index into [`Module::variables`].
pub type VariableId = usize;

#[derive(Clone, Debug)]
pub struct Module {
    pub source: Source,
    /// The number in `.target sm_NN`. A file of primitives needs none.
    pub target: Option<u32>,
    /// Every variable and `.param`, wherever it is declared.
    pub variables: Vec<Variable>,
    pub functions: Vec<Function>,
    /// For each function's name, its place among `functions`: that of its definition, if it has one.
    pub by_name: HashMap<String, usize>,
}

impl Module {
    /// The function of this name that has a body.
    pub fn definition(&self, name: &str) -> Option<&Function> {
        Some(&self.functions[*self.by_name.get(name)?]).filter(|function| function.defined)
    }

    /// The `.func`s that have a body.
    pub fn device_functions(&self) -> impl Iterator<Item = &Function> {
        self.functions.iter().filter(|function| function.defined && !function.is_entry)
    }

    pub fn kernel_names(&self) -> Vec<&String> {
        self.functions.iter().filter(|function| function.is_entry).map(|kernel| &kernel.name).collect()
    }

    /// The kernel of this name, and the number of the module's target.
    pub fn entry(&self, name: &str) -> Result<(&Function, u32)> {
        let Some(kernel) = self.definition(name).filter(|function| function.is_entry) else {
            let kernels = self.kernel_names();
            return Err(self.source.error(0, format!("there is no kernel `{name}`; the module has {kernels:?}")));
        };
        Ok((kernel, self.target.ok_or_else(|| self.source.error(0, "a module with a kernel needs a `.target`"))?))
    }
}

#[derive(Clone, Debug)]
pub struct Variable {
    pub name: String,
    pub space: Space,
    pub ty: Type,
    pub align: u64,
    /// The size. It is zero for `name[]`, as dynamic shared memory is declared.
    pub bytes: u64,
    /// Numbers, functions' names, and addresses of variables. `generic(v)` is an [`Operand::Address`].
    pub initial: Vec<Operand>,
    pub at_module_scope: bool,
    /// Where the declaration is in the text.
    pub offset: usize,
}

#[derive(Clone, Debug)]
pub struct Register {
    pub name: String,
    pub ty: Type,
}

impl Register {
    /// Its name without what the linker added.
    pub fn source_name(&self) -> &str {
        self.name.rsplit_once('$').map_or(&self.name, |(name, _)| name)
    }
}

/// What one pair of braces declares.
#[derive(Clone, Debug, Default)]
pub struct Scope {
    /// The statements inside it.
    pub statements: Range<usize>,
    /// The function whose body it is, if it is one's.
    pub function: Option<Arc<str>>,
    pub registers: Vec<RegisterId>,
    /// For an inlined body: the caller's registers and constants that stand for its results and parameters.
    pub aliases: Vec<(Arc<str>, Operand)>,
}

/// A `.entry` or a `.func`.
#[derive(Clone, Debug, Default)]
pub struct Function {
    pub name: String,
    pub is_entry: bool,
    /// False for a prototype.
    pub defined: bool,
    /// Each of these and of `parameters` is an [`Operand::Register`] or an [`Operand::Variable`].
    pub results: Vec<Operand>,
    pub parameters: Vec<Operand>,
    pub registers: Vec<Register>,
    pub labels: Vec<String>,
    pub body: Vec<Statement>,
    /// Each comes before those that enclose it.
    pub scopes: Vec<Scope>,
    /// `.maxntid`, as a number of threads.
    pub max_threads: Option<u64>,
    /// `.reqntid`.
    pub required_block: Option<[u32; 3]>,
    pub span: Range<usize>,
    /// The offset just after the brace that opens its body.
    pub body_start: usize,
}

impl Function {
    /// A kernel without its body.
    pub fn header(&self) -> Self {
        Self {
            name: self.name.clone(),
            is_entry: self.is_entry,
            parameters: self.parameters.clone(),
            max_threads: self.max_threads,
            required_block: self.required_block,
            span: self.span.clone(),
            ..Self::default()
        }
    }

    /// The register that `operand` names, if it is a register.
    pub fn register(&self, operand: &Operand) -> Option<&Register> {
        if let Operand::Register(id) = operand { Some(&self.registers[*id]) } else { None }
    }

    /// The width of an operand of one of its marks. A constant has 64 bits.
    pub fn marked_bits(&self, operand: &Operand) -> u8 {
        self.register(operand).map_or(64, |register| register.ty.bits)
    }

    /// The scopes around a statement, from the innermost out.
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
    pub fn place(&self) -> Option<&Place> {
        match self {
            Self::Instruction(Instruction { place, .. }) | Self::Mark(Mark { place, .. }) => Some(place),
            Self::Label(_) => None,
        }
    }
}

#[derive(Clone, Debug)]
pub struct Instruction {
    /// An [`Operand::Register`] or an [`Operand::Not`].
    pub guard: Option<Operand>,
    /// The whole mnemonic, such as `mad.lo.cc.u32`. A table of `.branchtargets` counts as an instruction too.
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

    /// A call's results, its callee's name or address, and its arguments.
    pub fn as_any_call(&self) -> Option<(&[Operand], &Operand, &[Operand])> {
        use Operand::{Label, List, Variable};
        let (results, rest) = match self.operands.as_slice() {
            _ if self.name() != "call" => return None,
            [List(results), rest @ ..] => (results.as_slice(), rest),
            rest => (&[][..], rest),
        };
        // An indirect call ends by naming a prototype or a table of its targets.
        match rest {
            [callee] | [callee, Label(_) | Variable(..)] => Some((results, callee, &[])),
            [callee, List(arguments)] | [callee, List(arguments), Label(_) | Variable(..)] => {
                Some((results, callee, arguments))
            }
            _ => None,
        }
    }

    /// A direct call's results, callee and arguments.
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
    /// `!p`
    Not(RegisterId),
    /// The bits of a constant.
    Immediate(i64),
    /// `%tid.x` and the like.
    Special(String),
    /// A variable's address, plus a byte offset.
    Variable(VariableId, i64),
    Label(LabelId),
    /// A name that no enclosing scope declares: a function's.
    Name(String),
    /// `[base + offset]`
    Address(Box<Operand>, i64),
    /// `{a, b}`
    Vector(Vec<Operand>),
    /// `(a, b)`
    List(Vec<Operand>),
    /// `a|b`
    Pair(Vec<Operand>),
    /// `_`
    Sink,
}

impl Operand {
    /// Calls `visit` on each operand inside this one that holds no others.
    pub fn leaves<'a>(&'a self, visit: &mut impl FnMut(&'a Operand)) {
        match self {
            Self::Address(base, _) => base.leaves(visit),
            Self::Vector(parts) | Self::List(parts) | Self::Pair(parts) => {
                parts.iter().for_each(|part| part.leaves(visit))
            }
            leaf => visit(leaf),
        }
    }

    /// As [`Self::leaves`], to change them.
    pub fn leaves_mut(&mut self, visit: &mut impl FnMut(&mut Operand)) {
        match self {
            Self::Address(base, _) => base.leaves_mut(visit),
            Self::Vector(parts) | Self::List(parts) | Self::Pair(parts) => {
                parts.iter_mut().for_each(|part| part.leaves_mut(visit))
            }
            leaf => visit(leaf),
        }
    }
}
