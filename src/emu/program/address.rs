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

/// The position of a block's rank in a shared address.
///
/// In a kernel that uses `mapa` or `getctarank`, the top five bits of a shared address say whose shared memory it
/// means. They hold 1 more than that block's rank in the cluster, or 0 for whichever block uses the address.
pub const RANK_SHIFT: u32 = 27;

/// The blocks whose shared memory an address may refer to.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Reach {
    /// The executing block, in a kernel whose addresses have no [rank](RANK_SHIFT).
    Unranked,
    /// The executing block, as with `.shared::cta`.
    Block,
    /// Any block of the cluster, as with `.shared::cluster` or a generic address.
    Cluster,
}

/// A resolved address: a state space, and a byte address within it. The shared memories of a cluster's blocks lie one
/// after another in one such space.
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
    pub reach: Reach,
}

impl Address {
    /// The bits that remain of an address outside global memory, once its tag and its rank are removed.
    #[inline(always)]
    pub fn mask(self) -> u32 {
        if self.is_tagged { (1 << TAG_SHIFT) - 1 } else { self.below_rank() }
    }

    /// The bits of a shared address that are not its rank.
    #[inline(always)]
    pub fn below_rank(self) -> u32 {
        if self.reach == Reach::Unranked { u32::MAX } else { (1 << RANK_SHIFT) - 1 }
    }

    /// The rank of the block that a shared address names, or `None` if it means the executing block.
    #[inline(always)]
    pub fn rank(self, base: u64) -> Option<usize> {
        (((self.pointer(base) & !self.below_rank()) >> RANK_SHIFT) as usize).checked_sub(1)
    }

    /// The low word of the address whose base is `base`, with its tag.
    #[inline(always)]
    pub fn pointer(self, base: u64) -> u32 {
        base.wrapping_add_signed(self.offset) as u32
    }

    /// The [pointer](Self::pointer) without its rank, once the address is known to be in `space`.
    #[inline(always)]
    pub fn pointer_in(self, space: Space, base: u64) -> u32 {
        self.pointer(base) & if space == Space::Shared { self.below_rank() } else { u32::MAX }
    }

    /// The location that this address refers to when its base is `base`. In shared memory, that is the offset within a
    /// block's own; `Placement::locate` adds the block.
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
