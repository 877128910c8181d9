//! Syntax.

use crate::emu::program::Action;
use crate::ptx::ast::{Operand, Space, Type};
use crate::ptx::isa::Op;

/// How `atom`, `red` and `redux` can combine values.
pub const COMBINING: [(&str, Op); 6] =
    [("add", Op::Add), ("min", Op::Min), ("max", Op::Max), ("and", Op::And), ("or", Op::Or), ("xor", Op::Xor)];

/// An error, to be shown under the instruction.
pub type Decoded<T = ()> = Result<T, String>;

/// The dotted parts of a mnemonic after its name. Each must be accounted for.
pub struct Suffixes<'a>(pub Vec<&'a str>);

impl<'a> Suffixes<'a> {
    pub fn find<T>(&mut self, meaning: impl Fn(&'a str) -> Option<T>) -> Option<T> {
        let (index, found) = self.0.iter().enumerate().find_map(|(index, suffix)| Some((index, meaning(suffix)?)))?;
        self.0.remove(index);
        Some(found)
    }

    pub fn any_of(&mut self, names: &[&str]) -> Option<&'a str> {
        self.find(|suffix| names.contains(&suffix).then_some(suffix))
    }

    pub fn has(&mut self, name: &str) -> bool {
        self.any_of(&[name]).is_some()
    }

    pub fn choice<T: Copy>(&mut self, choices: &[(&str, T)]) -> Option<T> {
        self.find(|suffix| choices.iter().find(|choice| choice.0 == suffix).map(|choice| choice.1))
    }

    pub fn ty(&mut self) -> Decoded<Type> {
        self.find(Type::named).ok_or_else(|| "it needs a type".to_owned())
    }

    /// A state space. No launch has clusters, so a cluster's shared memory is the block's.
    pub fn space(&mut self) -> Option<Space> {
        self.find(|suffix| match suffix {
            "shared::cta" | "shared::cluster" => Some(Space::Shared),
            "param::entry" | "param::func" => Some(Space::Param),
            _ => Space::named(suffix),
        })
    }

    /// Takes the memory order and scope. Returns whether other threads may use the same place meanwhile, and the
    /// fence that a release amounts to.
    pub fn ordering(&mut self) -> (bool, Option<Action>) {
        self.has("weak");
        let beyond_block = self.any_of(&["cta", "cluster", "gpu", "sys"]).is_none_or(|scope| !scope.starts_with('c'));
        let order = self.any_of(&["volatile", "relaxed", "acquire", "release", "acq_rel"]);
        (order.is_some(), matches!(order, Some("release" | "acq_rel")).then_some(Action::Fence { beyond_block }))
    }
}

pub fn unsupported<T>() -> Decoded<T> {
    Err("the emulator does not support this instruction; docs/emulator.md lists what it does".to_owned())
}

/// Exactly `N` operands.
pub fn exactly<const N: usize>(operands: &[Operand]) -> Decoded<&[Operand; N]> {
    operands.try_into().map_err(|_| format!("it takes {N} operands, not {}", operands.len()))
}
