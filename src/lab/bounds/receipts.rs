//! Gives a thread its own unknown for a word that it gets from memory or from another lane.
//!
//! The unknown has the range of the value that was sent:
//!
//! ```text
//! and.b32 x, w, 0xFF;                    every lane has the same term x, in 0..255
//! shfl.sync.bfly.b32 y, x, 1, 31, -1;    y is a new unknown in 0..255
//! sub.s32 d, y, x;                       d is in -255..255; reusing the term x for y would wrongly give 0
//! ```
//!
//! The two halves of a 64-bit value arrive as the halves of one 64-bit unknown, so a canonical element stays canonical.

use super::domain::State;
use super::interval::Interval;
use super::journal::{Import, Source};
use super::memory::Word;
use super::terms::{Term, Terms};
use crate::ptx::ast::Type;
use rustc_hash::FxHashMap;

/// What the receiver of a word gets an unknown for.
#[derive(Clone, Copy)]
pub struct Sent {
    pub value: Term,
    /// If the word is a half of that value: the value's high half, and which half the word is.
    pub high: Option<Term>,
    half: usize,
}

#[derive(Default)]
pub struct Receipts {
    /// The number of unknowns that each thread of the cluster has received.
    counts: Vec<u32>,
    /// Maps (receiving thread, owner, term sent, whether it was sent as a 64-bit whole) to the words of the receiver's
    /// unknown. A term sent as one word stands only for its low 32 bits, so it gets another unknown than the same term sent
    /// whole.
    received: FxHashMap<(usize, u64, Term, bool), [Term; 2]>,
    /// How each word has been sent, and the ranges of the word and of the value at that time.
    sent: FxHashMap<Term, (Sent, [Interval; 2])>,
    /// The halves of each 64-bit unknown.
    halves: FxHashMap<Term, [Term; 2]>,
}

impl Receipts {
    pub fn start_cluster(&mut self, threads: usize) {
        self.counts = vec![0; threads];
        self.received.clear();
    }

    /// The number of unknowns that the cluster has received.
    pub fn len(&self) -> usize {
        self.received.len()
    }
}

impl Terms {
    /// The range to give a copy of this word: the term's range if that has at most 2^32 values, or else all of u32.
    pub fn range_of_copy(&self, word: Term) -> Interval {
        Some(self[word].range).filter(|range| range.width() >> 32 == 0).unwrap_or(Interval::of(Type::U32))
    }
}

impl State {
    pub fn as_sent(&mut self, word: Term) -> Sent {
        let (terms, known) = (&mut self.terms, &mut self.receipts.sent);
        let ranges = |terms: &Terms, sent: &Sent| [terms[word].range, terms[sent.value].range];
        if let Some(&(sent, _)) = known.get(&word).filter(|(sent, before)| ranges(terms, sent) == *before) {
            return sent;
        }
        let sent = match terms.half_of(word) {
            Some((value, half)) => Sent { value, high: Some(terms.halves(value)[1]), half },
            None => Sent { value: terms.reduce(word, terms.range_of_copy(word)), high: None, half: 0 },
        };
        known.insert(word, (sent, ranges(terms, &sent)));
        sent
    }

    /// The term under which `thread` sees a word that it has loaded or got from another lane.
    pub(super) fn receive(&mut self, word: Word, thread: usize) -> Term {
        let term = self.term(word);
        let Sent { value, high, half } = self.as_sent(term);
        let source = if high.is_some() { value } else { term };
        let Receipts { counts, received, halves, .. } = &mut self.receipts;
        let words = *received.entry((thread, word.owner, source, high.is_some())).or_insert_with(|| {
            counts[thread] += 1;
            let name = u64::from(self.ledger.site()) << 32 | u64::from(counts[thread]);
            let unknown = self.terms.unknown(name, self.terms[value].range);
            self.ledger.note(unknown, Some(source));
            let words =
                high.map_or([unknown; 2], |_| *halves.entry(unknown).or_insert_with(|| self.terms.halves(unknown)));
            // The sender's high half may be a carry that cancels only against the receiver's, so it is an import too.
            let pairs = [(unknown, value)].into_iter().chain(high.map(|high| (words[1], high)));
            let imports =
                pairs.map(|(unknown, sent)| Import { thread, unknown, source: Source::Sent(word.owner, sent) });
            if let Some(journal) = &mut self.journal {
                journal.imports.extend(imports);
            }
            words
        });
        self.ledger.signs.pass_on(term, words[half]);
        words[half]
    }
}
