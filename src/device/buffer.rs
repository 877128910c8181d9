//! The public buffer: u64 words that stay on a device between operations.

use super::backend::require_fit;
use super::history::Tracked;
use super::public::{Device, Shared};
use super::slice::{Place, Window};
use super::watcher::Lease;
use super::{Slice, SliceMut, host_zeros, reserve_host_memory};
use crate::error::{Error, ErrorKind, Result};
use std::ops::RangeBounds;

/// The pool keeps at most this fraction of the memory that was free at a GPU's first allocation.
const POOL_SHARE: u64 = 8;
/// The emulator's memory is the host's, so its pool is small.
const EMULATED_POOL_BYTES: u64 = 64 << 20;
const PINNED_POOL_BYTES: u64 = 256 << 20;

pub(super) enum Storage {
    /// The words of a buffer on the CPU, or of an empty buffer on any device.
    Host(Vec<u64>),
    /// Device memory or pinned memory, which goes to its pool when the buffer is dropped.
    Pooled(Tracked),
    /// Device memory that the user owns.
    #[cfg_attr(not(gpu), expect(dead_code, reason = "only a GPU's memory can be borrowed"))]
    Borrowed(Tracked),
}

/// An array of u64 words in the memory of a [`Device`].
///
/// Make one with [`Device::upload`], [`Device::zeros`] or [`Device::allocate`]. Operations take the whole buffer, or a
/// [`Slice`] of it, and work on the data without transferring it.
///
/// A buffer may be read, written or dropped while queued work uses it. A read or a write first waits for that work.
/// The memory of a dropped buffer is reused or freed only after that work.
pub struct Buffer {
    pub(super) device: Device,
    pub(super) storage: Storage,
    len: usize,
    /// These tell the device's watchers when the buffer is dropped.
    leases: Vec<Lease>,
}

impl Shared {
    /// Takes memory from the pool, or else from the back end. The pool may hold at most `room` bytes along with it.
    fn allocate(&self, bytes: u64, room: u64) -> Result<Tracked> {
        let backend = &*self.loader.device;
        require_fit(backend.name(), bytes, room)?;
        if let Some(memory) = self.pool.take(bytes, 1)? {
            return Ok(memory);
        }
        if self.pool_limit.get().is_none() {
            let limit = if backend.is_emulated() { EMULATED_POOL_BYTES } else { backend.free_memory()? / POOL_SHARE };
            self.pool_limit.get_or_init(|| limit);
        }
        self.pool.shrink_to(room - bytes);
        match backend.allocate(bytes) {
            Err(error) if error.kind() == ErrorKind::OutOfMemory => {
                self.pool.shrink_to(0);
                super::require_memory(backend, bytes).and_then(|()| backend.allocate(bytes))
            }
            outcome => outcome,
        }
        .map(Tracked::new)
    }
}

impl Device {
    /// Allocates a buffer of `len` words, whose values are unspecified. This does not wait for the device.
    ///
    /// # Errors
    ///
    /// If the device fails, or has too little memory.
    pub fn allocate(&self, len: usize) -> Result<Buffer, Error> {
        let bytes = (len as u64).saturating_mul(8);
        let Some(shared) = self.shared.as_ref().filter(|_| len > 0) else {
            return reserve_host_memory(bytes).map(|()| Buffer::new(self, Storage::Host(vec![0; len]), len));
        };
        let mut buffer = Buffer::new(self, Storage::Pooled(shared.allocate(bytes, self.room())?), len);
        buffer.leases = self.watchers.iter().rev().map(|watcher| Lease::new(watcher, bytes)).collect::<Result<_>>()?;
        Ok(buffer)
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

    /// Like [`Self::upload`], but does not wait for the copy.
    pub(crate) fn start_upload(&self, words: &[u64]) -> Result<Buffer> {
        let mut buffer = self.allocate(words.len())?;
        self.queue()?.upload(&mut buffer, words).map(|()| buffer)
    }

    /// Allocates a buffer of `len` zeros on this device.
    ///
    /// # Errors
    ///
    /// If the device fails, or has too little memory.
    pub fn zeros(&self, len: usize) -> Result<Buffer, Error> {
        let (mut buffer, queue) = (self.allocate(len)?, self.queue()?);
        // A new `Vec` is zeros already.
        if !matches!(buffer.storage, Storage::Host(_)) {
            queue.zero(&mut buffer)?;
        }
        queue.finish().map(|()| buffer)
    }
}

impl Buffer {
    pub(super) fn new(device: &Device, storage: Storage, len: usize) -> Self {
        Self { device: device.clone(), storage, len, leases: Vec::new() }
    }

