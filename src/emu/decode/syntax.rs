//! Helpers for reading an instruction's suffixes and operands.

use crate::emu::program::{Ordering, Scope, Semantics};
use crate::ptx::ast::{Operand, Space, Type};
use crate::ptx::isa::Op;

/// The suffixes with which `atom`, `red` and `redux` combine two values, and the pure instruction for each.
pub const COMBINING: [(&str, Op); 6] =
    [("add", Op::Add), ("min", Op::Min), ("max", Op::Max), ("and", Op::And), ("or", Op::Or), ("xor", Op::Xor)];

/// The result of decoding part of an instruction. The error message is shown after the instruction's mnemonic.
pub type Decoded<T = ()> = Result<T, String>;

/// The suffixes of a mnemonic that have not been consumed yet: at first `global`, `v2` and `u32` for
/// `ld.global.v2.u32`. Each method removes the suffix that it matches. If any is left at the end, the instruction is
/// refused.
pub struct Suffixes<'a>(pub Vec<&'a str>);

impl<'a> Suffixes<'a> {
    /// Removes the first suffix for which `meaning` returns a value, and returns that value.
    pub fn find<T>(&mut self, meaning: impl Fn(&'a str) -> Option<T>) -> Option<T> {
        let (index, found) = self.0.iter().enumerate().find_map(|(index, suffix)| Some((index, meaning(suffix)?)))?;
        self.0.remove(index);
        Some(found)
    }

    /// Removes and returns the first suffix that is one of `names`.
    pub fn any_of(&mut self, names: &[&str]) -> Option<&'a str> {
        self.find(|suffix| names.contains(&suffix).then_some(suffix))
    }

    /// Removes the suffix `name`, and returns whether it was there.
    pub fn has(&mut self, name: &str) -> bool {
        self.any_of(&[name]).is_some()
    }

    /// Removes the first suffix that is named in `choices`, and returns the value paired with it.
    pub fn choice<T: Copy>(&mut self, choices: &[(&str, T)]) -> Option<T> {
        self.find(|suffix| choices.iter().find(|choice| choice.0 == suffix).map(|choice| choice.1))
    }

    /// Removes and returns the first type suffix.
    pub fn ty(&mut self) -> Decoded<Type> {
        self.find(Type::named).ok_or_else(|| "it needs a type".to_owned())
    }

    /// Removes and returns the first state space. `shared::cluster` is shared memory too, with a wider
    /// [`Reach`](crate::emu::program::Reach).
    pub fn space(&mut self) -> Option<Space> {
        self.find(|suffix| match suffix {
            "shared::cta" | "shared::cluster" => Some(Space::Shared),
            "param::entry" | "param::func" => Some(Space::Param),
            _ => Space::named(suffix),
        })
    }

    /// Removes and returns the memory semantics and the scope. `default` is the instruction's semantics if it names
    /// none.
    pub fn ordering(&mut self, default: Semantics) -> Ordering {
        use Semantics::*;
        let scope = self.choice(&[("cta", Scope::Block), ("cluster", Scope::Cluster)]);
        self.any_of(&["gpu", "sys"]);
        let semantics = self.choice(&[
            ("weak", Weak),
            ("volatile", Volatile),
            ("relaxed", Relaxed),
            ("acquire", Acquire),
            ("release", Release),
            ("acq_rel", AcquireRelease),
        ]);
        Ordering { semantics: semantics.unwrap_or(default), scope: scope.unwrap_or(Scope::Device) }
    }
}

/// The error for an instruction, or a form of one, that the emulator does not implement.
pub fn unsupported<T>() -> Decoded<T> {
    Err("the emulator does not support this instruction; docs/emulator.md lists those it does".to_owned())
}

/// The operands as an array, or an error if there are not exactly `N`.
pub fn exactly<const N: usize>(operands: &[Operand]) -> Decoded<&[Operand; N]> {
    operands.try_into().map_err(|_| format!("it takes {N} operands, not {}", operands.len()))
}
