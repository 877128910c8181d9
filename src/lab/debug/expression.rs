//! The debugger's expressions and breakpoint conditions, such as `2 * t - 1` and `tile[i] == 2 && thread == 37`.
//!
//! Names are resolved when the text is [parsed](super::syntax), in the scopes of one statement. The result can then be
//! evaluated for any thread.

use super::format::{Number, little_endian};
use super::{Focus, Outcome};
use crate::emu::program::{Address, Program, Slot};
use crate::emu::{Block, Global, Location, Words, coordinates};
use crate::ptx::ast::{Class, Operand, Space, Type};
use std::cmp::Ordering;

/// A thread, with the registers and the memory that it sees.
#[derive(Clone, Copy)]
pub struct Reader<'a> {
    pub block: &'a Block<'a, Words>,
    pub global: &'a Global,
    pub focus: Focus,
}

impl Reader<'_> {
    /// The same reader for another lane of the warp.
    pub fn in_lane(self, lane: usize) -> Self {
        Self { focus: Focus { lane, ..self.focus }, ..self }
    }

    pub fn bytes(self, at: Location, count: u64) -> Outcome<Vec<u8>> {
        self.block.bytes(at, count, (self.focus.warp, self.focus.lane), self.global)
    }
}

/// One element of an array in memory. A scalar variable is an array of one element.
#[derive(Clone)]
pub struct Element {
    /// The address of element 0.
    pub base: Expression,
    pub index: Expression,
    pub ty: Type,
    /// The number of elements, if it is known.
    pub count: Option<u64>,
}

impl Element {
    fn address(&self, reader: Reader) -> Outcome<u64> {
        let index = self.index.integer(reader)?;
        if let Some(count) = self.count.filter(|&count| !(0..count.into()).contains(&index)) {
            return Err(format!("there is no element {index} in an array of {count}; `x` can look beyond an array"));
        }
        Ok((self.base.integer(reader)? as u64).wrapping_add((index as u64).wrapping_mul(self.ty.bytes())))
    }

    pub fn location(&self, reader: Reader) -> Outcome<Location> {
        Ok(resolve(self.base.space(), self.address(reader)?))
    }
}

/// The location of an address in a state space, or of a generic address.
pub fn resolve(space: Option<Space>, address: u64) -> Location {
    Address { space, offset: 0, is_tagged: false, reach: crate::emu::program::Reach::Unranked }.resolve(address)
}

#[derive(Clone)]
pub enum Expression {
    Number(Number),
    /// A register: its first slot in the emulator, and its type.
    Register(Slot, Type),
    /// The address of a variable.
    Variable(Location),
    Element(Box<Element>),
    AddressOf(Box<Element>),
    Thread,
    Lane,
    Warp,
    Block,
    /// One axis of `%tid`: 0 for x, 1 for y and 2 for z.
    ThreadAxis(usize),
    /// One axis of `%ctaid`.
    BlockAxis(usize),
    Sum(Vec<Expression>),
    /// A term that is subtracted is a product with the factor -1.
    Product(Vec<Expression>),
}

impl Expression {
    pub fn constant(value: impl Into<i128>) -> Self {
        Self::Number(Number::integer(value))
    }

    /// A register or a constant of the kernel.
    pub fn of(operand: &Operand, program: &Program) -> Option<Self> {
        match *operand {
            Operand::Register(id) => Some(Self::Register(program.registers[id], program.kernel.registers[id].ty)),
            Operand::Immediate(value) => Some(Self::constant(value)),
            _ => None,
        }
    }

