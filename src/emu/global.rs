//! Global memory. A buffer takes host memory only for the 256 KiB pages that have been written.
//!
//! Buffer number `n` starts at address `n << 40`, so an access that overruns one buffer does not reach another.

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

const PAGE_WORDS: usize = 1 << 16;
const SPACING_BITS: u32 = 40;

/// Global memory that holds words of type `W`. Callers of `read` and `write` must first `check` the range, and must
/// pass an address that is a multiple of 4.
pub trait GlobalMemory<W> {
    /// Fails, with the reason, unless the `bytes` bytes at `address` are all inside one buffer.
    fn check(&self, address: u64, bytes: u64) -> Result<(), String>;
    fn read(&self, address: u64, words: &mut [W]);
    fn write(&self, address: u64, words: &[W]);
    /// Runs `access` while no other thread is inside `exclusively`. This makes atomics atomic across blocks.
    fn exclusively<T>(access: impl FnOnce() -> T) -> T {
        access()
    }
}

/// One buffer of global memory. Bytes that have not been written read as zero.
pub struct Allocation {
    address: u64,
    bytes: u64,
    pages: Box<[OnceLock<Box<[AtomicU32]>>]>,
}

impl Allocation {
    /// The most buffers that can exist at the same time.
    pub const MAX_COUNT: u64 = (1 << (64 - SPACING_BITS)) - 2;

    /// Creates a buffer. Its `number`, from 1 to [`Self::MAX_COUNT`], determines its address.
    pub fn new(number: u64, bytes: u64) -> Self {
        let pages = (0..bytes.div_ceil(4 * PAGE_WORDS as u64)).map(|_| OnceLock::new()).collect();
        Self { address: number << SPACING_BITS, bytes, pages }
    }

    pub fn address(&self) -> u64 {
        self.address
    }

    pub fn bytes(&self) -> u64 {
        self.bytes
    }

    fn blank_page(&self) -> Box<[AtomicU32]> {
        (0..PAGE_WORDS.min(self.bytes.div_ceil(4) as usize)).map(|_| AtomicU32::new(0)).collect()
    }

    /// Fills `words` from the buffer, starting at byte `offset`, which must be a multiple of 4.
    #[inline]
    pub fn read(&self, offset: u64, mut words: &mut [u32]) {
        let mut index = (offset / 4) as usize;
        while !words.is_empty() {
            let (now, later) = words.split_at_mut(words.len().min(PAGE_WORDS - index % PAGE_WORDS));
            match self.pages[index / PAGE_WORDS].get() {
                Some(page) => {
                    now.iter_mut().zip(&page[index % PAGE_WORDS..]).for_each(|(word, cell)| *word = cell.load(Relaxed))
                }
                None => now.fill(0),
            }
            index += now.len();
            words = later;
        }
    }

    /// Writes `words` to the buffer, starting at byte `offset`, which must be a multiple of 4.
    #[inline]
    pub fn write(&self, offset: u64, mut words: &[u32]) {
        let mut index = (offset / 4) as usize;
        while !words.is_empty() {
            let (now, later) = words.split_at(words.len().min(PAGE_WORDS - index % PAGE_WORDS));
            let page = self.pages[index / PAGE_WORDS].get_or_init(|| self.blank_page());
            now.iter().zip(&page[index % PAGE_WORDS..]).for_each(|(word, cell)| cell.store(*word, Relaxed));
            index += now.len();
            words = later;
        }
    }

    /// Writes `bytes` at `offset`, which need not be aligned.
    pub fn write_bytes(&self, offset: u64, bytes: &[u8]) {
        self.in_pieces(offset, bytes.len(), |start, words, within, piece| {
            bytemuck::cast_slice_mut(words)[within..][..piece.len()].copy_from_slice(&bytes[piece]);
            self.write(start, words);
        });
    }

    /// Fills `bytes` from `offset`, which need not be aligned.
    pub fn read_bytes(&self, offset: u64, bytes: &mut [u8]) {
        self.in_pieces(offset, bytes.len(), |_, words, within, piece| {
            bytes[piece.clone()].copy_from_slice(&bytemuck::cast_slice(words)[within..][..piece.len()]);
        });
    }

