//! Writes the operands of an inlined body, with the caller's registers and the known constants in their places.

use super::frame::{Frame, has_special_type};
use crate::ptx::ast::{Class, Instruction, Modifier, Operand};

impl Frame<'_> {
    /// An operand as the linked text writes it.
    pub fn text(&mut self, operand: &Operand) -> String {
        if let Some(value) = self.constant(operand) {
            return value.to_string();
        }
        let mut join =
            |parts: &[Operand], separator| parts.iter().map(|part| self.text(part)).collect::<Vec<_>>().join(separator);
        match operand {
            Operand::Vector(parts) => format!("{{{}}}", join(parts, ", ")),
            Operand::List(parts) => format!("({})", join(parts, ", ")),
            Operand::Pair(parts) => join(parts, "|"),
            Operand::Register(id) => self.name(*id),
            Operand::Not(id) => format!("!{}", self.name(*id)),
            Operand::Immediate(value) => value.to_string(),
            Operand::Float(float) => float.to_string(),
            Operand::Special(name) | Operand::Name(name) => name.clone(),
            // Most instructions accept a variable's address only with an offset, even if that is zero.
            Operand::Variable(id, offset) => format!("{}+{offset}", self.callee.module.variables[*id].name),
            Operand::Label(id) => {
                // Labels are numbered after the registers, because a label and a register may have the same name.
                let function = self.callee.function;
                format!("{}${}_{}", function.labels[*id], self.serial, function.registers.len() + id)
            }
            Operand::Address(base, offset) if let Operand::Variable(id, _) = **base => {
                format!("[{}]", self.text(&Operand::Variable(id, *offset)))
            }
            Operand::Address(base, offset) => format!("[{}+{offset}]", self.text(base)),
            Operand::Indexed(parts) => {
                // ptxas takes no offset on a texture's handle, not even zero.
                let text = join(parts, ", ");
                let (address, rest) = text.split_once(']').unwrap_or((&text, ""));
                format!("{}{rest}]", address.strip_suffix("+0").unwrap_or(address))
            }
            Operand::Element(parts) => format!("{}]", join(parts, "[").replacen("+0[", "[", 1)),
            Operand::Modified(inner, modifier) => {
                let inner = self.text(inner);
                match modifier {
                    Modifier::Plus(constant) => format!("{inner}+{constant}"),
                    Modifier::Minus => format!("-{inner}"),
                    Modifier::Not => format!("!{inner}"),
                    Modifier::Suffix(suffix) => format!("{inner}{suffix}"),
                    Modifier::Byte(index) => format!("{:#X}({inner})", 0xFFu64 << (8 * index)),
                }
            }
            Operand::Sink => "_".to_owned(),
        }
    }

    /// Whether `instruction` would still be valid, and mean the same, with the known value of its operand number
    /// `index` in place of the register.
    fn takes_constant(&self, instruction: &Instruction, index: usize) -> bool {
        let operand = &instruction.operands[index];
        // A vector cannot mix an integer constant with floats or with special registers.
        let is_unmixable = |leaf: &Operand| {
            matches!(leaf, Operand::Float(_) | Operand::Special(_))
                || self.callee.function.register(leaf).is_some_and(|register| register.ty.class == Class::Float)
        };
        match (instruction.name(), operand) {
            (_, Operand::Address(..) | Operand::Indexed(_) | Operand::Element(_) | Operand::Modified(..)) => false,
            // These take their coordinates, handles and addresses only in registers.
            ("tex" | "tld4" | "txq" | "suld" | "sust" | "sured" | "suq" | "istypep" | "stackrestore", _) => false,
            ("tcgen05" | "multimem" | "clusterlaunchcontrol", _) => false,
            // The position and the length of a bit field can be constants only up to 255.
            ("bfe" | "bfi", _) if index + 2 >= instruction.operands.len() => {
                self.constant(operand).is_some_and(|value| (0..256).contains(&value))
            }
            // A copy's size and the number of groups to wait for must be constants. Every other operand of `cp` may be
            // a register. A predicate there, which says to ignore the source, would become a size if it were a
            // constant.
            ("cp", _) => instruction.operands.len() == 1 || (index == 2 && !instruction.opcode.contains(".bulk")),
            // ptxas checks the range of these instructions' constants, even in code that never runs.
            ("bar" | "barrier" | "mbarrier", _) => false,
            // The video instructions, such as `vabsdiff4`, and the matrix instructions take only registers. ptxas
            // crashes on a `vote` with a constant predicate.
            (name, _) if name.starts_with('v') || name.ends_with("mma") || name.ends_with("matrix") => false,
            _ => !has_special_type(instruction) && instruction.find_leaf(is_unmixable).is_none(),
        }
    }

    /// The text of the source operand number `index` of `instruction`. Where the instruction cannot take a constant,
    /// this first moves the known value into its register.
    pub fn source(&mut self, instruction: &Instruction, index: usize) -> String {
        let (operand, mut known) = (&instruction.operands[index], Vec::new());
        operand.leaves(&mut |leaf| {
            if let &Operand::Register(id) | &Operand::Not(id) = leaf {
                known.extend(self.bindings[id].known.map(|value| (id, value)));
            }
        });
        if known.is_empty() || self.takes_constant(instruction, index) {
            return self.text(operand);
        }
        known.iter().for_each(|&(id, _)| self.forget(id, true));
        let text = self.text(operand);
        known.into_iter().for_each(|(id, value)| self.learn(id, value));
        text
    }
}