    #[cfg(gpu)]
    pub(super) fn borrowing(device: &Device, memory: super::RawBuffer) -> Self {
        let len = memory.bytes as usize / 8;
        Self::new(device, Storage::Borrowed(Tracked::new(memory)), len)
    }

    pub(crate) fn device(&self) -> &Device {
        &self.device
    }

    /// Returns a buffer on the CPU with the same words.
    pub(crate) fn moved_to_host(self) -> Result<Self> {
        if let Storage::Host(_) = self.storage {
            return Ok(self);
        }
        Ok(Self::new(&Device::cpu(), Storage::Host(self.to_vec()?), self.len))
    }

    /// Keeps only the first `len` words. The memory of the rest stays taken until the buffer is dropped.
    #[cfg(feature = "plonky3")]
    pub(crate) fn truncate(&mut self, len: usize) {
        self.len = self.len.min(len);
        if let Storage::Host(words) = &mut self.storage {
            words.truncate(len);
        }
    }

    /// Waits until no queued work uses the buffer.
    pub(crate) fn wait(&self) -> Result<()> {
        let (Storage::Pooled(memory) | Storage::Borrowed(memory)) = &self.storage else { return Ok(()) };
        self.device.allow(super::Call::Wait).and_then(|()| memory.wait())
    }

    /// The number of u64 words in the buffer.
    pub fn len(&self) -> usize {
        self.len
    }

    /// Whether the buffer has no words.
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// A range of the buffer's words, for work that reads them.
    ///
    /// # Errors
    ///
    /// If the range does not lie inside the buffer.
    pub fn slice(&self, range: impl RangeBounds<usize>) -> Result<Slice<'_>, Error> {
        Slice::from(self).slice(range)
    }

    /// A range of the buffer's words, for work that writes them.
    ///
    /// # Errors
    ///
    /// If the range does not lie inside the buffer.
    pub fn slice_mut(&mut self, range: impl RangeBounds<usize>) -> Result<SliceMut<'_>, Error> {
        SliceMut::from(self).narrowed(range)
    }

    /// Copies `words` into the buffer, starting at word `offset`.
    ///
    /// # Errors
    ///
    /// If the words do not fit the buffer, or the device fails.
    pub fn write(&mut self, offset: usize, words: &[u64]) -> Result<(), Error> {
        let queue = self.device.queue()?;
        queue.upload(SliceMut::from(self).part(offset, words.len())?, words)?;
        queue.finish()
    }

    /// Fills `words` from the buffer, starting at word `offset`.
    ///
    /// # Errors
    ///
    /// If the range runs past the end of the buffer, or the device fails.
    pub fn read(&self, offset: usize, words: &mut [u64]) -> Result<(), Error> {
        let from = Slice::from(self).part(offset, words.len())?;
        self.device.queue()?.download(words, from)
    }

    /// Copies the whole buffer to the host.
    ///
    /// # Errors
    ///
    /// If the device fails, or the host has too little memory.
    pub fn to_vec(&self) -> Result<Vec<u64>, Error> {
        reserve_host_memory(8 * self.len as u64)?;
        let mut words = host_zeros(self.len);
        self.read(0, &mut words).map(|()| words)
    }
}

impl<'a> From<&'a Buffer> for Slice<'a> {
    fn from(Buffer { device, storage, len, .. }: &'a Buffer) -> Self {
        Self(match storage {
            Storage::Host(words) => Place::Host(words),
            Storage::Pooled(memory) | Storage::Borrowed(memory) => Place::Device(Window::new(device, memory, *len)),
        })
    }
}

impl<'a> From<&'a mut Buffer> for SliceMut<'a> {
    fn from(Buffer { device, storage, len, .. }: &'a mut Buffer) -> Self {
        Self(match storage {
            Storage::Host(words) => Place::Host(words),
            Storage::Pooled(memory) | Storage::Borrowed(memory) => Place::Device(Window::new(device, memory, *len)),
        })
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        let storage = std::mem::replace(&mut self.storage, Storage::Host(Vec::new()));
        match (storage, &self.device.shared) {
            (Storage::Pooled(memory), Some(shared)) if memory.raw.is_pinned => {
                shared.pinned_pool.put(memory, PINNED_POOL_BYTES);
            }
            (Storage::Pooled(memory), Some(shared)) => {
                shared.pool.put(memory, shared.pool_limit.get().copied().unwrap_or(0));
            }
            _ => {}
        }
    }
}

impl std::fmt::Debug for Buffer {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "Buffer of {} words", self.len)
    }
}