    /// Splits the `length` bytes at `offset` into pieces, and calls `visit(start, words, within, piece)` for each.
    /// `words` is a copy of the aligned words that cover the piece, and `start` is their offset in the buffer. The
    /// piece begins `within` bytes into `words`, and `piece` is its range among the `length` bytes.
    fn in_pieces(
        &self,
        offset: u64,
        length: usize,
        mut visit: impl FnMut(u64, &mut [u32], usize, std::ops::Range<usize>),
    ) {
        const PIECE: usize = 1 << 14;
        let mut words = [0; PIECE / 4 + 1];
        let within = (offset % 4) as usize;
        for done in (0..length).step_by(PIECE) {
            let piece = done..length.min(done + PIECE);
            let (start, words) =
                (offset - within as u64 + done as u64, &mut words[..(within + piece.len()).div_ceil(4)]);
            self.read(start, words);
            visit(start, words, within, piece);
        }
    }
}

impl Clone for Allocation {
    fn clone(&self) -> Self {
        let copy = |page: &[AtomicU32]| page.iter().map(|cell| AtomicU32::new(cell.load(Relaxed))).collect::<Box<_>>();
        let pages = self.pages.iter().map(|page| page.get().map_or_else(OnceLock::new, |page| copy(page).into()));
        Self { pages: pages.collect(), ..*self }
    }
}

/// The buffers that a kernel launch can access. Cloning it copies their contents.
pub struct Global(Vec<Arc<Allocation>>);

impl Global {
    /// The address of the driver's workspace for a cooperative launch, in which CUDA's grid barrier keeps its counter.
    pub const WORKSPACE: u64 = (Allocation::MAX_COUNT + 1) << SPACING_BITS;

    /// The memory of one launch: these buffers, and a workspace of zeros.
    pub fn new(mut buffers: Vec<Arc<Allocation>>) -> Self {
        buffers.push(Arc::new(Allocation::new(Self::WORKSPACE >> SPACING_BITS, 8)));
        buffers.sort_by_key(|buffer| buffer.address);
        Self(buffers)
    }

    /// The buffers, in order of address.
    pub fn buffers(&self) -> impl Iterator<Item = &Allocation> {
        self.0.iter().map(|buffer| &**buffer)
    }

    /// The buffer whose 2^40 bytes of address space contain `address`. The address may be past the buffer's end.
    #[inline]
    pub fn buffer(&self, address: u64) -> Option<&Allocation> {
        let start = address >> SPACING_BITS << SPACING_BITS;
        Some(&self.0[self.0.binary_search_by_key(&start, |buffer| buffer.address).ok()?])
    }

    /// Describes an out-of-bounds address by its offset from the nearest buffer.
    #[cold]
    fn stray(&self, address: u64) -> String {
        let nearest = self.buffer(address.wrapping_add(1 << (SPACING_BITS - 1)));
        match nearest.map(|buffer| (address.wrapping_sub(buffer.address) as i64, buffer.bytes)) {
            Some((offset, bytes)) => format!("that is offset {offset} of a buffer of {bytes} bytes"),
            None => "no buffer lies there".to_owned(),
        }
    }
}

impl Clone for Global {
    fn clone(&self) -> Self {
        Self(self.0.iter().map(|buffer| Arc::new(Allocation::clone(buffer))).collect())
    }
}

impl GlobalMemory<u32> for Global {
    #[inline]
    fn check(&self, address: u64, bytes: u64) -> Result<(), String> {
        match self.buffer(address) {
            Some(buffer) if address - buffer.address + bytes <= buffer.bytes => Ok(()),
            _ => Err(self.stray(address)),
        }
    }

    #[inline]
    fn read(&self, address: u64, words: &mut [u32]) {
        let buffer = self.buffer(address).expect("the address was checked");
        buffer.read(address - buffer.address, words);
    }

    #[inline]
    fn write(&self, address: u64, words: &[u32]) {
        let buffer = self.buffer(address).expect("the address was checked");
        buffer.write(address - buffer.address, words);
    }

    fn exclusively<T>(access: impl FnOnce() -> T) -> T {
        static LOCK: Mutex<()> = Mutex::new(());
        let _held = LOCK.lock().unwrap_or_else(PoisonError::into_inner);
        access()
    }
}
