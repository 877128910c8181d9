//! Words that may be unknown, and global memory of them.

use super::terms::Term;
use crate::emu::{Global, GlobalMemory};
use rustc_hash::FxHashMap;
use std::cell::RefCell;
use std::ops::Range;

const PAGE_WORDS: u64 = 256;

/// Threads that do the same have the same terms, each in its own unknowns. So a word also says whose it is.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Word {
    /// Its bits, or the number of its term.
    pub value: u32,
    /// One of the constants below, a thread's number in the whole run, or the address of 8 bytes of input.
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

    /// Whether two threads' words are the same to each of them.
    pub fn is_like(self, other: Self) -> bool {
        (self.value == other.value) & (self.owner.min(Self::FIRST_OWNER) == other.owner.min(Self::FIRST_OWNER))
    }
}

#[derive(Default)]
pub struct Contents {
    /// The addresses that start as unknown, with the two words of any 8 bytes there. A later entry hides an earlier one.
    pub unknown: Vec<(Range<u64>, [Term; 2])>,
    written: RefCell<FxHashMap<u64, Box<[Option<Word>; PAGE_WORDS as usize]>>>,
}

/// What is neither written nor unknown is as the buffers have it.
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
            let own = written.get(&(index / PAGE_WORDS)).and_then(|page| page[(index % PAGE_WORDS) as usize]);
            *word = own.unwrap_or_else(|| self.initial(4 * index));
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