    /// The value in one thread. An untyped register, such as a `.b32`, is read as signed if `signed`.
    pub fn value(&self, reader: Reader, signed: bool) -> Outcome<Number> {
        let Reader { block, focus, .. } = reader;
        let geometry = block.grid().geometry;
        let typed = |bits: u64, ty: Type| {
            let class = if signed && ty.class == Class::Bits { Class::Signed } else { ty.class };
            Number::of_type(bits, Type { class, ..ty })
        };
        let fold = |parts: &[Self], exact: fn(i128, i128) -> i128, rounded: fn(f64, f64) -> f64| {
            let combine = |so_far: Number, part: &Self| {
                let next = part.value(reader, signed)?;
                Ok(if so_far.is_float() || next.is_float() {
                    Number::double(rounded(so_far.to_double(), next.to_double()))
                } else {
                    Number::integer(exact(so_far.raw, next.raw))
                })
            };
            parts[1..].iter().try_fold(parts[0].value(reader, signed)?, combine)
        };
        Ok(match self {
            Self::Number(number) => *number,
            &Self::Register(slot, ty) => {
                let word = |index: u8| u64::from(block.word(focus.warp, slot + Slot::from(index), focus.lane));
                typed(if ty.bits > 32 { word(1) << 32 | word(0) } else { word(0) }, ty)
            }
            Self::Variable(at) => Number::integer(at.address),
            Self::Element(element) => {
                typed(little_endian(&reader.bytes(element.location(reader)?, element.ty.bytes())?), element.ty)
            }
            Self::AddressOf(element) => Number::integer(element.address(reader)?),
            Self::Thread => Number::integer(focus.thread() as u64),
            Self::Lane => Number::integer(focus.lane as u64),
            Self::Warp => Number::integer(focus.warp as u64),
            Self::Block => Number::integer(focus.block),
            Self::ThreadAxis(axis) => Number::integer(coordinates(focus.thread() as u64, geometry.block)[*axis]),
            Self::BlockAxis(axis) => Number::integer(coordinates(focus.block, geometry.grid)[*axis]),
            Self::Sum(terms) => return fold(terms, i128::wrapping_add, |a, b| a + b),
            Self::Product(factors) => return fold(factors, i128::wrapping_mul, |a, b| a * b),
        })
    }

    /// The value of an address or an index.
    pub fn integer(&self, reader: Reader) -> Outcome<i128> {
        let number = self.value(reader, false)?;
        if number.is_float() { Err("an address or an index cannot be a float".into()) } else { Ok(number.raw) }
    }

    /// The state space of the first variable whose address is in the expression.
    pub fn space(&self) -> Option<Space> {
        match self {
            Self::Variable(at) => Some(at.space),
            Self::AddressOf(element) => element.base.space(),
            Self::Sum(parts) | Self::Product(parts) => parts.iter().find_map(Self::space),
            _ => None,
        }
    }
}

/// Whether an outcome of comparing satisfies a comparison. The outcome is `None` if one side is a NaN.
type Test = fn(Option<Ordering>) -> bool;

/// A breakpoint's condition. The outer list is joined by `||`, and each inner list of comparisons by `&&`.
#[derive(Clone)]
pub struct Condition(Vec<Vec<(Expression, Test, Expression)>>);

impl Condition {
    /// Parses a condition. `side` parses each side of a comparison.
    pub fn parse(text: &str, side: impl Fn(&str) -> Outcome<Expression>) -> Outcome<Self> {
        const EQUAL: Test = |order| order == Some(Ordering::Equal);
        const UNEQUAL: Test = |order| order != Some(Ordering::Equal);
        const TESTS: [(&str, Test); 7] = [
            ("==", EQUAL),
            ("!=", UNEQUAL),
            ("<=", |order| order.is_some_and(Ordering::is_le)),
            (">=", |order| order.is_some_and(Ordering::is_ge)),
            ("<", |order| order == Some(Ordering::Less)),
            (">", |order| order == Some(Ordering::Greater)),
            ("=", EQUAL),
        ];
        let comparison = |text: &str| {
            let found = TESTS.iter().find_map(|&(sign, test)| text.split_once(sign).map(|(a, b)| (a, test, b)));
            let negated = text.trim().strip_prefix('!').map(|truth| (truth, EQUAL, "0"));
            let (left, test, right) = found.or(negated).unwrap_or((text, UNEQUAL, "0"));
            Ok((side(left)?, test, side(right)?))
        };
        text.split("||").map(|all| all.split("&&").map(comparison).collect()).collect::<Outcome<_>>().map(Self)
    }

    /// Whether the condition is true in one thread. An untyped register on the left of a comparison is read as signed
    /// if the right side is zero or negative, so that `x < 0` works on a `.b32`, and as a float if the right side is
    /// one.
    pub fn holds(&self, reader: Reader) -> Outcome<bool> {
        let passes = |(left, test, right): &(Expression, Test, Expression)| {
            let right = right.value(reader, false)?;
            let mut left = left.value(reader, !right.is_float() && right.raw <= 0)?;
            if let Some(ty) = left.ty.as_mut().filter(|ty| right.is_float() && ty.class == Class::Bits) {
                ty.class = Class::Float;
            }
            Ok(test(if left.is_float() || right.is_float() {
                left.to_double().partial_cmp(&right.to_double())
            } else {
                Some(left.raw.cmp(&right.raw))
            }))
        };
        // As in C, evaluation ends as soon as the result is known, so `i < 64 && tile[i] == 0` is safe.
        let all = |list: &Vec<_>| list.iter().map(passes).find(|passed| *passed != Ok(true)).unwrap_or(Ok(true));
        self.0.iter().map(all).find(|held| *held != Ok(false)).unwrap_or(Ok(false))
    }
}
