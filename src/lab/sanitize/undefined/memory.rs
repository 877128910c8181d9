//! The undefined bits of memory.
//!
//! Shared memory, local memory and `out` buffers start undefined, and everything else starts defined. The record of
//! global memory lasts from one launch to the next.

use super::taint::{Source, Taint};
use crate::emu::{Access, Allocation, Global, GlobalMemory, LANES, Location};
use crate::lab::catalog::Role;
use crate::lab::sanitize::launch::Roles;
use crate::ptx::ast::Space;
use rustc_hash::FxHashMap;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

/// The record of one buffer of global memory.
pub struct Buffer {
    address: u64,
    pub role: Option<Role>,
    /// The bits whose definedness is not what it was at the start. It takes memory only where it has been written.
    changed: Allocation,
    /// Whether the buffer has ever had an undefined bit.
    has_undefined: AtomicBool,
}

impl Buffer {
    /// The undefined bits of a word that has not been written.
    fn at_first(&self) -> u32 {
        if self.role.is_some_and(Role::starts_unwritten) { u32::MAX } else { 0 }
    }

    fn get(&self, address: u64) -> u32 {
        let mut changed = [0];
        self.changed.read(address - self.address, &mut changed);
        changed[0] ^ self.at_first()
    }

    /// Gives the bits in `written` of the word at `address` the definedness that they have in `bits`.
    fn set(&self, address: u64, written: u32, bits: u32) {
        if bits != 0 {
            self.has_undefined.store(true, Relaxed);
        }
        let put = |bits: u32| self.changed.write(address - self.address, &[bits ^ self.at_first()]);
        if written == u32::MAX {
            put(bits);
        } else {
            // Other blocks may be writing the other bytes of the word.
            Global::exclusively(|| put(self.get(address) & !written | bits));
        }
    }
}

/// The records of all the buffers of a job, sorted by address.
#[derive(Default)]
pub struct Buffers(Vec<Buffer>);

impl Buffers {
    /// Starts a record for each buffer that has none yet.
    pub fn add_new(&mut self, global: &Global, roles: &Roles) {
        for buffer in global.buffers() {
            let (address, role) = (buffer.address(), roles.get(&buffer.address()).copied());
            if let Err(place) = self.0.binary_search_by_key(&address, |buffer| buffer.address) {
                let (changed, has_undefined) =
                    (Allocation::new(1, buffer.bytes()), role.is_some_and(Role::starts_unwritten).into());
                self.0.insert(place, Buffer { address, role, changed, has_undefined });
            }
        }
    }

    /// The buffer that holds a location, if that is in global memory.
    #[inline]
    pub fn holding(&self, Location { space, address }: Location) -> Option<&Buffer> {
        let after = (space == Space::Global).then(|| self.0.partition_point(|buffer| buffer.address <= address))?;
        self.0.get(after.wrapping_sub(1)).filter(|buffer| address - buffer.address < buffer.changed.bytes())
    }
}

/// The undefined bits of all the memory that one cluster can reach. An access that is about to fault finds everything
/// defined, and changes nothing.
pub struct Memory<'a> {
    pub buffers: &'a Buffers,
    shared: Vec<u32>,
    /// For each warp, a row for each word of local memory. It grows to include the highest word that has been written.
    local: Vec<Vec<[u32; LANES]>>,
    local_bytes: u64,
    /// The taints that have been stored in shared and local memory, by the word's location and, for local memory,
    /// thread. An undefined word that has no entry has never been written.
    stored: FxHashMap<(Location, usize), Taint>,
}

/// The location of the word that holds `at`, and the thread that owns that word, as a key of [`Memory::stored`].
fn key(at: Location, thread: usize) -> (Location, usize) {
    (Location { address: at.address & !3, ..at }, if at.space == Space::Local { thread } else { 0 })
}

impl<'a> Memory<'a> {
    pub fn new(buffers: &'a Buffers, shared_bytes: u64, local_bytes: u64, warps: usize) -> Self {
        let shared = vec![u32::MAX; shared_bytes.div_ceil(4) as usize];
        Self { buffers, shared, local: vec![Vec::new(); warps], local_bytes, stored: FxHashMap::default() }
    }

