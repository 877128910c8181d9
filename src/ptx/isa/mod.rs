//! The pure instructions: those whose results depend only on their operands and the carry flag.
//!
//! Each has one row in `table.rs`, which gives its mnemonic, its types and the Rust function that computes it. The
//! widths of its operands come from that function's signature. The linker's constant folding, the emulator's decoder
//! and the emulator's loops over lanes all use this table, so they cannot disagree.

mod exact;
pub mod float;
mod meaning;
mod table;

pub use meaning::{Kind, MAX_INPUTS, MAX_OUTPUTS, Meaning, Outputs, Visitor};
pub use table::Op;

use super::ast::{Class, Type};
use rustc_hash::FxHashMap;
use std::sync::LazyLock;
use table::{Suffix, TABLE};

/// The parts of a mnemonic in a canonical order, since ptxas accepts modifiers in any order. The name comes first, then
/// the types as they were written, and then the other modifiers, sorted.
fn ordered(opcode: &str) -> Vec<&str> {
    let mut parts: Vec<_> = opcode.split('.').collect();
    parts[1..].sort_by_key(|part| Type::named(part).is_none().then_some(*part));
    parts
}

/// A pure instruction with its modifiers and its type, such as `mad.lo.cc.u32`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Pure {
    op: Op,
    suffix: Suffix,
}

/// The operands of a [`Pure`], in the order that PTX writes them. The carry flag, if it is used, comes last.
#[derive(Clone, Copy, Debug)]
pub struct Signature {
    pub inputs: &'static [Kind],
    pub outputs: &'static [Kind],
}

impl Pure {
    /// The instruction `op` with the type `ty`, if PTX has that combination.
    pub fn of(op: Op, ty: Type) -> Option<Self> {
        TABLE[op as usize].2.iter().find(|suffix| suffix.ty() == ty).map(|&suffix| Self { op, suffix })
    }

    /// The integer instruction with this whole mnemonic. Its modifiers may be in any order.
    pub fn named(opcode: &str) -> Option<Self> {
        static FORMS: LazyLock<FxHashMap<String, Pure>> = LazyLock::new(|| {
            let integer = Pure::all().filter(|pure| !pure.is_float());
            integer.map(|pure| (ordered(&pure.to_string()).join("."), pure)).collect()
        });
        FORMS.get(opcode).or_else(|| FORMS.get(&ordered(opcode).join("."))).copied()
    }

    /// Every pure instruction, in each of its types.
    pub fn all() -> impl Iterator<Item = Self> {
        TABLE.iter().flat_map(|&(op, _, suffixes)| suffixes.iter().map(move |&suffix| Self { op, suffix }))
    }

    pub fn op(self) -> Op {
        self.op
    }

    pub fn ty(self) -> Type {
        self.suffix.ty()
    }

    /// Whether it computes with floats. Its last input is then a [`float::Mode`], which PTX writes as modifiers.
    pub fn is_float(self) -> bool {
        self.ty().class == Class::Float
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

    /// Executes the instruction for one thread. Inputs and outputs are 32-bit words, low word first.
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
