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

    pub fn of(Term(value): Term, owner: u64) -> Self {
        Self { value, owner }
    }

    pub fn is_constant(self) -> bool {
        self.owner == Self::CONSTANT
    }

    /// Whether two lanes can share a computation on these words: they are the same constant, both undefined, or the
    /// same term with any owners.
    pub fn is_like(self, other: Self) -> bool {
        (self.value == other.value) & (self.owner.min(Self::FIRST_OWNER) == other.owner.min(Self::FIRST_OWNER))
    }
}

/// The symbolic contents of global memory, which last from one launch to the next.
#[derive(Default)]
pub struct Contents {
    /// The address ranges that start as unknown, each with the terms of the low and high word of any 8 bytes in it. A
    /// later entry overrides an earlier one.
    pub unknown: Vec<(Range<u64>, [Term; 2])>,
    written: RefCell<FxHashMap<u64, Box<[Option<Word>; PAGE_WORDS as usize]>>>,
}

/// Global memory during a proof. A word that is neither written nor unknown has its value in the concrete buffers.
pub struct Memory<'a>(pub &'a Contents, pub &'a Global);

impl Memory<'_> {
    fn initial(&self, address: u64) -> Word {
        if let Some((_, terms)) = self.0.unknown.iter().rfind(|(addresses, _)| addresses.contains(&address)) {
            return Word::of(terms[address as usize / 4 % 2], address & !7);
        }
        let mut bits = [0];
        self.1.read(address, &mut bits);
        Word { value: bits[0], owner: Word::CONSTANT }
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
