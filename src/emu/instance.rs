//! One loaded copy of a module's `.global` and `.const` variables. All its kernels share it, from launch to launch.

use super::global::Allocation;
use super::program::Layout;
use crate::ptx::ast::Space;
use std::sync::Arc;

#[derive(Clone)]
pub struct Instance {
    /// A buffer of global memory.
    pub globals: Arc<Allocation>,
    /// Constant memory, which only the host can write. Each launch takes a copy.
    pub constants: Arc<Allocation>,
}

impl Instance {
    /// Gives the variables their initial values. `layout` is that of any of the module's kernels, and `globals` is a
    /// new buffer with the size of its global memory.
    pub fn new(layout: &Layout, globals: Arc<Allocation>) -> Self {
        let instance = Self { globals, constants: Arc::new(Allocation::new(1, layout.bytes[Space::Const as usize])) };
        for initial in &layout.initial {
            instance.memory(initial.space).write_bytes(initial.offset, &initial.relocated(instance.globals.address()));
        }
        instance
    }

    /// The memory that holds the variables of `space`, which is global or constant memory.
    pub fn memory(&self, space: Space) -> &Arc<Allocation> {
        if space == Space::Const { &self.constants } else { &self.globals }
    }
}
