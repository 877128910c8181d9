//! Kernel launches, first described and then bound to a device.
//!
//! Each kernel's module builds a [`LaunchSpec`] in one function. The library binds that description to its own buffers,
//! and the research tools bind the same description to theirs, so the tools always examine the launch that ships.

use super::{Backend, Geometry, Kernel, RawBuffer};
use crate::emu::tensor_map::{self, TensorMap};
use crate::error::Result;
use std::ops::Range;

/// One parameter of a [`LaunchSpec`], or any other value whose bytes depend on where the buffers lie.
#[derive(Clone, Debug, PartialEq)]
pub enum Parameter {
    /// A pointer into the buffer with this index in the list that is given to [`LaunchSpec::bind`].
    Pointer { buffer: usize, byte_offset: u64 },
    /// A number or a structure that is passed by value, as little-endian bytes.
    Value(Vec<u8>),
    /// The tensor map with this index in [`Targets::tensor_maps`].
    TensorMap(usize),
    /// The bytes of each part in turn. Padding is a part like any other.
    Structure(Vec<Parameter>),
}

/// What parameters refer to by index, on one device.
#[derive(Clone, Copy)]
pub struct Targets<'a, 'b> {
    pub buffers: &'b [&'a RawBuffer],
    pub tensor_maps: &'b [[u8; tensor_map::BYTES]],
}

impl Parameter {
    /// The size in bytes.
    pub fn size(&self) -> u64 {
        match self {
            Self::Pointer { .. } => 8,
            Self::Value(bytes) => bytes.len() as u64,
            Self::TensorMap(_) => tensor_map::BYTES as u64,
            Self::Structure(parts) => parts.iter().map(Self::size).sum(),
        }
    }

    /// Adds `offset` to the index of every tensor map in it.
    pub fn renumber_tensor_maps(&mut self, offset: usize) {
        match self {
            Self::TensorMap(index) => *index += offset,
            Self::Structure(parts) => parts.iter_mut().for_each(|part| part.renumber_tensor_maps(offset)),
            Self::Pointer { .. } | Self::Value(_) => {}
        }
    }

    /// The bytes that a kernel sees.
    pub fn bytes(&self, targets: Targets) -> Vec<u8> {
        self.encode(&|buffer| targets.buffers[buffer].address(), targets.tensor_maps)
    }

    fn encode(&self, address_of: &dyn Fn(usize) -> u64, tensor_maps: &[[u8; tensor_map::BYTES]]) -> Vec<u8> {
        match self {
            Self::Pointer { buffer, byte_offset } => (address_of(*buffer) + byte_offset).to_le_bytes().to_vec(),
            Self::Value(bytes) => bytes.clone(),
            Self::TensorMap(index) => tensor_maps[*index].to_vec(),
            Self::Structure(parts) => parts.iter().flat_map(|part| part.encode(address_of, tensor_maps)).collect(),
        }
    }
}

/// Encodes tensor maps for `device`. Each comes with the index of its buffer, and its address is an offset into that.
pub fn encode_tensor_maps(
    device: &(impl Backend + ?Sized),
    maps: &[(usize, TensorMap)],
    address_of: impl Fn(usize) -> u64,
) -> Result<Vec<[u8; tensor_map::BYTES]>> {
    let encode = |(buffer, map): &(usize, TensorMap)| {
        device.encode_tensor_map(&TensorMap { address: address_of(*buffer) + map.address, ..map.clone() })
    };
    maps.iter().map(encode).collect()
}

/// A launch that belongs to no device yet: the kernel's entry, the grid, and the parameters in order.
#[derive(Clone, Debug)]
pub struct LaunchSpec {
    pub entry: String,
    pub geometry: Geometry,
    pub parameters: Vec<Parameter>,
    /// The tensor maps of a built-in kernel's launch, as [`encode_tensor_maps`] takes them. A job keeps those of all
    /// its launches in one list instead.
    pub tensor_maps: Vec<(usize, TensorMap)>,
}

impl LaunchSpec {
    pub fn new(entry: &str, geometry: Geometry) -> Self {
        Self { entry: entry.to_owned(), geometry, parameters: Vec::new(), tensor_maps: Vec::new() }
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
        self.bind_to(kernel, Targets { buffers, tensor_maps: &[] })
    }

    /// Makes a launch of `kernel` on `device`, whose pointers and own tensor maps point into `buffers`.
    pub fn bind_on<'a>(
        &self,
        device: &dyn Backend,
        kernel: &'a Kernel,
        buffers: &[&'a RawBuffer],
    ) -> Result<Launch<'a>> {
        let tensor_maps = encode_tensor_maps(device, &self.tensor_maps, |buffer| buffers[buffer].address())?;
        Ok(self.bind_to(kernel, Targets { buffers, tensor_maps: &tensor_maps }))
    }

    /// Makes a launch of `kernel`, whose pointers and tensor maps are those of `targets`.
    pub fn bind_to<'a>(&self, kernel: &'a Kernel, targets: Targets<'a, '_>) -> Launch<'a> {
        let arguments = self.parameters.iter().map(|parameter| parameter.bytes(targets)).collect();
        Launch { kernel, geometry: self.geometry, arguments, regions: &[] }
    }

    /// Makes a launch of `kernel`, whose pointers point into `regions`.
    pub(super) fn bind_regions<'a>(
        &self,
        device: &dyn Backend,
        kernel: &'a Kernel,
        regions: &'a [Region],
    ) -> Result<Launch<'a>> {
        let address_of = |buffer: usize| regions[buffer].addresses.start;
        let tensor_maps = encode_tensor_maps(device, &self.tensor_maps, address_of)?;
        let arguments = self.parameters.iter().map(|parameter| parameter.encode(&address_of, &tensor_maps)).collect();
        Ok(Launch { kernel, geometry: self.geometry, arguments, regions })
    }
}

/// Memory that some work reads, or may write as well.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Region {
    pub addresses: Range<u64>,
    pub is_written: bool,
}

impl Region {
    /// Whether the order of two pieces of work matters, if one uses this region and the other uses `other`.
    pub fn conflicts_with(&self, other: &Self) -> bool {
        let (ours, theirs) = (&self.addresses, &other.addresses);
        (self.is_written || other.is_written) && ours.start.max(theirs.start) < ours.end.min(theirs.end)
    }
}

/// A launch that a stream can queue. It borrows its kernel and its buffers, so none can be freed while it exists.
pub struct Launch<'a> {
    pub(super) kernel: &'a Kernel,
    pub(super) geometry: Geometry,
    /// The bytes of each parameter.
    pub(super) arguments: Vec<Vec<u8>>,
    /// The memory that it uses, if that is known. The emulator checks that no other stream may be using it.
    pub(super) regions: &'a [Region],
}
