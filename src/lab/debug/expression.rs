//! The debugger's expressions and breakpoint conditions, such as `2 * t - 1` and `i == 2 && thread == 37`.
//!
//! Names are resolved when the text is parsed, in the scopes of one statement. The result can then be evaluated for any
//! thread.

use super::{Focus, Outcome};
use crate::emu::program::{Program, Slot};
use crate::emu::{Block, Grid, Words, coordinates};
use crate::ptx::ast::{Class, Mark, MarkKind, Operand, Register, Space, Statement, Type};
use std::cmp::Ordering;

/// A number or a name in an expression.
#[derive(Clone, Copy)]
pub enum Term {
    Number(i128),
    /// A register: its first slot in the emulator, and its type.
    Register(Slot, Type),
    /// The address of a variable.
    Variable(Space, u64),
    Thread,
    Lane,
    Warp,
    Block,
    /// One axis of `%tid`: 0 for x, 1 for y and 2 for z.
    ThreadAxis(usize),
    /// One axis of `%ctaid`.
    BlockAxis(usize),
}

impl Term {
    /// A register or a constant of the kernel.
    pub fn of(operand: &Operand, program: &Program) -> Option<Self> {
        match *operand {
            Operand::Register(id) => Some(Self::Register(program.registers[id], program.kernel.registers[id].ty)),
            Operand::Immediate(value) => Some(Self::Number(value.into())),
            _ => None,
        }
    }

    /// The register or constant that `name` means at a statement. Inside an inlined primitive, the names from the
    /// primitive's source work too. A leading `%` may be left out.
    fn register(name: &str, program: &Program, statement: usize) -> Option<Self> {
        let name = name.replace('.', "_");
        let is_meant = |declared: &str| declared == name || declared.strip_prefix('%') == Some(&name);
        let is_named = |register: &Register| is_meant(&register.name) || is_meant(register.source_name());
        program.kernel.scopes_at(statement).find_map(|scope| {
            let alias = scope.aliases.iter().find(|(alias, _)| is_meant(alias)).map(|(_, actual)| actual.clone());
            let declared = scope.registers.iter().copied().find(|&id| is_named(&program.kernel.registers[id]));
            Self::of(&alias.or(declared.map(Operand::Register))?, program)
        })
    }

    /// A variable's address, or the value of a kernel parameter, which may also be called `argN`.
    fn variable(name: &str, grid: &Grid) -> Option<Self> {
        let layout = &grid.program.layout;
        let argument = name.strip_prefix("arg").and_then(|index| layout.parameters.get(index.parse::<usize>().ok()?));
        Some(match layout.homes.iter().find(|home| home.name == name).or(argument)? {
            home if home.space == Space::Param => Self::Number(grid.argument(home).into()),
            home => Self::Variable(home.space, grid.address(home)),
        })
    }

    /// One of the debugger's keywords, such as `lane`, or a special register, such as `%tid.x`.
    fn keyword(word: &str, program: &Program, statement: usize) -> Option<Self> {
        let word = word.trim_start_matches(['$', '%']);
        let (stem, suffix) = word.split_once('.').unwrap_or((word, ""));
        let axis = ["x", "y", "z"].iter().position(|&letter| letter == suffix);
        let stage = match program.kernel.body.get(statement) {
            Some(Statement::Mark(Mark { kind: MarkKind::Stage { numbered, .. }, operands, .. })) => {
                Some((operands, *numbered))
            }
            _ => None,
        };
        match stem {
            "tid" => Some(axis.map_or(Self::Thread, Self::ThreadAxis)),
            "ctaid" => axis.map(Self::BlockAxis),
            "thread" => Some(Self::Thread),
            "lane" | "laneid" => Some(Self::Lane),
            "warp" | "warpid" => Some(Self::Warp),
            "block" => Some(Self::Block),
            "carry" => program.registers.last().map(|&flag| Self::Register(flag, Type::PRED)),
            "index" | "element" if let Some((operands, _)) = stage => Self::of(&operands[0], program),
            "number" if let Some((operands, true)) = stage => Self::of(operands.last()?, program),
            _ => None,
        }
    }

    /// Reads a number or a name. A register hides a variable of the same name, and both hide a keyword.
    fn parse(text: &str, grid: &Grid, statement: usize) -> Outcome<Self> {
        let hex = text.strip_prefix("0x").or(text.strip_prefix("0X"));
        if let Ok(number) = hex.map_or(text.parse(), |digits| u64::from_str_radix(digits, 16)) {
            return Ok(Self::Number(number.into()));
        }
        let found = Self::register(text, &grid.program, statement).or(Self::variable(text, grid));
        found.or(Self::keyword(text, &grid.program, statement)).ok_or_else(|| {
            format!("`{text}` is not a number, variable or register here; the linker may have folded it to a constant")
        })
    }

