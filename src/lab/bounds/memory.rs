//! The symbolic 32-bit word, and a global memory that holds such words.

use super::terms::Term;
use crate::emu::{Global, GlobalMemory};
use rustc_hash::FxHashMap;
use std::cell::RefCell;
use std::ops::Range;

const PAGE_WORDS: u64 = 256;

/// A 32-bit word during a proof: a constant, an undefined word, or a term.
///
/// Threads that run the same code share their terms, but each reads the unknowns in a term as its private ones. So two
/// words are the same value only if both the term and the owner are equal.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Word {
    /// The bits of a constant, or else the index of the term.
    pub value: u32,
    /// [`Self::CONSTANT`], [`Self::UNDEFINED`], or whose unknowns the term refers to. That is a thread's number, unique
    /// in the whole proof, or the address of 8 bytes of input.
    pub owner: u64,
}

impl Word {
    pub const CONSTANT: u64 = 0;
    pub const UNDEFINED: u64 = 1;
    pub const FIRST_OWNER: u64 = 2;

    #[inline]
    pub fn of(Term(value): Term, owner: u64) -> Self {
        Self { value, owner }
    }

    #[inline]
    pub fn is_constant(self) -> bool {
        self.owner == Self::CONSTANT
    }

    /// Whether two lanes can share a computation on these words: they are the same constant, both undefined, or the
    /// same term with any owners.
    #[inline]
    pub fn is_like(self, other: Self) -> bool {
        (self.value == other.value) & (self.owner.min(Self::FIRST_OWNER) == other.owner.min(Self::FIRST_OWNER))
    }
}

/// Memory that starts as unknown.
pub struct Region {
    pub addresses: Range<u64>,
    /// The terms of the low and the high word of any 8 bytes in it.
    pub words: [Term; 2],
    /// If its elements have 64 bits, the unknown that those words are the halves of.
    pub whole: Option<Term>,
}

/// The symbolic contents of global memory, which last from one launch to the next.
#[derive(Default)]
pub struct Contents {
    /// A later entry overrides an earlier one.
    pub unknown: Vec<Region>,
    written: RefCell<FxHashMap<u64, Box<[Option<Word>; PAGE_WORDS as usize]>>>,
}

/// Global memory during a proof. A word that is neither written nor unknown has its value in the concrete buffers.
pub struct Memory<'a>(pub &'a Contents, pub &'a Global);

impl Memory<'_> {
    fn region(&self, address: u64) -> Option<&Region> {
        self.0.unknown.iter().rfind(|region| region.addresses.contains(&address))
    }

    /// If a term with this owner is an unknown of the memory's first contents, the bytes that it stands for.
    pub fn bytes_of(&self, owner: u64, term: Term) -> Option<Range<u64>> {
        (0..2).find_map(|half| {
            let start = owner + 4 * half as u64;
            match self.region(start)? {
                Region { whole: Some(whole), .. } => (*whole == term).then_some(owner..owner + 8),
                Region { words, .. } => (words[half] == term).then_some(start..start + 4),
            }
        })
    }

    /// The two words at an address that is a multiple of 8.
    pub fn pair(&self, address: u64) -> [Word; 2] {
        let mut words = [Word { value: 0, owner: Word::UNDEFINED }; 2];
        self.read(address, &mut words);
        words
    }

    /// The bits that these 4 or 8 bytes really hold at the start.
    pub fn first_bits(&self, bytes: Range<u64>) -> u64 {
        let mut words = [0; 2];
        self.1.read(bytes.start, &mut words[..(bytes.end - bytes.start) as usize / 4]);
        u64::from(words[1]) << 32 | u64::from(words[0])
    }

    fn initial(&self, address: u64) -> Word {
        if let Some(region) = self.region(address) {
            return Word::of(region.words[address as usize / 4 % 2], address & !7);
        }
        Word { value: self.first_bits(address..address + 4) as u32, owner: Word::CONSTANT }
    }
}

impl GlobalMemory<Word> for Memory<'_> {
    fn check(&self, address: u64, bytes: u64) -> Result<(), String> {
        self.1.check(address, bytes)
    }

    fn read(&self, address: u64, words: &mut [Word]) {
        let written = self.0.written.borrow();
        for (index, word) in (address / 4..).zip(words) {
            let stored = written.get(&(index / PAGE_WORDS)).and_then(|page| page[(index % PAGE_WORDS) as usize]);
            *word = stored.unwrap_or_else(|| self.initial(4 * index));
        }
    }

    fn write(&self, address: u64, words: &[Word]) {
        let mut written = self.0.written.borrow_mut();
        for (index, &word) in (address / 4..).zip(words) {
            let page = written.entry(index / PAGE_WORDS).or_insert_with(|| Box::new([None; _]));
            page[(index % PAGE_WORDS) as usize] = Some(word);
        }
    }
}
