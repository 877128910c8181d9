//! Turns a description's values into bytes and pointers, and makes its buffers and tensor maps.

use super::{Buffer, Description, Tensor, Value};
use crate::cli::elements::{open, unreadable};
use crate::device::{Backend, Parameter, require_memory, reserve_host_memory};
use crate::emu::tensor_map::TensorMap;
use crate::error::{Error, Result};
use crate::lab::catalog::{HostBuffer, Role};
use std::collections::HashMap;
use std::io::Read;
use std::ops::Range;
use std::path::Path;
use toml::Spanned;

/// What a value is given to.
#[derive(Clone, Copy)]
pub struct Receiver<'a> {
    /// The alignment that the PTX declares for it, or 1 if it declares none.
    pub align: u64,
    pub check_size: SizeCheck<'a>,
}

impl Receiver<'_> {
    /// A `CUtensorMap` is aligned to 64 bytes in CUDA 12 and to 128 in CUDA 13, and so is a structure that holds one.
    fn tensor_map_align(self) -> u64 {
        if self.align == 128 { 128 } else { 64 }
    }
}

/// Refuses a value that would take this many bytes, before they are read or allocated.
type SizeCheck<'a> = &'a dyn Fn(u64) -> Result<()>;

fn read(path: &Path, check_size: SizeCheck) -> Result<Vec<u8>> {
    let mut reader = open(path)?;
    let length = path.metadata().map_or(0, |file| file.len());
    check_size(length)?;
    // A pipe has no known length, so the size is checked again as its data arrives.
    let mut bytes = Vec::with_capacity(length as usize);
    while reader.by_ref().take(1 << 26).read_to_end(&mut bytes).map_err(|error| unreadable(path, &error))? > 0 {
        if bytes.len() as u64 > length {
            check_size(bytes.len() as u64)?;
        }
    }
    Ok(bytes)
}

/// The indices of a table's entries, by name.
struct Indices<'a>(HashMap<&'a str, usize>);

impl<'a> Indices<'a> {
    fn of<T>(table: &'a [(Spanned<String>, T)]) -> Self {
        Self(table.iter().map(|(name, _)| name.get_ref().as_str()).zip(0..).collect())
    }

    fn find(&self, name: &str, what: &str) -> Result<usize, String> {
        self.0.get(name).copied().ok_or_else(|| {
            let mut known = Vec::from_iter(self.0.keys().copied());
            known.sort_unstable();
            let known = if known.is_empty() { "none".to_owned() } else { known.join(", ") };
            format!("there is no {what} `{name}`; the job has {known}")
        })
    }
}

pub struct Resolver<'a> {
    description: &'a Description,
    buffers: Indices<'a>,
    tensor_maps: Indices<'a>,
    /// The span, the buffer and the offset of each pointer so far. They are checked once the buffers' sizes are known.
    pointers: Vec<(Range<usize>, usize, u64)>,
}

/// A job's buffers, and the contents of those that hold pointers or tensor maps.
pub type Buffers = (Vec<HostBuffer>, Vec<(usize, Parameter)>);

impl<'a> Resolver<'a> {
    pub fn new(description: &'a Description) -> Self {
        let (buffers, tensor_maps) = (Indices::of(&description.buffers), Indices::of(&description.tensor_maps));
        Self { description, buffers, tensor_maps, pointers: Vec::new() }
    }

    pub fn value(&mut self, value: &Spanned<Value>, receiver: Receiver) -> Result<Parameter> {
        self.aligned(value, receiver).map(|(parameter, _)| parameter)
    }