    /// The term's value in the thread `focus`. An untyped register, such as a `.b32`, is read as signed if `signed`.
    pub fn value(self, block: &Block<Words>, focus: Focus, signed: bool) -> i128 {
        let geometry = block.grid().geometry;
        match self {
            Self::Number(number) => number,
            Self::Register(slot, ty) => {
                let word = |index: u8| u64::from(block.word(focus.warp, slot + Slot::from(index), focus.lane));
                let ty = if signed && ty.class == Class::Bits { Type { class: Class::Signed, ..ty } } else { ty };
                ty.value(if ty.bits > 32 { word(1) << 32 | word(0) } else { word(0) })
            }
            Self::Variable(_, address) => address.into(),
            Self::Thread => focus.thread() as i128,
            Self::Lane => focus.lane as i128,
            Self::Warp => focus.warp as i128,
            Self::Block => focus.block.into(),
            Self::ThreadAxis(axis) => coordinates(focus.thread() as u64, geometry.block)[axis].into(),
            Self::BlockAxis(axis) => coordinates(focus.block, geometry.grid)[axis].into(),
        }
    }
}

/// A sum of products of terms. A product that is subtracted has an extra factor of -1.
#[derive(Clone)]
pub struct Expression(Vec<Vec<Term>>);

impl Expression {
    pub fn parse(text: &str, grid: &Grid, statement: usize) -> Outcome<Self> {
        let signed = text.trim().replace('-', "+-");
        let product = |product: &str| {
            let (negative, product) = product.trim().strip_prefix('-').map_or((false, product), |rest| (true, rest));
            let factors = product.split('*').map(|factor| Term::parse(factor.trim(), grid, statement));
            factors.chain(negative.then_some(Ok(Term::Number(-1)))).collect()
        };
        signed.strip_prefix('+').unwrap_or(&signed).split('+').map(product).collect::<Outcome<_>>().map(Self)
    }

    pub fn value(&self, block: &Block<Words>, focus: Focus, signed: bool) -> i128 {
        let value = |term: &Term| term.value(block, focus, signed);
        let product = |factors: &Vec<Term>| factors.iter().map(value).fold(1, i128::wrapping_mul);
        self.0.iter().map(product).fold(0, i128::wrapping_add)
    }

    /// The register's type, if the expression is a single register.
    pub fn ty(&self) -> Option<Type> {
        if let [Term::Register(_, ty)] = self.0.concat()[..] { Some(ty) } else { None }
    }

    /// The state space of the first variable in the expression.
    pub fn space(&self) -> Option<Space> {
        self.0.iter().flatten().find_map(|term| if let Term::Variable(space, _) = term { Some(*space) } else { None })
    }
}

type Test = fn(Ordering) -> bool;

/// A breakpoint's condition. The outer list is joined by `||`, and each inner list of comparisons by `&&`.
#[derive(Clone)]
pub struct Condition(Vec<Vec<(Expression, Test, Expression)>>);

impl Condition {
    pub fn parse(text: &str, grid: &Grid, statement: usize) -> Outcome<Self> {
        const TESTS: [(&str, Test); 7] = [
            ("==", Ordering::is_eq),
            ("!=", Ordering::is_ne),
            ("<=", Ordering::is_le),
            (">=", Ordering::is_ge),
            ("<", Ordering::is_lt),
            (">", Ordering::is_gt),
            ("=", Ordering::is_eq),
        ];
        let comparison = |text: &str| {
            let found = TESTS.iter().find_map(|&(sign, test)| text.split_once(sign).map(|(a, b)| (a, test, b)));
            let negated = text.trim().strip_prefix('!').map(|truth| (truth, Ordering::is_eq as Test, "0"));
            let (left, test, right) = found.or(negated).unwrap_or((text, Ordering::is_ne, "0"));
            Ok((Expression::parse(left, grid, statement)?, test, Expression::parse(right, grid, statement)?))
        };
        text.split("||").map(|all| all.split("&&").map(comparison).collect()).collect::<Outcome<_>>().map(Self)
    }

    /// Whether the condition is true in the thread `focus`. An untyped register on the left of a comparison is read as
    /// signed if the right side is zero or negative, so that `x < 0` works on a `.b32`.
    pub fn holds(&self, block: &Block<Words>, focus: Focus) -> bool {
        let passes = |(left, test, right): &(Expression, Test, Expression)| {
            let right = right.value(block, focus, false);
            test(left.value(block, focus, right <= 0).cmp(&right))
        };
        self.0.iter().any(|all| all.iter().all(passes))
    }
}
