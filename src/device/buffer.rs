//! The public buffer: u64 words that stay on a device between operations.

use super::public::Device;
use crate::device::{self, require_memory, reserve_host_memory};
use crate::error::{Error, Result};
use std::sync::Arc;

pub enum Storage {
    Host(Vec<u64>),
    Device(Arc<dyn device::Backend>, device::RawBuffer),
}

/// An array of u64 words in the memory of a [`Device`]. The memory is freed when the buffer is dropped.
///
/// Make one with [`Device::upload`] or [`Device::zeros`], and pass it to [`NttPlan::run_on`](crate::NttPlan::run_on) or
/// [`LdePlan::run_on`](crate::LdePlan::run_on) to work on data without transferring it.
pub struct Buffer {
    pub(crate) storage: Storage,
    len: usize,
}

impl Device {
    /// Allocates `len` words. They are undefined, except on the CPU, where they are zero.
    pub(crate) fn allocate(&self, len: usize) -> Result<Buffer> {
        let bytes = (len as u64).saturating_mul(8);
        let storage = match self.loader().map(|loader| &loader.device) {
            None => reserve_host_memory(bytes).map(|()| Storage::Host(vec![0; len]))?,
            Some(device) => {
                require_memory(&**device, bytes)?;
                Storage::Device(device.clone(), device.allocate(bytes.max(8))?)
            }
        };
        Ok(Buffer { storage, len })
    }

    /// Allocates a buffer on this device and copies `words` into it.
    ///
    /// # Errors
    ///
    /// If the device fails, or has too little memory.
    pub fn upload(&self, words: &[u64]) -> Result<Buffer, Error> {
        let mut buffer = self.allocate(words.len())?;
        buffer.write(0, words).map(|()| buffer)
    }

    /// Allocates a buffer of `len` zeros on this device.
    ///
    /// # Errors
    ///
    /// If the device fails, or has too little memory.
    pub fn zeros(&self, len: usize) -> Result<Buffer, Error> {
        let buffer = self.allocate(len)?;
        if let Storage::Device(device, memory) = &buffer.storage {
            // Upload one piece of zeros, and double it by copies on the device until the buffer is full.
            let (stream, mut done) = (device.stream()?, memory.bytes().min(1 << 16));
            stream.upload(memory, 0, &vec![0; done as usize])?;
            while done < memory.bytes() {
                stream.copy((memory, done), (memory, 0), done.min(memory.bytes() - done))?;
                done *= 2;
            }
            stream.download(memory, 0, &mut [0; 8])?;
        }
        Ok(buffer)
    }
}

impl Buffer {
    pub(crate) fn on_host(words: Vec<u64>) -> Self {
        Self { len: words.len(), storage: Storage::Host(words) }
    }

    /// The device memory of a buffer on a GPU or the emulator. Panics for a buffer on the CPU.
    pub(crate) fn memory(&self) -> &device::RawBuffer {
        let Storage::Device(_, memory) = &self.storage else { panic!("the buffer is the CPU's") };
        memory
    }

    /// The words of a buffer on the CPU. Panics for any other buffer.
    pub(crate) fn words(&self) -> &[u64] {
        let Storage::Host(words) = &self.storage else { panic!("the buffer is not the CPU's") };
        words
    }

    pub(crate) fn words_mut(&mut self) -> &mut [u64] {
        let Storage::Host(words) = &mut self.storage else { panic!("the buffer is not the CPU's") };
        words
    }

    /// The number of u64 words in the buffer.
    pub fn len(&self) -> usize {
        self.len
    }

    /// Whether the buffer has no words.
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    fn span(&self, offset: usize, count: usize) -> Result<std::ops::Range<usize>> {
        let end = offset.checked_add(count).filter(|&end| end <= self.len);
        let refusal =
            || Error::Input(format!("{count} words from word {offset} on do not fit a buffer of {}", self.len));
        end.map(|end| offset..end).ok_or_else(refusal)
    }

    /// Copies `words` into the buffer, starting at word `offset`.
    ///
    /// # Errors
    ///
    /// If the words do not fit the buffer, or the device fails.
    pub fn write(&mut self, offset: usize, words: &[u64]) -> Result<(), Error> {
        let span = self.span(offset, words.len())?;
        match &mut self.storage {
            Storage::Host(stored) => stored[span].copy_from_slice(words),
            Storage::Device(device, memory) => {
                device.stream()?.upload(memory, 8 * offset as u64, bytemuck::cast_slice(words))?
            }
        }
        Ok(())
    }

    /// Fills `words` from the buffer, starting at word `offset`.
    ///
    /// # Errors
    ///
    /// If the range runs past the end of the buffer, or the device fails.
    pub fn read(&self, offset: usize, words: &mut [u64]) -> Result<(), Error> {
        let span = self.span(offset, words.len())?;
        match &self.storage {
            Storage::Host(stored) => words.copy_from_slice(&stored[span]),
            Storage::Device(device, memory) => {
                device.stream()?.download(memory, 8 * offset as u64, bytemuck::cast_slice_mut(words))?;
            }
        }
        Ok(())
    }

    /// Copies the whole buffer to the host.
    ///
    /// # Errors
    ///
    /// If the device fails, or the host has too little memory.
    pub fn to_vec(&self) -> Result<Vec<u64>, Error> {
        reserve_host_memory(8 * self.len as u64)?;
        let mut words = vec![0; self.len];
        self.read(0, &mut words).map(|()| words)
    }
}

impl std::fmt::Debug for Buffer {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "Buffer of {} words", self.len)
    }
}
