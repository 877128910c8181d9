//! Addresses: how an operation names memory, and how a generic address resolves to a state space.

use crate::ptx::ast::Space;

/// The generic address at which a state space starts. Shared, local, constant and parameter memory each have a window
/// of 2^32 bytes, below all buffers. For global memory it is 0, because a global address is already generic.
pub const fn window(space: Space) -> u64 {
    (space as u64) << 36
}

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
}

impl Address {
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
        Location { space, address: if space == Space::Global { full } else { full & 0xFFFF_FFFF } }
    }
}
