//! The syntax tree of a PTX module. Scopes are already resolved: a name has become an index.

use super::{Diagnostic, Source};
use std::collections::HashMap;
use std::fmt;
use std::ops::{Range, RangeInclusive};
use std::sync::Arc;

/// How the bits of a [`Type`] are read.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Class {
    Bits,
    Unsigned,
    Signed,
    Float,
    Predicate,
}

/// A scalar type, such as `.u32`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Type {
    pub class: Class,
    pub bits: u8,
}

impl Type {
    pub const PRED: Self = Self { class: Class::Predicate, bits: 1 };
    pub const B32: Self = Self { class: Class::Bits, bits: 32 };
    pub const U32: Self = Self { class: Class::Unsigned, bits: 32 };
    pub const S32: Self = Self { class: Class::Signed, bits: 32 };
    pub const U64: Self = Self { class: Class::Unsigned, bits: 64 };

    /// The type with this name, given without its dot.
    pub fn named(name: &str) -> Option<Self> {
        let (letter, bits) = name.split_at_checked(1)?;
        let class = match (letter, bits) {
            ("p", "red") => return Some(Self::PRED),
            ("b", "8" | "16" | "32" | "64" | "128") => Class::Bits,
            ("u", "8" | "16" | "32" | "64") => Class::Unsigned,
            ("s", "8" | "16" | "32" | "64") => Class::Signed,
            ("f", "16" | "32" | "64") => Class::Float,
            _ => return None,
        };
        Some(Self { class, bits: bits.parse().ok()? })
    }

    /// How a register of this width is read by a range that starts at `low`.
    pub fn for_range(low: i128, bits: u8) -> Self {
        Self { class: if low < 0 { Class::Signed } else { Class::Unsigned }, bits }
    }

    /// The signed or unsigned type that reads these bits.
    pub fn as_integer(self) -> Self {
        if self.class == Class::Signed { self } else { Self { class: Class::Unsigned, ..self } }
    }

    /// The values of an integer type.
    pub fn range(self) -> RangeInclusive<i128> {
        let low = if self.class == Class::Signed { -1 << (self.bits - 1) } else { 0 };
        low..=low + (1 << self.bits) - 1
    }

    pub fn bytes(self) -> u64 {
        u64::from(self.bits).div_ceil(8)
    }

    /// The number that the low bits of `raw` stand for in this type.
    pub fn value(self, raw: u64) -> i128 {
        let spare = 64u32.saturating_sub(self.bits.into());
        if self.class == Class::Signed {
            ((raw << spare) as i64 >> spare).into()
        } else {
            (raw << spare >> spare).into()
        }
    }
}

impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let letter = match self.class {
            Class::Predicate => return f.write_str("pred"),
            Class::Bits => 'b',
            Class::Unsigned => 'u',
            Class::Signed => 's',
            Class::Float => 'f',
        };
        write!(f, "{letter}{}", self.bits)
    }
}

/// A state space that holds variables.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Space {
    Global,
    Shared,
    Local,
    Const,
    Param,
}

impl Space {
    pub const ALL: [Self; 5] = [Self::Global, Self::Shared, Self::Local, Self::Const, Self::Param];

    pub fn name(self) -> &'static str {
        ["global", "shared", "local", "const", "param"][self as usize]
    }

    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|space| space.name() == name)
    }
}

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

    pub fn kernel_names(&self) -> Vec<&String> {
        self.functions.iter().filter(|function| function.is_entry).map(|kernel| &kernel.name).collect()
    }

    /// The kernel of this name, and the number of the module's target.
    pub fn entry(&self, name: &str) -> Result<(&Function, u32), Diagnostic> {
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
#[derive(Clone, Debug)]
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

    /// The width of an operand of one of its marks. A constant has 64 bits.
    pub fn marked_bits(&self, operand: &Operand) -> u8 {
        if let Operand::Register(id) = operand { self.registers[*id].ty.bits } else { 64 }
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

/// What an instruction's comment says about overflow.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Wrap {
    /// `@no-wrap`: the exact result fits the type.
    Never,
    /// `@wraps`: it may wrap, on purpose.
    Intended,
}

/// A comment that says something about registers at one point of a function.
#[derive(Clone, Debug)]
pub struct Mark {
    pub kind: MarkKind,
    /// Registers and constants. For a stage, the index comes first.
    pub operands: Vec<Operand>,
    pub place: Place,
}

impl MarkKind {
    /// Whether it can mark the stage of this name, and if so what its number must then be.
    pub fn names(&self, stage: &str) -> Option<Option<u64>> {
        match self {
            Self::Stage { name, numbered: true, .. } => stage.strip_prefix(name)?.parse().ok().map(Some),
            Self::Stage { name, .. } => (name == stage).then_some(None),
            _ => None,
        }
    }

    /// What a list of stages calls it.
    pub fn label(&self) -> Option<String> {
        let Self::Stage { name, numbered, .. } = self else { return None };
        Some(if *numbered { format!("{name}N") } else { name.clone() })
    }
}

impl Mark {
    /// What is wrong if this is a range mark of `function`, and its operand holds the bits `raw`.
    #[inline]
    pub fn broken_range(&self, function: &Function, raw: u64) -> Option<String> {
        let MarkKind::Range { low, high } = self.kind else { return None };
        let register = if let Operand::Register(id) = self.operands[0] { Some(&function.registers[id]) } else { None };
        let value = Type::for_range(low, register.map_or(64, |register| register.ty.bits)).value(raw);
        (!(low..=high).contains(&value)).then(|| {
            let name = register.map_or("the constant", Register::source_name);
            format!("`{name}` is {value}, outside its @range {low} to {high}")
        })
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum MarkKind {
    /// `@stage NAME FORM INDEX regs`: the registers hold the thread's element INDEX of that stage.
    /// A NAME that ends in `{REG}` is `numbered`: `name` is what comes before, and REG is the last operand.
    Stage { name: String, form: String, numbered: bool },
    /// `@range REG LO HI`: the register lies in that closed range. It is read as signed if LO is negative.
    Range { low: i128, high: i128 },
    /// `@item REG`: the stages that follow belong to this piece of work, such as one transform of a batch.
    Item,
}

/// A line of a file.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Origin {
    pub file: Arc<str>,
    pub line: u32,
}

impl fmt::Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.file, self.line)
    }
}

/// Where a statement is, and where it came from.
#[derive(Clone, Debug)]
pub struct Place {
    /// Its bytes in the text that was parsed.
    pub span: Range<usize>,
    /// Its line in that text.
    pub line: u32,
    /// The line of the kernel's own source, C or PTX, that led to it.
    pub origin: Origin,
    /// If the linker put it here: the function that it belongs to, and its line there.
    pub inlined: Option<(Arc<str>, Origin)>,
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.inlined {
            Some((_, inlined)) => write!(f, "{inlined}, inlined at {} (linked line {})", self.origin, self.line),
            None if self.origin.line == self.line => write!(f, "{}", self.origin),
            None => write!(f, "{} (linked line {})", self.origin, self.line),
        }
    }
}