    /// A value, and its alignment as a member of a structure.
    fn aligned(&mut self, value: &Spanned<Value>, receiver: Receiver) -> Result<(Parameter, u64)> {
        let (description, check_size) = (self.description, receiver.check_size);
        let mistake = |message: String| description.mistake(value.span(), message);
        Ok(match value.get_ref() {
            Value::Numbers { bytes, width, .. } => (Parameter::Value(bytes.clone()), *width),
            &Value::Pointer { ref buffer, offset } => {
                let buffer = self.buffers.find(buffer, "buffer").map_err(mistake)?;
                self.pointers.push((value.span(), buffer, offset));
                (Parameter::Pointer { buffer, byte_offset: offset }, 8)
            }
            Value::TensorMap(name) => {
                let index = self.tensor_maps.find(name, "tensor map").map_err(mistake)?;
                (Parameter::TensorMap(index), receiver.tensor_map_align())
            }
            Value::File(path) => {
                let bytes = read(&description.path(value.span(), path), check_size);
                (Parameter::Value(description.at(value.span(), bytes)?), 1)
            }
            Value::Zeros(bytes) => {
                description.at(value.span(), check_size(*bytes))?;
                (Parameter::Value(vec![0; *bytes as usize]), 1)
            }
            Value::Structure(members) => self.structure(members, receiver)?,
        })
    }

    /// Lays out a structure as C does: each member starts at a multiple of its alignment, and the size is a multiple of
    /// the largest alignment. A structure with no pointer and no tensor map becomes plain bytes.
    fn structure(&mut self, members: &[Spanned<Value>], receiver: Receiver) -> Result<(Parameter, u64)> {
        fn push(parts: &mut Vec<Parameter>, part: Parameter) {
            match (parts.last_mut(), part) {
                (Some(Parameter::Value(bytes)), Parameter::Value(more)) => bytes.extend(more),
                (_, part) => parts.push(part),
            }
        }
        let padding = |size: u64, align: u64| Parameter::Value(vec![0; (size.next_multiple_of(align) - size) as usize]);
        let (mut parts, mut size, mut largest) = (Vec::new(), 0u64, 1);
        for member in members {
            let check_size = &|bytes| (receiver.check_size)(size.saturating_add(bytes));
            let (part, align) = self.aligned(member, Receiver { check_size, ..receiver })?;
            push(&mut parts, padding(size, align));
            (size, largest) = (size.next_multiple_of(align) + part.size(), largest.max(align));
            push(&mut parts, part);
        }
        push(&mut parts, padding(size, largest));
        Ok((if parts.len() == 1 { parts.remove(0) } else { Parameter::Structure(parts) }, largest))
    }

    /// The role and the first contents of one buffer.
    fn buffer(&mut self, name: &Spanned<String>, buffer: &Buffer, check_size: SizeCheck) -> Result<(Role, Parameter)> {
        let refuse = |message: &str| Err(self.description.mistake(name.span(), message));
        let is_const = buffer.is_const.unwrap_or(buffer.value.is_some() && buffer.to.is_none());
        let has_contents = buffer.from.is_some() || buffer.value.is_some();
        let role = match (has_contents, buffer.to.is_some()) {
            (_, true) if is_const => return refuse("a `const` buffer is no output, so it cannot have `to`"),
            _ if is_const => Role::Const,
            (true, true) => Role::InOut,
            (true, false) => Role::In,
            (false, true) => Role::Out,
            (false, false) => Role::Scratch,
        };
        let value = match (&buffer.from, &buffer.value, &buffer.bytes) {
            (Some(_), Some(_), _) => return refuse("a buffer has `from` or `value`, but not both"),
            (Some(path), None, _) => &Spanned::new(path.span(), Value::File(path.get_ref().clone())),
            (None, Some(value), _) => value,
            (None, None, Some(bytes)) => &Spanned::new(bytes.span(), Value::Zeros(bytes.get_ref().0)),
            (None, None, None) => return refuse("a buffer needs `from`, `bytes` or `value`"),
        };
        let contents = self.value(value, Receiver { align: 1, check_size })?;
        let size = contents.size();
        if let Some(bytes) = buffer.bytes.as_ref().filter(|bytes| bytes.get_ref().0 != size) {
            let advice = "leave `bytes` out, or add zeros as in value = [\"file:x.bin\", \"zeros:4096\"]";
            return Err(self.description.mistake(bytes.span(), format!("the contents have {size} bytes; {advice}")));
        }
        Ok((role, contents))
    }

