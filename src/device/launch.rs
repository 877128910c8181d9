//! Kernel launches, first described and then bound to a device.
//!
//! Each kernel's module builds a [`LaunchSpec`] in one function. The library binds that description to its own buffers,
//! and the research tools bind the same description to theirs, so the tools always examine the launch that ships.

use super::{Geometry, Kernel, RawBuffer};

/// One parameter of a [`LaunchSpec`].
#[derive(Clone, Debug, PartialEq)]
pub enum Parameter {
    /// A pointer into the buffer with this index in the list that is given to [`LaunchSpec::bind`].
    Pointer { buffer: usize, byte_offset: u64 },
    /// A number or a structure that is passed by value, as little-endian bytes.
    Value(Vec<u8>),
}

/// A launch that belongs to no device yet: the kernel's entry, the grid, and the parameters in order.
#[derive(Clone, Debug)]
pub struct LaunchSpec {
    pub entry: String,
    pub geometry: Geometry,
    pub parameters: Vec<Parameter>,
}

impl LaunchSpec {
    pub fn new(entry: &str, geometry: Geometry) -> Self {
        Self { entry: entry.to_owned(), geometry, parameters: Vec::new() }
    }

    /// Appends a pointer to the start of each of these buffers.
    pub fn buffers(self, indices: impl IntoIterator<Item = usize>) -> Self {
        indices.into_iter().fold(self, |spec, buffer| spec.pointer(buffer, 0))
    }

    /// Appends a pointer to a place inside a buffer.
    pub fn pointer(mut self, buffer: usize, byte_offset: u64) -> Self {
        self.parameters.push(Parameter::Pointer { buffer, byte_offset });
        self
    }

    /// Appends a parameter that is passed by value.
    pub fn value(mut self, value: impl bytemuck::NoUninit) -> Self {
        self.parameters.push(Parameter::Value(bytemuck::bytes_of(&value).to_vec()));
        self
    }

    /// The buffer that the parameter with this index points into, if it is a pointer.
    pub fn buffer_of(&self, parameter: usize) -> Option<usize> {
        if let Parameter::Pointer { buffer, .. } = self.parameters.get(parameter)? { Some(*buffer) } else { None }
    }

    /// Makes a launch of `kernel`, whose pointers point into `buffers`.
    pub fn bind<'a>(&self, kernel: &'a Kernel, buffers: &[&'a RawBuffer]) -> Launch<'a> {
        let bytes = |parameter: &Parameter| match parameter {
            Parameter::Pointer { buffer, byte_offset } => {
                (buffers[*buffer].address() + byte_offset).to_le_bytes().to_vec()
            }
            Parameter::Value(bytes) => bytes.clone(),
        };
        Launch { kernel, geometry: self.geometry, arguments: self.parameters.iter().map(bytes).collect() }
    }
}

/// A launch that a stream can queue. It borrows its kernel and its buffers, so none can be freed while it exists.
pub struct Launch<'a> {
    pub(super) kernel: &'a Kernel,
    pub(super) geometry: Geometry,
    /// The bytes of each parameter.
    pub(super) arguments: Vec<Vec<u8>>,
}
