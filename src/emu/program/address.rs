//! Addresses: how an operation names memory, and how a generic address resolves to a state space.

use crate::ptx::ast::Space;

/// The generic address at which a state space starts. Shared, local, constant and parameter memory each have a window
/// of 2^32 bytes, below all buffers. For global memory it is 0, because a global address is already generic.
pub const fn window(space: Space) -> u64 {
    (space as u64) << 36
}

/// The position of a variable's tag in its address.
///
/// With [`Options::bound_variables`](crate::emu::Options::bound_variables), each variable outside global memory has a
/// number, its tag, in the bits of its address that no state space needs. Pointer arithmetic keeps the tag, so a
/// checker can tell which variable an access was meant for. The machine ignores it.
pub const TAG_SHIFT: u32 = 20;

/// A resolved address: a state space, and a byte address within it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Location {
    pub space: Space,
    pub address: u64,
}

/// The fixed part of an operand `[base + offset]`. The 64-bit base comes from two of the operation's inputs.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Address {
    /// The state space, or `None` for a generic address.
    pub space: Option<Space>,
    pub offset: i64,
    /// Whether the address may carry a variable's [tag](TAG_SHIFT).
    pub is_tagged: bool,
}

impl Address {
    /// The bits that remain of an address outside global memory, once its tag is removed.
    #[inline(always)]
    pub fn mask(self) -> u32 {
        if self.is_tagged { (1 << TAG_SHIFT) - 1 } else { u32::MAX }
    }

    /// The low word of the address whose base is `base`, with its tag.
    #[inline(always)]
    pub fn pointer(self, base: u64) -> u32 {
        base.wrapping_add_signed(self.offset) as u32
    }

    /// The location that this address refers to when its base is `base`.
    #[inline(always)]
    pub fn resolve(self, base: u64) -> Location {
        let full = base.wrapping_add_signed(self.offset);
        let in_window = || Space::ALL.into_iter().find(|&space| window(space) >> 32 == full >> 32);
        // As on a GPU, `ld.global` can read constants and parameters through their generic addresses.
        let space = match self.space {
            None => in_window(),
            Some(Space::Global) => in_window().filter(|space| matches!(space, Space::Const | Space::Param)),
            named => named,
        };
        let space = space.unwrap_or(Space::Global);
        // Every space but global memory has 32-bit addresses, and nvcc relies on them wrapping around.
        Location { space, address: if space == Space::Global { full } else { full & u64::from(self.mask()) } }
    }
}
