//! Marks: comments that tell the tools what a kernel's registers hold. docs/primitives.md has their syntax.
//!
//! ```text
//! // @range x -2^30 2^30-1         a Mark, which is a statement of its own
//! add.s32 y, x, x;  // @no-wrap    a Wrap, which belongs to an instruction
//! ```

use super::{Function, Operand, Place, Register, Type};

/// What an instruction's `@no-wrap` or `@wraps` comment says about overflow.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Wrap {
    /// `@no-wrap`: the exact result always fits the instruction's type.
    Never,
    /// `@wraps`: the result may wrap around, on purpose.
    Intended,
}

/// A `@stage`, `@range` or `@item` comment, which describes registers at one point of a function.
#[derive(Clone, Debug)]
pub struct Mark {
    pub kind: MarkKind,
    /// The registers and constants that the mark names. In a stage mark, the element's index comes first.
    pub operands: Vec<Operand>,
    pub place: Place,
}

impl Mark {
    /// An error message, if this is a range mark of `function` and its operand's bits, `raw`, are outside the range.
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
    /// `@stage NAME FORM INDEX REGISTERS`: the registers hold the thread's element INDEX of the stage NAME.
    ///
    /// If NAME ends in `{REG}`, the mark is `numbered`: `name` is the text before the brace, and REG is the mark's last
    /// operand.
    Stage { name: String, form: String, numbered: bool },
    /// `@range REG LO HI`: the register lies in that closed range. It is read as signed if LO is negative.
    Range { low: i128, high: i128 },
    /// `@item REG`: the stages that follow belong to the item whose index is in REG, such as one transform of a batch.
    Item,
}

impl MarkKind {
    /// Checks whether this mark can belong to the stage called `stage`.
    ///
    /// Returns `None` if it cannot, and `Some(None)` if it does. A numbered mark such as `round-{r}` returns
    /// `Some(Some(3))` for `round-3`: it belongs to that stage when its register holds 3.
    pub fn names(&self, stage: &str) -> Option<Option<u64>> {
        match self {
            Self::Stage { name, numbered: true, .. } => stage.strip_prefix(name)?.parse().ok().map(Some),
            Self::Stage { name, .. } => (name == stage).then_some(None),
            _ => None,
        }
    }

    /// The name to show for a stage mark in a list of stages. `round-{r}` is shown as `round-N`.
    pub fn label(&self) -> Option<String> {
        let Self::Stage { name, numbered, .. } = self else { return None };
        Some(if *numbered { format!("{name}N") } else { name.clone() })
    }
}
