//! The operands of instructions, and the initial values of variables.

use super::{Float, LabelId, RegisterId, VariableId};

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
    /// `array[index]`. The parts are an [`Operand::Variable`] and the index, which counts scalars and not bytes.
    Element(Vec<Operand>),
    /// An operand with something written before or after it, such as `r + 1` or `r.b0`.
    Modified(Box<Operand>, Modifier),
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
            Self::Address(base, _) | Self::Modified(base, _) => base.leaves(visit),
            Self::Indexed(parts)
            | Self::Element(parts)
            | Self::Vector(parts)
            | Self::List(parts)
            | Self::Pair(parts) => parts.iter().for_each(|part| part.leaves(visit)),
            leaf => visit(leaf),
        }
    }

    /// Calls `visit` on each [leaf](Self::leaves) of this operand, and lets it change the leaf.
    pub fn leaves_mut(&mut self, visit: &mut impl FnMut(&mut Operand)) {
        match self {
            Self::Address(base, _) | Self::Modified(base, _) => base.leaves_mut(visit),
            Self::Indexed(parts)
            | Self::Element(parts)
            | Self::Vector(parts)
            | Self::List(parts)
            | Self::Pair(parts) => parts.iter_mut().for_each(|part| part.leaves_mut(visit)),
            leaf => visit(leaf),
        }
    }
}

/// What an [`Operand::Modified`] does to the operand inside it.
#[derive(Clone, Debug, PartialEq)]
pub enum Modifier {
    /// `r + 1`, of a register or a special register.
    Plus(i64),
    /// `-r`, which only `vmad` takes.
    Minus,
    /// `!%is_explicit_cluster`. A negated register is an [`Operand::Not`].
    Not,
    /// A suffix, with its dot: the selector of `r.b0` in a video instruction, or the `.unified` after an address.
    Suffix(Box<str>),
    /// `0xFF00(v)` in an initial value: the byte with this index of an address.
    Byte(u8),
}
