//! The statements of a function's body: instructions, labels and marks.

use super::{LabelId, Mark, Operand, Place, Wrap};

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
    /// The predicate of `@p` or `@!p`: an [`Operand::Register`] or an [`Operand::Not`], or rarely a special register.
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