    /// Reads the buffers' files, once every other value has been resolved. Fails if the buffers do not fit the host or
    /// `device`, or if a pointer lies outside its buffer.
    pub fn buffers(&mut self, device: &dyn Backend) -> Result<Buffers> {
        // Besides the first contents, the host holds the downloaded result and, on the emulator, the device's copy.
        let further_copies = 1 + u64::from(device.is_emulated());
        let (mut buffers, mut tables, mut taken) = (Vec::new(), Vec::new(), 0u64);
        for (name, buffer) in &self.description.buffers {
            let check_size = |bytes: u64| {
                let total = taken.saturating_add(bytes);
                require_memory(device, total).and_then(|()| reserve_host_memory(bytes + total * further_copies))
            };
            let (role, contents) = self.buffer(name, buffer, &check_size)?;
            let size = contents.size();
            let bytes = match contents {
                Parameter::Value(bytes) => bytes,
                table => {
                    tables.push((buffers.len(), table));
                    vec![0; size as usize]
                }
            };
            buffers.push(HostBuffer { role, bytes });
            taken += size;
        }
        for (span, buffer, offset) in self.pointers.drain(..) {
            let (name, size) = (self.description.buffers[buffer].0.get_ref(), buffers[buffer].bytes.len() as u64);
            if offset > size {
                let message = format!("the offset {offset} is past the end of the buffer `{name}`, of {size} bytes");
                return Err(self.description.mistake(span, message));
            }
        }
        Ok((buffers, tables))
    }

    /// A tensor map, whose address is an offset, and the index of its buffer among `buffers`.
    fn tensor_map(&self, tensor: &Tensor, buffers: &[HostBuffer]) -> Result<(usize, TensorMap), String> {
        let &Value::Pointer { ref buffer, offset } = tensor.buffer.get_ref() else {
            return Err("its `buffer` must be a pointer, such as \"buf:data\"".into());
        };
        let (index, element, sizes) = (self.buffers.find(buffer, "buffer")?, tensor.element, &tensor.sizes);
        let packed = sizes.iter().take(sizes.len().saturating_sub(1)).scan(element.bytes(), |stride, &size| {
            *stride = stride.saturating_mul(size);
            Some(*stride)
        });
        let map = TensorMap {
            element,
            address: offset,
            sizes: sizes.clone(),
            strides: tensor.strides.clone().unwrap_or_else(|| packed.collect()),
            box_sizes: tensor.box_sizes.clone(),
            element_strides: tensor.element_strides.clone().unwrap_or_else(|| vec![1; sizes.len()]),
            swizzle: tensor.swizzle,
            fetches_lines: false,
        };
        map.check()?;
        let steps = sizes.iter().zip([element.bytes()].into_iter().chain(map.strides.iter().copied()));
        let last: u128 = steps.map(|(&size, stride)| u128::from(size - 1) * u128::from(stride)).sum();
        let (end, size) = (u128::from(offset) + last + u128::from(element.bytes()), buffers[index].bytes.len());
        if end > size as u128 {
            return Err(format!("the tensor ends at byte {end} of the buffer `{buffer}`, which has {size} bytes"));
        }
        Ok((index, map))
    }

    /// The job's tensor maps, each with the index of its buffer among `buffers`.
    pub fn tensor_maps(&self, buffers: &[HostBuffer], device: &dyn Backend) -> Result<Vec<(usize, TensorMap)>> {
        let map = |(name, tensor): &(Spanned<String>, Tensor)| {
            let wrong = |reason| Error::Input(format!("the tensor map `{}` is wrong: {reason}", name.get_ref()));
            let outcome = match device.limits().sm {
                90.. => self.tensor_map(tensor, buffers).map_err(wrong),
                sm => Err(Error::Resource(format!("tensor maps need sm_90, and {} is sm_{sm}", device.name()))),
            };
            self.description.at(name.span(), outcome)
        };
        self.description.tensor_maps.iter().map(map).collect()
    }
}
