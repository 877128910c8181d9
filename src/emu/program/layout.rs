//! Where a kernel's variables lie in memory, and their initial values.

use super::address::TAG_SHIFT;
use crate::ptx::ast::Space;

/// Where a variable is stored: its state space, and its offset and size there.
#[derive(Clone, Debug)]
pub struct Home {
    pub name: String,
    pub space: Space,
    pub offset: u64,
    pub bytes: u64,
    /// The variable's [tag](TAG_SHIFT), or 0 if it has none.
    pub tag: u32,
}

impl Home {
    /// The variable's address as the kernel sees it. For a global variable, it is relative to the module's buffer.
    pub fn pointer(&self) -> u64 {
        self.offset + (u64::from(self.tag) << TAG_SHIFT)
    }
}

/// The initial value of a `.const` or `.global` variable.
#[derive(Clone, Debug)]
pub struct Initial {
    pub space: Space,
    pub offset: u64,
    pub bytes: Vec<u8>,
    /// The positions in `bytes` that point to `.global` variables. Each holds a 64-bit offset, to which the address of
    /// those variables is added once it is known.
    pub pointers: Vec<usize>,
}

/// The memory layout and the initial values of the variables that a kernel uses. Global and constant memory hold the
/// variables of the whole module, and are laid out alike for all its kernels.
#[derive(Clone, Debug, Default)]
pub struct Layout {
    /// Every variable, including the kernel's parameters.
    pub homes: Vec<Home>,
    /// The kernel's parameters, in order.
    pub parameters: Vec<Home>,
    /// The bytes used in each state space, indexed by [`Space`]. Dynamic shared memory starts where the static part
    /// ends.
    pub bytes: [u64; Space::ALL.len()],
    /// The alignment of a frame of local memory.
    pub local_align: u64,
    /// The size of a frame of local memory, if the kernel may recurse. Each frame has every local variable.
    pub frame_bytes: Option<u64>,
    pub initial: Vec<Initial>,
}

impl Initial {
    /// The bytes, once `globals` is known to be the address of the module's `.global` variables.
    pub fn relocated(&self, globals: u64) -> Vec<u8> {
        let mut bytes = self.bytes.clone();
        for &at in &self.pointers {
            let word = bytes[at..].first_chunk_mut().expect("a pointer has 8 bytes");
            *word = u64::from_le_bytes(*word).wrapping_add(globals).to_le_bytes();
        }
        bytes
    }
}
