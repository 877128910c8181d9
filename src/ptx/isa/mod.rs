//! The pure instructions: those whose results depend on their operands alone.
//!
//! Operand widths follow from the signature of an instruction's Rust function, so the linker's folding, the emulator's
//! decoder and its lane loops cannot disagree.

mod exact;
mod meaning;
mod table;

pub use meaning::{Kind, MAX_INPUTS, MAX_OUTPUTS, Meaning, Outputs, Visitor};
pub use table::Op;

use super::ast::Type;
use std::collections::HashMap;
use std::sync::LazyLock;
use table::{Suffix, TABLE};

/// A mnemonic's parts in one order. ptxas takes the modifiers in any, and so do people.
fn ordered(opcode: &str) -> Vec<&str> {
    let mut parts: Vec<_> = opcode.split('.').collect();
    parts[1..].sort_by_key(|part| Type::named(part).is_none().then_some(*part));
    parts
}

/// One form of a pure instruction, such as `mad.lo.cc.u32`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Pure {
    op: Op,
    suffix: Suffix,
}

/// The operands of a [`Pure`], in the order that PTX writes them, with the flag last.
#[derive(Clone, Copy, Debug)]
pub struct Signature {
    pub inputs: &'static [Kind],
    pub outputs: &'static [Kind],
}

impl Pure {
    /// The form of `op` with this type, if PTX has one.
    pub fn of(op: Op, ty: Type) -> Option<Self> {
        TABLE[op as usize].2.iter().find(|suffix| suffix.ty() == ty).map(|&suffix| Self { op, suffix })
    }

    /// The form with this whole mnemonic.
    pub fn named(opcode: &str) -> Option<Self> {
        static FORMS: LazyLock<HashMap<String, Pure>> =
            LazyLock::new(|| Pure::all().map(|pure| (ordered(&pure.to_string()).join("."), pure)).collect());
        FORMS.get(opcode).or_else(|| FORMS.get(&ordered(opcode).join("."))).copied()
    }

    /// Every form.
    pub fn all() -> impl Iterator<Item = Self> {
        TABLE.iter().flat_map(|&(op, _, suffixes)| suffixes.iter().map(move |&suffix| Self { op, suffix }))
    }

    pub fn op(self) -> Op {
        self.op
    }

    pub fn ty(self) -> Type {
        self.suffix.ty()
    }

    pub fn signature(self) -> Signature {
        struct Describe;
        impl Visitor for Describe {
            type Output = Signature;
            fn visit<A, M: Meaning<A>>(self, _: M) -> Signature {
                Signature { inputs: M::INPUTS, outputs: M::Output::KINDS }
            }
        }
        self.visit(Describe)
    }

    /// The result for one thread.
    pub fn apply(self, inputs: &[u32]) -> [u32; MAX_OUTPUTS] {
        struct Apply([u32; MAX_INPUTS]);
        impl Visitor for Apply {
            type Output = [u32; MAX_OUTPUTS];
            fn visit<A, M: Meaning<A>>(self, meaning: M) -> Self::Output {
                meaning.call(&self.0)
            }
        }
        let mut words = [0; MAX_INPUTS];
        words[..inputs.len()].copy_from_slice(inputs);
        self.visit(Apply(words))
    }
}

impl std::fmt::Display for Pure {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match TABLE[self.op as usize].1 {
            name if name.contains("16x2") => f.write_str(name),
            name if name.contains('*') => f.write_str(&name.replace('*', &self.ty().to_string())),
            name => write!(f, "{name}.{}", self.ty()),
        }
    }
}
