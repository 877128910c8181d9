//! Looks up the names in an expression: registers, variables, arguments and the debugger's keywords.

use super::Outcome;
use super::expression::Expression;
use super::format::Number;
use super::variables::{Shape, Storage, Variable, Variables};
use crate::emu::{Grid, Location};
use crate::ptx::ast::{Mark, MarkKind, Operand, Register, Space, Statement, Type};

/// The keywords that completion offers.
const KEYWORDS: [&str; 5] = ["thread", "lane", "warp", "block", "carry"];

/// What a name means.
pub struct Named {
    /// For a variable in memory, this is its address.
    pub value: Expression,
    pub shape: Option<Shape>,
    /// The size of a variable in memory.
    pub bytes: Option<u64>,
    /// Whether this is a name from CUDA C.
    pub is_cuda: bool,
}

impl From<Expression> for Named {
    fn from(value: Expression) -> Self {
        Self { value, shape: None, bytes: None, is_cuda: false }
    }
}

/// The names that can be used in one frame.
pub struct Scope<'a> {
    pub grid: &'a Grid,
    pub variables: &'a Variables,
    pub statement: usize,
    /// How many inlined calls deep the frame is within its function.
    pub level: usize,
}

impl Scope<'_> {
    /// The register or constant that `name` means. Inside an inlined primitive, the names from the primitive's source
    /// work too. A leading `%` may be left out.
    fn register(&self, name: &str) -> Option<Expression> {
        let (name, program) = (name.replace('.', "_"), &self.grid.program);
        let is_meant = |declared: &str| declared == name || declared.strip_prefix('%') == Some(&name);
        let is_named = |register: &Register| is_meant(&register.name) || is_meant(register.source_name());
        program.kernel.scopes_at(self.statement).find_map(|scope| {
            let alias = scope.aliases.iter().find(|(alias, _)| is_meant(alias)).map(|(_, actual)| actual.clone());
            let declared = scope.registers.iter().copied().find(|&id| is_named(&program.kernel.registers[id]));
            Expression::of(&alias.or(declared.map(Operand::Register))?, program)
        })
    }

    pub fn variable(&self, variable: &Variable) -> Option<Named> {
        let scalar = variable.shape.as_ref().and_then(Shape::scalar);
        let value = match &variable.storage {
            Storage::Memory(at) => Expression::Variable(*at),
            Storage::Argument(bits) => {
                Expression::Number(scalar.map_or(Number::integer(*bits), |ty| Number::of_type(*bits, ty)))
            }
            Storage::Register(name) => match (self.register(name)?, scalar) {
                (Expression::Register(slot, declared), Some(ty)) if ty.bits <= declared.bits => {
                    Expression::Register(slot, ty)
                }
                (register, _) => register,
            },
        };
        let bytes = Some(variable.bytes).filter(|&bytes| bytes > 0 && matches!(value, Expression::Variable(_)));
        Some(Named { value, shape: variable.shape.clone(), bytes, is_cuda: variable.is_cuda })
    }

    /// The value of a kernel parameter, by its name in PTX or as `argN`.
    fn argument(&self, name: &str) -> Option<Named> {
        let parameters = &self.grid.program.layout.parameters;
        let numbered = name.strip_prefix("arg").and_then(|index| index.parse().ok());
        let index = parameters.iter().position(|home| home.name == name).or(numbered)?;
        let value = Expression::constant(self.grid.argument(parameters.get(index)?));
        Some(Named { shape: self.variables.arguments[index].shape.clone(), ..value.into() })
    }

    /// The address of a buffer that a job has named.
    fn buffer(&self, name: &str) -> Option<Expression> {
        let (&address, _) =
            self.grid.buffer_names.iter().find(|(_, given)| given.strip_prefix("buffer ") == Some(name))?;
        Some(Expression::Variable(Location { space: Space::Global, address }))
    }

    /// One of the debugger's keywords, such as `lane`, or a special register, such as `%tid.x`.
    fn keyword(&self, word: &str) -> Option<Expression> {
        let (word, program) = (word.trim_start_matches(['$', '%']), &self.grid.program);
        let (stem, suffix) = word.split_once('.').unwrap_or((word, ""));
        let axis = ["x", "y", "z"].iter().position(|&letter| letter == suffix);
        let stage = match program.kernel.body.get(self.statement) {
            Some(Statement::Mark(Mark { kind: MarkKind::Stage { numbered, .. }, operands, .. })) => {
                Some((operands, *numbered))
            }
            _ => None,
        };
        match stem {
            "tid" | "threadIdx" => Some(axis.map_or(Expression::Thread, Expression::ThreadAxis)),
            "ctaid" | "blockIdx" => axis.map(Expression::BlockAxis),
            "thread" => Some(Expression::Thread),
            "lane" | "laneid" => Some(Expression::Lane),
            "warp" | "warpid" => Some(Expression::Warp),
            "block" => Some(Expression::Block),
            "carry" => program.registers.last().map(|&flag| Expression::Register(flag, Type::PRED)),
            "index" | "element" if let Some((operands, _)) = stage => Expression::of(&operands[0], program),
            "number" if let Some((operands, true)) = stage => Expression::of(operands.last()?, program),
            _ => None,
        }
    }

    /// The variables of the source's functions that are in scope, from the innermost outwards.
    pub fn locals(&self) -> impl Iterator<Item = &Variable> {
        self.variables.locals(self.statement, self.level)
    }

    /// Whether the statement is in a primitive that the linker has inlined, whose names hide those of CUDA C.
    fn is_in_primitive(&self) -> bool {
        let place = self.grid.program.kernel.body.get(self.statement).and_then(Statement::place);
        place.is_some_and(|place| place.inlined.is_some())
    }

    /// Looks a name up. A function's variable hides a register, which hides a variable of the module, and all of them
    /// hide a keyword.
    pub fn find(&self, name: &str) -> Outcome<Named> {
        let local = || self.locals().filter(|local| local.name == name).find_map(|local| self.variable(local));
        let register = || self.register(name).map(Named::from);
        let near = if self.is_in_primitive() { register().or_else(local) } else { local().or_else(register) };
        if let Some(named) = near {
            return Ok(named);
        }
        let function = self.grid.program.kernel.scopes_at(self.statement).last();
        let variable = self.variables.find(name, function.and_then(|scope| scope.function.as_deref()))?;
        let found = variable.and_then(|variable| self.variable(variable)).or_else(|| self.argument(name));
        found.or_else(|| self.buffer(name).or(self.keyword(name)).map(Named::from)).ok_or_else(|| {
            let reason = if self.variables.lacks_locals && !self.is_in_primitive() {
                "nvcc names a function's own variables only with -G"
            } else {
                "the linker may have folded it to a constant"
            };
            format!("`{name}` is not a number, variable or register here; {reason}")
        })
    }

    /// Every name that [`Self::find`] knows here.
    pub fn names(&self) -> Vec<String> {
        let kernel = &self.grid.program.kernel;
        let mut names = Vec::from(KEYWORDS.map(str::to_owned));
        for scope in kernel.scopes_at(self.statement) {
            names.extend(scope.aliases.iter().map(|(alias, _)| alias.to_string()));
            names.extend(scope.registers.iter().map(|&id| kernel.registers[id].source_name().to_owned()));
        }
        let variables = self.locals().chain(self.variables.declared()).chain(&self.variables.arguments);
        names.extend(variables.map(|variable| variable.name.clone()));
        names.extend((0..self.variables.arguments.len()).map(|index| format!("arg{index}")));
        names.extend(
            self.grid.buffer_names.values().filter_map(|label| label.strip_prefix("buffer ")).map(str::to_owned),
        );
        names
    }
}
