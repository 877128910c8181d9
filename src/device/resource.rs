//! What a back end hands out: buffers and kernels. Each wraps a value whose type only that back end knows.

use crate::error::{Error, Result};
use std::any::Any;

/// A back end's private state behind a buffer or a kernel.
#[derive(Debug)]
pub struct Handle(Box<dyn Any + Send + Sync>);

impl Handle {
    pub(super) fn new(state: impl Any + Send + Sync) -> Self {
        Self(Box::new(state))
    }

    pub(super) fn get<T: Any>(&self) -> Result<&T> {
        downcast(&*self.0)
    }
}

/// A back end's own type behind one of the interface's.
pub fn downcast<T: Any>(value: &dyn Any) -> Result<&T> {
    value.downcast_ref().ok_or_else(|| Error::Resource("a buffer, kernel or event belongs to another back end".into()))
}

/// Device memory or pinned host memory, freed when dropped.
#[derive(Debug)]
pub struct RawBuffer {
    pub(super) address: u64,
    pub(super) bytes: u64,
    /// Whether it is host memory. Its address is then a pointer of the host, aligned to 8 bytes.
    pub(super) is_pinned: bool,
    pub(super) handle: Handle,
}

impl RawBuffer {
    /// Device memory that `owner` keeps alive.
    pub(super) fn on_device(address: u64, bytes: u64, owner: impl Any + Send + Sync) -> Self {
        Self { address, bytes, is_pinned: false, handle: Handle::new(owner) }
    }

    pub fn bytes(&self) -> u64 {
        self.bytes
    }

    pub fn address(&self) -> u64 {
        self.address
    }

    /// The address of `bytes` bytes at `offset`, if they lie inside the buffer.
    pub(super) fn address_of(&self, offset: u64, bytes: u64) -> Result<u64> {
        if offset.checked_add(bytes).is_none_or(|end| end > self.bytes) {
            let size = self.bytes;
            return Err(Error::Resource(format!("{bytes} bytes at offset {offset} do not fit a buffer of {size}")));
        }
        Ok(self.address + offset)
    }
}

/// A kernel that a back end has compiled and loaded.
pub struct Kernel(pub(super) Handle);

/// A `.global` or `.const` variable of a loaded module.
pub struct ModuleVariable {
    /// Its name in the PTX.
    pub name: String,
    /// Its bytes, for a stream to copy to and from. This keeps the module's memory alive.
    pub memory: RawBuffer,
    pub is_constant: bool,
    /// Whether the PTX gives it an initial value. If not, it starts as zeros.
    pub has_initial_value: bool,
}
