//! Marks.

use super::{Function, Operand, Place, Register, Type};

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

impl Mark {
    /// What is wrong if this is a range mark of `function`, and its operand holds the bits `raw`.
    #[inline]
    pub fn broken_range(&self, function: &Function, raw: u64) -> Option<String> {
        let MarkKind::Range { low, high } = self.kind else { return None };
        let register = function.register(&self.operands[0]);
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
