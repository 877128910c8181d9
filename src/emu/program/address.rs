//! Addresses.

use crate::ptx::ast::Space;

/// Where a space appears among generic addresses. Each has 2^32 bytes there, below every buffer.
pub const fn window(space: Space) -> u64 {
    (space as u64) << 36
}

/// A place in memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Location {
    pub space: Space,
    pub address: u64,
}

/// How to read two input slots as an address.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Address {
    /// `None` for a generic address.
    pub space: Option<Space>,
    pub offset: i64,
}

impl Address {
    /// Where it points if its two slots hold `base`.
    #[inline(always)]
    pub fn resolve(self, base: u64) -> Location {
        let full = base.wrapping_add_signed(self.offset);
        let in_window = || Space::ALL.into_iter().find(|&space| window(space) >> 32 == full >> 32);
        // As on a GPU, the windows of constants and parameters can be read as global memory.
        let space = match self.space {
            None => in_window(),
            Some(Space::Global) => in_window().filter(|space| matches!(space, Space::Const | Space::Param)),
            named => named,
        };
        let space = space.unwrap_or(Space::Global);
        // The small spaces have 32-bit addresses, and nvcc relies on their wrapping.
        Location { space, address: if space == Space::Global { full } else { full & 0xFFFF_FFFF } }
    }
}
