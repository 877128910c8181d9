//! Pinned (page-locked) host memory, which a GPU reads and writes directly while the host goes on.

use super::buffer::Storage;
use super::history::Tracked;
use super::{Handle, RawBuffer, Slice, SliceMut, reserve_host_memory};
use crate::error::{Error, Result};
use crate::{Buffer, Device};
use std::ptr::{slice_from_raw_parts_mut, with_exposed_provenance_mut};

/// A transfer from ordinary memory has up to this many pieces on their way, besides those that threads are filling.
const PIECES_IN_FLIGHT: usize = 8;
/// The smallest staging buffer. Their sizes are powers of two, so that transfers of any length can reuse them.
const FEWEST_STAGED_WORDS: usize = 1 << 12;

/// An array of u64 words in pinned host memory, from [`Device::pinned`].
///
/// [`Queue::copy`](crate::Queue::copy) moves it to or from the device at the full speed of the bus, and uses no core
/// of the host meanwhile. A reference to it converts to a [`Slice`] or a [`SliceMut`].
///
/// ```
/// use goldilocks_ptx::Device;
///
/// let device = Device::auto();
/// let (queue, mut on_host, mut on_device) = (device.queue()?, device.pinned(4)?, device.allocate(4)?);
/// on_host.words()?.copy_from_slice(&[1, 2, 3, 4]);
/// queue.copy(&mut on_device, &on_host)?; // returns at once
/// on_host.words()?.fill(0); // waits for the copy
/// assert_eq!(on_device.to_vec()?, [1, 2, 3, 4]);
/// # Ok::<(), goldilocks_ptx::Error>(())
/// ```
#[derive(Debug)]
pub struct PinnedBuffer(Buffer);

impl Device {
    /// Allocates `len` words of pinned host memory, whose values are unspecified. Pinning is slow, so keep the buffer.
    ///
    /// # Errors
    ///
    /// If the device fails, or the host has too little memory.
    pub fn pinned(&self, len: usize) -> Result<PinnedBuffer, Error> {
        reserve_host_memory((len as u64).saturating_mul(8))?;
        self.pin(len, 8 * len as u64, usize::MAX)
    }

    /// A pinned buffer for one piece of a transfer.
    pub(super) fn staging(&self, len: usize) -> Result<PinnedBuffer> {
        self.pin(len, 8 * len.next_power_of_two().max(FEWEST_STAGED_WORDS) as u64, PIECES_IN_FLIGHT)
    }

    /// The first `len` words of `bytes` bytes. Memory that is still in use is reused once the pool has `enough` of it.
    fn pin(&self, len: usize, bytes: u64, enough: usize) -> Result<PinnedBuffer> {
        let storage = match self.shared.as_ref().filter(|_| len > 0) {
            None => Storage::Host(vec![0; len]),
            Some(shared) => Storage::Pooled(match shared.pinned_pool.take(bytes, enough)? {
                Some(memory) => memory,
                None => Tracked::new(shared.loader.device.allocate_pinned(bytes)?),
            }),
        };
        Ok(PinnedBuffer(Buffer::new(self, storage, len)))
    }
}

impl PinnedBuffer {
    /// Waits for the queued copies that use the buffer, and returns its words.
    ///
    /// # Errors
    ///
    /// If the device fails.
    pub fn words(&mut self) -> Result<&mut [u64], Error> {
        self.0.wait()?;
        let len = self.0.len();
        match &mut self.0.storage {
            Storage::Host(words) => Ok(words),
            Storage::Pooled(memory) | Storage::Borrowed(memory) => {
                self.0.device.kernels().map(|backend| backend.host_uses(&memory.raw)).transpose()?;
                let start = pointer(&memory.raw, 0, 8 * len)?.cast();
                // SAFETY: the memory is aligned and has `len` words, no copy uses it, and queueing one would need a
                // borrow of `self`.
                Ok(unsafe { std::slice::from_raw_parts_mut(start, len) })
            }
        }
    }
}

impl<'a> From<&'a PinnedBuffer> for Slice<'a> {
    fn from(buffer: &'a PinnedBuffer) -> Self {
        Self::from(&buffer.0)
    }
}

impl<'a> From<&'a mut PinnedBuffer> for SliceMut<'a> {
    fn from(buffer: &'a mut PinnedBuffer) -> Self {
        Self::from(&mut buffer.0)
    }
}

/// The host's pointer to `bytes` bytes at `offset` of a pinned buffer.
fn pointer(buffer: &RawBuffer, offset: u64, bytes: usize) -> Result<*mut u8> {
    assert!(buffer.is_pinned, "the host cannot reach device memory");
    buffer.address_of(offset, bytes as u64).map(|address| with_exposed_provenance_mut(address as usize))
}

/// Does the emulator's part of a copy into a pinned buffer.
pub(super) fn write(to: &RawBuffer, offset: u64, bytes: &[u8]) -> Result<()> {
    // SAFETY: the buffer has room, and the copy holds its only borrow, as a `SliceMut`.
    pointer(to, offset, bytes.len()).map(|to| unsafe { to.copy_from_nonoverlapping(bytes.as_ptr(), bytes.len()) })
}

/// Does the emulator's part of a copy out of a pinned buffer.
pub(super) fn read(from: &RawBuffer, offset: u64, bytes: &mut [u8]) -> Result<()> {
    // SAFETY: the buffer has these bytes, and the copy's `Slice` keeps anything from writing them.
    pointer(from, offset, bytes.len())
        .map(|from| unsafe { from.copy_to_nonoverlapping(bytes.as_mut_ptr(), bytes.len()) })
}

/// The emulator's stand-in for pinned memory: a boxed slice that is reached only through its address.
pub(super) struct HostBlock {
    address: usize,
    words: usize,
}

impl HostBlock {
    pub fn allocate(bytes: u64) -> RawBuffer {
        let words = bytes.div_ceil(8) as usize;
        let address = Box::into_raw(vec![0u64; words].into_boxed_slice()).expose_provenance();
        RawBuffer { address: address as u64, bytes, is_pinned: true, handle: Handle::new(Self { address, words }) }
    }
}

impl Drop for HostBlock {
    fn drop(&mut self) {
        let words = slice_from_raw_parts_mut(with_exposed_provenance_mut::<u64>(self.address), self.words);
        // SAFETY: this is the box that `allocate` gave up, and its buffer is gone.
        drop(unsafe { Box::from_raw(words) });
    }
}