    /// A quick test that all of an access is defined. It may fail although all is.
    #[inline(always)]
    pub fn is_surely_defined(&self, &Access { at, bytes, .. }: &Access) -> bool {
        match at.space {
            Space::Shared => {
                let words = self.shared.get((at.address / 4) as usize..(at.address + bytes).div_ceil(4) as usize);
                words.is_none_or(|words| words.iter().all(|&bits| bits == 0))
            }
            Space::Global => self.buffers.holding(at).is_none_or(|buffer| !buffer.has_undefined.load(Relaxed)),
            Space::Local => false,
            Space::Const | Space::Param => true,
        }
    }

    /// The taint of the `bytes` bytes at `at`, which lie within one word, moved to its low bits.
    pub fn read(&self, at: Location, bytes: u64, thread: usize) -> Taint {
        let index = (at.address / 4) as usize;
        let word = match at.space {
            Space::Shared => self.shared.get(index).copied().unwrap_or(0),
            Space::Global => self.buffers.holding(at).map_or(0, |buffer| buffer.get(at.address & !3)),
            Space::Local => self.local[thread / LANES].get(index).map_or(u32::MAX, |row| row[thread % LANES]),
            Space::Const | Space::Param => 0,
        };
        let bits = word >> (at.address % 4 * 8) & u32::MAX >> (32 - 8 * bytes);
        let stored = if bits != 0 { self.stored.get(&key(at, thread)) } else { None };
        let first_byte = Location { address: at.address + u64::from(bits.trailing_zeros() / 8), ..at };
        stored.map_or(Taint::new(bits, Source::Memory(first_byte)), |taint| taint.with(bits))
    }

    /// Writes the taint of `bytes` bytes at `at`, which lie within one word. They are the low bits of `taint`.
    pub fn write(&mut self, at: Location, bytes: u64, thread: usize, taint: Taint) {
        let (index, shift) = ((at.address / 4) as usize, at.address % 4 * 8);
        let written = u32::MAX >> (32 - 8 * bytes) << shift;
        let bits = taint.bits << shift & written;
        let word = match at.space {
            Space::Shared if index < self.shared.len() => &mut self.shared[index],
            Space::Local if at.address < self.local_bytes => {
                let rows = &mut self.local[thread / LANES];
                rows.resize(rows.len().max(index + 1), [u32::MAX; LANES]);
                &mut rows[index][thread % LANES]
            }
            _ => {
                let buffer = self.buffers.holding(at).filter(|buffer| bits != 0 || buffer.has_undefined.load(Relaxed));
                return buffer.map_or((), |buffer| buffer.set(at.address & !3, written, bits));
            }
        };
        *word = *word & !written | bits;
        if bits != 0 {
            self.stored.insert(key(at, thread), taint);
        }
    }

    /// Makes all the memory of an access defined.
    #[inline(always)]
    pub fn define(&mut self, access @ &Access { at, bytes, .. }: &Access, thread: usize) {
        let first = (at.address / 4) as usize;
        if at.space == Space::Shared && bytes >= 4 {
            self.shared.get_mut(first..first + (bytes / 4) as usize).into_iter().for_each(|words| words.fill(0));
        } else if !self.is_surely_defined(access) {
            words(access).for_each(|(at, bytes)| self.write(at, bytes, thread, Taint::DEFINED));
        }
    }

    /// Makes whole words of a thread's local memory as they were before they were first written.
    pub fn undefine_local(&mut self, addresses: std::ops::Range<u64>, thread: usize) {
        let rows = self.local[thread / LANES].iter_mut().zip((0..addresses.end).step_by(4));
        for (row, address) in rows.skip((addresses.start / 4) as usize) {
            row[thread % LANES] = u32::MAX;
            self.stored.remove(&(Location { space: Space::Local, address }, thread));
        }
    }
}

/// The location and the size of some bytes that lie within one word.
pub type Piece = (Location, u64);

/// Splits an aligned access into pieces.
pub fn words(&Access { at, bytes, .. }: &Access) -> impl Iterator<Item = Piece> + use<> {
    let piece = move |done: u64| (Location { address: at.address.wrapping_add(done), ..at }, (bytes - done).min(4));
    (0..bytes).step_by(4).map(piece)
}
