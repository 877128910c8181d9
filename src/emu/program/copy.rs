//! The kinds of asynchronous copy.

use super::address::Address;
use super::operation::Atomic;
use crate::ptx::ast::{Class, Type};
use crate::ptx::isa::{Op, Pure};

/// The copies that a thread commits in groups. Each kind has groups of its own.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Group {
    /// `cp.async`.
    Plain,
    /// Bulk copies to global memory.
    Bulk,
}

/// `cp.async.bulk` or `cp.reduce.async.bulk`, with or without `.tensor`.
///
/// Its inputs are the destination, the source and the `mbarrier`'s address, then the mask of the receiving blocks, and
/// then the number of bytes or the coordinates. For a tensor, the end in global memory is the address of its map.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Bulk {
    pub to: Address,
    pub from: Address,
    /// The `mbarrier` that counts the bytes of a copy to shared memory. A copy to global memory joins a group instead.
    pub mbarrier: Option<Address>,
    pub is_tensor: bool,
    /// Whether each block in the mask receives the data, at the same offsets as the destination and the `mbarrier`.
    pub is_multicast: bool,
    /// How the data is combined with the destination's, if it does not replace it.
    pub reduction: Option<Reduction>,
    /// The type of the elements of a reduction, unless a tensor map gives it.
    pub ty: Type,
}

impl Bulk {
    /// The index of the input that holds the mask.
    pub const MASK: usize = 6;
    /// The index of the input that holds the number of bytes or the first coordinate.
    pub const EXTENT: usize = 7;
}

/// The operation of `cp.reduce.async.bulk`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Reduction {
    Apply(Op),
    Increment,
    Decrement,
}

impl Reduction {
    /// What it does to each element of type `ty`, if the emulator has that.
    pub fn on(self, ty: Type) -> Option<Atomic> {
        match self {
            _ if ty.bits < 32 || ty.class == Class::Float => None,
            Self::Apply(op @ (Op::And | Op::Or | Op::Xor)) => {
                Pure::of(op, Type { class: Class::Bits, ..ty }).map(Atomic::Apply)
            }
            Self::Apply(op) => Pure::of(op, ty).map(Atomic::Apply),
            Self::Increment => (ty == Type::U32).then_some(Atomic::Increment),
            Self::Decrement => (ty == Type::U32).then_some(Atomic::Decrement),
        }
    }
}
